//! Newton's steps on noisy sums.
//!
//! Each sum gives a straight line for the score. The estimate is where their weighted mean is 0, so
//! that all of the budget counts. A line weighs less the noisier it is, and the further from the
//! estimate it was taken.

use serde::{Deserialize, Serialize};

use super::shape::Shape;
use super::sums::{Probe, SHAPE_SHARES, unpack, usual_square};
use crate::job::Kind;
use crate::statistics::matrix::{Matrix, add_scaled, dot};

/// Residuals are cut at no fewer deviations than this.
const LEAST_CUT: f64 = 5.0;
/// About how much of the budget ends up in the estimate's score.
const SCORE_SHARE: f64 = 0.4;
/// A normal distribution's deviation, over its mean distance from the mean.
const DEVIATION_PER_DISTANCE: f64 = 1.25;
/// No step moves the rows' log odds or log rates further than this, as a root mean square.
const LONGEST_STEP: f64 = 1.5;
const SETTLING_PASSES: usize = 7;

#[derive(Serialize, Deserialize)]
pub struct Climb {
    kind: Kind,
    /// The next, whose coefficients are the estimates so far.
    pub probe: Probe,
    rows: f64,
    /// How many deviations a residual is cut at.
    cut: f64,
    /// The outcome's public bounds.
    bounds: [f64; 2],
    /// The ridge, in the frame.
    penalty: Matrix,
    readings: Vec<Reading>,
}

/// One sum. Each of its parts comes with the variance of its noise.
#[derive(Serialize, Deserialize)]
struct Reading {
    at: Vec<f64>,
    score: (Vec<f64>, f64),
    information: (Matrix, f64),
    squared_residuals: (f64, f64),
    /// How far the score strays from its line, for each squared unit of distance.
    bend: f64,
}

/// The readings' weighted mean, at the probe's coefficients.
struct Line {
    score: Vec<f64>,
    /// The variance of each of the score's errors.
    error: f64,
    information: Matrix,
    /// How far noise is likely to have moved the information's eigenvalues.
    doubt: f64,
}

impl Climb {
    pub fn new(kind: Kind, shape: &Shape, bounds: [f32; 2], ridge: f64) -> Self {
        let (frame, last) = (shape.frame().without_last(), shape.means.len() - 1);
        let (mean, deviation) = (shape.means[last], shape.variance(last).sqrt());
        // Where noise is small beside chance, a later cut costs nothing.
        let noise = shape.noise * (usual_square(last + 1) * SHAPE_SHARES[0] / SCORE_SHARE).sqrt();
        let cut = (shape.rows.sqrt() / noise).max(LEAST_CUT);
        let mut coefficients = vec![0.0; last + 1];
        match kind {
            Kind::Logistic => coefficients[0] = -libm::log(mean.clamp(0.05, 0.95).recip() - 1.0),
            Kind::Poisson => coefficients[0] = libm::log(mean.max(deviation / 4.0)),
            _ => coefficients = [&[mean], &shape.root[last][..last]].concat(),
        }
        let deviation = if kind == Kind::Linear { shape.root[last][last] } else { deviation };
        let ridges = [0.0].into_iter().chain((0..last).map(|term| ridge * shape.variance(term)));
        let ridges = Matrix::diagonal(&ridges.collect::<Vec<_>>());
        let mut climb = Self {
            kind,
            penalty: frame.to_own_units().transposed().around(&ridges),
            probe: Probe { frame, coefficients, ..Probe::default() },
            rows: shape.rows,
            cut,
            bounds: bounds.map(f64::from),
            readings: Vec::new(),
        };
        climb.bound_rows(deviation, true);
        climb
    }

    /// Sets the probe's bounds, for residuals of about this deviation.
    fn bound_rows(&mut self, deviation: f64, is_swamped: bool) {
        let (probe, [low, high]) = (&mut self.probe, self.bounds);
        let (intercept, slopes) = (probe.coefficients[0], &probe.coefficients[1..]);
        // Twice the mean variance, were the terms normal.
        let variance = |middle: f64| 2.0 * libm::exp(middle + (dot(slopes, slopes) / 2.0).min(1.5));
        (probe.variance, probe.residual) = match self.kind {
            Kind::Logistic => (variance(-intercept.abs()).min(0.25), 1.0),
            Kind::Poisson => {
                let variance = variance(intercept).min(2.0 * high);
                // Small counts are skewed. And while the fit is in doubt, any rate may be all residual.
                let residual = self.cut * deviation.max(0.8 * variance.sqrt()) + 2.0;
                (variance, residual.min(high).max(if is_swamped { variance } else { 0.0 }))
            }
            _ => (1.0, (self.cut * deviation).min(high - low)),
        };
    }

