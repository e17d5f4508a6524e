//! Honest jobs: their files, what their parties say, and what they keep.

use std::thread;

use ring::digest::SHA256_OUTPUT_LEN;
use tacita_crypto::channel::Channel;
use tacita_federation::aggregation::messages::{
    Advert, LONGEST, SealedShares, ToCoordinator, ToSite, compare_jobs,
};
use tacita_federation::aggregation::{Evidence, Tag, Waiver};
use tacita_federation::wisard::Counts;
use tacita_federation::{Coordinator, Digest, Schedule};
use tacita_fuzz::files::{OldCheckpoint, Record};
use tacita_fuzz::jobs::{self, SCHEDULES, SITES};

use crate::prediction::keep_model;
use crate::{found_in, keep, keep_record};

pub fn keep_all() {
    (0..).zip(SCHEDULES.iter()).for_each(|(job, schedule)| keep_job(job, schedule));
    keep_signed_messages();

    jobs::files().iter().for_each(|it| keep_record(Record::Job, jobs::federated(it).as_bytes()));
    found_in(&["examples"], "toml").iter().for_each(|file| keep_record(Record::Job, file));
    let settings = SCHEDULES[1].job().settings();
    let opening = framed!((release(), settings.digest()));
    keep_record(Record::Settings, &[opening, framed!(settings.listing())].concat());
    keep_record(Record::Key, SITES[0].public().to_string().as_bytes());
    keep_record(Record::Key, SITES[0].to_secret_text().as_bytes());

    let job = jobs::counting();
    let (_, counts) = Counts::train(job, &jobs::examples(job), None).unwrap();
    for file in found_in(&["tests/format1"], "counts").into_iter().chain([counts.to_bytes()]) {
        keep_record(Record::Counts, &file[..file.len() - SHA256_OUTPUT_LEN]);
    }
    for ledger in found_in(&["tests/fixtures", ".fuzz/seeds"], "ledger") {
        keep_record(Record::Ledger, &ledger);
    }
    for (job, old) in (0..).zip(OldCheckpoint::all()) {
        keep_record(Record::Format1, &[vec![job], old.content].concat());
    }
}

/// What a party of this build says that it runs.
fn release() -> String {
    let (mut near, mut far) = Channel::pair();
    thread::spawn(move || compare_jobs(&mut near, SCHEDULES[0].job()));
    far.receive::<(String, Digest)>(LONGEST).unwrap().0
}

/// Both directions of an honest job, what its parties save on the way, and its model.
fn keep_job(job: u8, schedule: &Schedule) {
    let mut coordinator = Coordinator::new(schedule, None).unwrap();
    let mut site = jobs::site(schedule, None).unwrap();
    let (mut sums, mut told) = (vec![job], vec![job]);
    for turn in 1_u32.. {
        let Some(request) = coordinator.request() else { break };
        let term = site.answer(&request, |_| Ok(())).unwrap();
        told.extend(framed!(ToSite::Request { step: request.step, digest: request.digest() }));
        told.extend(framed!(ToSite::Claim { step: request.step }));
        told.extend(&*term.to_le_bytes());
        sums.extend(framed!(ToCoordinator::Vector));
        sums.extend(&*term.to_le_bytes());
        coordinator.absorb(&term, 1).unwrap();
        if turn.is_power_of_two() || coordinator.request().is_none() {
            keep("site", &told);
            keep("coordinator", &sums);
            keep_record(Record::Checkpoint, &[vec![job], coordinator.save()].concat());
            keep_record(Record::Account, &postcard::to_extend(site.account(), vec![job]).unwrap());
        }
    }
    coordinator.outcome().unwrap().model().into_iter().for_each(keep_model);
}

/// Well formed, with signatures that fail.
fn keep_signed_messages() {
    let advert: Advert = postcard::from_bytes(&[1; 512]).unwrap();
    let shares: SealedShares = postcard::from_bytes(&[1; 512]).unwrap();
    let waiver: Waiver = postcard::from_bytes(&[1; 512]).unwrap();
    let tag: Tag = postcard::from_bytes(&[1; 512]).unwrap();
    let proof = postcard::to_stdvec(&([0_u8; 32], vec![Some(tag); 4])).unwrap();
    let settled = |evidence| ToSite::Settled { step: 0, evidence };
    for message in [
        ToSite::Adverts(vec![Some(advert); 4]),
        ToSite::Shares(vec![Some(shares); 4]),
        settled(Evidence::Summed(postcard::from_bytes(&proof).unwrap())),
        settled(Evidence::GivenUp(vec![Some(waiver); 4])),
    ] {
        keep("site", &[vec![0], framed!(message)].concat());
    }
    for message in [ToCoordinator::Advert(advert), ToCoordinator::Waiver(waiver)] {
        keep("coordinator", &[vec![0], framed!(message)].concat());
    }
}
