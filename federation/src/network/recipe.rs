//! A job's network and training settings, with the defaults filled in.

use std::f32::consts::PI;

use tacita_models::float::{Network, Operation};
use tacita_models::{onnx, training};

use crate::job::Method;
use crate::{Error, Job, Result};

/// By default, each row is seen about this often over all rounds.
const EPOCHS: f64 = 25.0;
/// A few rows still need this many steps over all rounds.
const FEWEST_STEPS: u32 = 250;
const MOST_LOCAL_STEPS: u32 = 2000;
/// The default weight decay is this over the number of rows, as under a fixed Gaussian prior.
const PRIOR_PRECISION: f64 = 10.0;

pub(super) struct Recipe {
    pub rounds: u32,
    pub method: Method,
    pub batch: usize,
    /// Of local steps, or under an epsilon of the one step of a round.
    pub learning_rate: f32,
    pub server_learning_rate: f32,
    pub proximal: f32,
    pub clip: f32,
    local_steps: Option<u32>,
    weight_decay: Option<f32>,
}

impl Recipe {
    pub fn of(job: &Job, network: &Network) -> Self {
        let given = &job.training;
        let (private, images) = (job.epsilon().is_some(), job.data.image.is_some());
        // A starting network is taken to be trained already, so it is moved gently.
        let fresh = job.start().is_none();
        let method =
            given.algorithm.unwrap_or(if fresh { Method::FedAdam } else { Method::FedProx });
        let rounds = given.rounds.unwrap_or(if images && !private { 200 } else { 50 });
        let adam_rate = if fresh { adam_rate(network, rounds) } else { 0.001 };
        let learning_rate = match (private, fresh) {
            (true, _) => adam_rate,
            (false, true) => 0.05,
            (false, false) => 0.01,
        };
        let server_learning_rate = if method == Method::FedAdam { adam_rate } else { 1.0 };
        Self {
            rounds,
            method,
            batch: given.batch.unwrap_or(64) as usize,
            learning_rate: given.learning_rate.unwrap_or(learning_rate),
            server_learning_rate: given.server_learning_rate.unwrap_or(server_learning_rate),
            proximal: given.proximal.unwrap_or(if method == Method::FedProx { 0.1 } else { 0.0 }),
            clip: job.privacy.clip.unwrap_or(1.0),
            local_steps: given.local_steps,
            weight_decay: given.weight_decay.or((!fresh).then_some(0.0)),
        }
    }

    /// The same at every site: otherwise averaging would count a large site's rows twice over.
    pub fn local_steps(&self, rows: f64, sites: usize) -> u32 {
        let steps = EPOCHS * rows / (sites * self.batch) as f64 / f64::from(self.rounds);
        self.local_steps
            .unwrap_or((steps as u32).clamp(FEWEST_STEPS.div_ceil(self.rounds), MOST_LOCAL_STEPS))
    }

    pub fn weight_decay(&self, rows: f64) -> f32 {
        self.weight_decay.unwrap_or((PRIOR_PRECISION / rows.max(100.0)) as f32)
    }

    /// Falls from 1 towards 0 along a cosine, so that the last rounds settle.
    pub fn annealing(&self, round: u32) -> f32 {
        0.5 + 0.5 * (PI * (round - 1) as f32 / self.rounds as f32).cos()
    }

    /// FedAdam anneals its own step instead, which does not depend on the size of the updates.
    pub fn local_annealing(&self, round: u32) -> f32 {
        if self.method == Method::FedAdam { 1.0 } else { self.annealing(round) }
    }
}

/// Adam moves each weight by about its rate. That must add up to enough over the rounds, and yet
/// stay well below the initial weights of the widest layer.
fn adam_rate(network: &Network, rounds: u32) -> f32 {
    let fan_ins = network.nodes.iter().map(|node| match &node.operation {
        Operation::Linear { geometry, .. } => geometry.fan_in(),
        _ => 1,
    });
    let widest = fan_ins.fold(1, usize::max) as f32;
    (2.5 / rounds as f32).max(0.005).min(0.3 / widest.sqrt())
}

/// The network before training.
pub(super) fn network(job: &Job) -> Result<Network> {
    let shape = job.data.image.clone().unwrap_or_else(|| vec![job.schema().width()]);
    let Some(file) = job.start() else {
        let layers = job.model.layers.as_ref().ok_or_else(|| {
            Error::Job(
                "a network needs model.layers ([] is logistic regression) or model.start".into(),
            )
        })?;
        return training::from_layers(&shape, layers, job.data.classes.len(), job.training.seed)
            .map_err(|error| Error::Job(format!("model.layers: {error}")));
    };
    onnx::import_bytes(file)
        .map_err(|error| error.to_string())
        .and_then(|network| check_start(network, &shape, &job.data.classes))
        .map_err(|problem| Error::Job(format!("model.start: {problem}")))
}

fn check_start(
    mut network: Network,
    shape: &[usize],
    classes: &[String],
) -> Result<Network, String> {
    let widths = network.widths();
    let axes = |shape: &[usize]| shape.iter().copied().filter(|&n| n > 1).collect::<Vec<_>>();
    let (theirs, ours) = (axes(&network.input_shape), axes(shape));
    if widths[0] != shape.iter().product() || (theirs.len().min(ours.len()) > 1 && theirs != ours) {
        return Err(format!("it takes {:?}, but a row is {shape:?}", network.input_shape));
    }
    let [head] = &network.heads[..] else { return Err("it must have exactly one output".into()) };
    let scores = widths[head.value];
    if scores.max(2) != classes.len() {
        return Err(format!("it gives {scores} scores, but there are {} classes", classes.len()));
    }
    if !head.classes.is_empty() && head.classes != classes {
        return Err(format!("its classes are {:?}, but the job's are {classes:?}", head.classes));
    }
    if network.parameter_count() == 0 {
        return Err("it has no dense or convolution layer to train".into());
    }
    network.heads[0].make_classifier();
    Ok(network)
}
