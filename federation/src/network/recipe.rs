//! A job's network and training settings, with the defaults filled in.

use std::f32::consts::PI;
use std::ops::Range;

use tacita_models::float::{Ending, Network, Operation, Transform};
use tacita_models::onnx;
use tacita_models::training::{self, Clipping, LONGEST_ERROR};

use super::Briefing;
use super::local::Descent;
use crate::job::Method;
use crate::{Error, Job, Result};

/// By default, each row is seen about this often over all rounds.
const EPOCHS: f64 = 25.0;
/// A few rows still need this many steps over all rounds.
const FEWEST_STEPS: u32 = 250;
const MOST_LOCAL_STEPS: u32 = 2000;
/// A table's round sees at least this many rows, or all: a rare class's are otherwise left to chance.
const TABLE_ROUND_ROWS: f64 = 10_000.0;
/// Evenly clipped gradients add this many times the noise of all rounds to the prior's precision.
const PRECISION_PER_NOISE: f64 = 2.5;
/// Under an epsilon, a table's only hidden layer starts at this part of its usual size.
const PRIVATE_HIDDEN_GAIN: f32 = 0.3;

pub(super) struct Recipe {
    pub rounds: u32,
    pub method: Method,
    pub batch: usize,
    /// Of local steps, or under an epsilon of the one step of a round.
    pub learning_rate: f32,
    pub server_learning_rate: f32,
    pub momentum: f32,
    pub proximal: f32,
    /// Whether chances should be right, and not only labels: with a table, or two classes.
    /// A number's mean should be, too.
    pub learns_risks: bool,
    pub clipping: Clipping,
    /// The parameters that decay. Biases do not, or every risk would be drawn towards a half.
    pub weights: Vec<Range<usize>>,
    /// The weights of which only the signs count. They are bounded, and do not decay.
    latent: Vec<(Range<usize>, f32)>,
    local_steps: Option<u32>,
    dropout: f32,
    round_rows: f64,
    weight_decay: Option<f32>,
    /// The default weight decay is this over the number of rows, as under a fixed Gaussian prior.
    prior_precision: f64,
    /// The square of the longest that a standardised row's gradient is taken to be.
    longest_square: f64,
}

impl Recipe {
    pub fn of(job: &Job, network: &Network) -> Self {
        let (given, classes) = (&job.training, job.data.classes.len());
        let (private, table) = (job.epsilon().is_some(), job.data.image.is_none());
        // A starting network is taken to be trained already, so it is moved gently.
        let fresh = job.start().is_none();
        let method =
            given.algorithm.unwrap_or(if fresh { Method::FedAdam } else { Method::FedProx });
        let rounds = given.rounds.unwrap_or(match (table, private) {
            (true, _) => 100,
            (false, false) => 200,
            (false, true) => 250,
        });
        // Each round is then close to one step on all rows, which bears larger and prompter steps.
        let is_bold = table || private;
        let (learns_risks, weights) = (table || classes <= 2, network.weight_places());
        // Logistic regression has one optimum, which is far off where columns are alike. Hidden
        // layers that go far fit a table's accidents, unless noise makes their prior stronger.
        let distance = match (private, table && weights.len() == 1) {
            (true, _) => 6.0,
            (false, true) => 20.0,
            (false, false) => 2.5,
        };
        let steepest = if is_bold { 0.6 } else { 0.3 };
        let adam_rate =
            if fresh { adam_rate(network, distance / rounds as f32, steepest) } else { 0.001 };
        let learning_rate = match (private, fresh) {
            (true, _) => adam_rate,
            (false, true) => 0.05,
            (false, false) => 0.01,
        };
        let server_learning_rate = if method == Method::FedAdam { adam_rate } else { 1.0 };
        let latent = network.latent_places();
        Self {
            rounds,
            method,
            batch: given.batch.unwrap_or(64) as usize,
            learning_rate: given.learning_rate.unwrap_or(learning_rate),
            server_learning_rate: given.server_learning_rate.unwrap_or(server_learning_rate),
            momentum: if is_bold { 0.7 } else { 0.9 },
            proximal: given.proximal.unwrap_or(if method == Method::FedProx { 0.1 } else { 0.0 }),
            learns_risks,
            clipping: match job.privacy.clip {
                None if learns_risks => Clipping::Even,
                clip => Clipping::At(clip.unwrap_or(1.0)),
            },
            local_steps: given.local_steps,
            dropout: given.dropout.unwrap_or(0.0),
            round_rows: if table { TABLE_ROUND_ROWS } else { 0.0 },
            weight_decay: given.weight_decay.or((!fresh).then_some(0.0)),
            // Logistic regression takes scikit-learn's default. Two scores each carry half a lead.
            prior_precision: match (table, weights.len(), classes) {
                (true, 1, 2) => 2.0,
                (true, 1, _) => 1.0,
                (true, ..) => 15.0,
                (false, ..) => 10.0,
            },
            weights: weights
                .into_iter()
                .filter(|it| latent.iter().all(|own| own.0 != *it))
                .collect(),
            latent,
            longest_square: (job.schema().width() + 1) as f64
                * if classes == 0 { LONGEST_ERROR * LONGEST_ERROR } else { 2.0 },
        }
    }

