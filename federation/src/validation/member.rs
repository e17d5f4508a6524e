//! A site's half: it gives each run its rows, and scores those that the run has not seen.

use std::sync::Arc;

use super::scored::{Scored, guarded};
use super::{Question, Run, Stage, Subject, Task, Validated, folds, looks, totals};
use crate::algorithm::{Gauge, Member, Sum};
use crate::job::Aim;
use crate::measures::Measures;
use crate::sum::{digest, restore, to_bytes};
use crate::{
    Digest, Error, Examples, Input, Outcome, Request, Result, SecretRng, TestResult, Words,
    classification,
};

pub(super) struct ValidatingMember {
    validated: Arc<Validated>,
    /// With folds: all the training rows, and each one's fold.
    kept: Option<(Examples, Vec<u32>)>,
    test: Option<Examples>,
    /// Under an epsilon a test set counts however few its rows, or a sum would show that there is one.
    is_test_counted: bool,
    run: Run,
    inner: Box<dyn Member>,
    /// The latest rows to be scored, with a hash of the scorers.
    scored: Option<(Digest, Vec<Scored>)>,
}

fn rows_of(run: Run, (all, folds): &(Examples, Vec<u32>)) -> Input {
    Input::rows(
        run.fold.map_or_else(|| all.clone(), |fold| all.select(|row| folds[row] != fold)),
        None,
    )
}

impl ValidatingMember {
    /// A fresh one begins with the final run, so that whatever is wrong with the rows shows at once.
    pub fn new(validated: Arc<Validated>, input: Input, saved: Option<&[u8]>) -> Result<Self> {
        let (run, saved) = saved.map(restore::<(Run, Vec<u8>)>).transpose()?.unzip();
        let (run, (training, test)) = (run.unwrap_or_default(), input.into_rows()?);
        ensure!(run.setting < validated.settings.len(), Error::damaged());
        let (input, kept) = if let Some(count) = validated.job.training.folds {
            let folds = folds::of_rows(&training, count, validated.job.training.seed);
            let why = "there are too few training rows for training.folds: all are in one fold";
            ensure!(folds.iter().any(|&fold| fold != folds[0]), Error::Data(why.into()));
            let kept = (training, folds);
            (rows_of(run, &kept), Some(kept))
        } else {
            (Input::rows(training, None), None)
        };
        let inner = validated.algorithm(run).clone().member(input, saved.as_deref())?;
        let is_test_counted = test.is_some() && validated.job.epsilon().is_some();
        let test = test.filter(|test| !test.rows.is_empty());
        Ok(Self { validated, kept, test, is_test_counted, run, inner, scored: None })
    }

    /// The inner half for a step of `run`, and the request as it numbers it.
    fn turn_to(
        &mut self,
        run: Run,
        step: usize,
        request: &Request,
    ) -> Result<(&mut dyn Member, Request)> {
        if let Some(kept) = self.kept.as_ref().filter(|_| run != self.run) {
            let inner = self.validated.algorithm(run).clone().member(rows_of(run, kept), None);
            (self.inner, self.run) =
                (inner.map_err(|error| self.validated.locate(run, error))?, run);
        }
        Ok((&mut *self.inner, Request { step: step as u32, ..request.clone() }))
    }

    /// Each fold's rows under the model that left them out.
    fn score_folds(
        &self,
        Question { setting, folds: scorers, .. }: &Question,
    ) -> Result<Vec<Scored>> {
        let (Some((all, folds)), validated) = (&self.kept, &self.validated) else {
            return Ok(Vec::new());
        };
        ensure!(scorers.len() == validated.folds() as usize, Error::MalformedRequest);
        let score = |(fold, scorer): (u32, &Vec<u8>)| {
            let scoring = validated.scoring(Run { setting: *setting, fold: Some(fold) });
            Scored::new(&validated.job, scoring, scorer, &all.select(|row| folds[row] == fold))
        };
        (0..).zip(scorers).map(score).collect()
    }

    fn score_test(&self, question: &Question) -> Result<Vec<Scored>> {
        let (validated, run) = (&self.validated, Run { setting: question.setting, fold: None });
        let score = |test: &Examples| match validated.needs_scores() {
            true => Scored::new(&validated.job, validated.scoring(run), &question.scorer, test),
            false => Ok(Scored {
                scores: Vec::new(),
                answers: Vec::new(),
                targets: test.targets.clone(),
            }),
        };
        self.test.iter().map(score).collect()
    }

