//! Comparisons with secret thresholds.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Operator, Parameters, Trace};
use crate::integer::shape::{Shape, TensorId, largest_code};
use crate::limits::{Demand, Invalid};

/// Replaces each value by 1 if it is above its own secret threshold, and otherwise by 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compare {
    /// The values. [`Parameters::tables`] has the threshold of each.
    pub source: TensorId,
}

impl Operator for Compare {
    fn name(&self) -> &'static str {
        "comparison"
    }

    fn sources(&self) -> Vec<TensorId> {
        vec![self.source]
    }

    fn validate(&self, shapes: &[Shape]) -> Result<Demand, Invalid> {
        let source = shapes[self.source];
        let (steps, parameters) = (source.wires() as u128, source.values() as u128);
        Ok(Demand { wires: 2 * steps, steps, parameters, ..Demand::default() })
    }

    fn shape(&self, shapes: &[Shape]) -> Shape {
        Shape { bits: 1, ..shapes[self.source] }
    }

    fn check(&self, parameters: &Parameters, shapes: &[Shape]) -> Result<(), Invalid> {
        let source = shapes[self.source];
        parameters.count([0, 0, source.values(), 0])?;
        let fit = parameters.tables.iter().all(|&it| it <= largest_code(source.bits));
        Invalid::unless(fit, "a threshold is too wide")
    }

    fn evaluate(&self, parameters: &Parameters, _: &[Shape], row: &mut Trace) -> Vec<u32> {
        let pairs = row.tensors[self.source].iter().zip(&parameters.tables);
        pairs.map(|(code, threshold)| u32::from(code > threshold)).collect()
    }
}

impl fmt::Display for Compare {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "#{} against thresholds", self.source)
    }
}
