//! A site reads arbitrary messages from a coordinator. The first byte picks the job.
#![no_main]

use tacita_federation::aggregation::messages::ToSite;
use tacita_federation::aggregation::site::{Advertised, Agreed, Sharing};
use tacita_federation::aggregation::{Claim, Evidence, entries};
use tacita_federation::{Coordinator, Words};
use tacita_fuzz::jobs::{SCHEDULES, SITES, round, site};
use tacita_fuzz::{peer_sending, pick};

fn advertised(place: usize) -> Advertised {
    Advertised::new(round(), &SITES[place], Default::default(), Default::default())
}

/// The first site after an honest exchange of keys, whose signatures no fuzzer would find.
fn sharing() -> Box<Sharing> {
    let all = [0, 1, 2, 3].map(advertised);
    let adverts = all.each_ref().map(|site| Some(site.advert()));
    let [first, ..] = all;
    let Ok(Agreed::Sharing(sharing, _)) = first.agree(&adverts) else { panic!("honest keys") };
    sharing
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((schedule, bytes)) = pick(&SCHEDULES, bytes) else { return };
    let (mut site, mut coordinator) = (site(schedule, None).unwrap(), peer_sending(bytes));
    // A site that lies can make any sum pass, so this one takes each that is claimed.
    let mut follower = Coordinator::new(schedule, None).unwrap();
    while let Ok(message) = coordinator.receive(bytes.len()) {
        let (Some(request), Some(step)) = (follower.request(), follower.step()) else { return };
        match message {
            ToSite::Request { .. } => {
                let Ok(term) = site.answer(&request, |_| Ok(())) else { return };
                assert_eq!((term.width(), term.len()), (step.width, step.words));
            }
            ToSite::Claim { .. } => {
                let Ok(claim) = Claim::receive(&mut coordinator, &step) else { return };
                site.gauge(request.step, claim.words(), 1);
                let Ok(()) = follower.absorb(claim.words(), 1) else { return };
            }
            ToSite::Settled { evidence: Evidence::Summed(proof), .. } => {
                let claim = Claim::new(Words::U64(Vec::new()));
                return assert!(proof.check(&round(), &claim).is_err(), "a forged proof passed");
            }
            ToSite::Settled { evidence: Evidence::GivenUp(waivers), .. } => {
                let mut listed = entries(&waivers).filter(|&(place, _)| place < SITES.len());
                let passes = listed.any(|(place, waiver)| waiver.check(&round(), place).is_ok());
                return assert!(!passes, "a forged waiver passed");
            }
            ToSite::Adverts(mut adverts) => {
                let own = advertised(0);
                adverts.iter_mut().take(1).for_each(|first| *first = Some(own.advert()));
                return assert!(own.agree(&adverts).is_err(), "forged keys passed");
            }
            ToSite::Shares(shares) => {
                return assert!(sharing().open(&shares).is_err(), "forged shares passed");
            }
            _ => return,
        }
    }
});
