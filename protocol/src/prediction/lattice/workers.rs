//! Step 2 on several cores: each multiplies a pass's ciphertexts for one block of outputs.

use std::ops::Range;

use tacita_crypto::Result;
use tacita_crypto::channel::Channel;
use tacita_crypto::lattice::{Ciphertext, Multiplier, Polynomial, Ring};
use zeroize::Zeroizing;

use super::packing::{MOST_WORKERS, Packing};

/// Some tiles of one term, with their ciphertexts.
pub(super) struct Pass<'a> {
    pub packing: &'a Packing,
    pub weights: &'a [i32],
    pub tiles: Range<usize>,
    pub inputs: &'a [Ciphertext],
    /// How many lattice terms the stage has.
    pub terms: usize,
}

pub(super) struct Workers<'a> {
    ring: &'a Ring,
    public_key: &'a Ciphertext,
    degree: usize,
    started: Vec<Worker<'a>>,
}

struct Worker<'a> {
    multiplier: Multiplier<'a>,
    coefficients: Zeroizing<Vec<i64>>,
    factor: Polynomial,
    /// One for each tile.
    replies: Vec<Ciphertext>,
}

impl<'a> Workers<'a> {
    pub fn new(ring: &'a Ring, public_key: &'a Ciphertext, degree: usize) -> Self {
        Self { ring, public_key, degree, started: Vec::new() }
    }

    /// Sends all replies of a pass, and adds the server's part of each sum to `totals`.
    pub fn reply(&mut self, channel: &mut Channel, pass: &Pass, totals: &mut [u128]) -> Result<()> {
        let (ring, blocks) = (self.ring, pass.packing.output_blocks());
        let count = rayon::current_num_threads().min(MOST_WORKERS).min(blocks);
        self.started.resize_with(count.max(self.started.len()), || Worker {
            multiplier: Multiplier::new(ring, self.public_key),
            coefficients: Zeroizing::new(vec![0; self.degree]),
            factor: ring.zero(),
            replies: Vec::new(),
        });
        for first in (0..blocks).step_by(count) {
            let workers = &mut self.started[..count.min(blocks - first)];
            let (own, others) = workers.split_first_mut().expect("a block is left");
            rayon::in_place_scope(|scope| {
                for (worker, block) in others.iter_mut().zip(first + 1..) {
                    scope.spawn(move |_| worker.multiply(ring, pass, block));
                }
                own.multiply(ring, pass, first);
            });
            for (worker, block) in workers.iter_mut().zip(first..) {
                for (reply, tile) in worker.replies.iter_mut().zip(pass.tiles.clone()) {
                    reply.send(ring, channel, pass.packing.results(tile, block), totals);
                }
            }
            channel.check()?;
        }
        channel.flush();
        Ok(())
    }
}

impl Worker<'_> {
    fn multiply(&mut self, ring: &Ring, pass: &Pass, block: usize) {
        let Pass { packing, weights, inputs, .. } = *pass;
        let (spacing, degree) = (packing.spacing(), self.coefficients.len());
        let coefficients = &mut self.coefficients[..degree / spacing];
        let replies = at_least(&mut self.replies, pass.tiles.len(), ring);
        for from in packing.feeding(block) {
            packing.place_weights(weights, [from, block], spacing, coefficients);
            ring.evaluate(coefficients, &mut self.factor);
            for (reply, tile) in replies.iter_mut().zip(inputs.chunks(packing.input_blocks())) {
                reply.add_product(ring, &self.factor, &tile[from]);
            }
        }
        replies.iter_mut().for_each(|reply| self.multiplier.blind(reply, pass.terms));
    }
}

/// The first `count` of the ciphertexts that are `kept` between passes.
pub(super) fn at_least<'a>(
    kept: &'a mut Vec<Ciphertext>,
    count: usize,
    ring: &Ring,
) -> &'a mut [Ciphertext] {
    kept.resize_with(count.max(kept.len()), || Ciphertext::new(ring));
    &mut kept[..count]
}
