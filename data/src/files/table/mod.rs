//! Tables with a header row: delimited text and workbooks.

mod cells;
mod header;
mod number;
mod records;
pub(crate) mod sample;
mod workbook;

use std::path::Path;

use csv::StringRecord;

use self::cells::Cells;
use self::header::{Header, check_decoded};
use self::number::Numbers;
use self::records::Records;
use crate::escape::quoted;
use crate::files::error::{Checked, Problem, refuse};
use crate::files::labels::Classes;
use crate::files::{Filling, Source};
use crate::{Column, Description, Element, Refusal, Request, RowName, Schema};

const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Text,
    Workbook,
}

/// The header that holds the `wanted` columns, and the records below it.
fn open(path: &Path, format: Format, wanted: &[&str]) -> Checked<(Header, Records)> {
    match format {
        Format::Text => Records::of_text(path, wanted),
        Format::Workbook => workbook::open(path, wanted),
    }
}

pub(crate) fn describe(path: &Path, format: Format) -> Checked<Description> {
    Ok(Description::Table { header: header(path, format)? })
}

pub(crate) fn header(path: &Path, format: Format) -> Checked<Vec<String>> {
    let (header, _) = open(path, format, &[])?;
    header.named().map(|(_, name)| check_decoded(name).map(Into::into)).collect()
}

/// A column of the schema, found in the file.
struct Feature {
    cells: Cells,
    place: usize,
}

pub(crate) struct Table {
    records: Records,
    record: StringRecord,
    header: Header,
    features: Vec<Feature>,
    label: Option<usize>,
    id: Option<usize>,
    /// For each column of the header, whether anything is read from it.
    is_used: Vec<bool>,
    numbers: Numbers,
    rows_read: u64,
    spares_bad_rows: bool,
    /// Whether the first column is neither a feature nor the label.
    may_name_rows: bool,
    /// The first row that is named like a summary.
    summary: Option<u64>,
}

impl Table {
    pub fn open(path: &Path, format: Format, request: Request<'_>) -> Checked<Self> {
        let label = match request.label.map(|label| label.column) {
            Some(None) => refuse!("a table needs the name of its label column"),
            column => column.flatten(),
        };
        let names = request.schema.columns().iter().map(|column| &*column.name);
        let wanted: Vec<_> = names.chain(label).chain(request.id).collect();
        let (header, records) = open(path, format, &wanted)?;
        let mut places = header.places(&wanted)?;
        // A server could name its columns after a patient's cells, and count the rows below them.
        if request.spares_bad_rows && header.is_among_rows {
            refuse!(
                "the model's columns are named among the rows; remove what is above the header"
            );
        }
        let id = request.id.and_then(|_| places.pop());
        let label = label.and_then(|_| places.pop());
        let columns = match request.schema {
            Schema::Table(columns) => places.into_iter().zip(columns.iter().cloned()).collect(),
            _ => in_file_order(&header, [label, id], request.schema.width())?,
        };
        let mut is_taken = vec![false; header.len()];
        for place in columns.iter().map(|(place, _)| *place).chain(label) {
            if std::mem::replace(&mut is_taken[place], true) {
                refuse!("the column {} is asked for twice", quoted(header.name(place)));
            }
        }
        let features: Vec<_> = columns
            .into_iter()
            .map(|(place, column)| Feature { cells: Cells::new(column), place })
            .collect();
        let mut numbers = Numbers::new(records.delimiter());
        for record in records.preview() {
            let numeric = features.iter().filter(|feature| feature.cells.are_numbers());
            if numbers.learn(numeric.filter_map(|feature| record.get(feature.place))) {
                break;
            }
        }
        let may_name_rows = !is_taken[0];
        id.into_iter().for_each(|place| is_taken[place] = true);
        Ok(Self {
            records,
            record: StringRecord::new(),
            header,
            features,
            label,
            id,
            is_used: is_taken,
            numbers,
            rows_read: 0,
            spares_bad_rows: request.spares_bad_rows,
            may_name_rows,
            summary: None,
        })
    }

    pub fn rows_read(&self) -> usize {
        self.rows_read as usize
    }

    /// Adds the next row, unless the table has ended.
    fn read_row(&mut self, classes: &mut Classes, batch: &mut Filling) -> Checked<bool> {
        let row = self.rows_read + 1;
        let more = self.records.next(&self.header, &self.is_used, &mut self.record);
        if !more.map_err(|problem| problem.at(format_args!("row {row}")))? {
            if self.summary == Some(self.rows_read) {
                refuse!("row {}: the last row is a total or a mean; remove it", self.rows_read);
            }
            return Ok(false);
        }
        let name = self.record[0].trim().trim_end_matches(':');
        if self.may_name_rows && SUMMARIES.iter().any(|word| name.eq_ignore_ascii_case(word)) {
            self.summary.get_or_insert(row);
        }
        let cell = |place| self.records.cell(&self.record, place);
        let locate = |problem: Problem, place| {
            problem.at(format_args!("row {row}, column {}", quoted(self.header.name(place))))
        };
        let start = batch.values.len();
        let pushed = self.features.iter().try_for_each(|feature| {
            cell(feature.place)
                .and_then(|cell| feature.cells.push(cell, &mut self.numbers, &mut batch.values))
                .map_err(|problem| locate(problem, feature.place))
        });
        match pushed {
            Err(Problem(message)) if self.spares_bad_rows => {
                let width: usize = self.features.iter().map(|it| it.cells.width()).sum();
                batch.values.truncate(start);
                batch.values.resize(start + width, f32::INFINITY);
                batch.refusals.push(Refusal { row: row as usize, message });
            }
            pushed => pushed?,
        }
        if let Some(place) = self.label {
            let class =
                cell(place).and_then(check_decoded).and_then(|label| classes.of_text(label));
            batch.labels.push(class.map_err(|problem| locate(problem, place))?);
        }
        if let Some(place) = self.id {
            let id = self.records.id(&self.record, place);
            batch.ids.push(id.map_err(|problem| locate(problem, place))?);
        }
        batch.names.push(RowName::Number(row));
        self.rows_read = row;
        Ok(true)
    }
}

/// For a schema without names: every column but those `apart`.
fn in_file_order(
    header: &Header,
    apart: [Option<usize>; 2],
    width: usize,
) -> Checked<Vec<(usize, Column)>> {
    let features = header.named().filter(|(place, _)| !apart.contains(&Some(*place)));
    let columns: Vec<_> = features.map(|(place, name)| (place, Column::number(name))).collect();
    if columns.len() != width {
        refuse!(
            "the model takes {width} values without names, so the table must have exactly that \
             many columns of values, not {}",
            columns.len()
        );
    }
    Ok(columns)
}

impl Source for Table {
    fn read(&mut self, rows: usize, classes: &mut Classes) -> Checked<Filling> {
        let mut batch = Filling::default();
        while batch.names.len() < rows && self.read_row(classes, &mut batch)? {}
        Ok(batch)
    }

    fn element(&self) -> Element {
        Element::Real
    }

    fn total_rows(&self) -> Option<u64> {
        None
    }
}
