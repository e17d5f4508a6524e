//! Who is connected, and how long each is waited for.

use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tacita_data::escape::quoted;
use tacita_federation::Step;
use tacita_federation::aggregation::messages::ToCoordinator;
use tacita_federation::aggregation::{Agreement, Deviation, PerSite, entries};
use tacita_transport::{Listener, Stop};

use super::journal::Journal;
use super::lobby::Lobby;
use super::session::{self, News, Order, Session};
use super::{Error, Event, Options, Result};

/// How often the clock and the cancellation flag are looked at.
const TICK: Duration = Duration::from_millis(50);
/// A shorter wait is not worth a word.
const STALLED: Duration = Duration::from_secs(1);

/// Whose answers to gather, and how many will do.
#[derive(Clone, Copy)]
pub(super) enum Wait<'a> {
    /// The whole roster is asked, each site again whenever it reconnects.
    ForAnybody { needed: usize },
    /// Only `cohort` is asked. A site that reconnects has lost its keys for this attempt.
    ForCohort { cohort: &'a [bool], needed: usize },
}

pub(super) struct Sites {
    pub agreement: Agreement,
    /// The open step. Before any order, a site is sent the records that it lacks up to here.
    pub position: u32,
    options: Options,
    sessions: PerSite<Session>,
    /// Sites that were given up on and have not been heard from since. Nobody waits for them twice.
    lapsed: Vec<bool>,
    /// Why each site that has left cannot go on, if it said so.
    stops: PerSite<Stop>,
    ticket: u64,
    news: Receiver<News>,
    listener: Arc<Listener>,
    /// Ends after the listener has stopped and every session has ended.
    admitting: JoinHandle<()>,
}

