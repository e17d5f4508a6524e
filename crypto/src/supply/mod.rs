//! Silent transfers and checked triples, made ahead by a thread with a stream of its own.
//!
//! Both ends of a connection must place the same orders, and take the same counts in turn.

mod stock;
mod store;
#[cfg(test)]
mod tests;
mod worker;

use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bytemuck::bytes_of;
pub use stock::{Need, Stock, Work};
use store::{Kind, Lot, Store};
use tacita_circuits::Wire;

use crate::channel::{Channel, Tether};
use crate::ot::ferret::Bootstrap;
use crate::ot::{Receiver, Sender};
use crate::primitives::{Backend, Block};
use crate::{Error, Result, Trust, domain, triples};

/// One end's supply, which lives as long as the connection. Dropping it ends its thread and wipes
/// all that it holds.
///
/// Calls that wait may be waiting for the peer to take its own share, so **flush the main channel
/// first**. They fail once the thread has, and panic if more is taken than was ordered.
pub struct Supply {
    store: Arc<Store>,
    tether: Box<dyn Tether>,
    thread: Option<JoinHandle<()>>,
    trust: Trust,
    stock: Stock,
    /// The lot of each kind that is partly used.
    open: [Option<Lot>; 2],
    digest: Block,
}

impl Supply {
    /// Waits for the client's first transfers. `binding` is the one that `sender` was opened with.
    pub fn of_server(
        channel: &mut Channel,
        sender: &mut Sender,
        binding: &[u8; 32],
        trust: Trust,
    ) -> Result<Self> {
        let (fork, tether) = channel.fork()?;
        let bootstrap = Bootstrap::of_server(channel, fork, sender, binding)?;
        Self::start(bootstrap, tether, trust)
    }

    /// Only writes, and so does not wait for the server.
    pub fn of_client(
        channel: &mut Channel,
        receiver: &mut Receiver,
        binding: &[u8; 32],
        trust: Trust,
    ) -> Result<Self> {
        let (fork, tether) = channel.fork()?;
        let bootstrap = Bootstrap::of_client(channel, fork, receiver, binding)?;
        Self::start(bootstrap, tether, trust)
    }

    fn start(bootstrap: Bootstrap, tether: Box<dyn Tether>, trust: Trust) -> Result<Self> {
        let store = Arc::<Store>::default();
        let shared = store.clone();
        let work = move || worker::work(&shared, bootstrap, Backend::fastest());
        let thread = Some(thread::Builder::new().name("supply".into()).spawn(work)?);
        let (stock, open, digest) = (Stock::NEW, [None, None], Block::ZERO);
        Ok(Self { store, tether, thread, trust, stock, open, digest })
    }

    /// What will be left once all that is ordered has been taken.
    pub fn stock(&self) -> Stock {
        self.stock
    }

    /// Has `needs` made in that order, a bounded way ahead of their use. It returns at once.
    pub fn order(&mut self, needs: &[Need]) {
        self.store.place(self.stock.plan(needs, self.trust).0);
    }

    /// The same, but waits until all is made, in as much memory as that takes.
    pub fn order_ahead(&mut self, needs: &[Need]) -> Result<()> {
        self.order(needs);
        self.store.wait_for_everything(&*self.tether)
    }

    /// The next transfers: the server's labels for 0, whose colour is clear, or the client's labels
    /// of random choices, which are their colours.
    pub fn transfers(&mut self, count: usize) -> Result<Wire<Block>> {
        let mut wire = Wire::with_capacity(count);
        self.with_transfers(count, |_, labels| wire.extend(labels.iter().copied()))?;
        Ok(wire)
    }

    /// The same in place, in pieces. Each comes with its range within `0..count`.
    pub fn with_transfers(
        &mut self,
        count: usize,
        mut take: impl FnMut(Range<usize>, &[Block]),
    ) -> Result<()> {
        self.take(Kind::Transfers, count, |lanes, labels, part| take(lanes, &labels[part]))
    }

    /// The next triples: wires a and b, which are random, and `a & b`.
    pub fn triples(&mut self, count: usize) -> Result<[Wire<Block>; 3]> {
        let mut wires = [(); 3].map(|()| Wire::with_capacity(count));
        self.with_triples(count, |_, pieces| {
            wires
                .iter_mut()
                .zip(pieces)
                .for_each(|(wire, piece)| wire.extend(piece.iter().copied()));
        })?;
        Ok(wires)
    }

    /// The same in place, in pieces. Each comes with its range within `0..count`.
    pub fn with_triples(
        &mut self,
        count: usize,
        mut take: impl FnMut(Range<usize>, [&[Block]; 3]),
    ) -> Result<()> {
        self.take(Kind::Triples, count, |lanes, row, part| {
            take(lanes, triples::wires(row).map(|wire| &wire[part.clone()]));
        })?;
        // A few triples that are left over must not keep a whole pool's memory from query to query.
        let (open, left) = (&mut self.open[Kind::Triples as usize], self.stock.triples);
        let is_wasteful = |lot: &mut Lot| {
            lot.unused.len() as u64 <= left && lot.labels.len() > stock::leftover_blocks(left)
        };
        if let Some(lot) = open.take_if(is_wasteful) {
            *open = Some(self.store.shrink(lot)?);
        }
        Ok(())
    }

    /// Equal at both ends if the client was honest in every pool of which a triple has been taken.
    /// Otherwise it cannot compute the server's. It must go into every seal, and never be sent.
    pub fn digest(&self) -> Block {
        self.digest
    }

    /// Gives `take` each range of the result, with a lot and the same range within that.
    fn take(
        &mut self,
        kind: Kind,
        count: usize,
        mut take: impl FnMut(Range<usize>, &[Block], Range<usize>),
    ) -> Result<()> {
        self.store.check()?;
        let mut taken = 0;
        while taken < count {
            let open = self.open[kind as usize].take();
            let mut lot = open.map_or_else(|| self.store.next_lot(kind, &*self.tether), Ok)?;
            if let Some(of_pool) = lot.digest.take() {
                [self.digest, _] =
                    domain::TRIPLE_DIGEST.blocks(&[bytes_of(&self.digest), bytes_of(&of_pool)]);
            }
            let (first, length) = (lot.unused.start, lot.unused.len().min(count - taken));
            take(taken..taken + length, &lot.labels, first..first + length);
            (taken, lot.unused.start) = (taken + length, first + length);
            if lot.unused.is_empty() {
                self.store.give_back(lot);
            } else {
                self.open[kind as usize] = Some(lot);
            }
        }
        Ok(())
    }
}

impl Drop for Supply {
    fn drop(&mut self) {
        self.store.fail(Error::SessionEnded);
        self.tether.cut();
        // A panic has been reported where it happened.
        drop(self.thread.take().map(JoinHandle::join));
        zeroize::Zeroize::zeroize(&mut self.digest);
    }
}
