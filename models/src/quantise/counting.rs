//! Sums whose weights need no rounding.
//!
//! A sum is *binary* if each weight of a channel is 0, or makes a code worth one *unit* either way.
//! It then counts units, with weights of ±1, in the narrowest accumulator that there can be.

use tacita_plan::integer::{
    Finish, Linear, MAX_BITS, Parameters, TensorId, index_bits, largest_code,
};

use super::blueprint::Blueprint;
use super::coding::Coding;
use super::span::{length, stretched};
use super::staged::{Staged, weight_channels};
use crate::float::fused::Sum;

/// A clamped sum of fewer inputs gains too little by counting to make up for its coarser codes.
const FEWEST_INPUTS: usize = 16;
/// Weights that differ by this share are equal, but for the rounding of the scales folded into them.
const EQUAL: f64 = 1e-5;
/// A threshold is whole if it is off by no more than this share, nor by more than so many units.
const WHOLE: (f64, f64) = (2.5e-7, 1e-5);

/// For each channel of a tensor, what its first code stands for, and the step to the next.
type Codes = Vec<[f64; 2]>;

/// A sum in terms of its sources' codes.
pub struct Counted {
    /// For each channel, if the sum is binary.
    pub units: Option<Vec<f64>>,
    /// For each place, the sum when all codes are 0.
    pub bases: Vec<f64>,
}

impl Counted {
    /// Whether the sum at `place` can be exactly 0, other than by chance.
    pub fn can_tie(&self, place: usize, sum: &Sum) -> bool {
        let bias = f64::from(sum.bias[place]);
        let Some(units) = &self.units else { return bias == 0.0 };
        let unit = units[place % units.len()];
        let (count, leeway) = (self.bases[place] / unit, WHOLE.0 * (bias / unit).abs());
        // An input may be 0 though no code stands for exactly that.
        let is_input =
            matches!(&sum.terms[..], [term] if term.source == 0 && term.geometry.fan_in() == 1);
        (count - count.round()).abs() <= leeway.min(WHOLE.1) + 1e-9 || (is_input && bias == 0.0)
    }
}

impl Staged {
    pub fn counted(&self, tensor: TensorId, codes: impl Fn(TensorId) -> Codes) -> Counted {
        let sum = self.sum(tensor).expect("only a sum is counted");
        let channels = self.tensors[tensor].channels;
        let mut bases: Vec<f64> = sum.bias.iter().map(|&bias| bias.into()).collect();
        let (mut units, mut is_binary) = (vec![0.0; channels], true);
        for term in &sum.terms {
            let (codes, sources) = (codes(term.source), self.source_channels(term));
            for (&weight, (input, output)) in
                term.weights.iter().zip(weight_channels(&term.geometry))
            {
                let size = sources[input].map_or(0.0, |it| f64::from(weight.abs()) * codes[it][1]);
                let unit = &mut units[output % channels];
                *unit = if *unit == 0.0 { size } else { *unit };
                is_binary &= size == 0.0 || (size - *unit).abs() <= EQUAL * *unit;
            }
            // In double precision, since a threshold may be thousands of units away.
            for (input, place) in term.reads() {
                let first = codes[self.tensors[term.source].channel[place]][0];
                for run in term.geometry.runs(input).filter(|_| first != 0.0) {
                    let weights = &term.weights[run.weight..][..term.geometry.outputs_per_group];
                    let pairs = bases[run.output..].iter_mut().zip(weights);
                    pairs.for_each(|(base, &weight)| *base += first * f64::from(weight));
                }
            }
        }
        let units = units.into_iter().map(|unit| if unit > 0.0 { unit } else { f64::MIN_POSITIVE });
        Counted { units: is_binary.then(|| units.collect()), bases }
    }

    fn fan_in(&self, tensor: TensorId) -> usize {
        self.terms(tensor).iter().map(|term| term.geometry.fan_in()).sum()
    }

    /// About the [precision](super::widths::Widths) of a binary sum.
    pub fn counting_precision(&self, tensor: TensorId) -> u32 {
        index_bits(self.fan_in(tensor)).max(2) - 1
    }
}

impl Coding {
    pub fn codes(&self) -> Codes {
        self.spans.iter().enumerate().map(|(channel, span)| [span[0], self.step(channel)]).collect()
    }
}

impl Blueprint {
    /// The parameters of a binary sum that is clamped, if its codes may stretch to a power of two
    /// of its units. Sets the shift and the `coding` to that.
    pub fn counting_parameters(
        &self,
        id: TensorId,
        linear: &mut Linear,
        coding: &mut Coding,
        earlier: &[Coding],
    ) -> Option<Parameters> {
        let graph = &self.graph;
        if graph.fan_in(id) < FEWEST_INPUTS || graph.lookup_of(id).is_some() {
            return None;
        }
        let Counted { units, bases } = graph.counted(id, |source| earlier[source].codes());
        let (units, top) = (units?, f64::from(largest_code(coding.bits)));
        let mut spans = self.best_spans(id, &self.reach(id, earlier), coding.bits);
        let steps = spans.iter().zip(&units).map(|(&span, unit)| length(span) / top / unit);
        let shift = libm::log2(steps.fold(0.0, f64::max)).ceil();
        (0.0..f64::from(MAX_BITS - coding.bits)).contains(&shift).then_some(())?;
        for (channel, (span, unit)) in spans.iter_mut().zip(&units).enumerate() {
            let wanted = unit * shift.exp2() * top;
            *span = stretched(*span, wanted, graph.limits(id, channel));
            ((length(*span) / wanted - 1.0).abs() < EQUAL).then_some(())?;
        }
        let mut parameters = self.binary_weights(id);
        let channels = spans.iter().zip(&units).cycle();
        for ((bias, base), (span, unit)) in parameters.bias.iter_mut().zip(bases).zip(channels) {
            *bias = ((base - span[0]) / unit + shift.exp2() / 2.0).floor() as i32;
        }
        linear.finish = Finish::Clamp { shift: shift as u32, bits: coding.bits };
        coding.spans = spans;
        Some(parameters)
    }

    /// The signs of a binary sum's weights, and no bias yet.
    pub fn binary_weights(&self, id: TensorId) -> Parameters {
        let sign = |&weight: &f32| i32::from(weight > 0.0) - i32::from(weight < 0.0);
        let weights = self.graph.terms(id).iter().map(|it| it.weights.iter().map(sign).collect());
        let bias = vec![0; self.graph.tensors[id].values()];
        Parameters { weights: weights.collect(), bias, tables: Vec::new(), guards: Vec::new() }
    }

    /// The most units that a binary sum's terms can come to.
    pub fn largest_count(&self, id: TensorId, earlier: &[Coding]) -> f64 {
        let terms = self.graph.terms(id).iter();
        terms
            .map(|it| {
                it.geometry.fan_in() as f64 * (f64::from(earlier[it.source].bits).exp2() - 1.0)
            })
            .sum()
    }
}
