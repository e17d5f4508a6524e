//! Quantisation where nobody holds all the rows: from counts that add up across sites, or from
//! public bounds alone. Errors cannot be measured there, so the widths are fixed and generous.

use rayon::prelude::*;
use tacita_data::Rows;

use super::coding::{Blueprint, Coding, length, with_headroom};
use super::graph::{Graph, Operation, Span, UNLIMITED};
use super::widths::Widths;
use super::{Error, Settings, check_rows, inputs, lower};
use crate::Model;
use crate::card::Range;
use crate::float::{self, Network};
use crate::integer::{MAX_BITS, MAX_INDEX_BITS, TensorId};

/// A channel's values are counted by their sign and their power of two, from 2⁻²⁴ (with all below
/// it, which passes for 0) to 2³⁹ (with all above).
const LEAST_EXPONENT: i32 = -24;
const OCTAVES: usize = 64;
const BINS: usize = 2 * OCTAVES;

const INPUT_BITS: u32 = 14;
/// Bounds overstate a hidden layer's range many times, which takes more bits.
const TALLIED_BITS: u32 = 12;
const BOUNDED_BITS: u32 = 14;

const PRECISION: u32 = 12;
const MOST_HEADROOM: u32 = 7;

fn bin(value: f32) -> usize {
    let octave = libm::ilogbf(value).saturating_sub(LEAST_EXPONENT).clamp(0, OCTAVES as i32 - 1);
    if value < 0.0 { OCTAVES - 1 - octave as usize } else { OCTAVES + octave as usize }
}

/// From the start of the first bin with a count to the end of the last.
fn occupied(bins: &[u64]) -> Option<Span> {
    let edge = |edge: usize| match edge.abs_diff(OCTAVES) as i32 {
        0 | 1 => 0.0,
        octave => f64::from(LEAST_EXPONENT + octave).exp2().copysign(edge as f64 - OCTAVES as f64),
    };
    let has_count = |&count: &u64| count > 0;
    Some([edge(bins.iter().position(has_count)?), edge(bins.iter().rposition(has_count)? + 1)])
}

/// How many histograms the input and the hidden channels get. The numbers depend on the
/// architecture alone; should there be more hidden channels, some share a histogram.
fn histograms(network: &Network) -> (usize, usize) {
    let channels = network.nodes.iter().map(|node| match &node.operation {
        float::Operation::Linear { geometry, .. } => 2 * geometry.output_channels(),
        _ => 1,
    });
    (lower::input_channels(network), 1 + channels.sum::<usize>())
}

/// For each tensor and channel of `graph` that needs one, its histogram.
fn assignment(network: &Network, graph: &Graph) -> Vec<Vec<usize>> {
    let (inputs, hidden) = histograms(network);
    let mut next = (inputs..inputs + hidden).cycle();
    let assigned = graph.tensors.iter().map(|tensor| match tensor.operation {
        Operation::Input => (0..inputs).collect(),
        Operation::Sum(_) | Operation::Lookup { .. } => {
            next.by_ref().take(tensor.channels).collect()
        }
        _ => Vec::new(),
    });
    assigned.collect()
}

/// The length of a [`tally`], which the weights do not affect.
pub fn tally_len(network: &Network) -> Result<usize, Error> {
    let (inputs, hidden) = histograms(network);
    Ok((inputs + hidden) * BINS + 1)
}

/// One site's term: coarse histograms of the network's values on `rows`, and then how many of the
/// inputs are no bytes.
pub fn tally(network: &Network, rows: &Rows) -> Result<Vec<u64>, Error> {
    let empty = vec![0; tally_len(network)?];
    let (graph, _) = lower::lower(network);
    let width = graph.tensors[0].values();
    check_rows(rows, &tacita_data::Schema::Array(vec![width]))?;
    let assignment = assignment(network, &graph);
    let count = |mut counts: Vec<u64>, row: &[f32]| {
        let traced = graph.tensors.iter().zip(graph.trace(row).unclipped).zip(&assignment);
        for ((tensor, values), histograms) in traced.filter(|it| !it.1.is_empty()) {
            for (value, &channel) in values.into_iter().zip(&tensor.channel) {
                counts[histograms[channel] * BINS + bin(value)] += 1;
            }
        }
        counts[empty.len() - 1] += row.iter().filter(|&&it| !inputs::is_byte(it)).count() as u64;
        counts
    };
    let add = |a: Vec<u64>, b: Vec<u64>| a.iter().zip(b).map(|(a, b)| a + b).collect();
    let rows = rows.values().par_chunks_exact(width).with_min_len(256);
    Ok(rows.fold(|| empty.clone(), count).reduce(|| empty.clone(), add))
}

