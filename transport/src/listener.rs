//! Accepting connections from a list of keys.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use quinn_proto::RandomConnectionIdGenerator;
use ring::hmac;
use tacita_crypto::domain::STATELESS_RESET;
use tacita_crypto::identity::{Identity, PublicKey};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use zeroize::Zeroizing;

use super::door::{Arrival, Door, MAX_PENDING, Rejected};
use super::endpoint::Endpoint;
use super::reactor::Reactor;
use super::tls::Credentials;
use super::wait::wait;
use super::{Connection, Error, Service, Stream};

/// How many free ports of UDP are tried, for one that is free for TCP too.
const PORTS_TRIED: usize = 16;

/// A server's sockets. Handshakes run side by side, so a slow one delays nobody else.
pub struct Listener {
    door: Arc<Door>,
    arrivals: Mutex<mpsc::Receiver<Arrival>>,
    admitting: Vec<AbortHandle>,
    address: SocketAddr,
    endpoint: Endpoint,
    reactor: Arc<Reactor>,
}

impl Listener {
    /// Starts to take handshakes from the owners of the `allowed` keys: over UDP, and but for a
    /// shard also over TCP at the same port. If that is another program's, it makes do with UDP.
    pub fn bind(
        address: SocketAddr,
        identity: &Identity,
        allowed: impl IntoIterator<Item = PublicKey>,
        service: Service,
    ) -> Result<Self, Error> {
        let door = Door::new(Credentials::new(identity, service), allowed.into_iter().collect());
        let reactor = Reactor::start().map_err(Error::Thread)?;
        let (runtime, mut tries) =
            (reactor.runtime.clone(), if address.port() == 0 { PORTS_TRIED } else { 1 });
        let _context = runtime.enter();
        let (endpoint, address, tcp) = loop {
            let endpoint =
                Endpoint::over_udp(address, resets(identity, service), Some(door.config.clone()))?;
            let bound =
                endpoint.quic.local_addr().map_err(|cause| Error::Socket { address, cause })?;
            tries -= 1;
            match (service != Service::Sharding).then(|| wait(TcpListener::bind(bound))).transpose()
            {
                Ok(tcp) => break (endpoint, bound, tcp),
                Err(cause) if tries == 0 => {
                    tracing::warn!(%cause, "cannot listen on TCP too: only UDP reaches {bound}");
                    break (endpoint, bound, None);
                }
                Err(_) => {}
            }
        };

        let (queue, arrivals) = mpsc::channel(MAX_PENDING);
        let tunnels = tcp.map(|tcp| runtime.spawn(door.clone().admit_tunnels(tcp, queue.clone())));
        let tasks = [runtime.spawn(door.clone().admit(endpoint.clone(), queue))];
        let admitting = tasks.iter().chain(&tunnels).map(|task| task.abort_handle()).collect();
        Ok(Self { door, arrivals: Mutex::new(arrivals), admitting, address, endpoint, reactor })
    }

    /// Where it listens, with the port that was picked if that was 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Replaces the keys that later handshakes accept.
    pub fn allow(&self, keys: impl IntoIterator<Item = PublicKey>) {
        *self.door.allowed.lock().expect("no holder panics") = Arc::new(keys.into_iter().collect());
    }

    /// Waits for a client to prove its key and send its first bytes, or to fail to.
    /// Gives `None` after [`stop`](Self::stop).
    pub fn accept(&self) -> Option<Result<(Connection, Stream), Rejected>> {
        let arrival = wait(self.arrivals.lock().expect("no holder panics").recv())?;
        Some(arrival.map(|it| Stream::of(it, self.door.credentials.public, self.reactor.clone())))
    }

    /// Takes no more connections. Those already accepted go on.
    pub fn stop(&self) {
        self.endpoint.quic.set_server_config(None);
        self.admitting.iter().for_each(AbortHandle::abort);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Lets a restarted coordinator end its former connections at their next packet (RFC 9000, 10.3).
/// Replicas of a server share a key, so theirs stay random: one could reset another's (21.11).
fn resets(identity: &Identity, service: Service) -> quinn::EndpointConfig {
    if service != Service::Federation {
        return quinn::EndpointConfig::default();
    }
    let secret = Zeroizing::new(STATELESS_RESET.hash(&[identity.seed()]));
    let key = hmac::Key::new(hmac::HMAC_SHA256, &*secret);
    let mut config = quinn::EndpointConfig::new(Arc::new(key));
    config.cid_generator(|| Box::new(RandomConnectionIdGenerator::default()));
    config
}
