//! From a round's mean to the next model: a server learning rate, or FedAdam (Reddi et al. 2021).
//!
//! Buffers always take the mean itself. A step beyond it could make a running variance negative.

use tacita_data::escape::quoted;

use super::update::is_summed;
use super::weights;
use crate::arrays::Parameters;
use crate::job::Method;
use crate::network::optimiser::Adam;
use crate::{Error, Job, Result};

const ADAM_RATE: f32 = 0.01;
const MOMENTUM: f32 = 0.9;
/// The square of a larger change would overflow.
const LARGEST_CHANGE: f64 = 1e18;

#[derive(Clone, Copy)]
pub(super) enum ServerStep {
    Mean,
    Scaled(f32),
    Adam(f32),
}

impl ServerStep {
    pub fn of(job: &Job) -> Result<Self> {
        let step = match (job.training.algorithm, job.training.server_learning_rate) {
            (Some(Method::FedAdam), rate) => Self::Adam(rate.unwrap_or(ADAM_RATE)),
            (_, None | Some(1.0)) => return Ok(Self::Mean),
            (_, Some(rate)) => Self::Scaled(rate),
        };
        match job.first.doubtful().filter(|_| job.model.buffers.is_none()) {
            Some(label) => Err(Error::Job(format!(
                "the array {} has no name to tell whether it is a running statistic, which the \
                 server's step must leave alone; list all such in model.buffers, or set that to []",
                quoted(&label.name)
            ))),
            None => Ok(step),
        }
    }

    pub fn take(
        self,
        job: &Job,
        adam: &mut Adam,
        old: &Parameters,
        mean: Parameters,
    ) -> Parameters {
        let (Self::Scaled(rate) | Self::Adam(rate)) = self else { return mean };
        let old = weights::of(job, old);
        let change = |(mean, &old): (f64, &f64)| if is_summed(old) { mean - old } else { 0.0 };
        let changes = weights::of(job, &mean).into_iter().zip(&old).map(change);
        if let Self::Scaled(_) = self {
            return weights::moved(job, &mean, &old, changes.map(|it| it * f64::from(rate)));
        }
        let changes: Vec<_> =
            changes.map(|change| change.clamp(-LARGEST_CHANGE, LARGEST_CHANGE) as f32).collect();
        let mut steps = vec![0.0; changes.len()];
        adam.step(&mut steps, &changes, rate, MOMENTUM);
        weights::moved(job, &mean, &old, steps.into_iter().map(f64::from))
    }
}
