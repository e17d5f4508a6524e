//! Quartiles, from counts on grids that close in on them.
//!
//! Grids are decimal, so that a value with few digits comes out exactly. Under an epsilon there is
//! one coarse histogram of each column instead.

use serde::{Deserialize, Serialize};

use super::tally::{self, Moments, Tally};
use crate::algorithm::Sum;
use crate::findings::{Table, decimal};
use crate::statistics::matrix::add_scaled;
use crate::statistics::scaled::{self, Totals};
use crate::survey::FEW;
use crate::{Error, Examples, Job, Result, Step, Width, Words};

/// Each divides a step of the last grid into a hundred.
pub const LOOKS: usize = 3;
const STEPS: usize = 100;
const NOISY_STEPS: usize = 16;
const SHARES: [f64; 3] = [0.25, 0.5, 0.75];

/// Evenly spaced edges, on which one group's values of one column are counted.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    column: usize,
    /// `None` for all rows.
    group: Option<usize>,
    /// In steps.
    first: f64,
    step: f64,
}

impl Grid {
    fn edge(&self, place: usize) -> f32 {
        ((self.first + place as f64) * self.step) as f32
    }
}

fn most_grids(job: &Job) -> usize {
    2 * SHARES.len() * (tally::groups(job) + 1) * job.described_columns().len()
}

pub fn step(job: &Job, share: f64) -> Step {
    let purpose = "each column's counts on a grid around its quartiles";
    let step = Step::new(purpose, Width::U64, 1, 8 + 32 * most_grids(job));
    let columns = job.described_columns().iter().filter(|it| it.categories.is_empty()).count();
    if job.epsilon().is_some() { scaled::step(step, share, columns as f64) } else { step }
}

/// The length of a term, which is never empty.
pub fn words(job: &Job, grids: usize) -> usize {
    let each = if job.epsilon().is_some() { tally::groups(job) * NOISY_STEPS } else { STEPS + 1 };
    (grids * each).max(1)
}

/// For each numeric column, and in it each group, a site's values in order.
pub struct Sorted(Vec<Vec<Vec<f32>>>);

impl Sorted {
    pub fn of(job: &Job, examples: &Examples) -> Self {
        let of_rows = tally::groups_of_rows(job, examples);
        let sort = |(cells, column): (Vec<f32>, tacita_data::Column)| {
            let mut groups = vec![Vec::new(); tally::groups(job)];
            let values = cells.into_iter().zip(&of_rows).filter(|(cell, _)| !cell.is_nan());
            values.for_each(|(value, &group)| groups[group].push(value));
            groups.iter_mut().for_each(|values| values.sort_unstable_by(f32::total_cmp));
            if column.categories.is_empty() { groups } else { Vec::new() }
        };
        Self(tally::cells(job, examples).zip(job.described_columns()).map(sort).collect())
    }

    pub fn term(&self, job: &Job, grids: &[Grid]) -> Result<Words> {
        let fit = grids.len() <= most_grids(job) && grids.iter().all(|it| it.column < self.0.len());
        ensure!(fit, Error::MalformedRequest);
        if job.epsilon().is_some() {
            return self.histograms(job, grids);
        }
        let up_to = |grid: &Grid, edge: f32| {
            let groups = self.0[grid.column].iter().enumerate();
            let groups = groups.filter(|(group, _)| grid.group.is_none_or(|own| own == *group));
            groups.map(|(_, values)| values.partition_point(|&it| it <= edge) as u64).sum()
        };
        let counts = grids.iter().flat_map(|grid| (0..=STEPS).map(|at| up_to(grid, grid.edge(at))));
        Ok(Words::U64(counts.chain([0]).take(words(job, grids.len())).collect()))
    }

    /// A row adds to one bin for each column, since no column may be asked for twice.
    fn histograms(&self, job: &Job, grids: &[Grid]) -> Result<Words> {
        ensure!(grids.is_sorted_by(|a, b| a.column < b.column), Error::MalformedRequest);
        let mut totals = Totals::new(words(job, grids.len()));
        for (number, grid) in grids.iter().enumerate() {
            for (values, histogram) in self.0[grid.column].iter().zip(number * tally::groups(job)..)
            {
                for &value in values {
                    let bin =
                        ((f64::from(value) / grid.step - grid.first) as usize).min(NOISY_STEPS - 1);
                    totals.add(histogram * NOISY_STEPS + bin, 1.0);
                }
            }
        }
        Ok(totals.into_term())
    }
}

/// The coordinator's search.
#[derive(Default, Serialize, Deserialize)]
pub struct Search {
    /// For the next sum.
    pub grids: Vec<Grid>,
    sought: Vec<Sought>,
}

/// A quartile lies between the values of two neighbouring ranks, as in R and pandas. Where it lies
/// between them tells the count's remainder by four, so if that is hidden it takes the nearer value.
#[derive(Serialize, Deserialize)]
struct Sought {
    quartile: usize,
    /// From 0.
    rank: f64,
    /// The places of the grids that hold the two values.
    grids: [usize; 2],
}

