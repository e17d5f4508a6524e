//! A lookup in the garbler's table, with a logarithmic number of ciphertexts (Heath, Kolesnikov,
//! Ng 2024).
//!
//! The colours of the index spell a masked index `x`, which the evaluator sees. Level by level,
//! the parties garble the one-hot encoding of the low bits of `x`. Each level has a random table,
//! of which the evaluator can derive only the half that `x` lies in; applying that half to the
//! one-hot labels, with one ciphertext an output bit, gives labels for the table's entry at `x`.
//! The real table is sent under all the random ones and a random constant. That hides every entry,
//! while the levels' labels add up to those of the entry at `x`.
//!
//! The paper applies the sent table and the last random table separately. Both are linear in the
//! same labels, so here their sum is applied once.

use bytemuck::{cast_slice, cast_slice_mut};
use tacita_circuits::counting::LookupSize;
use tacita_circuits::{Tables, Wire, Word};

use super::one_hot::{Product, Repair, split};
use super::xor;
use crate::channel::Channel;
use crate::primitives::hash::{Branch, Hash};
use crate::primitives::oblivious::{swap_neighbours, word_mask};
use crate::primitives::{Backend, Block, Delta, Prg, Vector, packing};

/// What the garbler sends for one lookup of this size.
pub fn bytes(LookupSize { index_bits, entry_bits }: LookupSize) -> usize {
    let ciphertexts = index_bits - 1 + index_bits * entry_bits;
    16 * ciphertexts + packing::packed_bytes(blocks_for(1 << index_bits), entry_bits)
}

fn blocks_for(entries: usize) -> usize {
    entries.div_ceil(4)
}

fn entries(blocks: &[Block], count: usize) -> &[u32] {
    &cast_slice(blocks)[..count]
}

fn entries_mut(blocks: &mut [Block], count: usize) -> &mut [u32] {
    &mut cast_slice_mut(blocks)[..count]
}

fn xor_entries(backend: Backend, a: &mut [u32], b: &[u32]) {
    backend.vectorise(
        #[inline(always)]
        || a.iter_mut().zip(b).for_each(|(a, b)| *a ^= b),
    );
}

fn read_block(channel: &mut Channel) -> Block {
    Block::load(channel.take(16).as_chunks().0)
}

/// All that garbling a circuit's next lookups takes, besides their tables.
pub struct LookupGarbler<'a> {
    /// Where the ciphertexts and masked tables go.
    pub channel: &'a mut Channel,
    /// The circuit's offset.
    pub delta: &'a Delta,
    /// How to compute AES.
    pub backend: Backend,
    /// The keys and tweaks of the next lookup.
    pub branch: Branch,
}

/// Garbles lookups for a [`Garbler`](super::Garbler) that does not have their tables.
pub trait TableKeepers {
    /// Writes what [`LookupGarbler::garble`] would, and gives the outputs' labels for 0.
    fn look_up(
        &mut self,
        garbler: LookupGarbler,
        index: &Word<Block>,
        tables: Tables,
    ) -> Word<Block>;
}

