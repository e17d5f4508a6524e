//! A site's half.

use std::sync::Arc;

use tacita_data::Rows;

use super::{Moments, Task, survey};
use crate::algorithm::Member;
use crate::statistics::regression::design::{self, Case, Frame};
use crate::statistics::regression::estimates::Design;
use crate::statistics::regression::likelihood::Likelihood;
use crate::{Error, Examples, Outcome, Request, Result, SecretRng, Words, wide};

pub struct ExactMember {
    design: Arc<Design>,
    rows: Rows,
    cases: Vec<Case>,
    left_out: Vec<Case>,
}

impl ExactMember {
    pub fn new(design: Arc<Design>, examples: Examples) -> Result<Self> {
        let (cases, left_out) = design::cases(&design.job, &design.terms, &examples)?;
        Ok(Self { design, rows: examples.rows, cases, left_out })
    }

    fn census(&self) -> impl Iterator<Item = f64> {
        let outcomes = |cases: &Vec<Case>| Moments::of(cases.iter().map(|case| case.outcome));
        let term =
            |term: usize| Moments::of(self.cases.iter().map(|case| case.values[term].into()));
        let terms = (0..self.design.terms.len()).map(term);
        [&self.cases, &self.left_out].map(outcomes).into_iter().chain(terms).flat_map(|it| it.0)
    }
}

impl Member for ExactMember {
    fn answer(
        &mut self,
        request: &Request,
        secret: &mut SecretRng,
        _: &mut Outcome,
    ) -> Result<Words> {
        let design = &*self.design;
        Ok(Words::U64(match Task::of(request.step as usize) {
            Task::Census => wide::encode(self.census(), secret),
            Task::Survey(look) => return survey(design).term(look, &self.rows, request),
            Task::Newton => {
                let (frame, coefficients): (Frame, Vec<f64>) = request.parse_detail()?;
                let fits = frame.fits(design.terms.len()) && coefficients.len() == design.size();
                ensure!(fits, Error::MalformedRequest);
                let likelihood = Likelihood::of(design.kind(), &self.cases, &frame, &coefficients);
                wide::encode(likelihood.into_numbers(), secret)
            }
        }))
    }
}
