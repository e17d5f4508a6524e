//! The steps of a query, written once for the server, the client and the meter.
//!
//! For a linear stage on shares, the labels of its input bits give the parties shares of its sums.
//! The client inputs its share, and the circuit adds the server's. A client could input something
//! else, so the wires on both sides of the stage also feed a check, without which the output's seal
//! does not open.

use std::ops::Range;

use tacita_circuits::gadgets::{add_secret, add_secret_bits};
use tacita_circuits::network::{Layer, Multipliers, Run, Summation};
use tacita_circuits::{Gates, Interrupted, Lane, Pace, Secret, SecretBit, Wire, Word};
use tacita_plan::integer::Parameters;

use super::check::{Subject, Unknown};
use super::lattice::Layout;
use super::query::Query;
use super::schedule::Products;
use super::seal::{self, Seals};

/// A lattice stage's shares have this many more bits at the low end, which take up its rounding.
pub(super) const ROUNDING_BITS: usize = 2;

/// How shares are cut to fit 32 bits. All the low limbs come first, and then any high ones.
#[derive(Clone, Copy)]
pub(super) struct Limbs {
    pub count: usize,
    pub bits: usize,
}

impl Limbs {
    fn of(share_bits: usize) -> Self {
        let count = share_bits.div_ceil(u32::BITS as usize);
        Self { count, bits: share_bits.div_ceil(count) }
    }
}

/// What a query takes beyond gates.
pub(super) trait Party: Gates {
    /// This party's share of a number.
    type Share: Lane;

    /// Starts a stage, or the query's ending.
    fn begin(&mut self, pace: Pace);

    /// Shares of the layer's bias, for each sum of each row.
    fn bias(&mut self, layer: &Layer<Self::Lane>) -> Wire<Self::Share>;

    /// Adds shares of one term to `sums`, modulo the accumulator's width.
    fn multiply(
        &mut self,
        layer: &Layer<Self::Lane>,
        term: usize,
        sums: &mut [Self::Share],
    ) -> Result<(), Interrupted>;

    /// Shares of a tensor's values, modulo `2^bits`.
    fn convert(
        &mut self,
        tensor: &Word<Self::Lane>,
        bits: usize,
    ) -> Result<Wire<Self::Share>, Interrupted>;

    /// The `limbs` of `sums` with their [`ROUNDING_BITS`], plus shares of the stage's lattice terms.
    /// `converted` has the shares of their sources, by tensor.
    fn add_lattice(
        &mut self,
        stage: usize,
        converted: &[Wire<Self::Share>],
        sums: &[Self::Share],
        limbs: Limbs,
    ) -> Result<Wire<Self::Share>, Interrupted>;

    /// The server reveals its vectors. The client's result is the bits of each guard's R and then of
    /// each E, one in a share. The server's has as many, and starts with each guard's offset.
    fn challenge(&mut self, layout: &Layout) -> Result<Wire<Self::Share>, Interrupted>;

    /// The labels of the low `bits` bits of the client's shares, bit after bit.
    fn input(&mut self, own: &[Self::Share], bits: usize) -> Result<Wire<Self::Lane>, Interrupted>;

    /// The server's shares, as gates take them.
    fn addends(own: &[Self::Share]) -> Secret<&[u32]>;

    /// Adds to the check a word that holds `subject` from `first_lane` on.
    fn check(&mut self, subject: Subject, word: &Word<Self::Lane>, first_lane: usize);

    /// What the client inputs for the seals; for the server, what that must be.
    fn close_check(&mut self) -> Wire<Self::Share>;
}

/// What a party has when all gates have run.
pub(super) struct Outcome<P: Party> {
    pub revealed: Vec<Word<P::Lane>>,
    /// `None` if the client had no chance to cheat.
    pub seals: Option<Seals<P::Lane, P::Share>>,
}

/// Runs `query` from the labels of the client's first input.
pub(super) fn run<P: Party>(
    party: &mut P,
    query: &Query,
    parameters: Secret<&[Parameters]>,
    input: Wire<P::Lane>,
) -> Result<Outcome<P>, Interrupted> {
    let ((rows, key), bits) = (input.split_at(query.row_wires()), query.plan.input.bits as usize);
    let mut run = Run::new(query.plan, parameters, word(rows, bits, 0..rows.len() / bits));
    let key = Word(vec![key.into()]);
    drop(input);

    let tensors = query.plan.stages.len();
    let mut on_shares = OnShares {
        query,
        is_checked: vec![false; tensors],
        converted: vec![Wire::zeros(0); tensors],
    };
    for method in &query.schedule.stages {
        party.begin(method.ands.pace());
        match method.products {
            Products::Gates => run.step(party, &mut Multipliers)?,
            Products::Labels | Products::Lattice(_) => run.step(party, &mut on_shares)?,
        }
    }
    party.begin(query.schedule.ending().pace());
    let (revealed, mut seals) = (run.finish(party), None);
    let _span = query.is_sealed().then(|| tracing::trace_span!("check").entered());
    if let Some(layout) = query.guarded() {
        guard(party, layout, &key)?;
    }
    if query.is_sealed() {
        let numbers = party.close_check();
        let labels = party.input(&numbers, seal::BITS)?;
        seals = Some(Seals { labels, numbers, count: query.seals() });
    }
    party.proceed().map(|()| Outcome { revealed, seals })
}

