//! What every party derives from the job file, and so never takes from a peer.

use std::ops::Deref;
use std::sync::Arc;

use tacita_crypto::identity::PublicKey;
use tacita_data::escape::quoted;

use super::Roster;
use crate::{Error, Result, Schedule};

/// A federated job's [`Schedule`], with its parties' keys. Cheap to clone.
#[derive(Clone)]
pub struct Agreement {
    schedule: Schedule,
    coordinator: PublicKey,
    roster: Arc<Roster>,
}

impl Agreement {
    /// Refuses a job whose keys are wrong, or whose roster is unsafe.
    pub fn new(schedule: Schedule) -> Result<Self> {
        let parse = |party: &str, line: &str| {
            let wrong = |cause| Error::Job(format!("the job's key for {party} is wrong: {cause}"));
            line.parse::<PublicKey>().map_err(wrong)
        };
        let job = schedule.job();
        let coordinator = parse("the coordinator", job.coordinator.as_deref().unwrap_or_default())?;
        let sites = job.sites.iter().map(|(name, line)| parse(&quoted(name), line));
        let sites: Vec<_> = sites.collect::<Result<_>>()?;
        let roster = match sites[..] {
            [first, second] if job.epsilon().is_some() => {
                Roster::pair(job.identity(), [first, second])
            }
            _ => Roster::new(job.identity(), sites, job.training.min_sites, job.privacy.colluders),
        };
        let roster = Arc::new(roster.map_err(|why| Error::Job(why.to_string()))?);
        Ok(Self { schedule, coordinator, roster })
    }

    /// The only key that sites listen to.
    pub fn coordinator(&self) -> PublicKey {
        self.coordinator
    }

    /// The sites' keys, in the order of their names.
    pub fn roster(&self) -> &Roster {
        &self.roster
    }

    /// The sites' names, in the roster's order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.job().sites.keys().map(String::as_str)
    }

    /// The name at a place in the roster.
    pub fn name(&self, site: usize) -> &str {
        self.names().nth(site).unwrap_or_default()
    }

    /// The names of the sites in `cohort`.
    pub fn names_of(&self, cohort: &[bool]) -> Vec<&str> {
        self.names().zip(cohort).filter(|&(_, &listed)| listed).map(|(name, _)| name).collect()
    }

    pub(super) fn shared_roster(&self) -> Arc<Roster> {
        self.roster.clone()
    }
}

impl Deref for Agreement {
    type Target = Schedule;

    fn deref(&self) -> &Schedule {
        &self.schedule
    }
}
