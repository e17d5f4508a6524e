//! Training a network by sums.
//!
//! Without an epsilon, a round is two sums: sites train locally and sum their losses and the size
//! of their updates, then the updates themselves. With one, a round is a single sum of clipped
//! gradients.

mod compile;
mod features;
mod leader;
mod local;
mod member;
mod moments;
pub(crate) mod optimiser;
mod recipe;
mod risks;
mod rounding;
mod rounds;
mod scores;
mod stand_ins;
mod target;
mod tasks;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tacita_data::Rows;
use tacita_models::float::Network;

use self::features::Feature;
use self::recipe::Recipe;
use self::target::Target;
use self::tasks::Task;
use crate::algorithm::{Algorithm, Leader, Member, Scoring};
use crate::fixed::Scale;
use crate::survey::Survey;
use crate::{Error, Input, Job, Result, Step, classification};

pub(crate) struct Training {
    job: Arc<Job>,
    sites: usize,
    /// With the job's first parameters.
    network: Network,
    recipe: Recipe,
    tasks: Vec<Task>,
    steps: Vec<Step>,
}

/// The detail of every request from the first round on. The bulk starts with the parameters.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Briefing {
    features: Vec<Feature>,
    /// `None` for classes.
    target: Option<Target>,
    /// Over all sites.
    rows: f64,
    /// Multiplies the learning rates. Each explosion halves it.
    damping: f32,
    /// For an update.
    scale: Option<Scale>,
}

fn survey(job: &Job) -> Survey {
    Survey::new(job.schema().width(), features::groups(job), false).with_tails()
}

/// The loss of a blind guess.
fn chance_loss(job: &Job) -> f64 {
    if job.data.target.is_some() { 0.5 } else { libm::log(job.data.classes.len() as f64) }
}

/// The file holds each weight twice, and a few numbers or a table for each value.
fn max_model_bytes(network: &Network) -> usize {
    let values: usize = network.widths().iter().sum();
    let bytes = 16 * network.parameter_count() + 256 * values + (network.nodes.len() << 20);
    (bytes + (8 << 20)).min(tacita_plan::MAX_MODEL_BYTES)
}

impl Training {
    pub fn new(job: Arc<Job>, sites: usize) -> Result<Self> {
        let network = recipe::network(&job)?;
        let recipe = Recipe::of(&job, &network);
        let (tasks, steps) = tasks::of(&job, &network, &recipe).into_iter().unzip();
        Ok(Self { job, sites, network, recipe, tasks, steps })
    }
}

impl Algorithm for Training {
    fn steps(&self) -> Vec<Step> {
        self.steps.clone()
    }

    fn leader(self: Arc<Self>, saved: Option<&[u8]>) -> Result<Box<dyn Leader>> {
        Ok(Box::new(leader::NetworkLeader::new(self, saved)?))
    }

    fn member(self: Arc<Self>, input: Input, _: Option<&[u8]>) -> Result<Box<dyn Member>> {
        Ok(Box::new(member::NetworkMember::new(self, input)?))
    }

    fn scoring(&self) -> Option<&dyn Scoring> {
        Some(self)
    }
}

/// A scorer is a [`scores::Line`], and then the integer model's file.
impl Scoring for Training {
    fn max_bytes(&self) -> usize {
        max_model_bytes(&self.network)
    }

    fn scores(&self, scorer: &[u8], rows: &Rows) -> Result<Vec<f32>> {
        let (line, file) =
            postcard::take_from_bytes(scorer).map_err(|_| Error::MalformedRequest)?;
        Ok(scores::of(&classification::read_model(&self.job, file, self.max_bytes())?, line, rows))
    }
}
