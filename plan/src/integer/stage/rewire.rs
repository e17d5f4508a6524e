//! A tensor whose bits are those of earlier ones. It costs no gate.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Operator, Parameters, Trace};
use crate::integer::places::Places;
use crate::integer::shape::{Shape, TensorId};
use crate::limits::{Demand, Invalid, MAX_BITS, at_most};

const MAX_SOURCES: u128 = 256;

/// Splits, joins, widens and narrows values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewire {
    /// Their bits are numbered tensor after tensor and value after value, the lowest first.
    pub sources: Vec<TensorId>,
    /// For each bit of the result, in the same order, the one that it copies. Padding is 0.
    pub wires: Places,
    /// The result's width.
    pub bits: u32,
}

impl Operator for Rewire {
    fn name(&self) -> &'static str {
        "wiring"
    }

    fn sources(&self) -> Vec<TensorId> {
        self.sources.clone()
    }

    fn validate(&self, shapes: &[Shape]) -> Result<Demand, Invalid> {
        at_most(self.sources.len() as u128, MAX_SOURCES, "tensors wired together")?;
        let read: usize = self.sources.iter().map(|&source| shapes[source].wires()).sum();
        at_most(read as u128, u32::MAX.into(), "bits wired together")?;
        Invalid::unless(
            (1..=MAX_BITS).contains(&self.bits)
                && self.wires.slots().is_multiple_of(self.bits as usize)
                && self.wires.fit(read),
            "the wiring does not match its sources",
        )?;
        Ok(Demand { wires: read as u128, pooled: self.wires.slots() as u128, ..Demand::default() })
    }

    fn shape(&self, _: &[Shape]) -> Shape {
        Shape::flat(self.wires.slots() / self.bits as usize, self.bits)
    }

    fn check(&self, parameters: &Parameters, _: &[Shape]) -> Result<(), Invalid> {
        parameters.count([0; 4])
    }

    fn evaluate(&self, _: &Parameters, shapes: &[Shape], row: &mut Trace) -> Vec<u32> {
        let mut read = Vec::new();
        for &source in &self.sources {
            for code in &row.tensors[source] {
                read.extend((0..shapes[source].bits).map(|bit| code >> bit & 1));
            }
        }
        let code = |bits: &[u32]| bits.iter().rev().fold(0, |code, bit| code << 1 | bit);
        self.wires.map(0, |wire| read[wire]).chunks_exact(self.bits as usize).map(code).collect()
    }
}

impl fmt::Display for Rewire {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let sources: Vec<_> = self.sources.iter().map(|source| format!("#{source}")).collect();
        write!(formatter, "bits of {}", sources.join(", "))
    }
}
