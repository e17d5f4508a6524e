//! A model's validation in a report: the figures of all sites, beside a party's own.

use tacita_data::escape::{quoted, terminal};

use super::{Choice, Outcome, Report};
use crate::job::Aim;
use crate::measures::{self, Column, Measure, Measures};
use crate::page::{Cell, Page};
use crate::{Job, Schedule};

/// The first of these that a model has head its page.
const HEADLINES: [Measure; 5] =
    [Measure::Auroc, Measure::Concordance, Measure::Rmse, Measure::R2, Measure::Accuracy];

/// The shared report and any own one, each with a title, and with words that can follow "test rows".
fn sources<'a>(
    outcome: &'a Outcome,
    schedule: &Schedule,
) -> impl Iterator<Item = (&'static str, &'static str, &'a Report)> {
    let [shared, own] = match (schedule.sites(), outcome.own()) {
        (1, None) => [("All rows", ""); 2],
        (1, Some(_)) => [("With noise", " with noise"), ("Without noise", "")],
        _ => [("All sites", " over all sites"), ("This site", " at this site")],
    };
    let reports = [(shared, Some(outcome.shared())), (own, outcome.own())];
    reports.into_iter().filter_map(|((title, place), report)| Some((title, place, report?)))
}

fn columns<'a>(
    outcome: &'a Outcome,
    schedule: &Schedule,
    of: fn(&Report) -> Option<&Measures>,
) -> Vec<Column<'a>> {
    sources(outcome, schedule).filter_map(|(title, _, report)| Some((title, of(report)?))).collect()
}

fn folds(report: &Report) -> Option<&Measures> {
    report.folds.as_ref()
}

fn hiding_note(measures: &Measures) -> Option<String> {
    let note = match measures.rows {
        Some(_) => {
            "The confusion matrix has a count under five, so it is left out, with the figures that would give that away."
        }
        None => {
            "The number of rows could give away a count under five, so it is left out, and figures are rounded to \
                 about a standard error. Any figure that rests on so few rows is left out too."
        }
    };
    measures.has_hidden.then(|| note.into())
}

pub(super) fn lines(outcome: &Outcome, schedule: &Schedule) -> Vec<String> {
    let (job, mut lines) = (schedule.job(), Vec::new());
    if let Some(choice) = &outcome.shared().choice {
        lines.push(format!("settings, by their cross-validated {}:", choice.measure.name()));
        lines.extend(choice.rows().map(|[name, figure, mark]| {
            format!("  {}: {figure} {mark}", terminal(&name)).trim_end().into()
        }));
    }
    let add_table = |lines: &mut Vec<_>, title: String, of| {
        let columns = columns(outcome, schedule, of);
        if !columns.is_empty() {
            lines.extend([title].into_iter().chain(measures::side_by_side(&columns)));
        }
    };
    add_table(
        &mut lines,
        format!("cross-validation in {} folds:", job.training.folds.unwrap_or(0)),
        folds,
    );
    lines.extend(folds(outcome.shared()).and_then(hiding_note));
    for (_, place, report) in sources(outcome, schedule) {
        let confusion = report.measures().and_then(|it| it.confusion.as_ref());
        lines.extend(confusion.iter().flat_map(|it| it.lines(&job.data.classes, place)));
    }
    add_table(&mut lines, "on the test rows:".into(), Report::measures);
    lines
}

impl Choice {
    /// For each setting: its name, its figure, and a mark if it is the chosen one.
    fn rows(&self) -> impl Iterator<Item = [String; 3]> {
        self.merits.iter().enumerate().map(|(place, (name, merit))| {
            let mark = if place == self.chosen { "chosen" } else { "" };
            [name.clone(), merit.map_or("-".into(), |it| self.measure.show(it)), mark.into()]
        })
    }
}

/// For the top of the page: captions, each with a figure above its interval.
pub(super) fn headlines(report: &Report, job: &Job) -> Vec<(String, String)> {
    let tested = report.measures().map(|it| ("test rows", it));
    let Some((rows, measures)) = tested.or(folds(report).map(|it| ("cross-validated", it))) else {
        return Vec::new();
    };
    let headline = |measure: Measure| {
        let (value, interval) = measure.parts(*measures.estimates.get(&measure)?);
        Some((
            format!("{}, {rows}", measure.name()),
            format!("{value}\n{}", interval.unwrap_or_default()),
        ))
    };
    // A rare class can be missed wholly at a high accuracy.
    let weakest = measures.confusion.as_ref().and_then(|it| it.weakest(&job.data.classes));
    HEADLINES.into_iter().filter_map(headline).take(1).chain(weakest).collect()
}

pub(super) fn write(outcome: &Outcome, schedule: &Schedule, page: &mut Page) {
    let (job, report) = (schedule.job(), outcome.shared());
    if !job.makes_model() {
        return;
    }
    let tested = columns(outcome, schedule, Report::measures);
    page.heading("Validation on test rows");
    page.text(match (report.test.is_some(), schedule.sites()) {
        (true, _) => "The final model was tried on rows that took no part in making it.",
        (false, 1) if tested.is_empty() => "There were no test rows, or too few.",
        (false, 1) => "The test rows are too few to stand out of the noise.",
        (false, _) => "There is no joint test: a site had no test rows or was missing at the end, or all had too few.",
    });
    write_measures(&tested, job, page);

    let Some(count) = job.training.folds else { return };
    page.heading("Cross-validation");
    page.text(&format!(
        "The training rows were dealt into {count} folds. Each row was scored by a model that was \
         made without its fold, and the final model was then made from all rows."
    ));
    report.fold_warnings().for_each(|warning| page.text(&warning));
    if let Some(choice) = &report.choice {
        let row = |[name, figure, mark]: [String; 3]| (name, vec![Cell::from(figure), mark.into()]);
        page.table(
            &["Setting", choice.measure.name(), ""],
            &choice.rows().map(row).collect::<Vec<_>>(),
        );
        page.note(
            "The figures below are the chosen setting's. The same rows chose it, so they flatter it \
             slightly; those of test rows do not.",
        );
    }
    let crossed = columns(outcome, schedule, folds);
    if crossed.is_empty() {
        page.text("The rows are too few to stand out of the noise.");
    }
    write_measures(&crossed, job, page);
}

fn write_measures(columns: &[Column], job: &Job, page: &mut Page) {
    let Some(&(title, first)) = columns.first() else { return };
    measures::write(columns, page);
    let mut notes = Vec::new();
    match (&job.data.classes[..], job.aim()) {
        ([_, second], _) => notes.push(format!(
            "The outcome is the class {}, and is predicted above a score of {}. AUROC has DeLong's \
             interval, and shares have Wilson's. A calibration slope under 1 means that risks are too extreme.",
            quoted(second),
            job.model.threshold.unwrap_or(0.5)
        )),
        (_, Aim::Survival) => notes.push("Concordance is Harrell's, over pairs of rows at one site.".into()),
        _ => {}
    }
    if first.is_noisy {
        notes.push(
            "Intervals include the noise, and a figure that it would drown is left out.".into(),
        );
    }
    notes.extend(hiding_note(first));
    if !notes.is_empty() {
        page.note(&notes.join(" "));
    }
    if let Some(confusion) = &first.confusion {
        page.subheading(&format!("Confusion matrix: {}", title.to_lowercase()));
        confusion.write(&job.data.classes, page);
    }
}
