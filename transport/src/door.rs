//! The part of a listener that runs on the network thread: handshakes, over UDP and in tunnels.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quinn::{ConnectionError, Incoming, Side};
use tacita_crypto::identity::PublicKey;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::connection::Established;
use super::endpoint::Endpoint;
use super::patience::Patience;
use super::pending::Pending;
use super::prompt::Prompt;
use super::tls::{Credentials, KeyCheck};
use super::tuning::{self, ARRIVAL_TIMEOUT, Carrier};
use super::tunnel::Tunnel;
use super::{Error, TRY_AGAIN};

/// Connections that are in their handshake, and likewise those that wait for `accept`.
pub(super) const MAX_PENDING: usize = 1024;
/// With this many pending, a client must first show that its address is real (RFC 9000, 8.1.2).
const PENDING_BEFORE_RETRY: usize = 64;
/// Tunnels in their handshakes, each of which holds a file.
const MAX_PENDING_TUNNELS: usize = 256;
/// What a client may send before its handshake is begun.
const EARLY_BYTES: u64 = 16 << 10;
/// After a failure to accept, as when the process is out of files.
const PAUSE: Duration = Duration::from_millis(100);

/// A connection attempt that failed. It is worth a line in the log, and no more.
#[derive(Debug, thiserror::Error)]
#[error("{address}: {error}")]
pub struct Rejected {
    /// Where it claimed to come from.
    pub address: SocketAddr,
    /// Why it got no further.
    pub error: Error,
}

pub(super) type Arrival = Result<Established, Rejected>;

pub(super) struct Door {
    pub(super) credentials: Credentials,
    pub(super) config: quinn::ServerConfig,
    pub(super) allowed: Mutex<Arc<BTreeSet<PublicKey>>>,
}

impl Door {
    pub(super) fn new(credentials: Credentials, allowed: BTreeSet<PublicKey>) -> Arc<Self> {
        // Each handshake gets a check of its own; this one, which allows nobody, is never reached.
        let mut config =
            quinn::ServerConfig::with_crypto(credentials.server(KeyCheck::new(Arc::default())));
        config.max_incoming(MAX_PENDING).incoming_buffer_size(EARLY_BYTES);
        Arc::new(Self { credentials, config, allowed: Mutex::new(Arc::new(allowed)) })
    }

    /// Dropping this future ends the handshakes too.
    pub(super) async fn admit(self: Arc<Self>, endpoint: Endpoint, queue: mpsc::Sender<Arrival>) {
        let mut pending = Pending::new(MAX_PENDING);
        while let Some(incoming) = endpoint.quic.accept().await {
            if !incoming.remote_address_validated() && pending.count() >= PENDING_BEFORE_RETRY {
                incoming.retry().ok();
            } else {
                let peer = incoming.remote_address();
                pending
                    .start(peer, self.clone().receive(incoming, endpoint.carrier, queue.clone()));
            }
        }
    }

    /// The same for TCP.
    pub(super) async fn admit_tunnels(
        self: Arc<Self>,
        listener: TcpListener,
        queue: mpsc::Sender<Arrival>,
    ) {
        let mut pending = Pending::new(MAX_PENDING_TUNNELS);
        loop {
            let Ok((stream, address)) = listener.accept().await else {
                sleep(PAUSE).await;
                continue;
            };
            let (door, queue) = (self.clone(), queue.clone());
            pending.start(address, async move {
                match timeout(ARRIVAL_TIMEOUT, door.open_tunnel(stream, address)).await {
                    // An endpoint with no connection ends with its last handle.
                    Ok(Ok((incoming, _endpoint))) => {
                        door.receive(incoming, Carrier::Tunnel, queue).await
                    }
                    Ok(Err(Some(key))) => {
                        queue
                            .try_send(Err(Rejected { address, error: Error::UnknownKey(key) }))
                            .ok();
                    }
                    // Health checks and port scans are not worth a line.
                    Ok(Err(None)) | Err(_) => {}
                }
            });
        }
    }

    /// The one connection that the tunnel may carry, or else any key that was refused.
    async fn open_tunnel(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
    ) -> Result<(Incoming, Endpoint), Option<PublicKey>> {
        let check = self.check();
        stream.set_nodelay(true).ok();
        let accepted = TlsAcceptor::from(self.credentials.tunnel_server(check.clone()))
            .accept(Prompt(stream))
            .await;
        let (tunnel, _) = Tunnel::new(accepted.map_err(|_| check.refused())?, peer, false);
        let endpoint =
            Endpoint::over_tunnel(tunnel, Some(self.config.clone())).map_err(|_| None)?;
        let incoming = endpoint.quic.accept().await.ok_or(None)?;
        endpoint.quic.set_server_config(None);
        Ok((incoming, endpoint))
    }

    async fn receive(
        self: Arc<Self>,
        incoming: Incoming,
        carrier: Carrier,
        queue: mpsc::Sender<Arrival>,
    ) {
        let address = incoming.remote_address();
        let arrival =
            self.handshake(incoming, carrier).await.map_err(|error| Rejected { address, error });
        if let Err(Ok(unheard)) = queue.try_send(arrival).map_err(|full| full.into_inner()) {
            unheard
                .quic
                .close(0u8.into(), format!("too many are connecting; {TRY_AGAIN}").as_bytes());
        }
    }

    async fn handshake(&self, incoming: Incoming, carrier: Carrier) -> Result<Established, Error> {
        let (check, patience, mut config) =
            (self.check(), Arc::new(Patience::new()), self.config.clone());
        let (peer, silence) = (incoming.remote_address(), tuning::IDLE_TIMEOUT);
        config.crypto = self.credentials.server(check.clone());
        config.transport =
            Arc::new(tuning::transport(Side::Server, peer, carrier, silence, patience.clone()));
        let arrive = async {
            let quic = incoming.accept_with(Arc::new(config))?.await?;
            let peer_key = check.presented().expect("client authentication is mandatory");
            Ok(Established { halves: quic.accept_bi().await?, quic, peer_key, patience, carrier })
        };
        let outcome =
            timeout(ARRIVAL_TIMEOUT, arrive).await.unwrap_or(Err(ConnectionError::TimedOut));
        outcome.map_err(|error| match check.refused() {
            Some(key) => Error::UnknownKey(key),
            None => Error::explain(error, self.credentials.public),
        })
    }

    fn check(&self) -> Arc<KeyCheck> {
        KeyCheck::new(self.allowed.lock().expect("no holder panics").clone())
    }
}
