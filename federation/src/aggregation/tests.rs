//! Honest sites under a coordinator that does as it likes.

use std::sync::Arc;

use tacita_crypto::channel::Channel;
use tacita_crypto::identity::{Identity, Signature};

use super::coordinator::{Relayed, Routed};
use super::messages::{Advert, SealedShares};
use super::site::{Advertised, Agreed, Endorsed, Masked, Sharing};
use super::*;
use crate::Words;

const MODEL: [u8; 32] = [1; 32];
const LENGTH: usize = 9;

/// A site that has shared, and the shares on their way to it.
type Addressed = (Box<Sharing>, PerSite<SealedShares>);

struct Sites {
    identities: Vec<Identity>,
    roster: Arc<Roster>,
}

fn roster(sites: &[Identity], min: Option<usize>, colluders: usize) -> Result<Roster, RosterError> {
    Roster::new([7; 32], sites.iter().map(Identity::public).collect(), min, colluders)
}

fn identities(count: usize) -> Vec<Identity> {
    (0..count).map(|_| Identity::generate()).collect()
}

fn term(site: usize) -> Vec<u64> {
    (0..LENGTH).map(|index| (1000 * site + index) as u64).collect()
}

fn sum(vectors: impl IntoIterator<Item = Vec<u64>>) -> Vec<u64> {
    let total = Total::new(LENGTH);
    vectors.into_iter().for_each(|vector| total.add(&vector));
    total.take()
}

fn masked(masks: Masks, mut vector: Vec<u64>) -> Vec<u64> {
    masks.apply(&mut vector);
    vector
}

/// Whether no word is as small as a sum of terms, which a random one is once in 2⁴⁰.
fn is_noise(vector: &[u64]) -> bool {
    vector.iter().all(|&word| word >> 24 != 0)
}

fn adverts(sites: &[Advertised]) -> PerSite<Advert> {
    sites.iter().map(|site| Some(site.advert())).collect()
}

fn whole_masks(site: Advertised, adverts: &[Option<Advert>]) -> Masks {
    match site.agree(adverts) {
        Ok(Agreed::Masks(masks, _)) => masks,
        _ => panic!("expected masks"),
    }
}

fn only(sites: usize, listed: &[usize]) -> Vec<bool> {
    (0..sites).map(|site| listed.contains(&site)).collect()
}

impl Sites {
    fn new(count: usize, min_sites: Option<usize>) -> Self {
        let identities = identities(count);
        Self { roster: Arc::new(roster(&identities, min_sites, 1).unwrap()), identities }
    }

    fn round(&self, number: u64, model: [u8; 32]) -> Round {
        Round::new(self.roster.clone(), number, model, Cohort::Quorum)
    }

    fn advertise(&self, round: &Round) -> Vec<Advertised> {
        let (lineage, commitment) = Default::default();
        let advertise = |site| Advertised::new(round.clone(), site, lineage, commitment);
        self.identities.iter().map(advertise).collect()
    }

    /// What the first site says to the honest keys of round 1, once `tamper` has had them.
    fn refusal(&self, tamper: impl FnOnce(&mut PerSite<Advert>)) -> Option<Deviation> {
        let mut sites = self.advertise(&self.round(1, MODEL));
        let mut adverts = adverts(&sites);
        tamper(&mut adverts);
        sites.remove(0).agree(&adverts).err()
    }

    /// Runs a round up to the routing of shares, which only `sharers` send.
    fn share(&self, sharers: &[usize]) -> (Routed, Vec<Addressed>) {
        let round = self.round(1, MODEL);
        let sites = self.advertise(&round);
        let adverts = adverts(&sites);
        let relayed = Relayed::new(round, adverts.clone());
        let (mut states, mut from) = (Vec::new(), vec![None; adverts.len()]);
        for (site, state) in sites.into_iter().enumerate().filter(|(at, _)| sharers.contains(at)) {
            let Ok(Agreed::Sharing(state, sealed)) = state.agree(&adverts) else { panic!() };
            relayed.check(site, &sealed).unwrap();
            states.push(state);
            from[site] = Some(sealed);
        }
        let (routed, to) = relayed.route(&from);
        (routed, states.into_iter().zip(to.into_iter().flatten()).collect())
    }

