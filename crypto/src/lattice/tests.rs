use std::collections::HashSet;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::modulus::{self, Modulus};
use super::ring::Numbers;
use super::suite::FLOOD_PARTS;
use super::transform::power;
use super::*;
use crate::channel::Channel;
use crate::primitives::field::Field;
use crate::primitives::{Block, Prg};
use crate::{Error, Violation};

const BINDING: &[u8; 32] = &[7; 32];

fn ring() -> Ring {
    Ring::new(Suite::new(4096, 20, 1 << 40).unwrap())
}

/// Miller and Rabin's test, which these bases make exact below 2^64.
fn is_prime(number: u64) -> bool {
    let (field, twos) = (Field::new(number), (number - 1).trailing_zeros());
    [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37].into_iter().all(|base| {
        power(field, base, number >> twos) == 1
            || (1..=twos).any(|shift| power(field, base, number >> shift) == number - 1)
    })
}

#[test]
fn every_modulus_is_two_primes_just_under_its_power_of_two() {
    assert!(is_prime(Transform::WIDEST_PRIME) && !is_prime((1 << 32) + 1));
    for bits in modulus::BITS {
        let [first, second] = modulus::primes(bits);
        assert!(1 << 44 < first && first < second && second <= Transform::WIDEST_PRIME);
        assert!([first, second].into_iter().all(|prime| is_prime(prime) && prime as u32 == 1));
        assert_eq!(first.ilog2() + second.ilog2() + 2, bits);
        // The offset, the flood and the replies' rounding stay under four units.
        let flood = 2.0 * 2_f64.powi(bits as i32) / Modulus::new(bits).value as f64;
        assert!((2.0..2.03).contains(&flood), "{bits} bits");
    }
}

#[test]
fn suites_obey_the_standard_and_hide_their_noise() {
    let mut widest = [0; 2];
    for (degree, widest) in Suite::DEGREES.into_iter().zip(&mut widest) {
        for (share_bits, noise_bits) in (0..40).flat_map(|bits| (0..128).map(move |it| (bits, it)))
        {
            let noise = (1 << noise_bits) + 1;
            let Some(suite) = Suite::new(degree, share_bits, noise) else { continue };
            assert!(1 << (suite.flood_bits() - 43) >= noise && share_bits <= 32);
            *widest = suite.modulus_bits().max(*widest);
            for terms in [1, 2, 3, 256] {
                let unit = f64::from(1 << (suite.reply_bits(terms) - share_bits - 2));
                let deviation = ((terms * degree) as f64 / 18.0).sqrt() / unit;
                assert!(2.0 * (-0.5 * (0.45 / deviation).powi(2)).exp() < 2_f64.powi(-81));
                assert!(
                    1 << (suite.reply_bits(terms) + degree.ilog2()) < Transform::WIDEST_PRIME / 2
                );
            }
        }
    }
    assert_eq!(widest, [109, 124]);
    assert_eq!(Suite::new(2048, 8, 1), None);
}

#[test]
fn joining_and_scaling_are_exact_at_the_edges() {
    let random = &mut StdRng::seed_from_u64(0);
    for width in modulus::BITS {
        let (modulus, primes) = (Modulus::new(width), modulus::primes(width));
        let q = modulus.value;
        for bits in [4, 34, 47] {
            let edge = (q >> bits) * random.random_range(1..1 << bits);
            let near = [0, 1, q >> bits, (q >> bits) + 1, edge, edge + 1, q - 1, q, 2 * q - 1];
            for number in near.into_iter().chain((0..20).map(|_| random.random_range(0..q))) {
                assert_eq!(
                    modulus.join(primes.map(|it| (number % u128::from(it)) as u64)),
                    number % q
                );
                assert_eq!(modulus.add(number % q, edge), (number + edge) % q);
                // Long division.
                let step = |(quotient, rest), _| (2 * quotient + 2 * rest / q, 2 * rest % q);
                let (quotient, _) = (0..bits).fold((number / q, number % q), step);
                assert_eq!(u128::from(modulus.scale(number, bits)), quotient);
            }
        }
    }
}

