//! A secret sample of a site's rows, and the sum of their clipped gradients (Abadi et al. 2016).

use ::wide::f32x8;
use rand::RngExt;
use rand::seq::index;
use tacita_models::training::CLIP_UNITS;
use zeroize::Zeroizing;

use crate::sum::SecretRng;
use crate::{Error, Result, Words};

const LANES: usize = 8;
/// Covers the rounding of a length, of its factor and of each product.
const MARGIN: f64 = 1.0 - 1e-6;
/// How many standard deviations of a sample's size the decoys make up for.
const SPARE_DEVIATIONS: f64 = 5.0;
/// A small sample's size has a longer tail than its deviation shows.
const SPARE_ROWS: f64 = 8.0;

/// The rows that a trainer is asked for in one round.
///
/// Each row is drawn independently. How many were drawn must stay as secret as which, and the time of
/// a site's answer would show it. So decoys bring them to a fixed number, and are worked on alike.
pub(crate) struct Sample {
    /// Distinct and ascending.
    pub rows: Zeroizing<Vec<usize>>,
    is_drawn: Zeroizing<Vec<bool>>,
}

impl Sample {
    /// Draws each of `rows` with a chance of `some` in `all`.
    pub fn draw(rows: usize, (some, all): (u32, u32), secret: &mut SecretRng) -> Self {
        let drawn = (0..rows).filter(|_| secret.random_ratio(some, all)).count();
        let mean = rows as f64 * f64::from(some) / f64::from(all);
        let fixed = ((mean + SPARE_DEVIATIONS * mean.sqrt() + SPARE_ROWS) as usize).min(rows);
        // These come shuffled. Given their number, all sets of drawn rows are equally likely.
        let shuffled = Zeroizing::new(index::sample(secret, rows, fixed.max(drawn)).into_vec());
        let mut marked = Zeroizing::new(shuffled.iter().copied().zip(0..).collect::<Vec<_>>());
        marked.sort_unstable();
        Self {
            rows: marked.iter().map(|&(row, _)| row).collect::<Vec<_>>().into(),
            is_drawn: marked.iter().map(|&(_, rank)| rank < drawn).collect::<Vec<_>>().into(),
        }
    }
}

/// A sum that no row moves by more than [`CLIP_UNITS`], whatever its gradient. It is kept in
/// integers, so no row changes how another is rounded.
pub struct ClippedSum {
    clip: f64,
    width: usize,
    is_drawn: Zeroizing<Vec<bool>>,
    added: usize,
    /// Padded to whole vectors.
    sum: Zeroizing<Vec<i64>>,
}

impl ClippedSum {
    pub(crate) fn new(sample: &Sample, width: usize, clip: f32) -> Self {
        let sum = vec![0; (width / LANES + 1) * LANES].into();
        Self { clip: clip.into(), width, is_drawn: sample.is_drawn.clone(), added: 0, sum }
    }

    /// Takes the next row's gradient: for each value of each array that is no buffer, in order.
    ///
    /// One that is not finite counts as zero, since a refusal would tell the coordinator of its row.
    pub fn add(&mut self, gradient: &[f32]) -> Result<()> {
        let (found, width) = (gradient.len(), self.width);
        let why = || format!("a row's gradient has {found} values, but the job learns {width}");
        ensure!(found == width, Error::Data(why()));
        let is_drawn = *self.is_drawn.get(self.added).ok_or_else(|| self.miscount("more"))?;
        self.added += 1;

        let (whole, rest) = gradient.as_chunks::<LANES>();
        let mut last = [0.0; LANES];
        last[..rest.len()].copy_from_slice(rest);
        let length = (squared_length(whole) + squared_length(&[last])).sqrt();
        let counts = f64::from(u8::from(is_drawn & length.is_finite()));
        let factor = f32x8::splat((counts * MARGIN * CLIP_UNITS / length.max(self.clip)) as f32);
        let (sums, last_sums) = self.sum.as_chunks_mut().0.split_at_mut(whole.len());
        add_scaled(sums, whole, factor);
        add_scaled(last_sums, &[last], factor);
        Ok(())
    }

    /// The term, once every row has been added.
    pub(crate) fn finish(self) -> Result<Words> {
        ensure!(self.added == self.is_drawn.len(), self.miscount("fewer"));
        Ok(Words::U64(self.sum[..self.width].iter().map(|sum| sum.cast_unsigned()).collect()))
    }

