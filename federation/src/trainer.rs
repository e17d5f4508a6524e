//! A site's own code, which a custom job calls.

use std::collections::BTreeMap;

use crate::Result;
use crate::arrays::{Array, Parameters};
use crate::privacy::ClippedSum;

/// The metric of which less is better.
pub(crate) const LOSS: &str = "loss";
const FEWEST_ROWS: u64 = 20;

/// Measures of a model by name, such as its loss.
pub type Metrics = BTreeMap<String, f64>;

/// A site's own way to train, in a job without an epsilon.
pub trait Trainer: Send {
    /// Trains for `round`, starting from `parameters`.
    fn fit(&mut self, parameters: &Parameters, round: u32) -> Result<Fitted>;

    /// Measures the model that `round` ended with.
    fn evaluate(&mut self, parameters: &Parameters, round: u32) -> Result<Evaluation>;
}

/// A site's own model, in a job with an epsilon. Privacy rests on each row's gradient depending on
/// that row and the parameters alone, and on no call showing which rows it was asked for.
pub trait PrivateTrainer: Send {
    /// How many the site trains on.
    fn rows(&self) -> usize;

    /// Adds to `sum` the gradient of each of `rows`, in their order, and gives it back.
    fn gradients(
        &mut self,
        parameters: &Parameters,
        round: u32,
        rows: &[usize],
        sum: ClippedSum,
    ) -> Result<ClippedSum>;

    /// Measures the first arrays, as round 0, and then the final ones, for this site's operator alone.
    fn evaluate(&mut self, parameters: &Parameters, round: u32) -> Result<Evaluation>;
}

/// What a round of training has made.
pub struct Fitted {
    /// In the forms of the job's.
    pub arrays: Vec<Array>,
    /// This site's weight in the mean.
    pub rows: u64,
    /// Those that the job does not list stay at the site.
    pub metrics: Metrics,
}

/// What a trainer finds of a model.
#[derive(Default)]
pub struct Evaluation {
    /// Those that the job does not list stay at the site.
    pub metrics: Metrics,
    /// How many were measured: this site's weight in each mean.
    pub rows: u64,
}

impl Evaluation {
    /// The metric of that name, if it is over enough rows to be set beside another.
    pub(crate) fn loss(&self) -> Option<f64> {
        self.metrics.get(LOSS).copied().filter(|_| self.rows >= FEWEST_ROWS)
    }
}
