//! The one-hot labels of a [lookup](super::lookup): growing them by a level, and applying a table.
//!
//! Places and entries are secret, so they act only as masks.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use tacita_circuits::Wire;

use crate::primitives::aes::{Cipher, Job};
use crate::primitives::hash::{Hash, Kernel};
use crate::primitives::{Backend, Block, Bytes16, Vector};

/// The most blocks in a register.
const WIDEST: usize = 4;

/// Replaces each node by its left child, puts the right ones in `right`, and gives their sum.
pub(super) fn split(
    backend: Backend,
    hash: &mut Hash,
    nodes: &mut [Block],
    right: &mut [Block],
) -> Block {
    hash.apply(&Children, nodes, [], [cast_slice_mut(right)]);
    let mut sum = Block::ZERO;
    backend.run(Sum { blocks: cast_slice(right), sum: &mut sum });
    sum
}

struct Children;

impl Kernel<1, 1, 0, 1> for Children {
    #[inline(always)]
    fn finish<V: Vector>(&self, parent: V, []: [V; 0], [[hash]]: [[V; 1]; 1]) -> (V, [V; 1]) {
        (parent ^ hash, [hash])
    }
}

/// Of a power of two of blocks.
struct Sum<'a> {
    blocks: &'a [Bytes16],
    sum: &'a mut Block,
}

impl Job for Sum<'_> {
    #[inline(always)]
    fn run<C: Cipher>(self, _: &[C]) {
        let mut steps = self.blocks.chunks_exact(2 * C::Vector::BLOCKS);
        let mut sums = [C::Vector::zeroed(); 2];
        for step in &mut steps {
            sums[0] = sums[0] ^ C::Vector::load(step);
            sums[1] = sums[1] ^ C::Vector::load(&step[C::Vector::BLOCKS..]);
        }
        *self.sum = (sums[0] ^ sums[1]).sum();
        steps.remainder().iter().for_each(|&block| *self.sum ^= Block::from_bytes(block));
    }
}

/// For the evaluator: adds `repair` to both children of the hot node, and copies one half.
pub(super) struct Repair<'a> {
    pub repair: Block,
    /// The hot node's place, in all four numbers.
    pub hot_place: Block,
    /// All ones to copy the right half, or else zeros.
    pub is_right: Block,
    pub left: &'a mut [Block],
    pub right: &'a mut [Block],
    pub own_half: &'a mut [Block],
}

impl Repair<'_> {
    #[inline(always)]
    fn in_steps_of<V: Vector>(self) {
        let [left, right, own_half] = [self.left, self.right, self.own_half]
            .map(|half| cast_slice_mut::<_, Bytes16>(half).chunks_exact_mut(V::BLOCKS));
        let [repair, hot_place, is_right] =
            [V::splat(self.repair), V::splat(self.hot_place), V::splat(self.is_right)];
        let (one, step) = (Block::of_number(1), Block::of_number(V::BLOCKS as u32));
        let mut place = V::load(cast_slice(&[0, 1, 2, 3].map(Block::of_number)));
        for ((left, right), own) in left.zip(right).zip(own_half) {
            // Only zero becomes negative.
            let is_hot = (place ^ hot_place).sub(V::splat(one)).bit_masks(31);
            let children = [V::load(left) ^ (repair & is_hot), V::load(right) ^ (repair & is_hot)];
            children[0].store(left);
            children[1].store(right);
            (children[0] ^ ((children[0] ^ children[1]) & is_right)).store(own);
            place = place.add(V::splat(step));
        }
    }
}

impl Job for Repair<'_> {
    #[inline(always)]
    fn run<C: Cipher>(self, _: &[C]) {
        if self.left.len() < C::Vector::BLOCKS {
            self.in_steps_of::<Block>();
        } else {
            self.in_steps_of::<C::Vector>();
        }
    }
}

/// Applies tables to one-hot labels.
pub(super) struct Product {
    backend: Backend,
    /// Five vectors at a time: some labels, transposed so that one vector masks them all, and
    /// their entries. It starts anywhere, so it has room to be aligned.
    groups: Wire<Block>,
}

impl Product {
    /// So many labels stay in the nearest cache.
    const ROWS: usize = 1024;

    /// For up to `labels` at a time.
    pub fn new(backend: Backend, labels: usize) -> Self {
        Self { backend, groups: Wire::zeros(labels.min(Self::ROWS) / 4 * 5 + WIDEST) }
    }

