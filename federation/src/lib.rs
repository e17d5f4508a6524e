//! Training jobs, their algorithms over a way to sum, secure aggregation, and the privacy accountant.
//!
//! A [`Job`] names a kind, and that kind's [`Algorithm`](algorithm::Algorithm) fixes a [`Schedule`]
//! of sums. For each, the [`Coordinator`] makes a [`Request`], every [`Site`] answers with [`Words`],
//! and the coordinator absorbs their sum. Those two keep the rules that hold for every job: the order
//! of steps, the noise and the account. What is asked and answered is up to the algorithm's halves.
//!
//! No algorithm knows how a sum is taken: [`train`] adds in the clear, and a federated job uses
//! secure [`aggregation`].

#![warn(missing_docs)]

#[macro_use(ensure)]
extern crate tacita_data;

// What every job is made of.
pub mod algorithm;
mod coordinator;
mod error;
pub mod job;
mod kinds;
pub mod privacy;
mod schedule;
mod site;
mod step;
mod sum;

// What a site brings, and what a job gives.
mod arrays;
mod examples;
pub mod findings;
mod fingerprint;
mod input;
pub mod measures;
mod outliers;
pub mod page;
mod report;
mod screening;
mod trainer;

// The algorithms.
mod boosting;
pub mod custom;
mod network;
mod statistics;
mod validation;
pub mod wisard;

// A first job file.
pub mod draft;

// Sums and ways of writing numbers that algorithms share.
mod classification;
pub mod fixed;
mod survey;
mod units;
pub mod wide;

// Jobs among several parties.
pub mod aggregation;
pub mod format1;
pub mod scrutiny;
pub mod state;

pub use classification::{Confusion, Recall};
pub use coordinator::{Coordinator, plain_sum, train};
pub use error::{Error, Result};
pub use examples::{Examples, Targets};
pub use findings::Statistics;
pub use fingerprint::Fingerprint;
pub use input::Input;
pub use job::Job;
pub use report::{Choice, Outcome, Product, Release, Report, Round, Shortfall, TestResult};
pub use schedule::Schedule;
pub use screening::Levels;
pub use site::{Account, Site};
pub use step::{Exposure, Step};
pub use sum::{Bulk, Digest, Request, SecretRng, Width, Words};
pub use trainer::Metrics;
