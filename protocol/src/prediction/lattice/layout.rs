//! All that is public about a batch's lattice products: packing, parameters and cost.

use std::ops::{Range, RangeInclusive};

use tacita_crypto::Trust;
use tacita_crypto::lattice::{Subsets, Suite, VECTORS};
use tacita_crypto::primitives::packing::packed_bytes;
use tacita_plan::integer::{Linear, Plan, Shape, Term, View, largest_code};

use super::packing::{MOST_POLYNOMIALS, Packing, Replica, Work};
use super::stretches::{Pieces, Stretches};

/// What a guard's wires, adder and check cost, roughly.
const GUARD_BYTES: usize = 2000;
/// Likewise for the two wires of a coefficient of the key.
const KEY_BYTES: usize = 36;
const MOST_GUARDS: usize = 1 << 22;
/// The widths of E to try.
const NOISE_BITS: RangeInclusive<u32> = 12..=18;
/// A layout has its own copy of each view, and a hostile card's may have a block for every place.
const MOST_BYTES_PER_PLACE: u64 = 64;
/// The polynomials that a side keeps at hand while it exchanges.
const SPARE_POLYNOMIALS: u64 = 16;

/// What both sides derive for one batch.
pub struct Layout {
    pub(super) suite: Suite,
    pub(super) stages: Vec<Sums>,
    /// None if the client is trusted.
    pub(super) guards: Option<Guards>,
}

/// The lattice terms of one stage.
pub(super) struct Sums {
    pub stage: usize,
    pub products: Vec<Product>,
}

pub(super) struct Product {
    /// Its place among the stage's terms.
    pub index: usize,
    pub term: Term,
    pub packing: Packing,
    /// The number of its first ciphertext in the batch. The public key is 0.
    pub first: usize,
    source: Shape,
    sum_bits: u32,
}

pub(super) struct Guards {
    noise_bits: u32,
    pub stretches: usize,
    /// From the number of its first ciphertext on: the public key's, and then each product's.
    pieces: Vec<(usize, Pieces)>,
}

/// One term's part of [`Layout::work`] under typical parameters, or `None` if it cannot be a
/// lattice term. The public key is not in it.
pub fn term_estimate(plan: &Plan, stage: usize, term: usize, rows: usize) -> Option<Work> {
    let (linear, term) = find(plan, stage, term)?;
    Suite::DEGREES.into_iter().find_map(|degree| {
        let packing = pack(term, rows, degree)?;
        let work = packing.work(typical(degree, linear.accumulator_bits)?, 1);
        Some(Work { memory: work.memory + packing.held_bytes(degree), ..work })
    })
}

fn find(plan: &Plan, stage: usize, term: usize) -> Option<(&Linear, &Term)> {
    let linear = plan.stages.get(stage)?.linear()?;
    Some((linear, linear.terms.get(term)?))
}

/// With a modulus of 108 bits.
fn typical(degree: usize, share_bits: u32) -> Option<Suite> {
    Suite::new(degree, share_bits, 1 << (64 - share_bits))
}

fn pack(term: &Term, rows: usize, degree: usize) -> Option<Packing> {
    u32::try_from(rows).ok().filter(|&rows| rows > 0)?;
    Packing::choose(term.geometry, rows, typical(degree, 22)?)
}

impl Layout {
    /// For `terms`, each a stage and a place among its terms, in rising order. `None` if they are
    /// not that, or no parameters are safe. The plan must be valid.
    pub fn new(plan: &Plan, terms: &[(usize, usize)], rows: usize, trust: Trust) -> Option<Self> {
        if !terms.is_sorted_by(|earlier, later| earlier < later) {
            return None;
        }
        // The smaller ring may fit only with so narrow an E that its guards cost more than it saves.
        let layouts = (Suite::DEGREES.into_iter())
            .filter_map(|degree| Draft::new(plan, terms, rows, degree)?.finish(trust));
        layouts.min_by_key(|(price, _)| *price).map(|(_, layout)| layout)
    }

    /// L: inputs are shared modulo `t = 2^L`, and sums modulo 4t.
    pub fn share_bits(&self) -> u32 {
        self.suite.share_bits()
    }

    /// N, the coefficients of the client's key.
    pub fn degree(&self) -> usize {
        self.suite.degree()
    }

    /// The moduli of the two equations.
    pub fn primes(&self) -> [u64; 2] {
        self.suite.primes()
    }

    /// How many guards there are in all.
    pub fn guards(&self) -> usize {
        self.guards.as_ref().map_or(0, |guards| guards.stretches * VECTORS)
    }

    /// w, the width of each guard's E, or 0 without guards.
    pub fn noise_bits(&self) -> u32 {
        self.guards.as_ref().map_or(0, |guards| guards.noise_bits)
    }

