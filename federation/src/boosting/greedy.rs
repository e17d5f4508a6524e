//! Growing trees from exact histograms.
//!
//! A tree needs a sum for each of its levels, but one sum can serve several trees. So each round
//! plants a tree, adds a level to all that are growing, and finishes the oldest. Every split is
//! chosen by the gradients of its own round, and every leaf's value by those of the tree's last.
//!
//! At first a split must stand out from chance. Once none does, weaker ones get a [`Trial`].

use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::ensemble::{self, Ensemble, GAP, Shape, Split, Tree};
use super::gradients::{self, Coding, Gradient, Measures};
use super::query::{Probe, Query, Reading};
use super::settings::Settings;
use crate::survey::FEW;

/// The default learning rate up to so many rows, and the highest for any number.
const GENTLE_RATE: f64 = 0.2;
const GENTLE_ROWS: f64 = 10_000.0;
const STEEPEST_RATE: f64 = 0.35;
/// XGBoost's lambda.
pub(super) const RIDGE: f64 = 3.0;
/// A level may split on so many tenths of a row's values.
const SAMPLED_TENTHS: usize = 7;
/// A trial ends after this many rounds without a lower loss.
const PATIENCE: u32 = 12;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Grove {
    /// The oldest first.
    saplings: Vec<Sapling>,
    /// For each score.
    planted: usize,
    stage: Stage,
}

#[derive(Serialize, Deserialize)]
struct Sapling {
    score: usize,
    shape: Shape,
    /// The leaves that were heavy enough to split, when they were last weighed.
    open: Vec<usize>,
}

#[derive(Default, Serialize, Deserialize)]
enum Stage {
    #[default]
    Strict,
    /// It has no figures until its first sum.
    Trial(Option<Trial>),
}

/// Trees that any gain may split, grown without some of the rows, and kept if those fare better.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Trial {
    lowest_loss: f64,
    rounds_since: u32,
    /// The loss that trees must beat to be kept, and how many have.
    bar: f64,
    kept: usize,
}

/// A leaf's best split so far.
#[derive(Clone, Copy)]
struct Choice {
    gain: f64,
    split: Split,
    sides: [Gradient; 2],
}

/// With many rows, it is the number of trees that limits the fit, and not noise.
pub(super) fn learning_rate(rows: f64) -> f64 {
    (GENTLE_RATE * (rows / GENTLE_ROWS).sqrt().sqrt()).clamp(GENTLE_RATE, STEEPEST_RATE)
}

/// A row's curvature is at most a quarter, or 1 for a number, so this takes [`FEW`] rows at least.
fn least_weight(settings: &Settings) -> f64 {
    FEW as f64 * if settings.classes == 0 { 1.0 } else { 0.25 }
}

impl Grove {
    pub fn new(settings: &Settings) -> Self {
        let mut grove = Self::default();
        grove.plant(settings);
        grove
    }

    fn plant(&mut self, settings: &Settings) {
        if self.planted < settings.trees {
            let sapling = |score| Sapling { score, shape: Shape::default(), open: vec![0] };
            self.saplings.extend((0..settings.scores).map(sapling));
            self.planted += 1;
        }
    }

    /// `None` once the ensemble is complete.
    pub fn query(&self, settings: &Settings, coding: Coding, round: u32) -> Option<Query> {
        let mut random = settings.random(round);
        let probe = |Sapling { score, shape, open }: &Sapling| {
            // Trees that grow together see the same gradients, and would otherwise grow alike.
            let others = self.saplings.iter().rev().filter(|other| other.score == *score);
            let roots = others.filter_map(|other| Some(other.shape.root()?.place));
            let barred = if shape.root().is_none() { settings.width / 3 } else { 0 };
            let barred: Vec<usize> = roots.take(barred).collect();
            let mut places: Vec<_> =
                (0..settings.width).filter(|it| !barred.contains(it)).collect();
            places.shuffle(&mut random);
            places.truncate(if open.is_empty() {
                0
            } else {
                (places.len() * SAMPLED_TENTHS).div_ceil(10)
            });
            places.sort_unstable();
            Probe { score: *score, shape: shape.clone(), open: open.clone(), places }
        };
        let probes: Vec<Probe> = self.saplings.iter().map(probe).collect();
        let holds_out = matches!(self.stage, Stage::Trial(_));
        (!probes.is_empty()).then_some(Query { coding, holds_out, probes })
    }

