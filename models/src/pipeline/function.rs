//! A function of one root, as a function of that root's code: where it jumps, and which straight
//! pieces follow it.

use std::cell::RefCell;
use std::collections::BTreeSet;

use tacita_plan::card::keyed;

use super::column::Column;
use super::graph::{Graph, Outcome};
use super::step::{Id, Step};
use crate::float::formula::{Binary, Unary};

/// The most places where one function jumps or bends.
const MOST_EDGES: usize = 1 << 14;
/// A chord is tried at so many places, less one.
const SAMPLES: u64 = 8;
/// It is also tried at every multiple of this, which is the first or the middle key of a power of two.
/// A function of keys bends anew in each of those, and even samples can miss that in them all.
const HALF_OCTAVE: u32 = 1 << (f32::MANTISSA_DIGITS - 2);

/// The value of each code of a root. Those outside `codes` count as the nearest within, so every bit
/// pattern acts as some row's does.
#[derive(Clone)]
pub(super) struct Domain<'a> {
    /// The first and the last that stand for values.
    pub codes: [u32; 2],
    /// What the code 0 stands for, if it is a gap's.
    pub gap: Option<f64>,
    pub values: Values<'a>,
    /// The values in some typical rows, if it is a column's.
    pub typical: Vec<f64>,
}

#[derive(Clone)]
pub(super) enum Values<'a> {
    /// `low + code * step`.
    Even { low: f64, step: f64 },
    /// Each code is the key of a number in this column.
    Keys(&'a Column),
    /// One for each code, from the first.
    Listed(Vec<f64>),
}

impl<'a> Domain<'a> {
    /// One that has no gap.
    pub fn new(codes: [u32; 2], values: Values<'a>) -> Self {
        Self { codes, gap: None, values, typical: Vec::new() }
    }

    pub fn value(&self, code: u32) -> f64 {
        let within = code.clamp(self.codes[0], self.codes[1]);
        match (self.gap, &self.values) {
            (Some(gap), _) if code == 0 => gap,
            (_, Values::Even { low, step }) => low + f64::from(within) * step,
            (_, Values::Keys(column)) => {
                // A mark is sent as a gap, so its own key is no row's.
                let single = keyed(within);
                column.widen(if column.gap_mark() == Some(single) {
                    single.next_up()
                } else {
                    single
                })
            }
            (_, Values::Listed(values)) => values[(within - self.codes[0]) as usize],
        }
    }
}

/// The steps from a root to a function of it.
pub(super) struct Function<'a> {
    graph: &'a Graph,
    /// Ascending, so that the last is the result.
    steps: Vec<Id>,
    root: Option<Id>,
    values: RefCell<Vec<f64>>,
}

impl<'a> Function<'a> {
    pub fn new(graph: &'a Graph, id: Id) -> Self {
        let (root, mut open, mut steps) =
            (graph.numbers[id].root, BTreeSet::from([id]), Vec::new());
        while let Some(id) = open.pop_last() {
            steps.push(id);
            open.extend(graph.step(id).operands().into_iter().filter(|_| Some(id) != root));
        }
        steps.reverse();
        Self { graph, steps, root, values: RefCell::default() }
    }

    fn place(&self, id: Id) -> usize {
        self.steps.partition_point(|&step| step < id)
    }

    /// Its value where its root is `x`.
    pub fn at(&self, x: f64) -> f64 {
        let mut values = self.values.borrow_mut();
        values.clear();
        for &id in &self.steps {
            let of = |operand| values[self.place(operand)];
            let value = if Some(id) == self.root { x } else { self.graph.step(id).at(of) };
            values.push(value);
        }
        values[values.len() - 1]
    }

    /// Whether it takes a logarithm or a power, which ratios move more than differences do.
    pub fn has_power(&self) -> bool {
        use Unary::{Log, Reciprocal};
        let is_power = |step: &Step| {
            matches!(step, Step::Unary(Log | Reciprocal, _) | Step::Binary(Binary::Pow, ..))
        };
        self.steps.iter().any(|&id| is_power(self.graph.step(id)))
    }

