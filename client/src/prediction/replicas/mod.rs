//! Spreading batches over several servers, and moving those that a lost one leaves unanswered.
//!
//! A batch is moved only if its connection fails before all its bytes have arrived. The client
//! reads the same bytes whatever its rows are, so that tells a server nothing. A batch that has
//! arrived is done, whether or not its outputs open.

mod handle;
mod slots;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use tacita_crypto::identity::{Identity, PublicKey};
use tacita_data::Rows;
use tacita_plan::Card;
use tacita_protocol::prediction::{Receipt, Trust, max_rows};
use tacita_transport::{Dialer, Resolved, Service};
use zeroize::Zeroizing;

use super::call::Call;
use super::{Client, Error, Options, Prediction, Replies, Stats, memory};
pub use handle::Handle;
use slots::{Place, Slots};

/// A batch that loses this many connections is taken to be their cause.
const MAX_TRIES: usize = 8;
/// Replies wait for those before them. Beyond this many numbers, so do the other servers.
const MAX_OWED_NUMBERS: usize = 1 << 22;
/// The longest wait before timers and the handle are looked at.
const TICK: Duration = Duration::from_millis(50);

/// Connections to one version of one model: the one that the first server to answer offered.
pub struct Replicas {
    slots: Slots,
    events: Receiver<Event>,
    /// The one that was used last is at the back.
    idle: VecDeque<(Place, Box<Client>)>,
    card: Card,
    /// As the caller has set it.
    set_rows: Option<usize>,
    /// What is fastest on a fast link.
    fast_rows: usize,
    batch_rows: usize,
    /// Batches are numbered through all calls, so that a late one from a failed call is known.
    batches: usize,
    running: usize,
    running_since: Instant,
    stats: Stats,
}

enum Event {
    Resolved(Resolved),
    Dialled(Place, Result<Box<Client>, Error>),
    Returned(Place, Box<Client>, Batch, Result<(), Error>),
}

struct Batch {
    number: usize,
    codes: Zeroizing<Vec<u32>>,
    /// For its first rows. A connection may split it into several queries.
    answered: Replies,
    tries: usize,
    /// When the latest try ended.
    ended: Instant,
}

fn in_background(
    events: &Sender<Event>,
    work: impl FnOnce() -> Event + Send + 'static,
) -> Result<(), Error> {
    let events = events.clone();
    let thread = thread::Builder::new().name("replica".into());
    thread.spawn(move || drop(events.send(work()))).map(drop).map_err(Error::Thread)
}

impl Replicas {
    /// Each of `names` is `HOST:PORT`, and may have several records. A server may own any one of
    /// `server_keys`. Returns once one has answered; the others join in as they do.
    pub fn connect(
        names: &[String],
        server_keys: impl IntoIterator<Item = PublicKey>,
        identity: &Identity,
        options: Options,
    ) -> Result<Self, Error> {
        let (start, (sender, events)) = (Instant::now(), channel());
        let dialer =
            Dialer::new(identity, server_keys, Service::Prediction).over(options.transport);
        let mut slots = Slots::new(names, dialer, options, sender)?;
        let (place, first) = loop {
            slots.tend()?;
            match events.recv_timeout(TICK) {
                Ok(Event::Resolved(resolved)) => slots.resolved(resolved),
                Ok(Event::Dialled(place, Ok(client))) => break (place, client),
                Ok(Event::Dialled(place, Err(error))) => slots.failed(place, error),
                Ok(Event::Returned(..)) | Err(_) => {}
            }
        };
        slots.options.model = Some(first.model_name().into());
        slots.version = Some(first.card().version);
        let mut replicas = Self {
            slots,
            events,
            idle: VecDeque::new(),
            card: first.card().clone(),
            batch_rows: first.batch_rows(),
            set_rows: None,
            fast_rows: first.batch_rows(),
            batches: 0,
            running: 0,
            running_since: start,
            stats: Stats { setup_seconds: start.elapsed().as_secs_f64(), ..Stats::default() },
        };
        replicas.admit(place, first);
        Ok(replicas)
    }

    /// What the model takes and gives. Every replica must offer the same.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// Whether the servers check that we keep to the protocol. Our privacy is the same either way.
    pub fn trust(&self) -> Trust {
        self.stats.trust
    }

    /// Bytes and rows are added up over all connections. Times are by the clock.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// Clone it to watch or end a call from another thread.
    pub fn handle(&self) -> &Handle {
        &self.slots.handle
    }

    /// Like [`Handle::close`], and waits for the goodbyes to leave. Otherwise they would compete with
    /// whatever the caller does next.
    pub fn close(&mut self) {
        self.slots.handle.close();
        self.idle.clear();
    }

