//! Polynomials modulo `X^N + 1` and q, as their residues modulo each prime.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use zeroize::Zeroize;

use super::lanes::{Backend, Lanes};
use super::modulus::Modulus;
use super::suite::Suite;
use super::transform::Transform;
use crate::primitives::{Block, Prg};

/// Numbers that are aligned for vectors, and wiped when dropped.
pub(super) struct Numbers(Vec<CacheLine>);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u64; 8]);

impl Numbers {
    /// `count` is a multiple of eight.
    pub fn zeros(count: usize) -> Self {
        Self(vec![CacheLine::zeroed(); count / 8])
    }

    /// Replaces them by the next of `random`'s stream.
    pub fn draw(&mut self, random: &mut Prg) {
        self.fill(0);
        random.mask(cast_slice_mut::<_, Block>(&mut self.0));
    }
}

impl Deref for Numbers {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        cast_slice(&self.0)
    }
}

impl DerefMut for Numbers {
    fn deref_mut(&mut self) -> &mut [u64] {
        cast_slice_mut(&mut self.0)
    }
}

impl Drop for Numbers {
    fn drop(&mut self) {
        cast_slice_mut::<_, Block>(&mut self.0).iter_mut().zeroize();
    }
}

/// An element of a [`Ring`], as evaluations unless it has been interpolated.
pub struct Polynomial(pub(super) [Numbers; 2]);

impl Polynomial {
    pub(super) fn clear(&mut self) {
        self.0.iter_mut().for_each(|residues| residues.fill(0));
    }
}

/// What computing under one [`Suite`] takes.
pub struct Ring {
    pub(super) suite: Suite,
    pub(super) backend: Backend,
    pub(super) modulus: Modulus,
    pub(super) transforms: [Transform; 2],
}

impl Ring {
    /// On the fastest back end.
    pub fn new(suite: Suite) -> Self {
        let backend = Backend::fastest();
        let transforms = suite.primes().map(|prime| Transform::new(backend, suite.degree(), prime));
        Self { suite, backend, modulus: Modulus::new(suite.modulus_bits()), transforms }
    }

    /// A new polynomial.
    pub fn zero(&self) -> Polynomial {
        Polynomial([self.numbers(), self.numbers()])
    }

    /// Sets `result` to the polynomial with these coefficients, each under 2^44 in magnitude. If there
    /// are only `N / k` of them, a power of two from 16, they are those of the powers of `X^k`.
    pub fn evaluate(&self, coefficients: &[i64], result: &mut Polynomial) {
        self.evaluate_times([1, 1], coefficients, result);
    }

    pub(super) fn evaluate_times(
        &self,
        factor: [u64; 2],
        coefficients: &[i64],
        result: &mut Polynomial,
    ) {
        for ((transform, residues), factor) in self.transforms.iter().zip(&mut result.0).zip(factor)
        {
            let distinct = &mut residues[..coefficients.len()];
            lift(coefficients, transform.field().prime(), distinct);
            transform.forward(distinct, factor);
            // The transform's remaining layers would only pair each number with a zero.
            match self.suite.degree() / coefficients.len() {
                1 => {}
                2 => repeat_each(residues, 2),
                4 => repeat_each(residues, 4),
                8 => repeat_each(residues, 8),
                times => repeat_each(residues, times),
            }
        }
    }

    pub(super) fn interpolate(&self, polynomial: &mut Polynomial) {
        self.transforms
            .iter()
            .zip(&mut polynomial.0)
            .for_each(|(it, residues)| it.inverse(residues));
    }

    /// One coefficient of an interpolated polynomial.
    #[inline(always)]
    pub(super) fn coefficient(&self, polynomial: &Polynomial, place: usize) -> u128 {
        self.modulus.join([polynomial.0[0][place], polynomial.0[1][place]])
    }

    pub(super) fn multiply_add(&self, sum: &mut Polynomial, left: &Polynomial, right: &Polynomial) {
        for (prime, transform) in self.transforms.iter().enumerate() {
            transform.multiply_add(&mut sum.0[prime], &left.0[prime], &right.0[prime]);
        }
    }

    /// `D = (q - 1) / t`, modulo each prime.
    pub(super) fn step(&self) -> [u64; 2] {
        let step = self.modulus.value >> self.suite.share_bits();
        self.transforms.each_ref().map(|transform| transform.field().reduce(step))
    }

    pub(super) fn numbers(&self) -> Numbers {
        Numbers::zeros(self.suite.degree())
    }
}

/// Makes small numbers positive, and under twice the prime.
pub(super) fn lift(numbers: &[i64], prime: u64, residues: &mut [u64]) {
    assert_eq!(numbers.len(), residues.len());
    for (residue, number) in residues.iter_mut().zip(numbers) {
        *residue = number.cast_unsigned().add(prime);
    }
}

/// Spreads the first numbers over all. It is fastest where `times` is a constant.
#[inline(always)]
fn repeat_each(numbers: &mut [u64], times: usize) {
    for place in (0..numbers.len() / times).rev() {
        let number = numbers[place];
        numbers[place * times..][..times].fill(number);
    }
}
