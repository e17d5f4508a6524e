//! Made-up rows on which each party chooses the integer model's widths, as `compile` does on
//! real ones.
//!
//! Without an epsilon they have the real rows' means and covariances, from a *sketch*: a few sums of
//! many rows with secret normal weights, which show no more than those moments. With one, or without
//! that sum, they are noise of many grains and contrasts.

use nalgebra::DMatrix;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use tacita_data::Rows;
use tacita_models::float::{Network, matrix};
use tacita_plan::card::Range;

use super::features::Feature;
use super::rounding::InputCodes;
use crate::{Job, Words};

const MOST_MIXTURES: usize = 256;
const MOST_SKETCH_NUMBERS: usize = 1 << 22;
/// There are this many rows for each mixture, at least, so that they cannot be unmixed.
const ROWS_PER_MIXTURE: f64 = 8.0;
/// How a standardised 1 is written. Sums are of the order of 1, and seldom of 100.
const UNIT: f32 = (1 << 18) as f32;

const MOST_ROWS: usize = 2048;
const FEWEST_ROWS: usize = 160;
const MOST_NUMBERS: usize = 1 << 23;
/// Independent noise, in deviations, for the directions that a sketch misses.
const JITTER: f32 = 0.1;
/// Real rows have heavier tails than normal ones, so every so many stand-ins are twice as far out.
const TAIL_PERIOD: usize = 32;
/// A table's tails can be far heavier: every so many have one value anywhere up to the most accepted.
const EXTREME_PERIOD: usize = 128;
/// One in so many rows is kept as clear-cut.
const DRAWS: usize = 4;
/// Without a sketch, correlated features may add up to many times what independent ones do.
const CONTRASTS: [f32; 4] = [0.5, 1.0, 2.0, 6.0];
const GRAINS: usize = 5;

/// Box and Muller's transform.
fn normal(random: &mut impl Rng) -> f32 {
    let radius = (-2.0 * libm::logf(1.0 - random.random::<f32>())).sqrt();
    radius * libm::cosf(std::f32::consts::TAU * random.random::<f32>())
}

fn normals(rows: usize, columns: usize, random: &mut impl Rng) -> DMatrix<f32> {
    DMatrix::from_fn(rows, columns, |_, _| normal(random))
}

fn most_mixtures(width: usize) -> usize {
    (MOST_SKETCH_NUMBERS / width).min(MOST_MIXTURES)
}

fn mixtures(width: usize, all_rows: f64) -> usize {
    ((all_rows / ROWS_PER_MIXTURE) as usize).clamp(1, most_mixtures(width))
}

/// A sketch is the mean and then the mixtures, of standardised rows that each end in a 1.
pub(super) fn sketch_words(width: usize) -> usize {
    (1 + most_mixtures(width)) * (width + 1)
}

/// A site's term, from a sample of its rows without gaps. It counts as `share` of `all_rows`.
pub(super) fn sketch(
    values: &[f32],
    features: &[Feature],
    [share, all_rows]: [f64; 2],
    secret: &mut impl Rng,
) -> Words {
    let (width, count) = (features.len(), values.len() / features.len());
    let rows = DMatrix::from_fn(width + 1, count, |place, row| match features.get(place) {
        Some(feature) => (values[row * width + place] - feature.mean) * feature.factor(),
        None => 1.0,
    });
    let each = (share / count as f64) as f32;
    let mut weights = normals(count, 1 + mixtures(width, all_rows), secret) * each.sqrt();
    weights.column_mut(0).fill(each);
    let word = |number: &f32| ((number * UNIT).round() as i32).cast_unsigned();
    let mut words: Vec<u32> = (rows * weights).iter().map(word).collect();
    words.resize(sketch_words(width), 0);
    Words::U32(words)
}

