//! Table 1: the rows that a study rests on, overall and by outcome.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tacita_data::Column;

use super::text::{HIDDEN, Sheet, count, decimal, figure};
use crate::Job;
use crate::page::Page;

/// A description of the rows that have an outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// All of them.
    pub all: Group,
    /// Those of each outcome, in a summary.
    pub groups: Vec<Group>,
    /// How many further rows lack the outcome, and are left out of everything.
    pub without_outcome: Option<u64>,
    /// The deviation of the noise in each count that was summed; 0 without an epsilon.
    pub noise: f64,
}

/// Some of the rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// Such as `died=1`.
    pub name: String,
    /// How many there are.
    pub rows: Option<u64>,
    /// For each feature, and then for any target or time.
    pub columns: Vec<Figures>,
    /// The deviation of the noise in its rows, and in those of a category.
    pub noise: f64,
}

/// One column in one group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    /// The rows that have a value.
    pub present: Option<u64>,
    /// Those that have a gap.
    pub missing: Option<u64>,
    /// Of a numeric column's values.
    pub mean: Option<f64>,
    /// Their standard deviation, with `present - 1` for its denominator.
    pub deviation: Option<f64>,
    /// That of the mean, with any noise.
    pub standard_error: Option<f64>,
    /// The lower quartile, the median and the upper quartile, in a summary.
    pub quartiles: [Option<f32>; 3],
    /// The rows of each category.
    pub categories: Vec<Option<u64>>,
}

impl Figures {
    fn mean_cell(&self, is_noisy: bool) -> String {
        let Some(mean) = self.mean else { return HIDDEN.into() };
        let deviation = self.deviation.map_or(HIDDEN.into(), |it| figure(it, it, 3));
        match self.standard_error.filter(|_| is_noisy) {
            Some(it) => format!("{} ±{} ({deviation})", figure(mean, it, 2), figure(it, it, 2)),
            None => format!("{} ({deviation})", figure(mean, self.deviation.unwrap_or(mean), 3)),
        }
    }

    /// What the shares of a group with so many noisy `rows` are of, so that they add up.
    fn whole(&self, rows: Option<u64>) -> Option<u64> {
        let shown = self.categories.iter().chain([&self.missing]).flatten().sum();
        let is_all = !self.categories.is_empty() && !self.categories.contains(&None);
        if is_all { Some(shown) } else { rows.map(|rows| rows.max(shown)) }
    }

    fn median_cell(&self) -> String {
        // A value that was read with few digits keeps them.
        let shortest = |it: f32| {
            let rounded = figure(it.into(), self.deviation.unwrap_or(it.into()), 3);
            std::cmp::min_by_key(rounded, it.to_string(), String::len)
        };
        let [lower, median, upper] = self.quartiles.map(|it| it.map_or(HIDDEN.into(), shortest));
        if self.quartiles[1].is_some() { format!("{median} [{lower}, {upper}]") } else { median }
    }

    fn results(&self, column: &Column) -> Value {
        let Self { present, missing, mean, deviation, standard_error, .. } = self;
        let [lower, median, upper] = self.quartiles.map(|quartile| quartile.map(decimal));
        let categories = column.categories.iter().zip(&self.categories);
        let categories = categories.map(|(name, rows)| json!({ "name": name, "rows": rows }));
        json!({
            "name": column.name, "present": present, "missing": missing,
            "mean": mean, "deviation": deviation, "standard_error": standard_error,
            "lower_quartile": lower, "median": median, "upper_quartile": upper,
            "categories": categories.collect::<Vec<_>>(),
        })
    }
}

impl Group {
    /// A count that is made of so many `summed` ones, with any noise.
    fn count_cell(&self, rows: Option<u64>, summed: usize) -> String {
        match rows {
            _ if self.noise == 0.0 => count(rows),
            Some(rows) => format!("{rows} ±{:.0}", (self.noise * (summed as f64).sqrt()).max(1.0)),
            None => "too few to tell".into(),
        }
    }

    /// The same with its share, for a `part` of the column in this `place`.
    fn share_cell(&self, place: usize, part: Option<u64>, summed: usize) -> String {
        let (whole, decimals) = if self.noise > 0.0 {
            (self.columns[place].whole(self.rows), 0)
        } else {
            (self.rows, 1)
        };
        let cell = self.count_cell(part, summed);
        match part.zip(whole) {
            Some((part, whole @ 1..)) => {
                format!("{cell} ({:.decimals$}%)", 100.0 * part as f64 / whole as f64)
            }
            _ => cell,
        }
    }

