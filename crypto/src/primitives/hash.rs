//! The tweakable, circular correlation-robust hash of labels: `AES_k(y) ^ y` with
//! `y = sigma(label) ^ tweak`, re-keyed often (after Guo, Katz, Wang, Weng, Yu 2020).
//!
//! That holds only for labels that the evaluator has no say in: it could otherwise make two `y`
//! equal. A *hardened* hash is safe for chosen labels too, at a second call: `AES_k(z ^ tweak) ^ z`
//! with `z = AES_k(sigma(label))` (Guo, Katz, Wang, Yu 2020).
//!
//! Tweaks are never chosen by callers. They count up, so no two uses share one, and the two
//! parties stay in step by making the same calls.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use serde::{Deserialize, Serialize};

use super::aes::{Cipher, Job, Keys};
use super::{Backend, Block, Bytes16, Vector};

/// The garbler hashes two labels under each tweak, so a key covers about 2^10 blocks.
const TWEAKS_PER_KEY: u64 = 512;
/// The most lanes between two chances to re-key.
const SPAN: usize = 256;
/// Fewer blocks than this do not fill eight of the widest registers.
const SHORT: usize = 32;

/// What a gate does around its hashes, for one lane.
///
/// It hashes `USES` labels: its wire, then its first input. With two `SIDES` it also hashes each
/// label's twin, under the same tweak.
pub trait Kernel<const USES: usize, const SIDES: usize, const IN: usize, const OUT: usize> {
    /// The difference between a label and its twin.
    #[inline(always)]
    fn delta(&self) -> Block {
        Block::ZERO
    }

    /// The wire's new content, and the outputs.
    fn finish<V: Vector>(
        &self,
        wire: V,
        inputs: [V; IN],
        hashes: [[V; SIDES]; USES],
    ) -> (V, [V; OUT]);
}

/// Names the keys and tweaks of one lookup. They are apart from those of the circuit's gates and of
/// its other lookups, so whoever holds a table can garble its lookup alone.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Branch {
    seed: Bytes16,
    circuit: u64,
    number: u64,
    is_hardened: bool,
}

impl Branch {
    /// The widest lookup, of 16 bits, takes under 2^17 tweaks.
    const TWEAK_BITS: u32 = 20;
    /// Set in the tweaks of branches. The gates' tweaks count up from 0 and never get there.
    const MARK: u64 = 1 << 63;

    /// The first lookup of the circuit whose gates use [`Hash::new`] with these arguments.
    pub fn first(seed: Block, circuit: u64) -> Self {
        Self { seed: seed.to_bytes(), circuit, number: 0, is_hardened: false }
    }

    /// The branch that many lookups later.
    pub fn after(self, lookups: usize) -> Self {
        Self { number: self.number + lookups as u64, ..self }
    }

    /// A circuit has under 2^40 lookups.
    pub fn is_valid(self) -> bool {
        self.number < 1 << 40
    }
}

/// A use of a circuit's labels that has keys and tweaks of its own, once in a circuit.
#[derive(Clone, Copy)]
pub enum Aside {
    /// The check on shares.
    Check = 1,
    /// The digest of the bits that the client opens.
    Openings = 2,
}

/// The hash of one circuit's labels, or of one lookup's. Every use moves its tweak on.
pub struct Hash {
    keys: Keys,
    key: Block,
    tweak: Block,
    tweaks_under_key: u64,
    is_hardened: bool,
}

impl Hash {
    /// `seed` is public but fresh. `circuit` numbers the circuits garbled under one offset.
    pub fn new(backend: Backend, seed: Block, circuit: u64) -> Self {
        let tweak = Block::from_halves(0, circuit);
        Self {
            keys: Keys::new(backend, &[seed]),
            key: seed,
            tweak,
            tweaks_under_key: 0,
            is_hardened: false,
        }
    }

    /// Hardens a circuit's hash, and those of its lookups and asides.
    pub(crate) fn harden(&mut self, branch: &mut Branch) {
        (self.is_hardened, branch.is_hardened) = (true, true);
    }

    pub(crate) fn of_branch(backend: Backend, branch: Branch) -> Self {
        let Branch { seed, circuit, number, is_hardened } = branch;
        // Re-keying counts in the low half, so branches count in the high one.
        let [low, high] = Block::from_bytes(seed).halves();
        let key = Block::from_halves(low, high.wrapping_add(1 + number));
        let tweak = Block::from_halves(Branch::MARK | number << Branch::TWEAK_BITS, circuit);
        Self { tweak, is_hardened, ..Self::new(backend, key, circuit) }
    }

