//! Differential privacy for each record: the noise, and the account of what it buys.

mod accountant;
mod clipped;
pub(crate) mod length;
mod sampler;
mod sampling;

pub use accountant::{Cost, epsilon_for, joint_epsilon, rho_for};
pub use clipped::ClippedSum;
pub(crate) use clipped::Sample;
pub use sampling::Sampling;

use crate::sum::SecretRng;
use crate::{Error, Result, Words};

/// From here up, a sum of discrete Gaussians is as private as one Gaussian, to within 1e-60 a word
/// (Kairouz, Liu, Steinke 2021, "The distributed discrete Gaussian mechanism", theorem 1).
const MIN_DEVIATION: f64 = 4.0;
/// Keeps the sampler's arithmetic, and a full roster's sum, from overflowing.
const MAX_DEVIATION: f64 = (1u64 << 46) as f64;

/// The discrete Gaussian noise that each site adds to each word of one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    deviation: u64,
    rho: f64,
}

impl Noise {
    /// The least noise with which `honest` sites together spend at most `rho`.
    pub(crate) fn calibrate(sensitivity: f64, rho: f64, honest: usize) -> Result<Self> {
        let rho_at_unit_deviation = sensitivity.powi(2) / (2.0 * honest as f64);
        let variance = if sensitivity == 0.0 { 0.0 } else { rho_at_unit_deviation / rho };
        let deviation = variance.sqrt().ceil();
        if !(0.0..MAX_DEVIATION).contains(&deviation) {
            return Err(Error::Job("privacy.epsilon is too small for this job".into()));
        }
        let deviation = deviation.max(MIN_DEVIATION);
        Ok(Self { deviation: deviation as u64, rho: rho_at_unit_deviation / deviation.powi(2) })
    }

    /// What the step costs: its Rényi divergence of order α is at most α times this.
    pub fn rho(&self) -> f64 {
        self.rho
    }

    /// The standard deviation of a word of the sum over `sites` sites.
    pub fn deviation_over(&self, sites: usize) -> f64 {
        self.deviation as f64 * (sites as f64).sqrt()
    }

    pub(crate) fn add_to(&self, term: &mut Words, secret: &mut SecretRng) {
        let mut draw = || sampler::discrete_gaussian(self.deviation, secret).cast_unsigned();
        match term {
            Words::U32(words) => words.iter_mut().for_each(|x| *x = x.wrapping_add(draw() as u32)),
            Words::U64(words) => words.iter_mut().for_each(|x| *x = x.wrapping_add(draw())),
        }
    }
}
