//! Moving data by a secret, with the same branches and addresses whatever the secret is.

use bytemuck::cast;

use super::Block;

/// The mask of a block that is all ones or all zeros, hidden from the optimiser.
#[inline(always)]
pub fn word_mask(mask: Block) -> u32 {
    std::hint::black_box(mask.0.as_array()[0])
}

/// If `mask` is all ones, swaps each run of `stride` words with its neighbour: word `i` moves to
/// `i ^ stride`.
#[inline(always)]
pub fn swap_neighbours(words: &mut [u32], stride: usize, mask: Block) {
    #[inline(always)]
    fn swap(words: &mut [u32], stride: usize, mask: u32) {
        for pair in words.chunks_exact_mut(2 * stride) {
            let (left, right) = pair.split_at_mut(stride);
            for (left, right) in left.iter_mut().zip(right) {
                let difference = (*left ^ *right) & mask;
                *left ^= difference;
                *right ^= difference;
            }
        }
    }

    /// For strides within four blocks. Left to itself, the compiler would gather their words.
    #[inline(always)]
    fn swap_near(words: &mut [u32], mask: u32, partners: impl Fn([Block; 4]) -> [Block; 4]) {
        let mask = Block::of_number(mask);
        for words in words.as_chunks_mut::<16>().0 {
            let mut own: [Block; 4] = cast(*words);
            let others = partners(own);
            own.iter_mut().zip(others).for_each(|(own, other)| *own ^= (*own ^ other) & mask);
            *words = cast(own);
        }
    }

    let mask = word_mask(mask);
    match stride {
        _ if !words.len().is_multiple_of(16) => swap(words, stride, mask),
        1 => swap_near(words, mask, |own| own.map(Block::swap_words)),
        2 => swap_near(words, mask, |own| own.map(Block::swap_halves)),
        4 => swap_near(words, mask, |[a, b, c, d]| [b, a, d, c]),
        8 => swap_near(words, mask, |[a, b, c, d]| [c, d, a, b]),
        16 => swap(words, 16, mask),
        32 => swap(words, 32, mask),
        _ => swap(words, stride, mask),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_moves_by_its_stride_only_under_a_full_mask() {
        for (size, stride) in (1..9).flat_map(|size| (0..size).map(move |it| (1 << size, 1 << it)))
        {
            for bit in [0, 1] {
                let mut words = Vec::from_iter(0..size);
                swap_neighbours(&mut words, stride as usize, Block::mask(bit, 0));
                assert!(words.into_iter().eq((0..size).map(|it| it ^ (bit * stride))));
            }
        }
    }
}
