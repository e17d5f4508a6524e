//! The server's side.

use std::sync::Arc;

use bytemuck::cast_slice;
use tacita_crypto::Result;
use tacita_crypto::channel::Channel;
use tacita_crypto::lattice::{Ciphertext, Equation, Multiplier, Ring, Subsets, Verifier};
use tacita_crypto::primitives::field::Field;
use tacita_crypto::primitives::{Block, packing};
use tacita_plan::integer::{Parameters, TensorId, largest_code};
use zeroize::Zeroizing;

use super::layout::{Layout, Product};
use super::packing::Window;
use super::workers::{Pass, Workers, at_least};

/// The server's shares and guards for one batch.
pub struct ServerMasks {
    layout: Arc<Layout>,
    /// For each stage, of `4 W r`.
    shares: Vec<Zeroizing<Vec<u64>>>,
    stages_done: usize,
    /// Of the vectors tau, and of nothing else.
    seed: Zeroizing<Block>,
    /// `tau . o` so far, for each guard.
    offsets: Zeroizing<Vec<u64>>,
    equations: [Equation; 2],
}

/// What step 4 takes. Only the seed is for the client.
pub struct Challenge {
    /// Of the vectors tau.
    pub seed: Block,
    /// For each guard, `tau . o` modulo t.
    pub offsets: Zeroizing<Vec<u32>>,
    /// One for each of [`Layout::primes`]. They are empty without guards.
    pub equations: [Equation; 2],
}

impl ServerMasks {
    /// Steps 1 and 2 for all stages. `binding` is unique to the batch, and not the client's choice.
    pub fn exchange(
        channel: &mut Channel,
        layout: Arc<Layout>,
        binding: &[u8; 32],
        parameters: &[Parameters],
    ) -> Result<Self> {
        let (ring, seed) = (Ring::new(layout.suite), Zeroizing::new(Block::random()));
        let mut guarding =
            layout.guards.as_ref().map(|it| (it, Verifier::new(&ring, *seed, it.stretches)));
        let mut read = |channel: &mut Channel, ciphertext: &mut Ciphertext, number| -> Result<()> {
            ciphertext.read(&ring, channel, binding, number)?;
            if let Some((guards, verifier)) = &mut guarding {
                verifier.fold(number, ciphertext, guards.pieces(number));
            }
            Ok(())
        };
        let mut public_key = Ciphertext::new(&ring);
        read(channel, &mut public_key, 0)?;

        let mut multiplier = Multiplier::new(&ring, &public_key);
        let (mut inputs, mut shares) = (Vec::new(), Vec::new());
        for sums in &layout.stages {
            let mut totals = Zeroizing::new(vec![0; sums.count()]);
            let mut workers = Workers::new(&ring, &public_key, layout.degree());
            for Product { index, packing, first, .. } in &sums.products {
                let weights = &parameters[sums.stage].weights[*index];
                for tiles in packing.passes() {
                    let numbers = packing.ciphertexts_of(tiles.clone());
                    let inputs = at_least(&mut inputs, numbers.len(), &ring);
                    for (input, number) in inputs.iter_mut().zip(numbers) {
                        read(channel, input, first + number)?;
                    }
                    let pass = Pass { packing, weights, tiles, inputs, terms: sums.products.len() };
                    workers.reply(channel, &pass, &mut totals)?;
                }
            }
            shares.push(multiplier.shares(&totals));
        }
        channel.check()?;
        let equations = guarding.map(|(_, verifier)| verifier.finish()).unwrap_or_default();
        let offsets = Zeroizing::new(vec![0; layout.guards()]);
        Ok(Self { layout, shares, stages_done: 0, seed, offsets, equations })
    }

