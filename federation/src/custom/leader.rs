//! The coordinator's half of a custom job.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::metrics::{evaluated, fitted};
use super::precision::{Extent, Precision};
use super::{
    ALL_ROLLED_BACK, Averaging, IMPLAUSIBLE, MAX_UPDATE_WORDS, Parameters, Task, resume, rounds,
    update,
};
use crate::algorithm::{Leader, Sum};
use crate::network::optimiser::Adam;
use crate::sum::to_bytes;
use crate::{Error, Product, Report, Request, Result, TestResult, wide};

pub(super) struct CustomLeader {
    averaging: Arc<Averaging>,
    state: State,
    parameters: Parameters,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The step of an update, with a precision for each array.
    agreed: Option<(usize, Vec<Precision>)>,
    is_trained: bool,
    adam: Adam,
}

impl CustomLeader {
    pub fn new(averaging: Arc<Averaging>, saved: Option<&[u8]>) -> Result<Self> {
        let (state, parameters) = resume(&averaging.job, saved)?;
        Ok(Self { averaging, state, parameters })
    }

    fn precisions(&self, step: usize) -> Option<&[Precision]> {
        self.state.agreed.as_ref().filter(|agreed| agreed.0 == step).map(|agreed| &agreed.1[..])
    }

    /// Agrees on the precisions of the round's update. `None` if the round must be given up.
    fn open(&mut self, round: u32, sum: Sum, report: &mut Report) -> Result<Option<()>> {
        let (forms, totals) = (self.parameters.forms(), wide::decode(sum.words.as_u64()));
        let (totals, extents) = totals.split_at(totals.len() - forms.len() * Extent::NUMBERS);
        let (&rows, metrics) = totals.split_last().expect("the step's length");
        let why =
            || format!("every site's fit reported zero rows in round {round}, so there is no mean");
        ensure!(rows != 0.0, Error::Data(why()));
        let job = &self.averaging.job;
        let (of_evaluate, of_fit) = metrics.split_at(evaluated(job).numbers());
        if round > 1 {
            report.round(round - 1).metrics = evaluated(job).means(of_evaluate);
        }
        report.round(round).fit_metrics = fitted(job).means(of_fit);
        let agree =
            |(form, &extent)| Precision::agree(extent, update::significant_bits(form), sum.sites);
        let precisions: Option<Vec<_>> =
            forms.iter().zip(extents.as_chunks().0).map(agree).collect();
        let Some(precisions) = precisions else { return Ok(None) };
        if update::words(forms, &precisions) > MAX_UPDATE_WORDS {
            return Err(Error::Training(format!(
                "the arrays span so many orders of magnitude that their sum would pass the limit of \
                 {MAX_UPDATE_WORDS} words"
            )));
        }
        self.state.agreed = Some((sum.step + 1, precisions));
        Ok(Some(()))
    }

    fn update(&mut self, sum: Sum) -> Option<()> {
        let precisions = self.precisions(sum.step)?;
        let mean = update::mean(&self.parameters, precisions, sum.words.as_u64(), sum.sites)?;
        let Averaging { job, server_step, .. } = &*self.averaging;
        self.parameters = server_step.take(job, &mut self.state.adam, &self.parameters, mean);
        self.state.is_trained = true;
        Some(())
    }
}

impl Leader for CustomLeader {
    fn ask(&mut self, step: usize) -> Result<Option<Request>> {
        let precisions = match self.averaging.task(step) {
            Task::Test if !self.state.is_trained => {
                return Err(Error::Training(ALL_ROLLED_BACK.into()));
            }
            Task::Update(_) => self.precisions(step),
            Task::Train(_) | Task::Test => Some(&[][..]),
        };
        Ok(precisions.map(|it| Request::new(step, self.parameters.bulk.clone(), &it)))
    }

    fn words(&self, step: usize) -> Option<usize> {
        self.precisions(step).map(|precisions| update::words(self.parameters.forms(), precisions))
    }

    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        let (round, kept) = match self.averaging.task(sum.step) {
            Task::Train(round) => (round, self.open(round, sum, report)?),
            Task::Update(round) => (round, self.update(sum)),
            Task::Test => {
                let job = &self.averaging.job;
                let metrics = evaluated(job).means(&wide::decode(sum.words.as_u64()));
                report.round(rounds(job)).metrics = metrics.clone();
                report.test = Some(TestResult::Metrics(metrics));
                return Ok(());
            }
        };
        report.round(round).rolled_back = kept.is_none().then(|| IMPLAUSIBLE.into());
        Ok(())
    }

    fn product(&self) -> Result<Product> {
        Ok(Product::Arrays(self.parameters.clone()))
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend(to_bytes(&self.state));
        bytes.extend_from_slice(self.parameters.bulk.bytes());
    }
}
