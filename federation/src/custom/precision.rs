//! Weighted sums of an array in which the smallest value is as right as the largest.
//!
//! Sites first sum their [`Extent`]s, which gives the array's [`Precision`]: a fixed point that no
//! total overflows, and as many words a value as reach down to the smallest. One is enough unless
//! the values span about ten orders of magnitude. Between two words of a value, a site moves a random
//! amount as in [`crate::wide`], so that their sums show little beyond the total.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::job::MAX_SITES;
use crate::sum::SecretRng;
use crate::wide;

/// What each word after a value's first adds to it.
const DIGIT_BITS: i32 = 32;
/// With a digit and the carries of all sites, this fills a signed word.
const BLUR_BITS: u32 = 62 - DIGIT_BITS as u32 - MAX_SITES.next_power_of_two().ilog2();
/// The extents fill this many bits of the first word. The rest lets a site that missed the first
/// sum join the second.
const PLANNED_BITS: i32 = 60;
/// Leaves room for every site's blur.
const CAPACITY: f64 = (i64::MAX - (1 << 50)) as f64;
/// Counting the range in these units keeps the count itself from wrapping.
const CLAIM_UNIT: f64 = (1 << 16) as f64;
/// Brings the largest float, times a weight, within what [`wide`] can sum.
const LARGEST_UNIT: f64 = (1 << 20) as f64;

/// No extents call for more.
const MOST_WORDS: u8 = 12;
const MOST_EXPONENT: i16 = 160;

/// The magnitudes in one site's array.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub largest: f64,
    /// Among those that are not zero; infinite if all are.
    pub smallest: f64,
}

impl Extent {
    pub const NUMBERS: usize = 2;

    /// The smallest magnitude goes as its reciprocal, so that the sum is led by the least of all,
    /// and as a power of two, so that it gives away no site's value.
    pub fn numbers(self, weight: u32) -> [f64; Self::NUMBERS] {
        let weight = f64::from(weight);
        let smallest = self.smallest.max(f32::MIN_POSITIVE.into()) * weight;
        let reciprocal = match smallest.is_normal() {
            true => power_of_two(1 - exponent_above(smallest).min(100)),
            false => 0.0,
        };
        [self.largest * weight / LARGEST_UNIT, reciprocal]
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Precision {
    /// A value's first word counts in this power of two.
    exponent: i16,
    words: u8,
}

impl Precision {
    /// From the sum of the extents of `sites` sites, so that each total is right to `bits` bits of
    /// its terms' magnitudes. `None` if they are implausible.
    pub fn agree([largest, reciprocal]: [f64; 2], bits: i32, sites: usize) -> Option<Self> {
        let plausible = [largest, reciprocal].iter().all(|it| (0.0..wide::LIMIT).contains(it));
        // Less than this may have been rounded away.
        let largest = (largest * LARGEST_UNIT).max(power_of_two(-80));
        let exponent = exponent_above(largest) - PLANNED_BITS;
        let finest = -bits - exponent_above(reciprocal * sites as f64);
        let digits = (exponent - finest).max(0).cast_unsigned().div_ceil(DIGIT_BITS as u32);
        plausible.then(|| Self { exponent: exponent as i16, words: 1 + digits as u8 })
    }

    pub fn is_valid(self) -> bool {
        (1..=MOST_WORDS).contains(&self.words)
            && (-MOST_EXPONENT..=MOST_EXPONENT).contains(&self.exponent)
    }

    /// The length of an array's term: its values, and how much of the range they may fill.
    pub fn words_for(self, values: usize) -> usize {
        values * usize::from(self.words) + 1
    }

    /// What a site may round away from each weighted value.
    pub fn step(self) -> f64 {
        power_of_two(i32::from(self.exponent) - DIGIT_BITS * (i32::from(self.words) - 1))
    }

    pub fn holds(self, extent: Extent, weight: u32) -> bool {
        extent.largest * self.factor(weight) < CAPACITY
    }

    /// Appends the term of an array that this [holds](Self::holds). Rounding is towards zero, so no
    /// total of positive values is negative.
    pub fn encode<T: Copy + Into<f64>>(
        self,
        (values, extent): (&[T], Extent),
        weight: u32,
        secret: &mut SecretRng,
        term: &mut Vec<u64>,
    ) {
        let factor = self.factor(weight);
        term.push((extent.largest * factor / CLAIM_UNIT).ceil() as u64);
        let scaled = values.iter().map(|&value| value.into() * factor);
        if self.words == 1 {
            return term.extend(scaled.map(|value| (value as i64).cast_unsigned()));
        }
        for mut rest in scaled {
            let mut borrowed = 0;
            for place in 1..=self.words {
                let digit = rest as i64;
                rest = (rest - digit as f64) * power_of_two(DIGIT_BITS);
                let is_last = place == self.words;
                let lent = if is_last { 0 } else { secret.random::<i64>() >> (64 - BLUR_BITS) };
                term.push((digit + (borrowed << DIGIT_BITS) - lent).cast_unsigned());
                borrowed = lent;
            }
        }
    }

    /// The weighted totals, or `None` if the sum may have wrapped.
    pub fn decode(self, sum: &[u64]) -> Option<impl Iterator<Item = f64>> {
        self.decode_every(sum, 0, 1)
    }

    /// Likewise, of every `stride`th value from the `first` on.
    pub fn decode_every(
        self,
        sum: &[u64],
        first: usize,
        stride: usize,
    ) -> Option<impl Iterator<Item = f64>> {
        let (&claim, values) = sum.split_first()?;
        let total = move |words: &[u64]| {
            let (first, finer) = words.split_first().expect("a value has a word");
            // Digits of either sign keep a small negative total from cancelling in floating point.
            let (mut fraction, mut carry) = (0.0, 0i64);
            for word in finer.iter().rev() {
                let value = word.cast_signed().wrapping_add(carry);
                let digit = i64::from(value as i32);
                carry = value.wrapping_sub(digit) >> DIGIT_BITS;
                fraction = (fraction + digit as f64) / power_of_two(DIGIT_BITS);
            }
            let whole = first.cast_signed().wrapping_add(carry);
            (whole as f64 + fraction) * power_of_two(self.exponent.into())
        };
        (claim as f64 * CLAIM_UNIT < CAPACITY)
            .then(|| values.chunks_exact(self.words.into()).skip(first).step_by(stride).map(total))
    }

    fn factor(self, weight: u32) -> f64 {
        f64::from(weight) * power_of_two((-self.exponent).into())
    }
}

/// The least `e` with `magnitude < 2^e`.
fn exponent_above(magnitude: f64) -> i32 {
    (magnitude.abs().to_bits() >> 52) as i32 - 1022
}

/// Exact, and the same on every processor.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(u64::from((exponent + 1023).cast_unsigned()) << 52)
}
