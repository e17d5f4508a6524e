//! A site's side of one sum. Each step consumes the state before it, so none is answered twice.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use tacita_crypto::domain;
use tacita_crypto::identity::{Identity, Signature};
use zeroize::Zeroizing;

use super::masks::{agree, public_key};
use super::messages::{Advert, FreshKeys, SealedShares, survivors_statement};
use super::round::View;
use super::shamir::{Dealer, Secret, fresh_secret};
use super::{
    Attempt, Commitment, Deviation, Lineage, Masks, PerSite, Round, Tagger, entries, present,
};

/// One peer's shares: of its masking secret, and of its seed.
type Shares = Zeroizing<[[u8; 32]; 2]>;

/// A site that has signed fresh keys.
pub struct Advertised {
    round: Round,
    place: usize,
    advert: Advert,
    masking: Secret,
    sealing: Secret,
    seed: Secret,
}

/// What follows from seeing the others' keys.
pub enum Agreed {
    /// Everybody takes part, so the masked vector comes next.
    Masks(Masks, Tagger),
    /// Sites may drop out, so the coordinator is sent shares for the peers first.
    Sharing(Box<Sharing>, PerSite<SealedShares>),
}

impl Advertised {
    /// # Panics
    /// If `identity` is not in the roster.
    pub fn new(
        round: Round,
        identity: &Identity,
        lineage: Lineage,
        commitment: Commitment,
    ) -> Self {
        let place = round.roster.place_of(identity.public()).expect("the site is in the roster");
        let [masking, sealing, seed] = [(); 3].map(|()| fresh_secret());
        let keys = FreshKeys {
            masking: public_key(&masking),
            sealing: public_key(&sealing),
            seed_hash: domain::SUM_SEED.hash(&[&*seed]),
            lineage,
            commitment,
        };
        let advert = Advert { keys, signature: identity.sign(&keys.statement(&round)) };
        Self { round, place, advert, masking, sealing, seed }
    }

    /// What the coordinator is to relay.
    pub fn advert(&self) -> Advert {
        self.advert
    }

    /// Checks the relayed keys, and agrees on a secret with each peer.
    pub fn agree(self, adverts: &[Option<Advert>]) -> Result<Agreed, Deviation> {
        self.round.check_cohort(&present(adverts))?;
        ensure!(adverts[self.place] == Some(self.advert), Deviation::OwnKeysReplaced);
        let view = View::of(&self.round).then(&adverts);
        let mut peers = Vec::with_capacity(adverts.len());
        for (site, advert) in entries(adverts).filter(|&(site, _)| site != self.place) {
            advert.check(&self.round, site)?;
            peers.push((site, advert.keys));
        }
        if self.round.allows_dropouts() {
            return self.share(view, &peers);
        }
        let (mut masks, mut secrets) = (Masks::new(view), vec![None; adverts.len()]);
        for (site, keys) in peers {
            let secret = secrets[site].insert(agree(&self.masking, site, keys.masking)?);
            masks.pairwise(secret, self.place, site);
        }
        let attempt = Attempt { round: self.round, view, survivors: present(adverts) };
        Ok(Agreed::Masks(masks, Tagger { attempt, place: self.place, secrets }))
    }

    fn share(self, view: View, peers: &[(usize, FreshKeys)]) -> Result<Agreed, Deviation> {
        let Self { round, place, masking, sealing, seed, .. } = self;
        let dealers = [&masking, &seed].map(|secret| Dealer::new(secret, round.needed()));
        let shares_for = |site| Shares::new(dealers.each_ref().map(|dealer| *dealer.share(site)));
        let sites = round.roster.sites().len();
        let mut sealed = vec![None; sites];
        let mut known: PerSite<Peer> = (0..sites).map(|_| None).collect();
        for &(site, keys) in peers {
            let peer = Peer {
                masking: agree(&masking, site, keys.masking)?,
                sealing: agree(&sealing, site, keys.sealing)?,
            };
            sealed[site] =
                Some(Seal::new(&peer.sealing, view, place, site).close(shares_for(site)));
            known[site] = Some(peer);
        }
        let own = shares_for(place);
        let sharing = Sharing { round, place, view, peers: known, seed, own };
        Ok(Agreed::Sharing(Box::new(sharing), sealed))
    }
}

/// The secrets agreed with one peer.
struct Peer {
    masking: Secret,
    sealing: Secret,
}

/// A site that has shared its secrets.
pub struct Sharing {
    round: Round,
    place: usize,
    view: View,
    peers: PerSite<Peer>,
    seed: Secret,
    own: Shares,
}

