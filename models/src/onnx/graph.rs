//! Walks a graph, node by node, and collects everything in it that cannot be imported.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use tacita_data::Input;

use super::builder::{Builder, Codes};
use super::call::Call;
use super::inputs::Stated;
use super::proto::{self, attribute_type};
use super::tensor::Tensor;
use super::{Error, Outcome, export, heads, limits, operators, quoted, stored, tidy};
use crate::float::{Ending, Head, Network, Transform};

struct Walk<'a> {
    builder: Builder,
    /// `None` marks a value whose maker was refused.
    values: HashMap<&'a str, Option<Tensor>>,
    problems: Vec<String>,
    nodes_left: usize,
    opset: i64,
    folder: Option<&'a Path>,
}

pub fn import(model: &proto::Model, folder: Option<&Path>) -> Result<Network, Error> {
    let (mut network, is_quantised) = walk(model, folder, false)?;
    if is_quantised {
        network.rounded = Some(Box::new(walk(model, folder, true)?.0));
    }
    Ok(network)
}

/// Also tells whether the file is quantised, so that it matters whether the network `rounds`.
fn walk(
    model: &proto::Model,
    folder: Option<&Path>,
    rounds: bool,
) -> Result<(Network, bool), Error> {
    let graph = model.graph.as_ref().filter(|graph| !graph.outputs.is_empty());
    let graph = graph.ok_or_else(|| Error::Invalid("it has no graph with an output".into()))?;
    // A domain may be listed twice, and then its highest version holds.
    let opsets = model.opsets.iter().filter(|opset| operators::is_standard(&opset.domain));
    let mut walk = Walk {
        builder: Builder::default(),
        values: HashMap::new(),
        problems: Vec::new(),
        nodes_left: limits::NODES,
        opset: opsets.map(|opset| opset.version).max().unwrap_or(0),
        folder,
    };
    walk.builder.rounds = rounds;
    let (batch, mut inputs) = walk.inputs(graph);
    let input_shape = match inputs.len() {
        1 => inputs.remove(0).shape,
        _ => vec![inputs.iter().map(Input::width).sum()],
    };
    walk.run(graph);
    let mut heads = walk.heads(graph, batch);
    name_classes(&mut heads, &model.metadata);
    if is_regressor(model, graph) {
        let is_open =
            |head: &&mut Head| (head.ending, head.transform) == (Ending::Open, Transform::Identity);
        heads.iter_mut().filter(is_open).for_each(|head| head.ending = Ending::Regression);
    }
    let Walk { builder, mut problems, .. } = walk;
    let Codes { vocabularies, casts } = builder.codes;
    let uncoded = casts.into_iter().find(|(place, _)| !vocabularies.contains_key(place));
    problems.extend(uncoded.filter(|_| problems.is_empty()).map(|(_, node)| {
        format!("node {node}: the row is cast to integers only for codes into an embedding")
    }));
    let is_own = model.producer == export::PRODUCER;
    let mut network = Network {
        input_shape,
        inputs,
        vocabularies,
        nodes: builder.nodes,
        heads,
        is_own,
        rounded: None,
        latent: Vec::new(),
    };
    super::tableless::recognise(&mut network);
    tidy::tidy(&mut network);
    for node in network.nodes.iter().filter(|node| !tidy::is_finite(&node.operation)) {
        problems.push(format!("node {}: a weight is NaN or infinite", node.name));
    }
    if problems.is_empty() {
        Ok((network, builder.is_quantised))
    } else {
        Err(Error::Unsupported(problems))
    }
}

/// scikit-learn's classifiers always give a label; whatever else it exports gives values.
fn is_regressor(model: &proto::Model, graph: &proto::Graph) -> bool {
    let has = |operator| graph.nodes.iter().any(|node| node.operator == operator);
    (model.producer == "skl2onnx" || has("LinearRegressor")) && !has("LinearClassifier")
}

/// The tensors that a graph gives, up to one past the limit. A sequence counts as its members.
fn results(graph: &proto::Graph) -> Vec<&str> {
    let sequences = graph.nodes.iter().filter(|node| {
        node.operator == "SequenceConstruct" && operators::is_standard(&node.domain)
    });
    let members: HashMap<_, _> =
        sequences.filter_map(|node| Some((node.outputs.first()?, &node.inputs[..]))).collect();
    let names = graph.outputs.iter().flat_map(|port| {
        let members = members.get(&port.name).filter(|members| !members.is_empty());
        members.copied().unwrap_or(std::slice::from_ref(&port.name))
    });
    names.map(String::as_str).take(limits::PARTS + 1).collect()
}

