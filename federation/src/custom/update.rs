//! What a site adds to a round's sums, and the arrays that follow from them.
//!
//! Floats are summed as they are, since a small value would be lost in its change from a large one.
//! Integers are summed as changes, which keeps large ones exact. Whatever no site changes stays
//! exactly as it is.

use rand::Rng;

use super::precision::{Extent, Precision};
use crate::algorithm::Gauge;
use crate::arrays::{Array, Element, Form, Parameters, Values};
use crate::sum::SecretRng;
use crate::{Bulk, Error, Result};

/// The words after the arrays: the weight, and a zero that no spoilt sum has.
const TRAILER: usize = 2;

/// The largest magnitude that can be summed. A value beyond it, such as an infinity, must stay.
pub(super) const LARGEST: f64 = f32::MAX as f64;

/// A site compares about this many values of an array with the mean.
const GAUGED_VALUES: usize = 1 << 14;

/// One site's trained arrays.
pub(super) struct Update {
    arrays: Vec<(Addends, Extent)>,
    pub rows: u32,
}

enum Addends {
    Single(Vec<f32>),
    Double(Vec<f64>),
}

/// How many bits of each mean are right.
pub(super) fn significant_bits(form: &Form) -> i32 {
    if form.element == Element::F64 { 40 } else { 21 }
}

/// The length of a term; the least if no `precisions` are given.
pub(super) fn words(forms: &[Form], precisions: &[Precision]) -> usize {
    let words = |(place, form): (usize, &Form)| {
        precisions.get(place).map_or(form.values() + 1, |it| it.words_for(form.values()))
    };
    forms.iter().enumerate().map(words).sum::<usize>() + TRAILER
}

impl Update {
    /// `arrays` must have the forms of `old`.
    pub fn new(arrays: Vec<Array>, old: &Parameters, rows: u32) -> Result<Self> {
        let one = |(place, (new, (_, old))): (usize, (Array, (_, &[u8])))| {
            addends(new.values, old).ok_or_else(|| {
                Error::Data(format!(
                    "fit gave NaN, an infinity or too large a value in array {place}"
                ))
            })
        };
        let arrays = arrays.into_iter().zip(old.iter()).enumerate().map(one);
        Ok(Self { arrays: arrays.collect::<Result<_>>()?, rows })
    }

    pub fn extents(&self) -> impl Iterator<Item = f64> {
        self.arrays.iter().flat_map(|(_, extent)| extent.numbers(self.rows))
    }

    /// An update that does not fit is replaced by random words: they spoil the sum visibly, whereas a
    /// refusal would tell the coordinator whose values are large.
    pub fn term(&self, precisions: &[Precision], words: usize, secret: &mut SecretRng) -> Vec<u64> {
        let (arrays, rows) = (self.arrays.iter().zip(precisions), self.rows);
        if !arrays.clone().all(|((_, extent), precision)| precision.holds(*extent, rows)) {
            return (0..words).map(|_| secret.next_u64()).collect();
        }
        let mut term = Vec::with_capacity(words);
        for ((addends, extent), precision) in arrays {
            match addends {
                Addends::Single(it) => precision.encode((it, *extent), rows, secret, &mut term),
                Addends::Double(it) => precision.encode((it, *extent), rows, secret, &mut term),
            }
        }
        term.extend([rows.into(), 0]);
        term
    }

    /// Sets this update beside a `sum` that it was asked for, each as a change from `old`. A length is the
    /// geometric mean of the arrays' typical changes, in which a few running statistics count for little.
    pub fn gauge(&self, old: &Parameters, precisions: &[Precision], sum: &[u64]) -> Option<Gauge> {
        let (mut sum, &[weight @ (1..), 0]) = sum.split_last_chunk()? else { return None };
        let (weight, mut logarithms, mut values) = (weight as f64, [0.0; 2], 0.0);
        for (((form, old), precision), (own, _)) in old.iter().zip(precisions).zip(&self.arrays) {
            let words = sum.split_off(..precision.words_for(form.values()))?;
            // No other site knows which values are looked at.
            let stride = form.values().div_ceil(GAUGED_VALUES).max(1);
            let first = rand::random_range(0..stride);
            let (mut squares, mut count) = ([0.0; 2], 0.0);
            for (total, place) in
                precision.decode_every(words, first, stride)?.zip((first..).step_by(stride))
            {
                let (old, own) = match (own, form.element) {
                    (_, Element::I64) => break,
                    (Addends::Single(own), _) => {
                        (f32::from_le_bytes(old.as_chunks().0[place]).into(), own[place].into())
                    }
                    (Addends::Double(own), _) => {
                        (f64::from_le_bytes(old.as_chunks().0[place]), own[place])
                    }
                };
                if is_summed(old) {
                    let [joint, own] = [total / weight - old, own - old];
                    (squares, count) =
                        ([squares[0] + joint * joint, squares[1] + own * own], count + 1.0);
                }
            }
            if squares.iter().all(|&squares| squares > 0.0) {
                let size = form.values() as f64;
                logarithms =
                    [0, 1].map(|it| logarithms[it] + size * (squares[it] / count).ln() / 2.0);
                values += size;
            }
        }
        let [length, own_length] =
            logarithms.map(|it| if values > 0.0 { (it / values).exp() } else { 0.0 });
        Some(Gauge { length, own_length, rows: Some(weight), own_rows: self.rows.into() })
    }
}

