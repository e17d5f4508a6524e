//! Hiding how long work on rows and answers takes, while a server is watching the clock.
//!
//! Such work ends only at a power of two of microseconds after it began, and no sooner than an
//! allowance that follows from public sizes. Work that overruns shows which power of two it took,
//! and no more (predictive mitigation: Askarov, Zhang, Myers 2010).

use std::time::{Duration, Instant};
use std::{hint, thread};

/// A sleep can overrun by about this much, so the rest of a wait is spent spinning.
const SPIN: Duration = Duration::from_micros(200);

/// What some work may take unseen: several times what its slowest path needs.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    pub fixed: Duration,
    pub per_row: Duration,
    pub per_number: Duration,
}

impl Allowance {
    /// For encoding rows that are in memory, and for reading their answers.
    pub const IN_MEMORY: Self = Self {
        fixed: Duration::from_micros(8),
        per_row: Duration::from_micros(4),
        per_number: Duration::from_nanos(40),
    };

    /// For `rows` rows of `width` numbers each.
    pub fn of(self, rows: usize, width: usize) -> Duration {
        let per_row = self.per_row + self.per_number.mul_f64(width as f64);
        self.fixed + per_row.mul_f64(rows as f64)
    }
}

/// Work that has begun.
#[must_use = "the work's time shows unless it is finished"]
#[derive(Clone, Copy, Debug)]
pub struct Pace(Instant);

impl Pace {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// Waits until the work may be seen to end.
    pub fn finish(self, allowance: Duration) {
        let end = self.0 + rounded_up(self.0.elapsed().max(allowance));
        thread::sleep(end.saturating_duration_since(Instant::now() + SPIN));
        while Instant::now() < end {
            hint::spin_loop();
        }
    }
}

fn rounded_up(time: Duration) -> Duration {
    Duration::from_micros((time.as_micros() as u64 + 1).next_power_of_two())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_ends_at_a_power_of_two_beyond_its_allowance() {
        let rounded = |micros| rounded_up(Duration::from_micros(micros)).as_micros();
        assert_eq!([0, 600, 1023, 1024].map(rounded), [1, 1024, 1024, 2048]);
        let (start, pace) = (Instant::now(), Pace::start());
        pace.finish(Duration::from_micros(2100));
        assert!(start.elapsed() >= Duration::from_micros(4096));
    }
}
