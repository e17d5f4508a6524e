//! From a blueprint and widths to whole numbers.

use std::array;

use rayon::prelude::*;
use tacita_plan::card::{Readout, Scale};
use tacita_plan::integer::{
    self, Finish, Guard, Linear, MAX_BITS, Parameters, Plan, Shape, Stage, TensorId, Trace,
    extreme_sums, largest_code, needed_accumulator_bits,
};

use super::Error;
use super::blueprint::Blueprint;
use super::coding::{Coding, HeadScale, entries};
use super::heads::Kind;
use super::rounding::{LANES, round};
use super::sample::{Role, Row};
use super::span::{length, stretched};
use super::widths::{SCORE_BITS, Widths};
use crate::float::fused::{Lookup, Sum, Term};

/// How often channels are coarsened to fit their accumulator before that is widened instead.
const FITTING_ROUNDS: usize = 12;

pub struct Candidate {
    pub plan: Plan,
    pub parameters: Vec<Parameters>,
    /// For each head.
    pub scales: Vec<HeadScale>,
    /// For each head and row, what its sums stand for.
    pub scores: Vec<Vec<Vec<f32>>>,
    /// For each row.
    pub out_of_range: Vec<bool>,
}

/// The tensors so far.
struct Earlier {
    codings: Vec<Coding>,
    shapes: Vec<Shape>,
    /// For each row, the codes of the tensors that are still to be read.
    rows: Vec<(Role, Trace)>,
}

impl Earlier {
    /// The mean code of each value of a tensor, over the tuning rows.
    fn mean_codes(&self, id: TensorId) -> Vec<f32> {
        let rows = self.rows.iter().filter(|row| row.0 == Role::Tuning).map(|it| &it.1.tensors[id]);
        let (mut totals, count) = (vec![0_u64; self.shapes[id].values()], rows.clone().count());
        for row in rows {
            totals.iter_mut().zip(row).for_each(|(total, &code)| *total += u64::from(code));
        }
        totals.into_iter().map(|total| (total as f64 / count as f64) as f32).collect()
    }

    fn scores(&self, linear: &Linear, parameters: &Parameters, units: Units) -> Vec<Vec<f32>> {
        // The bits that raw scores have no room for are an error like any other.
        let (dropped, half) = match linear.finish {
            Finish::Clamp { shift, bits: SCORE_BITS } => (shift, half_code(linear.finish)),
            _ => (0, 0.0),
        };
        let score = |sum: i32| {
            (units.low + units.unit * (f64::from(sum >> dropped << dropped) + half)) as f32
        };
        let of_row = |(_, row): &(Role, Trace)| {
            linear.sums(parameters, row).into_iter().map(score).collect()
        };
        self.rows.par_iter().map(of_row).collect()
    }

    /// Runs `stage` on the rows, and forgets the tensors that are `done` with.
    fn push(&mut self, stage: &Stage, parameters: &Parameters, coding: Coding, done: &[TensorId]) {
        self.rows.par_iter_mut().for_each(|row| row.1.apply(stage, parameters, &self.shapes, done));
        self.codings.push(coding);
        self.shapes.push(stage.shape(&self.shapes));
    }
}

/// A channel's sum `n` stands for `low + n * unit`.
#[derive(Clone, Copy)]
struct Units {
    low: f64,
    unit: f64,
}

/// Half a code, so that the shift that follows rounds to the nearest.
fn half_code(finish: Finish) -> f64 {
    match finish {
        Finish::Clamp { shift, .. } => (f64::from(shift).exp2() - 1.0) / 2.0,
        _ => 0.0,
    }
}

impl HeadScale {
    fn units(self, kind: Kind) -> Units {
        let half = if kind == Kind::Sign { 0.5 } else { half_code(self.finish) };
        Units { low: self.low - self.unit * half, unit: self.unit }
    }