    /// A line for each name or address that has failed at some time.
    pub fn troubles(&self) -> Vec<String> {
        self.slots.troubles()
    }

    /// How many rows go to a server at a time. Unless it is set, it follows [`Self::plan`].
    pub fn batch_rows(&self) -> usize {
        self.batch_rows
    }

    /// A size beyond what the model takes at once is lowered to that.
    pub fn set_batch_rows(&mut self, rows: usize) {
        self.batch_rows = rows.clamp(1, max_rows(&self.card.plan));
        self.set_rows = Some(self.batch_rows);
    }

    /// Fits [`Self::batch_rows`] to a call of `rows` rows and to the link, which is measured first if
    /// that is worth it. [`Self::predict`] does this itself.
    pub fn plan(&mut self, rows: usize) {
        // Every connection should get some of the work.
        let (each, set_rows) = (rows.div_ceil(self.slots.count().max(1)), self.set_rows);
        self.batch_rows = set_rows.unwrap_or(self.fast_rows);
        if !self.has_idle() || rows == 0 {
            return;
        }
        let (place, mut client) = self.take_idle();
        let unprepared = each.max(self.fast_rows.min(rows)).saturating_sub(client.prepared_rows());
        let planned = client.plan(unprepared, set_rows);
        let stats = client.take_stats();
        self.stats.setup_seconds += stats.setup_seconds;
        self.stats.add_counts(&stats);
        match planned {
            Ok(planned) => {
                self.batch_rows =
                    if planned < unprepared { planned } else { planned.max(self.batch_rows) };
                self.idle.push_front((place, client));
            }
            Err(error) => self.slots.failed(place, error),
        }
    }

    /// The bytes that each row of a batch is expected to take, if a connection is idle to tell.
    pub fn row_bytes(&mut self) -> Option<u64> {
        self.idle.front_mut()?.1.row_bytes(self.batch_rows)
    }

    /// Refuses `rows` if the budgets that the servers named when we connected are too small.
    pub fn check_budget(&mut self, rows: usize) -> Result<(), Error> {
        while self.slots.rows_left() < rows as u64 {
            if !self.slots.is_any_untried() {
                return Err(Error::OverBudget { left: self.slots.rows_left(), rows });
            }
            self.wait()?;
        }
        Ok(())
    }

    /// How many rows one call of [`Self::predict`] takes, within [`Options::memory`].
    pub fn most_rows(&self) -> usize {
        memory::most_rows(&self.card, self.slots.options.memory)
    }

    /// Rows that the card refuses are dealt with as by [`Client::predict`].
    pub fn predict(&mut self, rows: &Rows) -> Result<Vec<Prediction>, Error> {
        let call = Call::new(&self.card, rows, self.most_rows())?;
        let mut replies = Replies::with_room(&self.card, rows.len());
        self.plan(rows.len());
        let batches = call.codes.chunks(self.batch_rows * self.card.plan.input.values());
        self.ask_each(batches.map(|codes| Ok::<_, Error>(codes.to_vec())), |batch| {
            replies.append(&batch);
            Ok(())
        })?;
        call.finish(&self.card, &replies, |row| row)
    }

    /// Takes batches of codes from [`Card::encode_each`] as servers become free, and hands their
    /// replies to `take` in the same order.
    ///
    /// A server can time both `batches` and `take`, so neither may look at what it handles.
    pub fn ask_each<E: From<Error>>(
        &mut self,
        batches: impl Iterator<Item = Result<Vec<u32>, E>>,
        mut take: impl FnMut(Replies) -> Result<(), E>,
    ) -> Result<(), E> {
        self.slots.begin_call();
        let (mut batches, mut waiting) = (batches.peekable(), VecDeque::new());
        let proof =
            usize::from(self.slots.options.receipts) * Receipt::proof_bytes(&self.card.plan);
        let batch_numbers = self.batch_rows * (memory::answer_width(&self.card) + proof / 4);
        // The batches that `take` has not had yet. The last is the latest to be numbered.
        let mut owed: VecDeque<Option<Replies>> = VecDeque::new();
        loop {
            while let Some(Some(replies)) = owed.pop_front_if(|replies| replies.is_some()) {
                take(replies)?;
            }
            let room = self.slots.count().max(MAX_OWED_NUMBERS / batch_numbers);
            while (!waiting.is_empty() || owed.len() < room && batches.peek().is_some())
                && self.has_idle()
            {
                if waiting.is_empty()
                    && let Some(codes) = batches.next().transpose()?
                {
                    let (number, codes, ended) =
                        (self.batches, Zeroizing::new(codes), Instant::now());
                    let rows = codes.len() / self.card.plan.input.values();
                    let answered = Replies::with_room(&self.card, rows);
                    waiting.push_back(Batch { number, codes, answered, tries: 0, ended });
                    owed.push_back(None);
                    self.batches += 1;
                }
                self.start(waiting.pop_front().expect("there is work"))?;
            }
            if owed.is_empty() && batches.peek().is_none() {
                return Ok(());
            }
            let Some((batch, is_answered)) = self.wait()? else { continue };
            match (batch.number + owed.len()).checked_sub(self.batches) {
                None => {}
                Some(place) if is_answered => owed[place] = Some(batch.answered),
                Some(_) if batch.tries < MAX_TRIES => waiting.push_back(batch),
                Some(_) => return Err(self.slots.give_up().into()),
            }
        }
    }

