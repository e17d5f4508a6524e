//! The training rounds as every party takes them: from sums to parameters.

use serde::{Deserialize, Serialize};
use tacita_models::training::CLIP_UNITS;

use super::local::{self, LOSS_CAP};
use super::optimiser::Adam;
use super::{Briefing, Training, chance_loss};
use crate::fixed::Scale;
use crate::job::Method;
use crate::sum::SecretRng;
use crate::{Report, Words, privacy, wide};

/// Under an epsilon, a row's loss counts up to this many times that of a blind guess.
pub(super) const PRIVATE_LOSS_CAP: f64 = 2.0;
/// What a row at that cap adds to the word after the gradient.
pub(super) const LOSS_UNITS: f64 = CLIP_UNITS / 4.0;
/// A held-out loss has exploded at this many times the lowest so far, and that of a blind guess.
const EXPLOSION: f64 = 2.0;

const IMPLAUSIBLE: &str = "its sum was implausible";
/// The mean losses that honest sites can report.
const LOSSES: std::ops::RangeInclusive<f64> = 0.0..=LOSS_CAP as f64 + 1.0;

/// Why a round's update is discarded, if it is.
type Verdict = Result<(), String>;

pub(super) fn length(values: &[f32]) -> f64 {
    values.iter().map(|&x| f64::from(x) * f64::from(x)).sum::<f64>().sqrt()
}

/// A term or sum of clipped gradients, without the loss that follows them.
pub(super) fn slopes(words: &Words) -> &[u64] {
    &words.as_u64()[..words.len() - 1]
}

/// The first sum of a round. No number in it counts rows: one that is capped, or that a site is
/// missing from, would show a single site's.
#[derive(Clone, Copy, Default)]
pub(super) struct Measures {
    /// Multiplies both mean losses; see [`Local::weight`](super::local::Local::weight).
    pub weight: f64,
    pub loss: f64,
    pub held_out_loss: f64,
    pub bound: f64,
}

impl Measures {
    pub const WORDS: usize = 4 * wide::WORDS;

    pub fn encode(self, secret: &mut SecretRng) -> Words {
        let Self { weight, loss, held_out_loss, bound } = self;
        Words::U64(wide::encode([weight, loss, held_out_loss, bound], secret))
    }

    pub fn decode(sum: &Words) -> Self {
        let [weight, loss, held_out_loss, bound] =
            wide::decode(sum.as_u64()).try_into().expect("the step's length");
        Self { weight, loss, held_out_loss, bound }
    }
}

/// What the rounds change.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Progress {
    pub parameters: Vec<f32>,
    pub briefing: Briefing,
    /// The round that `briefing.scale` was agreed for.
    pub scaled_round: u32,
    pub kept_rounds: u32,
    adam: Adam,
    /// The latest round, while it awaits its held-out loss, and the parameters before it.
    unchecked: Option<(u32, Vec<f32>)>,
    lowest_loss: Option<f64>,
}

/// One sum's effect on the [`Progress`].
pub(super) struct Turn<'a> {
    pub training: &'a Training,
    pub progress: &'a mut Progress,
    pub report: &'a mut Report,
}

impl Progress {
    pub fn new(parameters: Vec<f32>) -> Self {
        let briefing = Briefing { damping: 1.0, ..Briefing::default() };
        Self { parameters, briefing, ..Self::default() }
    }
}

