//! Taking part in a federated job as a site, whatever the coordinator does.

mod audit;
mod course;
mod error;
mod ledger;
mod memory;
mod session;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use tacita_crypto::channel::{Channel, Traffic};
use tacita_crypto::identity::Identity;
use tacita_data::ensure;
use tacita_federation::aggregation::{Agreement, Transcript};
use tacita_federation::job::Kind;
use tacita_federation::scrutiny::{self, Concern, Trial};
use tacita_federation::{Input, Outcome, Request, Site, Step, Words};
use tacita_transport::{Connection, Service};

pub use error::{Error, Result};
pub use ledger::History;
use ledger::{Entry, Ledger};
use memory::Memory;
use session::Session;

/// The delta of a lifetime limit. A job's own would let its author stretch the limit.
pub const LIMIT_DELTA: f64 = 1e-6;

/// A fresh attempt finds a coordinator that has just started sooner than an old one's retries.
const DIAL_TIME: Duration = Duration::from_secs(2);
/// How long a site that has sent its last term keeps dialling to hear that the job is done.
const LINGER: Duration = Duration::from_secs(30);
/// How often the cancellation flag is looked at, and the least time between two attempts.
const TICK: Duration = Duration::from_millis(50);

/// Something to show the user.
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Event<'a> {
    /// The coordinator has answered, and holds the same job.
    Connected,
    /// The site keeps trying.
    Disconnected(&'a Error),
    /// Work on a term begins.
    Asked(&'a Step),
    /// A message is in the audit log, as `what`, and is sent unless the job is cancelled now.
    Sending { step: &'a Step, what: &'a str },
}

/// Where a site connects and keeps its state, and what its ledger allows.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// This site's `.key` file. Its ledger of jobs is kept beside it.
    pub key: PathBuf,
    /// The coordinator's `HOST:PORT`.
    pub server: String,
    /// What may carry the connection to it.
    pub transport: tacita_transport::Transport,
    /// A folder for the job's progress and audit log, from which it resumes.
    pub state: PathBuf,
    /// Join without an epsilon, although an earlier job on these columns had another roster or other
    /// rows.
    pub accept_changes: bool,
    /// The most that all of this key's jobs may spend together. The ledger keeps it until another is
    /// given; infinity lifts it.
    pub max_epsilon: Option<f64>,
    /// Once set, any call returns soon, or when the work on a term does. The job can be resumed.
    pub cancel: Arc<AtomicBool>,
}

impl Options {
    /// With the defaults for the rest.
    pub fn new(key: PathBuf, server: String, state: PathBuf) -> Self {
        Self { key, server, state, ..Self::default() }
    }
}

/// What a site has once it has answered the job's last request.
pub struct Finished {
    /// The job's product, and this site's own test of it.
    pub outcome: Outcome,
    /// Signs that some site's updates, rows or labels are not what they should be. They are for this
    /// site's operator: no other party is told, and the site has acted no differently.
    pub concerns: Vec<Concern>,
    /// The training rows that all sites have declared, and this site's own, where a sum showed them.
    pub rows: Option<[f64; 2]>,
    /// The rounds that were given up or rolled back. A coordinator can give up any that it dislikes.
    pub lost_rounds: Vec<u32>,
    /// False if the coordinator was gone before it said that it has the last sum.
    pub confirmed: bool,
    /// Over all connections of this run.
    pub traffic: Traffic,
}

/// A site that is ready to connect.
pub struct Participant {
    agreement: Agreement,
    identity: Identity,
    /// In the roster.
    place: usize,
    options: Options,
    ledger: Ledger,
    memory: Memory,
    site: Site,
    transcript: Transcript,
    trial: Trial,
    fingerprint: Option<String>,
    /// Until the job has begun: its line in the ledger, and what that holds already.
    unrecorded: Option<(Entry, History)>,
    /// Whether the site has answered the last request in this run, and so holds the job's result.
    concluded: bool,
    traffic: Traffic,
}

impl Participant {
    /// Starts the job, or resumes it from the state folder.
    pub fn open(
        agreement: &Agreement,
        identity: Identity,
        options: Options,
        input: Input,
    ) -> Result<Self> {
        let ledger = Ledger::beside(&options.key, options.accept_changes);
        options.max_epsilon.map(|epsilon| ledger.set_limit(epsilon)).transpose()?;
        let key = identity.public();
        let place = agreement.roster().place_of(key).ok_or(Error::NotInRoster(key))?;
        tacita_transport::find(&options.server)?;
        let mut memory = Memory::open(&options.state, agreement.roster().job())?;
        let (transcript, trial) = (memory.folder.transcript(agreement)?, Trial::of(&input));
        let site = Site::new(agreement, input, memory.account().cloned())?;
        let entry = Entry::new(agreement, &identity, site.columns());
        let fingerprint = entry.fingerprint();
        let unrecorded = if memory.account().is_some() {
            ledger.check_whole().map(|()| None)?
        } else {
            ledger.check(&entry).map(|history| Some((entry, history)))?
        };
        let (agreement, concluded, traffic) = (agreement.clone(), false, Traffic::default());
        Ok(Self {
            agreement,
            identity,
            place,
            options,
            ledger,
            memory,
            site,
            transcript,
            trial,
            fingerprint,
            unrecorded,
            concluded,
            traffic,
        })
    }

    /// What the ledger says of earlier jobs, unless this one has begun.
    pub fn history(&self) -> Option<&History> {
        self.unrecorded.as_ref().map(|(_, history)| history)
    }

    /// Of this site's rows, as the audit log gives it. Only the site's key gives it again.
    pub fn fingerprint(&self) -> Option<&str> {
        self.fingerprint.as_deref()
    }

