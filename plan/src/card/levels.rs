//! From a row's values to their levels: the codes that a WiSARD reads.

use serde::{Deserialize, Serialize};
use tacita_data::Schema;

use super::range::Range;
use crate::integer::wisard::{Comparison, MAX_CODE_BITS, Tap, Wisard};
use crate::integer::{Invalid, Shape, index_bits, largest_code};

/// A value's level is the number of thresholds that it reaches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Levels {
    /// What a prediction accepts. Training takes any value.
    pub range: Range,
    /// Ascending.
    pub thresholds: Vec<f32>,
}

impl Levels {
    fn of(&self, value: f32) -> u32 {
        self.thresholds.iter().map(|&threshold| u32::from(value >= threshold)).sum()
    }

    fn is_valid(&self) -> bool {
        self.range.is_valid()
            && self.thresholds.is_sorted_by(|low, high| low < high)
            && self.thresholds.iter().all(|threshold| threshold.is_finite())
    }
}

/// Gives each value its level. A column of categories becomes the one code of its category: as
/// separate values, a client could claim several at once.
#[derive(Clone, Copy)]
pub struct Encoder<'a> {
    /// Tells which values are one column's categories.
    pub schema: &'a Schema,
    /// One for all values, or one for each.
    pub levels: &'a [Levels],
    /// Empty, or one for each value.
    pub fill_ins: &'a [Option<f32>],
}

impl Encoder<'_> {
    /// Once this passes, no other method panics.
    pub fn validate(&self) -> Result<(), Invalid> {
        let width = self.schema.width();
        Invalid::unless(
            [1, width].contains(&self.levels.len()) && [0, width].contains(&self.fill_ins.len()),
            "the encoding does not match the row",
        )?;
        Invalid::unless(self.levels.iter().all(Levels::is_valid), "thresholds are out of order")?;
        Invalid::unless(
            self.shape().bits <= MAX_CODE_BITS,
            "a value has more than 256 levels or categories",
        )
    }

    /// Checks that a valid `wisard` treats every code like one that some value has. Otherwise a
    /// client could address cells that no row does.
    pub fn check_reader(&self, wisard: &Wisard) -> Result<(), Invalid> {
        let (highest, top) = (self.highest_codes(), largest_code(self.shape().bits));
        let is_real = |tap: &Tap| tap.against < highest[tap.value as usize];
        let holds = match wisard.comparison {
            Comparison::Thermometer => wisard.taps.iter().all(is_real),
            Comparison::Rank => highest.iter().all(|&code| code == top),
        };
        Invalid::unless(holds, "a WiSARD tells apart codes that no row has")
    }

    fn levels_at(&self, place: usize) -> &Levels {
        self.levels.get(place).unwrap_or(&self.levels[0])
    }

    /// The highest that each code of a row can be.
    pub fn highest_codes(&self) -> Vec<u32> {
        let highest = |span: std::ops::Range<usize>| match span.len() {
            1 => self.levels_at(span.start).thresholds.len() as u32,
            categories => categories as u32 - 1,
        };
        spans(self.schema).map(highest).collect()
    }

    /// That of an encoded row.
    pub fn shape(&self) -> Shape {
        let highest = self.highest_codes();
        let top = highest.iter().copied().fold(1, u32::max);
        Shape::flat(highest.len(), index_bits(top as usize + 1))
    }

    /// The codes of the whole rows in `values`. A gap without a fill-in gets level 0.
    pub fn codes(&self, values: &[f32]) -> Vec<u32> {
        if let (Schema::Array(_), [shared], []) = (self.schema, self.levels, self.fill_ins) {
            let mut codes = vec![0; values.len()];
            // Threshold by threshold vectorises; a piece at a time stays in the cache.
            for (codes, values) in codes.chunks_mut(1024).zip(values.chunks(1024)) {
                for &threshold in &shared.thresholds {
                    for (code, &value) in codes.iter_mut().zip(values) {
                        *code += u32::from(value >= threshold);
                    }
                }
            }
            return codes;
        }
        let spans: Vec<_> = spans(self.schema).collect();
        let rows = values.chunks_exact(self.schema.width());
        rows.flat_map(|row| spans.iter().map(|span| self.code(row, span.clone()))).collect()
    }

    fn code(&self, row: &[f32], span: std::ops::Range<usize>) -> u32 {
        let filled = |place: usize| match self.fill_ins.get(place) {
            Some(&Some(fill_in)) if row[place].is_nan() => fill_in,
            _ => row[place],
        };
        if span.len() == 1 {
            return self.levels_at(span.start).of(filled(span.start));
        }
        category(span.map(filled)) as u32
    }
}

/// The category that a WiSARD takes a column's values for.
pub fn category(mut values: impl Iterator<Item = f32>) -> usize {
    values.position(|value| value >= 0.5).unwrap_or(0)
}

/// The places in a row of each column, or of each value of an array.
pub fn spans(schema: &Schema) -> impl Iterator<Item = std::ops::Range<usize>> {
    let columns = schema.columns();
    let count = if columns.is_empty() { schema.width() } else { columns.len() };
    (0..count).scan(0, |end, code| {
        let start = *end;
        *end += columns.get(code).map_or(1, |column| column.width());
        Some(start..*end)
    })
}