    pub fn readout(self, kind: Kind) -> Readout {
        let (Finish::Clamp { shift, bits } | Finish::Gaps { shift, bits, .. }) = self.finish else {
            return Readout::Label;
        };
        let scale = Scale { low: self.low, step: self.unit * f64::from(shift).exp2(), bits };
        match kind {
            Kind::Largest | Kind::Sign => Readout::Label,
            Kind::Value => Readout::Value(scale),
            Kind::Scores => Readout::Scores(scale),
            Kind::Margin => Readout::Margin(scale),
            Kind::Softmax => Readout::Softmax(scale),
            Kind::Sigmoid => Readout::Sigmoid(scale),
            Kind::Logit => Readout::Logit(scale),
        }
    }
}

impl Blueprint {
    /// `widths` are for each tensor, and `rows` those that the blueprint's means are of.
    pub fn candidate(&self, widths: &[Widths], rows: &[Row]) -> Result<Candidate, Error> {
        let input_bits = widths[0].bits;
        let input = self.input(input_bits);
        let plan = Plan { input, stages: Vec::new(), revealed: self.graph.heads.clone() };
        let mut result = Candidate {
            plan,
            parameters: Vec::new(),
            scales: Vec::new(),
            scores: Vec::new(),
            out_of_range: Vec::new(),
        };
        let encode = |row: &Row| {
            let pairs = row.values.iter().zip(self.ranges.iter().cycle());
            (row.role, Trace::new(pairs.map(|(&it, range)| range.code(it, input_bits)).collect()))
        };
        let mut earlier = Earlier {
            codings: vec![self.input_coding(input_bits)],
            shapes: vec![input],
            rows: rows.iter().map(encode).collect(),
        };
        self.progress.begin("trying widths", widths.len() - 1);
        for (id, done) in (1..).zip(self.plan(widths).last_reads()) {
            let mut widths = self.with_needed_headroom(id, widths[id], &earlier.codings);
            let (stage, (parameters, coding, scale)) = loop {
                let mut stage = self.stage(id, widths, &earlier.shapes);
                let filled = self.fill(id, &mut stage, &earlier);
                if stage.linear().is_none_or(|linear| linear.accumulator_bits <= widths.widest) {
                    break (stage, filled);
                }
                let too_wide = || Error::TooWide(self.graph.layer(id));
                widths.precision = widths.precision.checked_sub(1).ok_or_else(too_wide)?;
            };
            if let Some((scale, linear)) = scale.zip(stage.linear()) {
                let units = scale.units(self.goals[result.scales.len()].kind);
                result.scores.push(earlier.scores(linear, &parameters, units));
                result.scales.push(scale);
            }
            earlier.push(&stage, &parameters, coding, &done);
            result.plan.stages.push(stage);
            result.parameters.push(parameters);
            self.progress.advance(1);
        }
        result.out_of_range = earlier.rows.iter().map(|row| row.1.is_out_of_range).collect();
        Ok(result)
    }

