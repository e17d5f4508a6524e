//! The evaluation as tables for a terminal.

use tacita_data::escape;
use tacita_federation::measures::side_by_side;

use super::Evaluation;
use super::comparison::Disputed;
use crate::cli::figures::table;

/// A wider confusion matrix is left to `--json`.
const WIDEST_CONFUSION: usize = 30;

pub(super) fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.2}%", 100.0 * share))
}

pub(super) fn area(auroc: Option<f64>) -> String {
    auroc.map_or("-".into(), |auroc| format!("{auroc:.4}"))
}

fn overview(evaluations: &[Evaluation]) -> String {
    let row = |Evaluation { model, metrics, query_bytes, round_trips, .. }: &Evaluation| {
        vec![
            model.clone(),
            metrics.rows.to_string(),
            percent(Some(metrics.accuracy)),
            percent(metrics.recall.iter().flatten().copied().reduce(f64::min)),
            area(metrics.auroc),
            format!("{:.2} MB", *query_bytes as f64 / 1e6),
            round_trips.to_string(),
        ]
    };
    let header =
        vec!["model", "rows", "accuracy", "lowest recall", "AUROC", "private query", "round trips"];
    table(header, evaluations.iter().map(row))
}

fn by_class(Evaluation { model, classes, metrics, .. }: &Evaluation) -> String {
    let shown = if classes.len() > WIDEST_CONFUSION { 0 } else { classes.len() };
    let predicted: Vec<_> = classes[..shown].iter().map(|class| format!("as {class}")).collect();
    let row = |(class, name): (usize, &String)| {
        let mut cells = vec![name.clone()];
        cells.extend(metrics.confusion[class][..shown].iter().map(u64::to_string));
        cells.extend([metrics.precision[class], metrics.recall[class]].map(percent));
        cells.push(area(metrics.class_auroc[class]));
        cells
    };
    let mut header = vec!["true class"];
    header.extend(predicted.iter().map(String::as_str).chain(["precision", "recall", "AUROC"]));
    format!("{}:\n{}", escape::terminal(model), table(header, classes.iter().enumerate().map(row)))
}

fn disputes(evaluations: &[Evaluation], Disputed { rows, first }: &Disputed) -> String {
    let header = ["row", "true"].into_iter().chain(evaluations.iter().map(|one| &*one.model));
    let listing = table(header.collect(), first.iter().cloned());
    match rows {
        0 => "The models agree on every row.".into(),
        _ if *rows == first.len() as u64 => {
            format!("The models disagree on these rows:\n{listing}")
        }
        _ => format!("The models disagree on {rows} rows; --errors lists them all:\n{listing}"),
    }
}

pub(super) fn report(evaluations: &[Evaluation], disputed: &Disputed) -> String {
    let mut parts = vec![overview(evaluations)];
    parts.extend(evaluations.iter().map(by_class));
    let names: Vec<_> = evaluations.iter().map(|it| escape::terminal(&it.model)).collect();
    let of_two = names.iter().zip(evaluations).filter(|(_, it)| it.classes.len() == 2);
    let columns: Vec<_> = of_two.map(|(name, it)| (&name[..], &it.metrics.measures)).collect();
    parts.extend((!columns.is_empty()).then(|| side_by_side(&columns).join("\n")));
    parts.extend((evaluations.len() > 1).then(|| disputes(evaluations, disputed)));
    parts.join("\n\n")
}
