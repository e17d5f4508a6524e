//! The assessments' sums on made-up scores, with noise from a seed.

use std::path::Path;

use proptest::prelude::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tacita_data::Rows;

use super::looks::{self, Look};
use super::scored::{Scored, UNIT};
use super::{CLOSER_LOOKS, folds, totals};
use crate::measures::{Measure, Measures, risk};
use crate::{Examples, Job, Targets};

const CLASSES: &str = "model.kind = 'logistic'\n[data]\nlabel = 'y'\nclasses = [0, 1]";
const NUMBERS: &str = "model.kind = 'linear'\n[data]\ntarget = 'y'\nranges.y = [-5, 5]";
const SURVIVAL: &str = "model.kind = 'cox'\n[data]\ntime = 'y'\nevent = 'e'\nranges.y = [0, 9]";

/// Noise is up to each test, so the job needs none of an epsilon's other keys.
fn job(data: &str, is_private: bool) -> Job {
    let text = format!("name = 't'\n{data}\nfeatures = ['a']");
    let mut job = Job::parse(&text, Path::new("")).unwrap();
    job.privacy.epsilon = is_private.then_some(crate::job::Epsilon::Limit(4.0));
    job
}

fn normal(random: &mut StdRng) -> f64 {
    (-2.0 * (1.0 - random.random::<f64>()).ln()).sqrt()
        * (std::f64::consts::TAU * random.random::<f64>()).cos()
}

fn scored(scores: Vec<f32>, targets: Targets) -> [Scored; 1] {
    let answers = scores.iter().map(|&score| Some(usize::from(score > 0.0))).collect();
    [Scored { scores, answers, targets }]
}

/// Rows whose logits are normal, and true.
fn patients(rows: usize, [mean, deviation]: [f64; 2], random: &mut StdRng) -> [Scored; 1] {
    let logits: Vec<f64> = (0..rows).map(|_| mean + deviation * normal(random)).collect();
    let labels = logits.iter().map(|&logit| random.random_bool(risk(logit)).into()).collect();
    scored(logits.iter().map(|&it| it as f32).collect(), Targets::Classes(labels))
}

/// Rows whose times are exponential at the hazard of their score, and censored at 1.
fn lives(rows: usize, random: &mut StdRng) -> [Scored; 1] {
    let scores: Vec<f32> = (0..rows).map(|_| normal(random) as f32).collect();
    let ends = scores.iter().map(|score| -random.random::<f32>().ln() / (score - 1.0).exp());
    let (times, events) = ends.map(|end| (end.min(1.0), end < 1.0)).unzip();
    scored(scores, Targets::Survival { times, events })
}

fn noised(mut words: Vec<u64>, noise: f64, random: &mut StdRng) -> Vec<u64> {
    words.iter_mut().for_each(|it| *it = it.wrapping_add_signed((noise * normal(random)) as i64));
    words
}

/// `noise` is in rows.
fn by_looks(parts: &[Scored], noise: f64, random: &mut StdRng) -> Measures {
    let job = job(CLASSES, noise > 0.0);
    let mut take = |cuts: Vec<f32>, noise| {
        let sum = noised(looks::term(&job, parts, &cuts), noise * UNIT, random);
        Look::new(cuts, &sum, noise * UNIT)
    };
    let mut look = take(looks::first_cuts(&job), 1.8 * noise);
    for _ in 0..if noise > 0.0 { 1 } else { CLOSER_LOOKS } {
        look = look.closer().map_or(look, |cuts| take(cuts, noise));
    }
    Measures::default().with_noisy_ranking(&look.ranking(true))
}

fn exactly(parts: &[Scored]) -> Measures {
    Measures::default().with_ranking(looks::exact(parts, true))
}

#[test]
fn looks_find_the_exact_area_for_rare_outcomes_few_rows_and_close_or_tied_scores() {
    let mut random = StdRng::seed_from_u64(1);
    let cases = [
        (3000, [-6.0, 1.5]),
        (12, [0.0, 1.0]),
        (40, [-1.0, 0.001]),
        (500, [0.0, 40.0]),
        (2000, [-1.0, 1.0]),
    ];
    for (rows, logits) in cases.into_iter().cycle().take(40) {
        let mut parts = patients(rows, logits, &mut random);
        if random.random() {
            parts[0].scores.iter_mut().step_by(2).for_each(|score| *score = score.round());
        }
        let (found, exact) =
            (by_looks(&parts, 0.0, &mut random).metrics(), exactly(&parts).metrics());
        for key in ["auroc", "auroc_low", "auroc_high", "brier"]
            .into_iter()
            .filter(|&it| exact.contains_key(it))
        {
            assert!(
                (found[key] - exact[key]).abs() < 0.001,
                "{key} of {rows} rows: {found:?} {exact:?}"
            );
        }
        if rows == 2000 {
            assert!((found["calibration_slope"] - exact["calibration_slope"]).abs() < 0.01);
        }
    }
}

