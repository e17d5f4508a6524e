//! What `train`, `coordinate` and `join` write and print when a job is done.

use std::fmt::Display;
use std::path::Path;

use crate::error::{Error, Result};
use crate::federated::{self, Job, Outcome, Report, Schedule, earlier};
use crate::output::{self, Guard, Output};

/// The files beside the model.
#[derive(clap::Args)]
pub struct Records {
    /// Where to write the report [default: report.html in any state folder]
    #[arg(long, value_name = "FILE.html")]
    report: Option<Output>,
    /// Where to write the report's numbers
    #[arg(long, value_name = "FILE.json")]
    results: Option<Output>,
}

/// Where a model goes, and how it gets there.
pub struct Shelf<'a> {
    name: String,
    put: Box<Put<'a>>,
}

type Put<'a> = dyn Fn(&[u8]) -> Result + 'a;

impl<'a> Shelf<'a> {
    pub fn new(name: impl Display, put: impl Fn(&[u8]) -> Result + 'a) -> Self {
        Self { name: name.to_string(), put: Box::new(put) }
    }

    pub fn file(file: &'a Output) -> Self {
        Self::new(file, |model| file.write(model))
    }
}

/// Refuses a job that makes a model without a place for it, and the reverse.
pub fn check_output(job: &Job, is_given: bool) -> Result {
    match (job.makes_model(), is_given) {
        (true, false) => {
            Err(Error::input("this job makes a model: say where to write it with -o MODEL"))
        }
        (false, true) => Err(Error::input(
            "this job makes no model, so it takes no -o; see --results and --report",
        )),
        _ => Ok(()),
    }
}

impl Records {
    /// Puts the report in the state folder, unless it has another place.
    pub fn or_in(self, state: &Path, guard: &mut Guard) -> Result<Self> {
        let report = self.report.map_or_else(|| guard.claim(&federated::report_path(state)), Ok)?;
        Ok(Self { report: Some(report), ..self })
    }

    /// Writes the model first, and gives the names of all that it wrote.
    pub fn write(
        &self,
        schedule: &Schedule,
        outcome: &Outcome,
        shelf: Option<&Shelf>,
    ) -> Result<Vec<String>> {
        let mut written = Vec::new();
        if let Some((model, shelf)) = outcome.model().zip(shelf) {
            (shelf.put)(&model.to_bytes())?;
            written.push(shelf.name.clone());
        }
        if let Some(file) = &self.report {
            file.write(outcome.to_html(schedule).as_bytes())?;
            written.push(file.to_string());
        }
        if let Some(file) = &self.results {
            let results = serde_json::Value::from(outcome.results(schedule));
            file.write(format!("{results:#}\n").as_bytes())?;
            written.push(file.to_string());
        }
        Ok(written)
    }

    /// Concludes a job that an earlier version finished. False if there is no such job.
    pub fn conclude_earlier(
        &self,
        schedule: &Schedule,
        state: &Path,
        shelf: Option<&Shelf>,
    ) -> Result<bool> {
        let Some(earlier::Remains { outcome, .. }) = earlier::remains(schedule.job(), state)?
        else {
            return Ok(false);
        };
        print(schedule, &outcome, "", &self.write(schedule, &outcome, shelf)?).map(|()| true)
    }
}

/// What was `written`, after the `opening`; then the rounds that were lost, and the main results.
pub fn print(schedule: &Schedule, outcome: &Outcome, opening: &str, written: &[String]) -> Result {
    let wrote = match written {
        [] => None,
        [only] => Some(format!("wrote {only}")),
        [others @ .., last] => Some(format!("wrote {} and {last}", others.join(", "))),
    };
    let parts = [opening].into_iter().chain(wrote.as_deref()).filter(|part| !part.is_empty());
    output::print(parts.collect::<Vec<_>>().join("; "))?;
    for round in &outcome.shared().rounds {
        if let Some(reason) = &round.rolled_back {
            output::note(format_args!("round {} was rolled back: {reason}", round.round));
        }
    }
    let Report { test, releases, .. } = outcome.shared();
    if schedule.sites() > 1
        && schedule.job().makes_model()
        && test.is_none()
        && !releases.is_empty()
    {
        output::note("there is no joint test, which takes enough test rows at every site");
    }
    outcome.lines(schedule).into_iter().try_for_each(output::print)
}
