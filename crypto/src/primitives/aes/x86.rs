//! AES-NI and VAES. The portable back end is their safe twin.
//!
//! Every `unsafe` here rests on one fact: a [`RoundKeys`], [`Pair`] or [`Quad`] is reachable only
//! from [`Keys`], which takes an [`Instructions`], which only detection makes.

use std::arch::x86_64::*;
use std::marker::PhantomData;
use std::ops::{BitAnd, BitXor};

use bytemuck::{
    Pod, TransparentWrapper, Zeroable, bytes_of, cast, cast_slice, cast_slice_mut,
    pod_read_unaligned,
};
use zeroize::{Zeroize, ZeroizeOnDrop};

use super::{Cipher, Job};
use crate::primitives::{Block, Bytes16, Vector};

/// Proof that the processor has AES-NI, PCLMULQDQ and AVX, and their forms for wider registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instructions(Width);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Width {
    Narrow,
    Wide,
    Widest,
}

impl Instructions {
    pub fn detect() -> impl Iterator<Item = Self> {
        use std::is_x86_feature_detected as has;
        let narrow = has!("aes") && has!("pclmulqdq") && has!("avx");
        let wide = narrow && has!("vaes") && has!("vpclmulqdq") && has!("avx2");
        let widest = wide && has!("avx512f") && has!("avx512vl") && has!("avx512bw");
        let widths = [(narrow, Width::Narrow), (wide, Width::Wide), (widest, Width::Widest)];
        widths.into_iter().filter_map(|(is_present, width)| is_present.then_some(Self(width)))
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Width::Narrow => "AES-NI",
            Width::Wide => "VAES",
            Width::Widest => "VAES-512",
        }
    }
}

pub struct Keys {
    width: Width,
    schedules: Vec<Schedule>,
}

impl Keys {
    pub fn new(Instructions(width): Instructions, keys: &[Block]) -> Self {
        Self { width, schedules: keys.iter().map(Schedule::new).collect() }
    }

    pub fn replace_first(&mut self, key: Block) {
        self.schedules[0] = Schedule::new(&key);
    }

    #[inline]
    pub fn run(&self, job: impl Job) {
        #[target_feature(enable = "aes,pclmulqdq,avx")]
        fn narrow(keys: &[RoundKeys<Block>], job: impl Job) {
            job.run(keys);
        }

        #[target_feature(enable = "aes,vaes,vpclmulqdq,avx2")]
        fn wide(keys: &[RoundKeys<Pair>], job: impl Job) {
            job.run(keys);
        }

        #[target_feature(enable = "aes,vaes,vpclmulqdq,avx512f,avx512vl,avx512bw")]
        fn widest(keys: &[RoundKeys<Quad>], job: impl Job) {
            job.run(keys);
        }

        // SAFETY: the width was detected, and each includes the narrower ones.
        unsafe {
            match self.width {
                Width::Narrow => narrow(RoundKeys::wrap_slice(&self.schedules), job),
                Width::Widest if !job.is_short() => {
                    widest(RoundKeys::wrap_slice(&self.schedules), job);
                }
                Width::Wide | Width::Widest => wide(RoundKeys::wrap_slice(&self.schedules), job),
            }
        }
    }
}

#[derive(Zeroize, ZeroizeOnDrop)]
struct Schedule([Block; 11]);

impl Schedule {
    fn new(key: &Block) -> Self {
        // SAFETY: all `Instructions` include AES-NI and AVX.
        Self(unsafe { expand(*key) })
    }
}

/// A schedule, for registers of one width.
#[derive(TransparentWrapper)]
#[repr(transparent)]
#[transparent(Schedule)]
struct RoundKeys<V>(Schedule, PhantomData<V>);

