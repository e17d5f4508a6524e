//! Shares of a layer's sums, from the labels of its input bits (after Gilboa 1999).
//!
//! The unit of work is a block: one input times the four weights that take it to four neighbouring
//! outputs, or one weight where a group has one output. Bit `j`
//! of the input counts `2^j` times, so its correction leaves out `j` bits.

use bytemuck::{cast_slice, cast_slice_mut};
use tacita_circuits::network::Layer;
use tacita_circuits::{Interrupted, Secret, Wire, Word};
use tacita_crypto::garbling::{ToShares, Width};
use tacita_crypto::primitives::{Block, Vector, packing};
use tacita_plan::geometry::Geometry;
use tacita_plan::integer::{Parameters, Plan, Term, View};

/// Blocks in a tile: its five buffers fit the first-level cache.
const TILE: usize = 8 * packing::ALIGNMENT;

/// The same map, counting outputs and weights in blocks.
fn in_blocks(geometry: &Geometry) -> Geometry {
    Geometry { outputs_per_group: geometry.outputs_per_group.div_ceil(4), ..*geometry }
}

/// A model's weights in blocks, by stage and term.
pub(super) struct Weights(Vec<Vec<Wire<Block>>>);

impl Weights {
    pub fn new(plan: &Plan, parameters: &[Parameters]) -> Self {
        let stages = plan.stages.iter().zip(parameters).map(|(stage, parameters)| {
            let terms =
                stage.linear().into_iter().flat_map(|it| &it.terms).zip(&parameters.weights);
            terms.map(|(term, weights)| weight_blocks(&term.geometry, weights)).collect()
        });
        Self(stages.collect())
    }

    pub fn of(&self, stage: usize, term: usize) -> &[Block] {
        &self.0[stage][term]
    }
}

fn weight_blocks(geometry: &Geometry, weights: &[i32]) -> Wire<Block> {
    let padded = in_blocks(geometry);
    let mut blocks = Wire::zeros(padded.weights());
    let runs = blocks.chunks_mut(padded.outputs_per_group);
    for (blocks, run) in runs.zip(weights.chunks(geometry.outputs_per_group)) {
        cast_slice_mut(blocks)[..run.len()].copy_from_slice(run);
    }
    blocks
}

/// The corrections that the server sends for one term, of inputs and sums of these widths.
pub(super) fn bytes(term: &Term, rows: usize, [input_bits, sum_bits]: [usize; 2]) -> u64 {
    let geometry = in_blocks(&term.geometry);
    let channels = geometry.input_channels();
    let [down, across] = [&geometry.rows, &geometry.columns]
        .map(|axis| (0..axis.input).map(|input| axis.readers(input).count()).collect::<Vec<_>>());
    let runs = match &term.view {
        View::Whole => channels * down.iter().sum::<usize>() * across.iter().sum::<usize>(),
        View::Picked(places) => {
            let readers = down.iter().flat_map(|y| across.iter().map(move |x| y * x));
            let is_read = places.map(false, |_| true);
            let present = is_read.chunks(channels).map(|it| it.iter().filter(|&&it| it).count());
            present.zip(readers).map(|(present, readers)| present * readers).sum()
        }
    };
    let blocks = rows * runs * geometry.outputs_per_group;
    corrections(blocks, term.geometry.outputs_per_group == 1, [input_bits, sum_bits])
}

/// The same for [`convert`].
pub(super) fn conversion_bytes(values: usize, widths: [usize; 2]) -> u64 {
    corrections(values, true, widths)
}

fn corrections(blocks: usize, is_single: bool, [input_bits, sum_bits]: [usize; 2]) -> u64 {
    let widths = (1..=sum_bits).rev().take(input_bits);
    widths.map(|bits| Width { bits, is_single }.bytes(blocks) as u64).sum()
}

/// This side's share of each value of `source`, modulo `2^bits`.
pub(super) fn convert(
    gates: &mut impl ToShares,
    source: &Word<Block>,
    bits: usize,
) -> Result<Wire<u32>, Interrupted> {
    let (one, width) = ([Block::from_halves(1, 0)], Width { bits, is_single: true });
    let mut tile = Tile::new(source, Some(&one), width, source.lanes());
    (0..source.lanes())
        .try_for_each(|lane| tile.push(gates, Product { lane, weight: 0, output: lane }))?;
    tile.flush(gates)?;
    Ok(tile.sums.iter().map(|sum| sum.halves()[0] as u32).collect())
}

