//! From a job's columns to the terms of a regression, and from those to well-scaled coordinates.

use serde::{Deserialize, Serialize};

use crate::job::{Gaps, Kind, within};
use crate::statistics::matrix::{Matrix, dot};
use crate::{Error, Examples, Job, Result, Targets};

/// A sum grows with the square of the terms.
const MAX_TERMS: usize = 256;
/// Sums of squares must stay within [`crate::wide::LIMIT`].
const MAX_MAGNITUDE: f32 = 1e15;

/// A numeric column, or a category other than its column's reference.
pub struct Term {
    pub name: String,
    /// Among a row's values.
    pub place: usize,
}

pub fn terms(job: &Job) -> Result<Vec<Term>> {
    let (mut terms, mut start) = (Vec::new(), 0);
    for column in job.schema().columns() {
        let (name, reference) = (&column.name, job.reference(column));
        if column.categories.is_empty() {
            terms.push(Term { name: name.clone(), place: start });
        }
        for (category, place) in column.categories.iter().zip(start..) {
            if Some(category) != reference {
                terms.push(Term { name: format!("{name}={category}"), place });
            }
        }
        start += column.width();
    }
    within("the number of a regression's terms", Some(terms.len()), 1..=MAX_TERMS)
        .map_err(Error::Job)?;
    Ok(terms)
}

/// One row, as a regression sees it.
pub struct Case {
    /// Each term's value.
    pub values: Vec<f32>,
    /// The target, or 1 for the second class or an event.
    pub outcome: f64,
    pub time: f32,
}

/// The rows that are fitted, from the latest time to the earliest, and those that are left out.
pub fn cases(job: &Job, terms: &[Term], examples: &Examples) -> Result<(Vec<Case>, Vec<Case>)> {
    let mut cases = Vec::new();
    for (number, row) in examples.rows.iter().enumerate() {
        let (outcome, time) = match &examples.targets {
            Targets::Classes(labels) => (labels[number] as f32, 0.0),
            Targets::Numbers(numbers) => (numbers[number], 0.0),
            Targets::Survival { times, events } => (events[number].into(), times[number]),
            Targets::None => unreachable!("a regression's job has an outcome"),
        };
        let fault = |what: String| Error::Data(format!("training row {}, {what}", number + 1));
        if let Some(place) = row.iter().chain([&outcome]).position(|it| it.abs() > MAX_MAGNITUDE) {
            let name =
                row.get(place).map_or("the target".into(), |_| job.schema().value_name(place));
            return Err(fault(format!(
                "{name}: the value is beyond the limit of {MAX_MAGNITUDE:e}"
            )));
        }
        let is_count = job.model.kind != Kind::Poisson || outcome >= 0.0;
        ensure!(is_count, fault(format!("the target: {outcome} is no count")));
        let values = terms.iter().map(|term| row[term.place]).collect();
        cases.push(Case { values, outcome: outcome.into(), time });
    }
    cases.sort_by(|a, b| b.time.total_cmp(&a.time));
    let fills = job.model.gaps == Some(Gaps::Mean);
    Ok(cases.into_iter().partition(|case| fills || !case.values.iter().any(|it| it.is_nan())))
}

/// Coordinates in which the terms are about 0 on average, and of about equal size. The first
/// coordinate is the intercept's, and always 1.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Frame {
    pub centres: Vec<f64>,
    /// A lower triangle, which the centred terms are multiplied by.
    pub whitening: Matrix,
}

impl Frame {
    pub fn fits(&self, terms: usize) -> bool {
        self.centres.len() == terms && self.whitening.is_square(terms)
    }

    /// The same without its last term.
    pub fn without_last(&self) -> Self {
        let size = self.centres.len() - 1;
        let whitening = Matrix::from_fn(size, |row, column| self.whitening[row][column]);
        Self { centres: self.centres[..size].into(), whitening }
    }

    /// A gap lies at its term's centre.
    pub fn coordinates(&self, values: &[f32]) -> Vec<f64> {
        let centre =
            |(&it, centre): (&f32, _)| if it.is_nan() { 0.0 } else { f64::from(it) - centre };
        let centred: Vec<f64> = values.iter().zip(&self.centres).map(centre).collect();
        let whitened =
            self.whitening.iter().enumerate().map(|(at, row)| dot(&row[..=at], &centred));
        [1.0].into_iter().chain(whitened).collect()
    }

    /// Turns coefficients of the coordinates into those of the intercept and the terms.
    pub fn to_own_units(&self) -> Matrix {
        let shifts = self.whitening.times(&self.centres);
        Matrix::from_fn(self.centres.len() + 1, |term, coordinate| match (term, coordinate) {
            (_, 0) => f64::from(term == 0),
            (0, _) => -shifts[coordinate - 1],
            _ => self.whitening[coordinate - 1][term - 1],
        })
    }
}