impl Sharing {
    /// Takes the peers' shares. The masks cover those peers alone, whose secrets can be recovered.
    pub fn open(self, sealed: &[Option<SealedShares>]) -> Result<(Masks, Masked), Deviation> {
        let Self { round, place, view, peers, seed, own } = self;
        let sharers: Vec<bool> =
            sealed.iter().enumerate().map(|(site, from)| from.is_some() || site == place).collect();
        round.check_cohort(&sharers)?;
        // Were the sharers not in the view, a site could be set apart with a single honest peer.
        let masked_view = view.then(&sharers);
        let mut masks = Masks::new(masked_view);
        masks.own(&seed, place, true);
        let mut held = vec![None; sharers.len()];
        for (site, sealed) in entries(sealed) {
            let forged = Deviation::ForgedShares { site };
            let peer = peers[site].as_ref().ok_or(forged)?;
            held[site] =
                Some(Seal::new(&peer.sealing, view, site, place).open(sealed).ok_or(forged)?);
            masks.pairwise(&peer.masking, place, site);
        }
        held[place] = Some(own);
        let sealing = peers.into_iter().map(|peer| Some(peer?.sealing)).collect();
        Ok((masks, Masked { round, place, view: masked_view, held, sealing }))
    }
}

/// A site that has sent its masked vector.
pub struct Masked {
    round: Round,
    place: usize,
    view: View,
    held: PerSite<Shares>,
    sealing: PerSite<Secret>,
}

impl Masked {
    /// Signs one list of survivors, which must hold this site and enough others that shared.
    pub fn endorse(
        self,
        survivors: Vec<bool>,
        identity: &Identity,
    ) -> Result<(Endorsed, Signature), Deviation> {
        self.round.check_cohort(&survivors)?;
        ensure!(survivors[self.place], Deviation::DeclaredDropped);
        let unknown = |&site: &usize| survivors[site] && self.held[site].is_none();
        if let Some(site) = (0..survivors.len()).find(unknown) {
            return Err(Deviation::UnknownSurvivor { site });
        }
        let statement = survivors_statement(self.view, &survivors);
        let attempt = Attempt { round: self.round, view: self.view, survivors };
        let tagger = Tagger { attempt, place: self.place, secrets: self.sealing };
        Ok((Endorsed { held: self.held, statement, tagger }, identity.sign(&statement)))
    }
}

/// A site that has signed a list of survivors.
pub struct Endorsed {
    held: PerSite<Shares>,
    statement: [u8; 32],
    /// Held back until the list is known to be the only one: tags for two would show their difference.
    tagger: Tagger,
}

impl Endorsed {
    /// A share of each survivor's seed and of each other sharer's masking secret: never of both.
    pub fn reveal(
        self,
        signatures: &[Option<Signature>],
    ) -> Result<(PerSite<[u8; 32]>, Tagger), Deviation> {
        let Attempt { round, survivors, .. } = &self.tagger.attempt;
        round.check_cohort(&present(signatures))?;
        for (site, signature) in entries(signatures) {
            ensure!(survivors[site], Deviation::EndorsedByOutsider { site });
            let signed = round.roster.sites()[site].verify(&self.statement, signature);
            ensure!(signed, Deviation::SplitSurvivors { site });
        }
        let reveal = |(held, &survived): (&Option<Shares>, &bool)| {
            held.as_ref().map(|shares| shares[usize::from(survived)])
        };
        Ok((self.held.iter().zip(survivors).map(reveal).collect(), self.tagger))
    }
}

/// AES-256-GCM under a key that serves one message, so that its nonce can be fixed.
struct Seal(LessSafeKey);

impl Seal {
    fn new(agreed: &Secret, view: View, from: usize, to: usize) -> Self {
        let parts: [&[u8]; 3] = [&view.0, &[from as u8, to as u8], &**agreed];
        let key = Zeroizing::new(domain::SUM_SEAL.hash(&parts));
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &*key).expect("a key of 32 bytes")))
    }

    fn nonce() -> Nonce {
        Nonce::assume_unique_for_key([0; 12])
    }

    fn close(self, mut shares: Shares) -> SealedShares {
        let tag = self
            .0
            .seal_in_place_separate_tag(Self::nonce(), Aad::empty(), shares.as_flattened_mut())
            .expect("a short message");
        SealedShares { shares: *shares, tag: tag.as_ref().try_into().expect("a tag of 16 bytes") }
    }

    fn open(self, sealed: &SealedShares) -> Option<Shares> {
        let mut shares = Shares::new(sealed.shares);
        let (tag, bytes) = (sealed.tag.into(), shares.as_flattened_mut());
        self.0.open_in_place_separate_tag(Self::nonce(), Aad::empty(), tag, bytes, 0..).ok()?;
        Some(shares)
    }
}
