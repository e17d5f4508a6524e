//! Models as boolean circuits, written once against a lane-wise gate trait.
//!
//! No netlist is ever built: a circuit is a function that calls [`Gates`], a tile at a time.

pub mod bristol;
pub mod counting;
pub mod gadgets;
mod gates;
mod guard;
pub mod multipliers;
pub mod network;
pub mod plain;
mod tally;
mod wire;
mod wisard;

pub use gates::{Gates, Interrupted, Secret, SecretBit, Tables};
pub use guard::Alarm;
pub use tally::Tally;
pub use wire::{Lane, Wire, Word};
