//! The thread that talks to one site, so that no site can hold up another.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tacita_crypto::channel::Channel;
use tacita_data::escape::quoted;
use tacita_federation::Digest;
use tacita_federation::aggregation::messages::{self, ToCoordinator, ToSite};
use tacita_federation::aggregation::{Agreement, Claim, Deviation, Record};
use tacita_transport::{Connection, Stop, Stream};

use super::journal::{Journal, lock};
use super::lobby::Seat;

const TIME_TO_STATE_JOB: Duration = Duration::from_secs(30);

/// Reads a masked vector into a total.
pub(super) type Sink = Box<dyn FnOnce(&mut Channel) -> tacita_crypto::Result<()> + Send>;

/// What to send a site. A session that has fallen behind carries out only its latest order.
pub(super) struct Order {
    /// Sent first, unless the site holds it already.
    pub claim: Option<Arc<Claim>>,
    pub message: ToSite,
    /// Present if the answer is to be a vector.
    pub sink: Option<Sink>,
}

impl Order {
    pub fn new(message: ToSite) -> Self {
        Self { claim: None, message, sink: None }
    }
}

/// One connection to a site. Dropping it ends the connection, and so the thread.
pub(super) struct Session {
    pub id: u64,
    pub connection: Connection,
    /// Each order has a ticket, which its answer bears too, and the step that it is for.
    pub orders: Sender<(u64, u32, Order)>,
    /// Until it has answered, a connection has no keys in the sum under way.
    pub has_answered: bool,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.close("");
    }
}

pub(super) enum News {
    Refused(String),
    Joined { site: usize, session: Session },
    Answered { site: usize, session: u64, ticket: u64, answer: ToCoordinator },
    Left { site: usize, session: u64, why: String, stop: Option<Stop> },
}

/// Serves one connection until it ends.
pub(super) fn serve(
    seat: Seat,
    (connection, stream): (Connection, Stream),
    agreement: &Agreement,
    journal: &Weak<Mutex<Journal>>,
    news: Sender<News>,
) {
    let site = agreement.roster().place_of(connection.peer_key());
    let site = site.expect("the listener admits only the roster");
    connection.set_patience(TIME_TO_STATE_JOB);
    let mut channel = Channel::new(Box::new(stream));
    let name = quoted(agreement.name(site));
    let greeted = messages::compare_jobs(&mut channel, agreement.job()).and_then(|differences| {
        Ok(match differences.is_empty() {
            true => Ok(channel.receive(messages::LONGEST)?),
            false => {
                Err(format!("{name} has a different job or release: {}", differences.join("; ")))
            }
        })
    });
    let position =
        match greeted.unwrap_or_else(|error| Err(format!("{name} could not join: {error}"))) {
            Ok(position) => position,
            Err(refusal) => return drop(news.send(News::Refused(refusal))),
        };
    let id = seat.id;
    drop(seat);
    // From here on, a site may be silent for as long as its training takes.
    connection.set_patience(Duration::MAX);
    let (orders, inbox) = mpsc::channel();
    let session = Session { id, connection: connection.clone(), orders, has_answered: false };
    news.send(News::Joined { site, session }).ok();
    let answered = |ticket, answer| {
        if matches!(answer, ToCoordinator::Goodbye) {
            // The site waits to hear that this arrived, and our process is about to end.
            connection.tell_and_close("");
        }
        news.send(News::Answered { site, session: id, ticket, answer }).ok();
    };
    if let Err(error) = (Line { channel, journal, position, claim: None }).obey(&inbox, answered) {
        let stop = error.downcast_ref().and_then(Stop::behind);
        news.send(News::Left { site, session: id, why: error.to_string(), stop }).ok();
    }
}

type Ending = Result<(), Box<dyn std::error::Error>>;

/// A channel, and what the site at its other end holds.
struct Line<'a> {
    channel: Channel,
    journal: &'a Weak<Mutex<Journal>>,
    /// It has the record of every step before this one.
    position: u32,
    /// For that step.
    claim: Option<Digest>,
}

impl Line<'_> {
    fn obey(
        &mut self,
        inbox: &Receiver<(u64, u32, Order)>,
        answered: impl Fn(u64, ToCoordinator),
    ) -> Ending {
        while let Ok(first) = inbox.recv() {
            let (ticket, step, Order { claim, message, sink }) =
                inbox.try_iter().last().unwrap_or(first);
            self.catch_up(step)?;
            claim.iter().for_each(|claim| self.send_claim(step, claim));
            self.channel.send(&message);
            let answer = self.channel.receive(messages::LONGEST)?;
            match (&answer, sink) {
                (ToCoordinator::Vector, Some(sink)) => sink(&mut self.channel)?,
                (ToCoordinator::Vector, None) | (_, Some(_)) => Err(Deviation::OutOfTurn)?,
                (_, None) => {}
            }
            answered(ticket, answer);
        }
        Ok(())
    }

    /// Sends the records that the site lacks of the steps before `open`.
    fn catch_up(&mut self, open: u32) -> Ending {
        while self.position < open {
            let journal = self.journal.upgrade().ok_or("the coordinator is stopping")?;
            let record = lock(&journal).first_from(self.position)?;
            drop(journal);
            let Some(Record { step, claim, evidence }) = record.filter(|it| it.step < open) else {
                break;
            };
            claim.iter().for_each(|claim| self.send_claim(step, claim));
            self.channel.send(&ToSite::Settled { step, evidence });
            self.channel.check()?;
            (self.position, self.claim) = (step + 1, None);
        }
        Ok(())
    }

    fn send_claim(&mut self, step: u32, claim: &Claim) {
        if self.claim.replace(claim.digest()) != Some(claim.digest()) {
            self.channel.send(&ToSite::Claim { step });
            self.channel.write(&claim.words().to_le_bytes());
        }
    }
}
