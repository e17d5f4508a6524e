//! A real party to a query. What differs between the two is its [`Role`].

use bytemuck::cast_slice;
use tacita_circuits::network::{self, Layer};
use tacita_circuits::{Interrupted, Pace, Secret, Wire, Word};
use tacita_crypto::channel::Channel;
use tacita_crypto::garbling::{ToShares, colours};
use tacita_crypto::gmw::{Context, Gmw};
use tacita_crypto::primitives::Block;
use tacita_crypto::primitives::field::Field;
use tacita_crypto::primitives::hash::Aside;
use tacita_crypto::supply::Supply;
use tacita_crypto::{Result, Trust};
use tacita_plan::integer::{Parameters, TensorId};
use zeroize::Zeroizing;

use super::check::{Check, Subject};
use super::coefficients::Coefficients;
use super::lattice::Layout;
use super::products::{self, Weights};
use super::query::Query;
use super::seal::{self, Seal};
use super::steps::{self, Limbs, Outcome, Party, ROUNDING_BITS};

/// The server or the client. See [`Party`] for the methods of the same names.
pub(super) trait Role {
    /// Whether it writes the check's corrections, rather than reads them.
    const CORRECTS: bool;

    fn input(&mut self, channel: &mut Channel, own: &[u32], bits: usize) -> Result<Wire<Block>>;

    /// `None` unless the schedule is silent.
    fn supply(&mut self) -> Option<&mut Supply>;

    fn add_lattice<'a>(
        &mut self,
        channel: &mut Channel,
        stage: usize,
        converted: &dyn Fn(TensorId) -> &'a [u32],
        sums: &mut [u64],
    ) -> Result<()>;

    /// Fills `own`, which starts as zeros.
    fn challenge(
        &mut self,
        channel: &mut Channel,
        layout: &Layout,
        check: &mut Check,
        own: &mut [u32],
    ) -> Result<()>;

    fn addends(own: &[u32]) -> Secret<&[u32]>;

    /// The client's share of a total that comes to zero, from this party's own.
    fn share_of_client(field: Field, own: u64) -> u64;
}

/// The model's half of a query. Each is missing where it is not needed.
#[derive(Clone, Copy, Default)]
pub(super) struct Secrets<'a> {
    pub parameters: Secret<&'a [Parameters]>,
    pub weights: Secret<&'a Weights>,
    pub coefficients: Secret<&'a Coefficients>,
}

struct State<'a, R> {
    role: R,
    query: &'a Query<'a>,
    weights: Secret<&'a Weights>,
    check: Check<'a>,
}

type Live<'a, G, R> = Gmw<G, State<'a, R>>;

/// All that decoding a query's outputs takes.
pub(super) struct Ending {
    /// Row after row, the colours of each revealed number. The two sides' XOR to the number.
    pub colours: Zeroizing<Vec<u32>>,
    /// Of each revealed tensor: the client's, or the server's for 0.
    pub labels: Vec<Word<Block>>,
    /// The key of each equal part of them, if they are sealed.
    pub seals: Vec<Seal>,
}

/// Runs `query` up to the decoding of its outputs. `pools` is the digest of the connection's
/// triples before it.
pub(super) fn run(
    (gates, role): (impl ToShares, impl Role),
    query: &Query,
    Secrets { parameters, weights, coefficients }: Secrets,
    input: Wire<Block>,
    pools: Block,
) -> Result<Ending> {
    let silent = query.schedule.silent.filter(|_| query.schedule.has_triples());
    let mut live =
        Gmw::new(gates, silent.map(|it| it.fewest_ands as usize), query.trust, |gates| {
            let check = Check::new(query, coefficients, gates.hash(Aside::Check));
            State { role, query, weights, check }
        });
    let outcome = steps::run(&mut live, query, parameters, input);
    let pools = live.context.role.supply().map_or(pools, |supply| supply.digest());
    let (digests, gates) = (Zeroizing::new([pools, live.digest()]), live.parts().0);
    gates.channel().check()?;
    let Outcome { revealed: labels, seals } =
        outcome.expect("only the channel's error interrupts a query");
    let revealed: Vec<_> = labels.iter().map(colours).collect();
    let offset = gates.offset();
    let seals = seals.map(|all| (0..all.count).map(|it| all.key(it, offset, &*digests)).collect());
    let colours = network::revealed_numbers(&revealed, query.rows);
    Ok(Ending { colours, labels, seals: seals.unwrap_or_default() })
}

