//! A server and a client over real QUIC, with every answer checked against the model in the clear.

use std::net::SocketAddr;
use std::path::Path;

use serde::Serialize;
use tacita_client::prediction::Forecast;
use tacita_crypto::identity::PublicKey;
use tacita_plan::{Model, integer};
use tacita_protocol::prediction::{Engine, Prefer, Trust};

use super::party::{Order, Party, Spent};
use super::profile::ByCause;
use crate::link::{Link, Relay};
use crate::process::Process;
use crate::{Error, Launcher};

/// What is measured.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// The file that holds `model`.
    pub path: &'a Path,
    /// For checking the answers.
    pub model: &'a Model,
    /// At least one encoded row. Queries take them in turn.
    pub codes: &'a [u32],
}

/// What the two ends are told, and what lies between them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setting {
    /// The server's.
    pub engine: Engine,
    /// The server's too.
    pub trust: Trust,
    /// The client's.
    pub prefer: Prefer,
    /// `None` leaves loopback as it is.
    pub link: Option<Link>,
    /// Whether the client is left to measure the link, rather than being told.
    pub is_probed: bool,
}

/// One figure for each end.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct EachParty<T> {
    /// The end that holds the model.
    pub server: T,
    /// The end that holds the rows.
    pub client: T,
}

/// A real server and a real client, each in a process that takes orders from this one.
pub struct Rig<'a> {
    subject: Subject<'a>,
    setting: Setting,
    client: Party,
    server: Party,
    server_key: PublicKey,
    address: SocketAddr,
    _relay: Option<Relay>,
    pub(super) checked_rows: usize,
    pub(super) total_bytes: u64,
}

impl<'a> Rig<'a> {
    /// Starts both processes. They are not yet connected.
    pub fn start(
        launcher: &Launcher,
        subject: Subject<'a>,
        setting: Setting,
    ) -> Result<Self, Error> {
        let Setting { engine, trust, link, .. } = setting;
        let (mut server, mut client) = (Party::start(launcher)?, Party::start(launcher)?);
        let (server_key, client_key) =
            (server.order(Order::Identify)?, client.order(Order::Identify)?);
        let direct = server.order(Order::Serve {
            model: subject.path.into(),
            engine,
            trust,
            client: client_key,
        })?;
        let _relay = link.map(|link| Relay::start(link, direct)).transpose()?;
        let address = _relay.as_ref().map_or(direct, |relay| relay.address);
        Ok(Self {
            subject,
            setting,
            client,
            server,
            server_key,
            address,
            _relay,
            checked_rows: 0,
            total_bytes: 0,
        })
    }

    /// Replaces any earlier connection.
    pub fn connect(&mut self) -> Result<Spent, Error> {
        let Setting { prefer, link, is_probed, .. } = self.setting;
        let link = (!is_probed).then_some(link.unwrap_or(Link::LOOPBACK));
        let order = Order::Connect { address: self.address, server: self.server_key, link, prefer };
        self.client.order(order).inspect(|spent: &Spent| self.total_bytes += spent.bytes)
    }

    /// What any probes took, and what the client expects of its next call of `rows` rows.
    pub fn forecast(&mut self, rows: usize) -> Result<(Spent, Forecast), Error> {
        let (probes, forecast): (Spent, _) = self.client.order(Order::Forecast { rows })?;
        self.total_bytes += probes.bytes;
        Ok((probes, forecast))
    }

    /// Prepares the next query, which must be of `rows` rows, unless it is too large to hold.
    pub fn prepare(&mut self, rows: usize) -> Result<Option<Spent>, Error> {
        let spent: Option<Spent> = self.client.order(Order::Prepare { rows })?;
        self.total_bytes += spent.map_or(0, |it| it.bytes);
        Ok(spent)
    }

    /// Asks for the next `rows` rows, and fails unless the answers equal those in the clear.
    pub fn query(&mut self, rows: usize) -> Result<Spent, Error> {
        let Subject { model, codes, .. } = self.subject;
        let (card, plan) = (model.card(), &model.card().plan);
        let all = codes.chunks(plan.input.values());
        let first = self.checked_rows % all.len();
        let codes: Vec<_> = all.cycle().skip(first).take(rows).flatten().copied().collect();
        let outputs = integer::evaluate(plan, model.parameters(), &codes);
        let expected = outputs.chunks(plan.outputs()).map(|row| card.decode(row));
        let expected: Vec<_> = expected
            .map(|answers| answers.map(|it| Some(card.cells(&it?))))
            .collect::<Result<_, _>>()?;

        let (spent, answers): (Spent, Vec<Option<Vec<String>>>) =
            self.client.order(Order::Predict { codes })?;
        if answers != expected {
            return Err(crate::WRONG_ANSWER.into());
        }
        self.checked_rows += rows;
        self.total_bytes += spent.bytes;
        Ok(spent)
    }

    pub(super) fn peak_memory_bytes(&self) -> EachParty<Option<u64>> {
        self.of_each(Process::peak_memory_bytes)
    }

    /// Also gives the processor time that each party took for a mean one of the `runs`.
    pub(super) fn busy<T>(
        &mut self,
        runs: impl FnOnce(&mut Self) -> Result<Vec<T>, Error>,
    ) -> Result<(Vec<T>, EachParty<Option<f64>>), Error> {
        let (before, runs) = (self.of_each(Process::processor_seconds), runs(self)?);
        let after = self.of_each(Process::processor_seconds);
        let mean =
            |before: Option<f64>, after: Option<f64>| Some((after? - before?) / runs.len() as f64);
        let each = EachParty {
            server: mean(before.server, after.server),
            client: mean(before.client, after.client),
        };
        Ok((runs, each))
    }

    fn of_each<T>(&self, figure: fn(&Process) -> T) -> EachParty<T> {
        EachParty { server: figure(&self.server.process), client: figure(&self.client.process) }
    }

    /// Queries are a little slower from here on.
    pub(super) fn start_profile(&mut self) -> Result<(), Error> {
        self.server.order::<()>(Order::StartProfile)?;
        self.client.order(Order::StartProfile)
    }

    pub(super) fn profile(&mut self, calls: usize) -> Result<EachParty<Vec<ByCause<f64>>>, Error> {
        Ok(EachParty {
            server: self.server.order(Order::Profile(calls))?,
            client: self.client.order(Order::Profile(calls))?,
        })
    }
}
