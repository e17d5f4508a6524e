//! A figure's last digits tell what it was divided by. Where that count is hidden, they must go.

use super::text::decimal;

/// The first of 1, 2 and 5 times a power of ten that is at least `least`.
pub fn round_step(least: f64) -> f64 {
    let decade = libm::exp10(libm::log10(least).floor());
    [1.0, 2.0, 5.0].into_iter().find(|it| it * decade >= least).unwrap_or(10.0) * decade
}

/// To a [round step](round_step) of at least `least`, and in any case to single precision.
pub fn rounded(value: f64, least: f64) -> f64 {
    let step = round_step(least);
    decimal(if step > 0.0 { (value / step).round() * step } else { value } as f32)
}