    /// Steps 1 and 2, with their exact bytes.
    pub fn work(&self) -> Work {
        let work = work(&self.stages, self.suite);
        let spare = SPARE_POLYNOMIALS * 16 * self.degree() as u64;
        Work { memory: work.memory + spare + self.held_bytes(), ..work }
    }

    /// The most that a side keeps after them.
    pub fn held_bytes(&self) -> u64 {
        let terms: u64 = self.products().map(|it| it.packing.held_bytes(self.degree())).sum();
        let of_view = |it: &Product| match &it.term.view {
            View::Whole => 0,
            View::Picked(places) => MOST_BYTES_PER_PLACE * places.slots() as u64,
        };
        terms
            + self.products().map(of_view).sum::<u64>()
            + 16 * self.degree() as u64
            + 40 * self.guards() as u64
    }

    /// The size of a stage's message in step 3.
    pub fn masked_bytes(&self, stage: usize) -> u64 {
        let blocks = self.position(stage).map_or(0, |at| self.stages[at].blocks());
        packed_bytes(blocks, self.share_bits() as usize) as u64
    }

    /// How many products of plain numbers the server computes in a stage's step 3.
    pub fn weight_products(&self, stage: usize) -> u64 {
        let products = self.position(stage).into_iter().flat_map(|at| &self.stages[at].products);
        products.map(|it| (it.packing.sums() * it.term.geometry.fan_in()) as u64).sum()
    }

    /// The public key included.
    pub(super) fn ciphertexts(&self) -> usize {
        self.products().last().map_or(1, |last| last.first + last.packing.ciphertexts())
    }

    pub(super) fn products(&self) -> impl Iterator<Item = &Product> {
        self.stages.iter().flat_map(|sums| &sums.products)
    }

    /// Counts a stage's step 3 as done, and gives its place in `stages`, if it has one.
    pub(super) fn advance(&self, done: &mut usize, stage: usize) -> Option<usize> {
        let at = self.position(stage)?;
        assert_eq!(std::mem::replace(done, at + 1), at, "each stage's masks serve once, in order");
        Some(at)
    }

    fn position(&self, stage: usize) -> Option<usize> {
        self.stages.binary_search_by_key(&stage, |sums| sums.stage).ok()
    }
}

fn work(stages: &[Sums], suite: Suite) -> Work {
    let mut all = Work { upload: suite.ciphertext_bytes(), ..Work::default() };
    for sums in stages {
        let mut memory = 0;
        for product in &sums.products {
            let own = product.packing.work(suite, sums.products.len());
            all.upload += own.upload;
            all.download += own.download;
            all.ntts += own.ntts;
            all.products += own.products;
            memory += own.memory;
        }
        all.memory = all.memory.max(memory);
    }
    all
}

/// A layout whose packing is chosen, but not its moduli.
struct Draft {
    degree: usize,
    stages: Vec<Sums>,
    widest: u32,
    input_wires: u64,
}

impl Draft {
    fn new(plan: &Plan, terms: &[(usize, usize)], rows: usize, degree: usize) -> Option<Self> {
        let mut draft = Self { degree, stages: Vec::new(), widest: 0, input_wires: 0 };
        let (shapes, mut first, mut replies) = (plan.shapes(), 1, 0);
        let mut is_read = vec![false; shapes.len()];
        for terms in terms.chunk_by(|a, b| a.0 == b.0) {
            let mut sums = Sums { stage: terms[0].0, products: Vec::new() };
            for &(stage, index) in terms {
                let (linear, term) = find(plan, stage, index)?;
                let (packing, source) = (pack(term, rows, degree)?, shapes[term.source]);
                let sum_bits = linear.accumulator_bits;
                let product =
                    Product { index, term: term.clone(), packing, first, source, sum_bits };
                draft.widest = draft.widest.max(sum_bits);
                if !std::mem::replace(&mut is_read[term.source], true) {
                    draft.input_wires += (rows * source.wires()) as u64;
                }
                (first, replies) = (first + packing.ciphertexts(), replies + packing.replies());
                if first + replies > MOST_POLYNOMIALS {
                    return None;
                }
                sums.products.push(product);
            }
            draft.stages.push(sums);
        }
        (!terms.is_empty()).then_some(draft)
    }

    /// The length of the noise of all sums, if the client's is at most 1.
    fn gain(&self, trust: Trust) -> Option<u128> {
        let squares = self.stages.iter().try_fold(0_u128, |squares, sums| {
            let terms = sums.products.iter();
            let gain: u128 = terms.map(|it| Suite::noise_gain(self.degree, it.gain(trust))).sum();
            squares.checked_add(gain.checked_pow(2)?.checked_mul(sums.count() as u128)?)
        });
        Some(squares?.isqrt() + 1)
    }

