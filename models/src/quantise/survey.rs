//! Runs the rows forwards, to learn which values each channel's codes must cover.
//!
//! A value beyond those puts its row out of range, so they reach well past what was seen.

use rayon::prelude::*;

use super::Error;
use super::progress::Progress;
use super::sample::{self, Role, Sample, in_parts};
use super::span::{NOTHING, OUTWARDS, Span, clipped, include, length};
use super::staged::{Staged, Tensor};
use crate::float::fused::Lookup;
use crate::float::numbers::add;
use crate::float::{Curve, Trace};

/// However few the rows, a channel is taken to have gone this many deviations from its mean.
const DEVIATIONS: f64 = 3.0;
/// Codes reach this many times as far as one row's record could be expected to be beaten by.
const SAFETY: f64 = 1.5;
const WIDEST_LEAP: f64 = 2.5;
/// They reach this many times as far as the near strays went, unless that is excessive.
const PAST_STRAYS: f64 = 1.25;
const WIDEST_STRAY: f64 = 16.0;
/// Fewer rows than this may lack whole kinds of rows, and get more room.
const ENOUGH_ROWS: f64 = 100.0;
/// A channel's cover is at least this share of its tensor's median one.
const IF_QUIET: f64 = 0.25;
/// A reciprocal magnifies errors as it gets steeper, so it may get only so many times steeper.
const STEEPER: f32 = 8.0;
/// A network of fewer tensors is not worth sharing out.
const TENSORS_AT_ONCE: usize = 8;
/// With fewer bits than this, every code is needed for typical values, and the rest are clipped.
pub const GUARDED_BITS: u32 = 8;

/// How much room is left for values beyond those seen.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    /// So many times the usual.
    Times(f64),
    /// Hardly any, and none for strays.
    Tight,
    /// What codes of so many bits, under [`GUARDED_BITS`], can afford.
    Narrow(u32),
}

pub struct Survey {
    real_rows: usize,
    channels: Vec<Vec<Channel>>,
    /// For each tensor and value, over the tuning rows.
    pub means: Vec<Vec<f32>>,
    /// For each row and head.
    pub scores: Vec<Vec<Vec<f32>>>,
}

/// One channel's values before clipping.
#[derive(Clone, Copy)]
struct Channel {
    /// The count, the sum and the sum of squares.
    moments: [f64; 3],
    seen: Span,
    /// The same without the row that went farthest, at either end.
    runners_up: Span,
    strays: Span,
}

impl Channel {
    const UNSEEN: Self =
        Self { moments: [0.0; 3], seen: NOTHING, runners_up: NOTHING, strays: NOTHING };

    /// Each channel of one row's `values`.
    fn of_row(tensor: &Tensor, values: &[f32]) -> Vec<Self> {
        let mut channels = vec![Self::UNSEEN; tensor.channels];
        for (&value, &channel) in values.iter().zip(&tensor.channel) {
            let (value, Self { moments: [count, sum, squares], seen: [low, high], .. }) =
                (f64::from(value), &mut channels[channel]);
            (*count, *sum, *squares) = (*count + 1.0, *sum + value, *squares + value * value);
            *low = if value < *low { value } else { *low };
            *high = if value > *high { value } else { *high };
        }
        for channel in channels.iter_mut().filter(|it| it.moments[2].is_nan()) {
            include(&mut channel.seen, f64::NAN);
        }
        channels
    }

    /// Takes in other rows.
    fn merge(&mut self, other: &Self) {
        let hull = |a: Span, b: Span| [a[0].min(b[0]), a[1].max(b[1])];
        let beaten = [self.seen[0].max(other.seen[0]), self.seen[1].min(other.seen[1])];
        *self = Self {
            moments: [0, 1, 2].map(|power| self.moments[power] + other.moments[power]),
            seen: hull(self.seen, other.seen),
            runners_up: hull(hull(self.runners_up, other.runners_up), beaten),
            strays: hull(self.strays, other.strays),
        };
    }

    fn mean(&self) -> f64 {
        self.moments[1] / self.moments[0]
    }

    fn deviation(&self) -> f64 {
        (self.moments[2] / self.moments[0] - self.mean().powi(2)).max(0.0).sqrt()
    }

