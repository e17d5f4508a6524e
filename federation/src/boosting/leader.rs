//! The half of boosting that learns from the sums.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tacita_models::training::LONGEST_ERROR;

use super::ensemble::{self, Shape};
use super::gradients::{Coding, FULL_UNIT};
use super::greedy::{self, Grove, RIDGE};
use super::query::{Probe, Query, Reading};
use super::random::{self, Limits};
use super::survey::{Findings, Survey};
use super::{Boosting, Task};
use crate::algorithm::{Leader, Sum};
use crate::sum::{restore, to_bytes};
use crate::{Bulk, Error, Product, Report, Request, Result, units};

/// How far off the trees are expected to leave the mean score. A noisier correction counts for less.
const LEVEL_ERROR: f64 = 0.25;

pub(super) struct BoostingLeader {
    boosting: Arc<Boosting>,
    state: State,
}

#[derive(Serialize, Deserialize)]
enum State {
    Surveying(Survey),
    Growing(Growth),
}

#[derive(Serialize, Deserialize)]
struct Growth {
    found: Findings,
    /// Without an epsilon.
    grove: Grove,
    /// With one: the noise in a leaf's slope, which the first round shows.
    noise: Option<f64>,
}

impl BoostingLeader {
    pub fn new(boosting: Arc<Boosting>, saved: Option<&[u8]>) -> Result<Self> {
        let fresh = || Ok(State::Surveying(Survey::new(&boosting.job, &boosting.settings)));
        Ok(Self { state: saved.map_or_else(fresh, restore)?, boosting })
    }

    fn found(&self) -> Result<&Findings> {
        let State::Growing(growth) = &self.state else { return Err(Error::damaged()) };
        Ok(&growth.found)
    }
}

impl Growth {
    fn query(&self, Boosting { job, settings, .. }: &Boosting, task: Task) -> Option<Query> {
        let Findings { ensemble, rows, weight } = &self.found;
        let unit = if settings.is_private { FULL_UNIT } else { Coding::unit_for(*rows) };
        let reach = (settings.classes == 0).then(|| ensemble.scale.reach());
        let (probes, reach) = match task {
            Task::Units | Task::Survey => return None,
            Task::Round(round) if !settings.is_private => {
                return self.grove.query(settings, Coding { unit, reach }, round);
            }
            Task::Round(round) => {
                let allowed = |noise| Limits { weight: *weight, noise }.depth(settings);
                let depth = job.model.depth.or(self.noise.map(allowed)).unwrap_or(1);
                (
                    random::probes(settings, ensemble, depth, round),
                    reach.map(|it| it.min(LONGEST_ERROR)),
                )
            }
            Task::Level => {
                let whole = |score| Probe::of_leaves(score, Shape::default());
                ((0..settings.scores).map(whole).collect(), reach)
            }
        };
        Some(Query { coding: Coding { unit, reach }, holds_out: false, probes })
    }

    fn absorb(&mut self, boosting: &Boosting, sum: Sum, report: &mut Report) {
        let (settings, task) = (&boosting.settings, boosting.tasks[sum.step]);
        let query = self.query(boosting, task).expect("it has been asked");
        let Findings { ensemble, rows, weight } = &mut self.found;
        let (measures, readings) = query.read(sum.words.as_u64(), ensemble, settings.is_private);
        let noise = query.coding.slope_noise(sum.noise);
        let rate = boosting.job.training.learning_rate.map(f64::from);
        match (task, measures) {
            (Task::Round(round), Some(measures)) => {
                report.round(round).loss = Some(measures.loss / *rows);
                let rate = rate.unwrap_or(greedy::learning_rate(*rows));
                self.grove.absorb((settings, rate), (&query, measures, readings), ensemble);
            }
            (Task::Round(_), None) => {
                let limits = Limits { weight: *weight, noise: *self.noise.insert(noise) };
                let tree =
                    |(probe, it): (Probe, Reading)| limits.tree(settings, probe, &it.leaves, rate);
                ensemble.trees.extend(query.probes.into_iter().zip(readings).map(tree));
            }
            _ => level(&mut ensemble.base, &readings, noise),
        }
    }
}

/// One of Newton's steps on the scores' constants. `noise` is the deviation in each slope.
fn level(base: &mut [i32], readings: &[Reading], noise: f64) {
    // Several classes move against each other (Friedman 2001, algorithm 6).
    let share = if base.len() > 1 { 1.0 - 1.0 / base.len() as f64 } else { 1.0 };
    for (score, Reading { leaves, .. }) in base.iter_mut().zip(readings) {
        let doubt = noise / (leaves[0].weight.max(0.0) + RIDGE) / LEVEL_ERROR;
        let step = share * leaves[0].step(RIDGE) / (1.0 + doubt * doubt);
        *score = score.saturating_add(ensemble::fixed(step));
    }
}

impl Leader for BoostingLeader {
    fn ask(&mut self, step: usize) -> Result<Option<Request>> {
        Ok(match (self.boosting.tasks[step], &self.state) {
            (Task::Units, _) => Some(Request::empty(step)),
            (_, State::Surveying(survey)) => Some(survey.request(step)),
            (task, State::Growing(growth)) => growth.query(&self.boosting, task).map(|query| {
                Request::new(step, Bulk::new(to_bytes(&growth.found.ensemble)), &query)
            }),
        })
    }

    fn words(&self, step: usize) -> Option<usize> {
        match (*self.boosting.tasks.get(step)?, &self.state) {
            (Task::Units, _) => None,
            (_, State::Surveying(survey)) => Some(survey.words()),
            (task, State::Growing(growth)) => {
                let query = growth.query(&self.boosting, task)?;
                Some(query.words(&growth.found.ensemble, self.boosting.settings.is_private))
            }
        }
    }

    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        let Boosting { job, settings, tasks } = &*self.boosting;
        match (tasks[sum.step], &mut self.state) {
            (Task::Units, _) => units::check(job, sum.words.as_u64(), sum.noise)?,
            (_, State::Surveying(survey)) => {
                survey.absorb(sum.words.as_u64(), sum.noise);
                if tasks[sum.step + 1] != Task::Survey || !survey.look_closer(settings) {
                    let found = survey.findings(settings)?;
                    if !settings.is_private {
                        report.rows = Some(found.rows as u64);
                    }
                    self.state =
                        State::Growing(Growth { found, grove: Grove::new(settings), noise: None });
                }
            }
            (_, State::Growing(growth)) => growth.absorb(&self.boosting, sum, report),
        }
        Ok(())
    }

    fn product(&self) -> Result<Product> {
        self.found()?.ensemble.model(&self.boosting.job).map(Product::from)
    }

    fn scorer(&self) -> Result<Vec<u8>> {
        Ok(to_bytes(&self.found()?.ensemble))
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend(to_bytes(&self.state));
    }
}
