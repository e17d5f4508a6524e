//! Making connections to the owners of some keys.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use tacita_crypto::identity::{Identity, PublicKey};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::attempt::{Attempt, Way};
use super::connection::Established;
use super::proxy::Proxies;
use super::reactor::Reactor;
use super::tls::Credentials;
use super::wait::wait;
use super::{Connection, Error, Host, Service, Stream, tuning};

/// How long an address has to itself, before that of the other family is tried too (RFC 8305).
const OTHER_FAMILY_AFTER: Duration = Duration::from_millis(250);
/// The same for QUIC and TCP. It leaves time for a lost packet to be sent again.
const TCP_AFTER: Duration = Duration::from_millis(500);

/// What may carry a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transport {
    /// QUIC, or else TCP if that answers first.
    #[default]
    Auto,
    /// UDP alone.
    Quic,
    /// TLS over TCP, through the proxy in `HTTPS_PROXY` unless `NO_PROXY` lists the server.
    Tcp,
}

impl FromStr for Transport {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "quic" => Ok(Self::Quic),
            "tcp" => Ok(Self::Tcp),
            _ => Err("expected auto, quic or tcp"),
        }
    }
}

/// Connects once, to the owner of `server_key`. See [`Dialer::connect`].
pub fn connect(
    server: impl Into<Host>,
    server_key: PublicKey,
    identity: &Identity,
    service: Service,
) -> Result<(Connection, Stream), Error> {
    Dialer::new(identity, [server_key], service).connect(server)
}

/// Connects, as one identity and for one service, any number of times.
#[derive(Clone)]
pub struct Dialer {
    credentials: Arc<Credentials>,
    server_keys: Arc<BTreeSet<PublicKey>>,
    silence: Duration,
    transport: Transport,
    pub(super) proxies: Arc<Proxies>,
    /// Shared by all copies.
    is_abandoned: watch::Sender<bool>,
}

impl Dialer {
    /// A server may own any one of `server_keys`.
    pub fn new(
        identity: &Identity,
        server_keys: impl IntoIterator<Item = PublicKey>,
        service: Service,
    ) -> Self {
        Self {
            credentials: Arc::new(Credentials::new(identity, service)),
            server_keys: Arc::new(server_keys.into_iter().collect()),
            silence: tuning::IDLE_TIMEOUT,
            transport: Transport::Auto,
            proxies: Arc::new(Proxies::from_env()),
            is_abandoned: watch::Sender::new(false),
        }
    }

    /// For a caller that has somewhere else to go: a server counts as lost after this long without
    /// a packet. It must leave room for several keep-alives.
    pub fn giving_up_after(self, silence: Duration) -> Self {
        Self { silence, ..self }
    }

    /// In place of [`Transport::Auto`].
    pub fn over(self, transport: Transport) -> Self {
        Self { transport, ..self }
    }

    /// Ends the handshakes of this dialer and its copies, for good. One that went on would show a
    /// stalling server how much longer the process lives.
    pub fn abandon(&self) {
        self.is_abandoned.send_replace(true);
    }

    /// TLS 1.3 lets a client speak before the server has checked its key, so a refusal of that key
    /// may come only from the stream's first `receive`.
    pub fn connect(&self, server: impl Into<Host>) -> Result<(Connection, Stream), Error> {
        self.connect_within(self.silence, server)
    }

    /// The same, for a caller that would rather try again than wait over `limit` for a first answer.
    pub fn connect_within(
        &self,
        limit: Duration,
        server: impl Into<Host>,
    ) -> Result<(Connection, Stream), Error> {
        let Self { credentials, server_keys, silence, is_abandoned, .. } = self.clone();
        let attempt = Attempt { host: server.into(), credentials, server_keys, silence, limit };
        let (reactor, ways) = (Reactor::start().map_err(Error::Thread)?, self.ways(&attempt.host));
        let dialling = reactor.runtime.spawn(async move {
            let mut abandonment = is_abandoned.subscribe();
            tokio::select! {
                established = race(attempt, ways) => established,
                _ = abandonment.wait_for(|&it| it) => Err(Error::ClosedHere),
            }
        });
        let established = wait(dialling).expect("dialling does not panic")?;
        Ok(Stream::of(established, self.credentials.public, reactor))
    }

    /// Each with the time after which it is tried.
    fn ways(&self, host: &Host) -> Vec<(Duration, Way)> {
        let each_family = |start: Duration, way: fn(_) -> Way| {
            let addresses = host.addresses().iter().zip(0..);
            addresses.map(move |(&address, at)| (start + at * OTHER_FAMILY_AFTER, way(address)))
        };
        let mut ways = Vec::new();
        if self.transport != Transport::Tcp {
            ways.extend(each_family(Duration::ZERO, Way::Udp));
        }
        if self.transport != Transport::Quic {
            let start = if ways.is_empty() { Duration::ZERO } else { TCP_AFTER };
            match self.proxies.for_host(host) {
                Some(proxy) => ways.push((start, Way::Proxy(proxy))),
                None => ways.extend(each_family(start, Way::Tcp)),
            }
        }
        ways
    }
}

/// The first way to succeed, or to hear the server's verdict. Otherwise the failure that says most.
async fn race(attempt: Attempt, ways: Vec<(Duration, Way)>) -> Result<Established, Error> {
    let tries_udp = ways.iter().any(|(_, way)| matches!(way, Way::Udp(_)));
    let (attempt, mut tries) = (Arc::new(attempt), JoinSet::new());
    for (start, way) in ways {
        let attempt = attempt.clone();
        tries.spawn(async move {
            if !start.is_zero() {
                sleep(start).await;
            }
            attempt.by(&way).await
        });
    }
    let mut failure = None;
    while let Some(outcome) = tries.join_next().await {
        match outcome.expect("a try does not panic") {
            Err(Error::NoAnswer(_)) => {}
            // This machine may simply lack one family of addresses.
            Err(Error::Socket { .. }) if attempt.host.addresses().len() > 1 => {}
            Err(error) if !error.is_verdict() => {
                failure = failure.filter(|it: &Error| !it.is_passing()).or(Some(error));
            }
            outcome => return outcome,
        }
    }
    Err(match failure {
        Some(proxy @ (Error::ProxyRefused { .. } | Error::Intercepted { .. })) if tries_udp => {
            Error::NeitherWay { host: attempt.host.clone(), proxy: proxy.into() }
        }
        _ => failure.unwrap_or_else(|| attempt.no_answer()),
    })
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, UdpSocket};

    use super::*;

    #[test]
    fn a_proxy_that_will_not_do_is_no_verdict_on_a_server_that_may_yet_answer_udp() {
        let Dialer { credentials, server_keys, silence, .. } =
            Dialer::new(&Identity::generate(), [], Service::Prediction);
        let (host, limit) = (Host::new("clinic.invalid:1", Vec::new()), Duration::from_millis(50));
        let proxy = Proxies::new("socks5://proxy.invalid", "").for_host(&host).unwrap();
        let down = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let ways = [Way::Udp(down.local_addr().unwrap()), Way::Proxy(proxy)];
        let attempt = Attempt { host, credentials, server_keys, silence, limit };
        let reactor = Reactor::start().unwrap();
        let racing = reactor.runtime.spawn(race(attempt, ways.map(|it| (limit, it)).into()));
        let error = wait(racing).unwrap().err().unwrap();
        assert!(error.is_passing() && error.to_string().contains("proxy.invalid"), "{error}");
    }
}
