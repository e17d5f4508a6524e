//! A site follows the job by itself: it takes a step only on proof, and never goes back.

use std::cmp::Ordering;

use tacita_data::ensure;
use tacita_federation::Error::Replayed;
use tacita_federation::aggregation::{Deviation, Record, Round, entries};
use tacita_federation::{Request, Step};

use super::{Error, Participant, Result};

impl Participant {
    /// The step that this site's own transcript has open, which the coordinator must have `asked` for.
    pub(super) fn open_step(&self, asked: u32) -> Result<(Step, Request, Round)> {
        match asked.cmp(&self.transcript.position()) {
            Ordering::Less => Err(self.replayed(asked)),
            Ordering::Equal => Ok(self.transcript.open().ok_or(Deviation::OutOfTurn)?),
            Ordering::Greater => Err(self.behind()),
        }
    }

    /// Likewise, for a step to sign something in. A site that has restarted must first have caught up
    /// with itself.
    pub(super) fn latest_step(&self, asked: u32) -> Result<(Step, Request, Round)> {
        ensure!(asked >= self.memory.reached().0, self.replayed(asked));
        self.open_step(asked)
    }

    /// Checks how the open step has ended, and takes it.
    pub(super) fn follow(&mut self, record: &Record) -> Result<()> {
        let (_, request, _) = self.open_step(record.step)?;
        let (proven, signers) = (self.transcript.check(record)?, record.evidence.signers());
        if let Some(lineage) = signers[self.place] {
            ensure!(lineage == self.memory.lineage(), Error::StateLost);
            ensure!(proven.sum().is_none() || self.memory.has_tagged(record.step), self.behind());
        }
        let lineages = entries(&signers).map(|(site, &lineage)| (site, lineage, None));
        self.memory.pin(&self.agreement, record.step, lineages)?;
        if record.step == self.agreement.last_step() {
            // A site that has missed this step still tries the final model on its own rows.
            self.admit(&request)?;
        }
        let own_sum = proven.sum().filter(|_| signers[self.place].is_some());
        let gauge = own_sum.and_then(|(sum, sites)| self.site.gauge(record.step, sum, sites));
        gauge.into_iter().for_each(|gauge| self.memory.readings_mut().add(gauge));
        self.transcript.take(proven)?;
        self.memory.reach(record.step, &self.transcript)
    }

    /// For a coordinator that is further on than it has shown this site.
    pub(super) fn behind(&self) -> Error {
        match self.memory.account() {
            Some(_) => Error::Behind(self.transcript.position()),
            None => Error::StateLost,
        }
    }

    fn replayed(&self, asked: u32) -> Error {
        let answered = self.transcript.position().max(self.memory.reached().0);
        Replayed { asked, answered }.into()
    }
}