/// Restores the class names that our own export keeps in the metadata.
fn name_classes(heads: &mut [Head], metadata: &[proto::Entry]) {
    let mut entries: HashMap<_, _> = metadata.iter().map(|e| (e.key.as_str(), &e.value)).collect();
    for head in heads.iter_mut().filter(|head| head.classes.is_empty()) {
        let class = |index| entries.remove(export::class_key(&head.name, index).as_str()).cloned();
        head.classes = (0..).map_while(class).collect();
    }
}

/// Adds the names that a node reads, also from within its branches.
fn add_reads<'a>(node: &'a proto::Node, names: &mut HashSet<&'a str>) {
    names.extend(node.inputs.iter().map(String::as_str).filter(|name| !name.is_empty()));
    for branch in node.attributes.iter().filter_map(|attribute| attribute.graph.as_ref()) {
        names.extend(branch.outputs.iter().map(|port| port.name.as_str()));
        branch.nodes.iter().for_each(|node| add_reads(node, names));
    }
}

/// The values whose numbers go into arithmetic, at once or later. `nodes` start from the last.
fn inner_values<'a>(nodes: &[&'a proto::Node]) -> HashSet<&'a str> {
    let mut inner = HashSet::new();
    for node in nodes.iter().filter(|node| !matches!(node.operator.as_str(), "Shape" | "Size")) {
        if operators::is_arithmetic(node)
            || node.outputs.iter().any(|it| inner.contains(it.as_str()))
        {
            add_reads(node, &mut inner);
        }
    }
    inner
}

/// A node's name as messages show it; that of its result if it has none.
pub fn title(node: &proto::Node) -> String {
    quoted(node.outputs.first().filter(|_| node.name.is_empty()).unwrap_or(&node.name))
}

impl<'a> Walk<'a> {
    fn report<T>(&mut self, place: impl FnOnce() -> String, outcome: Outcome<T>) -> Option<T> {
        outcome.map_err(|reason| self.problems.push(format!("{}: {reason}", place()))).ok()
    }

    fn define(&mut self, name: &'a str, value: Option<Tensor>) {
        if self.values.insert(name, value).is_some() {
            self.problems.push(format!("value {}: it is defined twice", quoted(name)));
        }
    }

    /// Defines the inputs, and returns them with the size of their batch.
    fn inputs(&mut self, graph: &'a proto::Graph) -> (usize, Vec<Input>) {
        let weights: HashSet<_> = graph.initializers.iter().map(|tensor| &tensor.name).collect();
        let ports: Vec<_> = graph.inputs.iter().filter(|p| !weights.contains(&p.name)).collect();
        let state = |port: &&proto::Port| {
            self.report(|| format!("input {}", quoted(&port.name)), Stated::of(port))
        };
        let stated: Vec<_> = ports.iter().take(limits::INPUTS).filter_map(state).collect();
        if !(1..=limits::INPUTS).contains(&ports.len()) {
            self.problems.push(format!(
                "it has {} inputs, not 1 to {}",
                ports.len(),
                limits::INPUTS
            ));
        }
        let row = self.problems.is_empty().then(|| self.builder.first_row(&stated));
        let Some((batch, inputs)) = row.and_then(|row| self.report(|| "its inputs".into(), row))
        else {
            self.values.extend(ports.iter().map(|port| (port.name.as_str(), None)));
            return (1, Vec::new());
        };
        let (inputs, tensors): (_, Vec<_>) = inputs.into_iter().unzip();
        ports.iter().zip(tensors).for_each(|(port, tensor)| self.define(&port.name, Some(tensor)));
        (batch, inputs)
    }

