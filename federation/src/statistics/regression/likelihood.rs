//! Each kind's log likelihood at a site, with its first two derivatives.

use super::design::{Case, Frame};
use crate::job::Kind;
use crate::statistics::matrix::{add_outer, add_scaled, dot, triangle};

/// What a generalised linear model makes of one row.
pub struct Response {
    /// Less what does not depend on the coefficients.
    pub log_likelihood: f64,
    /// The outcome less its expected value.
    pub residual: f64,
    /// Of the outcome; 1 for least squares.
    pub variance: f64,
}

impl Response {
    pub fn of(kind: Kind, predictor: f64, outcome: f64) -> Self {
        match kind {
            Kind::Logistic => {
                // From the odds of the rarer class, so that nothing cancels near a risk of 0 or 1.
                let (odds, sign) = (libm::exp(-predictor.abs()), 2.0 * outcome - 1.0);
                let margin = sign * predictor;
                Self {
                    log_likelihood: margin.min(0.0) - libm::log1p(odds),
                    residual: sign * if margin > 0.0 { odds } else { 1.0 } / (1.0 + odds),
                    variance: odds / ((1.0 + odds) * (1.0 + odds)),
                }
            }
            Kind::Poisson => {
                let mean = libm::exp(predictor);
                let log_likelihood = outcome * predictor - mean;
                Self { log_likelihood, residual: outcome - mean, variance: mean }
            }
            _ => {
                let residual = outcome - predictor;
                Self { log_likelihood: -residual * residual / 2.0, residual, variance: 1.0 }
            }
        }
    }
}

/// Totals over rows, at some coefficients.
pub struct Likelihood {
    pub log: f64,
    /// Pearson's statistic, of a Poisson model alone.
    pub pearson: f64,
    pub score: Vec<f64>,
    /// Its lower triangle.
    pub information: Vec<f64>,
}

impl Likelihood {
    /// How many numbers it has for so many coefficients.
    pub const fn numbers(size: usize) -> usize {
        2 + size + triangle(size)
    }

    pub fn from_numbers(size: usize, numbers: &[f64]) -> Self {
        let (score, information) = numbers[2..].split_at(size);
        let (score, information) = (score.into(), information.into());
        Self { log: numbers[0], pearson: numbers[1], score, information }
    }

    pub fn into_numbers(self) -> impl Iterator<Item = f64> {
        [self.log, self.pearson].into_iter().chain(self.score).chain(self.information)
    }

    pub fn of(kind: Kind, cases: &[Case], frame: &Frame, coefficients: &[f64]) -> Self {
        let size = coefficients.len();
        let mut totals = Self::from_numbers(size, &vec![0.0; Self::numbers(size)]);
        if kind == Kind::Cox {
            return totals.with_stratum(cases, frame, coefficients);
        }
        for case in cases {
            let row = frame.coordinates(&case.values);
            let Response { log_likelihood, residual, variance } =
                Response::of(kind, dot(&row, coefficients), case.outcome);
            totals.log += log_likelihood;
            if kind == Kind::Poisson && residual != 0.0 {
                totals.pearson += residual * residual / variance;
            }
            add_scaled(&mut totals.score, residual, &row);
            add_outer(&mut totals.information, variance, &row);
        }
        totals
    }

    /// Cox's partial likelihood, with Efron's treatment of ties. The latest `cases` come first, so
    /// the set at risk only grows.
    fn with_stratum(mut self, cases: &[Case], frame: &Frame, coefficients: &[f64]) -> Self {
        let size = coefficients.len();
        let predictor = |case: &Case| dot(&frame.coordinates(&case.values), coefficients);
        // Only ratios of hazards count, and these cannot overflow.
        let highest = cases.iter().map(predictor).fold(f64::MIN, f64::max);
        // Hazards times each product of two coordinates. The first of those is 1, so the first
        // column holds the total hazard, and its products with single coordinates.
        let (mut at_risk, mut failing) = (vec![0.0; triangle(size)], vec![0.0; triangle(size)]);
        for tied in cases.chunk_by(|a, b| a.time == b.time) {
            let mut events = 0;
            failing.fill(0.0);
            for case in tied {
                let row = frame.coordinates(&case.values);
                let predictor = dot(&row, coefficients) - highest;
                add_outer(&mut at_risk, libm::exp(predictor), &row);
                if case.outcome == 1.0 {
                    add_outer(&mut failing, libm::exp(predictor), &row);
                    add_scaled(&mut self.score, 1.0, &row);
                    (self.log, events) = (self.log + predictor, events + 1);
                }
            }
            for gone in (0..events).map(|earlier| f64::from(earlier) / f64::from(events)) {
                let left = |place| at_risk[triangle(place)] - gone * failing[triangle(place)];
                let hazard = left(0);
                let mean: Vec<f64> = (0..size).map(|place| left(place) / hazard).collect();
                self.log -= libm::log(hazard);
                add_scaled(&mut self.score, -1.0, &mean);
                add_scaled(&mut self.information, 1.0 / hazard, &at_risk);
                add_scaled(&mut self.information, -gone / hazard, &failing);
                add_outer(&mut self.information, -1.0, &mean);
            }
        }
        self
    }
}
