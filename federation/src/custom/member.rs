//! A site's half of a custom job.
//!
//! A trainer may keep state between calls, so it must be called as its peers' trainers are: on no
//! request before that is stored, on one model in each round, and in every round that
//! needs this site.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::metrics::{evaluated, fitted};
use super::precision::Precision;
use super::update::{self, Update};
use super::{Averaging, Evaluation, Fitted, MAX_UPDATE_WORDS, Parameters, Task, Trainer, rounds};
use crate::algorithm::{Gauge, Member, Sum};
use crate::sum::{restore, to_bytes};
use crate::{Digest, Error, Outcome, Product, Request, Result, SecretRng, TestResult, Words, wide};

pub(super) struct CustomMember {
    averaging: Arc<Averaging>,
    trainer: Box<dyn Trainer>,
    state: State,
    latest: Option<Trained>,
    /// What the latest term was made for, if it was an update.
    sent: Option<(Parameters, Vec<Precision>)>,
}

/// What `fit` gave in a round.
struct Trained {
    round: u32,
    update: Update,
    weighed_metrics: Vec<f64>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The latest request's round, and the digest of its parameters.
    source: (u32, Digest),
    /// The latest round in which the trainer has run.
    trained: u32,
    /// Under the earliest model that the trainer has given one for.
    first_loss: Option<f64>,
}

impl Member for CustomMember {
    fn admit(&mut self, request: &Request) -> Result<()> {
        let (Averaging { job, sites, .. }, State { source, trained, .. }) =
            (&*self.averaging, &self.state);
        let (round, needs_round) = match self.parse(request)?.0 {
            Task::Train(round) => (round, round - 1),
            Task::Update(round) => (round, round),
            Task::Test => (rounds(job) + 1, rounds(job)),
        };
        ensure!(source.0 != round || source.1 == request.bulk.digest(), Error::MalformedRequest);
        let may_skip = job.threshold() != *sites;
        ensure!(*trained >= needs_round || may_skip, Error::SkippedRound(trained + 1));
        self.state.source = (round, request.bulk.digest());
        Ok(())
    }

    fn answer(
        &mut self,
        request: &Request,
        secret: &mut SecretRng,
        outcome: &mut Outcome,
    ) -> Result<Words> {
        let (task, parameters, precisions) = self.parse(request)?;
        self.sent =
            matches!(task, Task::Update(_)).then(|| (parameters.clone(), precisions.clone()));
        Ok(Words::U64(match task {
            Task::Train(round) => {
                let mut numbers = self.evaluate(&parameters, round - 1)?;
                let Trained { update, weighed_metrics, .. } = self.fit(&parameters, round)?;
                numbers.extend(weighed_metrics);
                numbers.extend([update.rows.into()].into_iter().chain(update.extents()));
                self.state.trained = round;
                wide::encode(numbers, secret)
            }
            Task::Update(round) => {
                let words = update::words(parameters.forms(), &precisions);
                self.fit(&parameters, round)?.update.term(&precisions, words, secret)
            }
            Task::Test => {
                outcome.report.first_loss = self.state.first_loss;
                let numbers = self.evaluate(&parameters, rounds(&self.averaging.job))?;
                let metrics = evaluated(&self.averaging.job).means(&numbers);
                outcome.report.test = Some(TestResult::Metrics(metrics));
                outcome.product = Product::Arrays(parameters);
                wide::encode(numbers, secret)
            }
        }))
    }

    fn gauge(&self, sum: Sum) -> Option<Gauge> {
        let (old, precisions) = self.sent.as_ref()?;
        self.latest.as_ref()?.update.gauge(old, precisions, sum.words.as_u64())
    }

    fn save(&self) -> Vec<u8> {
        to_bytes(&self.state)
    }
}

impl CustomMember {
    pub fn new(
        averaging: Arc<Averaging>,
        trainer: Box<dyn Trainer>,
        saved: Option<&[u8]>,
    ) -> Result<Self> {
        let state = saved.map(restore).transpose()?.unwrap_or_default();
        Ok(Self { averaging, trainer, state, latest: None, sent: None })
    }

    fn parse(&self, request: &Request) -> Result<(Task, Parameters, Vec<Precision>)> {
        let (arrays, task) =
            (&self.averaging.job.first.arrays, self.averaging.task(request.step as usize));
        let parameters = arrays.with_values(request.bulk.clone()).ok_or(Error::MalformedRequest)?;
        let precisions: Vec<Precision> = request.parse_detail()?;
        let fits = precisions.len()
            == if let Task::Update(_) = task { arrays.forms().len() } else { 0 }
            && precisions.iter().all(|precision| precision.is_valid())
            && update::words(arrays.forms(), &precisions) <= MAX_UPDATE_WORDS;
        fits.then_some((task, parameters, precisions)).ok_or(Error::MalformedRequest)
    }

    fn fit(&mut self, parameters: &Parameters, round: u32) -> Result<&Trained> {
        if let Some(kept) = self.latest.take().filter(|kept| kept.round == round) {
            return Ok(self.latest.insert(kept));
        }
        let Fitted { arrays, rows, metrics } = self.trainer.fit(parameters, round)?;
        parameters.check(&arrays)?;
        let update = Update::new(arrays, parameters, self.weight("fit", rows)?)?;
        let weighed_metrics = fitted(&self.averaging.job).weigh(&metrics, update.rows)?;
        Ok(self.latest.insert(Trained { round, update, weighed_metrics }))
    }

    /// A count of rows and a weighted value for each of the job's metrics.
    fn evaluate(&mut self, parameters: &Parameters, round: u32) -> Result<Vec<f64>> {
        let evaluation = match round {
            0 => Evaluation::default(),
            _ => self.trainer.evaluate(parameters, round)?,
        };
        self.state.first_loss = self.state.first_loss.or(evaluation.loss());
        let Evaluation { metrics, rows } = evaluation;
        evaluated(&self.averaging.job).weigh(&metrics, self.weight("evaluate", rows)?)
    }

    /// The weights of all sites must fit a word together.
    fn weight(&self, method: &str, rows: u64) -> Result<u32> {
        let most = u32::MAX / self.averaging.sites as u32;
        u32::try_from(rows).ok().filter(|&rows| rows <= most).ok_or_else(|| {
            Error::Data(format!("{method} counted {rows} rows, but a site may count {most}"))
        })
    }
}
