//! What both ends of a connection keep in step: the circuits' numbers, and the supply.

use std::sync::Arc;

use tacita_crypto::channel::Channel;
use tacita_crypto::primitives::{Backend, Block};
use tacita_crypto::supply::{Stock, Supply};
use tacita_crypto::{Error, Result, domain};
use zeroize::Zeroizing;

use super::lattice::Layout;
use super::query::Query;

pub(super) struct Session {
    binding: [u8; 32],
    backend: Backend,
    circuits: u64,
    /// Started by the first silent query.
    supply: Option<Supply>,
    pub has_receipts: bool,
}

/// When a query's rows come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum When {
    Now,
    Ahead,
}

/// The right to run one circuit.
pub(super) struct Circuit {
    binding: [u8; 32],
    pub number: u64,
    pub backend: Backend,
    pub has_receipts: bool,
    /// The digest of the connection's triples so far.
    pub pools: Zeroizing<Block>,
}

impl Session {
    pub fn new(binding: &[u8; 32], backend: Backend) -> Self {
        Self { binding: *binding, backend, circuits: 0, supply: None, has_receipts: false }
    }

    pub fn stock(&self) -> Stock {
        self.supply.as_ref().map(Supply::stock).unwrap_or_default()
    }

    pub fn supply_for(&mut self, query: &Query) -> Option<&mut Supply> {
        self.supply.as_mut().filter(|_| query.schedule.silent.is_some())
    }

    /// Ends the supply, which holds the offset too.
    pub fn destroy(&mut self) {
        self.supply = None;
    }

    /// The steps before a circuit, which need no row. The supply works while the masks of lattice
    /// terms are exchanged.
    pub fn start<M>(
        &mut self,
        channel: &mut Channel,
        query: &Query,
        when: When,
        open_supply: impl FnOnce(&mut Channel, &[u8; 32]) -> Result<Supply>,
        exchange: impl FnOnce(&mut Channel, Arc<Layout>, &[u8; 32]) -> Result<M>,
    ) -> Result<(Circuit, Option<M>)> {
        if query.schedule.silent.is_some() && self.supply.is_none() {
            self.supply = Some(open_supply(channel, &self.binding)?);
        }
        let is_ordered = when == When::Now || query.is_supplied_ahead();
        if let Some(supply) = self.supply_for(query).filter(|_| is_ordered) {
            supply.order(&query.needs());
        }

        self.circuits += 1;
        let Self { binding, backend, circuits: number, has_receipts, .. } = *self;
        let _span = query.layout.as_ref().map(|_| tracing::trace_span!("lattice").entered());
        let of_batch = || domain::LATTICE_BATCH.hash(&[&binding, &number.to_le_bytes()]);
        let masks =
            query.layout.clone().map(|it| exchange(channel, it, &of_batch())).transpose()?;
        if let Some(supply) = self.supply_for(query).filter(|_| when == When::Ahead) {
            channel.flush();
            supply.order_ahead(&[])?;
        }
        let pools = Zeroizing::new(self.supply.as_ref().map_or(Block::ZERO, Supply::digest));
        Ok((Circuit { binding, number, backend, has_receipts, pools }, masks))
    }

    /// Takes up a query that was started ahead.
    pub fn resume(&mut self, circuit: &Circuit, query: &Query) -> Result<()> {
        self.owns(circuit)?;
        if let Some(supply) = self.supply_for(query).filter(|_| !query.is_supplied_ahead()) {
            supply.order(&query.needs());
        }
        Ok(())
    }

    pub fn owns(&self, circuit: &Circuit) -> Result<()> {
        if circuit.binding == self.binding { Ok(()) } else { Err(Error::WrongInput) }
    }
}
