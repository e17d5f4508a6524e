//! `tacita predict`

pub(super) mod array;
mod input;
mod keeper;
mod masks;
mod printer;
mod private;
mod progress;
mod spool;
pub(super) mod table;

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use input::{Input, Source};
use keeper::Keeper;
use printer::Printer;
use progress::Progress;
use table::Format;
use tacita_client::prediction::{
    self, CardHash, DEFAULT_MEMORY, Link, Options, Prefer, Replicas, Replies, Transport, Trust,
};
use tacita_data::escape::terminal;
use tacita_plan::{Card, Model, integer};

use super::receipts::Terms;
use crate::keys::PublicKey;
use crate::output::{Destination, Output, note, print};
use crate::store::Place;
use crate::{Error, Result, keys};

/// Rows that are worked on at a time, when they stay on this machine.
const LOCAL_BATCH: usize = 1024;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("where").required(true).args(["server", "local"]))]
pub struct Args {
    /// A table, an array, an image or a folder of images
    data: PathBuf,
    /// A server, as HOST:PORT; may be repeated, and a name may have several records
    #[arg(long, value_name = "ADDR", requires_all = ["server_key", "key"])]
    server: Vec<String>,
    /// A file with the server's public key, or with those of all replicas
    #[arg(long, value_name = "PUB", conflicts_with = "local")]
    server_key: Option<PathBuf>,
    /// Your secret key
    #[arg(long, conflicts_with = "local")]
    key: Option<PathBuf>,
    /// auto, quic or tcp; auto tries QUIC, and then TCP, through any proxy in HTTPS_PROXY
    #[arg(long, default_value = "auto", conflicts_with = "local")]
    transport: Transport,
    /// Which model, if the server has several
    #[arg(long, value_name = "NAME", conflicts_with = "local")]
    model: Option<String>,
    /// Accept only the card with this hash, as the model's owner has published it
    #[arg(long, value_name = "HASH")]
    card: Option<CardHash>,
    /// Connections to each address; behind a load balancer, they reach several replicas
    #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "local")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=64))]
    connections: u8,
    /// If shards of a WiSARD are down, take the vote of the rest, and add the column `share`
    #[arg(long)]
    allow_partial: bool,
    /// Compute in the clear with this model file, with no server
    #[arg(long, value_name = "MODEL")]
    local: Option<PathBuf>,
    /// Try the file against the model's card, name every row that it refuses, and ask nothing
    #[arg(long, conflicts_with_all = ["answers", "stats", "receipts"])]
    check: bool,
    /// The most memory that a server's model may take, for each connection
    #[arg(long, value_name = "MIB", default_value_t = (DEFAULT_MEMORY >> 20) as u32)]
    memory: u32,
    /// Only the first N rows
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Rows that share their round trips [default: whatever is fastest]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// Plan for this link, not the measured one: lan, wan, or RATE,RTT, as in 100mbit,40ms
    #[arg(long, value_name = "RATE,RTT", conflicts_with = "local")]
    link: Option<Link>,
    /// time, or bytes for a metered link
    #[arg(long, default_value = "time", conflicts_with = "local")]
    prefer: Prefer,
    /// Copy this column to the output; it never leaves this machine
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
    /// Write the time and bytes taken to this file, as JSON
    #[arg(long, value_name = "FILE", conflicts_with = "local")]
    stats: Option<Output>,
    /// Keep in this file a proof of each answer, for `tacita verify`
    #[arg(long, value_name = "FILE", conflicts_with = "local")]
    receipts: Option<Output>,
    /// Write to this csv, tsv, xlsx or npy file, which appears only once it is whole; or masks to a png file, or to a new FOLDER/
    #[arg(id = "answers", short = 'o', long = "output", value_name = "FILE")]
    output: Option<Output>,
}

