use super::*;
use crate::Trust;
use crate::ot::ferret::tests::{End, assert_fair, both, open};
use crate::ot::ferret::{Round, Set};
use crate::primitives::Backend;

/// Ends with more transfers scheduled than any test here draws.
fn ends(backends: [Backend; 2]) -> [End; 2] {
    let mut ends = open(backends);
    for end in &mut ends {
        end.ferret.schedule(vec![(Round::making(100_000, Set::SMALL, Set::SMALL), 1)]);
    }
    // Then Ferret has no more to say, and the taps see pools alone.
    both(&mut ends, |end| end.ferret.fill(&mut end.party, &mut [Block::ZERO]).unwrap());
    ends
}

struct Outcome {
    has_passed: bool,
    /// Whether each kept triple is wrong.
    errors: Vec<bool>,
    /// By the server, then the client.
    sent: [Vec<u8>; 2],
    kept: [Vec<Block>; 2],
}

fn run(ends: &mut [End; 2], pool: Pool) -> Outcome {
    let [(zeros, expected, down), (held, digest, up)] =
        both(ends, |End { party, ferret, tap, .. }| {
            tap.take();
            let mut kept = vec![Block::ZERO; pool.row()];
            let mut sacrificed = vec![Block::ZERO; (pool.rows - 1) * pool.row()];
            let digest = make(party, ferret, &mut kept, &mut sacrificed).unwrap();
            (kept, digest, tap.take().concat())
        });
    let errors = errors(ends[0].party.one(), wires(&zeros), wires(&held));
    Outcome { has_passed: digest == expected, errors, sent: [down, up], kept: [zeros, held] }
}

/// Whether each triple is wrong. The client must hold one of the two labels of each wire.
pub(crate) fn errors(delta: Block, zeros: [&[Block]; 3], held: [&[Block]; 3]) -> Vec<bool> {
    let value = |wire: usize, lane: usize| {
        let difference = zeros[wire][lane] ^ held[wire][lane];
        assert!(difference == Block::ZERO || difference == delta);
        difference == delta
    };
    (0..zeros[0].len()).map(|lane| (value(0, lane) & value(1, lane)) != value(2, lane)).collect()
}

/// Makes the client commit to a wrong product in triple `8 * byte` of `row`.
fn spoil(ends: &[End; 2], pool: Pool, row: usize, byte: usize) {
    ends[1].tap.flip_after(row * pool.buckets.div_ceil(8) + byte);
}

#[test]
fn honest_triples_are_right_and_random_and_pass_on_every_backend() {
    for backend in Backend::available() {
        let mut ends = ends([backend, Backend::fastest()]);
        for (buckets, rows) in [(2, 2), (67, 8), (PIECE, 1), (1031, 3), (1543, 4)] {
            let pool = Pool { buckets, rows };
            let Outcome { has_passed, errors, sent: [down, up], kept } = run(&mut ends, pool);
            assert!(has_passed && !errors.contains(&true));
            assert_eq!([up.len() as u64, down.len() as u64], pool.bytes());
            for shares in &kept {
                assert_fair(shares[..2 * buckets].iter().map(|label| label.colour()));
            }
            assert_fair(
                (0..8 * up.len()).map(|bit| up[bit / 8] >> (bit % 8) & 1 == 1).take(buckets),
            );
        }
    }
}

#[test]
fn a_bad_triple_in_any_row_spoils_the_digest() {
    let (mut ends, pool) = (ends([Backend::fastest(); 2]), Pool { buckets: 1031, rows: 3 });
    for (row, byte) in [(0, 0), (0, 128), (1, 0), (1, 70), (2, 128)] {
        spoil(&ends, pool, row, byte);
        let outcome = run(&mut ends, pool);
        assert!(!outcome.has_passed);
        assert_eq!(outcome.errors[8 * byte], row == 0);
    }
}

