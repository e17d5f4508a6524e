//! Convolution and its derivatives, as matrix products.
//!
//! A *position* is one output pixel of one row, counted across the whole batch. For each group,
//! the weights are a column-major `outputs_per_group` by `fan_in` matrix, and a position's *patch*
//! is the column of `fan_in` inputs that they multiply.
//!
//! nalgebra 0.35 runs out of bounds in a small product unless the result and the left factor have
//! contiguous columns. The type `DMatrixView<T>` promises those, and the one view that lacks them
//! never leaves [`outer_products`].

pub(crate) mod depthwise;

use std::ops::Range;

use nalgebra::{DMatrixView, DMatrixViewMut, Dyn, RealField, U1};
use tacita_plan::geometry::{Axis, Geometry};

use super::matrix::{Layout, multiply_add};

/// How many patch entries are laid out at once: enough for a fast product, within the cache.
const BLOCK_ENTRIES: usize = 1 << 16;

/// The outputs for a batch of rows.
pub fn forward(geometry: &Geometry, weights: &[f32], bias: &[f32], input: &[f32]) -> Vec<f32> {
    let (members, channels) = (geometry.outputs_per_group, geometry.output_channels());
    let fan_in = geometry.fan_in();
    let positions = input.len() / geometry.inputs() * geometry.outputs() / channels;
    let mut output = bias.repeat(positions);
    if geometry.is_depthwise() {
        depthwise::forward(geometry, weights, input, &mut output);
        return output;
    }
    let mut patches = Vec::new();
    // Long patches leave the cache in any case, and then wide blocks share the reading of weights.
    let block = (BLOCK_ENTRIES / fan_in).max((64 * BLOCK_ENTRIES / fan_in).clamp(1, 64));
    for first in (0..positions).step_by(block) {
        let count = block.min(positions - first);
        for (group, weights) in weights.chunks_exact(members * fan_in).enumerate() {
            let patches = unfold(geometry, group, input, first..first + count, &mut patches);
            let layout = Layout {
                rows: members,
                depth: fan_in,
                columns: count,
                right_stride: fan_in,
                sums_stride: channels,
            };
            multiply_add(
                layout,
                weights,
                patches,
                &mut output[first * channels + group * members..],
            );
        }
    }
    output
}

/// Adds what the outputs' `slopes` contribute to those of the `input`, for a batch of rows.
pub fn backward(geometry: &Geometry, weights: &[f32], slopes: &[f32], input: &mut [f32]) {
    if geometry.is_depthwise() {
        return depthwise::backward(geometry, weights, slopes, input);
    }
    let (members, fan_in) = (geometry.outputs_per_group, geometry.fan_in());
    let (depth, area) = (geometry.inputs_per_group, geometry.rows.kernel * geometry.columns.kernel);
    let (channels, columns) =
        (geometry.output_channels(), slopes.len() / geometry.output_channels());
    let layout = Layout {
        rows: fan_in,
        depth: members,
        columns,
        right_stride: channels,
        sums_stride: fan_in,
    };
    for (group, weights) in weights.chunks_exact(members * fan_in).enumerate() {
        let weights = DMatrixView::from_slice(weights, members, fan_in).transpose();
        let mut patches = vec![0.0; columns * fan_in];
        multiply_add(layout, weights.as_slice(), &slopes[group * members..], &mut patches);
        for (position, patch) in patches.chunks_exact(fan_in).enumerate() {
            for_each_tap(geometry, group, position, |tap, start| {
                for (channel, sum) in input[start..start + depth].iter_mut().enumerate() {
                    *sum += patch[channel * area + tap];
                }
            });
        }
    }
}

/// One group's patches at `positions`, one after another, in `buffer` if they need copying.
pub fn unfold<'a>(
    geometry: &Geometry,
    group: usize,
    input: &'a [f32],
    positions: Range<usize>,
    buffer: &'a mut Vec<f32>,
) -> &'a [f32] {
    let Geometry { rows, columns, inputs_per_group: depth, .. } = *geometry;
    let pointwise = |axis: Axis| axis == Axis::pointwise(axis.input);
    if geometry.groups == 1 && pointwise(rows) && pointwise(columns) {
        return &input[positions.start * depth..positions.end * depth];
    }
    buffer.clear();
    buffer.resize(positions.len() * geometry.fan_in(), 0.0);
    let area = rows.kernel * columns.kernel;
    for (position, patch) in positions.zip(buffer.chunks_exact_mut(geometry.fan_in())) {
        for_each_tap(geometry, group, position, |tap, start| {
            for (channel, &value) in input[start..start + depth].iter().enumerate() {
                patch[channel * area + tap] = value;
            }
        });
    }
    buffer
}

