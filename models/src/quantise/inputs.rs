//! Which values a model accepts. The ranges are public, so they rest on no few rows.

use std::collections::{HashMap, HashSet};
use std::ops;

use tacita_data::{Input, Rows, Schema};
use tacita_plan::card::{Encoding, Range, Run};
use tacita_plan::geometry::Geometry;

use super::codes;
use super::sample::MANY_VALUES;
use super::span::{Span, length};
use super::staged::{Staged, Tensor};
use super::whole;
use crate::float::{Network, Operation};

/// The margin of a range that rests on one column, in spans of what was seen.
const COLUMN_MARGIN: f64 = 4.0;
/// The margin of a range that rests on all the values of all the rows, or that must fit few bits.
pub const NARROW_MARGIN: f64 = 1.0;
/// The last resort of a model whose large weights cancel, as a regression's on correlated columns do.
pub const LEAST_MARGIN: f64 = 0.25;
/// The rows that go farthest either way have no say in a range.
const IGNORED_ROWS: usize = 4;
/// No more rows are read than hold this many values, or else than this many.
const MOST_VALUES: usize = 1 << 22;
const ENOUGH_ROWS: usize = 2048;
/// Bounds the span of a mostly constant column that the network all but ignores.
const WIDEST_GUESS: f64 = 1e6;

fn is_byte(value: f32) -> bool {
    f32::from(value as u8) == value
}

/// A column's margin under fixed `bits`. It grows more slowly than the codes get finer.
pub fn margin(bits: Option<u32>) -> f64 {
    match bits {
        Some(..=9) => NARROW_MARGIN,
        Some(10) => 1.5,
        Some(11) => 2.5,
        _ => COLUMN_MARGIN,
    }
}

/// Whether all of a row is of one kind: one input, with no codes.
fn is_plain(network: &Network) -> bool {
    network.inputs.is_empty() && network.vocabularies.is_empty()
}

/// The channels of a row. A convolution needs one scale for all of an image or a signal.
pub fn tensor(network: &Network) -> Tensor {
    let slides = |it: &Geometry| it.inputs() != it.input_channels() && !whole::is_covered(it);
    let slides = network.nodes.iter().any(
        |node| matches!(&node.operation, Operation::Linear { geometry, .. } if slides(geometry)),
    );
    let only = [Input::new("", network.input_shape.clone())];
    let inputs = if network.inputs.is_empty() { &only[..] } else { &network.inputs };
    let (mut channel, mut known) = (Vec::new(), HashMap::new());
    for (input, places) in Input::with_places(inputs) {
        let numbers = places.len() - network.vocabularies.range(places.clone()).count();
        let has_axes = input.shape.iter().filter(|&&length| length > 1).count() > 1;
        let is_shared = slides && (is_plain(network) || has_axes || numbers >= MANY_VALUES);
        channel.extend(places.clone().map(|place| {
            let is_apart = !is_shared || network.vocabularies.contains_key(&place);
            let next = known.len();
            *known.entry((is_apart, if is_apart { place } else { places.start })).or_insert(next)
        }));
    }
    Tensor { channel, channels: known.len() }
}

/// `ranges`, with those that any codes need.
pub fn with_codes(graph: &Staged, mut ranges: Vec<Range>) -> Vec<Range> {
    for (&place, &vocabulary) in &graph.network.vocabularies {
        let first = ranges[0];
        ranges.resize(graph.tensors[0].values(), first);
        ranges[place] = codes::range(vocabulary);
    }
    ranges
}

pub fn encoding(graph: &Staged, ranges: &[Range]) -> Encoding {
    if is_plain(&graph.network) {
        return Encoding::Uniform(ranges.to_vec());
    }
    let vocabulary = |place| graph.network.vocabularies.get(&place).copied();
    let each = ranges.iter().copied().cycle().zip((0..graph.tensors[0].values()).map(vocabulary));
    Encoding::Runs(Run::all(each))
}

