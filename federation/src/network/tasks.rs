//! A network job's list of sums, and how the privacy budget is shared among them.

use tacita_models::float::Network;
use tacita_models::training::CLIP_UNITS;

use super::features::{self, Feature};
use super::recipe::Recipe;
use super::rounds::{LOSS_UNITS, Measures};
use super::{moments, risks, stand_ins};
use crate::survey::Look;
use crate::{Job, Step, Width, fixed, units, wide};

/// Weights in the budget. A job that learns only labels gives its rounds more.
const UNITS_SHARE: f64 = 3.0;
const CENSUS_SHARE: f64 = 1.5;
const MOMENTS_SHARE: f64 = 5.0;
const DISTANCES_SHARE: f64 = 3.0;
const ROUNDS_SHARE: f64 = 72.0;
const LABEL_ROUNDS_SHARE: f64 = 200.0;
const RISKS_SHARE: f64 = 11.0;
const COMPARISON_SHARE: f64 = 0.75;

/// How many integer models may be tried, without and with an epsilon.
const CANDIDATES: usize = 5;
const PRIVATE_CANDIDATES: usize = 2;

/// What a step is for. Rounds count from 1.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Task {
    Units,
    /// The rows of each class; without an epsilon, then also all rows, and those not of bytes. For
    /// a number, the target's sums stand for the classes', or under an epsilon all rows do.
    Census,
    Survey(Look),
    Moments,
    Distances,
    Train(u32),
    Update(u32),
    /// Measures the last round, as each [`Task::Train`] does the round before it.
    Check,
    Gradient(u32),
    Risks,
    Sketch,
    /// A candidate's faults: without an epsilon after their weight, and otherwise as counts.
    Compare,
}

pub(super) fn of(job: &Job, network: &Network, recipe: &Recipe) -> Vec<(Task, Step)> {
    let (classes, model_bytes) = (job.data.classes.len(), super::max_model_bytes(network));
    let (parameters, is_private) = (network.parameter_count(), job.epsilon().is_some());
    let bytes = 4 * parameters + features::groups(job) * size_of::<Feature>() + 64;
    let whole = |purpose, width, words| Step::new(purpose, width, words, bytes);

    let mut tasks = Vec::from_iter(units::step(job, UNITS_SHARE).map(|step| (Task::Units, step)));
    if is_private {
        let purpose = if classes == 0 { "the rows" } else { "the rows of each class" };
        let census = whole(purpose, Width::U64, classes.max(1));
        tasks.push((Task::Census, census.exposed(CENSUS_SHARE, 1.0)));
        tasks.push((Task::Moments, moments::first_step(job, MOMENTS_SHARE)));
        tasks.push((Task::Distances, moments::second_step(job, DISTANCES_SHARE)));
        let share = if recipe.learns_risks { ROUNDS_SHARE } else { LABEL_ROUNDS_SHARE };
        let gradients = whole("rows' clipped gradients and losses", Width::U64, parameters + 1);
        let step = gradients
            .exposed(share / f64::from(recipe.rounds), libm::hypot(CLIP_UNITS, LOSS_UNITS));
        tasks.extend((1..=recipe.rounds).map(|it| (Task::Gradient(it), step.clone().in_round(it))));
    } else {
        let purpose = match classes {
            0 => "the rows, their targets and the squares of those",
            _ => "the rows, and roughly those of each class",
        };
        tasks.push((Task::Census, whole(purpose, Width::U64, (classes.max(2) + 2) * wide::WORDS)));
        let (survey, looks) =
            (super::survey(job), [Look::Magnitudes, Look::Histogram, Look::Closer, Look::Closer]);
        tasks.extend(looks.map(|look| (Task::Survey(look), survey.step(look))));
        let measures = |purpose| whole(purpose, Width::U64, Measures::WORDS);
        let updates =
            whole("updates to the network's weights", Width::U32, parameters + fixed::TRAILER);
        for round in 1..=recipe.rounds {
            let losses = measures("losses, and each update's largest value");
            tasks.push((Task::Train(round), losses.in_round(round)));
            tasks.push((Task::Update(round), updates.clone().in_round(round)));
        }
        tasks
            .push((Task::Check, Step { dispensable: true, ..measures("the last round's losses") }));
    }
    if recipe.learns_risks && network.score_biases().is_some() {
        tasks.push((Task::Risks, risks::step(classes, RISKS_SHARE, bytes)));
    }
    if !is_private {
        let words = stand_ins::sketch_words(job.schema().width());
        let sketch = whole("random mixtures of many rows, for quantising", Width::U32, words);
        tasks.push((Task::Sketch, Step { dispensable: true, ..sketch }));
    }
    let purpose = "the rows on which the integer model differs from the float one";
    let (words, times) =
        if is_private { (2, PRIVATE_CANDIDATES) } else { (3 * wide::WORDS, CANDIDATES) };
    let step = Step::new(purpose, Width::U64, words, bytes + model_bytes);
    let step = Step { may_miss_sites: true, ..step };
    tasks.extend(vec![(Task::Compare, step.exposed(COMPARISON_SHARE, 1.0)); times]);
    tasks
}