impl Search {
    /// Looks only where the table has a mean, and a few rows lie on either side.
    pub fn new(job: &Job, table: &Table, tallies: &[Tally]) -> Self {
        let (mut search, all) = (Self::default(), Tally::merged(tallies));
        let by_outcome =
            table.groups.iter().zip(tallies).enumerate().filter(|_| table.noise == 0.0);
        let by_outcome = by_outcome.map(|(place, it)| (Some(place), it));
        for (group, (shown, tally)) in
            all.iter().map(|all| (None, (&table.all, all))).chain(by_outcome)
        {
            for (column, named) in job.described_columns().iter().enumerate() {
                let moments = shown.columns[column].mean.and(tally.moments(job, column, named));
                let Some(Moments { mean, deviation, .. }) = moments else { continue };
                if let Some(range) = job.epsilon().and(job.data.ranges.get(&named.name)) {
                    // A flag has no values between its ends for a histogram to interpolate.
                    if tally.is_at_ends(column) {
                        continue;
                    }
                    let (reach, [low, high]) =
                        (2.0 * deviation.unwrap_or(f64::INFINITY), range.map(f64::from));
                    let (low, high) = (low.max(mean - reach), high.min(mean + reach));
                    let step = (high - low) / NOISY_STEPS as f64;
                    search.grids.push(Grid { column, group, first: low / step, step });
                    continue;
                }
                // By Cantelli's inequality, no quartile is two deviations from the mean.
                let reach = (2.0 * deviation.unwrap_or(0.0) + 1e-6 * mean.abs()).max(1e-30);
                let step = libm::exp10(libm::log10(2.0 * reach / (STEPS - 2) as f64).ceil());
                let (count, grids) = (tally.columns[column][0], [search.grids.len(); 2]);
                search.grids.push(Grid {
                    column,
                    group,
                    first: ((mean - reach) / step).floor() - 1.0,
                    step,
                });
                let is_hidden = shown.columns[column].present.is_none();
                let sure = if is_hidden { tally.surely_present(column) } else { count };
                let sought = SHARES
                    .iter()
                    .enumerate()
                    .filter(|(_, it)| sure * it.min(1.0 - *it) >= FEW as f64);
                let sought = sought.map(|(quartile, share)| {
                    let rank = share * (count - 1.0);
                    Sought { quartile, rank: if is_hidden { rank.round() } else { rank }, grids }
                });
                search.sought.extend(sought);
            }
        }
        search
    }

    /// Writes what is known so far into the table, and closes in.
    pub fn absorb(&mut self, job: &Job, sum: Sum, table: &mut Table) {
        if job.epsilon().is_some() {
            return self.absorb_histograms(job, sum, table);
        }
        let (counts, grids) = (sum.words.as_u64(), std::mem::take(&mut self.grids));
        for sought in &mut self.sought {
            let (Grid { column, group, .. }, rank) = (grids[sought.grids[0]], sought.rank);
            let ends =
                sought.grids.iter_mut().zip([rank.floor(), rank.ceil()]).map(|(place, rank)| {
                    let (grid, counts) = (grids[*place], &counts[*place * (STEPS + 1)..][..STEPS]);
                    let edge = counts.iter().take_while(|&&count| count as f64 <= rank).count();
                    let first = (grid.first + edge as f64 - 1.0) * STEPS as f64;
                    let closer = Grid { first, step: grid.step / STEPS as f64, ..grid };
                    if self.grids.last() != Some(&closer) {
                        self.grids.push(closer);
                    }
                    *place = self.grids.len() - 1;
                    decimal(grid.edge(edge))
                });
            let value = ends.reduce(|below, above| below + rank.fract() * (above - below));
            let shown = group.map_or(&mut table.all, |group| &mut table.groups[group]);
            shown.columns[column].quartiles[sought.quartile] = value.map(|it| it as f32);
        }
    }

    fn absorb_histograms(&self, job: &Job, sum: Sum, table: &mut Table) {
        let ((counts, noise), groups) = (scaled::read(sum), tally::groups(job));
        for (grid, counts) in self.grids.iter().zip(counts.chunks(groups * NOISY_STEPS)) {
            let mut all = [0.0; NOISY_STEPS];
            counts.chunks(NOISY_STEPS).for_each(|counts| add_scaled(&mut all, 1.0, counts));
            table.all.columns[grid.column].quartiles =
                interpolated(grid, &all, noise * (groups as f64).sqrt());
            for (group, counts) in table.groups.iter_mut().zip(counts.chunks(NOISY_STEPS)) {
                group.columns[grid.column].quartiles = interpolated(grid, counts, noise);
            }
        }
    }
}

/// The quartiles of a histogram whose counts have this noise, if they stand out of it.
fn interpolated(grid: &Grid, counts: &[f64], noise: f64) -> [Option<f32>; 3] {
    let total: f64 = counts.iter().sum();
    let is_known = total > 4.0 * FEW as f64 + 8.0 * noise * (counts.len() as f64).sqrt();
    SHARES.map(|share| {
        let mut rest = share * total;
        let within = counts.iter().zip(0..).find_map(|(count, bin)| {
            rest -= count;
            (rest <= 0.0).then(|| f64::from(bin) + 1.0 + rest / count)
        });
        within.filter(|_| is_known).map(|steps| ((grid.first + steps) * grid.step) as f32)
    })
}