    /// How each of so many `sites` trains in `round`.
    pub fn descent(&self, round: u32, briefing: &Briefing, sites: usize) -> Descent<'_> {
        Descent {
            steps: self.local_steps(briefing.rows, sites),
            batch: self.batch,
            rate: self.learning_rate * self.local_annealing(round) * briefing.damping,
            proximal: self.proximal,
            weight_decay: self.weight_decay(briefing.rows),
            weights: &self.weights,
            dropout: self.dropout,
        }
    }

    /// The same at every site: otherwise averaging would count a large site's rows twice over.
    pub fn local_steps(&self, rows: f64, sites: usize) -> u32 {
        let seen = (EPOCHS * rows / f64::from(self.rounds)).max(rows.min(self.round_rows));
        let steps = (seen / (sites * self.batch) as f64) as u32;
        self.local_steps
            .unwrap_or(steps.clamp(FEWEST_STEPS.div_ceil(self.rounds), MOST_LOCAL_STEPS))
    }

    pub fn weight_decay(&self, rows: f64) -> f32 {
        self.weight_decay.unwrap_or((self.prior_precision / rows.max(100.0)) as f32)
    }

    /// About what a gradient of the full clipped length stands for. A standardised row's longest
    /// is √2 times its own length, or for a number the longest error times that.
    pub fn clipped_length(&self) -> f64 {
        match self.clipping {
            Clipping::At(clip) => clip.into(),
            Clipping::Even => self.longest_square.sqrt(),
        }
    }

    /// `noise` is the deviation in each number of a round's sum, in clipped lengths.
    pub fn private_weight_decay(&self, rows: f64, noise: f64) -> f32 {
        let noise = noise * self.clipped_length() / f64::from(self.rounds).sqrt();
        let is_drawn_in = self.clipping == Clipping::Even && self.weight_decay.is_none();
        let more = if is_drawn_in { PRECISION_PER_NOISE * noise / rows.max(100.0) } else { 0.0 };
        self.weight_decay(rows) + more as f32
    }

    pub fn bound_latent_weights(&self, parameters: &mut [f32]) {
        for (places, bound) in &self.latent {
            parameters[places.clone()].iter_mut().for_each(|it| *it = it.clamp(-bound, *bound));
        }
    }

    /// Falls from 1 towards 0 along a cosine, so that the last rounds settle.
    pub fn annealing(&self, round: u32) -> f32 {
        0.5 + 0.5 * libm::cosf(PI * (round - 1) as f32 / self.rounds as f32)
    }

    /// FedAdam anneals its own step instead, which does not depend on the size of the updates.
    pub fn local_annealing(&self, round: u32) -> f32 {
        if self.method == Method::FedAdam { 1.0 } else { self.annealing(round) }
    }
}

