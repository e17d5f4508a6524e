//! CUBIC (RFC 9438), which sits out the losses that congestion cannot have caused, and skips the slow
//! start when the peer proves to be on the same machine.
//!
//! A full buffer delays packets before it drops any. So a loss with no queue behind it is taken for
//! noise, as in TCP Veno (Fu, Liew 2003). Any other is answered as TCP would, which keeps it fair.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::congestion::{Controller, ControllerFactory, Cubic, CubicConfig};
use quinn_proto::RttEstimator;

use super::patience::Patience;

/// A loopback address that is further away than this is a relay to somewhere else.
const NEARBY: Duration = Duration::from_millis(2);

/// About 50 packets, paced, as content networks use. The usual ten would cost a small query three
/// more round trips, and a single probe for loopback's packet size would fill them.
const INITIAL_WINDOW: u64 = 64 << 10;

/// A slow link's buffer may hold minutes of packets, all of which a retransmission would wait for.
/// So the window stops growing once they queue for this long.
const LONGEST_QUEUE: Duration = Duration::from_secs(1);
/// A tunnel drops nothing, so only delay tells that it is full: a round trip's worth, or this.
const SHORTEST_TUNNEL_QUEUE: Duration = Duration::from_millis(10);
/// A queue counts from this share of the round trip.
const SHORTEST_QUEUE: f32 = 1.0 / 8.0;
/// A policer or a tiny buffer drops packets with no delay. So only one byte is forgiven for so many
/// that arrive, and at most a few packets, or a sixteenth of the window, at a time.
const ARRIVED_PER_FORGIVEN: u64 = 40;
const FORGIVEN_AT_ONCE: u64 = 12 << 10;

pub(super) struct Congestion {
    pub(super) is_lossless: bool,
    /// The bytes allowed in flight from the first short round trip until the first loss.
    pub(super) head_start: u64,
    /// Is told of each packet that is acknowledged, which quinn shows to nothing else.
    pub(super) patience: Arc<Patience>,
}

impl ControllerFactory for Congestion {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let mut config = CubicConfig::default();
        config.initial_window(INITIAL_WINDOW);
        let cubic = Cubic::new(Arc::new(config), now, mtu);
        Box::new(Tolerant {
            cubic,
            head_start: self.head_start,
            settings: self,
            nearby: false,
            has_queue: false,
            forgivable: FORGIVEN_AT_ONCE,
        })
    }
}

#[derive(Clone)]
struct Tolerant {
    cubic: Cubic,
    settings: Arc<Congestion>,
    head_start: u64,
    nearby: bool,
    has_queue: bool,
    /// The bytes that may still be lost without an answer.
    forgivable: u64,
}

impl Controller for Tolerant {
    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, idle: bool, rtt: &RttEstimator) {
        self.settings.patience.delivered(bytes, now);
        self.nearby = rtt.min() < NEARBY;
        self.has_queue =
            self.nearby || rtt.conservative() > rtt.min().mul_f32(1.0 + SHORTEST_QUEUE);
        let most = FORGIVEN_AT_ONCE.max(self.cubic.window() / 16);
        self.forgivable = most.min(self.forgivable + bytes / ARRIVED_PER_FORGIVEN);
        let longest_queue = match self.settings.is_lossless {
            true => rtt.min().max(SHORTEST_TUNNEL_QUEUE),
            false => LONGEST_QUEUE,
        };
        let is_ample =
            self.cubic.window() >= INITIAL_WINDOW && rtt.get() > rtt.min() + longest_queue;
        self.cubic.on_ack(now, sent, bytes, idle || is_ample, rtt);
    }

    /// A router's mark (ECN) comes with nothing `lost`.
    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persistent: bool, lost: u64) {
        self.head_start = 0;
        let is_noise = !self.has_queue && !persistent && (1..=self.forgivable).contains(&lost);
        self.forgivable = self.forgivable.saturating_sub(lost);
        if !is_noise {
            self.cubic.on_congestion_event(now, sent, persistent, lost);
        }
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.cubic.on_mtu_update(mtu);
    }

    fn window(&self) -> u64 {
        self.cubic.window().max(if self.nearby { self.head_start } else { 0 })
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_few_losses_with_no_queue_behind_them_leave_the_window_alone() {
        let shrinks = |has_queue, persistent, losses: &[u64]| {
            let (now, patience) = (Instant::now(), Arc::new(Patience::new()));
            let built = Arc::new(Congestion { head_start: 0, is_lossless: false, patience })
                .build(now, 1200);
            let mut controller = built.into_any().downcast::<Tolerant>().unwrap();
            controller.has_queue = has_queue;
            losses
                .iter()
                .for_each(|&lost| controller.on_congestion_event(now, now, persistent, lost));
            controller.window() < INITIAL_WINDOW
        };
        assert!(!shrinks(false, false, &[1200; 3]));
        assert!(shrinks(false, false, &[1200; 30]));
        assert!(shrinks(true, false, &[1200]));
        assert!(shrinks(false, true, &[1200]));
        assert!(shrinks(false, false, &[0]));
    }
}
