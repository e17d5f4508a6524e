//! The place of each value among secret thresholds, by binary search.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::lookup::MAX_INDEX_BITS;
use super::sheet::{self, Sheet};
use super::{Operator, Parameters, Trace};
use crate::integer::shape::{Shape, TensorId};
use crate::limits::{Demand, Invalid, MAX_VALUES};

/// Counts the thresholds that each key exceeds. Any rising function of a key is such a count, at
/// the cost of one comparison for each bit of the result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranks {
    /// The keys.
    pub source: TensorId,
    /// How many values make one key, 1 or 2. The less significant comes first.
    pub words: usize,
    /// For each rank, the number of its key. Each has thresholds of its own.
    pub keys: Vec<u32>,
    /// The width of a rank.
    pub bits: u32,
}

impl Ranks {
    /// For each step of the search, a sheet for each word of the thresholds. The rank's bits so
    /// far are the index.
    pub fn sheets(&self, source: Shape) -> Vec<Sheet> {
        let mut sheet = Sheet::none(self.keys.len());
        let steps = (0..self.bits).flat_map(|step| std::iter::repeat_n(step, self.words));
        steps.map(|step| sheet.advance(step, source.bits)).collect()
    }

    /// The parameters of a valid stage. Each rank has fewer than `2^bits` ascending `thresholds`.
    pub fn parameters(&self, source: Shape, thresholds: &[Vec<u64>]) -> Parameters {
        let (sheets, mut parameters) = (self.sheets(source), Parameters::default());
        parameters.tables = vec![0; sheet::demand(&sheets).entries as usize];
        for (sheet, word) in sheets.into_iter().zip((0..self.words as u32).cycle()) {
            let later_steps = self.bits - 1 - sheet.index_bits;
            for (table, own) in thresholds.iter().enumerate() {
                for index in 0..1 << sheet.index_bits {
                    let middle = own.get(((2 * index as usize + 1) << later_steps) - 1);
                    let rest = middle.map_or(u64::MAX, |it| it >> (word * source.bits));
                    parameters.tables[sheet.place(table, index)] =
                        (rest % (1 << source.bits)) as u32;
                }
            }
        }
        parameters
    }

    /// The wires that one row takes in a circuit, beyond its source and its result.
    pub fn wires(&self, source: Shape) -> usize {
        2 * self.keys.len() * self.words * source.bits as usize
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
        Invalid::unless(
            (1..=2).contains(&self.words)
                && (1..=MAX_INDEX_BITS).contains(&self.bits)
                && self.keys.len() <= MAX_VALUES,
            "the size of a search is out of range",
        )?;
        let exists = |&key: &u32| (key as usize) < source.values() / self.words;
        Invalid::unless(self.keys.iter().all(exists), "a search reads outside its source")?;
        Ok(Demand { wires: self.wires(source) as u128, ..sheet::demand(&self.sheets(source)) })
    }

    fn shape(&self, _: &[Shape]) -> Shape {
        Shape::flat(self.keys.len(), self.bits)
    }

    fn check(&self, parameters: &Parameters, shapes: &[Shape]) -> Result<(), Invalid> {
        sheet::check(&self.sheets(shapes[self.source]), parameters)
    }

    fn evaluate(&self, parameters: &Parameters, shapes: &[Shape], row: &mut Trace) -> Vec<u32> {
        let (source, sheets) = (shapes[self.source], self.sheets(shapes[self.source]));
        let join = |high: u64, word: u32| high << source.bits | u64::from(word);
        let rank = |(table, &key): (usize, &u32)| {
            let words = &row.tensors[self.source][key as usize * self.words..][..self.words];
            let key = words.iter().rev().copied().fold(0, join);
            sheets.chunks(self.words).fold(0, |rank, step| {
                let words = step.iter().rev().map(|it| parameters.tables[it.place(table, rank)]);
                2 * rank + u32::from(key > words.fold(0, join))
            })
        };
        self.keys.iter().enumerate().map(rank).collect()
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (source, thresholds) = (self.source, (1_u32 << self.bits) - 1);
        write!(formatter, "ranks of #{source}, each among up to {thresholds} thresholds")
    }
}
