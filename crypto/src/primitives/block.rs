//! 128-bit blocks, and the vector operations that the kernels are written in.

use std::ops::{BitAnd, BitXor, BitXorAssign};

use bytemuck::{Pod, Zeroable, cast};
use wide::{i32x4, u32x4, u64x2};
use zeroize::{DefaultIsZeroes, Zeroize, ZeroizeOnDrop};

use super::random_bytes;

const _: () =
    assert!(cfg!(target_endian = "little"), "blocks go on the wire as they lie in memory");

/// A block at any alignment, as it lies in a message.
pub type Bytes16 = [u8; 16];

/// A label, a key or four 32-bit numbers. A label's top bit is its colour.
#[derive(Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Block(pub u32x4);

impl Block {
    /// No bit set.
    pub const ZERO: Self = Self(u32x4::ZERO);
    /// The colour alone.
    pub const COLOUR: Self = Self(u32x4::from_array([0, 0, 0, 1 << 31]));

    /// From the operating system's randomness.
    pub fn random() -> Self {
        Self::from_bytes(random_bytes())
    }

    /// Reads a block as it lies in a message.
    #[inline(always)]
    pub fn from_bytes(bytes: Bytes16) -> Self {
        cast(bytes)
    }

    /// The block as it lies in a message.
    #[inline(always)]
    pub fn to_bytes(self) -> Bytes16 {
        cast(self)
    }

    /// Bits 0 to 63, and bits 64 to 127.
    #[inline(always)]
    pub fn from_halves(low: u64, high: u64) -> Self {
        cast([low, high])
    }

    /// The low half, then the high one.
    #[inline(always)]
    pub fn halves(self) -> [u64; 2] {
        cast(self)
    }

    /// The top bit, in which a wire's two labels differ (point and permute).
    #[inline(always)]
    pub fn colour(self) -> bool {
        self.halves()[1] >> 63 == 1
    }

    /// The same with its colour clear.
    #[inline(always)]
    pub fn without_colour(self) -> Self {
        Self(self.0 & !Self::COLOUR.0)
    }

    /// The XOR of all `blocks`.
    pub fn sum_of(blocks: &[Self]) -> Self {
        let (eights, rest) = blocks.as_chunks::<8>();
        let mut sums = [Self::ZERO; 8];
        for eight in eights {
            sums.iter_mut().zip(eight).for_each(|(sum, &block)| *sum ^= block);
        }
        sums.iter().chain(rest).fold(Self::ZERO, |sum, &block| sum ^ block)
    }

    /// Exchanges the two numbers of each half.
    #[inline(always)]
    pub(crate) fn swap_words(self) -> Self {
        let halves: u64x2 = cast(self);
        cast((halves << 32_u32) | (halves >> 32_u32))
    }

    #[inline(always)]
    pub(crate) fn swap_halves(self) -> Self {
        let [a, b, c, d] = self.0.to_array();
        Self(u32x4::from_array([c, d, a, b]))
    }

    /// The same number four times.
    #[inline(always)]
    pub(crate) fn of_number(number: u32) -> Self {
        Self(u32x4::splat(number))
    }

    /// All ones if `bit` of `number` is set, or else zeros.
    #[inline(always)]
    pub fn mask(number: u32, bit: usize) -> Self {
        Self::of_number(number).bit_masks(bit)
    }

    /// The masks of four numbers at once.
    #[inline(always)]
    pub(crate) fn masks(numbers: [u32; 4], bit: usize) -> [Self; 4] {
        let masks = Self(u32x4::from_array(numbers)).bit_masks(bit).0;
        let (low, high) = (masks.interleave_low(masks), masks.interleave_high(masks));
        cast([
            low.interleave_low(low),
            low.interleave_high(low),
            high.interleave_low(high),
            high.interleave_high(high),
        ])
    }
}

impl DefaultIsZeroes for Block {}

impl std::fmt::Debug for Block {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Block(..)")
    }
}

