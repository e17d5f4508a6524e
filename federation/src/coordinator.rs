//! The asking end of any job: a state machine that makes requests and absorbs their sums.
//!
//! In a federated job every party runs one, within its [`Transcript`](crate::aggregation::Transcript).

use serde::{Deserialize, Serialize};
use tacita_plan::card::Version;

use crate::algorithm::{Leader, Sum};
use crate::sum::to_bytes;
use crate::{Digest, Error, Outcome, Report, Request, Result, Schedule, Site, Step, Words};

/// Takes an algorithm's [`Leader`] through the schedule, and counts the privacy spent.
pub struct Coordinator {
    schedule: Schedule,
    leader: Box<dyn Leader>,
    progress: Progress,
    request: Option<Request>,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    job: Digest,
    step: usize,
    rho_spent: f64,
    report: Report,
}

impl Coordinator {
    /// Starts, or continues from what [`Self::save`] gave, with the very request that was open then.
    pub fn new(schedule: &Schedule, saved: Option<&[u8]>) -> Result<Self> {
        let job = schedule.job().identity();
        let saved = saved.map(postcard::take_from_bytes::<Progress>).transpose();
        let (progress, leader) = saved.map_err(|_| Error::damaged())?.unzip();
        let progress = progress.unwrap_or(Progress { job, ..Progress::default() });
        ensure!(progress.job == job, Error::other_job());
        let leader = schedule.algorithm.clone().leader(leader)?;
        let mut coordinator = Self { schedule: schedule.clone(), leader, progress, request: None };
        coordinator.find_request().map(|()| coordinator)
    }

    /// All that it takes to continue.
    pub fn save(&self) -> Vec<u8> {
        let mut bytes = to_bytes(&self.progress);
        self.leader.save(&mut bytes);
        bytes
    }

    /// The job that it coordinates.
    pub fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    /// The open request, or `None` when the job is done.
    pub fn request(&self) -> Option<Request> {
        self.request.clone()
    }

    /// The step of the open request, with the length that its terms must have.
    pub fn step(&self) -> Option<Step> {
        let step = self.schedule.steps().get(self.progress.step)?.clone();
        Some(Step { words: self.leader.words(self.progress.step).unwrap_or(step.words), ..step })
    }

    /// Takes the sum of the answers of `sites` sites to the open request.
    ///
    /// # Panics
    /// If the job is done.
    pub fn absorb(&mut self, words: &Words, sites: usize) -> Result<()> {
        let (open, step) = (self.step().expect("a request is open"), self.progress.step);
        let fits = (words.width(), words.len()) == (open.width, open.words);
        ensure!(fits, Error::ImplausibleSum(open.purpose));
        let is_whole = sites >= self.schedule.sites();
        ensure!(is_whole || open.may_miss_sites, Error::MissingSites(open.purpose));
        let noise = self.schedule.deviation(step, sites);
        if let Some(round) = open.round {
            self.progress.report.round(round).sites = sites;
        }
        self.progress.report.count_sum(&open);
        if !is_whole {
            self.progress.report.shortfall(&open).partial += 1;
        }
        self.leader.absorb(Sum { step, words, sites, noise }, &mut self.progress.report)?;
        self.advance()
    }

    /// Goes on without the open request's sum: a round that must not be summed over a second
    /// cohort, or a dispensable step that a site is missing for.
    ///
    /// # Panics
    /// If the job is done.
    pub fn abandon(&mut self) -> Result<()> {
        let step = &self.schedule.steps()[self.progress.step];
        ensure!(step.may_be_given_up(), Error::MissingSites(step.purpose));
        self.progress.report.shortfall(step).given_up += 1;
        if let Some(round) = step.round {
            self.progress.report.round(round).rolled_back = Some("it was interrupted".into());
        }
        self.advance()
    }

    /// What the sums have shown so far.
    pub fn report(&self) -> &Report {
        &self.progress.report
    }

    /// What the job has given, once it is done.
    pub fn outcome(&self) -> Result<Outcome> {
        Ok(Outcome { product: self.leader.product()?, report: self.report().clone(), joint: None })
    }

    fn advance(&mut self) -> Result<()> {
        if let Some(noise) = self.schedule.noise(self.progress.step) {
            self.progress.rho_spent += noise.rho();
            self.progress.report.epsilon_spent = self.schedule.epsilon_for(self.progress.rho_spent);
        }
        self.progress.step += 1;
        self.find_request()
    }

    fn find_request(&mut self) -> Result<()> {
        self.request = None;
        while self.request.is_none() && self.progress.step < self.schedule.steps().len() {
            self.request = self.leader.ask(self.progress.step)?;
            self.progress.step += usize::from(self.request.is_none());
        }
        Ok(())
    }
}

/// The sum of the answers of sites in this process, which keep nothing on disk.
///
/// # Panics
/// If there are no sites.
pub fn plain_sum(sites: &mut [Site], request: &Request) -> Result<Words> {
    let mut terms = sites.iter_mut().map(|site| site.answer(request, |_| Ok(())));
    let mut sum = terms.next().expect("a site")?;
    terms.try_for_each(|term| term.map(|term| sum.add(&term))).map(|()| sum)
}

/// Runs a whole job in this process with [plain sums](plain_sum), calling `watch` after each.
pub fn train(
    schedule: &Schedule,
    sites: &mut [Site],
    mut watch: impl FnMut(&Report),
) -> Result<Outcome> {
    let mut coordinator = Coordinator::new(schedule, None)?;
    while let Some(request) = coordinator.request() {
        coordinator.absorb(&plain_sum(sites, &request)?, sites.len())?;
        watch(coordinator.report());
    }
    let outcome = coordinator.outcome()?;
    Ok(Outcome { product: outcome.product.with_version(Version::fresh()), ..outcome })
}
