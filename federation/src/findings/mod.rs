//! What a study reports of its rows: their description, estimates, and survival curves.
//!
//! All of it may be published: a count under five is `None`, and so is what would give one away.

mod counts;
mod fit;
mod rounding;
mod survival;
mod table;
mod text;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::counts::{is_few, shown, shown_despite};
pub use self::fit::{Coefficient, Fit};
pub(crate) use self::rounding::{round_step, rounded};
pub use self::survival::{Curve, LogRank, Point, Survival};
pub use self::table::{Figures, Group, Table};
pub(crate) use self::text::decimal;
use crate::Job;
use crate::page::Page;

/// The statistical part of a report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    /// Of the training rows, if they are a table's.
    pub table: Option<Table>,
    /// Of a regression.
    pub fit: Option<Fit>,
    /// Of a job with times and events.
    pub survival: Option<Survival>,
}

impl Statistics {
    /// For a terminal. Table 1 is among them only if the job asks for a summary.
    pub fn lines(&self, job: &Job) -> Vec<String> {
        let table = self.table.iter().flat_map(|table| table.lines(job));
        let survival = self.survival.iter().flat_map(|survival| survival.lines(job));
        let lines = table.chain(survival).chain(self.fit.iter().flat_map(|fit| fit.lines(job)));
        lines.map(|line| tacita_data::escape::terminal(&line).into()).collect()
    }

    /// Adds its sections to a page.
    pub fn write(&self, job: &Job, page: &mut Page) {
        self.table.iter().for_each(|table| table.write(job, page));
        self.fit.iter().for_each(|fit| fit.write(job, page));
        self.survival.iter().for_each(|survival| survival.write(job, page));
    }

    /// Adds its keys to a file of results.
    pub fn results(&self, job: &Job, results: &mut Map<String, Value>) {
        self.table.iter().for_each(|table| table.results(job, results));
        self.fit.iter().for_each(|fit| fit.results(job, results));
        results.extend(self.survival.iter().map(|it| ("survival".into(), it.results())));
    }
}