    /// Adds to `sums[bit]` every label whose entry has that bit set. Their number is a power of two.
    pub fn add_to(&mut self, sums: &mut [Block], entries: &[u32], labels: &[Block]) {
        if labels.len() < 4 {
            for (&entry, &label) in entries.iter().zip(labels) {
                for (bit, sum) in sums.iter_mut().enumerate() {
                    *sum ^= label & Block::mask(entry, bit);
                }
            }
            return;
        }
        for (entries, labels) in entries.chunks(Self::ROWS).zip(labels.chunks(Self::ROWS)) {
            let labels = cast_slice(labels);
            self.backend.run(Rows { sums, entries, labels, groups: &mut self.groups });
        }
    }
}

struct Rows<'a> {
    sums: &'a mut [Block],
    entries: &'a [u32],
    labels: &'a [Bytes16],
    groups: &'a mut [Block],
}

/// Plain loops, because a closure would not inherit the back end's instructions.
#[allow(clippy::needless_range_loop)]
impl Rows<'_> {
    #[inline(always)]
    fn in_steps_of<V: Vector>(self) {
        let size = 4 * V::BLOCKS;
        let aligned = bytemuck::pod_align_to_mut::<_, V>(self.groups).1;
        let groups = &mut aligned.as_chunks_mut::<5>().0[..self.labels.len() / size];
        let rows = self.labels.chunks_exact(size).zip(self.entries.chunks_exact(size));
        for (group, (labels, entries)) in groups.iter_mut().zip(rows) {
            let (mut vectors, mut numbers) = ([V::zeroed(); 4], [[0; 4]; WIDEST]);
            for vector in 0..4 {
                vectors[vector] = V::load(&labels[vector * V::BLOCKS..]);
                for block in 0..V::BLOCKS {
                    numbers[block][vector] = entries[vector * V::BLOCKS + block];
                }
            }
            group[..4].copy_from_slice(&V::transpose(vectors));
            group[4] = V::load(cast_slice(&numbers));
        }

        let (pairs, last) = self.sums.as_chunks_mut::<2>();
        for (number, pair) in pairs.iter_mut().enumerate() {
            Self::add(pair, 2 * number, groups);
        }
        if let [last] = last {
            Self::add(std::array::from_mut(last), 2 * pairs.len(), groups);
        }
    }

    /// Each load serves `BITS` sums.
    #[inline(always)]
    fn add<V: Vector, const BITS: usize>(
        sums: &mut [Block; BITS],
        first: usize,
        groups: &[[V; 5]],
    ) {
        let mut partial = [[V::zeroed(); 4]; BITS];
        for group in groups {
            for bit in 0..BITS {
                let masks = group[4].bit_masks(first + bit);
                for word in 0..4 {
                    partial[bit][word] = partial[bit][word] ^ (group[word] & masks);
                }
            }
        }
        for bit in 0..BITS {
            let [a, b, c, d] = V::transpose(partial[bit]);
            sums[bit] ^= (a ^ b ^ c ^ d).sum();
        }
    }
}

impl Job for Rows<'_> {
    #[inline(always)]
    fn run<C: Cipher>(self, _: &[C]) {
        if self.labels.len() < 4 * C::Vector::BLOCKS {
            self.in_steps_of::<Block>();
        } else {
            self.in_steps_of::<C::Vector>();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::primitives::Prg;

    #[test]
    fn every_backend_applies_a_table_as_its_definition_does() {
        let (mut labels, mut entries) = (vec![Block::ZERO; 4096], vec![Block::ZERO; 1024]);
        let mut stream = Prg::new(Block::ZERO);
        stream.mask(&mut labels);
        stream.mask(&mut entries);
        for (size, bits) in (0..=12).flat_map(|it| [1, 10, 31, 32].map(|bits| (1 << it, bits))) {
            let (labels, entries) = (&labels[..size], &cast_slice::<_, u32>(&entries)[..size]);
            let sum = |bit: usize| {
                let taken = labels.iter().zip(entries).filter(|(_, entry)| *entry >> bit & 1 == 1);
                taken.fold(Block::ZERO, |sum, (&label, _)| sum ^ label)
            };
            for backend in Backend::available() {
                let mut sums = vec![Block::ZERO; bits];
                Product::new(backend, size).add_to(&mut sums, entries, labels);
                assert!(sums.into_iter().eq((0..bits).map(sum)), "{} {size}", backend.name());
            }
        }
    }
}
