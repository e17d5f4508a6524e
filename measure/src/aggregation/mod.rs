//! What a federated round costs without the training.
//!
//! The real coordinator and sites run in this process, each with its own socket on loopback and
//! its own state on disk. A round agrees on a scale and sums the updates. Every site verifies both sums,
//! and works out the next model itself.

mod averaging;

use std::sync::Arc;
use std::time::Instant;

use averaging::Averaging;
use serde::Serialize;
use tacita_client::site;
use tacita_data::Rows;
use tacita_federation::job::MAX_SITES;
use tacita_federation::{Coordinator, Examples, Input, Schedule};
use tacita_server::coordinator::Event;

use crate::parties::{self, Parties};

/// Sites times parameters. All parties together hold about 20 bytes for each.
pub const MOST_VALUES: usize = 250_000_000;

/// Rounds are repeated until about this many values have been uploaded.
const VALUES_TO_TIME: usize = 200_000_000;

const JOB: &str = "[data]\nlabel = 'y'\nclasses = [0, 1]\nfeatures = ['factor']
    [model]\nkind = 'network'\n[privacy]\nepsilon = 'none'";

/// Why a round cannot be measured.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It is beyond the limits.
    #[error("give 3 to {MAX_SITES} sites, and 1 to {MOST_VALUES} parameters over all of them")]
    Size,
    /// The job failed.
    #[error(transparent)]
    Run(#[from] parties::Error),
}

/// What `tacita bench --aggregation` reports.
#[derive(Debug, Serialize)]
pub struct Measurement {
    /// How many took part.
    pub sites: usize,
    /// The length of the model.
    pub parameters: usize,
    /// Timed rounds. One before them, which opens the connections, is not.
    pub rounds: usize,
    /// The median.
    pub seconds_per_round: f64,
    /// Of those that were timed.
    pub slowest_round_seconds: f64,
    /// Payload in a round, for the site that sent most.
    pub upload_bytes_per_site: u64,
    /// Likewise, for the site that received most.
    pub download_bytes_per_site: u64,
    /// Of the last round's mean against one in double precision, relative to its largest value.
    pub max_error: f64,
}

/// Times as many rounds as take a few seconds.
pub fn measure(sites: usize, parameters: usize) -> Result<Measurement, Error> {
    let values = sites.checked_mul(parameters).filter(|values| (1..=MOST_VALUES).contains(values));
    let values = values.filter(|_| (3..=MAX_SITES).contains(&sites)).ok_or(Error::Size)?;
    // Agreeing on keys takes time too, which grows with the square of the roster.
    let rounds = (VALUES_TO_TIME / (values + 10_000 * sites * sites)).clamp(3, 50);
    let parties = Parties::generate((0..sites).map(|site| format!("site{site}")));
    // Sites differ in size and factor, so that only a rightly weighted mean passes.
    let factors = |site| vec![0.85 + 0.3 * site as f32 / sites as f32; 500 + 100 * site];
    let all: Vec<f64> = (0..sites).flat_map(factors).map(f64::from).collect();
    let mean_factor = all.iter().sum::<f64>() / all.len() as f64;
    let averaging = Arc::new(Averaging { parameters, rounds: rounds + 1, mean_factor });
    let schedule = Schedule::federated_by(&parties.job("bench", JOB)?, |_, _| Ok(averaging));
    let input = |factors: Vec<f32>| {
        let labels = vec![0; factors.len()];
        Input::rows(Examples::labelled(Rows::new(1, factors), labels), None)
    };

    let mut ends = Vec::new();
    let watch = |event: Event, _: &Coordinator| {
        if matches!(event, Event::Summed { step, .. } if step.purpose == averaging::UPDATES) {
            ends.push(Instant::now());
        }
    };
    let inputs = (0..sites).map(factors).map(input).collect();
    let (outcome, finished) =
        parties.run(&schedule.map_err(parties::Error::Job)?, inputs, watch)?;
    let max_error = outcome.report.test.expect("the job is done").metrics()[averaging::ERROR];

    let mut seconds: Vec<_> =
        ends.windows(2).map(|ends| (ends[1] - ends[0]).as_secs_f64()).collect();
    seconds.sort_by(f64::total_cmp);
    let most = |bytes: fn(&site::Finished) -> u64| {
        finished.iter().map(bytes).max().unwrap_or(0).div_ceil(rounds as u64 + 1)
    };
    Ok(Measurement {
        sites,
        parameters,
        rounds,
        seconds_per_round: seconds[rounds / 2],
        slowest_round_seconds: seconds[rounds - 1],
        upload_bytes_per_site: most(|site| site.traffic.sent),
        download_bytes_per_site: most(|site| site.traffic.received),
        max_error,
    })
}
