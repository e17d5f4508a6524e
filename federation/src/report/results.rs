//! A report's numbers, as JSON.

use serde_json::{Map, Value};

use super::Report;
use crate::Job;

impl Report {
    /// The keys of `--results`.
    pub fn results(&self, job: &Job) -> Map<String, Value> {
        let mut results = Map::new();
        results.insert("name".into(), job.name.clone().into());
        results.insert("rows".into(), self.rows.into());
        self.statistics.results(job, &mut results);
        results
    }
}
