//! One client's connection, from its hello to its end.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tacita_crypto::Violation;
use tacita_crypto::channel::Channel;
use tacita_crypto::identity::PublicKey;
use tacita_protocol::prediction::{
    Engine, MAX_RECEIPT_BITS, Notary, Query, Schedule, ServerPrepared, ServerSession, Source,
    Subject, Trust, receipt_bits,
};
use tacita_protocol::requests::{
    Hello, MAX_PREPARED_BATCHES, MAX_PROBED_BYTES, MAX_RESTARTS, Offer, Request, Terms, Turnout,
    Welcome,
};

use super::Shared;
use super::budget::{Denied, today};
use super::catalogue::{Content, Edition};
use super::clients::Admission;
use super::lockout::Strikes;
use super::memory::{Kept, Reservation};
use super::stop::Stop;

/// How long a query waits for memory before it is turned away.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(60);

/// What a batch needs besides its labels.
const BUFFER_BYTES: u64 = 1 << 20;

/// What a connection to a shard can buffer.
const SHARD_BYTES: u64 = 5 << 20;

/// What probes are answered with.
static FILLER: [u8; 64 << 10] = [0; _];

pub(super) fn converse(
    shared: &Shared,
    admission: &Admission,
    channel: &mut Channel,
) -> Result<(), Stop> {
    let strikes =
        shared.lockout.strikes(admission.connection.peer_key()).map_err(Denied::Ledger)?;
    let outcome = strikes.check().map_err(Stop::from);
    let outcome = outcome.and_then(|()| answer_requests(shared, admission, &strikes, channel));
    if outcome.is_err() && strikes.check().is_err() {
        let file = strikes.file().map(|file| tracing::field::display(file.display()));
        tracing::error!(file, "the key is locked out");
    }
    outcome
}

fn answer_requests(
    shared: &Shared,
    admission: &Admission,
    strikes: &Arc<Strikes>,
    channel: &mut Channel,
) -> Result<(), Stop> {
    let (connection, settings) = (&admission.connection, &shared.settings);
    connection.set_patience(settings.request_timeout);
    let hello: Hello = channel.receive(Hello::MAX_BYTES)?;
    let Some((name, content)) = welcome(shared, connection.peer_key(), &hello, channel)? else {
        return Ok(());
    };
    let mut session =
        ServerSession::open_refereed(channel, &connection.binding(), strikes.clone())?;
    if hello.receipts {
        // An honest client has given up by now.
        if receipt_bits(&content.card().plan) > MAX_RECEIPT_BITS || settings.trust == Trust::Client
        {
            return Err(tacita_crypto::Error::from(Violation::MalformedMessage).into());
        }
        let subject = Subject { card: content.card().hash(), client: connection.peer_key() };
        session.issue_receipts(Notary { identity: shared.identity.clone(), subject });
    }
    tracing::info!(model = name, version = %content.card().version, "connected");
    let request_bytes = Request::max_bytes(&content.card().plan);
    let next_request = |channel: &mut Channel| {
        connection.set_patience(settings.idle_timeout);
        let request = admission.idle(|| channel.receive(request_bytes)).map_err(Stop::from);
        connection.set_patience(settings.request_timeout);
        request.map(Some).or_else(|stop| match stop.transport_error() {
            _ if stop.is_goodbye() => Ok(None),
            Some(io::ErrorKind::TimedOut) if connection.ended().is_none() => {
                Err(Stop::Idle(settings.idle_timeout))
            }
            _ => Err(stop),
        })
    };
    let mut conversation = Conversation {
        shared,
        key: connection.peer_key(),
        strikes,
        terms: terms(shared, &content),
        name,
        content,
        allow_partial: hello.allow_partial,
        session,
        prepared: VecDeque::new(),
        kept: shared.memory.kept(connection.peer_key()),
        probed_bytes: 0,
    };
    while let Some(request) = next_request(channel)? {
        conversation.serve_and_record(request, channel)?;
        if !conversation.keep(0) {
            // The answer is still on its way, so the client is told only if it asks for more.
            drop(conversation);
            return next_request(channel)?.map_or(Ok(()), |_| Err(Stop::NoRoomToKeep));
        }
    }
    Ok(())
}

