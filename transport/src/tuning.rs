//! Time-outs, windows and packet sizes.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use quinn::{AckFrequencyConfig, MtuDiscoveryConfig, Side, TransportConfig, VarInt};

use super::{congestion::Congestion, patience::Patience};

/// Often outlasts a ten-second partition, and still reports a dead peer within fifteen.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(12);
const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// For a client that is alive to prove its key and speak, even when both machines are overloaded.
pub(super) const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(30);

/// For a peer to acknowledge why its connection is about to be closed.
pub(super) const FAREWELL_TIMEOUT: Duration = Duration::from_secs(3);

/// A guess, which only times the first retransmissions.
const INITIAL_RTT: Duration = Duration::from_millis(100);

/// Unread or unacknowledged bytes per stream and direction: 1 Gbit/s times 32 ms.
const WINDOW: u32 = 1_000_000_000 / 8 / 1000 * 32;

/// Asked of the kernel. Linux grants up to `net.core.rmem_max` and `wmem_max`.
pub(super) const SOCKET_BUFFER: usize = 4 << 20;

/// The most that a UDP datagram holds over IPv4.
pub(super) const LARGEST_PACKET: u16 = 65_507;

/// With segmentation offload, quinn puts ten packets in one such datagram.
const LARGEST_SEGMENT: u16 = LARGEST_PACKET / 10;

/// Large enough to cost little, and small enough to cross 100 kbit/s within a keep-alive.
pub(super) const TUNNEL_PACKET: u16 = 8 << 10;

/// What a connection's packets travel by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Carrier {
    /// A socket for which the kernel buffers so many bytes.
    Udp {
        socket_buffer: usize,
    },
    Tunnel,
}

/// Each packet received is an allocation, and glibc would hand their pages back to the kernel after
/// every burst. Freeing one large block raises its thresholds for good: see mallopt(3).
pub(super) fn keep_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(4 * WINDOW as usize)));
}

/// More than the streams can fill, which leaves room for a reason for closing.
fn receive_window(streams: u32) -> VarInt {
    (streams * WINDOW + WINDOW / 4).into()
}

/// Gives a second stream a window of its own, so that neither can hold up the other.
pub(super) fn make_room_for_fork(quic: &quinn::Connection) {
    quic.set_receive_window(receive_window(2));
    quic.set_send_window((2 * WINDOW).into());
}

/// Settings for a connection to `peer`. It is lost after `silence` without a packet, or after the
/// peer's limit if that is shorter.
pub(super) fn transport(
    side: Side,
    peer: SocketAddr,
    carrier: Carrier,
    silence: Duration,
    patience: Arc<Patience>,
) -> TransportConfig {
    // Each of a tunnel's packets is several times larger.
    let unacknowledged: u8 = if carrier == Carrier::Tunnel { 3 } else { 7 };
    let mut acks = AckFrequencyConfig::default();
    acks.ack_eliciting_threshold(unacknowledged.into())
        .max_ack_delay(Some(Duration::from_millis(5)));
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(2u8.into())
        .max_concurrent_uni_streams(1u8.into())
        .datagram_receive_buffer_size(None)
        .max_idle_timeout(Some(silence.try_into().expect("a short time")))
        .keep_alive_interval(Some(KEEP_ALIVE))
        .initial_rtt(INITIAL_RTT)
        .stream_receive_window(WINDOW.into())
        .receive_window(receive_window(1))
        .send_window(WINDOW.into())
        .ack_frequency_config(Some(acks));

    let head_start = match carrier {
        Carrier::Tunnel => {
            config.initial_mtu(TUNNEL_PACKET).min_mtu(TUNNEL_PACKET).mtu_discovery_config(None);
            WINDOW as u64 / 4
        }
        Carrier::Udp { socket_buffer } if peer.ip().to_canonical().is_loopback() => {
            // Large packets are probed for, since a relay may be in the way, but in few steps. Those of
            // 64 kB cost least, but the probes of many clients at once would flood a server's socket.
            let largest = if side.is_server() { LARGEST_PACKET } else { LARGEST_SEGMENT };
            let mut discovery = MtuDiscoveryConfig::default();
            discovery.upper_bound(largest).minimum_change(largest / 4);
            config
                .mtu_discovery_config(Some(discovery))
                .enable_segmentation_offload(side.is_client());
            // The peer's socket is on this machine too, and the kernel counts its overhead as buffer.
            socket_buffer as u64 / 4
        }
        Carrier::Udp { .. } => 0,
    };
    let is_lossless = carrier == Carrier::Tunnel;
    config.congestion_controller_factory(Arc::new(Congestion {
        head_start,
        is_lossless,
        patience,
    }));
    config
}
