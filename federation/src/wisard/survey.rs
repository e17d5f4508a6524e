//! Histograms of the features, and the thresholds that follow from them.
//!
//! Histograms add up exactly, where sums of floats would depend on the order of the rows. Their
//! edges are multiples of a power of two, so no threshold is one patient's value.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tacita_data::{Rows, Schema};

/// One bin for each sign and exponent of a float, in ascending order.
pub(super) const MAGNITUDES: usize = 512;
const ZERO: usize = MAGNITUDES / 2;
/// Longer flat arrays share their thresholds, as an image's pixels do.
const MAX_SEPARATE_VALUES: usize = 4096;
/// Values that share thresholds are surveyed at this many fixed places.
const SAMPLED_PLACES: usize = 127;
/// Outliers at either end, as a share of the rows, that do not stretch a histogram.
const OUTLIERS: f64 = 0.01;

/// The lowest and the highest of some values.
pub(super) type Span = [f64; 2];

/// Which values are counted, and in which histogram.
pub(super) struct Survey {
    /// One histogram for each value, or one for all.
    pub groups: usize,
    pub bins: usize,
    width: usize,
    places: Vec<usize>,
}

/// Bins of equal width. The first and the last take whatever lies beyond them.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Grid {
    low: f64,
    step: f64,
}

impl Survey {
    pub fn new(schema: &Schema, must_share: bool, is_noisy: bool) -> Self {
        let width = schema.width();
        let is_shared = match schema {
            Schema::Table(_) => false,
            Schema::Array(shape) | Schema::Image { shape, .. } => {
                must_share || shape.len() > 1 || width > MAX_SEPARATE_VALUES
            }
        };
        let count = if is_shared { width.min(SAMPLED_PLACES) } else { width };
        // Even steps alone could keep to a few columns of an image.
        let place = |sample: usize| sample * width / count + sample * sample % (width / count);
        Self {
            groups: if is_shared { 1 } else { width },
            bins: if is_noisy && !is_shared { 18 } else { 130 },
            width,
            places: (0..count).map(place).collect(),
        }
    }

    pub fn has_fill_ins(&self) -> bool {
        self.groups == self.width
    }

    /// A row adds to one bin of each histogram, or at worst all its samples to one bin.
    pub fn sensitivity(&self) -> f64 {
        (self.places.len() / self.groups) as f64 * (self.groups as f64).sqrt()
    }

    pub fn magnitudes(&self, rows: &Rows) -> Vec<u64> {
        self.tally(rows, MAGNITUDES, |_, value| {
            let exponent = (value.abs().to_bits() >> 23) as usize;
            if value < 0.0 { ZERO - exponent } else { ZERO + exponent }
        })
    }

    pub fn histograms(&self, rows: &Rows, grids: &[Grid]) -> Vec<u64> {
        self.tally(rows, self.bins, |group, value| {
            grids[group].bin(value.into()).min(self.bins - 1)
        })
    }

    fn tally(
        &self,
        rows: &Rows,
        bins: usize,
        bin: impl Fn(usize, f32) -> usize + Sync,
    ) -> Vec<u64> {
        let tally_part = |part: &[f32]| {
            let mut counts = vec![0; self.groups * bins];
            for row in part.chunks_exact(self.width) {
                for &place in self.places.iter().filter(|&&place| !row[place].is_nan()) {
                    let group = place.min(self.groups - 1);
                    counts[group * bins + bin(group, row[place])] += 1;
                }
            }
            counts
        };
        let add = |a: Vec<u64>, b: Vec<u64>| a.iter().zip(b).map(|(a, b)| a + b).collect();
        let part_rows = rows.len().div_ceil(rayon::current_num_threads()).max(1);
        let parts = rows.values().par_chunks(part_rows * self.width).map(tally_part);
        parts.reduce_with(add).unwrap_or_else(|| tally_part(&[]))
    }
}

/// The first bin by which more than `share` of the weight has come.
fn quantile(weights: &[f64], share: f64) -> usize {
    let mut rest = share * weights.iter().sum::<f64>();
    let reached = |weight: &f64| {
        rest -= weight;
        rest < 0.0
    };
    weights.iter().position(reached).unwrap_or(0)
}

