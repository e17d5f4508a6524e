//! What the algorithms that learn classes share: trying a coordinator's model on a site's rows, and
//! their last sum, which delivers the final model and tests it.
//!
//! The model may be crafted, so every row takes the same work, whether it gets an answer or not.

mod confusion;
mod show;

use rand::Rng;
use tacita_plan::card::Version;
use tacita_plan::{Answer, Model, integer};

pub use self::confusion::{Confusion, Recall};
use crate::step::shares;
use crate::{
    Bulk, Error, Examples, Job, Outcome, Request, Result, SecretRng, Step, TestResult, Width, Words,
};

/// The part of the privacy budget that the test takes.
const TEST_SHARE: f64 = 0.03;
const BLOCK_ROWS: usize = 256;
/// A term is the cells of the confusion matrix, and then the right, wrong and unanswered rows.
/// Noise on those three is far less than that on the total of many cells.
const TOTALS: usize = 3;
/// No honest sum has a larger count, noise included.
const MAX_COUNT: u64 = 1 << 40;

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

/// The test of the final model, to follow the steps of `training`.
pub(crate) fn test_step<'a>(
    job: &Job,
    training: impl IntoIterator<Item = &'a Step>,
    max_model_bytes: usize,
) -> Step {
    let purpose = "the final model's right and wrong answers on the test rows, class by class";
    let words = job.data.classes.len().pow(2) + TOTALS;
    let step = Step::new(purpose, Width::U64, words, max_model_bytes)
        .exposed(shares(training) * TEST_SHARE / (1.0 - TEST_SHARE), 2f64.sqrt());
    Step { dispensable: true, ..step }
}

pub(crate) fn test_request(step: usize, model: &Model) -> Request {
    let file = model.clone().with_version(Version::default()).to_bytes();
    Request::new(step, Bulk::new(file.to_vec()), &())
}

/// A site's term. The model and the site's own result go to `outcome`.
///
/// A site without test rows spoils the sum. Its term could otherwise be guessed, and were it so at
/// all sites but one, the sum would be that site's own result.
pub(crate) fn test_term(
    model: Model,
    test: Option<&Examples>,
    secret: &mut SecretRng,
    outcome: &mut Outcome,
) -> Words {
    let classes = model.card().heads[0].classes.len();
    let (cells, mut counts) = (classes * classes, vec![0; classes * classes + TOTALS]);
    if let Some(test) = test {
        for (&label, answer) in test.labels().iter().zip(answers(&model, test.rows.values())) {
            let (label, found) = (label as usize, answer.and_then(|answer| answer.label()));
            counts[label * classes + found.unwrap_or(0)] += u64::from(found.is_some());
            counts[cells + usize::from(found != Some(label)) + usize::from(found.is_none())] += 1;
        }
        outcome.report.test = test_result(&counts, 0.0);
    } else {
        counts.fill_with(|| secret.next_u64());
    }
    outcome.product = model.into();
    Words::U64(counts)
}

/// From a sum whose words have noise of this deviation. `None` if it is spoilt, or only noise.
pub(crate) fn test_result(sum: &[u64], noise: f64) -> Option<TestResult> {
    if sum.iter().any(|word| word.cast_signed().unsigned_abs() > MAX_COUNT) {
        return None;
    }
    let counts: Vec<i64> = sum.iter().map(|word| word.cast_signed()).collect();
    let (cells, &[right, wrong, unanswered]) = counts.split_last_chunk()?;
    let counts = cells.chunks(cells.len().isqrt()).map(<[i64]>::to_vec).collect();
    let confusion = Confusion::new(counts, [right, wrong], unanswered, noise);
    let rows = (confusion.rows() + confusion.unanswered()) as f64;
    (rows > 6.0 * noise).then_some(TestResult::Classes(confusion))
}
