//! Keeps small values right beside large ones, within one output and between several.

use tacita_plan::card::Scale;

use crate::float::Transform;

/// The error of a value that default widths stay under, as a share of its deviation.
pub const VALUE_TOLERANCE: f64 = 0.002;
/// The error of a logarithm, which is the relative error of its value.
const LOG_ERROR: f64 = 0.0015;
/// Values of one sign have this relative error at their lowest tenth.
const SMALL_VALUE_ERROR: f64 = 0.005;
/// More values than this, or an array of them, are taken to be of one kind.
const MOST_UNITS: usize = 256;

/// The integer model computes `(score - centre) / unit` for each of a head's values.
pub struct Magnitudes {
    /// One for all, or one for each. They are public, and so coarse.
    units: Vec<Unit>,
    /// The squared error of a row, in those units, at which small values begin to suffer.
    pub most_error: f64,
}

#[derive(Clone, Copy)]
struct Unit {
    centre: f64,
    size: f64,
}

/// What is known of one value.
struct ValueStatistics {
    mean: f64,
    deviation: f64,
    /// The error that its small instances can bear.
    fine: f64,
}

impl ValueStatistics {
    fn of(scores: impl Iterator<Item = f32>, transform: Transform) -> Self {
        let mut scores: Vec<f64> = scores.filter(|it| it.is_finite()).map(f64::from).collect();
        let count = scores.len().max(1) as f64;
        let mean = scores.iter().sum::<f64>() / count;
        let variance = scores.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / count;
        let has_one_sign = scores.iter().all(|&it| it >= 0.0) || scores.iter().all(|&it| it <= 0.0);
        if transform == Transform::Identity {
            scores = scores.into_iter().map(f64::abs).filter(|&it| it > 0.0).collect();
        }
        scores.sort_unstable_by(f64::total_cmp);
        let fine = match (transform, scores.get(scores.len() / 10)) {
            (Transform::Exp | Transform::ExpMinusOne, _) => LOG_ERROR,
            (Transform::Softplus, Some(small)) => LOG_ERROR * small.max(1.0),
            (_, Some(small)) if has_one_sign => SMALL_VALUE_ERROR * small,
            _ => f64::INFINITY,
        };
        Self { mean, deviation: variance.sqrt().max(mean.abs() / 1024.0), fine }
    }

    fn usual(&self) -> f64 {
        VALUE_TOLERANCE * self.deviation
    }

    fn tolerated(&self) -> f64 {
        self.usual().min(self.fine)
    }
}

impl Magnitudes {
    pub fn unchanged() -> Self {
        Self { units: vec![Unit { centre: 0.0, size: 1.0 }], most_error: f64::INFINITY }
    }

    /// `rows` hold `values` scores each, which form an array if `is_array`.
    pub fn of(rows: &[&[f32]], values: usize, is_array: bool, transform: Transform) -> Self {
        let kinds = if is_array || values > MOST_UNITS { 1 } else { values };
        let of_kind = |kind: usize| {
            let own = rows.iter().flat_map(|row| row.iter().skip(kind).step_by(kinds));
            ValueStatistics::of(own.copied(), transform)
        };
        let statistics: Vec<_> = (0..kinds).map(of_kind).collect();
        let coarsest = statistics.iter().map(ValueStatistics::tolerated).fold(0.0, f64::max);
        let power_near = |number: f64| libm::log2(number).round().exp2();
        let unit = |value: &ValueStatistics| {
            if kinds == 1 || value.tolerated() <= coarsest * f64::from(f32::EPSILON).powi(2) {
                return Unit { centre: 0.0, size: 1.0 };
            }
            let grid = power_near(4.0 * value.deviation);
            let size = power_near(value.tolerated() / coarsest);
            Unit { centre: (value.mean / grid).round() * grid, size }
        };
        let units: Vec<_> = statistics.iter().map(unit).collect();
        let errors =
            statistics.iter().zip(&units).map(|(it, unit)| (it.tolerated() / unit.size).powi(2));
        let has_small_values = statistics.iter().any(|it| it.fine < it.usual());
        let most_error = match has_small_values {
            true => errors.sum::<f64>() * (values / kinds) as f64,
            false => f64::INFINITY,
        };
        Self { units, most_error }
    }

    /// The scale and the offset that bring each of `values` scores to its unit.
    pub fn to_units(&self, values: usize) -> (Vec<f32>, Vec<f32>) {
        let units = self.units.iter().cycle().take(values);
        units.map(|it| (it.size.recip() as f32, (-it.centre / it.size) as f32)).unzip()
    }

    /// What the codes of each value stand for, if in its unit they have `scale`.
    pub fn scales(&self, scale: Scale) -> Vec<Scale> {
        let own = |&Unit { centre, size }: &Unit| Scale {
            low: centre + size * scale.low,
            step: size * scale.step,
            ..scale
        };
        self.units.iter().map(own).collect()
    }
}
