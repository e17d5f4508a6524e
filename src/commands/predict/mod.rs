//! `tacita predict`

mod input;
mod printer;

use std::{num::NonZeroUsize, path::PathBuf};

use tacita_client::prediction::{self, Options, Prediction, Replicas};
use tacita_models::{Model, integer};

use crate::{
    error::{Error, Result},
    keys,
    output::{Destination, Output, note},
    store::Place,
};
use input::Input;
use printer::Printer;

/// Rows between two writes of the output, when they are computed in the clear.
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
    /// Which model, if the server has several
    #[arg(long, value_name = "NAME", conflicts_with = "local")]
    model: Option<String>,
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
    /// Only the first N rows
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Rows that share their round trips [default: whatever is fastest]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// Copy this column to the output; it never leaves this machine
    #[arg(long, value_name = "COLUMN")]
    id: Option<String>,
    /// Write the time and bytes taken to this file, as JSON
    #[arg(long, value_name = "FILE", conflicts_with = "local")]
    stats: Option<Output>,
    /// Write to this file, which appears only once it is whole
    #[arg(short, long, value_name = "FILE")]
    output: Option<Output>,
}

pub fn run(args: Args) -> Result {
    let open = |file: &Option<Output>| file.as_ref().map(Destination::file).transpose();
    let (output, stats) = (open(&args.output)?.unwrap_or_default(), open(&args.stats)?);
    match (&args.local, &args.server_key, &args.key) {
        (Some(model), ..) => locally(&args, &Place::open(model)?.load(Model::from_bytes)?, output),
        (None, Some(server_key), Some(key)) => {
            let (server_keys, identity) =
                (keys::read_public(server_key)?, keys::read_identity(key)?);
            // A mistyped path should not have to wait for the server.
            args.data.metadata().map_err(|cause| Error::in_file(&args.data, cause))?;
            let options = Options {
                model: args.model.clone(),
                connections: args.connections.into(),
                allow_partial: args.allow_partial,
            };
            let servers = Replicas::connect(&args.server, server_keys, &identity, options)?;
            privately(&args, servers, output, stats)
        }
        _ => Err(Error::input("give either --local, or --server with --server-key and --key")),
    }
}

fn locally(args: &Args, model: &Model, output: Destination) -> Result {
    let card = model.card();
    let input = Input::check(args, card, LOCAL_BATCH)?;
    let mut printer = Printer::new(args, card, input.rows(), output);
    for batch in input.batches()? {
        let (captions, codes) = batch?;
        let rows = integer::evaluate(&card.plan, model.parameters(), &codes)
            .chunks_exact(card.plan.outputs())
            .map(|row| card.decode(row).map(|answers| Some(Prediction { answers, share: 1.0 })))
            .collect::<Result<Vec<_>, _>>();
        printer.print(&captions, &rows.map_err(Error::input)?)?;
    }
    printer.finish()
}

fn privately(
    args: &Args,
    mut servers: Replicas,
    output: Destination,
    stats: Option<Destination>,
) -> Result {
    if let Some(rows) = args.batch {
        servers.set_batch_rows(rows.get());
    }
    let card = servers.card().clone();
    let input = Input::check(args, &card, servers.batch_rows())?;
    servers.check_budget(input.rows())?;
    let mut printer = Printer::new(args, &card, input.rows(), output);
    servers.predict_each(input.batches()?, |captions, rows| printer.print(&captions, &rows))?;
    printer.finish()?;
    servers.troubles().iter().for_each(|line| note(format_args!("note: {line}")));
    let Some(mut file) = stats else { return Ok(()) };
    serde_json::to_writer_pretty(&mut file, servers.stats())
        .map_err(|it| Error::output(it.into()))?;
    file.finish()
}

impl From<prediction::Error> for Error {
    fn from(error: prediction::Error) -> Self {
        match error {
            prediction::Error::SeveralModels { .. } => {
                Self::input(format!("with --model, {error}"))
            }
            _ if error.is_bad_input() => Self::input(error),
            _ => Self::failure(error),
        }
    }
}
