//! The values that a model accepts, and their codes.

use serde::{Deserialize, Serialize};

use crate::integer::largest_code;

/// The values that a model accepts, ends included.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    /// The least, which has code 0.
    pub low: f32,
    /// The greatest, which has the top code.
    pub high: f32,
}

impl Range {
    /// From `low` to `high`, widened on each side by `margin` times their distance, and then
    /// rounded outwards to a power of two that is at least a quarter of that distance.
    pub fn around(low: f64, high: f64, margin: f64) -> Self {
        let size = low.abs().max(high.abs());
        let span = if high > low { (high - low).max(size / 4096.0) } else { size.max(1.0) };
        let unit = libm::log2(span / 4.0).ceil().exp2();
        let end = |units: f64| ((units * unit) as f32).clamp(f32::MIN, f32::MAX);
        Self {
            low: end(((low - margin * span) / unit).floor()),
            high: end(((high + margin * span) / unit).ceil()),
        }
    }

    /// That of a pixel.
    pub const BYTE: Self = Self { low: 0.0, high: 255.0 };

    /// Every finite number.
    pub const FINITE: Self = Self { low: f32::MIN, high: f32::MAX };

    /// Whether its ends are finite and in order.
    pub fn is_valid(self) -> bool {
        self.low.is_finite() && self.high.is_finite() && self.low < self.high
    }

    /// False for NaN. It has no branch, since the value is secret.
    pub fn contains(self, value: f32) -> bool {
        (self.low <= value) & (value <= self.high)
    }

    /// The nearest of the `2^bits` codes that run from `low` to `high`.
    pub fn code(self, value: f32, bits: u32) -> u32 {
        let (low, high) = (f64::from(self.low), f64::from(self.high));
        ((f64::from(value) - low) / (high - low) * f64::from(largest_code(bits)) + 0.5) as u32
    }

    /// What `code` stands for.
    pub fn value(self, code: u32, bits: u32) -> f64 {
        let (low, high) = (f64::from(self.low), f64::from(self.high));
        low + (high - low) * f64::from(code) / f64::from(largest_code(bits))
    }
}
