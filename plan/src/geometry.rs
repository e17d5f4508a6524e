//! Which weight joins which input to which output.
//!
//! Every linear map is a grouped 2-D convolution: a dense layer has a 1x1 image, and a scale per
//! value has one group per value. Inputs and outputs are stored channels last. Weights are indexed
//! by input channel, kernel row, kernel column and output channel within the group, so that all
//! the weights of one input lie together.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::limits::{Demand, Invalid, MAX_VALUES, at_most, product};

const MAX_KERNEL: u128 = 1 << 14;

/// A sliding window along one image axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    /// Its length before the window passes.
    pub input: usize,
    /// How many positions the window takes.
    pub output: usize,
    /// The window's taps.
    pub kernel: usize,
    /// Inputs between neighbouring positions.
    pub stride: usize,
    /// Inputs between neighbouring taps.
    pub dilation: usize,
    /// Zeros before the first input; those after the last follow from `output`.
    pub padding: usize,
}

impl Axis {
    /// An axis along which each output reads only the input at its own place.
    pub const fn pointwise(length: usize) -> Self {
        Self { input: length, output: length, kernel: 1, stride: 1, dilation: 1, padding: 0 }
    }

    /// The input that `output` reads at kernel position `tap`, unless that is padding.
    pub fn source(&self, output: usize, tap: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation)
            .checked_sub(self.padding)
            .filter(|&input| input < self.input)
    }

    fn is_sane(self) -> bool {
        let sizes = [self.input, self.output, self.kernel, self.stride, self.dilation];
        sizes.iter().all(|size| (1..=MAX_VALUES).contains(size)) && self.padding <= MAX_VALUES
    }

    /// Each kernel position at which an output reads `input`, with that output.
    pub fn readers(self, input: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..self.kernel).filter_map(move |tap| {
            let offset = (input + self.padding).checked_sub(tap * self.dilation)?;
            let output = offset / self.stride;
            (offset.is_multiple_of(self.stride) && output < self.output).then_some((tap, output))
        })
    }
}

/// The shape of a grouped convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    /// Sets of channels that do not mix.
    pub groups: usize,
    /// The channels that one group reads.
    pub inputs_per_group: usize,
    /// The channels that it makes.
    pub outputs_per_group: usize,
    /// Down the image.
    pub rows: Axis,
    /// Across it.
    pub columns: Axis,
}

/// `outputs_per_group` consecutive outputs, which one input feeds through consecutive weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The first of them.
    pub output: usize,
    /// The weight of the first.
    pub weight: usize,
}

/// One product in an output's sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tap {
    /// The input's place.
    pub input: usize,
    /// The weight's.
    pub weight: usize,
}

impl Geometry {
    /// Every input feeds every output.
    pub const fn dense(inputs: usize, outputs: usize) -> Self {
        Self {
            groups: 1,
            inputs_per_group: inputs,
            outputs_per_group: outputs,
            rows: Axis::pointwise(1),
            columns: Axis::pointwise(1),
        }
    }

    /// Output `i` is input `i` times weight `i`.
    pub const fn diagonal(values: usize) -> Self {
        Self { groups: values, ..Self::dense(1, 1) }
    }

    /// Those of all groups.
    pub fn input_channels(&self) -> usize {
        self.groups * self.inputs_per_group
    }

    /// Those of all groups.
    pub fn output_channels(&self) -> usize {
        self.groups * self.outputs_per_group
    }

    /// The values that it reads.
    pub fn inputs(&self) -> usize {
        self.rows.input * self.columns.input * self.input_channels()
    }

    /// The values that it makes.
    pub fn outputs(&self) -> usize {
        self.rows.output * self.columns.output * self.output_channels()
    }

    pub(crate) fn output_dimensions(&self) -> [usize; 3] {
        [self.rows.output, self.columns.output, self.output_channels()]
    }

    /// How many it has.
    pub fn weights(&self) -> usize {
        self.output_channels() * self.fan_in()
    }

    /// How many products each output sums, padding included.
    pub fn fan_in(&self) -> usize {
        self.inputs_per_group * self.rows.kernel * self.columns.kernel
    }

    /// Whether each output channel reads only its own input channel.
    pub fn is_depthwise(&self) -> bool {
        self.inputs_per_group == 1 && self.outputs_per_group == 1
    }

    /// The `weights` of a depthwise map tap after tap, with the channels last.
    pub fn by_tap<T: Copy>(&self, weights: &[T]) -> Vec<T> {
        let (area, mut by_tap) = (self.fan_in(), Vec::with_capacity(weights.len()));
        (0..area).for_each(|tap| by_tap.extend(weights[tap..].iter().step_by(area)));
        by_tap
    }

