//! `tacita join`

use std::path::PathBuf;

use super::conclusion::{self, Records, Shelf};
use super::train::read_test;
use crate::error::Result;
use crate::federated::{self, Examples, Input, SiteOptions};
use crate::output::{Guard, Output};

#[derive(clap::Args)]
pub struct Args {
    /// The job file, which the coordinator holds too
    job: PathBuf,
    /// This site's labelled rows to train on; may repeat
    #[arg(long, required = true)]
    data: Vec<PathBuf>,
    /// This site's labelled rows to test the final model on; may repeat
    #[arg(long, value_name = "DATA")]
    test: Vec<PathBuf>,
    /// This site's secret key; its ledger of jobs is kept beside it
    #[arg(long)]
    key: PathBuf,
    /// The coordinator's HOST:PORT
    #[arg(long, value_name = "ADDR")]
    server: String,
    /// auto, quic or tcp; auto tries QUIC, and then TCP, through any proxy in HTTPS_PROXY
    #[arg(long, default_value = "auto")]
    transport: crate::client::Transport,
    /// A folder for this job's progress and audit log; the same command resumes from it
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    /// Join without an epsilon, although an earlier job on these columns had another roster or
    /// other rows
    #[arg(long, visible_alias = "accept-roster")]
    accept_changes: bool,
    /// The most that all of this key's jobs may spend together. The ledger keeps it until another
    /// is given; inf lifts it
    #[arg(long, value_name = "EPSILON")]
    max_epsilon: Option<f64>,
    /// Where to write the final model [default: model.tacita in the state folder]
    #[arg(id = "new_model", short = 'o', long = "output", value_name = "MODEL")]
    output: Option<Output>,
    #[command(flatten)]
    records: Records,
    /// Check the files and show what the job would release, without connecting
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, mut guard: Guard) -> Result {
    let agreement = federated::read_job(&args.job)?;
    federated::require_built_in(agreement.job())?;
    let job = agreement.job();
    let Args { key, server, state, accept_changes, max_epsilon, transport, .. } = args;
    let usual = || job.makes_model().then(|| guard.claim(&state.join("model.tacita")));
    let file = args.output.map(Ok).or_else(usual).transpose()?;
    conclusion::check_output(job, file.is_some())?;
    let shelf = file.as_ref().map(Shelf::file);
    if !args.dry_run && args.records.conclude_earlier(&agreement, &state, shelf.as_ref())? {
        return Ok(());
    }
    let records = args.records.or_in(&state, &mut guard)?;
    let input = Input::rows(Examples::read(job, &args.data)?, read_test(job, &args.test)?);
    let options = SiteOptions {
        accept_changes,
        max_epsilon,
        transport,
        ..SiteOptions::new(key, server, state)
    };
    if args.dry_run {
        return federated::dry_run(&agreement, &options, input);
    }
    let outcome = federated::join(&agreement, &options, input)?;
    conclusion::print(
        &agreement,
        &outcome,
        "",
        &records.write(&agreement, &outcome, shelf.as_ref())?,
    )
}
