//! Products with weights under RLWE encryption, which cost bytes by the value and not by the
//! product. `docs/lattice.md` gives the protocol, whose steps are numbered here as there.
//!
//! Tensors are row after row, and shares are `u32`s whose bits above their modulus are arbitrary.

#[cfg(test)]
pub(crate) mod cheats;
mod client;
mod cut;
mod layout;
mod packing;
mod server;
mod stretches;
#[cfg(test)]
pub mod tests;
mod workers;

pub use client::ClientMasks;
pub use layout::{Layout, term_estimate};
pub use packing::Work;
pub use server::ServerMasks;
