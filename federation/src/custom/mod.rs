//! Federated averaging of any list of arrays, which each site trains in its own way.
//!
//! A round takes two sums: one agrees on a precision for each array, and the other adds up the sites'
//! arrays. A round's result is evaluated within the next round's first sum.

mod arrays;
mod leader;
mod member;
mod precision;
#[cfg(test)]
mod tests;
mod update;

use std::collections::BTreeMap;

pub use self::arrays::{Array, Element, Form, Parameters, Values};
pub use self::leader::Leader;
pub use self::member::{Evaluation, Fitted, Member, Trainer};
use self::precision::{Extent, Precision};
use crate::{Error, Job, Result, Step, Width, wide};

/// Measures of a model by name, such as its loss.
pub type Metrics = BTreeMap<String, f64>;

pub(crate) const NEEDS_ARRAYS: &str =
    "a custom job is run from Python, where each party gives it a list of at least one array";

const DEFAULT_ROUNDS: u32 = 10;
const DEFAULT_METRICS: [&str; 2] = ["loss", "accuracy"];
const MAX_ARRAYS: usize = 10_000;
/// Twice the most values that a job may have.
const MAX_UPDATE_WORDS: usize = 1 << 29;

#[derive(Clone, Copy)]
enum Task {
    Train(u32),
    Update(u32),
    Test,
}

impl Task {
    fn at(job: &Job, step: u32) -> Option<Self> {
        let round = step / 2 + 1;
        match step.is_multiple_of(2) {
            _ if round > rounds(job) => (step == 2 * rounds(job)).then_some(Self::Test),
            true => Some(Self::Train(round)),
            false => Some(Self::Update(round)),
        }
    }
}

fn rounds(job: &Job) -> u32 {
    job.training.rounds.unwrap_or(DEFAULT_ROUNDS)
}

/// The only metrics that leave a site.
fn metric_names(job: &Job) -> Vec<String> {
    job.training.metrics.clone().unwrap_or_else(|| DEFAULT_METRICS.map(String::from).into())
}

/// The means in `totals`, which begin with a count of rows and a weighted total for each metric.
pub(crate) fn mean_metrics(job: &Job, totals: &[f64]) -> Metrics {
    let mean = |(name, &[rows, total]): (String, &[f64; 2])| {
        (1.0..=f64::from(u32::MAX)).contains(&rows).then_some((name, total / rows))
    };
    metric_names(job).into_iter().zip(totals.as_chunks().0).filter_map(mean).collect()
}

pub(crate) fn steps(job: &Job) -> Result<Vec<Step>> {
    let forms = job.arrays();
    if forms.is_empty() {
        return Err(Error::Job(NEEDS_ARRAYS.into()));
    }
    if forms.len() > MAX_ARRAYS {
        return Err(Error::Job(format!("a custom job takes at most {MAX_ARRAYS} arrays")));
    }
    let metric_words = 2 * metric_names(job).len() * wide::WORDS;
    let bytes = forms.iter().map(|form| form.bytes() + size_of::<Precision>()).sum::<usize>() + 8;
    let step = |purpose, width, words, bytes| Step {
        compared_first: true,
        ..Step::new(purpose, width, words, bytes)
    };
    let train = step(
        "the training rows, each array's largest and smallest size, and the metrics of the round \
         before with their row counts",
        Width::U64,
        metric_words + (1 + forms.len() * Extent::NUMBERS) * wide::WORDS,
        bytes,
    );
    let update =
        step("the trained arrays, weighted by rows", Width::U64, update::words(forms, &[]), bytes);
    let test =
        step("the final model's metrics, with their row counts", Width::U64, metric_words, bytes);
    let in_round = |round| {
        [&train, &update].map(|step| Step {
            round: Some(round),
            may_miss_sites: true,
            ..step.clone()
        })
    };
    Ok((1..=rounds(job)).flat_map(in_round).chain([Step { dispensable: true, ..test }]).collect())
}
