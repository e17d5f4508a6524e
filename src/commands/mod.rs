//! One module per command, each with its `Args` and a `run`.

mod bench;
mod compile;
mod completions;
mod coordinate;
mod demo;
mod evaluate;
mod export;
mod inspect;
mod join;
mod keygen;
mod predict;
mod publish;
mod serve;
mod shard;
mod train;

use crate::error::Result;
use crate::output::Guard;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the whole product on bundled data, on this machine
    Demo,
    /// Make a key pair: NAME.key to keep, and NAME.pub to hand out
    Keygen(keygen::Args),
    /// Serve private predictions
    Serve(serve::Args),
    /// Get predictions from a server that never sees the rows
    Predict(predict::Args),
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
    pub fn run(self, guard: Guard) -> Result {
        match self {
            Self::Demo => demo::run(),
            Self::Keygen(args) => keygen::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Predict(args) => predict::run(args),
            Self::Publish(args) => publish::run(args, guard),
            Self::Shard(args) => shard::run(args, guard),
            Self::Completions(args) => completions::run(args),
            Self::Compile(args) => compile::run(args),
            Self::Inspect(args) => inspect::run(args),
            Self::Train(args) => train::run(args),
            Self::Coordinate(args) => coordinate::run(args, guard),
            Self::Join(args) => join::run(args, guard),
            Self::Bench(args) => bench::run(args),
            Self::Evaluate(args) => evaluate::run(args),
            Self::Export(args) => export::run(args),
        }
    }
}
