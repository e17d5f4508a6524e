//! What a client and a prediction server say around the engines' own messages.
//!
//! A connection starts with [`Hello`] and [`Welcome`], which share one round trip with the base
//! OTs. Each [`Request`] then travels with the engine's first message, and gets no reply of its
//! own: a server that refuses one closes the connection, and gives its reason there. Only the
//! front server of a sharded WiSARD says more: a [`Turnout`] after each circuit.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use tacita_crypto::channel::Channel;
use tacita_plan::CardFields;
use tacita_plan::card::{MAX_CARD_BYTES, Version};
use tacita_plan::integer::Plan;

use crate::prediction::{Engine, Planner, Schedule, Trust};
pub use crate::sharding::Turnout;

/// The longest file name on common file systems.
pub const MAX_NAME_BYTES: usize = 255;

/// How many batches a connection may hold prepared at one time.
pub const MAX_PREPARED_BATCHES: usize = 4096;

/// All that a server sends in reply to one connection's probes.
pub const MAX_PROBED_BYTES: u32 = 16 << 20;

/// How often one circuit may be started again because a shard failed.
pub const MAX_RESTARTS: usize = 8;

/// A client's first message.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hello {
    /// May be left out when the server has only one.
    pub model: Option<String>,
    /// Named by a client that began with it on another connection. Otherwise it gets the newest.
    pub version: Option<Version>,
    /// Whether a sharded WiSARD may vote without the RAMs of shards that are down.
    pub allow_partial: bool,
    /// Whether each row is to get a [`Receipt`](crate::prediction::Receipt).
    pub receipts: bool,
}

impl Hello {
    /// The longest that a server reads.
    pub const MAX_BYTES: usize = MAX_NAME_BYTES + 32;
}

/// The server's reply to a [`Hello`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Welcome<'a> {
    /// The model that was asked for.
    Offer(Box<Offer<Cow<'a, CardFields>>>),
    /// The hello picked out none of these.
    NoSuchModel {
        /// The names of the server's models.
        served: Vec<String>,
    },
    /// The model is served, but not, or not yet, in that version.
    NoSuchVersion,
}

impl Welcome<'_> {
    /// The longest that a client reads.
    pub const MAX_BYTES: usize = MAX_CARD_BYTES + MAX_NAME_BYTES + 48;
}

/// The model that the connection uses to its end, whatever the server loads meanwhile.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offer<C> {
    /// What the server calls the model.
    pub name: String,
    /// How its queries may be run.
    pub terms: Terms,
    /// A client prices it before it spends anything on making a card of it.
    pub card: C,
    /// What is left of today's budget for the client's key.
    pub rows_left: u64,
    /// Whether each circuit is followed by a [`Turnout`].
    pub is_sharded: bool,
}

/// What a server alone decides about schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// Which it takes.
    pub engine: Engine,
    /// Whether it checks that the client keeps to the protocol.
    pub trust: Trust,
    /// Its bytes for one query.
    pub memory: u64,
}

impl Terms {
    /// Both ends judge schedules by it.
    pub fn planner(self, plan: &Plan) -> Planner<'_> {
        Planner { plan, engine: self.engine, trust: self.trust, memory: self.memory }
    }

    /// The bytes that the server keeps for one key between queries: prepared batches and supplies.
    pub fn kept_memory(self) -> u64 {
        self.memory / 2
    }
}

/// What a client asks for next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answer one batch now.
    Query {
        /// The size of the batch.
        rows: usize,
        /// `None` stands for that of [`Planner::one_way`].
        schedule: Option<Schedule>,
    },
    /// Send ahead, for each of `batches` later queries, all that does not depend on its rows.
    Prepare {
        /// How many to prepare.
        batches: usize,
        /// The size of each.
        rows: usize,
        /// As for a query.
        schedule: Option<Schedule>,
    },
    /// Query with the oldest prepared batch.
    QueryPrepared,
    /// Send bytes that mean nothing, by which the client measures the link.
    Probe {
        /// Within what is left of [`MAX_PROBED_BYTES`].
        bytes: u32,
    },
}

impl Request {
    /// The longest that a server of `plan` reads.
    pub fn max_bytes(plan: &Plan) -> usize {
        48 + 7 * plan.stages.len()
    }

    /// What it takes on the wire.
    pub fn bytes(&self) -> u64 {
        let (mut channel, _unread) = Channel::pair();
        channel.send(self);
        channel.traffic().sent
    }
}