/// Ties the client's ciphertexts, and what it sent under their masks, to the wires of its values.
fn guard<P: Party>(party: &mut P, layout: &Layout, key: &Word<P::Lane>) -> Result<(), Interrupted> {
    let (guards, share_bits) = (layout.guards(), layout.share_bits() as usize);
    let own = party.challenge(layout)?;
    let labels = party.input(&own, 1)?;
    let (masks, noise) = labels.split_at(guards * share_bits);
    let masks = word(masks, share_bits, 0..guards);
    let noise = word(noise, layout.noise_bits() as usize, 0..guards);
    for prime in 0..layout.primes().len() {
        for (unknown, word) in
            [(Unknown::Key, key), (Unknown::Masks, &masks), (Unknown::Noise, &noise)]
        {
            party.check(Subject::Equation(prime, unknown), word, 0);
        }
    }
    let sums = add_secret(party, masks, P::addends(&own[..guards]));
    party.check(Subject::Guards, &sums, 0);
    Ok(())
}

/// Some lanes of the numbers that [`Party::input`] gave.
fn word<L: Lane>(labels: &[L], bits: usize, lanes: Range<usize>) -> Word<L> {
    labels.chunks_exact(labels.len() / bits).map(|wire| Wire::from(&wire[lanes.clone()])).collect()
}

struct OnShares<'a, S: Lane> {
    query: &'a Query<'a>,
    /// By tensor, whether an earlier term has added it to the check.
    is_checked: Vec<bool>,
    /// By tensor, this party's shares of it, once a lattice term has read it.
    converted: Vec<Wire<S>>,
}

impl<P: Party> Summation<P> for OnShares<'_, P::Share> {
    /// The labels of the client's shares, this party's own, and their width.
    type Started = (Wire<P::Lane>, Wire<P::Share>, usize);

    fn start(
        &mut self,
        party: &mut P,
        layer: &Layer<P::Lane>,
    ) -> Result<Self::Started, Interrupted> {
        let (mut own, products) =
            (party.bias(layer), self.query.schedule.stages[layer.stage].products);
        for (number, term) in layer.linear.terms.iter().enumerate() {
            if !std::mem::replace(&mut self.is_checked[term.source], true) {
                party.check(Subject::Tensor(term.source), &layer.tensors[term.source], 0);
            }
            match self.query.layout.as_ref().filter(|_| products.is_lattice(number)) {
                None => party.multiply(layer, number, &mut own)?,
                Some(_) if !self.converted[term.source].is_empty() => {}
                Some(layout) => {
                    let (source, bits) = (&layer.tensors[term.source], layout.share_bits());
                    self.converted[term.source] = party.convert(source, bits as usize)?;
                }
            }
        }
        let mut bits = layer.linear.accumulator_bits as usize;
        if products != Products::Labels {
            bits += ROUNDING_BITS;
            own = party.add_lattice(layer.stage, &self.converted, &own, Limbs::of(bits))?;
        }
        Ok((party.input(&own, Limbs::of(bits).bits)?, own, bits))
    }

    fn sums(
        &mut self,
        party: &mut P,
        layer: &Layer<P::Lane>,
        (labels, own, bits): &Self::Started,
        lanes: Range<usize>,
    ) -> Result<Word<P::Lane>, Interrupted> {
        let limbs = Limbs::of(*bits);
        let lanes_of = |limb: usize| {
            let first = limb * own.len() / limbs.count;
            first + lanes.start..first + lanes.end
        };
        let of_client = (0..limbs.count).flat_map(|limb| word(labels, limbs.bits, lanes_of(limb)));
        let mut sums = add_secret_bits(party, of_client.take(*bits).collect(), |bit| SecretBit {
            numbers: P::addends(&own[lanes_of(bit / limbs.bits)]),
            bit: bit % limbs.bits,
        });
        let rounding_bits = sums.len() - layer.linear.accumulator_bits as usize;
        sums.drain(..rounding_bits);
        party.check(Subject::Sums(layer.stage), &sums, lanes.start);
        Ok(sums)
    }
}