#[test]
fn every_backend_multiplies_as_on_paper_and_evaluates_alike() {
    let random = &mut StdRng::seed_from_u64(0);
    for prime in [modulus::primes(90)[0], modulus::primes(109)[1], Transform::WIDEST_PRIME] {
        for degree in [16, 64, 4096, 8192] {
            let field = Field::new(prime);
            let mut draw =
                |_| [4 * prime - 1, random.random_range(0..prime)][random.random_range(0..2)];
            let [left, right]: [Vec<u64>; 2] =
                [(); 2].map(|()| (0..degree).map(&mut draw).collect());
            let mut evaluations = HashSet::new();
            for backend in Backend::available() {
                let transform = Transform::new(backend, degree, prime);
                let (mut x, mut y, mut product) = (left.clone(), right.clone(), vec![0; degree]);
                transform.forward(&mut x, 1);
                transform.forward(&mut y, 3);
                (0..2).for_each(|_| transform.multiply_add(&mut product, &x, &y));
                evaluations.insert(product.clone());
                transform.inverse(&mut product);
                for place in (0..degree).step_by(degree / 64 + 1) {
                    let expected = (0..degree).fold(0, |sum, at| {
                        let term = field.mul(left[at], right[(degree + place - at) % degree]);
                        if at <= place { field.add(sum, term) } else { field.sub(sum, term) }
                    });
                    assert_eq!(product[place], field.mul(expected, 6), "{}", backend.name());
                }
            }
            assert_eq!(evaluations.len(), 1);
        }
    }
}

#[test]
fn a_polynomial_in_a_power_of_x_has_the_evaluations_of_all_its_coefficients() {
    let ring = ring();
    for step in [2, 4, 8, 256] {
        let few = Vec::from_iter((0..4096 / step).map(|it| it * it % 101 - 50));
        let all = (0..4096).map(|it| if it % step == 0 { few[(it / step) as usize] } else { 0 });
        let [short, long] = [few.clone(), all.collect()].map(|coefficients| {
            let mut result = ring.zero();
            ring.evaluate(&coefficients, &mut result);
            result.0.each_ref().map(|residues| residues.to_vec())
        });
        assert!(short == long, "{step}");
    }
}

#[test]
fn samples_follow_their_distributions_on_every_backend() {
    let density = |at: i64| (-(at * at) as f64 / (2.0 * 3.2 * 3.2)).exp();
    let total: f64 = (-99..=99).map(density).sum();
    for (magnitude, tail) in (0..).zip(sample::TAILS) {
        let expected = (magnitude + 1..99).map(density).sum::<f64>() / total * 2_f64.powi(64);
        assert!((tail as f64 - expected).abs() <= 0.5 + expected * 1e-12);
    }
    let mut numbers = Numbers::zeros(1 << 16);
    let assert_share = |drawn: &[i64], value, chance: f64| {
        let count = drawn.iter().filter(|&&it| it == value).count() as f64;
        let expected = chance * drawn.len() as f64;
        assert!((count - expected).abs() < 4.5 * expected.sqrt() + 1.0, "{count} of {value}");
    };
    let drawn = sample::ternary(&mut Prg::new(Block::ZERO), &mut numbers);
    (-2..=2).for_each(|it| assert_share(drawn, it, if it.abs() < 2 { 1.0 / 3.0 } else { 0.0 }));
    let mut results = HashSet::new();
    for backend in Backend::available() {
        let drawn = sample::gaussian(backend, &mut Prg::new(Block::ZERO), &mut numbers);
        (-30..=30).for_each(|value| assert_share(drawn, value, density(value) / total));
        results.insert(drawn.to_vec());
    }
    assert_eq!(results.len(), 1);
}

#[test]
fn adding_up_and_combining_use_the_same_fair_subsets_on_every_backend() {
    let (field, mut results) = (Field::new(Transform::WIDEST_PRIME), HashSet::new());
    let rho = std::array::from_fn(|vector| field.prime() - 1 - vector as u64);
    for backend in Backend::available() {
        let mut subsets = Subsets::with_backend(backend, Block::ZERO, 4096);
        for (number, piece) in [(0, 0..4096), (1, 0..4096), (1, 4..6)] {
            let (mut sizes, mut combined) = ([0; VECTORS], vec![0; 4096]);
            subsets.select(number);
            subsets.add_up(piece.clone(), &[1; 4096], &mut sizes);
            subsets.combine(piece.clone(), field, &rho, &mut combined);
            let by_vector =
                (0..VECTORS).fold(0, |sum, it| field.add(sum, field.mul(rho[it], sizes[it])));
            assert_eq!(combined.iter().fold(0, |sum, &it| field.add(sum, it)), by_vector);
            assert!(sizes.iter().all(|size| size.abs_diff(piece.len() as u64 / 2) < 150));
            results.insert((sizes, combined));
        }
    }
    assert_eq!(results.len(), 3);
}

/// An encryption of fresh messages under a fresh key.
fn ciphertext(ring: &Ring, binding: &[u8; 32], number: usize) -> Ciphertext {
    let ((mut near, mut far), mut phases) = (Channel::pair(), vec![0; 4096]);
    let (mut key, mut ciphertext) = (SecretKey::new(ring), Ciphertext::new(ring));
    key.draw_phases(&Vec::from_iter(0..4096), &mut phases);
    key.encrypt(&mut near, binding, number, &phases);
    near.flush();
    ciphertext.read(ring, &mut far, binding, number).unwrap();
    ciphertext
}