impl BitXor for Block {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

impl BitXorAssign for Block {
    #[inline(always)]
    fn bitxor_assign(&mut self, other: Self) {
        *self = *self ^ other;
    }
}

impl BitAnd for Block {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// The free-XOR offset between a wire's two labels (Kolesnikov, Schneider 2008). Whoever learns it
/// learns the model.
#[derive(Clone, Zeroize, ZeroizeOnDrop)]
pub struct Delta(Block);

impl Delta {
    /// Its colour is set, so that a wire's labels differ in colour.
    pub fn random() -> Self {
        Self::from_block(Block::random())
    }

    /// Takes `block` with its colour set.
    pub fn from_block(block: Block) -> Self {
        let [low, high] = block.halves();
        Self(Block::from_halves(low, high | 1 << 63))
    }

    /// A cheating server's.
    #[cfg(test)]
    pub(crate) fn colourless() -> Self {
        Self(Block::random().without_colour())
    }

    /// A copy of the offset, which is not wiped.
    #[inline(always)]
    pub fn block(&self) -> Block {
        self.0
    }

    /// All ones if `bit` of the offset is set, or else zeros.
    pub fn mask(&self, bit: usize) -> Block {
        Block::mask(self.0.0.as_array()[bit / 32], bit % 32)
    }
}

/// One or more blocks in a register. Every operation acts on each block alone.
pub trait Vector: Pod + BitXor<Output = Self> + BitAnd<Output = Self> {
    /// How many blocks it holds.
    const BLOCKS: usize;

    /// `block` in every place.
    fn splat(block: Block) -> Self;
    /// Reads the first `BLOCKS` blocks.
    fn load(blocks: &[Bytes16]) -> Self;
    /// Writes the first `BLOCKS` blocks.
    fn store(self, blocks: &mut [Bytes16]);
    /// `first`, `first + 1` and so on, counting in the low half.
    fn counting_from(first: Block) -> Self;
    /// Adds `steps` to the low half.
    fn advance(self, steps: u64) -> Self;
    /// Adds as four 32-bit numbers.
    fn add(self, other: Self) -> Self;
    /// Subtracts as four 32-bit numbers.
    fn sub(self, other: Self) -> Self;
    /// All ones if the colour is set, or else zeros.
    fn colour_mask(self) -> Self;
    /// For each of the four numbers: all ones if its `bit` is set, or else zeros.
    fn bit_masks(self, bit: usize) -> Self;
    /// Number `i` of `rows[j]` becomes number `j` of vector `i`.
    fn transpose(rows: [Self; 4]) -> [Self; 4];
    /// The linear orthomorphism of Guo, Katz, Wang, Yu 2020: `(high, low)` to `(high ^ low, high)`.
    fn sigma(self) -> Self;

    /// The XOR of the blocks: the one operation that acts across them.
    #[inline(always)]
    fn sum(self) -> Block {
        bytemuck::cast_slice(&[self]).iter().fold(Block::ZERO, |sum, &block| sum ^ block)
    }
}

impl Vector for Block {
    const BLOCKS: usize = 1;

    #[inline(always)]
    fn splat(block: Block) -> Self {
        block
    }

    #[inline(always)]
    fn load(blocks: &[Bytes16]) -> Self {
        Self::from_bytes(blocks[0])
    }

    #[inline(always)]
    fn store(self, blocks: &mut [Bytes16]) {
        blocks[0] = self.to_bytes();
    }

    #[inline(always)]
    fn counting_from(first: Block) -> Self {
        first
    }

    #[inline(always)]
    fn advance(self, steps: u64) -> Self {
        cast(cast::<_, u64x2>(self) + u64x2::from_array([steps, 0]))
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }

    #[inline(always)]
    fn colour_mask(self) -> Self {
        let signs = self.bit_masks(31).0;
        let high = signs.interleave_high(signs);
        Self(high.interleave_high(high))
    }

    #[inline(always)]
    fn bit_masks(self, bit: usize) -> Self {
        cast(cast::<_, i32x4>(self.0 << (31 - bit as u32)) >> 31)
    }

    #[inline(always)]
    fn transpose(rows: [Self; 4]) -> [Self; 4] {
        cast(u32x4::transpose(cast(rows)))
    }

    #[inline(always)]
    fn sigma(self) -> Self {
        let halves: u64x2 = cast(self);
        cast(halves.interleave_high(halves) ^ u64x2::ZERO.interleave_low(halves))
    }
}
