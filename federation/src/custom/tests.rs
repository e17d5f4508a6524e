use std::path::Path;

use super::*;
use crate::{Request, Schedule, Words};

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
        Ok(Fitted { arrays: self.arrays.clone(), rows: self.rows })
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

fn schedule() -> Schedule {
    let job = Job::parse(JOB, Path::new("")).unwrap();
    Schedule::federated(&job.with_arrays(Parameters::new(&arrays(0.0)).forms())).unwrap()
}

fn member(value: f32, rows: u64, saved: Option<&[u8]>) -> Member<Fixed> {
    Member::new(&schedule(), Fixed { arrays: arrays(value), rows }, saved).unwrap()
}

fn leader(saved: Option<&[u8]>) -> Leader {
    Leader::new(&schedule(), Parameters::new(&arrays(0.0)), saved).unwrap()
}

/// Their weighted mean is 40.
fn members() -> [Member<Fixed>; 3] {
    [member(-100.0, 1, None), member(10.0, 2, None), member(80.0, 5, None)]
}

/// The term, and what was saved before it.
fn answer(member: &mut Member<Fixed>, request: &Request) -> Result<(Words, Vec<u8>)> {
    let mut saved = Vec::new();
    let term = member.answer(request, |bytes| {
        saved = bytes.to_vec();
        Ok(())
    })?;
    Ok((term, saved))
}

/// The coordinator restarts after the sum.
fn take_step(half: &mut Leader, members: &mut [Member<Fixed>]) {
    let request = half.request().unwrap();
    let mut terms = members.iter_mut().map(|member| answer(member, &request).unwrap().0);
    let mut sum = terms.next().unwrap();
    terms.for_each(|term| sum.add(&term));
    half.absorb(sum, members.len()).unwrap();
    *half = leader(Some(&half.save()));
}

fn assert_is_the_mean(parameters: &Parameters) {
    let found: Vec<_> = parameters.iter().map(|(_, bytes)| bytes).collect();
    let [weight, mask] = [0, 1].map(|at| f32::from_le_bytes(found[0].as_chunks().0[at]));
    assert!((weight - 40.0).abs() < 1e-4 && mask == f32::NEG_INFINITY);
    assert!((f64::from_le_bytes(found[1].try_into().unwrap()) - 40e-12).abs() < 1e-16);
    assert_eq!(found[2], ((1i64 << 60) + 40).to_le_bytes());
}

#[test]
fn every_kind_of_array_gets_its_weighted_mean() {
    let (mut leader, mut members) = (leader(None), members());
    (0..5).for_each(|_| take_step(&mut leader, &mut members));
    assert!(leader.request().is_none());
    assert_is_the_mean(leader.parameters());
    let loss = Metrics::from([("loss".into(), 30.0 / 8.0)]);
    assert_eq!(leader.metrics(), &[(1, loss.clone()), (2, loss)].into());
    let (parameters, own) = members[2].result().unwrap();
    assert_is_the_mean(parameters);
    assert_eq!(own["loss"], 5.0);
}

#[test]
fn a_site_that_restarts_within_a_round_costs_the_job_nothing() {
    let (mut leader, mut members) = (leader(None), members());
    let (_, saved) = answer(&mut members[0], &leader.request().unwrap()).unwrap();
    take_step(&mut leader, &mut members);
    members[0] = member(-100.0, 1, Some(&saved));
    take_step(&mut leader, &mut members);
    assert_is_the_mean(leader.parameters());
}

#[test]
fn a_site_refuses_requests_that_do_not_fit() {
    let (mut leader, mut members) = (leader(None), members());
    let first = leader.request().unwrap();
    take_step(&mut leader, &mut members);
    let second = leader.request().unwrap();
    let mut refusal = |request: Request| answer(&mut members[0], &request).err();
    let other = Parameters::new(&arrays(1.0)).bulk;
    assert!(matches!(
        refusal(Request { bulk: other, ..first.clone() }),
        Some(Error::ChangedRequest(0))
    ));
    assert!(matches!(refusal(Request { step: 5, ..first.clone() }), Some(Error::UnknownStep(5))));
    assert!(matches!(refusal(Request { step: 1, ..first.clone() }), Some(Error::MalformedRequest)));
    let empty = Request { bulk: Default::default(), ..second.clone() };
    assert!(matches!(refusal(empty), Some(Error::MalformedRequest)));
    let changed = Request { bulk: Parameters::new(&arrays(1.0)).bulk, ..second.clone() };
    assert!(matches!(refusal(changed), Some(Error::MalformedRequest)));
    assert!(refusal(second).is_none());
    assert!(matches!(refusal(first), Some(Error::Replayed { asked: 0, answered: 1 })));
}