/// The key schedule of FIPS 197. `aesenclast` serves as the S-box, because `aeskeygenassist` is
/// slow and the hash re-keys often (Gueron, Lindell, Nof, Pinkas 2015).
#[target_feature(enable = "aes,avx")]
fn expand(key: Block) -> [Block; 11] {
    const ROUND_CONSTANTS: [i32; 10] = [0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40, 0x80, 0x1b, 0x36];
    let rotated_last_word = _mm_set1_epi32(0x0c0f_0e0d);
    let mut keys = [key; 11];
    for (round, constant) in ROUND_CONSTANTS.into_iter().enumerate() {
        let mut key: __m128i = cast(keys[round]);
        let mixed = _mm_aesenclast_si128(
            _mm_shuffle_epi8(key, rotated_last_word),
            _mm_set1_epi32(constant),
        );
        key = _mm_xor_si128(key, _mm_slli_si128::<4>(key));
        key = _mm_xor_si128(key, _mm_slli_si128::<8>(key));
        keys[round + 1] = cast(_mm_xor_si128(key, mixed));
    }
    keys
}

trait Rounds: Vector {
    fn round(self, key: Block) -> Self;
    fn last_round(self, key: Block) -> Self;
    /// Bits 0 and 4 of `HALVES` pick the half of each factor.
    fn times<const HALVES: i32>(self, other: Self) -> Self;
}

/// Round by round across the blocks, which keeps the processor's AES pipelines full.
#[inline(always)]
fn encrypt<'a, V: Rounds>(blocks: &mut [V], keys_of: impl Fn(usize) -> &'a [Block; 11]) {
    for (place, block) in blocks.iter_mut().enumerate() {
        *block = *block ^ V::splat(keys_of(place)[0]);
    }
    for round in 1..10 {
        for (place, block) in blocks.iter_mut().enumerate() {
            *block = block.round(keys_of(place)[round]);
        }
    }
    for (place, block) in blocks.iter_mut().enumerate() {
        *block = block.last_round(keys_of(place)[10]);
    }
}

impl<V: Rounds> Cipher for RoundKeys<V> {
    type Vector = V;

    #[inline(always)]
    fn encrypt(&self, blocks: &mut [V]) {
        encrypt(blocks, |_| &self.0.0);
    }

    #[inline(always)]
    fn encrypt_each<const N: usize>(keys: &[Self; N], blocks: &mut [V; N]) {
        encrypt(blocks, |place| &keys[place].0.0);
    }

    #[inline(always)]
    fn carryless(a: V, b: V) -> [V; 3] {
        [a.times::<0x00>(b), a.times::<0x01>(b) ^ a.times::<0x10>(b), a.times::<0x11>(b)]
    }

    #[inline(always)]
    fn prefetch<T>(place: &T) {
        // SAFETY: every x86-64 has this instruction, and it accesses no memory.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(place).cast()) }
    }
}

impl Rounds for Block {
    #[inline(always)]
    fn round(self, key: Block) -> Self {
        // SAFETY: called only through `RoundKeys`; see the module.
        cast(unsafe { _mm_aesenc_si128(cast(self), cast(key)) })
    }

    #[inline(always)]
    fn last_round(self, key: Block) -> Self {
        // SAFETY: as above.
        cast(unsafe { _mm_aesenclast_si128(cast(self), cast(key)) })
    }

    #[inline(always)]
    fn times<const HALVES: i32>(self, other: Self) -> Self {
        // SAFETY: as above.
        cast(unsafe { _mm_clmulepi64_si128::<HALVES>(cast(self), cast(other)) })
    }
}