fn bulk(weights: &[f64]) -> [usize; 2] {
    [quantile(weights, OUTLIERS), quantile(weights, 1.0 - OUTLIERS)]
}

/// From one histogram of magnitudes: where most values lie, and where all do.
pub(super) fn spans(counts: &[u64]) -> [Span; 2] {
    let edge = |bin: usize| match bin as i32 - ZERO as i32 {
        0 => 0.0,
        above @ 1.. => 2f64.powi(above - 127),
        below => -(2f64.powi(-below - 126)),
    };
    let span = |[first, last]: [usize; 2]| [edge(first), edge(last + 1)];
    let mut weights: Vec<_> = counts.iter().map(|&count| count as f64).collect();
    // Zeros have no magnitude: however many they are, the other values set the scale.
    let has_zeros = std::mem::take(&mut weights[ZERO]) > 0.0;
    let is_used = |weight: &f64| *weight > 0.0;
    let (Some(first), Some(last)) =
        (weights.iter().position(is_used), weights.iter().rposition(is_used))
    else {
        return [[0.0, 1.0]; 2];
    };
    let [low, high] = span(bulk(&weights));
    [if has_zeros { [low.min(0.0), high.max(0.0)] } else { [low, high] }, span([first, last])]
}

impl Grid {
    pub fn covering([low, high]: Span, bins: usize) -> Self {
        // Both ends may fall inside a bin.
        let least = (high - low) / (bins - 2) as f64;
        let below = f64::from_bits(least.to_bits() & f64::INFINITY.to_bits());
        let step = if below < least { 2.0 * below } else { below };
        Self { low: (low / step).floor() * step, step }
    }

    fn bin(self, value: f64) -> usize {
        ((value - self.low) / self.step) as usize
    }

    fn edge(self, bin: usize) -> f64 {
        self.low + bin as f64 * self.step
    }
}

/// One feature's histogram over all sites.
pub(super) struct Histogram {
    grid: Grid,
    counts: Vec<f64>,
}

impl Histogram {
    /// `noise` is the deviation in each count, and `high` the end of what the grid was to cover.
    pub fn new(grid: Grid, counts: &[u64], noise: f64, high: f64) -> Self {
        let used = if noise > 0.0 { grid.bin(high) + 1 } else { counts.len() };
        // Under noise no bin is known to be empty, so scarce rows leave thresholds evenly spread.
        let denoise = |count: &u64| (count.cast_signed() as f64 - noise).max(noise / 64.0);
        Self { grid, counts: counts.iter().take(used).map(denoise).collect() }
    }

    /// A finer grid, if the values use only a small part of this one.
    pub fn closer_grid(&self) -> Option<Grid> {
        let [first, last] = bulk(&self.counts);
        let span = [self.grid.edge(first), self.grid.edge(last + 1)];
        (4 * (last - first) < self.counts.len()).then(|| Grid::covering(span, self.counts.len()))
    }

    pub fn median(&self) -> f32 {
        narrow(self.grid.edge(quantile(&self.counts, 0.5)))
    }

    /// Up to `levels` thresholds, each with rows on both sides. They part the square root of the
    /// density evenly, which follows the rows but lets no one common value take them all.
    pub fn thresholds(&self, levels: usize) -> Vec<f32> {
        let used: Vec<_> = (0..self.counts.len()).filter(|&bin| self.counts[bin] > 0.0).collect();
        let total: f64 = self.counts.iter().map(|count| count.sqrt()).sum();
        let gaps = used.windows(2).scan(0.0, |below, pair| {
            *below += self.counts[pair[0]].sqrt();
            Some((*below / total, narrow(self.grid.edge((pair[0] + 1 + pair[1]) / 2))))
        });
        let gaps: Vec<_> = gaps.collect();
        let nearest = |level: usize| {
            let distance = |gap: &(f64, f32)| (gap.0 - level as f64 / (levels + 1) as f64).abs();
            gaps.iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).map(|gap| gap.1)
        };
        let mut thresholds: Vec<_> = (1..=levels).filter_map(nearest).collect();
        thresholds.dedup();
        thresholds
    }
}

/// The nearest finite float.
pub(super) fn narrow(value: f64) -> f32 {
    (value as f32).clamp(f32::MIN, f32::MAX)
}
