//! Backpropagation. A value's *slopes* are the derivatives of each row's loss in it.

use super::linear::{self, Layer};
use super::loss;
use super::steady::{Table, keep_if, tame};
use crate::float::{Activation, Network, Operation};

/// One batch, forwards and backwards.
pub(super) struct Pass<'a> {
    network: &'a Network,
    values: Vec<Vec<f32>>,
    /// Empty for a value that no parameter affects.
    slopes: Vec<Vec<f32>>,
    pub losses: Vec<f32>,
}

impl<'a> Pass<'a> {
    /// Goes back from the traced `values`. With a steady network's `tables`, it stays steady.
    pub fn new(
        network: &'a Network,
        values: Vec<Vec<f32>>,
        labels: &[u32],
        tables: Option<&[Table]>,
    ) -> Self {
        let widths = network.widths();
        let mut slopes: Vec<Vec<f32>> = vec![Vec::new()];
        for (node, value) in network.nodes.iter().zip(&values[1..]) {
            let trained = matches!(node.operation, Operation::Linear { .. })
                || node.operation.inputs().iter().any(|&input| !slopes[input].is_empty());
            slopes.push(vec![0.0; if trained { value.len() } else { 0 }]);
        }
        let head = network.heads[0].value;
        slopes[head].clone_from(&values[head]);
        let losses = loss::cross_entropy(&mut slopes[head], labels);
        for (place, node) in network.nodes.iter().enumerate().rev() {
            let (earlier, own) = slopes.split_at_mut(place + 1);
            let table = tables.map(|tables| &tables[place]);
            if table.is_some() {
                tame(&mut own[0]);
            }
            if node.operation.inputs().iter().any(|&input| !earlier[input].is_empty()) {
                pass_back(&node.operation, table, &own[0], earlier, &values, &widths);
            }
        }
        Self { network, values, slopes, losses }
    }

    /// The slopes of one row's scores: its chances, less 1 for its class.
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

/// Adds what an operation's `own` slopes contribute to those of its inputs.
fn pass_back(
    operation: &Operation,
    table: Option<&Table>,
    own: &[f32],
    slopes: &mut [Vec<f32>],
    values: &[Vec<f32>],
    widths: &[usize],
) {
    let own_rows = own.chunks_exact(operation.width(widths));
    match operation {
        Operation::Linear { input, geometry, weights, .. } => {
            linear::pass_back(geometry, weights, own, &mut slopes[*input]);
        }
        Operation::Affine { input, scale, .. } => {
            add(&mut slopes[*input], own.iter().zip(scale.iter().cycle()).map(|(x, y)| x * y));
        }
        Operation::Add(left, right) => {
            add(&mut slopes[*left], own.iter().copied());
            add(&mut slopes[*right], own.iter().copied());
        }
        Operation::Select { inputs, picks } => {
            for (row, own) in own_rows.enumerate() {
                let mut joined = vec![0.0; inputs.iter().map(|&input| widths[input]).sum()];
                for (pick, slope) in picks.iter().zip(own) {
                    pick.iter().for_each(|&place| joined[place as usize] += slope);
                }
                let mut rest = &joined[..];
                for &input in inputs {
                    let part;
                    (part, rest) = rest.split_at(widths[input]);
                    if let Some(slopes) = slopes[input].chunks_exact_mut(part.len()).nth(row) {
                        add(slopes, part.iter().copied());
                    }
                }
            }
        }
        Operation::MaxPool { input, windows } | Operation::SumPool { input, windows } => {
            let rows = slopes[*input].chunks_exact_mut(widths[*input]);
            for ((slopes, row), own) in
                rows.zip(values[*input].chunks(widths[*input])).zip(own_rows)
            {
                for (window, slope) in windows.members.chunks_exact(windows.size).zip(own) {
                    let members = window.iter().flatten().map(|&place| place as usize);
                    if matches!(operation, Operation::SumPool { .. }) {
                        members.for_each(|place| slopes[place] += slope);
                    } else if let Some(place) = members.map(|it| ranked(row[it], it)).max() {
                        slopes[place as u32 as usize] += slope;
                    }
                }
            }
        }
        Operation::Activate { input, function: Activation::Clip { low, high } } => {
            let passed = |(&slope, x): (&f32, &f32)| keep_if((low < x) & (x < high), slope);
            add(&mut slopes[*input], own.iter().zip(&values[*input]).map(passed));
        }
        Operation::Activate { input, function: Activation::Curve(curve) } => {
            let inputs = values[*input].iter().zip((0..widths[*input]).cycle());
            let slope = |place, x| match table {
                Some(table) => table.piece(place, x)[0],
                None => curve.slope(place, x),
            };
            let terms = own.iter().zip(inputs).map(|(own, (&x, place))| own * slope(place, x));
            add(&mut slopes[*input], terms);
        }
    }
}

/// An integer that orders as `value` does and ends in `place`, so that a maximum needs no branch.
fn ranked(value: f32, place: usize) -> i64 {
    let bits = value.to_bits().cast_signed();
    i64::from(bits ^ ((bits >> 31) & i32::MAX)) << 32 | place as i64
}

fn add(sums: &mut [f32], terms: impl Iterator<Item = f32>) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}
