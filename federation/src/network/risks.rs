//! Making the mean predicted risk of each class equal its observed rate, or the mean predicted number
//! the mean target.
//!
//! A network starts from the classes' rates, since a rare one takes small steps long to reach. After
//! the rounds, one sum of the errors that remain moves the scores' biases once more.

use tacita_models::training::{Label, Labelled, Steady};

use super::target::Target;
use crate::{Step, Width, Words};

/// How a chance of 1 is written.
const UNIT: f64 = (1 << 20) as f64;
/// No score is moved further.
const LONGEST_SHIFT: f64 = 1.0;
/// How far off the rounds are expected to leave a number. A noisier correction counts for less.
const USUAL_SHIFT: f64 = 0.25;

pub(super) fn step(classes: usize, share: f64, request_bytes: usize) -> Step {
    // A row's chances are within √2 of its class, and rounding is towards zero.
    let (purpose, sensitivity) = match classes {
        0 => ("the predicted less the observed targets", UNIT),
        _ => ("each class's predicted less observed rows", 1.415 * UNIT),
    };
    let step =
        Step::new(purpose, Width::U64, classes.max(1), request_bytes).exposed(share, sensitivity);
    Step { dispensable: true, ..step }
}

pub(super) fn term(network: &Steady, rows: Labelled, classes: usize) -> Words {
    let mut sums = vec![0i64; classes];
    for (chances, &label) in network.chances(rows.values).iter().zip(rows.labels) {
        for ((sum, &chance), class) in sums.iter_mut().zip(chances).zip(0..) {
            *sum += ((f64::from(chance) - f64::from(Label::Class(class) == label)) * UNIT) as i64;
        }
    }
    Words::U64(sums.into_iter().map(i64::cast_unsigned).collect())
}

pub(super) fn number_term(network: &Steady, rows: Labelled, target: Target) -> Words {
    let mut errors = network.scores(rows.values).concat();
    tacita_models::training::losses(&mut errors, rows.labels);
    let units = |error: f32| (f64::from(error / target.reach).clamp(-1.0, 1.0) * UNIT) as i64;
    Words::U64(vec![errors.into_iter().map(units).sum::<i64>().cast_unsigned()])
}

/// The mean error of a number, from a word with noise of this deviation, as far as that can be trusted.
pub(super) fn mean_error(word: u64, noise: f64, rows: f64, target: Target) -> f32 {
    let factor = f64::from(target.reach) / UNIT / rows;
    let doubt = noise * factor / USUAL_SHIFT;
    (word.cast_signed() as f64 * factor / (1.0 + doubt * doubt))
        .clamp(-LONGEST_SHIFT, LONGEST_SHIFT) as f32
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
