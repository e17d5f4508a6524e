//! The measures that a job lists, which are all that leaves a site of a trainer's.

use tacita_data::escape::quoted;

use crate::{Error, Job, Metrics, Result, wide};

const EVALUATED_BY_DEFAULT: [&str; 2] = ["loss", "accuracy"];

/// What is summed of one method's metrics: for each, a count of rows and a weighted total.
pub(crate) struct Listed {
    method: &'static str,
    names: Vec<String>,
}

pub(crate) fn evaluated(job: &Job) -> Listed {
    let default = || EVALUATED_BY_DEFAULT.map(String::from).into();
    Listed { method: "evaluate", names: job.training.metrics.clone().unwrap_or_else(default) }
}

pub(super) fn fitted(job: &Job) -> Listed {
    Listed { method: "fit", names: job.training.fit_metrics.clone().unwrap_or_default() }
}

impl Listed {
    /// How many a site adds.
    pub fn numbers(&self) -> usize {
        2 * self.names.len()
    }

    /// A site's numbers. A metric that it lacks counts for no rows.
    pub fn weigh(&self, metrics: &Metrics, rows: u32) -> Result<Vec<f64>> {
        let rows = f64::from(rows);
        let pair = |name: &String| match metrics.get(name) {
            Some(value) if (value * rows).abs() < wide::LIMIT => Ok([rows, value * rows]),
            Some(value) if rows > 0.0 => {
                Err(Error::Data(format!("{} gave {value} for {}", self.method, quoted(name))))
            }
            _ => Ok([0.0; 2]),
        };
        self.names.iter().map(pair).collect::<Result<Vec<_>>>().map(Vec::into_flattened)
    }

    /// From the numbers that `totals` begins with.
    pub fn means(&self, totals: &[f64]) -> Metrics {
        let mean = |(name, &[rows, total]): (&String, &[f64; 2])| {
            (1.0..=f64::from(u32::MAX)).contains(&rows).then(|| (name.clone(), total / rows))
        };
        self.names.iter().zip(totals.as_chunks().0).filter_map(mean).collect()
    }
}
