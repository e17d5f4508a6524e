//! `tacita bench`

mod aggregation;
mod circuit;
mod model;

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use tacita_measure::link::Link;
use tacita_measure::{Launcher, primitives};
use tacita_protocol::prediction::{Engine, Prefer};

use crate::{Error, Result, output};
pub(super) use model::first_rows;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("what")
        .required(true)
        .args(["data", "inputs", "primitives", "aggregation", "play"]),
    override_usage = "tacita bench MODEL --data DATA [OPTIONS]\n       \
                      tacita bench CIRCUIT --inputs HEX,HEX [OPTIONS]\n       \
                      tacita bench --primitives | --aggregation [OPTIONS]"
)]
pub struct Args {
    /// A model, or a circuit in Bristol Fashion
    #[arg(value_name = "MODEL|CIRCUIT", conflicts_with_all = ["primitives", "aggregation"])]
    file: Option<PathBuf>,
    /// Rows to query the model with
    #[arg(long, requires = "file")]
    data: Option<PathBuf>,
    /// Only these engines: auto, hybrid, boolean, lattice, ripple or prefix. The last two run a circuit
    /// by triples
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["primitives", "aggregation"])]
    engine: Vec<Engine>,
    /// Rows in each query; several sizes are each measured
    #[arg(long, value_name = "N", value_delimiter = ',', requires = "data", value_parser = clap::value_parser!(u16).range(1..))]
    batch: Vec<u16>,
    /// What the client chooses schedules for: time or bytes [default: time]
    #[arg(long, requires = "data")]
    prefer: Option<Prefer>,
    /// Leave out the checks on the client, as `serve --trust-clients` does
    #[arg(long, requires = "file")]
    trust_clients: bool,
    /// Leave the client to measure the link, rather than telling it
    #[arg(long, requires = "data")]
    probe: bool,
    /// Time only a connection's first query, and with --runs, that many more
    #[arg(long, requires = "data")]
    brief: bool,
    /// Take every figure, even of a query that takes seconds, or in a sweep
    #[arg(long, requires = "data", conflicts_with = "brief")]
    full: bool,
    /// Also write every run's time to this file
    #[arg(long, value_name = "FILE", requires = "data")]
    csv: Option<output::Output>,
    /// Only count the cost of a query that is expected to take longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 300.0)]
    most_seconds: f64,
    /// Also write the model's figures, with plots, as one HTML file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["inputs", "primitives", "aggregation"])]
    report: Option<output::Output>,
    /// The circuit's inputs, as hexadecimal numbers; @FILE reads one from a file
    #[arg(long, value_name = "HEX,HEX", value_delimiter = ',', num_args = 0..=1, requires = "file")]
    inputs: Option<Vec<String>>,
    /// Shape the packets: lan, wan, or RATE,RTT[,LOSS[,PACKET]], as in 100mbit,40ms,1%,1500. May be
    /// repeated, and loopback shapes nothing
    #[arg(long, conflicts_with_all = ["primitives", "aggregation"])]
    link: Vec<Shaping>,
    /// Runs for each figure [default: about a second's worth]
    #[arg(long, value_name = "N", conflicts_with_all = ["primitives", "aggregation"])]
    runs: Option<NonZeroUsize>,
    /// Time AES, garbling and oblivious transfer
    #[arg(long)]
    primitives: bool,
    /// Time federated rounds without their training
    #[arg(long)]
    aggregation: bool,
    /// How many sites take part in a round
    #[arg(long, value_name = "N", default_value_t = 4, conflicts_with_all = ["file", "primitives"])]
    sites: usize,
    /// How many parameters the model of a round has
    #[arg(long, value_name = "N", default_value_t = 118_000)]
    #[arg(conflicts_with_all = ["file", "primitives"])]
    parameters: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Be a party of a benchmark that another process runs
    #[arg(long, value_name = "ROLE", hide = true)]
    play: Option<String>,
}

/// A link, or plain loopback.
#[derive(Clone, Copy, Default)]
struct Shaping(Option<Link>);

impl std::str::FromStr for Shaping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        (text != "loopback").then(|| text.parse()).transpose().map(Self)
    }
}

pub fn run(args: Args) -> Result {
    match &args {
        Args { play: Some(role), .. } => tacita_measure::play(role).map_err(Error::failure),
        Args { file: Some(file), data: Some(data), .. } => model::run(file, data, &args),
        Args { file: Some(file), inputs: Some(inputs), .. } => circuit::run(file, inputs, &args),
        Args { aggregation: true, .. } => aggregation::run(args.sites, args.parameters, args.json),
        Args { primitives: true, .. } => run_primitives(args.json),
        _ => Err(Error::input("name the model or the circuit to measure")),
    }
}

fn launcher() -> Result<Launcher> {
    if let Some(program) = crate::cli::INTERPRETER.get().cloned() {
        return Ok(Launcher { program, arguments: &["-P", "-m", "tacita", "bench", "--play"] });
    }
    let program = env::current_exe().map_err(Error::failure)?;
    Ok(Launcher { program, arguments: &["bench", "--play"] })
}

fn print_json(figures: &impl Serialize) -> Result {
    output::print(serde_json::to_string(figures).map_err(Error::failure)?)
}

fn run_primitives(json: bool) -> Result {
    let launcher = launcher()?;
    let rates = primitives::rates(Duration::from_secs(1), || launcher.primitives_peer())
        .map_err(Error::failure)?;
    if json {
        return print_json(&rates);
    }
    output::print(format_args!("Millions a second, with the {} back end", rates.aes_backend))?;
    [
        ("AES blocks", rates.aes_blocks_per_second),
        ("ANDs garbled", rates.garble_ands_per_second),
        ("ANDs evaluated", rates.evaluate_ands_per_second),
        ("ANDs between two processes", rates.quic_ands_per_second),
        ("OTs between two processes", rates.ots_per_second),
        ("Silent OTs, likewise", rates.silent_ots_per_second),
        ("Checked triples, likewise", rates.triples_per_second),
    ]
    .iter()
    .try_for_each(|(name, rate)| output::print(format_args!("{name:28}{:8.1}", rate / 1e6)))
}
