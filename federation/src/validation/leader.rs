//! The coordinator's half: it takes the inner algorithm through its runs, and reads the assessments.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::looks::{self, Look};
use super::scored::unspoilt;
use super::{Question, Run, Stage, Subject, Task, Validated, hiding, totals};
use crate::algorithm::{Leader, Sum};
use crate::measures::{Measure, Measures};
use crate::report::Choice;
use crate::sum::to_bytes;
use crate::{Bulk, Error, Product, Report, Request, Result, TestResult, classification};

/// Settings are compared by the first of these that they have, each with whether more is better.
const MERITS: [(Measure, bool); 5] = [
    (Measure::Brier, false),
    (Measure::Auroc, true),
    (Measure::Rmse, false),
    (Measure::Concordance, true),
    (Measure::Accuracy, true),
];

pub(super) struct ValidatingLeader {
    validated: Arc<Validated>,
    state: State,
    /// Of the run in the state.
    inner: Option<Box<dyn Leader>>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    run: Option<Run>,
    /// Takes what a fold's sums show, which is not the job's result.
    scratch: Report,
    /// Of the folds that are done under the setting in hand, and of the best setting's.
    scorers: Vec<Vec<u8>>,
    chosen_scorers: Vec<Vec<u8>>,
    chosen: usize,
    /// Why folds under the setting in hand have no proper fit.
    flaws: Vec<String>,
    /// For each setting so far.
    trials: Vec<Measures>,
    /// The latest of the assessment in hand, with its number.
    look: Option<(usize, Look)>,
}

impl ValidatingLeader {
    pub fn new(validated: Arc<Validated>, saved: Option<&[u8]>) -> Result<Self> {
        let saved = saved.map(postcard::take_from_bytes::<State>).transpose();
        let (state, rest) = saved.map_err(|_| Error::damaged())?.unwrap_or_default();
        let settings = state.run.iter().map(|run| run.setting).chain([state.chosen]);
        ensure!(settings.max() < Some(validated.settings.len()), Error::damaged());
        ensure!(state.look.iter().all(|(_, look)| look.is_whole()), Error::damaged());
        let inner = state.run.map(|run| validated.algorithm(run).clone().leader(Some(rest)));
        Ok(Self { inner: inner.transpose()?, validated, state })
    }

    fn inner(&self) -> Result<&dyn Leader> {
        self.inner.as_deref().ok_or_else(Error::damaged)
    }

    /// Ends any other run, and begins this one.
    fn turn_to(&mut self, run: Option<Run>) -> Result<()> {
        if self.state.run == run {
            return Ok(());
        }
        if let Some(done) = self.state.run {
            let scorer =
                self.inner()?.scorer().map_err(|error| self.validated.locate(done, error))?;
            self.state.scorers.push(scorer);
            let flaw = self.inner()?.flaw().map(Error::Data);
            self.state.flaws.extend(flaw.map(|it| self.validated.locate(done, it).to_string()));
        }
        self.inner =
            run.map(|run| self.validated.algorithm(run).clone().leader(None)).transpose()?;
        (self.state.run, self.state.scratch) = (run, Report::default());
        Ok(())
    }

    /// For the look with this number, if it is to be taken.
    fn cuts(&self, number: usize) -> Option<Vec<f32>> {
        match &self.state.look {
            _ if number == 0 => Some(looks::first_cuts(&self.validated.job)),
            look => look.as_ref()?.1.closer(),
        }
    }

    fn question(&self, subject: Subject, stage: Stage) -> Result<Option<Question>> {
        let cuts =
            if let Stage::Look(number) = stage { self.cuts(number) } else { Some(Vec::new()) };
        let (Some(cuts), state) = (cuts, &self.state) else { return Ok(None) };
        Ok(Some(match subject {
            Subject::Folds(setting) => {
                Question { setting, folds: state.scorers.clone(), cuts, scorer: Vec::new() }
            }
            Subject::Test => {
                let scorer = self.validated.needs_scores().then(|| self.inner()?.scorer());
                // The last request is all that a site needs to find its own figures, also after a restart.
                let folds =
                    if stage == Stage::Totals { state.chosen_scorers.clone() } else { Vec::new() };
                Question {
                    setting: state.chosen,
                    scorer: scorer.transpose()?.unwrap_or_default(),
                    folds,
                    cuts,
                }
            }
        }))
    }

