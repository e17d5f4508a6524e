//! The client's side. Nothing that it sends depends on what it has received.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use tacita_crypto::Result;
use tacita_crypto::channel::Channel;
use tacita_crypto::lattice::{Ring, SecretKey, Subsets};
use tacita_crypto::primitives::{Block, packing};
use tacita_plan::integer::{TensorId, largest_code};
use zeroize::Zeroizing;

use super::layout::Layout;

/// The client sends only while it is owed no more than this. That fits any transport's window, so
/// the server is never kept from reading.
const MOST_OWED_BYTES: u64 = 1_500_000;

/// The client's key, masks and shares for one batch.
pub struct ClientMasks {
    pub(super) layout: Arc<Layout>,
    key: Zeroizing<Vec<u32>>,
    /// Of each coefficient of each ciphertext. Modulo t, a phase is the mask.
    pub(super) phases: Zeroizing<Vec<i64>>,
    /// For each stage and sum, `-c s` added up over the terms.
    totals: Vec<Zeroizing<Vec<u64>>>,
    stages_done: usize,
}

impl ClientMasks {
    /// Steps 1 and 2 for all stages. `binding` is unique to the batch, and not the server's choice.
    pub fn exchange(
        channel: &mut Channel,
        layout: Arc<Layout>,
        binding: &[u8; 32],
    ) -> Result<Self> {
        Self::exchange_with(channel, layout, binding, |_, _| ())
    }

    /// `inspect` is given each ciphertext's number and phases before it is sent.
    pub(super) fn exchange_with(
        channel: &mut Channel,
        layout: Arc<Layout>,
        binding: &[u8; 32],
        mut inspect: impl FnMut(usize, &mut [i64]),
    ) -> Result<Self> {
        let (suite, ring) = (layout.suite, Ring::new(layout.suite));
        let mut key = SecretKey::new(&ring);
        let mut phases = Zeroizing::new(vec![0; layout.ciphertexts() * suite.degree()]);
        let mut send =
            |channel: &mut Channel, key: &mut SecretKey, number: usize, places: &[usize]| {
                let phases = &mut phases[number * suite.degree()..][..suite.degree()];
                key.draw_phases(places, phases);
                inspect(number, phases);
                key.encrypt(channel, binding, number, phases);
                channel.check()
            };
        send(channel, &mut key, 0, &[])?;

        let mut replies = Replies::new(&layout);
        let mut places = Vec::new();
        for sums in &layout.stages {
            let reply_bytes = suite.reply_bytes(sums.products.len());
            for product in &sums.products {
                for tiles in product.packing.passes() {
                    replies.read_down_to(MOST_OWED_BYTES, channel, &mut key)?;
                    for ciphertext in product.packing.ciphertexts_of(tiles.clone()) {
                        places.clear();
                        product
                            .packing
                            .replicas(ciphertext)
                            .for_each(|copy| places.push(copy.place));
                        send(channel, &mut key, product.first + ciphertext, &places)?;
                    }
                    channel.flush();
                    replies.owed +=
                        (tiles.len() * product.packing.output_blocks()) as u64 * reply_bytes;
                }
            }
        }
        replies.read_down_to(0, channel, &mut key)?;
        let totals = std::mem::take(&mut replies.totals);
        drop(replies);
        Ok(Self { layout, key: key.bits(), phases, totals, stages_done: 0 })
    }

