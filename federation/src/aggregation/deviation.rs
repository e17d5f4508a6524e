//! What no honest party does during a sum.

/// A site is named by its place in the roster, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message shows what its fields are")]
pub enum Deviation {
    /// A list has another length than the roster.
    #[error("it listed {listed} sites, where the roster has {roster}")]
    OtherRoster { listed: usize, roster: usize },
    /// A cohort is below the sum's threshold.
    #[error("it went on with {present} sites, where this sum needs {needed}")]
    TooFewSites { present: usize, needed: usize },
    /// The relayed keys lack this site's own.
    #[error("it left out or replaced this site's own keys")]
    OwnKeysReplaced,
    /// A peer's keys were made up, or signed for another sum.
    #[error("the keys of site number {} are not signed for this job, round and model", .site + 1)]
    UnsignedKeys { site: usize },
    /// A peer's key would make the agreed secret public.
    #[error("a key of site number {} has small order", .site + 1)]
    WeakKey { site: usize },
    /// Sealed shares do not open.
    #[error("the shares of site number {} were not sealed for this site and round", .site + 1)]
    ForgedShares { site: usize },
    /// A list of shares has gaps, or more than it should.
    #[error("it did not send a share for exactly the sites in the round")]
    MissingShares,
    /// Opening the sum would remove both of this site's masks.
    #[error("it declared this site dropped after taking its vector")]
    DeclaredDropped,
    /// A listed survivor took no part in sharing.
    #[error("it listed site number {} as a survivor, which shared no secrets", .site + 1)]
    UnknownSurvivor { site: usize },
    /// A signature comes from a site that is not listed.
    #[error("it passed on a signature from site number {}, which is no survivor", .site + 1)]
    EndorsedByOutsider { site: usize },
    /// Sites were shown different lists of survivors.
    #[error("site number {} did not sign this list of survivors", .site + 1)]
    SplitSurvivors { site: usize },
    /// Some site has revealed a false share.
    #[error("the revealed shares do not give the secret of site number {}", .site + 1)]
    WrongShares { site: usize },
    /// A request is not the one that the site has worked out.
    #[error("it asked for work on another model than follows from the job and the proven sums")]
    OtherRequest,
    /// A tag was made up, or is for another claim, attempt or list of sites.
    #[error("site number {} did not sign a tag for this sum over these sites", .site + 1)]
    UnsignedTag { site: usize },
    /// The tags do not add up.
    #[error("the sum that it claimed is not that of the sites' terms")]
    FalseSum,
    /// A site has tagged another claim for the step.
    #[error("it claimed two different sums for one step")]
    SecondClaim,
    /// A waiver was made up, or is for another sum.
    #[error("site number {} has not agreed to go on without this sum", .site + 1)]
    UnsignedWaiver { site: usize },
    /// The step may not be given up.
    #[error("it gave up a sum that the job needs")]
    Indispensable,
    /// A site that has restarted is shown other records than before.
    #[error("it changed how an earlier sum has ended")]
    OtherPast,
    /// The final model is not the one that the site has made.
    #[error("it ended with another result than follows from the job and the proven sums")]
    OtherProduct,
    /// A message does not fit the state of the sum.
    #[error("it sent a message out of turn")]
    OutOfTurn,
}
