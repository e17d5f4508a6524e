//! What all parties must agree on before a sum: who takes part, and what is asked.

use std::collections::BTreeSet;
use std::sync::Arc;

use tacita_crypto::domain;
use tacita_crypto::identity::PublicKey;

use super::Deviation;
use crate::job::MAX_SITES;

/// Why a list of sites cannot take secure sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message shows what its fields are")]
pub enum RosterError {
    /// A sum would not hold two honest terms.
    #[error("a federated job needs at least {needed} sites, and this one lists {listed}")]
    TooFewSites { listed: usize, needed: usize },
    /// There are not that many shares.
    #[error("a federated job takes at most {MAX_SITES} sites, and this one lists {0}")]
    TooManySites(usize),
    /// One party would count twice.
    #[error("two sites have the same key, {0}")]
    RepeatedKey(PublicKey),
    /// Two cohorts might have no honest site in common, or none could be formed.
    #[error("min_sites is {given}, but only {least} to {most} is safe with this roster")]
    Threshold { given: usize, least: usize, most: usize },
}

/// The sites of one job, and how many of them a sum may fall to.
#[derive(Debug)]
pub struct Roster {
    job: [u8; 32],
    sites: Vec<PublicKey>,
    threshold: usize,
}

impl Roster {
    /// A roster that is safe while at most `colluders` sites side with the coordinator.
    pub fn new(
        job: [u8; 32],
        sites: Vec<PublicKey>,
        min_sites: Option<usize>,
        colluders: usize,
    ) -> Result<Self, RosterError> {
        let listed = sites.len();
        // A sum must hold two honest terms.
        let needed = colluders.saturating_add(2).max(3);
        ensure!(listed >= needed, RosterError::TooFewSites { listed, needed });
        ensure!(listed <= MAX_SITES, RosterError::TooManySites(listed));
        let mut seen = BTreeSet::new();
        if let Some(&key) = sites.iter().find(|&&key| !seen.insert(key)) {
            return Err(RosterError::RepeatedKey(key));
        }
        // Any two cohorts must have an honest site in common: 2t > n + c.
        let least = needed.max((listed + colluders) / 2 + 1);
        let threshold = min_sites.unwrap_or(listed);
        if !(least..=listed).contains(&threshold) {
            return Err(RosterError::Threshold { given: threshold, least, most: listed });
        }
        Ok(Self { job, sites, threshold })
    }

    /// Two sites, each of which can read the other's term. That is safe only if each adds all the noise.
    pub fn pair(job: [u8; 32], sites: [PublicKey; 2]) -> Result<Self, RosterError> {
        ensure!(sites[0] != sites[1], RosterError::RepeatedKey(sites[0]));
        Ok(Self { job, sites: sites.into(), threshold: sites.len() })
    }

    /// The job's identity.
    pub fn job(&self) -> [u8; 32] {
        self.job
    }

    /// Each site's long-term key, by its place.
    pub fn sites(&self) -> &[PublicKey] {
        &self.sites
    }

    /// The fewest sites with which the job goes on.
    pub fn threshold(&self) -> usize {
        self.threshold
    }

    /// `None` for a stranger.
    pub fn place_of(&self, key: PublicKey) -> Option<usize> {
        self.sites.iter().position(|&site| site == key)
    }

    /// Passes a list that has the roster's length and `needed` sites.
    pub(super) fn check_cohort(&self, cohort: &[bool], needed: usize) -> Result<(), Deviation> {
        let roster = self.sites.len();
        ensure!(cohort.len() == roster, Deviation::OtherRoster { listed: cohort.len(), roster });
        let present = cohort.iter().filter(|&&present| present).count();
        ensure!(present >= needed, Deviation::TooFewSites { present, needed });
        Ok(())
    }
}

/// Whom a sum must cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cohort {
    /// The whole roster.
    Everybody,
    /// At least the roster's `min_sites`; everybody if it has none.
    Quorum,
}

/// One sum. Every key, mask and signature is bound to all that is given here.
#[derive(Clone, Debug)]
pub struct Round {
    pub(super) roster: Arc<Roster>,
    pub(super) binding: [u8; 32],
    needed: usize,
}

impl Round {
    /// `request` is a hash of what the sites work on, the global model and its past included.
    pub fn new(roster: Arc<Roster>, number: u64, request: [u8; 32], cohort: Cohort) -> Self {
        let needed = match cohort {
            Cohort::Everybody => roster.sites.len(),
            Cohort::Quorum => roster.threshold,
        };
        let parts: [&[u8]; 4] = [&roster.job, &number.to_le_bytes(), &request, &[needed as u8]];
        Self { binding: domain::SUM_ROUND.hash(&parts), roster, needed }
    }

    /// The fewest sites that the sum may cover.
    pub fn needed(&self) -> usize {
        self.needed
    }

    /// Whether secrets must be shared, so that a missing site's masks can be removed.
    pub fn allows_dropouts(&self) -> bool {
        self.needed < self.roster.sites.len()
    }

    /// Passes a list that has the roster's length and enough sites.
    pub(super) fn check_cohort(&self, cohort: &[bool]) -> Result<(), Deviation> {
        self.roster.check_cohort(cohort, self.needed)
    }
}

/// A hash of all that a party has been shown in a round. Masks cancel only between equal views.
#[derive(Clone, Copy)]
pub(super) struct View(pub [u8; 32]);

impl View {
    pub fn of(round: &Round) -> Self {
        Self(round.binding)
    }

    pub fn then(self, shown: &impl serde::Serialize) -> Self {
        let shown = postcard::to_stdvec(shown).expect("our messages serialise");
        Self(domain::SUM_VIEW.hash(&[&self.0, &shown]))
    }
}
