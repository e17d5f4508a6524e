//! Newton's method on exact sums, and the ways in which it finds that there is no answer.

use serde::{Deserialize, Serialize};
use tacita_data::escape::{listed, quoted};

use super::design::Term;
use super::likelihood::Likelihood;
use crate::statistics::matrix::{Matrix, add_scaled, dot};

/// A term with less than this share of its variance to itself is collinear. Rounding a table's
/// cells to 32 bits leaves an exact relation far below it.
const COLLINEAR: f64 = 1e-10;
/// A smaller share of a term's information is rounding error.
const VANISHED: f64 = 1e-13;
/// A last step is this short: its squared length, in standard errors.
const CONVERGED: f64 = 1e-8;

#[derive(Default, Serialize, Deserialize)]
pub struct Newton {
    /// Where the likelihood is to be taken next, or the estimates.
    pub coefficients: Vec<f64>,
    /// The ridge on each.
    penalties: Vec<f64>,
    /// What the first sum's information is set against, at least.
    scale: f64,
    first: Option<First>,
    latest: Option<Stride>,
    pub end: Option<End>,
}

/// What the first sum shows, in which all rows weigh the same.
#[derive(Serialize, Deserialize)]
struct First {
    information: Matrix,
    /// Each coefficient that is held at 0, with the earlier ones whose terms determine its term.
    collinear: Vec<(usize, Vec<usize>)>,
}

/// A step from the best coefficients so far.
#[derive(Serialize, Deserialize)]
struct Stride {
    from: Vec<f64>,
    objective: f64,
    step: Vec<f64>,
    /// Its squared length by the information there.
    decrement: f64,
}

#[derive(Serialize, Deserialize)]
pub enum End {
    Converged {
        inverse_information: Matrix,
        log_likelihood: f64,
        pearson: f64,
    },
    /// The likelihood rises for ever along the latest step.
    Separated,
}

impl Newton {
    pub fn new(coefficients: Vec<f64>, penalties: Vec<f64>, scale: f64) -> Self {
        Self { coefficients, penalties, scale, ..Self::default() }
    }

    /// Takes the likelihood at the coefficients, or `None` if it overflowed. If it `is_quadratic`,
    /// one step reaches the top, and a second sum gives the residuals there.
    pub fn absorb(&mut self, likelihood: Option<Likelihood>, is_quadratic: bool) {
        let Some(Likelihood { log, pearson, mut score, information }) = likelihood else {
            return self.retreat();
        };
        let penalties = Matrix::diagonal(&self.penalties);
        let pull = penalties.times(&self.coefficients);
        let objective = log - dot(&pull, &self.coefficients) / 2.0;
        let is_worse = |best: &Stride| objective < best.objective - 1e-10 * (1.0 + objective.abs());
        if !is_quadratic && self.latest.as_ref().is_some_and(is_worse) {
            return self.retreat();
        }
        let information = Matrix::symmetric(score.len(), &information);
        let floor = COLLINEAR * information.largest_on_diagonal().max(self.scale);
        let information = information.plus(1.0, &penalties);
        add_scaled(&mut score, -1.0, &pull);

        let first = self.first.get_or_insert_with(|| First::new(&information, floor));
        let is_held = |place| first.collinear.iter().any(|(held, _)| *held == place);
        let floor =
            |at: usize| if is_held(at) { f64::INFINITY } else { VANISHED * information[at][at] };
        let root = information.root(floor);
        if root.left_out().len() > first.collinear.len() {
            self.end = Some(End::Separated);
            return;
        }
        let inverse_information = root.inverse_of_square();
        let step = inverse_information.times(&score);
        let decrement = dot(&step, &score);
        let from = self.coefficients.clone();
        add_scaled(&mut self.coefficients, 1.0, &step);

        // Under separation, steps keep their length while the information along them fades.
        let is_short = dot(&step, &first.information.times(&step)) < 100.0 * CONVERGED;
        let is_slow = self.latest.as_ref().is_some_and(|it| decrement > it.decrement / 10.0);
        let is_at_top = is_short && decrement < CONVERGED;
        if self.latest.is_some() && (is_quadratic || is_at_top) {
            let log_likelihood = log + decrement / 2.0;
            self.end = Some(End::Converged { inverse_information, log_likelihood, pearson });
        } else if !is_quadratic && is_slow && decrement < CONVERGED / 100.0 {
            self.end = Some(End::Separated);
        }
        self.latest = Some(Stride { from, objective, step, decrement });
    }

