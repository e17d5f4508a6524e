//! One try at a connection, by one way.

use std::collections::BTreeSet;
use std::future::pending;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use quinn::{ConnectionError, Side};
use rustls::AlertDescription;
use rustls::pki_types::ServerName;
use tacita_crypto::identity::PublicKey;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::connection::Established;
use super::endpoint::Endpoint;
use super::patience::Patience;
use super::prompt::Prompt;
use super::proxy::Proxy;
use super::tls::{Credentials, KeyCheck};
use super::tunnel::Tunnel;
use super::{Error, Host, tuning};

#[derive(Clone)]
pub(super) enum Way {
    Udp(SocketAddr),
    Tcp(SocketAddr),
    Proxy(Proxy),
}

/// What all tries at one server have in common.
pub(super) struct Attempt {
    pub(super) host: Host,
    pub(super) credentials: Arc<Credentials>,
    pub(super) server_keys: Arc<BTreeSet<PublicKey>>,
    pub(super) silence: Duration,
    /// For the server's first answer. A tunnel takes more round trips, and gets `silence` for those.
    pub(super) limit: Duration,
}

impl Attempt {
    pub(super) async fn by(&self, way: &Way) -> Result<Established, Error> {
        match way {
            Way::Udp(server) => {
                let endpoint = Endpoint::over_udp(local_end(*server), Default::default(), None)?;
                self.within(self.limit, self.handshake(endpoint, *server)).await?
            }
            Way::Tcp(server) => {
                let stream = self.within(self.limit, TcpStream::connect(server)).await?;
                let stream = stream.map_err(|_| self.no_answer())?;
                self.within(self.silence, self.tunnel(stream, None)).await?
            }
            Way::Proxy(proxy) => {
                let stream = proxy.connect(&self.host, self.silence).await?;
                self.within(self.silence, self.tunnel(stream, Some(proxy))).await?
            }
        }
    }

    async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Result<T, Error> {
        tokio::time::timeout(limit, work).await.map_err(|_| self.no_answer())
    }

    pub(super) fn no_answer(&self) -> Error {
        Error::NoAnswer(self.host.clone())
    }

    async fn tunnel(&self, stream: TcpStream, proxy: Option<&Proxy>) -> Result<Established, Error> {
        let check = KeyCheck::new(self.server_keys.clone());
        let explain = |error: io::Error| {
            let of_tls = error.get_ref().and_then(|it| it.downcast_ref::<rustls::Error>());
            match (self.wrong_key(&check), of_tls, check.presented()) {
                (Some(wrong), ..) => wrong,
                (
                    _,
                    Some(rustls::Error::AlertReceived(AlertDescription::AccessDenied)),
                    Some(_),
                ) => Error::OurKeyRefused(self.credentials.public),
                (_, Some(_), None) => match proxy {
                    Some(proxy) => {
                        Error::Intercepted { proxy: proxy.name(), host: self.host.name().into() }
                    }
                    None => Error::Stranger(self.host.clone()),
                },
                _ => self.no_answer(),
            }
        };
        let peer = stream.set_nodelay(true).and(stream.peer_addr()).map_err(explain)?;
        // Firewalls commonly want a name to go by.
        let name = self.host.name().rsplit_once(':').and_then(|it| it.0.to_owned().try_into().ok());
        let name = name.unwrap_or(ServerName::IpAddress(peer.ip().into()));
        let connector = TlsConnector::from(self.credentials.tunnel_client(check.clone()));
        let (tunnel, failure) = Tunnel::new(
            connector.connect(name, Prompt(stream)).await.map_err(explain)?,
            peer,
            proxy.is_some(),
        );
        let endpoint = Endpoint::over_tunnel(tunnel, None).map_err(explain)?;
        let failure = async {
            let Ok(error) = failure.await else { return pending().await };
            // A server that closes at once may have said why, in packets that are still to be read.
            tokio::time::sleep(Duration::from_millis(10)).await;
            error
        };
        tokio::select! {
            biased;
            established = self.handshake(endpoint, peer) => established,
            error = failure => Err(explain(error)),
        }
    }

    async fn handshake(
        &self,
        endpoint: Endpoint,
        server: SocketAddr,
    ) -> Result<Established, Error> {
        let (check, patience) =
            (KeyCheck::new(self.server_keys.clone()), Arc::new(Patience::new()));
        let (carrier, mut config) =
            (endpoint.carrier, quinn::ClientConfig::new(self.credentials.client(check.clone())));
        let transport =
            tuning::transport(Side::Client, server, carrier, self.silence, patience.clone());
        config.transport_config(Arc::new(transport));
        let connecting = endpoint.quic.connect_with(config, server, "tacita");
        let connecting = connecting.map_err(|error| Error::Failed(error.to_string()))?;
        let explain = |error| match (self.wrong_key(&check), error) {
            (Some(wrong), _) => wrong,
            (None, ConnectionError::TimedOut) => self.no_answer(),
            (None, error) => match Error::explain(error, self.credentials.public) {
                // Anyone on the way can forge a refusal that comes before the server's key.
                Error::OurKeyRefused(_) if check.presented().is_none() => self.no_answer(),
                error => error,
            },
        };
        let quic = connecting.await.map_err(explain)?;
        let halves = quic.open_bi().await.map_err(explain)?;
        let peer_key = check.presented().expect("a server must prove its key");
        Ok(Established { quic, halves, peer_key, patience, carrier })
    }

    fn wrong_key(&self, check: &KeyCheck) -> Option<Error> {
        let expected = self.server_keys.iter().copied().collect();
        check.refused().map(|found| Error::WrongServerKey { found, expected })
    }
}

fn local_end(server: SocketAddr) -> SocketAddr {
    let local: IpAddr = match (server.is_ipv4(), server.ip().is_loopback()) {
        (true, true) => Ipv4Addr::LOCALHOST.into(),
        (true, false) => Ipv4Addr::UNSPECIFIED.into(),
        (false, true) => Ipv6Addr::LOCALHOST.into(),
        (false, false) => Ipv6Addr::UNSPECIFIED.into(),
    };
    SocketAddr::new(local, 0)
}