fn addends(new: Values, old: &[u8]) -> Option<(Addends, Extent)> {
    match new {
        Values::F32(mut new) => {
            let old = old.as_chunks().0.iter().copied().map(f32::from_le_bytes);
            measure(&mut new, old).map(|extent| (Addends::Single(new), extent))
        }
        Values::F64(mut new) => {
            let old = old.as_chunks().0.iter().copied().map(f64::from_le_bytes);
            measure(&mut new, old).map(|extent| (Addends::Double(new), extent))
        }
        Values::I64(new) => {
            let old = old.as_chunks().0.iter().copied().map(i64::from_le_bytes);
            let change = |(new, old)| (i128::from(new) - i128::from(old)) as f64;
            let changes: Vec<f64> = new.into_iter().zip(old).map(change).collect();
            let largest = changes.iter().fold(0.0, |largest, change| change.abs().max(largest));
            Some((Addends::Double(changes), Extent { largest, smallest: 1.0 }))
        }
    }
}

/// Leaves zero in place of each value that must stay. `None` if one has not, or has become too large.
fn measure<T: Copy + Default + Into<f64>>(
    new: &mut [T],
    old: impl Iterator<Item = T>,
) -> Option<Extent> {
    // Magnitudes order as their bits do, with NaN on top. Less one, zero is on top too.
    let (mut largest, mut smallest, mut stayed) = (0, f64::INFINITY.to_bits() - 1, true);
    for (new, old) in new.iter_mut().zip(old) {
        let old: f64 = old.into();
        if !is_summed(old) {
            stayed &= std::mem::take(new).into() == old;
            continue;
        }
        let magnitude = (*new).into().abs().to_bits();
        largest = largest.max(magnitude);
        // A value that has become zero must be told from what it was.
        let telling = if magnitude == 0 { old.abs().to_bits() } else { magnitude };
        smallest = smallest.min(telling.wrapping_sub(1));
    }
    let [largest, smallest] = [largest, smallest + 1].map(f64::from_bits);
    (stayed && largest <= LARGEST).then_some(Extent { largest, smallest })
}

pub(super) fn is_summed(old: f64) -> bool {
    old.abs() <= LARGEST
}

/// The weighted mean of the updates of `sites` sites to `old`. `None` if their sum is spoilt.
pub(super) fn mean(
    old: &Parameters,
    precisions: &[Precision],
    sum: &[u64],
    sites: usize,
) -> Option<Parameters> {
    let (mut sum, &[weight @ (1..), 0]) = sum.split_last_chunk()? else { return None };
    let (weight, mut bytes) = (weight as f64, Vec::with_capacity(old.bulk.bytes().len()));
    for ((form, old), precision) in old.iter().zip(precisions) {
        let totals = precision.decode(sum.split_off(..precision.words_for(form.values()))?)?;
        let (means, rounding) =
            (totals.map(|it| it / weight), precision.step() * sites as f64 / weight);
        let settle = |old: f64, mean: f64| {
            let is_unchanged = (mean - old).abs() <= rounding + 4.0 * f64::EPSILON * old.abs();
            if is_unchanged || !is_summed(old) { old } else { mean.clamp(-LARGEST, LARGEST) }
        };
        match form.element {
            Element::F32 => append(&mut bytes, old, means, |old, mean| {
                (settle(f32::from_le_bytes(old).into(), mean) as f32).to_le_bytes()
            }),
            Element::F64 => append(&mut bytes, old, means, |old, mean| {
                settle(f64::from_le_bytes(old), mean).to_le_bytes()
            }),
            Element::I64 => append(&mut bytes, old, means, |old, change| {
                i64::from_le_bytes(old).saturating_add(change.round() as i64).to_le_bytes()
            }),
        }
    }
    old.with_values(Bulk::new(bytes))
}

fn append<const N: usize>(
    bytes: &mut Vec<u8>,
    old: &[u8],
    means: impl Iterator<Item = f64>,
    new: impl Fn([u8; N], f64) -> [u8; N],
) {
    let start = bytes.len();
    bytes.extend_from_slice(old);
    let values = bytes[start..].as_chunks_mut().0.iter_mut();
    values.zip(means).for_each(|(value, mean)| *value = new(*value, mean));
}
