//! The coordinator's durable state: a record of each step, and a checkpoint at each milestone.
//!
//! A record stays until every party has saved a later milestone, since a site that restarts or returns
//! catches up from the records. Then its files are overwritten, which is far quicker than making new ones.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::{Deserialize, Serialize};
use tacita_federation::aggregation::{Agreement, Claim, Evidence, Record, Transcript};
use tacita_federation::state::Folder;
use tacita_federation::{Width, Words};

use super::{Error, Result};

/// Begins a record that is stored. The words of its sum follow.
#[derive(Serialize, Deserialize)]
struct Head {
    step: u32,
    evidence: Evidence,
    width: Option<Width>,
}

/// One record's place in the folder.
#[derive(Clone, Copy, Default)]
struct Slot {
    step: Option<u32>,
    bytes: usize,
}

pub(super) struct Journal {
    pub folder: Folder,
    slots: Vec<Slot>,
    /// Sites that keep up need no other.
    latest: Option<Record>,
}

pub(super) fn lock(journal: &Mutex<Journal>) -> MutexGuard<'_, Journal> {
    journal.lock().expect("no holder panics")
}

fn name(slot: usize) -> String {
    format!("sum-{slot}")
}

impl Journal {
    pub fn resume(path: &Path, agreement: &Agreement) -> Result<(Self, Transcript)> {
        let mut folder = Folder::open(path, agreement.roster().job())?;
        let (mut transcript, mut slots) = (folder.transcript(agreement)?, Vec::new());
        while let Some(stored) = folder.read(&name(slots.len()))? {
            let step = postcard::take_from_bytes::<Head>(&stored).ok().map(|(head, _)| head.step);
            slots.push(Slot { step, bytes: stored.len() });
        }
        let mut journal = Self { folder, slots, latest: None };
        while let Some(record) = journal.first_from(transcript.position())? {
            let lost = |_| journal.folder.lost_transcript();
            transcript.take(transcript.check(&record).map_err(lost)?)?;
            journal.folder.keep_milestone(&transcript).map_err(Error::Save)?;
        }
        Ok((journal, transcript))
    }

    /// The earliest record that is kept of `step` or a later one.
    pub fn first_from(&mut self, step: u32) -> tacita_federation::Result<Option<Record>> {
        let held =
            self.slots.iter().enumerate().filter_map(|(slot, held)| Some((held.step?, slot)));
        let Some((step, slot)) = held.filter(|&(held, _)| held >= step).min() else {
            return Ok(None);
        };
        if self.latest.as_ref().is_some_and(|latest| latest.step == step) {
            return Ok(self.latest.clone());
        }
        let stored = self.folder.read(&name(slot))?.unwrap_or_default();
        let (Head { step, evidence, width }, words) =
            postcard::take_from_bytes(&stored).map_err(|_| self.folder.lost(&name(slot)))?;
        let claim = width.map(|width| Arc::new(Claim::new(Words::from_le_bytes(width, words))));
        Ok(Some(Record { step, claim, evidence }))
    }

    /// Stores `record`, in place of any from before the step `floor`.
    pub fn append(&mut self, record: Record, floor: u32) -> io::Result<()> {
        let words = record.claim.as_deref().map(Claim::words);
        let (evidence, width) = (record.evidence.clone(), words.map(Words::width));
        let head = postcard::to_stdvec(&Head { step: record.step, evidence, width });
        let words = words.map(Words::to_le_bytes).unwrap_or_default();
        // A file that need not grow is written soonest.
        let is_free = |&slot: &usize| self.slots[slot].step.is_none_or(|step| step < floor);
        let free = (0..self.slots.len()).filter(is_free);
        let slot = free
            .min_by_key(|&slot| self.slots[slot].bytes.abs_diff(words.len()))
            .unwrap_or(self.slots.len());
        self.folder.write(&name(slot), &[&head.expect("a record serialises"), &words])?;
        self.slots.resize(self.slots.len().max(slot + 1), Slot::default());
        self.slots[slot] = Slot { step: Some(record.step), bytes: words.len() };
        drop(words);
        self.latest = Some(record);
        Ok(())
    }

    /// Forgets the latest record, which no site may have been sent.
    pub fn retract(&mut self) -> io::Result<()> {
        let Some(Record { step, .. }) = self.latest.take() else { return Ok(()) };
        let slot =
            self.slots.iter().position(|held| held.step == Some(step)).expect("it is stored");
        self.slots[slot].step = None;
        self.folder.write(&name(slot), &[])
    }

    /// Removes every record, once no site needs any.
    pub fn clear(&mut self) -> io::Result<()> {
        self.latest = None;
        while self.slots.pop().is_some() {
            self.folder.remove(&name(self.slots.len()))?;
        }
        Ok(())
    }
}
