//! From the backward pass of a batch to the gradient of each layer's parameters.

use std::ops::Range;

use tacita_plan::geometry::Geometry;

use super::loss::{self, Label};
use crate::float::convolution::{of_group, outer_products, unfold};
use crate::float::numbers::add;
use crate::float::{Network, Operation, Trace};

/// One batch, forwards and backwards.
pub(super) struct Pass<'a> {
    network: &'a Network,
    values: Vec<Vec<f32>>,
    /// Empty for a value that no parameter affects.
    slopes: Vec<Vec<f32>>,
    pub losses: Vec<f32>,
}

/// A linear node within a pass.
pub(super) struct Layer<'a> {
    pub geometry: &'a Geometry,
    pub input: &'a [f32],
    /// Of the output.
    pub slopes: &'a [f32],
    /// Its place in the flat vector.
    pub parameters: Range<usize>,
}

impl<'a> Pass<'a> {
    /// Goes back from `trace`; for `adjust`, see [`Network::backward`].
    pub fn new(
        network: &'a Network,
        trace: Trace,
        labels: &[Label],
        adjust: fn(&mut [f32]),
    ) -> Self {
        let mut slopes: Vec<Vec<f32>> = vec![Vec::new()];
        for (node, value) in network.nodes.iter().zip(&trace.values[1..]) {
            let trained = matches!(node.operation, Operation::Linear { .. })
                || node.operation.inputs().iter().any(|&input| !slopes[input].is_empty());
            slopes.push(vec![0.0; if trained { value.len() } else { 0 }]);
        }
        let head = network.heads[0].value;
        slopes[head].clone_from(&trace.values[head]);
        let losses = loss::losses(&mut slopes[head], labels);
        network.backward(&trace, &mut slopes, adjust);
        Self { network, values: trace.values, slopes, losses }
    }

    /// The slopes of one row's scores: its chances, less 1 for its class; or its error.
    pub fn errors(&self, row: usize) -> &[f32] {
        let all = &self.slopes[self.network.heads[0].value];
        let width = all.len() / self.losses.len();
        &all[row * width..][..width]
    }

    pub fn layers(&self) -> Vec<Layer<'_>> {
        let mut layers: Vec<Layer> = Vec::new();
        for (node, slopes) in self.network.nodes.iter().zip(&self.slopes[1..]) {
            if let Operation::Linear { input, geometry, weights, bias } = &node.operation {
                let start = layers.last().map_or(0, |layer| layer.parameters.end);
                let parameters = start..start + weights.len() + bias.len();
                layers.push(Layer { geometry, input: &self.values[*input], slopes, parameters });
            }
        }
        layers
    }
}

impl Layer<'_> {
    /// Adds the gradient of `rows` to `sum`, which is as long as the layer's parameters.
    pub fn add_gradient(&self, rows: Range<usize>, sum: &mut [f32]) {
        let geometry = self.geometry;
        let (outputs, channels) = (geometry.outputs(), geometry.output_channels());
        let slopes = &self.slopes[rows.start * outputs..rows.end * outputs];
        let positions = rows.start * outputs / channels..rows.end * outputs / channels;
        let (weights, bias) = sum.split_at_mut(geometry.weights());
        let mut buffer = Vec::new();
        for (group, sums) in weights.chunks_mut(geometry.weights() / geometry.groups).enumerate() {
            let patches = unfold(geometry, group, self.input, positions.clone(), &mut buffer);
            outer_products(sums, 1.0, of_group(geometry, group, slopes), patches);
        }
        slopes.chunks_exact(channels).for_each(|position| add(bias, position));
    }
}
