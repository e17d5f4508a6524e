//! A custom job's part of the report: what its trainers measured, round by round.

use std::collections::BTreeSet;

use super::{Report, Round, TestResult};
use crate::Metrics;
use crate::page::{Cell, LinePlot, Page, Series};

type Method = (&'static str, fn(&Round) -> &Metrics);

const METHODS: [Method; 2] =
    [("from evaluate", |round| &round.metrics), ("from fit", |round| &round.fit_metrics)];

/// The last round's metrics, and a plot of each. Nothing if no round has any.
pub(super) fn write(page: &mut Page, rounds: &[Round]) {
    let of_round = |round| METHODS.into_iter().flat_map(move |(_, metrics)| metrics(round).keys());
    let names: BTreeSet<&String> = rounds.iter().flat_map(of_round).collect();
    let Some(last) = rounds.last().filter(|_| !names.is_empty()) else { return };
    page.heading("The trainers' metrics");
    page.text("Each is the mean over the sites that gave it, weighted by their rows.");
    let row = |&name: &&String| {
        let figure = |(_, metrics): Method| metrics(last).get(name).copied().map(rounded);
        (name.clone(), METHODS.map(|method| Cell::from(figure(method).unwrap_or_default())).into())
    };
    let corner = format!("In round {}", last.round);
    page.table(&[&corner, METHODS[0].0, METHODS[1].0], &names.iter().map(row).collect::<Vec<_>>());
    for name in names {
        let curve = |(method, metrics): Method| {
            let point = |round: &Round| Some((f64::from(round.round), *metrics(round).get(name)?));
            Series { name: method, points: rounds.iter().filter_map(point).collect() }
        };
        let series = METHODS.into_iter().map(curve).filter(|it| !it.points.is_empty()).collect();
        page.plot(&LinePlot { x_label: "round", y_label: name, series });
    }
}

/// What this site's own trainer found of the final model. False if that is nothing.
pub(super) fn write_own(page: &mut Page, own: Option<&Report>) -> bool {
    let Some(TestResult::Metrics(metrics)) = own.and_then(|own| own.test.as_ref()) else {
        return false;
    };
    let row = |(name, &value): (&String, _)| (name.clone(), vec![rounded(value).into()]);
    if !metrics.is_empty() {
        page.heading("The final model at this site");
        page.table(&["Metric", METHODS[0].0], &metrics.iter().map(row).collect::<Vec<_>>());
    }
    !metrics.is_empty()
}

/// A trainer's figures may be of any size.
fn rounded(value: f64) -> String {
    if (1e-2..1e6).contains(&value.abs()) { format!("{value:.4}") } else { format!("{value:.3e}") }
}
