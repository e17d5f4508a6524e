//! A report's numbers, as JSON.

use serde_json::{Map, Value, json};

use super::{Choice, Outcome, Release, Report, TestResult, study};
use crate::Schedule;

impl Outcome {
    /// The keys of `--results`, dated now.
    pub fn results(&self, schedule: &Schedule) -> Map<String, Value> {
        let (job, report) = (schedule.job(), self.shared());
        let sites: Vec<_> = job.sites.keys().filter(|_| schedule.sites() > 1).collect();
        let release = |Release { purpose, times, words }: &Release| json!({ "sum": purpose, "times": times, "numbers": words });
        let privacy = json!({
            "epsilon": job.epsilon(),
            "epsilon_spent": report.epsilon_spent,
            "delta": job.epsilon().map(|_| job.privacy.delta),
            "released": report.releases.iter().map(release).collect::<Vec<_>>(),
        });
        let about = json!({
            "name": job.name,
            "hash": job.hash(),
            "kind": job.model.kind,
            "sites": sites,
            "version": study::VERSION,
            "date": study::now(),
        });
        let mut results = report.validation();
        results.extend(
            [("job", about), ("privacy", privacy), ("rows", report.rows.into())]
                .map(|(key, it)| (key.into(), it)),
        );
        results.extend(report.choice.as_ref().map(|choice| ("settings".into(), choice.to_json())));
        if !report.flawed_folds.is_empty() {
            results.insert("flawed_folds".into(), json!(report.flawed_folds));
        }
        if !report.shortfalls.is_empty() {
            results.insert("shortfalls".into(), json!(report.shortfalls));
        }
        results.extend(self.own().map(|own| ("own".into(), own.validation().into())));
        report.statistics.results(job, &mut results);
        results
    }
}

impl Report {
    fn validation(&self) -> Map<String, Value> {
        let test = self.test.as_ref().map(|test| match test {
            TestResult::Model(measures) => measures.to_json().into(),
            TestResult::Metrics(metrics) => json!(metrics),
        });
        let folds = self.folds.as_ref().map(|measures| measures.to_json().into());
        [("test", test), ("folds", folds)]
            .into_iter()
            .filter_map(|(key, it)| Some((key.into(), it?)))
            .collect()
    }
}

impl Choice {
    fn to_json(&self) -> Value {
        let settings = self.merits.iter().enumerate().map(|(place, (name, merit))| {
            json!({ "setting": name, self.measure.key(): merit.map(|it| it.value), "chosen": place == self.chosen })
        });
        settings.collect()
    }
}
