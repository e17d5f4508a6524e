//! Answers as a table, the same whether they were computed in private or in the clear.

use std::iter;

use tacita_client::prediction::{self, Replies, Reply};
use tacita_data::escape::quoted;
use tacita_plan::Card;
use tacita_plan::card::EncodeError;

use super::array::Array;
use super::input::{Caption, Input};
use super::masks::Masks;
use super::table::{Cell, Format, Table};
use super::{Args, no_answer};
use crate::cli::bar::note_above;
use crate::cli::cells::{cells, columns};
use crate::output::Destination;
use crate::{Error, Result};

pub struct Printer<'a> {
    args: &'a Args,
    card: &'a Card,
    /// Held back until there is an answer to go under it.
    header: Option<Vec<String>>,
    answer_columns: usize,
    format: Format,
    sink: Sink,
    rows: usize,
    unopened: usize,
    refused: usize,
    out_of_range: usize,
}

enum Sink {
    Table(Table),
    Array(Array),
    Masks(Masks),
}

impl<'a> Printer<'a> {
    pub fn new(
        args: &'a Args,
        card: &'a Card,
        (format, destination): (Format, Destination),
    ) -> Result<Self> {
        let columns = columns(card, args.allow_partial);
        let captions = iter::once("row").chain(args.id.as_deref()).map(String::from);
        Ok(Self {
            args,
            card,
            answer_columns: columns.len(),
            header: Some(captions.chain(columns).collect()),
            format,
            sink: match format {
                Format::Text { delimiter } => Sink::Table(Table::text(delimiter, destination)),
                Format::Workbook => Sink::Table(Table::workbook(destination)),
                Format::Array => Sink::Array(Array::new(card, destination)),
                Format::Masks => Sink::Masks(Masks::new(
                    card,
                    args.output.as_ref().expect("it has told the format"),
                )?),
            },
            rows: 0,
            unopened: 0,
            refused: 0,
            out_of_range: 0,
        })
    }

    /// Call this first, with the number of rows to come.
    pub fn begin(&mut self, rows: usize) -> Result {
        match &mut self.sink {
            Sink::Array(array) => array.begin(rows)?,
            Sink::Masks(masks) => masks.begin(rows)?,
            Sink::Table(_) => {}
        }
        self.format.check_size(rows, self.header.as_ref().map_or(0, Vec::len))
    }

    /// A row that was refused, is out of range, or whose output did not open, gets empty cells.
    pub fn print(&mut self, captions: Vec<Caption>, replies: &Replies) -> Result {
        if let (Some(header), Sink::Table(table)) = (self.header.take(), &mut self.sink) {
            table.push(header.into_iter().map(Cell::text))?;
        }
        for (Caption { name, id, refusal }, row) in
            captions.into_iter().zip(replies.read(self.card))
        {
            self.rows += 1;
            self.unopened += usize::from(matches!(row, Reply::Unopened));
            self.refused += usize::from(refusal.is_some());
            if refusal.is_none() && matches!(row, Reply::OutOfRange) {
                self.tell_out_of_range(&name);
            }
            let row = row.prediction().filter(|_| refusal.is_none());
            let table = match &mut self.sink {
                Sink::Table(table) => table,
                Sink::Array(array) => {
                    array.push(row.as_ref().map(|row| &row.answers[..]))?;
                    continue;
                }
                Sink::Masks(masks) => {
                    masks.push(&name, row.as_ref().map(|row| &row.answers[..]))?;
                    continue;
                }
            };
            let mut answers =
                row.map_or(Vec::new(), |row| cells(self.card, &row, self.args.allow_partial));
            answers.resize(self.answer_columns, String::new());
            let numbers = iter::once(name).chain(answers);
            let mut cells = numbers.map(|text| Cell { is_number: is_plain_number(&text), text });
            let name = cells.next();
            table.push(name.into_iter().chain(id.map(Cell::text)).chain(cells))?;
        }
        Ok(())
    }

    /// Names the first few rows, of which the latest is called `name`.
    fn tell_out_of_range(&mut self, name: &str) {
        self.out_of_range += 1;
        if self.out_of_range <= Input::NAMED_REFUSALS {
            let why = EncodeError::Unusual { row: self.rows };
            let is_number = name == self.rows.to_string();
            let why = if is_number { why.to_string() } else { format!("{}: {why}", quoted(name)) };
            note_above(&no_answer(self.args, &why));
        }
    }

    /// Fails if a row that was printed did not open. That outweighs any other failure.
    pub fn check_opened(&self) -> Result {
        match self.unopened {
            0 => Ok(()),
            failed => Err(prediction::Error::Unopened { failed, rows: self.rows }.into()),
        }
    }

    /// The file is written even if some rows were refused.
    pub fn finish(self) -> Result {
        self.check_opened()?;
        match self.sink {
            Sink::Table(table) => table.finish()?,
            Sink::Array(array) => array.finish()?,
            Sink::Masks(_) => {}
        }
        match self.refused + self.out_of_range {
            0 => Ok(()),
            refused => Err(Error::input(format!(
                "{refused} of {} rows got no answer, and their cells are empty",
                self.rows
            ))),
        }
    }
}

/// Not a class such as `007` or `1e5`, which a spreadsheet would show otherwise.
fn is_plain_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let whole = digits.split('.').next().unwrap_or_default();
    digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        && (whole == "0" || !whole.starts_with('0') && whole.len() <= 15)
}
