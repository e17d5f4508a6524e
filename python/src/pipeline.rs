//! Pipelines: built from a fitted estimator step by step, or read from ONNX, and compiled.

use std::path::PathBuf;

use pyo3::prelude::*;
use tacita::Error;
use tacita::compile::{Compiled, compile_pipeline, compile_pipeline_on_file, lay_out};
use tacita::parts::models::onnx;
use tacita::parts::models::pipeline::{self, Column, Ending, Id, Table};
use tacita::parts::models::trees::{Forest, Link, Node, Test, Tree};

use crate::arrays::Numbers;
use crate::model::{Choices, Model, Onnx};
use crate::worker::in_background;
use crate::{json, raise};

/// See [`pipeline::Graph`].
#[pyclass(module = "tacita._native")]
#[derive(Default)]
pub struct Graph(pipeline::Graph);

#[pyclass(module = "tacita._native")]
pub struct Pipeline(pipeline::Pipeline);

/// As `tacita/_trees.py` gives them.
#[derive(FromPyObject)]
enum GivenNode {
    Split(usize, GivenTest, usize, usize, bool),
    Leaf(Vec<f64>),
}

#[derive(FromPyObject)]
enum GivenTest {
    AtMost(f64),
    Among(Vec<f64>),
}

impl From<GivenNode> for Node {
    fn from(node: GivenNode) -> Self {
        match node {
            GivenNode::Leaf(numbers) => Self::Leaf(numbers),
            GivenNode::Split(column, test, yes, no, holds_for_gap) => {
                let test = match test {
                    GivenTest::Among(members) => Test::among(column, members, holds_for_gap),
                    GivenTest::AtMost(most) => Test {
                        column,
                        holds_at_first: true,
                        cuts: vec![most.next_up()],
                        holds_for_gap,
                    },
                };
                Self::Split { test, yes, no }
            }
        }
    }
}

fn checked<T>(outcome: Result<T, String>) -> PyResult<T> {
    outcome.map_err(Error::Input).map_err(raise)
}

#[pymethods]
impl Graph {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn singles(&mut self, name: Option<String>) -> Id {
        self.0.column(Column::singles(name))
    }

    fn doubles(&mut self, name: Option<String>, seen: Vec<f64>) -> Id {
        self.0.column(Column::doubles(name, &seen))
    }

    fn texts(&mut self, name: Option<String>) -> Id {
        self.0.column(Column::texts(name))
    }

    fn codes(&mut self, name: Option<String>) -> Id {
        self.0.column(Column::codes(name))
    }

    fn column_of(&self, x: Id) -> Option<usize> {
        self.0.column_of(x)
    }

    fn text(&mut self, text: &str, beside: Option<Id>) -> f64 {
        self.0.text(text, beside)
    }

    fn spell_gaps(&mut self, x: Id, number: f64, is_sure: bool) {
        self.0.spell_gaps(x, number, is_sure);
    }

    fn constant(&mut self, number: f64) -> Id {
        self.0.constant(number)
    }

    fn sum(&mut self, bias: f64, ids: Vec<Id>, weights: Vec<f64>) -> PyResult<Id> {
        checked(self.0.sum(bias, ids.into_iter().zip(weights).collect()))
    }

    #[pyo3(signature = (name, *operands))]
    fn apply(&mut self, name: &str, operands: Vec<Id>) -> PyResult<Id> {
        checked(self.0.apply(name, &operands))
    }

    fn beside(&mut self, name: &str, x: Id, number: f64) -> PyResult<Id> {
        checked(self.0.with(name, x, number))
    }

    fn single(&mut self, x: Id) -> PyResult<Id> {
        checked(self.0.single(x))
    }

    fn is_missing(&mut self, x: Id, mark: f64) -> PyResult<Id> {
        checked(self.0.is_missing(x, mark))
    }

    fn impute(&mut self, x: Id, mark: f64, fill: f64) -> PyResult<Id> {
        checked(self.0.impute(x, mark, fill))
    }

    fn table(&mut self, x: Id, entries: Vec<(f64, f64)>, other: f64, gap: f64) -> PyResult<Id> {
        checked(self.0.table(x, Table { entries, other, gap }))
    }

    fn demand(&mut self, holds: Id) {
        self.0.demand(holds);
    }

