//! All the cuts that any tree makes in each column's codes, which turn a test into one on a rank.

use tacita_plan::integer::{Invalid, MAX_INDEX_BITS, Shape, index_bits, largest_code};

use super::order::Verdicts;
use crate::float::forest::Test;

/// Fewer would save little, and tell how coarse the model is.
const FEWEST_RANK_BITS: u32 = 6;

pub struct Cuts {
    /// For each column, the codes that are the last before a cut, ascending.
    pub thresholds: Vec<Vec<u32>>,
    top: u32,
}

impl Cuts {
    /// Every column also gets the `common` thresholds.
    pub fn new<'a>(
        source: Shape,
        common: &[u32],
        tests: impl Iterator<Item = &'a Test>,
    ) -> Result<Self, Invalid> {
        let mut thresholds = vec![common.to_vec(); source.values()];
        let top = largest_code(source.bits);
        tests.for_each(|test| thresholds[test.column].extend(thresholds_of(test, top)));
        let most = (1 << MAX_INDEX_BITS) - 1;
        for (column, own) in (1..).zip(&mut thresholds) {
            own.sort_unstable();
            own.dedup();
            let excess = || format!("the trees cut column {column} at over {most} thresholds");
            ensure!(own.len() <= most, Invalid(excess()));
        }
        Ok(Self { thresholds, top })
    }

    /// The width of a rank, which is the same for all columns.
    pub fn rank_bits(&self) -> u32 {
        self.thresholds.iter().map(|own| index_bits(own.len() + 1)).fold(FEWEST_RANK_BITS, u32::max)
    }

    /// `test` on ranks.
    pub fn verdicts(&self, test: &Test) -> Verdicts {
        let own = &self.thresholds[test.column];
        let rank = |threshold| own.partition_point(|&other| other < threshold) as u32;
        let changes = thresholds_of(test, self.top).map(rank).collect();
        Verdicts { first: test.holds(0.0), changes }
    }
}

fn thresholds_of(test: &Test, top: u32) -> impl Iterator<Item = u32> {
    let within = test.cuts.iter().filter(move |&&cut| cut > 0.0 && cut <= top.into());
    within.map(|cut| cut.ceil() as u32 - 1)
}
