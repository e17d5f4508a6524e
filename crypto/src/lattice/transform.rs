//! The negacyclic number-theoretic transform, with the lazy butterflies of Harvey 2014.
//!
//! Evaluations are in bit-reversed order, so reversing them substitutes `1/X` for `X`. They are in
//! Montgomery's form.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::lanes::{Backend, Kernel, Lanes, constant};
use crate::primitives::field::Field;

/// The transform of one degree modulo one prime.
#[derive(Clone)]
pub struct Transform {
    backend: Backend,
    field: Field,
    roots: BothRoots,
}

/// Powers of a root of unity in bit-reversed order, and their ratios.
struct Roots([Vec<u64>; 2]);

/// Those of the forward transform and of the inverse.
type BothRoots = Arc<[Roots; 2]>;

/// Deriving roots takes longer than a small query, and there are only a few dozen primes.
static ROOTS: Mutex<BTreeMap<(usize, u64), BothRoots>> = Mutex::new(BTreeMap::new());

impl Transform {
    /// The largest prime that a transform can have.
    pub const WIDEST_PRIME: u64 = (1 << 62) - (18 << 32) + 1;

    /// `degree` is a power of two, at least 16, and `prime` is 1 modulo 2^32.
    pub fn new(backend: Backend, degree: usize, prime: u64) -> Self {
        assert!(degree.is_power_of_two() && degree >= 16 && prime as u32 == 1);
        let field = Field::new(prime);
        let mut known = ROOTS.lock().unwrap_or_else(PoisonError::into_inner);
        let roots = known.entry((degree, prime)).or_insert_with(|| {
            let root = (2..)
                .map(|base| power(field, base, prime / (2 * degree as u64)))
                .find(|&root| power(field, root, degree as u64) == prime - 1)
                .expect("half of all bases give one");
            Arc::new([root, invert(field, root)].map(|root| Roots::new(field, root, degree)))
        });
        Self { backend, field, roots: roots.clone() }
    }

    /// From coefficients, each under four times the prime, to the evaluations of `factor` times
    /// their polynomial. With fewer numbers than the degree, it is the transform of that lower degree.
    pub fn forward(&self, numbers: &mut [u64], factor: u64) {
        let scale = self.field.reduce(u128::from(factor) << 64);
        self.backend.run(numbers.len(), Forward(self.pass(&self.roots[0], numbers, scale)));
    }

    /// From evaluations to coefficients.
    pub fn inverse(&self, numbers: &mut [u64]) {
        let prime = self.field.prime();
        let by_degree = prime - prime / numbers.len() as u64;
        let scale = by_degree.mul_residue(1, prime);
        self.backend.run(numbers.len(), Inverse(self.pass(&self.roots[1], numbers, scale)));
    }

    /// Adds the product of two polynomials to `sum`, all as evaluations.
    pub fn multiply_add(&self, sum: &mut [u64], left: &[u64], right: &[u64]) {
        self.backend.run(sum.len(), MultiplyAdd { sum, left, right, prime: self.field.prime() });
    }

    pub(super) fn field(&self) -> Field {
        self.field
    }

    fn pass<'a>(&self, roots: &'a Roots, numbers: &'a mut [u64], scale: u64) -> Pass<'a> {
        assert!(
            numbers.len().is_power_of_two() && (16..=roots.0[0].len()).contains(&numbers.len())
        );
        let prime = self.field.prime();
        Pass { numbers, roots, prime, scale: constant(scale, prime) }
    }
}

/// Of public numbers.
pub(super) fn power(field: Field, base: u64, exponent: u64) -> u64 {
    (0..u64::BITS).rev().fold(1, |result, bit| {
        field.mul(field.mul(result, result), if exponent >> bit & 1 == 1 { base } else { 1 })
    })
}

pub(super) fn invert(field: Field, number: u64) -> u64 {
    power(field, number, field.prime() - 2)
}

impl Roots {
    fn new(field: Field, root: u64, degree: usize) -> Self {
        let ([mut factors, mut ratios], mut power) = ([vec![0; degree], vec![0; degree]], 1);
        for exponent in 0..degree {
            let place = exponent.reverse_bits() >> (usize::BITS - degree.ilog2());
            [factors[place], ratios[place]] = constant(power, field.prime());
            power = field.mul(power, root);
        }
        Self([factors, ratios])
    }

    /// `count` roots from `first` on, repeated across the lanes.
    #[inline(always)]
    fn get<L: Lanes>(&self, first: usize, count: usize) -> [L; 2] {
        let [factors, ratios] = &self.0;
        [L::cycle(&factors[first..][..count]), L::cycle(&ratios[first..][..count])]
    }
}

struct Pass<'a> {
    numbers: &'a mut [u64],
    roots: &'a Roots,
    prime: u64,
    scale: [u64; 2],
}

