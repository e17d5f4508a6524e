//! Gradient-boosted trees (Friedman 2001; Chen, Guestrin 2016), at one sum a tree.
//!
//! A survey [tallies](tally) each column, which gives its bins. From then on every sum answers a
//! [`Query`](query::Query): the rows' gradients, added up by leaf and by bin. Without an epsilon
//! the splits are [chosen from those sums](greedy), and with one they are [drawn at random](random).
//!
//! Each row's part of a term is a whole number that depends on that row alone. So the sums, and
//! with them the trees, are the same however the rows are ordered or split among sites.

mod binned;
mod ensemble;
mod gradients;
mod greedy;
mod leader;
mod member;
mod query;
mod random;
mod settings;
mod survey;
mod tally;

use std::sync::Arc;

use tacita_data::Rows;

use self::binned::Binned;
use self::ensemble::Ensemble;
use self::settings::Settings;
use crate::algorithm::{Algorithm, Leader, Member, Scoring};
use crate::{Input, Job, Result, Step, Width, units};

/// Weights in the budget.
const UNITS_SHARE: f64 = 3.0;
const SURVEY_SHARE: f64 = 8.0;
const ROUNDS_SHARE: f64 = 84.0;
const LEVEL_SHARE: f64 = 5.0;

pub(crate) struct Boosting {
    job: Arc<Job>,
    settings: Settings,
    tasks: Vec<Task>,
}

/// What a step is for. Rounds count from 1.
#[derive(Clone, Copy, PartialEq)]
enum Task {
    Units,
    Survey,
    Round(u32),
    /// Moves the scores so that the mean prediction is the mean outcome.
    Level,
}

impl Boosting {
    pub fn new(job: Arc<Job>) -> Result<Self> {
        let settings = Settings::of(&job)?;
        let mut tasks = Vec::from_iter(units::step(&job, UNITS_SHARE).map(|_| Task::Units));
        tasks.extend(vec![Task::Survey; survey::looks(&settings)]);
        tasks.extend((1..=settings.rounds()).map(Task::Round).chain([Task::Level]));
        Ok(Self { job, settings, tasks })
    }

    fn step(&self, task: Task) -> Step {
        let Self { job, settings, .. } = self;
        let of_gradients = |purpose, share| {
            Step::new(purpose, Width::U64, settings.scores, settings.request_bytes())
                .exposed(share, gradients::sensitivity(settings.scores))
        };
        match task {
            Task::Units => units::step(job, UNITS_SHARE).expect("the task is listed"),
            Task::Survey => survey::step(settings, SURVEY_SHARE),
            Task::Round(round) => {
                let purpose = match settings.is_private {
                    true => "gradients in each leaf of a random tree",
                    false => {
                        "gradients by leaf and bin, which show single rows where a leaf has few"
                    }
                };
                let step = of_gradients(purpose, ROUNDS_SHARE / f64::from(settings.rounds()));
                // These are counts as much as updates, so no round goes on without a site.
                Step { round: Some(round), ..step }
            }
            Task::Level => of_gradients("the errors that remain", LEVEL_SHARE),
        }
    }
}

impl Algorithm for Boosting {
    fn steps(&self) -> Vec<Step> {
        self.tasks.iter().map(|&task| self.step(task)).collect()
    }

    fn leader(self: Arc<Self>, saved: Option<&[u8]>) -> Result<Box<dyn Leader>> {
        Ok(Box::new(leader::BoostingLeader::new(self, saved)?))
    }

    fn member(self: Arc<Self>, input: Input, _: Option<&[u8]>) -> Result<Box<dyn Member>> {
        Ok(Box::new(member::BoostingMember::new(self, input.into_rows()?.0)))
    }

    fn scoring(&self) -> Option<&dyn Scoring> {
        Some(self)
    }
}

impl Scoring for Boosting {
    fn max_bytes(&self) -> usize {
        self.settings.model_bytes()
    }

    fn scores(&self, scorer: &[u8], rows: &Rows) -> Result<Vec<f32>> {
        let ensemble = Ensemble::read(scorer, &self.settings)?;
        let mut binned = Binned::new(&binned::columns(rows, self.settings.width), &ensemble);
        binned.follow(&ensemble);
        let scores = binned.scores().iter().map(|&score| ensemble.unscaled(score) as f32);
        Ok(match self.settings.classes {
            2 => scores.flat_map(|log_odds| [0.0, log_odds]).collect(),
            _ => scores.collect(),
        })
    }
}
