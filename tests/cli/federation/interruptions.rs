//! Parties that stop at a chosen moment, losing all that is not on disk.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use tacita_federation::Report;

use super::*;

/// Enough for a milestone in the middle, and for records to be overwritten.
const MANY_ROUNDS: &str = "[training]\nrounds = 9\nlocal_steps = 2\n";

/// How the messages of a round with drop-outs begin in the audit log.
const PHASES: [&str; 6] =
    ["fresh", "sealed", "masked numbers", "consent to open", "the key shares", "tag"];

/// Runs a site until it stops before a message that `stop_before` picks, or to the end.
fn run_site(
    consortium: &Consortium,
    name: &str,
    hub: SocketAddr,
    mut stop_before: impl FnMut(Option<u32>, &str) -> bool,
) -> Option<Outcome> {
    let cancel = Arc::<AtomicBool>::default();
    let outcome = consortium.open_site(name, hub, &cancel).run(|event| {
        if let site::Event::Sending { step, what } = event {
            cancel.store(stop_before(step.round, &format!("{what} ({})", step.purpose)), Relaxed);
        }
    });
    match outcome {
        Err(site::Error::Cancelled) => None,
        other => Some(other.unwrap().outcome),
    }
}

/// Runs `coordinate` beside the sites from `first` on, which must all get the network that it gives.
pub(super) fn with_sites(
    consortium: &Consortium,
    first: usize,
    hub: SocketAddr,
    coordinate: impl FnOnce() -> Vec<u8>,
) {
    thread::scope(|scope| {
        let start = |name| scope.spawn(move || run_site(consortium, name, hub, |_, _| false));
        let sites: Vec<_> = SITES[first..].iter().copied().map(start).collect();
        let expected = coordinate();
        for site in sites {
            assert!(network(&site.join().unwrap().unwrap()) == expected);
        }
    });
}

fn finish(mut coordination: Coordination) -> (Vec<u8>, Report) {
    let outcome = coordination.run(|_, _| ()).unwrap();
    coordination.dismiss().unwrap();
    (network(&outcome), outcome.report)
}

#[test]
fn a_site_killed_before_each_of_its_messages_changes_nothing() {
    let consortium = Consortium::new(&[NETWORK, TWO_ROUNDS, NO_NOISE]);
    let coordination = consortium.open_coordinator(ANY_PORT.parse().unwrap(), &Arc::default());
    let (hub, mut killed_at) = (coordination.address(), BTreeSet::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut is_new = |round, what: &str| {
                killed_at.insert((round, what.trim_start_matches(char::is_numeric).to_owned()))
            };
            while run_site(&consortium, SITES[0], hub, &mut is_new).is_none() {}
        });
        with_sites(&consortium, 1, hub, || finish(coordination).0);
    });
    // Steps that may repeat have one purpose, whatever their lengths.
    let schedule = consortium.agreement();
    let kinds: BTreeSet<_> =
        schedule.steps().iter().map(|step| (step.round, step.purpose)).collect();
    assert_eq!(killed_at.len(), 3 * kinds.len());
    let resumed = consortium.open_coordinator(hub, &Arc::default());
    assert!(network(&resumed.coordinator().outcome().unwrap()) == consortium.undisturbed_network());
}

#[test]
fn with_min_sites_the_job_outlives_a_site_that_dies_in_any_phase() {
    for (index, phase) in PHASES.into_iter().enumerate() {
        let consortium = Consortium::new(&[NETWORK, TWO_ROUNDS, DROPOUTS, NO_NOISE]);
        let coordination = consortium.open_coordinator(ANY_PORT.parse().unwrap(), &Arc::default());
        let hub = coordination.address();
        let dies = |round, what: &str| {
            round == Some(1) && what.contains(phase) && what.contains("updates to the network")
        };
        thread::scope(|scope| {
            scope.spawn(|| assert!(run_site(&consortium, SITES[0], hub, dies).is_none()));
            with_sites(&consortium, 1, hub, || {
                let (network, report) = finish(coordination);
                // A vector that has arrived is in the sum, which then lacks a tag.
                let rounds = report.rounds.iter().map(|it| (it.sites, it.rolled_back.is_some()));
                let first = (4 - usize::from(index <= 2), index > 2);
                assert_eq!(rounds.collect::<Vec<_>>(), [first, (3, false)], "{phase}");
                network
            });
        });
    }
}

