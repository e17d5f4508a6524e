//! Answers as CSV, the same whether they were computed in private or in the clear.

use std::iter;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tacita_client::prediction::{self, Prediction};
use tacita_data::inert::csv_cell;
use tacita_models::Card;

use super::{Args, input::Captions};
use crate::error::{Error, Result};
use crate::output::Destination;

pub struct Printer<'a> {
    card: &'a Card,
    /// Held back until there is an answer to go under it.
    header: Option<Vec<String>>,
    answer_columns: usize,
    prints_shares: bool,
    writer: csv::Writer<Destination>,
    progress: ProgressBar,
    rows: usize,
    unopened: usize,
}

impl<'a> Printer<'a> {
    pub fn new(args: &Args, card: &'a Card, rows: usize, destination: Destination) -> Self {
        let mut columns = card.columns();
        columns.extend(args.allow_partial.then(|| "share".into()));
        let captions = iter::once("row").chain(args.id.as_deref()).map(String::from);
        Self {
            card,
            answer_columns: columns.len(),
            header: Some(captions.chain(columns).collect()),
            prints_shares: args.allow_partial,
            progress: if destination.is_terminal() { ProgressBar::hidden() } else { bar(rows) },
            writer: csv::Writer::from_writer(destination),
            rows,
            unopened: 0,
        }
    }

    /// A row whose output did not open gets empty cells. Stopping would tell the server which.
    pub fn print(&mut self, captions: &Captions, rows: &[Option<Prediction>]) -> Result {
        if let Some(header) = self.header.take() {
            self.record(header)?;
        }
        for (place, (name, row)) in captions.names.iter().zip(rows).enumerate() {
            let mut cells = row.as_ref().map_or(Vec::new(), |row| self.cells(row));
            cells.resize(self.answer_columns, String::new());
            self.unopened += usize::from(row.is_none());
            let id = captions.ids.get(place).cloned();
            self.record(iter::once(name.to_string()).chain(id).chain(cells))?;
        }
        self.progress.inc(rows.len() as u64);
        self.writer.flush().map_err(Error::output)
    }

    fn cells(&self, Prediction { answers, share }: &Prediction) -> Vec<String> {
        let mut cells = self.card.cells(answers);
        // Four places keep any partial vote below 1.
        cells.extend(self.prints_shares.then(|| ((share * 1e4).round() / 1e4).to_string()));
        cells
    }

    fn record(&mut self, cells: impl IntoIterator<Item = String>) -> Result {
        let cells = cells.into_iter().map(|cell| csv_cell(&cell).into_owned());
        self.writer.write_record(cells).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(cause) => Error::output(cause),
            other => Error::failure(format!("cannot write the output: {other:?}")),
        })
    }

    pub fn finish(self) -> Result {
        if self.unopened > 0 {
            return Err(
                prediction::Error::Unopened { failed: self.unopened, rows: self.rows }.into()
            );
        }
        self.writer.into_inner().map_err(|error| Error::output(error.into_error()))?.finish()
    }
}

/// It is drawn only if standard error is a terminal.
fn bar(rows: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows, {eta} left");
    ProgressBar::new(rows as u64)
        .with_style(style.expect("a valid template"))
        .with_finish(ProgressFinish::AndClear)
}
