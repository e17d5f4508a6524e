//! Asking servers, so that all they can see follows from the card and the number of rows.
//!
//! The file is read before the first request, behind a [`Pace`]. Between requests only records of
//! fixed sizes move. No answer is looked at until every connection is closed.

use std::{thread, time::Duration};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tacita_client::prediction::{Allowance, Pace, Replicas, Replies};

use super::{
    Args,
    input::{Input, Source},
    printer::Printer,
    refusal_notice,
    spool::Spool,
    table::Format,
};
use crate::{
    error::{Error, Result},
    output::{Destination, note},
};

const READING: Allowance = Allowance {
    fixed: Duration::from_millis(2),
    per_row: Duration::from_micros(5),
    per_number: Duration::from_nanos(150),
};

pub fn run(
    args: &Args,
    mut servers: Replicas,
    output: (Format, Destination),
    stats_file: Option<Destination>,
) -> Result {
    if let Some(rows) = args.batch {
        servers.set_batch_rows(rows.get());
    }
    let card = servers.card().clone();
    let (mut printer, mut input) = (Printer::new(args, &card, output), Input::new(&card));

    let pace = Pace::start();
    let read = Source::open(args, &card, servers.batch_rows()).and_then(|rows| input.read(rows));
    // Standard error may be slow, or never read.
    let refusals = refusal_notice(args, &input).filter(|_| read.is_ok());
    let telling = thread::Builder::new().spawn(move || refusals.into_iter().for_each(note));
    pace.finish(READING.of(input.rows, card.schema.width()));
    let telling = read.and(telling.map_err(Error::failure))?;

    let rows = input.rows;
    let (codes, captions) = input.into_batches()?;
    let mut replies = Spool::new();
    let asked = printer.check_size(rows).and_then(|()| {
        servers.check_budget(rows)?;
        let progress = bar(rows);
        servers.ask_each(codes, |batch| {
            progress.inc(batch.rows(&card) as u64);
            replies.push(bytemuck::cast_slice(batch.words()))
        })
    });
    let (troubles, stats) = (servers.troubles(), servers.stats().clone());
    drop(servers);

    telling.join().ok();
    for (words, captions) in replies.into_records()?.zip(captions) {
        printer.print(captions?, &Replies::from_words(bytemuck::pod_collect_to_vec(&words?)))?;
    }
    printer.check_opened().and(asked)?;
    troubles.iter().for_each(|line| note(format_args!("note: {line}")));
    let finished = printer.finish();
    if let Some(mut file) = stats_file {
        serde_json::to_writer_pretty(&mut file, &stats).map_err(|it| Error::output(it.into()))?;
        file.finish()?;
    }
    finished
}

/// It is drawn only if standard error is a terminal.
fn bar(rows: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows, {eta} left");
    ProgressBar::new(rows as u64)
        .with_style(style.expect("a valid template"))
        .with_finish(ProgressFinish::AndClear)
}
