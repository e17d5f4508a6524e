//! Hides from a cross-validation what would tell of a few rows. Its rows are those of Table 1, so
//! each of its counts also gives away a complement.

use crate::findings::{Figures, Table, is_few, rounded};
use crate::measures::{Estimate, Measure, Measures};

/// With the rows of each class, any of these gives cells of the confusion matrix back.
const OF_CELLS: [Measure; 4] = [
    Measure::Sensitivity,
    Measure::Specificity,
    Measure::PositivePredictiveValue,
    Measure::NegativePredictiveValue,
];

/// The `measures` as they may be published beside `table`.
pub(super) fn published(measures: &Measures, table: Option<&Table>) -> Measures {
    let mut shown = measures.clone();
    if measures.is_noisy {
        return shown;
    }
    let matrix = measures.confusion.iter().flat_map(|it| &it.counts);
    let classes: Vec<f64> = matrix.clone().map(|row| row.iter().sum::<i64>() as f64).collect();
    if let [controls, cases] = classes[..] {
        shown.roc = thinned(&measures.roc, [controls, cases]);
        // Even the mean risk would count so rare a class.
        if is_few(controls) || is_few(cases) {
            shown =
                Measures { rows: shown.rows, unanswered: shown.unanswered, ..Measures::default() };
        }
    }
    if matrix.flatten().any(|&cell| is_few(cell as f64)) {
        (shown.confusion, shown.has_hidden) = (None, true);
        shown.estimates.retain(|measure, _| !OF_CELLS.contains(measure));
    }
    if measures.confusion.as_ref().is_some_and(|it| it.right_and_wrong().into_iter().any(is_few)) {
        shown.estimates.remove(&Measure::Accuracy);
    }
    if rows_tell(measures.unanswered, &classes, table) {
        hide_rows(&mut shown, &classes);
    }
    shown
}

/// Whether the rows that got an answer, of which each class has so many, tell of a few that got none.
fn rows_tell(unanswered: u64, classes: &[f64], table: Option<&Table>) -> bool {
    let hides_gaps = |table: &Table| {
        let mut columns = table.groups.iter().chain([&table.all]).flat_map(|it| &it.columns);
        columns.any(|Figures { missing, .. }| missing.is_none())
    };
    let mut groups = table.iter().flat_map(|it| &it.groups).zip(classes);
    let lacks_few =
        groups.any(|(group, rows)| group.rows.is_some_and(|it| is_few(it as f64 - rows)));
    unanswered > 0 && (is_few(unanswered as f64) || lacks_few || table.is_some_and(hides_gaps))
}

/// A figure's last digits tell what it was divided by, so they go too.
fn hide_rows(shown: &mut Measures, classes: &[f64]) {
    (shown.rows, shown.unanswered, shown.confusion, shown.has_hidden) = (None, 0, None, true);
    let observed = shown.calibration.iter_mut().map(|group| &mut group.observed);
    for estimate in shown.estimates.values_mut().chain(observed) {
        if let Estimate { interval: Some([low, high]), .. } = *estimate {
            // About half a standard error, as in Table 1.
            *estimate = estimate.map(|it| rounded(it, (high - low) / 8.0));
        }
    }
    for point in &mut shown.roc {
        point
            .iter_mut()
            .zip(classes)
            .for_each(|(share, rows)| *share = rounded(*share, 2.0 / rows));
    }
}

/// Without the points of a ROC curve that are a few rows of a class from the last, or from the end.
fn thinned(roc: &[[f64; 2]], classes: [f64; 2]) -> Vec<[f64; 2]> {
    let are_near = |from: [f64; 2], to: [f64; 2]| {
        (0..2).any(|class| is_few(((to[class] - from[class]) * classes[class]).round()))
    };
    let mut kept: Vec<[f64; 2]> = Vec::new();
    for &point in roc {
        if kept.last().is_none_or(|&last| !are_near(last, point) && !are_near(point, [1.0; 2])) {
            kept.push(point);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Confusion;

    fn shown(counts: [[u64; 2]; 2], unanswered: u64) -> Measures {
        let confusion = Confusion::exact(&counts.map(Vec::from), unanswered);
        published(&Measures::default().with_confusion(confusion), None)
    }

    #[test]
    fn a_small_cell_hides_all_that_would_give_it_back() {
        let known = |counts| Vec::from_iter(shown(counts, 0).estimates.into_keys());
        assert_eq!(known([[50, 9], [5, 30]]).len(), 6);
        assert_eq!(known([[50, 9], [4, 30]]), [Measure::BaseRate, Measure::Accuracy]);
        assert_eq!(known([[50, 2], [2, 30]]), [Measure::BaseRate]);
        assert_eq!(known([[50, 9], [3, 0]]), []);
        assert_eq!(
            [4, 5].map(|it| shown([[50, 9], [it, 30]], 0).confusion.is_some()),
            [false, true]
        );
    }

    #[test]
    fn no_figure_tells_how_few_rows_got_no_answer() {
        let all = [1, 2, 3, 4].map(|gaps| shown([[500 - gaps, 90], [52, 300]], gaps).to_json());
        assert!(all[0]["rows"].is_null() && all[0]["unanswered"].is_null());
        assert!(all.iter().all(|it| it["specificity"] == 0.85 && !it.contains_key("confusion")));
        assert_eq!(shown([[495, 90], [52, 300]], 5).to_json()["unanswered"], 5);
    }

    #[test]
    fn no_step_of_a_roc_curve_is_a_few_rows_of_a_class() {
        let roc = [[0.0, 0.0], [0.0, 0.5], [0.02, 0.75], [0.1, 0.75], [0.5, 0.9], [1.0, 1.0]];
        assert_eq!(thinned(&roc, [100.0, 20.0]), [roc[0], roc[1], roc[3], roc[5]]);
    }
}