    fn miscount(&self, how: &str) -> Error {
        let asked = self.is_drawn.len();
        Error::Data(format!(
            "the trainer gave {how} gradients than the {asked} rows it was asked for"
        ))
    }
}

fn squared_length(values: &[[f32; LANES]]) -> f64 {
    let mut squares = [0.0; LANES];
    for values in values {
        for (square, &value) in squares.iter_mut().zip(values) {
            *square += f64::from(value) * f64::from(value);
        }
    }
    squares.iter().sum()
}

/// Rounds towards zero, which lengthens nothing, and takes NaN to zero.
fn add_scaled(sums: &mut [[i64; LANES]], values: &[[f32; LANES]], factor: f32x8) {
    for (sums, &values) in sums.iter_mut().zip(values) {
        let wholes = (f32x8::from(values) * factor).trunc_int().to_array();
        for (sum, whole) in sums.iter_mut().zip(wholes) {
            *sum = sum.wrapping_add(whole.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rand::SeedableRng;

    use super::*;

    fn term(sample: &Sample, gradients: &[Vec<f32>], clip: f32) -> Result<Vec<f64>> {
        let mut sum = ClippedSum::new(sample, gradients[0].len(), clip);
        gradients.iter().try_for_each(|gradient| sum.add(gradient))?;
        Ok(sum.finish()?.as_u64().iter().map(|x| x.cast_signed() as f64 / CLIP_UNITS).collect())
    }

    fn all(rows: usize) -> Sample {
        Sample::draw(rows, (1, 1), &mut SecretRng::seed_from_u64(0))
    }

    proptest! {
        #[test]
        fn no_gradient_moves_the_sum_further_than_the_clip(
            gradient in prop::collection::vec(
                prop_oneof![20 => -9f32..9.0, 1 => prop::num::f32::ANY], 1..40,
            ),
            clip in prop::sample::select(vec![1e-6, 1.0, 1e6]),
        ) {
            let moved = term(&all(1), &[gradient], clip).unwrap();
            prop_assert!(moved.iter().map(|x| x * x).sum::<f64>() <= 1.0);
        }
    }

    #[test]
    fn long_gradients_are_shortened_and_those_that_are_not_finite_count_as_zero() {
        let rows = [[30.0, -40.0], [0.5, 0.0], [f32::NAN, 1.0], [1.0, f32::INFINITY]];
        let sum = term(&all(4), &rows.map(Vec::from), 2.0).unwrap();
        assert!((sum[0] - 0.85).abs() < 1e-5 && (sum[1] + 0.8).abs() < 1e-5, "{sum:?}");
    }

    #[test]
    fn a_gradient_too_many_or_too_few_is_refused() {
        for (given, expected) in [(1, "fewer"), (3, "more")] {
            let refusal = term(&all(2), &vec![vec![1.0]; given], 1.0).unwrap_err();
            assert!(refusal.to_string().contains(expected));
        }
    }

    #[test]
    fn rows_are_drawn_independently_behind_a_fixed_number_that_are_asked_for() {
        const ROWS: usize = 100;
        const DRAWS: u32 = 2000;
        let (mut secret, mut times, mut squares) = (SecretRng::seed_from_u64(1), [0.0; ROWS], 0.0);
        for _ in 0..DRAWS {
            let sample = Sample::draw(ROWS, (1, 10), &mut secret);
            assert!(sample.rows.len() == 33 && sample.rows.is_sorted_by(|a, b| a < b));
            let own = |&row: &usize| (0..ROWS).map(|place| f32::from(place == row)).collect();
            let sum = term(&sample, &sample.rows.iter().map(own).collect::<Vec<_>>(), 1.0).unwrap();
            times.iter_mut().zip(&sum).for_each(|(times, counted)| *times += counted);
            squares += (sum.iter().sum::<f64>() - 10.0).powi(2);
        }
        // Each row's count has a deviation of 13, and a sample's size a variance of 9.
        assert!(times.iter().all(|times| (145.0..255.0).contains(times)), "{times:?}");
        assert!((8.0..10.0).contains(&(squares / f64::from(DRAWS))));
    }
}
