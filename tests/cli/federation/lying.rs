//! Real sites against a coordinator that lies about a sum or a model, over QUIC.

use tacita_federation::aggregation::messages::ToSite;
use tacita_federation::aggregation::{Claim, Deviation, Evidence, Record};
use tacita_federation::{Bulk, Request, Width, Words};

use super::rogue::{Rogue, ask};
use super::*;

/// It is absent from the first round on, where the job lets it.
const ABSENT: usize = 3;

/// Plays fair up to the update of the second round, without and with a drop-out.
fn before_an_update(attack: impl Fn(Rogue)) {
    for training in ["", DROPOUTS] {
        let sections = [NETWORK, TWO_ROUNDS, training, NO_NOISE];
        let mut rogue = Rogue::fair_until(&sections, |next| next.round.is_some());
        rogue.cohort.retain(|&site| site != ABSENT || training.is_empty());
        (0..3).for_each(|_| rogue.play_fair());
        let (step, ..) = rogue.transcript.open().unwrap();
        assert_eq!((step.round, step.width), (Some(2), Width::U32));
        attack(rogue);
    }
}

/// Has a site that was absent catch up.
fn recall(rogue: &mut Rogue) {
    if !rogue.cohort.contains(&ABSENT) {
        rogue.restart(ABSENT);
    }
}

/// Why each site stops when it is shown a `record` and then told a `message`. None may have begun
/// work on a term, which it would have stored.
fn refusals(rogue: &mut Rogue, record: Option<&Record>, message: &ToSite) -> Vec<site::Error> {
    recall(rogue);
    let refusal = |site: usize| {
        let term = rogue.consortium.sandbox.path(SITES[site]).join("term-0");
        let before = fs::read(&term).unwrap();
        record.iter().for_each(|record| rogue.show(site, record));
        let refusal = rogue.refusal(site, message);
        assert!(fs::read(&term).unwrap() == before && !term.with_file_name("finished").exists());
        refusal
    };
    (0..SITES.len()).map(refusal).collect()
}

fn assert_all(refusals: Vec<site::Error>, expected: Deviation) {
    for refusal in refusals {
        assert!(matches!(refusal, site::Error::Deviation(it) if it == expected), "{refusal}");
    }
}

/// Every site refuses `record`, and so the request that would follow from it.
fn assert_refused(mut rogue: Rogue, record: &Record, expected: Deviation) {
    let mut fooled =
        Coordinator::new(&rogue.agreement, Some(&rogue.transcript.coordinator().save())).unwrap();
    match &record.claim {
        Some(claim) => fooled.absorb(claim.words(), SITES.len()).unwrap(),
        None => drop(fooled.abandon()),
    }
    assert_all(refusals(&mut rogue, Some(record), &ask(&fooled.request().unwrap())), expected);
}

fn nudged(sum: &Words) -> Words {
    let mut words = sum.as_u32().to_vec();
    words[0] = words[0].wrapping_add(1);
    Words::U32(words)
}

#[test]
fn a_changed_sum() {
    before_an_update(|mut rogue| {
        let (sum, attempt) = rogue.sum();
        let record = rogue.tagged(nudged(&sum), &attempt);
        assert_refused(rogue, &record, Deviation::FalseSum);
    });
}

#[test]
fn a_changed_sum_with_the_tags_of_the_true_one() {
    before_an_update(|mut rogue| {
        let (sum, attempt) = rogue.sum();
        let claim = Some(Claim::new(nudged(&sum)).into());
        let record = Record { claim, ..rogue.tagged(sum, &attempt) };
        assert_refused(rogue, &record, Deviation::UnsignedTag { site: 0 });
    });
}

#[test]
fn a_stale_sum_with_the_tags_that_it_had() {
    before_an_update(|rogue| {
        let earlier = rogue.records[rogue.records.len() - 2].clone();
        let record = Record { step: rogue.transcript.position(), ..earlier };
        assert_refused(rogue, &record, Deviation::UnsignedTag { site: 0 });
    });
}

/// The term of the first site, which the test can work out since it has that site's rows.
fn first_term(rogue: &Rogue) -> Vec<u32> {
    let mut site = Site::new(&rogue.agreement, rogue.consortium.rows(SITES[0]), None).unwrap();
    site.answer(&rogue.request(), |_| Ok(())).unwrap().as_u32().to_vec()
}

#[test]
fn a_left_out_term() {
    before_an_update(|mut rogue| {
        let (sum, attempt) = rogue.sum();
        let rest =
            sum.as_u32().iter().zip(first_term(&rogue)).map(|(all, own)| all.wrapping_sub(own));
        let record = rogue.tagged(Words::U32(rest.collect()), &attempt);
        assert_refused(rogue, &record, Deviation::FalseSum);
    });
}

