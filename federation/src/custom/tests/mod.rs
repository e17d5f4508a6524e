mod optimisers;

use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::scrutiny::{self, Concern};
use crate::{Account, Coordinator, Metrics, Outcome, Request, Schedule, Site, plain_sum};

const JOB: &str = r#"
    name = "own"
    coordinator = "hub"
    sites = { a = "a", b = "b", c = "c" }
    model = { kind = "custom" }
    training = { rounds = 2 }
    privacy = { epsilon = "none" }
"#;

/// Gives these arrays whatever it is sent, and its rows as its loss.
struct Fixed {
    arrays: Vec<Array>,
    rows: u64,
}

impl Trainer for Fixed {
    fn fit(&mut self, _: &Parameters, _: u32) -> Result<Fitted> {
        Ok(Fitted { arrays: self.arrays.clone(), rows: self.rows, metrics: Metrics::new() })
    }

    fn evaluate(&mut self, _: &Parameters, _: u32) -> Result<Evaluation> {
        let metrics = [("loss".into(), self.rows as f64), ("unlisted".into(), 1.0)].into();
        Ok(Evaluation { metrics, rows: self.rows })
    }
}

fn arrays(value: f32) -> Vec<Array> {
    vec![
        Array::new(vec![2], Values::F32(vec![value, f32::NEG_INFINITY])),
        Array::new(vec![1], Values::F64(vec![1e-12 * f64::from(value)])),
        Array::new(vec![], Values::I64(vec![(1 << 60) + value as i64])),
    ]
}

fn schedule(initial: &[Array]) -> Schedule {
    let job = Job::parse(JOB, Path::new("")).unwrap();
    Schedule::federated(&job.with_arrays(Parameters::new(initial))).unwrap()
}

fn site(value: f32, rows: u64, saved: Option<Account>) -> Site {
    let trainer = Input::Trainer(Box::new(Fixed { arrays: arrays(value), rows }));
    Site::new(&schedule(&arrays(0.0)), trainer, saved).unwrap()
}

/// The sites' weighted mean is 40.
fn parties() -> (Coordinator, [Site; 3]) {
    let sites = [site(-100.0, 1, None), site(10.0, 2, None), site(80.0, 5, None)];
    (Coordinator::new(&schedule(&arrays(0.0)), None).unwrap(), sites)
}

/// The coordinator restarts after the sum.
fn take_step(coordinator: &mut Coordinator, sites: &mut [Site]) {
    let sum = plain_sum(sites, &coordinator.request().unwrap()).unwrap();
    coordinator.absorb(&sum, sites.len()).unwrap();
    *coordinator = Coordinator::new(coordinator.schedule(), Some(&coordinator.save())).unwrap();
}

fn assert_is_the_mean(outcome: &Outcome) {
    let found: Vec<_> = outcome.arrays().unwrap().iter().map(|(_, bytes)| bytes).collect();
    let [weight, mask] = [0, 1].map(|at| f32::from_le_bytes(found[0].as_chunks().0[at]));
    assert!((weight - 40.0).abs() < 1e-4 && mask == f32::NEG_INFINITY);
    assert!((f64::from_le_bytes(found[1].try_into().unwrap()) - 40e-12).abs() < 1e-16);
    assert_eq!(found[2], ((1i64 << 60) + 40).to_le_bytes());
}

#[test]
fn every_kind_of_array_gets_its_weighted_mean() {
    let (mut coordinator, mut sites) = parties();
    (0..5).for_each(|_| take_step(&mut coordinator, &mut sites));
    assert!(coordinator.request().is_none());
    assert_is_the_mean(&coordinator.outcome().unwrap());
    let loss = Metrics::from([("loss".into(), 30.0 / 8.0)]);
    assert!(coordinator.report().rounds.iter().map(|round| &round.metrics).eq([&loss; 2]));
    assert_is_the_mean(sites[2].outcome());
    assert_eq!(sites[2].outcome().report.test.as_ref().unwrap().metrics()["loss"], 5.0);
}

