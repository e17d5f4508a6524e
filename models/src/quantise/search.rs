//! Finds the cheapest widths at which the scores stay within their tolerance.
//!
//! Errors and prices are estimated around the latest widths; the error is then measured on the
//! integer model.

use std::ops::RangeInclusive;

use rayon::prelude::*;
use tacita_plan::card::Range;
use tacita_plan::integer::{MAX_BITS, Plan, TensorId};

use super::blueprint::Blueprint;
use super::candidate::Candidate;
use super::coding::Coding;
use super::estimate::Estimate;
use super::menu::{Choice, Menu, Prices, WIDEST_CURVE_BITS};
use super::profile::{Profile, TensorProfile};
use super::rounding::Rounding;
use super::sample::Row;
use super::survey::GUARDED_BITS;
use super::tolerance::{Fit, Yardstick};
use super::vicinity::vicinity;
use super::widths::Widths;
use super::{Cost, Error, FIXED_BITS};

/// Up to this many bytes a query, more fidelity is worth more than fewer bytes.
const CHEAP: f64 = 120e3;
pub const START: Widths =
    Widths { bits: 8, precision: 8, headroom: 4, squeeze: 0, widest: MAX_BITS };
/// How often the estimates are renewed, and how many models are built and measured at most.
const ESTIMATES: usize = 3;
const TRIALS: usize = 5;
const TRIALS_IF_LARGE: usize = 2;
/// Close calls can ask more of a large network than any widths give. Its bytes are dear, so it stops
/// at this many times the least error, if that takes no more than this share of its tolerance.
const NEAR_ENOUGH_IF_LARGE: f64 = 1.5;
const COMFORTABLE: f64 = 0.5;
/// How far the sums of a large network are narrowed for the sake of lattice products.
const NARROWEST_LIMIT: u32 = 24;
/// More fixed bits are used only if they leave at most this share of the squared error. A smaller
/// gain could be undone by the luck of rounding.
const ESTIMATED_GAIN: f64 = 0.4;
const MEASURED_GAIN: f64 = 0.7;
/// A table is sent for each value, so only a few can afford more than the usual index.
const USUAL_INDEX_BITS: u32 = 12;
const FEW_LOOKUPS: usize = 1024;

pub struct Search<'a> {
    blueprint: &'a Blueprint,
    profile: &'a Profile,
    rows: &'a [Row],
    cost: Cost<'a>,
}

impl<'a> Search<'a> {
    /// Also teaches `blueprint` how to round, which uses up the patches of `profile`.
    pub fn new(
        blueprint: &'a mut Blueprint,
        profile: &'a mut Profile,
        rows: &'a [Row],
        cost: Cost<'a>,
    ) -> Result<Self, Error> {
        let widths = vec![START; blueprint.graph.tensors.len()];
        blueprint.plan(&widths).validate()?;
        blueprint.roundings = roundings(blueprint, profile, &codings(blueprint, &widths).1);
        Ok(Self { blueprint, profile, rows, cost })
    }

    /// A large network costs many times as much without lattice products, which no slope of a price
    /// shows. So if its sums are too noisy for them they are narrowed, as far as its tolerance allows.
    pub fn cheapest(
        &self,
        yardstick: &Yardstick,
        is_affordable: fn(&Plan) -> bool,
    ) -> Result<Candidate, Error> {
        let widest = self.cheapest_within(MAX_BITS, |_| true, yardstick)?;
        if !self.blueprint.graph.is_large() || is_affordable(&widest.plan) {
            return Ok(widest);
        }
        match self.cheapest_within(MAX_BITS - 1, is_affordable, yardstick) {
            Ok(it) if self.is_faithful(&it, yardstick) => Ok(it),
            Ok(_) | Err(Error::TooWide(_)) => Ok(widest),
            Err(error) => Err(error),
        }
    }

