//! What each column of a sample is, and which of its values may be written down.

use std::collections::{BTreeMap, BTreeSet};

use tacita_data::escape::quoted;
use tacita_data::names::fold;
use tacita_data::{Column, Sampled};

use crate::survey::FEW;

/// A column with more texts than this is free text, or dates.
const MOST_CATEGORIES: usize = 30;
/// A column of whole numbers with no more values than this may hold codes.
const MOST_CODES: usize = 6;

/// A heading with one of these words names a person, or tells how to reach one.
const IDENTIFYING_WORDS: [&str; 18] = [
    "id",
    "identifier",
    "pid",
    "mrn",
    "nhs",
    "ssn",
    "name",
    "surname",
    "firstname",
    "lastname",
    "initials",
    "address",
    "postcode",
    "zip",
    "phone",
    "email",
    "dob",
    "birthdate",
];
/// So does a heading of one of these, alone or before a word for "number".
const PERSONS: [&str; 4] = ["patient", "subject", "participant", "person"];
const ENTRIES: [&str; 4] = ["case", "record", "row", "index"];
/// These identify a person, who may have several visits or records.
const PERSONAL_NUMBERS: [&str; 4] = ["pid", "mrn", "nhs", "ssn"];
const PLACES: [&str; 6] = ["site", "hospital", "centre", "center", "clinic", "ward"];

pub(super) struct Profile {
    pub name: String,
    /// See [`Sampled::fault`].
    pub fault: Option<String>,
    /// The cells that are no gaps.
    pub present: usize,
    /// The rows, from 1, whose cells are neither numbers nor gaps.
    pub text_rows: Vec<usize>,
    /// The values that at least [`FEW`] patients have, in order. No others may leave this file.
    pub common: Vec<String>,
    /// The cells that hold any other value.
    pub rare: usize,
    /// Whether it holds nothing but 0 and 1.
    pub is_flag: bool,
    pub is_identifier: bool,
    is_whole: bool,
}

/// The words of a heading, in small letters. `PatientID` has two.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip([' '].into_iter().chain(name.chars())) {
        spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
    }
    spaced
        .split(|it: char| !it.is_alphanumeric())
        .filter(|it| !it.is_empty())
        .map(Into::into)
        .collect()
}

fn identifies(name: &str) -> bool {
    let words = words(name);
    let is_noun = match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        [noun] | [noun, "no" | "nr" | "num" | "number"] => {
            PERSONS.contains(noun) || ENTRIES.contains(noun)
        }
        _ => false,
    };
    is_noun || words.iter().any(|word| IDENTIFYING_WORDS.contains(&word.as_str()))
}

/// Which patient each row is of. Without a column that tells, every row is another's.
fn patients(sample: &[Sampled]) -> Vec<usize> {
    let mentions = |column: &Sampled, any: &[&str]| {
        words(&column.name).iter().any(|word| any.contains(&word.as_str()))
    };
    let numbered = |column: &Sampled| {
        let mut known = BTreeMap::new();
        let number = |(row, cell): (usize, &String)| match cell.is_empty() {
            true => row,
            false => *known.entry(cell.clone()).or_insert(row),
        };
        column.cells.iter().enumerate().map(number).collect::<Vec<_>>()
    };
    let keys = sample.iter().filter(|it| identifies(&it.name) && !mentions(it, &PLACES));
    let distinct = |all: &Vec<usize>| BTreeSet::from_iter(all).len();
    // A visit's number is finer than its patient's, so a heading that speaks of persons comes first.
    let personal =
        keys.clone().filter(|it| mentions(it, &PERSONS) || mentions(it, &PERSONAL_NUMBERS));
    let coarsest = personal.map(numbered).min_by_key(distinct);
    let known = coarsest.or_else(|| keys.map(numbered).max_by_key(distinct));
    known.unwrap_or_else(|| (0..sample.first().map_or(0, |it| it.cells.len())).collect())
}