impl Sites {
    pub fn admit(
        listener: Listener,
        agreement: Agreement,
        journal: Weak<Mutex<Journal>>,
        options: Options,
    ) -> Self {
        let (listener, (sender, news)) = (Arc::new(listener), mpsc::channel());
        let (door, terms) = (listener.clone(), agreement.clone());
        let admitting = thread::spawn(move || {
            let lobby = Lobby::default();
            thread::scope(|scope| {
                for (id, arrival) in (0..).zip(std::iter::from_fn(|| door.accept())) {
                    let (terms, journal, news) = (&terms, &journal, sender.clone());
                    match arrival {
                        Ok(arrival) => {
                            let seat = lobby.enter(id, &arrival.0);
                            scope
                                .spawn(move || session::serve(seat, arrival, terms, journal, news));
                        }
                        Err(rejected) => drop(news.send(News::Refused(rejected.to_string()))),
                    }
                }
            });
        });
        let sessions: PerSite<Session> = agreement.names().map(|_| None).collect();
        let (lapsed, stops) = (vec![false; sessions.len()], vec![None; sessions.len()]);
        Self {
            agreement,
            position: 0,
            options,
            sessions,
            lapsed,
            stops,
            ticket: 0,
            news,
            listener,
            admitting,
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    pub fn stop_all(&self, stop: &Stop) {
        thread::scope(|scope| {
            for Session { connection, .. } in self.sessions.iter().flatten() {
                scope.spawn(|| stop.tell(connection));
            }
        });
    }

    /// Sends each site its order and collects the answers that `accept` passes; a site whose answer
    /// fails is disconnected. The caller must count them: a cohort can fall short.
    pub fn gather<T>(
        &mut self,
        step: &Step,
        wait: Wait,
        mut order: impl FnMut(usize) -> Order,
        mut accept: impl FnMut(usize, ToCoordinator) -> Result<T, Deviation>,
        notify: &mut dyn FnMut(Event),
    ) -> Result<PerSite<T>> {
        let (mut awaited, needed, open) = match wait {
            Wait::ForAnybody { needed } => (vec![true; self.sessions.len()], needed, true),
            Wait::ForCohort { cohort, needed } => (cohort.to_vec(), needed, false),
        };
        self.check_cancelled()?;
        self.ticket += 1;
        for (site, awaited) in awaited.iter_mut().enumerate().filter(|(_, awaited)| **awaited) {
            *awaited =
                open || self.sessions[site].as_ref().is_some_and(|session| session.has_answered);
            if *awaited {
                self.send(site, || order(site));
            }
        }
        let mut answers: PerSite<T> = awaited.iter().map(|_| None).collect();
        let (began, mut enough_since, mut announced) = (Instant::now(), None, Vec::new());
        loop {
            self.check_cancelled()?;
            self.check_enough_remain(needed)?;
            let (answered, outstanding) = (answers.iter().flatten().count(), count(&awaited));
            if outstanding == 0 || answered + outstanding < needed {
                return Ok(answers);
            }
            if answered < needed {
                enough_since = None;
            } else if self
                .give_up(&awaited, enough_since.get_or_insert_with(Instant::now).elapsed())
            {
                return Ok(answers);
            }
            let Ok(news) = self.news.recv_timeout(TICK) else {
                if began.elapsed() >= STALLED && announced != awaited {
                    announced.clone_from(&awaited);
                    notify(Event::Waiting { step, sites: &self.agreement.names_of(&awaited) });
                }
                continue;
            };
            let Some((site, answer)) = self.digest(news, notify) else { continue };
            match answer.map(|answer| accept(site, answer)) {
                Some(Ok(answer)) => (answers[site], awaited[site]) = (Some(answer), false),
                Some(Err(deviation)) => {
                    self.expel(site, &format!("the site broke the protocol: {deviation}"), notify);
                    awaited[site] = open;
                }
                None if open => {
                    // What it said on the old connection stands only if it has said goodbye.
                    if needed > 0 || answers[site].is_none() {
                        (answers[site], awaited[site]) = (None, true);
                        self.send(site, || order(site));
                    }
                }
                None => awaited[site] = false,
            }
        }
    }

    fn check_cancelled(&self) -> Result<()> {
        if self.options.cancel.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Waiting is in vain once too many sites have said that they cannot go on.
    fn check_enough_remain(&self, needed: usize) -> Result<()> {
        // A sum that needs more sites than the job does can be given up instead.
        let needed = needed.min(self.agreement.roster().threshold());
        match entries(&self.stops).nth(self.sessions.len() - needed) {
            Some((site, stop)) => {
                Err(Error::Stopped { site: quoted(self.agreement.name(site)), stop: stop.clone() })
            }
            None => Ok(()),
        }
    }

    fn send(&self, site: usize, order: impl FnOnce() -> Order) {
        if let Some(session) = &self.sessions[site] {
            // If the session's thread has ended, news of that is on its way.
            session.orders.send((self.ticket, self.position, order())).ok();
        }
    }

    /// Whether every awaited site has had its time, `waited` after enough others answered.
    fn give_up(&mut self, awaited: &[bool], waited: Duration) -> bool {
        let allowed = |site: usize| match (self.lapsed[site], &self.sessions[site]) {
            (true, _) => Duration::ZERO,
            (false, Some(_)) => self.options.patience,
            (false, None) => self.options.grace.min(self.options.patience),
        };
        let over = (0..awaited.len()).all(|site| !awaited[site] || waited >= allowed(site));
        if over {
            self.lapsed.iter_mut().zip(awaited).for_each(|(lapsed, awaited)| *lapsed |= awaited);
        }
        over
    }

    /// Gives a site with its answer to the latest order, or with none if its connection changed.
    fn digest(
        &mut self,
        news: News,
        notify: &mut dyn FnMut(Event),
    ) -> Option<(usize, Option<ToCoordinator>)> {
        match news {
            News::Refused(why) => {
                notify(Event::Refused(&why));
                None
            }
            News::Joined { site, session }
                if self.sessions[site].iter().all(|old| old.id < session.id) =>
            {
                if let Some(old) = self.sessions[site].replace(session) {
                    old.connection.close("another process has joined with this site's key");
                }
                (self.lapsed[site], self.stops[site]) = (false, None);
                notify(Event::Joined(self.agreement.name(site)));
                Some((site, None))
            }
            News::Answered { site, session, ticket, answer } if self.is_current(site, session) => {
                self.lapsed[site] = false;
                self.sessions[site].as_mut()?.has_answered = true;
                (ticket == self.ticket).then_some((site, Some(answer)))
            }
            News::Left { site, session, why, stop } if self.is_current(site, session) => {
                (self.sessions[site], self.stops[site]) = (None, stop);
                notify(Event::Left { site: self.agreement.name(site), why: &why });
                Some((site, None))
            }
            News::Joined { .. } | News::Answered { .. } | News::Left { .. } => None,
        }
    }

    fn expel(&mut self, site: usize, why: &str, notify: &mut dyn FnMut(Event)) {
        self.sessions[site].take().inspect(|session| session.connection.close(why));
        notify(Event::Left { site: self.agreement.name(site), why });
    }

    fn is_current(&self, site: usize, id: u64) -> bool {
        self.sessions[site].as_ref().is_some_and(|session| session.id == id)
    }
}

impl Drop for Sites {
    fn drop(&mut self) {
        self.listener.stop();
        self.sessions.clear();
        // Sessions that are still in the queue end with it.
        self.news = mpsc::channel().1;
        // Their threads hold the socket, which this process may want again. Only a site that
        // stalls while stating its job takes long.
        let began = Instant::now();
        while !self.admitting.is_finished() && began.elapsed() < STALLED {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

pub(super) fn count(cohort: &[bool]) -> usize {
    cohort.iter().filter(|&&present| present).count()
}