/// Several blocks in one register, given the intrinsics for its width.
macro_rules! vector {
    (
        $name:ident($register:ty; $blocks:literal),
        [$xor:ident, $and:ident, $splat:ident, $add64:ident, $add:ident, $sub:ident],
        [$shuffle:ident, $signs:ident, $shift:ident, $shift_each:ident],
        [$lows:ident, $highs:ident, $low_words:ident, $high_words:ident],
        [$round:ident, $last_round:ident, $times:ident]
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        struct $name($register);

        // SAFETY: a register is plain bits, which need no instruction of its own to be copied.
        unsafe impl Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl Pod for $name {}

        impl BitXor for $name {
            type Output = Self;

            #[inline(always)]
            fn bitxor(self, other: Self) -> Self {
                native!($xor(self.0, other.0))
            }
        }

        impl BitAnd for $name {
            type Output = Self;

            #[inline(always)]
            fn bitand(self, other: Self) -> Self {
                native!($and(self.0, other.0))
            }
        }

        impl Vector for $name {
            const BLOCKS: usize = $blocks;

            #[inline(always)]
            fn splat(block: Block) -> Self {
                native!($splat(cast(block)))
            }

            #[inline(always)]
            fn load(blocks: &[Bytes16]) -> Self {
                pod_read_unaligned(cast_slice(&blocks[..$blocks]))
            }

            #[inline(always)]
            fn store(self, blocks: &mut [Bytes16]) {
                cast_slice_mut(&mut blocks[..$blocks]).copy_from_slice(bytes_of(&self));
            }

            #[inline(always)]
            fn counting_from(first: Block) -> Self {
                let steps = Self::load(cast_slice(&[0_u128, 1, 2, 3]));
                native!($add64(Self::splat(first).0, steps.0))
            }

            #[inline(always)]
            fn advance(self, steps: u64) -> Self {
                native!($add64(self.0, Self::splat(Block::from_halves(steps, 0)).0))
            }

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                native!($add(self.0, other.0))
            }

            #[inline(always)]
            fn sub(self, other: Self) -> Self {
                native!($sub(self.0, other.0))
            }

            #[inline(always)]
            fn colour_mask(self) -> Self {
                native!($shuffle::<0xff>($signs::<31>(self.0)))
            }

            #[inline(always)]
            fn bit_masks(self, bit: usize) -> Self {
                let distance = Self::splat(Block::of_number(31 - bit as u32));
                native!($signs::<31>($shift_each(self.0, distance.0)))
            }

            #[inline(always)]
            fn transpose([a, b, c, d]: [Self; 4]) -> [Self; 4] {
                let low = [native!($low_words(a.0, b.0)), native!($low_words(c.0, d.0))];
                let high = [native!($high_words(a.0, b.0)), native!($high_words(c.0, d.0))];
                [
                    native!($lows(low[0].0, low[1].0)),
                    native!($highs(low[0].0, low[1].0)),
                    native!($lows(high[0].0, high[1].0)),
                    native!($highs(high[0].0, high[1].0)),
                ]
            }

            #[inline(always)]
            fn sigma(self) -> Self {
                native!($xor($highs(self.0, self.0), $shift::<8>(self.0)))
            }
        }

        impl Rounds for $name {
            #[inline(always)]
            fn round(self, key: Block) -> Self {
                native!($round(self.0, Self::splat(key).0))
            }

            #[inline(always)]
            fn last_round(self, key: Block) -> Self {
                native!($last_round(self.0, Self::splat(key).0))
            }

            #[inline(always)]
            fn times<const HALVES: i32>(self, other: Self) -> Self {
                native!($times::<HALVES>(self.0, other.0))
            }
        }
    };
}

macro_rules! native {
    ($intrinsics:expr) => {
        // SAFETY: only jobs that `Keys::run` runs with keys of this width can name the type.
        Self(unsafe { $intrinsics })
    };
}

vector! {
    Pair(__m256i; 2),
    [
        _mm256_xor_si256, _mm256_and_si256, _mm256_broadcastsi128_si256,
        _mm256_add_epi64, _mm256_add_epi32, _mm256_sub_epi32
    ],
    [_mm256_shuffle_epi32, _mm256_srai_epi32, _mm256_bslli_epi128, _mm256_sllv_epi32],
    [_mm256_unpacklo_epi64, _mm256_unpackhi_epi64, _mm256_unpacklo_epi32, _mm256_unpackhi_epi32],
    [_mm256_aesenc_epi128, _mm256_aesenclast_epi128, _mm256_clmulepi64_epi128]
}

vector! {
    Quad(__m512i; 4),
    [
        _mm512_xor_si512, _mm512_and_si512, _mm512_broadcast_i32x4,
        _mm512_add_epi64, _mm512_add_epi32, _mm512_sub_epi32
    ],
    [_mm512_shuffle_epi32, _mm512_srai_epi32, _mm512_bslli_epi128, _mm512_sllv_epi32],
    [_mm512_unpacklo_epi64, _mm512_unpackhi_epi64, _mm512_unpacklo_epi32, _mm512_unpackhi_epi32],
    [_mm512_aesenc_epi128, _mm512_aesenclast_epi128, _mm512_clmulepi64_epi128]
}
