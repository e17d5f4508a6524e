//! Where a server is.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

/// One server, with the addresses that are tried together for it: one of each family at most.
/// It has none if only a proxy can resolve its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    addresses: Vec<SocketAddr>,
    name: Arc<str>,
}

impl Host {
    pub(super) fn new(name: &str, addresses: Vec<SocketAddr>) -> Self {
        Self { addresses, name: name.into() }
    }

    /// IPv4 first.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.addresses.first().is_some_and(|it| it.ip().to_canonical().is_loopback())
    }
}

impl From<SocketAddr> for Host {
    fn from(address: SocketAddr) -> Self {
        Self::new(&address.to_string(), vec![address])
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.addresses[..] {
            [] => self.name.fmt(formatter),
            [only] => only.fmt(formatter),
            [first, second, ..] => write!(formatter, "{first} or {second}"),
        }
    }
}
