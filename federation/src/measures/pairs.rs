//! Harrell's concordance.
//!
//! Two rows can be compared if one had the event while the other was still followed, or at the time
//! that the other was censored. They are concordant if the first has the higher score, and half so if
//! the scores tie.

use super::estimate::Sampled;

/// Totals over rows, of each row's concordant and comparable pairs. Every pair counts twice.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pairs {
    pub(crate) rows: f64,
    pub(crate) concordant: f64,
    pub(crate) comparable: f64,
    /// The concordant squared, times the comparable, and the comparable squared.
    products: [f64; 3],
}

/// How many rows have each rank of score, as a Fenwick tree.
struct Counts(Vec<u32>);

impl Counts {
    fn add(&mut self, rank: usize) {
        let mut node = rank + 1;
        while let Some(count) = self.0.get_mut(node) {
            *count += 1;
            node += node & node.wrapping_neg();
        }
    }

    fn below(&self, rank: usize) -> f64 {
        let nodes =
            std::iter::successors(Some(rank), |&node| (node > 0).then(|| node & (node - 1)));
        nodes.map(|node| f64::from(self.0[node])).sum()
    }

    /// Those that are lower with half of those that tie, and all.
    fn lower_and_all(&self, rank: usize) -> [f64; 2] {
        [self.below(rank).midpoint(self.below(rank + 1)), self.below(self.0.len() - 1)]
    }
}

impl Pairs {
    /// How many [totals](Self::totals) there are.
    pub(crate) const TOTALS: usize = 6;

    /// Counts the pairs among these rows, each with its time, whether that is an event's, and its
    /// score. They are not paired with any that were added before.
    pub fn add(&mut self, rows: impl IntoIterator<Item = (f32, bool, f32)>) {
        // Adding 0 makes -0 sort as 0.
        let mut rows: Vec<_> =
            rows.into_iter().map(|(time, event, it)| (time + 0.0, event, it + 0.0)).collect();
        rows.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
        let mut scores: Vec<f32> = rows.iter().map(|row| row.2).collect();
        scores.sort_by(f32::total_cmp);
        let rank = |row: usize| scores.partition_point(|&score| score < rows[row].2);
        let places: Vec<usize> = (0..rows.len()).collect();
        let runs = places.chunk_by(|&a, &b| (rows[a].0, rows[a].1) == (rows[b].0, rows[b].1));

        let mut own = vec![[0.0; 2]; rows.len()];
        let [mut later, mut earlier_events] = [(); 2].map(|()| Counts(vec![0; rows.len() + 1]));
        for run in runs.clone().rev() {
            for &row in run.iter().filter(|&&row| rows[row].1) {
                own[row] = later.lower_and_all(rank(row));
            }
            run.iter().for_each(|&row| later.add(rank(row)));
        }
        for run in runs {
            for &row in run {
                let [lower, all] = earlier_events.lower_and_all(rank(row));
                self.add_row(own[row][0] + all - lower, own[row][1] + all);
            }
            run.iter().filter(|&&row| rows[row].1).for_each(|&row| earlier_events.add(rank(row)));
        }
    }

    fn add_row(&mut self, concordant: f64, comparable: f64) {
        self.rows += 1.0;
        self.concordant += concordant;
        self.comparable += comparable;
        let products = [concordant * concordant, concordant * comparable, comparable * comparable];
        self.products = [0, 1, 2].map(|place| self.products[place] + products[place]);
    }

    /// In a form that adds up.
    pub(crate) fn totals(self) -> [f64; Self::TOTALS] {
        let [a, b, c] = self.products;
        [self.rows, self.concordant, self.comparable, a, b, c]
    }

    pub(crate) fn from_totals(
        [rows, concordant, comparable, a, b, c]: [f64; Self::TOTALS],
    ) -> Self {
        Self { rows, concordant, comparable, products: [a, b, c] }
    }

    /// With the variance of the infinitesimal jackknife.
    pub(super) fn concordance(&self) -> Option<Sampled> {
        let (share, pairs, [a, b, c]) =
            (self.concordant / self.comparable, self.comparable / 2.0, self.products);
        (pairs > 0.0).then(|| (share, (a - 2.0 * share * b + share * share * c) / (pairs * pairs)))
    }
}
