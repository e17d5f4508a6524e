//! Repeated runs, and what is reported of their times.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::Error;

/// How often to repeat a measurement. `None` leaves it to how long one takes.
#[derive(Clone, Copy, Debug)]
pub struct Runs(pub Option<NonZeroUsize>);

impl Runs {
    pub(crate) fn repeat<T>(
        self,
        mut run: impl FnMut() -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let (start, mut results) = (Instant::now(), vec![run()?]);
        while !self.are_enough(results.len(), start.elapsed()) {
            results.push(run()?);
        }
        Ok(results)
    }

    fn are_enough(self, done: usize, elapsed: Duration) -> bool {
        match self.0 {
            Some(runs) => done >= runs.get(),
            None => matches!((done, elapsed.as_secs()), (200.., _) | (5.., 1..) | (_, 5..)),
        }
    }
}

/// In seconds. Percentiles are by nearest rank, so each is the time of a real run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Timing {
    /// How many were timed.
    pub runs: usize,
    /// Half of the runs took no longer.
    pub median: f64,
    /// Nineteen in twenty took no longer.
    pub p95: f64,
    /// None took longer.
    pub slowest: f64,
    /// Every run, in the order in which they were taken.
    pub samples: Vec<f64>,
}

impl Timing {
    /// Of at least one run.
    pub(crate) fn of(seconds: impl IntoIterator<Item = f64>) -> Self {
        let samples: Vec<_> = seconds.into_iter().collect();
        let mut seconds = samples.clone();
        seconds.sort_by(f64::total_cmp);
        let runs = seconds.len();
        let [median, p95, slowest] =
            [50, 95, 100].map(|percent| seconds[(runs * percent).div_ceil(100) - 1]);
        Self { runs, median, p95, slowest, samples }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let figures = |it: Timing| (it.runs, [it.median, it.p95, it.slowest, it.samples[0]]);
        assert_eq!(
            figures(Timing::of((1..=40).rev().map(f64::from))),
            (40, [20.0, 38.0, 40.0, 40.0])
        );
        assert_eq!(figures(Timing::of([3.0])), (1, [3.0; 4]));
    }
}
