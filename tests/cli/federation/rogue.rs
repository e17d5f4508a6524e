//! A coordinator that sends real sites whatever a test tells it to, over QUIC.

use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};

use tacita_crypto::channel::Channel;
use tacita_federation::aggregation::coordinator::{Relayed, Routed};
use tacita_federation::aggregation::messages::{self, Advert, ToCoordinator, ToSite};
use tacita_federation::aggregation::{
    Attempt, Claim, Deviation, Evidence, PerSite, Record, Round, Total, Transcript, Word, present,
};
use tacita_federation::{Request, Step, Width, Words};
use tacita_transport::{Listener, Service};

use super::*;

/// Picks one kind of answer.
macro_rules! answer {
    ($kind:ident) => {
        |answer| if let ToCoordinator::$kind(it) = answer { Some(it) } else { None }
    };
}

pub fn ask(request: &Request) -> ToSite {
    ToSite::Request { step: request.step, digest: request.digest() }
}

struct Victim {
    channel: Channel,
    cancel: Arc<AtomicBool>,
    thread: Ending,
}

/// What a site brings, each time that it starts.
type Inputs = Box<dyn Fn(&Consortium, usize) -> Input>;
type Ending = JoinHandle<Option<site::Error>>;

pub fn spawn(site: Participant) -> Ending {
    thread::spawn(|| site.run(|_| ()).err())
}

pub struct Rogue {
    pub consortium: Consortium,
    pub agreement: Agreement,
    /// What an honest coordinator would know.
    pub transcript: Transcript,
    pub records: Vec<Record>,
    /// The sites that it sums over.
    pub cohort: Vec<usize>,
    inputs: Inputs,
    listener: Listener,
    victims: PerSite<Victim>,
}

impl Rogue {
    pub fn new(consortium: Consortium, inputs: Inputs) -> Self {
        let agreement = consortium.agreement();
        let (address, roster) = (ANY_PORT.parse().unwrap(), agreement.roster().sites().to_vec());
        let listener =
            Listener::bind(address, &identity("hub"), roster, Service::Federation).unwrap();
        let (transcript, records) = (Transcript::new(&agreement, None).unwrap(), Vec::new());
        let (cohort, victims) = ((0..SITES.len()).collect(), SITES.map(|_| None).into());
        let mut rogue =
            Self { consortium, agreement, transcript, records, cohort, inputs, listener, victims };
        (0..SITES.len()).for_each(|site| rogue.restart(site));
        rogue
    }

    /// Plays fair with sites that hold rows, until a step `is_next`.
    pub fn fair_until(sections: &[&str], is_next: impl Fn(&Step) -> bool) -> Self {
        let rows = Box::new(|consortium: &Consortium, site: usize| consortium.rows(SITES[site]));
        let mut rogue = Self::new(Consortium::new(sections), rows);
        while rogue.transcript.open().is_some_and(|(step, ..)| !is_next(&step)) {
            rogue.play_fair();
        }
        rogue
    }

    /// Restarts `site`, and shows it the records that it lacks.
    pub fn restart(&mut self, site: usize) {
        let position = self.reconnect(site);
        for record in self.records.clone().iter().filter(|record| record.step >= position) {
            self.show(site, record);
        }
    }

    /// Restarts `site`, and gives its position.
    pub fn reconnect(&mut self, site: usize) -> u32 {
        self.stop(site);
        let (cancel, input) = (Arc::default(), (self.inputs)(&self.consortium, site));
        let hub = self.listener.address();
        let thread = spawn(self.consortium.open_with(input, SITES[site], hub, &cancel));
        let (_, stream) = std::iter::from_fn(|| self.listener.accept()).flatten().next().unwrap();
        let mut channel = Channel::new(Box::new(stream));
        assert!(messages::compare_jobs(&mut channel, self.agreement.job()).unwrap().is_empty());
        let position = channel.receive(messages::LONGEST).unwrap();
        self.victims[site] = Some(Victim { channel, cancel, thread });
        position
    }

    pub fn stop(&mut self, site: usize) {
        if let Some(victim) = self.victims[site].take() {
            victim.cancel.store(true, Ordering::Relaxed);
            victim.thread.join().ok();
        }
    }

    fn channel(&mut self, site: usize) -> &mut Channel {
        &mut self.victims[site].as_mut().unwrap().channel
    }

    pub fn tell(&mut self, site: usize, message: &ToSite) -> Option<ToCoordinator> {
        self.channel(site).send(message);
        self.channel(site).receive(messages::LONGEST).ok()
    }

    pub fn request(&self) -> Request {
        self.transcript.coordinator().request().unwrap()
    }

    pub fn round(&self) -> Round {
        self.transcript.open().unwrap().2
    }

    /// What each site of the cohort answers to its `message`.
    pub fn gather<T>(
        &mut self,
        message: impl Fn(usize) -> ToSite,
        pick: fn(ToCoordinator) -> Option<T>,
    ) -> PerSite<T> {
        let mut answers: PerSite<T> = SITES.map(|_| None).into();
        for site in self.cohort.clone() {
            answers[site] =
                Some(self.tell(site, &message(site)).and_then(pick).expect("an answer"));
        }
        answers
    }

    pub fn adverts(&mut self) -> PerSite<Advert> {
        let request = self.request();
        self.gather(|_| ask(&request), answer!(Advert))
    }

    fn vector<W: Word>(&mut self, site: usize, message: &ToSite) -> Vec<W> {
        assert!(matches!(self.tell(site, message), Some(ToCoordinator::Vector)));
        let vector = Total::new(self.transcript.open().unwrap().0.words);
        vector.add_from(self.channel(site)).unwrap();
        vector.take()
    }

