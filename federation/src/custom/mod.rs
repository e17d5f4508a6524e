//! Jobs over any list of arrays, which each site trains in its own way.
//!
//! Without an epsilon, they are averaged. A round then takes two sums: one agrees on a precision for
//! each array, and the other adds up the sites' arrays. A round's result is evaluated within the next
//! round's first sum. With an epsilon, sites sum their rows' clipped gradients instead.

mod leader;
mod member;
mod metrics;
mod precision;
mod private;
mod server;
#[cfg(test)]
mod tests;
mod update;
mod weights;

use std::sync::Arc;

use serde::de::DeserializeOwned;

pub(crate) use self::metrics::evaluated;
use self::metrics::fitted;
use self::precision::{Extent, Precision};
use self::server::ServerStep;
use crate::algorithm::{Algorithm, Leader, Member};
pub use crate::arrays::{Array, Element, Form, Parameters, Values};
pub use crate::privacy::ClippedSum;
pub use crate::trainer::{Evaluation, Fitted, PrivateTrainer, Trainer};
use crate::{Bulk, Error, Input, Job, Result, Step, Width, wide};

const NEEDS_START: &str = "a custom job needs model.start: an npz file of its first arrays, which \
    every party holds. In Python, tacita.save_start writes one";
const NEEDS_FIT: &str = "without an epsilon, a custom job needs a trainer with a fit method";
const ALL_ROLLED_BACK: &str = "every round was rolled back";
const IMPLAUSIBLE: &str = "its sum was implausible";

const DEFAULT_ROUNDS: u32 = 10;
/// Twice the most values that a job may have.
const MAX_UPDATE_WORDS: usize = 1 << 29;

pub(crate) fn algorithm(job: Arc<Job>, sites: usize) -> Result<Arc<dyn Algorithm>> {
    ensure!(!job.first.labels.is_empty(), Error::Job(NEEDS_START.into()));
    Ok(match job.epsilon() {
        Some(_) => Arc::new(private::Descent::new(job)?),
        None => Arc::new(Averaging { server_step: ServerStep::of(&job)?, job, sites }),
    })
}

/// A leader's state, and the arrays that it saved after that; or the job's first.
fn resume<T: Default + DeserializeOwned>(
    job: &Job,
    saved: Option<&[u8]>,
) -> Result<(T, Parameters)> {
    let Some(saved) = saved else { return Ok((T::default(), job.first.arrays.clone())) };
    let (state, values) = postcard::take_from_bytes(saved).map_err(|_| Error::damaged())?;
    let parameters = job.first.arrays.with_values(Bulk::new(values.into()));
    Ok((state, parameters.ok_or_else(Error::damaged)?))
}

struct Averaging {
    job: Arc<Job>,
    sites: usize,
    server_step: ServerStep,
}

#[derive(Clone, Copy)]
enum Task {
    Train(u32),
    Update(u32),
    Test,
}

impl Averaging {
    fn task(&self, step: usize) -> Task {
        match step as u32 / 2 + 1 {
            round if round > rounds(&self.job) => Task::Test,
            round if step.is_multiple_of(2) => Task::Train(round),
            round => Task::Update(round),
        }
    }
}

fn rounds(job: &Job) -> u32 {
    job.training.rounds.unwrap_or(DEFAULT_ROUNDS)
}

impl Algorithm for Averaging {
    fn steps(&self) -> Vec<Step> {
        let forms = self.job.first.arrays.forms();
        let bytes =
            self.job.first.arrays.bulk.bytes().len() + forms.len() * size_of::<Precision>() + 8;
        let step = |purpose, words| Step::new(purpose, Width::U64, words, bytes);
        let metric_words = evaluated(&self.job).numbers() * wide::WORDS;
        let fit_numbers = fitted(&self.job).numbers() + 1 + forms.len() * Extent::NUMBERS;
        let train = step(
            "the training rows, each array's largest and smallest size, and the listed metrics with \
             their row counts",
            metric_words + fit_numbers * wide::WORDS,
        );
        let update = step("the trained arrays, weighted by rows", update::words(forms, &[]));
        let test = step("the final model's metrics, with their row counts", metric_words);
        let round = |round| [train.clone().in_round(round), update.clone().in_round(round)];
        (1..=rounds(&self.job))
            .flat_map(round)
            .chain([Step { dispensable: true, ..test }])
            .collect()
    }

    fn leader(self: Arc<Self>, saved: Option<&[u8]>) -> Result<Box<dyn Leader>> {
        Ok(Box::new(leader::CustomLeader::new(self, saved)?))
    }

    fn member(self: Arc<Self>, input: Input, saved: Option<&[u8]>) -> Result<Box<dyn Member>> {
        let Input::Trainer(trainer) = input else { return Err(Error::Job(NEEDS_FIT.into())) };
        Ok(Box::new(member::CustomMember::new(self, trainer, saved)?))
    }
}
