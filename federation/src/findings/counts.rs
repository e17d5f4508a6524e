//! Which counts a report may show.

use crate::survey::FEW;

/// Whether a count is of some rows, but fewer than five.
pub(crate) fn is_few(count: f64) -> bool {
    0.0 < count && count < FEW as f64
}

/// An exact count, unless it is few.
pub(crate) fn shown(count: f64) -> Option<u64> {
    (!is_few(count)).then_some(count as u64)
}

/// A noisy count, if it stands out of noise of this deviation. A table has many, so by three.
pub(crate) fn shown_despite(noise: f64, count: f64) -> Option<u64> {
    (count >= (3.0 * noise).max(FEW as f64)).then_some(count.round() as u64)
}
