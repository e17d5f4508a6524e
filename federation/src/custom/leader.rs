//! The coordinator's half of a custom job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::precision::{Extent, Precision};
use super::{MAX_UPDATE_WORDS, Metrics, Parameters, Task, mean_metrics, rounds, update};
use crate::coordinator::damaged;
use crate::sum::to_bytes;
use crate::{Bulk, Error, Report, Request, Result, Schedule, Step, Words, wide};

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
    precisions: Vec<Precision>,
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
        let State { step, precisions, .. } = &self.state;
        self.task().map(|_| Request::new(*step as usize, self.parameters.bulk.clone(), precisions))
    }

    /// The length of the open request's terms, which for an update follows from its precisions.
    pub fn words(&self, step: &Step) -> usize {
        match &self.state.precisions[..] {
            [] => step.words,
            precisions => update::words(self.parameters.forms(), precisions),
        }
    }

    /// Takes the sum of the answers of `sites` sites to the open request.
    pub fn absorb(&mut self, sum: Words, sites: usize) -> Result<()> {
        let task = self.task().ok_or(Error::UnknownStep(self.state.step))?;
        let step = &self.schedule.steps()[self.state.step as usize];
        self.schedule.check_sum_for(
            &Step { words: self.words(step), ..step.clone() },
            &sum,
            sites,
        )?;
        let (round, outcome) = match task {
            Task::Train(round) => (round, self.agree(round, &wide::decode(sum.as_u64()), sites)?),
            Task::Update(round) => (round, self.update(sum.as_u64(), sites)),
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

    /// `None` if the round must be given up.
    fn agree(&mut self, round: u32, totals: &[f64], sites: usize) -> Result<Option<()>> {
        let forms = self.schedule.job().arrays().clone();
        let (totals, extents) = totals.split_at(totals.len() - forms.len() * Extent::NUMBERS);
        let (&rows, metrics) = totals.split_last().expect("the step's length");
        if rows == 0.0 {
            return Err(Error::Data(format!(
                "every site's fit reported zero rows in round {round}, so there is no mean"
            )));
        }
        self.keep_metrics(round - 1, metrics);
        let agree =
            |(form, &extent)| Precision::agree(extent, update::significant_bits(form), sites);
        let precisions: Option<Vec<_>> =
            forms.iter().zip(extents.as_chunks().0).map(agree).collect();
        let Some(precisions) = precisions else { return Ok(None) };
        if update::words(&forms, &precisions) > MAX_UPDATE_WORDS {
            return Err(Error::Training(format!(
                "the arrays span so many orders of magnitude that their sum would pass the limit of \
                 {MAX_UPDATE_WORDS} words"
            )));
        }
        self.state.precisions = precisions;
        Ok(Some(()))
    }

    fn update(&mut self, sum: &[u64], sites: usize) -> Option<()> {
        let precisions = std::mem::take(&mut self.state.precisions);
        self.parameters = update::mean(&self.parameters, &precisions, sum, sites)?;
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
        self.state.precisions.clear();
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