pub fn run(args: Args) -> Result {
    let open = |file: &Option<Output>| file.as_ref().map(Destination::file).transpose();
    let format = Format::of(args.output.as_ref())?;
    let file = args.output.clone().filter(|_| format != Format::Masks);
    let output = (format, open(&file)?.unwrap_or_default());
    if matches!(format, Format::Array | Format::Masks) && (args.id.is_some() || args.allow_partial)
    {
        return Err(Error::input(
            "an array or an image has no place for an id or a share; write a csv file",
        ));
    }
    let (stats, receipts) = (open(&args.stats)?, open(&args.receipts)?);
    if let Some(model) = &args.local {
        let model = Place::open(model)?.load(Model::from_bytes)?;
        if let Some(other) = args.card.and_then(|pin| model.card().hash_unless(pin)) {
            return Err(Error::input(format!(
                "the card is not the pinned one: its hash is {other}"
            )));
        }
        return if args.check {
            check(&args, model.card())
        } else {
            locally(&args, &model, output)
        };
    }
    let (servers, own_key, server_keys) = connect(&args)?;
    if !args.check {
        let terms = || Terms::new(servers.card().clone(), own_key, server_keys, args.allow_partial);
        let keeper = receipts.map(|file| Keeper::new(terms(), file)).transpose()?;
        return private::run(&args, servers, output, stats, keeper);
    }
    // The servers are gone before the file is opened.
    let (card, trust) = (servers.card().clone(), servers.trust());
    drop(servers);
    note_trust(trust);
    check(&args, &card)
}

/// Also gives our key, and those that the servers may have.
fn connect(args: &Args) -> Result<(Replicas, PublicKey, Vec<PublicKey>)> {
    let (Some(server_key), Some(key)) = (&args.server_key, &args.key) else {
        return Err(Error::input("give either --local, or --server with --server-key and --key"));
    };
    let (server_keys, identity) = (keys::read_public(server_key)?, keys::read_identity(key)?);
    // A mistyped path should not have to wait for the server.
    args.data.metadata().map_err(|cause| Error::in_file(&args.data, cause))?;
    let options = Options {
        model: args.model.clone(),
        connections: args.connections.into(),
        allow_partial: args.allow_partial,
        memory: u64::from(args.memory) << 20,
        link: args.link,
        prefer: args.prefer,
        card: args.card,
        transport: args.transport,
        receipts: args.receipts.is_some(),
    };
    let servers = Replicas::connect(&args.server, server_keys.clone(), &identity, options);
    let servers = servers.map_err(|error| match error {
        prediction::Error::SeveralModels { .. } => Error::input(format!("with --model, {error}")),
        prediction::Error::TooLarge { .. } => {
            Error::failure(format!("{error}; --memory raises it"))
        }
        _ => error.into(),
    })?;
    Ok((servers, identity.public(), server_keys))
}

fn note_trust(trust: Trust) {
    if trust == Trust::Client {
        note(
            "note: the server trusts its clients to keep to the protocol; your rows are as private as ever",
        );
    }
}

fn check(args: &Args, card: &Card) -> Result {
    let (mut source, mut refused) = (Source::open(args, card, LOCAL_BATCH)?, 0);
    while let Some((captions, _)) = source.next()? {
        for refusal in captions.into_iter().filter_map(|caption| caption.refusal) {
            note(no_answer(args, &refusal));
            refused += 1;
        }
    }
    match refused {
        0 => print(format_args!("all {} rows fit the model", source.rows)),
        _ => Err(Error::input(format!("{refused} of {} rows would get no answer", source.rows))),
    }
}

fn locally(args: &Args, model: &Model, output: (Format, Destination)) -> Result {
    let card = model.card();
    let (mut printer, mut input) = (Printer::new(args, card, output)?, Input::new(card));
    input.read(Source::open(args, card, LOCAL_BATCH)?)?;
    printer.begin(input.rows)?;
    refusal_notice(args, &input).into_iter().for_each(note);
    let rows = input.rows;
    let (codes, captions) = input.into_batches()?;
    // Answers that reach the terminal show the progress themselves.
    let has_bar = args.output.is_some() || !std::io::stdout().is_terminal();
    let progress = has_bar.then(|| Progress::start(None, rows, || 0)).transpose()?;
    let printed = codes.zip(captions).try_for_each(|(codes, captions)| {
        let (outputs, captions) =
            (integer::evaluate(&card.plan, model.parameters(), &codes?), captions?);
        progress.iter().for_each(|progress| progress.add(captions.len()));
        printer.print(captions, &Replies::in_the_clear(card, &outputs))
    });
    progress.into_iter().for_each(Progress::finish);
    printed.and_then(|()| printer.finish())
}

fn no_answer(args: &Args, why: &str) -> String {
    format!("no answer: {}: {}", args.data.display(), terminal(why))
}

/// What the user is told before any row is used, if some are refused.
fn refusal_notice(args: &Args, input: &Input) -> Option<String> {
    let mut lines: Vec<_> = input.first_refusals.iter().map(|why| no_answer(args, why)).collect();
    if let more @ 1.. = input.refused - lines.len() {
        lines.push(format!("no answer for {more} more rows; --check names them all"));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}
