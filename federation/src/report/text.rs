//! A job's main results, for a terminal.

use tacita_data::escape::terminal;

use super::{Outcome, validation};
use crate::Schedule;

impl Outcome {
    /// The statistics, the privacy spent, and the validation.
    pub fn lines(&self, schedule: &Schedule) -> Vec<String> {
        let (job, report) = (schedule.job(), self.shared());
        let spent = |epsilon| format!("epsilon {epsilon:.2} at delta {:e}", job.privacy.delta);
        let agreement = |share: f64| {
            format!(
                "the integer model follows the float one on {:.2}% of the training rows tried",
                100.0 * share
            )
        };
        let mut lines = report.statistics.lines(job);
        lines.extend(self.report.epsilon_spent.map(spent));
        lines.extend(report.agreement.map(agreement));
        lines.extend(validation::lines(self, schedule));
        lines.extend(report.fold_warnings().map(|warning| terminal(&warning).into()));
        lines
    }
}