    /// Step 3: sends each copy's share less its mask, and adds the client's share of `4 W r` to
    /// `sums`. `shares` gives its shares of a source, modulo t. A stage without lattice terms is
    /// left alone.
    ///
    /// # Panics
    /// Unless the others come once each, in order.
    pub fn mask<'a>(
        &mut self,
        channel: &mut Channel,
        stage: usize,
        shares: &dyn Fn(TensorId) -> &'a [u32],
        sums: &mut [u64],
    ) {
        let layout = &*self.layout;
        let Some(at) = layout.advance(&mut self.stages_done, stage) else { return };
        let products = &layout.stages[at].products;
        let mut message = Zeroizing::new(vec![Block::ZERO; layout.stages[at].blocks()]);
        let mut slots = cast_slice_mut::<_, u32>(&mut message).iter_mut();
        for product in products {
            let (shares, lane) = (shares(product.term.source), product.lanes());
            for ciphertext in 0..product.packing.ciphertexts() {
                let masks = &self.phases[(product.first + ciphertext) * layout.degree()..];
                product.packing.replicas(ciphertext).for_each(|copy| {
                    let share = lane(copy).map_or(0, |lane| shares[lane]);
                    *slots.next().expect("copies were counted") =
                        share.wrapping_sub(masks[copy.place] as u32);
                });
            }
        }
        packing::write(channel, &message, layout.share_bits() as usize);

        let (totals, share) =
            (std::mem::take(&mut self.totals[at]), SecretKey::share(layout.suite, products.len()));
        assert_eq!(sums.len(), totals.len());
        sums.iter_mut()
            .zip(totals.iter())
            .for_each(|(sum, &total)| *sum = sum.wrapping_add(share(total)));
    }

    /// Two bits for each coefficient of s, which is bit 0 less bit 1.
    pub fn key(&self) -> Zeroizing<Vec<u32>> {
        self.key.clone()
    }

    /// Step 4: each guard's R, and its E in two's complement, cut short if it does not fit.
    pub fn answer(self, seed: Block) -> (Zeroizing<Vec<u32>>, Zeroizing<Vec<u32>>) {
        let layout = &self.layout;
        let Some(guards) = &layout.guards else { return Default::default() };
        let mut subsets = Subsets::new(seed, layout.degree());
        let mut sums = Zeroizing::new(vec![0; layout.guards()]);
        for (number, phases) in self.phases.chunks(layout.degree()).enumerate() {
            guards.add_up(&mut subsets, number, cast_slice(phases), &mut sums);
        }
        // Each sum is `R - t E`.
        let [of_mask, of_noise] = [layout.share_bits(), layout.noise_bits()].map(largest_code);
        let masks = sums.iter().map(|&sum| sum as u32 & of_mask);
        let noise =
            sums.iter().map(|sum| (sum >> layout.share_bits()).wrapping_neg() as u32 & of_noise);
        (Zeroizing::new(masks.collect()), Zeroizing::new(noise.collect()))
    }
}

/// The server's replies, which are read while later ciphertexts are being sent.
struct Replies<'a> {
    layout: &'a Layout,
    /// The stage, product, tile and block of each that is still to come.
    order: Box<dyn Iterator<Item = [usize; 4]> + 'a>,
    /// The bytes of those whose ciphertexts have been sent.
    owed: u64,
    totals: Vec<Zeroizing<Vec<u64>>>,
}

impl<'a> Replies<'a> {
    fn new(layout: &'a Layout) -> Self {
        let order = layout.stages.iter().enumerate().flat_map(|(stage, sums)| {
            sums.products.iter().enumerate().flat_map(move |(index, product)| {
                let blocks = 0..product.packing.output_blocks();
                let of_pass = move |tiles: std::ops::Range<usize>| {
                    blocks.clone().flat_map(move |block| {
                        tiles.clone().map(move |tile| [stage, index, tile, block])
                    })
                };
                product.packing.passes().flat_map(of_pass)
            })
        });
        let totals = layout.stages.iter().map(|sums| Zeroizing::new(vec![0; sums.count()]));
        Self { layout, order: Box::new(order), owed: 0, totals: totals.collect() }
    }

    fn read_down_to(
        &mut self,
        bytes: u64,
        channel: &mut Channel,
        key: &mut SecretKey,
    ) -> Result<()> {
        while self.owed > bytes {
            let [stage, index, tile, block] = self.order.next().expect("a reply is owed");
            let (products, totals) = (&self.layout.stages[stage].products, &mut self.totals[stage]);
            let reply = key.read_reply(channel, products.len());
            products[index].packing.results(tile, block).for_each(|(place, sum)| {
                totals[sum] = totals[sum].wrapping_add(reply[place]);
            });
            self.owed -= self.layout.suite.reply_bytes(products.len());
            channel.check()?;
        }
        Ok(())
    }
}
