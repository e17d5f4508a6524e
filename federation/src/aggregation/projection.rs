//! Shrinks a vector to 128 words by a random linear map, under which it vanishes only if it is zero.
//!
//! Each word is the sum of a random subset of the vector. Adding a word that is not zero changes a sum
//! in any ring, so a subset of a vector that is not zero adds up to zero at most every other time.
//!
//! The subsets are taken eight at once: a random byte sends each word to one of 256 buckets, and a
//! subset is the buckets with one bit set (the method of the Four Russians). A long vector is first
//! shrunk in rows, whose words go to the same bucket together. Each of the two stages loses a vector
//! once in 2¹²⁸.

use bytemuck::cast_slice;
use tacita_crypto::primitives::{Block, Prg};

use super::Word;

/// The length of a projection.
pub(super) const WORDS: usize = 128;
/// The words in a row: one or two cache lines.
const LANES: usize = 16;
/// From this length on, the rows' own buckets pay.
const LONG: usize = 4 * WORDS * LANES;
/// So many rows stay in the second cache, while one set of buckets after another is in the first.
const TILE_ROWS: usize = 2048;
const BUCKETS: usize = 1 << u8::BITS;

/// None straddles a cache line.
#[derive(Clone)]
#[repr(align(64))]
struct Buckets<W, const N: usize>([[W; N]; BUCKETS]);

/// The same `seed` and length give the same map.
pub(super) fn project<W: Word>(vector: &[W], seed: [Block; 2]) -> Vec<W> {
    let mut choices = Prg::with_wide_seed(seed);
    if vector.len() < LONG {
        return subset_sums::<W, 1>(vector.as_chunks().0, &mut choices).into_flattened();
    }
    let (rows, rest) = vector.as_chunks::<LANES>();
    let mut shrunk = subset_sums(rows, &mut choices).into_flattened();
    shrunk.extend_from_slice(rest);
    subset_sums::<W, 1>(shrunk.as_chunks().0, &mut choices).into_flattened()
}

/// The sums of [`WORDS`] random subsets of `rows`. Only `choices`, which are public, pick addresses.
fn subset_sums<W: Word, const N: usize>(rows: &[[W; N]], choices: &mut Prg) -> Vec<[W; N]> {
    let mut sets = vec![Buckets([[W::zeroed(); N]; BUCKETS]); WORDS / u8::BITS as usize];
    let mut blocks = vec![Block::ZERO; rows.len().min(TILE_ROWS)];
    for tile in rows.chunks(TILE_ROWS) {
        let blocks = &mut blocks[..tile.len()];
        blocks.fill(Block::ZERO);
        choices.mask(blocks);
        let bytes = cast_slice::<_, u8>(blocks).chunks_exact(tile.len());
        for (Buckets(buckets), bytes) in sets.iter_mut().zip(bytes) {
            for (row, &byte) in tile.iter().zip(bytes) {
                add(&mut buckets[usize::from(byte)], *row);
            }
        }
    }
    let mut sums = Vec::with_capacity(WORDS);
    for Buckets(buckets) in &mut sets {
        // The upper half has the top bit set. Adding it to the lower half drops that bit.
        for half in (0..u8::BITS).rev().map(|bit| 1 << bit) {
            let (lower, upper) = buckets[..2 * half].split_at_mut(half);
            let mut sum = [W::zeroed(); N];
            for (lower, upper) in lower.iter_mut().zip(upper) {
                add(&mut sum, *upper);
                add(lower, *upper);
            }
            sums.push(sum);
        }
    }
    sums
}

#[inline(always)]
fn add<W: Word, const N: usize>(sum: &mut [W; N], row: [W; N]) {
    sum.iter_mut().zip(row).for_each(|(sum, word)| *sum = sum.plus(word));
}

#[cfg(test)]
mod tests {
    use super::*;

    const LENGTHS: [usize; 6] = [1, 2049, LONG - 1, LONG, LONG + 7, LANES * TILE_ROWS + 35];

    fn seed(number: u8) -> [Block; 2] {
        tacita_crypto::domain::SUM_VECTORS.blocks(&[&[number]])
    }

    fn numbers(length: usize, factor: u64) -> Vec<u64> {
        (1..=length as u64).map(|place| place.wrapping_pow(5).wrapping_mul(factor)).collect()
    }

    #[test]
    fn buckets_give_the_sums_of_the_subsets_that_the_bits_name() {
        let words = numbers(300, 77);
        let mut blocks = vec![Block::ZERO; words.len()];
        Prg::with_wide_seed(seed(0)).mask(&mut blocks);
        let of_subset = |subset: usize| {
            let bytes = &cast_slice::<_, u8>(&blocks)[subset / 8 * words.len()..];
            let chosen = words.iter().zip(bytes).filter(|(_, byte)| *byte << (subset % 8) >= 128);
            chosen.fold(0, |sum, (&word, _)| word.plus(sum))
        };
        assert_eq!(project(&words, seed(0)), (0..WORDS).map(of_subset).collect::<Vec<_>>());
    }

    #[test]
    fn projections_add_up_as_their_vectors_do() {
        for length in LENGTHS {
            let [a, b, both] = [3, 4, 7].map(|factor| project(&numbers(length, factor), seed(1)));
            assert_eq!(a.iter().zip(b).map(|(a, b)| a.plus(b)).collect::<Vec<_>>(), both);
        }
    }

    #[test]
    fn even_a_top_bit_or_a_pair_that_cancels_changes_about_half_of_the_words() {
        for (number, length) in (0..).zip(LENGTHS) {
            let last = length - 1;
            for places in [[0, 0], [last, last], [0, last], [last.saturating_sub(LANES), last]] {
                let mut vector = vec![0u32; length];
                places.into_iter().for_each(|place| vector[place] = 1 << 31);
                let changed = project(&vector, seed(number)).into_iter().filter(|&it| it != 0);
                assert!((36..=92).contains(&changed.count()), "{places:?} of {length}");
            }
        }
    }
}
