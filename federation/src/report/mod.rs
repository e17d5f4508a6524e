//! What a job gives: its product, and what its sums have shown.

mod html;
mod results;
mod shortfall;
mod study;
mod test_result;
mod text;
mod trainers;
mod validation;

use serde::{Deserialize, Serialize};
use tacita_plan::Model;
use tacita_plan::card::Version;

pub use self::shortfall::Shortfall;
pub use self::test_result::TestResult;
use crate::arrays::Parameters;
use crate::measures::{Estimate, Measure, Measures};
use crate::sum::digest;
use crate::{Digest, Metrics, Statistics, Step};

/// What a party has when a job is done.
#[derive(Clone, Default)]
pub struct Outcome {
    /// The same at every party.
    pub product: Product,
    /// At a site, only the privacy spent and its own results, which carry no noise.
    pub report: Report,
    /// Beside such a party's own report: what the job's sums have shown.
    pub joint: Option<Report>,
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
    /// Over the rows that the folds held out, under the chosen setting.
    pub folds: Option<Measures>,
    /// Which folds had no proper fit, under any setting, and why.
    pub flawed_folds: Vec<String>,
    /// How that was chosen.
    pub choice: Option<Choice>,
    /// The sums that have been taken.
    pub releases: Vec<Release>,
    /// Those that were given up, or that missed a site.
    pub shortfalls: Vec<Shortfall>,
    /// In a site's own report of a custom job: its loss under the first model that it evaluated.
    pub first_loss: Option<f64>,
    /// At the job's delta.
    pub epsilon_spent: Option<f64>,
    /// The description of the rows, and any estimates and survival curves.
    pub statistics: Statistics,
}

/// How cross-validation found each of a job's candidate settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// What they are compared by.
    pub measure: Measure,
    /// Each one's keys and values, with its figure.
    pub merits: Vec<(String, Option<Estimate>)>,
    /// The place of the best.
    pub chosen: usize,
}

/// All the sums of one purpose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// As its [`Step`] has it.
    pub purpose: String,
    /// How many there were.
    pub times: u32,
    /// The length of the longest.
    pub words: usize,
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

    /// What the job's sums have shown.
    pub fn shared(&self) -> &Report {
        self.joint.as_ref().unwrap_or(&self.report)
    }

    /// What this party has found of its own rows, if that is another thing.
    pub fn own(&self) -> Option<&Report> {
        self.joint.as_ref().map(|_| &self.report)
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

    /// The test's result, if a model was tested.
    pub fn measures(&self) -> Option<&Measures> {
        if let Some(TestResult::Model(measures)) = &self.test { Some(measures) } else { None }
    }

    fn fold_warnings(&self) -> impl Iterator<Item = String> {
        let warning =
            |flaw| format!("Cross-validation is distorted by extreme predictions {flaw}.");
        self.flawed_folds.iter().map(warning)
    }

    pub(crate) fn count_sum(&mut self, &Step { purpose, words, .. }: &Step) {
        match self.releases.iter_mut().find(|release| release.purpose == purpose) {
            Some(release) => {
                (release.times, release.words) = (release.times + 1, release.words.max(words))
            }
            None => self.releases.push(Release { purpose: purpose.into(), times: 1, words }),
        }
    }
}
