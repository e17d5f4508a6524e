//! A figure with its 95% interval, which covers both the draw of the rows and any noise.

use serde::{Deserialize, Serialize};

/// The normal distribution's 97.5th percentile.
const Z: f64 = 1.959_963_984_540_054;

/// A statistic's value, and its variance from one draw of rows to another.
pub(crate) type Sampled = (f64, f64);

/// A finite figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The figure itself.
    pub value: f64,
    /// Its 95% interval, unless there are too few rows for one.
    pub interval: Option<[f64; 2]>,
}

impl Estimate {
    pub(crate) fn bare(value: f64) -> Option<Self> {
        value.is_finite().then_some(Self { value, interval: None })
    }

    fn normal(value: f64, variance: f64) -> Option<Self> {
        let reach = variance.is_finite().then(|| Z * variance.max(0.0).sqrt());
        Some(Self { interval: reach.map(|it| [value - it, value + it]), ..Self::bare(value)? })
    }

    /// The first count's share of both, each of which has noise of this deviation. The interval holds
    /// the shares that a score test accepts; without noise it is Wilson's.
    pub(crate) fn share([part, rest]: [f64; 2], noise: f64) -> Option<Self> {
        let (all, blur) = (part + rest, Z * Z * noise * noise);
        if all <= 0.0 || all * all <= 2.0 * blur {
            return None;
        }
        let spread = Z * Z * all - 2.0 * blur;
        let (a, b, c) = (all * all + spread, 2.0 * part * all + spread, part * part - blur);
        let root = (b * b - 4.0 * a * c).max(0.0).sqrt();
        let interval = Some([b - root, b + root].map(|end| end / (2.0 * a)));
        Some(Self { value: part / all, interval }.of_a_share())
    }

    /// Under a function that never falls.
    pub(crate) fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self { value: function(self.value), interval: self.interval.map(|it| it.map(function)) }
    }

    /// With room above for a bias of so much.
    pub(crate) fn reaching_higher(self, bias: f64) -> Self {
        Self { interval: self.interval.map(|[low, high]| [low, high + bias]), ..self }
    }

    /// Held between 0 and 1.
    pub(crate) fn of_a_share(self) -> Self {
        self.map(|it| it.clamp(0.0, 1.0))
    }
}

/// What has been read from a sum, and what would have been had the noise fallen otherwise.
pub(crate) struct Noisy<T> {
    pub read: T,
    /// The deviation of the noise in each number.
    pub noise: f64,
    /// For each number, the readings with it half a deviation lower and higher.
    moved: Vec<[T; 2]>,
}

impl<T> Noisy<T> {
    pub fn exact(read: T) -> Self {
        Self { read, noise: 0.0, moved: Vec::new() }
    }

    pub fn new(numbers: &[f64], noise: f64, read: impl Fn(&[f64]) -> T) -> Self {
        let move_by = |place: usize, shift: f64| {
            let mut numbers = numbers.to_vec();
            numbers[place] += shift * noise;
            read(&numbers)
        };
        let places = (0..numbers.len()).filter(|_| noise > 0.0);
        let moved = places.map(|place| [-0.5, 0.5].map(|shift| move_by(place, shift))).collect();
        Self { read: read(numbers), noise, moved }
    }

    /// Adds the noise's part to the variance, by the delta method.
    pub fn estimate(&self, statistic: impl Fn(&T) -> Option<Sampled>) -> Option<Estimate> {
        let (value, mut variance) = statistic(&self.read)?;
        for [lower, higher] in &self.moved {
            let change = statistic(higher)?.0 - statistic(lower)?.0;
            variance += change * change;
        }
        Estimate::normal(value, variance)
    }
}

/// The mean of `count` numbers, from their total and that of their squares.
pub(super) fn mean(count: f64, total: f64, squares: f64) -> Option<Sampled> {
    let mean = total / count;
    (count > 0.0).then(|| (mean, (squares / count - mean * mean).abs() / (count - 1.0).max(0.0)))
}