/// Valid `ranges`, made one if they are equal or if the network slides over its input.
pub fn given(graph: &Staged, ranges: &[Range]) -> Vec<Range> {
    let hull = |a: Range, b: Range| Range { low: a.low.min(b.low), high: a.high.max(b.high) };
    let shared =
        graph.tensors[0].channels < ranges.len() || ranges.iter().all(|&it| it == ranges[0]);
    if shared { vec![ranges.iter().copied().fold(ranges[0], hull)] } else { ranges.to_vec() }
}

/// One number from each row, in order.
struct Sorted(Vec<f32>);

impl Sorted {
    fn of(numbers: impl Iterator<Item = f32>) -> Self {
        let mut numbers: Vec<f32> = numbers.collect();
        numbers.sort_unstable_by(f32::total_cmp);
        Self(numbers)
    }

    /// The number with `rank` others between it and the low or the high `end`.
    fn inside(&self, end: usize, rank: usize) -> f64 {
        self.0[[rank, self.0.len() - 1 - rank][end]].into()
    }

    fn median(&self) -> f64 {
        self.inside(0, self.0.len() / 2)
    }

    /// A guess at the farthest number from `centre`: from the last row that counts, the tail is
    /// taken to grow twice more as it did from the row four times as far in.
    fn extreme(&self, end: usize, centre: f64) -> f64 {
        let [last, earlier] =
            [1, 4].map(|times| self.inside(end, times * (IGNORED_ROWS + 1) - 1) - centre);
        let steepest = (160.0 / self.0.len() as f64).max(4.0);
        let growth =
            if last * earlier > 0.0 { (last / earlier).powi(2).min(steepest) } else { steepest };
        centre + last * growth.max(1.0)
    }

    fn span(&self) -> Span {
        [0, 1].map(|end| self.extreme(end, self.median()))
    }

    /// Whether most rows have one value, so that the few others may be anywhere.
    fn is_sparse(&self) -> bool {
        let ends = [0, 1].map(|end| self.inside(end, IGNORED_ROWS));
        ends.contains(&self.median()) && ends != [0.0, 1.0]
    }
}

/// One range for all the values, or one for each. There are at least [`super::MIN_ROWS`] rows.
pub fn ranges(schema: &Schema, graph: &Staged, rows: &Rows, margin: f64) -> Vec<Range> {
    let every = rows.len().div_ceil((MOST_VALUES / rows.width()).max(ENOUGH_ROWS));
    let of_input = |schema: &Schema, places: ops::Range<usize>| {
        let rows: Vec<_> = rows.iter().step_by(every).map(|row| &row[places.clone()]).collect();
        ranges_at(places, schema, graph, &rows, margin)
    };
    if schema.inputs().is_empty() {
        return of_input(schema, 0..rows.width());
    }
    let each = |(input, places): (&Input, ops::Range<usize>)| {
        of_input(&input.schema(), places).into_iter().cycle().take(input.width())
    };
    Input::with_places(schema.inputs()).flat_map(each).collect()
}

