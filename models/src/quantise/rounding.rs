//! Rounds weights so that each makes up for the errors of those before it.
//!
//! Inputs that vary together can stand in for each other. This is Babai's nearest plane (1986) in
//! the inputs' covariance, as in GPTQ (Frantar, Ashkboos, Hoefler, Alistarh 2023).

use nalgebra::{DMatrix, DMatrixView};
use rayon::prelude::*;

use crate::float::matrix;

/// So many outputs are rounded together, in the lanes of vectors.
pub const LANES: usize = 32;
/// Inputs make up for each other only within a block, whose cost is cubic.
const MAX_BLOCK: usize = 640;
/// The share of the mean variance that is added to each input's, and more for every input per patch,
/// so that chance correlations are not trusted.
const DAMPING: (f64, f64) = (0.01, 0.1);

/// For one group of a term: the Cholesky factor of each block's covariance.
pub struct Rounding {
    factors: Vec<DMatrix<f32>>,
    /// The share of plain rounding's squared error that is left.
    pub gain: f64,
}

impl Rounding {
    /// `patches` are centred, and `real` of them are not made up. `steps` is roughly what a code of
    /// each input is worth, or 0.
    pub fn learn(patches: &[f32], real: usize, steps: &[f64]) -> Self {
        let fan_in = steps.len();
        let by_column = DMatrixView::from_slice(patches, fan_in, patches.len() / fan_in);
        let size = fan_in.div_ceil(fan_in.div_ceil(MAX_BLOCK));
        let block = |(block, steps): (usize, &[f64])| {
            let inputs = steps.len();
            let own = by_column.rows(block * size, inputs).into_owned();
            let products = matrix::product(&own, &own.transpose());
            let worth = |input: usize| if steps[input] > 0.0 { steps[input] } else { 1.0 };
            let mut covariance = DMatrix::from_fn(inputs, inputs, |a, b| {
                f64::from(products[(a, b)]) / (worth(a) * worth(b))
            });
            let before = covariance.trace();
            let damping = DAMPING.0 + DAMPING.1 * inputs as f64 / real as f64;
            covariance
                .set_diagonal(&covariance.diagonal().add_scalar(damping * before / inputs as f64));
            let Some(factor) = covariance.cholesky().map(|it| it.unpack()) else {
                return (DMatrix::identity(inputs, inputs), [before; 2]);
            };
            let after = factor.diagonal().norm_squared();
            let in_real_units =
                |a, b| (factor[(a, b)] * worth(a) / (factor[(b, b)] * worth(b))) as f32;
            (DMatrix::from_fn(inputs, inputs, in_real_units), [before, after])
        };
        let (factors, errors): (Vec<_>, Vec<_>) =
            steps.par_chunks(size).enumerate().map(block).unzip();
        let [before, after] = [0, 1].map(|side| errors.iter().map(|it| it[side]).sum::<f64>());
        Self { factors, gain: (after / before).min(1.0) }
    }
}

/// The `weights` of some outputs, which take a lane each, as whole numbers. One of weight `i` is
/// worth `units[lane] / steps[i]`.
pub fn round(
    weights: &[[f32; LANES]],
    steps: &[f64],
    units: &[f64],
    rounding: Option<&Rounding>,
) -> Vec<[i32; LANES]> {
    let mut whole = vec![[0; LANES]; weights.len()];
    // Gives the errors.
    let mut round_input = |input: usize, drift: [f32; LANES]| {
        let mut errors = [0.0; LANES];
        for (lane, unit) in units.iter().enumerate() {
            let weight = f64::from(weights[input][lane]);
            let nearest = ((weight - f64::from(drift[lane])) * steps[input] / unit).round() as i32;
            whole[input][lane] = nearest;
            errors[lane] = (f64::from(nearest) * unit / steps[input] - weight) as f32;
        }
        errors
    };
    let Some(Rounding { factors, .. }) = rounding else {
        for input in 0..weights.len() {
            round_input(input, [0.0; LANES]);
        }
        return whole;
    };
    let mut first = 0;
    for factor in factors {
        let size = factor.ncols();
        let mut errors = vec![[0.0; LANES]; size];
        for own in (0..size).rev().filter(|own| steps[first + own] > 0.0) {
            let (column, mut drift) = (&factor.as_slice()[own * size..][..size], [0.0; LANES]);
            for (share, errors) in column.iter().zip(&errors).skip(own + 1) {
                drift.iter_mut().zip(errors).for_each(|(drift, error)| *drift += share * error);
            }
            errors[own] = round_input(first + own, drift);
        }
        first += size;
    }
    whole
}
