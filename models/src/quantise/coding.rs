//! What the codes of each tensor stand for.

use tacita_plan::geometry::Windows;
use tacita_plan::integer::{
    Finish, Guard, Linear, MAX_BITS, Stage, TensorId, index_bits, largest_code,
};

use super::blueprint::Blueprint;
use super::heads::Kind;
use super::span::{NOTHING, OUTWARDS, Span, UNLIMITED, clipped, include, length, stretched};
use super::widths::Widths;
use crate::float::fused::{Lookup, Snap, Sum, Table};
use crate::float::pool::members;
use crate::float::{Curve, Operation, Trace};

/// Past this logit, or gap between logits, a probability is revealed as 0.
const LAST_LOGIT: f64 = 16.0;
const LOGIT_STEP: f64 = 1.0 / 1024.0;
/// Rounded weights reach a little further than the real ones.
const SLACK: f64 = 1.01;
/// Codes go on to an activation's own limit if that is within so many times their span.
const TO_LIMIT: f64 = 3.0;
/// A channel that never varied, or never fired, gets these shares of what it could reach, and of
/// what it covers before clipping.
const IF_CONSTANT: f64 = 1.0 / 2048.0;
const IF_DEAD: f64 = 1.0 / 8.0;

/// The codes of a tensor: for each channel, from what the first stands for to what the last does.
#[derive(Clone)]
pub struct Coding {
    pub bits: u32,
    pub spans: Vec<Span>,
}

impl Coding {
    pub fn step(&self, channel: usize) -> f64 {
        length(self.spans[channel]) / f64::from(largest_code(self.bits))
    }
}

/// What a head's sums stand for: `low + unit * sum`.
#[derive(Clone, Copy)]
pub struct HeadScale {
    pub low: f64,
    pub unit: f64,
    pub finish: Finish,
}

/// `span`, coarsened until no sum within `reach` needs more than `headroom` bits above its codes.
pub fn with_headroom(span: Span, reach: Span, headroom: u32, bits: u32, limits: Span) -> Span {
    let step = farthest(span, reach) / f64::from(bits + headroom).exp2();
    stretched(span, step * f64::from(largest_code(bits)), limits)
}

/// How far a sum within `reach` can be from the first code of `span`.
pub fn farthest(span: Span, reach: Span) -> f64 {
    SLACK * (reach[1] - span[0]).max(span[0] - reach[0])
}

/// The least headroom that coarsens none of `spans`, or the most that there can be.
pub fn needed_headroom(spans: &[Span], reach: &[Span], bits: u32) -> u32 {
    let ratios =
        spans.iter().zip(reach).map(|(&span, &reach)| farthest(span, reach) / length(span));
    let codes = ratios.fold(0.0, f64::max) * f64::from(largest_code(bits));
    (libm::log2(codes).ceil() as u32).min(MAX_BITS - 1).saturating_sub(bits)
}

/// `span` without the ends over which `function` changes by less than half a step of `bits` bits.
fn unsaturated(function: impl Fn(f64) -> f64, mut span: Span, bits: u32) -> Span {
    const POINTS: usize = 128;
    let ends = span.map(&function);
    for _ in 0..3 {
        let at = |point: usize| span[0] + length(span) * point as f64 / POINTS as f64;
        let values: Vec<f64> = (0..=POINTS).map(|point| function(at(point))).collect();
        let mut extent = NOTHING;
        values.iter().filter(|it| it.is_finite()).for_each(|&value| include(&mut extent, value));
        // What grows without bound has no scale by which its other end could be called flat.
        let change = length(extent).min(1.0) / f64::from(bits + 1).exp2();
        let differs =
            |end: f64| move |value: &f64| (value - end).abs() > change || !end.is_finite();
        let first = values.iter().position(differs(ends[0])).map_or(0, |it| it.saturating_sub(1));
        let last =
            values.iter().rposition(differs(ends[1])).map_or(POINTS, |it| POINTS.min(it + 1));
        if first < last {
            span = [at(first), at(last)];
        }
    }
    span
}

/// Whether `function`, as far as it is defined, stays within a few steps of `bits` bits over `span`
/// all the way `beyond`.
fn is_flat(function: impl Fn(f64) -> f64, span: Span, beyond: Span, bits: u32) -> bool {
    let mut extent = NOTHING;
    let within = (0..=16).map(|point| function(span[0] + length(span) * f64::from(point) / 16.0));
    within.filter(|it| it.is_finite()).for_each(|value| include(&mut extent, value));
    let (last, change) =
        (function(beyond[0]), length(extent).min(1.0) * 4.0 / f64::from(bits).exp2());
    let at = |point: i32| function(beyond[0] + length(beyond) * libm::pow(0.8, point.into()));
    (0..48).map(at).all(|value| value.is_nan() || (value - last).abs() <= change)
}

