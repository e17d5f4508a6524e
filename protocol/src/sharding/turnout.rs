//! What a front server tells the client after each circuit.

use serde::{Deserialize, Serialize};

/// How the shards did in the circuit that was just sent. It cannot depend on the rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Turnout {
    /// The circuit is whole.
    Voted {
        /// How many of the WiSARD's RAMs took part.
        rams: u32,
    },
    /// A shard failed, and the circuit's outputs are noise. Both ends run it again, with fresh
    /// labels and no further request.
    Void,
}

impl Turnout {
    /// The longest that a client reads.
    pub const MAX_BYTES: usize = 8;
}
