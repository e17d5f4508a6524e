//! Which shards are up, what they hold, and lines to them.
//!
//! Nothing is configured but names. Each address is asked for its parts, again and again.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use tacita_crypto::channel::Channel;
use tacita_crypto::identity::{Identity, PublicKey};
use tacita_plan::wisard::Front;
use tacita_protocol::sharding::{Part, ShardChannel};
use tacita_transport::{Connection, Dialer, Resolved, Service, Transport};

use crate::prediction::lock;
use crate::prediction::stop::Stop;

/// A shard that sends no packet for this long is down. A query also waits this long for one.
const SILENCE: Duration = Duration::from_secs(3);
/// How long a shard that is alive may keep a query waiting.
const PATIENCE: Duration = Duration::from_secs(30);
/// Between two questions to the name server, and to each shard.
const PAUSE: Duration = Duration::from_secs(1);
/// After a failure, other copies are preferred for this long.
const DISTRUST: Duration = Duration::from_secs(10);
/// A line that no query has needed for this long is closed.
const SPARE_TIME: Duration = Duration::from_secs(60);

pub(super) struct Watch {
    dialer: Dialer,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    hosts: BTreeMap<SocketAddr, Host>,
    /// The addresses that the names stood for when last asked.
    listed: Resolved,
    is_stopped: bool,
}

#[derive(Default)]
struct Host {
    /// Empty while it is down, and `None` until it has been tried.
    parts: Option<Vec<Part>>,
    /// With the time since which each has been unused, the longest first.
    spare: Vec<(Line, Instant)>,
    last_lent: Option<Instant>,
    last_failure: Option<Instant>,
}

/// A connection to a shard.
pub(super) struct Line {
    connection: Connection,
    pub shard: ShardChannel,
}

/// Shards are in their owner's network, so one address of each will do.
fn addresses(listed: &Resolved) -> impl Iterator<Item = SocketAddr> {
    listed.hosts.iter().filter_map(|host| host.addresses().first().copied())
}

impl Watch {
    /// Returns once every address has been tried.
    pub fn start(
        identity: &Identity,
        names: Vec<String>,
        keys: Vec<PublicKey>,
    ) -> Result<Arc<Self>, tacita_transport::Error> {
        let dialer = Dialer::new(identity, keys, Service::Sharding)
            .giving_up_after(SILENCE)
            .over(Transport::Quic);
        let hosts = Arc::new(Self { dialer, state: Mutex::default(), changed: Condvar::new() });
        hosts.list(tacita_transport::resolve_direct(&names)?);
        let listing = hosts.clone();
        thread::spawn(move || {
            while listing.pause() {
                listing.list(tacita_transport::resolve_direct(&names).unwrap_or_default());
            }
        });
        let is_untried = |state: &mut State| state.hosts.values().any(|it| it.parts.is_none());
        drop(hosts.wait_while(PATIENCE, is_untried));
        Ok(hosts)
    }

    /// The threads end a little later.
    pub fn stop(&self) {
        *lock(&self.state) = State { is_stopped: true, ..State::default() };
        self.changed.notify_all();
    }

    /// The parts that no host has, once that is bearable or it has been waited for long enough.
    pub fn wait_for(&self, front: &Front, is_bearable: impl Fn(&[usize]) -> bool) -> Vec<usize> {
        self.wait_while(SILENCE, |state| !is_bearable(&state.missing(front))).missing(front)
    }

    /// Copies take turns.
    pub fn line_to(&self, part: Part) -> Result<Option<Line>, Stop> {
        let mut unreachable = Vec::new();
        loop {
            let mut state = lock(&self.state);
            let copies = state.hosts.iter_mut();
            let best = copies
                .filter(|(address, host)| host.has(part) && !unreachable.contains(*address))
                .min_by_key(|(_, host)| (host.is_distrusted(), host.last_lent));
            let Some((&address, host)) = best else { return Ok(None) };
            host.last_lent = Some(Instant::now());
            host.spare.retain(|(line, _)| line.connection.ended().is_none());
            if let Some((line, _)) = host.spare.pop() {
                line.connection.set_patience(PATIENCE);
                return Ok(Some(line));
            }
            drop(state);
            match self.dial(address) {
                Ok(line) => return Ok(Some(line)),
                // Load that clients can cause here must not decide which shards vote.
                Err(cause @ tacita_transport::Error::Socket { .. }) => {
                    tracing::error!(%cause, "cannot link to a shard");
                    return Err(Stop::Busy);
                }
                Err(cause) => self.distrust(address, &cause),
            }
            unreachable.push(address);
        }
    }

