//! An authenticated connection.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use quinn::{ApplicationClose, ConnectionError, RecvStream, SendStream};
use tacita_crypto::domain::CONNECTION_BINDING;
use tacita_crypto::identity::PublicKey;

use super::patience::Patience;
use super::reactor::Reactor;
use super::tuning::Carrier;
use super::wait::{wait, wait_at_most};
use super::{Error, tuning};

/// The most of a peer's reason that is read.
const REASON_BYTES: usize = 1024;

/// A handle on a connection, which any thread may hold while another uses the
/// [`Stream`](super::Stream).
///
/// When the stream and all handles are dropped, the connection ends after delivering what was sent.
#[derive(Clone)]
pub struct Connection {
    pub(super) quic: quinn::Connection,
    pub(super) patience: Arc<Patience>,
    our_key: PublicKey,
    peer_key: PublicKey,
    /// What the peer told us before the end, looked for once the connection has ended.
    told: Arc<OnceLock<Option<ApplicationClose>>>,
    carrier: Carrier,
    pub(super) reactor: Arc<Reactor>,
}

/// What a handshake leaves, on either side.
pub(super) struct Established {
    pub quic: quinn::Connection,
    pub halves: (SendStream, RecvStream),
    pub peer_key: PublicKey,
    pub patience: Arc<Patience>,
    pub carrier: Carrier,
}

impl Connection {
    pub(super) fn new(
        Established { quic, halves, peer_key, patience, carrier }: Established,
        our_key: PublicKey,
        reactor: Arc<Reactor>,
    ) -> (Self, (SendStream, RecvStream)) {
        (Self { quic, patience, our_key, peer_key, told: Arc::default(), carrier, reactor }, halves)
    }

    /// `quic`, or `tcp` if it goes through a tunnel.
    pub fn transport(&self) -> &'static str {
        if self.carrier == Carrier::Tunnel { "tcp" } else { "quic" }
    }

    /// The key that the peer has proved to own.
    pub fn peer_key(&self) -> PublicKey {
        self.peer_key
    }

    /// Where its packets come from at present.
    pub fn peer_address(&self) -> SocketAddr {
        self.quic.remote_address()
    }

    /// A value that both ends share with each other and with no other connection (RFC 8446, 7.5).
    pub fn binding(&self) -> [u8; 32] {
        let mut binding = [0; 32];
        self.quic
            .export_keying_material(&mut binding, CONNECTION_BINDING.as_bytes(), b"")
            .expect("the handshake is complete");
        binding
    }

    /// Limits how long the stream waits for a peer that is alive but silent or very slow.
    ///
    /// Waits add up, and bytes that arrive at either end earn the time back, so a slow link passes
    /// and a trickle does not. At first there is no limit. A dead peer is noticed regardless.
    pub fn set_patience(&self, limit: Duration) {
        self.patience.set(limit);
    }

    /// For how long the peer has had all that was sent, less the time that its reply may take.
    pub fn time_since_delivery(&self) -> Duration {
        self.patience.since_delivery().saturating_sub(self.slack())
    }

    /// The shortest round trip so far, which is the link's own with empty queues.
    pub fn least_round_trip(&self) -> Duration {
        self.quic.stats().path.min_rtt
    }

    /// The bytes of all its datagrams so far, both ways.
    pub fn traffic(&self) -> u64 {
        let stats = self.quic.stats();
        stats.udp_rx.bytes + stats.udp_tx.bytes
    }

    /// Time for a packet to be lost, sent again and answered.
    fn slack(&self) -> Duration {
        4 * self.quic.rtt()
    }

    /// Ends the connection at once. What is still on its way may be lost. The peer is shown
    /// `reason`, unless that is empty, which means an orderly end.
    pub fn close(&self, reason: &str) {
        self.quic.close(0u8.into(), reason.as_bytes());
    }

    /// Like [`close`](Self::close), but first waits briefly for the peer to acknowledge `reason`.
    ///
    /// A closing packet may be lost, or held back for good by a full congestion window, and a reset
    /// that follows it replaces its reason. So the reason also goes on a stream of its own.
    pub fn tell_and_close(&self, reason: &str) {
        self.tell(reason);
        self.close(reason);
    }

    pub(super) fn tell(&self, reason: &str) {
        wait_at_most(tuning::FAREWELL_TIMEOUT + self.slack(), async {
            let mut stream = self.quic.open_uni().await.ok()?;
            stream.write_all(reason.as_bytes()).await.ok()?;
            stream.finish().ok()?;
            stream.stopped().await.ok()
        });
    }

    /// Why the connection has ended, if it has.
    pub fn ended(&self) -> Option<Error> {
        self.quic.close_reason().map(|error| self.explain(error))
    }

    /// Waits until the connection ends, and says why it did.
    pub fn wait_for_end(&self) -> Error {
        self.explain(wait(self.quic.closed()))
    }

    pub(super) fn explain(&self, error: ConnectionError) -> Error {
        let told = self.told.get_or_init(|| self.read_reason()).clone();
        Error::explain(told.map_or(error, ConnectionError::ApplicationClosed), self.our_key)
    }

    /// Streams that have arrived can still be read after the end.
    fn read_reason(&self) -> Option<ApplicationClose> {
        let read =
            async { self.quic.accept_uni().await.ok()?.read_to_end(REASON_BYTES).await.ok() };
        let reason = wait_at_most(Duration::ZERO, read)??.into();
        Some(ApplicationClose { error_code: 0u8.into(), reason })
    }
}
