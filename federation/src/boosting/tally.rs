//! How many of a column's values lie between some edges, and what follows from that.

use serde::{Deserialize, Serialize};

use crate::survey::FEW;

/// A crowded cell is divided into at most this many at a time.
const MOST_PARTS: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tally {
    /// In ascending order. The first and the last cell also take whatever lies beyond them.
    edges: Vec<f32>,
    /// For each cell, once they have been summed.
    pub counts: Vec<f64>,
}

/// A cell that holds values.
#[derive(Clone, Copy)]
struct Cell {
    low: f64,
    high: f64,
    count: f64,
}

fn evenly(low: f64, high: f64, parts: usize) -> impl Iterator<Item = f32> {
    (0..=parts).map(move |part| (low + (high - low) * (part as f64 / parts as f64)) as f32)
}

impl Tally {
    pub fn between(edges: impl IntoIterator<Item = f32>) -> Self {
        let mut edges = Vec::from_iter(edges);
        edges.dedup();
        Self { edges, counts: Vec::new() }
    }

    /// A cell for each sign and power of two.
    pub fn by_magnitude() -> Self {
        let powers = (1..255).map(|exponent| f32::from_bits(exponent << 23)).chain([f32::MAX]);
        Self::between(powers.clone().rev().map(|power| -power).chain([0.0]).chain(powers))
    }

    pub fn even([low, high]: [f32; 2], cells: usize) -> Self {
        Self::between(evenly(low.into(), high.into(), cells))
    }

    /// A value's cell is the number of these that it is not below.
    pub fn cuts(&self) -> &[f32] {
        self.edges.get(1..self.edges.len().saturating_sub(1)).unwrap_or_default()
    }

    pub fn count(&self) -> f64 {
        self.counts.iter().sum()
    }

    fn cells(&self) -> impl DoubleEndedIterator<Item = Cell> + Clone {
        let cells = self.edges.windows(2).zip(&self.counts).filter(|(_, count)| **count > 0.0);
        cells.map(|(ends, &count)| Cell { low: ends[0].into(), high: ends[1].into(), count })
    }

    /// A cell with more values than this is too coarse for `bins` bins.
    fn grain(&self, bins: usize) -> f64 {
        (self.count() / (2 * bins) as f64).max(2.0 * FEW as f64)
    }

    pub fn is_crowded(&self, bins: usize) -> bool {
        let grain = self.grain(bins);
        self.cells().any(|cell| cell.count > grain)
    }

    /// Crowded cells are divided, the more finely the more values they hold, and runs of empty
    /// ones are joined. That makes at most 16 new edges for each bin.
    pub fn closer(&self, bins: usize) -> Self {
        let grain = self.grain(bins);
        let parts = |count: f64| match count > grain {
            true => ((2.0 * count / grain) as usize).next_power_of_two().min(MOST_PARTS),
            false => 1,
        };
        Self::between(self.cells().flat_map(|it| evenly(it.low, it.high, parts(it.count))))
    }

    /// The cuts of at most `bins` bins, as evenly filled as the cells allow, and none with under
    /// [`FEW`] values. Each lies midway between the cells that it parts.
    pub fn thresholds(&self, bins: usize) -> Vec<f32> {
        let (mut too_small, mut size) = (FEW - 1, (self.count() as u64).max(FEW));
        while too_small + 1 < size {
            let middle = too_small.midpoint(size);
            let fits = self.thresholds_for(middle as f64).len() < bins;
            *(if fits { &mut size } else { &mut too_small }) = middle;
        }
        self.thresholds_for(size as f64)
    }

    /// A bin ends once it has `size` values, or before a cell that has so many alone.
    fn thresholds_for(&self, size: f64) -> Vec<f32> {
        let (mut cuts, mut filled, mut left) = (Vec::new(), 0.0, self.count());
        for (cell, next) in self.cells().zip(self.cells().skip(1)) {
            (filled, left) = (filled + cell.count, left - cell.count);
            if filled.max(next.count) >= size && filled.min(left) >= FEW as f64 {
                cuts.push(cell.high.midpoint(next.low) as f32);
                filled = 0.0;
            }
        }
        cuts
    }

