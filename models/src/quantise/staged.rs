//! A network in normal form, with a node for each stage of a plan, and an index over it.
//!
//! Its values are the plan's tensors, whose places fall into *channels*. Those of one channel will
//! share their scale, and the inputs that share a weight are in one channel.

use std::collections::HashMap;

use tacita_plan::geometry::Geometry;
use tacita_plan::integer::{Origin, TensorId, View};

use super::span::{Span, UNLIMITED};
use crate::float::fused::{Lookup, Sum, Term};
use crate::float::{Curve, Network, Operation};

/// What lowering makes of a network.
pub struct Staged {
    /// Only fused operations, products and pools, and no heads of its own.
    pub network: Network,
    /// For each of its values.
    pub tensors: Vec<Tensor>,
    /// The tensor of each head.
    pub heads: Vec<TensorId>,
    /// The tensors whose codes are multiplied, and where those must have their 0.
    pub factors: HashMap<TensorId, Origin>,
}

#[derive(Clone)]
pub struct Tensor {
    /// For each place. In a sum, place `i` is in channel `i % channels`.
    pub channel: Vec<usize>,
    pub channels: usize,
}

impl Tensor {
    pub fn periodic(values: usize, channels: usize) -> Self {
        Self { channel: (0..values).map(|value| value % channels).collect(), channels }
    }

    pub fn values(&self) -> usize {
        self.channel.len()
    }

    pub fn is_periodic(&self) -> bool {
        self.channel.iter().enumerate().all(|(value, &channel)| channel == value % self.channels)
    }
}

/// The input channel and the output channel of each weight, in order.
pub fn weight_channels(geometry: &Geometry) -> impl Iterator<Item = (usize, usize)> + use<> {
    let Geometry { inputs_per_group, outputs_per_group, rows, columns, .. } = *geometry;
    (0..geometry.input_channels()).flat_map(move |input| {
        let first = input / inputs_per_group * outputs_per_group;
        (0..rows.kernel * columns.kernel).flat_map(move |_| {
            (first..first + outputs_per_group).map(move |output| (input, output))
        })
    })
}

impl Staged {
    pub fn push(&mut self, operation: Operation, tensor: Tensor) -> TensorId {
        self.tensors.push(tensor);
        self.network.push("", operation)
    }

    /// Names the last stages, as far back as they have no name: sums by `of_sums`.
    pub fn name_new_stages(&mut self, of_sums: &str, of_others: &str) {
        for node in self.network.nodes.iter_mut().rev().take_while(|node| node.name.is_empty()) {
            let is_sum = matches!(node.operation, Operation::Sum(_));
            node.name = if is_sum { of_sums } else { of_others }.into();
        }
    }

    /// What makes `tensor`, unless that is the input.
    /// For messages: where a tensor comes from.
    pub fn layer(&self, tensor: TensorId) -> String {
        let node = tensor.checked_sub(1).map(|node| &self.network.nodes[node].name);
        node.map_or("the input".into(), Clone::clone)
    }

    pub fn operation(&self, tensor: TensorId) -> Option<&Operation> {
        Some(&self.network.nodes[tensor.checked_sub(1)?].operation)
    }

    pub fn sum(&self, tensor: TensorId) -> Option<&Sum> {
        if let Operation::Sum(sum) = self.operation(tensor)? { Some(sum) } else { None }
    }

    pub fn sum_mut(&mut self, tensor: TensorId) -> Option<&mut Sum> {
        let operation = &mut self.network.nodes[tensor.checked_sub(1)?].operation;
        if let Operation::Sum(sum) = operation { Some(sum) } else { None }
    }

    pub fn lookup(&self, tensor: TensorId) -> Option<&Lookup> {
        if let Operation::Lookup(lookup) = self.operation(tensor)? { Some(lookup) } else { None }
    }

    pub fn terms(&self, tensor: TensorId) -> &[Term] {
        self.sum(tensor).map_or(&[], |sum| &sum.terms)
    }

    /// What a channel is clipped to.
    pub fn limits(&self, tensor: TensorId, channel: usize) -> Span {
        self.sum(tensor).map_or(UNLIMITED, |sum| sum.limits[channel])
    }

    /// The tensors that are made from `tensor`, in order.
    pub fn readers(&self, tensor: TensorId) -> impl Iterator<Item = TensorId> {
        let later = (1..).zip(&self.network.nodes).skip(tensor);
        later.filter(move |(_, node)| node.operation.inputs().contains(&tensor)).map(|it| it.0)
    }

    /// The tensor whose codes `tensor` picks from: itself, unless it is a maximum.
    pub fn origin(&self, mut tensor: TensorId) -> TensorId {
        while let Some(Operation::MaxPool { input, .. }) = self.operation(tensor) {
            tensor = *input;
        }
        tensor
    }

    /// The lookup that `tensor` is the index of, and its result.
    pub fn lookup_of(&self, tensor: TensorId) -> Option<(&Lookup, &Tensor)> {
        let later = tensor..self.tensors.len();
        let mut lookups = later.filter_map(|id| Some((self.lookup(id)?, &self.tensors[id])));
        lookups.find(|(lookup, _)| self.origin(lookup.source) == tensor)
    }

    /// Whether `tensor` is the index of a curve that may grow in any way.
    pub fn has_formula(&self, tensor: TensorId) -> bool {
        matches!(self.lookup_of(tensor), Some((Lookup { curve: Curve::Formula(_), .. }, _)))
    }

    pub fn is_hidden_sum(&self, tensor: TensorId) -> bool {
        !self.terms(tensor).is_empty() && !self.heads.contains(&tensor)
    }

    /// For each input channel of a term, the channel of the source that it reads, if any.
    pub fn source_channels(&self, term: &Term) -> Vec<Option<usize>> {
        let (source, count) = (&self.tensors[term.source], term.geometry.input_channels());
        if term.view == View::Whole {
            return source.channel[source.values() - count..].iter().copied().map(Some).collect();
        }
        let mut channels = vec![None; count];
        term.reads()
            .for_each(|(input, place)| channels[input % count] = Some(source.channel[place]));
        channels
    }

    /// Roughly how many operations one row takes.
    pub fn work(&self) -> usize {
        let terms = (0..self.tensors.len()).flat_map(|tensor| self.terms(tensor));
        let products = terms.map(|term| term.geometry.outputs() * term.geometry.fan_in());
        let of_two = self.network.nodes.iter().map(|node| match &node.operation {
            Operation::Product(product) => 8 * product.width() * product.size,
            _ => 0,
        });
        products.chain(of_two).chain(self.tensors.iter().map(|tensor| 32 * tensor.values())).sum()
    }

    /// Whether it is of the size of a network for ImageNet.
    pub fn is_large(&self) -> bool {
        self.work() > 1 << 28
    }

    /// A zero for each place of each tensor.
    pub fn zeros(&self) -> Vec<Vec<f32>> {
        self.tensors.iter().map(|tensor| vec![0.0; tensor.values()]).collect()
    }
}
