//! The data owner's side. It sends only OT messages, RLWE ciphertexts and values under fresh pads,
//! all of fixed sizes, and carries on alike whatever it receives.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use subtle::{Choice, ConstantTimeEq};
use tacita_circuits::{Secret, Wire};
use tacita_crypto::channel::{Channel, Transport};
use tacita_crypto::garbling::Evaluator;
use tacita_crypto::ot::{self, Choices};
use tacita_crypto::primitives::field::Field;
use tacita_crypto::primitives::{Backend, Block};
use tacita_crypto::supply::{Stock, Supply};
use tacita_crypto::{Error, Result, gmw};
use tacita_plan::integer::{Plan, TensorId, largest_code};
use zeroize::Zeroizing;

use super::check::Check;
use super::lattice::{ClientMasks, Layout};
use super::live::{self, Ending, Role, Secrets};
use super::query::{Batch, Query};
use super::receipt::{self, Sealed};
use super::session::{Circuit, Session, When};

/// What a query reveals, in a shape that depends on no row.
///
/// Whether a row opens can depend on the row if the server cheats, so a caller must not let the
/// server see any difference: no early stop, no retry, and no branch while the server is watching.
pub struct Outputs {
    /// Row after row. A row that did not open is noise.
    pub numbers: Zeroizing<Vec<u32>>,
    /// For each row, whether its seal was the right one.
    pub opened: Vec<Choice>,
    /// Row after row, each [`Receipt::proof`](super::Receipt::proof), if the server issues them.
    pub proofs: Zeroizing<Vec<u8>>,
}

/// One connection's state. After an error, the two ends are out of step.
pub struct ClientSession {
    pub(super) transfers: ot::Receiver,
    pub(super) shared: Session,
    /// Shared by prepared batches, since a plan can be far larger than they are.
    plan: Option<Arc<Plan>>,
}

/// All that was done ahead for one query of exactly its number of rows.
pub struct ClientPrepared {
    plan: Arc<Plan>,
    batch: Batch,
    pub(super) start: Start,
    /// What the server sent of a one-way schedule.
    recording: Option<Bytes>,
}

/// A query whose circuit has yet to begin.
pub(super) struct Start {
    pub circuit: Circuit,
    pub masks: Option<ClientMasks>,
}

impl ClientPrepared {
    /// The size of its batch.
    pub fn rows(&self) -> usize {
        self.batch.rows
    }
}

impl ClientSession {
    /// `binding` must be the same at both ends of this connection, and of no other.
    pub fn open(channel: &mut Channel, binding: &[u8; 32]) -> Result<Self> {
        Self::open_with(channel, binding, Backend::fastest())
    }

    /// The same with a chosen back end.
    pub fn open_with(channel: &mut Channel, binding: &[u8; 32], backend: Backend) -> Result<Self> {
        let transfers = ot::Receiver::open(channel, binding, backend)?;
        Ok(Self { transfers, shared: Session::new(binding, backend), plan: None })
    }

    /// The other half of [`ServerSession::issue_receipts`](super::ServerSession::issue_receipts).
    pub fn expect_receipts(&mut self) {
        self.shared.has_receipts = true;
    }

    /// The silent transfers and triples that earlier queries have left.
    pub fn stock(&self) -> Stock {
        self.shared.stock()
    }

    /// Predicts the encoded rows in `codes` as one batch.
    pub fn query(
        &mut self,
        channel: &mut Channel,
        query: &Query,
        codes: &[u32],
    ) -> Result<Outputs> {
        let _span = tracing::trace_span!("query").entered();
        let start = self.start(channel, query, When::Now)?;
        start.evaluate(channel, self.inputs(query), query, codes)
    }

