//! The Python code that a job calls: a site's trainer, and the coordinator's hook.
//!
//! Both run on the thread that waits for the job.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tacita::federated::custom::{
    ClippedSum, Evaluation, Fitted, Parameters, PrivateTrainer, Trainer,
};
use tacita::federated::{self, Input, Job, Round};
use tacita::parts::federation::{Error, Result};

use crate::arrays::{copy_arrays, parameter_bytes};
use crate::worker::{Caller, in_background};
use crate::{json, raise};

/// What Python needs to know of a custom job's arrays and trainers. Any other job has no arrays.
#[pyfunction]
pub fn describe_custom_job(py: Python, path: PathBuf) -> PyResult<String> {
    in_background(py, move || {
        let agreement = federated::read_job(&path)?;
        let (job, first) = (agreement.job(), agreement.job().first_arrays());
        let shapes = first.arrays.forms().iter().map(|form| &form.shape);
        let arrays: Vec<_> = first.labels.iter().zip(shapes).collect();
        Ok(json(&(arrays, &job.config, job.epsilon().is_some())))
    })
}

pub type Hook = Box<dyn FnMut(&Round, Option<&Parameters>)>;

/// If `on_round` raises, the caller stops the job.
pub fn hook(on_round: Option<Py<PyAny>>, caller: Caller) -> Hook {
    let on_round = on_round.map(Arc::new);
    Box::new(move |round, arrays| {
        let Some(on_round) = on_round.clone() else { return };
        let (round, arrays) = (json(round), arrays.cloned().unwrap_or_default());
        caller.ask(move |py| on_round.call1(py, (round, parameter_bytes(py, &arrays))).map(drop));
    })
}

/// `object` is a `tacita._trainer.Adapter`.
pub fn input(job: &Job, object: Py<PyAny>, caller: Caller) -> Result<Input> {
    let adapter = Adapter { object: object.into(), caller };
    if job.epsilon().is_none() {
        return Ok(Input::Trainer(Box::new(adapter)));
    }
    let rows = adapter.call("len", &Parameters::default(), |object, _| object.len())?;
    Ok(Input::PrivateTrainer(Box::new(Private { adapter, rows })))
}

struct Adapter {
    object: Arc<Py<PyAny>>,
    caller: Caller,
}

struct Private {
    adapter: Adapter,
    rows: usize,
}

impl Adapter {
    fn call<T: Send + 'static>(
        &self,
        method: &str,
        parameters: &Parameters,
        call: impl FnOnce(&Bound<PyAny>, Vec<Py<PyByteArray>>) -> PyResult<T> + Send + 'static,
    ) -> Result<T> {
        let (object, parameters) = (self.object.clone(), parameters.clone());
        let result =
            self.caller.ask(move |py| call(object.bind(py), parameter_bytes(py, &parameters)));
        result.ok_or_else(|| Error::Training(format!("{method} did not return")))
    }
}

impl Trainer for Adapter {
    fn fit(&mut self, parameters: &Parameters, round: u32) -> Result<Fitted> {
        self.call("fit", parameters, move |object, contents| {
            let (arrays, rows, metrics) =
                object.call_method1("fit", (contents, round))?.extract()?;
            Ok(Fitted { arrays: copy_arrays(arrays)?, rows, metrics })
        })
    }

    fn evaluate(&mut self, parameters: &Parameters, round: u32) -> Result<Evaluation> {
        self.call("evaluate", parameters, move |object, contents| {
            let (metrics, rows) = object.call_method1("evaluate", (contents, round))?.extract()?;
            Ok(Evaluation { metrics, rows })
        })
    }
}

impl PrivateTrainer for Private {
    fn rows(&self) -> usize {
        self.rows
    }

    fn gradients(
        &mut self,
        parameters: &Parameters,
        round: u32,
        rows: &[usize],
        mut sum: ClippedSum,
    ) -> Result<ClippedSum> {
        let rows = rows.to_vec();
        self.adapter.call("gradients", parameters, move |object, contents| {
            for batch in object.call_method1("gradients", (contents, round, rows))?.try_iter()? {
                add_batch(&batch?, &mut sum)?;
            }
            Ok(sum)
        })
    }

    fn evaluate(&mut self, parameters: &Parameters, round: u32) -> Result<Evaluation> {
        self.adapter.evaluate(parameters, round)
    }
}

/// A batch is its number of rows, and for each array a block of floats with that many rows.
fn add_batch(batch: &Bound<PyAny>, sum: &mut ClippedSum) -> PyResult<()> {
    let (rows, buffers): (usize, Vec<PyBuffer<f32>>) = batch.extract()?;
    let blocks: Option<Vec<_>> = buffers.iter().map(|it| it.as_slice(batch.py())).collect();
    let blocks = blocks.ok_or_else(|| PyValueError::new_err("gradients must be contiguous"))?;
    let mut gradient = Vec::new();
    for row in 0..rows {
        gradient.clear();
        for block in &blocks {
            let width = block.len() / rows;
            gradient.extend(block[row * width..][..width].iter().map(|cell| cell.get()));
        }
        sum.add(&gradient).map_err(raise)?;
    }
    Ok(())
}