    pub fn take_back(&self, line: Line) {
        let address = line.connection.peer_address();
        if let Err(cause) = line.shard.channel().check() {
            self.distrust(address, &cause);
        } else if let Some(host) = lock(&self.state).hosts.get_mut(&address) {
            host.spare.push((line, Instant::now()));
        }
    }

    fn dial(&self, address: SocketAddr) -> Result<Line, tacita_transport::Error> {
        let (connection, stream) = self.dialer.connect(address)?;
        connection.set_patience(PATIENCE);
        let shard = ShardChannel::of_front(Channel::new(Box::new(stream)), &connection.binding());
        Ok(Line { connection, shard })
    }

    fn distrust(&self, address: SocketAddr, cause: &dyn fmt::Display) {
        tracing::warn!(shard = %address, %cause, "a shard failed a query");
        if let Some(host) = lock(&self.state).hosts.get_mut(&address) {
            host.last_failure = Some(Instant::now());
            host.spare.clear();
        }
    }

    /// Starts to watch each new address.
    fn list(self: &Arc<Self>, listed: Resolved) {
        let mut state = lock(&self.state);
        if listed.failures.len() > state.listed.failures.len() {
            listed
                .failures
                .iter()
                .for_each(|cause| tracing::warn!(%cause, "a shard has no address"));
        }
        for address in addresses(&listed) {
            let hosts = self.clone();
            if !state.hosts.contains_key(&address)
                && thread::Builder::new().spawn(move || hosts.watch(address)).is_ok()
            {
                state.hosts.insert(address, Host::default());
            }
        }
        state.listed = listed;
    }

    /// Ends once the shard is down and no name stands for it any more.
    fn watch(&self, address: SocketAddr) {
        loop {
            let outcome = self.take_inventories(address);
            let mut state = lock(&self.state);
            let old = state.hosts.insert(address, Host { parts: Some(vec![]), ..Host::default() });
            if let Err(cause) = outcome
                && old.and_then(|host| host.parts).is_none_or(|parts| !parts.is_empty())
            {
                tracing::warn!(shard = %address, %cause, "a shard is down");
            }
            self.changed.notify_all();
            if addresses(&state.listed).all(|it| it != address) {
                state.hosts.remove(&address);
                return;
            }
            drop(state);
            if !self.pause() {
                return;
            }
        }
    }

    fn take_inventories(&self, address: SocketAddr) -> tacita_crypto::Result<()> {
        let mut line = self.dial(address).map_err(io::Error::from)?;
        loop {
            line.connection.set_patience(PATIENCE);
            let parts = line.shard.ask_inventory()?;
            if let Some(host) = lock(&self.state).hosts.get_mut(&address) {
                host.spare.retain(|(_, since)| since.elapsed() < SPARE_TIME);
                if host.parts.as_ref() != Some(&parts) {
                    let name = |it: &Part| {
                        format!("part {} of version {}", it.number.saturating_add(1), it.version)
                    };
                    let holds = parts.iter().map(name).collect::<Vec<_>>().join(", ");
                    tracing::info!(shard = %address, holds, "a shard is up");
                    host.parts = Some(parts);
                    self.changed.notify_all();
                }
            }
            if !self.pause() {
                return Ok(());
            }
        }
    }

    /// Tells whether to go on.
    fn pause(&self) -> bool {
        !self.wait_while(PAUSE, |state| !state.is_stopped).is_stopped
    }

    fn wait_while(
        &self,
        limit: Duration,
        holds: impl FnMut(&mut State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_timeout_while(lock(&self.state), limit, holds);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

pub(super) fn part(front: &Front, number: usize) -> Part {
    Part { version: front.card().version, number }
}

impl State {
    fn missing(&self, front: &Front) -> Vec<usize> {
        let is_up = |number| self.hosts.values().any(|host| host.has(part(front, number)));
        (0..front.parts()).filter(|&number| !is_up(number)).collect()
    }
}

impl Host {
    fn has(&self, part: Part) -> bool {
        self.parts.as_ref().is_some_and(|parts| parts.contains(&part))
    }

    fn is_distrusted(&self) -> bool {
        self.last_failure.is_some_and(|time| time.elapsed() < DISTRUST)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.connection.close("");
    }
}
