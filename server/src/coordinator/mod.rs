//! Coordinating a federated job: each of its sums is taken by secure aggregation, over QUIC.

mod journal;
mod lobby;
mod session;
mod sites;
mod sum;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use journal::{Journal, lock};
use session::Order;
use sites::{Sites, Wait};
use sum::Summing;
use tacita_crypto::identity::{Identity, PublicKey};
use tacita_federation::aggregation::messages::{ToCoordinator, ToSite};
use tacita_federation::aggregation::{Agreement, Record, Transcript, present};
use tacita_federation::{Coordinator, Outcome, Step};
use tacita_transport::{Listener, Service, Stop};

/// The mark that every site has been told that the job is done.
const DISMISSED: &str = "dismissed";

/// What coordinating returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a coordinator stops.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message shows what its fields are")]
pub enum Error {
    /// Sites would refuse this key.
    #[error("the job names the coordinator {expected}, but this key is {found}")]
    OtherKey { expected: PublicKey, found: PublicKey },
    /// The job, its state or its sums are at fault.
    #[error(transparent)]
    Job(#[from] tacita_federation::Error),
    /// The address cannot be used.
    #[error(transparent)]
    Listen(#[from] tacita_transport::Error),
    /// Too many sites have said that they cannot go on.
    #[error("site {site} cannot go on: {stop}")]
    Stopped { site: String, stop: Stop },
    /// The state folder cannot be written.
    #[error("cannot save the job's state: {0}")]
    Save(#[source] std::io::Error),
    /// [`Options::cancel`] was set.
    #[error("the job was interrupted; the same command resumes it")]
    Cancelled,
}

impl Error {
    /// Whether some party's files are at fault.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::OtherKey { .. } => true,
            Self::Job(error) => error.is_bad_input(),
            Self::Stopped { stop, .. } => stop.is_bad_input,
            Self::Listen(_) | Self::Save(_) | Self::Cancelled => false,
        }
    }
}

/// Something to show the user. Sites are given by name.
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Event<'a> {
    /// A site has connected, and holds the same job.
    Joined(&'a str),
    /// A site's connection has ended. `why` is safe to print.
    Left { site: &'a str, why: &'a str },
    /// Somebody could not connect, or holds a different job.
    Refused(&'a str),
    /// The sum has stalled for want of these sites.
    Waiting { step: &'a Step, sites: &'a [&'a str] },
    /// A step is over, and that is on disk. Its sum covered these sites, or none if abandoned.
    Summed { step: &'a Step, sites: &'a [&'a str] },
}

/// How long a coordinator waits, and how to stop it.
pub struct Options {
    /// Once `min_sites` have answered: how long to wait for a site that is connected.
    pub patience: Duration,
    /// The same for a site that is not. It also bounds the wait to tell sites that the job is done.
    pub grace: Duration,
    /// Once set, any call returns soon. The job can be resumed.
    pub cancel: Arc<AtomicBool>,
}

impl Options {
    /// The default `patience`.
    pub const PATIENCE: Duration = Duration::from_secs(600);
}

impl Default for Options {
    fn default() -> Self {
        Self { patience: Self::PATIENCE, grace: Duration::from_secs(10), cancel: Arc::default() }
    }
}

/// A job that is listening for its sites.
pub struct Coordination {
    transcript: Transcript,
    sites: Sites,
    /// Sessions read it too.
    journal: Arc<Mutex<Journal>>,
    mended: Vec<PathBuf>,
}

impl Coordination {
    /// Starts the job, or resumes it from the folder `state`.
    pub fn open(
        agreement: &Agreement,
        identity: &Identity,
        address: SocketAddr,
        state: &Path,
        options: Options,
    ) -> Result<Self> {
        let (expected, found) = (agreement.coordinator(), identity.public());
        if expected != found {
            return Err(Error::OtherKey { expected, found });
        }
        let (journal, transcript) = Journal::resume(state, agreement)?;
        let (mended, journal) = (journal.folder.mended().to_vec(), Arc::new(Mutex::new(journal)));
        let roster = agreement.roster().sites().iter().copied();
        let listener = Listener::bind(address, identity, roster, Service::Federation)?;
        let sites = Sites::admit(listener, agreement.clone(), Arc::downgrade(&journal), options);
        Ok(Self { transcript, sites, journal, mended })
    }

    /// Where it listens, with the port that was picked if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.sites.address()
    }

    /// How far the job has come.
    pub fn coordinator(&self) -> &Coordinator {
        self.transcript.coordinator()
    }

    /// The state files that were damaged, and have been written anew from their copies.
    pub fn mended(&self) -> &[PathBuf] {
        &self.mended
    }

    /// Takes every sum that is left. If the job itself fails, the sites are told why.
    pub fn run(&mut self, mut watch: impl FnMut(Event, &Coordinator)) -> Result<Outcome> {
        while let Some((step, request, round)) = self.transcript.open() {
            let coordinator = self.transcript.coordinator();
            let (sites, notify) = (&mut self.sites, &mut |event: Event| watch(event, coordinator));
            sites.position = request.step;
            let summing = Summing { sites, request: &request, step: &step, round, watch: notify };
            let cohort = summing.complete().and_then(|it| self.take(it)).inspect_err(|error| {
                if let Error::Job(_) | Error::Stopped { .. } = error {
                    let (cause, is_bad_input) = (error.to_string(), error.is_bad_input());
                    self.sites.stop_all(&Stop { cause, is_bad_input });
                }
            })?;
            let sites = &self.sites.agreement.names_of(&cohort);
            watch(Event::Summed { step: &step, sites }, self.coordinator());
        }
        Ok(self.transcript.outcome()?)
    }

    /// Takes a step while its record goes to disk, and gives the sites in its sum. Sites are sent the
    /// record with their next order.
    fn take(&mut self, record: Record) -> Result<Vec<bool>> {
        let proven = self.transcript.check(&record).expect("every part has been checked");
        let cohort = proven.sum().map(|_| present(&record.evidence.signers())).unwrap_or_default();
        let (journal, floor) = (&mut *lock(&self.journal), self.transcript.floor());
        let (taken, stored) = thread::scope(|scope| {
            let storing = scope.spawn(|| journal.append(record, floor));
            (self.transcript.take(proven), storing.join().expect("storing does not panic"))
        });
        stored.map_err(Error::Save)?;
        if let Err(error) = taken {
            // The same command then sums again, and so can tell the sites the cause again.
            journal.retract().map_err(Error::Save)?;
            return Err(error.into());
        }
        journal.folder.keep_milestone(&self.transcript).map_err(Error::Save).map(|()| cohort)
    }

    /// After [`Self::run`], tells the sites that they may go. Gives the names of those that could
    /// not be reached.
    pub fn dismiss(mut self) -> Result<Vec<String>> {
        if lock(&self.journal).folder.is_marked(DISMISSED) {
            return Ok(Vec::new());
        }
        let product = self.transcript.outcome()?.product.digest();
        self.sites.position = self.transcript.position();
        let goodbyes = self.sites.gather(
            self.transcript.coordinator().schedule().steps().last().expect("a job has steps"),
            Wait::ForAnybody { needed: 0 },
            |_| Order::new(ToSite::Finished { product }),
            |_, answer| Ok(matches!(answer, ToCoordinator::Goodbye)),
            &mut |_| (),
        )?;
        let missed: Vec<bool> = goodbyes.iter().map(|said| *said != Some(true)).collect();
        if !missed.contains(&true) {
            let mut journal = lock(&self.journal);
            journal.folder.mark(DISMISSED).and_then(|()| journal.clear()).map_err(Error::Save)?;
        }
        Ok(self.sites.agreement.names_of(&missed).into_iter().map(String::from).collect())
    }
}
