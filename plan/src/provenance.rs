//! What a model's file remembers of the network that it was compiled from. No client sees it.

use serde::{Deserialize, Serialize};

/// The names of a network's layers, and how closely the model follows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// For each stage, the name of the node that it comes from.
    pub layers: Vec<String>,
    /// For each head.
    pub fidelity: Vec<Fidelity>,
}

/// One head against the float network, on calibration rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fidelity {
    /// How many rows were compared.
    pub rows: usize,
    /// The share of labels that are the network's, unless the head gives values.
    pub equal_labels: Option<f64>,
    /// The root mean square on held-out rows, relative to how much the scores vary.
    pub score_error: Option<f64>,
}
