//! Serving private predictions: several models, to many clients, each on a thread of its own.

mod budget;
mod catalogue;
mod clients;
mod conversation;
mod lockout;
mod memory;
mod metrics;
mod monitor;
mod shard_hosts;
mod shard_service;
mod stop;

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use budget::{Budget, Denied};
pub use catalogue::{Catalogue, Release, Unfit};
use clients::{Admission, Clients};
use lockout::Lockout;
use memory::QueryMemory;
use metrics::Metrics;
pub use monitor::{Monitor, Trouble};
use shard_hosts::ShardHosts;
pub use shard_hosts::ShardNames;
use stop::Stop;
use tacita_crypto::channel::Channel;
use tacita_crypto::identity::{Identity, PublicKey};
use tacita_plan::Kind;
use tacita_protocol::prediction::{Engine, Trust};
use tacita_protocol::sharding::ShardChannel;
use tacita_transport::{Connection, Listener, Rejected, Service, Stream};

/// While the server drains, a connection that pauses for this long is taken to have finished.
const DRAINING_IDLE: Duration = Duration::from_secs(2);

/// How a server runs its queries, and what it grants each client.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Which schedules clients may choose from.
    pub engine: Engine,
    /// [`Trust::Client`] leaves out every check on clients, so that one which cheats can extract the
    /// models. It takes nothing from a client's privacy.
    pub trust: Trust,
    /// Rows per key per day.
    pub budget: u64,
    /// The folder that keeps count of budgets and failed checks. Without one, a restart forgets them.
    pub state: Option<PathBuf>,
    /// One key may have half of these.
    pub max_connections: usize,
    /// Bytes for the queries in progress, of which one key may have half. Further queries wait.
    /// What connections keep between queries may take half, and one key's a quarter.
    pub query_memory: u64,
    /// How long a client may keep the server waiting within a request.
    pub request_timeout: Duration,
    /// The same between requests.
    pub idle_timeout: Duration,
    /// How long a replaced version is still offered to clients that name it.
    pub keep_previous: Duration,
    /// Needed to serve the front of a sharded WiSARD.
    pub shards: Option<ShardNames>,
}

impl Settings {
    /// Those of `tacita serve`, but with no folder for the state.
    pub const DEFAULT: Self = Self {
        engine: Engine::Auto,
        trust: Trust::Nobody,
        budget: 100_000,
        state: None,
        max_connections: 1024,
        query_memory: 6 << 30,
        request_timeout: Duration::from_secs(30),
        idle_timeout: Duration::from_secs(600),
        keep_previous: Duration::from_secs(86_400),
        shards: None,
    };
}

/// Why a server does not start, or does not take a change.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message shows what its fields are")]
pub enum Error {
    /// Its address, or a shard's, cannot be used.
    #[error(transparent)]
    Listen(#[from] tacita_transport::Error),
    /// The folder of [`Settings::state`] cannot be written.
    #[error("cannot keep the budgets in {}: {cause}", folder.display())]
    State { folder: PathBuf, cause: io::Error },
    /// The address given to [`Server::monitor`] cannot be used.
    #[error("cannot serve metrics on {address}: {cause}")]
    Monitor { address: SocketAddr, cause: io::Error },
    /// One of its models is refused.
    #[error("cannot serve {name:?}: {cause}")]
    Model { name: String, cause: Unfit },
    #[error(
        "a shard must allow one key, the front server's: whoever is allowed can read its tables"
    )]
    /// It has shards, and was asked to allow several keys.
    NotOneFrontKey,
}

/// What all of a server's threads see.
struct Shared {
    settings: Settings,
    identity: Identity,
    listener: Listener,
    catalogue: Catalogue,
    clients: Clients,
    memory: QueryMemory,
    budget: Budget,
    lockout: Lockout,
    metrics: Metrics,
}

/// A running server. Dropping it ends every connection at once.
pub struct Server {
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    /// Serves `models`, by name, to the owners of the `allowed` keys. If they are shards of a
    /// WiSARD, that must be the front server alone.
    pub fn start(
        address: SocketAddr,
        identity: &Identity,
        allowed: impl IntoIterator<Item = PublicKey>,
        models: impl IntoIterator<Item = (String, impl Into<Release>)>,
        settings: Settings,
    ) -> Result<Self, Error> {
        let models: Vec<(_, Release)> =
            models.into_iter().map(|(name, it)| (name, it.into())).collect();
        let has_shards = models.first().is_some_and(|(_, it)| it.newest.kind() == Kind::Shard);
        let allowed = checked_keys(allowed, has_shards)?;
        let (service, state, max_connections) = match has_shards {
            false => (Service::Prediction, settings.state.clone(), settings.max_connections),
            // One key gets half of the connections, and here it is the only one.
            true => (Service::Sharding, None, 2 * settings.max_connections),
        };
        let shard_hosts = settings
            .shards
            .clone()
            .map(|it| ShardHosts::start(identity, it).map(Arc::new))
            .transpose()?;
        let catalogue = Catalogue::new(settings.engine, has_shards, shard_hosts);
        for (name, release) in models {
            catalogue.load(name.clone(), release).map_err(|cause| Error::Model { name, cause })?;
        }
        let shared = Arc::new(Shared {
            identity: identity.clone(),
            catalogue,
            budget: Budget::new(settings.budget, state.clone())?,
            lockout: Lockout::new(state),
            listener: Listener::bind(address, identity, allowed.clone(), service)?,
            clients: Clients::new(allowed, max_connections),
            memory: QueryMemory::new(settings.query_memory),
            metrics: Metrics::new(),
            settings,
        });
        if shared.settings.trust == Trust::Client {
            tracing::warn!("clients are trusted: one that cheats can extract the models");
        }
        let accepting = shared.clone();
        Ok(Self { shared, acceptor: Some(thread::spawn(move || accepting.accept_all())) })
    }

