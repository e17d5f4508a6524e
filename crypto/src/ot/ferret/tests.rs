use std::collections::HashSet;
use std::thread::scope;

use super::check::MASKS;
use super::tree::Grower;
use super::*;
use crate::channel::{Channel, Tether};
use crate::ot::{Receiver, Sender};
use crate::primitives::hash::Hash;
use crate::primitives::{Delta, Prg, Vector};
use crate::testing::{Tap, tapped_pair};
use crate::{Error, Violation};

const BINDING: &[u8; 32] = &[7; 32];

pub(crate) struct End {
    pub party: Party,
    pub ferret: Ferret,
    /// What it sends on the fork.
    pub tap: Tap,
    tether: Box<dyn Tether>,
}

/// Runs the server's end, which is first, beside the client's.
pub(crate) fn both<E: Send, T: Send>(
    ends: &mut [E; 2],
    run: impl Fn(&mut E) -> T + Sync,
) -> [T; 2] {
    let [server, client] = ends;
    scope(|threads| {
        let server = threads.spawn(|| run(server));
        let client = run(client);
        [server.join().unwrap(), client]
    })
}

fn client(channel: &mut Channel, tap: &Tap, backend: Backend) -> End {
    let mut receiver = Receiver::open(channel, BINDING, backend).unwrap();
    let (fork, tether) = channel.fork().unwrap();
    let bootstrap = Bootstrap::of_client(channel, fork, &mut receiver, BINDING).unwrap();
    let (party, ferret) = bootstrap.finish(backend).unwrap();
    End { party, ferret, tap: tap.of_fork(), tether }
}

pub(crate) fn open(backends: [Backend; 2]) -> [End; 2] {
    let ((mut near, near_tap), (mut far, far_tap)) = tapped_pair();
    scope(|threads| {
        let client = threads.spawn(|| client(&mut far, &far_tap, backends[1]));
        let mut sender = Sender::open(&mut near, BINDING, backends[0]).unwrap();
        let (fork, tether) = near.fork().unwrap();
        let bootstrap = Bootstrap::of_server(&mut near, fork, &mut sender, BINDING).unwrap();
        let (party, ferret) = bootstrap.finish(backends[0]).unwrap();
        [End { party, ferret, tap: near_tap.of_fork(), tether }, client.join().unwrap()]
    })
}

fn draw(ends: &mut [End; 2], rounds: &[Round]) -> [Result<Vec<Block>>; 2] {
    both(ends, |End { party, ferret, tether, .. }| {
        ferret.schedule(rounds.iter().map(|&round| (round, 1)).collect());
        let mut labels = vec![Block::ZERO; rounds.iter().map(|it| it.made() as usize).sum()];
        let drawn = labels.chunks_mut(10_007).try_for_each(|labels| ferret.fill(party, labels));
        drawn.inspect_err(|_| tether.cut()).map(|()| labels)
    })
}

/// The labels are all different, differ by the offset where chosen, and the choices are a fair coin's.
pub(crate) fn assert_transfers(delta: Block, zeros: &[Block], chosen: &[Block]) {
    assert_eq!(zeros.len(), chosen.len());
    for (&zero, &chosen) in zeros.iter().zip(chosen) {
        assert!(!zero.colour() && zero ^ chosen == delta & chosen.colour_mask());
    }
    let sample = zeros.iter().step_by(1 + zeros.len() / 50_000).map(|zero| zero.to_bytes());
    assert_eq!(sample.len(), sample.collect::<HashSet<_>>().len());
    assert_fair(chosen.iter().map(|label| label.colour()));
}

/// Within seven standard deviations.
pub(crate) fn assert_fair(coins: impl ExactSizeIterator<Item = bool>) {
    let (tosses, heads) = (coins.len(), coins.filter(|&it| it).count());
    assert!((2 * heads).abs_diff(tosses) <= 7 * (tosses.isqrt() + 1), "{heads} of {tosses}");
}

#[test]
fn every_set_gives_transfers_and_a_base_for_the_next() {
    let mut ends = open([Backend::fastest(); 2]);
    let rounds = [
        Round::making(u64::MAX, Set::SMALL, Set::SMALL),
        Round::making(0, Set::SMALL, Set::LARGE),
        Round::making(30_000, Set::LARGE, Set::MEDIUM),
        Round::making(30_000, Set::MEDIUM, Set::SMALL),
    ];
    let [zeros, chosen] = draw(&mut ends, &rounds).map(Result::unwrap);
    assert_transfers(ends[0].party.one(), &zeros, &chosen);
}

#[test]
fn every_backend_works_with_the_widest() {
    for backend in Backend::available() {
        for backends in [[backend, Backend::fastest()], [Backend::fastest(), backend]] {
            let mut ends = open(backends);
            let round = Round::making(1000, Set::SMALL, Set::SMALL);
            let [zeros, chosen] = draw(&mut ends, &[round]).map(Result::unwrap);
            assert_transfers(ends[0].party.one(), &zeros, &chosen);
        }
    }
}

/// The server follows the protocol from a base that it has changed, so its corrections are those of
/// no tree, though its proof covers them.
#[test]
fn skewed_trees_are_caught_before_any_transfer_is_used() {
    let (tree, depth) = (Set::SMALL.secret + MASKS, Set::SMALL.depth);
    let (last, skew) = (tree + depth - 1, Block::from_halves(1, 0));
    let round = Round::making(1000, Set::SMALL, Set::SMALL);
    let at_the_end = tree + round.groups * depth - 1;
    let cases: [&[usize]; 6] =
        [&[tree], &[tree + 3], &[last], &[at_the_end], &[last, last + depth], &[]];
    for places in cases {
        let mut ends = open([Backend::fastest(); 2]);
        let server = &mut ends[0];
        places.iter().for_each(|&place| server.ferret.base.as_mut().unwrap()[place] ^= skew);
        if places.is_empty() {
            server.party.delta = Some(Delta::random());
        }
        let [_, caught] = draw(&mut ends, &[round]);
        assert!(
            matches!(caught, Err(Error::Violation(Violation::InconsistentNoise))),
            "{places:?}"
        );
        assert!(ends[1].ferret.running.is_none() && ends[1].ferret.unread.is_empty());
    }
}

