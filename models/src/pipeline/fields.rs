//! What each column accepts, and how it is sent.

use tacita_plan::card::{EVEN_BITS, Field, MAX_LISTED, Range, Spacing, even_step, key, keyed};
use tacita_plan::integer::largest_code;

use super::column::{Column, OTHER_TEXT};
use super::function::{Domain, Function, Values, last_where, spans};
use super::graph::{Bend, Graph, Outcome};
use super::step::{Id, Step};
use crate::quantise::public_range;

/// The margins of the columns' ranges that are tried, in spans of what was seen.
pub(super) const MARGINS: [f64; 4] = [8.0, 4.0, 1.0, 0.25];
/// Under a logarithm or a power, a margin of 1 is this ratio.
const RATIO: f64 = 8.0;
/// The most values that stand for a column's typical ones.
const TYPICAL_VALUES: usize = 1024;

/// A column, with the functions of it that the rest of a pipeline reads.
pub(super) struct Uses<'a> {
    graph: &'a Graph,
    pub column: &'a Column,
    /// Those that go into arithmetic, which has no use for a gap.
    in_sums: Vec<Id>,
    is_in_trees: bool,
}

impl<'a> Uses<'a> {
    /// Those of each column, on the way to `results`.
    pub fn all(graph: &'a Graph, results: &[Id]) -> Vec<Self> {
        let unused = |column| Self { graph, column, in_sums: Vec::new(), is_in_trees: false };
        let mut all: Vec<_> = graph.columns.iter().map(unused).collect();
        let mut add = |id: Id, is_in_trees: bool| match graph.column_of(id) {
            Some(column) if is_in_trees => all[column].is_in_trees = true,
            Some(column) => all[column].in_sums.push(id),
            None => {}
        };
        results.iter().for_each(|&id| add(id, false));
        for (id, is_needed) in graph.needed(results).into_iter().enumerate() {
            if is_needed && graph.column_of(id).is_none() {
                let is_in_trees = matches!(graph.step(id), Step::Trees { .. });
                graph.reads(id).into_iter().for_each(|operand| add(operand, is_in_trees));
            }
        }
        for uses in &mut all {
            uses.in_sums.sort_unstable();
            uses.in_sums.dedup();
        }
        all
    }

    pub fn is_used(&self) -> bool {
        self.is_in_trees || !self.in_sums.is_empty()
    }

    /// Whether arithmetic reads a curve of it.
    pub fn is_curved(&self) -> bool {
        self.in_sums.iter().any(|&id| self.graph.numbers[id].bend == Bend::Curved)
    }

