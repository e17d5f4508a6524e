//! `tacita serve`

mod watch;

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{process, thread};

use clap::value_parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tacita_data::escape::terminal;
use tacita_protocol::prediction::Engine;
use tacita_server::prediction::{Server, Settings, ShardNames};
use watch::Watched;

use super::signals::{self, Signal};
use super::{FAILURE, log};
use crate::{Error, Result, keys, output, server};

const DEFAULTS: Settings = Settings::DEFAULT;

/// A server that has not stopped this long after its drain, as when its disk hangs, just exits.
const LAST_RESORT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// Model files, or s3://BUCKET/KEY; each is served under its name without .tacita
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<PathBuf>,
    /// The server's secret key
    #[arg(long)]
    key: PathBuf,
    /// A file of clients' public keys, one on each line; may be repeated
    #[arg(long, required = true, value_name = "PUB")]
    allow: Vec<PathBuf>,
    /// The address, for UDP and TCP; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4433")]
    listen: String,
    /// auto lets each client suit its link; or hybrid, boolean, lattice, ripple or prefix
    #[arg(long, default_value_t = DEFAULTS.engine)]
    engine: Engine,
    /// Assume that clients keep to the protocol: faster, but one that cheats can extract the models
    #[arg(long)]
    trust_clients: bool,
    /// Rows per key per day
    #[arg(long, value_name = "N", default_value_t = DEFAULTS.budget)]
    budget: u64,
    /// The folder that keeps budgets and lock-outs [default: beside the key, ending in .state]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// A TCP address for /metrics and /health, in plain HTTP
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t)]
    log_format: log::Format,
    /// How often to look for new versions of the models; 0 leaves that to SIGHUP
    #[arg(long, value_name = "SECONDS", default_value_t = 2)]
    watch: u32,
    /// How long a replaced version is still offered to clients that began with it
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULTS.keep_previous.as_secs())]
    keep_previous: u64,
    #[command(flatten)]
    shards: Shards,
    #[command(flatten)]
    limits: Limits,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For the front server of a sharded WiSARD")]
struct Shards {
    /// A server with shards, as HOST:PORT; may be repeated, and a name may have several records
    #[arg(long, value_name = "ADDR", requires = "shard_key")]
    shard: Vec<String>,
    /// A file of those servers' public keys; may be repeated
    #[arg(long, value_name = "PUB", requires = "shard")]
    shard_key: Vec<PathBuf>,
    /// The least share of the RAMs that a partial vote needs; 1 refuses partial votes
    #[arg(long, value_name = "SHARE", default_value_t = 0.05, value_parser = share)]
    min_share: f64,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("expected a number from 0 to 1")
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// Open connections; one key may have half
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    #[arg(default_value_t = DEFAULTS.max_connections as u16)]
    max_connections: u16,
    /// Memory for running queries; one key may have half
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    #[arg(default_value_t = (DEFAULTS.query_memory >> 20) as u32)]
    query_memory: u32,
    /// How long a client may keep the server waiting within a request
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    #[arg(default_value_t = DEFAULTS.request_timeout.as_secs())]
    request_timeout: u64,
    /// The same between requests
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..))]
    #[arg(default_value_t = DEFAULTS.idle_timeout.as_secs())]
    idle_timeout: u64,
    /// How long clients have to finish after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    drain_timeout: u32,
}

enum Order {
    Reload,
    Stop,
}

pub fn run(args: Args) -> Result {
    let (sender, orders) = mpsc::channel();
    // One that comes while the models load is obeyed afterwards.
    let reloads = sender.clone();
    signals::catch(&[Signal::Hangup], move |_| _ = reloads.send(Order::Reload))?;
    log::start(args.log_format);
    // Each tunnel, and each connection to a shard, has a socket. The usual soft limit is only 1,024.
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    let mut files = Watched::all(&args.models)?;
    let server = start(&args, &mut files)?;
    let pause =
        if args.watch == 0 { Duration::MAX } else { Duration::from_secs(args.watch.into()) };
    let reload_models = watch::follow(files, server.catalogue().clone(), pause);
    let address =
        args.metrics.as_deref().map(tacita_transport::resolve).transpose().map_err(Error::input)?;
    let monitor = address.map(|address| server.monitor(address, log::trouble)).transpose()?;

    let drain_timeout = Duration::from_secs(args.limits.drain_timeout.into());
    catch_stops(sender, drain_timeout)?;
    output::print(format_args!("listening on {}", server.address()))?;
    if let Some(monitor) = &monitor {
        output::print(format_args!("metrics on {}", monitor.address()))?;
    }
    while let Ok(Order::Reload) = orders.recv() {
        if let Err(cause) = keys::read_lists(&args.allow).and_then(|keys| Ok(server.allow(keys)?)) {
            tracing::error!(cause = %terminal(&cause.to_string()), "keeping the old keys");
        }
        reload_models.send(()).ok();
    }
    drain(&server, &orders, drain_timeout);
    drop(server);
    tracing::info!("stopped");
    Ok(())
}

fn catch_stops(orders: Sender<Order>, drain_timeout: Duration) -> Result {
    signals::catch(&[Signal::Terminate, Signal::Interrupt], move |_| {
        log::stop_waiting();
        orders.send(Order::Stop).ok();
        thread::spawn(move || {
            thread::sleep(drain_timeout + LAST_RESORT);
            process::exit(FAILURE.into())
        });
    })
}

/// Ends early at a second order to stop, or if requests can no longer be recorded.
fn drain(server: &Server, orders: &Receiver<Order>, limit: Duration) {
    let start = Instant::now();
    server.drain();
    tracing::info!("draining");
    while !server.drain() && start.elapsed() < limit && !log::is_given_up() {
        if let Ok(Order::Stop) = orders.recv_timeout(Duration::from_millis(20)) {
            return;
        }
    }
}

fn start(args: &Args, files: &mut [Watched]) -> Result<Server> {
    let models = files.iter_mut().map(Watched::read).collect::<Result<Vec<_>>>()?;
    let names: Vec<_> = models.iter().map(|(name, _)| name.clone()).collect();
    let settings = Settings {
        engine: args.engine,
        trust: server::trust(args.trust_clients),
        budget: args.budget,
        state: args.state.clone(),
        max_connections: args.limits.max_connections.into(),
        query_memory: u64::from(args.limits.query_memory) << 20,
        request_timeout: Duration::from_secs(args.limits.request_timeout),
        idle_timeout: Duration::from_secs(args.limits.idle_timeout),
        keep_previous: Duration::from_secs(args.keep_previous),
        shards: shard_names(&args.shards)?,
    };
    let (server, key) = server::start(&args.key, &args.allow, &args.listen, models, settings)?;
    tracing::info!(%key, engine = %args.engine, models = ?names, "serving");
    Ok(server)
}

fn shard_names(Shards { shard, shard_key, min_share }: &Shards) -> Result<Option<ShardNames>> {
    if shard.is_empty() {
        return Ok(None);
    }
    let keys = shard_key.iter().map(keys::read_public).collect::<Result<Vec<_>>>()?;
    Ok(Some(ShardNames { names: shard.clone(), keys: keys.concat(), min_share: *min_share }))
}
