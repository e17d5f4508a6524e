//! What the two halves agree on: the sums, their shares of the budget, and their bounds.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};

use crate::job::Kind;
use crate::statistics::matrix::{Matrix, add_outer, triangle};
use crate::statistics::regression::design::Frame;
use crate::statistics::regression::estimates::Design;
use crate::statistics::scaled;
use crate::{Step, Width};

/// The weights in the budget of the sums that find the frame.
pub const SHAPE_SHARES: [f64; 3] = [0.05; 3];
/// Those of Newton's steps. The later ones are nearer the top, and say more about it.
pub const CLIMB_SHARES: [f64; 8] = [0.02, 0.02, 0.04, 0.06, 0.1, 0.14, 0.18, 0.22];

/// Where one of Newton's steps is taken, and how rows are bounded there.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Probe {
    pub frame: Frame,
    pub coefficients: Vec<f64>,
    /// A row of the usual length counts for less if its outcome's variance is above this.
    pub variance: f64,
    /// The residual of such a row is cut to this size.
    pub residual: f64,
}

/// What a row's parts are multiplied by, so that together they are no longer than 1.
pub struct Factors {
    pub score: f64,
    pub information: f64,
    /// Of a residual's size.
    pub size: f64,
    /// Of its square.
    pub square: f64,
}

impl Probe {
    pub fn factors(&self, kind: Kind) -> Factors {
        // A logistic residual is never above 1, so nothing is spent on its size.
        let shares = if kind == Kind::Logistic { [0.62, 0.38, 0.0] } else { [0.6, 0.3, 0.05] };
        let [score, information, size] = shares.map(f64::sqrt);
        let usual = usual_square(self.coefficients.len());
        Factors {
            score: score / (usual.sqrt() * self.residual),
            information: information / (usual * self.variance),
            size: size / self.residual,
            square: size / (self.residual * self.residual),
        }
    }
}

/// The squared length that most rows stay within, in a frame of so many coordinates.
pub fn usual_square(size: usize) -> f64 {
    size as f64 + (2.0 * size as f64).sqrt()
}

/// The lower triangle of `weight · row · rowᵀ`, written to have the length of the whole matrix.
pub fn pack_outer(weight: f64, row: &[f64]) -> Vec<f64> {
    let mut lower = vec![0.0; triangle(row.len())];
    add_outer(&mut lower, weight * SQRT_2, row);
    (1..=row.len()).for_each(|rows| lower[triangle(rows) - 1] /= SQRT_2);
    lower
}

/// From a total of what [`pack_outer`] wrote.
pub fn unpack(size: usize, lower: &[f64]) -> Matrix {
    let packed = Matrix::symmetric(size, lower);
    Matrix::from_fn(size, |row, column| {
        packed[row][column] / if row == column { 1.0 } else { SQRT_2 }
    })
}

/// The public bounds of each term, and then of the outcome.
pub fn bounds(design: &Design) -> Vec<[f32; 2]> {
    let (data, of_values) = (&design.job.data, design.job.bounds());
    let terms = design.terms.iter().map(|term| of_values[term.place].expect("a checked job"));
    terms.chain([data.target.as_ref().map_or([0.0, 1.0], |name| data.ranges[name])]).collect()
}

/// How many numbers a step's sum has.
pub fn words(design: &Design, step: usize) -> usize {
    let size = design.size();
    if step < SHAPE_SHARES.len() { 1 + triangle(size + 1) } else { 2 + size + triangle(size) }
}

pub fn steps(design: &Design) -> Vec<Step> {
    let shapes = SHAPE_SHARES.map(|it| ("the bounded products of the fit's terms and outcome", it));
    let climbs = CLIMB_SHARES.map(|it| ("the fit's bounded score and information", it));
    let step = |(step, (purpose, share))| {
        let step = Step::new(purpose, Width::U64, words(design, step), design.request_bytes());
        scaled::step(step, share, 1.0)
    };
    shapes.into_iter().chain(climbs).enumerate().map(step).collect()
}