    /// With accumulators of at most `widest` bits, and fewer until a plan `is_allowed`.
    fn cheapest_within(
        &self,
        mut widest: u32,
        is_allowed: fn(&Plan) -> bool,
        yardstick: &Yardstick,
    ) -> Result<Candidate, Error> {
        let (is_large, goals) = (self.blueprint.graph.is_large(), &self.blueprint.goals);
        let trials = if is_large { TRIALS_IF_LARGE } else { TRIALS };
        let mut menu = self.first_menu(widest);
        for _ in 1..ESTIMATES {
            menu = self.menu(&menu.pick(1.0, CHEAP).0, |id| self.bits(id));
        }
        let floor = if is_large { NEAR_ENOUGH_IF_LARGE * menu.least_error(MAX_BITS) } else { 0.0 };
        let (mut target, mut bracket, mut tried) = (floor.max(1.0), [0.0, f64::MAX], Vec::new());
        let mut best: Option<((f64, u64), Candidate)> = None;
        while tried.len() < trials {
            let (widths, estimate) = menu.pick(target, CHEAP);
            if tried.contains(&widths) {
                break;
            }
            let passes = |plan: &Plan| widest == NARROWEST_LIMIT || is_allowed(plan);
            let candidate = passes(&self.blueprint.plan(&widths)).then(|| self.candidate(&widths));
            let Some(candidate) = candidate.transpose()?.filter(|it| passes(&it.plan)) else {
                widest -= 1;
                let narrower: Vec<_> = widths.iter().map(|&it| Widths { widest, ..it }).collect();
                menu = self.menu(&narrower, |id| self.bits(id));
                continue;
            };
            let error = yardstick.measure(goals, &candidate);
            let is_comfortable = |fit: &Fit| fit.error <= COMFORTABLE * fit.tolerance;
            let is_near_enough = floor.min(error) > 1.0
                && yardstick.fits(goals, &candidate).iter().all(is_comfortable);
            let cost = (self.cost)(&candidate.plan);
            let rank = (error.max(1.0), cost);
            if best.as_ref().is_none_or(|best| rank < best.0) {
                best = Some((rank, candidate));
            }
            if is_near_enough || (error <= 1.0 && (error > 0.8 || cost as f64 <= CHEAP)) {
                break;
            }
            // Estimates that passed and failed enclose the next.
            bracket[usize::from(error > 1.0)] = estimate;
            target = estimate * 0.9 / error;
            if !(bracket[0]..bracket[1]).contains(&target) {
                target = (bracket[0] * bracket[1]).sqrt();
            }
            tried.push(widths);
        }
        Ok(best.expect("there was a trial").1)
    }

    /// The finest model whose tensors have at most `bits` bits. If it misses its tolerance, also
    /// whether more bits would come closer.
    ///
    /// Past some width a tensor's bits only starve the weights that read it, so it stops there.
    pub fn finest(&self, bits: u32, yardstick: &Yardstick) -> Result<(Candidate, bool), Error> {
        let (menu, goals) = (self.first_menu(MAX_BITS), &self.blueprint.goals);
        let mut steps = vec![bits.min(GUARDED_BITS)];
        for more in steps[0] + 1..=*FIXED_BITS.end() {
            if menu.least_error(more) < ESTIMATED_GAIN * menu.least_error(steps[steps.len() - 1]) {
                steps.push(more);
            }
        }
        let build = |bits: u32| -> Result<_, Error> {
            let mut widths: Vec<_> = menu.finest(bits).map(|choice| choice.widths).collect();
            for _ in 1..ESTIMATES {
                let menu = self.menu(&widths, |id| widths[id].bits..=widths[id].bits);
                widths = menu.pick(0.0, 0.0).0;
            }
            let candidate = self.candidate(&widths)?;
            Ok((yardstick.measure(goals, &candidate), candidate))
        };
        let (usable, finer) = steps.split_at(steps.partition_point(|&step| step <= bits));
        let (mut error, mut best) = build(usable[usable.len() - 1])?;
        for &fewer in usable.iter().rev().skip(1) {
            let narrower = build(fewer)?;
            if error < MEASURED_GAIN * narrower.0 {
                break;
            }
            (error, best) = narrower;
        }
        let misses = !self.is_faithful(&best, yardstick);
        let more_help = match finer.first().filter(|_| misses) {
            Some(&more) => build(more)?.0 < MEASURED_GAIN * error,
            None => false,
        };
        Ok((best, more_help))
    }

    fn is_faithful(&self, candidate: &Candidate, yardstick: &Yardstick) -> bool {
        yardstick.fits(&self.blueprint.goals, candidate).iter().all(Fit::is_within_tolerance)
    }

    fn candidate(&self, widths: &[Widths]) -> Result<Candidate, Error> {
        let candidate = self.blueprint.candidate(widths, self.rows)?;
        candidate.plan.validate()?;
        Ok(candidate)
    }

