//! One connection to the coordinator. Whatever is sent is first in the account and the audit log.

use std::sync::Arc;

use tacita_crypto::channel::Channel;
use tacita_data::ensure;
use tacita_data::escape::quoted;
use tacita_federation::aggregation::messages::{self, Advert, ToCoordinator, ToSite};
use tacita_federation::aggregation::site::{Advertised, Agreed, Endorsed, Masked, Sharing};
use tacita_federation::aggregation::{
    Claim, Deviation, Masks, Record, Tagger, Waiver, entries, present,
};
use tacita_federation::{Digest, Words};

use super::{Error, Event, Participant, Result};

/// How far the sum under way has come.
enum Stage {
    Advertised(Box<Advertised>),
    Sharing(Box<Sharing>),
    Masked(Masked),
    Endorsed(Endorsed),
    Summed(Tagger),
}

pub(super) struct Session<'a> {
    pub participant: &'a mut Participant,
    pub channel: &'a mut Channel,
    pub watch: &'a mut dyn FnMut(Event),
}

impl Session<'_> {
    pub fn run(mut self) -> Result<()> {
        let agreement = self.participant.agreement.clone();
        let differences = messages::compare_jobs(self.channel, agreement.job())?;
        ensure!(differences.is_empty(), Error::DifferentJob(differences));
        (self.watch)(Event::Connected);
        self.channel.send(&self.participant.transcript.position());
        let (mut stage, mut claim) = (None, None);
        loop {
            stage = match self.channel.receive(messages::LONGEST)? {
                ToSite::Request { step, digest } => self.begin(step, digest)?,
                ToSite::Claim { step } => {
                    let (open, ..) = self.participant.open_step(step)?;
                    claim = Some(Arc::new(Claim::receive(self.channel, &open)?));
                    stage
                }
                ToSite::GiveUp { step } => self.waive(step).map(|()| None)?,
                ToSite::Settled { step, evidence } => {
                    self.participant.follow(&Record { step, claim: claim.take(), evidence })?;
                    None
                }
                ToSite::Finished { product } => return self.finish(product),
                message => {
                    self.advance(stage.ok_or(Deviation::OutOfTurn)?, message, claim.as_deref())?
                }
            };
        }
    }

    fn waive(&mut self, place: u32) -> Result<()> {
        let (step, _, round) = self.participant.latest_step(place)?;
        ensure!(step.may_be_given_up(), Deviation::Indispensable.into());
        let Participant { identity, memory, .. } = self.participant;
        memory.save_standing().map_err(Error::Save)?;
        let waiver = ToCoordinator::Waiver(Waiver::new(&round, identity, memory.lineage()));
        self.send(place, "consent to go on without the sum", &waiver)
    }

    fn begin(&mut self, place: u32, digest: Digest) -> Result<Option<Stage>> {
        let (step, request, round) = &self.participant.latest_step(place)?;
        ensure!(digest == request.digest(), Deviation::OtherRequest.into());
        self.participant.admit(request)?;
        if self.participant.memory.has_endorsed(place) {
            self.send(place, "a refusal to repeat the sum", &ToCoordinator::Abstention)?;
            return Ok(None);
        }
        (self.watch)(Event::Asked(step));
        self.participant.work_out(request)?;
        let Participant { identity, memory, .. } = &self.participant;
        let advertised =
            Advertised::new(round.clone(), identity, memory.lineage(), memory.term().commitment);
        let advert = ToCoordinator::Advert(advertised.advert());
        self.send(place, "fresh public keys, and a commitment to its numbers", &advert)?;
        Ok(Some(Stage::Advertised(Box::new(advertised))))
    }

    fn advance(
        &mut self,
        stage: Stage,
        message: ToSite,
        claim: Option<&Claim>,
    ) -> Result<Option<Stage>> {
        let place = self.participant.transcript.position();
        Ok(match (stage, message) {
            (Stage::Advertised(state), ToSite::Adverts(adverts)) => match self
                .agree(place, *state, &adverts)?
            {
                Agreed::Masks(masks, tagger) => {
                    self.upload(place, masks)?;
                    Some(Stage::Summed(tagger))
                }
                Agreed::Sharing(state, shares) => {
                    let what = format!("sealed key shares for {}", self.names(&present(&shares)));
                    self.send(place, &what, &ToCoordinator::Shares(shares))?;
                    Some(Stage::Sharing(state))
                }
            },
            (Stage::Sharing(state), ToSite::Shares(shares)) => {
                let (masks, state) = state.open(&shares)?;
                self.upload(place, masks)?;
                Some(Stage::Masked(state))
            }
            (Stage::Masked(state), ToSite::Survivors(survivors)) => {
                let what = format!("consent to open the sum over {}", self.names(&survivors));
                let (state, signature) = state.endorse(survivors, &self.participant.identity)?;
                self.participant.memory.save_endorsement(place).map_err(Error::Save)?;
                self.send(place, &what, &ToCoordinator::Endorsement(signature))?;
                Some(Stage::Endorsed(state))
            }
            (Stage::Endorsed(state), ToSite::Endorsements(signatures)) => {
                let (shares, tagger) = state.reveal(&signatures)?;
                self.send(
                    place,
                    "the key shares that open the sum",
                    &ToCoordinator::Revealed(shares),
                )?;
                Some(Stage::Summed(tagger))
            }
            (Stage::Summed(tagger), ToSite::Challenge) => {
                let claim = claim.ok_or(Deviation::OutOfTurn)?;
                let Participant { identity, memory, .. } = self.participant;
                memory.save_claim(place, claim.digest())?;
                let tag = tagger.tag(&memory.term().words, claim, identity, memory.lineage());
                self.send(place, "a masked tag, to verify the sum", &ToCoordinator::Tag(tag))?;
                None
            }
            _ => return Err(Deviation::OutOfTurn.into()),
        })
    }

    fn agree(&mut self, place: u32, state: Advertised, all: &[Option<Advert>]) -> Result<Agreed> {
        let agreed = state.agree(all)?;
        let signed = |(site, Advert { keys, .. }): (usize, &Advert)| {
            (site, keys.lineage, Some(keys.commitment))
        };
        let Participant { agreement, memory, .. } = self.participant;
        memory.pin(agreement, place, entries(all).map(signed)).map(|()| agreed)
    }

    fn upload(&mut self, place: u32, masks: Masks) -> Result<()> {
        let purpose = self.participant.agreement.steps()[place as usize].purpose;
        let words = self.participant.memory.term().words.len();
        let what = format!("{words} masked numbers, for the sum of {purpose}");
        self.announce(place, &what)?;
        self.channel.send(&ToCoordinator::Vector);
        match &self.participant.memory.term().words {
            Words::U32(term) => masks.send(term, self.channel),
            Words::U64(term) => masks.send(term, self.channel),
        }
        Ok(())
    }

    fn finish(self, product: Digest) -> Result<()> {
        let transcript = &self.participant.transcript;
        ensure!(transcript.open().is_none(), self.participant.behind());
        let is_ours = product == transcript.outcome()?.product.digest();
        ensure!(is_ours, Deviation::OtherProduct.into());
        self.participant.memory.save_finished().map_err(Error::Save)?;
        self.channel.send(&ToCoordinator::Goodbye);
        self.channel.flush();
        Ok(())
    }

    fn send(&mut self, place: u32, what: &str, message: &ToCoordinator) -> Result<()> {
        self.announce(place, what).map(|()| self.channel.send(message))
    }

    fn announce(&mut self, place: u32, what: &str) -> Result<()> {
        let step = &self.participant.agreement.steps()[place as usize];
        self.participant.memory.audit.sent(place, step, what).map_err(Error::Save)?;
        (self.watch)(Event::Sending { step, what });
        self.participant.check_cancelled()
    }

    fn names(&self, cohort: &[bool]) -> String {
        let names = self.participant.agreement.names_of(cohort);
        names.into_iter().map(quoted).collect::<Vec<_>>().join(", ")
    }
}
