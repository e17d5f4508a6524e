//! Making models, and running them in the clear.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyBytes};
use tacita::compile::{Calibration, ImageOptions, Options};
use tacita::parts::federation::wisard::Counts;
use tacita::parts::federation::{Examples, Job};
use tacita::parts::models::onnx;
use tacita::parts::plan::card::{Encoding, Head};
use tacita::{Card, Error, Rows};

use crate::answers::Answers;
use crate::arrays::{Numbers, number_bytes};
use crate::worker::in_background;
use crate::{json, raise};

#[pyclass(frozen, module = "tacita._native")]
pub struct Model(pub Arc<tacita::Model>);

/// What Python needs of a card.
pub fn describe(card: &Card) -> String {
    let head = |head: &Head| {
        serde_json::json!({
            "head": head,
            "shape": head.shape(),
            "has_one_label": head.has_one_label(),
            "is_map": head.map().is_some(),
            "has_values": head.has_values(),
            "has_scores": head.has_scores(),
        })
    };
    let heads: Vec<_> = card.heads.iter().map(head).collect();
    json(&serde_json::json!({ "schema": card.schema, "heads": heads }))
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, bytes: &[u8]) -> PyResult<Self> {
        let model = py.detach(|| tacita::Model::from_bytes(bytes));
        Ok(Self(model.map_err(Error::input).map_err(raise)?.into()))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        in_background(py, move || Ok(Self(tacita::Model::load(&path)?.into())))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| tacita::store::save_model(&path, &self.0)).map_err(raise)
    }

    fn serialise<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &self.0.to_bytes())
    }

    fn describe(&self) -> String {
        describe(self.0.card())
    }

    fn predict(&self, py: Python, rows: &Bound<PyAny>) -> PyResult<Answers> {
        let (model, rows) = (self.0.clone(), Numbers::copy(rows)?);
        in_background(py, move || {
            let (rows, unreadable) = rows.into_any_rows(&model.card().schema)?;
            let answers = model.predict_each(&rows, 0).map_err(Error::input)?;
            Ok(Answers::new(answers).explained(unreadable))
        })
    }

    /// For a WiSARD: each row's label, and with `leads` each class's lead in votes. Any row goes.
    fn classify(&self, py: Python, rows: &Bound<PyAny>, leads: bool) -> PyResult<Py<PyByteArray>> {
        let (model, rows) = (self.0.clone(), Numbers::copy(rows)?);
        let numbers = in_background(py, move || {
            let mut numbers = Vec::new();
            let rows = confine(model.card(), rows.into_rows(&model.card().schema)?);
            for row in
                tacita::parts::models::class_scores(&model, &rows, 0, 0).map_err(Error::input)?
            {
                let row = row.ok_or_else(|| Error::input("a row is out of range"))?;
                numbers.push(row.label as f64);
                numbers.extend(row.leanings.into_iter().filter(|_| leads));
            }
            Ok(numbers)
        })?;
        Ok(number_bytes(py, &numbers))
    }
}

/// Moves values into a WiSARD's ranges, which changes no level.
fn confine(card: &Card, rows: Rows) -> Rows {
    let Encoding::Levels(levels) = &card.encoding else { return rows };
    let (width, mut values) = (rows.width(), rows.into_values());
    let ranges: Vec<_> = levels.iter().map(|levels| levels.range).cycle().take(width).collect();
    for row in values.chunks_exact_mut(width) {
        for (value, range) in row.iter_mut().zip(&ranges) {
            let raised = if *value < range.low { range.low } else { *value };
            *value = if raised > range.high { range.high } else { raised };
        }
    }
    Rows::new(width, values)
}

#[derive(FromPyObject)]
pub enum Onnx {
    Content(PyBackedBytes),
    File(PathBuf),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Choices {
    label: Option<String>,
    has_several_labels: bool,
    features: Vec<String>,
    classes: Vec<String>,
    reveal: String,
    threshold: Option<f64>,
    bits: Option<u32>,
    accept_error: bool,
    answer: Vec<String>,
    preprocess: Option<String>,
    mean: Vec<f32>,
    deviation: Vec<f32>,
    fit: Option<String>,
    resize: Option<u16>,
}

impl Choices {
    pub fn into_options(self) -> Result<Options, &'static str> {
        let Self { label, features, classes, threshold, bits, mean, deviation, resize, .. } = self;
        let preprocess = self.preprocess.map(|it| it.parse()).transpose()?;
        let fit = self.fit.map(|it| it.parse()).transpose()?;
        let images = ImageOptions { preprocess, mean, deviation, fit, resize };
        let answer = self.answer.iter().map(|it| it.parse()).collect::<Result<_, _>>()?;
        let (reveal, accept_error) = (self.reveal.parse()?, self.accept_error);
        Ok(Options {
            label,
            features,
            classes,
            answer,
            reveal,
            threshold,
            bits,
            accept_error,
            images,
            ..Options::default()
        })
    }
}

/// Also tells how it falls short of the float network. `data` is a path or an array.
#[pyfunction]
pub fn compile(
    py: Python,
    network: Onnx,
    data: &Bound<PyAny>,
    choices: Choices,
) -> PyResult<(Model, Option<String>)> {
    let path: Option<PathBuf> = data.extract().ok();
    let numbers = path.is_none().then(|| Numbers::copy(data)).transpose()?;
    // A file shows this by itself.
    let has_several_labels = choices.has_several_labels && path.is_none();
    let options = choices.into_options().map_err(Error::input).map_err(raise)?;
    in_background(py, move || {
        let path = path.unwrap_or_default();
        let network = match &network {
            Onnx::Content(bytes) => onnx::import_bytes(bytes).map_err(Error::input),
            Onnx::File(file) => tacita::compile::import(file, &path),
        }?;
        let mut calibration = match numbers {
            None => Calibration::read(&path, &network, &options)?,
            Some(numbers) => numbers.into_calibration(&network, &options)?,
        };
        calibration.has_several_labels |= has_several_labels;
        let compiled = tacita::compile::compile(&network, &calibration, &options)?;
        let shortfall = compiled.shortfall();
        Ok((Model(compiled.model.into()), shortfall))
    })
}

#[pyfunction]
pub fn train_wisard(
    py: Python,
    job: String,
    rows: &Bound<PyAny>,
    labels: Vec<u32>,
) -> PyResult<Model> {
    let rows = Numbers::copy(rows)?;
    in_background(py, move || {
        let job = Job::parse(&job, Path::new(""))?;
        let examples = Examples::labelled(rows.into_rows(&job.schema())?, labels);
        Ok(Model(Counts::train(&job, &examples, None)?.0.into()))
    })
}
