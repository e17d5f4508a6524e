//! A site's half of network training.

use std::sync::Arc;

use tacita_models::float::Network;
use tacita_models::training::Steady;
use tacita_plan::Model;

use super::compile::Faults;
use super::local::Local;
use super::rounding::InputCodes;
use super::rounds::{LOSS_UNITS, Measures, PRIVATE_LOSS_CAP, length, slopes};
use super::target::{self, Target};
use super::tasks::Task;
use super::{Briefing, Training, chance_loss, features, moments, risks, stand_ins};
use crate::algorithm::{Gauge, Member, Sum};
use crate::fixed::Scale;
use crate::units::Margins;
use crate::{
    Digest, Error, Examples, Input, Outcome, Request, Result, SecretRng, Words, classification,
    fixed, privacy, wide,
};

/// Without an epsilon, a sketch and a comparison take about this many rows over all sites.
const SAMPLED_ROWS: usize = 4096;
/// A sample has at most this many values, unless it is one row.
const SAMPLED_VALUES: usize = 1 << 25;

pub(super) struct NetworkMember {
    training: Arc<Training>,
    network: Network,
    local: Local,
    margins: Margins,
    /// The update between a round's two sums, with all that it was computed from.
    pending: Option<((u32, Digest, Briefing), Vec<f32>)>,
    /// Of its latest term, if that was an update: the length, and the scale and rows that it was asked with.
    sent: Option<(f64, Option<Scale>, f64)>,
}

impl NetworkMember {
    pub fn new(training: Arc<Training>, input: Input) -> Result<Self> {
        let (job, (examples, _)) = (&training.job, input.into_rows()?);
        let margins = Margins::of(job, &examples.rows);
        let mut examples = Examples { rows: features::confine(job, examples.rows)?, ..examples };
        target::confine(job, &mut examples.targets);
        let (network, local) = (training.network.clone(), Local::new(examples, job.training.seed));
        Ok(Self { training, network, local, margins, pending: None, sent: None })
    }

    fn read_model(&self, file: &[u8]) -> Result<Model> {
        classification::read_model(&self.training.job, file, super::max_model_bytes(&self.network))
    }

    /// Takes on the request's parameters and features, and gives what follows the parameters.
    fn load<'a>(&mut self, request: &'a Request) -> Result<(Briefing, &'a [u8])> {
        let (job, briefing) = (&*self.training.job, request.parse_detail::<Briefing>()?);
        let parts = request.bulk.bytes().split_at_checked(4 * self.network.parameter_count());
        let (bytes, rest) = parts.ok_or(Error::MalformedRequest)?;
        ensure!(briefing.features.len() == features::groups(job), Error::MalformedRequest);
        // Otherwise only the sites with a gap in that column would fail, and so show it.
        let can_fill =
            briefing.features.iter().all(|it| it.mean.is_finite() && it.accepted.is_valid());
        ensure!(can_fill && (0.0..=1.0).contains(&briefing.damping), Error::MalformedRequest);
        let target_fits =
            briefing.target.map(Target::is_valid) == job.data.target.as_ref().map(|_| true);
        ensure!(target_fits, Error::MalformedRequest);
        self.network.update_parameters(|list, place| {
            let words = bytes[4 * place..].as_chunks().0;
            list.iter_mut().zip(words).for_each(|(x, &word)| *x = f32::from_le_bytes(word));
        });
        features::set_scaling(job, &briefing.features, &mut self.network);
        briefing.target.iter().for_each(|target| target.set_scaling(job, &mut self.network));
        let codes = InputCodes::of(job, &briefing.features);
        self.local.prepare_by(&briefing.features, codes, briefing.target);
        Ok((briefing, rest))
    }

    fn census(&self, secret: &mut SecretRng) -> Words {
        let (job, Examples { rows, .. }) = (&*self.training.job, &self.local.examples);
        let class_rows = classification::class_rows(job, &self.local.examples);
        if job.epsilon().is_some() {
            return Words::U64(if class_rows.is_empty() {
                vec![rows.len() as u64]
            } else {
                class_rows
            });
        }
        let is_bytes =
            |row: &&[f32]| row.iter().fold(true, |all, &x| all & (f32::from(x as u8) == x));
        let not_bytes = rows.len() - rows.iter().filter(is_bytes).count();
        // A class may be this site's alone.
        let blur = |(class, count): (usize, u64)| match self.training.sites {
            1 => count as f64,
            _ => self.local.blur(&format!("class {class}"), count as usize),
        };
        let others = [rows.len() as f64, self.local.blur("not bytes", not_bytes)];
        let outcomes = match job.data.target {
            Some(_) => target::sums(target::numbers(&self.local.examples)).into(),
            None => Vec::from_iter(class_rows.into_iter().enumerate().map(blur)),
        };
        Words::U64(wide::encode(outcomes.into_iter().chain(others), secret))
    }

    fn measure(&self, round: u32) -> Measures {
        let weight = self.local.weight("losses");
        let held_out_loss = weight * self.local.held_out_loss(&self.network, round);
        Measures { weight, held_out_loss, ..Measures::default() }
    }

    /// The change in the parameters, times about this site's rows, and the mean loss on the way.
    fn train(&mut self, round: u32, briefing: &Briefing) -> (Vec<f32>, f64) {
        let Training { job, sites, recipe, .. } = &*self.training;
        // A weight that only decays shows the total say of the sites that are present.
        let say = match job.threshold() < *sites && *sites > 1 {
            true => self.local.weight("updates") as f32,
            false => self.local.examples.rows.len() as f32,
        };
        self.local.train(&mut self.network, round, &recipe.descent(round, briefing, *sites), say)
    }

    fn clipped_gradient(&self) -> Words {
        let cap = PRIVATE_LOSS_CAP * chance_loss(&self.training.job);
        let units = |loss: f32| ((f64::from(loss) / cap).min(1.0) * LOSS_UNITS) as u64;
        let network = Steady::new(&self.network);
        self.local.sum_blocks(|block| {
            let gradient = network.clipped_gradient(block, self.training.recipe.clipping);
            let loss = gradient.losses.into_iter().map(units).sum();
            Words::U64(gradient.sum.into_iter().map(i64::cast_unsigned).chain([loss]).collect())
        })
    }

    fn sample(&self) -> Vec<f32> {
        let most = (SAMPLED_VALUES / self.local.examples.rows.width()).min(SAMPLED_ROWS);
        self.local.sample(most.div_ceil(self.training.sites.min(4)))
    }

    fn compare(
        &self,
        file: &[u8],
        target: Option<Target>,
        secret: &mut SecretRng,
    ) -> Result<Words> {
        let (job, network) = (&*self.training.job, Steady::new(&self.network));
        let model = self.read_model(file)?;
        let count = |values: &[f32]| {
            let Faults { differing, unanswered } =
                Faults::count(job, (&network, target), &model, values);
            [differing, unanswered]
        };
        if job.epsilon().is_some() {
            let words = |counts: [f64; 2]| Words::U64(counts.map(|count| count as u64).into());
            return Ok(self.local.sum_blocks(|block| words(count(block.values))));
        }
        let (sample, weight) = (self.sample(), self.local.weight("comparison"));
        let rows = (sample.len() / self.local.examples.rows.width()) as f64;
        let [differing, unanswered] = count(&sample).map(|count| weight * count / rows);
        Ok(Words::U64(wide::encode([weight, differing, unanswered], secret)))
    }
}

