//! One connection to one server.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tacita_crypto::Violation;
use tacita_crypto::channel::Channel;
use tacita_crypto::identity::{Identity, PublicKey};
use tacita_data::Rows;
use tacita_plan::card::Version;
use tacita_plan::{Answer, Card};
use tacita_protocol::prediction::{
    ClientPrepared, ClientSession, Engine, MAX_RECEIPT_BITS, Outputs, Query, Stock, Trust,
    max_rows, receipt_bits,
};
use tacita_protocol::requests::{
    Hello, MAX_NAME_BYTES, MAX_PREPARED_BATCHES, MAX_RESTARTS, Offer, Request, Turnout, Welcome,
};
use tacita_transport::{Connection, Dialer, Host, Service};

use super::call::Call;
use super::planning::{self, Forecast, Planning};
use super::{Error, Options, Replies, Stats, memory};

/// How long a server that is alive may keep us waiting: longer than its queue does.
const PATIENCE: Duration = Duration::from_secs(90);

/// A connection to one version of one model. After a failure of the connection, make another.
pub struct Client {
    connection: Connection,
    channel: Channel,
    /// `None` after an error, which leaves the two ends out of step.
    session: Option<ClientSession>,
    offer: Arc<Offer<Card>>,
    allow_partial: bool,
    memory: u64,
    /// Rows answered on this connection.
    spent: u64,
    planning: Planning,
    prepared: VecDeque<Prepared>,
    stats: Stats,
}

struct Prepared {
    batch: ClientPrepared,
    /// What we and the server hold for it.
    bytes: [u64; 2],
    kind: String,
}

/// How many of a sharded WiSARD's RAMs took part in a circuit, if not all did.
type PartialRams = Option<u32>;

impl Client {
    /// `model` is needed only if the server has several.
    pub fn connect(
        server: SocketAddr,
        server_key: PublicKey,
        identity: &Identity,
        model: Option<&str>,
    ) -> Result<Self, Error> {
        let options = Options { model: model.map(Into::into), ..Options::default() };
        Self::connect_with(server, server_key, identity, &options)
    }

    /// The same with all options but [`Options::connections`].
    pub fn connect_with(
        server: SocketAddr,
        server_key: PublicKey,
        identity: &Identity,
        options: &Options,
    ) -> Result<Self, Error> {
        let dialer =
            Dialer::new(identity, [server_key], Service::Prediction).over(options.transport);
        Self::dial(&dialer, server.into(), (options, None), |_| ())
    }

    /// `reached` is shown the connection as soon as there is one.
    pub(super) fn dial(
        dialer: &Dialer,
        server: Host,
        wanted: (&Options, Option<Version>),
        reached: impl FnOnce(&Connection),
    ) -> Result<Self, Error> {
        if wanted.0.model.as_ref().is_some_and(|name| name.len() > MAX_NAME_BYTES) {
            return Err(Error::LongName);
        }
        let start = Instant::now();
        let (connection, stream) = dialer.connect(server)?;
        reached(&connection);
        Self::set_up(connection.clone(), Channel::new(Box::new(stream)), wanted, start)
            .inspect_err(|_| connection.close(""))
    }

    fn set_up(
        connection: Connection,
        mut channel: Channel,
        (options, version): (&Options, Option<Version>),
        start: Instant,
    ) -> Result<Self, Error> {
        connection.set_patience(PATIENCE);
        let Options { allow_partial, memory, link, prefer, receipts, .. } = *options;
        let hello = Hello { model: options.model.clone(), version, allow_partial, receipts };
        channel.send(&hello);
        let welcome =
            channel.receive(memory::welcome_bytes(memory)).map_err(|error| match error {
                tacita_crypto::Error::Violation(Violation::OversizedMessage {
                    announced, ..
                }) if announced <= Welcome::MAX_BYTES => memory::too_long(announced, memory),
                _ => error.into(),
            });
        let offer = match welcome? {
            Welcome::Offer(offer) => *offer,
            Welcome::NoSuchModel { served } => {
                return Err(match hello.model.clone() {
                    Some(name) => Error::UnknownModel { name, served },
                    None => Error::SeveralModels { served },
                });
            }
            Welcome::NoSuchVersion => {
                let malformed = || tacita_crypto::Error::from(Violation::MalformedMessage).into();
                return Err(hello.version.map_or_else(malformed, Error::NoSuchVersion));
            }
        };
        let bytes = channel.traffic().received;
        let Offer { name, terms, card, rows_left, is_sharded } = offer;
        if let Some(other) = options.card.and_then(|pin| card.hash_unless(pin)) {
            return Err(Error::OtherCard(other));
        }
        let (card, query_memory) = memory::admit(&card, bytes, memory)?;
        if receipts && terms.trust == Trust::Client {
            return Err(Error::NoReceipts);
        } else if receipts && receipt_bits(&card.plan) > MAX_RECEIPT_BITS {
            return Err(Error::TooLargeForReceipts(receipt_bits(&card.plan)));
        }
        let offer = Arc::new(Offer { name, terms, card, rows_left, is_sharded });
        let mut session = ClientSession::open(&mut channel, &connection.binding())?;
        if receipts {
            session.expect_receipts();
        }
        let stats = Stats {
            setup_seconds: start.elapsed().as_secs_f64(),
            setup_bytes: channel.traffic().bytes(),
            connections: 1,
            trust: terms.trust,
            transport: connection.transport(),
            ..Stats::default()
        };
        let round_trip = connection.least_round_trip();
        Ok(Self {
            connection,
            channel,
            session: Some(session),
            planning: Planning::new(offer.clone(), query_memory, (link, prefer), round_trip),
            offer,
            allow_partial,
            memory,
            spent: 0,
            prepared: VecDeque::new(),
            stats,
        })
    }

