//! A site's half.

use std::sync::Arc;

use super::sums::{self, Probe, SHAPE_SHARES, pack_outer, usual_square};
use crate::algorithm::Member;
use crate::statistics::matrix::dot;
use crate::statistics::regression::design::{self, Frame};
use crate::statistics::regression::estimates::Design;
use crate::statistics::regression::likelihood::Response;
use crate::statistics::scaled::Totals;
use crate::{Error, Examples, Outcome, Request, Result, SecretRng, Words};

pub struct NoisyMember {
    design: Arc<Design>,
    /// Each row's terms and then its outcome, within the job's ranges.
    rows: Vec<Vec<f32>>,
    left_out: usize,
}

impl NoisyMember {
    pub fn new(design: Arc<Design>, examples: &Examples) -> Result<Self> {
        let (cases, left_out) = design::cases(&design.job, &design.terms, examples)?;
        let bounds = sums::bounds(&design);
        let confine = |case: design::Case| {
            let values = case.values.into_iter().chain([case.outcome as f32]);
            values.zip(&bounds).map(|(value, &[low, high])| value.clamp(low, high)).collect()
        };
        Ok(Self {
            rows: cases.into_iter().map(confine).collect(),
            left_out: left_out.len(),
            design,
        })
    }

    /// The rows that are left out, and the products of the others' coordinates.
    fn shape(&self, frame: &Frame, totals: &mut Totals) {
        (0..self.left_out).for_each(|_| totals.add(0, 1.0));
        for values in &self.rows {
            let row = frame.coordinates(values);
            let weight = dot(&row, &row).max(usual_square(row.len())).recip();
            totals.add_row(&[vec![0.0], pack_outer(weight, &row)].concat());
        }
    }

    /// The residuals' sizes and squares, the score, and the information.
    fn slope(&self, probe: &Probe, totals: &mut Totals) {
        let (kind, usual) = (self.design.kind(), usual_square(self.design.size()));
        let factors = probe.factors(kind);
        for (&outcome, values) in self.rows.iter().filter_map(|row| row.split_last()) {
            let row = probe.frame.coordinates(values);
            let Response { residual, variance, .. } =
                Response::of(kind, dot(&row, &probe.coefficients), outcome.into());
            let room = usual / dot(&row, &row);
            let weight = room.sqrt().min(room * probe.variance / variance).min(1.0);
            let size = (weight * residual).abs();
            let cut = size.min(room.sqrt() * probe.residual).copysign(residual);
            let size = size.min(probe.residual);
            let mut numbers = vec![size * factors.size, size * size * factors.square];
            numbers.extend(row.iter().map(|it| it * cut * factors.score));
            numbers.extend(pack_outer(weight * variance * factors.information, &row));
            totals.add_row(&numbers);
        }
    }
}

impl Member for NoisyMember {
    fn answer(&mut self, request: &Request, _: &mut SecretRng, _: &mut Outcome) -> Result<Words> {
        let (step, size) = (request.step as usize, self.design.size());
        let mut totals = Totals::new(sums::words(&self.design, step));
        if step < SHAPE_SHARES.len() {
            let frame: Frame = request.parse_detail()?;
            ensure!(frame.fits(size), Error::MalformedRequest);
            self.shape(&frame, &mut totals);
        } else {
            let probe: Probe = request.parse_detail()?;
            let fits = probe.frame.fits(size - 1) && probe.coefficients.len() == size;
            ensure!(fits, Error::MalformedRequest);
            self.slope(&probe, &mut totals);
        }
        Ok(totals.into_term())
    }
}
