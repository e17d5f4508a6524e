//! The sums that come before the trees. They tally each column of numbers, and then the outcome.
//!
//! Without an epsilon, values are counted by power of two, and each further look divides the
//! crowded cells. With one, they are counted on an even grid over the job's range, and once more
//! between the quantiles that this suggests.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::ensemble::{self, Ensemble, Scale};
use super::settings::Settings;
use super::tally::{self, Tally};
use crate::survey::FEW;
use crate::{Bulk, Error, Job, Request, Result, Step, Width, Words};

const LOOKS: usize = 4;
const PRIVATE_LOOKS: usize = 2;
const PRIVATE_CELLS: usize = 16;
/// A normal distribution's inner fourteen sixteenths span this many deviations.
const INNER_DEVIATIONS: f64 = 3.07;
/// With more rows, a gradient would have too few bits.
const MAX_ROWS: f64 = (1 << 26) as f64;

#[derive(Serialize, Deserialize)]
pub(super) struct Survey(Vec<Tally>);

/// What a survey finds.
#[derive(Serialize, Deserialize)]
pub(super) struct Findings {
    /// The bins and the first scores, to which trees are then added.
    pub ensemble: Ensemble,
    pub rows: f64,
    /// The curvature of all rows' losses in one score, before any tree.
    pub weight: f64,
}

pub(super) fn looks(settings: &Settings) -> usize {
    if settings.is_private { PRIVATE_LOOKS } else { LOOKS }
}

/// `share` is the weight in the budget of all looks together.
pub(super) fn step(settings: &Settings, share: f64) -> Step {
    let columns = settings.numeric_places().count() + 1;
    let most_cuts = settings.classes + 512 + 16 * LOOKS * settings.bins;
    let purpose = "the rows in each interval of each column, and of the outcome";
    // A row is in one cell of each column, whatever the cuts.
    Step::new(purpose, Width::U64, columns, 4 * (most_cuts + 1) * columns)
        .exposed(share / looks(settings) as f64, (columns as f64).sqrt())
}

/// `columns` are the surveyed ones, the outcome included.
pub(super) fn term(columns: &[&[f32]], request: &Request) -> Result<Words> {
    let cuts: Vec<Vec<f32>> = request.parse_detail()?;
    ensure!(cuts.len() == columns.len(), Error::MalformedRequest);
    let counts = columns.par_iter().zip(&cuts).flat_map_iter(|(it, cuts)| tally::count(it, cuts));
    Ok(Words::U64(counts.collect()))
}

impl Survey {
    pub fn new(job: &Job, settings: &Settings) -> Self {
        let of_numbers = |range: Option<[f32; 2]>| match range.filter(|_| settings.is_private) {
            Some(range) => Tally::even(range, PRIVATE_CELLS),
            None => Tally::by_magnitude(),
        };
        let outcome = match &job.data.target {
            Some(target) => of_numbers(job.data.ranges.get(target).copied()),
            None => Tally::even([0.0, settings.classes as f32], settings.classes),
        };
        let bounds = job.bounds();
        let features = settings.numeric_places().map(|place| of_numbers(bounds[place]));
        Self(features.chain([outcome]).collect())
    }

    pub fn request(&self, step: usize) -> Request {
        Request::new(step, Bulk::default(), &Vec::from_iter(self.0.iter().map(Tally::cuts)))
    }

    pub fn words(&self) -> usize {
        self.0.iter().map(|tally| tally.cuts().len() + 1).sum()
    }

    /// `noise` is the deviation in each count.
    pub fn absorb(&mut self, sum: &[u64], noise: f64) {
        // Under noise no cell is known to be empty.
        let count = |word: &u64| (word.cast_signed() as f64 - noise / 2.0).max(noise / 16.0);
        let mut counts = sum.iter().map(count);
        for tally in &mut self.0 {
            tally.counts = counts.by_ref().take(tally.cuts().len() + 1).collect();
        }
    }

    /// Prepares another look, if there is anything to see.
    pub fn look_closer(&mut self, settings: &Settings) -> bool {
        let end = self.0.len() - usize::from(settings.classes > 0);
        let numbers = &mut self.0[..end];
        if settings.is_private {
            numbers.iter_mut().for_each(|it| *it = Tally::between(it.quantiles(PRIVATE_CELLS)));
            return true;
        }
        let is_crowded = numbers.iter().any(|tally| tally.is_crowded(settings.bins));
        if is_crowded {
            numbers.iter_mut().for_each(|tally| *tally = tally.closer(settings.bins));
        }
        is_crowded
    }

    pub fn findings(&self, settings: &Settings) -> Result<Findings> {
        let (outcome, features) = self.0.split_last().expect("the outcome is surveyed");
        let rows = outcome.count();
        ensure!(rows > 0.0, Error::ImplausibleSum("the rows"));
        let too_many = || format!("trees take at most {MAX_ROWS} rows over all sites, not {rows}");
        ensure!(rows <= MAX_ROWS || settings.is_private, Error::Data(too_many()));

        let mut cuts = vec![vec![0.5]; settings.width];
        for (place, tally) in settings.numeric_places().zip(features) {
            cuts[place] = match settings.is_private {
                true => Tally::between(tally.quantiles(settings.bins - 1)).cuts().into(),
                false => tally.thresholds(settings.bins - 1),
            };
        }
        let (scale, base, weight) = match settings.classes {
            0 => (scale(outcome, settings.is_private)?, vec![0], 1.0),
            _ => {
                let (base, weight) = log_odds(&outcome.counts);
                (Scale::NONE, base, weight)
            }
        };
        let ensemble = Ensemble { cuts, scale, base, trees: Vec::new() };
        Ok(Findings { ensemble, rows, weight: rows * weight })
    }
}

/// The scores that predict each class's share of the rows, and a row's mean curvature there.
fn log_odds(class_rows: &[f64]) -> (Vec<i32>, f64) {
    let counts = class_rows.iter().map(|rows| rows.max(0.5));
    let all: f64 = counts.clone().sum();
    let shares: Vec<f64> = counts.map(|count| count / all).collect();
    let odds = if let [first, second] = shares[..] { &[second / first] } else { &shares[..] };
    let weight = shares.iter().map(|share| share * (1.0 - share)).sum::<f64>();
    (odds.iter().map(|&it| ensemble::fixed(libm::log(it))).collect(), weight / shares.len() as f64)
}

fn scale(target: &Tally, is_private: bool) -> Result<Scale> {
    if is_private {
        // The outer cells reach to the ends of the range, wherever their values lie.
        let edges: Vec<f64> = target.quantiles(PRIVATE_CELLS).map(f64::from).collect();
        let (span, inner) = ([edges[0], edges[PRIVATE_CELLS]], &edges[1..PRIVATE_CELLS]);
        let deviation = (inner[inner.len() - 1] - inner[0]) / INNER_DEVIATIONS;
        let mean = inner.iter().sum::<f64>() / inner.len() as f64;
        return Ok(Scale::new(span, [mean, deviation.max((span[1] - span[0]) / 16.0)]));
    }
    let too_few = || Error::Data(format!("trees for a number need at least {} rows", 2 * FEW));
    let span = target.span().ok_or_else(too_few)?;
    Ok(Scale::new(span, target.moments(span)))
}
