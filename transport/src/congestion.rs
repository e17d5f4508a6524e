//! CUBIC (RFC 9438), over a floor that random loss does not lower. It skips the slow start when the
//! peer proves to be on the same machine.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::congestion::{Controller, ControllerFactory, Cubic, CubicConfig};
use quinn_proto::RttEstimator;

use super::delivery::Delivery;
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
            delivery: Delivery::new(now),
        })
    }
}

#[derive(Clone)]
struct Tolerant {
    cubic: Cubic,
    settings: Arc<Congestion>,
    head_start: u64,
    nearby: bool,
    delivery: Delivery,
}

impl Controller for Tolerant {
    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, idle: bool, rtt: &RttEstimator) {
        self.settings.patience.delivered(bytes, now);
        self.nearby = rtt.min() < NEARBY;
        self.delivery.arrived([sent, now], bytes, idle, rtt.min());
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
        self.delivery.lost(lost);
        if persistent || lost == 0 {
            self.delivery.forget();
        }
        self.cubic.on_congestion_event(now, sent, persistent, lost);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.cubic.on_mtu_update(mtu);
    }

    fn window(&self) -> u64 {
        self.cubic.window().max(if self.nearby { self.head_start } else { self.delivery.window() })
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