/// `features` has one for each value. The same arguments give the same rows.
pub(super) fn rows(
    job: &Job,
    features: &[Feature],
    sketch: Option<(&[u32], f64)>,
    seed: u64,
) -> Rows {
    let width = features.len();
    let count = (MOST_NUMBERS / width).clamp(FEWEST_ROWS, MOST_ROWS);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let standardised = match sketch {
        Some((sum, all_rows)) => like(sum, width, mixtures(width, all_rows), count, &mut random),
        None => noise(job, width, count, &mut random),
    };
    let value = |(z, feature): (&f32, &Feature)| {
        // `max` also replaces the NaN that an implausible sketch gives.
        let value =
            (feature.mean + feature.deviation * z).max(feature.bulk.low).min(feature.bulk.high);
        if feature.accepted == Range::BYTE { value.round() } else { value }
    };
    let mut values: Vec<f32> =
        standardised.iter().zip(features.iter().cycle()).map(value).collect();
    for row in values.chunks_mut(width).step_by(EXTREME_PERIOD).filter(|_| job.data.image.is_none())
    {
        let place = random.random_range(0..width);
        if let Feature { deviation: f32::MIN_POSITIVE.., accepted, .. } = features[place] {
            row[place] += random.random::<f32>() * (accepted.high - row[place]);
        }
    }
    InputCodes::of(job, features).iter().for_each(|codes| codes.round(&mut values));
    Rows::new(width, values)
}

/// Of the rows that `draw` makes from several seeds, those of each label that `network` is surest
/// of. Normal rows lie between the classes far more often than real ones, and close calls cost bits.
pub(super) fn clear_cut(network: &Network, draw: impl Fn(u64) -> Rows) -> Rows {
    let of_draw = |seed: usize| {
        let rows = draw(seed as u64);
        let scores = network.scores(rows.values()).swap_remove(0);
        let verdict = |scores: &[f32]| {
            let lone = (scores.len() == 1).then_some(0.0);
            let mut ranked: Vec<(f32, usize)> =
                lone.into_iter().chain(scores.iter().copied()).zip(0..).collect();
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
            (ranked[0].1, ranked[0].0 - ranked[1].0)
        };
        let mut judged: Vec<_> =
            scores.chunks(scores.len() / rows.len()).map(verdict).zip(rows.iter()).collect();
        judged.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        let labels = judged.chunk_by(|(a, _), (b, _)| a.0 == b.0);
        let surest = labels.flat_map(|rows| &rows[..rows.len().div_ceil(DRAWS)]);
        Rows::new(rows.width(), surest.flat_map(|(_, row)| *row).copied().collect())
    };
    let mut all = of_draw(0);
    (1..DRAWS).for_each(|seed| all.append(of_draw(seed)));
    all
}

/// A column for each row.
fn like(
    sum: &[u32],
    width: usize,
    mixtures: usize,
    count: usize,
    random: &mut impl Rng,
) -> DMatrix<f32> {
    let numbers =
        sum.iter().take((width + 1) * (1 + mixtures)).map(|word| word.cast_signed() as f32 / UNIT);
    let sketch = DMatrix::from_iterator(width + 1, 1 + mixtures, numbers);
    let share = sketch[(width, 0)];
    let mean = sketch.column(0) / share;
    let centred = DMatrix::from_fn(width + 1, mixtures, |place, mixture| {
        sketch[(place, 1 + mixture)] - mean[place] * sketch[(width, 1 + mixture)]
    });
    let mut rows = matrix::product(&centred, &normals(mixtures, count, random))
        / (share * mixtures as f32).sqrt();
    for (number, mut row) in rows.column_iter_mut().enumerate() {
        row *= if number % TAIL_PERIOD == 0 { 2.0 } else { 1.0 };
        row += &mean + normals(width + 1, 1, random) * JITTER;
    }
    rows.remove_row(width)
}

fn noise(job: &Job, width: usize, count: usize, random: &mut impl Rng) -> DMatrix<f32> {
    let side = match job.data.image.as_deref() {
        Some(&[_, _, side]) => Some(side),
        _ => None,
    };
    let mut rows = normals(width, count, random);
    for (number, mut row) in rows.column_iter_mut().enumerate() {
        row *= CONTRASTS[number % CONTRASTS.len()];
        // An image's squares take the value of their first pixel.
        let (Some(side), grain) = (side, 1 << (number % GRAINS)) else { continue };
        for place in 0..width {
            row[place] = row[place - place / side % grain * side - place % side % grain];
        }
    }
    rows
}