    /// Where the weights of `channel` at one kernel position start.
    pub fn first_weight(&self, channel: usize, row_tap: usize, column_tap: usize) -> usize {
        ((channel * self.rows.kernel + row_tap) * self.columns.kernel + column_tap)
            * self.outputs_per_group
    }

    /// The map by columns: everything that `input` feeds.
    pub fn runs(&self, input: usize) -> impl Iterator<Item = Run> + '_ {
        let (place, channel) = (input / self.input_channels(), input % self.input_channels());
        let first_output = channel / self.inputs_per_group * self.outputs_per_group;
        let columns = self.columns.readers(place % self.columns.input);
        self.rows.readers(place / self.columns.input).flat_map(move |(row_tap, row)| {
            columns.clone().map(move |(column_tap, column)| Run {
                output: (row * self.columns.output + column) * self.output_channels()
                    + first_output,
                weight: self.first_weight(channel, row_tap, column_tap),
            })
        })
    }

    /// The map by rows: the `fan_in` products of `output`, `None` where it reads padding.
    pub fn taps(&self, output: usize) -> impl Iterator<Item = Option<Tap>> + '_ {
        let (place, channel) = (output / self.output_channels(), output % self.output_channels());
        let (row, column) = (place / self.columns.output, place % self.columns.output);
        let (group, member) = (channel / self.outputs_per_group, channel % self.outputs_per_group);
        let first_channel = group * self.inputs_per_group;
        (0..self.rows.kernel).flat_map(move |row_tap| {
            (0..self.columns.kernel).flat_map(move |column_tap| {
                let source =
                    self.rows.source(row, row_tap).zip(self.columns.source(column, column_tap));
                (first_channel..first_channel + self.inputs_per_group).map(move |channel| {
                    source.map(|(row, column)| Tap {
                        input: (row * self.columns.input + column) * self.input_channels()
                            + channel,
                        weight: self.first_weight(channel, row_tap, column_tap) + member,
                    })
                })
            })
        })
    }

    /// Visits the kernel positions of one output pixel, but for padding, with the input and the
    /// first weight of channel 0 there.
    #[inline(always)]
    pub(crate) fn patch(&self, pixel: usize, mut visit: impl FnMut(usize, usize)) {
        let Self { rows, columns, .. } = *self;
        let (row, column) = (pixel / columns.output, pixel % columns.output);
        for row_tap in 0..rows.kernel {
            let Some(row) = rows.source(row, row_tap) else { continue };
            for column_tap in 0..columns.kernel {
                let Some(column) = columns.source(column, column_tap) else { continue };
                let input = (row * columns.input + column) * self.input_channels();
                visit(input, self.first_weight(0, row_tap, column_tap));
            }
        }
    }

    /// Once this passes, no other method panics or overflows.
    pub(crate) fn validate(&self) -> Result<Demand, Invalid> {
        let Self { groups, inputs_per_group, outputs_per_group, rows, columns } = *self;
        let is_sane = rows.is_sane() && columns.is_sane();
        Invalid::unless(is_sane, "a convolution's window is out of range")?;
        let inputs = product(&[groups, inputs_per_group, rows.input, columns.input]);
        let outputs = product(&[groups, outputs_per_group, rows.output, columns.output]);
        Invalid::unless(inputs > 0 && outputs > 0, "a term is empty")?;
        at_most(inputs.max(outputs), MAX_VALUES as u128, "values in one tensor")?;
        let kernel = product(&[rows.kernel, columns.kernel]);
        at_most(kernel, MAX_KERNEL, "taps in a kernel")?;
        // Engines walk a term by its outputs or by its inputs, so the longer walk counts.
        let steps = kernel * inputs.max(outputs * inputs_per_group as u128);
        Ok(Demand { wires: inputs, steps, parameters: self.weights() as u128, ..Demand::default() })
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if *self == Self::dense(self.inputs(), self.outputs()) {
            formatter.write_str("dense")
        } else if self.fan_in() == 1 && self.outputs_per_group == 1 {
            formatter.write_str("scale")
        } else {
            write!(formatter, "{}x{} convolution", self.rows.kernel, self.columns.kernel)
        }
    }
}

/// Equal-sized sets of values, each pooled into one, as a plain list. A plan holds their strides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Windows {
    /// The members of one window, padding included.
    pub size: usize,
    /// Window after window, the place of each member. `None` is padding, which takes no part.
    pub members: Vec<Option<u32>>,
}

impl Windows {
    /// How many windows there are.
    pub fn count(&self) -> usize {
        self.members.len() / self.size
    }
}
