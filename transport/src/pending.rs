//! Handshakes that are under way, of which strangers cannot crowd out anyone else's.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Instant;

use tokio::task::{AbortHandle, JoinSet};

/// Dropping it ends them all.
pub(super) struct Pending {
    most: usize,
    tasks: JoinSet<()>,
    /// The oldest first.
    by_source: BTreeMap<IpAddr, VecDeque<(Instant, AbortHandle)>>,
}

impl Pending {
    pub(super) fn new(most: usize) -> Self {
        Self { most, tasks: JoinSet::new(), by_source: BTreeMap::new() }
    }

    pub(super) fn count(&mut self) -> usize {
        while self.tasks.try_join_next().is_some() {}
        self.by_source.retain(|_, own| {
            own.retain(|(_, task)| !task.is_finished());
            !own.is_empty()
        });
        self.by_source.values().map(VecDeque::len).sum()
    }

    /// If there is no room, the source that has most gives up its oldest. Among equals, the oldest goes.
    pub(super) fn start(
        &mut self,
        peer: SocketAddr,
        handshake: impl Future<Output = ()> + Send + 'static,
    ) {
        if self.count() >= self.most {
            let busiest =
                self.by_source.values_mut().max_by_key(|own| (own.len(), Reverse(own[0].0)));
            busiest.and_then(VecDeque::pop_front).inspect(|(_, oldest)| oldest.abort());
        }
        let started = (Instant::now(), self.tasks.spawn(handshake));
        self.by_source.entry(source(peer)).or_default().push_back(started);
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

    #[test]
    fn a_flood_from_many_networks_pushes_out_the_oldest() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let (_context, mut pending) = (runtime.enter(), Pending::new(4));
        for host in [1, 2, 3, 4, 200, 5, 6] {
            pending.start(([192, 0, 2, host], 1).into(), std::future::pending());
        }
        assert_eq!(pending.by_source[&IpAddr::from([192, 0, 2, 200])].len(), 1);
    }
}
