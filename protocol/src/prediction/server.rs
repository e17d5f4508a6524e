//! The model owner's side.

use std::sync::Arc;

use bytemuck::cast_slice;
use tacita_circuits::{Secret, Wire};
use tacita_crypto::channel::Channel;
use tacita_crypto::garbling::Garbler;
use tacita_crypto::primitives::field::Field;
use tacita_crypto::primitives::{Backend, Block, Delta, Prg};
use tacita_crypto::supply::{Stock, Supply};
use tacita_crypto::{Error, Result, gmw, ot};
use tacita_plan::Model;
use tacita_plan::integer::{Parameters, Plan, TensorId};
use zeroize::Zeroizing;

use super::check::Check;
use super::coefficients::Coefficients;
use super::engine::Engine;
use super::lattice::{Layout, ServerMasks};
use super::live::{self, Ending, Role, Secrets};
use super::products::Weights;
use super::query::{Batch, Query};
use super::receipt::{self, Notary, Sealed};
use super::session::{Circuit, Session, When};
use crate::sharding::{Panel, Turnout};

/// A model ready to be served, on any number of connections at once.
#[derive(Clone)]
pub struct Served {
    model: Arc<Model>,
    /// Derived once for linear stages on shares, and guarded like the weights.
    derived: Option<Arc<(Weights, Coefficients)>>,
}

impl Served {
    /// Unless the engine is the boolean one, this takes about as long as a few predictions in the
    /// clear. If it is, only that engine's queries can be answered.
    pub fn new(model: Arc<Model>, engine: Engine) -> Self {
        let (plan, parameters) = (&model.card().plan, model.parameters());
        let derived = (engine != Engine::Boolean).then(|| {
            Arc::new((Weights::new(plan, parameters), Coefficients::lasting(plan, parameters)))
        });
        Self { model, derived }
    }

    /// The model itself.
    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }
}

/// Where a circuit's secrets come from.
pub enum Source<'a, 'shards> {
    /// A model that this server holds.
    Whole(&'a Served),
    /// A WiSARD whose tables are on shards.
    Sharded(&'a mut Panel<'shards>),
}

impl<'a> From<&'a Served> for Source<'a, '_> {
    fn from(served: &'a Served) -> Self {
        Self::Whole(served)
    }
}

impl<'a> Source<'a, '_> {
    fn whole(&self) -> Option<&'a Served> {
        if let Self::Whole(served) = self { Some(served) } else { None }
    }

    /// How many RAMs took part in the circuit, or 0 if none was missing. `None` if it is void.
    fn partial_rams(&self, plan: &Plan) -> Option<u32> {
        let Self::Sharded(panel) = self else { return Some(0) };
        let Turnout::Voted { rams } = panel.turnout() else { return None };
        let is_whole = plan.lone_wisard().is_some_and(|it| it.rams() == rams as usize);
        Some(if is_whole { 0 } else { rams })
    }
}

/// One connection's state. Any error wipes it, after which every call is refused.
pub struct ServerSession {
    transfers: ot::Sender,
    shared: Session,
    notary: Option<Notary>,
}

/// What the server keeps of a query that was prepared. Answering consumes it, since two labels of
/// one wire would reveal the offset, and masks serve once.
pub struct ServerPrepared {
    circuit: Circuit,
    batch: Batch,
    rest: Rest,
}

/// What remains to be done.
enum Rest {
    /// The circuit has been sent. For each of the client's inputs, its number of wires.
    Labels {
        seed: Zeroizing<[Block; 2]>,
        inputs: Vec<usize>,
    },
    Circuit(Served, Option<Box<ServerMasks>>),
}

impl ServerPrepared {
    /// The size of its batch.
    pub fn rows(&self) -> usize {
        self.batch.rows
    }
}

impl ServerSession {
    /// `binding` must be the same at both ends of this connection, and of no other.
    pub fn open(channel: &mut Channel, binding: &[u8; 32]) -> Result<Self> {
        Self::open_with(channel, binding, Backend::fastest())
    }

    /// The same with a chosen back end.
    pub fn open_with(channel: &mut Channel, binding: &[u8; 32], backend: Backend) -> Result<Self> {
        let transfers = ot::Sender::open(channel, binding, backend)?;
        Ok(Self { transfers, shared: Session::new(binding, backend), notary: None })
    }

    /// For a client that could otherwise try its luck with the checks on connection after connection.
    pub fn open_refereed(
        channel: &mut Channel,
        binding: &[u8; 32],
        referee: Arc<dyn ot::Referee>,
    ) -> Result<Self> {
        let backend = Backend::fastest();
        let transfers = ot::Sender::open_refereed(channel, binding, backend, referee)?;
        Ok(Self { transfers, shared: Session::new(binding, backend), notary: None })
    }

    /// Gives every row a [`Receipt`](super::Receipt). Call it before the first query, and never for a
    /// trusted client, which could steer its circuit to any answer.
    pub fn issue_receipts(&mut self, notary: Notary) {
        self.notary = Some(notary);
    }

