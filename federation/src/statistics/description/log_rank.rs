//! The log-rank test of whether groups differ in survival.

use crate::findings::LogRank;
use crate::statistics::distributions::chi_squared_tail;
use crate::statistics::matrix::{Matrix, add_outer, dot, triangle};

/// Each group's events less those expected of it, and then the lower triangle of their covariance.
pub struct Contrast(pub Vec<f64>);

impl Contrast {
    pub const fn numbers(groups: usize) -> usize {
        groups + triangle(groups)
    }

    pub fn new(groups: usize) -> Self {
        Self(vec![0.0; Self::numbers(groups)])
    }

    /// Adds one time, with each group's rows at risk and events.
    pub fn add(&mut self, at_risk: &[f64], events: &[f64]) {
        let (rows, all) = (at_risk.iter().sum::<f64>(), events.iter().sum::<f64>());
        let shares: Vec<f64> = at_risk.iter().map(|own| own / rows).collect();
        let variance = (all * (rows - all) / (rows - 1.0).max(1.0)).max(0.0);
        let (excesses, covariance) = self.0.split_at_mut(at_risk.len());
        for (group, share) in shares.iter().enumerate() {
            excesses[group] += events[group] - all * share;
            covariance[triangle(group) + group] += variance * share;
        }
        add_outer(covariance, -variance, &shares);
    }

    /// Counts in a source of noise, one deviation of which moves the excesses by `effect`.
    pub fn add_noise(&mut self, effect: &[f64]) {
        add_outer(&mut self.0[effect.len()..], 1.0, effect);
    }

    /// `None` unless two groups were at risk together at some event.
    pub fn test(&self, groups: usize) -> Option<LogRank> {
        let (excesses, covariance) = self.0.split_at(groups);
        let covariance = Matrix::symmetric(groups, covariance);
        let root = covariance.root(|_| 1e-9 * covariance.largest_on_diagonal().max(1.0));
        let whitened = root.inverse_of_root().times(excesses);
        let (statistic, freedom) = (dot(&whitened, &whitened), groups - root.left_out().len());
        (freedom > 0).then(|| LogRank {
            statistic,
            freedom,
            p: chi_squared_tail(statistic, freedom),
        })
    }
}
