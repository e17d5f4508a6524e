//! What a job gives: its product, and what its sums have shown.

mod html;
mod results;
mod test_result;
mod trainers;

use serde::{Deserialize, Serialize};
use tacita_plan::Model;
use tacita_plan::card::Version;

pub use self::test_result::TestResult;
use crate::arrays::Parameters;
use crate::sum::digest;
use crate::{Digest, Job, Metrics, Statistics};

/// What a party has when a job is done.
#[derive(Clone, Default)]
pub struct Outcome {
    /// The same at every party.
    pub product: Product,
    /// At a site, only the privacy spent and its own test.
    pub report: Report,
}

/// What a job makes.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Product {
    /// Nothing, or nothing yet.
    #[default]
    Nothing,
    /// A model that can be served.
    Model(Box<Model>),
    /// A custom job's arrays.
    Arrays(Parameters),
}

/// What a job has learnt from its sums, besides its product.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Training rows over all sites, where the job releases that.
    pub rows: Option<u64>,
    /// Those that have begun, in order.
    pub rounds: Vec<Round>,
    /// The share of training rows on which an integer model follows the float one that was trained.
    pub agreement: Option<f64>,
    /// Over all the sites' test rows, if every site has some; noisy under an epsilon.
    pub test: Option<TestResult>,
    /// At the job's delta.
    pub epsilon_spent: Option<f64>,
    /// The description of the rows, and any estimates and survival curves.
    pub statistics: Statistics,
}

/// One round of training.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// From 1.
    pub round: u32,
    /// How many sites took part.
    pub sites: usize,
    /// The mean loss while training; capped and noisy under an epsilon.
    pub loss: Option<f64>,
    /// The loss of the round's result on the rows that it held out. Known one round later.
    pub held_out_loss: Option<f64>,
    /// The means of whatever else the sites measure of the round's result.
    pub metrics: Metrics,
    /// The means of what a custom job's trainers measure while they train.
    pub fit_metrics: Metrics,
    /// Why the round's update was discarded.
    pub rolled_back: Option<String>,
}

impl Outcome {
    /// The product, if it is a model.
    pub fn model(&self) -> Option<&Model> {
        if let Product::Model(model) = &self.product { Some(model) } else { None }
    }

    /// The product, if it is arrays.
    pub fn arrays(&self) -> Option<&Parameters> {
        if let Product::Arrays(arrays) = &self.product { Some(arrays) } else { None }
    }
}

impl Product {
    /// The same, with this version if it is a model.
    pub fn with_version(self, version: Version) -> Self {
        match self {
            Self::Model(model) => model.with_version(version).into(),
            other => other,
        }
    }

    /// Equal at two parties only if they would write the same file.
    pub fn digest(&self) -> Digest {
        match self {
            Self::Nothing => Digest::default(),
            Self::Model(model) => digest(&[&model.to_bytes()]),
            Self::Arrays(arrays) => arrays.bulk.digest(),
        }
    }
}

impl From<Model> for Product {
    fn from(model: Model) -> Self {
        Self::Model(model.into())
    }
}

impl Report {
    /// The entry for `round`, which is added if it is new.
    pub fn round(&mut self, round: u32) -> &mut Round {
        let place = self.rounds.partition_point(|entry| entry.round < round);
        if self.rounds.get(place).is_none_or(|entry| entry.round != round) {
            self.rounds.insert(place, Round { round, ..Round::default() });
        }
        &mut self.rounds[place]
    }

    /// The privacy spent and the test's result, for a terminal. `place` follows the words "test
    /// rows", and says whose they were.
    pub fn lines(&self, job: &Job, place: &str) -> Vec<String> {
        let spent = |epsilon| format!("epsilon {epsilon:.2} at delta {:e}", job.privacy.delta);
        let agreement = |share: f64| {
            format!(
                "the integer model follows the float one on {:.2}% of the training rows tried",
                100.0 * share
            )
        };
        let lines = self.epsilon_spent.map(spent).into_iter().chain(self.agreement.map(agreement));
        let lines = self.statistics.lines(job).into_iter().chain(lines);
        lines.chain(self.test.iter().flat_map(|test| test.lines(job, place))).collect()
    }
}
