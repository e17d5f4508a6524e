//! Both ends of a federated job, built-in or custom.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tacita::federated::{
    self, Agreement, CoordinatorOptions, Examples, Input, Job, Outcome, Schedule, SiteOptions,
    TestResult, earlier,
};
use tacita::output::Guard;
use tacita::{Error, Result};

use crate::arrays::{Numbers, parameter_bytes};
use crate::model::Model;
use crate::worker::{Caller, Worker, in_background};
use crate::{json, raise, trainer};

/// An [`Outcome`] as Python takes it: the model, the arrays' bytes, and the rest as JSON.
type Ending = (Option<Model>, Vec<Py<PyByteArray>>, String);
type Remainder = Box<dyn FnOnce(trainer::Hook) -> Result<Done> + Send>;
/// An outcome, with its job.
type Done = (Outcome, Schedule);

fn run_job(
    py: Python,
    cancel: &AtomicBool,
    job: impl FnOnce(Caller) -> Result<Done> + Send + 'static,
) -> PyResult<Ending> {
    let stop = || cancel.store(true, Ordering::Relaxed);
    Ok(ending(py, &Worker::start()?.run(py, Some(&stop), job)?))
}

fn ending(py: Python, (outcome, schedule): &Done) -> Ending {
    let bytes = outcome.arrays().map(|arrays| parameter_bytes(py, arrays)).unwrap_or_default();
    let metrics = outcome.report.test.as_ref().map(TestResult::metrics).unwrap_or_default();
    let model = outcome.model().map(|model| Model(model.clone().into()));
    (
        model,
        bytes,
        json(&(&outcome.report, metrics, outcome.results(schedule), outcome.to_html(schedule))),
    )
}

/// Where to save the arrays of an unfinished job, and what to tell the user then.
type Unfinished = (PathBuf, String);

/// What an earlier version has left in the state folder, if it wrote that.
#[pyfunction]
pub fn earlier_outcome(
    py: Python,
    job: PathBuf,
    state: PathBuf,
) -> PyResult<Option<(Ending, Option<Unfinished>)>> {
    let found = in_background(py, move || {
        let agreement = federated::read_job(&job)?;
        let job = agreement.job();
        let Some(remains) = earlier::remains(job, &state)? else { return Ok(None) };
        let unfinished = (!remains.is_final)
            .then(|| (state.join(earlier::ARRAYS_FILE), earlier::way_on(job, &state, &remains)));
        Ok(Some(((remains.outcome, Schedule::clone(&agreement)), unfinished)))
    })?;
    Ok(found.map(|(outcome, unfinished)| (ending(py, &outcome), unfinished)))
}

#[pyclass(frozen, module = "tacita._native")]
pub struct Coordinator {
    #[pyo3(get)]
    address: String,
    cancel: Arc<AtomicBool>,
    remainder: Mutex<Option<Remainder>>,
}

#[pymethods]
impl Coordinator {
    #[new]
    fn new(
        py: Python,
        job: PathBuf,
        place: (PathBuf, String, PathBuf, Option<u64>),
    ) -> PyResult<Self> {
        let (key, listen, state, patience) = place;
        let patience = patience.map_or(CoordinatorOptions::PATIENCE, Duration::from_secs);
        let options =
            CoordinatorOptions { listen, patience, ..CoordinatorOptions::new(key, state) };
        in_background(py, move || {
            let job = federated::read_job(&job)?;
            let listening = federated::listen(&job, &options)?;
            let page = Guard::default().claim(&federated::report_path(&options.state))?;
            let address = listening.address().to_string();
            let remainder: Remainder = Box::new(move |hook| {
                let keep = |outcome: &Outcome| page.write(outcome.to_html(&job).as_bytes());
                Ok((federated::coordinate_with_hook(listening, hook, keep)?, Schedule::clone(&job)))
            });
            Ok(Self { address, cancel: options.cancel, remainder: Mutex::new(Some(remainder)) })
        })
    }

