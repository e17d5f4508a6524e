//! One code for each column, as a pipeline takes them.
//!
//! A gap is the code 0 and a category is its number, so no bit pattern can stand for two
//! categories, or for a gap beside a value. What a gap becomes is up to the secret parameters.

use serde::{Deserialize, Serialize};
use tacita_data::Schema;

use super::range::Range;
use crate::integer::{Invalid, Shape, index_bits};

/// The most texts or listed numbers in one column. Each cell is compared with them all.
pub const MAX_LISTED: usize = 4096;
/// The width of a code under [`Spacing::Even`].
pub const EVEN_BITS: u32 = 24;

/// What one column accepts, and how it becomes a code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The codes of its values, which start at 1.
    pub spacing: Spacing,
    /// Whether a value may be missing.
    pub takes_gaps: bool,
    /// A number that counts as a gap.
    pub gap_mark: Option<f32>,
}

/// What a column's codes stand for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Spacing {
    /// They spread evenly over a range.
    Even(Range),
    /// Each number in a range has its own [`key`].
    Exact(Range),
    /// One for each of these numbers.
    Listed(Vec<f32>),
    /// One for each of the column's categories, and then one for any other text that it takes.
    Categories,
}

/// A number's own bits, arranged so that keys compare as numbers do. It has no branch.
pub fn key(number: f32) -> u32 {
    // Adding zero turns -0 into 0.
    let bits = (number + 0.0).to_bits();
    bits ^ ((bits.cast_signed() >> 31).cast_unsigned() | 1 << 31)
}

/// The number that has this [`key`].
pub fn keyed(key: u32) -> f32 {
    f32::from_bits(if key >> 31 == 1 { key ^ 1 << 31 } else { !key }) + 0.0
}

/// The distance between codes under [`Spacing::Even`], whose code 0 would be the range's low end.
/// If the range's width is a power of two then so is this, and whole numbers fall on codes.
pub fn even_step(range: Range) -> f64 {
    (f64::from(range.high) - f64::from(range.low)) / f64::from(1 << EVEN_BITS)
}

/// A field with the places of its values in a row.
pub struct Placed<'a> {
    /// What the card says of it.
    pub field: &'a Field,
    /// Several for a column of categories.
    pub places: std::ops::Range<usize>,
    /// Whether a text may be none of those.
    pub takes_others: bool,
}

impl Field {
    /// There is one of `fields` for each column of `schema`, or else for each value.
    pub fn place<'a>(fields: &'a [Self], schema: &Schema) -> Vec<Placed<'a>> {
        let mut end = 0;
        let place = |(number, field)| {
            let (start, column) = (end, schema.columns().get(number));
            end += column.map_or(1, tacita_data::Column::width);
            Placed {
                field,
                places: start..end,
                takes_others: column.is_some_and(|it| it.takes_others),
            }
        };
        fields.iter().enumerate().map(place).collect()
    }

    pub(super) fn validate(fields: &[Self], schema: &Schema, input: Shape) -> Result<(), Invalid> {
        let columns = schema.columns();
        let count = if columns.is_empty() { schema.width() } else { columns.len() };
        let fits = |(number, placed): (usize, &Placed)| {
            let categories = columns.get(number).map_or(0, |it| it.categories.len());
            placed.bits() <= input.bits
                && match &placed.field.spacing {
                    Spacing::Even(range) | Spacing::Exact(range) => {
                        categories == 0 && range.is_valid()
                    }
                    Spacing::Listed(numbers) => categories == 0 && numbers.len() <= MAX_LISTED,
                    Spacing::Categories => (1..=MAX_LISTED).contains(&categories),
                }
        };
        Invalid::unless(
            fields.len() == count
                && input.values() == count
                && Self::place(fields, schema).iter().enumerate().all(fits),
            "the encoding does not match the row",
        )
    }

    pub(super) fn listed(&self) -> usize {
        if let Spacing::Listed(numbers) = &self.spacing { numbers.len() } else { 0 }
    }
}

impl Placed<'_> {
    /// The width of its codes.
    pub fn bits(&self) -> u32 {
        match &self.field.spacing {
            Spacing::Even(_) => EVEN_BITS,
            Spacing::Exact(_) => u32::BITS,
            Spacing::Listed(numbers) => index_bits(1 + numbers.len()).max(1),
            Spacing::Categories => {
                index_bits(1 + self.places.len() + usize::from(self.takes_others))
            }
        }
    }

    /// Whether its value in `row` is missing.
    pub fn is_gap(&self, row: &[f32]) -> bool {
        let first = row[self.places.start];
        first.is_nan() | (self.field.gap_mark.unwrap_or(f32::NAN) == first)
    }

    /// Its code in `row`, and whether that is accepted. It has no branch on the row, which is secret.
    pub fn code(&self, row: &[f32]) -> (u32, bool) {
        let (values, is_gap) = (&row[self.places.clone()], self.is_gap(row));
        let find = |among: &[f32], wanted: f32| {
            (1..).zip(among).map(|(code, &it)| code * u32::from(it == wanted)).fold(0, u32::max)
        };
        let (code, is_known) = match &self.field.spacing {
            Spacing::Even(range) => {
                let steps = (f64::from(values[0]) - f64::from(range.low)) / even_step(*range);
                let code = ((steps + 0.5) as u32).clamp(1, (1 << EVEN_BITS) - 1);
                (code, range.contains(values[0]))
            }
            Spacing::Exact(range) => (key(values[0]), range.contains(values[0])),
            Spacing::Listed(numbers) => {
                let code = find(numbers, values[0]);
                (code, code != 0)
            }
            Spacing::Categories => {
                let (code, set) =
                    (find(values, 1.0), values.iter().filter(|&&it| it != 0.0).count());
                let is_other = (set == 0) & self.takes_others;
                let other = u32::from(is_other) * (values.len() as u32 + 1);
                (code + other, is_other | (set == 1) & (code != 0))
            }
        };
        (code * u32::from(!is_gap), is_gap & self.field.takes_gaps | !is_gap & is_known)
    }
}
