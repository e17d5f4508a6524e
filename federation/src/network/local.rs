//! What a site computes on its own rows.

use std::ops::Range;

use bytemuck::cast_slice;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use tacita_models::float::Network;
use tacita_models::training::{Label, Labelled};
use tacita_plan::card;

use super::features::{self, Feature};
use super::rounding::InputCodes;
use super::target::{self, Target};
use crate::sum::SecretRng;
use crate::sum::digest;
use crate::{Digest, Examples, Words};

/// Each round holds out the next of this many parts of the rows, so that every row is trained on.
const FOLDS: usize = 10;
const MAX_HELD_OUT_ROWS: usize = 256;
/// The secret is the hash of this many values, and of all labels.
const HASHED_VALUES: usize = 1 << 16;
/// A step's mean gradient is shortened to this, so that one odd batch cannot wreck a round.
const MAX_GRADIENT_LENGTH: f32 = 5.0;
/// No row's loss counts for more, so that one outlier is not taken for an explosion.
pub(super) const LOSS_CAP: f32 = 12.0;

/// Stochastic gradient descent, drawn towards its start by `proximal` (Li et al. 2020, FedProx).
pub(super) struct Descent<'a> {
    pub steps: u32,
    pub batch: usize,
    pub rate: f32,
    pub proximal: f32,
    pub weight_decay: f32,
    /// The parameters that decay.
    pub weights: &'a [Range<usize>],
    /// The share of inputs that are hidden.
    pub dropout: f32,
}

impl Descent<'_> {
    /// The furthest that it can move parameters of this length, on any rows.
    pub fn reach(&self, length: f64) -> f64 {
        // Decay and the proximal term shrink the change so far, unless they overshoot.
        if self.rate * (self.weight_decay + self.proximal) > 2.0 {
            return f64::INFINITY;
        }
        let slope = f64::from(MAX_GRADIENT_LENGTH) + f64::from(self.weight_decay) * length;
        f64::from(self.steps) * (f64::from(self.rate) * slope + f64::from(f32::EPSILON) * length)
    }
}

pub(super) struct Local {
    pub examples: Examples,
    /// For each value of a row: what is no gap, and the fill-in for the rest.
    fill_ins: Vec<(card::Range, f32)>,
    codes: Option<InputCodes>,
    target: Option<Target>,
    seed: u64,
    /// Unknown to the other parties, and the same after a restart.
    secret: Digest,
    /// All rows, shuffled once.
    order: Vec<usize>,
}

/// Some rows, with their gaps filled.
struct Picked {
    values: Vec<f32>,
    labels: Vec<Label>,
}

impl Picked {
    fn labelled(&self) -> Labelled<'_> {
        Labelled { values: &self.values, labels: &self.labels }
    }
}

/// NaN counts as the cap.
fn capped_sum(losses: &[f32]) -> f64 {
    losses.iter().map(|loss| f64::from(loss.min(LOSS_CAP))).sum()
}

/// How many of a site's rows a round is tried on. With too few to hold any out, one will do.
pub(super) fn held_out_rows(rows: usize) -> usize {
    (rows / FOLDS).clamp(1, MAX_HELD_OUT_ROWS)
}

impl Local {
    pub fn new(examples: Examples, seed: u64) -> Self {
        let mut order: Vec<usize> = (0..examples.rows.len()).collect();
        order.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
        let values = &examples.rows.values()[..examples.rows.values().len().min(HASHED_VALUES)];
        let outcomes =
            [cast_slice::<_, u8>(examples.labels()), cast_slice(target::numbers(&examples))];
        let secret = digest(&[cast_slice(values), &outcomes.concat()]);
        Self { examples, fill_ins: Vec::new(), codes: None, target: None, seed, secret, order }
    }

    /// Gives the same numbers each time.
    pub fn secret(&self) -> SecretRng {
        SecretRng::from_seed(digest(&[b"mixtures", &self.secret]))
    }

    /// `count` times a secret factor within √2 of 1. A sum of exact counts shows one site's whenever
    /// the others' can be guessed. A `purpose` always has the same factor, so that it does not
    /// average out, and another has another, so that no sum gives away the next one's.
    pub fn blur(&self, purpose: &str, count: usize) -> f64 {
        let mut secret = SecretRng::from_seed(digest(&[purpose.as_bytes(), &self.secret]));
        count as f64 * secret.random_range(-0.5..0.5_f64).exp2()
    }

    /// This site's say in a mean.
    pub fn weight(&self, purpose: &str) -> f64 {
        self.blur(purpose, self.order.len())
    }

    /// From now on, rows have their gaps filled and are rounded to any `codes`, and numbers are standardised.
    pub fn prepare_by(
        &mut self,
        features: &[Feature],
        codes: Option<InputCodes>,
        target: Option<Target>,
    ) {
        (self.codes, self.target) = (codes, target);
        let fill_ins = features.iter().map(|feature| (feature.accepted, feature.fill_in()));
        self.fill_ins = features::per_value(fill_ins, self.examples.rows.width());
    }

