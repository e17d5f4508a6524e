//! From coefficients in a frame to estimates in the columns' own units.

use std::sync::Arc;

use super::design::{Frame, Term};
use super::formula::Formula;
use crate::Job;
use crate::findings::Coefficient;
use crate::job::Kind;
use crate::statistics::distributions::Pivot;
use crate::statistics::matrix::Matrix;

/// A job with its terms.
pub struct Design {
    pub job: Arc<Job>,
    pub terms: Vec<Term>,
}

impl Design {
    pub fn kind(&self) -> Kind {
        self.job.model.kind
    }

    /// How many coefficients there are. Cox's intercept is among them, though no sum moves it.
    pub fn size(&self) -> usize {
        self.terms.len() + 1
    }

    /// The limit on a request that holds a frame and coefficients.
    pub fn request_bytes(&self) -> usize {
        8 * (self.size() + 2).pow(2)
    }

    pub fn formula(&self, frame: &Frame, coefficients: &[f64], fill_ins: Vec<f32>) -> Formula {
        let own = frame.to_own_units().times(coefficients);
        let mut weights = vec![0.0; self.job.schema().width()];
        self.terms.iter().zip(&own[1..]).for_each(|(term, &weight)| weights[term.place] = weight);
        Formula {
            intercept: if self.kind() == Kind::Cox { 0.0 } else { own[0] },
            weights,
            fill_ins,
        }
    }

    /// Wald's intervals and tests.
    pub fn estimates(
        &self,
        frame: &Frame,
        coefficients: &[f64],
        covariance: &Matrix,
        pivot: Pivot,
    ) -> Vec<Coefficient> {
        let (to_own_units, reach) = (frame.to_own_units(), pivot.reach());
        let (own, covariance) = (to_own_units.times(coefficients), to_own_units.around(covariance));
        let names = ["intercept"].into_iter().chain(self.terms.iter().map(|it| it.name.as_str()));
        let coefficient = |(place, term): (usize, &str)| {
            let (estimate, standard_error) = (own[place], covariance[place][place].max(0.0).sqrt());
            Coefficient {
                term: term.into(),
                estimate,
                standard_error,
                low: estimate - reach * standard_error,
                high: estimate + reach * standard_error,
                p: pivot.tails(estimate / standard_error),
            }
        };
        names.enumerate().skip(usize::from(self.kind() == Kind::Cox)).map(coefficient).collect()
    }
}
