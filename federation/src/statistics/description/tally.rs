//! Each column's counts and moments, group by group: the sum behind Table 1.
//!
//! Under an epsilon, values are mapped from the job's ranges to -1..1, and so are their squares.

use std::f64::consts::SQRT_2;

use serde::{Deserialize, Serialize};
use tacita_data::Column;

use crate::algorithm::Sum;
use crate::statistics::matrix::add_scaled;
use crate::statistics::precision;
use crate::statistics::scaled::{self, Totals};
use crate::survey::FEW;
use crate::{Error, Examples, Job, Result, SecretRng, Step, Targets, Width, Words, wide};

/// A number has its count, its total and that of its squares; a category has just a count.
fn width(column: &Column) -> usize {
    if column.categories.is_empty() { 3 } else { column.categories.len() }
}

/// How many groups of rows are tallied. Without groups by outcome, all rows form one.
pub fn groups(job: &Job) -> usize {
    job.outcome_groups().len().max(1)
}

/// The rows without an outcome, and then for each group its rows and each column's numbers.
fn numbers(job: &Job) -> usize {
    1 + groups(job) * (1 + job.described_columns().iter().map(width).sum::<usize>())
}

pub fn step(job: &Job, share: f64) -> Step {
    let purpose = match groups(job) {
        1 => "each column's counts, values and squares",
        _ => "each column's counts, values and squares, by outcome",
    };
    if job.epsilon().is_none() {
        return Step::new(purpose, Width::U64, numbers(job) * wide::WORDS, 0);
    }
    let touched = |column: &Column| if column.categories.is_empty() { 3.0 } else { 1.0 };
    let squared_length = 1.0 + job.described_columns().iter().map(touched).sum::<f64>();
    scaled::step(Step::new(purpose, Width::U64, numbers(job), 0), share, squared_length)
}

/// Each row's group.
pub fn groups_of_rows(job: &Job, examples: &Examples) -> Vec<usize> {
    match &examples.targets {
        _ if groups(job) == 1 => vec![0; examples.rows.len()],
        Targets::Survival { events, .. } => events.iter().map(|&event| event.into()).collect(),
        _ => examples.labels().iter().map(|&label| label as usize).collect(),
    }
}

/// Each described column's cells: a number, or a category's place. NaN is a gap.
pub fn cells<'a>(job: &Job, examples: &'a Examples) -> impl Iterator<Item = Vec<f32>> + use<'a> {
    let features = job.schema().columns().to_vec().into_iter().scan(0, |end, column| {
        let start = std::mem::replace(end, *end + column.width());
        let cell = |row: &[f32]| match &row[start..*end] {
            [number] => *number,
            flags => flags.iter().position(|&it| it == 1.0).map_or(f32::NAN, |it| it as f32),
        };
        Some(examples.rows.iter().map(cell).collect())
    });
    features.chain(match &examples.targets {
        Targets::Numbers(numbers) | Targets::Survival { times: numbers, .. } => {
            Some(numbers.clone())
        }
        _ => None,
    })
}

/// The middle of a column's range and half its length, if the job has an epsilon.
fn unit(job: &Job, column: &Column) -> Option<[f64; 2]> {
    let [low, high] = job.epsilon().and(job.data.ranges.get(&column.name))?.map(f64::from);
    Some([low.midpoint(high), (high - low) / 2.0])
}

/// Calls `add` with the place and the amount of all that each row adds.
fn visit(job: &Job, examples: &Examples, mut add: impl FnMut(usize, f64)) {
    let (stride, of_rows) =
        (numbers(job).saturating_sub(1) / groups(job), groups_of_rows(job, examples));
    examples.without_outcome.iter().for_each(|_| add(0, 1.0));
    of_rows.iter().for_each(|group| add(1 + group * stride, 1.0));
    let mut start = 2;
    for (column, cells) in job.described_columns().iter().zip(cells(job, examples)) {
        let unit = unit(job, column);
        for (group, cell) in of_rows.iter().zip(cells).filter(|(_, cell)| !cell.is_nan()) {
            let (place, value) = (start + group * stride, f64::from(cell));
            let numbers =
                match unit.map(|[middle, half]| ((value - middle) / half).clamp(-1.0, 1.0)) {
                    _ if !column.categories.is_empty() => {
                        add(place + cell as usize, 1.0);
                        continue;
                    }
                    Some(mapped) => [1.0, mapped, 2.0 * mapped * mapped - 1.0],
                    None => [1.0, value, value * value],
                };
            (place..).zip(numbers).for_each(|(place, number)| add(place, number));
        }
        start += width(column);
    }
}

/// A site's totals, worked out before it connects.
pub enum Term {
    Exact(Vec<f64>),
    Noisy(Words),
}

impl Term {
    pub fn of(job: &Job, examples: &Examples) -> Self {
        if job.epsilon().is_some() {
            let mut totals = Totals::new(numbers(job));
            visit(job, examples, |place, number| totals.add(place, number));
            return Self::Noisy(totals.into_term());
        }
        let mut totals = vec![0.0; numbers(job)];
        visit(job, examples, |place, number| totals[place] += number);
        Self::Exact(totals)
    }