/// Every comparison passes, so only the opened triple can tell.
#[test]
fn a_pool_of_nothing_but_bad_triples_is_caught() {
    let (mut ends, pool) = (ends([Backend::fastest(); 2]), Pool { buckets: 67, rows: 3 });
    let [expected, digest] = both(&mut ends, |End { party, ferret, .. }| {
        let mut labels = vec![Block::ZERO; pool.rows * pool.row()];
        raw::make(party, ferret, &mut labels.chunks_mut(pool.row()).collect::<Vec<_>>()).unwrap();
        // What the server would do had the client flipped every commitment.
        let products = labels.chunks_mut(pool.row()).flat_map(|row| &mut row[2 * pool.buckets..]);
        products.for_each(|label| *label ^= party.one());
        let (kept, sacrificed) = labels.split_at(pool.row());
        buckets::check(party, kept, sacrificed).unwrap()
    });
    assert!(expected != digest);
}

/// The best attack, on a pool far too small: one bad triple in each row.
#[test]
fn bad_triples_pass_exactly_when_the_rotation_lines_them_up() {
    let (mut ends, pool) = (ends([Backend::fastest(); 2]), Pool { buckets: 11, rows: 2 });
    let mut rotations = [0; 11];
    for _ in 0..400 {
        (0..2).for_each(|row| spoil(&ends, pool, row, 1));
        let Outcome { has_passed, errors, sent: [down, _], .. } = run(&mut ends, pool);
        let seed = Block::from_bytes(*down.first_chunk().unwrap());
        let rotation = buckets::rotations(seed, pool.buckets).next().unwrap();
        assert!(errors[8]);
        assert_eq!(has_passed, rotation == 0);
        rotations[rotation] += 1;
    }
    assert!(rotations.iter().all(|times| (1..100).contains(times)), "{rotations:?}");
}

/// The client opens a wrong share, and goes on as if it were true. It then lacks a label by the
/// offset, and a second lie would make up for that in a plain XOR.
#[test]
fn two_lies_do_not_cancel() {
    let (mut ends, pool) = (ends([Backend::fastest(); 2]), Pool { buckets: 67, rows: 2 });
    let (commitments, seed, opened_triple) = (2 * 9, 16, 2);
    for lies in [&[1][..], &[1, 2], &[1, 9 + 1], &[9, 9 + 5]].repeat(10) {
        for lie in lies {
            ends[1].tap.flip_after(commitments + opened_triple + lie);
            ends[0].tap.flip_after(seed + opened_triple + lie);
        }
        assert!(!run(&mut ends, pool).has_passed);
    }
    assert!(run(&mut ends, pool).has_passed);
}

#[test]
fn every_pool_meets_the_bound_and_the_pools_cover_the_order() {
    let sizes = (0..60).map(|power| 1.4_f64.powi(power) as u64);
    for wanted in sizes.chain([(1 << 21) + 15, (1 << 21) + 16, (1 << 21) + 17, 1_572_863]) {
        let pools = plan(wanted, Trust::Nobody);
        for &(Pool { buckets, rows }, _) in &pools {
            assert!((2..buckets).take(2000).all(|factor| buckets % factor != 0));
            assert!((buckets as u128).pow(rows as u32 - 1) >= 1 << 42);
            // The bound for a uniform shuffle, n / C(nB + B, B), is then met too.
            let all = (buckets * rows + rows) as f64;
            let ways: f64 = (0..rows).map(|i| (all - i as f64) / (i + 1) as f64).product();
            assert!(buckets as f64 / ways <= 0.5_f64.powi(42));
        }
        for pools in [pools, plan(wanted, Trust::Client)] {
            let size = |pool: &Pool| pool.usable().len() as u64;
            let made: u64 = pools.iter().map(|(pool, times)| size(pool) * times).sum();
            assert!(made >= wanted && made - size(&pools.last().unwrap().0) < wanted);
        }
    }
}
