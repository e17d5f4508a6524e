//! What the algorithms that learn classes share: counting classes, and trying a model on a site's rows.
//!
//! The model may be crafted, so every row takes the same work, whether it gets an answer or not.

mod confusion;
mod show;

use tacita_plan::card::Version;
use tacita_plan::{Answer, Model, integer};

pub use self::confusion::{Confusion, Recall};
use crate::{Bulk, Error, Examples, Job, Result};

const BLOCK_ROWS: usize = 256;

/// How many rows each class has.
pub(crate) fn class_rows(job: &Job, examples: &Examples) -> Vec<u64> {
    let mut counts = vec![0; job.data.classes.len()];
    examples.labels().iter().for_each(|&label| counts[label as usize] += 1);
    counts
}

/// Reads a model file that must be one of the job's, which has at most `limit` bytes.
pub(crate) fn read_model(job: &Job, file: &[u8], limit: usize) -> Result<Model> {
    let model = Model::from_bytes(file).map_err(|_| Error::MalformedRequest)?;
    let card = model.card();
    // A small file can describe a huge plan. The job's own has far fewer values than bytes.
    let values: usize = card.plan.shapes().iter().map(|shape| shape.values()).sum();
    let fits = card.schema == job.schema()
        && values <= limit
        && matches!(&card.heads[..], [head] if head.classes == job.data.classes);
    fits.then_some(model).ok_or(Error::MalformedRequest)
}

/// The model's answer to each row, or `None` where it has none.
pub(crate) fn answers(model: &Model, values: &[f32]) -> Vec<Option<Answer>> {
    let (card, width) = (model.card(), model.card().schema.width());
    let of_block = |block: &[f32]| {
        let (codes, accepted) = card.encode_evenly(block);
        let outputs = integer::evaluate_evenly(&card.plan, model.parameters(), &codes);
        let answers = outputs.chunks(card.plan.outputs()).map(|row| card.decode(row).ok()??.pop());
        let kept = answers.zip(accepted).map(|(answer, is_kept)| answer.filter(|_| is_kept));
        kept.collect::<Vec<_>>()
    };
    values.chunks(BLOCK_ROWS * width).flat_map(of_block).collect()
}

/// The model as a request carries it, which is the same at every party.
pub(crate) fn delivery(model: &Model) -> Bulk {
    Bulk::new(model.clone().with_version(Version::default()).to_bytes().to_vec())
}
