//! One sum, tried afresh with new keys until enough sites see it through, or agree to give it up.

use std::sync::Arc;

use tacita_federation::aggregation::coordinator::Relayed;
use tacita_federation::aggregation::messages::{Advert, ToCoordinator, ToSite};
use tacita_federation::aggregation::{
    Attempt, Claim, Deviation, Evidence, PerSite, Record, Round, Total, Word, present,
};
use tacita_federation::{Request, Step, Width, Words};

use super::session::Order;
use super::sites::{Sites, Wait, count};
use super::{Error, Event, Result};

/// Why an attempt ended early.
enum Setback {
    TooFewSites,
    /// An attempt may have been opened over other sites, or the job can do without this sum and a
    /// site is gone.
    Abandon,
    Error(Error),
}

pub(super) struct Summing<'a> {
    pub sites: &'a mut Sites,
    pub request: &'a Request,
    pub step: &'a Step,
    pub round: Round,
    pub watch: &'a mut dyn FnMut(Event),
}

impl Summing<'_> {
    pub fn complete(mut self) -> Result<Record> {
        match self.step.width {
            Width::U32 => self.persevere(Words::U32),
            Width::U64 => self.persevere(Words::U64),
        }
    }

    fn persevere<W: Word>(&mut self, words: fn(Vec<W>) -> Words) -> Result<Record> {
        loop {
            let attempt = self.adverts().and_then(|adverts| match self.round.allows_dropouts() {
                false => self.sum_of_all(adverts),
                true => self.sum_of_survivors(adverts),
            });
            match attempt.and_then(|(sum, attempt)| self.prove(words(sum), &attempt)) {
                Ok(record) => return Ok(record),
                Err(Setback::TooFewSites) => {}
                Err(Setback::Abandon) => return self.give_up(),
                Err(Setback::Error(error)) => return Err(error),
            }
        }
    }

    /// Sends the request. A site answers with its keys once it has worked out its term.
    fn adverts(&mut self) -> Result<PerSite<Advert>, Setback> {
        let (step, digest, round) = (self.request.step, self.request.digest(), self.round.clone());
        let order = |_| Order::new(ToSite::Request { step, digest });
        let answers = self.gather(None, order, |site, answer| match answer {
            ToCoordinator::Advert(advert) => advert.check(&round, site).map(|()| Some(advert)),
            ToCoordinator::Abstention if round.allows_dropouts() => Ok(None),
            _ => Err(Deviation::OutOfTurn),
        })?;
        if count(&present(&answers)) < round.needed() {
            return Err(Setback::Abandon);
        }
        let advert = |answer: Option<Option<Advert>>| answer.map(|it| it.ok_or(Setback::Abandon));
        answers.into_iter().map(|answer| advert(answer).transpose()).collect()
    }

    fn sum_of_all<W: Word>(
        &mut self,
        adverts: PerSite<Advert>,
    ) -> Result<(Vec<W>, Attempt), Setback> {
        let (total, cohort) = (Arc::new(Total::new(self.step.words)), present(&adverts));
        let order = |_| upload(ToSite::Adverts(adverts.clone()), &total);
        self.gather(Some(&cohort), order, |_, _| Ok(()))?;
        Ok((total.take(), Relayed::new(self.round.clone(), adverts).close()))
    }

    fn sum_of_survivors<W: Word>(
        &mut self,
        adverts: PerSite<Advert>,
    ) -> Result<(Vec<W>, Attempt), Setback> {
        let relayed = Relayed::new(self.round.clone(), adverts.clone());
        let order = |_| Order::new(ToSite::Adverts(adverts.clone()));
        let shares = self.gather(Some(&present(&adverts)), order, |site, answer| match answer {
            ToCoordinator::Shares(shares) => relayed.check(site, &shares).map(|()| shares),
            _ => Err(Deviation::OutOfTurn),
        })?;

        // A site may vanish halfway through its vector, so each is kept apart until it is whole.
        let (routed, mut addressed) = relayed.route(&shares);
        let vectors: Vec<_> =
            shares.iter().map(|_| Arc::new(Total::new(self.step.words))).collect();
        let order = |site: usize| {
            upload(ToSite::Shares(addressed[site].take().unwrap_or_default()), &vectors[site])
        };
        let whole =
            self.gather(Some(&present(&shares)), order, |site, _| Ok(vectors[site].take()))?;
        let (survivors, total) = (present(&whole), Total::new(self.step.words));
        whole.into_iter().flatten().for_each(|vector| total.add(&vector));

        let closed = routed.close(survivors.clone());
        let order = |_| Order::new(ToSite::Survivors(survivors.clone()));
        let signatures = self.gather_all(&survivors, order, |site, answer| match answer {
            ToCoordinator::Endorsement(it) => closed.check_endorsement(site, &it).map(|()| it),
            _ => Err(Deviation::OutOfTurn),
        })?;

        let order = |_| Order::new(ToSite::Endorsements(signatures.clone()));
        let revealed = self.gather_all(&survivors, order, |_, answer| match answer {
            ToCoordinator::Revealed(shares) => closed.check_revealed(&shares).map(|()| shares),
            _ => Err(Deviation::OutOfTurn),
        })?;
        let attempt = closed.attempt();
        let masks = closed.unmask(&revealed).map_err(|deviation| {
            (self.watch)(Event::Refused(&format!("a sum did not open: {deviation}")));
            Setback::Abandon
        })?;
        let mut sum = total.take();
        masks.apply(&mut sum);
        Ok((sum, attempt))
    }

    /// Shows the sum to the sites that are in it, for their tags.
    fn prove(&mut self, sum: Words, attempt: &Attempt) -> Result<Record, Setback> {
        let claim = Arc::new(Claim::new(sum));
        let order = |_| Order { claim: Some(claim.clone()), ..Order::new(ToSite::Challenge) };
        let tags = self.gather_all(attempt.survivors(), order, |site, answer| match answer {
            ToCoordinator::Tag(tag) => attempt.check(&claim, site, &tag).map(|()| tag),
            _ => Err(Deviation::OutOfTurn),
        })?;
        let proof = attempt.proof(tags);
        if proof.adds_up(self.step.width) {
            let (step, evidence) = (self.request.step, Evidence::Summed(proof));
            return Ok(Record { step, claim: Some(claim), evidence });
        }
        (self.watch)(Event::Refused("a site's tag does not fit the term that it sent"));
        let error = tacita_federation::Error::ImplausibleSum(self.step.purpose);
        Err(if self.step.may_be_given_up() {
            Setback::Abandon
        } else {
            Setback::Error(error.into())
        })
    }

    fn give_up(&mut self) -> Result<Record> {
        let (step, needed) = (self.request.step, self.sites.agreement.roster().threshold());
        let waivers = self.sites.gather(
            self.step,
            Wait::ForAnybody { needed },
            |_| Order::new(ToSite::GiveUp { step }),
            |site, answer| match answer {
                ToCoordinator::Waiver(waiver) => waiver.check(&self.round, site).map(|()| waiver),
                _ => Err(Deviation::OutOfTurn),
            },
            self.watch,
        )?;
        Ok(Record { step, claim: None, evidence: Evidence::GivenUp(waivers) })
    }

    /// An answer from each of the `survivors`, without whose tags their sum cannot be proven.
    fn gather_all<T>(
        &mut self,
        survivors: &[bool],
        order: impl FnMut(usize) -> Order,
        accept: impl FnMut(usize, ToCoordinator) -> Result<T, Deviation>,
    ) -> Result<PerSite<T>, Setback> {
        let answers = self.gather(Some(survivors), order, accept)?;
        (present(&answers) == survivors).then_some(answers).ok_or(Setback::Abandon)
    }

    /// Enough answers from `cohort`, or without one from whoever turns up.
    fn gather<T>(
        &mut self,
        cohort: Option<&[bool]>,
        order: impl FnMut(usize) -> Order,
        accept: impl FnMut(usize, ToCoordinator) -> Result<T, Deviation>,
    ) -> Result<PerSite<T>, Setback> {
        let needed = match cohort {
            None if self.step.dispensable => self.sites.agreement.roster().threshold(),
            _ => self.round.needed(),
        };
        let wait = match cohort {
            Some(cohort) => Wait::ForCohort { cohort, needed },
            None => Wait::ForAnybody { needed },
        };
        let answers = self
            .sites
            .gather(self.step, wait, order, accept, self.watch)
            .map_err(Setback::Error)?;
        (count(&present(&answers)) >= needed).then_some(answers).ok_or(Setback::TooFewSites)
    }
}

fn upload<W: Word>(message: ToSite, total: &Arc<Total<W>>) -> Order {
    let total = total.clone();
    Order { sink: Some(Box::new(move |channel| total.add_from(channel))), ..Order::new(message) }
}
