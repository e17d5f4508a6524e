//! `tacita coordinate`

use std::path::PathBuf;
use std::time::Duration;

use super::arguments::Unclaimed;
use super::conclusion::{self, Records, Shelf};
use crate::error::Result;
use crate::federated::{self, CoordinatorOptions};
use crate::output::{self, Guard};
use crate::store::Outlet;

#[derive(clap::Args)]
pub struct Args {
    /// The job file, which every site holds too
    job: PathBuf,
    /// The coordinator's secret key
    #[arg(long)]
    key: PathBuf,
    /// The address, for UDP and TCP; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = CoordinatorOptions::ADDRESS)]
    listen: String,
    /// A folder for this job's progress; the same command resumes from it
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    /// With min_sites: how long a round that has enough sites waits for one that is still working
    #[arg(long, value_name = "SECONDS", default_value_t = CoordinatorOptions::PATIENCE.as_secs())]
    patience: u64,
    /// Where to publish the model, unless the job makes none: a path, or s3://BUCKET/KEY
    #[arg(short, long, value_name = "MODEL")]
    output: Option<Unclaimed>,
    #[command(flatten)]
    records: Records,
}

pub fn run(args: Args, mut guard: Guard) -> Result {
    let agreement = federated::read_job(&args.job)?;
    federated::require_built_in(agreement.job())?;
    conclusion::check_output(agreement.job(), args.output.is_some())?;
    let place = args.output.map(|place| Outlet::claim(&place.0, &mut guard)).transpose()?;
    let shelf = place.as_ref().map(|place| Shelf::new(place, |model| place.publish(model)));
    if args.records.conclude_earlier(&agreement, &args.state, shelf.as_ref())? {
        return Ok(());
    }
    let (listen, patience) = (args.listen, Duration::from_secs(args.patience));
    let options =
        CoordinatorOptions { listen, patience, ..CoordinatorOptions::new(args.key, args.state) };
    let listening = federated::listen(&agreement, &options)?;
    let records = args.records.or_in(&options.state, &mut guard)?;
    output::print(format_args!("listening on {}", listening.address()))?;

    let mut written = Vec::new();
    let outcome = federated::coordinate(listening, |outcome| {
        records.write(&agreement, outcome, shelf.as_ref()).map(|names| written = names)
    })?;
    conclusion::print(&agreement, &outcome, "", &written)
}
