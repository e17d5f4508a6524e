//! `tacita coordinate`

use std::path::PathBuf;
use std::time::Duration;

use super::arguments::Unclaimed;
use super::train::{conclude_earlier, print_report, write_model};
use crate::error::Result;
use crate::federated::{self, CoordinatorOptions};
use crate::output::{self, Guard, Output};
use crate::store::Outlet;

#[derive(clap::Args)]
pub struct Args {
    /// The job file, which every site holds too
    job: PathBuf,
    /// The coordinator's secret key
    #[arg(long)]
    key: PathBuf,
    /// The UDP address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = CoordinatorOptions::ADDRESS)]
    listen: String,
    /// A folder for this job's progress; the same command resumes from it
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
    /// With min_sites: how long a round that has enough sites waits for one that is still working
    #[arg(long, value_name = "SECONDS", default_value_t = CoordinatorOptions::PATIENCE.as_secs())]
    patience: u64,
    /// Where to publish the model: a path, or s3://BUCKET/KEY
    #[arg(short, long, value_name = "MODEL")]
    output: Unclaimed,
    /// Where to write the report [default: report.html in the state folder]
    #[arg(long, value_name = "FILE.html")]
    report: Option<Output>,
}

pub fn run(args: Args, mut guard: Guard) -> Result {
    let agreement = federated::read_job(&args.job)?;
    federated::require_built_in(agreement.job())?;
    let (job, place) = (agreement.job(), Outlet::claim(&args.output.0, &mut guard)?);
    if conclude_earlier(job, &args.state, &place, |model| place.publish(model))? {
        return Ok(());
    }
    let (listen, patience) = (args.listen, Duration::from_secs(args.patience));
    let options =
        CoordinatorOptions { listen, patience, ..CoordinatorOptions::new(args.key, args.state) };
    let listening = federated::listen(&agreement, &options)?;
    let page = args.report.map_or_else(|| guard.claim(&options.report_path()), Ok)?;
    output::print(format_args!("listening on {}", listening.address()))?;

    let outcome = federated::coordinate(listening, |outcome| {
        write_model(outcome, |model| place.publish(model))?;
        page.write(outcome.report.to_html(&agreement).as_bytes())
    })?;
    output::print(format_args!("wrote {place} and {page}"))?;
    if outcome.report.test.is_none() {
        output::note("there is no joint test, which takes enough test rows at every site");
    }
    print_report(job, &outcome.report, " over all sites")
}
