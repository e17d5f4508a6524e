//! The half of network training that learns from the sums.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tacita_models::float::Network;
use tacita_models::onnx;
use tacita_models::training::Steady;
use tacita_plan::Model;
use tacita_plan::card::Version;

use super::compile::{Attempt, Faults};
use super::moments::{self, Moments};
use super::rounding::InputCodes;
use super::rounds::{Measures, Progress, Turn};
use super::scores::Line;
use super::target::Target;
use super::tasks::Task;
use super::{Briefing, Training, features, risks, stand_ins};
use crate::algorithm::{Leader, Sum};
use crate::sum::{restore, to_bytes};
use crate::survey::{FEW, Focus, Look};
use crate::{Bulk, Error, Product, Report, Request, Result, units, wide};

/// A candidate's faults may exceed the tolerated ones by this many rows, and deviations of noise.
/// A few rows then change no card, even at the site whose weight is greatest.
const LUCKY_ROWS: f64 = 2.0 * (FEW - 1) as f64;
const LUCKY_DEVIATIONS: f64 = 3.5;

pub(super) struct NetworkLeader {
    training: Arc<Training>,
    state: State,
    /// The parameters as they are sent, until they change.
    bulk: Option<Bulk>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    class_rows: Vec<f64>,
    are_bytes: bool,
    focus: Focus,
    moments: Vec<Moments>,
    progress: Progress,
    sketch: Option<Vec<u32>>,
    /// What follows a candidate that failed, and the shares of rows on which it did.
    retry: Option<(Attempt, Faults)>,
    /// The file of the candidate in hand, which takes long to compile.
    candidate: Option<Vec<u8>>,
    has_passed: bool,
}

impl NetworkLeader {
    pub fn new(training: Arc<Training>, saved: Option<&[u8]>) -> Result<Self> {
        let state = match saved {
            Some(saved) => restore(saved)?,
            None => {
                State { progress: Progress::new(training.network.parameters()), ..State::default() }
            }
        };
        Ok(Self { training, state, bulk: None })
    }

    fn absorb_census(&mut self, sum: &[u64], noise: f64, report: &mut Report) -> Result<()> {
        let (job, state) = (&*self.training.job, &mut self.state);
        let (class_rows, rows) = if job.epsilon().is_some() {
            let class_rows: Vec<f64> = sum.iter().map(|word| word.cast_signed() as f64).collect();
            let rows = class_rows.iter().sum::<f64>().max(1.0);
            (class_rows, rows)
        } else {
            let mut blurred = wide::decode(sum);
            let [rows, not_bytes] = blurred.split_off(job.data.classes.len().max(2))[..] else {
                unreachable!("the step's length")
            };
            let factor = rows / blurred.iter().sum::<f64>();
            let is_plausible =
                (1.0..1e12).contains(&rows) && (factor.is_finite() || job.data.target.is_some());
            ensure!(is_plausible, Error::ImplausibleSum("the rows"));
            if job.data.target.is_some() {
                state.progress.briefing.target =
                    Some(Target::exact([blurred[0], blurred[1]], rows)?);
                blurred.clear();
            }
            (report.rows, state.are_bytes) =
                (Some(rows as u64), not_bytes < 1.5 * FEW as f64 && not_bytes < rows / 2.0);
            (blurred.into_iter().map(|count| count * factor).collect(), rows)
        };
        state.class_rows = class_rows.into_iter().map(|count| count.max(noise).max(1.0)).collect();
        state.progress.briefing.rows = rows;
        if let (None, None, Some(biases)) =
            (job.start(), &job.data.target, self.training.network.score_biases())
        {
            risks::start_from_rates(&mut state.progress.parameters[biases], &state.class_rows);
        }
        Ok(())
    }