    /// The masked vectors of a sum over the whole roster.
    pub fn vectors<W: Word>(&mut self) -> (Vec<Vec<W>>, Attempt) {
        let adverts = self.adverts();
        let message = ToSite::Adverts(adverts.clone());
        let vectors = (0..SITES.len()).map(|site| self.vector(site, &message)).collect();
        (vectors, Relayed::new(self.round(), adverts).close())
    }

    /// Those of a sum that allows drop-outs.
    pub fn vectors_with_shares<W: Word>(&mut self) -> (Vec<Vec<W>>, Routed) {
        let adverts = self.adverts();
        let shares = self.gather(|_| ToSite::Adverts(adverts.clone()), answer!(Shares));
        let (routed, mut addressed) = Relayed::new(self.round(), adverts).route(&shares);
        let vector =
            |site: usize| self.vector(site, &ToSite::Shares(addressed[site].take().unwrap()));
        ((0..SITES.len()).filter(|&site| shares[site].is_some()).map(vector).collect(), routed)
    }

    /// The true sum, which sites then wait to be shown.
    pub fn sum(&mut self) -> (Words, Attempt) {
        match self.transcript.open().unwrap().0.width {
            Width::U32 => self.sum_as(Words::U32),
            Width::U64 => self.sum_as(Words::U64),
        }
    }

    fn sum_as<W: Word>(&mut self, words: fn(Vec<W>) -> Words) -> (Words, Attempt) {
        if !self.round().allows_dropouts() {
            let (vectors, attempt) = self.vectors();
            return (words(add(&vectors)), attempt);
        }
        let (vectors, routed) = self.vectors_with_shares();
        let survivors: Vec<bool> =
            (0..SITES.len()).map(|site| self.cohort.contains(&site)).collect();
        let signatures =
            self.gather(|_| ToSite::Survivors(survivors.clone()), answer!(Endorsement));
        let shares = self.gather(|_| ToSite::Endorsements(signatures.clone()), answer!(Revealed));
        let (closed, mut sum) = (routed.close(present(&signatures)), add(&vectors));
        let attempt = closed.attempt();
        closed.unmask(&shares).unwrap().apply(&mut sum);
        (words(sum), attempt)
    }

    pub fn claim(&mut self, site: usize, step: u32, claim: &Claim) {
        self.channel(site).send(&ToSite::Claim { step });
        self.channel(site).write(&claim.words().to_le_bytes());
    }

    /// Has the cohort tag `sum`, be it true or not.
    pub fn tagged(&mut self, sum: Words, attempt: &Attempt) -> Record {
        let (step, claim) = (self.transcript.position(), Arc::new(Claim::new(sum)));
        self.cohort.clone().into_iter().for_each(|site| self.claim(site, step, &claim));
        let tags = self.gather(|_| ToSite::Challenge, answer!(Tag));
        Record { step, claim: Some(claim), evidence: Evidence::Summed(attempt.proof(tags)) }
    }

    /// Has the cohort waive the open step.
    pub fn waived(&mut self) -> Record {
        let step = self.transcript.position();
        let waivers = self.gather(|_| ToSite::GiveUp { step }, answer!(Waiver));
        Record { step, claim: None, evidence: Evidence::GivenUp(waivers) }
    }

    pub fn show(&mut self, site: usize, Record { step, claim, evidence }: &Record) {
        claim.iter().for_each(|claim| self.claim(site, *step, claim));
        self.channel(site).send(&ToSite::Settled { step: *step, evidence: evidence.clone() });
    }

    /// Takes a sound record, and shows it to the cohort.
    pub fn settle(&mut self, record: Record) {
        self.transcript.take(self.transcript.check(&record).unwrap()).unwrap();
        self.cohort.clone().into_iter().for_each(|site| self.show(site, &record));
        self.records.push(record);
    }

    pub fn play_fair(&mut self) {
        let (sum, attempt) = self.sum();
        let record = self.tagged(sum, &attempt);
        self.settle(record);
    }

    /// How `site` ends when told `message`, to which it must send no answer.
    pub fn refusal(&mut self, site: usize, message: &ToSite) -> site::Error {
        assert!(self.tell(site, message).is_none(), "the site answered");
        self.victims[site].take().unwrap().thread.join().unwrap().unwrap()
    }

    /// Whether `site` takes its leave, and ends well.
    pub fn dismisses(&mut self, site: usize) -> bool {
        let product = self.transcript.outcome().unwrap().product.digest();
        let answer = self.tell(site, &ToSite::Finished { product });
        let Victim { channel, thread, .. } = self.victims[site].take().unwrap();
        drop(channel);
        matches!(answer, Some(ToCoordinator::Goodbye)) && thread.join().unwrap().is_none()
    }

    /// Restarts `site` with an empty state folder.
    pub fn forget(&mut self, site: usize) {
        self.stop(site);
        fs::remove_dir_all(self.consortium.sandbox.path(SITES[site])).unwrap();
        self.reconnect(site);
    }

    pub fn deviation(&mut self, site: usize, message: &ToSite) -> Deviation {
        match self.refusal(site, message) {
            site::Error::Deviation(deviation) => deviation,
            other => panic!("{other}"),
        }
    }
}

impl Drop for Rogue {
    fn drop(&mut self) {
        (0..SITES.len()).for_each(|site| self.stop(site));
    }
}

pub fn add<W: Word>(vectors: &[Vec<W>]) -> Vec<W> {
    let total = Total::new(vectors[0].len());
    vectors.iter().for_each(|vector| total.add(vector));
    total.take()
}
