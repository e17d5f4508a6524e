//! A whole pipeline in floating point: the rows that it takes, and its answer for each.

use std::collections::{HashMap, HashSet};

use tacita_data::Schema;
use tacita_data::escape::{listed, quoted};
use tacita_data::names::{Found, Index};

use super::column::{Column, OTHER_TEXT};
use super::ending::Ending;
use super::fields::Uses;
use super::graph::{Ensemble, Graph, Outcome};
use super::step::largest;
use crate::trees::Link;

/// A model of a table's columns, as its library computes it.
#[derive(Clone)]
pub struct Pipeline {
    pub(super) graph: Graph,
    pub(super) ending: Ending,
    /// For each of the graph's numbers, whether the ending depends on it.
    pub(super) needed: Vec<bool>,
}

/// The rows of a pipeline.
pub struct Layout {
    /// It has only the columns that count, if they have names.
    pub schema: Schema,
    /// For each of those, its place among the graph's, and its places in a row.
    pub(super) columns: Vec<(usize, std::ops::Range<usize>)>,
}

/// A pipeline's answer for one row.
pub struct Truth {
    /// The class, unless it is a regression.
    pub label: Option<usize>,
    /// How far that is from changing, in the probability if there is one.
    pub margin: f64,
    /// The values, the probabilities, or else the scores.
    pub scores: Vec<f64>,
}

/// What skl2onnx calls the input for a column of this name.
fn mangled(name: &str) -> String {
    let lead = name.starts_with(|it: char| it.is_ascii_digit()).then_some('_');
    let kept = |it: char| if it.is_alphanumeric() || it == '+' { it } else { '_' };
    lead.into_iter().chain(name.chars().map(kept)).collect()
}

/// Gives each of `columns` the one of a table's `names` that an exporter has made its own of.
fn restore_names(columns: &mut [Column], names: &[String], needed: &[bool]) -> Outcome<()> {
    let (index, mut sources) = (Index::new(names), HashMap::<_, Vec<_>>::new());
    let own: HashSet<_> = columns.iter().filter_map(|column| column.name.clone()).collect();
    for name in names.iter().filter(|name| !own.contains(*name)) {
        sources.entry(mangled(name)).or_default().push(name);
    }
    let present: HashSet<_> = names.iter().collect();
    for column in columns {
        let Some(name) = column.name.as_mut().filter(|it| !present.contains(&**it)) else {
            continue;
        };
        match sources.get(name).map(Vec::as_slice) {
            Some(&[source]) => name.clone_from(source),
            _ => ensure!(
                !needed[column.id] || !name.contains('_') || index.find(name) != Found::Nowhere,
                "missing column {}; the table has {}. If the exporter has changed the names, list \
                 the columns in the order of the file's inputs with --features",
                quoted(name),
                listed(names)
            ),
        }
    }
    Ok(())
}

impl Pipeline {
    /// # Panics
    /// If `ending` has an id that `graph` has not given out.
    pub fn new(mut graph: Graph, mut ending: Ending) -> Outcome<Self> {
        if let Ending::Classes { names, rivals, chances } = &mut ending {
            let count = rivals.len();
            ensure!(
                count > 1
                    && [0, count].contains(&names.len())
                    && chances.as_ref().is_none_or(|it| it.len() == count),
                "a classifier needs two or more classes, and a score for each"
            );
            *rivals = graph.rivals(rivals);
        }
        ensure!(!ending.ids().is_empty(), "it gives no value");
        Ok(Self { needed: graph.needed(&ending.ids()), graph, ending })
    }

    /// The names of its classes, which may be none, and their number. `None` for a regression.
    pub fn classes(&self) -> Option<(&[String], usize)> {
        let Ending::Classes { names, rivals, .. } = &self.ending else { return None };
        Some((names, rivals.len()))
    }

    /// How many numbers and texts it is given.
    pub fn inputs(&self) -> usize {
        self.graph.columns.len()
    }

    /// Names its inputs. If `are_stated`, there is one of `names` for each. Otherwise they are a
    /// table's, and go in order to the inputs that have no name.
    pub fn name_inputs(&mut self, names: &[String], are_stated: bool) -> Outcome<()> {
        let columns = &mut self.graph.columns;
        if are_stated && names.len() == columns.len() {
            columns.iter_mut().for_each(|column| column.name = None);
        }
        restore_names(columns, names, &self.needed)?;
        let own = Index::new(columns.iter().filter_map(|column| column.name.as_ref()));
        let free: Vec<_> = names.iter().filter(|name| own.find(name) == Found::Nowhere).collect();
        let unnamed: Vec<_> = columns.iter_mut().filter(|column| column.name.is_none()).collect();
        ensure!(
            unnamed.len() == free.len() || (unnamed.is_empty() && !are_stated),
            "the pipeline takes {} values without names, but there are {} features ({}); name the \
             label's column with --label, or the features with --features",
            unnamed.len(),
            free.len(),
            listed(free)
        );
        unnamed
            .into_iter()
            .zip(free)
            .for_each(|(column, name)| column.name = Some(name.trim().into()));
        Ok(())
    }

