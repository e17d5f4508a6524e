//! Each row's slope and curvature as whole numbers (Shi et al. 2022, "Quantized training of gradient
//! boosting decision trees"), and what their sums stand for.
//!
//! A slope is scaled to within ±1, and a curvature to at most a half. They share one word, so that a
//! histogram takes one addition for each row, and eight bytes for each bin.

use std::ops::{Add, Sub};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tacita_models::training::{Label, losses};

use super::binned::{BLOCK_ROWS, Binned};
use super::ensemble::{ONE, Scale};
use crate::Targets;

/// How 1 is written in a gradient, at most, and always under an epsilon.
pub(super) const FULL_UNIT: u32 = 1 << 20;
/// How 1 is written in the [`Measures`].
const MEASURE_UNIT: f64 = (1 << 30) as f64;
/// One in so many rows can be held out.
const HELD_OUT: u32 = 6;
/// 2⁶⁴ over the golden ratio, which stirs the bits of whatever it multiplies.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// How gradients are written.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Coding {
    /// How 1 is written. It is even, so that a half is exact.
    pub unit: u32,
    /// A number's error is clipped to this many deviations. `None` for classes.
    pub reach: Option<f64>,
}

/// The first and the second derivative of some rows' losses in one score.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Gradient {
    pub slope: f64,
    pub weight: f64,
}

/// Sums over all rows.
#[derive(Clone, Copy)]
pub(super) struct Measures {
    pub loss: f64,
    /// The part of it that is of held-out rows.
    pub held_out_loss: f64,
    /// Pearson's: squared slopes over curvatures. A split of pure noise gains about this much.
    pub dispersion: f64,
}

/// What a site knows of its rows' outcomes.
pub(super) struct Outcomes<'a> {
    pub targets: &'a Targets,
    pub scale: Scale,
    /// See [`draws`].
    pub draws: &'a [u64],
}

/// The most that a row moves the sums over the leaves of one tree for each score.
pub(super) fn sensitivity(scores: usize) -> f64 {
    // Chances are within √2 of a class, and the squares of 2p(1 - p) add up to at most 16/27.
    let squared: f64 = if scores == 1 { 1.0 + 0.25 } else { 2.0 + 16.0 / 27.0 };
    // The margins are for chances that add up to a little over 1, and for rounding.
    1.001 * squared.sqrt() * f64::from(FULL_UNIT) + (2.0 * scores as f64).sqrt()
}

/// A hash of each row's bins and outcome. It stands in for chance, and is the same at any site.
pub(super) fn draws(binned: &Binned, width: usize, outcomes: &[f32], seed: u64) -> Vec<u64> {
    let mut draws: Vec<u64> = outcomes.iter().map(|it| stir(seed, it.to_bits().into())).collect();
    for place in 0..width {
        let bins = binned.column(place);
        draws.iter_mut().zip(bins).for_each(|(draw, &bin)| *draw = stir(*draw, bin.into()));
    }
    draws
}

fn stir(state: u64, more: u64) -> u64 {
    let product = (state ^ more).wrapping_add(GOLDEN).wrapping_mul(GOLDEN);
    product ^ product >> 32
}

/// A word's slope and curvature.
pub(super) fn halves(word: u64) -> [i64; 2] {
    [word.cast_signed() >> 32, i64::from(word as u32)]
}

impl Coding {
    /// The finest with which the sum over so many rows stays within half a word.
    pub fn unit_for(rows: f64) -> u32 {
        ((f64::from(i32::MAX) / rows) as u32).min(FULL_UNIT) & !1
    }

    pub fn is_valid(self) -> bool {
        self.unit <= FULL_UNIT && self.reach.is_none_or(|reach| (1.0..1e15).contains(&reach))
    }

    /// What 1 stands for in a slope, and in a curvature.
    fn factors(self) -> [f64; 2] {
        self.reach.map_or([1.0, 0.5], |reach| [reach, 2.0])
    }

    pub fn decode(self, [slope, weight]: [i64; 2]) -> Gradient {
        let [per_slope, per_weight] = self.factors().map(|factor| factor / f64::from(self.unit));
        Gradient { slope: slope as f64 * per_slope, weight: weight as f64 * per_weight }
    }

    /// The deviation of a slope whose word has noise of this deviation.
    pub fn slope_noise(self, noise: f64) -> f64 {
        noise * self.factors()[0] / f64::from(self.unit)
    }

