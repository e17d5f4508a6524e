//! What a site keeps in its state folder.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tacita_data::ensure;
use tacita_data::escape::quoted;
use tacita_federation::aggregation::{Agreement, Commitment, Deviation, Lineage, Salt, Transcript};
use tacita_federation::scrutiny::Readings;
use tacita_federation::state::Folder;
use tacita_federation::{Account, Digest, Request, Width, Words};
use zeroize::Zeroizing;

use super::audit::Audit;
use super::{Error, Result};

/// A [`Standing`], which holds the seed of the latest noise.
const ACCOUNT: &str = "account";
/// The salt of the term's commitment, the latest request's digest, whether the words are wide, and the words.
const TERM: &str = "term";
const PEERS: &str = "peers";
const FINISHED: &str = "finished";

#[derive(Default, Serialize, Deserialize)]
struct Standing {
    /// `None` until the site has begun. Till then the folder is free for another job.
    account: Option<Account>,
    lineage: Lineage,
    /// The latest step for which this site signed a list of survivors.
    endorsed: Option<u32>,
    /// The latest step for which it signed a tag, and the claim's digest.
    tagged: Option<(u32, Digest)>,
    /// The furthest that its transcript has come, and the history there. It is on disk before the site
    /// signs anything in that step.
    reached: (u32, Digest),
    readings: Readings,
}

/// What each site, this one included, has signed, as this site first saw it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Peers {
    lineages: BTreeMap<usize, Lineage>,
    /// The latest step, which the commitments are for.
    step: u32,
    commitments: BTreeMap<usize, Commitment>,
}

/// The answer to the latest request. It is worked out once: on another processor, or from a trainer
/// that draws at random, a second one would differ, and the two sums would show by how much.
pub(super) struct Term {
    request: Digest,
    pub words: Words,
    pub commitment: Commitment,
}

pub(super) struct Memory {
    pub folder: Folder,
    pub audit: Audit,
    standing: Standing,
    term: Option<Term>,
    peers: Peers,
    has_result: bool,
}

impl Memory {
    pub fn open(path: &Path, job: Digest) -> Result<Self> {
        let mut folder = Folder::open(path, job)?;
        let (standing, term) = (folder.read_value(ACCOUNT)?, folder.read(TERM)?);
        let (peers, result) = (folder.read_value(PEERS)?, folder.last_request()?);
        if standing.is_none() && (term.is_some() || peers.is_some() || result.is_some()) {
            return Err(folder.lost(ACCOUNT).into());
        }
        let fresh = || Standing { lineage: Lineage::fresh(), ..Standing::default() };
        let term = term.map(|bytes| Term::parse(&bytes).ok_or(folder.lost(TERM)));
        Ok(Self {
            term: term.transpose()?,
            audit: Audit::open(path).map_err(Error::Save)?,
            peers: peers.unwrap_or_default(),
            has_result: result.is_some(),
            folder,
            standing: standing.unwrap_or_else(fresh),
        })
    }

    pub fn account(&self) -> Option<&Account> {
        self.standing.account.as_ref()
    }

    pub fn save_account(&mut self, account: &Account) -> io::Result<()> {
        self.standing.account = Some(account.clone());
        self.save_standing()
    }

    pub fn save_standing(&mut self) -> io::Result<()> {
        self.folder.write_value(ACCOUNT, &self.standing)
    }

    pub fn reached(&self) -> (u32, Digest) {
        self.standing.reached
    }

    /// Notes that `transcript` has taken `step`. After a restart, it must come by where it was before.
    pub fn reach(&mut self, step: u32, transcript: &Transcript) -> Result<()> {
        let (before, now) = (self.standing.reached, (transcript.position(), transcript.history()));
        if step >= before.0 {
            self.standing.reached = now;
        }
        ensure!(step >= before.0 || now.0 < before.0 || now == before, Deviation::OtherPast.into());
        if transcript.is_at_milestone() {
            self.save_standing().map_err(Error::Save)?;
        }
        self.folder.keep_milestone(transcript).map_err(Error::Save)
    }

    pub fn readings_mut(&mut self) -> &mut Readings {
        &mut self.standing.readings
    }

    pub fn lineage(&self) -> Lineage {
        self.standing.lineage
    }