    /// Defines all that the outputs of `graph` depend on.
    fn run(&mut self, graph: &'a proto::Graph) {
        let Some(nodes_left) = self.nodes_left.checked_sub(graph.nodes.len()) else {
            return self.problems.push(format!("it is past the limit of {} nodes", limits::NODES));
        };
        self.nodes_left = nodes_left;
        let mut needed: HashSet<_> = results(graph).into_iter().collect();
        let mut nodes = Vec::new();
        for node in graph.nodes.iter().rev() {
            if node.outputs.iter().any(|name| needed.contains(name.as_str())) {
                add_reads(node, &mut needed);
                nodes.push(node);
            }
        }
        for tensor in graph.initializers.iter().filter(|t| needed.contains(t.name.as_str())) {
            let outcome = stored::load(&mut self.builder, tensor, self.folder);
            let value = self.report(|| format!("weight {}", quoted(&tensor.name)), outcome);
            self.define(&tensor.name, value);
            if self.builder.budget.exhausted() {
                return;
            }
        }
        let inner = inner_values(&nodes);
        for node in nodes.into_iter().rev() {
            self.builder.is_inner = node.outputs.iter().any(|name| inner.contains(name.as_str()));
            let outcome = self.node(node).and_then(|results| {
                let made = results.as_ref().map_or(usize::MAX, Vec::len);
                let unmade = node.outputs.iter().skip(made).any(|n| needed.contains(n.as_str()));
                ensure!(!unmade, "only its first {made} outputs may be used");
                Ok(results)
            });
            let operator = quoted(&node.operator);
            let place = || format!("node {} ({})", title(node), operator.trim_matches('"'));
            let mut results = self.report(place, outcome).flatten().into_iter().flatten();
            for name in &node.outputs {
                let result = results.next();
                if !name.is_empty() {
                    self.define(name, result);
                }
            }
            if self.builder.budget.exhausted() {
                return;
            }
        }
    }

    /// The node's results, or `None` if it reads a value that was refused.
    fn node(&mut self, node: &'a proto::Node) -> Outcome<Option<Vec<Tensor>>> {
        let is_branch = node.operator == "If" && operators::is_standard(&node.domain);
        let operator = if is_branch { None } else { Some(operators::find(node, self.opset)?) };
        let mut inputs = Vec::new();
        for name in &node.inputs {
            inputs.push(if name.is_empty() {
                None
            } else {
                let Some(tensor) = self.read(name)? else { return Ok(None) };
                Some(tensor)
            });
        }
        let call = Call { node, inputs, opset: self.opset, folder: self.folder };
        self.builder.name = title(node);
        match operator {
            Some(operator) => operator.run(&mut self.builder, &call).map(Some),
            None => self.branch(&call),
        }
    }

    fn read(&self, name: &str) -> Outcome<Option<Tensor>> {
        let value = self.values.get(name);
        let value = value.ok_or_else(|| format!("nothing before it defines {}", quoted(name)))?;
        self.builder.budget.read(value.as_ref().map_or(0, |tensor| tensor.cells.len()))?;
        Ok(value.clone())
    }

    /// An `If` on shapes, which PyTorch writes for `squeeze`.
    fn branch(&mut self, call: &Call<'a>) -> Outcome<Option<Vec<Tensor>>> {
        ensure!(call.input(0)?.is_constant(), "its condition depends on the row");
        let name = if call.input(0)?.only_number()? != 0.0 { "then_branch" } else { "else_branch" };
        let branch = call.attribute(name, attribute_type::GRAPH)?.and_then(|a| a.graph.as_ref());
        let branch = branch.ok_or("a branch is missing")?;
        self.run(branch);
        let results = branch.outputs.iter().map(|port| self.read(&port.name)).collect();
        for name in branch.nodes.iter().flat_map(|node| &node.outputs) {
            self.values.remove(name.as_str());
        }
        results
    }

    fn heads(&mut self, graph: &proto::Graph, batch: usize) -> Vec<Head> {
        if graph.outputs.len() > limits::OUTPUTS {
            self.problems.push(format!("it is past the limit of {} outputs", limits::OUTPUTS));
        }
        let results = results(graph);
        if results.len() > limits::PARTS {
            self.problems.push(format!("its outputs hold over {} tensors", limits::PARTS));
        }
        if !self.problems.is_empty() {
            return Vec::new();
        }
        let place = |name: &str| format!("output {}", quoted(name));
        let mut outputs = Vec::new();
        for name in results {
            let tensor = self.read(name).map(|t| t.expect("no value was refused"));
            let outcome = tensor.and_then(|t| self.builder.outputs(name, &t, batch));
            for output in self.report(|| place(name), outcome).into_iter().flatten() {
                heads::merge(&mut outputs, output);
            }
            if outputs.len() > limits::PARTS {
                self.problems.push(format!("its outputs hold over {} labels", limits::PARTS));
                return Vec::new();
            }
        }
        let outputs = heads::gather(outputs);
        let head = |output: &heads::Output| {
            self.builder.name = quoted(&output.name);
            let outcome = self.builder.head(output);
            self.report(|| place(&output.name), outcome)
        };
        outputs.iter().filter_map(head).collect()
    }
}