/// The same for one input, of which `rows` hold only the `places`.
fn ranges_at(
    places: ops::Range<usize>,
    schema: &Schema,
    graph: &Staged,
    rows: &[&[f32]],
    margin: f64,
) -> Vec<Range> {
    let (is_array, is_image) = match schema {
        Schema::Image { preprocessing: Some(_), .. } => (true, true),
        Schema::Array(shape) | Schema::Image { shape, .. } => {
            (true, shape.len() > 1 && places.len() > 1)
        }
        Schema::Table(_) | Schema::Inputs(_) => (false, false),
    };
    let (width, is_wide) = (places.len(), places.len() >= MANY_VALUES);
    let of_rows = |pick: fn(f32, f32) -> f32| {
        Sorted::of(rows.iter().map(|row| row.iter().copied().fold(row[0], pick)))
    };
    let ends = [of_rows(f32::min), of_rows(f32::max)];
    let others = rows.iter().filter(|row| !row.iter().all(|&value| is_byte(value))).count();
    let is_bright = ends[1].inside(1, IGNORED_ROWS) >= 128.0;
    if others <= IGNORED_ROWS && (is_image || (is_wide && is_bright)) {
        return vec![Range::BYTE];
    }

    let centre = ends[0].median().midpoint(ends[1].median());
    let [low, high] = [0, 1].map(|end| ends[end].extreme(end, centre));
    let shared = vec![Range::around(low, high, NARROW_MARGIN)];
    if graph.tensors[0].channel[places.clone()].iter().collect::<HashSet<_>>().len() < width {
        return shared;
    }
    let column = |place: usize| Sorted::of(rows.iter().map(|row| row[place]));
    let columns: Vec<Sorted> = (0..width).map(column).collect();
    // An image's corner may be blank in every row seen, and still take any value.
    let broad = columns.iter().filter(|it| 16.0 * length(it.span()) >= high - low).count();
    if is_array && is_wide && 2 * broad >= width {
        return shared;
    }
    let spans = spans(&columns, &influences(graph)[places]).into_iter();
    let mut ranges: Vec<_> = spans.map(|[low, high]| Range::around(low, high, margin)).collect();
    let mut first = 0;
    for column in schema.columns() {
        ranges[first..][..column.categories.len()].fill(Range { low: 0.0, high: 1.0 });
        first += column.width();
    }
    ranges
}

/// Each column's span. The rows cannot tell that of a sparse one, but the network can: it is taken
/// to move the first layer as much as a typical column does.
fn spans(columns: &[Sorted], influences: &[f64]) -> Vec<Span> {
    let effect = |(column, influence): (&Sorted, &f64)| {
        (!column.is_sparse()).then(|| (length(column.span()) * influence) as f32)
    };
    let effects = Sorted::of(columns.iter().zip(influences).filter_map(effect));
    let span = |(column, influence): (&Sorted, &f64)| {
        let (span, middle) = (column.span(), column.median());
        if !column.is_sparse() || effects.0.is_empty() {
            return span;
        }
        let guess = (effects.median() / influence).min(WIDEST_GUESS);
        let least = if length(span) > 0.0 { length(span) } else { middle.abs().max(1.0) };
        // A power of two says little about the weights.
        let half = libm::log2(guess).ceil().exp2() / 2.0;
        if guess > least { [span[0].min(middle - half), span[1].max(middle + half)] } else { span }
    };
    columns.iter().zip(influences).map(span).collect()
}

/// For each input, the length of the vector of the weights that read it.
fn influences(graph: &Staged) -> Vec<f64> {
    let mut squares = vec![0.0; graph.tensors[0].values()];
    let terms = (0..graph.tensors.len()).flat_map(|tensor| graph.terms(tensor));
    for term in terms.filter(|term| term.source == 0) {
        for (input, place) in term.reads() {
            for run in term.geometry.runs(input) {
                let weights = &term.weights[run.weight..][..term.geometry.outputs_per_group];
                squares[place] += weights.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>();
            }
        }
    }
    squares.into_iter().map(f64::sqrt).collect()
}

/// The range of one column of a pipeline, which holds all that was `seen`, however rare.
pub fn public_range(seen: Vec<f32>, margin: f64) -> Range {
    let seen = Sorted::of(seen.into_iter());
    let Some((&least, &most)) = seen.0.first().zip(seen.0.last()) else {
        return Range::around(0.0, 0.0, margin);
    };
    let [low, high] = if seen.0.len() < super::MIN_ROWS { [seen.median(); 2] } else { seen.span() };
    // A rare value shows only its order of magnitude.
    let mut ranges = (0..64).map(|times| Range::around(low, high, margin * 4.0_f64.powi(times)));
    let holds_all = |range: &Range| {
        let room = (f64::from(range.high) - f64::from(range.low)) * margin.min(1.0) / 16.0;
        f64::from(range.low) + room <= least.into() && f64::from(most) + room <= range.high.into()
    };
    ranges.find(holds_all).unwrap_or(Range::FINITE)
}
