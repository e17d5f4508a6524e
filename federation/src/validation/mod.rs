//! Validation by sums, around any algorithm that makes a model.
//!
//! The inner algorithm is run once for each fold of each candidate setting, and then on all rows.
//! Each setting is assessed on the rows that its folds held out, and the final model on the test rows.

mod folds;
mod hiding;
mod leader;
mod looks;
mod member;
mod scored;
mod totals;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::algorithm::{Algorithm, Leader, Member, Scoring};
use crate::job::{Aim, Epsilon};
use crate::step::shares;
use crate::{Error, Exposure, Input, Job, Result, Step, privacy};

/// The parts of the privacy budget that one assessment's sums take.
const FIRST_LOOK_SHARE: f64 = 0.012;
const CLOSER_LOOK_SHARE: f64 = 0.038;
const CONFUSION_SHARE: f64 = 0.03;
/// For a number or a time, which one sum assesses.
const TOTALS_SHARE: f64 = 0.06;

/// How many closer looks may follow the first, without an epsilon.
const CLOSER_LOOKS: usize = 3;
const MAX_STEPS: usize = 1 << 20;

type Builder = fn(Arc<Job>, usize) -> Result<Arc<dyn Algorithm>>;

pub(crate) struct Validated {
    job: Arc<Job>,
    settings: Vec<Setting>,
    tasks: Vec<Task>,
    steps: Vec<Step>,
}

/// One candidate among the job's settings.
struct Setting {
    name: String,
    /// For all rows, and for all but a fold.
    whole: Arc<dyn Algorithm>,
    fold: Arc<dyn Algorithm>,
}

/// One pass through an inner algorithm.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Run {
    setting: usize,
    /// The one that it leaves out.
    fold: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Task {
    /// With the step's place in the inner algorithm.
    Train(Run, usize),
    Assess(Subject, Stage),
}

/// What is assessed.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    /// The folds of this setting, on the rows that they left out.
    Folds(usize),
    /// The final model, on the test rows.
    Test,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// A [histogram of scores](looks), for two classes. The first is numbered 0.
    Look(usize),
    /// The [totals] that end each assessment.
    Totals,
}

/// The detail of an assessment's requests. The very last has the model for its bulk.
#[derive(Default, Serialize, Deserialize)]
struct Question {
    setting: usize,
    /// The final model's scorer, and each fold's.
    scorer: Vec<u8>,
    folds: Vec<Vec<u8>>,
    /// Where a look divides the scores.
    cuts: Vec<f32>,
}

/// The job's algorithm as `build` makes it, with the sums of validation if it makes a model.
pub(crate) fn around(build: Builder, job: Arc<Job>, sites: usize) -> Result<Arc<dyn Algorithm>> {
    let mut settings = Vec::new();
    for (name, candidate) in job.candidates().map_err(Error::Job)? {
        let named = |error| {
            if name.is_empty() { error } else { Error::Job(format!("with {name}: {error}")) }
        };
        let [whole, fold] = with_its_part(candidate).map(Arc::new);
        let whole = build(whole, sites).map_err(named)?;
        if whole.scoring().is_none() {
            return Ok(whole);
        }
        let fold = if job.training.folds.is_some() { build(fold, sites)? } else { whole.clone() };
        settings.push(Setting { name, whole, fold });
    }
    let mut validated = Validated { job, settings, tasks: Vec::new(), steps: Vec::new() };
    validated.list_steps()?;
    Ok(Arc::new(validated))
}

/// The job as the final run sees it, and as a fold's does. All runs have the same part of an
/// epsilon, so that the folds show what the noise does to the final model.
fn with_its_part(mut job: Job) -> [Job; 2] {
    let Some(folds) = job.training.folds.take() else { return [job.clone(), job] };
    if let Some(epsilon) = job.epsilon() {
        let rho = privacy::rho_for(epsilon, job.privacy.delta) / f64::from(folds + 1);
        job.privacy.epsilon = Some(Epsilon::Limit(privacy::epsilon_for(rho, job.privacy.delta)));
    }
    let mut fold = job.clone();
    fold.privacy.expected_rows = job.privacy.expected_rows.map(|rows| rows - rows / folds);
    [job, fold]
}

impl Validated {
    fn folds(&self) -> u32 {
        self.job.training.folds.unwrap_or(0)
    }

    fn algorithm(&self, run: Run) -> &Arc<dyn Algorithm> {
        let setting = &self.settings[run.setting];
        if run.fold.is_some() { &setting.fold } else { &setting.whole }
    }

    fn scoring(&self, run: Run) -> &dyn Scoring {
        self.algorithm(run).scoring().expect("only an algorithm that scores is wrapped")
    }

    fn gives_risks(&self) -> bool {
        self.scoring(Run::default()).gives_risks()
    }

