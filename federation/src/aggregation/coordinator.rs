//! The coordinator's side of a sum. Unless sites may drop out, it needs little but a [`Total`].
//!
//! The `check` methods let it turn away one faulty site, before the others refuse the round.
//!
//! [`Total`]: super::Total

use tacita_crypto::domain;
use tacita_crypto::identity::Signature;

use super::masks::{agree, public_key};
use super::messages::{Advert, SealedShares, survivors_statement};
use super::round::View;
use super::shamir::Combiner;
use super::{Attempt, Deviation, Masks, PerSite, Round, entries, present};

/// A coordinator that has relayed the sites' keys.
pub struct Relayed {
    round: Round,
    adverts: PerSite<Advert>,
}

impl Relayed {
    /// `adverts` have each been checked.
    pub fn new(round: Round, adverts: PerSite<Advert>) -> Self {
        Self { round, adverts }
    }

    /// Ends a sum over the whole roster, once every vector is in the total.
    pub fn close(self) -> Attempt {
        let view = View::of(&self.round).then(&self.adverts);
        Attempt { round: self.round, view, survivors: present(&self.adverts) }
    }

    /// Passes a share for each other site in the round.
    pub fn check(&self, site: usize, sealed: &[Option<SealedShares>]) -> Result<(), Deviation> {
        let mut peers = present(&self.adverts);
        peers[site] = false;
        (present(sealed) == peers).then_some(()).ok_or(Deviation::MissingShares)
    }

    /// Turns the checked shares from each site into the shares for each site.
    pub fn route(
        self,
        from: &[Option<PerSite<SealedShares>>],
    ) -> (Routed, PerSite<PerSite<SealedShares>>) {
        let Self { round, mut adverts } = self;
        let view = View::of(&round).then(&adverts).then(&present(from));
        let addressed_to = |site: usize| from.iter().map(|all| all.as_ref()?[site]).collect();
        let to = (0..from.len()).map(|site| from[site].is_some().then(|| addressed_to(site)));
        for (advert, shares) in adverts.iter_mut().zip(from) {
            advert.take_if(|_| shares.is_none());
        }
        (Routed { round, view, sharers: adverts }, to.collect())
    }
}

/// A coordinator that has routed the shares.
pub struct Routed {
    round: Round,
    view: View,
    sharers: PerSite<Advert>,
}

impl Routed {
    /// Fixes whose vectors are in the total.
    pub fn close(self, survivors: Vec<bool>) -> Closed {
        let statement = survivors_statement(self.view, &survivors);
        Closed { routed: self, survivors, statement }
    }
}

/// A coordinator that has listed the survivors.
pub struct Closed {
    routed: Routed,
    survivors: Vec<bool>,
    statement: [u8; 32],
}

impl Closed {
    /// Passes the roster's `site` if it has signed this very list.
    pub fn check_endorsement(&self, site: usize, signature: &Signature) -> Result<(), Deviation> {
        let signed = self.routed.round.roster.sites()[site].verify(&self.statement, signature);
        signed.then_some(()).ok_or(Deviation::SplitSurvivors { site })
    }

    /// Passes a share for each site that shared.
    pub fn check_revealed(&self, shares: &[Option<[u8; 32]>]) -> Result<(), Deviation> {
        let complete = present(shares) == present(&self.routed.sharers);
        complete.then_some(()).ok_or(Deviation::MissingShares)
    }

    /// What the survivors' tags will be for.
    pub fn attempt(&self) -> Attempt {
        let Routed { round, view, .. } = &self.routed;
        Attempt { round: round.clone(), view: *view, survivors: self.survivors.clone() }
    }

    /// The masks that cancel those left on the total, from the sites' checked shares.
    pub fn unmask(self, revealed: &[Option<PerSite<[u8; 32]>>]) -> Result<Masks, Deviation> {
        let Self { routed: Routed { round, view, sharers }, survivors, .. } = self;
        round.check_cohort(&present(revealed))?;
        let (holders, shares): (Vec<_>, Vec<_>) = entries(revealed).take(round.needed()).unzip();
        let combiner = Combiner::new(&holders);
        let survivors_keys = || entries(&sharers).filter(|&(site, _)| survivors[site]);
        let mut masks = Masks::new(view);
        for (site, Advert { keys, .. }) in entries(&sharers) {
            let secret = combiner.secret(shares.iter().filter_map(|all| all[site].as_ref()));
            if survivors[site] && domain::SUM_SEED.hash(&[&*secret]) == keys.seed_hash {
                masks.own(&secret, site, false);
            } else if !survivors[site] && public_key(&secret) == keys.masking {
                for (peer, advert) in survivors_keys() {
                    masks.pairwise(&agree(&secret, peer, advert.keys.masking)?, site, peer);
                }
            } else {
                return Err(Deviation::WrongShares { site });
            }
        }
        Ok(masks)
    }
}
