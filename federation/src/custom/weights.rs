//! The values that an optimiser moves: those of every array that is no buffer, in order.

use super::update::{LARGEST, is_summed};
use crate::arrays::{Element, Form, Parameters};
use crate::{Bulk, Job};

/// Each array of `model`, and whether it holds weights.
fn arrays<'a>(
    job: &'a Job,
    model: &'a Parameters,
) -> impl Iterator<Item = ((&'a Form, &'a [u8]), bool)> {
    model.iter().zip(job.first.labels.iter().map(|label| !label.is_buffer))
}

pub(super) fn count(job: &Job) -> usize {
    let weights = arrays(job, &job.first.arrays).filter(|(_, is_learned)| *is_learned);
    weights.map(|((form, _), _)| form.values()).sum()
}

pub(super) fn of(job: &Job, model: &Parameters) -> Vec<f64> {
    let mut weights = Vec::with_capacity(count(job));
    for ((form, bytes), _) in arrays(job, model).filter(|(_, is_learned)| *is_learned) {
        if form.element == Element::F32 {
            weights.extend(bytes.as_chunks().0.iter().map(|&x| f64::from(f32::from_le_bytes(x))));
        } else {
            weights.extend(bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes));
        }
    }
    weights
}

/// The buffers of `model`, with the weights `old` moved by `steps`. One that is too large to sum,
/// such as an infinity in a mask, stays.
pub(super) fn moved(
    job: &Job,
    model: &Parameters,
    old: &[f64],
    steps: impl IntoIterator<Item = f64>,
) -> Parameters {
    let mut new = old.iter().zip(steps).map(|(&old, step)| {
        if is_summed(old) && step != 0.0 { (old + step).clamp(-LARGEST, LARGEST) } else { old }
    });
    let mut bytes = Vec::with_capacity(model.bulk.bytes().len());
    for ((form, kept), is_learned) in arrays(job, model) {
        let own = new.by_ref().take(form.values());
        match form.element {
            _ if !is_learned => bytes.extend_from_slice(kept),
            Element::F32 => own.for_each(|weight| bytes.extend((weight as f32).to_le_bytes())),
            _ => own.for_each(|weight| bytes.extend(weight.to_le_bytes())),
        }
    }
    model.with_values(Bulk::new(bytes)).expect("a step for each weight")
}
