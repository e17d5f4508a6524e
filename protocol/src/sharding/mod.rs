//! A WiSARD whose tables are on other servers. `docs/security.md` gives the argument.
//!
//! The front server garbles the circuit around the lookups. For each run of lookups in one shard's
//! RAMs, it sends that shard the offset and the address wires' labels for 0, none of which depends
//! on the row. The shard garbles the lookups and returns their output labels. The front server
//! passes the garbling on, so a client reads what one server would have written.

mod front;
mod shard;
#[cfg(test)]
mod tests;
mod turnout;

use bytemuck::{cast_slice, cast_slice_mut};
use serde::{Deserialize, Serialize};
use tacita_circuits::Wire;
use tacita_plan::card::Version;

pub use front::Panel;
pub use turnout::Turnout;

use tacita_crypto::Result;
use tacita_crypto::channel::Channel;
use tacita_crypto::domain::SHARD_PAD;
use tacita_crypto::primitives::hash::Branch;
use tacita_crypto::primitives::{Block, Prg};

/// One part of one version of a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// The version of the whole model.
    pub version: Version,
    /// Counted from 0.
    pub number: usize,
}

/// What a front server asks of a shard.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// List the parts that are held.
    Inventory,
    /// The offset and the address labels follow.
    Garble(Run),
}

/// One lookup in each of some consecutive RAMs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    /// The part that holds the RAMs.
    pub part: Part,
    /// The number of RAMs.
    pub lookups: usize,
    /// Counted within the part.
    first_ram: usize,
    set: usize,
    first_branch: Branch,
}

const MAX_ORDER_BYTES: usize = 128;
const MAX_INVENTORY_BYTES: usize = 1 << 20;

/// One end of a connection between a front server and a shard. It keeps nothing of a query.
pub struct ShardChannel {
    channel: Channel,
    /// The transport encrypts, but never wipes its buffers. So labels enter them only under a pad.
    outgoing_pad: Prg,
    incoming_pad: Prg,
}

impl ShardChannel {
    /// `binding` must be the same at both ends of this connection, and of no other.
    pub fn of_front(channel: Channel, binding: &[u8; 32]) -> Self {
        Self::new(channel, binding, [b"front", b"shard"])
    }

    /// The other end of [`of_front`](Self::of_front), with the same `binding`.
    pub fn of_shard(channel: Channel, binding: &[u8; 32]) -> Self {
        Self::new(channel, binding, [b"shard", b"front"])
    }

    fn new(channel: Channel, binding: &[u8; 32], senders: [&[u8]; 2]) -> Self {
        let [outgoing_pad, incoming_pad] =
            senders.map(|sender| Prg::with_wide_seed(SHARD_PAD.blocks(&[binding, sender])));
        Self { channel, outgoing_pad, incoming_pad }
    }

    /// For its traffic and its first error.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    fn send_secret(&mut self, mut blocks: Wire<Block>) {
        self.outgoing_pad.mask(&mut blocks);
        self.channel.write(cast_slice(&blocks));
    }

    fn receive_secret(&mut self, count: usize) -> Result<Wire<Block>> {
        let mut blocks = Wire::zeros(count);
        self.channel.read(cast_slice_mut(&mut blocks));
        self.channel.check()?;
        self.incoming_pad.mask(&mut blocks);
        Ok(blocks)
    }
}