fn terms(shared: &Shared, content: &Content) -> Terms {
    let engine = match (content, shared.settings.engine) {
        (Content::Whole(_), engine) | (_, engine @ Engine::Boolean) => engine,
        // A shard's work may have to be done again, which only a one-way schedule allows.
        _ => Engine::Hybrid,
    };
    Terms { engine, trust: shared.settings.trust, memory: shared.memory.share() }
}

/// Answers the hello, and gives the model if it picked one.
fn welcome(
    shared: &Shared,
    key: PublicKey,
    hello: &Hello,
    channel: &mut Channel,
) -> Result<Option<(String, Arc<Content>)>, Stop> {
    let models = shared.catalogue.shelves();
    let named = match &hello.model {
        Some(name) => models.get_key_value(name),
        None => models.first_key_value().filter(|_| models.len() == 1),
    };
    let is_wanted = |edition: &&Edition| {
        let age = edition.replaced.map(|time| time.elapsed().unwrap_or_default());
        hello.version.is_none_or(|own| own == edition.version())
            && age.is_none_or(|age| age < shared.settings.keep_previous)
    };
    let picked = named.and_then(|(name, all)| Some((name, &all.iter().find(is_wanted)?.content)));
    channel.send(&match picked {
        Some((name, content)) => Welcome::Offer(Box::new(Offer {
            name: name.clone(),
            terms: terms(shared, content),
            card: Cow::Borrowed(content.card()),
            rows_left: shared.budget.left(key, today())?,
            is_sharded: matches!(**content, Content::Front(..)),
        })),
        None if named.is_some() => Welcome::NoSuchVersion,
        None => {
            tracing::warn!(asked = ?hello.model, "no such model");
            Welcome::NoSuchModel { served: models.keys().cloned().collect() }
        }
    });
    channel.flush();
    Ok(picked.map(|(name, content)| (name.clone(), content.clone())))
}

struct Conversation<'a> {
    shared: &'a Shared,
    key: PublicKey,
    strikes: &'a Strikes,
    name: String,
    content: Arc<Content>,
    allow_partial: bool,
    terms: Terms,
    session: ServerSession,
    prepared: VecDeque<Prepared>,
    /// For those batches, and the session's supply.
    kept: Kept<'a>,
    probed_bytes: u32,
}

struct Prepared {
    batch: ServerPrepared,
    kept_bytes: u64,
    running_bytes: u64,
}

impl<'a> Conversation<'a> {
    /// Leaves one line in the audit log for each request that uses the model, whatever the outcome.
    fn serve_and_record(&mut self, request: Request, channel: &mut Channel) -> Result<(), Stop> {
        let (kind, rows) = match request {
            Request::Query { rows, .. } => ("query", rows),
            Request::Prepare { batches, rows, .. } => ("prepare", batches.saturating_mul(rows)),
            Request::QueryPrepared => {
                ("query", self.prepared.front().map_or(0, |it| it.batch.rows()))
            }
            Request::Probe { .. } => return self.serve(request, channel),
        };
        let (start, before) = (Instant::now(), channel.traffic());
        let result = self.serve(request, channel);
        let (seconds, traffic) = (start.elapsed().as_secs_f64(), channel.traffic() - before);
        let outcome = result.as_ref().map_or_else(Stop::outcome, |()| "ok");
        let answered = if result.is_ok() && kind == "query" { rows } else { 0 };
        self.shared.metrics.record(&self.name, outcome, answered, traffic, seconds);
        tracing::info!(
            target: "audit",
            model = self.name,
            version = %self.content.card().version,
            kind,
            rows,
            bytes = traffic.bytes(),
            seconds,
            outcome,
            trusted = (self.terms.trust == Trust::Client).then_some(true),
            "request"
        );
        result
    }

    fn serve(&mut self, request: Request, channel: &mut Channel) -> Result<(), Stop> {
        self.strikes.check()?;
        let content = self.content.clone();
        let planner = self.terms.planner(&content.card().plan);
        let admit = |schedule: Option<Schedule>, rows| {
            schedule.map_or_else(|| planner.one_way(rows), |it| planner.admit(it, rows))
        };
        match request {
            Request::Query { rows, schedule } => {
                let query = admit(schedule, rows)?;
                let _place = self.enter(query.memory())?;
                self.garble(channel, Some(rows), |session, channel, source| {
                    session.answer(channel, source, &query)
                })
            }
            Request::Prepare { batches, rows, schedule } => {
                self.prepare(channel, batches, &admit(schedule, rows)?)
            }
            Request::QueryPrepared => {
                let Prepared { batch, running_bytes, .. } =
                    self.prepared.pop_front().ok_or(Stop::NothingPrepared)?;
                let _place = self.enter(running_bytes)?;
                self.shared.budget.spend(self.key, batch.rows() as u64, today())?;
                Ok(self.session.answer_prepared(channel, batch)?)
            }
            Request::Probe { bytes } => self.answer_probe(channel, bytes),
        }
    }

