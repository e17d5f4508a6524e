//! Where a stage that walks through its tables keeps those of each step.

use std::ops::Range;

use super::Parameters;
use crate::integer::shape::largest_code;
use crate::limits::{Demand, Invalid};

/// Tables of one size that lie side by side in [`Parameters::tables`], one for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sheet {
    start: usize,
    /// How many tables it has.
    pub tables: usize,
    /// A table has two to this many entries.
    pub index_bits: u32,
    /// The width of an entry.
    pub bits: u32,
}

impl Sheet {
    /// What the first sheet of so many `tables` comes after.
    pub(super) fn none(tables: usize) -> Self {
        Self { start: 0, tables, index_bits: 0, bits: 0 }
    }

    /// Moves on to the sheet that comes next, and gives that.
    pub(super) fn advance(&mut self, index_bits: u32, bits: u32) -> Self {
        let start = if self.bits == 0 { 0 } else { self.span().end };
        *self = Self { start, index_bits, bits, ..*self };
        *self
    }

    /// The places of all its entries.
    pub fn span(self) -> Range<usize> {
        self.start..self.start + (self.tables << self.index_bits)
    }

    /// The place of one entry. Surplus high bits of `index` are ignored.
    pub fn place(self, table: usize, index: u32) -> usize {
        self.start + (table << self.index_bits) + index as usize % (1 << self.index_bits)
    }
}

pub(super) fn demand(sheets: &[Sheet]) -> Demand {
    let entries = sheets.last().map_or(0, |last| last.span().end as u128);
    Demand { entries, parameters: entries, ..Demand::default() }
}

/// Refuses parameters that are not just these sheets.
pub(super) fn check(sheets: &[Sheet], parameters: &Parameters) -> Result<(), Invalid> {
    parameters.count([0, 0, demand(sheets).entries as usize, 0])?;
    let fits = |sheet: &Sheet| {
        parameters.tables[sheet.span()].iter().all(|&entry| entry <= largest_code(sheet.bits))
    };
    Invalid::unless(sheets.iter().all(fits), "a table's entry is too wide")
}
