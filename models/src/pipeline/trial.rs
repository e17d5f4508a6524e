//! How closely a model's last sums follow its pipeline, and which columns keep them from it.

use tacita_data::Rows;
use tacita_plan::Model;
use tacita_plan::card::{Encoding, Range, Spacing, even_step, key, keyed};
use tacita_plan::integer;

use super::description::{Layout, Pipeline};
use super::fields::Uses;
use super::reading::{Kind, Reading};

/// So many typical rows are tried, and as many along the columns' curves.
const TRIED_ROWS: usize = 256;
/// Scores that span more than this are on a scale of their own, and their errors count for less.
const LOGIT_SPAN: f64 = 32.0;
/// A cause is sought among so many columns, in so many rows.
const SUSPECTS: [usize; 2] = [256, 4];
/// A column is named if its last digit accounts for this share of the error.
const GUILT: f64 = 1.0 / 8.0;
const MOST_NAMED: usize = 4;

pub(super) struct Trial<'a> {
    pub pipeline: &'a Pipeline,
    pub layout: &'a Layout,
    pub rows: &'a Rows,
    pub reading: &'a Reading,
    pub model: &'a Model,
}

/// The largest error of any last sum, by three measures.
#[derive(Clone, Copy, Default)]
pub(super) struct Errors {
    absolute: f64,
    /// That of a value is a share of the span of its kind.
    pub scaled: f64,
    /// That of a score is also less if it spans more than logits do.
    pub telling: f64,
}

/// A column of numbers that has a range.
struct Ranged {
    /// Its place among the graph's columns.
    column: usize,
    /// Its place in a row.
    place: usize,
    range: Range,
    /// The distance between its codes, or 0 if they are keys.
    step: f64,
    is_curved: bool,
}

impl Trial<'_> {
    fn ranged(&self) -> Vec<Ranged> {
        let Encoding::Fields(fields) = &self.model.card().encoding else { return Vec::new() };
        let uses = Uses::all(&self.pipeline.graph, &self.pipeline.ending.ids());
        let columns = self.layout.columns.iter().zip(fields);
        let ranged = columns.filter_map(|(&(column, ref places), field)| {
            let (range, step) = match field.spacing {
                Spacing::Even(range) => (range, even_step(range)),
                Spacing::Exact(range) => (range, 0.0),
                Spacing::Listed(_) | Spacing::Categories => return None,
            };
            let is_curved = uses[column].is_curved();
            Some(Ranged { column, place: places.start, range, step, is_curved })
        });
        ranged.collect()
    }

    fn typical(&self, most: usize) -> impl Iterator<Item = &[f32]> + Clone {
        self.rows.iter().step_by(self.rows.len().div_ceil(most))
    }

    /// Typical rows, each with one curved column somewhere in its range: by turns evenly among its
    /// magnitudes, and among its values.
    fn along_curves(&self) -> Vec<Vec<f32>> {
        // Multiples of this fall in step with no power of two.
        const GOLDEN: f64 = 0.618_033_988_749_895;
        let curved: Vec<_> = self.ranged().into_iter().filter(|it| it.is_curved).collect();
        let turns = curved.iter().flat_map(|it| [(it, true), (it, false)]).cycle();
        let rows = self.typical(TRIED_ROWS).cycle().zip(turns).take(TRIED_ROWS).zip(1..);
        let moved = rows.map(|((row, (column, is_by_key)), number)| {
            let (share, mut row) = ((f64::from(number) * GOLDEN).fract(), row.to_vec());
            let between = |[low, high]: [f64; 2]| low + share * (high - low);
            let ends = [column.range.low, column.range.high];
            row[column.place] = match is_by_key {
                true => keyed(between(ends.map(|it| key(it).into())) as u32),
                false => between(ends.map(f64::from)) as f32,
            };
            row
        });
        moved.collect()
    }

    /// What the last sums should be, given the number of each of the graph's columns.
    fn truths(&self, cells: &[f64]) -> Vec<f64> {
        let numbers = self.pipeline.graph.evaluate(&self.pipeline.needed, cells);
        let sum = |terms: &Vec<(usize, f64)>| terms.iter().map(|it| it.1 * numbers[it.0]).sum();
        self.reading.numbers.iter().map(sum).collect()
    }

    /// Each of the last sums has an origin and a unit in `scales`.
    pub fn errors(&self, scales: &[(f64, f64)]) -> Errors {
        let (card, parameters) = (self.model.card(), self.model.parameters());
        let last = card.plan.stages.last().and_then(integer::Stage::linear);
        let last = last.expect("a pipeline ends in sums");
        let mut found = vec![(0.0, [f64::MAX, f64::MIN]); scales.len()];
        let (typical, others) = (self.typical(TRIED_ROWS), self.along_curves());
        let others = others.iter().map(|row| (&row[..], false));
        for (row, is_typical) in typical.map(|row| (row, true)).chain(others) {
            let (codes, accepted) = card.encode_evenly(row);
            if accepted != [true] {
                continue;
            }
            let trace = integer::trace(&card.plan, parameters, &codes);
            let sums = last.sums(&parameters[parameters.len() - 1], &trace);
            let truths = self.truths(&self.pipeline.cells(self.layout, row));
            for (place, (error, [least, most])) in found.iter_mut().enumerate() {
                let ((origin, unit), truth) = (scales[place], truths[place]);
                *error = (origin + f64::from(sums[place]) * unit - truth).abs().max(*error);
                if is_typical {
                    (*least, *most) = (truth.min(*least), truth.max(*most));
                }
            }
        }
        let are_values = matches!(self.reading.kind, Kind::Values(_));
        found.into_iter().fold(Errors::default(), |all, (error, [least, most])| {
            let span = (most - least).max(most.max(-least) / 1e3);
            let [scaled, telling] = match are_values {
                true => [if span > 0.0 { error / span } else { 0.0 }; 2],
                false => [error, error / (span / LOGIT_SPAN).max(1.0)],
            };
            Errors {
                absolute: all.absolute.max(error),
                scaled: all.scaled.max(scaled),
                telling: all.telling.max(telling),
            }
        })
    }

    /// How far the last sums move with the least change that a column can be sent with.
    fn last_digit(&self, column: &Ranged) -> f64 {
        let moved = |row: &[f32]| {
            let (mut cells, size) =
                (self.pipeline.cells(self.layout, row), row[column.place].abs());
            let before = self.truths(&cells);
            cells[column.column] += f64::from(size.next_up() - size).max(column.step);
            let after = self.truths(&cells);
            before.iter().zip(after).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
        };
        self.typical(SUSPECTS[1]).map(moved).fold(0.0, f64::max)
    }

    /// The columns behind these `errors`, and what would help.
    pub fn cause(&self, errors: Errors) -> Option<String> {
        let ranged = self.ranged();
        let named = |is_meant: &dyn Fn(&Ranged) -> bool| {
            let meant = ranged.iter().take(SUSPECTS[0]).filter(|it| is_meant(it)).take(MOST_NAMED);
            let names: Vec<_> = meant.map(|it| self.layout.schema.value_name(it.place)).collect();
            (!names.is_empty()).then(|| names.join(" and "))
        };
        if let Some(names) = named(&|it| self.last_digit(it) >= GUILT * errors.absolute) {
            return Some(format!(
                "it depends on more digits of {names} than the seven that are sent. Subtract a \
                 fixed origin, or give a difference its own column, and fit it again"
            ));
        }
        named(&|it| it.is_curved).map(|names| {
            format!(
                "its curve of {names} may be too steep to follow. Transform the values in the \
                 table itself, and fit it again"
            )
        })
    }
}
