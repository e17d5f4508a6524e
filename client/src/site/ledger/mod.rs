//! Every job that a site's key has taken part in, and the most privacy that they may spend.
//!
//! Two sums that differ in one site, or in one row, reveal that difference, in one job or in two.

mod entry;
mod file;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tacita_data::escape::quoted;
use tacita_federation::privacy;

pub(super) use self::entry::Entry;
use self::file::LedgerFile;
use super::{Error, LIMIT_DELTA, Result};

/// The record of a key's jobs, which is asked before each new one.
pub(super) struct Ledger {
    path: PathBuf,
    accept_changes: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a line is neither a job nor a limit")]
enum Line {
    Job(Entry),
    Limit {
        time: String,
        /// Null lifts the limit, but the key must be there.
        #[serde(deserialize_with = "Option::deserialize")]
        max_epsilon: Option<f64>,
    },
}

struct Content {
    file: LedgerFile,
    jobs: Vec<Entry>,
    limit: Option<f64>,
}

/// What the ledger holds before a job begins.
pub struct History {
    /// How many jobs used any of this job's columns.
    pub jobs: usize,
    /// Their joint epsilon at this job's delta; infinite if one of them had none.
    pub epsilon: f64,
    /// With a lifetime limit: what all jobs with an epsilon will have spent after this one, and
    /// that limit, both at [`LIMIT_DELTA`].
    pub lifetime: Option<[f64; 2]>,
}

impl Ledger {
    /// The ledger of `NAME.key` is `NAME.ledger`. With `accept_changes` it lets a job differ from
    /// earlier ones, but not pass the limit.
    pub fn beside(key: &Path, accept_changes: bool) -> Self {
        // Every link to a key must lead to one ledger, but one that is beside a link stays in use.
        let named = key.with_extension("ledger");
        let is_in_use = named.exists() || named.with_extension("ledger.seal").exists();
        let real = key.canonicalize().ok().filter(|_| key.is_symlink() && !is_in_use);
        Self { path: real.map_or(named, |key| key.with_extension("ledger")), accept_changes }
    }

    /// Bounds the joint epsilon of all jobs, past and to come, until the next call. Infinity lifts
    /// the limit.
    pub fn set_limit(&self, epsilon: f64) -> Result<()> {
        if epsilon.is_nan() || epsilon < 0.0 {
            return Err(self.error(format_args!("{epsilon} is no limit on epsilon")));
        }
        let (mut content, max_epsilon) = (self.open()?, epsilon.is_finite().then_some(epsilon));
        if content.limit == max_epsilon {
            return Ok(());
        }
        content.file.append(&Line::Limit { time: now(), max_epsilon }).map_err(|it| self.error(it))
    }

    pub fn check(&self, new: &Entry) -> Result<History> {
        self.admit(new, &self.open()?)
    }

    /// Checks again, since another job may have begun meanwhile.
    pub fn record(&self, new: &Entry) -> Result<()> {
        let mut content = self.open()?;
        self.admit(new, &content)?;
        content.file.append(new).map_err(|cause| self.error(cause))
    }

    /// Refuses a damaged ledger, for a job that is in it already.
    pub fn check_whole(&self) -> Result<()> {
        self.open().map(drop)
    }

    fn admit(&self, new: &Entry, Content { jobs, limit, .. }: &Content) -> Result<History> {
        let lifetime = limit.map(|limit| within(limit, new, jobs)).transpose()?;
        if new.epsilon.is_none() && !self.accept_changes {
            // Whatever came before a job like this one was accepted then.
            let was_accepted = |entry: &Entry| entry.epsilon.is_none() && new.repeats(entry);
            for entry in jobs.iter().rev().take_while(|entry| !was_accepted(entry)) {
                if let Some(difference) = new.difference_from(entry) {
                    return Err(Error::Comparable { earlier: quoted(&entry.job), difference });
                }
            }
        }
        let related: Vec<_> = jobs.iter().filter(|entry| new.shares_a_column(entry)).collect();
        let costs: Option<Vec<_>> = related.iter().map(|entry| entry.cost()).collect();
        let epsilon = costs.map_or(f64::INFINITY, |all| privacy::joint_epsilon(&all, new.delta));
        Ok(History { jobs: related.len(), epsilon, lifetime })
    }

    fn open(&self) -> Result<Content> {
        let (file, lines) = LedgerFile::open(&self.path).map_err(|cause| self.error(cause))?;
        let mut content = Content { file, jobs: Vec::new(), limit: None };
        for line in lines {
            match line {
                Line::Job(entry) => content.jobs.push(entry),
                Line::Limit { max_epsilon, .. } => content.limit = max_epsilon,
            }
        }
        Ok(content)
    }

    fn error(&self, cause: impl ToString) -> Error {
        Error::Ledger { path: self.path.clone(), cause: cause.to_string() }
    }
}

/// A patient's row is in every job, whatever its columns are called, so all of them count.
fn within(limit: f64, new: &Entry, earlier: &[Entry]) -> Result<[f64; 2]> {
    let cost = new.cost().ok_or(Error::Unlimited { limit })?;
    let costs: Vec<_> = earlier.iter().filter_map(Entry::cost).chain([cost]).collect();
    let total = privacy::joint_epsilon(&costs, LIMIT_DELTA);
    if total <= limit { Ok([total, limit]) } else { Err(Error::OverLimit { total, limit }) }
}

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
