//! Which sums describe a job's rows.

use std::sync::Arc;

use super::{curves, quartiles, tally};
use crate::job::{Aim, Kind};
use crate::step::shares;
use crate::{Exposure, Job, Step, units};

/// The part of the budget that a description takes from a job that makes a model: a brief one, and
/// a whole summary.
const BRIEF_SHARE: f64 = 0.06;
const SUMMARY_SHARE: f64 = 0.2;

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Units,
    Tally,
    Quartiles,
    Curves,
}

pub struct Description {
    pub job: Arc<Job>,
    pub tasks: Vec<Task>,
}

impl Description {
    pub fn new(job: Arc<Job>) -> Self {
        let (kind, is_noisy) = (job.model.kind, job.epsilon().is_some());
        let is_table = kind != Kind::Custom && job.data.image.is_none();
        // Learning has no budget to spare for what was not asked for.
        let is_tallied = is_table && (!is_noisy || kind.is_statistical() || job.has_summary());
        let has_numbers = job.described_columns().iter().any(|it| it.categories.is_empty());
        let looks = if is_noisy { 1 } else { quartiles::LOOKS };
        let times = [
            // Other kinds check units themselves.
            (Task::Units, (kind.is_statistical() && units::step(&job, 1.0).is_some()).into()),
            (Task::Tally, is_tallied.into()),
            (Task::Quartiles, if job.has_summary() && has_numbers { looks } else { 0 }),
            (Task::Curves, (job.aim() == Aim::Survival).into()),
        ];
        Self { tasks: times.into_iter().flat_map(|(task, times)| vec![task; times]).collect(), job }
    }

    /// To go before the `later` ones.
    pub fn steps(&self, later: &[Step]) -> Vec<Step> {
        let job = &*self.job;
        let step = |task: &Task| match task {
            Task::Units => units::step(job, 0.15).expect("the task is listed"),
            Task::Tally => tally::step(job, 1.0),
            Task::Quartiles => quartiles::step(job, 0.4),
            Task::Curves => curves::step(job, 1.0),
        };
        let mut steps: Vec<Step> = self.tasks.iter().map(step).collect();
        let part = if job.has_summary() { SUMMARY_SHARE } else { BRIEF_SHARE };
        let factor = shares(later) / shares(&steps) * part / (1.0 - part);
        for step in steps.iter_mut().filter(|_| !later.is_empty()) {
            step.exposure = step.exposure.map(|it| Exposure { share: factor * it.share, ..it });
        }
        steps
    }
}
