//! Asking for private predictions: from one server with [`Client`], or from whichever of several
//! are up with [`Replicas`].

mod call;
mod client;
mod error;
mod memory;
mod options;
mod pace;
mod planning;
mod probe;
mod replicas;
mod replies;
mod stats;

use tacita_plan::Answer;

pub use client::Client;
pub use error::Error;
pub use memory::DEFAULT_MEMORY;
pub use options::Options;
pub use pace::{Allowance, Pace};
pub use planning::Forecast;
pub use replicas::{Handle, Replicas};
pub use replies::{Replies, Reply};
pub use stats::Stats;
pub use tacita_plan::card::CardHash;
pub use tacita_protocol::link::Link;
pub use tacita_protocol::prediction::{Engine, Prefer, Receipt, Subject, Trust};
pub use tacita_transport::Transport;

/// What a model says about one row.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// One for each head.
    pub answers: Vec<Answer>,
    /// The share of a WiSARD's RAMs that took part. It is 1 unless partial votes were allowed.
    pub share: f64,
}