    /// Runs a round until every site has masked its vector.
    fn mask(&self) -> Vec<Masked> {
        let (_, sites) = self.share(&(0..self.identities.len()).collect::<Vec<_>>());
        sites.into_iter().map(|(state, sealed)| state.open(&sealed).unwrap().1).collect()
    }

    /// Has each site sign the list that `list_for` gives it.
    fn endorse(
        &self,
        list_for: impl Fn(usize) -> Vec<bool>,
    ) -> (Vec<Endorsed>, PerSite<Signature>) {
        let endorse = |(site, state): (usize, Masked)| {
            let (state, signature) = state.endorse(list_for(site), &self.identities[site]).unwrap();
            (state, Some(signature))
        };
        self.mask().into_iter().enumerate().map(endorse).unzip()
    }

    /// A round in which each phase is reached by a prefix of the sites.
    fn sum_with_dropouts(
        &self,
        [sharers, senders, signers, revealers]: [usize; 4],
        spoil: impl FnOnce(&mut PerSite<PerSite<[u8; 32]>>),
    ) -> Result<Vec<u64>, Deviation> {
        let count = self.identities.len();
        let (routed, sites) = self.share(&(0..sharers).collect::<Vec<_>>());
        let send = |(site, (state, sealed)): (usize, Addressed)| {
            let (masks, state) = state.open(&sealed).unwrap();
            (masked(masks, term(site)), state)
        };
        let (vectors, sites): (Vec<_>, Vec<_>) =
            sites.into_iter().enumerate().take(senders).map(send).unzip();
        let total = sum(vectors);
        assert!(is_noise(&total));
        let survivors: Vec<bool> = (0..count).map(|site| site < senders).collect();
        let closed = routed.close(survivors.clone());
        let (mut endorsed, mut signatures) = (Vec::new(), vec![None; count]);
        for (site, state) in sites.into_iter().enumerate().take(signers) {
            let (state, signature) = state.endorse(survivors.clone(), &self.identities[site])?;
            closed.check_endorsement(site, &signature)?;
            endorsed.push(state);
            signatures[site] = Some(signature);
        }
        let mut revealed = vec![None; count];
        for (site, state) in endorsed.into_iter().enumerate().take(revealers) {
            closed.check_revealed(revealed[site].insert(state.reveal(&signatures)?.0))?;
        }
        spoil(&mut revealed);
        Ok(masked(closed.unmask(&revealed)?, total))
    }
}

fn streamed_sum<W: Word>(terms: [Vec<W>; 3]) -> Vec<W> {
    let sites = Sites::new(3, None);
    let states = sites.advertise(&sites.round(1, MODEL));
    let (adverts, total) = (adverts(&states), Total::new(terms[0].len()));
    for (state, term) in states.into_iter().zip(terms) {
        let (mut near, mut far) = Channel::pair();
        whole_masks(state, &adverts).send(&term, &mut near);
        near.flush();
        total.add_from(&mut far).unwrap();
        assert_eq!(far.traffic().received, size_of_val(&term[..]) as u64);
    }
    total.take()
}

#[test]
fn masks_cancel_at_every_length_and_width() {
    for length in [0, 1, 3, 4, 5, 2047, 2048, 2049, 4096, 4097, 50_001] {
        let narrow = [1, 2, u32::MAX].map(|base| (0..length).map(|i| base ^ i).collect());
        let expected = (0..length).map(|i| ((1 ^ i) + (2 ^ i)).wrapping_add(!i));
        assert_eq!(streamed_sum(narrow), expected.collect::<Vec<_>>());
        let wide = [u64::MAX, 1 << 40, 5].map(|word| vec![word; length as usize]);
        assert_eq!(streamed_sum(wide), vec![(1 << 40) + 4; length as usize]);
    }
}

#[test]
fn no_part_of_a_mask_repeats_within_a_round_or_across_attempts() {
    let sites = Sites::new(3, None);
    let mut seen = std::collections::BTreeSet::new();
    for _attempt in 0..2 {
        let mut states = sites.advertise(&sites.round(1, MODEL));
        let adverts = adverts(&states);
        let mask = masked(whole_masks(states.remove(0), &adverts), vec![0; 10_000]);
        assert!(mask.into_iter().all(|word| seen.insert(word)));
    }
}