    /// The sum of a term over all rows, which it gets a few megabytes at a time.
    pub fn sum_blocks(&self, term: impl Fn(Labelled) -> Words) -> Words {
        let blocks = self.order.chunks(((1 << 21) / self.fill_ins.len()).max(1));
        let mut terms = blocks.map(|rows| term(self.pick(rows).labelled()));
        let mut sum = terms.next().expect("a site has rows");
        terms.for_each(|term| sum.add(&term));
        sum
    }

    /// The values of up to `most` rows.
    pub fn sample(&self, most: usize) -> Vec<f32> {
        self.pick(&self.order[..most.min(self.order.len())]).values
    }

    /// The mean loss on rows that `round` held out.
    pub fn held_out_loss(&self, network: &Network, round: u32) -> f64 {
        let rows = &self.order[self.fold(round).start..][..held_out_rows(self.order.len())];
        capped_sum(&network.losses(self.pick(rows).labelled())) / rows.len() as f64
    }

    /// Trains `network`, and gives the change in its parameters times `say`, and the mean loss on the way.
    pub fn train(
        &self,
        network: &mut Network,
        round: u32,
        descent: &Descent,
        say: f32,
    ) -> (Vec<f32>, f64) {
        let Descent { steps, batch, rate, proximal, weight_decay, weights, dropout } = *descent;
        let start = network.parameters();
        let mut rows = self.order.clone();
        rows.drain(self.fold(round));
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(self.seed ^ u64::from(round) << 32);
        let batch = batch.min(rows.len());
        let (mut unused, mut loss) = (0, 0.0);
        for _ in 0..steps {
            unused = if unused < batch { rows.len() } else { unused };
            let mut picked = self.pick(rows[..unused].partial_shuffle(&mut rng, batch).0);
            unused -= batch;
            if dropout > 0.0 {
                self.drop_out(&mut picked.values, dropout, &mut rng);
            }

            let gradient = network.gradient(picked.labelled());
            loss += capped_sum(&gradient.losses) / batch as f64;
            let length = nalgebra::DVectorView::from(&gradient.sum[..]).norm();
            let factor = (batch as f32).max(length / MAX_GRADIENT_LENGTH).recip();
            network.update_parameters(|list, place| {
                let is_weights = weights.iter().any(|weights| weights.start == place);
                let weight_decay = if is_weights { weight_decay } else { 0.0 };
                for ((x, slope), start) in
                    list.iter_mut().zip(&gradient.sum[place..]).zip(&start[place..])
                {
                    *x -= rate * (factor * slope + weight_decay * *x + proximal * (*x - start));
                }
            });
        }
        let mut update = network.parameters();
        update.iter_mut().zip(start).for_each(|(x, start)| *x = (*x - start) * say);
        (update, loss / f64::from(steps))
    }

    /// Replaces a `share` of the values by their fill-ins, and moves the others away from those to
    /// keep their mean (Srivastava et al. 2014).
    fn drop_out(&self, values: &mut [f32], share: f32, rng: &mut Xoshiro256PlusPlus) {
        let (cut, gain) = ((share * f32::from(u16::MAX)) as u16, (1.0 - share).recip());
        let mut draws = vec![0_u16; self.fill_ins.len()];
        for row in values.chunks_exact_mut(draws.len()) {
            rng.fill(&mut draws[..]);
            for ((value, &(_, fill_in)), &draw) in row.iter_mut().zip(&self.fill_ins).zip(&draws) {
                *value = fill_in + (*value - fill_in) * gain * f32::from(draw >= cut);
            }
        }
    }

    fn fold(&self, round: u32) -> Range<usize> {
        let size = self.order.len() / FOLDS;
        let start = round as usize % FOLDS * size;
        start..start + size
    }

    fn pick(&self, rows: &[usize]) -> Picked {
        let width = self.fill_ins.len();
        let mut values = Vec::with_capacity(rows.len() * width);
        for row in rows {
            let row = self.examples.rows.values()[row * width..].iter().zip(&self.fill_ins);
            values.extend(row.map(|(&value, &(accepted, fill_in))| {
                // No branch, since the coordinator chooses the range.
                let kept = u32::from(accepted.contains(value)).wrapping_neg();
                f32::from_bits(value.to_bits() & kept | fill_in.to_bits() & !kept)
            }));
        }
        self.codes.iter().for_each(|codes| codes.round(&mut values));
        let label = |&row: &usize| match self.target {
            Some(target) => target.label(target::numbers(&self.examples)[row]),
            None => Label::Class(self.examples.labels()[row]),
        };
        Picked { values, labels: rows.iter().map(label).collect() }
    }
}
