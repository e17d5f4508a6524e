//! What a release costs when it covers only a secret sample of the rows.
//!
//! This is the bound of Mironov, Talwar, Zhang 2019, "Rényi differential privacy of the sampled
//! Gaussian mechanism", at whole orders. Its proof needs two things of the noise, and discrete
//! Gaussians on integer terms have both: symmetry, and a divergence of at most α·ρ at each order α.

use serde::{Deserialize, Serialize};

/// How each of a job's releases is made.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    /// The chance that it covers a row, independently of all other rows and releases. Below 1.
    pub rate: f64,
    /// The most that it would cost if it covered every row.
    pub rho: f64,
}

impl Sampling {
    /// A bound on one release's Rényi divergence of this order, and so of any lower one. It is convex
    /// in `rho`, so a release with a part of that costs at most that part.
    pub(super) fn divergence(self, order: u32) -> f64 {
        let (order, odds) = (f64::from(order), libm::log(self.rate) - libm::log1p(-self.rate));
        // The moment is the mean of exp(k (k - 1) ρ) over a binomial k. All three are logarithms.
        let mut chance = order * libm::log1p(-self.rate);
        let mut moment = chance;
        for k in (1..=order as u32).map(f64::from) {
            chance += odds + libm::log((order + 1.0 - k) / k);
            let term = chance + k * (k - 1.0) * self.rho;
            moment = moment.max(term) + libm::log1p(libm::exp(-(moment - term).abs()));
        }
        moment.max(0.0) / (order - 1.0)
    }
}