    /// The widths that a tensor may have.
    fn bits(&self, id: TensorId) -> RangeInclusive<u32> {
        let Blueprint { graph, input_bits, .. } = self.blueprint;
        if let Some(bits) = if id == 0 { *input_bits } else { graph.snap(id).map(|it| it.bits()) } {
            return bits..=bits;
        }
        let most = match self.blueprint.graph.lookup_of(id) {
            _ if id == 0 && self.blueprint.ranges == [Range::BYTE] => u8::BITS,
            Some((_, result)) if result.values() > FEW_LOOKUPS => USUAL_INDEX_BITS,
            Some(_) => WIDEST_CURVE_BITS,
            None => *FIXED_BITS.end(),
        };
        let least = if id == 0 { self.blueprint.graph.least_input_bits() } else { 0 };
        least.max(*FIXED_BITS.start())..=most
    }

    fn first_menu(&self, widest: u32) -> Menu {
        let start = vec![Widths { widest, ..START }; self.blueprint.graph.tensors.len()];
        self.menu(&start, |id| self.bits(id))
    }

    fn menu(
        &self,
        latest: &[Widths],
        bits: impl Fn(TensorId) -> RangeInclusive<u32> + Sync,
    ) -> Menu {
        self.blueprint.progress.begin("comparing widths", latest.len());
        let (latest, codings) = codings(self.blueprint, latest);
        let estimate = Estimate::new(self.blueprint, self.profile, codings, latest[0].widest);
        let graph = &self.blueprint.graph;
        let cost = (self.cost)(&self.blueprint.plan(&latest)) as f64;
        let is_large = graph.is_large();
        let choices = |id: usize| {
            let cost_with = |own: Widths| {
                let mut widths = latest.clone();
                widths[id] = own;
                let plan = self.blueprint.plan(&widths);
                (self.cost)(&if is_large { vicinity(plan, id) } else { plan }) as f64
            };
            let cost = if is_large { cost_with(latest[id]) } else { cost };
            let price_of = |own: Widths| cost_with(own) - cost;
            let errors = estimate.errors(id, latest[id], bits(id));
            let prices = Prices::new(latest[id], &errors, graph.lookup_of(id).is_some(), price_of);
            self.blueprint.progress.advance(1);
            let choice = |(widths, error)| Choice { widths, error, price: prices.of(widths) };
            errors.into_iter().map(choice).collect()
        };
        Menu { choices: (0..latest.len()).into_par_iter().map(choices).collect(), cost }
    }
}

/// What `widths` become once they have the headroom that they need, and the codings they aim for.
fn codings(blueprint: &Blueprint, widths: &[Widths]) -> (Vec<Widths>, Vec<Coding>) {
    let Blueprint { graph, goals, .. } = blueprint;
    let mut shapes = vec![blueprint.input(widths[0].bits)];
    let (mut widths, mut codings) = (widths.to_vec(), vec![blueprint.input_coding(widths[0].bits)]);
    for (id, own) in widths.iter_mut().enumerate().skip(1) {
        *own = blueprint.with_needed_headroom(id, *own, &codings);
        let stage = blueprint.stage(id, *own, &shapes);
        if graph.is_hidden_sum(id) && graph.signs(id).is_none() {
            *own = own.as_fitted(graph.input_bits(id, &shapes));
        }
        let shape = stage.shape(&shapes);
        codings.push(match graph.goal(id, goals) {
            Some(_) => Coding { bits: shape.bits, spans: Vec::new() },
            None => blueprint.coding(id, &stage, shape.bits, &codings),
        });
        shapes.push(shape);
    }
    (widths, codings)
}

fn roundings(
    blueprint: &Blueprint,
    profile: &mut Profile,
    codings: &[Coding],
) -> Vec<Vec<Vec<Rounding>>> {
    blueprint.progress.begin("learning to round", codings.len());
    let of_tensor = |(id, own): (usize, &mut TensorProfile)| {
        let terms = blueprint.graph.terms(id).iter().zip(&mut own.terms);
        let of_terms = terms.map(|(term, profile)| {
            let (steps, patches) =
                (blueprint.input_steps(term, codings), std::mem::take(&mut profile.patches));
            let groups = patches.iter().zip(steps.chunks(term.geometry.fan_in()));
            groups.map(|(all, steps)| Rounding::learn(all, profile.real_patches, steps)).collect()
        });
        let roundings = of_terms.collect();
        blueprint.progress.advance(1);
        roundings
    };
    profile.tensors.par_iter_mut().enumerate().map(of_tensor).collect()
}