    /// Where it listens, with the port that was picked if that was 0.
    pub fn address(&self) -> SocketAddr {
        self.shared.listener.address()
    }

    /// For adding and replacing models while it runs.
    pub fn catalogue(&self) -> &Catalogue {
        &self.shared.catalogue
    }

    /// Replaces the allowed keys. A key that is no longer among them loses its connections.
    pub fn allow(&self, keys: impl IntoIterator<Item = PublicKey>) -> Result<(), Error> {
        let keys = checked_keys(keys, self.catalogue().has_shards())?;
        self.shared.listener.allow(keys.clone());
        self.shared.clients.allow(keys);
        Ok(())
    }

    /// Serves `/metrics` and `/health` over plain HTTP, until the result is dropped. `trouble`
    /// may name a cause of ill health that the server cannot see for itself.
    pub fn monitor(&self, address: SocketAddr, trouble: Trouble) -> Result<Monitor, Error> {
        Monitor::start(address, self.shared.clone(), trouble)
            .map_err(|cause| Error::Monitor { address, cause })
    }

    /// Takes no more clients, lets go of those that are idle, and tells whether all have left.
    /// Call it until they have, or until there is no more time.
    pub fn drain(&self) -> bool {
        self.shared.listener.stop();
        self.shared.clients.dismiss(DRAINING_IDLE)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.listener.stop();
        self.shared.clients.dismiss_all();
        if let Some(acceptor) = self.acceptor.take() {
            acceptor.join().ok();
        }
        self.shared.budget.settle();
    }
}

impl Shared {
    /// Returns once the listener has stopped and every conversation has ended.
    fn accept_all(&self) {
        thread::scope(|scope| {
            while let Some(arrival) = self.listener.accept() {
                if let Err((address, reason)) = self.receive(arrival, scope) {
                    self.metrics.refused_connections.inc();
                    tracing::warn!(%address, %reason, "connection refused");
                }
            }
        });
    }

    /// Starts a conversation, or says who was refused and why.
    fn receive<'scope>(
        &'scope self,
        arrival: Result<(Connection, Stream), Rejected>,
        scope: &'scope thread::Scope<'scope, '_>,
    ) -> Result<(), (SocketAddr, String)> {
        let (connection, stream) = arrival.map_err(|it| (it.address, it.error.to_string()))?;
        let refuse = |reason: String| {
            connection.close(&reason);
            (connection.peer_address(), reason)
        };
        let admission = self.clients.admit(&connection).map_err(refuse)?;
        thread::Builder::new()
            .name("conversation".into())
            .spawn_scoped(scope, move || self.hold(&admission, stream))
            .map_err(|cause| refuse(format!("the server cannot start a thread: {cause}")))?;
        Ok(())
    }

    fn hold(&self, admission: &Admission, stream: Stream) {
        let connection = &admission.connection;
        let (key, address) = (connection.peer_key(), connection.peer_address());
        let _span =
            tracing::info_span!("connection", number = admission.number, %key, %address).entered();
        // The channel outlives the conversation: dropping it would say goodbye before the reason.
        let (mut channel, mut front);
        let outcome = if self.catalogue.has_shards() {
            front = ShardChannel::of_shard(Channel::new(Box::new(stream)), &connection.binding());
            shard_service::converse(self, admission, &mut front)
        } else {
            channel = Channel::new(Box::new(stream));
            conversation::converse(self, admission, &mut channel)
        };
        match outcome {
            Ok(()) => tracing::info!("disconnected"),
            Err(stop) => {
                if let Stop::Budget(Denied::Ledger(cause)) = &stop {
                    tracing::error!(%cause, "cannot keep the budget");
                }
                tracing::warn!(reason = %stop, "disconnected");
                connection.tell_and_close(&stop.reason());
            }
        }
    }
}

fn checked_keys(
    keys: impl IntoIterator<Item = PublicKey>,
    has_shards: bool,
) -> Result<BTreeSet<PublicKey>, Error> {
    let keys: BTreeSet<_> = keys.into_iter().collect();
    if has_shards && keys.len() > 1 { Err(Error::NotOneFrontKey) } else { Ok(keys) }
}

/// A panic in one conversation must not take the others with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
