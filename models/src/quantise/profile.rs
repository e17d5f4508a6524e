//! Runs the rows backwards, to learn what an error anywhere does to the scores.
//!
//! Each row's gradient is that of a random signed sum of its scores, so that its square estimates
//! the squared error of all of them (Hutchinson 1989). Costs are in units of the heads' tolerance:
//! a model that is just good enough has errors that cost 1 in all.

use std::ops;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tacita_plan::card::Range;

use super::blueprint::Blueprint;
use super::sample::{self, Role, Row, in_parts};
use super::staged::{Staged, Tensor};
use super::tolerance::Yardstick;
use crate::float::Trace;
use crate::float::convolution::depthwise;
use crate::float::convolution::{of_group, unfold};
use crate::float::fused::Term;
use crate::float::matrix::multiply_transposed_add;
use crate::float::numbers::add;

/// About this many patches of each term show how its inputs vary together.
const PATCHES: usize = 4096;
/// A depthwise term has thousands of small groups, and each gets this many for each of its inputs.
const PATCHES_PER_TAP: usize = 16;
pub const WIDEST_INPUT: usize = 16;

/// Each number is a total over the tuning rows and the strays.
pub struct Profile {
    /// For each width, the cost of encoding the input.
    pub input_errors: Vec<f32>,
    pub tensors: Vec<TensorProfile>,
}

pub struct TensorProfile {
    /// For each channel, the cost of a unit of squared error in every value that is not clipped.
    pub sensitivity: Vec<f32>,
    pub terms: Vec<TermProfile>,
}

pub struct TermProfile {
    /// The cost of a unit of squared error in each weight, once the bias makes up for its mean.
    pub sensitivity: Vec<f32>,
    /// For each group, some centred patches, each scaled by how much its row matters.
    pub patches: Vec<Vec<f32>>,
    /// How many of those are from real rows.
    pub real_patches: usize,
}

/// What one row adds to the patches.
#[derive(Clone, Copy)]
struct Share {
    tuning_rows: usize,
    scale: f32,
    is_real: bool,
}

impl Profile {
    pub fn of(blueprint: &Blueprint, yardstick: &Yardstick, rows: &[Row]) -> Self {
        let Blueprint { graph, goals, ranges, .. } = blueprint;
        let tuning_rows = sample::count(rows, Role::Tuning);
        blueprint
            .progress
            .begin("weighing errors", rows.len() - sample::count(rows, Role::HeldOut));
        let typical = rows.iter().position(|row| row.role == Role::Tuning).expect("there are rows");
        let part = |places: ops::Range<usize>| {
            let random = &mut StdRng::seed_from_u64(places.start as u64);
            let mut profile = Self::empty(graph);
            for number in places.filter(|&number| rows[number].role != Role::HeldOut) {
                let Row { values, role } = &rows[number];
                let trace = graph.network.trace(values);
                blueprint.progress.advance(1);
                if role.is_stray() && !blueprint.is_covered(&trace) {
                    continue;
                }
                let (mut gradients, mut weight) = (graph.zeros(), 0.0);
                for ((&head, goal), prices) in graph.heads.iter().zip(goals).zip(&yardstick.prices)
                {
                    let size = prices[number].sqrt() as f32;
                    gradients[head].fill_with(|| if random.random() { size } else { -size });
                    goal.centre(&mut gradients[head]);
                    weight += prices[number] / prices[typical] / goals.len() as f64;
                }
                let share =
                    Share { tuning_rows, scale: weight.sqrt() as f32, is_real: !role.is_stray() };
                graph.network.backward(&trace, &mut gradients, |_| ());
                profile.observe(blueprint, &trace, &gradients, share, random);
                profile.observe_input(ranges, values, &gradients[0]);
            }
            profile
        };
        in_parts(rows.len(), part).into_iter().reduce(Self::merge).expect("there are rows")
    }

    fn empty(graph: &Staged) -> Self {
        let groups = |it: &Term| if it.geometry.fan_in() > 1 { it.geometry.groups } else { 0 };
        let term = |term: &Term| TermProfile {
            sensitivity: vec![0.0; term.weights.len()],
            patches: vec![Vec::new(); groups(term)],
            real_patches: 0,
        };
        let tensor = |id: usize| TensorProfile {
            sensitivity: vec![0.0; graph.tensors[id].channels],
            terms: graph.terms(id).iter().map(term).collect(),
        };
        let tensors = (0..graph.tensors.len()).map(tensor).collect();
        Self { input_errors: vec![0.0; WIDEST_INPUT + 1], tensors }
    }

    fn merge(mut self, other: Self) -> Self {
        add(&mut self.input_errors, &other.input_errors);
        for (own, other) in self.tensors.iter_mut().zip(other.tensors) {
            add(&mut own.sensitivity, &other.sensitivity);
            for (own, other) in own.terms.iter_mut().zip(other.terms) {
                add(&mut own.sensitivity, &other.sensitivity);
                own.real_patches += other.real_patches;
                for (own, other) in own.patches.iter_mut().zip(other.patches) {
                    own.extend(other);
                }
            }
        }
        self
    }