/// A table's entries for an index over `span`. Outside a curve's domain, the nearest one inside.
pub fn entries(table: Table, curve: &Curve, span: Span, bits: u32) -> Vec<f64> {
    let step = length(span) / f64::from(largest_code(bits));
    let at = |code| f64::from(table.at(curve, (span[0] + step * f64::from(code)) as f32));
    let mut entries: Vec<f64> = (0..=largest_code(bits)).map(at).collect();
    let mut latest = entries.iter().copied().find(|entry| entry.is_finite()).unwrap_or(0.0);
    for entry in &mut entries {
        latest = if entry.is_finite() { *entry } else { latest };
        *entry = latest;
    }
    entries
}

impl Blueprint {
    pub fn input_coding(&self, bits: u32) -> Coding {
        let input = &self.graph.tensors[0];
        let mut spans = vec![NOTHING; input.channels];
        for (&channel, range) in input.channel.iter().zip(self.ranges.iter().cycle()) {
            spans[channel] = [range.low.into(), range.high.into()];
        }
        Coding { bits: self.input(bits).bits, spans }
    }

    /// For each channel of a sum or a lookup, all that any input could make it, before clipping.
    pub fn reach(&self, id: TensorId, earlier: &[Coding]) -> Vec<Span> {
        let tensor = &self.graph.tensors[id];
        let mut reach = vec![NOTHING; tensor.channels];
        match self.graph.operation(id) {
            Some(Operation::Sum(sum)) => {
                let (middles, radii) = self.middles_and_radii(sum, earlier);
                for ((&channel, middle), radius) in tensor.channel.iter().zip(middles).zip(radii) {
                    include(&mut reach[channel], f64::from(middle) - f64::from(radius));
                    include(&mut reach[channel], f64::from(middle) + f64::from(radius));
                }
            }
            Some(Operation::Lookup(Lookup { source, curve, tables })) => {
                let index = &earlier[*source];
                for (&table, &channel) in tables.iter().zip(&tensor.channel) {
                    for entry in entries(table, curve, index.spans[channel], index.bits) {
                        include(&mut reach[channel], entry);
                    }
                }
            }
            _ => {}
        }
        reach.into_iter().map(|span| if span == NOTHING { [0.0; 2] } else { span }).collect()
    }

    fn middles_and_radii(&self, sum: &Sum, earlier: &[Coding]) -> (Vec<f32>, Vec<f32>) {
        let (mut middles, mut radii) = (sum.bias.clone(), vec![0.0; sum.bias.len()]);
        for term in &sum.terms {
            let channels = self.graph.tensors[term.source].channel.iter();
            let spans = channels.map(|&channel| earlier[term.source].spans[channel]);
            let (middle, radius): (Vec<_>, Vec<_>) =
                spans.map(|it| (it[0].midpoint(it[1]) as f32, (length(it) / 2.0) as f32)).unzip();
            let sizes: Vec<f32> = term.weights.iter().map(|weight| weight.abs()).collect();
            term.add_to(&mut middles, &term.weights, &middle);
            term.add_to(&mut radii, &sizes, &radius);
        }
        (middles, radii)
    }