    /// A stage's parameters. Its accumulator and weights become as wide as those need.
    fn fill(
        &self,
        id: TensorId,
        stage: &mut Stage,
        earlier: &Earlier,
    ) -> (Parameters, Coding, Option<HeadScale>) {
        let (tensor, bits) = (&self.graph.tensors[id], stage.shape(&earlier.shapes).bits);
        let mut parameters = Parameters::default();
        if let (Some(goal), Stage::Linear(linear)) = (self.graph.goal(id, &self.goals), &mut *stage)
        {
            let reach = self.reach(id, &earlier.codings)[0];
            let scale = HeadScale::new(goal.kind, reach, linear.accumulator_bits);
            self.round_sum(id, &[scale.units(goal.kind)], &[true], earlier, &mut parameters);
            linear.finish = scale.finish.in_sets(goal.sets());
            measure(linear, &parameters, &earlier.shapes);
            return (parameters, Coding { bits, spans: Vec::new() }, Some(scale));
        }
        let mut coding = self.coding(id, stage, bits, &earlier.codings);
        match (self.graph.lookup(id), stage) {
            (_, Stage::Linear(linear)) if self.graph.signs(id).is_some() => {
                parameters = self.sign_parameters(id, linear, &earlier.codings, |units, offset| {
                    let units = units.iter().map(|&unit| Units { low: offset * unit, unit });
                    let mut rounded = Parameters::default();
                    self.round_sum(id, &units.collect::<Vec<_>>(), &[true], earlier, &mut rounded);
                    rounded
                });
                measure(linear, &parameters, &earlier.shapes);
            }
            (_, Stage::Linear(linear)) => {
                let counting = self.counting_parameters(id, linear, &mut coding, &earlier.codings);
                parameters = counting.unwrap_or_else(|| self.fit(id, linear, &mut coding, earlier));
                measure(linear, &parameters, &earlier.shapes);
                set_guards(linear, &mut parameters, &self.guards(id, &coding, &earlier.codings));
            }
            (Some(Lookup { source, curve, tables }), _) => {
                let index = &earlier.codings[*source];
                for (&table, &channel) in tables.iter().zip(&tensor.channel) {
                    let (low, step) = (coding.spans[channel][0], coding.step(channel));
                    let code =
                        |entry| (((entry - low) / step + 0.5) as u32).min(largest_code(bits));
                    let entries = entries(table, curve, index.spans[channel], index.bits);
                    parameters.tables.extend(entries.into_iter().map(code));
                }
            }
            _ => {}
        }
        (parameters, coding, None)
    }

    /// Rounds a sum, and coarsens each channel whose worst case overflows the intended accumulator.
    fn fit(
        &self,
        id: TensorId,
        linear: &Linear,
        coding: &mut Coding,
        earlier: &Earlier,
    ) -> Parameters {
        let tensor = &self.graph.tensors[id];
        let (half, largest) =
            (half_code(linear.finish), f64::from(largest_code(linear.accumulator_bits - 1)));
        let mut parameters = Parameters::default();
        let mut stale = vec![true; tensor.channels];
        for round in 1..=FITTING_ROUNDS {
            let units = (0..tensor.channels).map(|channel| {
                let unit = coding.step(channel) / (2.0 * half + 1.0);
                Units { low: coding.spans[channel][0] - half * unit, unit }
            });
            self.round_sum(id, &units.collect::<Vec<_>>(), &stale, earlier, &mut parameters);

            let mut excess = vec![0.0_f64; tensor.channels];
            let extremes = extreme_sums(&linear.terms, &parameters, &earlier.shapes);
            for ([least, most], &channel) in extremes.iter().copied().zip(&tensor.channel) {
                excess[channel] = excess[channel].max(most.max(!least) as f64 / largest);
            }
            let coarser = |channel: usize| {
                let span = coding.spans[channel];
                let factor = if excess[channel] > 1.0 {
                    excess[channel] + 0.002 * round as f64
                } else {
                    return span;
                };
                let limits = self.graph.limits(id, channel);
                self.graph.recentred(id, stretched(span, length(span) * factor, limits))
            };
            let spans: Vec<_> = (0..tensor.channels).map(coarser).collect();
            stale = spans.iter().zip(&coding.spans).map(|(new, old)| new != old).collect();
            if round == FITTING_ROUNDS || !stale.contains(&true) {
                break;
            }
            coding.spans = spans;
        }
        parameters
    }

