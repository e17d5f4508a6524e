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
    /// The deviation of the noise in each count; 0 without an epsilon.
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
    fn mean_cell(&self) -> String {
        match (self.mean, self.deviation) {
            (Some(mean), Some(it)) => format!("{} ({})", figure(mean, it, 3), figure(it, it, 3)),
            (Some(mean), None) => format!("{} ({HIDDEN})", figure(mean, mean, 3)),
            (None, _) => HIDDEN.into(),
        }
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
    /// A count, with its share of the group's rows.
    fn share_cell(&self, part: Option<u64>) -> String {
        match part.zip(self.rows) {
            Some((part, rows @ 1..)) => {
                format!("{part} ({:.1}%)", 100.0 * part.min(rows) as f64 / rows as f64)
            }
            _ => count(part),
        }
    }

    fn results(&self, job: &Job) -> Map<String, Value> {
        let columns = job.described_columns();
        let mut all: Vec<Value> =
            self.columns.iter().zip(&columns).map(|(it, column)| it.results(column)).collect();
        let outcome = all.split_off(job.data.features.len()).pop().map(|it| ("outcome".into(), it));
        [("rows".into(), self.rows.into()), ("columns".into(), all.into())]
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
        let mut rows = vec![row("rows".into(), &|group| count(group.rows))];
        for (at, Column { name, categories, .. }) in job.described_columns().iter().enumerate() {
            rows.push(match categories.len() {
                0 => row(format!("{name}, mean (SD)"), &|group| group.columns[at].mean_cell()),
                _ => (name.clone(), Vec::new()),
            });
            if self.all.columns[at].quartiles[1].is_some() {
                rows.push(row("  median [quartiles]".into(), &|group| {
                    group.columns[at].median_cell()
                }));
            }
            for (place, category) in categories.iter().enumerate() {
                let cell = |group: &Group| group.share_cell(group.columns[at].categories[place]);
                rows.push(row(format!("  {category}"), &cell));
            }
            if self.all.columns[at].missing.map_or(self.noise == 0.0, |missing| missing > 0) {
                rows.push(row("  missing".into(), &|group| {
                    group.share_cell(group.columns[at].missing)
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
                "Every figure carries noise, a count about {:.0} up or down. {HIDDEN} is lost in it.",
                self.noise.max(1.0)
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