    /// Does all of a query that needs no rows, and keeps [`Query::prepared_bytes`] in memory.
    pub fn prepare(&mut self, channel: &mut Channel, query: &Query) -> Result<ClientPrepared> {
        let [bytes, _] = query.prepared_bytes().map_err(|_| Error::WrongInput)?;
        let (start, mut recording) = (self.start(channel, query, When::Ahead)?, None);
        if query.schedule.is_one_way() {
            let receipts = usize::from(start.circuit.has_receipts) * query.rows;
            let mut material = vec![0; bytes as usize + receipts * receipt::sent_bytes(query.plan)];
            channel.read(&mut material);
            recording = Some(material.into());
        }
        channel.check()?;
        self.plan.take_if(|shared| **shared != *query.plan);
        let plan = self.plan.get_or_insert_with(|| Arc::new(query.plan.clone())).clone();
        Ok(ClientPrepared { plan, batch: query.batch.clone(), start, recording })
    }

    /// The rest of that query.
    pub fn query_prepared(
        &mut self,
        channel: &mut Channel,
        prepared: ClientPrepared,
        codes: &[u32],
    ) -> Result<Outputs> {
        self.resume(channel, prepared, |start, channel, inputs, query| {
            start.evaluate(channel, inputs, query, codes)
        })
    }

    /// Gives `evaluate` a prepared query, the channel that its circuit is read from, and its inputs.
    pub(super) fn resume(
        &mut self,
        channel: &mut Channel,
        ClientPrepared { plan, batch, start, recording }: ClientPrepared,
        evaluate: impl FnOnce(Start, &mut Channel, &mut dyn Choose, &Query) -> Result<Outputs>,
    ) -> Result<Outputs> {
        let query = Query { plan: &plan, batch };
        self.shared.resume(&start.circuit, &query)?;
        let Some(recording) = recording else {
            return evaluate(start, channel, self.inputs(&query), &query);
        };
        let mut inputs = Steered { transfers: &mut self.transfers, server: channel };
        evaluate(start, &mut Channel::new(Box::new(Recording(recording))), &mut inputs, &query)
    }

    fn start(&mut self, channel: &mut Channel, query: &Query, when: When) -> Result<Start> {
        self.start_with(channel, query, when, ClientMasks::exchange)
    }

    /// The steps before the circuit, which need no row.
    pub(super) fn start_with(
        &mut self,
        channel: &mut Channel,
        query: &Query,
        when: When,
        exchange: impl FnOnce(&mut Channel, Arc<Layout>, &[u8; 32]) -> Result<ClientMasks>,
    ) -> Result<Start> {
        let supply = |channel: &mut _, binding: &_| {
            Supply::of_client(channel, &mut self.transfers, binding, query.trust)
        };
        let (circuit, masks) = self.shared.start(channel, query, when, supply, exchange)?;
        Ok(Start { circuit, masks })
    }

    pub(super) fn inputs(&mut self, query: &Query) -> &mut dyn Choose {
        match self.shared.supply_for(query) {
            Some(supply) => supply,
            None => &mut self.transfers,
        }
    }
}

impl Start {
    pub fn evaluate(
        self,
        channel: &mut Channel,
        inputs: &mut dyn Choose,
        query: &Query,
        codes: &[u32],
    ) -> Result<Outputs> {
        let (Self { circuit, masks }, plan) = (self, query.plan);
        let (any_bits, bits) = (codes.iter().fold(0, |any, code| any | code), plan.input.bits);
        if codes.len() != query.rows * plan.input.values() || any_bits > largest_code(bits) {
            return Err(Error::WrongInput);
        }
        // Comes before the garbler's first message, so that it rides with the request.
        let input = match masks.as_ref().filter(|_| query.guarded().is_some()) {
            None => inputs.choose(channel, codes, bits as usize)?,
            Some(masks) => {
                let mut joined = Wire::zeros(query.input_wires());
                spell(&mut joined, [(codes, bits), (&masks.key(), 2)]);
                inputs.choose(channel, &joined, 1)?
            }
        };
        let party =
            (Evaluator::new(channel, circuit.number, circuit.backend), Client { inputs, masks });
        let Ending { colours: mut numbers, labels, seals } =
            live::run(party, query, Secrets::default(), input, *circuit.pools)?;

        let shapes = plan.output_shapes();
        let widths =
            shapes.iter().flat_map(|shape| std::iter::repeat_n(shape.bits, shape.values()));
        let rows_per_seal = query.rows / seals.len().max(1);
        let (mut keys, mut opened) = (seals.iter(), Vec::with_capacity(query.rows));
        for numbers in numbers.chunks_mut(rows_per_seal * plan.outputs()) {
            let has_opened = match keys.next() {
                Some(seal) => seal.apply(numbers).ct_eq(&channel.read_array::<16>()?),
                None => Choice::from(1),
            };
            opened.extend(std::iter::repeat_n(has_opened, rows_per_seal));
            for (number, bits) in numbers.iter_mut().zip(widths.clone().cycle()) {
                *number =
                    (*number ^ u32::from_le_bytes(channel.read_array()?)) & largest_code(bits);
            }
        }
        let sealed = Sealed { plan, rows: query.rows, labels: &labels, seals: &seals };
        let proofs = if circuit.has_receipts { sealed.receive(channel) } else { Vec::new().into() };
        channel.check().map(|()| Outputs { numbers, opened, proofs })
    }
}

