//! Sites with trainers of their own, against a coordinator that deviates.

use std::sync::Mutex;

use tacita_federation::aggregation::messages::ToCoordinator;
use tacita_federation::aggregation::{Deviation, PerSite, Receipt};
use tacita_federation::custom::{Array, Evaluation, Fitted, Parameters, Trainer, Values};
use tacita_federation::{Bulk, Error, Request, Result};

use super::rogue::Rogue;
use super::*;

/// The place of the final test, after two rounds of two sums.
const TEST: u32 = 4;
/// Makes a trainer give NaN.
const POISON: f32 = -1.0;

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
        if value == POISON { f32::NAN } else { value + calls.len() as f32 }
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

/// For a step that begins a round, or for the test.
fn request(rogue: &Rogue, step: u32, value: f32) -> Request {
    let first = Coordinator::new(&rogue.agreement, None).unwrap().request().unwrap();
    Request { step, bulk: Bulk::new(value.to_le_bytes().into()), ..first }
}

fn receipt(rogue: &mut Rogue, site: usize, request: &Request) -> Option<Receipt> {
    let proposal = rogue.propose(site, request);
    let Some(ToCoordinator::Receipt(receipt)) = rogue.tell(site, &proposal) else { panic!() };
    Some(receipt)
}

fn receipts(rogue: &mut Rogue, request: &Request) -> PerSite<Receipt> {
    (0..SITES.len()).map(|site| receipt(rogue, site, request)).collect()
}

#[test]
fn no_trainer_sees_a_request_that_the_other_sites_were_not_sent() {
    // Only where sites may miss rounds can a job begin with its test.
    for (training, step) in [("", 0), (DROPOUTS, 0), (DROPOUTS, TEST)] {
        let (mut rogue, calls) = rogue(training);
        let requests = [1.0, 1.0, 2.0, 2.0].map(|value| request(&rogue, step, value));
        let none = rogue.prepare(0, &requests[0]);
        assert_eq!(rogue.deviation(0, &none), Deviation::OtherRoster { listed: 0, roster: 4 });
        rogue.restart(0);
        rogue.receipts = (0..4).map(|site| receipt(&mut rogue, site, &requests[site])).collect();
        for (site, other) in [(0, 2), (3, 0)] {
            let mixed = rogue.prepare(site, &requests[site]);
            assert_eq!(rogue.deviation(site, &mixed), Deviation::OtherRequest { site: other });
        }
        rogue.receipts[2..].fill(None);
        let few = rogue.prepare(1, &requests[1]);
        assert!(matches!(rogue.deviation(1, &few), Deviation::TooFewSites { present: 2, .. }));
        assert_eq!(*calls.lock().unwrap(), []);
    }
}

#[test]
fn a_trainer_that_fails_is_asked_no_other_question_after_a_restart() {
    for (training, step) in [("", 0), (DROPOUTS, TEST)] {
        let (mut rogue, calls) = rogue(training);
        let [poison, other] = [POISON, 1.0].map(|value| request(&rogue, step, value));
        rogue.receipts = receipts(&mut rogue, &poison);
        assert!(matches!(rogue.refusal_of(0, &poison), site::Error::Job(Error::Data(_))));
        rogue.restart(0);
        let second = rogue.refusal_of(0, &other);
        assert!(matches!(second, site::Error::Job(Error::ChangedRequest(at)) if at == step));
        assert_eq!(*calls.lock().unwrap(), [(0, POISON)]);
    }
}

#[test]
fn a_site_cannot_be_spared_a_round_that_its_peers_trained_in() {
    let (mut rogue, _) = rogue("");
    let [first, second] = [0, 2].map(|step| request(&rogue, step, 1.0));
    rogue.receipts = receipts(&mut rogue, &first);
    for peer in 1..SITES.len() {
        rogue.advert(peer, &first);
        assert!(receipt(&mut rogue, peer, &second).is_some());
    }
    let proposal = rogue.propose(0, &second);
    assert!(matches!(rogue.refusal(0, &proposal), site::Error::Job(Error::SkippedRound(1))));
}

#[test]
fn a_restarted_site_sends_the_term_that_it_stored() {
    let (mut rogue, calls) = rogue("");
    let mut honest = Coordinator::new(&rogue.agreement, None).unwrap();
    while let Some(request) = honest.request() {
        rogue.receipts = receipts(&mut rogue, &request);
        let sum = rogue.sum(&request);
        let called = calls.lock().unwrap().len();
        rogue.restart(0);
        assert!(rogue.sum(&request) == sum);
        assert_eq!(calls.lock().unwrap().len(), called);
        honest.absorb(&sum, SITES.len()).unwrap();
    }
    assert!(honest.report().rounds.iter().all(|round| round.rolled_back.is_none()));
}