#[test]
fn a_site_that_returns_catches_up_on_many_rounds_and_takes_part_again() {
    let consortium = Consortium::new(&[NETWORK, "[training]\nrounds = 14\n", DROPOUTS, NO_NOISE]);
    let mut coordination = consortium.open_coordinator(ANY_PORT.parse().unwrap(), &Arc::default());
    let (hub, (call, called)) = (coordination.address(), std::sync::mpsc::channel());
    let ((back, is_back), consortium) = (std::sync::mpsc::channel(), &consortium);
    thread::scope(|scope| {
        let returning = scope.spawn(move || {
            assert!(run_site(consortium, SITES[0], hub, |round, _| round == Some(2)).is_none());
            called.recv().unwrap();
            let watch = |event: site::Event| {
                if let site::Event::Connected = event {
                    back.send(()).unwrap();
                }
            };
            consortium.open_site(SITES[0], hub, &Arc::default()).run(watch).unwrap().outcome
        });
        with_sites(consortium, 1, hub, || {
            let outcome = coordination.run(|event, _| {
                if let coordinator::Event::Summed { step, .. } = event
                    && (step.round, step.width) == (Some(11), tacita_federation::Width::U32)
                {
                    call.send(()).unwrap();
                    is_back.recv().unwrap();
                }
            });
            let (outcome, _) = (outcome.unwrap(), coordination.dismiss().unwrap());
            let sites: Vec<_> = outcome.report.rounds.iter().map(|round| round.sites).collect();
            assert_eq!((sites[0], &sites[1..11], sites[13]), (4, &[3; 10][..], 4));
            assert!(returning.join().unwrap().product.digest() == outcome.product.digest());
            network(&outcome)
        });
    });
}

/// Takes one sum and stops, with its result on disk or, as if killed while writing that, without.
pub(super) fn take_one_sum(consortium: &Consortium, hub: SocketAddr, keep: bool) {
    let (state, cancel) = (consortium.sandbox.path("hub"), Arc::<AtomicBool>::default());
    let mut coordination = consortium.open_coordinator(hub, &cancel);
    let before = files(&state);
    let outcome = coordination.run(|event, _| {
        cancel.fetch_or(matches!(event, coordinator::Event::Summed { .. }), Relaxed);
    });
    assert!(matches!(outcome, Ok(_) | Err(coordinator::Error::Cancelled)));
    if !keep {
        let written = files(&state);
        restore(&state, &before);
        for (path, new) in written {
            match before.iter().find(|(other, _)| *other == path) {
                Some((_, old)) if *old != new && path.to_string_lossy().ends_with('0') => {
                    fs::write(path, [&new[..60], &old[60..]].concat()).unwrap();
                }
                _ => {}
            }
        }
    }
}

/// The step and the digest of the request that a coordinator would resume with.
fn open_request(consortium: &Consortium) -> Option<(u32, [u8; 32])> {
    let resumed = consortium.open_coordinator(ANY_PORT.parse().unwrap(), &Arc::default());
    resumed.coordinator().request().map(|request| (request.step, request.digest()))
}

/// An address that nothing listens on.
pub(super) fn unused_address(consortium: &Consortium) -> SocketAddr {
    consortium.open_coordinator(ANY_PORT.parse().unwrap(), &Arc::default()).address()
}

/// The same as [`finish`], but patient with sites that have yet to reconnect.
pub(super) fn hand_over(consortium: &Consortium, hub: SocketAddr) -> (Vec<u8>, Report) {
    let outcome = eventually(|| {
        let outcome = finish(consortium.open_coordinator(hub, &Arc::default()));
        let told = |name: &&str| consortium.sandbox.path(name).join("finished").exists();
        SITES.iter().all(told).then_some(outcome)
    });
    outcome.unwrap()
}

#[test]
fn a_coordinator_killed_between_any_two_writes_changes_nothing() {
    let consortium = Consortium::new(&[NETWORK, MANY_ROUNDS, NO_NOISE]);
    let hub = unused_address(&consortium);
    with_sites(&consortium, 0, hub, || {
        let mut finished = None;
        while let Some((step, _)) = open_request(&consortium) {
            // No finished step is lost, and none is taken for finished.
            assert!(finished.replace(step) < Some(step));
            take_one_sum(&consortium, hub, false);
            assert_eq!(open_request(&consortium).unwrap().0, step);
            take_one_sum(&consortium, hub, true);
            assert!(open_request(&consortium) == open_request(&consortium));
        }
        let slots = || {
            files(&consortium.sandbox.path("hub"))
                .iter()
                .filter(|it| it.0.to_string_lossy().contains("/sum-"))
                .count()
                / 2
        };
        assert!((16..=18).contains(&slots()), "{}", slots());
        let network = hand_over(&consortium, hub).0;
        assert!(network == consortium.undisturbed_network());
        network
    });
}

#[test]
fn with_min_sites_a_round_that_may_have_been_opened_is_not_summed_again() {
    let consortium = Consortium::new(&[NETWORK, TWO_ROUNDS, DROPOUTS, NOISE]);
    let hub = unused_address(&consortium);
    with_sites(&consortium, 0, hub, || {
        for _ in consortium.agreement().steps().iter().take_while(|step| step.round.is_none()) {
            take_one_sum(&consortium, hub, true);
        }
        take_one_sum(&consortium, hub, false);
        let (network, report) = hand_over(&consortium, hub);
        let lost: Vec<_> = report.rounds.iter().map(|round| round.rolled_back.is_some()).collect();
        assert_eq!(lost, [true, false]);
        // Nothing is refunded.
        assert!((3.9..=4.0).contains(&report.epsilon_spent.unwrap()));
        network
    });
}
