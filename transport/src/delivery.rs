//! A window that follows from what the path has lately delivered, and that random loss leaves alone.
//!
//! It is the rate of acknowledged bytes times the least round trip, as in TCP Westwood+ (Grieco,
//! Mascolo 2004), with a gain that lets it grow. A flow that fills a buffer beside us lengthens the
//! round trip by more than that gain, and then this window is under what we already have in flight.

use std::time::{Duration, Instant};

/// Alone on a link, the queue is then half a round trip.
const GAIN: f64 = 1.5;
/// What is left of an earlier rate after each round trip.
const MEMORY: f64 = 0.9;
/// A policer or a tiny buffer drops packets with no delay. So only one byte may be lost for so many
/// that arrive, and at most a few packets, or an eighth of the window, at a time.
const ARRIVED_PER_LOST: f64 = 40.0;
const LOST_AT_ONCE: f64 = 16_000.0;

#[derive(Clone)]
pub(super) struct Delivery {
    round_start: Instant,
    bytes_in_round: u64,
    window: f64,
    /// The bytes that may still be lost. While it is negative, there is no window.
    credit: f64,
}

impl Delivery {
    pub(super) fn new(now: Instant) -> Self {
        Self { round_start: now, bytes_in_round: 0, window: 0.0, credit: LOST_AT_ONCE }
    }

    pub(super) fn window(&self) -> u64 {
        if self.credit < 0.0 { 0 } else { self.window as u64 }
    }

    /// A round ends when a packet that was `sent` in it arrives. An `idle` one shows no limit.
    pub(super) fn arrived(
        &mut self,
        [sent, now]: [Instant; 2],
        bytes: u64,
        idle: bool,
        least: Duration,
    ) {
        let most = LOST_AT_ONCE.max(self.window / 8.0);
        self.credit = most.min(self.credit + bytes as f64 / ARRIVED_PER_LOST);
        self.bytes_in_round += bytes;
        if sent > self.round_start {
            let share = least.div_duration_f64(now - self.round_start).min(1.0);
            let earlier = if idle { self.window } else { MEMORY * self.window };
            self.window = earlier.max(GAIN * share * self.bytes_in_round as f64);
            (self.round_start, self.bytes_in_round) = (now, 0);
        }
    }

    pub(super) fn lost(&mut self, bytes: u64) {
        self.credit = (self.credit - bytes as f64).max(-self.window / 2.0);
    }

    pub(super) fn forget(&mut self) {
        self.window = 0.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The window after some round trips, in each of which 400 kB arrive and a share is lost.
    fn window(round_trip: u64, loss: f64) -> u64 {
        let (mut now, least) = (Instant::now(), Duration::from_millis(40));
        let (mut delivery, round_trip) = (Delivery::new(now), Duration::from_millis(round_trip));
        for _ in 0..20 * 400 {
            now += round_trip / 400;
            delivery.arrived([now.checked_sub(round_trip).unwrap(), now], 1000, false, least);
            delivery.lost((1000.0 * loss) as u64);
        }
        delivery.window()
    }

    #[test]
    fn it_outgrows_what_is_in_flight_only_with_a_short_queue_and_little_loss() {
        assert!((590_000..610_000).contains(&window(40, 0.01)));
        assert!((290_000..310_000).contains(&window(80, 0.0)));
        assert_eq!(window(40, 0.05), 0);
    }
}
