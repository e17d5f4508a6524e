//! A numeric target. The network is trained in its deviations, and served in its own unit.
//!
//! Without an epsilon, its mean and deviation come with the count of rows. With one, it is one more
//! group of the noisy [moments](super::moments).

use serde::{Deserialize, Serialize};
use tacita_models::float::{Network, Node, Operation};
use tacita_models::training::Label;

use super::features::Feature;
use crate::{Error, Examples, Job, Result, Targets};

/// Without a range, an error counts towards the mean up to this many deviations.
const OPEN_REACH: f32 = 256.0;
/// Beyond these, arithmetic would meet subnormal or infinite numbers.
const DEVIATIONS: std::ops::RangeInclusive<f32> = 1e-12..=1e15;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Target {
    mean: f32,
    deviation: f32,
    /// The largest error that counts towards the mean, in deviations.
    pub reach: f32,
}

/// Each row's target; none if the job has classes.
pub(super) fn numbers(examples: &Examples) -> &[f32] {
    if let Targets::Numbers(numbers) = &examples.targets { numbers } else { &[] }
}

/// The job's range for its target, if it has an epsilon.
pub(super) fn bounds(job: &Job) -> Option<[f32; 2]> {
    job.epsilon().and(job.data.ranges.get(job.data.target.as_ref()?)).copied()
}

/// Clips the targets to their [`bounds`].
pub(super) fn confine(job: &Job, targets: &mut Targets) {
    if let (Targets::Numbers(numbers), Some([low, high])) = (targets, bounds(job)) {
        numbers.iter_mut().for_each(|number| *number = number.clamp(low, high));
    }
}

/// The sum of the targets, and of their squares.
pub(super) fn sums(numbers: &[f32]) -> [f64; 2] {
    let add = |[sum, squares]: [f64; 2], it: f64| [sum + it, squares + it * it];
    numbers.iter().copied().map(f64::from).fold([0.0; 2], add)
}

/// Ends the network in `scale` times its output, plus `offset`.
pub(super) fn append_scaling(network: &mut Network, scale: f32, offset: f32) {
    let (input, scale, offset) = (network.heads[0].value, vec![scale], vec![offset]);
    let operation = Operation::Affine { input, scale, offset };
    network.nodes.push(Node { name: "target_scaling".into(), operation });
    network.heads[0].value = network.nodes.len();
}

fn remove_scaling(network: &mut Network) {
    if let Some(Node { operation: Operation::Affine { input, .. }, .. }) = network.nodes.pop() {
        network.heads[0].value = input;
    }
}

impl Target {
    /// From the [`sums`] over so many rows.
    pub fn exact([sum, squares]: [f64; 2], rows: f64) -> Result<Self> {
        let mean = sum / rows;
        let deviation = (squares / rows - mean * mean).sqrt();
        let target = Self { mean: mean as f32, deviation: deviation as f32, reach: OPEN_REACH };
        // What is left of equal values is the rounding of their squares.
        let why = "the target must vary, with a deviation from 1e-12 to 1e15 and of at least a \
                   millionth of its mean";
        ensure!(target.is_valid() && deviation >= 1e-6 * mean.abs(), Error::Data(why.into()));
        Ok(target)
    }

    pub fn noisy(Feature { mean, deviation, bulk, .. }: Feature) -> Self {
        let deviation = deviation.clamp(*DEVIATIONS.start(), *DEVIATIONS.end());
        Self { mean, deviation, reach: ((bulk.high - bulk.low) / deviation).clamp(1.0, OPEN_REACH) }
    }

    pub fn is_valid(self) -> bool {
        self.mean.is_finite()
            && DEVIATIONS.contains(&self.deviation)
            && (1.0..=OPEN_REACH).contains(&self.reach)
    }

    pub fn standardise(self, value: f64) -> f32 {
        ((value - f64::from(self.mean)) / f64::from(self.deviation)) as f32
    }

    pub fn label(self, value: f32) -> Label {
        Label::Number(self.standardise(value.into()))
    }

    /// Makes a starting network, which ends in a [scaling](append_scaling), answer in deviations.
    pub fn set_scaling(self, job: &Job, network: &mut Network) {
        if job.start().is_some() {
            remove_scaling(network);
            append_scaling(network, self.deviation.recip(), -self.mean / self.deviation);
        }
    }

    /// Makes the trained network answer in the target's unit.
    pub fn unscale(self, job: &Job, network: &mut Network) {
        match job.start() {
            Some(_) => remove_scaling(network),
            None => append_scaling(network, self.deviation, self.mean),
        }
    }
}