#[test]
fn sites_may_drop_out_in_every_phase() {
    let sites = Sites::new(9, Some(6));
    for phases in
        [[9, 9, 9, 9], [6, 6, 6, 6], [9, 6, 6, 6], [9, 9, 6, 6], [9, 9, 9, 6], [8, 7, 6, 6]]
    {
        assert_eq!(sites.sum_with_dropouts(phases, |_| ()), Ok(sum((0..phases[1]).map(term))));
    }
}

#[test]
fn a_wrong_share_is_noticed() {
    let sites = Sites::new(4, Some(3));
    for site in [1, 3] {
        let spoil = |all: &mut PerSite<PerSite<_>>| all[0].as_mut().unwrap()[site] = Some([9; 32]);
        let outcome = sites.sum_with_dropouts([4, 3, 3, 3], spoil);
        assert_eq!(outcome, Err(Deviation::WrongShares { site }));
    }
}

#[test]
fn only_safe_thresholds_make_a_roster() {
    let all = identities(9);
    for (sites, colluders, threshold) in
        (0..=9).flat_map(|n| (0..4).flat_map(move |c| (0..=10).map(move |t| (n, c, t))))
    {
        let safe = 2 * threshold > sites + colluders
            && threshold >= 3.max(colluders + 2)
            && threshold <= sites;
        assert_eq!(roster(&all[..sites], Some(threshold), colluders).is_ok(), safe);
    }
    let twice = [all[0].clone(), all[1].clone(), all[0].clone()];
    assert_eq!(roster(&twice, None, 1).err(), Some(RosterError::RepeatedKey(all[0].public())));
}

#[test]
fn different_models_are_refused() {
    let sites = Sites::new(4, None);
    let other = sites.advertise(&sites.round(1, [2; 32]));
    let refusal = sites.refusal(|adverts| adverts[2] = Some(other[2].advert()));
    assert_eq!(refusal, Some(Deviation::UnsignedKeys { site: 2 }));
}

#[test]
fn keys_from_another_round_are_refused() {
    let sites = Sites::new(4, None);
    let earlier = sites.advertise(&sites.round(0, MODEL));
    let refusal = sites.refusal(|adverts| adverts[1] = Some(earlier[1].advert()));
    assert_eq!(refusal, Some(Deviation::UnsignedKeys { site: 1 }));
}

#[test]
fn an_invented_site_is_refused() {
    let (sites, strangers) = (Sites::new(4, None), Sites::new(4, None));
    let invented = Some(strangers.advertise(&strangers.round(1, MODEL))[3].advert());
    let added = sites.refusal(|adverts| adverts.push(invented));
    assert_eq!(added, Some(Deviation::OtherRoster { listed: 5, roster: 4 }));
    let swapped = sites.refusal(|adverts| adverts[3] = invented);
    assert_eq!(swapped, Some(Deviation::UnsignedKeys { site: 3 }));
    assert_eq!(sites.refusal(|adverts| adverts[0] = invented), Some(Deviation::OwnKeysReplaced));
}

#[test]
fn too_few_sites_are_refused() {
    let by_default = Sites::new(4, None).refusal(|adverts| adverts[3] = None);
    assert_eq!(by_default, Some(Deviation::TooFewSites { present: 3, needed: 4 }));
    let sites = Sites::new(4, Some(3));
    let too_few = Some(Deviation::TooFewSites { present: 2, needed: 3 });
    assert_eq!(sites.refusal(|adverts| adverts[2..].fill(None)), too_few);
    let (state, sealed) = sites.share(&[0, 1]).1.remove(0);
    assert_eq!(state.open(&sealed).err(), too_few);
    assert_eq!(sites.sum_with_dropouts([4, 2, 2, 2], |_| ()).err(), too_few);
    assert_eq!(sites.sum_with_dropouts([4, 4, 2, 2], |_| ()).err(), too_few);
}

#[test]
fn a_colluders_weak_key_is_refused() {
    let sites = Sites::new(3, None);
    let refusal = sites.refusal(|adverts| {
        let advert = adverts[1].as_mut().unwrap();
        advert.keys.masking = [0; 32];
        advert.signature = sites.identities[1].sign(&advert.keys.statement(&sites.round(1, MODEL)));
    });
    assert_eq!(refusal, Some(Deviation::WeakKey { site: 1 }));
}