/// Puts two lists of numbers, each with its width, into `bits`: each list bit after bit.
fn spell(bits: &mut [u32], lists: [(&[u32], u32); 2]) {
    let spelt = lists.into_iter().flat_map(|(numbers, width)| {
        (0..width).flat_map(move |bit| numbers.iter().map(move |number| number >> bit & 1))
    });
    bits.iter_mut().zip(spelt).for_each(|(slot, bit)| *slot = bit);
}

struct Client<'a> {
    inputs: &'a mut dyn Choose,
    masks: Option<ClientMasks>,
}

impl Role for Client<'_> {
    const CORRECTS: bool = false;

    fn input(&mut self, channel: &mut Channel, own: &[u32], bits: usize) -> Result<Wire<Block>> {
        self.inputs.choose(channel, own, bits)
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
        self.masks
            .as_mut()
            .expect("lattice terms have masks")
            .mask(channel, stage, converted, sums);
        channel.check()
    }

    fn challenge(
        &mut self,
        channel: &mut Channel,
        layout: &Layout,
        _: &mut Check,
        own: &mut [u32],
    ) -> Result<()> {
        let seed = Block::from_bytes(channel.read_array()?);
        let (masks, noise) = self.masks.take().expect("guards have masks").answer(seed);
        spell(own, [(&masks, layout.share_bits()), (&noise, layout.noise_bits())]);
        Ok(())
    }

    fn addends(_: &[u32]) -> Secret<&[u32]> {
        None
    }

    fn share_of_client(_: Field, own: u64) -> u64 {
        own
    }
}

/// How the client's numbers get onto wires.
pub(super) trait Choose {
    /// The labels of the low `bits` bits of `numbers`, bit after bit.
    fn choose(
        &mut self,
        channel: &mut Channel,
        numbers: &[u32],
        bits: usize,
    ) -> Result<Wire<Block>>;

    /// Where the labels come from, if that has triples too.
    fn supply(&mut self) -> Option<&mut Supply> {
        None
    }
}

impl Choose for Supply {
    fn choose(
        &mut self,
        channel: &mut Channel,
        numbers: &[u32],
        bits: usize,
    ) -> Result<Wire<Block>> {
        gmw::choose(channel, self, numbers, bits)
    }

    fn supply(&mut self) -> Option<&mut Supply> {
        Some(self)
    }
}

impl Choose for ot::Receiver {
    fn choose(
        &mut self,
        channel: &mut Channel,
        numbers: &[u32],
        bits: usize,
    ) -> Result<Wire<Block>> {
        self.receive(channel, &Choices::from_numbers(numbers, bits))
    }
}

/// Inputs to a circuit that is read from memory.
pub(super) struct Steered<'a> {
    pub transfers: &'a mut ot::Receiver,
    pub server: &'a mut Channel,
}

impl Choose for Steered<'_> {
    fn choose(&mut self, _: &mut Channel, numbers: &[u32], bits: usize) -> Result<Wire<Block>> {
        self.transfers.receive_steered(self.server, &Choices::from_numbers(numbers, bits))
    }
}

struct Recording(Bytes);

impl Transport for Recording {
    fn send(&mut self, _: Bytes) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn receive(&mut self) -> io::Result<Bytes> {
        let material = std::mem::take(&mut self.0);
        if material.is_empty() { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(material) }
    }
}
