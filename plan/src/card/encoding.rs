//! From a row's values to the codes that enter the circuit.

use serde::{Deserialize, Serialize};
use tacita_data::Rows;

use super::fields::{Field, Placed, Spacing};
use super::levels::{Encoder, Levels};
use super::range::Range;
use super::run::Run;
use super::{Card, CardFields};
use crate::integer::{Invalid, Stage, largest_code};

/// How a row's values become the codes of a plan's input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Encoding {
    /// Codes spread evenly over a range: one for all values, or one for each.
    Uniform(Vec<Range>),
    /// Codes that count the thresholds reached: one set for all values, or one for each.
    Levels(Vec<Levels>),
    /// As `Uniform`, run by run, for several inputs and for codes into an embedding.
    Runs(Vec<Run>),
    /// One code for each column, which may also say that its value is missing.
    Fields(Vec<Field>),
}

/// Why a row gets no answer. Rows are numbered from 1.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message shows what its fields are")]
pub enum EncodeError {
    /// The rows are not the model's.
    #[error("the model needs {expected} values in a row, but the data has {found}")]
    Width { expected: usize, found: usize },
    /// A gap that nothing fills.
    #[error("row {row}, {place}: the value is missing, and the model has no fill-in for it")]
    Missing { row: usize, place: String },
    /// A value that has no code.
    #[error("row {row}, {place}: {value} is outside the model's range, {} to {}", range.low, range.high)]
    OutOfRange { row: usize, place: String, value: f32, range: Range },
    /// A value that picks no row of its embedding.
    #[error("row {row}, {place}: {value} is not one of the codes, 0 to {}", vocabulary.saturating_sub(1))]
    NoCode {
        /// Its number.
        row: usize,
        /// The column, or the value's number.
        place: String,
        /// What was given.
        value: f32,
        /// How many codes there are.
        vocabulary: u32,
    },
    /// A value of a column that takes only a few.
    #[error("row {row}, {place}: the value is not one of the model's categories")]
    Unlisted { row: usize, place: String },
    /// Only the sealed answer tells this.
    #[error("row {row}: out of range: it is too unlike the rows that the model was made from")]
    Unusual { row: usize },
    /// Pixels seem to have been divided by 255.
    #[error("row {row}: {}", tacita_data::FRACTIONS)]
    Fractions { row: usize },
}

/// Rows as they enter the circuit.
pub struct Encoded {
    /// Row after row. A refused row's are all 0: it travels as a dummy.
    pub codes: Vec<u32>,
    /// For each row, why the card refuses it, if it does.
    pub refusals: Vec<Option<EncodeError>>,
}

impl CardFields {
    pub(super) fn validate_encoding(&self) -> Result<(), Invalid> {
        let (width, input) = (self.schema.width(), self.plan.input);
        let ranges = match &self.encoding {
            Encoding::Uniform(ranges) => ranges,
            Encoding::Fields(fields) => return Field::validate(fields, &self.schema, input),
            Encoding::Runs(runs) => {
                let values = runs.iter().fold(0, |all: usize, run| all.saturating_add(run.values));
                let fit = runs.iter().all(|run| run.values > 0 && run.range.is_valid());
                let fit = fit && values == width && input.values() == width;
                return Invalid::unless(fit, "the encoding does not match the row");
            }
            Encoding::Levels(levels) => {
                let encoder = self.encoder(levels);
                encoder.validate()?;
                Invalid::unless(encoder.shape() == input, "the levels do not fit the plan")?;
                let wisards = self.plan.stages.iter().filter_map(Stage::wisard);
                return wisards
                    .filter(|it| it.source == 0)
                    .try_for_each(|it| encoder.check_reader(it));
            }
        };
        Invalid::unless(
            input.values() == width && [1, width].contains(&ranges.len()),
            "the encoding does not match the row",
        )?;
        Invalid::unless(ranges.iter().all(|range| range.is_valid()), "an input range is empty")
    }

    fn encoder<'a>(&'a self, levels: &'a [Levels]) -> Encoder<'a> {
        Encoder { schema: &self.schema, levels, fill_ins: &self.fill_ins }
    }
}