/// Adam moves each weight by about its rate. That must add up to enough over the rounds, and yet
/// stay well below the initial weights of the widest layer.
fn adam_rate(network: &Network, enough: f32, steepest: f32) -> f32 {
    let fan_ins = network.nodes.iter().map(|node| match &node.operation {
        Operation::Linear { geometry, .. } => geometry.fan_in(),
        _ => 1,
    });
    let widest = fan_ins.fold(1, usize::max) as f32;
    enough.max(0.005).min(steepest / widest.sqrt())
}

/// The network before training.
pub(super) fn network(job: &Job) -> Result<Network> {
    let shape = job.data.image.clone().unwrap_or_else(|| vec![job.schema().width()]);
    let Some(file) = job.start() else {
        let why = "a network needs model.layers ([] is logistic regression) or model.start";
        let layers = job.model.layers.as_ref().ok_or_else(|| Error::Job(why.into()))?;
        let mut network =
            training::from_layers(&shape, layers, job.data.classes.len(), job.training.seed)
                .map_err(|error| Error::Job(format!("model.layers: {error}")))?;
        if job.epsilon().is_some() && job.data.image.is_none() {
            shrink_lone_hidden_layer(&mut network);
        }
        if let Some(bits) = super::rounding::bits(job) {
            network.round_activations(bits);
        }
        return Ok(network);
    };
    onnx::import_bytes(file)
        .map_err(|error| error.to_string())
        .and_then(|network| check_start(network, &shape, &job.data.classes))
        .map_err(|problem| Error::Job(format!("model.start: {problem}")))
}

/// Noisy rounds are too short to forget random first weights, which then blur what a table's rows say.
/// A deeper network that starts small can decay to nothing on few rows.
fn shrink_lone_hidden_layer(network: &mut Network) {
    if let [hidden, _] = &network.weight_places()[..] {
        let mut parameters = network.parameters();
        parameters[hidden.clone()].iter_mut().for_each(|weight| *weight *= PRIVATE_HIDDEN_GAIN);
        network.set_parameters(&parameters);
    }
}

fn check_start(
    mut network: Network,
    shape: &[usize],
    classes: &[String],
) -> Result<Network, String> {
    let widths = network.widths();
    let axes = |shape: &[usize]| shape.iter().copied().filter(|&n| n > 1).collect::<Vec<_>>();
    let (theirs, ours) = (axes(&network.input_shape), axes(shape));
    let fits = widths[0] == shape.iter().product::<usize>()
        && (theirs.len().min(ours.len()) <= 1 || theirs == ours);
    ensure!(fits, "it takes {:?}, but a row is {shape:?}", network.input_shape);
    if !network.inputs.is_empty() || !network.vocabularies.is_empty() {
        return Err("a network with several inputs or an embedding cannot be trained".into());
    }
    let [head] = &network.heads[..] else { return Err("it must have exactly one output".into()) };
    let scores = widths[head.value];
    let (count, named) = (classes.len(), &head.classes);
    ensure!(network.parameter_count() != 0, "it has no dense or convolution layer to train");
    if count == 0 {
        let is_number = matches!(head.ending, Ending::Open | Ending::Regression)
            && (scores, head.transform) == (1, Transform::Identity);
        ensure!(
            is_number,
            "for a target it must give one number, with no curve or decision at its end"
        );
        super::target::append_scaling(&mut network, 1.0, 0.0);
        return Ok(network);
    }
    ensure!(scores.max(2) == count, "it gives {scores} scores, but there are {count} classes");
    let names_fit = named.is_empty() || named == classes;
    ensure!(names_fit, "its classes are {named:?}, but the job's are {classes:?}");
    network.heads[0].make_classifier();
    Ok(network)
}