    /// The best span for each channel of a sum or a lookup, were the accumulator no object.
    pub fn best_spans(&self, id: TensorId, reach: &[Span], bits: u32) -> Vec<Span> {
        if let Some(Coding { spans, .. }) = self.graph.snapped_coding(id) {
            return spans;
        }
        let (tensor, lookup) = (&self.graph.tensors[id], self.graph.lookup_of(id));
        // A divisor is guarded wherever its codes end, flat or not.
        let by_channel = lookup.filter(|(it, result)| {
            it.tables.len() == tensor.channels && result.is_periodic() && !self.graph.is_divisor(id)
        });
        let best = |(channel, (&cover, &reach)): (usize, (&Span, &Span))| {
            let limits = self.graph.limits(id, channel);
            let possible = clipped(reach, limits);
            let (middle, room) = (cover[0].midpoint(cover[1]), IF_CONSTANT * length(reach));
            let mut span = match self.graph.lookup(id) {
                Some(_) => reach,
                // An index stays where its curve is known to be tame.
                _ if lookup.is_some() && length(cover) > 0.0 => clipped(cover, possible),
                _ => clipped([cover[0].min(middle - room), cover[1].max(middle + room)], possible),
            };
            let near = TO_LIMIT * length(span);
            // A positive divisor only gets tamer as it grows.
            let is_tame = |end| {
                lookup.is_none() || (end == 1 && limits[0] > 0.0 && self.graph.is_divisor(id))
            };
            for end in (0..2).filter(|&end| self.is_guarded && is_tame(end)) {
                if (limits[end] - span[end]).abs() <= near {
                    span[end] = possible[end];
                }
            }
            if let Some((Lookup { curve, tables, .. }, _)) = by_channel {
                // An index that goes on to where its curve is flat needs no guard.
                let more = length(span) / 2.0;
                let wide = clipped([span[0] - more, span[1] + more], possible);
                let function = |x: f64| f64::from(tables[channel].at(curve, x as f32));
                let flat = unsaturated(function, wide, bits);
                for end in (0..2).filter(|&end| flat[end] != wide[end]) {
                    // A curve that dips can pass for flat, and its guard would then refuse ordinary rows.
                    let is_cut = (span[end] - flat[end]) * OUTWARDS[end] > 0.0;
                    if !is_cut || is_flat(function, flat, [flat[end], possible[end]], bits) {
                        span[end] = flat[end];
                    }
                }
                span[1] = span[1].max(span[0]);
            }
            let is_plain = lookup.is_none() && limits != UNLIMITED;
            let least = if is_plain { IF_DEAD * length(clipped(cover, reach)) } else { 0.0 };
            let span = stretched(span, least.max(span[0].abs() / 4096.0).max(1e-20), limits);
            self.graph.around_origin(id, span)
        };
        self.covers[id].iter().zip(reach).enumerate().map(best).collect()
    }

    /// `widths`, with more headroom if the `earlier` codes reach farther than was planned for.
    /// Otherwise one coarsened layer would coarsen the next still more, and so on.
    pub fn with_needed_headroom(&self, id: TensorId, widths: Widths, earlier: &[Coding]) -> Widths {
        if let Some(product) = self.graph.product_at(id) {
            return Widths { headroom: self.spare_bits(id, product, earlier), ..widths };
        }
        if !self.graph.is_hidden_sum(id) || self.graph.signs(id).is_some() {
            return widths;
        }
        let widths = Widths { bits: self.graph.snap(id).map_or(widths.bits, Snap::bits), ..widths };
        let reach = self.reach(id, earlier);
        let needed =
            needed_headroom(&self.best_spans(id, &reach, widths.bits), &reach, widths.bits);
        Widths { headroom: widths.headroom.max(needed.saturating_sub(widths.squeeze)), ..widths }
    }

    /// Whether a row stays within the covers.
    pub fn is_covered(&self, trace: &Trace) -> bool {
        self.graph.tensors.iter().enumerate().all(|(id, tensor)| {
            let is_hidden_sum = self.graph.is_hidden_sum(id) && self.graph.snap(id).is_none();
            let is_clamped = is_hidden_sum || self.graph.product_at(id).is_some();
            trace.values[id].iter().zip(&tensor.channel).all(|(&value, &channel)| {
                let [low, high] = clipped(self.covers[id][channel], self.graph.limits(id, channel));
                value.is_finite() && (!is_clamped || (low as f32..=high as f32).contains(&value))
            })
        })
    }

    /// For each channel of a sum, the ends at which saturating would change the network's answer.
    pub fn guards(&self, id: TensorId, coding: &Coding, earlier: &[Coding]) -> Vec<Guard> {
        let (tensor, reach) = (&self.graph.tensors[id], self.reach(id, earlier));
        let possible = |channel: usize| clipped(reach[channel], self.graph.limits(id, channel));
        let is_open = |channel: usize, end: usize| {
            let beyond = (possible(channel)[end] - coding.spans[channel][end]) * OUTWARDS[end];
            self.is_guarded && beyond > coding.step(channel) / 4.0
        };
        let mut ends: Vec<_> =
            (0..tensor.channels).map(|channel| [0, 1].map(|end| is_open(channel, end))).collect();
        // Beyond a pole a curve is undefined, and might pass for flat.
        if let Some((Lookup { curve, tables, .. }, result)) = self.graph.lookup_of(id)
            && !self.graph.is_divisor(id)
        {
            let open = std::mem::replace(&mut ends, vec![[false; 2]; tensor.channels]);
            // Tables repeat only where each has one channel.
            for (&table, &channel) in tables.iter().zip(&result.channel) {
                let (span, far) = (coding.spans[channel], possible(channel));
                let function = |x: f64| f64::from(table.at(curve, x as f32));
                for end in (0..2).filter(|&end| open[channel][end]) {
                    ends[channel][end] |=
                        !is_flat(function, span, [span[end], far[end]], coding.bits);
                }
            }
        }
        ends.into_iter().map(|[below, above]| Guard { below, above }).collect()
    }

