//! A site's rows as bytes, a column after another, with their scores so far.

use rayon::prelude::*;
use tacita_data::Rows;

use super::ensemble::{Ensemble, Shape, Tree};
use super::tally;

/// Rows for one core at a time.
pub(super) const BLOCK_ROWS: usize = 4096;

pub(super) struct Binned {
    cuts: Vec<Vec<f32>>,
    rows: usize,
    bins: Vec<u8>,
    /// Row after row: the sum of `base` and of `trees`.
    scores: Vec<i32>,
    base: Vec<i32>,
    trees: Vec<Tree>,
}

/// The values at each place of a row.
pub(super) fn columns(rows: &Rows, width: usize) -> Vec<Vec<f32>> {
    (0..width).into_par_iter().map(|place| rows.iter().map(|row| row[place]).collect()).collect()
}

impl Binned {
    /// In the ensemble's bins, with scores of 0.
    pub fn new(columns: &[Vec<f32>], ensemble: &Ensemble) -> Self {
        let of_column = |(values, cuts): (&Vec<f32>, &Vec<f32>)| -> Vec<u8> {
            let bin = |&value: &f32| u8::from(!value.is_nan()) + tally::cell(value, cuts) as u8;
            values.iter().map(bin).collect()
        };
        let bins: Vec<_> = columns.par_iter().zip(&ensemble.cuts).map(of_column).collect();
        let (rows, scores) = (columns[0].len(), ensemble.base.len());
        Self {
            cuts: ensemble.cuts.clone(),
            rows,
            bins: bins.concat(),
            scores: vec![0; rows * scores],
            base: vec![0; scores],
            trees: Vec::new(),
        }
    }

    pub fn has_bins_of(&self, ensemble: &Ensemble) -> bool {
        self.cuts == ensemble.cuts
    }

    pub fn column(&self, place: usize) -> &[u8] {
        &self.bins[place * self.rows..][..self.rows]
    }

    pub fn scores(&self) -> &[i32] {
        &self.scores
    }

    /// Makes the scores those of `ensemble`, with work only for the trees that have changed.
    pub fn follow(&mut self, ensemble: &Ensemble) {
        let same = self.trees.iter().zip(&ensemble.trees).take_while(|(a, b)| a == b).count();
        for tree in self.trees.split_off(same) {
            self.change_scores(&tree, i32::wrapping_sub);
        }
        for tree in &ensemble.trees[same..] {
            self.change_scores(tree, i32::wrapping_add);
            self.trees.push(tree.clone());
        }
        if self.base != ensemble.base {
            let changes = ensemble.base.iter().zip(&self.base).cycle();
            for (score, (&new, &old)) in self.scores.iter_mut().zip(changes) {
                *score = score.wrapping_sub(old).wrapping_add(new);
            }
            self.base.clone_from(&ensemble.base);
        }
    }

    fn change_scores(&mut self, tree: &Tree, change: impl Fn(i32, i32) -> i32) {
        let leaves = self.leaves(&tree.shape);
        for (scores, leaf) in self.scores.chunks_exact_mut(self.base.len()).zip(leaves) {
            scores[tree.score] = change(scores[tree.score], tree.values[usize::from(leaf)]);
        }
    }

    /// The leaf that each row reaches. All rows of a block take a level together, so that no step
    /// waits for the one before.
    pub fn leaves(&self, shape: &Shape) -> Vec<u8> {
        let (mut leaves, bins, rows) = (vec![0; self.rows], &self.bins[..], self.rows);
        leaves.par_chunks_mut(BLOCK_ROWS).enumerate().for_each(|(block, leaves)| {
            for splits in shape.levels() {
                for (leaf, row) in leaves.iter_mut().zip(block * BLOCK_ROWS..) {
                    let split = splits[usize::from(*leaf)];
                    *leaf = 2 * *leaf + u8::from(split.goes_right(bins[split.place * rows + row]));
                }
            }
        });
        leaves
    }

    /// For each leaf, and in it for each of the `bins` at `place`, the sum of the rows' `words`.
    /// One column's histogram stays in the first cache, and no two cores write to the same.
    pub fn histogram(
        &self,
        place: usize,
        [leaves, bins]: [usize; 2],
        rows: (&[u8], &[u64]),
    ) -> Vec<u64> {
        let mut sums = vec![0u64; leaves * bins];
        for ((&leaf, &word), &bin) in rows.0.iter().zip(rows.1).zip(self.column(place)) {
            let sum = &mut sums[usize::from(leaf) * bins + usize::from(bin)];
            *sum = sum.wrapping_add(word);
        }
        sums
    }
}
