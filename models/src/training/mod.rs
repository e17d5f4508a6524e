//! Gradients of a float network's loss.
//!
//! The trainable *parameters* are the weights and then the bias of each linear node, in node order,
//! as one flat vector. Everything else, such as input scaling, stays as it is.

mod backward;
mod binary;
mod clipped;
mod layers;
mod loss;
mod rounded;
mod steady;

use std::ops::Range;

pub use clipped::{CLIP_UNITS, Clipping, LONGEST_ERROR};
pub use layers::{LayerError, from_layers};
pub use loss::{Label, losses};
use rayon::prelude::*;
pub use steady::Steady;

use crate::float::numbers::add;
use crate::float::{Network, Node, Operation, convolution};

/// Rows for one core at a time. Dense layers need many to be fast; convolutions do not.
const DENSE_BLOCK_ROWS: usize = 128;
const CONVOLUTION_BLOCK_ROWS: usize = 8;

/// Rows without gaps, one after another, and the label of each.
#[derive(Clone, Copy)]
pub struct Labelled<'a> {
    /// Each row is as wide as the network's input.
    pub values: &'a [f32],
    /// All classes, or all numbers.
    pub labels: &'a [Label],
}

/// The loss of each row, and the sum of their gradients.
pub struct Gradient<T> {
    /// In the order of the rows.
    pub losses: Vec<f32>,
    /// In the order of [`Network::parameters`].
    pub sum: Vec<T>,
}

/// The methods that take rows need one head, with a score for each class or one for two classes or a number.
impl Network {
    /// The weights and then the bias of each linear node, as one flat vector.
    pub fn parameters(&self) -> Vec<f32> {
        parameter_lists(&self.nodes).collect::<Vec<_>>().concat()
    }

    /// The length of [`Self::parameters`].
    pub fn parameter_count(&self) -> usize {
        parameter_lists(&self.nodes).map(<[f32]>::len).sum()
    }

    /// Calls `change` with each list of parameters, and its place in the flat vector.
    pub fn update_parameters(&mut self, mut change: impl FnMut(&mut [f32], usize)) {
        let mut start = 0;
        for node in &mut self.nodes {
            if let Operation::Linear { weights, bias, .. } = &mut node.operation {
                for list in [weights, bias] {
                    change(list, start);
                    start += list.len();
                }
            }
        }
    }

    /// Takes a vector like [`Self::parameters`], and panics if it is shorter.
    pub fn set_parameters(&mut self, parameters: &[f32]) {
        self.update_parameters(|list, start| {
            list.copy_from_slice(&parameters[start..][..list.len()]);
        });
    }

    /// The places of each list of weights: all parameters but the biases.
    pub fn weight_places(&self) -> Vec<Range<usize>> {
        let places = parameter_lists(&self.nodes).scan(0, |end, list| {
            *end += list.len();
            Some(*end - list.len()..*end)
        });
        places.step_by(2).collect()
    }

    /// The places of the parameters that are added to the scores as they are, if any are.
    pub fn score_biases(&self) -> Option<Range<usize>> {
        let (last, earlier) = self.nodes[..self.heads[0].value].split_last()?;
        let Operation::Linear { geometry, weights, bias, .. } = &last.operation else {
            return None;
        };
        let start = parameter_lists(earlier).map(<[f32]>::len).sum::<usize>() + weights.len();
        (geometry.outputs() == bias.len()).then(|| start..start + bias.len())
    }

    /// The loss of each row.
    pub fn losses(&self, rows: Labelled) -> Vec<f32> {
        losses(&mut self.binarised().scores(rows.values)[0], rows.labels)
    }

    /// The result does not depend on the number of cores.
    pub fn gradient(&self, rows: Labelled) -> Gradient<f32> {
        let block_rows = if self.convolves() { CONVOLUTION_BLOCK_ROWS } else { DENSE_BLOCK_ROWS };
        let network = self.binarised();
        self.by_blocks(rows, block_rows, |block| {
            let pass =
                backward::Pass::new(&network, network.trace(block.values), block.labels, |_| ());
            let mut sum = vec![0.0; self.parameter_count()];
            for layer in pass.layers() {
                layer.add_gradient(0..block.labels.len(), &mut sum[layer.parameters.clone()]);
            }
            Gradient { losses: pass.losses, sum }
        })
    }

    fn convolves(&self) -> bool {
        self.nodes.iter().any(|node| match &node.operation {
            Operation::Linear { geometry, .. } => !convolution::is_dense(geometry),
            _ => false,
        })
    }

    fn by_blocks<T: Copy + Default + Send + std::ops::AddAssign>(
        &self,
        rows: Labelled,
        block_rows: usize,
        of_block: impl Fn(Labelled) -> Gradient<T> + Sync,
    ) -> Gradient<T> {
        if (1..=block_rows).contains(&rows.labels.len()) {
            return of_block(rows);
        }
        let width: usize = self.input_shape.iter().product();
        let blocks = rows.values.chunks(block_rows * width).zip(rows.labels.chunks(block_rows));
        let blocks: Vec<_> = blocks.map(|(values, labels)| Labelled { values, labels }).collect();
        let mut all =
            Gradient { losses: Vec::new(), sum: vec![T::default(); self.parameter_count()] };
        for wave in blocks.chunks(2 * rayon::current_num_threads()) {
            for part in wave.par_iter().map(|&block| of_block(block)).collect::<Vec<_>>() {
                all.losses.extend(part.losses);
                add(&mut all.sum, part.sum);
            }
        }
        all
    }
}

fn parameter_lists(nodes: &[Node]) -> impl Iterator<Item = &[f32]> {
    let lists = nodes.iter().filter_map(|node| match &node.operation {
        Operation::Linear { weights, bias, .. } => Some([&weights[..], bias]),
        _ => None,
    });
    lists.flatten()
}

#[cfg(test)]
mod tests;
