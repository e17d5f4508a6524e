//! Sites with trainers of their own, against a coordinator that deviates.

use std::sync::Mutex;

use tacita_federation::aggregation::Deviation;
use tacita_federation::custom::{Array, Evaluation, Fitted, Parameters, Trainer, Values};
use tacita_federation::{Bulk, Request, Result};

use super::rogue::{Rogue, ask};
use super::*;

/// The site and the value of every call to a trainer.
type Calls = Arc<Mutex<Vec<(usize, f32)>>>;

/// Never gives the same twice.
struct Restless {
    site: usize,
    calls: Calls,
}

impl Restless {
    fn call(&self, parameters: &Parameters) -> f32 {
        let value = f32::from_le_bytes(parameters.iter().next().unwrap().1.try_into().unwrap());
        let mut calls = self.calls.lock().unwrap();
        calls.push((self.site, value));
        value + calls.len() as f32
    }
}

impl Trainer for Restless {
    fn fit(&mut self, parameters: &Parameters, _: u32) -> Result<Fitted> {
        Ok(Fitted { arrays: arrays(self.call(parameters)), rows: 1, metrics: [].into() })
    }

    fn evaluate(&mut self, parameters: &Parameters, _: u32) -> Result<Evaluation> {
        Ok(Evaluation { metrics: [("loss".into(), self.call(parameters).into())].into(), rows: 1 })
    }
}

fn arrays(value: f32) -> Vec<Array> {
    vec![Array::new(vec![1], Values::F32(vec![value]))]
}

fn rogue(training: &str) -> (Rogue, Calls) {
    let mut consortium =
        Consortium::new(&["[model]\nkind = \"custom\"\n", TWO_ROUNDS, training, NO_NOISE]);
    consortium.arrays = Parameters::new(&arrays(1.0));
    let calls = Calls::default();
    let shared = calls.clone();
    let trainer =
        move |_: &_, site| Input::Trainer(Box::new(Restless { site, calls: shared.clone() }));
    (Rogue::new(consortium, Box::new(trainer)), calls)
}

#[test]
fn no_trainer_starts_from_weights_that_the_job_does_not_fix() {
    for training in ["", DROPOUTS] {
        let (mut rogue, calls) = rogue(training);
        let crafted = Request { bulk: Bulk::new(2f32.to_le_bytes().into()), ..rogue.request() };
        for site in 0..SITES.len() {
            assert_eq!(rogue.deviation(site, &ask(&crafted)), Deviation::OtherRequest);
        }
        assert_eq!(*calls.lock().unwrap(), []);
    }
}

#[test]
fn a_site_cannot_be_spared_a_round_that_its_peers_trained_in() {
    let (mut rogue, calls) = rogue("");
    let later = Request { step: 2, ..rogue.request() };
    rogue.adverts();
    assert!(matches!(rogue.refusal(0, &ask(&later)), site::Error::Behind(0)));
    assert_eq!(calls.lock().unwrap().len(), SITES.len());
}

#[test]
fn a_site_that_comes_late_trains_on_what_the_others_signed() {
    let (mut rogue, calls) = rogue(DROPOUTS);
    rogue.cohort = vec![1, 2, 3];
    (0..2).for_each(|_| rogue.play_fair());
    rogue.restart(0);
    rogue.cohort.push(0);
    rogue.adverts();
    // The three trainers gave 2, 3 and 4.
    assert_eq!(calls.lock().unwrap().last(), Some(&(0, 3.0)));
}

#[test]
fn a_restarted_site_sends_the_term_that_it_stored() {
    let (mut rogue, calls) = rogue("");
    while rogue.transcript.open().is_some() {
        let (sum, _) = rogue.sum();
        let called = calls.lock().unwrap().len();
        rogue.restart(0);
        let (again, attempt) = rogue.sum();
        assert!(again == sum && calls.lock().unwrap().len() == called);
        let record = rogue.tagged(sum, &attempt);
        rogue.settle(record);
    }
    let rounds = &rogue.transcript.coordinator().report().rounds;
    assert!(rounds.iter().all(|round| round.rolled_back.is_none()));
}