#[test]
fn mixing_the_attempts_of_a_restarted_round_yields_noise() {
    let sites = Sites::new(3, None);
    let round = sites.round(1, MODEL);
    let (mut first, mut second) = (sites.advertise(&round), sites.advertise(&round));
    // The last site is shown a validly signed key from the first site's other attempt.
    let shown = adverts(&first);
    let mut mixed = shown.clone();
    mixed[0] = Some(second[0].advert());
    let last = masked(whole_masks(first.remove(2), &mixed), term(2));
    let others = [(first.remove(1), &shown, 1), (first.remove(0), &shown, 0)];
    let others = others.into_iter().chain([(second.remove(0), &mixed, 0)]);
    let mut vectors = vec![last];
    vectors.extend(others.map(|(state, list, site)| masked(whole_masks(state, list), term(site))));
    for subset in 1..1 << vectors.len() {
        let chosen = (0..vectors.len()).filter(|index| subset >> index & 1 == 1);
        assert!(is_noise(&sum(chosen.map(|index| vectors[index].clone()))));
    }
}

#[test]
fn forged_and_reflected_shares_are_refused() {
    let sites = Sites::new(4, Some(3));
    let mut states = sites.share(&[0, 1, 2, 3]).1;
    let meant_for_first = states[0].1.clone();
    let (state, mut sealed) = states.remove(1);
    sealed[2] = meant_for_first[2];
    assert_eq!(state.open(&sealed).err(), Some(Deviation::ForgedShares { site: 2 }));
    let (state, mut sealed) = states.remove(1);
    sealed[2] = sealed[0];
    assert_eq!(state.open(&sealed).err(), Some(Deviation::ForgedShares { site: 2 }));
}

#[test]
fn a_false_dropout_leaves_the_vector_under_its_own_mask() {
    let sites = Sites::new(4, Some(3));
    let (routed, states) = sites.share(&[0, 1, 2, 3]);
    let opened = states.into_iter().map(|(state, sealed)| state.open(&sealed).unwrap());
    let (masks, mut states): (Vec<_>, Vec<_>) = opened.unzip();
    let mut vectors: Vec<_> =
        masks.into_iter().enumerate().map(|(site, masks)| masked(masks, term(site))).collect();
    let survivors = only(4, &[0, 1, 2]);
    let victim = states.remove(3).endorse(survivors.clone(), &sites.identities[3]);
    assert_eq!(victim.err(), Some(Deviation::DeclaredDropped));

    let endorse = |(state, site): (Masked, _)| state.endorse(survivors.clone(), site).unwrap();
    let (states, signatures): (Vec<_>, Vec<_>) =
        states.into_iter().zip(&sites.identities).map(endorse).unzip();
    let signatures: PerSite<_> = signatures.into_iter().map(Some).chain([None]).collect();
    let revealed =
        states.into_iter().map(|state| Some(state.reveal(&signatures).ok()?.0)).chain([None]);
    let unmasking = routed.close(survivors).unmask(&revealed.collect::<Vec<_>>()).unwrap();
    let (taken, three) = (vectors.remove(3), sum(vectors));
    let opened = masked(unmasking, three.clone());
    assert_eq!(opened, sum((0..3).map(term)));
    // All pairwise masks cancel in the sum of four, and the three seeds are known.
    assert!(is_noise(&sum([taken.clone(), three])) && is_noise(&sum([taken, opened])));
}

#[test]
fn split_survivor_lists_open_nothing() {
    let sites = Sites::new(5, Some(4));
    // Sites 0 and 1 are told that site 4 dropped out, and the others that it did not.
    let list_for = |site| only(5, if site < 2 { &[0, 1, 2, 3] } else { &[0, 1, 2, 3, 4] });
    let (mut states, signatures) = sites.endorse(list_for);
    let showing = |shown: &[usize]| -> PerSite<Signature> {
        (0..5).map(|site| signatures[site].filter(|_| shown.contains(&site))).collect()
    };
    let mut refusal = |shown: &[usize]| states.remove(0).reveal(&showing(shown)).err();
    assert_eq!(refusal(&[0, 1, 2, 3]), Some(Deviation::SplitSurvivors { site: 2 }));
    assert_eq!(refusal(&[0, 1]), Some(Deviation::TooFewSites { present: 2, needed: 4 }));
    assert_eq!(refusal(&[1, 2, 3, 4]), Some(Deviation::SplitSurvivors { site: 1 }));
    assert_eq!(refusal(&[2, 3, 4]), Some(Deviation::TooFewSites { present: 3, needed: 4 }));
}

