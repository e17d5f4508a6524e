//! Histograms of the scores of two classes, each cut where the last showed that it matters.
//!
//! Rows in one bin count as tied, so the area under the ROC curve is off by at most half the share of
//! pairs, one of each class, that lie in one bin. Without an epsilon, such bins are split until that is
//! negligible. With one, every bin adds noise: a first look places a few, and the second fills them.

use serde::{Deserialize, Serialize};

use super::scored::{GUARDS, Scored, UNIT, fractions, units};
use crate::measures::{Bin, Noisy, Ranking, risk};
use crate::{Job, Step, Width};

/// How far from the exact area a histogram's may be, for it to be the last.
const TOLERANCE: f64 = 0.0002;
/// A closer look adds at most this many cuts, and splits no bin into more than this many.
const NEW_CUTS: f64 = 4096.0;
const MOST_PIECES: f64 = 64.0;
pub(super) const MAX_CUTS: usize = 1 << 14;
/// The first look has this many even bins to a unit, out to this score, and then doubles its way out.
const BINS_PER_UNIT: i16 = 16;
const EVEN_REACH: i16 = 16;
const DOUBLINGS: i32 = 16;

/// Under an epsilon: a bin of the first look counts from this many deviations of its noise.
const VISIBLE: f64 = 2.5;
/// The first look's outer bins are taken to be this wide.
const OUTER_WIDTH: f32 = 4.0;
/// A row's squared error weighs this much, and its place in its bin at most as much, beside its count.
const SIDE_WEIGHT: f64 = 0.5;

/// A histogram as it was summed.
#[derive(Serialize, Deserialize)]
pub(super) struct Look {
    cuts: Vec<f32>,
    /// The squared errors; then for each bin the rows of each class and, with noise, their places in it.
    numbers: Vec<f64>,
    noise: f64,
}

fn per_bin(is_private: bool) -> usize {
    2 + usize::from(is_private)
}

pub(super) fn words(job: &Job, cuts: usize) -> usize {
    1 + (cuts + 1) * per_bin(job.epsilon().is_some()) + GUARDS
}

pub(super) fn step(job: &Job, is_test: bool, share: f64, request_bytes: usize) -> Step {
    let purpose = match is_test {
        true => "the test rows of each class by their scores, and their squared errors",
        false => "the held-out rows of each class by their scores, and their squared errors",
    };
    let sensitivity = (1.0 + 2.0 * SIDE_WEIGHT * SIDE_WEIGHT).sqrt() * UNIT;
    Step::new(purpose, Width::U64, words(job, 0), request_bytes).exposed(share, sensitivity)
}

pub(super) fn first_cuts(job: &Job) -> Vec<f32> {
    let upper: Vec<f32> = if job.epsilon().is_some() {
        (1..=8).chain([12, 16]).map(|cut: i16| cut.into()).collect()
    } else {
        let even =
            (1..=EVEN_REACH * BINS_PER_UNIT).map(|it| f32::from(it) / f32::from(BINS_PER_UNIT));
        even.chain((1..=DOUBLINGS).map(|it| (i32::from(EVEN_REACH) << it) as f32)).collect()
    };
    upper.iter().rev().map(|cut| -cut).chain([0.0]).chain(upper.iter().copied()).collect()
}

pub(super) fn are_valid(cuts: &[f32]) -> bool {
    cuts.len() <= MAX_CUTS
        && cuts.is_sorted_by(|a, b| a < b)
        && cuts.iter().all(|it| it.is_finite())
}

/// The risks at the ends of a bin.
fn risks(cuts: &[f32], bin: usize) -> [f64; 2] {
    let at = |cut: Option<&f32>, end| cut.map_or(end, |&cut| risk(cut.into()));
    [at(cuts[..bin].last(), 0.0), at(cuts.get(bin), 1.0)]
}

fn squared_error(score: f32, label: u32) -> f64 {
    let error = risk(score.into()) - f64::from(label);
    error * error
}

pub(super) fn term(job: &Job, parts: &[Scored], cuts: &[f32]) -> Vec<u64> {
    let (is_private, mut words) =
        (job.epsilon().is_some(), vec![0_u64; words(job, cuts.len()) - GUARDS]);
    for (score, label) in parts.iter().flat_map(Scored::labelled) {
        let bin = cuts.partition_point(|&cut| cut <= score);
        words[0] += units(SIDE_WEIGHT * squared_error(score, label));
        let cells = &mut words[1 + bin * per_bin(is_private)..];
        cells[label as usize] += units(1.0);
        if is_private {
            let [low, high] = risks(cuts, bin);
            let place = (risk(score.into()) - low) / (high - low) - 0.5;
            cells[2] = cells[2].wrapping_add(units(place.clamp(-SIDE_WEIGHT, SIDE_WEIGHT)));
        }
    }
    words
}

/// With a bin for each distinct score, as a site has it of its own rows.
pub(super) fn exact(parts: &[Scored], gives_risks: bool) -> Ranking {
    let mut rows: Vec<_> = parts.iter().flat_map(Scored::labelled).collect();
    rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let bin = |tied: &[(f32, u32)]| {
        let cases = tied.iter().map(|&(_, label)| f64::from(label)).sum::<f64>();
        Bin { rows: [tied.len() as f64 - cases, cases], logit: tied[0].0.into() }
    };
    let errors = rows.iter().map(|&(score, label)| squared_error(score, label));
    Ranking {
        bins: rows.chunk_by(|a, b| a.0 == b.0).map(bin).collect(),
        squared_errors: gives_risks.then(|| errors.sum()),
    }
}

