//! The `tacita` command line, as a function, so that any front end can offer it.

// Each command has a module, with its `Args` and a `run`.
mod arguments;
mod bar;
mod bench;
mod cells;
mod compile;
mod completions;
mod conclusion;
mod coordinate;
mod cost;
mod demo;
mod evaluate;
mod export;
mod figures;
mod init;
mod inspect;
mod join;
mod keygen;
mod log;
mod predict;
mod publish;
mod receipts;
mod serve;
mod shard;
mod signals;
mod train;
mod verify;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::output::{self, Guard};
use crate::{Error, Result};

const FAILURE: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Set if this process is Python, which is then also the way to start another like it.
static INTERPRETER: OnceLock<PathBuf> = OnceLock::new();

/// Private prediction and federated training over QUIC
#[derive(Parser)]
#[command(name = "tacita", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Runs a command line, whose first word is the program's name, and gives its exit status.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let matches = Cli::command().try_get_matches_from(arguments);
    match matches.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok((cli, matches)) => {
            let (_, arguments) = matches.subcommand().expect("a command is required");
            let outcome = arguments::guard(arguments).and_then(|guard| cli.command.run(guard));
            outcome.map_or_else(|error| report(&error), |()| 0)
        }
        Err(message) => {
            message.print().ok();
            if message.use_stderr() { BAD_INPUT } else { 0 }
        }
    }
}

/// Like [`run`], from the Python package.
pub fn run_in_python(interpreter: PathBuf, arguments: Vec<OsString>) -> u8 {
    INTERPRETER.get_or_init(|| interpreter);
    run(arguments)
}

/// Tells the user, and gives the exit status.
fn report(error: &Error) -> u8 {
    if !matches!(error, Error::OutputClosed) {
        output::note(format_args!("error: {error}"));
    }
    if matches!(error, Error::Input(_)) { BAD_INPUT } else { FAILURE }
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the whole product on bundled data, on this machine
    Demo,
    /// Make a key pair: NAME.key to keep, and NAME.pub to hand out
    Keygen(keygen::Args),
    /// Serve private predictions
    Serve(serve::Args),
    /// Get predictions from a server that never sees the rows
    Predict(predict::Args),
    /// Check the receipts of a server's answers
    Verify(verify::Args),
    /// Put a new version of a model where servers pick it up
    Publish(publish::Args),
    /// Split a WiSARD over several servers
    Shard(shard::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Turn an ONNX network into a model that can be served
    Compile(compile::Args),
    /// Show what a client gets to see of a model, and what a query costs
    Inspect(inspect::Args),
    /// Write a first job file, from a sample table and the parties' .pub files
    Init(init::Args),
    /// Train a job's model on this machine
    Train(train::Args),
    /// Run a federated job for the sites in its roster
    Coordinate(coordinate::Args),
    /// Take part in a federated job as a site
    Join(join::Args),
    /// Measure what privacy costs
    Bench(bench::Args),
    /// Measure models on labelled rows, in the clear
    Evaluate(evaluate::Args),
    /// Write a model in another format
    Export(export::Args),
}

impl Command {
    fn run(self, guard: Guard) -> Result {
        match self {
            Self::Demo => demo::run(),
            Self::Keygen(args) => keygen::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Predict(args) => predict::run(args),
            Self::Verify(args) => verify::run(args),
            Self::Publish(args) => publish::run(args, guard),
            Self::Shard(args) => shard::run(args, guard),
            Self::Completions(args) => completions::run(args),
            Self::Compile(args) => compile::run(args),
            Self::Inspect(args) => inspect::run(args),
            Self::Init(args) => init::run(args),
            Self::Train(args) => train::run(args),
            Self::Coordinate(args) => coordinate::run(args, guard),
            Self::Join(args) => join::run(args, guard),
            Self::Bench(args) => bench::run(args),
            Self::Evaluate(args) => evaluate::run(args),
            Self::Export(args) => export::run(args),
        }
    }
}
