//! The files of skl2onnx and onnxmltools, as pipelines.
//!
//! Tensors are those of the network importer, whose operators do all rearranging. A live cell's
//! `signal` is the id of a number of the graph.

mod encoders;
mod estimators;
mod operators;
mod outputs;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::builder::Builder;
use super::call::Call;
use super::graph::title;
use super::proto::{self, data_type};
use super::tensor::{Cell, Kind, Tensor, size};
use super::{Error, Outcome, limits, operators as shared, quoted, stored};
use crate::pipeline::{Column, Graph, Id, Pipeline};

/// The most columns that are read.
const MOST_COLUMNS: usize = 1 << 16;
/// A plain linear model of more values, such as an image's, is cheaper as a network.
const MOST_PLAIN_COLUMNS: usize = 256;

/// Which importer a file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// A network, or a model with several answers.
    Network,
    /// A plain linear model, which either takes.
    Linear,
    /// Trees, encoders, imputers, votes or calibration.
    Pipeline,
}

fn ports(graph: &proto::Graph) -> Vec<(&proto::Port, Option<&proto::TensorType>)> {
    let weights: HashSet<_> = graph.initializers.iter().map(|tensor| &tensor.name).collect();
    let ports = graph.inputs.iter().filter(|port| !weights.contains(&port.name));
    ports.map(|port| (port, port.port_type.as_ref().and_then(|it| it.tensor.as_ref()))).collect()
}

/// The values of one row in an input that is a column or a block of them.
fn width(tensor: &proto::TensorType) -> Option<usize> {
    match &tensor.shape.as_ref()?.axes[..] {
        [_] => Some(1),
        [_, columns] => size(columns.length).ok().filter(|&it| it > 0),
        _ => None,
    }
}

pub fn sort(model: &proto::Model) -> Sort {
    let Some(graph) = &model.graph else { return Sort::Network };
    let count = |names: &str| {
        let is_named = |node: &&proto::Node| names.split(' ').any(|it| it == node.operator);
        graph.nodes.iter().filter(is_named).count()
    };
    let only_here = "Imputer OneHotEncoder LabelEncoder TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor";
    let is_sklearn = model.producer == "skl2onnx";
    if count(only_here) > 0
        || (is_sklearn
            && count("ArgMin ReduceProd")
                + count("ArgMax").saturating_sub(1).min(count("Less Equal"))
                > 0)
    {
        return Sort::Pipeline;
    }
    let (classifiers, regressors) = (count("LinearClassifier"), count("LinearRegressor"));
    // Several labels for a row are thresholded, gathered or listed.
    let picks_one = count("ArgMax") == 1 && count("SequenceConstruct") == 0;
    let columns = ports(graph).into_iter().map(|it| it.1.and_then(width).unwrap_or(usize::MAX));
    let is_narrow = columns.fold(0, usize::saturating_add) <= MOST_PLAIN_COLUMNS;
    let is_plain = count("Sign Greater SequenceConstruct Reshape") == 0
        && !graph
            .nodes
            .iter()
            .skip_while(|it| !it.operator.starts_with("Linear"))
            .any(|it| it.operator == "Binarizer");
    match (classifiers, regressors) {
        _ if !is_sklearn => Sort::Network,
        (1.., _) if picks_one => Sort::Pipeline,
        (1, 0) | (0, 1) if is_narrow && is_plain && graph.nodes.iter().all(operators::is_known) => {
            Sort::Linear
        }
        _ => Sort::Network,
    }
}

/// A graph being read.
#[derive(Default)]
struct Reader {
    builder: Builder,
    graph: Graph,
    /// For each number that is a class, its scores, and the classes if they have names.
    picks: HashMap<Id, (Vec<Id>, Option<Tensor>)>,
    /// For each sum of a number and a flag that all are 0, that number.
    unflagged: HashMap<Id, Id>,
    flags: HashSet<Id>,
    /// The scores of a classifier that gives no probabilities.
    margins: HashSet<Id>,
    /// Whether the node at hand computes in double precision.
    is_double: bool,
}

fn live(id: Id) -> Cell {
    Cell::Live { signal: id as u32, place: 0 }
}

pub fn import(model: &proto::Model, folder: Option<&Path>) -> Result<Pipeline, Error> {
    let graph = model.graph.as_ref().filter(|graph| !graph.outputs.is_empty());
    let graph = graph.ok_or_else(|| Error::Invalid("it has no graph with an output".into()))?;
    let opsets = model.opsets.iter().filter(|opset| shared::is_standard(&opset.domain));
    let opset = opsets.map(|opset| opset.version).max().unwrap_or(0);
    Reader::default().read(graph, opset, folder).map_err(|why| Error::Unsupported(vec![why]))
}