impl Card {
    /// How many listed numbers the cells of one row are compared with.
    pub fn listed_numbers(&self) -> usize {
        let Encoding::Fields(fields) = &self.encoding else { return 0 };
        fields.iter().map(Field::listed).sum()
    }

    /// The codes of `rows`, row after row, or the first refusal. `rows_before` came earlier in the
    /// same file, and count only towards the row numbers in errors.
    pub fn encode(&self, rows: &Rows, rows_before: usize) -> Result<Vec<u32>, EncodeError> {
        let Encoded { codes, refusals } = self.encode_each(rows, rows_before)?;
        refusals.into_iter().flatten().next().map_or(Ok(codes), Err)
    }

    /// The same with a dummy for each row that is refused, so that a server need not learn which.
    pub fn encode_each(&self, rows: &Rows, rows_before: usize) -> Result<Encoded, EncodeError> {
        Ok(self.encode_values(self.values_of(rows)?, rows_before))
    }

    pub(crate) fn values_of<'a>(&self, rows: &'a Rows) -> Result<&'a [f32], EncodeError> {
        let expected = self.schema.width();
        if rows.width() != expected && !rows.is_empty() {
            return Err(EncodeError::Width { expected, found: rows.width() });
        }
        Ok(rows.values())
    }

    /// Like [`Self::encode_each`], for whole rows of the model's width.
    pub(crate) fn encode_values(&self, values: &[f32], rows_before: usize) -> Encoded {
        if let Encoding::Fields(fields) = &self.encoding {
            return self.encode_fields(&Field::place(fields, &self.schema), values, rows_before);
        }
        let (width, (mut codes, runs)) = (self.schema.width(), self.codes_and_runs(values));
        let rows = values.chunks_exact(width).zip(codes.chunks_exact_mut(self.plan.input.values()));
        let refuse = |(number, (row, codes)): (usize, (&[f32], &mut [u32]))| {
            self.refusal(number, row, &runs).inspect(|_| codes.fill(0))
        };
        let refusals = (rows_before + 1..).zip(rows).map(refuse).collect();
        Encoded { codes, refusals }
    }

    /// The codes of whole rows, and whether each is accepted, with the same work for every row. A
    /// refused row's codes are valid, and mean nothing.
    pub fn encode_evenly(&self, values: &[f32]) -> (Vec<u32>, Vec<bool>) {
        if let Encoding::Fields(fields) = &self.encoding {
            return self.field_codes(&Field::place(fields, &self.schema), values);
        }
        let (codes, runs) = self.codes_and_runs(values);
        let is_accepted = |row: &[f32]| {
            let places = self.filled(row).zip(runs.iter().cycle());
            places.fold(!self.is_fractions(row), |all, (value, run)| all & run.accepts(value))
        };
        (codes, values.chunks_exact(self.schema.width()).map(is_accepted).collect())
    }

    /// With the codes comes whether each row is accepted.
    fn field_codes(&self, fields: &[Placed], values: &[f32]) -> (Vec<u32>, Vec<bool>) {
        let mut codes = Vec::with_capacity(values.len() / self.schema.width() * fields.len());
        let encode = |row| {
            let each = fields.iter().map(|field| field.code(row));
            each.inspect(|&(code, _)| codes.push(code)).fold(true, |all, own| all & own.1)
        };
        let accepted = values.chunks_exact(self.schema.width()).map(encode).collect();
        (codes, accepted)
    }

    fn encode_fields(&self, fields: &[Placed], values: &[f32], rows_before: usize) -> Encoded {
        let (mut codes, accepted) = self.field_codes(fields, values);
        let rows =
            values.chunks_exact(self.schema.width()).zip(codes.chunks_exact_mut(fields.len()));
        let refuse = |(number, (values, codes)): (usize, (&[f32], &mut [u32]))| {
            let refused = fields.iter().find(|it| !accepted[number] && !it.code(values).1)?;
            let (row, first) = (rows_before + number + 1, refused.places.start);
            let place = self.schema.value_name(first);
            codes.fill(0);
            Some(match refused.field.spacing {
                _ if refused.is_gap(values) => EncodeError::Missing { row, place },
                Spacing::Even(range) | Spacing::Exact(range) => {
                    EncodeError::OutOfRange { row, place, value: values[first], range }
                }
                Spacing::Listed(_) | Spacing::Categories => EncodeError::Unlisted { row, place },
            })
        };
        let refusals = rows.enumerate().map(refuse).collect();
        Encoded { codes, refusals }
    }

    /// With the codes comes the run of all values, or that of each.
    fn codes_and_runs(&self, values: &[f32]) -> (Vec<u32>, Vec<Run>) {
        let lone = |range| Run { values: 1, range, vocabulary: None };
        let runs: Vec<_> = match &self.encoding {
            Encoding::Uniform(ranges) => ranges.iter().copied().map(lone).collect(),
            Encoding::Runs(runs) => Run::of_each(runs).copied().collect(),
            Encoding::Fields(_) => unreachable!("fields have no runs"),
            Encoding::Levels(levels) => {
                let runs = levels.iter().map(|it| lone(it.range)).collect();
                return (self.encoder(levels).codes(values), runs);
            }
        };
        let bits = self.plan.input.bits;
        let code = |(value, run): (f32, &Run)| run.range.code(value, bits).min(largest_code(bits));
        let mut codes = Vec::with_capacity(values.len());
        for row in values.chunks_exact(self.schema.width()) {
            codes.extend(self.filled(row).zip(runs.iter().cycle()).map(code));
        }
        (codes, runs)
    }

    /// A gap that has no fill-in stays NaN.
    fn filled(&self, row: &[f32]) -> impl Iterator<Item = f32> {
        row.iter().enumerate().map(|(place, &value)| match self.fill_ins.get(place) {
            Some(&Some(fill_in)) if value.is_nan() => fill_in,
            _ => value,
        })
    }

    /// Whether all values from 0 to 1 would look black to the model.
    fn takes_bytes(&self) -> bool {
        match &self.encoding {
            Encoding::Uniform(ranges) => ranges[..] == [Range::BYTE],
            Encoding::Runs(_) | Encoding::Fields(_) => false,
            Encoding::Levels(levels) => {
                let is_bright = |&top: &f32| top > 1.0 && Range::BYTE.contains(top);
                self.schema.shape().is_some_and(|shape| shape.len() > 1)
                    && matches!(&levels[..], [all] if all.thresholds.last().is_some_and(is_bright))
            }
        }
    }

    /// Whether a model of bytes is given a row that was scaled to 0..1. It has no early exit.
    fn is_fractions(&self, row: &[f32]) -> bool {
        let is_within = |all, &it: &f32| all & Range { low: 0.0, high: 1.0 }.contains(it);
        let is_between = |any, &it: &f32| any | (0.0 < it) & (it < 1.0);
        let are_scaled = |values: &[f32]| {
            values.iter().fold(true, is_within) & values.iter().fold(false, is_between)
        };
        let Encoding::Runs(runs) = &self.encoding else {
            return self.takes_bytes() && are_scaled(row);
        };
        let mut rest = row;
        runs.iter().fold(false, |any, run| {
            let own;
            (own, rest) = rest.split_at(run.values);
            let is_image = run.values > 1 && run.range == Range::BYTE && run.vocabulary.is_none();
            any | (is_image && are_scaled(own))
        })
    }

    /// The first thing that is wrong with a row.
    fn refusal(&self, number: usize, row: &[f32], runs: &[Run]) -> Option<EncodeError> {
        if self.is_fractions(row) {
            return Some(EncodeError::Fractions { row: number });
        }
        // Checking against one range, with no branch, vectorises.
        if let [Run { range, vocabulary: None, .. }] = runs
            && row.iter().fold(true, |all, &it| all & range.contains(it))
        {
            return None;
        }
        let mut places = self.filled(row).zip(runs.iter().cycle()).enumerate();
        let (place, (value, run)) = places.find(|(_, (value, run))| !run.accepts(*value))?;
        let (row, place) = (number, self.schema.value_name(place));
        Some(match run.vocabulary {
            _ if value.is_nan() => EncodeError::Missing { row, place },
            Some(vocabulary) => EncodeError::NoCode { row, place, value, vocabulary },
            None => EncodeError::OutOfRange { row, place, value, range: run.range },
        })
    }
}