impl Turn<'_> {
    /// Keeps or rolls back the round that awaits its held-out loss. True if it is kept.
    pub fn check(&mut self, measures: &Measures) -> bool {
        let Self { training: Training { job, sites, .. }, progress, report } = self;
        let loss = measures.held_out_loss / measures.weight;
        if !LOSSES.contains(&loss) {
            return true;
        }
        let lowest =
            *progress.lowest_loss.insert(progress.lowest_loss.map_or(loss, |x| x.min(loss)));
        let Some((round, before)) = progress.unchecked.take() else { return true };
        report.round(round).held_out_loss = Some(loss);
        // With few rows, two confident mistakes are not yet an explosion.
        let tried = local::held_out_rows(progress.briefing.rows as usize / sites);
        let leeway = 2.0 * f64::from(LOSS_CAP) / (tried * sites) as f64;
        if loss <= EXPLOSION * lowest.max(chance_loss(job)) + leeway {
            return true;
        }
        report.round(round).rolled_back = Some(format!("the held-out loss rose to {loss:.2}"));
        (progress.parameters, progress.adam) = (before, Adam::default());
        progress.kept_rounds -= 1;
        progress.briefing.damping /= 2.0;
        false
    }

    /// Agrees on the scale of the round's update.
    pub fn open(&mut self, round: u32, sum: &Words) -> Verdict {
        let measures = Measures::decode(sum);
        let loss = measures.loss / measures.weight;
        let weights = 0.5..=2.0 * self.progress.briefing.rows;
        ensure!(weights.contains(&measures.weight) && LOSSES.contains(&loss), IMPLAUSIBLE.into());
        self.report.round(round).loss = Some(loss);
        ensure!(self.check(&measures), "it built on a round that was rolled back");
        let briefing = &mut self.progress.briefing;
        briefing.scale = Scale::agree(measures.bound);
        if briefing.scale.is_none() {
            briefing.damping /= 2.0;
            return Err("local training diverged".into());
        }
        self.progress.scaled_round = round;
        Ok(())
    }

    /// `sum` is of the changes at `sites` sites, each times its rows. An absent site counts as one
    /// that changed nothing, so that the rows of those present need not be summed.
    pub fn update(&mut self, round: u32, sum: &Words, sites: usize) -> Verdict {
        let Self { training: Training { recipe, sites: roster, .. }, progress, .. } = self;
        let scale = progress.briefing.scale.take();
        let mut update = scale.and_then(|scale| scale.decode(sum.as_u32())).ok_or(IMPLAUSIBLE)?;
        let per_row = (sites as f64 / progress.briefing.rows) as f32;
        update.iter_mut().for_each(|change| *change *= per_row);
        if *roster > 1 {
            let descent = recipe.descent(round, &progress.briefing, *roster);
            // A site's say may be blurred upwards, and every step is rounded.
            let longest = 1.5 * descent.reach(length(&progress.parameters));
            ensure!(length(&update) <= longest, "its update was longer than honest sites' can be");
        }
        // If the round before went unchecked, a rollback undoes both.
        let before = progress.unchecked.take().map(|(_, before)| before);
        progress.unchecked = Some((round, before.unwrap_or_else(|| progress.parameters.clone())));
        let rate = recipe.server_learning_rate * progress.briefing.damping;
        if recipe.method == Method::FedAdam {
            let rate = rate * recipe.annealing(round);
            progress.adam.step(&mut progress.parameters, &update, rate, recipe.momentum);
        } else {
            progress.parameters.iter_mut().zip(update).for_each(|(x, change)| *x += rate * change);
        }
        recipe.bound_latent_weights(&mut progress.parameters);
        progress.kept_rounds += 1;
        Ok(())
    }

    /// `noise` is the deviation in each word of the sum of clipped gradients.
    pub fn private_step(&mut self, round: u32, sum: &Words, noise: f64) -> Verdict {
        let Self { training: Training { job, recipe, .. }, progress, report } = self;
        let rows = progress.briefing.rows;
        let mut gradient: Vec<f64> = sum.as_u64().iter().map(|x| x.cast_signed() as f64).collect();
        let loss = gradient.pop().expect("the loss follows the gradient");
        let expected_rows = f64::from(job.privacy.expected_rows.expect("a checked job"));
        let longest = 4.0 * expected_rows.max(rows) * CLIP_UNITS
            + privacy::length::of_noise(noise, gradient.len());
        if privacy::length::of(slopes(sum)) > longest {
            return Err(IMPLAUSIBLE.into());
        }
        let cap = PRIVATE_LOSS_CAP * chance_loss(job);
        report.round(round).loss = Some((loss / LOSS_UNITS / rows).clamp(0.0, 1.0) * cap);

        let factor = recipe.clipped_length() / CLIP_UNITS / expected_rows;
        let mut update: Vec<f32> = gradient.iter().map(|slope| -(slope * factor) as f32).collect();
        let decay = recipe.private_weight_decay(expected_rows, noise / CLIP_UNITS);
        for place in recipe.weights.iter().cloned().flatten() {
            update[place] -= decay * progress.parameters[place];
        }
        let rate = recipe.learning_rate * recipe.annealing(round);
        progress.adam.step(&mut progress.parameters, &update, rate, recipe.momentum);
        recipe.bound_latent_weights(&mut progress.parameters);
        progress.kept_rounds += 1;
        Ok(())
    }
}
