//! The parameters of one batch, as `docs/lattice.md` derives them.

use super::modulus;

/// Each part of a flood exceeds the length of all noise together by this many bits.
const STATISTICAL_BITS: u32 = 41;
/// A flood is the sum of so many uniform parts. That is smooth enough for the noise of different
/// sums to add up in squares, which under one part it does not.
pub(super) const FLOOD_PARTS: usize = 4;

/// Each degree, with the widest modulus that keeps 128 bits of security under a ternary secret in
/// the HomomorphicEncryption.org standard (2018).
const STANDARD: [(usize, u32); 2] = [(4096, 109), (8192, 218)];

/// A degree and moduli that are secure together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suite {
    degree: usize,
    share_bits: u32,
    modulus_bits: u32,
}

impl Suite {
    /// The degrees to try, cheapest first.
    pub const DEGREES: [usize; 2] = [STANDARD[0].0, STANDARD[1].0];
    /// The primes of q are 1 modulo every t up to this width.
    pub const MOST_SHARE_BITS: u32 = 32;
    /// Bounds an honest client's noise in one coefficient, as a root mean square.
    pub const HONEST_NOISE: u64 = 4;

    /// The least modulus whose flood hides `noise`, the root of the expected squares of all sums'
    /// noise added up, if `degree` allows one.
    pub fn new(degree: usize, share_bits: u32, noise: u128) -> Option<Self> {
        let (_, allowed) = STANDARD.into_iter().find(|&(listed, _)| listed == degree)?;
        let part_bits = noise.checked_next_power_of_two()?.ilog2() + STATISTICAL_BITS;
        let flood_bits = part_bits + FLOOD_PARTS.ilog2();
        let modulus_bits = (flood_bits + share_bits + 1).max(*modulus::BITS.start());
        let is_safe = modulus_bits <= allowed.min(*modulus::BITS.end())
            && (2..=Self::MOST_SHARE_BITS).contains(&share_bits);
        is_safe.then_some(Self { degree, share_bits, modulus_bits })
    }

    /// Bounds the root mean square of the noise in a coefficient of one reply, if the client's is at
    /// most 1 and the weights that feed it magnify that at most `norm` times.
    pub fn noise_gain(degree: usize, norm: u128) -> u128 {
        norm + 2 * (degree.isqrt() as u128 + 1)
    }

    /// N, the coefficients of a polynomial.
    pub fn degree(self) -> usize {
        self.degree
    }

    /// L: inputs are shared modulo `t = 2^L`.
    pub fn share_bits(self) -> u32 {
        self.share_bits
    }

    /// The factors of q.
    pub fn primes(self) -> [u64; 2] {
        modulus::primes(self.modulus_bits)
    }

    /// The width of q.
    pub fn modulus_bits(self) -> u32 {
        self.modulus_bits
    }

    /// A flood is below two to this power, which is about `q / 2t`.
    pub fn flood_bits(self) -> u32 {
        self.modulus_bits - self.share_bits - 1
    }

    /// The width to which replies are rounded, where `terms` of them are added up.
    pub fn reply_bits(self, terms: usize) -> u32 {
        self.share_bits + 2 + (32 * self.degree * terms).next_power_of_two().ilog2().div_ceil(2)
    }

    /// The size of a ciphertext.
    pub fn ciphertext_bytes(self) -> u64 {
        self.degree as u64 / 8 * u64::from(self.modulus_bits)
    }

    /// The size of a reply, where `terms` of them are added up.
    pub fn reply_bytes(self, terms: usize) -> u64 {
        self.degree as u64 / 8 * u64::from(self.reply_bits(terms))
    }
}
