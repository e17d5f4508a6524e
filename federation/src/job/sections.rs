//! The keys of each section. `docs/training.md` explains them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
pub use tacita_models::quantise::Reveal;
use tacita_plan::wisard::Comparison;

/// `[data]`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DataSection {
    /// The column that holds a table's class.
    pub label: Option<String>,
    /// In the order of the model's scores.
    #[serde(deserialize_with = "names")]
    pub classes: Vec<String>,
    /// The column that holds the number to be predicted.
    pub target: Option<String>,
    /// The column that holds how long a patient was followed.
    pub time: Option<String>,
    /// The column that holds 1 if the event ended that time, and 0 if it was censored.
    pub event: Option<String>,
    /// A table's columns, in the order of a row.
    pub features: Vec<String>,
    /// Channels, height and width; or the one length of a flat array.
    pub image: Option<Vec<usize>>,
    /// The public bounds of an image's values.
    pub pixel_range: Option<[f32; 2]>,
    /// The public bounds of each column, which an epsilon needs.
    pub ranges: BTreeMap<String, [f32; 2]>,
    /// The features whose size may differ fivefold between sites.
    pub may_differ: Vec<String>,
    /// For each column, the codes that mean "not measured".
    pub missing: BTreeMap<String, Vec<f32>>,
    /// For each column of names, all that it may hold.
    #[serde(deserialize_with = "names_by_column")]
    pub categories: BTreeMap<String, Vec<String>>,
}

/// `[model]`. A key that does not apply to the kind is refused.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSection {
    /// Picks the algorithm.
    pub kind: Kind,
    /// What a client of the model gets.
    #[serde(default)]
    pub reveal: Reveal,
    /// The score of the second of two classes from which it is the answer.
    pub threshold: Option<f64>,

    /// Whether Table 1 is by outcome, and has quartiles.
    pub summary: Option<bool>,
    /// How strongly a regression's standardised coefficients are drawn to zero.
    pub ridge: Option<f64>,
    /// For a column of categories, the one that the others are compared with, if not the first.
    #[serde(default, deserialize_with = "name_by_column")]
    pub reference: BTreeMap<String, String>,
    /// What a regression does with a row that lacks a feature.
    pub gaps: Option<Gaps>,
    /// The feature by whose categories survival is shown, if not the first that has any.
    pub group: Option<String>,
    /// The public grid of survival curves.
    pub times: Option<Vec<f32>>,

    /// A network's hidden layers, such as `dense 16`.
    pub layers: Option<Vec<String>>,
    /// An ONNX file to train further, in place of `layers`; or a custom job's first arrays, as npz.
    pub start: Option<String>,
    /// The arrays of floats that no optimiser of a custom job moves.
    pub buffers: Option<Vec<String>>,
    /// One width for all of a network's activations, in place of a search.
    pub bits: Option<u32>,

    /// The most trees that boosting grows, for each class if there are over two.
    pub trees: Option<usize>,
    /// The most splits on the way to a leaf.
    pub depth: Option<u32>,
    /// The most bins that trees see of one value, with that for gaps.
    pub bins: Option<usize>,
    /// What a split must gain, in units of what one gains by chance.
    pub min_gain: Option<f64>,

    /// What a WiSARD's RAMs see of a row.
    pub encoding: Option<Comparison>,
    /// The most thresholds that a WiSARD has for one value.
    pub levels: Option<usize>,
    /// The same thresholds for every pixel, in place of a survey.
    pub thresholds: Option<Vec<f32>>,
    /// How many RAMs vote.
    pub rams: Option<usize>,
    /// How many inputs address each RAM.
    pub tuple: Option<usize>,
    /// The side of the square that a RAM's pixels lie in.
    pub window: Option<usize>,
    /// A RAM has two to this power cells.
    pub address_bits: Option<u32>,
    /// How many cells of a RAM a row addresses.
    pub hashes: Option<usize>,
    /// The fewest rows that set a cell.
    pub bleaching: Option<u32>,
    /// A cell is kept for the classes within this factor of its highest rate.
    pub contrast: Option<f32>,
    /// Whether a WiSARD makes up for classes of unequal size.
    pub balance: Option<bool>,
}