    /// Nothing, at a site without test rows.
    fn score(&mut self, subject: Subject, question: &Question) -> Result<Vec<Scored>> {
        let key = match subject {
            Subject::Folds(_) => {
                digest(&[b"folds", &to_bytes(&(question.setting, &question.folds))])
            }
            Subject::Test => digest(&[b"test", &question.scorer]),
        };
        if self.scored.as_ref().is_none_or(|(known, _)| *known != key) {
            let parts = if subject == Subject::Test {
                self.score_test(question)
            } else {
                self.score_folds(question)
            };
            self.scored = Some((key, parts?));
        }
        Ok(self.scored.iter().flat_map(|(_, parts)| parts).cloned().collect())
    }

    /// Takes the model, has it give the test rows' labels itself, and notes this site's own figures.
    fn conclude(
        &self,
        request: &Request,
        question: &Question,
        parts: &mut [Scored],
        outcome: &mut Outcome,
    ) -> Result<()> {
        let (job, run) = (&*self.validated.job, Run { setting: question.setting, fold: None });
        let model = classification::read_model(
            job,
            request.bulk.bytes(),
            self.validated.scoring(run).max_bytes(),
        )?;
        for (part, test) in parts.iter_mut().zip(&self.test).filter(|_| job.aim() == Aim::Class) {
            let answers = classification::answers(&model, test.rows.values());
            part.answers = answers.into_iter().map(|answer| answer?.label()).collect();
        }
        outcome.report.test = self.own(parts).map(TestResult::from);
        outcome.report.folds = self.own(&self.score_folds(question)?);
        outcome.product = model.into();
        Ok(())
    }

    fn own(&self, parts: &[Scored]) -> Option<Measures> {
        let measures = totals::own(&self.validated.job, parts).filter(|_| !parts.is_empty())?;
        Some(match self.validated.job.data.classes.len() {
            2 => measures.with_ranking(looks::exact(parts, self.validated.gives_risks())),
            _ => measures,
        })
    }
}

impl Member for ValidatingMember {
    fn admit(&mut self, request: &Request) -> Result<()> {
        let Task::Train(run, step) = self.validated.tasks[request.step as usize] else {
            return Ok(());
        };
        let (inner, request) = self.turn_to(run, step, request)?;
        inner.admit(&request)
    }

    fn answer(
        &mut self,
        request: &Request,
        secret: &mut SecretRng,
        outcome: &mut Outcome,
    ) -> Result<Words> {
        let (subject, stage) = match self.validated.tasks[request.step as usize] {
            Task::Assess(subject, stage) => (subject, stage),
            Task::Train(run, step) => {
                let (inner, request) = self.turn_to(run, step, request)?;
                let mut unused = Outcome::default();
                return inner.answer(
                    &request,
                    secret,
                    if run.fold.is_some() { &mut unused } else { outcome },
                );
            }
        };
        let question: Question = request.parse_detail()?;
        let is_valid =
            question.setting < self.validated.settings.len() && looks::are_valid(&question.cuts);
        ensure!(is_valid, Error::MalformedRequest);
        let mut parts = self.score(subject, &question)?;
        if (subject, stage) == (Subject::Test, Stage::Totals) {
            self.conclude(request, &question, &mut parts, outcome)?;
        }
        let words = match stage {
            Stage::Look(_) => looks::term(&self.validated.job, &parts, &question.cuts),
            Stage::Totals => totals::term(&self.validated.job, &parts, secret),
        };
        Ok(guarded(words, self.is_test_counted || !parts.is_empty(), secret))
    }

    fn gauge(&self, sum: Sum) -> Option<Gauge> {
        match self.validated.tasks[sum.step] {
            Task::Train(run @ Run { fold: None, .. }, step) if run == self.run => {
                self.inner.gauge(Sum { step, ..sum })
            }
            _ => None,
        }
    }

    fn save(&self) -> Vec<u8> {
        to_bytes(&(self.run, self.inner.save()))
    }
}