    /// Forgets the term unless it answers `request`.
    pub fn has_term_for(&mut self, request: &Request) -> bool {
        self.term.take_if(|term| term.request != request.digest());
        self.term.is_some()
    }

    pub fn term(&self) -> &Term {
        self.term.as_ref().expect("a sum begins with its term")
    }

    pub fn save_term(&mut self, request: &Request, words: Words) -> io::Result<()> {
        let (request, is_wide) = (request.digest(), u8::from(words.width() == Width::U64));
        // Fresh, so that peers notice a site that has forgotten this step, even if its term is the same.
        let salt = Salt::fresh();
        let salt_bytes = Zeroizing::new(postcard::to_stdvec(&salt).expect("a salt serialises"));
        self.folder.write(TERM, &[&salt_bytes, &request, &[is_wide], &words.to_le_bytes()])?;
        self.term = Some(Term::new(request, words, &salt));
        Ok(())
    }

    /// Remembers what sites have signed in `step`, and stops rather than sum beside one that
    /// contradicts what it has signed before.
    pub fn pin(
        &mut self,
        agreement: &Agreement,
        step: u32,
        signed: impl IntoIterator<Item = (usize, Lineage, Option<Commitment>)>,
    ) -> Result<()> {
        let mut peers = self.peers.clone();
        for (site, lineage, commitment) in signed {
            if *peers.lineages.entry(site).or_insert(lineage) != lineage {
                return Err(Error::PeerBeganAgain(quoted(agreement.name(site))));
            }
            let Some(commitment) = commitment else { continue };
            if std::mem::replace(&mut peers.step, step) != step {
                peers.commitments.clear();
            }
            if *peers.commitments.entry(site).or_insert(commitment) != commitment {
                return Err(Error::ChangedTerm(quoted(agreement.name(site))));
            }
        }
        if peers != self.peers {
            self.folder.write_value(PEERS, &peers).map_err(Error::Save)?;
            self.peers = peers;
        }
        Ok(())
    }

    pub fn has_endorsed(&self, step: u32) -> bool {
        self.standing.endorsed == Some(step)
    }

    pub fn save_endorsement(&mut self, step: u32) -> io::Result<()> {
        self.standing.endorsed = Some(step);
        self.save_standing()
    }

    pub fn has_tagged(&self, step: u32) -> bool {
        self.standing.tagged.is_some_and(|(latest, _)| latest >= step)
    }

    /// Binds the site to one claim for `step`. With tags for two, and a site that lies, a coordinator
    /// could prove different sums to different sites.
    pub fn save_claim(&mut self, step: u32, claim: Digest) -> Result<()> {
        if self.has_tagged(step) {
            let is_same = self.standing.tagged == Some((step, claim));
            return is_same.then_some(()).ok_or(Deviation::SecondClaim.into());
        }
        self.standing.tagged = Some((step, claim));
        self.save_standing().map_err(Error::Save)
    }

    /// Whether it has seen enough sites' keys for `step`, which are signed for the same past as its own.
    pub fn has_keys_for(&self, step: u32) -> bool {
        self.peers.step == step && !self.peers.commitments.is_empty()
    }

    pub fn has_result(&self) -> bool {
        self.has_result
    }

    pub fn save_result(&mut self, last: &Request) -> io::Result<()> {
        self.folder.keep_last_request(last).inspect(|()| self.has_result = true)
    }

    pub fn is_finished(&self) -> bool {
        self.folder.is_marked(FINISHED)
    }

    pub fn save_finished(&mut self) -> io::Result<()> {
        self.folder.mark(FINISHED)?;
        self.folder.remove(TERM)?;
        self.audit.append("the job is finished")?;
        self.audit.sync()
    }
}

impl Term {
    fn new(request: Digest, words: Words, salt: &Salt) -> Self {
        Self { request, commitment: salt.commit(&request, &words), words }
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (salt, rest) = postcard::take_from_bytes(bytes).ok()?;
        let (&request, rest) = rest.split_first_chunk()?;
        let (&is_wide, words) = rest.split_first()?;
        let width = if is_wide == 0 { Width::U32 } else { Width::U64 };
        Some(Self::new(request, Words::from_le_bytes(width, words), &salt))
    }
}