impl LookupGarbler<'_> {
    /// `fill` writes a lane's table, whose entries have `bits` bits.
    pub fn garble(
        &mut self,
        index: &Word<Block>,
        bits: usize,
        fill: impl Fn(usize, &mut [u32]),
    ) -> Word<Block> {
        let (channel, delta, size) = (&mut *self.channel, self.delta.block(), 1 << index.len());
        let (backend, mut result) = (self.backend, Word::zeros(bits, index.lanes()));
        let mut constants = Prg::random();
        let mut one_hot = Wire::<Block>::zeros(size);
        // A stream holds a key for each output bit, then half a random table.
        let mut streams = [(); 2].map(|()| Wire::zeros(bits + blocks_for(size / 2)));
        let [mut table, mut masks] = [(); 2].map(|()| Wire::zeros(blocks_for(size)));
        let mut product = Product::new(backend, size / 2);

        for lane in 0..index.lanes() {
            let mut hash = Hash::of_branch(backend, self.branch.after(lane));
            let (table_entries, masks) =
                (entries_mut(&mut table, size), entries_mut(&mut masks, size));
            fill(lane, table_entries);
            for (level, wire) in index.iter().enumerate() {
                let mask = wire[lane].colour_mask();
                backend.vectorise(
                    #[inline(always)]
                    || swap_neighbours(table_entries, 1 << level, mask),
                );
            }
            masks[0] = constants.next_block().0.as_array()[0];
            for (bit, wire) in result.iter_mut().enumerate() {
                wire[lane] = delta & Block::mask(masks[0], bit);
            }

            for (level, wire) in index.iter().enumerate() {
                let half = 1 << level;
                let colour_zero = wire[lane] ^ (delta & wire[lane].colour_mask());
                let (left, right) = one_hot[..2 * half].split_at_mut(half);
                if level == 0 {
                    (left[0], right[0]) = (colour_zero ^ delta, colour_zero);
                } else {
                    let sum = split(backend, &mut hash, left, right);
                    channel.write(&(sum ^ colour_zero).to_bytes());
                }

                let [first, second] =
                    streams.each_mut().map(|stream| &mut stream[..bits + blocks_for(half)]);
                first.fill(colour_zero);
                hash.labels_and_twins(delta, first, second);
                let is_last = 2 * half == size;
                if !is_last {
                    masks.copy_within(..half, half);
                }
                for (side, (stream, nodes)) in
                    [(first, left), (second, right)].into_iter().enumerate()
                {
                    let (keys, random) = stream.split_at_mut(bits);
                    let random = entries(random, half);
                    if is_last {
                        let own = &mut table_entries[side * half..][..half];
                        xor_entries(backend, own, &masks[..half]);
                        product.add_to(keys, own, nodes);
                        xor_entries(backend, own, random);
                    } else {
                        product.add_to(keys, random, nodes);
                        xor_entries(backend, &mut masks[side * half..][..half], random);
                    }
                }
                // The left half's labels are the level's, and a ciphertext takes the right's to them.
                let [left_labels, ciphertexts] =
                    streams.each_mut().map(|stream| &mut stream[..bits]);
                xor(ciphertexts, left_labels);
                channel.write(cast_slice(ciphertexts));
                result.iter_mut().zip(left_labels).for_each(|(wire, label)| wire[lane] ^= *label);
            }
            packing::write(channel, &table, bits);
        }
        self.branch = self.branch.after(index.lanes());
        result
    }
}

pub(super) fn evaluate(
    channel: &mut Channel,
    backend: Backend,
    branch: Branch,
    index: &Word<Block>,
    bits: usize,
) -> Word<Block> {
    let size = 1 << index.len();
    let mut result = Word::<Block>::zeros(bits, index.lanes());
    let mut one_hot = Wire::<Block>::zeros(size);
    let mut own_half = Wire::<Block>::zeros(size / 2);
    let mut stream = Wire::zeros(bits + blocks_for(size / 2));
    let mut table = Wire::zeros(blocks_for(size));
    let mut product = Product::new(backend, size / 2);

    for lane in 0..index.lanes() {
        let mut hash = Hash::of_branch(backend, branch.after(lane));
        let mut hot_place = Block::ZERO;
        for (level, wire) in index.iter().enumerate() {
            let (half, label) = (1 << level, wire[lane]);
            let is_right = label.colour_mask();
            let (left, right) = one_hot[..2 * half].split_at_mut(half);
            let own_half = &mut own_half[..half];
            if level == 0 {
                (left[0], right[0], own_half[0]) = (label, label, label);
            } else {
                // Every hash is the garbler's but the hot node's, which the ciphertext repairs.
                let repair = split(backend, &mut hash, left, right) ^ label ^ read_block(channel);
                backend.run(Repair { repair, hot_place, is_right, left, right, own_half });
            }
            hot_place ^= is_right & Block::of_number(half as u32);

            let stream = &mut stream[..bits + blocks_for(half)];
            stream.fill(label);
            hash.labels(stream);
            let (keys, random) = stream.split_at_mut(bits);
            let random = entries_mut(random, half);
            keys.iter_mut().for_each(|key| *key ^= read_block(channel) & is_right);
            if 2 * half == size {
                packing::read(channel, &mut table, bits);
                let (left, right) = entries(&table, size).split_at(half);
                let is_right = word_mask(is_right);
                backend.vectorise(
                    #[inline(always)]
                    || {
                        for ((entry, left), right) in random.iter_mut().zip(left).zip(right) {
                            *entry ^= left ^ ((left ^ right) & is_right);
                        }
                    },
                );
            }
            product.add_to(keys, random, own_half);
            result.iter_mut().zip(keys).for_each(|(wire, label)| wire[lane] ^= *label);
        }
    }
    result
}
