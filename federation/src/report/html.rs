//! The report of a federated job. It holds nothing but what the job's sums released.

use super::{Report, Round, TestResult};
use crate::Schedule;
use crate::page::{LinePlot, Page, Series};

impl Report {
    /// As one HTML file.
    pub fn to_html(&self, schedule: &Schedule) -> String {
        let (job, test) = (schedule.job(), self.test.as_ref());
        let mut page = Page::new(&format!("Federated job: {}", job.name));
        let mut figures = test.map_or(Vec::new(), |test| test.figures(job));
        figures.extend([
            ("Sites".into(), Some(job.sites.len().to_string())),
            ("Training rows".into(), self.rows.map(|rows| rows.to_string())),
            ("Rounds".into(), (schedule.rounds() > 0).then(|| schedule.rounds().to_string())),
            ("Epsilon spent".into(), self.epsilon_spent.map(|epsilon| format!("{epsilon:.2}"))),
        ]);
        let known = figures.iter().filter_map(|(name, value)| Some((&name[..], value.clone()?)));
        page.figures(&known.collect::<Vec<_>>());
        page.text(&format!("Sites: {}.", job.sites.keys().cloned().collect::<Vec<_>>().join(", ")));

        self.statistics.write(job, &mut page);
        learning_curves(&mut page, &self.rounds);
        super::trainers::write(&mut page, &self.rounds);
        unusual_rounds(&mut page, &self.rounds, job.sites.len());
        TestResult::write(test, job, &mut page);

        page.heading("Privacy");
        if let Some((spent, limit)) = self.epsilon_spent.zip(job.epsilon()) {
            let delta = job.privacy.delta;
            page.text(&format!("The job spent epsilon {spent:.2} of {limit}, at delta {delta:e}."));
        }
        page.text(&schedule.describe());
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
