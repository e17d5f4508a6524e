//! Hashes of a site's columns, by which its ledger knows them again in a later job.

use tacita_data::{Column, Rows, names};

use crate::sum::digest;
use crate::{Digest, Job};

/// Arrays all go by one name, since images are resampled to any size.
const UNNAMED: &str = "(unnamed values)";

/// How many values at either end of a column give it away under another name.
const END_VALUES: usize = 24;

/// One column of a site's rows, whatever its place in the job.
#[derive(Clone)]
pub struct Fingerprint {
    /// As [`names::fold`] leaves it.
    pub name: String,
    /// Covers the training and test rows, in their order: another order gives other terms.
    pub whole: Digest,
    /// Of the first and of the last training rows, unless they are all alike. Adding, removing or
    /// changing a row leaves one of them as it was.
    pub ends: Vec<Digest>,
}

impl Fingerprint {
    pub(crate) fn of(name: &str, training: &[u32], test: &[u32]) -> Self {
        let bytes = |values: &[u32]| -> Vec<u8> {
            values.iter().flat_map(|value| value.to_le_bytes()).collect()
        };
        let mut windows = training.windows(END_VALUES);
        let ends = [windows.next(), windows.next_back()].into_iter().flatten();
        let ends = ends.filter(|end| end.iter().any(|value| *value != end[0]));
        Self {
            name: names::fold(name),
            whole: digest(&[&bytes(training), &bytes(test)]),
            ends: ends.map(|end| digest(&[&bytes(end)])).collect(),
        }
    }
}

/// One for each column of a table. An array has just one: `all`, the hash of all that the site holds.
pub(crate) fn features(
    job: &Job,
    training: &Rows,
    test: Option<&Rows>,
    all: Digest,
) -> Vec<Fingerprint> {
    let (mut columns, mut start) = (Vec::new(), 0);
    for column in job.schema().columns() {
        let (places, codes) = (start..start + column.width(), codes(&column.categories));
        let cell = |row: &[f32]| cell(column, &codes, &row[places.clone()]);
        let cells = |rows: &Rows| rows.iter().map(cell).collect::<Vec<_>>();
        let tested = test.map(cells).unwrap_or_default();
        columns.push(Fingerprint::of(&column.name, &cells(training), &tested));
        start = places.end;
    }
    if columns.is_empty() {
        columns.push(Fingerprint { name: UNNAMED.into(), whole: all, ends: Vec::new() });
    }
    columns
}

/// Names in place of their order in the job. A name that is a number counts as that number.
pub(crate) fn codes(names: &[String]) -> Vec<u32> {
    let code = |name: String| match name.parse() {
        Ok(number) => bits(number),
        Err(_) => u32::from_le_bytes(digest(&[name.as_bytes()]).as_chunks().0[0]),
    };
    names.iter().map(|name| code(names::fold(name))).collect()
}

fn cell(column: &Column, codes: &[u32], values: &[f32]) -> u32 {
    if column.categories.is_empty() {
        return bits(values[0]);
    }
    values.iter().position(|&value| value == 1.0).map_or(bits(f32::NAN), |place| codes[place])
}

pub(crate) fn bits(value: f32) -> u32 {
    if value.is_nan() { u32::MAX } else { value.to_bits() }
}
