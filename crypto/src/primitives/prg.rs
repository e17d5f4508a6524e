//! AES in counter mode, to stretch a seed.

use super::aes::{Cipher, Job, Keys};
use super::{Backend, Block, Bytes16, Vector};

/// A stream of blocks, the same however it is cut into calls.
pub struct Prg {
    key: Keys,
    counter: Block,
}

impl Prg {
    /// AES under `seed`, counting from zero.
    pub fn new(seed: Block) -> Self {
        Self::with_backend(Backend::fastest(), seed)
    }

    /// The same stream, computed by `backend`.
    pub fn with_backend(backend: Backend, seed: Block) -> Self {
        Self { key: Keys::new(backend, &[seed]), counter: Block::ZERO }
    }

    /// For a stream of which the peer sees parts. With 256 bits of seed, half of them for the
    /// counter, one search for a key cannot aim at many streams.
    pub fn with_wide_seed([key, counter]: [Block; 2]) -> Self {
        Self { counter, ..Self::new(key) }
    }

    /// A secret stream, seeded by the operating system.
    pub fn random() -> Self {
        Self::with_wide_seed([Block::random(), Block::random()])
    }

    /// XORs the next blocks of the stream into `blocks`.
    pub fn mask(&mut self, blocks: &mut [Block]) {
        let first = self.counter;
        self.counter = first.advance(blocks.len() as u64);
        self.key.run(CounterMode { first, blocks: bytemuck::cast_slice_mut(blocks) });
    }

    /// One block of the stream. [`mask`](Self::mask) is much faster for many.
    pub fn next_block(&mut self) -> Block {
        let mut block = [Block::ZERO];
        self.mask(&mut block);
        block[0]
    }
}

struct CounterMode<'a> {
    first: Block,
    blocks: &'a mut [Bytes16],
}

impl CounterMode<'_> {
    const VECTORS: usize = 8;

    #[inline(always)]
    fn step<C: Cipher>(key: &C, counter: &mut C::Vector, blocks: &mut [Bytes16]) {
        let stream = key.count::<{ CounterMode::VECTORS }>(counter);
        for (place, vector) in stream.into_iter().enumerate() {
            let blocks = &mut blocks[place * C::Vector::BLOCKS..];
            (vector ^ C::Vector::load(blocks)).store(blocks);
        }
    }
}

impl Job for CounterMode<'_> {
    #[inline(always)]
    fn run<C: Cipher>(self, keys: &[C]) {
        let mut counter = C::Vector::counting_from(self.first);
        let mut steps = self.blocks.chunks_exact_mut(Self::VECTORS * C::Vector::BLOCKS);
        for blocks in &mut steps {
            Self::step(&keys[0], &mut counter, blocks);
        }
        let rest = steps.into_remainder();
        if !rest.is_empty() {
            let mut padded = [counter; CounterMode::VECTORS];
            let padded = bytemuck::cast_slice_mut(&mut padded);
            padded[..rest.len()].copy_from_slice(rest);
            Self::step(&keys[0], &mut counter, padded);
            rest.copy_from_slice(&padded[..rest.len()]);
        }
    }

    fn is_short(&self) -> bool {
        self.blocks.len() < 4 * Self::VECTORS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_backend_gives_aes_in_counter_mode() {
        // AES-128 of the zero block under the zero key, from the GCM specification's first case.
        let known = 0x66e9_4bd4_ef8a_2c3b_884c_fa59_ca34_2b2e_u128.to_be_bytes();
        let seed = Block::random();
        let mut portable = Prg::with_backend(Backend::available().next().unwrap(), seed);
        let expected: Vec<_> = (0..100).map(|_| portable.next_block()).collect();
        for backend in Backend::available() {
            assert_eq!(Prg::with_backend(backend, Block::ZERO).next_block().to_bytes(), known);
            let (mut prg, mut stream) = (Prg::with_backend(backend, seed), [Block::ZERO; 100]);
            stream.chunks_mut(37).for_each(|blocks| prg.mask(blocks));
            assert_eq!(stream[..], expected, "{}", backend.name());
        }
    }
}
