//! What a site and the coordinator say to each other. They take turns.

use serde::{Deserialize, Serialize};
use tacita_crypto::channel::Channel;
use tacita_crypto::domain;
use tacita_crypto::identity::Signature;

use super::round::View;
use super::tags::TAG_BYTES;
use super::{Commitment, Deviation, Evidence, Lineage, PerSite, Round, Tag, Waiver};
use crate::job::{MAX_SITES, printable};
use crate::{Digest, Job};

/// No message is longer, but for a job's settings.
pub const LONGEST: usize = MAX_SITES * TAG_BYTES + 64;

/// Several times what the largest job file can hold.
const LONGEST_SETTINGS: usize = 16 << 20;

/// Another release may round differently, or draw other numbers from a seed.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// Opens a connection: both ends state their release and job. Gives lines that say what differs.
/// If nothing does, the site goes on with its [position](super::Transcript::position).
pub fn compare_jobs(channel: &mut Channel, job: &Job) -> tacita_crypto::Result<Vec<String>> {
    let ours = job.settings();
    channel.send(&(RELEASE, ours.digest()));
    let (release, digest): (String, Digest) = channel.receive(LONGEST)?;
    if release == RELEASE && digest == ours.digest() {
        return Ok(Vec::new());
    }
    // Waiting for the peer's listing also keeps the connection open until it has our release.
    channel.send(&ours.listing());
    let listing = channel.receive::<Vec<u8>>(LONGEST_SETTINGS);
    if release != RELEASE {
        let (release, rule) = (printable(&release), "every party must run the same");
        return Ok(vec![format!(
            "Tacita's release is {RELEASE} here, but {release} there; {rule}"
        )]);
    }
    match ours.differences(&listing?) {
        none if none.is_empty() => Ok(vec!["the two ends run different versions".into()]),
        differences => Ok(differences),
    }
}

/// What the coordinator sends.
#[derive(Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum ToSite {
    /// Begins the sum of a `step`, and abandons any that is under way. The site has worked out the
    /// request itself, and only compares its `digest`.
    Request { step: u32, digest: Digest },
    /// Every site's fresh keys.
    Adverts(PerSite<Advert>),
    /// What each peer has sealed for this site.
    Shares(PerSite<SealedShares>),
    /// The sites whose vectors are in the total.
    Survivors(Vec<bool>),
    /// The survivors' signatures on that list.
    Endorsements(PerSite<Signature>),
    /// The claimed sum of a `step` follows as bare words. This has no answer.
    Claim { step: u32 },
    /// Asks for a tag for that claim.
    Challenge,
    /// Asks for a waiver of a `step`.
    GiveUp { step: u32 },
    /// How a `step` has ended; with the latest claim, if it has a sum. This has no answer.
    Settled { step: u32, evidence: Evidence },
    /// Ends the job, with the digest of its `product`.
    Finished { product: Digest },
}

/// What a site answers.
#[derive(Serialize, Deserialize)]
pub enum ToCoordinator {
    /// Answers a request, once the term is worked out.
    Advert(Advert),
    /// The site will not repeat this sum, since it has signed a list of survivors for it.
    Abstention,
    /// Sealed for each peer, in a sum that allows drop-outs.
    Shares(PerSite<SealedShares>),
    /// The masked vector follows as bare words.
    Vector,
    /// On the list of survivors.
    Endorsement(Signature),
    /// One share for each site that shared.
    Revealed(PerSite<[u8; 32]>),
    /// Answers a challenge.
    Tag(Tag),
    /// The site will go on without the sum.
    Waiver(Waiver),
    /// The site has stored the job's result.
    Goodbye,
}

/// The public halves of a site's secrets for one round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FreshKeys {
    /// Gives the pairwise masks.
    pub masking: [u8; 32],
    /// Seals shares. Its secret is never shared.
    pub sealing: [u8; 32],
    /// Commits to the seed of the site's own mask.
    pub seed_hash: [u8; 32],
    /// Of the site's memory of this job.
    pub lineage: Lineage,
    /// To the term that these keys will mask.
    pub commitment: Commitment,
}

impl FreshKeys {
    pub(super) fn statement(&self, round: &Round) -> [u8; 32] {
        domain::SUM_ADVERT.hash(&[&View::of(round).then(self).0])
    }
}

/// A site's entry into one sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advert {
    /// Used for this attempt alone.
    pub keys: FreshKeys,
    /// By the site's long-term key, over the keys and the round.
    pub signature: Signature,
}

impl Advert {
    /// Passes keys that the roster's `site` signed for `round`.
    pub fn check(&self, round: &Round, site: usize) -> Result<(), Deviation> {
        let signed =
            round.roster.sites()[site].verify(&self.keys.statement(round), &self.signature);
        signed.then_some(()).ok_or(Deviation::UnsignedKeys { site })
    }
}

/// A share each of a site's masking secret and of its seed, which only one peer can read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SealedShares {
    pub(super) shares: [[u8; 32]; 2],
    pub(super) tag: [u8; 16],
}

/// What a site signs to say that `survivors` is the only list that it will act on.
pub(super) fn survivors_statement(view: View, survivors: &[bool]) -> [u8; 32] {
    domain::SUM_SURVIVORS.hash(&[&view.then(&survivors).0])
}
