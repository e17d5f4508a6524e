//! Private prediction: the server garbles a model's circuit, and the client evaluates it on its
//! rows. `docs/security.md` gives the argument.
//!
//! A [`Query`] is a plan, a number of rows and a [`Schedule`], which says how each stage runs. Its
//! steps are written once, in `steps`, and taken by the server, by the client, and by the meter
//! that gives its [`Cost`].
//!
//! Trace-level spans, which carry no data, mark where a query's time goes.

mod check;
mod client;
mod coefficients;
mod cost;
mod demand;
mod engine;
mod lattice;
mod live;
mod meter;
mod planner;
mod price;
mod products;
mod query;
mod receipt;
mod schedule;
mod seal;
mod server;
mod session;
mod steps;
#[cfg(test)]
mod tests;
mod time;

pub use client::{ClientPrepared, ClientSession, Outputs};
pub use cost::Cost;
pub use demand::MAX_PREPARED_BYTES;
pub use engine::{Engine, Prefer};
pub use planner::{Goal, Planner};
pub use query::{Query, Unfit, max_rows};
pub use receipt::{MAX_RECEIPT_BITS, Notary, Receipt, Subject, receipt_bits};
pub use schedule::{Ands, Method, Products, Schedule, Silent};
pub(crate) use seal::Seal;
pub use server::{Served, ServerPrepared, ServerSession, Source};
pub use tacita_crypto::Trust;
pub use tacita_crypto::supply::Stock;
