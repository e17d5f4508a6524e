//! What each column accepts, and how it is sent.

use tacita_plan::card::{EVEN_BITS, Field, MAX_LISTED, Range, Spacing, key, keyed};
use tacita_plan::integer::largest_code;

use super::column::{Column, OTHER_TEXT};
use super::function::{Domain, Function, Values, last_where, spans};
use super::graph::{Bend, Graph, Outcome};
use super::step::{Id, Step};
use crate::quantise::public_range;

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
            let range = if is_stepped { Range::FINITE } else { self.range(seen, margin)? };
            if is_exact
                || is_stepped
                || bends().any(|it| matches!(it, Bend::Stepped | Bend::Curved))
            {
                (Spacing::Exact(range), ([range.low, range.high].map(key), Values::Keys(column)))
            } else {
                let (low, top) = (range.value(0, EVEN_BITS), largest_code(EVEN_BITS));
                let step = (f64::from(range.high) - low) / f64::from(top);
                (Spacing::Even(range), ([1, top], Values::Even { low, step }))
            }
        };
        let field = Field { spacing, takes_gaps: gap.is_some(), gap_mark: column.gap_mark() };
        Ok((field, Domain { codes, gap, values }))
    }

    /// The numbers that it takes, if an encoder refuses all others.
    fn only_numbers(&self) -> Outcome<Option<Vec<f32>>> {
        let codes = [f32::MIN, f32::MAX].map(key);
        let domain = Domain { codes, gap: None, values: Values::Keys(self.column) };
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
    fn range(&self, seen: Vec<f32>, margin: f64) -> Outcome<Range> {
        let (accepts, inside) = (self.acceptance(), seen.first().copied());
        let Range { low, high } = public_range(seen, margin);
        let is_taken = |code: u32| accepts(self.column.widen(keyed(code)));
        let (low, high) = (key(low), key(high));
        let inside = inside.map_or(high, key).clamp(low, high);
        let first = !last_where([!inside, !low], |code| is_taken(!code));
        let range = Range { low: keyed(first), high: keyed(last_where([inside, high], is_taken)) };
        ensure!(range.is_valid(), "the pipeline computes an infinite or undefined value from it");
        Ok(range)
    }
}