    fn prepare(
        &mut self,
        channel: &mut Channel,
        batches: usize,
        query: &Query,
    ) -> Result<(), Stop> {
        if batches > MAX_PREPARED_BATCHES - self.prepared.len() {
            return Err(Stop::TooMuchPrepared);
        }
        let ([_, kept_bytes], running_bytes) = (query.prepared_bytes()?, query.memory());
        // Preparing is free, but only for rows that the budget could still pay for.
        let held: usize = self.prepared.iter().map(|it| it.batch.rows()).sum();
        self.shared.budget.check(self.key, (batches * query.rows() + held) as u64, today())?;
        if !self.keep(batches as u64 * kept_bytes) {
            return Err(Stop::NoRoomToKeep);
        }
        for _ in 0..batches {
            let _place = self.enter(running_bytes)?;
            let batch = self.garble(channel, None, |session, channel, source| {
                session.prepare(channel, source, query)
            })?;
            self.prepared.push_back(Prepared { batch, kept_bytes, running_bytes });
        }
        Ok(())
    }

    fn answer_probe(&mut self, channel: &mut Channel, bytes: u32) -> Result<(), Stop> {
        // An empty one counts too, so that they cannot go on for ever.
        self.probed_bytes = self.probed_bytes.saturating_add(bytes.max(FILLER.len() as u32));
        if self.probed_bytes > MAX_PROBED_BYTES {
            return Err(Stop::TooMuchProbed);
        }
        for sent in (0..bytes as usize).step_by(FILLER.len()) {
            let length = FILLER.len().min(bytes as usize - sent);
            channel.write_chunk(Bytes::from_static(&FILLER[..length]));
        }
        Ok(channel.check()?)
    }

    /// Tells whether there is room for what the connection holds between queries, and `more`.
    fn keep(&mut self, more: u64) -> bool {
        let prepared: u64 = self.prepared.iter().map(|it| it.kept_bytes).sum();
        self.kept.resize(self.session.stock().memory() + prepared + more)
    }

    /// Sends one circuit that is not void. If it answers rows, they are charged before the first
    /// attempt. If it is sent ahead, it needs every shard, lest a partial vote outlive the outage.
    fn garble<T>(
        &mut self,
        channel: &mut Channel,
        answered_rows: Option<usize>,
        send: impl Fn(&mut ServerSession, &mut Channel, Source) -> tacita_crypto::Result<T>,
    ) -> Result<T, Stop> {
        let rows = answered_rows.unwrap_or(0) as u64;
        let charge = || self.shared.budget.spend(self.key, rows, today());
        let (front, hosts) = match &*self.content {
            Content::Whole(served) => {
                charge()?;
                return Ok(send(&mut self.session, channel, served.into())?);
            }
            Content::Front(front, hosts) => (front, hosts),
            Content::Shard(_) => unreachable!("a server with shards answers no client"),
        };
        for restarts in 0..=MAX_RESTARTS {
            let mut loan = hosts.lend(front, self.allow_partial && answered_rows.is_some())?;
            if restarts == 0 {
                charge()?;
            }
            let mut panel = loan.panel();
            let sent = send(&mut self.session, channel, Source::Sharded(&mut panel));
            let turnout = panel.turnout();
            loan.give_back();
            let sent = sent?;
            channel.send(&turnout);
            channel.flush();
            if let Turnout::Voted { .. } = turnout {
                return Ok(sent);
            }
            self.shared.metrics.restarted_queries.inc();
        }
        Err(Stop::ShardsFailing)
    }

    /// Waits for the memory that a batch needs, which is `bytes` and the buffers.
    fn enter(&self, bytes: u64) -> Result<Reservation<'a>, Stop> {
        let shards = if let Content::Front(front, _) = &*self.content { front.parts() } else { 0 };
        let bytes = BUFFER_BYTES + SHARD_BYTES * shards as u64 + bytes;
        self.shared.memory.reserve(self.key, bytes, QUEUE_TIMEOUT).ok_or(Stop::Busy)
    }
}