    fn results(&self, job: &Job) -> Map<String, Value> {
        let columns = job.described_columns();
        let mut all: Vec<Value> =
            self.columns.iter().zip(&columns).map(|(it, column)| it.results(column)).collect();
        let outcome = all.split_off(job.data.features.len()).pop().map(|it| ("outcome".into(), it));
        [
            ("rows".into(), self.rows.into()),
            ("noise".into(), self.noise.into()),
            ("columns".into(), all.into()),
        ]
        .into_iter()
        .chain(outcome)
        .collect()
    }
}

impl Table {
    fn sheet(&self, job: &Job) -> Sheet {
        let groups = || [&self.all].into_iter().chain(&self.groups);
        let row =
            |name: String, cell: &dyn Fn(&Group) -> String| (name, groups().map(cell).collect());
        let mut rows = vec![row("rows".into(), &|group| group.count_cell(group.rows, 1))];
        for (at, Column { name, categories, .. }) in job.described_columns().iter().enumerate() {
            rows.push(match categories.len() {
                0 => row(format!("{name}, mean (SD)"), &|group| {
                    group.columns[at].mean_cell(self.noise > 0.0)
                }),
                _ => (name.clone(), Vec::new()),
            });
            if self.all.columns[at].quartiles[1].is_some() {
                rows.push(row("  median [quartiles]".into(), &|group| {
                    group.columns[at].median_cell()
                }));
            }
            for (place, category) in categories.iter().enumerate() {
                let cell =
                    |group: &Group| group.share_cell(at, group.columns[at].categories[place], 1);
                rows.push(row(format!("  {category}"), &cell));
            }
            if self.all.columns[at].missing != Some(0) {
                rows.push(row("  missing".into(), &|group| {
                    group.share_cell(at, group.columns[at].missing, 1 + categories.len().max(1))
                }));
            }
        }
        Sheet {
            header: [String::new()].into_iter().chain(groups().map(|it| it.name.clone())).collect(),
            rows,
        }
    }

    /// What the reader must know of the table's figures.
    fn caution(&self, sheet: &Sheet) -> Option<String> {
        if self.noise > 0.0 {
            return Some(format!(
                "Every figure carries noise, so counts need not add up. ± is one deviation of a \
                 count's noise, or a mean's standard error with its noise; deviations and quartiles \
                 are rougher. \"Too few to tell\" is under three times its noise, and {HIDDEN} is lost \
                 in it."
            ));
        }
        let hides =
            sheet.rows.iter().flat_map(|(_, cells)| cells).any(|cell| cell.contains(HIDDEN));
        hides.then(|| {
            format!(
                "{HIDDEN} rests on fewer than five rows, or would give such a count away. Where a \
                 column's gaps are hidden, its means and deviations are rounded to about a standard error."
            )
        })
    }

    fn exclusion(&self) -> Option<String> {
        let rows = match self.without_outcome {
            None if self.noise == 0.0 => "Fewer than five".into(),
            None | Some(0) => return None,
            Some(rows) if self.noise > 0.0 => format!("About {rows}"),
            Some(rows) => rows.to_string(),
        };
        Some(format!("{rows} further rows have no outcome, and are left out."))
    }

    pub(super) fn lines(&self, job: &Job) -> Vec<String> {
        let sheet = job.has_summary().then(|| self.sheet(job));
        let lines =
            sheet.iter().flat_map(|sheet| sheet.lines().into_iter().chain(self.caution(sheet)));
        lines.chain(self.exclusion()).collect()
    }

    pub(super) fn write(&self, job: &Job, page: &mut Page) {
        let sheet = self.sheet(job);
        page.heading("Table 1: the rows");
        sheet.write(page);
        self.caution(&sheet).into_iter().chain(self.exclusion()).for_each(|it| page.note(&it));
    }

    pub(super) fn results(&self, job: &Job, results: &mut Map<String, Value>) {
        let group = |group: &Group| {
            let name = ("name".into(), group.name.clone().into());
            Value::Object([name].into_iter().chain(group.results(job)).collect())
        };
        results.extend(self.all.results(job));
        results.insert("groups".into(), self.groups.iter().map(group).collect());
        results.insert("rows_without_outcome".into(), self.without_outcome.into());
    }
}
