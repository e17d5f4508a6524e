//! The tails that intervals and p-values need.

use std::f64::consts::SQRT_2;

/// A 95% interval reaches this many deviations of a normal distribution each way.
pub const NORMAL_REACH: f64 = 1.959_963_984_540_054;

/// What an estimate's error, over its standard error, follows.
#[derive(Clone, Copy)]
pub enum Pivot {
    Normal,
    /// With these degrees of freedom.
    Student(f64),
}

impl Pivot {
    /// The chance of lying further from 0 than `value`.
    pub fn tails(self, value: f64) -> f64 {
        match self {
            _ if value.is_nan() => 1.0,
            Self::Normal => libm::erfc(value.abs() / SQRT_2),
            Self::Student(freedom) => beta(freedom / 2.0, 0.5, freedom / (freedom + value * value)),
        }
    }

    /// How far a 95% interval reaches each way.
    pub fn reach(self) -> f64 {
        let halve = |(low, high): (f64, f64), _| match low.midpoint(high) {
            middle if self.tails(middle) > 0.05 => (middle, high),
            middle => (low, middle),
        };
        (0..60).fold((1.0, 16.0), halve).1
    }
}

/// The chance that a chi-squared variable exceeds `value`.
pub fn chi_squared_tail(value: f64, freedom: usize) -> f64 {
    let half = value / 2.0;
    let first = if freedom % 2 == 1 { libm::erfc(half.sqrt()) } else { libm::exp(-half) };
    // Each two further degrees add a term.
    let term = |fewer: usize| {
        let power = fewer as f64 / 2.0;
        libm::exp(power * libm::log(half) - half - libm::lgamma(power + 1.0))
    };
    first + (2 - freedom % 2..freedom).step_by(2).map(term).sum::<f64>()
}

/// The regularised incomplete beta function, by its continued fraction.
fn beta(a: f64, b: f64, x: f64) -> f64 {
    const DEPTH: u32 = 400;
    // The fraction converges quickly on one side of the mean.
    let is_mirrored = x > (a + 1.0) / (a + b + 2.0);
    let (a, b, x) = if is_mirrored { (b, a, 1.0 - x) } else { (a, b, x) };
    let fraction = (0..DEPTH).rev().map(f64::from).fold(1.0, |rest, m| {
        let odd = -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0));
        let even = (m + 1.0) * (b - m - 1.0) * x / ((a + 2.0 * m + 1.0) * (a + 2.0 * m + 2.0));
        1.0 + odd / (1.0 + even / rest)
    });
    let scale = libm::lgamma(a + b) - libm::lgamma(a) - libm::lgamma(b);
    let part = libm::exp(scale + a * libm::log(x) + b * libm::log1p(-x)) / (a * fraction);
    if is_mirrored { 1.0 - part } else { part }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are SciPy's.
    #[test]
    fn tails_agree_with_scipy() {
        let cases = [
            (Pivot::Normal.reach(), NORMAL_REACH),
            (Pivot::Normal.tails(-7.0), 2.559625088e-12),
            (Pivot::Student(5.0).reach(), 2.570581836e+00),
            (Pivot::Student(1e6).reach(), 1.959966357e+00),
            (Pivot::Student(30.0).tails(0.4), 6.919905165e-01),
            (Pivot::Student(200.0).tails(12.0), 2.422136005e-25),
            (chi_squared_tail(3.0, 1), 8.326451666e-02),
            (chi_squared_tail(9.0, 4), 6.109948096e-02),
            (chi_squared_tail(60.0, 5), 1.215456978e-11),
        ];
        for (found, expected) in cases {
            assert!((found / expected - 1.0).abs() < 1e-7, "{found} against {expected}");
        }
    }
}
