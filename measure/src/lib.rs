//! Measures what the cryptography costs.

#![warn(missing_docs)]

pub mod aggregation;
pub mod circuit;
pub mod link;
mod loopback;
mod machine;
pub mod parties;
pub mod primitives;
mod process;
pub mod query;
pub mod report;
pub mod scratch;
mod timing;
pub mod units;

pub use machine::Machine;
pub use process::Launcher;
pub use timing::{Runs, Timing};

/// A measurement that fails is only ever reported.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

const WRONG_ANSWER: &str = "a private answer differs from the one in the clear";

/// Takes orders on standard input from the process that started this one.
pub fn play(role: &str) -> Result<(), Error> {
    match role {
        "primitives" => primitives::serve_peer(),
        "query" => query::obey(),
        _ => Err("there is no such role".into()),
    }
}