    pub fn words(&self, secret: &mut SecretRng) -> Words {
        match self {
            Self::Exact(totals) => Words::U64(wide::encode(totals.iter().copied(), secret)),
            Self::Noisy(words) => words.clone(),
        }
    }
}

/// One group's totals.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tally {
    pub rows: f64,
    pub columns: Vec<Vec<f64>>,
    /// The deviation of the noise in each.
    pub noise: f64,
}

/// What a sum says of a numeric column.
pub struct Moments {
    pub mean: f64,
    /// `None` if noise hides it.
    pub deviation: Option<f64>,
    /// The mean's, from chance and noise.
    pub standard_error: f64,
}

impl Tally {
    /// The rows without an outcome, and the tally of each group.
    pub fn read(job: &Job, sum: Sum) -> Result<(f64, Vec<Self>)> {
        let (numbers, noise) = match job.epsilon() {
            Some(_) => scaled::read(sum),
            None => (wide::decode(sum.words.as_u64()), 0.0),
        };
        let of_group = |numbers: &[f64]| {
            let mut rest = numbers[1..].iter().copied();
            let column = |column: &Column| rest.by_ref().take(width(column)).collect();
            Self {
                rows: numbers[0],
                columns: job.described_columns().iter().map(column).collect(),
                noise,
            }
        };
        let tallies: Vec<Self> =
            numbers[1..].chunks(numbers[1..].len() / groups(job)).map(of_group).collect();
        let is_plausible = |tally: &Self| noise > 0.0 || (0.0..1e12).contains(&tally.rows);
        ensure!(tallies.iter().all(is_plausible), Error::ImplausibleSum("the rows"));
        Ok((numbers[0], tallies))
    }

    /// Of several groups together.
    pub fn merged<'a>(tallies: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        tallies.into_iter().cloned().reduce(|mut all, more| {
            all.columns
                .iter_mut()
                .zip(&more.columns)
                .for_each(|(all, more)| add_scaled(all, 1.0, more));
            Self { rows: all.rows + more.rows, noise: libm::hypot(all.noise, more.noise), ..all }
        })
    }

    /// How many rows have each category, or any number; and last, how many have a gap.
    pub fn counts(&self, place: usize, column: &Column) -> Vec<f64> {
        let present = &self.columns[place][..column.width()];
        [present, &[self.rows - present.iter().sum::<f64>()]].concat()
    }

    /// At most the rows that have a number in this column, and the same however few of them lack it.
    pub fn surely_present(&self, place: usize) -> f64 {
        self.columns[place][0].min(self.rows - (FEW - 1) as f64)
    }

    /// Whether, for all that the noise shows, a column's numbers are all at the ends of its range.
    /// Only there does a row add as much to the squares as to the count.
    pub fn is_at_ends(&self, place: usize) -> bool {
        self.columns[place][0] - self.columns[place][2] < 4.0 * SQRT_2 * self.noise
    }

    /// Refuses a column whose values differ by too little for single precision.
    pub fn check_precision(&self, job: &Job) -> Result<()> {
        for (place, column) in job.described_columns().iter().enumerate() {
            let Some(Moments { mean, deviation: Some(deviation), .. }) =
                self.moments(job, place, column)
            else {
                continue;
            };
            let spacing = precision::spacing(mean);
            // Noise hides whether the numbers are whole, and the fit's error then outweighs rounding.
            let are_whole =
                self.noise > 0.0 || self.columns[place].iter().all(|it| it.fract() == 0.0);
            let is_exact = are_whole && spacing < 1.0;
            let is_constant = spacing < 1e-3 && deviation < 1e-6 * mean.abs();
            if !is_exact && !is_constant {
                precision::check(&column.name, mean, deviation)?;
            }
        }
        Ok(())
    }

    /// `None` for a category, and where too few rows have a value.
    pub fn moments(&self, job: &Job, place: usize, column: &Column) -> Option<Moments> {
        let (&[count, total, squares], []) = (&self.columns[place][..], &column.categories[..])
        else {
            return None;
        };
        if count < FEW as f64 + 3.0 * self.noise || squares >= wide::LIMIT / 2.0 {
            return None;
        }
        let Some([middle, half]) = unit(job, column) else {
            let variance = (squares - total * total / count).max(0.0) / (count - 1.0);
            let (deviation, standard_error) = (Some(variance.sqrt()), (variance / count).sqrt());
            return Some(Moments { mean: total / count, deviation, standard_error });
        };
        let (mean, noise) = ((total / count).clamp(-1.0, 1.0), self.noise / count);
        let variance = ((squares / count + 1.0) / 2.0 - mean * mean).clamp(0.0, 1.0);
        let doubt = noise * (0.5 + 4.0 * mean * mean).sqrt();
        let error = variance.max(doubt) / count + noise * noise * (1.0 + mean * mean);
        Some(Moments {
            mean: middle + half * mean,
            deviation: (variance > 2.0 * doubt).then(|| half * variance.sqrt()),
            standard_error: half * error.sqrt(),
        })
    }
}