/// Under such an offset, both labels of a transfer have one colour, which the server knows.
#[test]
fn an_offset_of_colour_0_leaves_the_choices_the_clients_own() {
    let ((mut near, _), (mut far, tap)) = tapped_pair();
    let (backend, delta) = (Backend::fastest(), Delta::colourless());
    let (zeros, client) = scope(|threads| {
        let client = threads.spawn(|| client(&mut far, &tap, backend));
        let mut sender = Sender::open_under(delta.clone(), &mut near, BINDING, backend).unwrap();
        let (mut fork, _tether) = near.fork().unwrap();
        near.take(16);
        let zeros = sender.extend(&mut near, Set::SMALL.base()).unwrap().randomise(&mut fork);
        fork.write(&[0; 16]);
        fork.flush();
        (zeros, client.join().unwrap())
    });
    let base = client.ferret.base.unwrap();
    assert_fair(
        zeros.iter().zip(base.iter()).map(|(zero, chosen)| zero.colour() == chosen.colour()),
    );
    let zeros: Vec<_> = zeros.iter().map(|zero| zero.without_colour()).collect();
    assert_transfers(delta.block() ^ Block::COLOUR, &zeros, &base);
}

/// The binding, in which the server has a say, is the same each time.
#[test]
fn the_code_is_the_clients_choice() {
    let mut secrets = vec![Block::ZERO; Set::SMALL.secret];
    Prg::new(Block::ZERO).mask(&mut secrets);
    let encode = |mut end: End| {
        let mut leaves = [Block::ZERO; Set::SMALL.group()];
        end.ferret.code.add(Set::SMALL, &secrets, &mut leaves);
        leaves
    };
    let [first, second] = [(); 2].map(|()| open([Backend::fastest(); 2]).map(encode));
    assert!(first[0] == first[1] && second[0] == second[1] && first[1] != second[1]);
}

#[test]
fn whatever_the_server_sends_the_noise_lies_where_the_clients_choices_put_it() {
    let (mut random, backend) = (Prg::new(Block::ZERO), Backend::fastest());
    for _ in 0..50 {
        let (mut base, mut corrections) = ([Block::ZERO; 9], [Block::ZERO; 8]);
        random.mask(&mut base);
        random.mask(&mut corrections);
        let (seed, mut leaves) = (random.next_block(), [[Block::ZERO; 512]; 2]);
        let grower = || Grower::new(backend, Hash::new(backend, seed, 0), Block::ZERO);
        grower().recover(&base, &mut corrections, &mut leaves[0]);
        grower().regrow(&base, &corrections, &mut leaves[1]);
        let place =
            base.iter().rev().fold(0, |high, label| 2 * high + usize::from(!label.colour()));
        assert!((0..512).filter(|&leaf| leaves[0][leaf].colour()).eq([place]));
        assert!(leaves[0] == leaves[1]);
    }
}

/// A client that lies about its noise gets the hash of a sum that holds a multiple of the offset.
#[test]
fn a_false_request_gets_a_proof_that_the_client_cannot_predict() {
    let mut ends = open([Backend::fastest(); 2]);
    ends[1].tap.flip_after(3);
    let [_, caught] = draw(&mut ends, &[Round::making(1, Set::SMALL, Set::SMALL)]);
    assert!(matches!(caught, Err(Error::Violation(Violation::InconsistentNoise))));
}

#[test]
fn each_row_of_the_code_adds_ten_secrets_from_all_over_in_every_lane() {
    // Secret i is the polynomial X^(i / 4096), so a sum shows from where its terms came.
    let secret = |place: usize| bytemuck::cast::<_, Block>(1_u128 << (place / 2 / 4096));
    let secrets: Vec<_> = (0..2 * Set::LARGE.secret).map(secret).collect();
    let mut leaves = vec![Block::ZERO; Set::LARGE.group()];
    Code::new(Backend::fastest(), Block::ZERO).add(Set::LARGE, &secrets, &mut leaves);
    let (first, second) = bytemuck::cast_slice::<_, u128>(&leaves).split_at(leaves.len() / 2);
    assert_eq!(first, second);
    assert_eq!(first.iter().map(|sum| sum.count_ones()).max(), Some(10));
    assert_eq!(first.iter().collect::<HashSet<_>>().len(), first.len());
    for part in 0..128 {
        let hits = first.iter().filter(|&sum| sum >> part & 1 == 1).count();
        assert!((220..380).contains(&hits), "{hits}");
    }
}

#[test]
fn no_two_hashes_share_a_tweak_with_each_other_or_with_a_circuit() {
    let (backend, seed) = (Backend::fastest(), Block::random());
    let mut party = Party::new(None, backend, Channel::pair().0, seed);
    let circuits = (0..4).map(|circuit| Hash::new(backend, Prg::new(seed).next_block(), circuit));
    let mut seen = HashSet::new();
    for mut hash in (0..4).map(|_| party.fresh_hash().start()).chain(circuits) {
        let mut labels = [Block::ZERO; 100];
        hash.labels(&mut labels);
        assert!(labels.iter().all(|hash| seen.insert(hash.to_bytes())));
    }
}
