//! Secure aggregation: the coordinator learns the sum of the sites' vectors, and no term of it.
//!
//! This is the actively secure protocol of Bonawitz et al., "Practical Secure Aggregation for
//! Privacy-Preserving Machine Learning" (CCS 2017). Each pair of sites agrees on a mask, which one
//! adds and the other subtracts. `docs/aggregation.md` has the argument, attack by attack.
//!
//! | | Site | Coordinator |
//! |---|---|---|
//! | 1 | signs fresh keys and a [`Commitment`] for the [`Round`] | relays them |
//! | 2 | shares its secrets, sealed for each peer | routes the shares |
//! | 3 | sends its masked vector | adds it to the [`Total`] |
//! | 4 | signs one list of survivors | relays the signatures |
//! | 5 | reveals one share per peer | removes the remaining masks |
//! | 6 | signs a [`Tag`] for the [`Claim`] | relays the [`Proof`] |
//!
//! A sum over the whole roster, the default, has steps 1, 3 and 6 only: no secret is ever shared.
//! Step 6 is an addition, by which no request need travel: each party has a [`Transcript`], which takes
//! a sum only with its proof, or goes on without it on enough [`Waiver`]s.

mod agreement;
mod commitment;
pub mod coordinator;
mod deviation;
mod masks;
pub mod messages;
mod projection;
mod record;
mod round;
mod shamir;
pub mod site;
mod tags;
#[cfg(test)]
mod tests;
mod transcript;
mod vector;
mod waiver;

pub use agreement::Agreement;
pub use commitment::{Commitment, Lineage, Salt};
pub use deviation::Deviation;
pub use masks::Masks;
pub use record::{Evidence, Record};
pub use round::{Cohort, Roster, RosterError, Round};
pub use tags::{Attempt, Claim, Proof, Tag, Tagger};
pub use transcript::{Proven, Transcript};
pub use vector::{Total, Word};
pub use waiver::Waiver;

/// One entry for each site in the roster's order, empty where a site is not taking part.
pub type PerSite<T> = Vec<Option<T>>;

/// Which sites have an entry.
pub fn present<T>(entries: &[Option<T>]) -> Vec<bool> {
    entries.iter().map(Option::is_some).collect()
}

/// The entries that there are, with their places in the roster.
pub fn entries<T>(entries: &[Option<T>]) -> impl Iterator<Item = (usize, &T)> {
    entries.iter().enumerate().filter_map(|(place, entry)| Some((place, entry.as_ref()?)))
}