    /// How far an end of `span` is from the mean.
    fn distance(&self, span: Span, end: usize) -> f64 {
        ((span[end] - self.mean()) * OUTWARDS[end]).max(DEVIATIONS * self.deviation())
    }

    /// How many times as far the farthest row went as the next, where no limit hides that.
    fn leap(&self, limits: Span) -> f64 {
        let open = (0..2).filter(|&end| (limits[end] - self.seen[end]) * OUTWARDS[end] > 0.0);
        let leap = |end| self.distance(self.seen, end) / self.distance(self.runners_up, end);
        open.map(leap).fold(1.0, f64::max)
    }

    fn cover(&self, leap: f64, room: Room) -> Span {
        if self.seen == NOTHING {
            return [0.0; 2];
        }
        [0, 1].map(|end| {
            let seen = self.distance(self.seen, end);
            let strays = (PAST_STRAYS * self.distance(self.strays, end)).min(WIDEST_STRAY * seen);
            let usual = (SAFETY * leap * seen).max(strays);
            let distance = match room {
                Room::Times(times) => times * usual,
                Room::Tight => leap.clamp(1.125, SAFETY) * seen,
                // Half of each further bit goes to headroom, and half to precision.
                Room::Narrow(bits) => (usual / f64::from(GUARDED_BITS - bits).exp2().sqrt())
                    .max(seen.min(f64::from(bits) * self.deviation())),
            };
            self.mean() + OUTWARDS[end] * distance
        })
    }
}

impl Survey {
    pub fn of(
        graph: &Staged,
        Sample { rows, .. }: &Sample,
        progress: &Progress,
    ) -> Result<Self, Error> {
        progress.begin("finding ranges", rows.len());
        let share = 1.0 / sample::count(rows, Role::Tuning) as f32;
        let real_rows = rows.iter().filter(|row| !row.role.is_stray()).count();
        let part = |places: std::ops::Range<usize>| {
            let channels = graph.tensors.iter().map(|it| vec![Channel::UNSEEN; it.channels]);
            let mut survey = Self {
                real_rows,
                channels: channels.collect(),
                means: graph.zeros(),
                scores: Vec::new(),
            };
            for row in &rows[places] {
                survey.observe(graph, &graph.network.trace(&row.values), row.role, share);
                progress.advance(1);
            }
            survey
        };
        let parts = in_parts(rows.len(), part);
        let survey = parts.into_iter().reduce(Self::merge).expect("there are rows");
        let is_finite = |channel: &Channel| channel.moments[2].is_finite();
        let broken = survey.channels.iter().position(|it| !it.iter().all(is_finite));
        broken.map_or(Ok(survey), |tensor| Err(Error::NotFinite(graph.layer(tensor))))
    }

    fn observe(&mut self, graph: &Staged, trace: &Trace, role: Role, share: f32) {
        self.scores.push(graph.heads.iter().map(|&head| trace.values[head].clone()).collect());
        if role == Role::Far {
            return;
        }
        let tensors = self.channels.par_iter_mut().zip(&mut self.means).enumerate();
        tensors.with_min_len(TENSORS_AT_ONCE).for_each(|(id, (channels, means))| {
            let own = Channel::of_row(&graph.tensors[id], trace.unclipped(id));
            for (all, own) in channels.iter_mut().zip(own) {
                let stray = Channel { strays: own.seen, ..Channel::UNSEEN };
                all.merge(if role == Role::Near { &stray } else { &own });
            }
            if role == Role::Tuning {
                add(means, trace.values[id].iter().map(|value| share * value));
            }
        });
    }

    fn merge(mut self, other: Self) -> Self {
        let channels = self.channels.iter_mut().flatten().zip(other.channels.iter().flatten());
        channels.for_each(|(own, other)| own.merge(other));
        self.means.iter_mut().zip(&other.means).for_each(|(own, other)| add(own, other));
        self.scores.extend(other.scores);
        self
    }

    /// That of a channel's values before clipping.
    pub fn deviation(&self, tensor: usize, channel: usize) -> f64 {
        self.channels[tensor][channel].deviation()
    }