    /// The silent transfers and triples that earlier queries have left.
    pub fn stock(&self) -> Stock {
        self.shared.stock()
    }

    /// The other half of [`ClientSession::query`](super::ClientSession::query).
    pub fn answer<'a, 'shards: 'a>(
        &mut self,
        channel: &mut Channel,
        source: impl Into<Source<'a, 'shards>>,
        query: &Query,
    ) -> Result<()> {
        let _span = tracing::trace_span!("query").entered();
        self.guarded(channel, |session, channel| {
            let source = source.into();
            let (circuit, masks) = session.start(channel, &source, query, When::Now)?;
            session.finish(channel, &circuit, masks, source, query)
        })
    }

    /// Does all of a query that needs no rows.
    pub fn prepare<'a, 'shards: 'a>(
        &mut self,
        channel: &mut Channel,
        source: impl Into<Source<'a, 'shards>>,
        query: &Query,
    ) -> Result<ServerPrepared> {
        self.guarded(channel, |session, channel| {
            let source = source.into();
            let (circuit, masks) = session.start(channel, &source, query, When::Ahead)?;
            let rest = match source.whole().filter(|_| !query.schedule.is_one_way()) {
                Some(served) => Rest::Circuit(served.clone(), masks.map(Box::new)),
                None => {
                    let seed = Zeroizing::new([Block::random(), Block::random()]);
                    let mut drawn =
                        Drawn { labels: Prg::with_wide_seed(*seed), inputs: Vec::new() };
                    let server = Server::new(session.transfers.delta()?, &mut drawn, &source, None);
                    server.garble(channel, &circuit, source, query, session.notary.as_ref())?;
                    Rest::Labels { seed, inputs: drawn.inputs }
                }
            };
            Ok(ServerPrepared { circuit, batch: query.batch.clone(), rest })
        })
    }

    /// The rest of that query.
    pub fn answer_prepared(
        &mut self,
        channel: &mut Channel,
        prepared: ServerPrepared,
    ) -> Result<()> {
        let ServerPrepared { circuit, batch, rest } = prepared;
        self.guarded(channel, |session, channel| match rest {
            Rest::Labels { seed, inputs } => {
                session.shared.owns(&circuit)?;
                let mut labels = Prg::with_wide_seed(*seed);
                inputs.into_iter().try_for_each(|wires| {
                    session
                        .transfers
                        .extend(channel, wires)
                        .map(|it| it.steer(channel, &mut labels))
                })
            }
            Rest::Circuit(served, masks) => {
                let query = Query { plan: &served.model.card().plan, batch };
                session.shared.resume(&circuit, &query)?;
                session.finish(channel, &circuit, masks.map(|it| *it), (&served).into(), &query)
            }
        })
    }

    fn guarded<T>(
        &mut self,
        channel: &mut Channel,
        step: impl FnOnce(&mut Self, &mut Channel) -> Result<T>,
    ) -> Result<T> {
        self.transfers.delta()?;
        let result = step(self, channel).and_then(|result| {
            channel.flush();
            channel.check().map(|()| result)
        });
        result.inspect_err(|_| {
            self.transfers.destroy();
            self.shared.destroy();
        })
    }

    fn start(
        &mut self,
        channel: &mut Channel,
        source: &Source,
        query: &Query,
        when: When,
    ) -> Result<(Circuit, Option<ServerMasks>)> {
        let is_ready = match source.whole() {
            Some(served) => {
                served.derived.is_some() || query.schedule.shared(query.plan).count() == 0
            }
            // A shard's work may have to be done again, which only a one-way schedule allows.
            None => query.schedule.is_one_way(),
        };
        if !is_ready {
            return Err(Error::WrongInput);
        }
        let parameters = source.whole().map_or(&[][..], |served| served.model.parameters());
        self.shared.start(
            channel,
            query,
            when,
            |channel, binding| {
                Supply::of_server(channel, &mut self.transfers, binding, query.trust)
            },
            |channel, layout, binding| ServerMasks::exchange(channel, layout, binding, parameters),
        )
    }

    fn finish(
        &mut self,
        channel: &mut Channel,
        circuit: &Circuit,
        masks: Option<ServerMasks>,
        source: Source,
        query: &Query,
    ) -> Result<()> {
        let delta = self.transfers.delta()?.clone();
        let inputs: &mut dyn Offer = match self.shared.supply_for(query) {
            Some(supply) => supply,
            None => &mut self.transfers,
        };
        Server::new(&delta, inputs, &source, masks).garble(
            channel,
            circuit,
            source,
            query,
            self.notary.as_ref(),
        )
    }
}

struct Server<'a> {
    delta: &'a Delta,
    inputs: &'a mut dyn Offer,
    /// Empty for a front server.
    parameters: &'a [Parameters],
    masks: Option<ServerMasks>,
}

impl<'a> Server<'a> {
    fn new<'m: 'a>(
        delta: &'a Delta,
        inputs: &'a mut dyn Offer,
        source: &Source<'m, '_>,
        masks: Option<ServerMasks>,
    ) -> Self {
        let parameters = source.whole().map_or(&[][..], |served| served.model.parameters());
        Self { delta, inputs, parameters, masks }
    }

