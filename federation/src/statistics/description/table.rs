//! From tallies to Table 1.

use tacita_data::Column;

use super::hiding;
use super::tally::Tally;
use crate::Job;
use crate::findings::{Figures, Group, Table, shown, shown_despite};

fn shown_at(noise: f64, count: f64) -> Option<u64> {
    if noise > 0.0 { shown_despite(noise, count) } else { shown(count) }
}

impl Tally {
    /// All its figures, of which some may yet have to be hidden.
    fn group(&self, job: &Job, name: String) -> Group {
        // Noise must not make a part larger than the whole.
        let count = |count: f64| shown_at(self.noise, count.min(self.rows));
        let figures = |(place, column): (usize, &Column)| {
            let (counts, moments) = (self.counts(place, column), self.moments(job, place, column));
            let missing = counts[column.width()];
            Figures {
                present: count(self.rows - missing),
                missing: shown_at(
                    self.noise * (counts.len() as f64).sqrt(),
                    missing.min(self.rows),
                ),
                mean: moments.as_ref().map(|it| it.mean),
                deviation: moments.as_ref().and_then(|it| it.deviation),
                standard_error: moments.map(|it| it.standard_error),
                quartiles: [None; 3],
                categories: counts[..column.categories.len()].iter().copied().map(count).collect(),
            }
        };
        let columns = job.described_columns().iter().enumerate().map(figures).collect();
        Group { name, rows: count(self.rows), columns, noise: self.noise }
    }
}

/// Table 1 as it may be published, but for its quartiles.
pub fn table(job: &Job, without_outcome: f64, tallies: &[Tally]) -> Table {
    let (all, noise) = (Tally::merged(tallies).expect("there is a group"), tallies[0].noise);
    let groups =
        job.outcome_groups().into_iter().zip(tallies).map(|(name, it)| it.group(job, name));
    let mut table = Table {
        all: all.group(job, "All".into()),
        groups: groups.collect(),
        without_outcome: shown_at(noise, without_outcome),
        noise,
    };
    if noise == 0.0 {
        hiding::hide(&mut table, &job.described_columns(), &all, tallies);
    }
    table
}

/// The table that follows from noisy sums over `rows` rows: for each of a row's values and any
/// target, whether it is missing, the value and its square, all mapped to -1..1.
pub(crate) fn table_of_moments(job: &Job, rows: f64, sums: &[[f64; 3]], noise: f64) -> Table {
    let mut rest = sums.iter();
    let column = |column: &Column| {
        let own = rest.by_ref().take(column.width());
        match column.categories.len() {
            0 => own
                .flat_map(|&[missing, total, squares]| [rows - missing, total, squares])
                .collect(),
            _ => own.map(|&[missing, total, _]| (rows - missing).midpoint(total)).collect(),
        }
    };
    let columns = job.described_columns().iter().map(column).collect();
    table(job, 0.0, &[Tally { rows, columns, noise }])
}
