//! Why a connection could not be made, or ended.

use std::{io, net::SocketAddr, time::Duration};

use quinn::{ConnectionError, TransportErrorCode};
use rustls::AlertDescription;

use tacita_crypto::identity::PublicKey;

use super::Host;

/// Ends a reason for closing that is no verdict on the peer, which may connect again.
pub const TRY_AGAIN: &str = "try again later";

/// A [`Stream`](super::Stream) reports these inside an [`io::Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message shows what its fields are")]
pub enum Error {
    /// A name is malformed, or stands for no address.
    #[error("cannot resolve {name:?} as HOST:PORT: {cause}")]
    Resolve { name: String, cause: io::Error },
    /// The fault is at this end, as when a port is taken.
    #[error("cannot open a UDP socket on {address}: {cause}")]
    Socket { address: SocketAddr, cause: io::Error },
    /// The handshake timed out.
    #[error("no answer from {0}: is a server running there, and can UDP or TCP reach it?")]
    NoAnswer(Host),
    /// Each connection that we make, and each listener, has one.
    #[error("cannot start the network's thread: {0}")]
    Thread(io::Error),
    /// It is down, or cannot reach the server.
    #[error("the proxy {proxy} failed: {cause}")]
    ProxyFailed { proxy: String, cause: io::Error },
    /// It will not connect us, however often we ask.
    #[error("the proxy {proxy} is of no use: {why}")]
    ProxyRefused { proxy: String, why: String },
    /// Asking again could lock the user's account.
    #[error("the proxy {0} does not accept the user and password in HTTPS_PROXY")]
    ProxyPassword(String),
    /// The proxy will not do, but the server may only be down, and answer UDP later.
    #[error("{proxy}; and {host} does not answer over UDP")]
    NeitherWay { host: Host, proxy: Box<Self> },
    /// What answered through a proxy did not prove the server's key.
    #[error(
        "the proxy {proxy} breaks TLS open, or leads to something other than a Tacita server. \
         Only the server's own key is accepted: ask for {host} to be exempt from TLS inspection"
    )]
    Intercepted { proxy: String, host: String },
    /// The same with no proxy that we know of.
    #[error("what answers TCP at {0} is no Tacita server, or a firewall breaks TLS open")]
    Stranger(Host),
    /// The server proved a key that is not pinned.
    #[error("refused the server's key {found}: expected {}", either(expected))]
    WrongServerKey { found: PublicKey, expected: Vec<PublicKey> },
    /// A listener turned a client away.
    #[error("refused the key {0}: it is not among the allowed keys")]
    UnknownKey(PublicKey),
    /// The same, as the client sees it.
    #[error("the peer refused our key {0}")]
    OurKeyRefused(PublicKey),
    /// The two ends name different [`Service`](crate::Service)s.
    #[error("the peer offers another service, or another version of it")]
    OtherService,
    /// The listener has stopped.
    #[error("the server is not taking connections at the moment")]
    Busy,
    /// No packet came, not even a keep-alive.
    #[error("the connection was lost: the peer has gone silent")]
    Lost,
    /// A stateless reset came (RFC 9000, 10.3).
    #[error("the connection was lost: the peer no longer knows it, and may have restarted")]
    Reset,
    /// The stream ran out of [patience](crate::Connection::set_patience).
    #[error("the peer is connected but too slow: gave up after waiting {0:?}")]
    TooSlow(Duration),
    /// An orderly end, with no reason given.
    #[error("the peer ended the connection")]
    Ended,
    /// The peer's reason, made safe to print.
    #[error("the peer closed the connection: {0}")]
    Closed(String),
    /// Another thread closed it, or abandoned its dialer.
    #[error("the connection was closed at this end")]
    ClosedHere,
    /// Any other failure of QUIC or TLS.
    #[error("the connection failed: {0}")]
    Failed(String),
}

impl Error {
    /// Why the connection ended, if that is why a channel failed.
    pub fn behind(error: &tacita_crypto::Error) -> Option<&Self> {
        let tacita_crypto::Error::Transport(cause) = error else { return None };
        cause.get_ref()?.downcast_ref()
    }

    /// Whether connecting to the same place again may help.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Closed(reason) => reason.ends_with(TRY_AGAIN),
            Self::OtherService | Self::OurKeyRefused(_) | Self::WrongServerKey { .. } => false,
            Self::ProxyRefused { .. } | Self::ProxyPassword(_) | Self::Intercepted { .. } => false,
            _ => true,
        }
    }

    /// Whether the server's own word is behind it. Anything else may come from a box on the way.
    pub(super) fn is_verdict(&self) -> bool {
        matches!(self, Self::WrongServerKey { .. } | Self::OurKeyRefused(_) | Self::Closed(_))
    }

    /// Explains the end of a connection on which we presented `our_key`.
    pub(super) fn explain(error: ConnectionError, our_key: PublicKey) -> Self {
        let alert = |alert: AlertDescription| TransportErrorCode::crypto(alert.into());
        match error {
            ConnectionError::TimedOut => Self::Lost,
            ConnectionError::Reset => Self::Reset,
            ConnectionError::LocallyClosed => Self::ClosedHere,
            ConnectionError::ApplicationClosed(close) if close.reason.is_empty() => Self::Ended,
            ConnectionError::ApplicationClosed(close) => {
                Self::Closed(printable(&String::from_utf8_lossy(&close.reason)))
            }
            ConnectionError::ConnectionClosed(ref close) => match close.error_code {
                TransportErrorCode::CONNECTION_REFUSED => Self::Busy,
                code if code == alert(AlertDescription::AccessDenied) => {
                    Self::OurKeyRefused(our_key)
                }
                code if code == alert(AlertDescription::NoApplicationProtocol) => {
                    Self::OtherService
                }
                _ => Self::Failed(printable(&error.to_string())),
            },
            _ => Self::Failed(printable(&error.to_string())),
        }
    }
}

fn either(keys: &[PublicKey]) -> String {
    keys.iter().map(PublicKey::to_string).collect::<Vec<_>>().join(" or ")
}

/// Escapes whatever could act on a terminal or forge a line in a log.
fn printable(text: &str) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => safe.push(character),
            _ => safe.extend(character.escape_debug()),
        }
    }
    safe
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Ended => io::ErrorKind::UnexpectedEof,
            Error::Lost | Error::TooSlow(_) | Error::NoAnswer(_) => io::ErrorKind::TimedOut,
            _ => io::ErrorKind::ConnectionAborted,
        };
        Self::new(kind, error)
    }
}
