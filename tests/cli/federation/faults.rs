//! Faults seen in other products, tried on a job of one weighted mean.

use std::thread;

use tacita_federation::Result;
use tacita_federation::custom::{Array, Evaluation, Fitted, Trainer, Values};
use tacita_federation::scrutiny::Concern;
use tacita_measure::parties::Parties;

use super::*;

const ONE_ROUND: &str = "[training]\nrounds = 1\n";

#[derive(Clone)]
struct Update {
    array: Array,
    rows: u64,
    takes: Duration,
}

impl Trainer for Update {
    fn fit(&mut self, _: &Parameters, _: u32) -> Result<Fitted> {
        thread::sleep(self.takes);
        Ok(Fitted { arrays: vec![self.array.clone()], rows: self.rows, metrics: [].into() })
    }

    fn evaluate(&mut self, _: &Parameters, _: u32) -> Result<Evaluation> {
        Ok(Evaluation::default())
    }
}

fn update(values: Vec<f32>, rows: u64) -> Update {
    let array = Array::new(vec![values.len()], Values::F32(values));
    Update { array, rows, takes: Duration::ZERO }
}

/// The secure mean, for which every site must have connected exactly once.
fn mean(updates: Vec<Update>) -> Vec<f32> {
    mean_and_concerns(updates).0
}

/// With what the first site has noticed.
fn mean_and_concerns(updates: Vec<Update>) -> (Vec<f32>, Vec<Concern>) {
    let (sites, mut joined) = (updates.len(), 0);
    let parties = Parties::generate((0..sites).map(|site| site.to_string()));
    let job =
        parties.job("mean", &format!("[model]\nkind = 'custom'\n{ONE_ROUND}{NO_NOISE}")).unwrap();
    let zeros = update(vec![0.0; updates[0].array.form().values()], 0).array;
    let schedule = Schedule::federated(&job.with_arrays(Parameters::new(&[zeros]))).unwrap();
    let watch = |event: coordinator::Event, _: &Coordinator| {
        joined += usize::from(matches!(event, coordinator::Event::Joined(_)));
    };
    let inputs = updates.into_iter().map(|update| Input::Trainer(Box::new(update)));
    let (outcome, mut finished) = parties.run(&schedule, inputs.collect(), watch).unwrap();
    assert_eq!(joined, sites);
    let mean = bytemuck::pod_collect_to_vec(outcome.arrays().unwrap().iter().next().unwrap().1);
    (mean, finished.remove(0).concerns)
}

#[test]
fn large_updates_from_large_sites_give_the_true_mean() {
    let found = mean([0.5, 9.0, -100.0].map(|value| update(vec![value], 15_000)).into());
    assert!((found[0] + 90.5 / 3.0).abs() < 1e-4);
}

#[test]
fn sixteen_large_sites_at_the_extreme_do_not_wrap() {
    assert_eq!(mean(vec![update(vec![1e30, -1e30], 60_000); 16]), [1e30, -1e30]);
}

#[test]
fn an_update_larger_than_any_window_is_streamed() {
    let values: Vec<f32> = (0..3_000_000).map(|index| (index % 1021) as f32).collect();
    let found = mean(vec![update(values.clone(), 1); 3]);
    assert!(found.len() == values.len());
    assert!(found.iter().zip(values).all(|(found, value)| (found - value).abs() < 1e-3));
}

#[test]
fn training_that_outlasts_the_idle_timeout_keeps_the_site_in_the_job() {
    let slow = Update { takes: Duration::from_secs(13), ..update(vec![4.0], 1) };
    assert_eq!(mean(vec![slow, update(vec![1.0], 1), update(vec![1.0], 1)]), [2.0]);
}

#[test]
fn a_trainer_that_scales_its_update_or_its_rows_is_noticed() {
    let beside = |value, rows| {
        let updates = [(1.0, 100), (-2.0, 30), (value, rows)];
        mean_and_concerns(updates.map(|(value, rows)| update(vec![value; 40_000], rows)).into()).1
    };
    assert_eq!(beside(3.0, 5000), []);
    assert!(
        matches!(beside(100.0, 100)[..], [Concern::LongUpdates { rounds: 1, times }] if times > 43.0)
    );
    assert!(matches!(
        beside(1.0, 1_000_000)[..],
        [Concern::TooManyRows { declared: 1_000_130.0, .. }]
    ));
}