impl Reader {
    fn read(
        mut self,
        graph: &proto::Graph,
        opset: i64,
        folder: Option<&Path>,
    ) -> Outcome<Pipeline> {
        ensure!(
            graph.nodes.len() <= limits::NODES,
            "it is past the limit of {} nodes",
            limits::NODES
        );
        // Each tensor, and whether it holds doubles.
        let mut values: HashMap<&str, (Tensor, bool)> = HashMap::new();
        for (port, tensor) in ports(graph) {
            let value =
                tensor.ok_or("it is not a tensor".into()).and_then(|it| self.input(&port.name, it));
            values.insert(
                &port.name,
                value.map_err(|why| format!("input {}: {why}", quoted(&port.name)))?,
            );
        }
        for stored in &graph.initializers {
            let tensor = stored::load(&mut self.builder, stored, folder);
            let tensor = tensor.map_err(|why| format!("weight {}: {why}", quoted(&stored.name)))?;
            values.insert(&stored.name, (tensor, stored.data_type == data_type::DOUBLE));
        }
        let undefined = |name: &str| format!("nothing before it defines {}", quoted(name));
        for node in &graph.nodes {
            let mut run = || {
                let read = |name: &String| match values.get(name.as_str()) {
                    _ if name.is_empty() => Ok(None),
                    value => value.cloned().map(Some).ok_or_else(|| undefined(name)),
                };
                let inputs = node.inputs.iter().map(read).collect::<Outcome<Vec<_>>>()?;
                self.builder
                    .budget
                    .read(inputs.iter().flatten().map(|it| it.0.cells.len()).sum())?;
                self.is_double = inputs.iter().flatten().any(|input| input.1);
                let inputs = inputs.into_iter().map(|input| Some(input?.0)).collect();
                self.node(&Call { node, inputs, opset, folder })
            };
            let place =
                || format!("node {} ({})", title(node), quoted(&node.operator).trim_matches('"'));
            let results = run().map_err(|why| format!("{}: {why}", place()))?;
            let results = results.into_iter().map(|tensor| (tensor, self.is_double));
            values.extend(node.outputs.iter().map(String::as_str).zip(results));
        }
        let output = |port: &proto::Port| {
            values.remove(port.name.as_str()).map(|it| it.0).ok_or_else(|| undefined(&port.name))
        };
        let outputs = graph.outputs.iter().map(output).collect::<Outcome<Vec<_>>>();
        outputs
            .and_then(|outputs| self.finish(&outputs))
            .map_err(|why| format!("its outputs: {why}"))
    }

    /// An input of one value is a column of that name.
    fn input(&mut self, name: &str, tensor: &proto::TensorType) -> Outcome<(Tensor, bool)> {
        let width = width(tensor)
            .ok_or("a pipeline's input has a batch axis, and a stated number of columns")?;
        ensure!(self.graph.ids() + width <= MOST_COLUMNS, "there are over {MOST_COLUMNS} columns");
        let (kind, name) = (Kind::of(tensor.data_type)?, (width == 1).then(|| name.to_owned()));
        let is_double = kind != Kind::Float || tensor.data_type == data_type::DOUBLE;
        let column = match kind {
            Kind::Text => Column::texts(name),
            _ if is_double => Column::doubles(name, &[]),
            _ => Column::singles(name),
        };
        let cells = (0..width).map(|_| live(self.graph.column(column.clone()))).collect();
        let rank = tensor.shape.as_ref().map_or(0, |shape| shape.axes.len());
        Ok((
            Tensor::new(kind, [1, width][2 - rank..].to_vec(), cells)?,
            tensor.data_type == data_type::DOUBLE,
        ))
    }

    fn id(&mut self, cell: Cell) -> Outcome<Id> {
        Ok(match cell {
            Cell::Live { signal, .. } => signal as usize,
            Cell::Number(number) => self.graph.constant(number),
            Cell::Text(text) => {
                let number = self.graph.text(&self.builder.texts[text], None);
                self.graph.constant(number)
            }
            _ => return Err("it computes with something that is not a number".into()),
        })
    }

    fn ids(&mut self, tensor: &Tensor) -> Outcome<Vec<Id>> {
        self.graph.spend(tensor.cells.len())?;
        tensor.cells.iter().map(|&cell| self.id(cell)).collect()
    }

    /// Known numbers become plain cells again, for shapes and indices.
    fn tensor(&self, kind: Kind, shape: Vec<usize>, ids: Vec<Id>) -> Outcome<Tensor> {
        let known = |id| self.graph.known(id).filter(|_| kind != Kind::Text).map(Cell::Number);
        Tensor::new(kind, shape, ids.into_iter().map(|id| known(id).unwrap_or(live(id))).collect())
    }

    /// `function` of each cell of `x`, and of its place along the last axis.
    fn map(
        &mut self,
        x: &Tensor,
        kind: Kind,
        mut function: impl FnMut(&mut Self, Id, usize) -> Outcome<Id>,
    ) -> Outcome<Tensor> {
        let columns = x.shape.last().copied().unwrap_or(1);
        let ids =
            self.ids(x)?.into_iter().enumerate().map(|(at, id)| function(self, id, at % columns));
        let ids = ids.collect::<Outcome<_>>()?;
        self.tensor(kind, x.shape.clone(), ids)
    }
}