    /// What the model takes and gives. It stays the same for this connection.
    pub fn card(&self) -> &Card {
        &self.offer.card
    }

    /// The server's name for the model. Like the card's names, it is the peer's text.
    pub fn model_name(&self) -> &str {
        &self.offer.name
    }

    /// The server's choice of how to run the model.
    pub fn engine(&self) -> Engine {
        self.offer.terms.engine
    }

    /// Whether the server checks that we keep to the protocol. Our privacy is the same either way.
    pub fn trust(&self) -> Trust {
        self.offer.terms.trust
    }

    /// What this connection has cost so far.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    pub(super) fn take_stats(&mut self) -> Stats {
        std::mem::take(&mut self.stats)
    }

    /// What was left of the day's budget for our key when we connected.
    pub fn budget_at_start(&self) -> u64 {
        self.offer.rows_left
    }

    /// The same less this connection's rows, unless that leaves none.
    pub(super) fn budget_left(&self) -> Option<usize> {
        let left = self.offer.rows_left.saturating_sub(self.spent);
        usize::try_from(left).ok().filter(|&left| left > 0)
    }

    /// Closing it from another thread ends a query that is under way.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// False once the connection is known to have ended.
    pub fn is_connected(&self) -> bool {
        self.connection.ended().is_none()
    }

    /// How many rows share their round trips: as set, or else whatever is fastest on a fast link.
    /// Over a slow one, a call may take more at a time.
    pub fn batch_rows(&self) -> usize {
        let fastest = || self.offer.terms.planner(&self.card().plan).cached_rows();
        self.planning.batch_rows.unwrap_or_else(fastest)
    }

    /// A size beyond what the model takes at once is lowered to that.
    pub fn set_batch_rows(&mut self, rows: usize) {
        self.planning.batch_rows = Some(rows.clamp(1, max_rows(&self.card().plan)));
    }

    /// Measures the link, if that is worth it for a call of `rows`, and gives the size of its
    /// batches. That is `batch_rows`, if it is given.
    pub(super) fn plan(&mut self, rows: usize, batch_rows: Option<usize>) -> Result<usize, Error> {
        self.planning.batch_rows = batch_rows;
        self.measure_link(rows)?;
        Ok(self.planning.batch_rows(rows))
    }

    fn measure_link(&mut self, rows: usize) -> Result<(), Error> {
        while self.planning.wants_probe(rows, self.spent) {
            let session = self.session.take().ok_or(tacita_crypto::Error::SessionEnded)?;
            let (start, before) = (Instant::now(), self.channel.traffic());
            self.connection.set_patience(PATIENCE);
            let probed = self.planning.probe(&mut self.channel, &self.connection);
            probed.inspect_err(|_| self.connection.close(""))?;
            self.session = Some(session);
            let bytes = (self.channel.traffic() - before).bytes();
            self.stats.setup_seconds += start.elapsed().as_secs_f64();
            self.stats.setup_bytes += bytes;
            self.stats.probe_bytes += bytes;
        }
        Ok(())
    }

    /// How a call of `rows` rows would now be run with nothing prepared, and what it would cost.
    pub fn forecast(&mut self, rows: usize) -> Result<Forecast, Error> {
        self.measure_link(rows)?;
        Ok(self.planning.forecast(rows, self.stock())?)
    }

    /// For a batch of `rows`, over the link as it is known.
    pub(super) fn row_bytes(&mut self, rows: usize) -> Option<u64> {
        let parts = self.planning.forecast(rows, self.stock()).ok()?.parts;
        Some(parts.iter().map(|part| part.bytes()).sum::<u64>() / rows as u64)
    }

    fn stock(&self) -> Stock {
        self.session.as_ref().map(ClientSession::stock).unwrap_or_default()
    }

    /// For each row, each head's answer.
    ///
    /// A row that the card refuses travels as a dummy, and [`Error::Refused`] then carries the other
    /// rows' answers, as it does if a row turns out to be out of range. The server sees the same either
    /// way, so long as the caller also carries on.
    pub fn predict(&mut self, rows: &Rows) -> Result<Vec<Vec<Answer>>, Error> {
        let call = Call::new(self.card(), rows, memory::most_rows(self.card(), self.memory))?;
        let replies = self.ask(&call.codes)?;
        call.finish(self.card(), &replies, |row| row.answers)
    }

    /// The unread replies to the codes from [`Card::encode_each`].
    pub fn ask(&mut self, codes: &[u32]) -> Result<Replies, Error> {
        let mut replies =
            Replies::with_room(self.card(), codes.len() / self.card().plan.input.values());
        self.ask_rest(codes, &mut replies).map(|()| replies)
    }

    /// Asks for the rows beyond those in `replies`, and adds each batch that arrives whole.
    pub(super) fn ask_rest(&mut self, codes: &[u32], replies: &mut Replies) -> Result<(), Error> {
        let width = self.card().plan.input.values();
        if !codes.len().is_multiple_of(width) {
            return Err(tacita_crypto::Error::WrongInput.into());
        }
        let mut rest = &codes[replies.rows(self.card()) * width..];
        let mut batch_rows = None;
        while let rows_left @ 1.. = rest.len() / width {
            let prepared = self.prepared.pop_front_if(|it| it.batch.rows() <= rows_left);
            let rows = match (&prepared, batch_rows) {
                (Some(prepared), _) => prepared.batch.rows(),
                (None, Some(rows)) => rows,
                (None, None) => *batch_rows.insert(self.plan(rows_left, self.planning.batch_rows)?),
            };
            let rows = rows.min(rows_left);
            let batch;
            (batch, rest) = rest.split_at(rows * width);
            let (outputs, partial_rams) = self.query(batch, rows, prepared)?;
            replies.push(outputs, partial_rams);
        }
        Ok(())
    }

    /// Fetches ahead all that does not depend on the data, for `rows` queries of one row each.
    pub fn prepare(&mut self, rows: usize) -> Result<(), Error> {
        self.prepare_batches(rows, 1)
    }

    /// The same for `batches` queries of `rows` rows each. Predictions use each batch once, oldest
    /// first, whenever they have enough rows to fill it.
    pub fn prepare_batches(&mut self, batches: usize, rows: usize) -> Result<(), Error> {
        let (offer, stock) = (self.offer.clone(), self.stock());
        let planner = offer.terms.planner(&offer.card.plan);
        planner.one_way(rows)?;
        self.measure_link(rows)?;
        let free = self.free_for_preparing();
        let room = |query: &Query| {
            let supply = query.stock_after(stock).memory();
            let [own, of_server] = query.prepared_bytes()?;
            let rooms = [(free[0], own), (free[1].saturating_sub(supply), of_server)];
            let rooms = rooms.into_iter().filter_map(|(free, each)| free.checked_div(each));
            let slots = MAX_PREPARED_BATCHES - self.prepared.len();
            Ok::<_, Error>(rooms.fold(slots as u64, u64::min) as usize)
        };
        let has_room = |query: &Query| room(query).is_ok_and(|room| room >= batches);
        let schedule = self.planning.schedule_ahead(rows, stock, has_room)?;
        let query = planning::query(planner, schedule.clone(), rows)?;
        let (room, bytes) = (room(&query)?, query.prepared_bytes()?);
        if batches > room {
            return Err(Error::TooMuchPrepared { batches, room });
        }
        let before = self.stats.clone();
        let request = Request::Prepare { batches, rows, schedule };
        let fetched = self.request(request, Instant::now(), |session, channel| {
            let mut fetch = |channel: &mut Channel| session.prepare(channel, &query);
            (0..batches)
                .map(|_| Ok(until_valid(channel, &offer, false, &mut fetch)?.0))
                .collect::<Result<Vec<_>, _>>()
        })?;
        let kind = query.schedule().kind();
        let keep = |batch| Prepared { batch, bytes, kind: kind.clone() };
        self.prepared.extend(fetched.into_iter().map(keep));
        self.stats.prepare_seconds += self.stats.query_seconds - before.query_seconds;
        self.stats.prepare_bytes += self.stats.query_bytes - before.query_bytes;
        Ok(())
    }

    /// The bytes that we and the server can still hold.
    fn free_for_preparing(&self) -> [u64; 2] {
        let limits = [memory::prepared_bytes(self.memory), self.offer.terms.kept_memory()];
        [0, 1].map(|end| limits[end] - self.prepared.iter().map(|it| it.bytes[end]).sum::<u64>())
    }

    /// How many rows are prepared and not yet used.
    pub fn prepared_rows(&self) -> usize {
        self.prepared.iter().map(|it| it.batch.rows()).sum()
    }

    fn query(
        &mut self,
        codes: &[u32],
        rows: usize,
        prepared: Option<Prepared>,
    ) -> Result<(Outputs, PartialRams), Error> {
        let (before, allow_partial) = (self.channel.traffic(), self.allow_partial);
        let (offer, start) = (self.offer.clone(), Instant::now());
        let (outputs, kind) = match prepared {
            Some(Prepared { batch, kind, .. }) => {
                let outputs = self.request(Request::QueryPrepared, start, |session, channel| {
                    Ok((session.query_prepared(channel, batch, codes)?, None))
                });
                (outputs?, kind)
            }
            None => {
                let schedule = self.planning.schedule(rows, self.stock());
                let planner = offer.terms.planner(&offer.card.plan);
                let query = planning::query(planner, schedule.clone(), rows)?;
                let request = Request::Query { rows, schedule };
                let outputs = self.request(request, start, |session, channel| {
                    until_valid(channel, &offer, allow_partial, |channel| {
                        session.query(channel, &query, codes)
                    })
                });
                (outputs?, query.schedule().kind())
            }
        };
        (self.stats.link, self.stats.schedule) = (self.planning.link(), Some(kind));
        self.spent += rows as u64;
        self.stats.rows += rows as u64;
        self.stats.batches += 1;
        self.stats.round_trips = (self.channel.traffic() - before).round_trips;
        Ok(outputs)
    }

    /// Runs `exchange` with `request` in front of its first message. Its time counts from `start`.
    fn request<T>(
        &mut self,
        request: Request,
        start: Instant,
        exchange: impl FnOnce(&mut ClientSession, &mut Channel) -> tacita_crypto::Result<T>,
    ) -> Result<T, Error> {
        let mut session = self.session.take().ok_or(tacita_crypto::Error::SessionEnded)?;
        let before = self.channel.traffic();
        self.connection.set_patience(PATIENCE);
        self.channel.send(&request);
        let result =
            exchange(&mut session, &mut self.channel).inspect_err(|_| self.connection.close(""))?;
        self.session = Some(session);
        self.stats.query_seconds += start.elapsed().as_secs_f64();
        let traffic = self.channel.traffic() - before;
        self.stats.query_bytes += traffic.bytes();
        self.stats.upload_bytes += traffic.sent;
        Ok(result)
    }
}