#[test]
fn a_site_that_restarts_within_a_round_costs_the_job_nothing() {
    let (mut coordinator, mut sites) = parties();
    take_step(&mut coordinator, &mut sites);
    sites[0] = site(-100.0, 1, Some(sites[0].account().clone()));
    take_step(&mut coordinator, &mut sites);
    assert_is_the_mean(&coordinator.outcome().unwrap());
}

#[test]
fn a_site_refuses_requests_that_do_not_fit() {
    let (mut coordinator, mut sites) = parties();
    let first = coordinator.request().unwrap();
    take_step(&mut coordinator, &mut sites);
    let second = coordinator.request().unwrap();
    let mut refusal = |request: Request| sites[0].answer(&request, |_| Ok(())).err();
    let other = |it: &Request| Request { bulk: Parameters::new(&arrays(1.0)).bulk, ..it.clone() };
    assert!(matches!(refusal(other(&first)), Some(Error::ChangedRequest(0))));
    assert!(matches!(refusal(Request { step: 5, ..first.clone() }), Some(Error::UnknownStep(5))));
    assert!(matches!(refusal(Request { step: 1, ..first.clone() }), Some(Error::MalformedRequest)));
    let empty = Request { bulk: Default::default(), ..second.clone() };
    assert!(matches!(refusal(empty), Some(Error::MalformedRequest)));
    assert!(matches!(refusal(other(&second)), Some(Error::MalformedRequest)));
    assert!(refusal(second).is_none());
    assert!(matches!(refusal(first), Some(Error::Replayed { asked: 0, answered: 1 })));
}

/// The arrays after one round in which each site gives its array, whatever it was sent.
fn averaged(old: Values, sites: [(Values, u64); 3]) -> Result<Vec<f64>> {
    let array = |values: Values| {
        let length = match &values {
            Values::F32(values) => values.len(),
            Values::F64(values) => values.len(),
            Values::I64(values) => values.len(),
        };
        vec![Array::new(vec![length], values)]
    };
    let schedule = schedule(&array(old));
    let mut sites = sites.map(|(values, rows)| {
        let trainer = Box::new(Fixed { arrays: array(values), rows });
        Site::new(&schedule, Input::Trainer(trainer), None).unwrap()
    });
    let mut coordinator = Coordinator::new(&schedule, None)?;
    for _ in 0..2 {
        coordinator
            .absorb(&plain_sum(&mut sites, &coordinator.request().unwrap())?, sites.len())?;
    }
    assert_eq!(coordinator.report().rounds[0].rolled_back, None);
    let outcome = coordinator.outcome()?;
    let (form, bytes) = outcome.arrays().unwrap().iter().next().unwrap();
    let wide = bytes.as_chunks().0.iter();
    Ok(match form.element {
        Element::F32 => bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x).into()).collect(),
        Element::F64 => wide.map(|&x| f64::from_le_bytes(x)).collect(),
        Element::I64 => wide.map(|&x| i64::from_le_bytes(x) as f64).collect(),
    })
}

#[test]
fn small_variances_stay_right_beside_a_large_one() {
    let variances = [50_000.0, 1e-3, 1e-6, 1e-9, 1e-20, 1e-36, 0.0];
    let site = |factor: f32, rows| (Values::F32(variances.map(|x| x * factor).into()), rows);
    let sites = [site(0.5, 15_000), site(1.0, 5_000), site(2.5, 5_000)];
    let means = averaged(Values::F32(vec![1.0; 7]), sites).unwrap();
    for (mean, variance) in means.into_iter().zip(variances.map(f64::from)) {
        assert!((mean - variance).abs() <= 1e-6 * variance, "{mean} for {variance}");
    }
}

#[test]
fn what_no_site_changes_stays_exactly_and_what_all_zero_is_zero() {
    let old = [0.1, 1e-300, f64::MIN, f64::INFINITY, f32::MIN.into(), 1e-30, 7.0];
    let new = [&old[..5], &[0.0, 1e9]].concat();
    let sites = [3, 1_000_000_007, 11].map(|rows| (Values::F64(new.clone()), rows));
    assert_eq!(averaged(Values::F64(old.into()), sites).unwrap(), new);
}