/// Visits each tap of the kernel at `position` that is not on padding, with the place in the batch
/// at which the group's channels start there.
#[inline]
fn for_each_tap(
    geometry: &Geometry,
    group: usize,
    position: usize,
    mut visit: impl FnMut(usize, usize),
) {
    let Geometry { rows, columns, groups, inputs_per_group: depth, .. } = *geometry;
    let pixels = rows.output * columns.output;
    let first = position / pixels * geometry.inputs() + group * depth;
    let (row, column) = (position % pixels / columns.output, position % columns.output);
    for row_tap in 0..rows.kernel {
        let Some(row) = rows.source(row, row_tap) else { continue };
        for column_tap in 0..columns.kernel {
            let Some(column) = columns.source(column, column_tap) else { continue };
            let start = first + (row * columns.input + column) * groups * depth;
            visit(row_tap * columns.kernel + column_tap, start);
        }
    }
}

/// One group's share of a batch of `outputs`, with a column for each position.
pub fn of_group<'a>(geometry: &Geometry, group: usize, outputs: &'a [f32]) -> DMatrixView<'a, f32> {
    let (members, channels) = (geometry.outputs_per_group, geometry.output_channels());
    let (positions, own) = (Dyn(outputs.len() / channels), &outputs[group * members..]);
    DMatrixView::from_slice_with_strides_generic(own, Dyn(members), positions, U1, Dyn(channels))
}

/// Sets `sums` to `kept` times themselves, plus the outer product of each column of `left` with
/// that of `right`. For a group's slopes and patches, those are the slopes of its weights. Only training
/// needs them, so their last bits may differ between processors.
pub fn outer_products<T: RealField>(sums: &mut [T], kept: T, left: DMatrixView<T>, right: &[T]) {
    let length = right.len() / left.ncols();
    let transposed =
        DMatrixView::<T, Dyn, Dyn>::from_slice_with_strides(right, left.ncols(), length, length, 1);
    DMatrixViewMut::from_slice(sums, left.nrows(), length).gemm(T::one(), &left, &transposed, kept);
}

pub fn is_dense(geometry: &Geometry) -> bool {
    *geometry == Geometry::dense(geometry.inputs_per_group, geometry.outputs_per_group)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn axis() -> impl Strategy<Value = Axis> {
        (1..7usize, 1..6usize, 1..4usize, 1..3usize, 1..3usize, 0..3usize).prop_map(
            |(input, output, kernel, stride, dilation, padding)| Axis {
                input,
                output,
                kernel,
                stride,
                dilation,
                padding,
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn equals_the_sum_of_taps(
            (groups, inputs_per_group, outputs_per_group) in (1..4usize, 1..9usize, 1..9usize),
            (rows, columns) in (axis(), axis()),
            batch in 0..60usize,
        ) {
            let geometry = Geometry { groups, inputs_per_group, outputs_per_group, rows, columns };
            // Small whole numbers add up exactly in any order.
            let numbers = |n| (0..n).map(|i| (i * i % 23) as f32 - 11.0).collect::<Vec<_>>();
            let (weights, bias) = (numbers(geometry.weights()), numbers(geometry.output_channels()));
            let input = numbers(batch * geometry.inputs());
            let mut expected = Vec::new();
            for row in input.chunks(geometry.inputs()) {
                expected.extend((0..geometry.outputs()).map(|output| {
                    let taps = geometry.taps(output).flatten();
                    taps.map(|tap| row[tap.input] * weights[tap.weight]).sum::<f32>()
                        + bias[output % bias.len()]
                }));
            }
            prop_assert_eq!(forward(&geometry, &weights, &bias, &input), expected);
        }
    }
}