trait Butterfly {
    fn apply<L: Lanes>(pair: [L; 2], root: [L; 2], prime: L) -> [L; 2];
}

impl Pass<'_> {
    /// The butterflies of `groups` groups, each at least two vectors long.
    #[inline(always)]
    fn layer<L: Lanes, B: Butterfly>(&mut self, groups: usize) {
        let (prime, half) = (L::splat(self.prime), self.numbers.len() / groups / 2);
        for (group, numbers) in self.numbers.chunks_exact_mut(2 * half).enumerate() {
            let root = self.roots.get(groups + group, 1);
            let (left, right) = numbers.split_at_mut(half);
            for (left, right) in
                left.chunks_exact_mut(L::COUNT).zip(right.chunks_exact_mut(L::COUNT))
            {
                let [x, y] = B::apply([L::load(left), L::load(right)], root, prime);
                x.store(left);
                y.store(right);
            }
        }
    }

    #[inline(always)]
    fn scale<L: Lanes>(&mut self) {
        let (prime, scale) =
            (L::splat(self.prime), [L::splat(self.scale[0]), L::splat(self.scale[1])]);
        for numbers in self.numbers.chunks_exact_mut(L::COUNT) {
            L::load(numbers).mul_constant(scale, prime).reduce(prime).store(numbers);
        }
    }
}

/// Cooley and Tukey's, on numbers under four times the prime.
struct Forward<'a>(Pass<'a>);

impl Butterfly for Forward<'_> {
    #[inline(always)]
    fn apply<L: Lanes>([x, y]: [L; 2], root: [L; 2], prime: L) -> [L; 2] {
        let twice = prime.add(prime);
        let (x, y) = (x.reduce(twice), y.mul_constant(root, prime));
        [x.add(y), x.add(twice).sub(y)]
    }
}

impl Kernel for Forward<'_> {
    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self(mut pass) = self;
        let (pairs, prime) = (pass.numbers.len() / (2 * L::COUNT), L::splat(pass.prime));
        for level in 0..pairs.ilog2() {
            pass.layer::<L, Self>(1 << level);
        }
        // The last layers stay within a pair of vectors, and zipping it lines up the next partners.
        for (place, numbers) in (pairs..).zip(pass.numbers.chunks_exact_mut(2 * L::COUNT)) {
            let mut pair = [L::load(numbers), L::load(&numbers[L::COUNT..])];
            for level in 0..L::COUNT.ilog2() + 1 {
                pair = L::zip(Self::apply(pair, pass.roots.get(place << level, 1 << level), prime));
            }
            pair[0].store(numbers);
            pair[1].store(&mut numbers[L::COUNT..]);
        }
        pass.scale::<L>();
    }
}

/// Gentleman and Sande's, on numbers under twice the prime.
struct Inverse<'a>(Pass<'a>);

impl Butterfly for Inverse<'_> {
    #[inline(always)]
    fn apply<L: Lanes>([x, y]: [L; 2], root: [L; 2], prime: L) -> [L; 2] {
        let twice = prime.add(prime);
        [x.add(y).reduce(twice), x.add(twice).sub(y).mul_constant(root, prime)]
    }
}

impl Kernel for Inverse<'_> {
    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self(mut pass) = self;
        let (pairs, prime) = (pass.numbers.len() / (2 * L::COUNT), L::splat(pass.prime));
        for (place, numbers) in (pairs..).zip(pass.numbers.chunks_exact_mut(2 * L::COUNT)) {
            let mut pair = [L::load(numbers), L::load(&numbers[L::COUNT..])];
            for level in (0..L::COUNT.ilog2() + 1).rev() {
                pair =
                    Self::apply(L::unzip(pair), pass.roots.get(place << level, 1 << level), prime);
            }
            pair[0].store(numbers);
            pair[1].store(&mut numbers[L::COUNT..]);
        }
        for level in (0..pairs.ilog2()).rev() {
            pass.layer::<L, Self>(1 << level);
        }
        pass.scale::<L>();
    }
}

struct MultiplyAdd<'a> {
    sum: &'a mut [u64],
    left: &'a [u64],
    right: &'a [u64],
    prime: u64,
}

impl Kernel for MultiplyAdd<'_> {
    #[inline(always)]
    fn run<L: Lanes>(self) {
        let prime = L::splat(self.prime);
        let factors = self.left.chunks_exact(L::COUNT).zip(self.right.chunks_exact(L::COUNT));
        for (sum, (left, right)) in self.sum.chunks_exact_mut(L::COUNT).zip(factors) {
            L::load(left)
                .mul_residue(L::load(right), prime)
                .add(L::load(sum))
                .reduce(prime)
                .store(sum);
        }
    }
}