    /// The edges of `parts` cells that would be equally full if values were even within today's.
    pub fn quantiles(&self, parts: usize) -> impl Iterator<Item = f32> {
        let count = self.count();
        (0..=parts).map(move |part| {
            let (mut rank, mut value) =
                (count * (part as f64 / parts as f64), self.edges[0].into());
            for Cell { low, high, count } in self.cells() {
                if rank >= 0.0 {
                    value = low + (high - low) * (rank / count).min(1.0);
                }
                rank -= count;
            }
            value as f32
        })
    }

    /// Where all values lie but the few at each end. `None` if no others are left.
    pub fn span(&self) -> Option<[f64; 2]> {
        let past_few = |cells: &mut dyn Iterator<Item = Cell>| {
            let mut seen = 0.0;
            for cell in cells {
                seen += cell.count;
                if seen >= FEW as f64 {
                    return Some(cell);
                }
            }
            None
        };
        let (first, last) = (past_few(&mut self.cells())?, past_few(&mut self.cells().rev())?);
        (first.low < last.high).then_some([first.low, last.high])
    }

    /// About the mean and the deviation of the values, once they are moved into `span`.
    pub fn moments(&self, [low, high]: [f64; 2]) -> [f64; 2] {
        let mean_of = |measure: &dyn Fn(f64, f64) -> f64| {
            let of_cell =
                |it: Cell| it.count * measure(it.low.clamp(low, high), it.high.clamp(low, high));
            self.cells().map(of_cell).sum::<f64>() / self.count()
        };
        let square = |x: f64| x * x;
        let mean = mean_of(&f64::midpoint);
        [
            mean,
            mean_of(&|from, to| square(from.midpoint(to) - mean) + square(to - from) / 12.0).sqrt(),
        ]
    }
}

/// How many of `values` lie in each cell. Gaps lie in none.
pub(super) fn count(values: &[f32], cuts: &[f32]) -> Vec<u64> {
    let mut counts = vec![0; cuts.len() + 1];
    values.iter().for_each(|&value| counts[cell(value, cuts)] += u64::from(!value.is_nan()));
    counts
}

pub(super) fn cell(value: f32, cuts: &[f32]) -> usize {
    cuts.partition_point(|&cut| cut <= value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn thresholds(values: &[f32], bins: usize) -> Vec<f32> {
        let counted = |tally: Tally| {
            let counts = count(values, tally.cuts()).into_iter().map(|it| it as f64).collect();
            Tally { counts, ..tally }
        };
        let first = counted(Tally::by_magnitude());
        (0..3).fold(first, |tally, _| counted(tally.closer(bins))).thresholds(bins)
    }

    #[test]
    fn bins_are_even_wherever_the_values_lie() {
        let shapes: [fn(f32) -> f32; 4] =
            [|x| x - 0.5, |x| (30.0 * x).exp(), |x| 2020.0 + x, |x| -1e-20 * x];
        for shape in shapes {
            let values: Vec<f32> = (0..3200).map(|row| shape(row as f32 / 3200.0)).collect();
            let counts = count(&values, &thresholds(&values, 32));
            assert!(counts.len() >= 28 && counts.iter().all(|&it| it <= 200), "{counts:?}");
        }
    }

    #[test]
    fn a_common_value_has_a_bin_of_its_own_and_leaves_the_rest_to_the_others() {
        let values: Vec<f32> = (0..5000).map(|row| row.min(500) as f32).collect();
        let counts = count(&values, &thresholds(&values, 32));
        assert!(counts.len() >= 20 && counts[counts.len() - 1] < 4500 + FEW, "{counts:?}");
    }

    proptest! {
        #[test]
        fn no_bin_rests_on_a_few_values(
            picks in prop::collection::vec((-40..40, -3..3), 0..300),
            bins in 2..20usize,
        ) {
            let value = |(whole, power): (i32, i32)| whole as f32 * 1e12f32.powi(power);
            let values: Vec<f32> = picks.into_iter().map(value).collect();
            let counts = count(&values, &thresholds(&values, bins));
            prop_assert!(counts.len() <= bins);
            prop_assert!(counts.len() == 1 || counts.iter().all(|&count| count >= FEW));
        }
    }
}
