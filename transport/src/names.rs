//! From `HOST:PORT` to addresses.

use std::collections::BTreeSet;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use super::proxy::Proxies;
use super::{Error, Host};

/// What some names stand for.
#[derive(Debug, Default)]
pub struct Resolved {
    /// Of the names that have any. The records of a name pair up, an IPv4 one with an IPv6 one, so
    /// that a server with both does not count twice.
    pub hosts: BTreeSet<Host>,
    /// Why the other names stand for nothing. Their hosts may be down.
    pub failures: Vec<Error>,
}

/// The first server that `HOST:PORT` stands for.
pub fn find(name: &str) -> Result<Host, Error> {
    hosts(name).map(|mut all| all.remove(0))
}

/// The first address that `HOST:PORT` stands for, to listen on.
pub fn resolve(name: &str) -> Result<SocketAddr, Error> {
    records(name).map(|all| all[0].addresses()[0])
}

/// Fails only if a name does not have the form `HOST:PORT`.
pub fn resolve_all(names: &[String]) -> Result<Resolved, Error> {
    gather(names, hosts)
}

/// The same for servers that no proxy leads to.
pub fn resolve_direct(names: &[String]) -> Result<Resolved, Error> {
    gather(names, records)
}

fn gather(
    names: &[String],
    hosts: fn(&str) -> Result<Vec<Host>, Error>,
) -> Result<Resolved, Error> {
    let (mut resolved, mut seen) = (Resolved::default(), BTreeSet::new());
    for name in names {
        match hosts(name) {
            Ok(mut hosts) => {
                hosts.retain(|host| host.addresses().first().is_none_or(|&it| seen.insert(it)));
                resolved.hosts.extend(hosts);
            }
            Err(error) if is_malformed(&error) => return Err(error),
            Err(error) => resolved.failures.push(error),
        }
    }
    Ok(resolved)
}

fn is_malformed(error: &Error) -> bool {
    matches!(error, Error::Resolve { cause, .. } if cause.kind() == io::ErrorKind::InvalidInput)
}

/// At least one. Behind a proxy, the name server often knows nothing of the world outside.
fn hosts(name: &str) -> Result<Vec<Host>, Error> {
    let unresolved = Host::new(name, Vec::new());
    let has_proxy = || Proxies::from_env().for_host(&unresolved).is_some();
    match records(name) {
        Err(error) if !is_malformed(&error) && has_proxy() => Ok(vec![unresolved]),
        found => found,
    }
}

/// At least one, each with an address.
fn records(name: &str) -> Result<Vec<Host>, Error> {
    let look_up = || {
        let hosts = paired(name, name.to_socket_addrs()?.collect());
        if hosts.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(hosts) }
    };
    look_up().map_err(|cause| Error::Resolve { name: name.into(), cause })
}

/// In order, so that a name server's rotation changes no pair.
fn paired(name: &str, records: BTreeSet<SocketAddr>) -> Vec<Host> {
    let (old, new): (Vec<_>, Vec<_>) = records.into_iter().partition(SocketAddr::is_ipv4);
    let pair = |at| Host::new(name, old.get(at).into_iter().chain(new.get(at)).copied().collect());
    (0..old.len().max(new.len())).map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_both_families_pair_up() {
        let records = ["[::2]:1", "10.0.0.2:1", "10.0.0.1:1"].map(|it| it.parse().unwrap());
        let hosts: Vec<_> = paired("a:1", records.into()).iter().map(Host::to_string).collect();
        assert_eq!(hosts, ["10.0.0.1:1 or [::2]:1", "10.0.0.2:1"]);
    }
}
