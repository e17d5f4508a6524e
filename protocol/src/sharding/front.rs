//! The side that faces clients.

use std::ops::Range;

use tacita_circuits::counting::LookupSize;
use tacita_circuits::{Tables, Wire, Word};
use tacita_crypto::Result;
use tacita_crypto::garbling::{LookupGarbler, TableKeepers, lookup_bytes};
use tacita_crypto::primitives::{Block, Prg};
use tacita_plan::wisard::Front;

use super::turnout::Turnout;
use super::{MAX_INVENTORY_BYTES, Order, Part, Run, ShardChannel};

/// What is read from a shard before it is passed on.
const PIECE_BYTES: usize = 32 << 10;

impl ShardChannel {
    /// The parts that the shard holds.
    pub fn ask_inventory(&mut self) -> Result<Vec<Part>> {
        self.channel.send(&Order::Inventory);
        self.channel.receive(MAX_INVENTORY_BYTES)
    }
}

/// The shards that take part in one circuit.
///
/// If one fails, the circuit is *void*. It is still written to its full length, to keep the client
/// in step, but without the bits that decode it. No lookup is garbled a second time: the query
/// starts again as another circuit, with other labels.
pub struct Panel<'a> {
    front: &'a Front,
    /// For each part, its shard, unless the vote goes ahead without it.
    shards: Vec<Option<&'a mut ShardChannel>>,
    /// For each RAM that is absent, the entry that fills its tables.
    stand_ins: Vec<u32>,
    present_rams: usize,
}

/// The lanes of a lookup gate that read consecutive RAMs of one part.
struct Stretch {
    lanes: Range<usize>,
    part: usize,
    first_ram: usize,
}

impl<'a> Panel<'a> {
    /// Takes each part's shard, or `None` to vote without it.
    ///
    /// # Panics
    /// Unless there is one entry for each part.
    pub fn new(front: &'a Front, shards: Vec<Option<&'a mut ShardChannel>>) -> Self {
        assert_eq!(shards.len(), front.parts(), "each part is present or absent");
        let absent = (0..front.parts()).filter(|&part| shards[part].is_none());
        let absent = absent.flat_map(|part| front.rams_of(part));
        let mut stand_ins = vec![0; front.wisard().rams()];
        let present_rams = stand_ins.len() - absent.clone().count();
        absent.zip(front.stand_ins(present_rams)).for_each(|(ram, entry)| stand_ins[ram] = entry);
        Self { front, shards, stand_ins, present_rams }
    }

    /// The model, without its tables.
    pub fn front(&self) -> &'a Front {
        self.front
    }

    /// What to tell the client once the circuit has been sent.
    pub fn turnout(&self) -> Turnout {
        if self.is_void() {
            Turnout::Void
        } else {
            Turnout::Voted { rams: self.present_rams as u32 }
        }
    }

    pub(super) fn is_void(&self) -> bool {
        self.shards.iter().flatten().any(|shard| shard.channel.check().is_err())
    }

    fn stretches(&self, first_lane: usize, lanes: usize) -> Vec<Stretch> {
        let (mut stretches, mut lane) = (Vec::new(), 0);
        while lane < lanes {
            let first_ram = (first_lane + lane) % self.stand_ins.len();
            let part = self.front.part_of(first_ram);
            let end = lanes.min(lane + self.front.rams_of(part).end - first_ram);
            stretches.push(Stretch { lanes: lane..end, part, first_ram });
            lane = end;
        }
        stretches
    }

    /// All orders go out before any reply is read, so that the shards work side by side.
    fn order(&mut self, garbler: &LookupGarbler, index: &Word<Block>, set: usize, all: &[Stretch]) {
        for Stretch { lanes, part, first_ram } in all {
            let Some(shard) = &mut self.shards[*part] else { continue };
            shard.channel.send(&Order::Garble(Run {
                part: Part { version: self.front.card().version, number: *part },
                lookups: lanes.len(),
                first_ram: first_ram - self.front.rams_of(*part).start,
                set,
                first_branch: garbler.branch.after(lanes.start),
            }));
            shard.send_secret(Wire::from(&[garbler.delta.block()][..]));
            index.slice(lanes.clone()).into_iter().for_each(|wire| shard.send_secret(wire));
        }
        self.shards.iter_mut().flatten().for_each(|shard| shard.channel.flush());
    }
}

impl TableKeepers for Panel<'_> {
    fn look_up(
        &mut self,
        mut garbler: LookupGarbler,
        index: &Word<Block>,
        tables: Tables,
    ) -> Word<Block> {
        let stretches = self.stretches(tables.first, index.lanes());
        let is_ordered = !self.is_void();
        if is_ordered {
            self.order(&garbler, index, tables.set, &stretches);
        }
        let bytes = lookup_bytes(LookupSize { index_bits: index.len(), entry_bits: tables.bits });
        let mut result = Word::zeros(tables.bits, index.lanes());
        for Stretch { lanes, part, first_ram } in stretches {
            let found = match self.shards[part].as_deref_mut() {
                None if is_ordered => {
                    let entries = &self.stand_ins[first_ram..];
                    let fill = |lane: usize, table: &mut [u32]| table.fill(entries[lane]);
                    garbler.garble(&index.slice(lanes.clone()), tables.bits, fill)
                }
                shard => relay(
                    shard.filter(|_| is_ordered),
                    &mut garbler,
                    lanes.len(),
                    bytes,
                    tables.bits,
                ),
            };
            for (whole, wire) in result.iter_mut().zip(found) {
                whole[lanes.clone()].copy_from_slice(&wire);
            }
        }
        result
    }
}

/// Passes on a shard's garbling of `lookups` lookups of `bytes` each, and gives their output labels.
///
/// What a shard does not deliver becomes zeros. The labels are then fresh ones, of which the client
/// holds neither, so that the rest of the circuit tells it nothing.
fn relay(
    mut shard: Option<&mut ShardChannel>,
    garbler: &mut LookupGarbler,
    lookups: usize,
    bytes: usize,
    bits: usize,
) -> Word<Block> {
    for start in (0..lookups * bytes).step_by(PIECE_BYTES) {
        let piece = garbler.channel.reserve(PIECE_BYTES.min(lookups * bytes - start));
        match &mut shard {
            Some(shard) => shard.channel.read(piece),
            None => piece.fill(0),
        }
    }
    garbler.branch = garbler.branch.after(lookups);
    let wire = |_| {
        shard.as_mut().and_then(|shard| shard.receive_secret(lookups).ok()).unwrap_or_else(|| {
            let mut fresh = Wire::zeros(lookups);
            Prg::random().mask(&mut fresh);
            fresh
        })
    };
    (0..bits).map(wire).collect()
}
