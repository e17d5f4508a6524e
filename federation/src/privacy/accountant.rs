//! A Rényi accountant (Mironov 2017).
//!
//! Every release is a Gaussian one. Over all rows, its divergence of order α is α·ρ with
//! ρ = sensitivity² / (2 · variance); over a sample it is [less](Sampling). Releases compose by adding
//! their divergences, order by order.

use serde::{Deserialize, Serialize};

use super::sampling::Sampling;

/// Keeps rounding from taking a total past its epsilon.
const MARGIN: f64 = 1.0 - 1e-9;

/// What some releases cost together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// Their total, as if each had covered every row.
    pub rho: f64,
    /// Set if each covers a sample.
    pub sampling: Option<Sampling>,
}

impl Cost {
    /// All that releases over every row may cost within `epsilon`.
    pub fn within(epsilon: f64, delta: f64) -> Self {
        Self { rho: rho_for(epsilon, delta), sampling: None }
    }

    /// The same for a number of equal `releases`, which each cover a sample at `rate`.
    pub(crate) fn sampled_within(epsilon: f64, delta: f64, rate: f64, releases: f64) -> Self {
        /// One release of this much passes any epsilon that a job may have.
        const TOO_MUCH: f64 = 1e6;
        let cost = |rho| Self { rho: rho * releases, sampling: Some(Sampling { rate, rho }) };
        let (mut fits, mut passes) = (rho_for(epsilon, delta) / releases, TOO_MUCH);
        for _ in 0..32 {
            let middle = (fits * passes).sqrt();
            match joint_epsilon(&[cost(middle)], delta) <= epsilon * MARGIN {
                true => fits = middle,
                false => passes = middle,
            }
        }
        cost(fits)
    }

    fn divergence(self, order: f64) -> f64 {
        let sampled = |each: Sampling| self.rho / each.rho * each.divergence(order.ceil() as u32);
        self.sampling.map_or(f64::INFINITY, sampled).min(order * self.rho)
    }
}

/// The Rényi orders tried. Any list is sound; this is the customary one, so that figures can be
/// compared with other accountants'.
fn orders() -> impl Iterator<Item = f64> {
    let tenths = (11..110).map(|tenths| f64::from(tenths) / 10.0);
    tenths.chain((11..64).chain([128, 256, 512, 1024]).map(f64::from))
}

/// What ε adds to the divergence of this order (Canonne, Kamath, Steinke 2020, proposition 12).
fn conversion(order: f64, delta: f64) -> f64 {
    libm::log1p(-1.0 / order) - libm::log(delta * order) / (order - 1.0)
}

/// The ε that releases over every row have spent, with a total of `rho`.
pub fn epsilon_for(rho: f64, delta: f64) -> f64 {
    joint_epsilon(&[Cost { rho, sampling: None }], delta)
}

/// The ε that all these come to.
pub fn joint_epsilon(costs: &[Cost], delta: f64) -> f64 {
    if costs.iter().all(|cost| cost.rho == 0.0) {
        return 0.0;
    }
    let divergence = |order| costs.iter().map(|cost| cost.divergence(order)).sum::<f64>();
    let epsilons = orders().map(|order| divergence(order) + conversion(order, delta));
    epsilons.fold(f64::INFINITY, f64::min).max(0.0)
}

/// The largest total ρ that stays within `epsilon`; 0 if there is none.
pub fn rho_for(epsilon: f64, delta: f64) -> f64 {
    orders().map(|order| (epsilon - conversion(order, delta)) / order).fold(0.0, f64::max) * MARGIN
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Noise multiplier, steps, delta, and the epsilon from Python's dp-accounting 0.7.0:
    /// `RdpAccountant().compose(GaussianDpEvent(multiplier), steps).get_epsilon(delta)`.
    const REFERENCE: [(f64, u32, f64, f64); 8] = [
        (1.0, 1, 1e-5, 4.72850707),
        (0.6, 1, 1e-6, 9.41094555),
        (7.0, 30, 1e-6, 3.96445789),
        (12.0, 100, 1e-6, 4.25349972),
        (4.0, 1000, 1e-5, 67.4240405),
        (50.0, 20, 1e-9, 0.503421128),
        (300.0, 10, 1e-6, 0.0413175621),
        (2.0, 10000, 1e-3, 1440.72656),
    ];

    #[test]
    fn agrees_with_dp_accounting() {
        for (multiplier, steps, delta, expected) in REFERENCE {
            let found = epsilon_for(f64::from(steps) / (2.0 * multiplier * multiplier), delta);
            assert!((found / expected - 1.0).abs() < 1e-6, "{found} against {expected}");
        }
    }

    /// Rate, noise multiplier, steps, delta, and the epsilons from dp-accounting 0.6.0 for
    /// `PoissonSampledDpEvent(rate, GaussianDpEvent(multiplier))`: from `RdpAccountant` at our whole
    /// orders, and from `PLDAccountant`, which is all but exact.
    const SAMPLED: [(f64, f64, u32, f64, f64, f64); 6] = [
        (0.05, 1.5, 300, 1e-6, 3.58231053, 3.294),
        (0.01, 1.1, 2000, 1e-5, 2.38224984, 2.161),
        (0.5, 8.0, 100, 1e-6, 3.1524983, 2.93),
        (0.001, 0.7, 10000, 1e-9, 3.87660676, 3.092),
        (0.2, 40.0, 50, 1e-6, 0.143784281, 0.1318),
        (0.1, 2.0, 1, 1e-6, 0.661378906, 0.4909),
    ];

    fn sampled(rate: f64, multiplier: f64, steps: u32) -> Cost {
        let rho = 0.5 / (multiplier * multiplier);
        Cost { rho: rho * f64::from(steps), sampling: Some(Sampling { rate, rho }) }
    }

    #[test]
    fn agrees_with_dp_accounting_on_samples() {
        for (rate, multiplier, steps, delta, expected, exact) in SAMPLED {
            let found = joint_epsilon(&[sampled(rate, multiplier, steps)], delta);
            assert!((found / expected - 1.0).abs() < 1e-6, "{found} against {expected}");
            assert!(found > exact);
        }
    }

    #[test]
    fn releases_over_samples_and_over_all_rows_compose() {
        let whole = Cost { rho: 30.0 / (2.0 * 49.0), sampling: None };
        let found = joint_epsilon(&[sampled(0.05, 1.5, 300), whole, sampled(0.01, 1.0, 500)], 1e-6);
        // From the same `RdpAccountant`.
        assert!((found / 5.75212131 - 1.0).abs() < 1e-6, "{found}");
    }

    #[test]
    fn a_budget_for_samples_is_used_up_but_not_exceeded() {
        for (epsilon, rate, releases) in [(0.05, 0.5, 1.0), (4.0, 0.05, 300.0), (900.0, 1e-4, 1e4)]
        {
            let cost = Cost::sampled_within(epsilon, 1e-6, rate, releases);
            assert!((0.9999 * epsilon..=epsilon).contains(&joint_epsilon(&[cost], 1e-6)));
        }
    }

    #[test]
    fn a_budget_is_used_up_but_not_exceeded() {
        for epsilon in [0.05, 1.0, 4.0, 50.0] {
            let spent = epsilon_for(rho_for(epsilon, 1e-6), 1e-6);
            assert!((0.9999 * epsilon..=epsilon).contains(&spent));
        }
    }
}