impl Look {
    pub fn new(cuts: Vec<f32>, sum: &[u64], noise: f64) -> Self {
        Self { cuts, numbers: fractions(sum), noise: noise / UNIT }
    }

    /// Whether it has the numbers of a bin between each two cuts, as a saved one may not.
    pub fn is_whole(&self) -> bool {
        let bins = self.numbers.len().saturating_sub(1) / per_bin(self.noise > 0.0);
        bins == self.cuts.len() + 1
    }

    pub fn ranking(&self, gives_risks: bool) -> Noisy<Ranking> {
        Noisy::new(&self.numbers, self.noise, |numbers| Ranking {
            bins: self.bins(numbers),
            squared_errors: gives_risks.then_some(numbers[0] / SIDE_WEIGHT),
        })
    }

    fn bins(&self, numbers: &[f64]) -> Vec<Bin> {
        let bin = |(bin, cells): (usize, &[f64])| {
            let logit = match *cells {
                [controls, cases, places] => {
                    let [low, high] = risks(&self.cuts, bin);
                    let place = (places / (controls + cases).max(1.0)).clamp(-0.49, 0.49);
                    let mean = low + (high - low) * (place + 0.5);
                    libm::log(mean / (1.0 - mean))
                }
                _ => self.ends(bin).map(f64::from).iter().sum::<f64>() / 2.0,
            };
            Bin { rows: [cells[0], cells[1]], logit }
        };
        numbers[1..].chunks_exact(per_bin(self.noise > 0.0)).enumerate().map(bin).collect()
    }

    fn ends(&self, bin: usize) -> [f32; 2] {
        match (self.cuts[..bin].last(), self.cuts.get(bin)) {
            (Some(&low), Some(&high)) => [low, high],
            (Some(&low), None) => [low, low + OUTER_WIDTH],
            (None, high) => [high.unwrap_or(&0.0) - OUTER_WIDTH, *high.unwrap_or(&0.0)],
        }
    }

    /// The cuts of the look that should follow this one, if any.
    pub fn closer(&self) -> Option<Vec<f32>> {
        let ranking = Ranking { bins: self.bins(&self.numbers), squared_errors: None };
        let mut cuts =
            if self.noise > 0.0 { self.even_cuts(&ranking) } else { self.finer_cuts(&ranking) }?;
        cuts.dedup();
        are_valid(&cuts).then_some(cuts)
    }

    /// Splits each bin by the root of its tied pairs, which leaves the fewest.
    fn finer_cuts(&self, ranking: &Ranking) -> Option<Vec<f32>> {
        let ties = |bin: &Bin| bin.rows[0] * bin.rows[1];
        let (tied, [controls, cases]) =
            (ranking.bins.iter().map(ties).sum::<f64>(), ranking.totals());
        if tied <= 2.0 * TOLERANCE * controls * cases {
            return None;
        }
        let (roots, mut cuts) =
            (ranking.bins.iter().map(|bin| ties(bin).sqrt()).sum::<f64>(), Vec::new());
        for (place, bin) in ranking.bins.iter().enumerate().filter(|(_, bin)| bin.rows != [0.0; 2])
        {
            let pieces =
                (NEW_CUTS * ties(bin).sqrt() / roots).ceil().clamp(1.0, MOST_PIECES) as u32;
            let [low, high] = self.ends(place).map(f64::from);
            cuts.extend(
                (0..=pieces)
                    .map(|it| (low + (high - low) * f64::from(it) / f64::from(pieces)) as f32),
            );
        }
        Some(cuts)
    }

    /// Gives each bin the same part of the two classes, which weigh alike however rare one is.
    fn even_cuts(&self, ranking: &Ranking) -> Option<Vec<f32>> {
        let visible = |rows: f64| if rows > VISIBLE * self.noise { rows } else { 0.0 };
        let seen = [0, 1]
            .map(|class| ranking.bins.iter().map(|bin| visible(bin.rows[class])).sum::<f64>());
        let mass = |bin: &Bin| match seen {
            // Where nothing stands out, the bins are spread over ordinary risks.
            [0.0, 0.0] => {
                risk(bin.logit / 2.0) * risk(-bin.logit / 2.0) * f64::from(bin.logit.abs() < 4.0)
            }
            _ => (0..2).map(|class| visible(bin.rows[class]) / seen[class].max(self.noise)).sum(),
        };
        let masses: Vec<f64> = ranking.bins.iter().map(mass).collect();
        // Ties take about 1 / (2 bins²) from the area, which must stay well below its noise.
        let fewer = ranking.totals().into_iter().fold(f64::INFINITY, f64::min).max(0.0);
        let bins = libm::pow(16.0 * fewer / self.noise, 0.4).ceil().clamp(4.0, 40.0);
        let each = masses.iter().sum::<f64>() / bins;
        let (mut cuts, mut below) = (Vec::new(), 0.0);
        for (place, mass) in masses.into_iter().enumerate() {
            let [low, high] = self.ends(place).map(f64::from);
            let next = |cuts: &Vec<f32>| {
                Some(cuts.len() as f64 + 1.0).filter(|&it| it < bins).map(|it| it * each)
            };
            while let Some(wanted) = next(&cuts).filter(|&it| it < below + mass) {
                cuts.push((low + (high - low) * (wanted - below) / mass) as f32);
            }
            below += mass;
        }
        Some(cuts)
    }
}
