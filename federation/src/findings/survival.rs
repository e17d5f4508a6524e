//! Survival curves, and the test of whether they differ.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::text::{HIDDEN, Sheet, count, decimal, p_value};
use crate::Job;
use crate::page::{LinePlot, Page, Series};

/// A table shows the curves at no more times than this, unless the job lists few more.
const SHOWN_TIMES: usize = 8;

/// Kaplan-Meier curves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survival {
    /// One for each group.
    pub curves: Vec<Curve>,
    /// If there are groups to compare.
    pub log_rank: Option<LogRank>,
    /// Whether the counts behind them carry noise.
    pub is_noisy: bool,
}

/// One group's survival.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// `column=category`, or `all`.
    pub group: String,
    /// At those times of the grid that may be shown.
    pub points: Vec<Point>,
}

/// A curve at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// In the unit of the job's column.
    pub time: f32,
    /// The chance of no event until then.
    pub survival: f64,
    /// The lower end of its 95% interval.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// The rows whose time is this or later, to the nearest five. With noise it is not rounded, and
    /// lacks those with an event at this very time.
    pub at_risk: Option<u64>,
}

/// The log-rank test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogRank {
    /// Chi-squared.
    pub statistic: f64,
    /// Its degrees of freedom.
    pub freedom: usize,
    /// The chance of one as large, were all groups alike.
    pub p: f64,
}

impl Survival {
    fn sheet(&self, job: &Job) -> Sheet {
        let mut times: Vec<f32> =
            self.curves.iter().flat_map(|it| &it.points).map(|it| it.time).collect();
        times.sort_by(f32::total_cmp);
        times.dedup();
        let every =
            if times.len() <= 2 * SHOWN_TIMES { 1 } else { times.len().div_ceil(SHOWN_TIMES) };
        let cell = |curve: &Curve, time| match curve.points.iter().find(|point| point.time == time)
        {
            Some(Point { survival, low, high, at_risk, .. }) => {
                let [survival, low, high] = [survival, low, high].map(|it| 100.0 * it);
                format!("{survival:.1}% ({low:.1} to {high:.1}); {}", count(*at_risk))
            }
            None => HIDDEN.into(),
        };
        let row =
            |&time: &f32| (time.to_string(), self.curves.iter().map(|it| cell(it, time)).collect());
        let figures_at = |time: &&f32| {
            let points =
                self.curves.iter().flat_map(|it| &it.points).filter(|it| it.time == **time);
            points.map(|it| 1 + usize::from(it.at_risk.is_some())).sum::<usize>()
        };
        let fullest = times.chunks(every).filter_map(|times| times.iter().max_by_key(figures_at));
        let header = job.data.time.iter().chain(self.curves.iter().map(|curve| &curve.group));
        Sheet { header: header.cloned().collect(), rows: fullest.map(row).collect() }
    }

    fn notes(&self) -> Vec<String> {
        let test = self.log_rank.iter().map(|LogRank { statistic, freedom, p }| {
            let how = if self.is_noisy { "allowing for the noise" } else { "stratified by site" };
            format!(
                "Log-rank test, {how}: chi-squared {statistic:.2} on {freedom} df, p {}.",
                p_value(*p)
            )
        });
        let (how, hidden) = if self.is_noisy {
            ("with noise", "is lost in the noise")
        } else {
            ("to the nearest five", "would tell of fewer than five rows")
        };
        let key = format!("Survival (95% interval); rows at risk, {how}. {HIDDEN} {hidden}.");
        [key].into_iter().chain(test).collect()
    }

    pub(super) fn lines(&self, job: &Job) -> Vec<String> {
        [self.sheet(job).lines(), self.notes()].concat()
    }

    pub(super) fn write(&self, job: &Job, page: &mut Page) {
        fn known(curve: &Curve) -> Series<'_> {
            let points = curve.points.iter().map(|it| (f64::from(it.time), it.survival));
            Series { name: &curve.group, points: [(0.0, 1.0)].into_iter().chain(points).collect() }
        }
        let (x_label, series) =
            (job.data.time.as_deref().unwrap_or(""), self.curves.iter().map(known));
        page.heading("Survival");
        page.dotted_plot(&LinePlot {
            x_label,
            y_label: "share without an event",
            series: series.collect(),
        });
        page.note(
            "Only the dots are estimates. The lines just join them: between two dots, the curve \
             may fall at any time.",
        );
        self.sheet(job).write(page);
        self.notes().iter().for_each(|note| page.note(note));
    }

    pub(super) fn results(&self) -> Value {
        let point = |Point { time, survival, low, high, at_risk }: &Point| json!({ "time": decimal(*time), "survival": survival, "low": low, "high": high, "at_risk": at_risk });
        let curve = |Curve { group, points }: &Curve| json!({ "group": group, "points": points.iter().map(point).collect::<Vec<_>>() });
        json!({ "curves": self.curves.iter().map(curve).collect::<Vec<_>>(), "log_rank": self.log_rank })
    }
}
