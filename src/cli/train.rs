//! `tacita train`

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressStyle};
use tacita_federation::wisard::Counts;

use super::conclusion::{self, Records, Shelf};
use crate::error::{Error, Result};
use crate::federated::{self, Examples, Job, Report};
use crate::output::{self, Output};

#[derive(clap::Args)]
pub struct Args {
    /// The job file
    job: PathBuf,
    /// Labelled rows to train on; may repeat
    #[arg(long, required = true, num_args = 1..)]
    data: Vec<PathBuf>,
    /// Labelled rows to test the final model on; may repeat
    #[arg(long, num_args = 1..)]
    test: Vec<PathBuf>,
    /// Keep a WiSARD's counts in this file, adding to those that it holds already
    #[arg(long, value_name = "FILE", conflicts_with_all = ["test", "report", "results"])]
    counts: Option<Output>,
    /// Where to write the model, unless the job makes none
    #[arg(id = "new_model", short = 'o', long = "output", value_name = "MODEL")]
    output: Option<Output>,
    #[command(flatten)]
    records: Records,
}

pub fn run(args: Args) -> Result {
    let schedule = federated::read_local_job(&args.job)?;
    conclusion::check_output(schedule.job(), args.output.is_some())?;
    let (job, training) = (schedule.job(), Examples::read(schedule.job(), &args.data)?);
    if let Some(counts) = &args.counts {
        let output = args.output.ok_or_else(|| Error::input("only a WiSARD has counts"))?;
        return add_to_counts(job, &training, counts, &output);
    }
    let (rows, test) = (training.rows.len(), read_test(job, &args.test)?);
    let style = ProgressStyle::with_template("round {pos}/{len} {bar:30} {msg}");
    let bar = ProgressBar::new(schedule.rounds().into()).with_style(style.expect("a template"));
    let outcome = federated::train(&schedule, training, test, |report| show(report, &bar));
    bar.finish_and_clear();
    let outcome = outcome?;
    let written =
        args.records.write(&schedule, &outcome, args.output.as_ref().map(Shelf::file).as_ref())?;
    let verb = if job.makes_model() { "trained on" } else { "described" };
    conclusion::print(&schedule, &outcome, &format!("{verb} {rows} rows"), &written)
}

pub(super) fn read_test(job: &Job, paths: &[PathBuf]) -> Result<Option<Examples>> {
    Ok((!paths.is_empty()).then(|| Examples::read(job, paths)).transpose()?)
}

fn add_to_counts(job: &Job, examples: &Examples, file: &Output, output: &Output) -> Result {
    federated::screen(job, examples)?;
    let path = file.path();
    let earlier = Counts::load(path).map_err(|cause| Error::in_file(path, cause))?;
    let (model, counts) = Counts::train(job, examples, earlier)?;
    // The counts go last, so that repeating a run that failed adds its rows only once.
    output.write(&model.to_bytes())?;
    file.write(&counts.to_bytes())?;
    let (added, all) = (examples.rows.len(), counts.rows());
    output::print(format_args!("trained on {all} rows, {added} of them new; wrote {output}"))
}

fn show(report: &Report, bar: &ProgressBar) {
    if let Some(round) = report.rounds.last() {
        bar.set_position(round.round.into());
        bar.set_message(round.loss.map_or(String::new(), |loss| format!("loss {loss:.3}")));
    }
}