    /// For each tensor and channel, the values to be covered, before clipping.
    pub fn covers(&self, graph: &Staged, room: Room) -> Vec<Vec<Span>> {
        let doubt = (ENOUGH_ROWS / self.real_rows as f64).sqrt().max(1.0);
        let of_tensor = |(id, channels): (usize, &Vec<Channel>)| {
            let tensor = &graph.tensors[id];
            let leaps = channels.iter().enumerate().map(|(it, own)| own.leap(graph.limits(id, it)));
            let leap = leaps.fold(1.0, f64::max).min(WIDEST_LEAP) * doubt;
            let room = match room {
                // A table doubles with its index's room.
                Room::Times(times) if graph.lookup_of(id).is_some() => Room::Times(times.sqrt()),
                _ => room,
            };
            let mut covers: Vec<_> = channels.iter().map(|it| it.cover(leap, room)).collect();
            // Only feature maps are known to have channels of like size.
            if matches!(room, Room::Times(_)) && tensor.values() > tensor.channels {
                widen_quiet(&mut covers);
            }
            covers
        };
        let mut covers: Vec<Vec<Span>> = self.channels.iter().enumerate().map(of_tensor).collect();
        (0..covers.len()).for_each(|lookup| self.rein_in(graph, lookup, &mut covers));
        covers
    }

    /// Ends the index of a formula where that explodes or is undefined, since a table's codes
    /// cover all of its entries.
    fn rein_in(&self, graph: &Staged, lookup: usize, covers: &mut [Vec<Span>]) {
        let Some(Lookup { source, curve: curve @ Curve::Formula(_), tables }) =
            graph.lookup(lookup)
        else {
            return;
        };
        let index = graph.origin(*source);
        for (table, &channel) in tables.iter().zip(&graph.tensors[lookup].channel) {
            let (limits, cover) = (graph.limits(index, channel), covers[index][channel]);
            let seen = clipped(clipped(self.channels[index][channel].seen, cover), limits);
            let at = |x: f64| f64::from(table.at(curve, x.clamp(limits[0], limits[1]) as f32));
            let steady = 2.0 * f64::from(table.scale.abs()) * length(cover);
            let most = length(covers[lookup][channel]).max(steady);
            let slope =
                |x: f64| table.pass_back(curve, x.clamp(limits[0], limits[1]) as f32, 1.0).abs();
            let steepest = STEEPER * slope(seen[0]).max(slope(seen[1]));
            let is_gentle = |x: f64| !graph.is_reciprocal(lookup) || slope(x) <= steepest;
            covers[index][channel] = [0, 1].map(|end| {
                let start = at(seen[end]);
                last_that_holds([seen[end], cover[end]], |x| {
                    (at(x) - start).abs() <= most && is_gentle(x)
                })
            });
        }
    }
}

/// Among thousands of channels some hardly stir in the rows seen, and wake for an ordinary new one.
fn widen_quiet(covers: &mut [Span]) {
    let mut lengths: Vec<f64> = covers.iter().copied().map(length).collect();
    lengths.sort_unstable_by(f64::total_cmp);
    let least = IF_QUIET * lengths[(lengths.len() - 1) / 2];
    for cover in covers {
        let more = (least - length(*cover)).max(0.0) / 2.0;
        *cover = [cover[0] - more, cover[1] + more];
    }
}

/// How far one can go from the first number towards the second before `holds` fails.
fn last_that_holds([from, to]: Span, holds: impl Fn(f64) -> bool) -> f64 {
    const STEPS: u32 = 64;
    let narrowed = |[from, to]: Span| {
        let at = |step: u32| from + (to - from) * f64::from(step) / f64::from(STEPS);
        (1..=STEPS).find(|&step| !holds(at(step))).map(|step| [at(step - 1), at(step)])
    };
    let finest = std::iter::successors(narrowed([from, to]), |&span| narrowed(span)).take(3).last();
    finest.map_or(to, |[good, _]| good)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_channel_gets_room_like_its_neighbours() {
        let mut covers = [[0.0, 8.0], [3.0, 3.0], [-50.0, 50.0]];
        widen_quiet(&mut covers);
        assert_eq!(covers, [[0.0, 8.0], [2.0, 4.0], [-50.0, 50.0]]);
    }
}