    fn absorb_survey(&mut self, step: usize, sum: &[u64]) -> Result<()> {
        let (job, state) = (&*self.training.job, &mut self.state);
        let (survey, may_look_closer) =
            (super::survey(job), matches!(self.training.tasks[step + 1], Task::Survey(_)));
        if self.training.tasks[step] == Task::Survey(Look::Magnitudes) {
            // A site has set aside what lies beyond the job's ranges, and the rest is meant.
            let bounds = features::bounds(job);
            state.focus = survey
                .focus_past_codes(sum, |group| job.data.image.is_none() && bounds[group].is_none());
        } else if let Some(histograms) = survey.read(&mut state.focus, sum, 0.0, may_look_closer) {
            state.progress.briefing.features =
                features::surveyed(job, &histograms, &state.focus.extents, state.are_bytes)?;
        }
        Ok(())
    }

    fn absorb_comparison(&mut self, sum: &[u64], noise: f64, report: &mut Report) {
        let (attempt, rows) = (self.attempt(), self.state.progress.briefing.rows);
        let [weight, differing, unanswered] = match *sum {
            [differing, unanswered] => {
                [rows, differing.cast_signed() as f64, unanswered.cast_signed() as f64]
            }
            _ => wide::decode(sum).try_into().expect("the step's length"),
        };
        let faults = Faults { differing: differing / weight, unanswered: unanswered / weight };
        let leeway = (LUCKY_ROWS + LUCKY_DEVIATIONS * 2f64.sqrt() * noise) / rows;
        match attempt.next(&self.training.job, faults, leeway) {
            Some(next) => (self.state.retry, self.state.candidate) = (Some((next, faults)), None),
            None => {
                self.state.has_passed = true;
                // Under noise, it shows only that nothing is far wrong.
                report.agreement =
                    (noise == 0.0).then_some(1.0 - faults.differing - faults.unanswered);
            }
        }
    }

    fn attempt(&self) -> Attempt {
        let first = Attempt::first(&self.training.job, self.state.sketch.is_some());
        self.state.retry.map_or(first, |(next, _)| next)
    }

    fn trained(&self) -> Result<Network> {
        let (mut network, progress) = (self.training.network.clone(), &self.state.progress);
        let why = "every round was rolled back; try lower learning rates";
        ensure!(progress.kept_rounds > 0, Error::Training(why.into()));
        network.set_parameters(&progress.parameters);
        features::set_scaling(&self.training.job, &progress.briefing.features, &mut network);
        progress.briefing.target.iter().for_each(|it| it.unscale(&self.training.job, &mut network));
        Ok(network.binarised().into_owned())
    }

    fn candidate(&mut self) -> Result<&[u8]> {
        if self.state.candidate.is_none() {
            let Briefing { features, rows, .. } = &self.state.progress.briefing;
            let sketch = self.state.sketch.as_deref().map(|sketch| (sketch, *rows));
            let (job, network) = (&self.training.job, self.trained()?);
            let model = self.attempt().compile(job, &network, features, sketch)?;
            self.state.candidate = Some(model.with_version(Version::default()).to_bytes().to_vec());
        }
        Ok(self.state.candidate.as_deref().expect("it has been made"))
    }

    fn model(&self) -> Result<Model> {
        match (&self.state.candidate, self.state.retry) {
            (Some(file), _) if self.state.has_passed => {
                let model = Model::from_bytes(file).map_err(|_| Error::damaged())?;
                let (mut network, features) =
                    (self.trained()?, &self.state.progress.briefing.features);
                if let Some(InputCodes { range, bits }) =
                    InputCodes::of(&self.training.job, features)
                {
                    network.round_inputs(range, bits);
                }
                Ok(model.with_onnx(onnx::export(&network)))
            }
            (None, Some((_, Faults { differing, unanswered }))) => Err(Error::Training(format!(
                "no integer model follows the trained network: the last differed on {:.1}% of the \
                 rows, and had no answer for {:.1}%",
                100.0 * differing.max(0.0),
                100.0 * unanswered.max(0.0)
            ))),
            _ => Err(Error::Training("every check of the integer model was interrupted".into())),
        }
    }

    fn bulk(&mut self) -> Bulk {
        let words = self.state.progress.parameters.iter().map(|x| x.to_le_bytes());
        self.bulk
            .get_or_insert_with(|| Bulk::new(words.collect::<Vec<_>>().into_flattened()))
            .clone()
    }
}

