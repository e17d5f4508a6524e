//! Handshakes that are under way, of which strangers cannot crowd out anyone else's.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use tokio::task::{AbortHandle, JoinSet};

/// Dropping it ends them all.
pub(super) struct Pending {
    most: usize,
    tasks: JoinSet<()>,
    /// The oldest first.
    by_source: BTreeMap<IpAddr, VecDeque<AbortHandle>>,
}

impl Pending {
    pub(super) fn new(most: usize) -> Self {
        Self { most, tasks: JoinSet::new(), by_source: BTreeMap::new() }
    }

    pub(super) fn count(&mut self) -> usize {
        while self.tasks.try_join_next().is_some() {}
        self.by_source.retain(|_, own| {
            own.retain(|task| !task.is_finished());
            !own.is_empty()
        });
        self.by_source.values().map(VecDeque::len).sum()
    }

    /// If there is no room, the source that has most gives up its oldest.
    pub(super) fn start(
        &mut self,
        peer: SocketAddr,
        handshake: impl Future<Output = ()> + Send + 'static,
    ) {
        if self.count() >= self.most {
            let busiest = self.by_source.values_mut().max_by_key(|own| own.len());
            busiest.and_then(VecDeque::pop_front).inspect(|oldest| oldest.abort());
        }
        self.by_source.entry(source(peer)).or_default().push_back(self.tasks.spawn(handshake));
    }
}

/// Whoever has one IPv6 address has its whole /64.
fn source(peer: SocketAddr) -> IpAddr {
    match peer.ip().to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_from_one_network_pushes_out_only_its_own() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let (_context, mut pending) = (runtime.enter(), Pending::new(4));
        let honest = "192.0.2.1:1".parse().unwrap();
        pending.start(honest, std::future::pending());
        for host in 0..50 {
            pending.start(format!("[2001:db8::{host}]:1").parse().unwrap(), std::future::pending());
        }
        assert_eq!((pending.count(), pending.by_source[&honest.ip()].len()), (4, 1));
    }
}
