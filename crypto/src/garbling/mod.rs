//! The garbling and evaluating back ends of the gate trait.
//!
//! The garbler's wires hold the labels for 0, and the evaluator's the labels of the actual bits. A
//! constant or a bit of the model is a wire on which the evaluator holds the zero block.

mod evaluator;
mod garbler;
mod half_gates;
mod lookup;
mod one_hot;
mod shares;
#[cfg(test)]
mod tests;

use tacita_circuits::counting::Counts;
use tacita_circuits::{Wire, Word};

pub use evaluator::Evaluator;
pub use garbler::Garbler;
pub use lookup::{LookupGarbler, TableKeepers, bytes as lookup_bytes};
pub use shares::{ToShares, Width};

use crate::primitives::Block;

/// The most lanes whose ciphertexts are written in one piece.
const PIECE: usize = 1024;

/// What starts every circuit: the seed of its hash.
pub const OPENING_BYTES: u64 = 16;

/// The bytes that the garbler sends for these gates.
pub fn gate_bytes(gates: &Counts) -> u64 {
    let lookups = gates.lookups.iter().map(|(&size, count)| count * lookup::bytes(size) as u64);
    32 * gates.ands() + 16 * gates.secret_ands() + lookups.sum::<u64>()
}

/// The colour of each label. The garbler's and the evaluator's XOR to the word's value.
pub fn colours(word: &Word<Block>) -> Word<bool> {
    word.iter().map(|wire| wire.iter().map(|label| label.colour()).collect::<Wire<_>>()).collect()
}

#[inline]
fn xor(a: &mut [Block], b: &[Block]) {
    assert_eq!(a.len(), b.len(), "a gate's wires have the same lanes");
    a.iter_mut().zip(b).for_each(|(a, &b)| *a ^= b);
}