impl Leader for NetworkLeader {
    fn ask(&mut self, step: usize) -> Result<Option<Request>> {
        let State { progress, focus, moments, has_passed, .. } = &self.state;
        let mut briefing = progress.briefing.clone();
        let scale = briefing.scale.take();
        let bulk = match self.training.tasks[step] {
            Task::Units | Task::Census | Task::Moments | Task::Survey(Look::Magnitudes) => {
                return Ok(Some(Request::empty(step)));
            }
            Task::Survey(_) => {
                return Ok(briefing.features.is_empty().then(|| focus.request(step)));
            }
            Task::Distances => {
                return Ok(Some(Request::new(step, Bulk::default(), &moments::means(moments))));
            }
            Task::Update(round) if round != progress.scaled_round => return Ok(None),
            Task::Update(_) => {
                briefing.scale = scale;
                self.bulk()
            }
            Task::Compare if *has_passed => return Ok(None),
            Task::Compare => Bulk::new([self.bulk().bytes(), self.candidate()?].concat()),
            Task::Train(_) | Task::Check | Task::Gradient(_) | Task::Risks | Task::Sketch => {
                self.bulk()
            }
        };
        Ok(Some(Request::new(step, bulk, &briefing)))
    }

    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        let Sum { step, words: sum, sites, noise } = sum;
        let Self { training, state, .. } = self;
        let (job, task) = (&*training.job, training.tasks[step]);
        let mut turn = Turn { training, progress: &mut state.progress, report };
        // Only a round that was opened as planned is sure to have left the parameters alone.
        let bulk = self.bulk.take();
        match task {
            Task::Train(round) => {
                let opened = turn.open(round, sum);
                self.bulk = bulk.filter(|_| opened.is_ok());
                report.round(round).rolled_back = opened.err();
            }
            Task::Update(round) => {
                report.round(round).rolled_back = turn.update(round, sum, sites).err()
            }
            Task::Gradient(round) => {
                report.round(round).rolled_back = turn.private_step(round, sum, noise).err()
            }
            Task::Check => drop(turn.check(&Measures::decode(sum))),
            Task::Units => units::check(job, sum.as_u64(), noise)?,
            Task::Census => self.absorb_census(sum.as_u64(), noise, report)?,
            Task::Survey(_) => self.absorb_survey(step, sum.as_u64())?,
            Task::Moments => {
                let rows = state.progress.briefing.rows;
                state.moments = moments::absorb_first(rows, sum.as_u64(), noise);
                if !job.has_summary() {
                    report.statistics.table = moments::table(job, rows, sum.as_u64(), noise);
                }
            }
            Task::Distances => {
                let Briefing { features, target, .. } = &mut state.progress.briefing;
                *features = moments::absorb_second(job, &state.moments, sum.as_u64(), noise);
                *target = features.pop_if(|_| job.data.target.is_some()).map(Target::noisy);
            }
            Task::Risks => {
                let biases = training.network.score_biases().expect("the task is listed");
                let biases = &mut state.progress.parameters[biases];
                let Briefing { target, rows, .. } = state.progress.briefing;
                match target {
                    Some(target) => {
                        biases[0] -= risks::mean_error(sum.as_u64()[0], noise, rows, target)
                    }
                    None => risks::correct(biases, &state.class_rows, sum.as_u64()),
                }
            }
            Task::Sketch => state.sketch = Some(sum.as_u32().to_vec()),
            Task::Compare => self.absorb_comparison(sum.as_u64(), noise, report),
        }
        Ok(())
    }

    fn product(&self) -> Result<Product> {
        self.model().map(Product::from)
    }

    fn scorer(&self) -> Result<Vec<u8>> {
        let (job, state, model) = (&*self.training.job, &self.state, self.model()?);
        let Briefing { features, rows, .. } = &state.progress.briefing;
        let features = features::per_value(features.iter().copied(), job.schema().width());
        let draw =
            || stand_ins::rows(job, &features, state.sketch.as_deref().map(|it| (it, *rows)), 0);
        let line = Line::fit(&Steady::new(&self.trained()?), &model, draw);
        Ok([&to_bytes(&line), state.candidate.as_deref().expect("the model was read from it")]
            .concat())
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend(to_bytes(&self.state));
    }
}