    /// Row after row, a word for each score; and the words of the [`Measures`]. Rounding is by
    /// chance, so that it has no bias. With `holds_out`, some rows' words are 0.
    pub fn encode(
        self,
        scores: &[i32],
        outcomes: &Outcomes,
        step: u32,
        holds_out: bool,
    ) -> (Vec<u64>, [u64; Measures::WORDS]) {
        let (width, unit) =
            (scores.len().checked_div(outcomes.draws.len()).unwrap_or(1), f64::from(self.unit));
        let [per_slope, per_weight] = self.factors().map(f64::recip);
        let of_block = |(block, (words, scores)): (usize, (&mut [u64], &[i32]))| {
            let (first, mut sums) = (block * BLOCK_ROWS, [0u64; Measures::WORDS]);
            let (gradients, losses) = outcomes.gradients(first, scores, width);
            let rows = words.chunks_exact_mut(width).zip(gradients.chunks_exact(width));
            for ((words, gradients), (loss, &draw)) in
                rows.zip(losses.iter().zip(&outcomes.draws[first..]))
            {
                let is_held_out = holds_out & (draw as u32).is_multiple_of(HELD_OUT);
                let chance = (stir(draw, step.into()) >> 40) as f64 / f64::from(1 << 24);
                let whole = |part: f64| (part * unit + chance) as i64;
                let [mut squares, mut weights] = [0.0; 2];
                for (word, Gradient { slope, weight }) in words.iter_mut().zip(gradients) {
                    let high =
                        whole((slope * per_slope).clamp(-1.0, 1.0) + 1.0) - i64::from(self.unit);
                    let both = (high << 32) + whole((weight * per_weight).min(0.5));
                    *word = both.cast_unsigned() * u64::from(!is_held_out);
                    (squares, weights) = (squares + slope * slope, weights + weight);
                }
                let measures = [*loss, loss * f64::from(is_held_out), squares, weights];
                for (sum, measure) in sums.iter_mut().zip(measures) {
                    *sum = sum.wrapping_add(((measure * MEASURE_UNIT) as i64).cast_unsigned());
                }
            }
            sums
        };
        let (mut words, size) = (vec![0; scores.len()], BLOCK_ROWS * width);
        let blocks = words.par_chunks_mut(size).zip(scores.par_chunks(size)).enumerate();
        let add = |a: [u64; Measures::WORDS], b: [u64; Measures::WORDS]| {
            std::array::from_fn(|place| a[place].wrapping_add(b[place]))
        };
        let measures = blocks.map(of_block).reduce(Default::default, add);
        (words, measures)
    }
}

impl Outcomes<'_> {
    /// For the rows from `first` on that have these scores: each score's gradient, and each row's loss.
    fn gradients(&self, first: usize, scores: &[i32], width: usize) -> (Vec<Gradient>, Vec<f64>) {
        let rows = first..first + scores.len() / width;
        let number = |&target: &f32| Label::Number(self.scale.standardise(target) as f32);
        let labels: Vec<Label> = match self.targets {
            Targets::Classes(labels) => labels[rows].iter().copied().map(Label::Class).collect(),
            Targets::Numbers(targets) => targets[rows].iter().map(number).collect(),
            _ => unreachable!("the rows have been checked against the job"),
        };
        let mut slopes: Vec<f32> = scores.iter().map(|&it| (f64::from(it) / ONE) as f32).collect();
        let losses = losses(&mut slopes, &labels).into_iter().map(f64::from).collect();
        let are_classes = matches!(self.targets, Targets::Classes(_));
        let gradient = |slope: f64| Gradient {
            slope,
            weight: if are_classes { slope.abs() * (1.0 - slope.abs()) } else { 1.0 },
        };
        (slopes.into_iter().map(f64::from).map(gradient).collect(), losses)
    }
}

impl Measures {
    pub const WORDS: usize = 4;

    pub fn decode(words: [u64; Self::WORDS]) -> Self {
        let [loss, held_out_loss, squares, weights] = words.map(|word| word as f64 / MEASURE_UNIT);
        Self { loss, held_out_loss, dispersion: squares / weights.max(1e-9) }
    }
}

impl Gradient {
    /// Newton's step, drawn towards 0 as by `ridge` more weight without a slope.
    pub fn step(self, ridge: f64) -> f64 {
        -self.slope / (self.weight.max(0.0) + ridge)
    }
}

impl Add for Gradient {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { slope: self.slope + other.slope, weight: self.weight + other.weight }
    }
}

impl Sub for Gradient {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { slope: self.slope - other.slope, weight: self.weight - other.weight }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn length(scores: &[i32], targets: Targets, reach: Option<f64>, draw: u64) -> f64 {
        let scale = Scale::new([-1e9, 1e9], [0.0, 1.0]);
        let outcomes = Outcomes { targets: &targets, scale, draws: &[draw] };
        let (words, _) = Coding { unit: FULL_UNIT, reach }.encode(scores, &outcomes, 0, false);
        words.into_iter().flat_map(halves).map(|it| (it * it) as f64).sum::<f64>().sqrt()
    }

    proptest! {
        #[test]
        fn no_row_outweighs_the_sensitivity_whatever_its_scores_and_the_coding(
            scores in prop::collection::vec(prop_oneof![-300_000..300_000, any::<i32>()], 1..6),
            target: f32,
            reach in prop::option::of(1.0..9.0),
            draw: u64,
        ) {
            let label = Targets::Classes(vec![(draw % scores.len().max(2) as u64) as u32]);
            prop_assert!(length(&scores, label, reach, draw) <= sensitivity(scores.len()));
            let number = Targets::Numbers(vec![target]);
            prop_assert!(length(&scores[..1], number, reach, draw) <= sensitivity(1));
        }
    }

    #[test]
    fn coarse_words_add_up_to_the_true_gradient() {
        let (rows, coding) = (20_000, Coding { unit: 8, reach: None });
        let draws: Vec<u64> = (0..rows).map(|row| stir(1, row)).collect();
        let targets = Targets::Classes(vec![0; draws.len()]);
        let outcomes = Outcomes { targets: &targets, scale: Scale::NONE, draws: &draws };
        let (words, _) = coding.encode(&vec![-3 << 16; draws.len()], &outcomes, 5, false);
        let sum = coding.decode(halves(words.into_iter().fold(0, u64::wrapping_add)));
        let chance = 1.0 / (1.0 + 3f64.exp());
        assert!((sum.slope / rows as f64 / chance - 1.0).abs() < 0.03);
        assert!((sum.weight / rows as f64 / (chance * (1.0 - chance)) - 1.0).abs() < 0.03);
    }
}
