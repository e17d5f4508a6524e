//! The losses of classes and of numbers. They take the same steps for any scores, which the system's
//! `exp` and `ln` do not.

use std::f64::consts::LN_2;

use crate::float::numbers::{keep_if, tame};

/// A class this far behind the best has a chance of 0. Left alone, tiny chances turn into
/// subnormal numbers, which are very slow.
const HOPELESS: f32 = -27.0;

/// What a row's scores should be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Label {
    /// From 0. Its loss is the cross-entropy, of a logit for each class or of one for two.
    Class(u32),
    /// With a deviation of about 1 over the rows. Its loss is half the squared error of one score.
    Number(f32),
}

/// Gives each row's loss, and replaces its scores by the loss's derivative in them.
pub fn losses(scores: &mut [f32], labels: &[Label]) -> Vec<f32> {
    let Some(width) = scores.len().checked_div(labels.len()) else { return Vec::new() };
    let of_row = |(scores, &label): (&mut [f32], &Label)| match (label, scores) {
        (Label::Class(class), [logit]) => {
            let mut pair = [0.0, *logit];
            let loss = of_scores(&mut pair, class as usize);
            *logit = pair[1];
            loss
        }
        (Label::Class(class), scores) => of_scores(scores, class as usize),
        (Label::Number(number), scores) => {
            scores[0] -= number;
            tame(scores);
            scores[0] * scores[0] / 2.0
        }
    };
    scores.chunks_exact_mut(width).zip(labels).map(of_row).collect()
}

fn of_scores(scores: &mut [f32], label: usize) -> f32 {
    let own = scores[label];
    let loss = softmax(scores) - f64::from(own);
    scores[label] -= 1.0;
    loss as f32
}

/// Turns one row's scores into chances, and gives the logarithm of the sum of their exponentials.
pub(super) fn softmax(scores: &mut [f32]) -> f64 {
    let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let mut total = 0.0;
    for score in &mut *scores {
        let lag = (*score - largest).clamp(HOPELESS, 0.0);
        *score = keep_if(lag != HOPELESS, exp(lag.into()) as f32);
        total += f64::from(*score);
    }
    scores.iter_mut().for_each(|score| *score /= total as f32);
    f64::from(largest) + ln(total)
}

/// For `x` from [`HOPELESS`] to 0: Taylor's series at a 64th of it, squared six times.
fn exp(x: f64) -> f64 {
    let series =
        (1..=9).rev().fold(1.0, |rest, power| 1.0 + rest * x * (1.0 / f64::from(64 * power)));
    (0..6).fold(series, |root, _| root * root)
}

/// For `x` from 1 up: its exponent, and the series of 2 artanh for its mantissa.
fn ln(x: f64) -> f64 {
    let exponent = (x.to_bits() >> 52) as i32 - 1023;
    let mantissa = x * f64::from_bits(((1023 - exponent).max(0) as u64) << 52);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series =
        (0..8).rev().fold(0.0, |rest, k| 1.0 / f64::from(2 * k + 1) + rest * ratio * ratio);
    f64::from(exponent) * LN_2 + 2.0 * ratio * series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_agree_with_the_system() {
        for x in (0..=2700).map(|x| f64::from(x) / 100.0) {
            assert!((exp(-x) * x.exp() - 1.0).abs() < 1e-7, "{x}");
            assert!((ln(1.0 + 40.0 * x) - (40.0 * x).ln_1p()).abs() < 1e-8, "{x}");
        }
    }
}