    fn interpolate(&mut self, x: Id, points: Vec<[f64; 2]>) -> PyResult<Id> {
        checked(self.0.interpolate(x, points))
    }

    fn largest(&mut self, scores: Vec<Id>) -> PyResult<Id> {
        checked(self.0.largest(&scores))
    }

    fn both(&mut self, second: Id) -> PyResult<Vec<Id>> {
        checked(self.0.both(second))
    }

    fn softmax(&mut self, logits: Vec<Id>) -> PyResult<Vec<Id>> {
        checked(self.0.softmax(&logits))
    }

    fn normalise(&mut self, shares: Vec<Id>) -> PyResult<Vec<Id>> {
        checked(self.0.normalise(&shares))
    }

    fn trees(
        &mut self,
        trees: Vec<(usize, Vec<GivenNode>)>,
        base: Vec<f64>,
        link: &str,
        features: Vec<Id>,
    ) -> PyResult<[Vec<Id>; 2]> {
        let link = match link {
            "identity" => Link::Identity,
            "exp" => Link::Exp,
            "logistic" => Link::Logistic,
            "softmax" => Link::Softmax,
            "shares" => Link::Shares,
            _ => return checked(Err(format!("there is no link {link:?}"))),
        };
        let tree = |(first_score, nodes): (usize, Vec<GivenNode>)| Tree {
            nodes: nodes.into_iter().map(Node::from).collect(),
            first_score,
        };
        checked(self.0.trees(
            Forest { trees: trees.into_iter().map(tree).collect(), base },
            link,
            features,
        ))
    }

    /// Leaves the graph empty.
    fn classifier(
        &mut self,
        names: Vec<String>,
        rivals: Vec<Id>,
        chances: Option<Vec<Id>>,
    ) -> PyResult<Pipeline> {
        self.finish(Ending::Classes { names, rivals, chances })
    }

    /// Leaves the graph empty.
    fn regressor(&mut self, values: Vec<Id>) -> PyResult<Pipeline> {
        self.finish(Ending::Values(values))
    }
}

impl Graph {
    fn finish(&mut self, ending: Ending) -> PyResult<Pipeline> {
        checked(pipeline::Pipeline::new(std::mem::take(&mut self.0), ending)).map(Pipeline)
    }
}

#[pymethods]
impl Pipeline {
    /// `None` if the file is to be compiled as a network.
    #[staticmethod]
    fn read(py: Python, file: Onnx, choices: Choices) -> PyResult<Option<Self>> {
        let options = choices.into_options().map_err(Error::input).map_err(raise)?;
        in_background(py, move || {
            let is_wanted = |sort| options.takes_as_pipeline(sort);
            let pipeline = match &file {
                Onnx::Content(bytes) => {
                    onnx::import_pipeline_bytes(bytes, is_wanted).map_err(Error::input)
                }
                Onnx::File(path) => {
                    onnx::import_pipeline(path, is_wanted).map_err(|why| Error::in_file(path, why))
                }
            };
            Ok(pipeline?.map(Self))
        })
    }

    /// The schema of its rows; see [`lay_out`].
    fn lay_out(&mut self, names: Vec<String>, are_stated: bool) -> PyResult<String> {
        Ok(json(&lay_out(&mut self.0, &names, are_stated).map_err(raise)?.schema))
    }

    /// Also tells how the model falls short. `data` is a path, or an array of its layout.
    fn compile(
        &self,
        py: Python,
        data: &Bound<PyAny>,
        choices: Choices,
    ) -> PyResult<(Model, Option<String>)> {
        let (mut pipeline, path) = (self.0.clone(), data.extract::<PathBuf>().ok());
        let numbers = path.is_none().then(|| Numbers::copy(data)).transpose()?;
        let options = choices.into_options().map_err(Error::input).map_err(raise)?;
        in_background(py, move || {
            let compiled: Compiled = match numbers {
                None => compile_pipeline_on_file(pipeline, &path.unwrap_or_default(), &options)?,
                Some(numbers) => {
                    let layout = lay_out(&mut pipeline, &[], false)?;
                    compile_pipeline(
                        pipeline,
                        &layout,
                        numbers.into_rows(&layout.schema)?,
                        &options,
                    )?
                }
            };
            let shortfall = compiled.shortfall();
            Ok((Model(compiled.model.into()), shortfall))
        })
    }
}
