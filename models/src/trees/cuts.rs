//! All the cuts that any tree makes in each column, which turn a test into one on the column's rank.

use tacita_data::Schema;
use tacita_plan::card::{Keys, spans};
use tacita_plan::integer::{Invalid, MAX_INDEX_BITS, index_bits};

use crate::float::forest::Test;

/// Fewer would save little, and tell how coarse the model is.
const FEWEST_RANK_BITS: u32 = 6;

pub struct Cuts {
    pub keys: Keys,
    /// For each column, the keys that are the last before a cut, ascending.
    pub thresholds: Vec<Vec<u64>>,
    /// For each column, the least and the greatest value of a row.
    ranges: Vec<[f64; 2]>,
}

impl Cuts {
    pub fn new<'a>(
        schema: &Schema,
        tests: impl Iterator<Item = &'a Test> + Clone,
        takes_gaps: Vec<bool>,
    ) -> Result<Self, Invalid> {
        let range = |(column, span): (usize, std::ops::Range<usize>)| {
            let is_text = schema.columns().get(column).is_some_and(|it| !it.categories.is_empty());
            match span.len() {
                _ if !is_text => [f32::MIN, f32::MAX].map(f64::from),
                1 => [1.0, 1.0],
                categories => [0.0, categories as f64 - 1.0],
            }
        };
        let ranges: Vec<_> = spans(schema).enumerate().map(range).collect();
        let (keys, thresholds) = (Keys { are_double: false, takes_gaps }, Vec::new());
        let mut cuts = Self { keys, thresholds, ranges };
        let needs_doubles = |cut: &f64| *cut as f32 == cut.next_down() as f32;
        cuts.keys.are_double = tests.clone().flat_map(|it| cuts.within(it)).any(needs_doubles);

        let gap = |&takes: &bool| Vec::from_iter(takes.then(|| cuts.before(f64::NAN)));
        let mut thresholds: Vec<_> = cuts.keys.takes_gaps.iter().map(gap).collect();
        for test in tests {
            thresholds[test.column].extend(cuts.within(test).iter().map(|&cut| cuts.before(cut)));
        }
        let most = (1 << MAX_INDEX_BITS) - 1;
        for (own, span) in thresholds.iter_mut().zip(spans(schema)) {
            own.sort_unstable();
            own.dedup();
            let name = || schema.value_name(span.start);
            ensure!(own.len() <= most, Invalid(format!("{} has over {most} thresholds", name())));
        }
        Ok(Self { thresholds, ..cuts })
    }

    /// The width of a rank, which is the same for all columns.
    pub fn rank_bits(&self) -> u32 {
        self.thresholds.iter().map(|own| index_bits(own.len() + 1)).fold(FEWEST_RANK_BITS, u32::max)
    }

    /// The verdict on rank 0, and the ascending ranks after which it changes.
    pub fn changes(&self, test: &Test) -> (bool, Vec<u32>) {
        let ([low, high], own) = (self.ranges[test.column], &self.thresholds[test.column]);
        let gap_differs =
            self.keys.takes_gaps[test.column] && test.holds_for_gap != test.holds(high);
        let cuts = self.within(test).iter().copied().chain(gap_differs.then_some(f64::NAN));
        let rank = |cut| own.partition_point(|&threshold| threshold < self.before(cut)) as u32;
        (test.holds(low), cuts.map(rank).collect())
    }

    /// The cuts that have values of rows on both sides. With any other, a cheating client's key
    /// could get a rank that no row has.
    fn within<'a>(&self, test: &'a Test) -> &'a [f64] {
        let [first, end] =
            self.ranges[test.column].map(|it| test.cuts.partition_point(|&cut| cut <= it));
        &test.cuts[first..end]
    }

    fn before(&self, cut: f64) -> u64 {
        self.keys.of(cut) - 1
    }
}
