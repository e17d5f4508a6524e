//! Whether predicted risks come true.

use serde::{Deserialize, Serialize};

use super::estimate::{self, Estimate, Sampled};
use super::ranking::{Bin, Ranking, risk};
use crate::findings::is_few;

/// The curve has at most this many groups, each of at least this many rows and deviations of noise.
const GROUPS: f64 = 10.0;
const GROUP_ROWS: f64 = 20.0;
const GROUP_DEVIATIONS: f64 = 6.0;
/// A risk nearer to 0 or 1 counts as this, so that a certain answer has finite log odds.
const LONGEST_LOGIT: f64 = 16.0;
const NEWTON_STEPS: usize = 50;

/// Rows of about the same predicted risk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// Their mean predicted risk.
    pub predicted: f64,
    /// The share of them with the outcome.
    pub observed: Estimate,
}

fn rows(bin: &Bin) -> f64 {
    (bin.rows[0] + bin.rows[1]).max(0.0)
}

fn mean_of(bins: &[Bin]) -> f64 {
    bins.iter().map(|bin| rows(bin) * risk(bin.logit)).sum::<f64>()
        / bins.iter().map(rows).sum::<f64>()
}

pub(super) fn mean_risk(ranking: &Ranking) -> f64 {
    mean_of(&ranking.bins)
}

pub(super) fn brier(ranking: &Ranking) -> Option<Sampled> {
    let fourth_powers = |bin: &Bin| {
        let errors = [risk(bin.logit), risk(-bin.logit)];
        bin.rows.iter().zip(errors).map(|(rows, it)| rows.max(0.0) * it * it * it * it).sum::<f64>()
    };
    let squares = ranking.bins.iter().map(fourth_powers).sum();
    estimate::mean(ranking.totals().iter().sum(), ranking.squared_errors?, squares)
}

/// Of a logistic regression of the outcome on the predicted log odds (Cox 1958), by Newton's method.
/// `None` if it has no maximum, as when the scores part the classes.
pub(super) fn slope(ranking: &Ranking) -> Option<Sampled> {
    let [controls, cases] = ranking.totals();
    let logit = |bin: &Bin| bin.logit.clamp(-LONGEST_LOGIT, LONGEST_LOGIT);
    let centre =
        ranking.bins.iter().map(|bin| rows(bin) * logit(bin)).sum::<f64>() / (controls + cases);
    let (mut intercept, mut slope) = (libm::log(cases / controls), 0.0);
    for _ in 0..NEWTON_STEPS {
        let (mut score, mut information) = ([0.0; 2], [0.0; 3]);
        for bin in ranking.bins.iter().filter(|bin| rows(bin) > 0.0) {
            let x = logit(bin) - centre;
            let [spared, fitted] = [-1.0, 1.0].map(|sign| risk(sign * (intercept + slope * x)));
            let error = bin.rows[1] * spared - bin.rows[0] * fitted;
            let weight = rows(bin) * fitted * spared;
            score = [score[0] + error, score[1] + error * x];
            information =
                [0, 1, 2].map(|power| information[power] + weight * [1.0, x, x * x][power]);
        }
        let [a, b, c] = information;
        let determinant = Some(a * c - b * b).filter(|&it| it > 1e-9 * a * c && c > 1e-12 * a)?;
        let step =
            [c * score[0] - b * score[1], a * score[1] - b * score[0]].map(|it| it / determinant);
        (intercept, slope) = (intercept + step[0], slope + step[1]);
        if step[0].abs() + step[1].abs() < 1e-8 {
            return Some((slope, a / determinant));
        }
    }
    None
}

/// A point and its interval give a group's rows of each class back, so without noise none has a few.
pub(super) fn curve(ranking: &Ranking, noise: f64) -> Vec<Group> {
    let mut left: f64 = ranking.bins.iter().map(rows).sum();
    let least = (left / GROUPS).floor().max(GROUP_ROWS).max(GROUP_DEVIATIONS * noise);
    let (mut groups, mut first, mut held) = (Vec::new(), 0, 0.0);
    let (mut counts, mut later) = ([0.0; 2], ranking.totals());
    for (place, bin) in ranking.bins.iter().enumerate() {
        counts = [0, 1].map(|class| counts[class] + bin.rows[class]);
        later = [0, 1].map(|class| later[class] - bin.rows[class]);
        (held, left) = (held + rows(bin), left - rows(bin));
        if noise == 0.0 && counts.into_iter().chain(later).any(is_few) {
            continue;
        }
        let is_last = place + 1 == ranking.bins.len();
        if held >= least && left >= least / 2.0 || is_last && held >= GROUP_ROWS / 2.0 {
            let bins = &ranking.bins[first..=place];
            let observed =
                Estimate::share([counts[1], counts[0]], noise * (bins.len() as f64).sqrt());
            groups.extend(observed.map(|observed| Group { predicted: mean_of(bins), observed }));
            (first, held, counts) = (place + 1, 0.0, [0.0; 2]);
        }
    }
    groups
}
