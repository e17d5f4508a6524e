//! A sum is given up only with the word of enough sites.
//!
//! Otherwise a coordinator could tell one site that the latest rounds came to nothing, and so have it
//! train on stale weights, or take them for the final model.

use serde::{Deserialize, Serialize};
use tacita_crypto::domain;
use tacita_crypto::identity::{Identity, Signature};

use super::round::View;
use super::{Deviation, Lineage, Round, entries, present};

/// A site's word that it has seen no proof of a sum, and will go on without it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Waiver {
    pub(super) lineage: Lineage,
    signature: Signature,
}

impl Waiver {
    /// Sign this only once the past that `round` is bound to is on disk.
    pub fn new(round: &Round, identity: &Identity, lineage: Lineage) -> Self {
        Self { lineage, signature: identity.sign(&statement(round, lineage)) }
    }

    /// Passes a waiver that the roster's `site` signed for `round`.
    pub fn check(&self, round: &Round, site: usize) -> Result<(), Deviation> {
        let statement = statement(round, self.lineage);
        let signed = round.roster.sites()[site].verify(&statement, &self.signature);
        signed.then_some(()).ok_or(Deviation::UnsignedWaiver { site })
    }

    /// Passes so many waivers that the sites which have signed none cannot go on alone.
    pub(super) fn check_all(waivers: &[Option<Self>], round: &Round) -> Result<(), Deviation> {
        round.roster.check_cohort(&present(waivers), round.roster.threshold())?;
        entries(waivers).try_for_each(|(site, waiver)| waiver.check(round, site))
    }
}

fn statement(round: &Round, lineage: Lineage) -> [u8; 32] {
    domain::SUM_WAIVER.hash(&[&View::of(round).then(&lineage).0])
}
