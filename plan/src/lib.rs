//! The integer model: its card, plan and parameters, their evaluator, and each stored format.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod arbitrary;
pub mod card;
mod container;
mod file;
pub mod format1;
pub mod geometry;
pub mod integer;
mod limits;
mod model;
mod provenance;
mod shards;
mod stored;
#[cfg(test)]
mod tests;

/// All that concerns a WiSARD: its stage, the levels that it reads, and its shards.
pub mod wisard {
    pub use crate::card::{Encoder, Levels, category};
    pub use crate::integer::wisard::*;
    pub use crate::shards::{Front, MAX_PARTS, Shard, SplitError, split};
}

pub use card::{Answer, Card, CardFields};
pub use container::{
    FormatError, Kind, LoadError, MAX_MODEL_BYTES, check_model_length, read_model_file,
};
pub use file::{Draft, write_atomically};
pub use model::{Model, PredictError};
pub use provenance::{Fidelity, Provenance};
pub use stored::Stored;
