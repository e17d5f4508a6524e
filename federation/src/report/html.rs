//! A job's report as a page. Apart from a party's own figures, it holds only what the sums released.

use super::{Outcome, Round, study, validation};
use crate::Schedule;
use crate::page::{LinePlot, Page, Series};

impl Outcome {
    /// The report as one HTML file, dated now.
    pub fn to_html(&self, schedule: &Schedule) -> String {
        let (job, report, sites) = (schedule.job(), self.shared(), schedule.sites());
        let mut page = Page::new(&job.name);
        let place = match (sites, self.own()) {
            (1, _) => "on one machine".into(),
            (_, None) => format!("across {sites} sites"),
            (_, Some(_)) => format!("across {sites} sites, with this site's own figures"),
        };
        page.note(&format!("Report of a study {place}, {}", &study::now()[..10]));
        let counts = [
            ("Sites", (sites > 1).then(|| sites.to_string())),
            ("Rows", report.rows.map(|rows| rows.to_string())),
            ("Epsilon spent", report.epsilon_spent.map(|epsilon| format!("{epsilon:.2}"))),
        ];
        let headlines = validation::headlines(report, job);
        let counts = counts.into_iter().filter_map(|(name, value)| Some((name, value?)));
        page.figures(
            &counts
                .chain(headlines.iter().map(|(name, it)| (&name[..], it.clone())))
                .collect::<Vec<_>>(),
        );

        study::write(schedule, &mut page);
        report.statistics.write(job, &mut page);
        validation::write(self, schedule, &mut page);
        learning_curves(&mut page, &report.rounds);
        super::trainers::write(&mut page, &report.rounds);
        let has_own_metrics = super::trainers::write_own(&mut page, self.own());
        unusual_rounds(&mut page, &report.rounds, sites);
        if !report.shortfalls.is_empty() {
            page.heading("Sums that fell short");
            page.text(
                &Vec::from_iter(report.shortfalls.iter().map(ToString::to_string)).join("\n"),
            );
        }
        let has_own = self.own().is_some_and(|own| own.measures().is_some() || own.folds.is_some());
        study::write_releases(report, schedule, has_own || has_own_metrics, &mut page);
        page.finish()
    }
}

fn learning_curves(page: &mut Page, rounds: &[Round]) {
    let curve = |name, loss: fn(&Round) -> Option<f64>| {
        let point = |round: &Round| Some((f64::from(round.round), loss(round)?));
        Series { name, points: rounds.iter().filter_map(point).collect() }
    };
    let mut series = vec![
        curve("while training", |round| round.loss),
        curve("on held-out rows", |round| round.held_out_loss),
    ];
    series.retain(|series| !series.points.is_empty());
    if !series.is_empty() {
        page.heading("Learning curves");
        page.plot(&LinePlot { x_label: "round", y_label: "loss", series });
    }
}

fn unusual_rounds(page: &mut Page, rounds: &[Round], sites: usize) {
    let line = |round: &Round| match &round.rolled_back {
        Some(reason) => Some(format!("Round {} was rolled back: {reason}.", round.round)),
        None => (round.sites < sites)
            .then(|| format!("Round {} had {} of {sites} sites.", round.round, round.sites)),
    };
    let lines: Vec<_> = rounds.iter().filter_map(line).collect();
    if !lines.is_empty() {
        page.heading("Rounds that were cut short");
        page.text(&lines.join("\n"));
    }
}
