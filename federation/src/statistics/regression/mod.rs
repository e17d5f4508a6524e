//! Logistic, linear, Poisson and Cox regression.

mod design;
mod estimates;
mod exact;
mod formula;
mod likelihood;
mod newton;
mod noisy;

use std::sync::Arc;

use tacita_data::Rows;

use self::estimates::Design;
use self::formula::Formula;
use crate::algorithm::{Algorithm, Leader, Member, Scoring};
use crate::job::Kind;
use crate::sum::from_bytes;
use crate::{Error, Input, Job, Result, Step};

pub(crate) struct Regression(Arc<Design>);

impl Regression {
    pub fn new(job: Arc<Job>) -> Result<Self> {
        Ok(Self(Arc::new(Design { terms: design::terms(&job)?, job })))
    }

    fn is_noisy(&self) -> bool {
        self.0.job.epsilon().is_some()
    }
}

impl Algorithm for Regression {
    fn steps(&self) -> Vec<Step> {
        if self.is_noisy() { noisy::steps(&self.0) } else { exact::steps(&self.0) }
    }

    fn leader(self: Arc<Self>, saved: Option<&[u8]>) -> Result<Box<dyn Leader>> {
        Ok(match self.is_noisy() {
            true => Box::new(noisy::NoisyLeader::new(self.0.clone(), saved)?),
            false => Box::new(exact::ExactLeader::new(self.0.clone(), saved)?),
        })
    }

    fn member(self: Arc<Self>, input: Input, _: Option<&[u8]>) -> Result<Box<dyn Member>> {
        let (design, (examples, _)) = (self.0.clone(), input.into_rows()?);
        Ok(match self.is_noisy() {
            true => Box::new(noisy::NoisyMember::new(design, &examples)?),
            false => Box::new(exact::ExactMember::new(design, examples)?),
        })
    }

    fn scoring(&self) -> Option<&dyn Scoring> {
        Some(self)
    }
}

impl Scoring for Regression {
    /// Nearly all of it is names.
    fn max_bytes(&self) -> usize {
        8 << 20
    }

    fn scores(&self, scorer: &[u8], rows: &Rows) -> Result<Vec<f32>> {
        let formula: Formula = from_bytes(scorer).ok_or(Error::MalformedRequest)?;
        let predictors = rows.iter().map(|row| formula.at(row));
        Ok(match self.0.job.model.kind {
            Kind::Logistic => predictors.flat_map(|it| [0.0 * it as f32, it as f32]).collect(),
            Kind::Poisson => predictors.map(|it| libm::exp(it) as f32).collect(),
            _ => predictors.map(|it| it as f32).collect(),
        })
    }
}
