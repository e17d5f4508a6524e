//! Where the rows lie: the mean and covariance of the terms and the outcome. Each noisy sum is taken
//! in the frame of the last, and so looks closer.

use serde::{Deserialize, Serialize};

use super::sums::{unpack, usual_square};
use crate::statistics::matrix::{Matrix, add_scaled, dot};
use crate::statistics::regression::design::Frame;

#[derive(Serialize, Deserialize)]
pub struct Shape {
    pub means: Vec<f64>,
    /// Cholesky's factor of the covariance, which errs on the wide side.
    pub root: Matrix,
    /// How many rows are fitted, with long ones counting for less.
    pub rows: f64,
    /// The deviation of the noise in the latest sum.
    pub noise: f64,
    /// The least variance that each is given.
    floors: Vec<f64>,
}

impl Shape {
    /// From the public bounds alone.
    pub fn new(bounds: &[[f32; 2]]) -> Self {
        let ends = bounds.iter().map(|ends| ends.map(f64::from));
        let (means, halves): (_, Vec<_>) =
            ends.map(|[low, high]| (low.midpoint(high), (high - low) / 2.0)).unzip();
        // Scaling a rare flag by its deviation would make just the rows that have it count for little.
        let of_flag = 1.0 / (bounds.len() + 1) as f64;
        let floor = |&half: &f64| if half == 0.5 { of_flag } else { 1e-8 * half * half };
        let floors = halves.iter().map(floor).collect();
        Self { means, root: Matrix::diagonal(&halves), rows: 0.0, noise: 0.0, floors }
    }

    pub fn fits(&self, size: usize) -> bool {
        [self.means.len(), self.root.len(), self.floors.len()] == [size; 3]
    }

    pub fn frame(&self) -> Frame {
        Frame { centres: self.means.clone(), whitening: self.root.inverse_of_root() }
    }

    pub fn variance(&self, place: usize) -> f64 {
        dot(&self.root[place], &self.root[place])
    }

    /// Takes the products of the rows' coordinates, with noise of this deviation.
    pub fn absorb(&mut self, products: &[f64], noise: f64) {
        let (size, usual) = (self.means.len(), usual_square(self.means.len() + 1));
        let rows = (usual * products[0]).max(3.0 * usual * noise);
        let moments = unpack(size + 1, products).scaled(usual / rows);
        let shift = &moments[0][1..];
        let seen = Matrix::from_fn(size, |a, b| moments[a + 1][b + 1] - shift[a] * shift[b]);
        // About as far as noise can move an eigenvalue.
        let doubt = usual * noise / rows * (2.0 * (size + 1) as f64).sqrt();
        let seen = seen.spectrum().map(|value| (value.max(0.0) + doubt) / (1.0 + doubt));
        let covariance = self.root.around(&seen);
        let lift = |(at, floor): (usize, &f64)| {
            (floor - covariance[at][at]).max(1e-6 * covariance[at][at])
        };
        let lifts: Vec<f64> = self.floors.iter().enumerate().map(lift).collect();
        add_scaled(&mut self.means, 1.0, &self.root.times(shift));
        self.root = covariance.plus(1.0, &Matrix::diagonal(&lifts)).root(|_| 0.0);
        (self.rows, self.noise) = (rows, noise);
    }
}