impl Member for NetworkMember {
    fn gauge(&self, sum: Sum) -> Option<Gauge> {
        let ((own, scale, rows), own_rows) = (self.sent?, self.local.examples.rows.len() as f64);
        let total = match scale {
            Some(scale) => length(&scale.decode(sum.words.as_u32())?) * sum.sites as f64,
            None => privacy::length::beyond_noise(slopes(sum.words), sum.noise),
        };
        Some(Gauge {
            length: total / rows.max(own_rows),
            own_length: own / own_rows,
            rows: Some(rows),
            own_rows,
        })
    }

    fn answer(
        &mut self,
        request: &Request,
        secret: &mut SecretRng,
        _: &mut Outcome,
    ) -> Result<Words> {
        let (job, rows) = (&*self.training.job, &self.local.examples.rows);
        let (width, classes) = (rows.width(), job.data.classes.len());
        self.sent = None;
        Ok(match self.training.tasks[request.step as usize] {
            Task::Units => self.margins.term(secret),
            Task::Census => self.census(secret),
            Task::Survey(look) => super::survey(job).term(look, rows, request)?,
            Task::Moments => moments::first_term(job, &self.local.examples),
            Task::Distances => moments::second_term(job, &self.local.examples, request)?,
            Task::Train(round) => {
                let (briefing, _) = self.load(request)?;
                let mut measures = self.measure(round - 1);
                let (update, loss) = self.train(round, &briefing);
                (measures.loss, measures.bound) =
                    (loss * measures.weight, fixed::bound(&update, 1));
                self.pending = Some(((round, request.bulk.digest(), briefing), update));
                measures.encode(secret)
            }
            Task::Update(round) => {
                let (mut briefing, _) = self.load(request)?;
                let scale = briefing.scale.take().ok_or(Error::MalformedRequest)?;
                let source = (round, request.bulk.digest(), briefing);
                let update = match self.pending.take() {
                    Some((earlier, update)) if earlier == source => update,
                    _ => self.train(round, &source.2).0,
                };
                self.sent = (self.training.sites > 1)
                    .then(|| (length(&update), Some(scale), source.2.rows));
                let mut term = Vec::new();
                scale.encode(&update, 1, secret, &mut term);
                Words::U32(term)
            }
            Task::Check => {
                self.load(request)?;
                self.measure(self.training.recipe.rounds).encode(secret)
            }
            Task::Gradient(_) => {
                let (briefing, _) = self.load(request)?;
                let term = self.clipped_gradient();
                self.sent = (self.training.sites > 1)
                    .then(|| (privacy::length::of(slopes(&term)), None, briefing.rows));
                term
            }
            Task::Risks => {
                let (briefing, _) = self.load(request)?;
                let network = Steady::new(&self.network);
                self.local.sum_blocks(|block| match briefing.target {
                    Some(target) => risks::number_term(&network, block, target),
                    None => risks::term(&network, block, classes),
                })
            }
            Task::Sketch => {
                let (Briefing { features, rows, .. }, _) = self.load(request)?;
                let features = features::per_value(features.into_iter(), width);
                let (sample, share) = (self.sample(), self.local.weight("sketch") / rows);
                stand_ins::sketch(&sample, &features, [share, rows], &mut self.local.secret())
            }
            Task::Compare => {
                let (briefing, file) = self.load(request)?;
                self.compare(file, briefing.target, secret)?
            }
        })
    }
}
