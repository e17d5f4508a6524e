//! QUIC connections between pinned keys, over UDP or through a tunnel of TLS over TCP.
//!
//! Each party is an Ed25519 key, checked against a pinned key or list at both ends. A connection
//! carries one stream of data, on which the connecting side speaks first, and may fork a second.
//! Every call blocks; packets have a thread of their own, so a connection stays alive through any
//! amount of local work.

#![warn(missing_docs)]

mod attempt;
mod congestion;
mod connection;
mod delivery;
mod dialer;
mod door;
mod endpoint;
mod error;
mod framing;
mod host;
mod listener;
mod names;
mod patience;
mod pending;
mod prompt;
mod proxy;
mod proxy_reply;
mod reactor;
mod socket;
mod stop;
mod stream;
#[cfg(test)]
mod tests;
mod tls;
mod tuning;
mod tunnel;
mod wait;

pub use connection::Connection;
pub use dialer::{Dialer, Transport, connect};
pub use door::Rejected;
pub use error::{Error, TRY_AGAIN};
pub use host::Host;
pub use listener::Listener;
pub use names::{Resolved, find, resolve, resolve_all, resolve_direct};
pub use socket::enlarge_buffers;
pub use stop::Stop;
pub use stream::Stream;
pub use tls::Service;
