//! Steps 1 and 2: the client encrypts, the server multiplies, and each is left with a share.
//!
//! A coefficient with message `r` and error `e` is held as its *phase* `r - t e`. Since
//! `D t = -1` modulo q, D times the phase is `D r + e`.

use bytemuck::cast_slice;
use zeroize::Zeroizing;

use super::lanes::Lanes;
use super::ring::{Numbers, Polynomial, Ring, lift};
use super::suite::{FLOOD_PARTS, Suite};
use super::transform::Transform;
use super::{sample, wire};
use crate::channel::Channel;
use crate::primitives::Prg;
use crate::{Result, Violation};

/// The client's key for one batch.
pub struct SecretKey<'a> {
    ring: &'a Ring,
    random: Prg,
    coefficients: Numbers,
    evaluations: Polynomial,
    /// Its prime is so wide that a reply times the key does not wrap.
    exact: Transform,
    exact_evaluations: Numbers,
    spare: Ciphertext,
}

impl<'a> SecretKey<'a> {
    /// Draws one from the operating system's randomness.
    pub fn new(ring: &'a Ring) -> Self {
        let (mut random, mut coefficients) = (Prg::random(), ring.numbers());
        let (mut evaluations, mut exact_evaluations) = (ring.zero(), ring.numbers());
        let exact = Transform::new(ring.backend, ring.suite.degree(), Transform::WIDEST_PRIME);
        let key = sample::ternary(&mut random, &mut coefficients);
        ring.evaluate(key, &mut evaluations);
        lift(key, Transform::WIDEST_PRIME, &mut exact_evaluations);
        exact.forward(&mut exact_evaluations, 1);
        let spare = Ciphertext::new(ring);
        Self { ring, random, coefficients, evaluations, exact, exact_evaluations, spare }
    }

    /// Two bits for each coefficient, which is bit 0 less bit 1.
    pub fn bits(&self) -> Zeroizing<Vec<u32>> {
        let bits = |&it: &u64| (it & 1) as u32 + (it >> 63) as u32;
        Zeroizing::new(self.coefficients.iter().map(bits).collect())
    }

    /// Draws the phases of one ciphertext, with a uniform message at each of `places`.
    pub fn draw_phases(&mut self, places: &[usize], phases: &mut [i64]) {
        let ([errors, messages], bits) = (&mut self.spare.a.0, self.ring.suite.share_bits());
        let errors = sample::gaussian(self.ring.backend, &mut self.random, errors);
        phases.iter_mut().zip(errors).for_each(|(phase, error)| *phase = -error << bits);
        messages.draw(&mut self.random);
        places
            .iter()
            .for_each(|&place| phases[place] += messages[place].cast_signed() >> (64 - bits));
    }

    /// Sends the batch's ciphertext `number`. Each number serves once.
    pub fn encrypt(
        &mut self,
        channel: &mut Channel,
        binding: &[u8; 32],
        number: usize,
        phases: &[i64],
    ) {
        let (ring, Ciphertext { a, b, .. }) = (self.ring, &mut self.spare);
        sample::uniform(ring, binding, number, a);
        ring.evaluate_times(ring.step(), phases, b);
        ring.multiply_add(b, a, &self.evaluations);
        for (residues, prime) in b.0.iter().zip(ring.suite.primes()) {
            wire::write(channel, residues, prime.ilog2() + 1);
        }
    }

    /// Reads a reply c, one of `terms` that are added up, and gives `-c s`. Any bytes are a reply.
    pub fn read_reply(&mut self, channel: &mut Channel, terms: usize) -> &[u64] {
        const PRIME: u64 = Transform::WIDEST_PRIME;
        let [reply, product] = &mut self.spare.a.0;
        wire::read(channel, reply, self.ring.suite.reply_bits(terms));
        self.exact.forward(reply, PRIME - 1);
        product.fill(0);
        self.exact.multiply_add(product, reply, &self.exact_evaluations);
        self.exact.inverse(product);
        product.iter_mut().for_each(|it| *it = it.sub(PRIME.if_negative((PRIME / 2).sub(*it))));
        product
    }

    /// The client's share modulo 4t, from a sum of `terms` results of [`Self::read_reply`].
    pub fn share(suite: Suite, terms: usize) -> impl Fn(u64) -> u64 {
        let surplus = suite.reply_bits(terms) - suite.share_bits() - 2;
        move |sum| sum >> surplus
    }
}

/// An encryption `(a, a s + D phases)`, or a sum of products of such with plain polynomials.
pub struct Ciphertext {
    pub(super) a: Polynomial,
    pub(super) b: Polynomial,
    /// Set once it is blinded. The first residues of `a` are then the reply, of this width.
    reply_bits: Option<u32>,
}

