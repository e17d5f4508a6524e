//! Both ends of a federated job, built-in or custom.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tacita::federated::custom::{self, Evaluation, Fitted, Parameters};
use tacita::federated::{
    self, CoordinatorOptions, Examples, Input, Job, Outcome, SiteOptions, TestResult, earlier,
};
use tacita::output::Guard;
use tacita::parts::federation;
use tacita::{Error, Result};

use crate::arrays::{Numbers, Shaped, copy_arrays, parameter_bytes};
use crate::model::Model;
use crate::worker::{Caller, Worker, in_background};
use crate::{json, raise};

/// An [`Outcome`] as Python takes it: the model, the arrays' bytes, and the rest as JSON.
type Ending = (Option<Model>, Vec<Py<PyByteArray>>, String);
type Remainder = Box<dyn FnOnce() -> Result<Outcome> + Send>;

fn run_job(
    py: Python,
    cancel: &AtomicBool,
    job: impl FnOnce(Caller) -> Result<Outcome> + Send + 'static,
) -> PyResult<Ending> {
    let stop = || cancel.store(true, Ordering::Relaxed);
    Ok(ending(py, &Worker::start()?.run(py, Some(&stop), job)?))
}

fn ending(py: Python, outcome: &Outcome) -> Ending {
    let bytes = outcome.arrays().map(|arrays| parameter_bytes(py, arrays)).unwrap_or_default();
    let metrics = outcome.report.test.as_ref().map(TestResult::metrics).unwrap_or_default();
    let model = outcome.model().map(|model| Model(model.clone().into()));
    (model, bytes, json(&(&outcome.report, metrics)))
}

/// Where to save the arrays of an unfinished job, and what to tell the user then.
type Unfinished = (PathBuf, String);

/// What an earlier version has left in the state folder, if it wrote that.
#[pyfunction]
pub fn earlier_outcome(
    py: Python,
    job: PathBuf,
    state: PathBuf,
    arrays: Option<Vec<Shaped>>,
) -> PyResult<Option<(Ending, Option<Unfinished>)>> {
    let arrays = arrays.map(copy_arrays).transpose()?;
    let found = in_background(py, move || {
        let agreement = federated::read_job(&job, arrays.as_deref().map(Parameters::new))?;
        let job = agreement.job();
        let Some(remains) = earlier::remains(job, &state)? else { return Ok(None) };
        let unfinished = (!remains.is_final)
            .then(|| (state.join(earlier::ARRAYS_FILE), earlier::way_on(job, &state, &remains)));
        Ok(Some((remains.outcome, unfinished)))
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
        initial: Option<Vec<Shaped>>,
    ) -> PyResult<Self> {
        let ((key, listen, state, patience), initial) =
            (place, initial.map(copy_arrays).transpose()?);
        let patience = patience.map_or(CoordinatorOptions::PATIENCE, Duration::from_secs);
        let options =
            CoordinatorOptions { listen, patience, ..CoordinatorOptions::new(key, state) };
        in_background(py, move || {
            let job = federated::read_job(&job, initial.as_deref().map(Parameters::new))?;
            let listening = federated::listen(&job, &options)?;
            let page = initial.is_none().then(|| Guard::default().claim(&options.report_path()));
            let (page, address) = (page.transpose()?, listening.address().to_string());
            let keep = move |outcome: &Outcome| {
                page.map_or(Ok(()), |page| page.write(outcome.report.to_html(&job).as_bytes()))
            };
            let remainder: Remainder = Box::new(|| federated::coordinate(listening, keep));
            Ok(Self { address, cancel: options.cancel, remainder: Mutex::new(Some(remainder)) })
        })
    }

    fn run(&self, py: Python) -> PyResult<Ending> {
        let used = || raise(Error::input("this coordinator has been run or closed"));
        let remainder = self.take().ok_or_else(used)?;
        run_job(py, &self.cancel, |_| remainder())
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
        let job = federated::read_job(&job, None)?;
        let read = |data: Data| data.read(job.job());
        federated::join(&job, &options, Input::rows(read(training)?, test.map(read).transpose()?))
    })
}

#[pyfunction]
pub fn join_custom(
    py: Python,
    job: PathBuf,
    place: Place,
    arrays: Vec<Shaped>,
    trainer: Py<PyAny>,
) -> PyResult<Ending> {
    let (arrays, options) = (Parameters::new(&copy_arrays(arrays)?), site_options(place));
    run_job(py, &options.cancel.clone(), move |caller| {
        let job = federated::read_job(&job, Some(arrays))?;
        let trainer = Trainer { object: trainer.into(), caller };
        federated::join(&job, &options, Input::Trainer(Box::new(trainer)))
    })
}

/// A `tacita._trainer.Adapter`, whose methods run on the thread that called `join`.
struct Trainer {
    object: Arc<Py<PyAny>>,
    caller: Caller,
}

impl Trainer {
    fn call<T: Send + 'static>(
        &self,
        method: &'static str,
        (parameters, round): (&Parameters, u32),
        take: fn(Bound<PyAny>) -> PyResult<T>,
    ) -> federation::Result<T> {
        let (object, parameters) = (self.object.clone(), parameters.clone());
        let result = self.caller.ask(move |py| {
            take(object.bind(py).call_method1(method, (parameter_bytes(py, &parameters), round))?)
        });
        result.ok_or_else(|| federation::Error::Training(format!("{method} did not return")))
    }
}

impl custom::Trainer for Trainer {
    fn fit(&mut self, parameters: &Parameters, round: u32) -> federation::Result<Fitted> {
        self.call("fit", (parameters, round), |result| {
            let (arrays, rows) = result.extract()?;
            Ok(Fitted { arrays: copy_arrays(arrays)?, rows })
        })
    }

    fn evaluate(&mut self, parameters: &Parameters, round: u32) -> federation::Result<Evaluation> {
        self.call("evaluate", (parameters, round), |result| {
            let (metrics, rows) = result.extract()?;
            Ok(Evaluation { metrics, rows })
        })
    }
}