    /// Step 3: reads the client's message, and adds `4 W o` and the server's share of `4 W r` to
    /// `sums`. With the client's, their bits from 2 on are then exactly `W x`. `shares` gives the
    /// server's shares of a source, modulo t. A stage without lattice terms is left alone.
    ///
    /// # Panics
    /// Unless the others come once each, in order.
    pub fn unmask<'a>(
        &mut self,
        channel: &mut Channel,
        stage: usize,
        shares: &dyn Fn(TensorId) -> &'a [u32],
        parameters: &Parameters,
        sums: &mut [u64],
    ) -> Result<()> {
        let (layout, mut done) = (&*self.layout, self.stages_done);
        let Some(at) = layout.advance(&mut done, stage) else { return Ok(()) };
        let mut message = vec![Block::ZERO; layout.stages[at].blocks()];
        packing::read(channel, &mut message, layout.share_bits() as usize);
        channel.check()?;

        let mut masked = cast_slice::<_, u32>(&message).iter();
        let mut subsets = Subsets::new(*self.seed, layout.degree());
        let mut coefficients = Zeroizing::new(vec![0; layout.degree()]);
        for product @ Product { packing, term, .. } in &layout.stages[at].products {
            let (shares, lane) = (shares(term.source), product.lanes());
            // A tile overwrites all that it reads of this.
            let mut windows =
                Zeroizing::new(vec![0; packing.window(0).rows.len() * term.geometry.inputs()]);
            for tile in 0..packing.tiles() {
                for ciphertext in packing.ciphertexts_of(tile..tile + 1) {
                    coefficients.fill(0);
                    packing.replicas(ciphertext).for_each(|copy| {
                        let share = lane(copy).map_or(0, |lane| shares[lane]);
                        let offset =
                            masked.next().expect("copies were counted").wrapping_add(share);
                        (windows[copy.within], coefficients[copy.place]) = (offset, offset.into());
                    });
                    if let Some(guards) = &layout.guards {
                        guards.add_up(
                            &mut subsets,
                            product.first + ciphertext,
                            &coefficients,
                            &mut self.offsets,
                        );
                    }
                }
                add_products(product, &packing.window(tile), parameters, &windows, sums);
            }
        }
        let own = std::mem::take(&mut self.shares[at]);
        assert_eq!(sums.len(), own.len());
        sums.iter_mut().zip(own.iter()).for_each(|(sum, &share)| *sum = sum.wrapping_add(share));
        self.stages_done = done;
        Ok(())
    }

    /// Subtracts from each value's coefficient the sum, over its copies and the guards that take
    /// them, of those guards' `rho`. `coefficients` are by tensor.
    pub fn fold_guards(&self, field: Field, rho: &[u64], coefficients: &mut [Zeroizing<Vec<u64>>]) {
        let layout = &self.layout;
        assert_eq!(rho.len(), layout.guards());
        let Some(guards) = &layout.guards else { return };
        let mut subsets = Subsets::new(*self.seed, layout.degree());
        let mut combined = Zeroizing::new(vec![0; layout.degree()]);
        for product in layout.products() {
            let (coefficients, lane) = (&mut coefficients[product.term.source], product.lanes());
            for ciphertext in 0..product.packing.ciphertexts() {
                subsets.select(product.first + ciphertext);
                for (piece, stretch) in guards.pieces(product.first + ciphertext) {
                    subsets.combine(piece, field, &rho.as_chunks().0[stretch], &mut combined);
                }
                product.packing.replicas(ciphertext).for_each(|copy| {
                    if let Some(lane) = lane(copy) {
                        coefficients[lane] = field.sub(coefficients[lane], combined[copy.place]);
                    }
                });
            }
        }
    }

    /// Begins step 4.
    ///
    /// # Panics
    /// Unless every stage was unmasked, since a client that knew the vectors could cheat there.
    pub fn reveal(self) -> Challenge {
        assert_eq!(self.stages_done, self.layout.stages.len(), "all that tau tests is fixed first");
        let low_bits = largest_code(self.layout.share_bits());
        let offsets =
            Zeroizing::new(self.offsets.iter().map(|&sum| sum as u32 & low_bits).collect());
        Challenge { seed: *self.seed, offsets, equations: self.equations }
    }
}

/// Adds `4 W o` over one tile, whose copies of o are `inputs`.
fn add_products(
    product: &Product,
    window: &Window,
    parameters: &Parameters,
    inputs: &[u32],
    sums: &mut [u64],
) {
    let geometry = &window.geometry;
    let mut partial = Zeroizing::new(vec![0; geometry.outputs()]);
    for (member, row) in window.rows.clone().enumerate() {
        let inputs = &inputs[member * geometry.inputs()..][..geometry.inputs()];
        partial.fill(0);
        geometry.convolve(&parameters.weights[product.index], inputs, &mut partial);
        let lines = partial.chunks(geometry.outputs() / geometry.rows.output);
        for ((_, line), partial) in product.packing.lines(window, row).zip(lines) {
            for (sum, partial) in sums[line].iter_mut().zip(partial) {
                *sum = sum.wrapping_add(u64::from(partial.cast_unsigned()) << 2);
            }
        }
    }
}
