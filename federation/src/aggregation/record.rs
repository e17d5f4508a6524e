//! How a step has ended, with what convinces a site of that.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Claim, Lineage, PerSite, Proof, Waiver};

/// What the sites have signed of one step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Evidence {
    /// That a claim is the sum of their terms.
    Summed(Proof),
    /// That they go on without the sum.
    GivenUp(PerSite<Waiver>),
}

impl Evidence {
    /// Who has signed, each under the name of its memory.
    pub fn signers(&self) -> PerSite<Lineage> {
        match self {
            Self::Summed(proof) => proof.tags.iter().map(|it| Some(it.as_ref()?.lineage)).collect(),
            Self::GivenUp(waivers) => waivers.iter().map(|it| Some(it.as_ref()?.lineage)).collect(),
        }
    }
}

/// One step that is past.
#[derive(Clone)]
pub struct Record {
    /// The place in the schedule.
    pub step: u32,
    /// Needed unless the sum was given up.
    pub claim: Option<Arc<Claim>>,
    /// Not yet checked.
    pub evidence: Evidence,
}
