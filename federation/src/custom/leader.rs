//! The coordinator's half of a custom job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Metrics, Parameters, Task, mean_metrics, rounds};
use crate::coordinator::damaged;
use crate::fixed::{self, Scale};
use crate::sum::to_bytes;
use crate::{Bulk, Error, Report, Request, Result, Schedule, Words, wide};

const SPOILT: &str = "its sum was implausible";

pub struct Leader {
    schedule: Schedule,
    state: State,
    parameters: Parameters,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    step: u32,
    /// One for each array between a round's two sums, and otherwise none.
    scales: Vec<Scale>,
    report: Report,
    metrics: BTreeMap<u32, Metrics>,
}

impl Leader {
    /// Starts from `initial`, unless it has `saved` something.
    ///
    /// # Panics
    /// If `initial` is not of the job's forms.
    pub fn new(schedule: &Schedule, initial: Parameters, saved: Option<&[u8]>) -> Result<Self> {
        assert_eq!(initial.forms(), &schedule.job().arrays()[..]);
        let (state, parameters) = match saved {
            None => (State::default(), initial),
            Some(saved) => {
                let (state, bytes) = postcard::take_from_bytes(saved).map_err(|_| damaged())?;
                (
                    state,
                    Parameters::of(schedule.job(), Bulk::new(bytes.into())).ok_or_else(damaged)?,
                )
            }
        };
        Ok(Self { schedule: schedule.clone(), state, parameters })
    }

    pub fn save(&self) -> Vec<u8> {
        [&to_bytes(&self.state), self.parameters.bulk.bytes()].concat()
    }

    /// The open request, or `None` when the job is done.
    pub fn request(&self) -> Option<Request> {
        let State { step, scales, .. } = &self.state;
        self.task().map(|_| Request::new(*step as usize, self.parameters.bulk.clone(), scales))
    }

    /// Takes the sum of the answers of `sites` sites to the open request.
    pub fn absorb(&mut self, sum: Words, sites: usize) -> Result<()> {
        let task = self.task().ok_or(Error::UnknownStep(self.state.step))?;
        self.schedule.check_sum(self.state.step as usize, &sum, sites)?;
        let (round, outcome) = match task {
            Task::Train(round) => (round, self.agree(round, &wide::decode(sum.as_u64()))),
            Task::Update(round) => (round, self.update(sum.as_u32())),
            Task::Test => {
                self.keep_metrics(rounds(self.schedule.job()), &wide::decode(sum.as_u64()));
                return self.go_to(self.state.step + 1);
            }
        };
        self.state.report.round(round).sites = sites;
        match outcome {
            Some(()) => self.go_to(self.state.step + 1),
            None => self.give_up(round, SPOILT),
        }
    }

    /// Goes on without the open request's sum.
    pub fn abandon(&mut self) -> Result<()> {
        match self.task() {
            Some(Task::Train(round) | Task::Update(round)) => {
                self.give_up(round, "it was interrupted")
            }
            Some(Task::Test) | None => self.go_to(self.state.step + 1),
        }
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    pub fn report(&self) -> &Report {
        &self.state.report
    }

    /// By round: the means over all evaluated rows, for the model that the round ended with.
    pub fn metrics(&self) -> &BTreeMap<u32, Metrics> {
        &self.state.metrics
    }

    fn task(&self) -> Option<Task> {
        Task::at(self.schedule.job(), self.state.step)
    }

    fn agree(&mut self, round: u32, totals: &[f64]) -> Option<()> {
        let (metrics, bounds) = totals.split_at(totals.len() - self.parameters.forms().len());
        self.keep_metrics(round - 1, metrics);
        self.state.scales =
            bounds.iter().map(|&bound| Scale::agree(bound)).collect::<Option<_>>()?;
        Some(())
    }

    fn update(&mut self, mut sum: &[u32]) -> Option<()> {
        let scales = std::mem::take(&mut self.state.scales);
        let mut changes = Vec::new();
        for (form, scale) in self.parameters.forms().iter().zip(scales) {
            changes.push(scale.decode(sum.split_off(..form.values() + fixed::TRAILER)?)?);
        }
        self.parameters = self.parameters.changed_by(&changes);
        Some(())
    }

    fn keep_metrics(&mut self, round: u32, totals: &[f64]) {
        let metrics = mean_metrics(self.schedule.job(), totals);
        if !metrics.is_empty() {
            self.state.metrics.insert(round, metrics);
        }
    }

    fn give_up(&mut self, round: u32, why: &str) -> Result<()> {
        self.state.report.round(round).rolled_back = Some(why.into());
        self.state.scales.clear();
        self.go_to(2 * round)
    }

    fn go_to(&mut self, step: u32) -> Result<()> {
        self.state.step = step;
        let is_untrained = || self.report().rounds.iter().all(|round| round.rolled_back.is_some());
        match self.task() {
            Some(Task::Test) if is_untrained() => {
                Err(Error::Training("every round was rolled back".into()))
            }
            _ => Ok(()),
        }
    }
}
