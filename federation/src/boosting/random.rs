//! Growing trees under an epsilon (Maddock, Cormode, Wang, Maple, Jha 2022, "Federated boosted
//! decision trees with differential privacy").
//!
//! Splits are drawn from the job's seed and the survey's quantiles, so they cost no privacy. A tree
//! then takes one noisy sum, of the gradients in its leaves, and Newton's step in each.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::ensemble::{self, Ensemble, Shape, Split, Tree};
use super::gradients::Gradient;
use super::greedy::RIDGE;
use super::query::Probe;
use super::settings::Settings;

/// A tree is as deep as leaves the mean leaf this many times the noise in weight.
const LEAF_WEIGHT: f64 = 4.0;
/// A leaf's step is drawn in as by this many times the noise in more weight.
const NOISE_RIDGE: f64 = 2.0;
/// The noise that all trees together may leave in a logit, and in a standardised number.
const LOGIT_NOISE: f64 = 0.4;
const NUMBER_NOISE: f64 = 0.22;
const STEEPEST_RATE: f64 = 0.5;

/// What the noise allows.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// The curvature of all rows' losses in one score.
    pub weight: f64,
    /// The deviation in each leaf's slope.
    pub noise: f64,
}

impl Limits {
    pub fn depth(self, settings: &Settings) -> u32 {
        let leaves = (self.weight / (LEAF_WEIGHT * self.noise)) as u64;
        leaves.max(2).ilog2().min(settings.depth)
    }

    /// From the sums in a probe's leaves. Any `rate` is the job's own.
    pub fn tree(
        self,
        settings: &Settings,
        probe: Probe,
        leaves: &[Gradient],
        rate: Option<f64>,
    ) -> Tree {
        let ridge = RIDGE + NOISE_RIDGE * self.noise;
        let step_noise = self.noise / (self.weight / leaves.len() as f64 + ridge);
        let allowed = if settings.classes == 0 { NUMBER_NOISE } else { LOGIT_NOISE };
        let quiet = allowed / (step_noise * (settings.trees as f64).sqrt());
        let rate = rate.unwrap_or(quiet.min(STEEPEST_RATE));
        let values = leaves.iter().map(|leaf| ensemble::fixed(rate * leaf.step(ridge))).collect();
        Tree { score: probe.score, shape: probe.shape, values }
    }
}

/// A tree for each score. Every column is as likely at a node, however many categories it has.
pub(super) fn probes(
    settings: &Settings,
    ensemble: &Ensemble,
    depth: u32,
    round: u32,
) -> Vec<Probe> {
    let mut random = settings.random(round);
    let mut split = || {
        let places = settings.columns.choose(&mut random).expect("a job has features").clone();
        let place = random.random_range(places);
        let last_left = random.random_range(0..ensemble.cuts[place].len().max(1)) + 1;
        match ensemble.cuts[place].is_empty() {
            true => Split::NONE,
            false => Split { place, last_left: last_left as u8, gap_goes_right: random.random() },
        }
    };
    let probe = |score| Probe::of_leaves(score, Shape((1..1 << depth).map(|_| split()).collect()));
    (0..settings.scores).map(probe).collect()
}
