//! The sum of per-row gradients, each clipped (Abadi et al. 2016), in exact integers.
//!
//! Every rounding is towards zero, so none lengthens a row's gradient. A dense layer's gradient is
//! the outer product of its slopes and its input, so its length is the product of theirs (Goodfellow
//! 2015), and rounding the two factors keeps the whole sum one matrix product.

use nalgebra::DMatrixView;

use super::Label;
use super::backward::{Layer, Pass};
use crate::float::convolution::{is_dense, outer_products};
use crate::float::numbers::tame;

/// The length of a gradient that reaches the clip norm.
pub const CLIP_UNITS: f64 = (1 << 30) as f64;

/// Under [`Clipping::Even`], a number's error counts up to this (Huber 1964).
pub const LONGEST_ERROR: f64 = 2.0;

/// The length of a dense layer's input. Most units go to the slopes, which a low risk makes small.
const INPUT_UNITS: f64 = (1 << 14) as f64;
/// Covers the rounding of the lengths themselves.
const MARGIN: f64 = 1.0 - 1e-6;

/// How a row's gradient is kept within [`CLIP_UNITS`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clipping {
    /// A gradient longer than this is shortened to it (Abadi et al. 2016). That silences the rows
    /// that surprise the network, so it learns labels, but not risks.
    At(f32),
    /// Each gradient is divided by the longest that any label would have given it. A row's weight
    /// then does not depend on its label, so the true risks still make the gradients cancel. With
    /// hidden layers and more than two classes, that longest one is an estimate.
    Even,
}

fn squared_length(values: &[f32]) -> f64 {
    values.iter().map(|&x| f64::from(x).powi(2)).sum()
}

/// Towards zero.
fn whole(value: f32, factor: f64) -> f64 {
    f64::from((f64::from(value) * factor) as i32)
}

/// One row's gradient in one layer.
enum Part<'a> {
    /// The bias counts as one more input, of 1.
    Factors { slopes: &'a [f32], input: &'a [f32], input_length: f64 },
    /// Every number, written out.
    Whole(Vec<f32>),
}

impl<'a> Part<'a> {
    fn of(layer: &Layer<'a>, row: usize) -> Self {
        if is_dense(layer.geometry) {
            let (inputs, outputs) = (layer.geometry.inputs(), layer.geometry.outputs());
            let input = &layer.input[row * inputs..][..inputs];
            let slopes = &layer.slopes[row * outputs..][..outputs];
            Self::Factors { slopes, input, input_length: (squared_length(input) + 1.0).sqrt() }
        } else {
            let mut gradient = vec![0.0; layer.parameters.len()];
            layer.add_gradient(row..row + 1, &mut gradient);
            tame(&mut gradient);
            Self::Whole(gradient)
        }
    }

    fn squared_length(&self) -> f64 {
        match self {
            Self::Factors { slopes, input_length, .. } => {
                squared_length(slopes) * input_length.powi(2)
            }
            Self::Whole(gradient) => squared_length(gradient),
        }
    }
}

/// The length of a row's `errors`, as a part of the longest that another label would give.
fn surprise(errors: &[f32], label: Label) -> f64 {
    let length = squared_length(errors);
    let Label::Class(label) = label else { return length.sqrt() / LONGEST_ERROR };
    if let [_] = errors {
        return length.sqrt() / length.sqrt().max(1.0 - length.sqrt());
    }
    let chances = errors.iter().zip(0..).map(|(&x, class)| x + f32::from(class == label));
    let (own, least) = (errors[label as usize] + 1.0, chances.fold(1.0, f32::min));
    (length / (length + 2.0 * f64::from(own - least))).sqrt()
}

/// Over the first rows of a steady `pass`, one for each label. Doubles hold that sum exactly.
pub(super) fn sum(pass: &Pass, labels: &[Label], clipping: Clipping) -> Vec<i64> {
    let layers = &pass.layers();
    let mut sum = vec![0.0; layers.last().map_or(0, |layer| layer.parameters.end)];
    let mut factors = vec![(Vec::new(), Vec::new()); layers.len()];
    for (row, &label) in labels.iter().enumerate() {
        let parts: Vec<Part> = layers.iter().map(|layer| Part::of(layer, row)).collect();
        let length = parts.iter().map(Part::squared_length).sum::<f64>().sqrt();
        let factor = match clipping {
            Clipping::At(clip) => length.max(clip.into()).recip(),
            Clipping::Even => surprise(pass.errors(row), label).min(1.0) / length.max(1e-30),
        };
        let scale = MARGIN * CLIP_UNITS * factor;
        for ((part, layer), (all_slopes, all_inputs)) in parts.iter().zip(layers).zip(&mut factors)
        {
            match part {
                Part::Factors { slopes, input, input_length } => {
                    let share = INPUT_UNITS / input_length;
                    all_inputs.extend(input.iter().chain(&[1.0]).map(|&x| whole(x, share)));
                    all_slopes.extend(slopes.iter().map(|&x| whole(x, scale / share)));
                }
                Part::Whole(gradient) => {
                    for (sum, &x) in sum[layer.parameters.clone()].iter_mut().zip(gradient) {
                        *sum += whole(x, scale);
                    }
                }
            }
        }
    }
    for (layer, (slopes, inputs)) in layers.iter().zip(&factors) {
        let outputs = layer.geometry.outputs();
        if !slopes.is_empty() {
            let slopes = DMatrixView::from_slice(slopes, outputs, slopes.len() / outputs);
            outer_products(&mut sum[layer.parameters.clone()], 0.0, slopes, inputs);
        }
    }
    sum.into_iter().map(|sum| sum as i64).collect()
}