    /// Takes the sum at the probe, with noise of this deviation, and moves the probe.
    pub fn absorb(&mut self, numbers: &[f64], noise: f64) {
        let (at, factors) = (self.probe.coefficients.clone(), self.probe.factors(self.kind));
        let (score, information) = numbers[2..].split_at(at.len());
        let variance = |factor: f64| (noise / factor) * (noise / factor);
        let information = unpack(at.len(), information).scaled(factors.information.recip());
        self.readings.push(Reading {
            at: at.clone(),
            score: (score.iter().map(|it| it / factors.score).collect(), variance(factors.score)),
            information: (information, variance(factors.information)),
            squared_residuals: (numbers[1] / factors.square, variance(factors.square)),
            bend: if self.kind == Kind::Linear {
                0.0
            } else {
                self.rows * self.probe.variance / 4.0
            },
        });
        // The weights depend on the estimate. Half steps keep it from swinging between two readings.
        let settle = |near: Vec<f64>, _| {
            let next = self.step(&self.line(&near));
            near.iter().zip(next).map(|(near, next)| near.midpoint(next)).collect()
        };
        let estimate = (0..SETTLING_PASSES).fold(self.step(&self.line(&at)), settle);
        self.probe.coefficients = estimate;
        let distance = (numbers[0].max(0.0) + noise) / factors.size / self.rows;
        self.bound_rows(DEVIATION_PER_DISTANCE * distance, self.is_swamped());
    }

    /// With the weights that suit an estimate `near` these coefficients.
    fn line(&self, near: &[f64]) -> Line {
        let offset = |reading: &Reading, from: &[f64]| -> Vec<f64> {
            reading.at.iter().zip(from).map(|(at, from)| at - from).collect()
        };
        let precision = |reading: &Reading| {
            let offset = offset(reading, near);
            let square = dot(&offset, &offset);
            let stray = reading.bend * square;
            (reading.score.1 + reading.information.1 * square / 2.0 + stray * stray).recip()
        };
        let (size, error) = (near.len(), self.readings.iter().map(precision).sum::<f64>().recip());
        let (mut score, mut information) = (vec![0.0; size], Matrix::from_fn(size, |_, _| 0.0));
        let mut variance = 0.0;
        for reading in &self.readings {
            let (weight, (own, noise)) = (precision(reading) * error, &reading.information);
            add_scaled(&mut score, weight, &reading.score.0);
            add_scaled(&mut score, weight, &own.times(&offset(reading, &self.probe.coefficients)));
            information = information.plus(weight, own);
            variance += weight * weight * noise;
        }
        Line { score, error, information, doubt: (variance * size as f64 / 2.0).sqrt() }
    }

    fn inverse(&self, information: &Matrix) -> Matrix {
        information.plus(1.0, &self.penalty).root(|_| 0.0).inverse_of_square()
    }

    /// The coefficients at which the line is 0, going more slowly where its slope is in doubt.
    fn step(&self, line: &Line) -> Vec<f64> {
        let (mut coefficients, mut score) = (self.probe.coefficients.clone(), line.score.clone());
        add_scaled(&mut score, -1.0, &self.penalty.times(&coefficients));
        let steep = line.information.spectrum().map(|value| value.max(1.5 * line.doubt));
        let step = self.inverse(&steep).times(&score);
        let longest = if self.kind == Kind::Linear { f64::INFINITY } else { LONGEST_STEP };
        add_scaled(&mut coefficients, (longest / dot(&step, &step).sqrt()).min(1.0), &step);
        coefficients
    }

    /// Whether, for all the noise shows, some combination of the terms may have no information.
    pub fn is_swamped(&self) -> bool {
        let line = self.line(&self.probe.coefficients);
        line.information.spectrum().least() < line.doubt
    }

    /// That of a linear model's residuals, erring on the high side.
    pub fn residual_variance(&self) -> Option<f64> {
        let sums = self.readings.iter().map(|reading| reading.squared_residuals);
        let error = sums.clone().map(|(_, noise)| noise.recip()).sum::<f64>().recip();
        let squares = sums.map(|(squares, noise)| squares * error / noise).sum::<f64>();
        (self.kind == Kind::Linear).then(|| (squares.max(0.0) + error.sqrt() / 2.0) / self.rows)
    }

    /// The estimates' covariance: that from chance, and that from the noise. It takes only the
    /// information that stands out of the noise.
    pub fn covariance(&self) -> Matrix {
        let Line { error, information, doubt, .. } = self.line(&self.probe.coefficients);
        let sure =
            |value: f64| (value * value.max(0.0) - doubt * doubt).max(0.0).sqrt().max(doubt / 4.0);
        let inverse = self.inverse(&information.spectrum().map(sure));
        let chance = inverse.scaled(self.residual_variance().unwrap_or(1.0));
        chance.plus(error, &inverse.times_transposed(&inverse))
    }
}
