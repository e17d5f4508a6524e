//! The coordinator's half.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tacita_plan::card::Range;

use super::climb::Climb;
use super::shape::Shape;
use super::sums::{self, CLIMB_SHARES, SHAPE_SHARES};
use crate::algorithm::{Leader, Sum};
use crate::findings::{Fit, shown_despite};
use crate::outliers::RANGE_MARGIN;
use crate::statistics::distributions::Pivot;
use crate::statistics::regression::estimates::Design;
use crate::statistics::regression::formula::Formula;
use crate::statistics::scaled;
use crate::sum::{restore, to_bytes};
use crate::{Bulk, Error, Product, Report, Request, Result};

pub struct NoisyLeader {
    design: Arc<Design>,
    state: State,
}

#[derive(Serialize, Deserialize)]
struct State {
    shape: Shape,
    left_out: Option<u64>,
    /// Once the shape is known.
    climb: Option<Climb>,
}

impl NoisyLeader {
    pub fn new(design: Arc<Design>, saved: Option<&[u8]>) -> Result<Self> {
        let fresh =
            State { shape: Shape::new(&sums::bounds(&design)), left_out: None, climb: None };
        let size = fresh.shape.means.len();
        let state = saved.map_or(Ok(fresh), restore)?;
        ensure!(state.shape.fits(size), Error::damaged());
        Ok(Self { design, state })
    }

    fn formula(&self) -> Result<Formula> {
        let probe = &self.state.climb.as_ref().ok_or_else(Error::damaged)?.probe;
        Ok(self.design.formula(&probe.frame, &probe.coefficients, Vec::new()))
    }
}

impl Leader for NoisyLeader {
    fn ask(&mut self, step: usize) -> Result<Option<Request>> {
        Ok(Some(match &self.state.climb {
            None => Request::new(step, Bulk::default(), &self.state.shape.frame()),
            Some(climb) => Request::new(step, Bulk::default(), &climb.probe),
        }))
    }

    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        let (design, state, (numbers, noise)) = (&*self.design, &mut self.state, scaled::read(sum));
        let Some(climb) = &mut state.climb else {
            state.left_out = shown_despite(noise, numbers[0]);
            state.shape.absorb(&numbers[1..], noise);
            if sum.step + 1 == SHAPE_SHARES.len() {
                let bounds = sums::bounds(design)[design.terms.len()];
                let ridge = design.job.model.ridge.unwrap_or(0.0);
                state.climb = Some(Climb::new(design.kind(), &state.shape, bounds, ridge));
            }
            return Ok(());
        };
        climb.absorb(&numbers, noise);
        if sum.step + 1 == SHAPE_SHARES.len() + CLIMB_SHARES.len() {
            let (frame, estimates) = (&climb.probe.frame, &climb.probe.coefficients);
            report.statistics.fit = Some(Fit {
                coefficients: design.estimates(
                    frame,
                    estimates,
                    &climb.covariance(),
                    Pivot::Normal,
                ),
                hidden: Vec::new(),
                rows: None,
                left_out: state.left_out,
                events: None,
                dispersion: climb.residual_variance(),
                is_swamped: climb.is_swamped(),
            });
        }
        Ok(())
    }

    fn product(&self) -> Result<Product> {
        let job = &self.design.job;
        let range = |[low, high]: [f32; 2]| Range::around(low.into(), high.into(), RANGE_MARGIN);
        let ranges = job.bounds().into_iter().flatten().map(range).collect();
        let deviation = self.state.shape.variance(self.design.terms.len()).sqrt();
        self.formula()?.model(job, ranges, deviation).map(Product::from)
    }

    fn scorer(&self) -> Result<Vec<u8>> {
        self.formula().map(|formula| to_bytes(&formula))
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend(to_bytes(&self.state));
    }
}