    fn functions(&self, ids: &[Id]) -> Vec<Function<'a>> {
        ids.iter().map(|&id| Function::new(self.graph, id)).collect()
    }

    /// Tells whether the pipeline has an answer for a value of the column.
    pub fn acceptance(&self) -> impl Fn(f64) -> bool + use<'a> {
        let (demands, in_sums) =
            (self.functions(&self.column.demands), self.functions(&self.in_sums));
        move |x| {
            demands.iter().all(|it| it.at(x) != 0.0)
                && in_sums.iter().all(|it| it.at(x).is_finite())
        }
    }

    /// Its field and its codes. A range has a `margin` around the numbers that were `seen`, and
    /// `is_exact` asks for keys where even codes would do.
    pub fn encode(
        &self,
        seen: Vec<f32>,
        margin: f64,
        is_exact: bool,
    ) -> Outcome<(Field, Domain<'a>)> {
        let (column, accepts) = (self.column, self.acceptance());
        let gap = accepts(column.gap).then_some(column.gap);
        let listed = |values: Vec<f64>| {
            ensure!(
                (1..=MAX_LISTED).contains(&values.len()),
                "it must have 1 to {MAX_LISTED} categories"
            );
            Ok(([1, values.len() as u32], Values::Listed(values)))
        };
        let typical = seen.iter().step_by(seen.len().div_ceil(TYPICAL_VALUES).max(1));
        let typical = typical.map(|&it| f64::from(it)).collect();
        let bends = || self.in_sums.iter().map(|&id| self.graph.numbers[id].bend);
        let (spacing, (codes, values)) = if let Some(categories) = &column.categories {
            let others = accepts(OTHER_TEXT).then_some(OTHER_TEXT);
            (Spacing::Categories, listed(categories.values().copied().chain(others).collect())?)
        } else if let Some(mut numbers) = self.only_numbers()? {
            // An encoder learns an imputed mean as a category, which the card must not list.
            numbers.retain(|it| !column.fills.contains(it) || seen.contains(it));
            let values = listed(numbers.iter().map(|&it| column.widen(it)).collect())?;
            (Spacing::Listed(numbers), values)
        } else {
            let is_stepped = bends().all(|it| matches!(it, Bend::Level | Bend::Stepped));
            let range = if is_stepped { Range::FINITE } else { self.range(&seen, margin)? };
            if is_exact
                || is_stepped
                || bends().any(|it| matches!(it, Bend::Stepped | Bend::Curved))
            {
                (Spacing::Exact(range), ([range.low, range.high].map(key), Values::Keys(column)))
            } else {
                // Precision is short once margins narrow, and then whole numbers had better be exact.
                let is_aligned = margin < MARGINS[0] && seen.iter().all(|it| it.fract() == 0.0);
                let range = if is_aligned { aligned(range) } else { range };
                let values = Values::Even { low: range.low.into(), step: even_step(range) };
                (Spacing::Even(range), ([1, largest_code(EVEN_BITS)], values))
            }
        };
        let field = Field { spacing, takes_gaps: gap.is_some(), gap_mark: column.gap_mark() };
        Ok((field, Domain { codes, gap, values, typical }))
    }

    /// The numbers that it takes, if an encoder refuses all others.
    fn only_numbers(&self) -> Outcome<Option<Vec<f32>>> {
        let codes = [f32::MIN, f32::MAX].map(key);
        let domain = Domain::new(codes, Values::Keys(self.column));
        let demands = self.functions(&self.column.demands);
        let mut edges =
            demands.iter().map(|it| it.edges(&domain)).collect::<Outcome<Vec<_>>>()?.concat();
        edges.sort_unstable();
        edges.dedup();
        let holds = |span: &[u32; 2]| demands.iter().all(|it| it.at(domain.value(span[0])) != 0.0);
        let taken: Vec<_> = spans(&edges, u32::MAX).filter(holds).collect();
        if taken.len() > edges.len() {
            return Ok(None);
        }
        // A cast to integers lets the neighbours of each category through.
        let number = |span: [u32; 2]| match span.map(keyed) {
            [only, last] if only == last => Ok(only),
            [first, last] if first.ceil() == last.floor() => Ok(last.floor() + 0.0),
            _ => Err("an encoder reads numbers that are not the column's own".to_owned()),
        };
        taken.into_iter().map(number).collect::<Outcome<_>>().map(Some)
    }

    /// Around what was `seen`, as far as the pipeline is defined.
    fn range(&self, seen: &[f32], margin: f64) -> Outcome<Range> {
        let (accepts, inside) = (self.acceptance(), seen.first().copied());
        let Range { mut low, high } = public_range(seen.to_vec(), margin);
        if let Some(least) = seen.iter().copied().reduce(f32::min)
            && self.functions(&self.in_sums).iter().any(Function::has_power)
        {
            let passes_zero = accepts(-f64::from(f32::MIN_POSITIVE)) && accepts(0.0);
            low = low.max(low_by_ratio(least.into(), margin, passes_zero) as f32);
        }
        let is_taken = |code: u32| accepts(self.column.widen(keyed(code)));
        let (low, high) = (key(low), key(high));
        let inside = inside.map_or(high, key).clamp(low, high);
        let first = !last_where([!inside, !low], |code| is_taken(!code));
        let range = Range { low: keyed(first), high: keyed(last_where([inside, high], is_taken)) };
        ensure!(range.is_valid(), "the pipeline computes an infinite or undefined value from it");
        Ok(range)
    }
}

/// Where the range of a logarithm or a power starts: at a power of four, well below the `least` value
/// that was seen. Farther down it would span so much that no precision were left for real values.
/// A function that `passes_zero` keeps 0, unless the margin is the narrowest.
fn low_by_ratio(least: f64, margin: f64, passes_zero: bool) -> f64 {
    let fours = |size: f64| size.log2() / 2.0;
    if least < 0.0 {
        -(2.0 * fours(-least * (1.0 + margin)).ceil()).exp2()
    } else if least == 0.0 || (passes_zero && margin >= 1.0) {
        0.0
    } else {
        (2.0 * fours(least / (RATIO * margin)).floor()).exp2()
    }
}

/// `range`, up to where its width is a power of two.
fn aligned(range: Range) -> Range {
    let width = (f64::from(range.high) - f64::from(range.low)).log2().ceil().exp2();
    let wider = Range { high: (f64::from(range.low) + width) as f32, ..range };
    if wider.is_valid() { wider } else { range }
}