    fn garble(
        self,
        channel: &mut Channel,
        circuit: &Circuit,
        mut source: Source,
        query: &Query,
        notary: Option<&Notary>,
    ) -> Result<()> {
        let delta = self.delta;
        let fresh = (query.is_sealed() && !query.has_lasting_rho()).then(|| {
            let _span = tracing::trace_span!("check").entered();
            Coefficients::fresh(query, self.parameters, self.masks.as_ref())
        });
        let input = self.inputs.offer(channel, self.delta, query.input_wires())?;
        let mut garbler = Garbler::new(channel, self.delta, circuit.number, circuit.backend);
        let mut secrets = Secrets::default();
        match &mut source {
            Source::Whole(served) => {
                let (weights, lasting) = served.derived.as_deref().map(|it| (&it.0, &it.1)).unzip();
                let coefficients = fresh.as_ref().or(lasting);
                secrets = Secrets { parameters: Some(self.parameters), weights, coefficients };
            }
            Source::Sharded(panel) => garbler.keepers = Some(*panel),
        }
        let Ending { mut colours, labels, seals } =
            live::run((garbler, self), query, secrets, input, *circuit.pools)?;
        let rams = source.partial_rams(query.plan);
        if rams.is_none() {
            colours.fill(0);
        }
        let (length, mut keys) = (colours.len() / seals.len().max(1), seals.iter());
        for colours in colours.chunks_mut(length) {
            keys.next().into_iter().for_each(|seal| channel.write(&seal.apply(colours)));
            channel.write(cast_slice(colours));
        }
        let sealed = Sealed { plan: query.plan, rows: query.rows, labels: &labels, seals: &seals };
        match (notary, rams) {
            (Some(notary), Some(rams)) => notary.issue(channel, &sealed, delta.block(), rams),
            // Commitments would decode a void circuit.
            (Some(_), None) => {
                channel.write(&vec![0; query.rows * receipt::sent_bytes(query.plan)])
            }
            (None, _) => {}
        }
        Ok(())
    }
}

impl Role for Server<'_> {
    const CORRECTS: bool = true;

    fn input(&mut self, channel: &mut Channel, own: &[u32], bits: usize) -> Result<Wire<Block>> {
        self.inputs.offer(channel, self.delta, own.len() * bits)
    }

    fn supply(&mut self) -> Option<&mut Supply> {
        self.inputs.supply()
    }

    fn add_lattice<'a>(
        &mut self,
        channel: &mut Channel,
        stage: usize,
        converted: &dyn Fn(TensorId) -> &'a [u32],
        sums: &mut [u64],
    ) -> Result<()> {
        let masks = self.masks.as_mut().expect("lattice terms have masks");
        masks.unmask(channel, stage, converted, &self.parameters[stage], sums)
    }

    fn challenge(
        &mut self,
        channel: &mut Channel,
        layout: &Layout,
        check: &mut Check,
        own: &mut [u32],
    ) -> Result<()> {
        // Nothing is revealed on the strength of a message that did not arrive.
        channel.check()?;
        let challenge = self.masks.take().expect("guards have masks").reveal();
        channel.write(&challenge.seed.to_bytes());
        check.set_equations(&challenge.equations);
        own[..layout.guards()].copy_from_slice(&challenge.offsets);
        Ok(())
    }

    fn addends(own: &[u32]) -> Secret<&[u32]> {
        Some(own)
    }

    fn share_of_client(field: Field, own: u64) -> u64 {
        field.neg(own)
    }
}

/// How the client's numbers get onto wires.
trait Offer {
    /// The labels for 0 of its next `wires` bits.
    fn offer(&mut self, channel: &mut Channel, delta: &Delta, wires: usize) -> Result<Wire<Block>>;

    /// Where the labels come from, if that has triples too.
    fn supply(&mut self) -> Option<&mut Supply> {
        None
    }
}

impl Offer for ot::Sender {
    fn offer(&mut self, channel: &mut Channel, _: &Delta, wires: usize) -> Result<Wire<Block>> {
        Ok(self.extend(channel, wires)?.randomise(channel))
    }
}

impl Offer for Supply {
    fn offer(&mut self, channel: &mut Channel, delta: &Delta, wires: usize) -> Result<Wire<Block>> {
        gmw::offer(channel, self, delta.block(), wires)
    }

    fn supply(&mut self) -> Option<&mut Supply> {
        Some(self)
    }
}

/// Input labels drawn now, to be transferred later.
struct Drawn {
    labels: Prg,
    inputs: Vec<usize>,
}

impl Offer for Drawn {
    fn offer(&mut self, _: &mut Channel, _: &Delta, wires: usize) -> Result<Wire<Block>> {
        let mut labels = Wire::zeros(wires);
        self.labels.mask(&mut labels);
        self.inputs.push(labels.len());
        Ok(labels)
    }
}
