//! What a client asks for.

use tacita_plan::card::CardHash;
use tacita_protocol::link::Link;
use tacita_protocol::prediction::Prefer;
use tacita_transport::Transport;

use super::memory::DEFAULT_MEMORY;

/// What a client asks for, and the limits that it keeps to.
#[derive(Clone, Debug)]
pub struct Options {
    /// Needed only if the servers have several.
    pub model: Option<String>,
    /// To each address. More than one reaches several replicas behind a load balancer.
    pub connections: usize,
    /// Whether a sharded WiSARD may vote without the shards that are down.
    pub allow_partial: bool,
    /// The bytes that a server's card and one query may take, for each connection.
    pub memory: u64,
    /// The link to plan for. Without one, each connection measures its own when that matters.
    pub link: Option<Link>,
    /// What schedules are chosen for.
    pub prefer: Prefer,
    /// The only card to accept, as the model's owner has published it.
    pub card: Option<CardHash>,
    /// Whether to get what [`Replies::receipts`](super::Replies::receipts) needs.
    pub receipts: bool,
    /// What may carry the connections.
    pub transport: Transport,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            model: None,
            connections: 1,
            allow_partial: false,
            memory: DEFAULT_MEMORY,
            link: None,
            prefer: Prefer::Time,
            card: None,
            receipts: false,
            transport: Transport::Auto,
        }
    }
}