    fn assess(&mut self, sum: Sum) -> Option<Measures> {
        let (validated, look) = (&self.validated, self.state.look.take());
        let measures = totals::read(&validated.job, unspoilt(sum.words)?, sum.noise)?;
        // A look that should have had a closer one, which was given up, is too coarse to be used.
        let is_final = |(number, look): &(usize, Look)| {
            !validated.tasks.contains(&Task::Assess(Subject::Test, Stage::Look(number + 1)))
                || look.closer().is_none()
        };
        Some(match look.filter(is_final) {
            Some((_, look)) => measures.with_noisy_ranking(&look.ranking(validated.gives_risks())),
            None => measures,
        })
    }

    /// Keeps the best setting so far, or the first of equals.
    fn weigh(&mut self, mut trial: Option<Measures>, report: &mut Report) {
        let state = &mut self.state;
        let flaws = std::mem::take(&mut state.flaws);
        // A few scores without bound would decide it.
        if let Some(trial) = trial.as_mut().filter(|_| !flaws.is_empty()) {
            trial.estimates.remove(&Measure::CalibrationSlope);
        }
        state.trials.push(trial.clone().unwrap_or_default());
        let is_known = |(measure, _): &(Measure, bool)| {
            state.trials.iter().any(|it| it.value(*measure).is_some())
        };
        let (measure, is_more_better) = MERITS.into_iter().find(is_known).unwrap_or(MERITS[0]);
        let merit =
            |trial: &Measures| trial.value(measure).map(|it| if is_more_better { it } else { -it });
        report.flawed_folds.extend(flaws);
        let published =
            |trial: &Measures| hiding::published(trial, report.statistics.table.as_ref());
        let (setting, scorers) = (state.trials.len() - 1, std::mem::take(&mut state.scorers));
        if setting == 0 || merit(&state.trials[setting]) > merit(&state.trials[state.chosen]) {
            (state.chosen, state.chosen_scorers, report.folds) =
                (setting, scorers, trial.as_ref().map(published));
        }
        let settings = self.validated.settings.iter().zip(&state.trials);
        let merits = settings.map(|(setting, it)| {
            (setting.name.clone(), published(it).estimates.get(&measure).copied())
        });
        report.choice = (!self.validated.job.choose.is_empty()).then(|| Choice {
            measure,
            merits: merits.collect(),
            chosen: state.chosen,
        });
    }
}

impl Leader for ValidatingLeader {
    fn ask(&mut self, step: usize) -> Result<Option<Request>> {
        match self.validated.tasks[step] {
            Task::Train(Run { setting, fold: None }, _) if setting != self.state.chosen => Ok(None),
            Task::Train(run, place) => {
                self.turn_to(Some(run))?;
                let request = self.inner.as_mut().expect("the run has begun").ask(place);
                let request = request.map_err(|error| self.validated.locate(run, error))?;
                Ok(request.map(|request| Request { step: step as u32, ..request }))
            }
            Task::Assess(subject, stage) => {
                if subject != Subject::Test {
                    self.turn_to(None)?;
                }
                let Some(question) = self.question(subject, stage)? else { return Ok(None) };
                let is_last = (subject, stage) == (Subject::Test, Stage::Totals);
                let bulk = match is_last.then(|| self.product()).transpose()? {
                    Some(Product::Model(model)) => classification::delivery(&model),
                    _ => Bulk::default(),
                };
                Ok(Some(Request::new(step, bulk, &question)))
            }
        }
    }

    fn words(&self, step: usize) -> Option<usize> {
        match self.validated.tasks[step] {
            Task::Train(_, place) => self.inner.as_ref()?.words(place),
            Task::Assess(_, Stage::Look(number)) => {
                Some(looks::words(&self.validated.job, self.cuts(number)?.len()))
            }
            Task::Assess(_, Stage::Totals) => None,
        }
    }

    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        match self.validated.tasks[sum.step] {
            Task::Train(run, step) => {
                let report = if run.fold.is_some() { &mut self.state.scratch } else { report };
                let absorbed = self
                    .inner
                    .as_mut()
                    .expect("the run has begun")
                    .absorb(Sum { step, ..sum }, report);
                absorbed.map_err(|error| self.validated.locate(run, error))?;
            }
            Task::Assess(_, Stage::Look(number)) => {
                let parts = self.cuts(number).zip(unspoilt(sum.words));
                self.state.look =
                    parts.map(|(cuts, words)| (number, Look::new(cuts, words, sum.noise)));
            }
            Task::Assess(Subject::Folds(_), Stage::Totals) => {
                let trial = self.assess(sum);
                self.weigh(trial, report);
            }
            Task::Assess(Subject::Test, Stage::Totals) => {
                report.test = self.assess(sum).map(TestResult::from)
            }
        }
        Ok(())
    }

    fn product(&self) -> Result<Product> {
        self.inner()?.product()
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend(to_bytes(&self.state));
        self.inner.iter().for_each(|inner| inner.save(bytes));
    }
}
