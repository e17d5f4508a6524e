//! From a row's values to their keys: the codes that trees read.
//!
//! A key is a value's own bits, arranged so that keys compare as values do. It is the same for every
//! model, and so tells nothing of any threshold.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use tacita_data::Schema;

use super::levels::spans;
use crate::integer::{Invalid, Shape};

/// A key for each column, and for each value of an array.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keys {
    /// Whether values count in double precision, and not in single.
    pub are_double: bool,
    /// For each key, whether its value may be missing.
    pub takes_gaps: Vec<bool>,
}

impl Keys {
    /// The 32-bit codes that make one key.
    pub fn words(&self) -> usize {
        1 + usize::from(self.are_double)
    }

    /// That of an encoded row.
    pub fn shape(&self) -> Shape {
        Shape::flat(self.takes_gaps.len() * self.words(), u32::BITS)
    }

    /// The key of a value. That of a gap is the greatest. It has no branch on the value.
    pub fn of(&self, value: f64) -> u64 {
        // Adding zero turns -0 into 0.
        let (bits, width) = match self.are_double {
            true => ((value + 0.0).to_bits(), u64::BITS),
            false => (u64::from((value as f32 + 0.0).to_bits()) << u32::BITS, u32::BITS),
        };
        let key = bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | 1 << 63);
        (key | u64::from(value.is_nan()).wrapping_neg()) >> (u64::BITS - width)
    }

    pub(super) fn validate(&self, schema: &Schema, input: Shape) -> Result<(), Invalid> {
        let fits = spans(schema).count() == self.takes_gaps.len() && input == self.shape();
        Invalid::unless(fits, "the encoding does not match the row")
    }

    /// Appends the codes of a `row`, and gives the first place whose value is refused, if any. It
    /// does the same work for every row.
    pub(super) fn encode(
        &self,
        spans: &[Range<usize>],
        row: &[f64],
        codes: &mut Vec<u32>,
    ) -> Option<usize> {
        let mut refused = usize::MAX;
        for (span, &takes_gaps) in spans.iter().zip(&self.takes_gaps) {
            let value = column_value(&row[span.clone()]);
            let key = self.of(value);
            codes.extend(&[key as u32, (key >> u32::BITS) as u32][..self.words()]);
            let is_accepted = (value as f32).is_finite() | (value.is_nan() & takes_gaps);
            refused = refused.min(span.start | usize::from(is_accepted).wrapping_neg());
        }
        (refused < usize::MAX).then_some(refused)
    }
}

/// What trees take a column's `values` for: its number, or the number of its category, which is
/// past the last for none of them. As separate values, a client could claim several categories.
pub fn column_value<T: Copy + Into<f64>>(values: &[T]) -> f64 {
    if let [number] = *values {
        return number.into();
    }
    let (mut category, mut is_passed, mut total) = (0.0, true, 0.0);
    for value in values.iter().map(|&it| it.into()) {
        is_passed &= value < 0.5;
        category += f64::from(is_passed);
        total += value;
    }
    // Gaps and infinities carry over.
    std::hint::select_unpredictable(f64::is_finite(total), category, total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_compare_as_values_do() {
        let values = [f32::MIN, -1.0, -1e-45, 0.0, 1e-45, 1.0, 1.000_000_1, f32::MAX, -f32::NAN];
        for are_double in [false, true] {
            let keys = Keys { are_double, takes_gaps: Vec::new() };
            assert!(values.map(|it| keys.of(it.into())).is_sorted_by(|a, b| a < b));
            assert_eq!(keys.of(-0.0), keys.of(0.0));
            assert_eq!(keys.of(f64::NAN).count_ones(), 32 * keys.words() as u32);
            assert_eq!(keys.of(1.2) == keys.of(1.2_f64.next_up()), !are_double);
        }
    }

    #[test]
    fn a_column_has_one_category_whatever_its_values() {
        let rows = [[1.0, 0.0, 0.0], [0.0, 1.0, 1.0], [0.0; 3], [0.0, f64::INFINITY, 0.0]];
        assert_eq!(rows.map(|row| column_value(&row)), [0.0, 1.0, 3.0, f64::INFINITY]);
        assert!(column_value(&[f32::NAN; 3]).is_nan());
    }
}
