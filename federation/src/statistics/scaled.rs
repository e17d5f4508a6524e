//! Numbers from -1 to 1 as whole words, for sums that get noise.

use crate::algorithm::Sum;
use crate::{Step, Width, Words};

/// How 1 is written.
const UNIT: f64 = (1 << 24) as f64;

/// A sum to which one row adds numbers whose squares total `squared_length` at most.
pub fn step(step: Step, share: f64, squared_length: f64) -> Step {
    Step { width: Width::U64, ..step }.exposed(share, UNIT * squared_length.sqrt())
}

/// Totals that each row adds to by itself.
pub struct Totals(Vec<i64>);

impl Totals {
    pub fn new(words: usize) -> Self {
        Self(vec![0; words])
    }

    /// Rounds towards zero, so that no number grows. NaN counts as 0.
    pub fn add(&mut self, place: usize, number: f64) {
        self.0[place] += (number.clamp(-1.0, 1.0) * UNIT) as i64;
    }

    /// Adds a whole row, shortened to a length of 1 if it is longer. The sensitivity rests on this
    /// alone, however the numbers came about.
    pub fn add_row(&mut self, numbers: &[f64]) {
        // Covers the rounding of the length itself.
        const MARGIN: f64 = 1.0 - 1e-9;
        let length = numbers.iter().map(|it| it * it).sum::<f64>().sqrt();
        let factor = MARGIN / if length < 1.0 { 1.0 } else { length };
        numbers.iter().enumerate().for_each(|(place, number)| self.add(place, number * factor));
    }

    pub fn into_words(self) -> Vec<u64> {
        self.0.into_iter().map(i64::cast_unsigned).collect()
    }

    pub fn into_term(self) -> Words {
        Words::U64(self.into_words())
    }
}

/// The totals in a sum, and the deviation of the noise in each.
pub fn read(sum: Sum) -> (Vec<f64>, f64) {
    let words = sum.words.as_u64().iter();
    (words.map(|word| word.cast_signed() as f64 / UNIT).collect(), sum.noise / UNIT)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_row_adds_more_than_a_length_of_one(
            row in prop::collection::vec(prop_oneof![8 => -2.0..2.0, 1 => prop::num::f64::ANY], 1..9),
        ) {
            let mut totals = Totals::new(row.len());
            totals.add_row(&row);
            prop_assert!(totals.0.iter().map(|it| it * it).sum::<i64>() <= (UNIT * UNIT) as i64);
        }
    }
}
