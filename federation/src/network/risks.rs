//! Making the mean predicted risk of each class equal its observed rate.
//!
//! A network starts from the classes' rates, since a rare one takes small steps long to reach. After
//! the rounds, one sum of the errors that remain moves the scores' biases once more.

use tacita_models::training::{Labelled, Steady};

use crate::{Step, Width, Words};

/// How a chance of 1 is written.
const UNIT: f64 = (1 << 20) as f64;
/// No score is moved further.
const LONGEST_SHIFT: f64 = 1.0;

pub(super) fn step(classes: usize, share: f64, request_bytes: usize) -> Step {
    let purpose = "each class's predicted less observed rows";
    // A row's chances are within √2 of its class, and rounding is towards zero.
    let step = Step::new(purpose, Width::U64, classes, request_bytes).exposed(share, 1.415 * UNIT);
    Step { dispensable: true, ..step }
}

pub(super) fn term(network: &Steady, rows: Labelled, classes: usize) -> Words {
    let mut sums = vec![0i64; classes];
    for (chances, &label) in network.chances(rows.values).iter().zip(rows.labels) {
        for ((sum, &chance), class) in sums.iter_mut().zip(chances).zip(0..) {
            *sum += ((f64::from(chance) - f64::from(class == label)) * UNIT) as i64;
        }
    }
    Words::U64(sums.into_iter().map(i64::cast_unsigned).collect())
}

/// Makes a network that knows nothing yet predict each class's share of the rows.
pub(super) fn start_from_rates(biases: &mut [f32], class_rows: &[f64]) {
    let most = class_rows.iter().copied().fold(1.0, f64::max);
    shift(biases, class_rows.iter().map(|rows| libm::log(rows / most)).collect());
}

/// One step of iterative scaling (Darroch, Ratcliff 1972), which never overshoots.
pub(super) fn correct(biases: &mut [f32], class_rows: &[f64], sum: &[u64]) {
    let errors = sum.iter().map(|word| word.cast_signed() as f64 / UNIT);
    // The errors add up to 0, so whatever else they add up to is noise.
    let noise = errors.clone().sum::<f64>() / sum.len() as f64;
    let step = |(error, rows): (f64, &f64)| {
        -libm::log((1.0 + (error - noise) / rows).max(0.0)).clamp(-LONGEST_SHIFT, LONGEST_SHIFT)
    };
    shift(biases, errors.zip(class_rows).map(step).collect());
}

fn shift(biases: &mut [f32], shifts: Vec<f64>) {
    match biases {
        [lead] => *lead += (shifts[1] - shifts[0]) as f32,
        _ => biases.iter_mut().zip(shifts).for_each(|(bias, shift)| *bias += shift as f32),
    }
}
