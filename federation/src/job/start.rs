//! The arrays that a custom job starts from, and which of them are buffers.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;
use tacita_data::escape::quoted;
use tacita_data::{NamedArray, read_archive};

use crate::arrays::{Array, Element, Form, Parameters, Values};
use crate::sum::{digest, to_bytes};
use crate::{Digest, Error, Result};

const MAX_ARRAYS: usize = 10_000;
const MAX_VALUES: usize = 1 << 28;

/// How PyTorch, Keras and Flax name running statistics.
const STATISTICS: [&str; 5] =
    ["running_mean", "running_var", "moving_mean", "moving_variance", "batch_stats"];

/// A custom job's first model. Every party holds it, so the coordinator has no say in it.
#[derive(Clone, Default)]
pub struct Start {
    /// Their forms are those of every later model.
    pub arrays: Parameters,
    /// One for each array.
    pub labels: Vec<Label>,
}

/// What a job knows of an array besides its form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Label {
    /// `arr_0` and so on, if it has none of its own.
    pub name: String,
    /// NumPy's name for the type in which a trainer gets it.
    pub dtype: String,
    /// A running statistic, a counter or a constant, which no optimiser may move.
    pub is_buffer: bool,
}

impl Start {
    pub(super) fn read(path: &Path, buffers: Option<&[String]>) -> Result<Self> {
        let refuse = |why: String| Error::Job(format!("model.start: {why}"));
        let stored = read_archive(path, MAX_ARRAYS, MAX_VALUES);
        let (mut arrays, mut labels) = (Vec::new(), Vec::new());
        for NamedArray { name, dtype, shape, values } in
            stored.map_err(|it| refuse(it.to_string()))?
        {
            ensure!(!has_nan(&values), refuse(format!("array {} holds NaN", quoted(&name))));
            arrays.push(Array::new(shape, values));
            labels.push(Label { name, dtype, is_buffer: false });
        }
        ensure!(!arrays.is_empty(), refuse(format!("{path:?} holds no array")));
        let start = Self { arrays: Parameters::new(&arrays), labels };
        for name in buffers.unwrap_or_default() {
            let why = || format!("model.buffers: {} is no array of {path:?}", quoted(name));
            ensure!(start.labels.iter().any(|label| label.name == *name), Error::Job(why()));
        }
        Ok(start.with_buffers(buffers))
    }

    pub(super) fn unnamed(arrays: Parameters, buffers: Option<&[String]>) -> Self {
        let label = |(place, form): (usize, &Form)| {
            let dtype = match form.element {
                Element::F32 => "float32",
                Element::F64 => "float64",
                Element::I64 => "int64",
            };
            Label { name: unnamed(place), dtype: dtype.into(), is_buffer: false }
        };
        let labels = arrays.forms().iter().enumerate().map(label).collect();
        Self { arrays, labels }.with_buffers(buffers)
    }

    /// Whatever the archive's packing, byte order and layout.
    pub(super) fn digest(&self) -> Digest {
        digest(&[&self.arrays.bulk.digest(), &to_bytes(&self.labels)])
    }

    /// An array without a name that may as well be a running statistic as a weight.
    pub(crate) fn doubtful(&self) -> Option<&Label> {
        let is_plain = |place: &usize| !self.labels[*place].is_buffer;
        let pairs = (0..self.labels.len()).filter(|&place| self.is_unnamed_pair(place));
        // A scale and a shift that come before known statistics are weights.
        let is_explained = |place: &usize| {
            let end = (*place..).find(|&next| !self.is_unnamed_pair(next));
            end.is_some_and(|end| !is_plain(&end))
        };
        pairs.filter(|place| !is_explained(place)).find(is_plain).map(|place| &self.labels[place])
    }

    /// Integers are always buffers. Floats are if they are `listed`, or else if they look it.
    fn with_buffers(mut self, listed: Option<&[String]>) -> Self {
        let listed = listed.map(|names| names.iter().collect::<BTreeSet<_>>());
        let forms = self.arrays.forms();
        // PyTorch lists a running mean, a running variance and then their counter.
        let begins_statistics = |place: usize| {
            let is_counter = |form: &Form| form.element == Element::I64 && form.shape.is_empty();
            self.is_unnamed_pair(place) && forms.get(place + 2).is_some_and(is_counter)
        };
        let is_buffer = |(place, Label { name, .. }): (usize, &Label)| match &listed {
            _ if forms[place].element == Element::I64 => true,
            Some(listed) => listed.contains(name),
            None => {
                STATISTICS.iter().any(|word| name.contains(word))
                    || (place.saturating_sub(1)..=place).any(begins_statistics)
            }
        };
        let found: Vec<_> = self.labels.iter().enumerate().map(is_buffer).collect();
        self.labels.iter_mut().zip(found).for_each(|(label, found)| label.is_buffer = found);
        self
    }

    /// Whether this array and the next are like vectors of floats, as a mean and a variance are.
    fn is_unnamed_pair(&self, place: usize) -> bool {
        let Some([first, second]) = self.arrays.forms().get(place..place + 2) else { return false };
        let is_vector = first.element != Element::I64 && first.shape.len() == 1;
        is_vector && first == second && self.labels[place].name == unnamed(place)
    }
}

/// What `numpy.savez` calls an array of a list.
fn unnamed(place: usize) -> String {
    format!("arr_{place}")
}

fn has_nan(values: &Values) -> bool {
    match values {
        Values::F32(values) => values.iter().any(|value| value.is_nan()),
        Values::F64(values) => values.iter().any(|value| value.is_nan()),
        Values::I64(_) => false,
    }
}