/// Receives a circuit, again and again while the server says that a shard has made it void. Only
/// the server's word counts: nothing here looks at the outputs.
fn until_valid<T>(
    channel: &mut Channel,
    offer: &Offer<Card>,
    allow_partial: bool,
    mut receive: impl FnMut(&mut Channel) -> tacita_crypto::Result<T>,
) -> tacita_crypto::Result<(T, PartialRams)> {
    let Some(wisard) = offer.card.plan.lone_wisard().filter(|_| offer.is_sharded) else {
        return Ok((receive(channel)?, None));
    };
    let all = wisard.rams() as u32;
    // One more than the server allows itself, so that we hear its reason for giving up.
    for _ in 0..=MAX_RESTARTS + 1 {
        let circuit = receive(channel)?;
        match channel.receive(Turnout::MAX_BYTES)? {
            Turnout::Void => {}
            Turnout::Voted { rams } if rams == all => return Ok((circuit, None)),
            Turnout::Voted { rams } if allow_partial && (1..all).contains(&rams) => {
                return Ok((circuit, Some(rams)));
            }
            Turnout::Voted { .. } => break,
        }
    }
    Err(Violation::InvalidTurnout.into())
}

impl Drop for Client {
    fn drop(&mut self) {
        self.connection.close("");
    }
}