#[test]
fn each_binding_and_number_has_its_own_a() {
    let ring = ring();
    let a = |(binding, number)| ciphertext(&ring, binding, number).a.0[0].to_vec();
    let all = [(BINDING, 0), (BINDING, 0), (BINDING, 1), (&[8; 32], 0)].map(a);
    assert_eq!(all[0], all[1]);
    assert_eq!(HashSet::from(all).len(), 3);
}

#[test]
fn an_honest_phase_is_a_signed_message_and_an_error() {
    let (ring, mut phases) = (ring(), vec![0; 4096]);
    SecretKey::new(&ring).draw_phases(&Vec::from_iter(0..2048), &mut phases);
    let (messages, padding) = phases.split_at(2048);
    assert!(padding.iter().all(|phase| phase % (1 << 20) == 0));
    assert!(messages.iter().map(|phase| phase & 0xf_ffff).collect::<HashSet<_>>().len() > 2000);
    for phases in [messages, padding] {
        let square =
            phases.iter().map(|&it| (it as f64 / 1_048_576.0).powi(2)).sum::<f64>() / 2048.0;
        assert!((8.0..13.0).contains(&square), "{square}");
    }
}

#[test]
fn a_reply_depends_on_fresh_randomness_and_not_on_what_the_client_sent() {
    let (ring, (mut near, mut far)) = (ring(), Channel::pair());
    let mut weights = ring.zero();
    ring.evaluate(&[5; 4096], &mut weights);
    let mut replies = |is_seeded| {
        let public_key = ciphertext(&ring, BINDING, 0);
        let mut multiplier = Multiplier::new(&ring, &public_key);
        if is_seeded {
            multiplier.random = Prg::new(Block::ZERO);
        }
        [(); 2].map(|()| {
            let mut sum = Ciphertext::new(&ring);
            sum.add_product(&ring, &weights, &ciphertext(&ring, BINDING, 1));
            multiplier.blind(&mut sum, 1);
            sum.send(&ring, &mut near, std::iter::empty(), &mut []);
            near.flush();
            far.take(ring.suite.reply_bytes(1) as usize).to_vec()
        })
    };
    let all = [true, true, false, false].map(&mut replies);
    assert_eq!(all[0], all[1]);
    assert_eq!(all.as_flattened().iter().collect::<HashSet<_>>().len(), 6);
}

#[test]
fn each_share_has_a_flood_of_its_own() {
    let ring = ring();
    let shares = Multiplier::new(&ring, &Ciphertext::new(&ring)).shares(&vec![0; 24 * 2048]);
    // From 1.5 to 3.5 units, rounded down. Four parts add up to less than one with a chance of 1/24.
    for (share, expected) in [(0, 0), (1, 2048), (2, 45056), (3, 2048), (4, 0)] {
        let count = shares.iter().filter(|&&it| it == share).count();
        assert!(count.abs_diff(expected) <= expected / 6, "{count} of {share}");
    }
    assert_ne!(shares[..512], shares[512..1024]);
}

#[test]
fn a_step_moves_a_flood_by_less_than_one_over_its_parts_width() {
    // Wider parts tend to half the root of the density's Fisher information.
    for width in (6..=10).map(|bits| 1 << bits) {
        let add_part = |ways: Vec<f64>, _| {
            let window =
                |sum: usize| &ways[(sum + 1).saturating_sub(width)..ways.len().min(sum + 1)];
            (0..ways.len() + width - 1).map(|sum| window(sum).iter().sum()).collect()
        };
        let ways = (0..FLOOD_PARTS).fold(vec![1.0], add_part);
        let total: f64 = ways.iter().sum();
        let roots = || ways.iter().map(|it| (it / total).sqrt());
        let pairs = roots().chain([0.0]).zip([0.0].into_iter().chain(roots()));
        let hellinger = pairs.map(|(own, moved)| (own - moved).powi(2)).sum::<f64>().sqrt();
        assert!((0.8825..0.8829).contains(&(hellinger * width as f64)), "{width}: {hellinger}");
    }
}

#[test]
fn a_coefficient_beyond_its_prime_is_refused() {
    let ring = ring();
    for (faulty, place) in [(0, 0), (1, 4095)] {
        let (mut near, mut far) = Channel::pair();
        for (which, prime) in ring.suite.primes().into_iter().enumerate() {
            let mut residues = vec![prime - 1; 4096];
            residues[place] += u64::from(which == faulty);
            wire::write(&mut near, &residues, prime.ilog2() + 1);
        }
        near.flush();
        let refusal = Ciphertext::new(&ring).read(&ring, &mut far, BINDING, 0);
        assert!(matches!(refusal, Err(Error::Violation(Violation::UnreducedCoefficient))));
    }
}