/// The model for the sum of the sites' [`tally`]s.
pub fn from_tally(network: &Network, settings: &Settings, sum: &[u64]) -> Result<Model, Error> {
    if sum.len() != tally_len(network)? {
        return Err(Error::Tally);
    }
    let seen = |histogram: usize| occupied(&sum[histogram * BINS..][..BINS]);
    let assignment = assignment(network, &lower::lower(network).0);
    let inputs: Option<Vec<Span>> = assignment[0].iter().map(|&it| seen(it)).collect();
    let mut blueprint = Blueprint::new(network, settings, &Rows::default())?;
    let all_bytes = sum[sum.len() - 1] == 0;
    let inputs = inputs.ok_or(Error::Tally)?;
    let is_image = matches!(&settings.schema, tacita_data::Schema::Array(shape) if shape.len() > 1);
    blueprint.ranges = match all_bytes && is_image {
        true => vec![Range::BYTE],
        false => inputs.iter().map(|it| Range::around(it[0], it[1], 4.0)).collect(),
    };
    for (spreads, histograms) in blueprint.covers.iter_mut().zip(&assignment) {
        for (spread, &histogram) in spreads.iter_mut().zip(histograms) {
            let widened = |span: Span| [span[0] - length(span) / 4.0, span[1] + length(span) / 4.0];
            *spread = seen(histogram).map_or(UNLIMITED, widened);
        }
    }
    generous(&blueprint, settings, TALLIED_BITS)
}

/// The model that accepts `ranges` (one for all values, or one for each) and depends on no row.
pub fn from_bounds(
    network: &Network,
    settings: &Settings,
    ranges: &[Range],
) -> Result<Model, Error> {
    let mut blueprint = Blueprint::new(network, settings, &Rows::default())?;
    if ![1, settings.schema.width()].contains(&ranges.len())
        || !ranges.iter().all(|it| it.is_valid())
    {
        return Err(Error::Bounds);
    }
    blueprint.ranges = inputs::given(&blueprint.graph, ranges);
    generous(&blueprint, settings, BOUNDED_BITS)
}

fn generous(blueprint: &Blueprint, settings: &Settings, bits: u32) -> Result<Model, Error> {
    let graph = &blueprint.graph;
    let widths = |id: TensorId, earlier: &[Coding]| {
        let most = if graph.lookup_of(id).is_some() { MAX_INDEX_BITS - 2 } else { MAX_BITS };
        let bits = settings.bits.unwrap_or(bits).min(most);
        let fan_in: usize = graph.terms(id).iter().map(|term| term.geometry.fan_in()).sum();
        if fan_in == 0 || graph.heads.contains(&id) {
            return Widths { bits, precision: PRECISION + 4, headroom: 0, squeeze: 32 };
        }
        // The least headroom that coarsens no channel much.
        let reach = blueprint.reach(id, earlier);
        let best = blueprint.best_spans(id, &reach, bits);
        let suffices = |&headroom: &u32| {
            let span =
                |(&best, &reach)| (with_headroom(best, reach, headroom, bits, UNLIMITED), best);
            best.iter().zip(&reach).map(span).all(|(span, best)| length(span) <= 1.5 * length(best))
        };
        let headroom = (0..MOST_HEADROOM).find(suffices).unwrap_or(MOST_HEADROOM);
        // The nearer the span is to the worst case, the smaller each weight's share of it.
        let precision = PRECISION.max((fan_in.ilog2() + 8).saturating_sub(headroom));
        Widths { bits, precision, headroom, squeeze: 32 }
    };
    let own_bits = if blueprint.ranges == [Range::BYTE] { u8::BITS } else { INPUT_BITS };
    let realised = blueprint.realise(settings.bits.unwrap_or(own_bits), widths, &[])?;
    blueprint.model(realised, settings)
}