impl Ciphertext {
    /// An empty sum.
    pub fn new(ring: &Ring) -> Self {
        Self { a: ring.zero(), b: ring.zero(), reply_bits: None }
    }

    /// Becomes the batch's ciphertext `number`.
    pub fn read(
        &mut self,
        ring: &Ring,
        channel: &mut Channel,
        binding: &[u8; 32],
        number: usize,
    ) -> Result<()> {
        for (residues, prime) in self.b.0.iter_mut().zip(ring.suite.primes()) {
            wire::read(channel, residues, prime.ilog2() + 1);
            channel.check()?;
            if residues.iter().any(|&residue| residue >= prime) {
                return Err(Violation::UnreducedCoefficient.into());
            }
        }
        sample::uniform(ring, binding, number, &mut self.a);
        Ok(())
    }

    /// Adds `factor` times `other`.
    pub fn add_product(&mut self, ring: &Ring, factor: &Polynomial, other: &Self) {
        ring.multiply_add(&mut self.a, factor, &other.a);
        ring.multiply_add(&mut self.b, factor, &other.b);
    }

    /// Sends it as a reply, and empties it. For each `(coefficient, total)` of `outputs`, adds the
    /// server's part of that coefficient to `totals`.
    ///
    /// # Panics
    /// Unless it has been [blinded](Multiplier::blind).
    pub fn send(
        &mut self,
        ring: &Ring,
        channel: &mut Channel,
        outputs: impl Iterator<Item = (usize, usize)>,
        totals: &mut [u128],
    ) {
        wire::write(channel, &self.a.0[0], self.reply_bits.take().expect("it is blinded first"));
        outputs.for_each(|(place, total)| {
            totals[total] = ring.modulus.add(totals[total], ring.coefficient(&self.b, place));
        });
        self.a.clear();
        self.b.clear();
    }
}

/// The server's side of one batch: it turns sums of products into replies and shares.
pub struct Multiplier<'a> {
    ring: &'a Ring,
    public_key: &'a Ciphertext,
    pub(super) random: Prg,
    blind: Polynomial,
    spare: Numbers,
}

impl<'a> Multiplier<'a> {
    /// `public_key` is the client's encryption of zero.
    pub fn new(ring: &'a Ring, public_key: &'a Ciphertext) -> Self {
        Self { ring, public_key, random: Prg::random(), blind: ring.zero(), spare: ring.numbers() }
    }

    /// Makes `sum` a reply, which is one of `terms` that are added up.
    pub fn blind(&mut self, sum: &mut Ciphertext, terms: usize) {
        let (ring, modulus) = (self.ring, &self.ring.modulus);
        ring.evaluate(sample::ternary(&mut self.random, &mut self.spare), &mut self.blind);
        sum.add_product(ring, &self.blind, self.public_key);
        ring.interpolate(&mut sum.a);
        ring.interpolate(&mut sum.b);

        let errors = sample::gaussian(ring.backend, &mut self.random, &mut self.spare);
        let bits = ring.suite.reply_bits(terms);
        let half = modulus.value >> (bits + 1);
        for (place, &error) in errors.iter().enumerate() {
            let noisy = ring.coefficient(&sum.a, place) + half.wrapping_add_signed(error.into());
            sum.a.0[0][place] = modulus.scale(noisy, bits);
        }
        sum.reply_bits = Some(bits);
    }

    /// Floods each total, and gives the server's shares modulo 4t. With the client's, each adds up
    /// to four times the product of the messages, plus 0 to 3.
    pub fn shares(&mut self, totals: &[u128]) -> Zeroizing<Vec<u64>> {
        let (suite, modulus) = (self.ring.suite, &self.ring.modulus);
        let bits = suite.share_bits() + 2;
        let offset = 3 * (modulus.value >> (bits + 1));
        let mut shares = Zeroizing::new(Vec::with_capacity(totals.len()));
        let surplus = u128::BITS - (suite.flood_bits() - FLOOD_PARTS.ilog2());
        for totals in totals.chunks(self.spare.len() / 2 / FLOOD_PARTS) {
            self.spare.draw(&mut self.random);
            let (drawn, _) = cast_slice::<_, u128>(&self.spare).as_chunks::<FLOOD_PARTS>();
            shares.extend(totals.iter().zip(drawn).map(|(total, parts)| {
                let flood: u128 = parts.iter().map(|part| part >> surplus).sum();
                modulus.scale(total + flood + offset, bits)
            }));
        }
        shares
    }
}