    /// Halves the latest step.
    fn retreat(&mut self) {
        let from = self.latest.iter().flat_map(|stride| &stride.from);
        self.coefficients.iter_mut().zip(from).for_each(|(to, from)| *to = to.midpoint(*from));
    }

    /// Why the coefficients are no estimates, if they are not. `constant` describes a term that
    /// says nothing.
    pub fn trouble(&self, terms: &[Term], constant: &str) -> Option<String> {
        let name = |place: &usize| term_name(terms, *place);
        let relation = |(place, others): &(usize, Vec<usize>)| {
            let (own, others) = (quoted(name(place)?), others.iter().filter_map(name));
            Some(match others.clone().count() {
                0 => format!("{own} {constant}"),
                _ => format!("{own} follows from {}", listed(others)),
            })
        };
        let collinear = self.first.iter().flat_map(|first| &first.collinear);
        let relations: Vec<_> = collinear.filter_map(relation).collect();
        if !relations.is_empty() {
            return Some(format!(
                "collinearity: {}. Remove such a column, and any category that has no rows; \
                 model.ridge allows columns that follow from others",
                relations.join("; ")
            ));
        }
        self.divergence(terms)
    }

    /// About the share of a term's variance that the others leave unexplained, once it has converged.
    pub fn own_share(&self, place: usize) -> Option<f64> {
        let Some(End::Converged { inverse_information, .. }) = &self.end else { return None };
        Some(
            (self.first.as_ref()?.information[place][place] * inverse_information[place][place])
                .recip(),
        )
    }

    /// Why the steps have reached no top, if they have not.
    pub fn divergence(&self, terms: &[Term]) -> Option<String> {
        let name = |place: &usize| term_name(terms, *place);
        match (&self.end, self.first.as_ref().zip(self.latest.as_ref())) {
            (Some(End::Converged { .. }), _) => None,
            (_, Some((first, latest))) if self.end.is_some() || first.has_faded(latest) => {
                let running = first.main_parts(&latest.step, 0.03);
                Some(format!(
                    "separation: some rows' outcomes follow perfectly from {}, so there is no \
                     finite estimate. Remove such a column, merge its categories, or set model.ridge",
                    listed(running.iter().filter_map(name))
                ))
            }
            _ => {
                Some("the fit has not converged; raise training.rounds, or set model.ridge".into())
            }
        }
    }
}

/// `None` for the intercept.
fn term_name(terms: &[Term], place: usize) -> Option<&String> {
    Some(&terms[place.checked_sub(1)?].name)
}

impl First {
    fn new(information: &Matrix, floor: f64) -> Self {
        let root = information.root(|_| floor);
        let solve = root.inverse_of_root().transposed();
        let mut first = Self { information: information.clone(), collinear: Vec::new() };
        for place in root.left_out() {
            let varies = information[place][place] > floor;
            let others = varies.then(|| first.main_parts(&solve.times(&root[place]), 1e-3));
            first.collinear.push((place, others.unwrap_or_default()));
        }
        first
    }

    /// Whether little of the first information is left along a step.
    fn has_faded(&self, stride: &Stride) -> bool {
        dot(&stride.step, &self.information.times(&stride.step)) > 1e4 * stride.decrement
    }

    /// The terms with more than this `share` of the largest part in a combination of them.
    fn main_parts(&self, weights: &[f64], share: f64) -> Vec<usize> {
        let part = |at: usize| weights[at].abs() * self.information[at][at].max(0.0).sqrt();
        let least = share * (0..weights.len()).map(part).fold(0.0, f64::max);
        (0..weights.len()).filter(|&at| part(at) > least).collect()
    }
}
