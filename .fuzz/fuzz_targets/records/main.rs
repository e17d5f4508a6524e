//! Each of the smaller formats is read and put to use. The first byte picks the format.
#![no_main]

// Their crates keep these private.
#[path = "../../../transport/src/framing.rs"]
mod framing;
#[path = "../../../transport/src/proxy_reply.rs"]
mod proxy_reply;
mod site;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use bytes::BytesMut;
use ring::digest::{SHA256, digest};
use tacita_crypto::identity::{Identity, PublicKey};
use tacita_federation::aggregation::{Agreement, messages};
use tacita_federation::wisard::Counts;
use tacita_federation::{Coordinator, Job, Schedule, format1};
use tacita_fuzz::files::{OldCheckpoint, Record};
use tacita_fuzz::jobs::{self, SCHEDULES, SITES};
use tacita_fuzz::{peer_sending, pick};
use tacita_plan::Card;
use tacita_plan::card::CardHash;
use tacita_protocol::prediction::{Receipt, Subject};

static OLD_CHECKPOINTS: LazyLock<Vec<(Job, OldCheckpoint)>> = LazyLock::new(|| {
    OldCheckpoint::all().into_iter().map(|old| (Job::load(&old.job).unwrap(), old)).collect()
});

fn job(text: &str) -> Option<()> {
    // `model.start` could name any file of this machine.
    let text = Some(text).filter(|text| !text.contains("start"))?;
    let job = Job::parse(text, Path::new("")).ok()?;
    assert!(job.settings().differences(&job.settings().listing()).is_empty());
    let schedule = Schedule::federated(&job).or_else(|_| Schedule::alone(&job)).ok()?;
    schedule.describe();
    Agreement::new(schedule).ok().map(drop)
}

fn receipt(bytes: &[u8]) -> Option<()> {
    let (receipt, card): (Receipt, Card) = postcard::from_bytes(bytes).ok()?;
    card.check_names().ok()?;
    let subject = Subject { card: card.hash(), client: SITES[0].public() };
    let time = receipt.verify(&card, &subject, &[SITES[1].public()]);
    assert!(time.is_none(), "a forged receipt passed");
    Some(())
}

fn counts(bytes: &[u8]) -> Option<()> {
    let (magic, body) = bytes.split_at(1 + bytes.iter().position(|&byte| byte == b'\n')?);
    let checksum = digest(&SHA256, &[&(body.len() as u64).to_le_bytes(), body].concat());
    let counts = Counts::from_bytes(&[magic, body, checksum.as_ref()].concat()).ok()?;
    let job = jobs::counting();
    Counts::train(job, &jobs::examples(job), Some(counts)).ok().map(drop)
}

fn key(text: &str) -> Option<()> {
    _ = (text.parse::<Identity>(), text.parse::<CardHash>());
    let key: PublicKey = text.parse().ok()?;
    assert_eq!(key.to_string().parse(), Ok(key));
    Some(())
}

fn old_checkpoint(bytes: &[u8]) -> Option<()> {
    let ((job, old), content) = pick(&OLD_CHECKPOINTS, bytes)?;
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("checkpoint-0"), old.file_with(content)).unwrap();
    format1::read(folder.path(), job).ok().map(drop)
}

fn packets(bytes: &[u8]) -> Option<()> {
    const LONGEST: u16 = 300;
    let mut buffer = BytesMut::new();
    for piece in bytes.chunks(7) {
        buffer.extend_from_slice(piece);
        while let Some(packet) = framing::next_packet(&mut buffer, LONGEST).ok()? {
            assert!((1..=LONGEST.into()).contains(&packet.len()));
        }
    }
    Some(())
}

/// `None` wherever the input is refused.
fn read(bytes: &[u8]) -> Option<()> {
    let (record, bytes) = pick(&Record::ALL, bytes)?;
    match record {
        Record::Job => job(str::from_utf8(bytes).ok()?),
        Record::Settings => {
            messages::compare_jobs(&mut peer_sending(bytes), SCHEDULES[0].job()).ok().map(drop)
        }
        Record::Receipt => receipt(bytes),
        Record::Counts => counts(bytes),
        Record::Key => key(str::from_utf8(bytes).ok()?),
        Record::Ledger => site::read_ledger(bytes),
        Record::Checkpoint => {
            let (schedule, saved) = pick(&SCHEDULES, bytes)?;
            Coordinator::new(schedule, Some(saved)).ok().map(drop)
        }
        Record::Account => {
            let (schedule, saved) = pick(&SCHEDULES, bytes)?;
            jobs::site(schedule, Some(postcard::from_bytes(saved).ok()?)).ok().map(drop)
        }
        Record::Format1 => old_checkpoint(bytes),
        Record::Packets => packets(bytes),
        Record::ProxyReply => proxy_reply::status(bytes).ok()?.map(|it| assert!(it.0 < 1000)),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read(bytes);
});