    /// Fetches ahead from one server all that does not depend on the data, for `rows` queries of
    /// one row each. That server is then asked first. If it is lost, so is what was fetched.
    pub fn prepare(&mut self, rows: usize) -> Result<(), Error> {
        self.slots.begin_call();
        while !self.has_idle() {
            self.wait()?;
        }
        let (place, mut client) = self.take_idle();
        let prepared = client.prepare(rows);
        let stats = client.take_stats();
        self.stats.query_seconds += stats.query_seconds;
        self.stats.add_counts(&stats);
        self.idle.push_back((place, client));
        // Let go of a connection that has failed, before its end can be taken for a verdict.
        self.has_idle();
        prepared
    }

    /// Whether a connection is free, after letting go of those that have ended.
    fn has_idle(&mut self) -> bool {
        self.idle.retain(|(place, client)| {
            client
                .connection()
                .ended()
                .map(|error| self.slots.failed(place.clone(), error.into()))
                .is_none()
        });
        !self.idle.is_empty()
    }

    fn take_idle(&mut self) -> (Place, Box<Client>) {
        let best = (0..self.idle.len()).max_by_key(|&at| self.idle[at].1.prepared_rows() > 0);
        best.and_then(|best| self.idle.remove(best)).expect("a connection is free")
    }

    fn start(&mut self, mut batch: Batch) -> Result<(), Error> {
        let (place, mut client) = self.take_idle();
        if self.running == 0 {
            self.running_since = Instant::now();
        }
        // A replica that is short of budget answers what it can, and the others take the rest.
        let budget = client.budget_left().filter(|_| self.slots.count() > 1);
        client.set_batch_rows(self.batch_rows.min(budget.unwrap_or(usize::MAX)));
        let ask = move || {
            batch.tries += 1;
            let outcome = client.ask_rest(&batch.codes, &mut batch.answered);
            batch.ended = Instant::now();
            Event::Returned(place, client, batch, outcome)
        };
        // With nothing to do side by side, a thread would only add to the wait.
        match self.slots.count() {
            1 => drop(self.slots.events.send(ask())),
            _ => in_background(&self.slots.events, ask)?,
        }
        self.running += 1;
        Ok(())
    }

    /// Deals with one event. If that returns a batch, also tells whether it has been answered.
    fn wait(&mut self) -> Result<Option<(Batch, bool)>, Error> {
        self.slots.tend()?;
        match self.events.recv_timeout(TICK) {
            Ok(Event::Resolved(resolved)) => self.slots.resolved(resolved),
            Ok(Event::Dialled(place, Ok(client))) => self.admit(place, client),
            Ok(Event::Dialled(place, Err(error))) => self.slots.failed(place, error),
            Ok(Event::Returned(place, mut client, batch, outcome)) => {
                self.running -= 1;
                if self.running == 0 {
                    self.stats.query_seconds += (batch.ended - self.running_since).as_secs_f64();
                }
                self.stats.add_counts(&client.take_stats());
                let is_answered = outcome.is_ok();
                match outcome {
                    Ok(()) => self.idle.push_back((place, client)),
                    Err(error) if error.is_bad_input() => {
                        self.idle.push_back((place, client));
                        return Err(error);
                    }
                    Err(error) => {
                        let rows = batch.codes.len() / self.card.plan.input.values();
                        self.stats.moved_rows += (rows - batch.answered.rows(&self.card)) as u64;
                        self.slots.failed(place, error);
                    }
                }
                return Ok(Some((batch, is_answered)));
            }
            Err(_) => {}
        }
        Ok(None)
    }

    /// One that was dialled before the version was fixed may have another, and is dialled again.
    fn admit(&mut self, place: Place, mut client: Box<Client>) {
        self.stats.add_counts(&client.take_stats());
        if *client.card() == self.card {
            self.slots.connected(place.clone(), &client);
            self.idle.push_front((place, client));
        } else {
            self.slots.failed(place, Error::NoSuchVersion(self.card.version));
        }
    }
}

impl Drop for Replicas {
    fn drop(&mut self) {
        self.slots.handle.close();
    }
}
