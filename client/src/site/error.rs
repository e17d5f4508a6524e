//! Why a site leaves a job, and what the coordinator is told of that.

use std::io;
use std::path::PathBuf;

use tacita_crypto::identity::PublicKey;
use tacita_federation::Error::{ChangedRequest, Replayed, SkippedRound};
use tacita_federation::aggregation::Deviation;
use tacita_transport::Stop;

use super::LIMIT_DELTA;

/// What taking part returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a site does not join a job, or leaves it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message shows what its fields are")]
pub enum Error {
    /// This site's key is not in the job file.
    #[error("the job lists no site with the key {0}")]
    NotInRoster(PublicKey),
    /// Holds lines that say what differs.
    #[error("the coordinator has a different job file or release:\n  {}", .0.join("\n  "))]
    DifferentJob(Vec<String>),
    /// The ledger holds a job whose sums could be set against this one's.
    #[error(
        "job {earlier} may have summed the same columns, {difference}. Comparing the two jobs can \
         reveal the data of a single site or row. Give this one an epsilon, or pass \
         --accept-changes or --accept-roster (in Python, accept_changes=True)"
    )]
    Comparable { earlier: String, difference: String },
    /// The job's epsilon does not fit the key's lifetime limit.
    #[error(
        "with this job, this key's jobs would spend epsilon {total:.2} at delta {LIMIT_DELTA:e}, \
         past the lifetime limit of {limit} that --max-epsilon set"
    )]
    OverLimit { total: f64, limit: f64 },
    /// A key with a lifetime limit takes no job without an epsilon.
    #[error(
        "this job has no epsilon, and so would pass the lifetime limit of {limit} that \
         --max-epsilon set"
    )]
    Unlimited { limit: f64 },
    /// The site has forgotten the sums that it took part in.
    #[error(
        "the job is under way, but this site's state folder is empty. Give the folder that it \
         began with, or start the job anew at every party"
    )]
    StateLost,
    /// The coordinator has no proof of this step, or one that this site has forgotten signing.
    #[error(
        "the job has gone past step {0} in a way that this site cannot verify. If its state folder \
         is not its latest, give that; otherwise the coordinator has left a sum out"
    )]
    Behind(u32),
    /// The named peer has forgotten the sums that it took part in.
    #[error(
        "site {0} has come back with a new state folder, and going on could reveal its data. It \
         must give the folder that it began with, or every party must start the job anew"
    )]
    PeerBeganAgain(String),
    /// The named peer has committed to two terms for one sum.
    #[error(
        "site {0} has changed its term for this sum, as after its state folder was restored from \
         a backup, and going on would reveal the difference. It must give its latest folder, or \
         every party must start the job anew"
    )]
    ChangedTerm(String),
    /// The ledger cannot be read or written, or is damaged.
    #[error("the ledger {path:?}: {cause}")]
    Ledger { path: PathBuf, cause: String },
    /// The coordinator has done what no honest one does during a sum.
    #[error("the coordinator broke the protocol: {0}")]
    Deviation(#[from] Deviation),
    /// The coordinator has given up, and said why.
    #[error("the coordinator has stopped the job: {0}")]
    Stopped(Stop),
    /// The job, the rows, the state or a request is at fault.
    #[error(transparent)]
    Job(#[from] tacita_federation::Error),
    /// The coordinator cannot be reached.
    #[error(transparent)]
    Connect(#[from] tacita_transport::Error),
    /// The connection broke, or carried something unreadable.
    #[error(transparent)]
    Channel(tacita_crypto::Error),
    /// The state folder cannot be written.
    #[error("cannot save the site's state: {0}")]
    Save(#[source] io::Error),
    /// [`Options::cancel`](super::Options::cancel) was set.
    #[error("the job was interrupted; the same command resumes it")]
    Cancelled,
}

impl From<tacita_crypto::Error> for Error {
    fn from(error: tacita_crypto::Error) -> Self {
        Stop::behind(&error).map_or(Self::Channel(error), Self::Stopped)
    }
}

impl Error {
    /// Whether the user's own files are at fault, or those of another party to the job.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::NotInRoster(_) | Self::DifferentJob(_) | Self::Ledger { .. } => true,
            Self::Comparable { .. } | Self::OverLimit { .. } | Self::Unlimited { .. } => true,
            Self::StateLost => true,
            Self::Stopped(stop) => stop.is_bad_input,
            Self::Job(error) => error.is_bad_input(),
            _ => false,
        }
    }

    /// Whether connecting again may help.
    pub(super) fn is_passing(&self) -> bool {
        match self {
            Self::Connect(cause) => cause.is_passing(),
            Self::Channel(cause) => tacita_transport::Error::behind(cause)
                .is_some_and(tacita_transport::Error::is_passing),
            _ => false,
        }
    }

    /// For an error that this site would meet again, until some other party's folder is put right.
    pub(super) fn stop(&self) -> Option<Stop> {
        let cause = match self {
            Self::PeerBeganAgain(_) | Self::ChangedTerm(_) | Self::Behind(_) => self.to_string(),
            Self::Job(Replayed { .. } | ChangedRequest(_)) => format!(
                "{self}. The coordinator's state folder is older than the site's, or damaged. Give \
                 its latest folder, or start the job anew at every party"
            ),
            Self::Job(SkippedRound(_)) => format!(
                "{self}. The site's state folder is older than the coordinator's. Give its latest \
                 folder, or start the job anew at every party"
            ),
            _ => return None,
        };
        Some(Stop { cause, is_bad_input: true })
    }

    /// What the coordinator is told of any other. Most messages might quote the site's data.
    pub(super) fn public_reason(&self) -> String {
        match self {
            Self::Deviation(_) | Self::StateLost | Self::Cancelled => self.to_string(),
            _ if self.is_passing() => String::new(),
            _ => "the site stopped on an error, which its own log gives".into(),
        }
    }
}