#[track_caller]
fn assert_covered(truth: &Measures, measures: &[Measure], mut study: impl FnMut() -> Measures) {
    let studies: Vec<_> = (0..200).map(|_| study()).collect();
    for measure in measures {
        let truth = truth.value(*measure).unwrap();
        let intervals = studies.iter().filter_map(|it| it.estimates.get(measure)?.interval);
        let covered =
            intervals.clone().filter(|[low, high]| (low..=high).contains(&&truth)).count();
        let (all, share) = (intervals.clone().count(), covered as f64 / intervals.count() as f64);
        assert!(all >= 150 && (0.9..0.995).contains(&share), "{measure:?}: {covered} of {all}");
    }
}

#[test]
fn intervals_for_two_classes_cover_the_truth_with_and_without_noise() {
    let mut random = StdRng::seed_from_u64(2);
    for (rows, logits, noise) in [
        (300, [0.0, 1.5], 0.0),
        (600, [0.0, 2.0], 8.0),
        (3000, [-3.0, 1.3], 8.0),
        (3000, [-1.0, 2.0], 1.0),
    ] {
        let truth = exactly(&patients(200_000, logits, &mut random));
        assert_covered(
            &truth,
            &[Measure::Auroc, Measure::Brier, Measure::CalibrationSlope],
            || by_looks(&patients(rows, logits, &mut random), noise, &mut random),
        );
    }
}

#[test]
fn intervals_for_numbers_and_survival_cover_the_truth_with_and_without_noise() {
    let errors = |rows, random: &mut StdRng| {
        scored(
            (0..rows).map(|_| normal(random) as f32).collect(),
            Targets::Numbers(vec![0.5; rows]),
        )
    };
    type Draw = fn(usize, &mut StdRng) -> [Scored; 1];
    let mut random = StdRng::seed_from_u64(3);
    for (data, draw, measure, noises) in [
        (NUMBERS, errors as Draw, Measure::Rmse, &[0.0, 0.5 * UNIT, 6.0 * UNIT][..]),
        (SURVIVAL, lives, Measure::Concordance, &[0.0]),
    ] {
        for &noise in noises {
            let job = job(data, noise > 0.0);
            let truth = totals::own(&job, &draw(100_000, &mut random)).unwrap();
            assert_covered(&truth, &[measure], || {
                let term = totals::term(&job, &draw(600, &mut random), &mut random);
                totals::read(&job, &noised(term, noise, &mut random), noise).unwrap_or_default()
            });
        }
    }
}

fn distance(with: &[u64], without: &[u64]) -> f64 {
    with.iter()
        .zip(without)
        .map(|(x, y)| (x.wrapping_sub(*y).cast_signed() as f64).powi(2))
        .sum::<f64>()
        .sqrt()
}

proptest! {
    #[test]
    fn one_row_moves_no_term_by_more_than_its_sensitivity(
        rows in prop::collection::vec((prop_oneof![-3.0..3_f32, any::<f32>(), Just(f32::NAN)], 0..4_u8, any::<bool>()), 1..12),
        mut cuts in prop::collection::vec(-50.0..50_f32, 0..5),
    ) {
        cuts.sort_by(f32::total_cmp);
        for data in [CLASSES, NUMBERS] {
            let (job, mut unused) = (job(data, true), StdRng::seed_from_u64(0));
            let [with, without] = [&rows[..], &rows[1..]].map(|rows| {
                let (times, events): (Vec<f32>, Vec<bool>) = rows.iter().map(|row| (f32::from(row.1), row.2)).unzip();
                let targets = match data {
                    CLASSES => Targets::Classes(events.into_iter().map(u32::from).collect()),
                    _ => Targets::Numbers(times),
                };
                scored(rows.iter().map(|row| row.0).collect(), targets)
            });
            let moved = distance(&totals::term(&job, &with, &mut unused), &totals::term(&job, &without, &mut unused));
            prop_assert!(moved <= totals::step(&job, true, 1.0, 0).exposure.unwrap().sensitivity);
            let moved = distance(&looks::term(&job, &with, &cuts), &looks::term(&job, &without, &cuts));
            prop_assert!(moved <= looks::step(&job, true, 1.0, 0).exposure.unwrap().sensitivity);
        }
    }

    #[test]
    fn a_further_row_changes_what_one_fold_holds_and_no_other(values in prop::collection::vec(0..6_u8, 1..60)) {
        let [mut with, without] = [&values[..], &values[1..]].map(|values| {
            let rows = Rows::new(1, values.iter().map(|&it| it.into()).collect());
            let folds = folds::of_rows(&Examples::labelled(rows, vec![0; values.len()]), 5, 0);
            Vec::from_iter(values.iter().zip(folds))
        });
        for row in without {
            let place = with.iter().position(|other| *other == row);
            prop_assert!(place.map(|place| with.remove(place)).is_some());
        }
    }
}