    /// The state files that were damaged, and have been written anew from their copies.
    pub fn mended(&self) -> &[PathBuf] {
        self.memory.folder.mended()
    }

    /// Answers the coordinator until the job is done, connecting again as often as it takes.
    pub fn run(mut self, mut watch: impl FnMut(Event)) -> Result<Finished> {
        let (mut last_contact, mut reported) = (Instant::now(), false);
        while !self.memory.is_finished() {
            let mut connected = false;
            let Err(error) = self.visit(&mut connected, &mut watch) else { break };
            if connected {
                (last_contact, reported) = (Instant::now(), false);
            }
            self.check_cancelled()?;
            ensure!(error.is_passing(), error);
            if last_contact.elapsed() >= LINGER && self.has_result() {
                break;
            }
            if !std::mem::replace(&mut reported, true) {
                watch(Event::Disconnected(&error));
            }
            thread::sleep(TICK);
        }
        self.conclude()
    }

    /// Whether enough sites are known to have made the same product. A summary has none, and is not
    /// whole without its last sum.
    fn has_result(&self) -> bool {
        let has_product = self.agreement.job().model.kind != Kind::Summary;
        self.transcript.open().is_none()
            || (has_product && self.memory.has_keys_for(self.agreement.last_step()))
    }

    /// The connection is gone, so the coordinator sees nothing of this work, not even its time.
    fn conclude(mut self) -> Result<Finished> {
        let folder = &mut self.memory.folder;
        ensure!(
            self.transcript.position() >= self.agreement.last_step(),
            folder.lost_transcript().into()
        );
        if !self.concluded {
            let last = folder.last_request()?.ok_or_else(|| folder.lost_result())?;
            self.site.answer(&last, |account| self.memory.save_account(account))?;
        }
        let mut outcome = self.site.outcome().clone();
        outcome.joint = Some(self.transcript.coordinator().report().clone());
        outcome.product = match self.transcript.open() {
            None => self.transcript.outcome()?.product,
            Some(_) => self.transcript.stamp(outcome.product),
        };
        let (job, joint) = (self.agreement.job(), self.transcript.coordinator().report());
        let readings = self.memory.readings_mut();
        joint.rows.into_iter().for_each(|rows| readings.count(rows as f64, self.trial.rows as f64));
        let mut concerns = readings.concerns(job);
        concerns.extend(outcome.model().and_then(|model| self.trial.concern(job, model)));
        concerns.extend(scrutiny::of_trainer(&outcome.report));
        let (rows, confirmed) = (readings.rows(), self.memory.is_finished());
        let rounds = joint.rounds.iter();
        let lost_rounds = rounds.filter(|it| it.rolled_back.is_some()).map(|it| it.round).collect();
        Ok(Finished { outcome, concerns, rows, lost_rounds, confirmed, traffic: self.traffic })
    }

    /// One connection, from dialling to the end of the job or an error.
    fn visit(&mut self, connected: &mut bool, watch: &mut dyn FnMut(Event)) -> Result<()> {
        let (address, key) =
            (tacita_transport::find(&self.options.server)?, self.agreement.coordinator());
        let (connection, stream) =
            tacita_transport::Dialer::new(&self.identity, [key], Service::Federation)
                .over(self.options.transport)
                .connect_within(DIAL_TIME, address.clone())?;
        *connected = true;
        let rows = self.fingerprint.as_deref();
        self.memory.audit.connected(&self.agreement, &address, rows).map_err(Error::Save)?;
        let mut channel = Channel::new(Box::new(stream));
        let cancel = self.options.cancel.clone();
        let outcome = closing_if(&cancel, &connection, || {
            Session { participant: self, channel: &mut channel, watch }.run()
        });
        let Traffic { sent, received, round_trips } = channel.traffic();
        self.traffic.sent += sent;
        self.traffic.received += received;
        self.traffic.round_trips += round_trips;
        match &outcome {
            // Closing would cut off the last message, which the coordinator needs.
            Ok(()) | Err(Error::DifferentJob(_)) => {}
            Err(error) => match error.stop() {
                Some(stop) => stop.tell(&connection),
                None => connection.close(&error.public_reason()),
            },
        }
        outcome
    }

    /// Binds the site to `request`, on disk, before any work is done for it.
    fn admit(&mut self, request: &Request) -> Result<()> {
        if let Some((entry, _)) = &self.unrecorded {
            self.ledger.record(entry)?;
            self.unrecorded = None;
        }
        self.site.admit(request, |account| self.memory.save_account(account))?;
        if request.step == self.agreement.last_step() && !self.memory.has_result() {
            self.memory.save_result(request).map_err(Error::Save)?;
        }
        Ok(())
    }

    /// Makes the stored term the answer to `request`, which has been admitted.
    fn work_out(&mut self, request: &Request) -> Result<()> {
        if !self.memory.has_term_for(request) {
            let step = self.transcript.coordinator().step().expect("the request is open");
            let is_last = request.step == self.agreement.last_step();
            // If nothing of it is summed, the site's own test waits until nobody can time it.
            self.concluded = is_last && step.words > 0;
            let term = match is_last && !self.concluded {
                true => Words::from_le_bytes(step.width, &[]),
                false => self.site.answer(request, |account| self.memory.save_account(account))?,
            };
            self.memory.save_term(request, term).map_err(Error::Save)?;
        }
        Ok(())
    }

    fn check_cancelled(&self) -> Result<()> {
        if self.options.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// Runs `work`, and wakes it from any wait on `connection` if `cancel` is set.
fn closing_if<T>(cancel: &AtomicBool, connection: &Connection, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                if cancel.load(Ordering::Relaxed) {
                    connection.close(&Error::Cancelled.public_reason());
                }
            }
        });
        work()
    })
}
