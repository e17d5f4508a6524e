//! A job as far as it is proven. Every party keeps its own, and takes each step itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tacita_crypto::domain;
use tacita_plan::card::Version;

use super::{Agreement, Claim, Cohort, Deviation, Evidence, Record, Round, Waiver};
use crate::sum::to_bytes;
use crate::{Coordinator, Digest, Error, Outcome, Product, Request, Result, Step, Words};

/// Parties save their transcripts after this many steps, or bytes of sums. For the steps between, only
/// the coordinator keeps records, from which any party that restarts catches up.
const MOST_UNSAVED_STEPS: u32 = 16;
const MOST_UNSAVED_BYTES: usize = 64 << 20;

/// An algorithm's [`Leader`](crate::algorithm::Leader), which is given nothing but proven sums.
pub struct Transcript {
    agreement: Agreement,
    coordinator: Coordinator,
    course: Course,
}

#[derive(Default, Serialize, Deserialize)]
struct Course {
    /// A hash of the job, and of how each step has ended.
    history: Digest,
    /// The history before the last step. It holds secrets of the sites, so that a version which is
    /// made of it says nothing of the model.
    origin: Digest,
    /// The step that was open when the transcript was last to be saved.
    milestone: u32,
    unsaved_steps: u32,
    unsaved_bytes: usize,
    /// A milestone that every site is known to have saved.
    floor: u32,
}

/// A record that has passed [`Transcript::check`].
pub struct Proven {
    step: u32,
    /// With the number of sites in it; `None` if it was given up.
    sum: Option<(Arc<Claim>, usize)>,
    history: Digest,
}

impl Proven {
    /// The sum and the number of sites in it, unless it was given up.
    pub fn sum(&self) -> Option<(&Words, usize)> {
        self.sum.as_ref().map(|(claim, sites)| (claim.words(), *sites))
    }
}

impl Transcript {
    /// Starts from the job alone, or continues from what [`Self::save`] gave.
    pub fn new(agreement: &Agreement, saved: Option<&[u8]>) -> Result<Self> {
        let saved = saved.map(postcard::take_from_bytes::<Course>).transpose();
        let (course, coordinator) = saved.map_err(|_| Error::damaged())?.unzip();
        let job = agreement.roster().job();
        Ok(Self {
            agreement: agreement.clone(),
            coordinator: Coordinator::new(agreement, coordinator)?,
            course: course.unwrap_or(Course { history: job, origin: job, ..Course::default() }),
        })
    }

    /// What to store, one part after the other, whenever [a milestone](Self::is_at_milestone) is reached.
    pub fn save(&self) -> [Vec<u8>; 2] {
        [to_bytes(&self.course), self.coordinator.save()]
    }

    /// What follows from the sums so far.
    pub fn coordinator(&self) -> &Coordinator {
        &self.coordinator
    }

    /// The open step's place in the schedule, or the schedule's length once the job is done.
    pub fn position(&self) -> u32 {
        self.coordinator.request().map_or(self.agreement.steps().len() as u32, |open| open.step)
    }

    /// Equal at two parties only if they have taken the same sums.
    pub fn history(&self) -> Digest {
        self.course.history
    }

    /// The open step, its request, and its sum, which is bound to the whole history. `None` once the
    /// job is done.
    pub fn open(&self) -> Option<(Step, Request, Round)> {
        let (step, request) = (self.coordinator.step()?, self.coordinator.request()?);
        let cohort = if step.may_miss_sites { Cohort::Quorum } else { Cohort::Everybody };
        let asked = domain::SUM_HISTORY.hash(&[&self.course.history, &request.digest()]);
        let round = Round::new(self.agreement.shared_roster(), request.step.into(), asked, cohort);
        Some((step, request, round))
    }

    /// Passes a record that settles the open step.
    pub fn check(&self, record: &Record) -> Result<Proven, Deviation> {
        let (step, request, round) = self.open().ok_or(Deviation::OutOfTurn)?;
        ensure!(record.step == request.step, Deviation::OutOfTurn);
        let (sum, ending) = match &record.evidence {
            Evidence::Summed(proof) => {
                let claim = record.claim.clone().ok_or(Deviation::OutOfTurn)?;
                proof.check(&round, &claim)?;
                let ending = to_bytes(&(claim.digest(), record.evidence.signers()));
                (Some((claim, proof.tags.iter().flatten().count())), ending)
            }
            Evidence::GivenUp(waivers) => {
                ensure!(step.may_be_given_up(), Deviation::Indispensable);
                Waiver::check_all(waivers, &round)?;
                (None, Vec::new())
            }
        };
        let history = domain::SUM_HISTORY.hash(&[&round.binding, &[], &ending]);
        Ok(Proven { step: record.step, sum, history })
    }

    /// Takes the step.
    ///
    /// # Panics
    /// If another has been taken since it was checked.
    pub fn take(&mut self, proven: Proven) -> Result<()> {
        assert_eq!(proven.step, self.position(), "the step is open");
        match proven.sum() {
            Some((words, sites)) => {
                self.coordinator.absorb(words, sites)?;
                self.course.unsaved_bytes += words.len() * words.width().bytes();
                if sites == self.agreement.sites() {
                    self.course.floor = self.course.milestone;
                }
            }
            None => self.coordinator.abandon()?,
        }
        let (position, last_step, course) =
            (self.position(), self.agreement.last_step(), &mut self.course);
        course.history = proven.history;
        course.unsaved_steps += 1;
        if proven.step < last_step {
            course.origin = proven.history;
        }
        if course.unsaved_steps >= MOST_UNSAVED_STEPS
            || course.unsaved_bytes >= MOST_UNSAVED_BYTES
            || position >= last_step
        {
            (course.milestone, course.unsaved_steps, course.unsaved_bytes) = (position, 0, 0);
        }
        Ok(())
    }

    /// Whether every party must now [save](Self::save) its transcript, before it sends anything more.
    pub fn is_at_milestone(&self) -> bool {
        self.course.unsaved_steps == 0
    }

    /// No party needs the record of a step before this one again.
    pub fn floor(&self) -> u32 {
        self.course.floor
    }

    /// What the job has given, once it is done. It is the same at every party.
    pub fn outcome(&self) -> Result<Outcome> {
        let outcome = self.coordinator.outcome()?;
        Ok(Outcome { product: self.stamp(outcome.product), ..outcome })
    }

    /// Gives the product of the last step the version that it has at every party.
    pub fn stamp(&self, product: Product) -> Product {
        let hash = domain::JOB_VERSION.hash(&[&self.course.origin]);
        product.with_version(Version(hash.as_chunks().0[0]))
    }
}