    /// For work that is not in step with the gates of the circuit that `branch` belongs to.
    pub fn aside(backend: Backend, branch: Branch, aside: Aside) -> Self {
        let Branch { seed, circuit, is_hardened, .. } = branch;
        // Branches count up in the key's high half, so these count down.
        let ([low, high], number) = (Block::from_bytes(seed).halves(), aside as u64);
        let key = Block::from_halves(low, high.wrapping_sub(number));
        Self {
            tweak: Block::from_halves(number << 61, circuit),
            is_hardened,
            ..Self::new(backend, key, circuit)
        }
    }

    /// Runs `kernel` on every lane of `wire`.
    pub fn apply<const USES: usize, const SIDES: usize, const IN: usize, const OUT: usize>(
        &mut self,
        kernel: &impl Kernel<USES, SIDES, IN, OUT>,
        wire: &mut [Block],
        inputs: [&[Bytes16]; IN],
        mut outputs: [&mut [Bytes16]; OUT],
    ) {
        for (number, wire) in wire.chunks_mut(SPAN).enumerate() {
            if self.tweaks_under_key >= TWEAKS_PER_KEY {
                self.key = self.key.advance(1);
                self.keys.replace_first(self.key);
                self.tweaks_under_key = 0;
            }
            let (start, lanes) = (number * SPAN, wire.len());
            self.keys.run(Span {
                kernel,
                is_hardened: self.is_hardened,
                first_tweak: self.tweak,
                wire: cast_slice_mut(wire),
                inputs: inputs.map(|input| &input[start..start + lanes]),
                outputs: outputs.each_mut().map(|output| &mut output[start..start + lanes]),
            });
            let used = (USES * lanes) as u64;
            self.tweak = self.tweak.advance(used);
            self.tweaks_under_key += used;
        }
    }

    /// Replaces each label by its hash.
    pub fn labels(&mut self, labels: &mut [Block]) {
        self.apply(&One, labels, [], []);
    }

    /// Replaces each label by its hash, and puts the hash of its twin in `twins`.
    pub fn labels_and_twins(&mut self, delta: Block, labels: &mut [Block], twins: &mut [Block]) {
        self.apply(&Both(delta), labels, [], [cast_slice_mut(twins)]);
    }
}

struct One;

impl Kernel<1, 1, 0, 0> for One {
    #[inline(always)]
    fn finish<V: Vector>(&self, _: V, []: [V; 0], [[hash]]: [[V; 1]; 1]) -> (V, [V; 0]) {
        (hash, [])
    }
}

struct Both(Block);

impl Kernel<1, 2, 0, 1> for Both {
    #[inline(always)]
    fn delta(&self) -> Block {
        self.0
    }

    #[inline(always)]
    fn finish<V: Vector>(&self, _: V, []: [V; 0], [[own, twin]]: [[V; 2]; 1]) -> (V, [V; 1]) {
        (own, [twin])
    }
}