    /// The rows that it takes.
    pub fn layout(&self) -> Outcome<Layout> {
        let all = Uses::all(&self.graph, &self.ending.ids());
        if all.iter().all(|uses| uses.column.name.is_none() && uses.column.categories.is_none()) {
            let schema = Schema::Image { shape: vec![all.len()], preprocessing: None };
            return Ok(Layout {
                schema,
                columns: (0..all.len()).map(|at| (at, at..at + 1)).collect(),
            });
        }
        let (mut table, mut columns, mut end) = (Vec::new(), Vec::new(), 0);
        for (place, uses) in all.iter().enumerate().filter(|(_, uses)| uses.is_used()) {
            let name =
                uses.column.name.as_ref().ok_or("its inputs need names; calibrate on a table")?;
            let mut column = tacita_data::Column::number(name.trim());
            if let Some(categories) = &uses.column.categories {
                ensure!(
                    !categories.is_empty(),
                    "the texts in the column {} are never encoded",
                    quoted(name)
                );
                column.categories = categories.keys().cloned().collect();
                column.takes_others = uses.acceptance()(OTHER_TEXT);
                column.is_verbatim = !uses.column.has_codes;
            }
            columns.push((place, end..end + column.width()));
            end += column.width();
            table.push(column);
        }
        let schema = Schema::Table(table);
        schema.validate()?;
        Ok(Layout { schema, columns })
    }

    /// The number of each of the graph's columns, for one row.
    pub(super) fn cells(&self, layout: &Layout, row: &[f32]) -> Vec<f64> {
        let mut columns = vec![f64::NAN; self.graph.columns.len()];
        for (place, values) in &layout.columns {
            columns[*place] = self.graph.columns[*place].number(&row[values.clone()]);
        }
        columns
    }

    /// Every number that is needed, for one row.
    pub(super) fn numbers(&self, layout: &Layout, row: &[f32]) -> Vec<f64> {
        self.graph.evaluate(&self.needed, &self.cells(layout, row))
    }

    /// Its answer for one row. The second of two classes wins above any `threshold`.
    pub fn answer(&self, layout: &Layout, row: &[f32], threshold: Option<f64>) -> Truth {
        let numbers = self.numbers(layout, row);
        let of = |ids: &[usize]| -> Vec<f64> { ids.iter().map(|&id| numbers[id]).collect() };
        let (mut rivals, scores) = match &self.ending {
            Ending::Values(values) => {
                return Truth { label: None, margin: f64::MAX, scores: of(values) };
            }
            Ending::Classes { rivals, chances, .. } => (of(rivals), chances.as_deref().map(of)),
        };
        let lead = (rivals.len() == 2).then(|| vec![0.0, rivals[1] - rivals[0]]);
        let mut ranked = scores.clone().or(lead).unwrap_or_else(|| rivals.clone());
        let shown = ranked.clone();
        if let Some(share) = threshold {
            ranked[0] = if scores.is_some() { share } else { (share / (1.0 - share)).ln() };
            rivals.clone_from(&ranked);
        }
        ranked.sort_by(|a, b| b.total_cmp(a));
        Truth {
            label: Some(largest(rivals.into_iter()) as usize),
            margin: ranked[0] - ranked[1],
            scores: shown,
        }
    }

    /// Drops the probabilities unless they are such for all `rows`. An exporter may divide margins by
    /// their sum, as it does probabilities.
    pub fn doubt_chances<'a>(
        &mut self,
        layout: &Layout,
        mut rows: impl Iterator<Item = &'a [f32]>,
    ) {
        let is_share = |it: &f64| it.is_nan() || (-1e-3..=1.001).contains(it);
        if !rows.all(|row| self.answer(layout, row, None).scores.iter().all(is_share))
            && let Ending::Classes { chances, .. } = &mut self.ending
        {
            *chances = None;
        }
    }

    /// The ensemble whose own answer is the pipeline's, if it reads nothing but columns.
    pub(super) fn lone_ensemble(&self) -> Option<&Ensemble> {
        let is_whole = |it: &&Ensemble| {
            let is_column =
                |&id: &usize| self.graph.column_of(id).is_some() || self.graph.known(id).is_some();
            it.features.iter().all(is_column)
                && match (&self.ending, it.link) {
                    (Ending::Values(values), Link::Identity | Link::Exp) => *values == it.results,
                    (Ending::Values(_), _) | (_, Link::Identity | Link::Exp) => false,
                    (Ending::Classes { rivals, chances, .. }, _) => {
                        *chances.as_ref().unwrap_or(rivals) == it.results
                    }
                }
        };
        self.graph.ensembles.iter().find(is_whole)
    }
}
