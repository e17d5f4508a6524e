//! The place of each value among secret thresholds, by binary search.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::lookup::MAX_INDEX_BITS;
use super::sheet::{self, Sheet};
use super::{Operator, Parameters, Trace};
use crate::integer::shape::{Shape, TensorId, largest_code};
use crate::limits::{Demand, Invalid};

/// Counts the thresholds that each value exceeds, with one comparison for each bit of the count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranks {
    /// Each of its values has thresholds of its own.
    pub source: TensorId,
    /// The width of a rank.
    pub bits: u32,
}

impl Ranks {
    /// The thresholds for each step of the search. The rank's bits so far are the index.
    pub fn sheets(&self, source: Shape) -> Vec<Sheet> {
        let mut sheet = Sheet::none(source.values());
        (0..self.bits).map(|step| sheet.advance(step, source.bits)).collect()
    }

    /// The parameters of a valid stage. Each value has fewer than `2^bits` ascending `thresholds`.
    pub fn parameters(&self, source: Shape, thresholds: &[Vec<u32>]) -> Parameters {
        let (sheets, mut parameters) = (self.sheets(source), Parameters::default());
        parameters.tables = vec![0; sheet::demand(&sheets).entries as usize];
        for (later_steps, sheet) in sheets.into_iter().rev().enumerate() {
            for (table, own) in thresholds.iter().enumerate() {
                for index in 0..1 << sheet.index_bits {
                    let middle = own.get(((2 * index as usize + 1) << later_steps) - 1);
                    parameters.tables[sheet.place(table, index)] =
                        middle.copied().unwrap_or(largest_code(source.bits));
                }
            }
        }
        parameters
    }

    /// The wires that one row takes in a circuit, beyond its source and its result.
    pub fn wires(&self, source: Shape) -> usize {
        2 * source.wires()
    }
}

impl Operator for Ranks {
    fn name(&self) -> &'static str {
        "ranks"
    }

    fn sources(&self) -> Vec<TensorId> {
        vec![self.source]
    }

    fn validate(&self, shapes: &[Shape]) -> Result<Demand, Invalid> {
        let source = shapes[self.source];
        let fits = (1..=MAX_INDEX_BITS).contains(&self.bits);
        Invalid::unless(fits, "a rank is not 1 to 16 bits wide")?;
        Ok(Demand { wires: self.wires(source) as u128, ..sheet::demand(&self.sheets(source)) })
    }

    fn shape(&self, shapes: &[Shape]) -> Shape {
        Shape { bits: self.bits, ..shapes[self.source] }
    }

    fn check(&self, parameters: &Parameters, shapes: &[Shape]) -> Result<(), Invalid> {
        sheet::check(&self.sheets(shapes[self.source]), parameters)
    }

    fn evaluate(&self, parameters: &Parameters, shapes: &[Shape], row: &mut Trace) -> Vec<u32> {
        let sheets = self.sheets(shapes[self.source]);
        let rank = |(table, &value): (usize, &u32)| {
            let exceeds = |sheet: &Sheet, rank| value > parameters.tables[sheet.place(table, rank)];
            sheets.iter().fold(0, |rank, sheet| 2 * rank + u32::from(exceeds(sheet, rank)))
        };
        row.tensors[self.source].iter().enumerate().map(rank).collect()
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (source, thresholds) = (self.source, (1_u32 << self.bits) - 1);
        write!(formatter, "ranks of #{source}, each among up to {thresholds} thresholds")
    }
}