    /// Whether the final model's scores are needed, rather than only its answers.
    fn needs_scores(&self) -> bool {
        self.job.data.classes.len() <= 2
    }

    /// Says in which fold, and with which setting, a fit failed.
    fn locate(&self, Run { setting, fold }: Run, error: Error) -> Error {
        let Some(fold) = fold else { return error };
        let name = &self.settings[setting].name;
        let with = if name.is_empty() { String::new() } else { format!(" and with {name}") };
        let locate = |why| format!("without fold {} of {}{with}: {why}", fold + 1, self.folds());
        match error {
            Error::Data(why) => Error::Data(locate(why)),
            Error::Training(why) => Error::Training(locate(why)),
            other => other,
        }
    }

    /// The stages of an assessment, with their parts of the budget.
    fn stages(&self) -> Vec<(Stage, f64)> {
        let closer = if self.job.epsilon().is_some() { 1 } else { CLOSER_LOOKS };
        let look =
            |it| (Stage::Look(it), if it == 0 { FIRST_LOOK_SHARE } else { CLOSER_LOOK_SHARE });
        let looks = (0..=closer).map(look).filter(|_| self.job.data.classes.len() == 2);
        let share = if self.job.aim() == Aim::Class { CONFUSION_SHARE } else { TOTALS_SHARE };
        looks.chain([(Stage::Totals, share)]).collect()
    }

    fn list_steps(&mut self) -> Result<()> {
        let assessed: f64 = self.stages().iter().map(|(_, share)| share).sum();
        let assessments = if self.folds() > 0 { 2.0 } else { 1.0 };
        let run_share = (1.0 - assessments * assessed).max(0.0) / f64::from(self.folds() + 1);
        for setting in (0..self.settings.len()).filter(|_| self.folds() > 0).collect::<Vec<_>>() {
            for fold in 0..self.folds() {
                self.list_run(Run { setting, fold: Some(fold) }, run_share)?;
            }
            self.list_assessment(Subject::Folds(setting));
        }
        // Only the chosen one is taken.
        for setting in 0..self.settings.len() {
            self.list_run(Run { setting, fold: None }, run_share)?;
        }
        self.list_assessment(Subject::Test);
        Ok(())
    }

    fn list_run(&mut self, run: Run, run_share: f64) -> Result<()> {
        let steps = self.algorithm(run).steps();
        let (all, trial) =
            (shares(&steps), run.fold.map(|it| run.setting as u32 * self.folds() + it + 1));
        // Else a coordinator could choose the setting, by giving up the sums of the others.
        let is_compared = trial.is_some() && self.settings.len() > 1;
        for (place, step) in steps.into_iter().enumerate() {
            let exposure =
                step.exposure.map(|it| Exposure { share: run_share * it.share / all, ..it });
            self.steps.push(Step {
                exposure,
                trial,
                round: step.round.filter(|_| trial.is_none()),
                may_miss_sites: step.may_miss_sites && !is_compared,
                dispensable: step.dispensable && !is_compared,
                ..step
            });
            self.tasks.push(Task::Train(run, place));
        }
        let why = || {
            format!("the job would take over {MAX_STEPS} sums; use fewer folds, settings or rounds")
        };
        ensure!(self.steps.len() <= MAX_STEPS, Error::Job(why()));
        Ok(())
    }

    fn list_assessment(&mut self, subject: Subject) {
        let runs = (0..self.settings.len())
            .flat_map(|setting| [None, Some(0)].map(|fold| Run { setting, fold }));
        let most = runs.map(|run| self.scoring(run).max_bytes()).max().unwrap_or(0);
        let bytes = (self.folds() as usize + 2) * (most + 64) + looks::MAX_CUTS * size_of::<f32>();
        let is_test = subject == Subject::Test;
        for (stage, share) in self.stages() {
            let step = match stage {
                Stage::Look(_) => looks::step(&self.job, is_test, share, bytes),
                Stage::Totals => totals::step(&self.job, is_test, share, bytes),
            };
            // A job can end without its test, but a choice among settings cannot be left out.
            self.steps.push(Step { dispensable: is_test, ..step });
            self.tasks.push(Task::Assess(subject, stage));
        }
    }
}

impl Algorithm for Validated {
    fn steps(&self) -> Vec<Step> {
        self.steps.clone()
    }

    fn leader(self: Arc<Self>, saved: Option<&[u8]>) -> Result<Box<dyn Leader>> {
        Ok(Box::new(leader::ValidatingLeader::new(self, saved)?))
    }

    fn member(self: Arc<Self>, input: Input, saved: Option<&[u8]>) -> Result<Box<dyn Member>> {
        Ok(Box::new(member::ValidatingMember::new(self, input, saved)?))
    }
}

#[cfg(test)]
mod tests;
