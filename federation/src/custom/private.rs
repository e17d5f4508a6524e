//! A custom job with an epsilon: DP-SGD (Abadi et al. 2016), with Adam's step.
//!
//! A round is one sum. Each site draws a secret sample of its rows, its trainer gives their gradients,
//! and the site clips and adds them. Noise is added as in any job. Nothing else of a trainer's is sent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tacita_models::training::CLIP_UNITS;

use super::{ALL_ROLLED_BACK, IMPLAUSIBLE, resume, weights};
use crate::algorithm::{Algorithm, Gauge, Leader, Member, Sum};
use crate::arrays::Parameters;
use crate::network::optimiser::Adam;
use crate::privacy::{ClippedSum, Sample, length};
use crate::sum::to_bytes;
use crate::trainer::PrivateTrainer;
use crate::{
    Error, Input, Job, Outcome, Product, Report, Request, Result, SecretRng, Step, TestResult,
    Width, Words,
};

const NEEDS_GRADIENTS: &str = "with an epsilon, a custom job needs a trainer that gives each row's \
    gradient, since nothing bounds what fit reveals";

const DEFAULT_ROUNDS: u32 = 300;
/// By default, each row is drawn about this often over all rounds.
const EPOCHS: u64 = 15;
/// So few rows take no time, and a smaller sample would only add to the noise.
const FEWEST_DRAWN: u64 = 512;
/// Adam moves each weight by about its rate. By default, its first step is no longer than this.
const LONGEST_STEP: f64 = 2.0;
/// Over all rounds, noise alone moves a weight by about this much.
const DRIFT: f64 = 0.1;
const STEEPEST_RATE: f64 = 0.1;
const MOMENTUM: f32 = 0.9;
const CLIP: f32 = 1.0;
/// A sum is implausible if this many times the expected rows could not have given it.
const LEEWAY: f64 = 4.0;

pub(super) struct Descent {
    job: Arc<Job>,
    rounds: u32,
    weights: usize,
    /// How many rows a round is expected to draw, over all sites.
    batch: u32,
    expected_rows: u32,
}

impl Descent {
    pub fn new(job: Arc<Job>) -> Result<Self> {
        let (rounds, weights) =
            (job.training.rounds.unwrap_or(DEFAULT_ROUNDS), weights::count(&job));
        ensure!(weights > 0, Error::Job("model.start holds only buffers: nothing to learn".into()));
        let expected_rows = job.privacy.expected_rows.expect("a checked job");
        let usual = (EPOCHS * u64::from(expected_rows) / u64::from(rounds)).max(FEWEST_DRAWN);
        let batch = job.training.batch.unwrap_or(usual.min(expected_rows.into()) as u32);
        Ok(Self { job, rounds, weights, batch, expected_rows })
    }

    /// `noise` is the deviation in each word of a sum. The less of a step that is, the longer it may be.
    fn first_rate(&self, noise: f64) -> f32 {
        let root = (self.weights as f64).sqrt();
        let signal = f64::from(self.batch) * CLIP_UNITS / root / noise;
        let calm = DRIFT * (3.0 / f64::from(self.rounds) * (1.0 + signal / 2.0)).sqrt();
        let usual = calm.min(LONGEST_STEP / root).min(STEEPEST_RATE);
        self.job.training.learning_rate.unwrap_or(usual as f32)
    }
}

impl Algorithm for Descent {
    fn steps(&self) -> Vec<Step> {
        let bytes = self.job.first.arrays.bulk.bytes().len();
        let step = |purpose, words| Step::new(purpose, Width::U64, words, bytes);
        let gradients = step("the clipped gradients of a secret sample of rows", self.weights);
        let delivery = step("no numbers, to end the job", 0).exposed(0.0, 0.0);
        let round = |round| gradients.clone().exposed(1.0, CLIP_UNITS).in_round(round);
        (1..=self.rounds).map(round).chain([Step { dispensable: true, ..delivery }]).collect()
    }

    fn sampling_rate(&self) -> Option<f64> {
        Some(f64::from(self.batch) / f64::from(self.expected_rows)).filter(|&rate| rate < 1.0)
    }