/// The check's corrections ride behind each level. The client reads them only once it has sent its
/// bits of the next, so that they hold up nothing.
impl<G: ToShares, R: Role> Context<G> for State<'_, R> {
    fn supply(&mut self) -> &mut Supply {
        self.role.supply().expect("a schedule with triples is silent")
    }

    fn while_waiting(&mut self, gates: &mut G) {
        self.check.pay(gates);
        self.check.release(self.query.schedule.silent.unwrap_or_default().spare_bytes as usize);
        if R::CORRECTS {
            self.check.pay(gates);
            gates.channel().flush();
        }
    }

    #[inline]
    fn catch_up(&mut self, gates: &mut G) {
        self.check.pay(gates);
    }
}

/// Runs a step whose error the channel then keeps.
fn attempt<G: ToShares, R: Role, T>(
    live: &mut Live<G, R>,
    step: impl FnOnce(&mut State<R>, &mut Channel) -> Result<T>,
) -> Result<T, Interrupted> {
    let (gates, state) = live.parts();
    step(state, gates.channel()).map_err(|error| {
        gates.channel().fail(error);
        Interrupted
    })
}

impl<G: ToShares, R: Role> Party for Live<'_, G, R> {
    type Share = u32;

    fn begin(&mut self, pace: Pace) {
        self.pace = pace;
    }

    fn bias(&mut self, layer: &Layer<Block>) -> Wire<u32> {
        let mut shares = Wire::zeros(layer.rows * layer.linear.outputs());
        if let Some(Parameters { bias, .. }) = layer.parameters {
            shares.chunks_mut(bias.len()).for_each(|row| row.copy_from_slice(cast_slice(bias)));
        }
        shares
    }

    fn multiply(
        &mut self,
        layer: &Layer<Block>,
        term: usize,
        sums: &mut [u32],
    ) -> Result<(), Interrupted> {
        let _span = tracing::trace_span!("linear").entered();
        let weights = self.context.weights.map(|all| all.of(layer.stage, term));
        products::add(self.parts().0, layer, &layer.linear.terms[term], weights, sums)
    }

    fn convert(&mut self, tensor: &Word<Block>, bits: usize) -> Result<Wire<u32>, Interrupted> {
        let _span = tracing::trace_span!("linear").entered();
        products::convert(self.parts().0, tensor, bits)
    }

    fn add_lattice(
        &mut self,
        stage: usize,
        converted: &[Wire<u32>],
        sums: &[u32],
        limbs: Limbs,
    ) -> Result<Wire<u32>, Interrupted> {
        let _span = tracing::trace_span!("lattice").entered();
        let mut sums: Wire<u64> = sums.iter().map(|&sum| u64::from(sum) << ROUNDING_BITS).collect();
        attempt(self, |state, channel| {
            state.role.add_lattice(channel, stage, &|id| &converted[id], &mut sums)
        })?;
        let mut own = Wire::with_capacity(limbs.count * sums.len());
        for limb in 0..limbs.count {
            own.extend(sums.iter().map(|sum| (sum >> (limb * limbs.bits)) as u32));
        }
        Ok(own)
    }

    fn challenge(&mut self, layout: &Layout) -> Result<Wire<u32>, Interrupted> {
        let mut own =
            Wire::zeros(layout.guards() * (layout.share_bits() + layout.noise_bits()) as usize);
        attempt(self, |state, channel| {
            state.role.challenge(channel, layout, &mut state.check, &mut own)
        })?;
        Ok(own)
    }

    fn input(&mut self, own: &[u32], bits: usize) -> Result<Wire<Block>, Interrupted> {
        attempt(self, |state, channel| state.role.input(channel, own, bits))
    }

    fn addends(own: &[u32]) -> Secret<&[u32]> {
        R::addends(own)
    }

    fn check(&mut self, subject: Subject, word: &Word<Block>, first_lane: usize) {
        if self.context.query.trust == Trust::Client {
            return;
        }
        let _span = tracing::trace_span!("check").entered();
        if self.pace != Pace::Streamed {
            self.context.check.defer(subject, word, first_lane);
            if self.context.check.is_crowded() {
                let (gates, state) = self.parts();
                state.check.release(0);
                state.check.pay(gates);
            }
            return;
        }
        let (gates, state) = self.parts();
        state.check.add(gates, subject, word, first_lane);
    }

    fn close_check(&mut self) -> Wire<u32> {
        let (gates, state) = self.parts();
        seal::numbers(state.check.close(gates).map(|(field, own)| R::share_of_client(field, own)))
    }
}