/// What a job makes. Each has an [`Algorithm`](crate::algorithm::Algorithm).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Trained by gradients, and then quantised.
    Network,
    /// Trained by counting, in one pass.
    Wisard,
    /// Gradient boosting.
    Trees,
    /// Each site brings its own trainer.
    Custom,
    /// Describes the rows, and makes no model.
    Summary,
    /// Regression of the odds of the second class.
    Logistic,
    /// Least squares.
    Linear,
    /// Regression of a count.
    Poisson,
    /// Proportional hazards, stratified by site.
    Cox,
}

/// What a regression does with a row that lacks a feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gaps {
    /// Leaves the row out, and counts it. The model refuses such a row.
    Omit,
    /// Fills in the column's mean, and so does the model.
    Mean,
}

/// `[training]`. The algorithm has a default for each key.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainingSection {
    /// How many updates are summed.
    pub rounds: Option<u32>,
    /// Lets a round go on with this many. By default every site is awaited.
    pub min_sites: Option<usize>,
    /// Fixes the model's own randomness, never keys, masks or noise.
    pub seed: u64,
    /// Cross-validates with this many.
    pub folds: Option<u32>,
    /// How a network's updates are made and applied.
    pub algorithm: Option<Method>,
    /// At each site in each round.
    pub local_steps: Option<u32>,
    /// The rows of a local step.
    pub batch: Option<u32>,
    /// Of a local step, or under an epsilon of the one step of a round.
    pub learning_rate: Option<f32>,
    /// Of the step that the coordinator takes from the mean update.
    pub server_learning_rate: Option<f32>,
    /// How strongly local steps are drawn to the round's start.
    pub proximal: Option<f32>,
    /// How strongly weights are drawn to zero.
    pub weight_decay: Option<f32>,
    /// The share of a row's values that each local step hides.
    pub dropout: Option<f32>,
    /// What leaves a site of a custom job's `evaluate`.
    pub metrics: Option<Vec<String>>,
    /// The same for its `fit`.
    pub fit_metrics: Option<Vec<String>>,
}

/// How a network's updates are made and applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// The mean of the sites' updates (McMahan et al. 2017).
    FedAvg,
    /// The same, with local steps drawn to the round's start (Li et al. 2020).
    FedProx,
    /// Adam at the coordinator, on the mean update (Reddi et al. 2021).
    FedAdam,
}

/// `[privacy]`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PrivacySection {
    /// A federated job must state it, even if that is to waive it.
    pub epsilon: Option<Epsilon>,
    /// The chance with which the epsilon may fail.
    pub delta: f64,
    /// Roughly how many all sites hold: the public denominator of noisy means.
    pub expected_rows: Option<u32>,
    /// How many sites may collude with the coordinator.
    pub colluders: usize,
    /// The longest that one row's gradient may be.
    pub clip: Option<f32>,
}

impl Default for PrivacySection {
    fn default() -> Self {
        Self { epsilon: None, delta: 1e-6, expected_rows: None, colluders: 1, clip: None }
    }
}

/// What a job may spend of each row's privacy.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(untagged, expecting = "epsilon must be a number or \"none\"")]
pub enum Epsilon {
    /// Over all its sums.
    Limit(f64),
    /// Sums are exact.
    Waived(Waiver),
}

/// The word that waives an epsilon.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Waiver {
    /// Written `"none"`.
    None,
}

/// A class or category, which may be written as a bare whole number.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name in quotes, or a whole number")]
enum Name {
    Text(String),
    Number(i64),
}

fn texts(names: Vec<Name>) -> Vec<String> {
    let text = |name| match name {
        Name::Text(text) => text,
        Name::Number(number) => number.to_string(),
    };
    names.into_iter().map(text).collect()
}

fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Vec::deserialize(deserializer).map(texts)
}

fn names_by_column<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Vec<String>>, D::Error> {
    let columns = BTreeMap::<String, Vec<Name>>::deserialize(deserializer)?;
    Ok(columns.into_iter().map(|(column, names)| (column, texts(names))).collect())
}

fn name_by_column<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let (columns, names): (Vec<String>, _) =
        BTreeMap::deserialize(deserializer)?.into_iter().unzip();
    Ok(columns.into_iter().zip(texts(names)).collect())
}
