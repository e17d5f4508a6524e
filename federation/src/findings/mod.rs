//! What a study reports of its rows: their description, estimates, and survival curves.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Job;
use crate::page::Page;

/// The statistical part of a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {}

impl Statistics {
    /// For a terminal.
    pub fn lines(&self, _job: &Job) -> Vec<String> {
        Vec::new()
    }

    /// Adds its sections to a page.
    pub fn write(&self, _job: &Job, _page: &mut Page) {}

    /// Adds its keys to a file of results.
    pub fn results(&self, _job: &Job, _results: &mut Map<String, Value>) {}
}
