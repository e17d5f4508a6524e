//! Real sites against a coordinator that deviates to learn a term, over QUIC.

use tacita_federation::aggregation::messages::{ToCoordinator, ToSite};
use tacita_federation::aggregation::site::Advertised;
use tacita_federation::aggregation::{Commitment, Deviation, Lineage, PerSite};

use super::rogue::{Rogue, add, ask};
use super::*;

/// Plays fair up to a network's first round.
fn before_rounds(training: &str, privacy: &str) -> Rogue {
    Rogue::fair_until(&[NETWORK, TWO_ROUNDS, training, privacy], |next| next.round.is_some())
}

#[test]
fn a_false_dropout() {
    let mut rogue = before_rounds("", NO_NOISE);
    rogue.sum();
    for site in 0..3 {
        let survivors = ToSite::Survivors(vec![true, true, true, false]);
        assert_eq!(rogue.deviation(site, &survivors), Deviation::OutOfTurn);
    }
}

#[test]
fn an_invented_site() {
    let mut rogue = before_rounds("", NO_NOISE);
    let mut adverts = rogue.adverts();
    // The coordinator knows the secrets of keys that it signs, for the right round, as somebody else.
    let (round, lineage, commitment) = (rogue.round(), Lineage::fresh(), Commitment::default());
    let invented = Some(Advertised::new(round, &identity(SITES[2]), lineage, commitment).advert());
    let longer = ToSite::Adverts([&adverts[..], &[invented]].concat());
    assert_eq!(rogue.deviation(0, &longer), Deviation::OtherRoster { listed: 5, roster: 4 });
    adverts[3] = invented;
    assert_eq!(rogue.deviation(1, &ToSite::Adverts(adverts)), Deviation::UnsignedKeys { site: 3 });
}

#[test]
fn too_few_sites_and_the_same_model_for_a_second_cohort() {
    let mut rogue = before_rounds("", NO_NOISE);
    rogue.sum();
    let mut adverts = rogue.adverts();
    for (site, present) in [(2, 3), (1, 2), (0, 1)] {
        adverts[present] = None;
        let refusal = rogue.deviation(site, &ToSite::Adverts(adverts.clone()));
        assert_eq!(refusal, Deviation::TooFewSites { present, needed: 4 });
    }
}

#[test]
fn a_replayed_round_even_after_a_restart() {
    use tacita_federation::Error::Replayed;
    let mut rogue = before_rounds("", NO_NOISE);
    let first = Coordinator::new(&rogue.agreement, None).unwrap().request().unwrap();
    rogue.sum();
    rogue.restart(1);
    // This one's transcript is back at the first step, but it knows how far it had come.
    assert_eq!(rogue.reconnect(2), first.step);
    for site in 0..3 {
        assert!(matches!(rogue.refusal(site, &ask(&first)), site::Error::Job(Replayed { .. })));
    }
}

#[test]
fn a_repeated_sum_has_new_masks_and_the_same_noise() {
    let mut rogue = before_rounds("", NOISE);
    let (first, _) = rogue.vectors::<u64>();
    [0, 2].into_iter().for_each(|site| rogue.restart(site));
    let (second, _) = rogue.vectors::<u64>();
    assert_eq!(add(&first), add(&second));
    assert!(first.concat().iter().zip(second.concat()).all(|(&first, second)| first != second));
}

#[test]
fn split_survivor_lists_and_a_second_cohort_where_dropouts_are_allowed() {
    let mut rogue = before_rounds(DROPOUTS, NO_NOISE);
    rogue.vectors_with_shares::<u64>();
    let endorse =
        |site| match rogue.tell(site, &ToSite::Survivors(vec![true, true, true, site >= 2])) {
            Some(ToCoordinator::Endorsement(signature)) => Some(signature),
            _ => panic!(),
        };
    let mut signatures: PerSite<_> = (0..4).map(endorse).collect();
    signatures[3] = None;
    let (signatures, again) = (ToSite::Endorsements(signatures), ask(&rogue.request()));
    for (site, other) in [(0, 2), (1, 2), (2, 0), (3, 0)] {
        assert_eq!(rogue.deviation(site, &signatures), Deviation::SplitSurvivors { site: other });
        rogue.restart(site);
        assert!(matches!(rogue.tell(site, &again), Some(ToCoordinator::Abstention)));
    }
}

#[test]
fn statistics_need_every_site_even_where_dropouts_are_allowed() {
    let mut rogue = Rogue::fair_until(&[NETWORK, TWO_ROUNDS, DROPOUTS, NO_NOISE], |_| true);
    let mut adverts = rogue.adverts();
    adverts[3] = None;
    let refusal = rogue.deviation(0, &ToSite::Adverts(adverts));
    assert_eq!(refusal, Deviation::TooFewSites { present: 3, needed: 4 });
    assert_eq!(rogue.deviation(1, &ToSite::GiveUp { step: 0 }), Deviation::Indispensable);
}

#[test]
fn a_site_that_lost_its_state_cannot_be_drawn_back_in() {
    let mut rogue = before_rounds("", NOISE);
    rogue.sum();
    [0, 1].into_iter().for_each(|site| rogue.forget(site));
    rogue.show(1, &rogue.records[0].clone());
    for site in [0, 1] {
        assert!(matches!(rogue.refusal(site, &ask(&rogue.request())), site::Error::StateLost));
    }
}

#[test]
fn no_term_is_repeated_beside_a_site_that_began_again() {
    let mut rogue = Rogue::fair_until(&[NETWORK, TWO_ROUNDS, NOISE], |_| true);
    rogue.sum();
    rogue.forget(0);
    // To the site this is a new job. Its peers know better, also after a restart.
    rogue.restart(1);
    let adverts = ToSite::Adverts(rogue.adverts());
    for peer in 1..SITES.len() {
        let refusal = rogue.refusal(peer, &adverts);
        assert!(matches!(refusal, site::Error::PeerBeganAgain(name) if name.contains(SITES[0])));
    }
}

#[test]
fn no_term_is_repeated_beside_a_site_that_was_restored_from_a_backup() {
    // Without noise its term would be the same, but it has forgotten what it signed.
    [NOISE, NO_NOISE].into_iter().for_each(restore_a_site);
}

fn restore_a_site(privacy: &str) {
    let mut rogue = before_rounds("", privacy);
    let state = rogue.consortium.sandbox.path(SITES[0]);
    let backup = files(&state);
    rogue.sum();
    rogue.stop(0);
    restore(&state, &backup);
    // The site cannot know that it has answered. Its peers do, also after a restart.
    [0, 1].into_iter().for_each(|site| rogue.restart(site));
    let adverts = ToSite::Adverts(rogue.adverts());
    for peer in 1..SITES.len() {
        let refusal = rogue.refusal(peer, &adverts);
        assert!(matches!(refusal, site::Error::ChangedTerm(name) if name.contains(SITES[0])));
    }
}

#[test]
fn a_site_that_was_restored_does_not_catch_up_past_a_term_that_it_has_forgotten() {
    let mut rogue = before_rounds("", NOISE);
    let (state, forgotten) = (rogue.consortium.sandbox.path(SITES[0]), rogue.transcript.position());
    let backup = files(&state);
    rogue.play_fair();
    rogue.stop(0);
    restore(&state, &backup);
    rogue.restart(0);
    let refusal = rogue.refusal(0, &ask(&rogue.request()));
    assert!(matches!(refusal, site::Error::Behind(step) if step == forgotten));
}
