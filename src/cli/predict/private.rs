//! Asking servers, so that all they can see follows from the card and the number of rows.
//!
//! The file is read before the first request, behind a [`Pace`]. Between requests only records of
//! fixed sizes move. No answer is looked at until every connection is closed.

use std::time::Duration;

use tacita_client::prediction::{Allowance, Pace, Replicas, Replies};

use super::input::{Input, Source, regroup};
use super::keeper::Keeper;
use super::printer::Printer;
use super::progress::Progress;
use super::spool::Spool;
use super::table::Format;
use super::{Args, note_trust, refusal_notice};
use crate::output::{Destination, note};
use crate::{Error, Result};

/// For opening a file, beyond reading its cells.
const OPENING: Duration = Duration::from_millis(1);
/// A row of more products takes long enough for its own progress to be worth working out.
const SLOW_PRODUCTS: usize = 1 << 24;

pub fn run(
    args: &Args,
    mut servers: Replicas,
    output: (Format, Destination),
    stats_file: Option<Destination>,
    mut keeper: Option<Keeper>,
) -> Result {
    if let Some(rows) = args.batch {
        servers.set_batch_rows(rows.get());
    }
    let card = servers.card().clone();
    let (mut printer, mut input) = (Printer::new(args, &card, output)?, Input::new(&card));

    let handle = servers.handle().clone();
    let traffic = move || handle.traffic();

    let pace = Pace::start();
    let read = Source::open(args, &card, servers.batch_rows()).and_then(|rows| input.read(rows));
    let progress =
        read.and_then(|()| Progress::start(refusal_notice(args, &input), input.rows, traffic));
    pace.finish(Allowance::reading(&card).plus(OPENING), input.rows);
    let progress = progress?;

    let rows = input.rows;
    let (codes, captions) = input.into_batches()?;
    let (mut replies, mut proofs) = (Spool::new(), Spool::new());
    let asked = printer.begin(rows).and_then(|()| {
        servers.check_budget(rows)?;
        servers.plan(rows);
        if card.plan.products() > SLOW_PRODUCTS {
            progress.follow_traffic(servers.row_bytes().unwrap_or(0));
        }
        let codes = regroup(codes, servers.batch_rows().min(rows) * card.plan.input.values());
        servers.ask_each(codes, |batch| {
            progress.add(batch.rows(&card));
            proofs.push(&batch.proofs())?;
            replies.push(bytemuck::cast_slice(batch.words()))
        })
    });
    let (troubles, stats) = (servers.troubles(), servers.stats().clone());
    let captions = regroup(captions, servers.batch_rows().min(rows));
    drop(servers);

    progress.finish();
    for ((words, proofs), captions) in
        replies.into_records()?.zip(proofs.into_records()?).zip(captions)
    {
        let replies = Replies::from_words(bytemuck::pod_collect_to_vec(&words?));
        let (captions, replies) = (captions?, replies.with_proofs(proofs?));
        keeper.iter_mut().try_for_each(|keeper| keeper.keep(&captions, &replies))?;
        printer.print(captions, &replies)?;
    }
    printer.check_opened().and(asked)?;
    note_trust(stats.trust);
    troubles.iter().for_each(|line| note(format_args!("note: {line}")));
    let finished = printer.finish();
    if let Some(mut file) = stats_file {
        serde_json::to_writer_pretty(&mut file, &stats).map_err(|it| Error::output(it.into()))?;
        file.finish()?;
    }
    keeper.map_or(Ok(()), Keeper::finish).and(finished)
}
