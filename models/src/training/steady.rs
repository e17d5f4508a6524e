//! A network whose work does not depend on its rows' values, whoever chose its weights.
//!
//! Processors are slow on subnormal numbers, and library functions take shortcuts. Crafted weights
//! could steer chosen rows into either, and so count them by the time that a site takes. Here every
//! number is *tamed* before it is used, and curves are read from small tables.

use rayon::prelude::*;

use super::backward::Pass;
use super::clipped::{self, Clipping};
use super::{Gradient, Label, Labelled, loss};
use crate::float::numbers::tame;
use crate::float::pieces::Pieces;
use crate::float::{Activation, Curve, Network, Operation, Trace};

/// The most rows that the forward pass of a dense layer never splits.
const BLOCK_ROWS: usize = 64;

/// A copy of a network that takes the same time on any rows, for training under an epsilon.
pub struct Steady {
    network: Network,
}

impl Steady {
    /// Tames the weights, and replaces each curve by straight pieces.
    pub fn new(network: &Network) -> Self {
        let mut network = network.binarised().into_owned();
        for node in &mut network.nodes {
            match &mut node.operation {
                Operation::Linear { weights: factors, bias: terms, .. }
                | Operation::Affine { scale: factors, offset: terms, .. } => {
                    tame(factors);
                    tame(terms);
                }
                Operation::Activate { function: Activation::Curve(Curve::Grid(_)), .. } => {}
                Operation::Activate { function: Activation::Curve(curve), .. } => {
                    *curve = Curve::Pieces(Pieces::of(curve.variants(), |it, x| curve.at(it, x)));
                }
                _ => {}
            }
        }
        Self { network }
    }

    /// The sum of the rows' gradients, each within [`CLIP_UNITS`](super::CLIP_UNITS) and in
    /// integers. It is exact, so a row moves it by no more than that, whatever the weights.
    pub fn clipped_gradient(&self, rows: Labelled, clipping: Clipping) -> Gradient<i64> {
        self.network.by_blocks(rows, self.block_rows(), |block| {
            let (count, mut labels) = (block.labels.len(), block.labels.to_vec());
            labels.resize(self.block_rows(), Label::Class(0));
            let pass = Pass::new(&self.network, self.trace(block.values), &labels, tame);
            let sum = clipped::sum(&pass, block.labels, clipping);
            Gradient { losses: pass.losses[..count].to_vec(), sum }
        })
    }

    /// For each row, the chance of each class.
    pub fn chances(&self, rows: &[f32]) -> Vec<Vec<f32>> {
        let mut all = self.scores(rows);
        for scores in &mut all {
            if let [logit] = scores[..] {
                *scores = vec![0.0, logit];
            }
            loss::softmax(scores);
        }
        all
    }

    /// For each row, its scores.
    pub fn scores(&self, rows: &[f32]) -> Vec<Vec<f32>> {
        let (head, widths) = (self.network.heads[0].value, self.network.widths());
        let of_block = |block: &[f32]| {
            let scores = self.trace(block).values.swap_remove(head);
            let rows = scores.chunks(widths[head]).take(block.len() / widths[0]);
            rows.map(<[f32]>::to_vec).collect::<Vec<_>>()
        };
        rows.par_chunks(self.block_rows() * widths[0]).flat_map_iter(of_block).collect()
    }

    /// A matrix product's rounding depends on its shape, and crafted weights can amplify that. So
    /// every block has one shape, or a row's result would depend on how many others exist.
    fn block_rows(&self) -> usize {
        if self.network.convolves() { 1 } else { BLOCK_ROWS }
    }

    /// The forward pass of up to a block of rows, which zeros fill.
    pub(super) fn trace(&self, rows: &[f32]) -> Trace {
        let mut rows = rows.to_vec();
        rows.resize(self.block_rows() * self.network.input_shape.iter().product::<usize>(), 0.0);
        self.network.forward(rows, tame)
    }
}