#[test]
fn only_listed_survivors_count_as_signers() {
    let sites = Sites::new(4, Some(3));
    let (mut states, signatures) =
        sites.endorse(|site| only(4, if site == 0 { &[0, 1, 2, 3] } else { &[1, 2, 3] }));
    let refusal = states.remove(1).reveal(&signatures).err();
    assert_eq!(refusal, Some(Deviation::EndorsedByOutsider { site: 0 }));
}

#[test]
fn a_survivor_must_have_shared() {
    let sites = Sites::new(4, Some(3));
    let (state, sealed) = sites.share(&[0, 1, 2]).1.remove(0);
    let refusal = state.open(&sealed).unwrap().1.endorse(vec![true; 4], &sites.identities[0]);
    assert_eq!(refusal.err(), Some(Deviation::UnknownSurvivor { site: 3 }));
}

#[test]
fn sites_shown_different_sharers_do_not_endorse_each_other() {
    let sites = Sites::new(4, Some(3));
    let mut states = sites.share(&[0, 1, 2, 3]).1;
    states[0].1[3] = None;
    let endorse = |((state, sealed), site): (Addressed, _)| {
        let state = state.open(&sealed).unwrap().1;
        state.endorse(only(4, &[0, 1, 2]), site).ok().unzip()
    };
    let (mut states, signatures): (Vec<_>, PerSite<_>) =
        states.into_iter().zip(&sites.identities).map(endorse).unzip();
    let refusal = states.remove(1).unwrap().reveal(&signatures).err();
    assert_eq!(refusal, Some(Deviation::SplitSurvivors { site: 0 }));
}

/// Has three sites tag the claims that `claim_for` makes of the true sum, and checks the first claim.
fn check_claims(claim_for: impl Fn(usize, Vec<u64>) -> Vec<u64>) -> (Result<(), Deviation>, Proof) {
    let sites = Sites::new(3, None);
    let round = sites.round(1, MODEL);
    let states = sites.advertise(&round);
    let adverts = adverts(&states);
    let claim = |site| Claim::new(Words::U64(claim_for(site, sum((0..3).map(term)))));
    let tag = |(site, state): (usize, Advertised)| {
        let Ok(Agreed::Masks(_, tagger)) = state.agree(&adverts) else { panic!() };
        let (term, identity) = (Words::U64(term(site)), &sites.identities[site]);
        Some(tagger.tag(&term, &claim(site), identity, Lineage::default()))
    };
    let tags = states.into_iter().enumerate().map(tag).collect();
    let proof = Relayed::new(round.clone(), adverts).close().proof(tags);
    (proof.check(&round, &claim(0)), proof)
}

#[test]
fn tags_bear_out_the_true_sum_and_none_that_differs_in_a_bit() {
    assert_eq!(check_claims(|_, sum| sum).0, Ok(()));
    for (place, bit) in [(0, 0), (4, 31), (LENGTH - 1, 63)] {
        let flip = |_, mut sum: Vec<u64>| {
            sum[place] ^= 1 << bit;
            sum
        };
        assert_eq!(check_claims(flip).0, Err(Deviation::FalseSum));
    }
}

#[test]
fn tags_for_different_claims_are_noise_in_any_combination() {
    let (verdict, proof) = check_claims(|site, sum| if site < 2 { sum } else { vec![0; LENGTH] });
    assert_eq!(verdict, Err(Deviation::UnsignedTag { site: 2 }));
    let words = |tag: &Tag| Words::from_le_bytes(crate::Width::U64, &tag.masked).as_u64().to_vec();
    let tags: Vec<_> = proof.tags.iter().flatten().map(words).collect();
    for subset in 1..8 {
        let chosen = (0..3).filter(|site| subset >> site & 1 == 1);
        // The projection of a term is small, and that of a term less a claim is small in magnitude.
        let total = sum(chosen.map(|site| tags[site][..LENGTH].to_vec()));
        assert!(is_noise(
            &total.iter().map(|it| it.cast_signed().unsigned_abs()).collect::<Vec<_>>()
        ));
    }
}
