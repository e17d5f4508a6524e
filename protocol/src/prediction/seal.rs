//! Seals the outputs' decoding bits, so that only a client whose check comes to zero can read them.
//!
//! The client inputs its share of the check by oblivious transfer, and the key is the hash of the
//! labels for the one value that cancels the server's share. So the client gets a single guess,
//! and the server learns nothing of it.

use bytemuck::cast_slice;
use tacita_circuits::{Lane, Wire};
use tacita_crypto::domain;
use tacita_crypto::primitives::{Block, Prg};
use zeroize::Zeroizing;

/// A field element is input as this many numbers of this many bits.
pub(super) const LANES: usize = 2;
pub(super) const BITS: usize = 31;
const TAG_BYTES: usize = 16;

/// One side's labels for the client's shares.
pub(super) struct Seals<L: Lane, N: Lane> {
    pub labels: Wire<L>,
    /// The client's shares; for the server, what they must be.
    pub numbers: Wire<N>,
    /// The shares, and the rows, are divided evenly among this many seals.
    pub count: usize,
}

/// The key of some rows.
pub(crate) struct Seal(Zeroizing<[Block; 2]>);

/// Shares of the check, as the client inputs them.
pub(super) fn numbers(shares: impl ExactSizeIterator<Item = u64>) -> Wire<u32> {
    let mut numbers = Wire::with_capacity(LANES * shares.len());
    numbers.extend(shares.flat_map(|share| [share as u32, (share >> BITS) as u32]));
    numbers
}

impl<L: Lane, N: Lane> Seals<L, N> {
    /// What the server adds to the decoding bits.
    pub fn tag_bytes(&self) -> usize {
        self.count * TAG_BYTES
    }
}

impl Seals<Block, u32> {
    /// The key that the client has if it kept to the protocol. `offset` is zero for the client
    /// itself. `digests` stand for its triples and the bits that it has opened.
    pub fn key(&self, seal: usize, offset: Block, digests: &[Block]) -> Seal {
        let lanes = self.numbers.len() / self.count;
        let label = |wire| {
            let (bit, lane) = (wire / lanes, seal * lanes + wire % lanes);
            self.labels[bit * self.numbers.len() + lane]
                ^ (offset & Block::mask(self.numbers[lane], bit))
        };
        let labels: Wire<_> = (0..lanes * BITS).map(label).collect();
        Seal::of(&[cast_slice(&labels), cast_slice(digests)])
    }
}

impl Seal {
    /// Only a client that knows all of `secrets` can open it.
    pub fn of(secrets: &[&[u8]]) -> Self {
        Self(Zeroizing::new(domain::OUTPUT_SEAL.blocks(secrets)))
    }

    /// What the server never sends of it.
    pub(super) fn secret(&self) -> Block {
        self.0[1]
    }

    /// Masks or unmasks `numbers`, and gives the tag by which the client knows that its key is the
    /// right one.
    pub fn apply(&self, numbers: &mut [u32]) -> [u8; TAG_BYTES] {
        let [tag, seed] = *self.0;
        let mut pad = Wire::zeros(numbers.len().div_ceil(4));
        Prg::new(seed).mask(&mut pad);
        numbers.iter_mut().zip(cast_slice::<_, u32>(&pad)).for_each(|(number, pad)| *number ^= pad);
        tag.to_bytes()
    }
}