    /// The standard deviation of its values at these `places`.
    pub fn spread(&self, places: &[f64]) -> f64 {
        let values: Vec<_> =
            places.iter().map(|&x| self.at(x)).filter(|it| it.is_finite()).collect();
        let count = values.len().max(1) as f64;
        let mean = values.iter().sum::<f64>() / count;
        (values.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / count).sqrt()
    }

    fn cases(&self, x: f64) -> Vec<usize> {
        self.at(x);
        let values = self.values.borrow();
        let steps = self.steps.iter().filter(|&&id| Some(id) != self.root);
        steps.map(|&id| self.graph.step(id).case(|operand| values[self.place(operand)])).collect()
    }

    /// The ascending codes before which it may jump or bend. Between them it only rises or falls.
    pub fn edges(&self, domain: &Domain) -> Outcome<Vec<u32>> {
        let mut edges = Vec::from_iter(domain.gap.map(|_| 1));
        if let Values::Listed(_) = domain.values {
            edges.extend(domain.codes[0] + 1..=domain.codes[1]);
            return Ok(edges);
        }
        let end = |code: u32| (code, self.cases(domain.value(code)));
        let mut open = vec![domain.codes.map(end)];
        while let Some([low, high]) = open.pop() {
            match high.0 - low.0 {
                _ if low.1 == high.1 => {}
                1 => edges.push(high.0),
                _ => {
                    let middle = end(low.0.midpoint(high.0));
                    open.extend([[middle.clone(), high], [low, middle]]);
                }
            }
            ensure!(
                edges.len() <= MOST_EDGES,
                "a function of one value has over {MOST_EDGES} pieces"
            );
        }
        Ok(edges)
    }
}

/// The first and the last code between each two `edges`, from 0 to `top`.
pub(super) fn spans(edges: &[u32], top: u32) -> impl Iterator<Item = [u32; 2]> {
    let firsts = [0].into_iter().chain(edges.iter().copied());
    firsts.zip(edges.iter().map(|edge| edge - 1).chain([top])).map(|(first, last)| [first, last])
}

/// The last code from `first` to `last` for which something `holds`, if it does up to some code.
pub(super) fn last_where([mut first, mut last]: [u32; 2], holds: impl Fn(u32) -> bool) -> u32 {
    while first < last {
        let middle = last - (last - first) / 2;
        if holds(middle) { first = middle } else { last = middle - 1 }
    }
    first
}

/// Spans that cover the `smooth` ones, on each of which `function` stays within `tolerance` of its
/// chord. `None` if that takes more than `most`.
pub(super) fn chords(
    function: impl Fn(u32) -> f64,
    smooth: &[[u32; 2]],
    tolerance: f64,
    most: usize,
) -> Option<Vec<[u32; 2]>> {
    let is_straight = |first: u32, last: u32| {
        let (start, end, length) = (function(first), function(last), u64::from(last - first));
        let even = (1..SAMPLES).map(|sample| length * sample / SAMPLES);
        let halves = first / HALF_OCTAVE + 1..=last / HALF_OCTAVE;
        even.chain(halves.map(|half| u64::from(half * HALF_OCTAVE - first))).all(|offset| {
            let chord = start + (end - start) * offset as f64 / length.max(1) as f64;
            (function(first + offset as u32) - chord).abs() <= tolerance
        })
    };
    let mut chords = Vec::new();
    for &[mut first, last] in smooth {
        loop {
            let end = match is_straight(first, last) {
                true => last,
                false => last_where([first, last], |end| is_straight(first, end)),
            };
            chords.push([first, end]);
            if chords.len() > most {
                return None;
            }
            if end == last {
                break;
            }
            first = end + 1;
        }
    }
    Some(chords)
}
