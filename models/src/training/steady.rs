//! A network whose work does not depend on its rows' values, whoever chose its weights.
//!
//! Processors are slow on subnormal numbers, and library functions take shortcuts. Crafted weights
//! could steer chosen rows into either, and so count them by the time that a site takes. Here every
//! number is *tamed* before it is used, and curves are read from small tables.

use rayon::prelude::*;

use super::backward::Pass;
use super::{Gradient, Labelled, clipped, loss};
use crate::float::{Activation, Curve, Network, Operation};

/// A tame number is 0 or has a size between these. Then a sum of products of two is never
/// subnormal, and one of 2^25 such products is still finite.
const SMALLEST: f32 = 1.0 / (1u64 << 40) as f32;
const LARGEST: f32 = (1u64 << 50) as f32;

/// A table has this many pieces in each doubling of `1 + |x|`, and so many doublings on each side.
const PIECE_BITS: u32 = 6;
const DOUBLINGS: u32 = 8;
const SIDE_PIECES: u32 = DOUBLINGS << PIECE_BITS;
const DROPPED_BITS: u32 = f32::MANTISSA_DIGITS - 1 - PIECE_BITS;

/// The most rows that the forward pass of a dense layer never splits.
const BLOCK_ROWS: usize = 64;

/// How a row's gradient is kept within [`CLIP_UNITS`](super::CLIP_UNITS).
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

pub struct Steady {
    network: Network,
    /// For each node; empty unless it is a curve.
    tables: Vec<Table>,
}

/// Straight pieces, as a slope and an offset, for each variant of a curve. The outermost go on.
pub(super) struct Table(Vec<[f32; 2]>);

/// `value` or 0, without a branch.
pub(super) fn keep_if(is_kept: bool, value: f32) -> f32 {
    f32::from_bits(value.to_bits() & u32::from(is_kept).wrapping_neg())
}

/// Works on the bits, since even comparing a subnormal number may be slow. NaN becomes the largest.
pub(super) fn tame(values: &mut [f32]) {
    for value in values {
        let size = value.abs().to_bits();
        let limited = f32::from_bits(size.min(LARGEST.to_bits())).copysign(*value);
        *value = keep_if(size >= SMALLEST.to_bits(), limited);
    }
}

impl Table {
    fn of(curve: &Curve) -> Self {
        let knot = |piece: u32| f32::from_bits(1f32.to_bits() + (piece << DROPPED_BITS)) - 1.0;
        let mut pieces = Vec::new();
        for (variant, sign) in (0..curve.variants()).flat_map(|it| [(it, 1.0), (it, -1.0)]) {
            pieces.extend((0..SIDE_PIECES).map(|piece| {
                let [near, far] = [piece, piece + 1].map(|it| sign * knot(it));
                let mut ends = [near, far].map(|x| curve.at(variant, x));
                tame(&mut ends);
                let slope = (ends[1] - ends[0]) / (far - near);
                [slope, ends[0] - slope * near]
            }));
        }
        tame(pieces.as_flattened_mut());
        Self(pieces)
    }

    pub fn piece(&self, place: usize, x: f32) -> [f32; 2] {
        let piece = ((1.0 + x.abs()).to_bits() - 1f32.to_bits()) >> DROPPED_BITS;
        let side = 2 * place + (x.to_bits() >> 31) as usize;
        self.0[(side * SIDE_PIECES as usize + piece.min(SIDE_PIECES - 1) as usize) % self.0.len()]
    }
}

impl Steady {
    pub fn new(network: &Network) -> Self {
        let (mut network, mut tables) = (network.clone(), Vec::new());
        for node in &mut network.nodes {
            let mut table = Table(Vec::new());
            match &mut node.operation {
                Operation::Linear { weights: factors, bias: terms, .. }
                | Operation::Affine { scale: factors, offset: terms, .. } => {
                    tame(factors);
                    tame(terms);
                }
                Operation::Activate { function: Activation::Curve(curve), .. } => {
                    table = Table::of(curve);
                }
                _ => {}
            }
            tables.push(table);
        }
        Self { network, tables }
    }

    /// The sum of the rows' gradients, each within [`CLIP_UNITS`](super::CLIP_UNITS) and in
    /// integers. It is exact, so a row moves it by no more than that, whatever the weights.
    pub fn clipped_gradient(&self, rows: Labelled, clipping: Clipping) -> Gradient<i64> {
        self.network.by_blocks(rows, self.block_rows(), |block| {
            let (count, mut labels) = (block.labels.len(), block.labels.to_vec());
            labels.resize(self.block_rows(), 0);
            let values = self.trace(block.values);
            let pass = Pass::new(&self.network, values, &labels, Some(&self.tables));
            let sum = clipped::sum(&pass, block.labels, clipping);
            Gradient { losses: pass.losses[..count].to_vec(), sum }
        })
    }

    /// For each row, the chance of each class.
    pub fn chances(&self, rows: &[f32]) -> Vec<Vec<f32>> {
        let (head, widths) = (self.network.heads[0].value, self.network.widths());
        let of_block = |block: &[f32]| {
            let scores = self.trace(block).swap_remove(head);
            let of_row = |scores: &[f32]| {
                let mut chances =
                    if let [logit] = *scores { vec![0.0, logit] } else { scores.into() };
                loss::softmax(&mut chances);
                chances
            };
            scores
                .chunks(widths[head])
                .take(block.len() / widths[0])
                .map(of_row)
                .collect::<Vec<_>>()
        };
        rows.par_chunks(self.block_rows() * widths[0]).flat_map_iter(of_block).collect()
    }

    /// A matrix product's rounding depends on its shape, and crafted weights can amplify that. So
    /// every block has one shape, or a row's result would depend on how many others exist.
    fn block_rows(&self) -> usize {
        if self.network.convolves() { 1 } else { BLOCK_ROWS }
    }

    /// Like [`Network::trace`], for up to a block of rows, which zeros fill.
    pub(super) fn trace(&self, rows: &[f32]) -> Vec<Vec<f32>> {
        let widths = self.network.widths();
        let mut values = vec![rows.to_vec()];
        values[0].resize(self.block_rows() * widths[0], 0.0);
        tame(&mut values[0]);
        for (node, table) in self.network.nodes.iter().zip(&self.tables) {
            let mut value = match node.operation {
                Operation::Activate { input, function: Activation::Curve(_) } => {
                    let at = |(&x, place)| {
                        let [slope, offset] = table.piece(place, x);
                        slope * x + offset
                    };
                    values[input].iter().zip((0..widths[input]).cycle()).map(at).collect()
                }
                _ => node.operation.apply(&values, &widths),
            };
            tame(&mut value);
            values.push(value);
        }
        values
    }
}
