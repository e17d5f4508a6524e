//! Half-Tree (Guo et al. 2023): transfers whose choices are all 0 but one, for a block a level.
//!
//! Every node is a transfer. The client's differs from the server's by the offset on one path, and
//! only there is its colour set. So the colour steers each correction, and the client needs neither
//! a branch nor an address to follow its path.

use bytemuck::cast_slice_mut;

use crate::primitives::aes::{Cipher, Job};
use crate::primitives::hash::{Hash, Kernel};
use crate::primitives::{Backend, Block, Bytes16, Vector};

/// Grows trees. Two growers with the same hash, given the same trees in order, agree.
pub(super) struct Grower {
    hash: Hash,
    backend: Backend,
    /// The offset at the server, and zero at the client.
    one: Block,
}

impl Grower {
    pub fn new(backend: Backend, hash: Hash, one: Block) -> Self {
        Self { hash, backend, one }
    }

    /// The server's leaves. Each correction is a level's sum of left nodes, under a transfer's pad.
    pub fn plant(&mut self, base: &[Block], corrections: &mut [Block], leaves: &mut [Block]) {
        self.start(base[0], leaves);
        for (level, (correction, &pad)) in (1..).zip(corrections.iter_mut().zip(&base[1..])) {
            let (left, _) = self.split(level, Block::ZERO, leaves);
            *correction = Block::sum_of(left) ^ pad;
        }
    }

    /// The client's leaves. Each of the server's corrections is replaced by what the children of
    /// the node on the path were lacking, whose colour is the client's own choice.
    pub fn recover(&mut self, base: &[Block], corrections: &mut [Block], leaves: &mut [Block]) {
        self.start(base[0], leaves);
        for (level, (correction, &pad)) in (1..).zip(corrections.iter_mut().zip(&base[1..])) {
            let (left, right) = self.split(level, Block::ZERO, leaves);
            *correction = correction.without_colour() ^ Block::sum_of(left) ^ pad;
            let (left, right) = (cast_slice_mut(left), cast_slice_mut(right));
            self.backend.run(Mend { correction: *correction, left, right });
        }
    }

    /// The same leaves again, from the corrections that either of those left.
    pub fn regrow(&mut self, base: &[Block], corrections: &[Block], leaves: &mut [Block]) {
        self.start(base[0], leaves);
        for (level, &correction) in (1..).zip(corrections) {
            self.split(level, correction, leaves);
        }
    }

    /// The first level is a transfer and its negation.
    fn start(&self, transfer: Block, nodes: &mut [Block]) {
        (nodes[0], nodes[1]) = (transfer, transfer ^ self.one ^ Block::COLOUR);
    }

    /// Replaces the nodes of `level` by their left children, and puts the right ones after them.
    fn split<'a>(
        &mut self,
        level: usize,
        correction: Block,
        nodes: &'a mut [Block],
    ) -> (&'a mut [Block], &'a mut [Block]) {
        let (left, right) = nodes[..2 << level].split_at_mut(1 << level);
        self.hash.apply(&Children { correction }, left, [], [cast_slice_mut(right)]);
        (left, right)
    }
}

struct Children {
    correction: Block,
}

impl Kernel<1, 1, 0, 1> for Children {
    #[inline(always)]
    fn finish<V: Vector>(&self, parent: V, []: [V; 0], [[hash]]: [[V; 1]; 1]) -> (V, [V; 1]) {
        let colourless = hash ^ (hash & V::splat(Block::COLOUR));
        let left = colourless ^ (parent.colour_mask() & V::splat(self.correction));
        (left, [left ^ parent])
    }
}

/// Applies a correction afterwards. Until then a right child has its parent's colour.
struct Mend<'a> {
    correction: Block,
    left: &'a mut [Bytes16],
    right: &'a mut [Bytes16],
}

impl Mend<'_> {
    #[inline(always)]
    fn in_steps_of<V: Vector>(self) {
        let pairs =
            self.left.chunks_exact_mut(V::BLOCKS).zip(self.right.chunks_exact_mut(V::BLOCKS));
        for (left, right) in pairs {
            let lacking = V::load(right).colour_mask() & V::splat(self.correction);
            (V::load(left) ^ lacking).store(left);
            (V::load(right) ^ lacking).store(right);
        }
    }
}

impl Job for Mend<'_> {
    #[inline(always)]
    fn run<C: Cipher>(self, _: &[C]) {
        if self.left.len() < C::Vector::BLOCKS {
            self.in_steps_of::<Block>();
        } else {
            self.in_steps_of::<C::Vector>();
        }
    }
}