    /// Rounds the weights of the `stale` channels. Each bias then gives its sum the right mean,
    /// whatever was rounded or clipped before.
    fn round_sum(
        &self,
        id: TensorId,
        units: &[Units],
        stale: &[bool],
        earlier: &Earlier,
        parameters: &mut Parameters,
    ) {
        let Sum { terms, bias, .. } = self.graph.sum(id).expect("only a sum has weights");
        parameters.weights.resize(terms.len(), Vec::new());
        let (mut real, mut whole) = (bias.clone(), vec![0.0; bias.len()]);
        for (number, (term, weights)) in terms.iter().zip(&mut parameters.weights).enumerate() {
            let (members, fan_in) = (term.geometry.outputs_per_group, term.geometry.fan_in());
            let steps = self.input_steps(term, &earlier.codings);
            let first_weight =
                |output: usize| output / members * members * fan_in + output % members;
            let rounded = |outputs: &[usize]| {
                let group = outputs[0] / members;
                // Spare lanes repeat the last output.
                let lanes: [usize; LANES] = array::from_fn(|it| outputs[it.min(outputs.len() - 1)]);
                let firsts = lanes.map(first_weight);
                let own =
                    (0..fan_in).map(|input| firsts.map(|it| term.weights[it + input * members]));
                let units = lanes.map(|output| units[output % units.len()].unit);
                let (steps, rounding) =
                    (&steps[group * fan_in..][..fan_in], self.roundings[id][number].get(group));
                (firsts, round(&own.collect::<Vec<_>>(), steps, &units[..outputs.len()], rounding))
            };
            let outputs = 0..term.geometry.output_channels();
            let outputs: Vec<usize> = outputs.filter(|it| stale[it % stale.len()]).collect();
            let groups = outputs.chunk_by(|a, b| a / members == b / members);
            let blocks: Vec<_> = groups.flat_map(|group| group.chunks(LANES)).collect();
            let rounded: Vec<_> = blocks.par_iter().copied().map(rounded).collect();
            weights.resize(term.weights.len(), 0);
            for (outputs, (firsts, own)) in blocks.into_iter().zip(rounded) {
                for (input, lanes) in own.into_iter().enumerate() {
                    for (first, weight) in firsts[..outputs.len()].iter().zip(lanes) {
                        weights[first + input * members] = weight;
                    }
                }
            }

            term.add_to(&mut real, &term.weights, &self.means[term.source]);
            let integers: Vec<_> = weights.iter().map(|&it| it as f32).collect();
            term.add_to(&mut whole, &integers, &earlier.mean_codes(term.source));
        }
        let bias =
            real.iter().zip(whole).zip(units.iter().cycle()).map(|((&real, whole), units)| {
                ((f64::from(real) - units.low) / units.unit - f64::from(whole)).round() as i32
            });
        parameters.bias = bias.collect();
    }

    /// For each group, what a code is worth at each entry of a patch; 0 where nothing is read.
    pub fn input_steps(&self, term: &Term, codings: &[Coding]) -> Vec<f64> {
        let area = term.geometry.rows.kernel * term.geometry.columns.kernel;
        let channels = self.graph.source_channels(term).into_iter();
        let steps = channels.map(|channel| channel.map_or(0.0, |it| codings[term.source].step(it)));
        steps.flat_map(|step| std::iter::repeat_n(step, area)).collect()
    }
}

fn set_guards(linear: &mut Linear, parameters: &mut Parameters, guards: &[Guard]) {
    let (below, above) = (guards.iter().any(|it| it.below), guards.iter().any(|it| it.above));
    linear.guard = Guard { below, above };
    if linear.guard != Guard::NONE {
        let channels = guards.iter().cycle().take(linear.channels());
        parameters.guards = channels.map(|guard| guard.bits()).collect();
    }
}

/// Sets the widths of the weights and of the accumulator to what `parameters` need.
fn measure(linear: &mut Linear, parameters: &Parameters, shapes: &[Shape]) {
    for (term, weights) in linear.terms.iter_mut().zip(&parameters.weights) {
        term.weight_bits = integer::Term::needed_bits(weights);
    }
    let least = match linear.finish {
        // A bias at the end of its type was cut off there.
        _ if parameters.bias.iter().any(|&it| it == i32::MIN || it == i32::MAX) => MAX_BITS + 1,
        Finish::Clamp { shift, .. } | Finish::Gaps { shift, .. } => shift + 1,
        Finish::ArgMax { .. } | Finish::Step | Finish::Sign => 0,
    };
    linear.accumulator_bits = needed_accumulator_bits(&linear.terms, parameters, shapes).max(least);
}
