//! A site's end of any job. It keeps to the schedule whatever the coordinator asks.

use std::io;

use rand::SeedableRng;
use serde::{Deserialize, Serialize};
use tacita_crypto::primitives::random_bytes;
use zeroize::{Zeroize, ZeroizeOnDrop};

use crate::algorithm::{Gauge, Member, Sum};
use crate::{
    Digest, Error, Fingerprint, Input, Outcome, Request, Result, Schedule, SecretRng, Words,
};

/// What a site must remember across restarts. It holds a secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Account {
    job: Digest,
    rows: Digest,
    last: Option<Answered>,
    rho_spent: f64,
    /// What [`Member::save`] gave.
    member: Vec<u8>,
}

#[derive(Clone, Serialize, Deserialize, Zeroize, ZeroizeOnDrop)]
struct Answered {
    step: u32,
    request: Digest,
    /// Of this step's noise, which a second answer must not draw anew: it would average out.
    seed: [u8; 32],
}

impl Account {
    /// The privacy spent, in units that add up across jobs; see [`crate::privacy::epsilon_for`].
    pub fn rho_spent(&self) -> f64 {
        self.rho_spent
    }
}

/// Stands between the coordinator and an algorithm's [`Member`]: it admits each request once and in
/// order, debits its cost, and adds the noise.
pub struct Site {
    schedule: Schedule,
    member: Box<dyn Member>,
    columns: Vec<Fingerprint>,
    account: Account,
    outcome: Outcome,
}

impl Site {
    /// Starts, or with a `saved` account resumes.
    pub fn new(schedule: &Schedule, input: Input, saved: Option<Account>) -> Result<Self> {
        let (job, (rows, columns)) = (schedule.job().identity(), input.identify(schedule.job())?);
        let account = saved.unwrap_or(Account { job, rows, ..Account::default() });
        ensure!(account.job == job, Error::other_job());
        let changed = "the training or test rows have changed since the job began, and repeating a \
                       sum would reveal the change";
        ensure!(account.rows == rows, Error::State(changed.into()));
        let saved = account.last.is_some().then_some(&account.member[..]);
        let member = schedule.algorithm.clone().member(input, saved)?;
        let mut outcome = Outcome::default();
        outcome.report.epsilon_spent = schedule.epsilon_for(account.rho_spent);
        Ok(Self { schedule: schedule.clone(), member, columns, account, outcome })
    }

    /// Binds the site to `request` and debits its cost. Steps may be left out but never taken out of
    /// order, and only the latest may be repeated, unchanged. `save` must store the account durably.
    pub fn admit(
        &mut self,
        request: &Request,
        save: impl FnOnce(&Account) -> io::Result<()>,
    ) -> Result<()> {
        let (asked, digest) = (request.step, request.digest());
        let step = self.schedule.steps().get(asked as usize).ok_or(Error::UnknownStep(asked))?;
        let bytes = request.bulk.bytes().len() + request.detail.len();
        ensure!(bytes <= step.max_request_bytes, Error::MalformedRequest);
        match self.account.last.as_ref().map(|last| (last.step, last.request)) {
            Some(last) if last == (asked, digest) => return Ok(()),
            Some((step, _)) if step == asked => return Err(Error::ChangedRequest(step)),
            Some((answered, _)) if answered > asked => {
                return Err(Error::Replayed { asked, answered });
            }
            _ => self.member.admit(request)?,
        }
        let last = Some(Answered { step: asked, request: digest, seed: random_bytes() });
        let cost = self.schedule.noise(asked as usize).map_or(0.0, |noise| noise.rho());
        let rho_spent = self.account.rho_spent + cost;
        self.keep(Account { last, rho_spent, member: self.member.save(), ..self.account }, save)
    }

    /// This site's term, noise included. None exists until the request has been [admitted](Self::admit).
    /// A caller that may be asked again must keep it, since a trainer need not give the same twice.
    pub fn answer(
        &mut self,
        request: &Request,
        mut save: impl FnMut(&Account) -> io::Result<()>,
    ) -> Result<Words> {
        self.admit(request, &mut save)?;
        let last = self.account.last.as_ref().expect("the request is the latest");
        let mut secret = SecretRng::from_seed(last.seed);
        let mut term = self.member.answer(request, &mut secret, &mut self.outcome)?;
        let member = self.member.save();
        if member != self.account.member {
            self.keep(Account { member, ..self.account.clone() }, save)?;
        }
        if let Some(noise) = self.schedule.noise(request.step as usize) {
            noise.add_to(&mut term, &mut secret);
        }
        Ok(term)
    }

    /// Sets the proven sum of `step`, over so many `sites`, beside this site's term, if it has one.
    pub fn gauge(&self, step: u32, words: &Words, sites: usize) -> Option<Gauge> {
        self.account.last.as_ref().filter(|last| last.step == step)?;
        let (step, noise) = (step as usize, self.schedule.deviation(step as usize, sites));
        self.member.gauge(Sum { step, words, sites, noise })
    }

    /// The columns that this site's terms are made from; none if its own trainer makes them.
    pub fn columns(&self) -> &[Fingerprint] {
        &self.columns
    }

    /// What it last saved.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// The privacy spent; and once the last step has been answered, the job's product and this
    /// site's own test of it, without noise.
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    fn keep(&mut self, new: Account, save: impl FnOnce(&Account) -> io::Result<()>) -> Result<()> {
        save(&new).map_err(Error::Save)?;
        self.outcome.report.epsilon_spent = self.schedule.epsilon_for(new.rho_spent);
        self.account = new;
        Ok(())
    }
}