#[test]
fn a_small_count_stays_right_beside_a_large_one() {
    let sites = [1, 2, 6].map(|count| (Values::I64(vec![count << 45, count]), 60_000));
    assert_eq!(averaged(Values::I64(vec![0; 2]), sites).unwrap(), [(3u64 << 45) as f64, 3.0]);
}

#[test]
fn a_round_without_rows_ends_the_job() {
    let site = |value, rows| (Values::F32(vec![value]), rows);
    let mean =
        |rows| averaged(Values::F32(vec![1.0]), [site(2.0, 0), site(3.0, 0), site(4.0, rows)]);
    assert!(mean(0).unwrap_err().to_string().contains("zero rows in round 1"));
    assert_eq!(mean(1).unwrap(), [4.0]);
}

#[test]
fn an_update_beyond_the_agreed_range_spoils_its_round() {
    for restarted in [&[0][..], &[0, 1, 2]] {
        let (mut coordinator, mut sites) = parties();
        take_step(&mut coordinator, &mut sites);
        // One term that does not fit, or three that only together do not.
        let value = if restarted.len() == 1 { 1e6 } else { 5e3 };
        for &place in restarted {
            sites[place] = site(value, 1, Some(sites[place].account().clone()));
        }
        take_step(&mut coordinator, &mut sites);
        assert!(coordinator.report().rounds[0].rolled_back.is_some());
    }
}

proptest! {
    #[test]
    fn every_mean_is_right_at_its_own_scale(
        values in prop::collection::vec((prop::array::uniform4(-1f64..1.0), -30..38), 1..8),
        rows in prop::array::uniform3(1..1_000_000_000u64),
        is_double: bool,
    ) {
        let column = |site: usize| -> Vec<f64> {
            let exact = values.iter().map(|(of_sites, power)| of_sites[site] * 10f64.powi(*power));
            exact.map(|value| if is_double { value } else { (value as f32).into() }).collect()
        };
        let array = |site| match is_double {
            true => Values::F64(column(site)),
            false => Values::F32(column(site).into_iter().map(|value| value as f32).collect()),
        };
        let means = averaged(array(3), [0, 1, 2].map(|site| (array(site), rows[site]))).unwrap();
        for (place, found) in means.into_iter().enumerate() {
            let share = |site: usize| rows[site] as f64 / rows.iter().sum::<u64>() as f64;
            let terms = [0, 1, 2].map(|site| column(site)[place] * share(site));
            let size: f64 = terms.iter().map(|term| term.abs()).sum();
            let error = (found - terms.iter().sum::<f64>()).abs();
            let allowed = if is_double { 2e-12 } else { 1.1e-6 };
            prop_assert!(error <= size * allowed);
        }
    }
}

/// Its loss is multiplied by this in each round.
struct Drifting(f64);

impl Trainer for Drifting {
    fn fit(&mut self, _: &Parameters, _: u32) -> Result<Fitted> {
        Ok(Fitted { arrays: arrays(1.0), rows: 50, metrics: Metrics::new() })
    }

    fn evaluate(&mut self, _: &Parameters, round: u32) -> Result<Evaluation> {
        Ok(Evaluation { metrics: [("loss".into(), self.0.powi(round as i32))].into(), rows: 50 })
    }
}

#[test]
fn only_a_site_whose_loss_has_risen_far_is_warned_also_after_restarts() {
    let (schedule, factors) = (schedule(&arrays(0.0)), [0.5, 1.5, 4.0]);
    let open = |site: usize, saved| {
        Site::new(&schedule, Input::Trainer(Box::new(Drifting(factors[site]))), saved).unwrap()
    };
    let mut coordinator = Coordinator::new(&schedule, None).unwrap();
    let mut sites = [0, 1, 2].map(|site| open(site, None));
    while coordinator.request().is_some() {
        sites = [0, 1, 2].map(|site| open(site, Some(sites[site].account().clone())));
        take_step(&mut coordinator, &mut sites);
    }
    let concerns = sites.map(|site| scrutiny::of_trainer(&site.outcome().report));
    assert_eq!(concerns, [None, None, Some(Concern::LossRose { first: 4.0, last: 16.0 })]);
}
