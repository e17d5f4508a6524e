//! The sum that ends an assessment: a confusion matrix, a regression's errors, or concordant pairs.

use super::scored::{GUARDS, Scored, UNIT, fractions, units};
use crate::job::Aim;
use crate::measures::{Measures, Noisy, Pairs, Residuals};
use crate::{Confusion, Job, SecretRng, Step, Targets, Width, wide};

/// Under an epsilon, a row counts for this much beside its squared error of at most 1.
const COUNT_WEIGHT: f64 = 0.25;
/// A noisy total is used if it is this many deviations of its noise.
const DEVIATIONS: f64 = 4.0;

pub(super) fn step(job: &Job, is_test: bool, share: f64, request_bytes: usize) -> Step {
    let (purposes, words, sensitivity) = match job.aim() {
        Aim::Number => (
            ["the folds' errors on the held-out rows", "the final model's errors on the test rows"],
            if job.epsilon().is_some() { 2 } else { (Residuals::TOTALS + 1) * wide::WORDS },
            Some((1.0 + COUNT_WEIGHT * COUNT_WEIGHT).sqrt() * UNIT),
        ),
        // No model of survival takes an epsilon.
        Aim::Survival => (
            [
                "the pairs of held-out rows that the folds put in the right and the wrong order",
                "the pairs of test rows that the final model puts in the right and the wrong order",
            ],
            (Pairs::TOTALS + 1) * wide::WORDS,
            None,
        ),
        Aim::Class | Aim::Nothing => (
            [
                "the folds' right and wrong answers on the held-out rows, class by class",
                "the final model's right and wrong answers on the test rows, class by class",
            ],
            Confusion::words(job.data.classes.len()),
            Some(std::f64::consts::SQRT_2),
        ),
    };
    let step = Step::new(purposes[usize::from(is_test)], Width::U64, words + GUARDS, request_bytes);
    match sensitivity {
        Some(sensitivity) => step.exposed(share, sensitivity),
        None => step,
    }
}

pub(super) fn term(job: &Job, parts: &[Scored], secret: &mut SecretRng) -> Vec<u64> {
    let mut exact =
        |totals: &[f64]| wide::encode(totals.iter().copied().chain([unanswered(parts)]), secret);
    match (job.aim(), job.epsilon()) {
        (Aim::Number, None) => exact(&residuals(parts).totals()),
        (Aim::Number, Some(_)) => clipped_errors(job, parts).into(),
        (Aim::Survival, _) => exact(&pairs(parts).totals()),
        (Aim::Class | Aim::Nothing, _) => counts(job, parts),
    }
}

/// `None` if the sum is only noise.
pub(super) fn read(job: &Job, sum: &[u64], noise: f64) -> Option<Measures> {
    if job.aim() == Aim::Class {
        return Some(Measures::default().with_confusion(Confusion::read(sum, noise)?));
    }
    if noise == 0.0 {
        // A total beyond the limit is not known.
        let known = |total: f64| if total.abs() < wide::LIMIT { total } else { f64::NAN };
        let totals: Vec<f64> = wide::decode(sum).into_iter().map(known).collect();
        let (&unanswered, totals) = totals.split_last()?;
        let measures = match job.aim() {
            Aim::Number => Measures::of_residuals(Residuals::from_totals(totals.try_into().ok()?)),
            _ => Measures::of_pairs(&Pairs::from_totals(totals.try_into().ok()?)),
        };
        return Some(Measures { unanswered: unanswered as u64, ..measures });
    }
    let (numbers, noise) = (fractions(sum), noise / UNIT);
    let span = span(job);
    let read = |it: &[f64]| Residuals::from_squares(it[0] / COUNT_WEIGHT, it[1] * span * span);
    (numbers[0] > DEVIATIONS * noise)
        .then(|| Measures::of_noisy_residuals(&Noisy::new(&numbers, noise, read)))
}

/// What a site finds of its own rows, without noise.
pub(super) fn own(job: &Job, parts: &[Scored]) -> Option<Measures> {
    let measures = match job.aim() {
        Aim::Number => Measures::of_residuals(residuals(parts)),
        Aim::Survival => Measures::of_pairs(&pairs(parts)),
        Aim::Class | Aim::Nothing => return read(job, &counts(job, parts), 0.0),
    };
    Some(Measures { unanswered: unanswered(parts) as u64, ..measures })
}

fn unanswered(parts: &[Scored]) -> f64 {
    parts.iter().flat_map(|part| &part.scores).filter(|score| score.is_nan()).count() as f64
}

fn counts(job: &Job, parts: &[Scored]) -> Vec<u64> {
    let rows = parts
        .iter()
        .flat_map(|part| part.labels().iter().copied().zip(part.answers.iter().copied()));
    Confusion::count(job.data.classes.len(), rows)
}

/// Each row's target and prediction, if it has one.
fn predictions(parts: &[Scored]) -> impl Iterator<Item = (f64, f64)> {
    parts.iter().flat_map(|part| {
        let truths = if let Targets::Numbers(numbers) = &part.targets { &numbers[..] } else { &[] };
        let rows = truths.iter().zip(&part.scores).filter(|(_, score)| !score.is_nan());
        rows.map(|(&truth, &score)| (truth.into(), score.into()))
    })
}

fn residuals(parts: &[Scored]) -> Residuals {
    let mut residuals = Residuals::default();
    predictions(parts).for_each(|(truth, predicted)| residuals.add(truth, predicted));
    residuals
}

/// The width of the target's public range, which an epsilon needs.
fn span(job: &Job) -> f64 {
    let range = job.data.target.as_ref().and_then(|name| job.data.ranges.get(name));
    range.map_or(1.0, |&[low, high]| f64::from(high) - f64::from(low))
}

/// The rows, and their squared errors in spans of the target, each at most 1.
fn clipped_errors(job: &Job, parts: &[Scored]) -> [u64; 2] {
    let span = span(job);
    predictions(parts).fold([0; 2], |[rows, squares], (truth, predicted)| {
        let error = ((predicted - truth) / span).abs().min(1.0);
        [rows + units(COUNT_WEIGHT), squares + units(error * error)]
    })
}

/// Rows are paired only within a site and a fold, as a model that is stratified by site needs.
fn pairs(parts: &[Scored]) -> Pairs {
    let mut pairs = Pairs::default();
    for Scored { scores, targets, .. } in parts {
        if let Targets::Survival { times, events } = targets {
            let rows = times
                .iter()
                .zip(events)
                .zip(scores)
                .map(|((&time, &event), &it)| (time, event, it));
            pairs.add(rows.filter(|row| !row.2.is_nan()));
        }
    }
    pairs
}