    /// The coding of a tensor that is no head, by its stage.
    pub fn coding(&self, id: TensorId, stage: &Stage, bits: u32, earlier: &[Coding]) -> Coding {
        if let Stage::Product(product) = stage {
            return Coding { bits, spans: self.product_spans(id, product, earlier) };
        }
        if let Some(coding) = self.graph.snapped_coding(id) {
            return coding;
        }
        let spans = match self.graph.operation(id) {
            _ if self.graph.code_bits(id).is_some() => {
                vec![[0.0, largest_code(bits).into()]; self.graph.tensors[id].channels]
            }
            Some(Operation::MaxPool { input, .. }) => earlier[*input].spans.clone(),
            Some(Operation::SumPool { input: source, windows }) => {
                let shift = earlier[*source].bits + index_bits(windows.size) - bits;
                self.pooled_spans(id, *source, windows, shift, bits, &earlier[*source])
            }
            _ => {
                let reach = self.reach(id, earlier);
                let mut spans = self.best_spans(id, &reach, bits);
                if let Some(Linear {
                    accumulator_bits, finish: Finish::Clamp { shift, .. }, ..
                }) = stage.linear()
                {
                    let headroom = accumulator_bits - 1 - shift - bits;
                    for (channel, span) in spans.iter_mut().enumerate() {
                        let limits = self.graph.limits(id, channel);
                        let coarse = with_headroom(*span, reach[channel], headroom, bits, limits);
                        *span = self.graph.recentred(id, coarse);
                    }
                }
                spans
            }
        };
        Coding { bits, spans }
    }

    fn pooled_spans(
        &self,
        id: TensorId,
        source: TensorId,
        windows: &Windows,
        shift: u32,
        bits: u32,
        coding: &Coding,
    ) -> Vec<Span> {
        let (tensor, source) = (&self.graph.tensors[id], &self.graph.tensors[source]);
        let merged = f64::from(shift).exp2();
        let mut spans = vec![NOTHING; tensor.channels];
        for (window, &channel) in members(windows).zip(&tensor.channel) {
            let own = source.channel[window.clone().next().expect("a window has a member")];
            // A code stands for the middle of the sums that share it.
            let step = coding.step(own);
            let low = window.count() as f64 * coding.spans[own][0] + step * (merged - 1.0) / 2.0;
            spans[channel] = [low, low + step * merged * f64::from(largest_code(bits))];
        }
        spans
    }
}

impl HeadScale {
    /// Whatever the card shows of it is a power of two or a small multiple of one.
    pub fn new(kind: Kind, reach: Span, accumulator_bits: u32) -> Self {
        let power_above = |size: f64| libm::log2(size.max(1e-20)).ceil().exp2();
        let low = match kind {
            Kind::Largest | Kind::Sign | Kind::Softmax => 0.0,
            Kind::Sigmoid | Kind::Logit => -LAST_LOGIT,
            Kind::Value | Kind::Scores | Kind::Margin => {
                let coarse = power_above(length(reach).max(reach[0].abs() / 4096.0)) / 4.0;
                (reach[0] / coarse - 0.25).floor() * coarse
            }
        };
        let farthest = (reach[1] - low).max(low - reach[0]).max(1e-20);
        let unit = |farthest: f64| SLACK * farthest / f64::from(accumulator_bits - 1).exp2();
        let finish = kind.finish(accumulator_bits);
        let logits = |span: f64| {
            let unit = power_above(unit(farthest.max(span)));
            let step = unit.max(LOGIT_STEP);
            (unit, libm::log2(step / unit) as u32, (libm::log2(span / step) as u32).max(1))
        };
        let (unit, finish) = match kind {
            Kind::Largest | Kind::Sign => (SLACK * SLACK * unit(farthest), finish),
            Kind::Value | Kind::Scores | Kind::Margin => (power_above(unit(farthest)), finish),
            Kind::Softmax => {
                let (unit, shift, bits) = logits(LAST_LOGIT);
                (unit, Finish::Gaps { sets: 1, shift, bits })
            }
            Kind::Sigmoid | Kind::Logit => {
                let (unit, shift, bits) = logits(2.0 * LAST_LOGIT);
                (unit, Finish::Clamp { shift, bits })
            }
        };
        Self { low, unit, finish }
    }
}
