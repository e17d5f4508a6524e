//! A coordinator takes arbitrary sums, as one cheating site can make them, through to a report.
//! The first byte picks the job.
#![no_main]

use tacita_crypto::channel::Channel;
use tacita_federation::aggregation::messages::{LONGEST, ToCoordinator};
use tacita_federation::aggregation::{Total, Word};
use tacita_federation::{Coordinator, Width, Words};
use tacita_fuzz::jobs::{SCHEDULES, round};
use tacita_fuzz::{peer_sending, pick};

fn sum<W: Word>(site: &mut Channel, words: usize) -> Option<Vec<W>> {
    let total = Total::new(words);
    total.add_from(site).ok().map(|()| total.take())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((schedule, bytes)) = pick(&SCHEDULES, bytes) else { return };
    let (mut coordinator, site) =
        (Coordinator::new(schedule, None).unwrap(), &mut peer_sending(bytes));
    while let Some(step) = coordinator.step() {
        match site.receive(LONGEST) {
            Ok(ToCoordinator::Vector) => {}
            Ok(ToCoordinator::Advert(advert)) => {
                return assert!(advert.check(&round(), 0).is_err(), "forged keys passed");
            }
            Ok(ToCoordinator::Waiver(waiver)) => {
                return assert!(waiver.check(&round(), 0).is_err(), "a forged waiver passed");
            }
            _ => return,
        }
        let sum = match step.width {
            Width::U32 => sum(site, step.words).map(Words::U32),
            Width::U64 => sum(site, step.words).map(Words::U64),
        };
        if sum.is_none_or(|sum| coordinator.absorb(&sum, 1).is_err()) {
            return;
        }
    }
    Coordinator::new(schedule, Some(&coordinator.save())).unwrap();
    if let Ok(outcome) = coordinator.outcome() {
        _ = (outcome.to_html(schedule), outcome.lines(schedule), outcome.results(schedule));
    }
});
