//! How every party applies a round's mean update.

use serde::{Deserialize, Serialize};

const SQUARES_MOMENTUM: f32 = 0.99;
/// Updates well below this part of the typical one are not amplified.
const ADAPTIVITY: f32 = 0.1;

/// Adam with the mean update in place of a gradient: FedAdam (Reddi et al. 2021).
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Adam {
    means: Vec<f32>,
    squares: Vec<f32>,
    steps: i32,
}

impl Adam {
    pub fn step(&mut self, parameters: &mut [f32], update: &[f32], rate: f32, momentum: f32) {
        self.means.resize(update.len(), 0.0);
        self.squares.resize(update.len(), 0.0);
        self.steps += 1;
        let mut total = 0.0;
        for ((mean, square), update) in self.means.iter_mut().zip(&mut self.squares).zip(update) {
            *mean += (1.0 - momentum) * (update - *mean);
            *square += (1.0 - SQUARES_MOMENTUM) * (update * update - *square);
            total += f64::from(*square);
        }
        let floor = (ADAPTIVITY * (total / update.len() as f64).sqrt() as f32).max(1e-20);
        let rate = rate * (1.0 - libm::powf(SQUARES_MOMENTUM, self.steps as f32)).sqrt()
            / (1.0 - libm::powf(momentum, self.steps as f32));
        for ((parameter, mean), square) in parameters.iter_mut().zip(&self.means).zip(&self.squares)
        {
            *parameter += rate * mean / (square.sqrt() + floor);
        }
    }
}