    pub fn absorb(
        &mut self,
        (settings, rate): (&Settings, f64),
        (query, measures, readings): (&Query, Measures, Vec<Reading>),
        ensemble: &mut Ensemble,
    ) {
        let least_gain = match &mut self.stage {
            Stage::Strict => settings.min_gain * measures.dispersion,
            Stage::Trial(trial) => {
                *trial = Some(Trial::after(*trial, measures, ensemble.trees.len()));
                0.0
            }
        };
        let (mut has_grown, least_weight) = (false, least_weight(settings));
        for ((sapling, probe), reading) in self.saplings.iter_mut().zip(&query.probes).zip(readings)
        {
            let choices = choose(probe, &reading, query.coding, [least_gain, least_weight]);
            let leaves = choices.iter().flat_map(|choice| choice.sides);
            let open = leaves.clone().enumerate().filter(|(_, it)| it.weight >= 2.0 * least_weight);
            sapling.open = open.map(|(leaf, _)| leaf).collect();
            sapling.shape.0.extend(choices.iter().map(|choice| choice.split));
            has_grown |= sapling.shape.root().is_some();
            if sapling.shape.depth() == settings.depth && sapling.shape.root().is_some() {
                let values = leaves.map(|it| ensemble::fixed(rate * it.step(RIDGE))).collect();
                ensemble.trees.push(Tree {
                    score: sapling.score,
                    shape: sapling.shape.clone(),
                    values,
                });
            }
        }
        self.saplings.retain(|sapling| sapling.shape.depth() < settings.depth);
        self.plant(settings);
        match self.stage {
            Stage::Strict if !has_grown => self.stage = Stage::Trial(None),
            Stage::Trial(Some(it)) if it.rounds_since >= PATIENCE || self.saplings.is_empty() => {
                ensemble.trees.truncate(it.kept);
                self.saplings.clear();
            }
            _ => {}
        }
    }
}

impl Trial {
    /// Takes in the measures of the first so many `trees`.
    fn after(earlier: Option<Self>, measures: Measures, trees: usize) -> Self {
        let Measures { held_out_loss: loss, dispersion, .. } = measures;
        match earlier {
            // Luck alone lowers a loss by about that much.
            None => {
                Self { lowest_loss: loss, rounds_since: 0, bar: loss - dispersion, kept: trees }
            }
            Some(it) if loss < it.bar => {
                Self { lowest_loss: loss, rounds_since: 0, bar: loss, kept: trees }
            }
            Some(it) if loss < it.lowest_loss => Self { lowest_loss: loss, rounds_since: 0, ..it },
            Some(it) => Self { rounds_since: it.rounds_since + 1, ..it },
        }
    }
}

/// For each leaf, the split with the most gain, or none if that is not above the least.
fn choose(
    probe: &Probe,
    reading: &Reading,
    coding: Coding,
    [least_gain, least_weight]: [f64; 2],
) -> Vec<Choice> {
    let whole =
        |&all| Choice { gain: least_gain, split: Split::NONE, sides: [all, Gradient::default()] };
    let mut choices: Vec<Choice> = reading.leaves.iter().map(whole).collect();
    let merit = |side: Gradient| -side.slope * side.step(RIDGE);
    let decode = |word: u64| coding.decode(gradients::halves(word));
    for (&place, histograms) in probe.places.iter().zip(&reading.histograms) {
        let bins = histograms.chunks(histograms.len() / probe.open.len());
        for (&leaf, bins) in probe.open.iter().zip(bins) {
            let (all, best, gaps) =
                (reading.leaves[leaf], &mut choices[leaf], bins[usize::from(GAP)]);
            let unsplit = merit(all);
            let mut consider = |left: u64, last_left: u8, gap_goes_right: Option<bool>| {
                let sides @ [left, right] = [decode(left), all - decode(left)];
                let gain = merit(left) + merit(right) - unsplit;
                if gain > best.gain && left.weight.min(right.weight) >= least_weight {
                    // Where no row has a gap, a later one is most like the heavier side.
                    let gap_goes_right = gap_goes_right.unwrap_or(right.weight > left.weight);
                    *best =
                        Choice { gain, split: Split { place, last_left, gap_goes_right }, sides };
                }
            };
            let mut with_gaps = 0u64;
            for (&word, last_left) in
                bins[..bins.len() - 1].iter().zip(0..=u8::MAX).filter(|it| *it.0 != 0)
            {
                with_gaps = with_gaps.wrapping_add(word);
                consider(with_gaps, last_left, (gaps != 0).then_some(false));
                if gaps != 0 {
                    consider(with_gaps.wrapping_sub(gaps), last_left, Some(true));
                }
            }
        }
    }
    choices
}