    fn leader(self: Arc<Self>, saved: Option<&[u8]>) -> Result<Box<dyn Leader>> {
        let (state, parameters) = resume(&self.job, saved)?;
        Ok(Box::new(PrivateLeader { descent: self, state, parameters }))
    }

    fn member(self: Arc<Self>, input: Input, _: Option<&[u8]>) -> Result<Box<dyn Member>> {
        let Input::PrivateTrainer(trainer) = input else {
            return Err(Error::Job(NEEDS_GRADIENTS.into()));
        };
        Ok(Box::new(PrivateMember { descent: self, trainer, own_length: None }))
    }
}

struct PrivateLeader {
    descent: Arc<Descent>,
    state: State,
    parameters: Parameters,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    adam: Adam,
    is_trained: bool,
}

impl Leader for PrivateLeader {
    fn ask(&mut self, step: usize) -> Result<Option<Request>> {
        let may_go_on = self.state.is_trained || step < self.descent.rounds as usize;
        ensure!(may_go_on, Error::Training(ALL_ROLLED_BACK.into()));
        Ok(Some(Request::new(step, self.parameters.bulk.clone(), &())))
    }

    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        let Descent { ref job, rounds, weights, batch, expected_rows } = *self.descent;
        let Some(left) = rounds.checked_sub(sum.step as u32).filter(|&left| left > 0) else {
            return Ok(());
        };
        let slopes = sum.words.as_u64().iter().map(|word| word.cast_signed() as f64);
        let longest =
            LEEWAY * f64::from(expected_rows) * CLIP_UNITS + length::of_noise(sum.noise, weights);
        if length::of(sum.words.as_u64()) > longest {
            report.round(sum.step as u32 + 1).rolled_back = Some(IMPLAUSIBLE.into());
            return Ok(());
        }
        let per_row = -1.0 / (CLIP_UNITS * f64::from(batch));
        let update: Vec<_> = slopes.map(|slope| (slope * per_row) as f32).collect();
        // The rate falls in a line, so that the last rounds average their noise away.
        let rate = self.descent.first_rate(sum.noise) * left as f32 / rounds as f32;
        let mut steps = vec![0.0; weights];
        self.state.adam.step(&mut steps, &update, rate, MOMENTUM);
        let (old, steps) = (weights::of(job, &self.parameters), steps.into_iter().map(f64::from));
        self.parameters = weights::moved(job, &self.parameters, &old, steps);
        self.state.is_trained = true;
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

struct PrivateMember {
    descent: Arc<Descent>,
    trainer: Box<dyn PrivateTrainer>,
    /// Of its latest term.
    own_length: Option<f64>,
}

impl Member for PrivateMember {
    fn answer(
        &mut self,
        request: &Request,
        secret: &mut SecretRng,
        outcome: &mut Outcome,
    ) -> Result<Words> {
        let Descent { ref job, rounds, weights, batch, expected_rows } = *self.descent;
        let parameters = job.first.arrays.with_values(request.bulk.clone());
        let parameters = parameters.ok_or(Error::MalformedRequest)?;
        if request.step == rounds {
            // The final arrays come last, so that they are what the trainer is left with.
            outcome.report.first_loss = self.trainer.evaluate(&job.first.arrays, 0)?.loss();
            let evaluation = self.trainer.evaluate(&parameters, rounds)?;
            let metrics = if evaluation.rows > 0 { evaluation.metrics } else { [].into() };
            outcome.report.test = Some(TestResult::Metrics(metrics));
            outcome.product = Product::Arrays(parameters);
            return Ok(Words::U64(Vec::new()));
        }
        let sample = Sample::draw(self.trainer.rows(), (batch, expected_rows), secret);
        let sum = ClippedSum::new(&sample, weights, job.privacy.clip.unwrap_or(CLIP));
        let term =
            self.trainer.gradients(&parameters, request.step + 1, &sample.rows, sum)?.finish()?;
        self.own_length = Some(length::of(term.as_u64()));
        Ok(term)
    }

    fn gauge(&self, sum: Sum) -> Option<Gauge> {
        let own_rows = self.trainer.rows().max(1) as f64;
        let rows = own_rows.max(self.descent.expected_rows.into());
        let length = length::beyond_noise(sum.words.as_u64(), sum.noise) / rows;
        Some(Gauge { length, own_length: self.own_length? / own_rows, rows: None, own_rows })
    }
}