    /// Inputs are often whole numbers or blank, so their errors are measured, not taken for noise.
    fn observe_input(&mut self, ranges: &[Range], row: &[f32], gradient: &[f32]) {
        for (bits, total) in (1..).zip(&mut self.input_errors[1..]) {
            let errors = row.iter().zip(ranges.iter().cycle()).map(|(&value, range)| {
                range.value(range.code(value, bits), bits) - f64::from(value)
            });
            let effect: f64 = errors.zip(gradient).map(|(error, &it)| error * f64::from(it)).sum();
            *total += (effect * effect) as f32;
        }
    }

    fn observe(
        &mut self,
        Blueprint { graph, means, .. }: &Blueprint,
        trace: &Trace,
        gradients: &[Vec<f32>],
        share: Share,
        random: &mut StdRng,
    ) {
        for (id, tensor) in graph.tensors.iter().enumerate().skip(1).rev() {
            let (gradient, own) = (&gradients[id], &mut self.tensors[id]);
            for (&channel, gradient) in tensor.channel.iter().zip(gradient) {
                own.sensitivity[channel] += gradient.powi(2);
            }
            if !share.is_real && tensor.channels < tensor.values() {
                add(&mut own.sensitivity, of_background(tensor, &trace.values[id], gradient));
            }
            for (term, profile) in graph.terms(id).iter().zip(&mut own.terms) {
                let pairs = trace.values[term.source].iter().zip(&means[term.source]);
                let centred: Vec<f32> = pairs.map(|(value, mean)| value - mean).collect();
                profile.observe(term, &term.view.gather(&centred), gradient, share, random);
            }
        }
    }
}

impl TermProfile {
    fn observe(
        &mut self,
        term: &Term,
        inputs: &[f32],
        gradient: &[f32],
        share: Share,
        random: &mut StdRng,
    ) {
        let geometry = &term.geometry;
        let (members, fan_in) = (geometry.outputs_per_group, geometry.fan_in());
        let positions = geometry.rows.output * geometry.columns.output;
        let wanted = if geometry.is_depthwise() { PATCHES_PER_TAP * fan_in } else { PATCHES };
        let patches = wanted.min(PATCHES).div_ceil(share.tuning_rows).min(positions);
        self.real_patches += if share.is_real { patches } else { 0 };
        if geometry.is_depthwise() {
            let slopes = depthwise::weight_slopes(geometry, inputs, gradient);
            add(&mut self.sensitivity, slopes.iter().map(|slope| slope * slope));
            if !self.patches.is_empty() {
                let mut buffer = Vec::new();
                for position in rand::seq::index::sample(random, positions, patches) {
                    for (group, kept) in self.patches.iter_mut().enumerate() {
                        let patch =
                            unfold(geometry, group, inputs, position..position + 1, &mut buffer);
                        kept.extend(patch.iter().map(|x| x * share.scale));
                    }
                }
            }
            return;
        }
        let (mut slopes, mut buffer) = (vec![0.0; members * fan_in], Vec::new());
        for (group, sensitivity) in self.sensitivity.chunks_exact_mut(members * fan_in).enumerate()
        {
            let all = unfold(geometry, group, inputs, 0..positions, &mut buffer);
            let own = of_group(geometry, group, gradient).into_owned();
            slopes.fill(0.0);
            multiply_transposed_add(positions, own.as_slice(), all, &mut slopes);
            add(sensitivity, slopes.iter().map(|slope| slope * slope));
            if let Some(kept) = self.patches.get_mut(group) {
                for position in rand::seq::index::sample(random, positions, patches) {
                    kept.extend(all[position * fan_in..][..fan_in].iter().map(|x| x * share.scale));
                }
            }
        }
    }
}

/// For each channel, what it costs besides that equal values are rounded alike. A typical row's
/// background is made up for by the biases, but not a stray's.
fn of_background(tensor: &Tensor, values: &[f32], gradient: &[f32]) -> Vec<f32> {
    // The majority vote of Boyer and Moore (1991).
    let mut commonest = vec![(0.0, 0); tensor.channels];
    for (&value, &channel) in values.iter().zip(&tensor.channel) {
        let (leader, lead) = commonest[channel];
        commonest[channel] =
            if lead == 0 || leader == value { (value, lead + 1) } else { (leader, lead - 1) };
    }
    let mut totals = vec![[0.0; 2]; tensor.channels];
    for ((&value, &channel), &slope) in values.iter().zip(&tensor.channel).zip(gradient) {
        if value == commonest[channel].0 {
            add(&mut totals[channel], [slope, slope * slope]);
        }
    }
    totals.into_iter().map(|[sum, squares]| (sum * sum - squares).max(0.0)).collect()
}