/// Adds to `shares` this side's share of one term, modulo the accumulator's width.
pub(super) fn add(
    gates: &mut impl ToShares,
    layer: &Layer<Block>,
    term: &Term,
    weights: Secret<&[Block]>,
    shares: &mut [u32],
) -> Result<(), Interrupted> {
    let (geometry, source) = (in_blocks(&term.geometry), &layer.tensors[term.source]);
    let (values, channels) = (source.lanes() / layer.rows, geometry.input_channels());
    let bits = layer.linear.accumulator_bits as usize;
    let width = Width { bits, is_single: term.geometry.outputs_per_group == 1 };
    let mut tile = Tile::new(source, weights, width, layer.rows * geometry.outputs());
    let mut runs = Vec::new();
    for row in 0..layer.rows {
        for first in (0..geometry.inputs()).step_by(channels) {
            // The channels at one place feed the same places, so their runs differ by a constant.
            gates.proceed()?;
            runs.clear();
            runs.extend(geometry.runs(first));
            for channel in 0..channels {
                let Some(value) = term.view.source(first + channel) else { continue };
                let group = channel / geometry.inputs_per_group;
                let first_output = row * geometry.outputs() + group * geometry.outputs_per_group;
                let first_weight = geometry.first_weight(channel, 0, 0);
                for run in &runs {
                    for block in 0..geometry.outputs_per_group {
                        let product = Product {
                            lane: row * values + value,
                            weight: first_weight + run.weight + block,
                            output: first_output + run.output + block,
                        };
                        tile.push(gates, product)?;
                    }
                }
            }
        }
    }
    tile.flush(gates)?;
    let padded = tile.sums.chunks(geometry.outputs_per_group);
    for (shares, sums) in shares.chunks_mut(term.geometry.outputs_per_group).zip(padded) {
        for (share, sum) in shares.iter_mut().zip(cast_slice(sums)) {
            *share = share.wrapping_add(*sum);
        }
    }
    Ok(())
}

/// Where one block's input, weights and outputs are.
struct Product {
    lane: usize,
    weight: usize,
    output: usize,
}

struct Tile<'a> {
    source: &'a Word<Block>,
    weights: Secret<&'a [Block]>,
    width: Width,
    products: Vec<Product>,
    buffers: Wire<Block>,
    sums: Wire<Block>,
}

impl<'a> Tile<'a> {
    fn new(
        source: &'a Word<Block>,
        weights: Secret<&'a [Block]>,
        width: Width,
        sums: usize,
    ) -> Self {
        let (products, buffers) = (Vec::with_capacity(TILE), Wire::zeros(4 * TILE));
        Self { source, weights, width, products, buffers, sums: Wire::zeros(sums) }
    }

    #[inline(always)]
    fn push(&mut self, gates: &mut impl ToShares, product: Product) -> Result<(), Interrupted> {
        self.products.push(product);
        if self.products.len() == TILE { self.flush(gates) } else { Ok(()) }
    }

    #[inline(never)]
    fn flush(&mut self, gates: &mut impl ToShares) -> Result<(), Interrupted> {
        let products = &self.products;
        let mut buffers = self.buffers.chunks_mut(TILE).map(|buffer| &mut buffer[..products.len()]);
        let [weights, labels, spare, totals] = [(); 4].map(|()| buffers.next().unwrap_or_default());
        let weights = self.weights.map(|all| {
            weights
                .iter_mut()
                .zip(products)
                .for_each(|(weight, product)| *weight = all[product.weight]);
            &*weights
        });
        // Horner's rule, from the top bit down.
        totals.fill(Block::ZERO);
        for (bit, wire) in self.source.iter().enumerate().take(self.width.bits).rev() {
            let wire = &wire[..];
            labels
                .iter_mut()
                .zip(products)
                .for_each(|(label, product)| *label = wire[product.lane]);
            let width = Width { bits: self.width.bits - bit, ..self.width };
            gates.to_numbers(labels, weights, width, spare);
            totals
                .iter_mut()
                .zip(&*labels)
                .for_each(|(total, &share)| *total = total.add(*total).add(share));
        }
        let sums = &mut self.sums[..];
        for (product, &total) in products.iter().zip(&*totals) {
            sums[product.output] = sums[product.output].add(total);
        }
        self.products.clear();
        gates.proceed()
    }
}