/// Some lanes under one key. Use `u` of lane `i` takes tweak `u * lanes + i` from the first.
struct Span<'a, K, const USES: usize, const SIDES: usize, const IN: usize, const OUT: usize> {
    kernel: &'a K,
    is_hardened: bool,
    first_tweak: Block,
    wire: &'a mut [Bytes16],
    inputs: [&'a [Bytes16]; IN],
    outputs: [&'a mut [Bytes16]; OUT],
}

impl<K, const USES: usize, const SIDES: usize, const IN: usize, const OUT: usize> Job
    for Span<'_, K, USES, SIDES, IN, OUT>
where
    K: Kernel<USES, SIDES, IN, OUT>,
{
    #[inline(always)]
    fn run<C: Cipher>(self, keys: &[C]) {
        if self.is_hardened {
            self.run_as::<C, true>(&keys[0]);
        } else {
            self.run_as::<C, false>(&keys[0]);
        }
    }

    fn is_short(&self) -> bool {
        USES * SIDES * self.wire.len() < SHORT
    }
}

impl<K, const USES: usize, const SIDES: usize, const IN: usize, const OUT: usize>
    Span<'_, K, USES, SIDES, IN, OUT>
where
    K: Kernel<USES, SIDES, IN, OUT>,
{
    /// Eight vectors in flight hide the latency of a round.
    #[inline(always)]
    fn run_as<C: Cipher, const HARDENED: bool>(self, key: &C) {
        if const { USES * SIDES == 1 } {
            self.run_unrolled::<C, 8, HARDENED>(key);
        } else if const { USES * SIDES == 2 } {
            self.run_unrolled::<C, 4, HARDENED>(key);
        } else {
            self.run_unrolled::<C, 2, HARDENED>(key);
        }
    }

    #[inline(always)]
    fn run_unrolled<C: Cipher, const VECTORS: usize, const HARDENED: bool>(mut self, key: &C) {
        let (lanes, step) = (self.wire.len(), VECTORS * C::Vector::BLOCKS);
        let mut tweaks = [C::Vector::counting_from(self.first_tweak); USES];
        for (place, tweak) in tweaks.iter_mut().enumerate() {
            *tweak = tweak.advance((place * lanes) as u64);
        }
        // Equal lengths, stated once, let the compiler drop the checks in the loop.
        assert!(self.inputs.iter().all(|input| input.len() == lanes));
        assert!(self.outputs.iter().all(|output| output.len() == lanes));
        let mut start = 0;
        while start + step <= lanes {
            let inputs = self.inputs.map(|input| &input[start..start + step]);
            let outputs = self.outputs.each_mut().map(|output| &mut output[start..start + step]);
            let wire = &mut self.wire[start..start + step];
            Self::step::<C, VECTORS, HARDENED>(
                self.kernel,
                key,
                &mut tweaks,
                wire,
                inputs,
                outputs,
            );
            start += step;
        }

        let rest = lanes - start;
        if rest > 0 {
            let padded = |blocks: &[Bytes16]| {
                let mut padded: [C::Vector; VECTORS] = Zeroable::zeroed();
                cast_slice_mut(&mut padded)[..rest].copy_from_slice(&blocks[start..]);
                padded
            };
            let (mut wire, inputs) = (padded(self.wire), self.inputs.map(padded));
            let mut outputs = [wire; OUT];
            Self::step::<C, VECTORS, HARDENED>(
                self.kernel,
                key,
                &mut tweaks,
                cast_slice_mut(&mut wire),
                inputs.each_ref().map(|input| cast_slice(input)),
                outputs.each_mut().map(|output| cast_slice_mut(output)),
            );
            self.wire[start..].copy_from_slice(&cast_slice(&wire)[..rest]);
            for (output, padded) in self.outputs.iter_mut().zip(&outputs) {
                output[start..].copy_from_slice(&cast_slice(padded)[..rest]);
            }
        }
    }

    /// Plain loops, because a closure would not inherit the back end's instructions.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn step<C: Cipher, const VECTORS: usize, const HARDENED: bool>(
        kernel: &K,
        key: &C,
        tweaks: &mut [C::Vector; USES],
        wire: &mut [Bytes16],
        inputs: [&[Bytes16]; IN],
        outputs: [&mut [Bytes16]; OUT],
    ) {
        let blocks = C::Vector::BLOCKS;
        let to_twin = C::Vector::splat(kernel.delta().sigma());
        let mut queries = [[[to_twin; SIDES]; USES]; VECTORS];
        for vector in 0..VECTORS {
            for usage in 0..USES {
                let labels = if usage == 0 { &*wire } else { inputs[usage - 1] };
                let mut query = C::Vector::load(&labels[vector * blocks..]).sigma();
                if !HARDENED {
                    query = query ^ tweaks[usage];
                    tweaks[usage] = tweaks[usage].advance(blocks as u64);
                }
                for side in 0..SIDES {
                    queries[vector][usage][side] = if side == 0 { query } else { query ^ to_twin };
                }
            }
        }

        let mut hashes = queries;
        if HARDENED {
            key.encrypt(queries.as_flattened_mut().as_flattened_mut());
            for vector in 0..VECTORS {
                for usage in 0..USES {
                    for side in 0..SIDES {
                        hashes[vector][usage][side] = queries[vector][usage][side] ^ tweaks[usage];
                    }
                    tweaks[usage] = tweaks[usage].advance(blocks as u64);
                }
            }
        }
        key.encrypt(hashes.as_flattened_mut().as_flattened_mut());

        for vector in 0..VECTORS {
            for usage in 0..USES {
                for side in 0..SIDES {
                    let hash = &mut hashes[vector][usage][side];
                    *hash = *hash ^ queries[vector][usage][side];
                }
            }
            let at = vector * blocks;
            let mut loaded = [to_twin; IN];
            for input in 0..IN {
                loaded[input] = C::Vector::load(&inputs[input][at..]);
            }
            let (result, results) =
                kernel.finish(C::Vector::load(&wire[at..]), loaded, hashes[vector]);
            result.store(&mut wire[at..]);
            for output in 0..OUT {
                results[output].store(&mut outputs[output][at..]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use aes::Aes128Enc;
    use aes::cipher::KeyInit;

    use super::*;

    #[test]
    fn every_backend_follows_the_definition() {
        let (seed, label) = (Block::random(), Block::random());
        let [low, high] = label.halves();
        let expected: Vec<_> = (0..1300)
            .map(|lane| {
                let key = seed.advance(lane / TWEAKS_PER_KEY);
                let query = Block::from_halves(high ^ lane, high ^ low ^ 7);
                let mut block = [query];
                Cipher::encrypt(&Aes128Enc::new(&key.to_bytes().into()), &mut block);
                block[0] ^ query
            })
            .collect();
        for backend in Backend::available() {
            let mut labels = vec![label; expected.len()];
            Hash::new(backend, seed, 7).labels(&mut labels);
            assert_eq!(labels, expected, "{}", backend.name());
        }
    }

    #[test]
    fn a_hardened_hash_follows_its_definition_and_so_do_its_branches_and_asides() {
        let (seed, label) = (Block::random(), Block::random());
        let encrypt = |block| {
            let mut block = [block];
            Cipher::encrypt(&Aes128Enc::new(&seed.to_bytes().into()), &mut block);
            block[0]
        };
        let inner = encrypt(label.sigma());
        let expected = (0..100).map(|lane| encrypt(inner ^ Block::from_halves(lane, 7)) ^ inner);
        for backend in Backend::available() {
            let (mut hash, mut branch) = (Hash::new(backend, seed, 7), Branch::first(seed, 7));
            hash.harden(&mut branch);
            let mut labels = [label; 100];
            hash.labels(&mut labels);
            assert!(expected.clone().eq(labels), "{}", backend.name());
            assert!(Hash::of_branch(backend, branch.after(3)).is_hardened);
            assert!(Hash::aside(backend, branch, Aside::Check).is_hardened);
        }
    }

    #[test]
    fn one_label_never_hashes_the_same_twice() {
        let (seed, label) = (Block::random(), Block::random());
        let mut seen = HashSet::new();
        for circuit in 0..2 {
            let mut hash = Hash::new(Backend::fastest(), seed, circuit);
            for lanes in [1, 3, 8, 255, 257, 600] {
                let mut labels = vec![label; lanes];
                hash.labels(&mut labels);
                assert!(labels.iter().all(|hash| seen.insert(hash.to_bytes())));
            }
        }
    }

    #[test]
    fn branches_share_no_key_or_tweak_with_each_other_or_with_the_gates() {
        let (seed, backend) = (Block::random(), Backend::fastest());
        let (mut keys, mut tweaks) = (HashSet::new(), Vec::new());
        let branch = |number| Hash::of_branch(backend, Branch::first(seed, 1).after(number));
        let numbers = [0, 1, 2, (1 << 40) - 1];
        let aside = |aside| Hash::aside(backend, Branch::first(seed, 1), aside);
        let own = [Hash::new(backend, seed, 1), aside(Aside::Check), aside(Aside::Openings)];
        for mut hash in own.into_iter().chain(numbers.map(branch)) {
            let first = hash.tweak.halves();
            for _ in 0..(1 << 17) / TWEAKS_PER_KEY {
                hash.labels(&mut [Block::ZERO; TWEAKS_PER_KEY as usize]);
                assert!(keys.insert(hash.key.to_bytes()));
            }
            tweaks.extend([first, hash.tweak.halves()]);
        }
        assert!(tweaks.is_sorted_by(|a, b| a[0] < b[0] && a[1] == b[1]));
    }

    /// Both hashes of a gate whose two inputs are one wire.
    struct Two;

    impl Kernel<2, 1, 1, 1> for Two {
        fn finish<V: Vector>(&self, _: V, _: [V; 1], [[a], [b]]: [[V; 1]; 2]) -> (V, [V; 1]) {
            (a, [b])
        }
    }

    #[test]
    fn the_two_uses_of_a_gate_have_tweaks_of_their_own() {
        for backend in Backend::available() {
            let (mut hash, label) = (Hash::new(backend, Block::random(), 0), Block::random());
            let mut seen = HashSet::new();
            for lanes in [1, 3, 8, 255, 257, 600] {
                let (mut first, mut second) = (vec![label; lanes], vec![[0; 16]; lanes]);
                hash.apply(&Two, &mut first, [&vec![label.to_bytes(); lanes]], [&mut second]);
                let mut hashes = first.iter().map(|hash| hash.to_bytes()).chain(second);
                assert!(hashes.all(|hash| seen.insert(hash)));
            }
        }
    }
}
