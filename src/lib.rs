//! The `tacita` command line, as a function, so that any front end can offer it.

mod commands;
pub mod compile;
pub mod error;
pub mod federated;
pub mod keys;
mod log;
pub mod output;
pub mod serving;
mod signals;
mod store;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

/// Set if this process is Python, which is then also the way to start another like it.
static INTERPRETER: OnceLock<PathBuf> = OnceLock::new();

/// Private prediction and federated training over QUIC
#[derive(Parser)]
#[command(name = "tacita", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

/// Runs a command line, whose first word is the program's name, and gives its exit status.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let matches = Cli::command().try_get_matches_from(arguments);
    match matches.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok((cli, matches)) => {
            run_guarded(cli, &matches).map_or_else(|error| error.report(), |()| 0)
        }
        Err(message) => {
            message.print().ok();
            if message.use_stderr() { error::BAD_INPUT } else { 0 }
        }
    }
}

fn run_guarded(cli: Cli, matches: &ArgMatches) -> error::Result {
    let (_, arguments) = matches.subcommand().expect("a command is required");
    cli.command.run(output::Guard::of(arguments)?)
}

/// Like [`run`], from the Python package.
pub fn run_in_python(interpreter: PathBuf, arguments: Vec<OsString>) -> u8 {
    INTERPRETER.get_or_init(|| interpreter);
    run(arguments)
}