#[test]
fn a_left_out_tag() {
    // With all four in the sum, three tags are as many as a job with drop-outs needs.
    for (training, expected) in [
        ("", Deviation::TooFewSites { present: 3, needed: 4 }),
        (DROPOUTS, Deviation::UnsignedTag { site: 0 }),
    ] {
        let sections = [NETWORK, TWO_ROUNDS, training, NO_NOISE];
        let mut rogue = Rogue::fair_until(&sections, |next| next.round.is_some());
        let (sum, attempt) = rogue.sum();
        let mut record = rogue.tagged(sum, &attempt);
        let Evidence::Summed(proof) = &mut record.evidence else { panic!() };
        proof.tags[2] = None;
        assert_refused(rogue, &record, expected);
    }
}

#[test]
fn a_second_claim_even_after_a_restart() {
    let mut rogue =
        Rogue::fair_until(&[NETWORK, TWO_ROUNDS, NO_NOISE], |next| next.width == Width::U32);
    let (sum, attempt) = rogue.sum();
    let (step, other) = (rogue.tagged(sum.clone(), &attempt).step, Claim::new(nudged(&sum)));
    rogue.restart(1);
    rogue.sum();
    for site in [0, 1] {
        rogue.claim(site, step, &other);
        assert_eq!(rogue.deviation(site, &ToSite::Challenge), Deviation::SecondClaim);
    }
}

#[test]
fn crafted_weights() {
    before_an_update(|mut rogue| {
        rogue.play_fair();
        let mut weights = rogue.request().bulk.bytes().to_vec();
        weights[0] ^= 1;
        let crafted = ask(&Request { bulk: Bulk::new(weights), ..rogue.request() });
        assert_all(refusals(&mut rogue, None, &crafted), Deviation::OtherRequest);
    });
}

#[test]
fn stale_weights() {
    before_an_update(|mut rogue| {
        let bulk = rogue.request().bulk;
        rogue.play_fair();
        let stale = ask(&Request { bulk, ..rogue.request() });
        assert_all(refusals(&mut rogue, None, &stale), Deviation::OtherRequest);
    });
}

#[test]
fn stale_weights_by_a_round_that_is_said_to_be_given_up() {
    before_an_update(|mut rogue| {
        let (step, may_give_up) = (rogue.transcript.position(), rogue.round().allows_dropouts());
        if !may_give_up {
            let record = Record { step, claim: None, evidence: Evidence::GivenUp(Vec::new()) };
            return assert_refused(rogue, &record, Deviation::Indispensable);
        }
        let mut record = rogue.waived();
        let Evidence::GivenUp(waivers) = &mut record.evidence else { panic!() };
        waivers[2] = waivers[1];
        assert_refused(rogue, &record, Deviation::UnsignedWaiver { site: 2 });
    });
}

#[test]
fn stale_weights_for_a_site_that_restarts() {
    let sections = [NETWORK, TWO_ROUNDS, DROPOUTS, NO_NOISE];
    let mut rogue =
        Rogue::fair_until(&sections, |next| next.round == Some(1) && next.width == Width::U32);
    // The sites sign both endings of the round, and are shown the sum.
    let (sum, attempt) = rogue.sum();
    let (summed, waived) = (rogue.tagged(sum, &attempt), rogue.waived());
    rogue.settle(summed);
    rogue.adverts();
    *rogue.records.last_mut().unwrap() = waived;
    rogue.restart(0);
    assert_eq!(rogue.deviation(0, &ask(&rogue.request())), Deviation::OtherPast);
}

#[test]
fn a_final_model_before_the_job_is_done() {
    before_an_update(|mut rogue| {
        let (open, product) = (rogue.transcript.position(), [0; 32]);
        for refusal in refusals(&mut rogue, None, &ToSite::Finished { product }) {
            assert!(matches!(refusal, site::Error::Behind(step) if step == open), "{refusal}");
        }
    });
}

#[test]
fn a_false_final_model() {
    before_an_update(|mut rogue| {
        while let Some((step, ..)) = rogue.transcript.open() {
            if step.may_miss_sites || rogue.cohort.contains(&ABSENT) {
                rogue.play_fair();
            } else {
                let record = rogue.waived();
                rogue.settle(record);
            }
        }
        let outcome = rogue.transcript.outcome().unwrap();
        let other = outcome.model().unwrap().clone().with_onnx(b"another network".to_vec());
        let product = tacita_federation::Product::from(other).digest();
        assert_all(
            refusals(&mut rogue, None, &ToSite::Finished { product }),
            Deviation::OtherProduct,
        );
        // Each has made the true one, also the site that was absent.
        for site in 0..SITES.len() {
            rogue.restart(site);
            assert!(rogue.dismisses(site));
        }
    });
}
