//! Hiding how long work on rows and answers takes, while a server is watching the clock.
//!
//! Such work ends only at a power of two of microseconds after it began, and no sooner than an
//! allowance that follows from public sizes. Work that overruns shows which power of two it took,
//! and no more (predictive mitigation: Askarov, Zhang, Myers 2010).

use std::time::{Duration, Instant};
use std::{hint, thread};

use tacita_plan::Card;

/// A sleep can overrun by about this much, so the rest of a wait is spent spinning.
const SPIN: Duration = Duration::from_micros(200);

/// What some work may take unseen: more than its slowest path needs. It grows with whatever a card
/// can add to the work, or a server could tune that to end near a power of two.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    fixed: Duration,
    per_row: Duration,
}

impl Allowance {
    /// For turning cells of text into codes, or into the reason for a refusal.
    pub fn reading(card: &Card) -> Self {
        let columns = card.schema.columns().iter();
        // Each of several inputs may take its own pass over a table.
        let passes = 4 * card.schema.inputs().len();
        let looked_up = passes + columns.filter(|column| !column.categories.is_empty()).count();
        let indexing = 500 * card.name_count() + 40 * card.name_bytes();
        Self::nanoseconds(900_000 + indexing, 6_000 + 150 * card.schema.width() + 1_000 * looked_up)
    }

    /// For turning numbers into codes.
    pub fn encoding(card: &Card) -> Self {
        Self::nanoseconds(8_000, 4_000 + 40 * card.schema.width() + 4 * card.listed_numbers())
    }

    /// For turning outputs into answers. An exponential can be slow, and a head takes an allocation.
    pub fn decoding(card: &Card) -> Self {
        let stages = card.plan.stages.len();
        let per_row = 4_000 + 200 * card.plan.outputs() + 400 * card.heads.len() + 20 * stages;
        Self::nanoseconds(8_000 + 400 * stages, per_row)
    }

    /// With this much more, however many rows there are.
    pub fn plus(self, more: Duration) -> Self {
        Self { fixed: self.fixed + more, ..self }
    }

    fn nanoseconds(fixed: usize, per_row: usize) -> Self {
        let [fixed, per_row] = [fixed, per_row].map(|time| Duration::from_nanos(time as u64));
        Self { fixed, per_row }
    }
}

/// Work that has begun.
#[must_use = "the work's time shows unless it is finished"]
#[derive(Clone, Copy, Debug)]
pub struct Pace(Instant);

impl Pace {
    /// Call it just before the work.
    pub fn start() -> Self {
        Self(Instant::now())
    }

    /// Waits until the work, on this many rows, may be seen to end.
    pub fn finish(self, allowance: Allowance, rows: usize) {
        let allowance = allowance.fixed + allowance.per_row.mul_f64(rows as f64);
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
        pace.finish(Allowance::nanoseconds(100_000, 1_000_000), 2);
        assert!(start.elapsed() >= Duration::from_micros(4096));
    }
}
