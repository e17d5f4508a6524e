//! A secret order of one column's ranks, in which a forest's tests are single intervals.
//!
//! In the order of its codes, a test of an imputed category holds for that and for the gap, and one
//! of the infrequent categories for several. Such tests would take more levels, and the card's
//! padded depth would tell of the imputer or the encoder.

use std::collections::BTreeSet;

/// The most ranks times tests that are sorted.
const MOST_VERDICTS: usize = 1 << 24;

/// A test of ranks.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Verdicts {
    /// The verdict on rank 0.
    pub first: bool,
    /// The ascending ranks after which it changes.
    pub changes: Vec<u32>,
}

impl Verdicts {
    fn at(&self, rank: u32) -> bool {
        self.first ^ (self.changes.partition_point(|&change| change < rank) % 2 == 1)
    }

    /// The forks that it takes beyond the first.
    fn surplus(&self) -> usize {
        self.changes.len().saturating_sub(1) / 2
    }
}

pub struct Order {
    /// The rank at each place.
    ranks: Vec<u32>,
    /// The place of each rank.
    pub places: Vec<u32>,
    /// The places after which the next rank does not follow.
    breaks: Vec<u32>,
}

impl Order {
    /// For `tests` of the ranks up to `last`, of which 0 is the gap's and 1 exists.
    pub fn new(last: u32, tests: &BTreeSet<Verdicts>) -> Self {
        let values = Self::of_values(last, tests);
        let (gap, mut ranks) = (values.place_for_gap(tests), values.ranks);
        ranks.insert(gap, 0);
        Self::listing(ranks, last)
    }

    /// `test` on places.
    pub fn apply(&self, test: &Verdicts) -> Verdicts {
        let at = |place: u32| self.ranks.get(place as usize).map(|&rank| test.at(rank));
        let own = test.changes.iter().map(|&rank| self.places[rank as usize]);
        let mut changes: Vec<_> = own.chain(self.breaks.iter().copied()).collect();
        changes.retain(|&place| at(place + 1).is_some_and(|next| at(place) != Some(next)));
        changes.sort_unstable();
        changes.dedup();
        Verdicts { first: test.at(self.ranks[0]), changes }
    }

    fn listing(ranks: Vec<u32>, last: u32) -> Self {
        let mut places = vec![0; last as usize + 1];
        (0..).zip(&ranks).for_each(|(place, &rank)| places[rank as usize] = place);
        let breaks = (0..).zip(ranks.windows(2)).filter(|(_, pair)| pair[0] + 1 != pair[1]);
        let breaks = breaks.map(|(place, _)| place).collect();
        Self { ranks, places, breaks }
    }

    /// All ranks but the gap's: as they are, or sorted by their verdicts if that saves forks.
    /// Sorting makes intervals of disjoint sets, as a one-hot encoder's are, and of nested ones.
    fn of_values(last: u32, tests: &BTreeSet<Verdicts>) -> Self {
        let given = Self::listing((1..=last).collect(), last);
        let on_values: BTreeSet<_> = tests.iter().map(|test| given.apply(test)).collect();
        let surplus: usize = on_values.iter().map(Verdicts::surplus).sum();
        if surplus == 0 || on_values.len() * last as usize > MOST_VERDICTS {
            return given;
        }
        let mut ranks = given.ranks.clone();
        ranks.sort_by_cached_key(|&rank| {
            let verdicts: Vec<_> = on_values.iter().map(|test| test.at(rank - 1)).collect();
            (verdicts.iter().filter(|&&holds| holds).count(), verdicts)
        });
        let shifted = Self::listing(ranks.iter().map(|rank| rank - 1).collect(), last);
        let left: usize = on_values.iter().map(|test| shifted.apply(test).surplus()).sum();
        if left < surplus { Self::listing(ranks, last) } else { given }
    }

    /// The place before which the gap adds the fewest forks, and then the fewest changes. Beside
    /// the value that is imputed it adds none.
    fn place_for_gap(&self, tests: &BTreeSet<Verdicts>) -> usize {
        const FORK: i64 = 1 << 32;
        let end = self.ranks.len();
        // How much more each place costs than the one before.
        let mut rises = vec![0; end + 2];
        let mut charge = |first: usize, past: usize, cost: i64| {
            rises[first] += cost;
            rises[past] -= cost;
        };
        for test in tests {
            let Verdicts { first, changes } = self.apply(test);
            // A test for gaps alone is one interval wherever they are.
            if changes.is_empty() {
                continue;
            }
            let at_an_end = if changes.len().is_multiple_of(2) { FORK } else { 1 };
            let starts = changes.iter().map(|&change| change as usize + 1);
            let starts: Vec<_> = [0].into_iter().chain(starts).chain([end]).collect();
            for run in starts.windows(2).skip(usize::from(first == test.first)).step_by(2) {
                charge(run[0] + 1, run[1], FORK);
                for &place in run.iter().filter(|&&place| place == 0 || place == end) {
                    charge(place, place + 1, at_an_end);
                }
            }
        }
        let costs = rises[..=end].iter().scan(0, |cost, rise| {
            *cost += rise;
            Some(*cost)
        });
        costs.enumerate().min_by_key(|&(_, cost)| cost).map_or(0, |(place, _)| place)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

    use super::*;

    /// The surplus forks of tests that hold for these ranks, once they are in order.
    fn surplus(last: u32, sets: &[Vec<bool>]) -> usize {
        let test = |set: &Vec<bool>| {
            let changes = (0..last).filter(|&rank| set[rank as usize] != set[rank as usize + 1]);
            Verdicts { first: set[0], changes: changes.collect() }
        };
        let order = Order::new(last, &sets.iter().map(test).collect());
        let own = |set| {
            let moved = order.apply(&test(set));
            assert!(order.places.iter().zip(set).all(|(&place, &holds)| moved.at(place) == holds));
            moved.surplus()
        };
        sets.iter().map(own).sum()
    }

    #[test]
    fn verdicts_are_kept_and_those_on_an_imputed_and_encoded_column_are_intervals() {
        let random = &mut StdRng::seed_from_u64(0);
        for last in (1..12).cycle().take(500) {
            let any = |_| (0..=last).map(|_| random.random()).collect();
            surplus(last, &(0..3).map(any).collect::<Vec<_>>());

            let mut encoded: Vec<u32> = (0..last).map(|_| random.random_range(0..6)).collect();
            encoded.insert(0, encoded[0]);
            encoded[1..].shuffle(random);
            let questions: [fn(&u32, &u32) -> bool; 2] = [u32::ne, u32::le];
            for holds in questions {
                let set = |number| encoded.iter().map(|it| holds(it, &number)).collect();
                let mut sets: Vec<Vec<_>> = (0..6).map(set).collect();
                sets.push((0..=last).map(|rank| rank == 0).collect());
                assert_eq!(surplus(last, &sets), 0, "{encoded:?}");
            }
        }
    }
}
