//! How sites check the sum that the coordinator claims.
//!
//! The claim's hash picks a [projection](super::projection). Each site in the sum signs that of its
//! term, under new masks, and the first of them subtracts that of the claim. These *tags* add up to
//! zero if the claim is true, and otherwise once in 2¹²⁷. They show nothing else: the masks cancel only
//! among all the sites in the sum, only for one claim, and are never recovered.

use serde::{Deserialize, Serialize};
use tacita_crypto::channel::Channel;
use tacita_crypto::domain;
use tacita_crypto::identity::{Identity, Signature};

use super::projection::{WORDS, project};
use super::round::View;
use super::shamir::Secret;
use super::{Deviation, Lineage, Masks, PerSite, Round, Word, entries, present};
use crate::sum::{digest, to_bytes};
use crate::{Digest, Step, Width, Words};

/// No tag takes more bytes in a message.
pub(super) const TAG_BYTES: usize = WORDS * size_of::<u64>() + size_of::<Tag>();

/// What the coordinator says that the terms add up to.
pub struct Claim {
    words: Words,
    digest: Digest,
}

impl Claim {
    /// Hashes the words.
    pub fn new(words: Words) -> Self {
        Self { digest: digest(&[&words.to_le_bytes()]), words }
    }

    /// Reads the bare words of a sum for `step`.
    pub fn receive(channel: &mut Channel, step: &Step) -> tacita_crypto::Result<Self> {
        fn read<W: Word>(channel: &mut Channel, length: usize) -> Vec<W> {
            let mut words: Vec<W> = bytemuck::zeroed_vec(length);
            channel.read(bytemuck::cast_slice_mut(&mut words));
            words.iter_mut().for_each(|word| *word = word.little_endian());
            words
        }
        let words = match step.width {
            Width::U32 => Words::U32(read(channel, step.words)),
            Width::U64 => Words::U64(read(channel, step.words)),
        };
        channel.check().map(|()| Self::new(words))
    }

    /// Of no use until there is a [`Proof`] of them.
    pub fn words(&self) -> &Words {
        &self.words
    }

    /// Tells one claim from another.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

/// A site's masked part in the check of one claim.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tag {
    pub(super) lineage: Lineage,
    /// Words of the step's width, in little-endian order.
    pub(super) masked: Vec<u8>,
    signature: Signature,
}

/// An attempt at a sum whose terms are all in.
pub struct Attempt {
    pub(super) round: Round,
    pub(super) view: View,
    pub(super) survivors: Vec<bool>,
}

impl Attempt {
    /// Whose terms the sum holds.
    pub fn survivors(&self) -> &[bool] {
        &self.survivors
    }

    /// Passes a tag that the roster's `site` signed for this attempt and `claim`.
    pub fn check(&self, claim: &Claim, site: usize, tag: &Tag) -> Result<(), Deviation> {
        let statement = statement(self.challenge(claim), tag.lineage, &tag.masked);
        let is_sound = tag.masked.len() == WORDS * claim.words.width().bytes()
            && self.round.roster.sites()[site].verify(&statement, &tag.signature);
        is_sound.then_some(()).ok_or(Deviation::UnsignedTag { site })
    }

    /// The survivors' `tags`, as sites are to be shown them.
    pub fn proof(&self, tags: PerSite<Tag>) -> Proof {
        Proof { view: self.view.0, tags }
    }

    /// Were the claim left out, sites that are shown different ones would give away a term.
    fn challenge(&self, claim: &Claim) -> View {
        let survivors = to_bytes(&self.survivors);
        let parts: [&[u8]; 4] = [&self.round.binding, &self.view.0, &survivors, &claim.digest];
        View(domain::SUM_CHALLENGE.hash(&parts))
    }
}

fn statement(challenge: View, lineage: Lineage, masked: &[u8]) -> [u8; 32] {
    domain::SUM_TAG.hash(&[&challenge.0, &to_bytes(&lineage), masked])
}

/// A site whose term is in a sum.
pub struct Tagger {
    pub(super) attempt: Attempt,
    pub(super) place: usize,
    /// Agreed with each peer, from keys whose secrets are never shared.
    pub(super) secrets: PerSite<Secret>,
}

impl Tagger {
    /// # Panics
    /// If `term` and `claim` differ in width.
    pub fn tag(self, term: &Words, claim: &Claim, identity: &Identity, lineage: Lineage) -> Tag {
        let challenge = self.attempt.challenge(claim);
        let masked = match (term, &claim.words) {
            (Words::U32(term), Words::U32(sum)) => Words::U32(self.masked(challenge, term, sum)),
            (Words::U64(term), Words::U64(sum)) => Words::U64(self.masked(challenge, term, sum)),
            _ => panic!("a claim has its step's width"),
        };
        let masked = masked.to_le_bytes().into_owned();
        Tag { lineage, signature: identity.sign(&statement(challenge, lineage, &masked)), masked }
    }

    fn masked<W: Word>(&self, challenge: View, term: &[W], sum: &[W]) -> Vec<W> {
        let (seed, survivors) =
            (domain::SUM_VECTORS.blocks(&[&challenge.0]), self.attempt.survivors());
        let mut tag = project(term, seed);
        if !survivors[..self.place].contains(&true) {
            tag.iter_mut().zip(project(sum, seed)).for_each(|(own, all)| *own = own.minus(all));
        }
        let mut masks = Masks::new(challenge);
        for (peer, secret) in entries(&self.secrets).filter(|&(peer, _)| survivors[peer]) {
            masks.pairwise(secret, self.place, peer);
        }
        masks.apply(&mut tag);
        tag
    }
}

/// The tags of all the sites in a sum. It convinces a site that took no part, too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proof {
    view: [u8; 32],
    /// Each site has signed which others are here.
    pub tags: PerSite<Tag>,
}

impl Proof {
    /// Passes if `claim` is the sum of enough sites' terms for `round`, or one of those sites has lied.
    pub fn check(&self, round: &Round, claim: &Claim) -> Result<(), Deviation> {
        let survivors = present(&self.tags);
        round.check_cohort(&survivors)?;
        let attempt = Attempt { round: round.clone(), view: View(self.view), survivors };
        entries(&self.tags).try_for_each(|(site, tag)| attempt.check(claim, site, tag))?;
        self.adds_up(claim.words.width()).then_some(()).ok_or(Deviation::FalseSum)
    }

    /// Whether tags that have each been [checked](Attempt::check) bear the claim out.
    pub fn adds_up(&self, width: Width) -> bool {
        let mut total = Words::from_le_bytes(width, &vec![0; WORDS * width.bytes()]);
        for tag in self.tags.iter().flatten() {
            total.add(&Words::from_le_bytes(width, &tag.masked));
        }
        total.to_le_bytes().iter().all(|&byte| byte == 0)
    }
}