pub(super) fn profiles(sample: &[Sampled]) -> Vec<Profile> {
    let patients = patients(sample);
    sample.iter().map(|column| Profile::of(column, &patients)).collect()
}

impl Profile {
    fn of(Sampled { name, cells, fault }: &Sampled, patients: &[usize]) -> Self {
        let (numbers, unreadable) = Column::number(name).read(cells);
        // Each value as files are matched, with its spellings, its patients and its cells.
        let mut values = BTreeMap::<String, (BTreeMap<&str, usize>, BTreeSet<usize>)>::new();
        for (row, cell) in cells.iter().enumerate().filter(|(row, _)| !numbers[*row].is_nan()) {
            let (spellings, holders) = values.entry(fold(cell)).or_default();
            *spellings.entry(cell).or_default() += 1;
            holders.insert(patients[row]);
        }
        let (mut common, mut rare) = (Vec::new(), 0);
        for (folded, (spellings, holders)) in values {
            let usual = spellings.iter().max_by_key(|(_, cells)| **cells).expect("it has a cell").0;
            match folded.parse::<f64>() {
                _ if (holders.len() as u64) < FEW => rare += spellings.values().sum::<usize>(),
                Ok(number) => common.push((number, folded)),
                Err(_) => common.push((f64::INFINITY, one_line(usual))),
            }
        }
        common.sort_by(|a, b| a.0.total_cmp(&b.0));
        let present: Vec<f32> = numbers.into_iter().filter(|it| !it.is_nan()).collect();
        let counts_rows = present.len() > 2 * MOST_CODES
            && present.array_windows().all(|[a, b]| a.is_finite() && *b == a + 1.0);
        Self {
            name: one_line(name),
            fault: fault.clone(),
            present: present.len(),
            text_rows: unreadable.into_iter().map(|(row, _)| row + 1).collect(),
            common: common.into_iter().map(|(_, text)| text).collect(),
            rare,
            is_flag: !present.is_empty() && present.iter().all(|&it| it == 0.0 || it == 1.0),
            is_identifier: identifies(name) || counts_rows,
            is_whole: present.iter().all(|it| it.fract() == 0.0),
        }
    }

    /// Whether a few common values fill most of it.
    fn is_listable(&self) -> bool {
        (2..=MOST_CATEGORIES).contains(&self.common.len()) && 2 * self.rare < self.present
    }

    pub fn has_categories(&self) -> bool {
        !self.text_rows.is_empty()
            && (self.is_listable() || 2 * self.text_rows.len() > self.present)
    }

    pub fn may_hold_codes(&self) -> bool {
        self.is_whole && !self.is_flag && self.is_listable() && self.common.len() <= MOST_CODES
    }

    /// Its common values, unless there are too many for categories.
    pub fn categories(&self) -> &[String] {
        if self.common.len() <= MOST_CATEGORIES { &self.common } else { &[] }
    }

    /// Why it is no feature, unless it is asked for.
    pub fn objection(&self) -> Option<&'static str> {
        match self {
            Self { is_identifier: true, .. } => Some("it seems to identify people or rows"),
            Self { fault: Some(_), .. } => Some("it has a cell that cannot be read"),
            Self { present: 0, .. } => Some("it is empty in the sample"),
            _ if self.has_categories() && !self.is_listable() => {
                Some("its texts are too many, or too rare, to list as categories")
            }
            _ => None,
        }
    }

    pub fn title(&self) -> String {
        format!("column {}", quoted(&self.name))
    }
}

/// A job's names hold no line ends, and spacing does not count when they are matched.
fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_patients_many_visits_make_no_value_common() {
        let column = |name: &str, cell: fn(usize) -> String| Sampled {
            name: name.into(),
            cells: (0..66).map(cell).collect(),
            fault: None,
        };
        let sample = [
            column("visit_id", |row| row.to_string()),
            column("patient_id", |row| (row / 6).to_string()),
            column("illness", |row| ["asthma", "gout", "kuru"][row / 30].into()),
        ];
        assert_eq!(profiles(&sample)[2].common, ["asthma", "gout"]);
    }
}
