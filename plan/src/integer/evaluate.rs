//! The plain evaluator.

use rayon::prelude::*;

use super::plan::Plan;
use super::stage::{Parameters, Trace};

/// For each row of `codes`, the numbers of [`Plan::output_shapes`].
///
/// The plan and its parameters must be valid, and each code must fit the plan's input width.
pub fn evaluate(plan: &Plan, parameters: &[Parameters], codes: &[u32]) -> Vec<u32> {
    evaluate_with(plan, parameters, codes, false)
}

/// The same with as much work for one row as for another, for a model that someone else chose.
pub fn evaluate_evenly(plan: &Plan, parameters: &[Parameters], codes: &[u32]) -> Vec<u32> {
    evaluate_with(plan, parameters, codes, true)
}

fn evaluate_with(plan: &Plan, parameters: &[Parameters], codes: &[u32], is_even: bool) -> Vec<u32> {
    if let Some(wisard) = plan.lone_wisard() {
        // A WiSARD is several times faster over blocks of rows.
        return wisard.verdicts(&parameters[0].tables, codes, plan.input.values());
    }
    let (shapes, last_reads, is_guarded) = (plan.shapes(), plan.last_reads(), plan.is_guarded());
    let answer = |codes: &[u32]| -> Vec<u32> {
        let mut row = Trace { is_even, ..Trace::new(codes.to_vec()) };
        for ((stage, parameters), done) in plan.stages.iter().zip(parameters).zip(&last_reads) {
            row.apply(stage, parameters, &shapes, done);
        }
        let Trace { tensors, is_out_of_range, .. } = row;
        let alarm = u32::from(is_out_of_range);
        let revealed = plan.revealed.iter().flat_map(|&tensor| &tensors[tensor]);
        revealed.map(|code| code * (1 - alarm)).chain(is_guarded.then_some(alarm)).collect()
    };
    if codes.len() == plan.input.values() {
        return answer(codes);
    }
    codes.par_chunks_exact(plan.input.values()).flat_map_iter(answer).collect()
}

/// One encoded row's way through a plan, with every tensor kept.
pub fn trace(plan: &Plan, parameters: &[Parameters], codes: &[u32]) -> Trace {
    trace_with(plan, parameters, codes, false)
}

/// The same, with as much work for one row as for another.
pub fn trace_evenly(plan: &Plan, parameters: &[Parameters], codes: &[u32]) -> Trace {
    trace_with(plan, parameters, codes, true)
}

fn trace_with(plan: &Plan, parameters: &[Parameters], codes: &[u32], is_even: bool) -> Trace {
    let (mut row, shapes) = (Trace { is_even, ..Trace::new(codes.to_vec()) }, plan.shapes());
    plan.stages.iter().zip(parameters).for_each(|(stage, own)| row.apply(stage, own, &shapes, &[]));
    row
}
