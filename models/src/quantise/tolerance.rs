//! How much error each row may have, and how much a model has.

use super::candidate::Candidate;
use super::heads::{Goal, Kind};
use super::sample::{self, Role, Row, Sample};
use super::staged::Staged;

/// A stray may have this many times a typical row's squared error, relative to its scores.
const STRAY_ERROR: f64 = 16.0;
/// But a label with a probability of 0.9 stays this many deviations of the error from changing.
const CONFIDENT_LEAD: f64 = 2.2;
const STRAY_DEVIATIONS: f64 = 6.0;
/// Scores that vary by less than this share of their size are constant, and judged by their size.
const NO_VARIATION: f64 = 1e-5;
/// Refusing this share of the real rows is as bad as missing the tolerance. The codes cover them
/// all, so only rounding can put one out of range.
const REFUSED: f64 = 0.01;

/// One head's error on the held-out rows. Both numbers are root mean squares, relative to how much
/// the scores vary between rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fit {
    /// The distance between the model's scores and the network's.
    pub error: f64,
    /// The most that default widths allow.
    pub tolerance: f64,
    /// How many held-out rows got an answer.
    pub rows: usize,
}

impl Fit {
    /// Whether the head is close enough to the network to be kept by default.
    pub fn is_within_tolerance(&self) -> bool {
        self.error <= self.tolerance
    }
}

impl std::fmt::Display for Fit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.rows == 0 {
            return write!(formatter, "so much that every held-out row is out of range");
        }
        let (error, tolerance, rows) = (100.0 * self.error, 100.0 * self.tolerance, self.rows);
        let (places, why) =
            if tolerance < 0.15 { (4, ", to keep small values right") } else { (1, "") };
        write!(
            formatter,
            "{error:.3}% on {rows} held-out rows (tolerance {tolerance:.places$}%{why})"
        )
    }
}

impl Goal {
    /// The squared distance between two rows' scores, in what affects the answer.
    pub fn distance(&self, scores: &[f32], others: &[f32]) -> f64 {
        let mut gaps: Vec<f32> = scores.iter().zip(others).map(|(a, b)| a - b).collect();
        self.centre(&mut gaps);
        gaps.iter().map(|&gap| f64::from(gap).powi(2)).sum()
    }
}

pub struct Yardstick<'a> {
    rows: &'a [Row],
    scores: &'a [Vec<Vec<f32>>],
    /// For each head.
    variances: Vec<f64>,
    /// For each head and row, what a unit of squared error costs. A model that is just good enough
    /// has errors that cost 1 over the tuning rows and the strays.
    pub prices: Vec<Vec<f64>>,
}

impl<'a> Yardstick<'a> {
    /// `scores` and `means` are the survey's.
    pub fn new(
        graph: &Staged,
        goals: &[Goal],
        scores: &'a [Vec<Vec<f32>>],
        means: &[Vec<f32>],
        sample: &'a Sample,
    ) -> Self {
        let rows = sample.tried();
        let count = |role| sample::count(rows, role) as f64;
        let (tuning, held_out) = (count(Role::Tuning), count(Role::HeldOut));
        let strays = rows.len() as f64 - tuning - held_out;
        let of_head = |(head, goal): (usize, &Goal)| {
            let all = sample.rows.iter().zip(scores).map(|(row, it)| (row.role, &it[head][..]));
            let real = all.clone().filter(|it| !it.0.is_stray()).map(|it| it.1);
            let means = &means[graph.heads[head]];
            let size = goal.distance(means, &vec![0.0; means.len()]);
            let variance = real.clone().map(|scores| goal.distance(scores, means)).sum::<f64>();
            let variance = variance / real.clone().count() as f64;
            let is_constant = variance <= NO_VARIATION.powi(2) * size;
            let variance = if is_constant { size.max(1e-24) } else { variance };
            let typical = goal.allowance(variance, real);
            let price = |(role, scores): (Role, &[f32])| match role {
                Role::Tuning => 1.0 / (typical * tuning),
                Role::HeldOut => 1.0 / (typical * held_out),
                _ if !scores.iter().all(|score| score.is_finite()) => 0.0,
                _ => {
                    let oddness = (goal.distance(scores, means) / variance).max(1.0);
                    let allowed =
                        (STRAY_ERROR * typical * oddness).min(label_keeping(goal, scores));
                    1.0 / (allowed.max(typical) * strays)
                }
            };
            (variance, all.take(rows.len()).map(price).collect())
        };
        let (variances, prices) = goals.iter().enumerate().map(of_head).unzip();
        Self { rows, scores, variances, prices }
    }

    /// The squared error of each row that got an answer.
    fn errors(&self, goal: &Goal, head: usize, model: &Candidate) -> Vec<(usize, f64)> {
        let answered = (0..self.rows.len()).filter(|&row| !model.out_of_range[row]);
        let error = |row: usize| goal.distance(&model.scores[head][row], &self.scores[row][head]);
        answered.filter(|&row| self.prices[head][row] > 0.0).map(|row| (row, error(row))).collect()
    }

    /// What a model's errors cost. With few rows the tuning flatters itself, so the held-out rows
    /// count in their place if they fare worse.
    pub fn measure(&self, goals: &[Goal], model: &Candidate) -> f64 {
        // A model that answers no row has no errors to count.
        if !model.out_of_range.contains(&false) {
            return f64::MAX;
        }
        let mut costs = [0.0; 4];
        for (head, goal) in goals.iter().enumerate() {
            for (row, error) in self.errors(goal, head, model) {
                costs[self.rows[row].role as usize] += self.prices[head][row] * error;
            }
        }
        let [tuning, held_out, near, far] = costs;
        let real = self.rows.iter().zip(&model.out_of_range).filter(|it| !it.0.role.is_stray());
        let refused = real.clone().filter(|it| *it.1).count() as f64 / real.count() as f64;
        tuning.max(held_out) + near + far + refused / REFUSED
    }

    /// For each head.
    pub fn fits(&self, goals: &[Goal], model: &Candidate) -> Vec<Fit> {
        let fit = |(head, goal): (usize, &Goal)| {
            let mut errors = self.errors(goal, head, model);
            errors.retain(|&(row, _)| self.rows[row].role == Role::HeldOut);
            let (total, variance) =
                (errors.iter().map(|it| it.1).sum::<f64>(), self.variances[head]);
            let mean = if errors.is_empty() { f64::INFINITY } else { total / errors.len() as f64 };
            Fit {
                error: (mean / variance).sqrt(),
                tolerance: (goal.allowance(variance, std::iter::empty()) / variance).sqrt(),
                rows: errors.len(),
            }
        };
        goals.iter().enumerate().map(fit).collect()
    }
}

/// The squared error that leaves a row its label, unless that is a close call.
fn label_keeping(goal: &Goal, scores: &[f32]) -> f64 {
    let others = if goal.kind == Kind::Sign { CONFIDENT_LEAD as f32 } else { 0.0 };
    let mut confident = vec![others; scores.len()];
    confident
        .iter_mut()
        .step_by(scores.len() / goal.sets())
        .for_each(|it| *it = CONFIDENT_LEAD as f32);
    match (goal.lead(scores), goal.lead(&confident)) {
        (Some(own), Some(least)) => (own.max(least) / STRAY_DEVIATIONS).powi(2),
        _ => f64::INFINITY,
    }
}