    /// With the cheapest moduli, and its price in bytes.
    fn finish(self, trust: Trust) -> Option<(u64, Layout)> {
        let products = || self.stages.iter().flat_map(|sums| &sums.products);
        let copies: u64 = products().map(|it| it.packing.copies() as u64).sum();
        let price = |suite: Suite| {
            work(&self.stages, suite).price()
                + (self.input_wires + copies) / 8 * u64::from(suite.share_bits())
        };
        let gain = self.gain(trust)?;
        let (price, suite, guards) = if trust == Trust::Client {
            let noise = gain * u128::from(Suite::HONEST_NOISE);
            Suite::new(self.degree, self.widest, noise).map(|it| (price(it), it, None))?
        } else {
            let widths = (self.widest..=Suite::MOST_SHARE_BITS)
                .flat_map(|share_bits| NOISE_BITS.map(move |noise_bits| (share_bits, noise_bits)));
            let options = widths.filter_map(|(share_bits, noise_bits)| {
                let suite = Suite::new(self.degree, share_bits, gain << noise_bits)?;
                let guards = Guards::new(products(), suite, noise_bits)?;
                let guarding = guards.stretches * VECTORS * GUARD_BYTES + self.degree * KEY_BYTES;
                Some((price(suite) + guarding as u64, suite, Some(guards)))
            });
            options.min_by_key(|(price, ..)| *price)?
        };
        Some((price, Layout { suite, stages: self.stages, guards }))
    }
}

impl Sums {
    /// How many sums the batch has.
    pub fn count(&self) -> usize {
        self.products[0].packing.sums()
    }

    /// Step 3's message, in blocks of four numbers.
    pub fn blocks(&self) -> usize {
        self.products.iter().map(|it| it.packing.copies()).sum::<usize>().div_ceil(4)
    }
}

impl Product {
    /// Finds the lane of the source that a copy reads, unless it is a gap in the view.
    pub fn lanes(&self) -> impl Fn(Replica) -> Option<usize> + use<> {
        let values = self.source.values();
        let picks = match &self.term.view {
            View::Whole => None,
            View::Picked(places) => Some(places.map(None, Some)),
        };
        move |Replica { row, input, .. }| {
            Some(row * values + picks.as_ref().map_or(Some(input), |picks| picks[input])?)
        }
    }

    /// Bounds how many times the weights that feed one reply magnify the client's noise.
    pub fn gain(&self, trust: Trust) -> u128 {
        let norm = self.norm();
        match trust {
            Trust::Nobody => norm,
            // Independent errors add up in squares. The masks' mean of -1/2 does not.
            Trust::Client => {
                let squares = norm << (self.term.weight_bits - 1);
                norm.min(squares.isqrt() + 1 + (norm >> self.sum_bits))
            }
        }
    }

    /// Bounds the 1-norm of those weights.
    fn norm(&self) -> u128 {
        let Term { view, geometry, weight_bits, .. } = &self.term;
        let has_gaps = matches!(view, View::Picked(it) if it.map(true, |_| false).contains(&true));
        // An output's least and greatest sums both fit the accumulator.
        let of_output = (1 << self.sum_bits) / u64::from(largest_code(self.source.bits));
        let of_channel = (geometry.fan_in() as u64) << (weight_bits - 1);
        self.packing.norm(of_channel, (!has_gaps).then_some(of_output))
    }
}

impl Guards {
    fn new<'a>(
        products: impl Iterator<Item = &'a Product>,
        suite: Suite,
        noise_bits: u32,
    ) -> Option<Self> {
        let longest =
            Some(Subsets::longest_stretch(noise_bits)).filter(|&it| it >= suite.degree() as u64)?;
        let mut stretches = Stretches::new(suite.degree(), suite.share_bits(), longest);
        let mut pieces = vec![(0, stretches.add(1, 0, 1))];
        pieces.extend(products.map(|Product { packing, first, source, .. }| {
            (
                *first,
                stretches.add(
                    packing.ciphertexts(),
                    packing.most_copies(),
                    largest_code(source.bits),
                ),
            )
        }));
        let stretches = stretches.count;
        (stretches * VECTORS <= MOST_GUARDS).then_some(Self { noise_bits, stretches, pieces })
    }

    /// The pieces of the batch's ciphertext `number`, each with its stretch.
    pub fn pieces(&self, number: usize) -> impl Iterator<Item = (Range<usize>, usize)> + Clone {
        let (first, pieces) = self.pieces[self.pieces.partition_point(|it| it.0 <= number) - 1];
        pieces.of(number - first)
    }

    /// Adds the coefficients of ciphertext `number` to the sums of the guards that take them.
    pub fn add_up(
        &self,
        subsets: &mut Subsets,
        number: usize,
        coefficients: &[u64],
        sums: &mut [u64],
    ) {
        subsets.select(number);
        for (piece, stretch) in self.pieces(number) {
            subsets.add_up(piece, coefficients, &mut sums.as_chunks_mut().0[stretch]);
        }
    }
}
