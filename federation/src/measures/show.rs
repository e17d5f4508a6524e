//! Measures in words, as JSON and on a page.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::{Estimate, Group, Measure, Measures};
use crate::Metrics;
use crate::page::{Cell, Mark, Page, SquarePlot};

/// One set of measures among others, with its title.
pub(crate) type Column<'a> = (&'a str, &'a Measures);

impl Measure {
    /// In JSON.
    pub fn key(self) -> &'static str {
        self.key_and_name().0
    }

    /// For a reader.
    pub fn name(self) -> &'static str {
        self.key_and_name().1
    }

    fn key_and_name(self) -> (&'static str, &'static str) {
        match self {
            Self::Auroc => ("auroc", "AUROC"),
            Self::Concordance => ("concordance", "Concordance"),
            Self::Rmse => ("rmse", "RMSE"),
            Self::Mae => ("mae", "Mean absolute error"),
            Self::R2 => ("r2", "R²"),
            Self::Brier => ("brier", "Brier score"),
            Self::CalibrationSlope => ("calibration_slope", "Calibration slope"),
            Self::MeanRisk => ("mean_risk", "Mean predicted risk"),
            Self::BaseRate => ("base_rate", "Base rate"),
            Self::Sensitivity => ("sensitivity", "Sensitivity"),
            Self::Specificity => ("specificity", "Specificity"),
            Self::PositivePredictiveValue => ("ppv", "Positive predictive value"),
            Self::NegativePredictiveValue => ("npv", "Negative predictive value"),
            Self::Accuracy => ("accuracy", "Accuracy"),
        }
    }

    /// The figure, and its interval in brackets, to the same decimal place.
    pub fn show(self, estimate: Estimate) -> String {
        match self.parts(estimate) {
            (value, Some(interval)) => format!("{value} ({interval})"),
            (value, None) => value,
        }
    }

    pub(crate) fn parts(self, Estimate { value, interval }: Estimate) -> (String, Option<String>) {
        let size = interval.map_or(value, |[_, high]| high);
        let number = |it: f64| match self {
            Self::Auroc | Self::Concordance | Self::R2 => format!("{it:.3}"),
            Self::Brier => format!("{it:.4}"),
            Self::CalibrationSlope => format!("{it:.2}"),
            Self::Rmse | Self::Mae if (1e-3..1e7).contains(&size) => {
                format!("{it:.*}", (3.0 - size.log10().floor()) as usize)
            }
            Self::Rmse | Self::Mae => format!("{it:.3e}"),
            _ => format!("{:.1}%", 100.0 * it),
        };
        (number(value), interval.map(|[low, high]| format!("{} to {}", number(low), number(high))))
    }
}

impl Measures {
    /// Each figure under its key, and the ends of its interval under that with `_low` and `_high`.
    pub fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::new();
        for (measure, Estimate { value, interval }) in &self.estimates {
            metrics.insert(measure.key().into(), *value);
            let keys = ["low", "high"].map(|end| format!("{}_{end}", measure.key()));
            metrics.extend(keys.into_iter().zip(interval.iter().flatten().copied()));
        }
        metrics
            .extend((self.unanswered > 0).then(|| ("unanswered".into(), self.unanswered as f64)));
        metrics
    }

    /// The [metrics](Self::metrics), with the rows and the curves.
    pub fn to_json(&self) -> Map<String, Value> {
        let mut object: Map<_, _> =
            self.metrics().into_iter().map(|(key, it)| (key, it.into())).collect();
        object.insert("rows".into(), self.rows.into());
        object.insert("unanswered".into(), self.rows.map(|_| self.unanswered).into());
        object.extend(self.confusion.as_ref().map(|it| ("confusion".into(), json!(it.counts))));
        let point = |&[alarmed, found]: &[f64; 2]| json!({ "specificity": 1.0 - alarmed, "sensitivity": found });
        let group = |Group { predicted, observed }: &Group| {
            let [low, high] = [0, 1].map(|end| observed.interval.map(|it| it[end]));
            json!({ "predicted": predicted, "observed": observed.value, "low": low, "high": high })
        };
        let curves: [(_, Vec<_>); 2] = [
            ("roc", self.roc.iter().map(point).collect()),
            ("calibration", self.calibration.iter().map(group).collect()),
        ];
        for (key, points) in curves.into_iter().filter(|(_, points)| !points.is_empty()) {
            object.insert(key.into(), points.into());
        }
        object
    }
}

/// A row for the number of rows, and one for each measure that any column has.
fn table(columns: &[Column]) -> Vec<(String, Vec<String>)> {
    let cells = |cell: &dyn Fn(&Measures) -> Option<String>| -> Vec<String> {
        columns.iter().map(|(_, measures)| cell(measures).unwrap_or("-".into())).collect()
    };
    let count =
        |it: &Measures, rows: u64| format!("{}{rows}", if it.is_noisy { "about " } else { "" });
    let mut rows = vec![("Rows".into(), cells(&|it| Some(count(it, it.rows?))))];
    if columns.iter().any(|(_, it)| it.unanswered > 0) {
        rows.push((
            "Rows without an answer".into(),
            cells(&|it| it.rows.map(|_| count(it, it.unanswered))),
        ));
    }
    let known: BTreeSet<_> = columns.iter().flat_map(|(_, it)| it.estimates.keys()).collect();
    for measure in known {
        rows.push((
            measure.name().into(),
            cells(&|it| Some(measure.show(*it.estimates.get(measure)?))),
        ));
    }
    rows
}

/// The lines of a table for a terminal, with a column for each title and its measures.
pub fn side_by_side(columns: &[(&str, &Measures)]) -> Vec<String> {
    let titles = columns.iter().map(|(title, _)| title.to_string()).collect();
    let rows = [("With 95% intervals".into(), titles)].into_iter().chain(table(columns));
    let rows: Vec<Vec<String>> = rows.map(|(name, cells)| [vec![name], cells].concat()).collect();
    let width = |place: usize| rows.iter().map(|row| row[place].chars().count()).max().unwrap_or(0);
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().enumerate().map(|(place, cell)| format!("  {cell:0$} ", width(place)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// The table, and the curves of those that have any.
pub(crate) fn write(columns: &[Column], page: &mut Page) {
    let header: Vec<_> =
        ["With 95% intervals"].into_iter().chain(columns.iter().map(|it| it.0)).collect();
    let rows = table(columns)
        .into_iter()
        .map(|(name, cells)| (name, cells.into_iter().map(Cell::from).collect()));
    page.table(&header, &rows.collect::<Vec<_>>());

    let lines = |marks: fn(&Measures) -> Vec<Mark>| -> Vec<(&str, Vec<Mark>)> {
        columns.iter().map(|&(title, measures)| (title, marks(measures))).collect()
    };
    let roc = SquarePlot {
        title: "ROC curve",
        x_label: "1 − specificity",
        y_label: "sensitivity",
        lines: lines(|it| it.roc.iter().map(|&[x, y]| Mark { x, y, interval: None }).collect()),
    };
    let calibration = SquarePlot {
        title: "Calibration",
        x_label: "predicted risk",
        y_label: "observed share",
        lines: lines(|it| {
            let mark = |it: &Group| Mark {
                x: it.predicted,
                y: it.observed.value,
                interval: it.observed.interval,
            };
            it.calibration.iter().map(mark).collect()
        }),
    };
    page.squares(&[roc, calibration]);
}