    fn run(&self, py: Python, on_round: Option<Py<PyAny>>) -> PyResult<Ending> {
        let used = || raise(Error::input("this coordinator has been run or closed"));
        let remainder = self.take().ok_or_else(used)?;
        run_job(py, &self.cancel, |caller| remainder(trainer::hook(on_round, caller)))
    }

    fn close(&self, py: Python) {
        self.cancel.store(true, Ordering::Relaxed);
        py.detach(|| drop(self.take()));
    }
}

impl Coordinator {
    fn take(&self) -> Option<Remainder> {
        self.remainder.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

/// The key, the coordinator's address, the state folder, and what the ledger is told.
type Place = (PathBuf, String, PathBuf, bool, Option<f64>);

fn site_options((key, server, state, accept_changes, max_epsilon): Place) -> SiteOptions {
    SiteOptions { accept_changes, max_epsilon, ..SiteOptions::new(key, server, state) }
}

/// What Python needs to turn a frame into a job's rows and outcomes.
#[pyfunction]
pub fn describe_job(path: PathBuf) -> PyResult<String> {
    let job = Job::load(&path).map_err(raise)?;
    Ok(json(&(job.schema(), job.outcome_names().collect::<Vec<_>>(), &job.data.classes)))
}

enum Data {
    Files(Vec<PathBuf>),
    Memory(Numbers, Vec<f32>),
}

impl Data {
    /// From a list of paths, or from rows with the cells of their outcomes.
    fn copy(data: &Bound<PyAny>) -> PyResult<Self> {
        if let Ok(paths) = data.extract() {
            return Ok(Self::Files(paths));
        }
        let (rows, cells): (Bound<PyAny>, _) = data.extract()?;
        Ok(Self::Memory(Numbers::copy(&rows)?, cells))
    }

    fn read(self, job: &Job) -> Result<Examples> {
        Ok(match self {
            Self::Files(paths) => Examples::read(job, &paths)?,
            Self::Memory(rows, cells) => {
                Examples::with_outcomes(job, rows.into_rows(&job.schema())?, &cells)?
            }
        })
    }
}

/// Joins, and leaves the report in the state folder.
fn take_part(job: &Agreement, options: &SiteOptions, input: Input) -> Result<Done> {
    let outcome = federated::join(job, options, input)?;
    let page = Guard::default().claim(&federated::report_path(&options.state))?;
    page.write(outcome.to_html(job).as_bytes()).map(|()| (outcome, Schedule::clone(job)))
}

#[pyfunction]
pub fn train(
    py: Python,
    job: PathBuf,
    training: &Bound<PyAny>,
    test: Option<&Bound<PyAny>>,
) -> PyResult<Ending> {
    let (training, test) = (Data::copy(training)?, test.map(Data::copy).transpose()?);
    let done = in_background(py, move || {
        let schedule = federated::read_local_job(&job)?;
        let read = |data: Data| data.read(schedule.job());
        Ok((
            federated::train(&schedule, read(training)?, test.map(read).transpose()?, |_| ())?,
            schedule,
        ))
    })?;
    Ok(ending(py, &done))
}

#[pyfunction]
pub fn join(
    py: Python,
    job: PathBuf,
    place: Place,
    training: &Bound<PyAny>,
    test: Option<&Bound<PyAny>>,
) -> PyResult<Ending> {
    let (training, test) = (Data::copy(training)?, test.map(Data::copy).transpose()?);
    let options = site_options(place);
    run_job(py, &options.cancel.clone(), move |_| {
        let job = federated::read_job(&job)?;
        let read = |data: Data| data.read(job.job());
        take_part(&job, &options, Input::rows(read(training)?, test.map(read).transpose()?))
    })
}

#[pyfunction]
pub fn join_custom(py: Python, job: PathBuf, place: Place, trainer: Py<PyAny>) -> PyResult<Ending> {
    let options = site_options(place);
    run_job(py, &options.cancel.clone(), move |caller| {
        let job = federated::read_job(&job)?;
        take_part(&job, &options, trainer::input(job.job(), trainer, caller)?)
    })
}
