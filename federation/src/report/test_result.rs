//! The kinds of result that a final test can have.

use serde::{Deserialize, Serialize};

use crate::Metrics;
use crate::measures::Measures;

/// How a job's product did on test rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TestResult {
    /// Of a model.
    Model(Box<Measures>),
    /// Of sites' own trainers.
    Metrics(Metrics),
}

impl TestResult {
    /// Its main figures by name.
    pub fn metrics(&self) -> Metrics {
        match self {
            Self::Model(measures) => measures.metrics(),
            Self::Metrics(metrics) => metrics.clone(),
        }
    }
}

impl From<Measures> for TestResult {
    fn from(measures: Measures) -> Self {
        Self::Model(measures.into())
    }
}
