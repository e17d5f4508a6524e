//! Federated averaging, in which a site "trains" by multiplying the model by a constant.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use tacita_federation::algorithm::{Algorithm, Leader, Member, Sum};
use tacita_federation::fixed::{self, Scale};
use tacita_federation::{
    Bulk, Error, Input, Outcome, Product, Report, Request, Result, SecretRng, Step, TestResult,
    Width, Words, wide,
};

const BOUNDS: &str = "the updates' bounds";
pub(super) const UPDATES: &str = "the updates";
/// The last round's largest error, relative to the largest value.
pub(super) const ERROR: &str = "error";

/// A site's rows all hold its constant.
pub(super) struct Averaging {
    pub parameters: usize,
    pub rounds: usize,
    /// The mean of the constants over all rows.
    pub mean_factor: f64,
}

struct Averager {
    averaging: Arc<Averaging>,
    model: Bulk,
    previous: Bulk,
    scale: Option<Scale>,
}

struct Scaler {
    factor: f32,
    rows: u32,
    update: Vec<f32>,
}

fn to_bulk(values: &[f32]) -> Bulk {
    Bulk::new(values.iter().flat_map(|value| value.to_le_bytes()).collect())
}

fn values(bulk: &Bulk) -> impl Iterator<Item = f32> {
    bulk.bytes().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

impl Algorithm for Averaging {
    fn steps(&self) -> Vec<Step> {
        let bytes = self.parameters * size_of::<f32>() + size_of::<Scale>();
        let bounds = Step::new(BOUNDS, Width::U64, wide::WORDS, bytes);
        let updates = Step::new(UPDATES, Width::U32, self.parameters + fixed::TRAILER, bytes);
        // Parties store the last request as the job's result. A bare one keeps that out of the times.
        let end = Step::new("nothing", Width::U64, 0, 0);
        [bounds, updates].into_iter().cycle().take(2 * self.rounds).chain([end]).collect()
    }

    fn leader(self: Arc<Self>, saved: Option<&[u8]>) -> Result<Box<dyn Leader>> {
        assert!(saved.is_none(), "a benchmark is never resumed");
        let mut random = SecretRng::seed_from_u64(0);
        let model: Vec<f32> =
            (0..self.parameters).map(|_| random.random_range(-1.0..1.0)).collect();
        let (model, previous) = (to_bulk(&model), Bulk::default());
        Ok(Box::new(Averager { averaging: self, model, previous, scale: None }))
    }

    fn member(self: Arc<Self>, input: Input, _: Option<&[u8]>) -> Result<Box<dyn Member>> {
        let rows = input.into_rows()?.0.rows;
        Ok(Box::new(Scaler { factor: rows.values()[0], rows: rows.len() as u32, update: vec![] }))
    }
}

impl Leader for Averager {
    fn ask(&mut self, step: usize) -> Result<Option<Request>> {
        Ok(Some(match self.scale {
            _ if step == 2 * self.averaging.rounds => Request::empty(step),
            Some(scale) => Request::new(step, self.model.clone(), &scale),
            None => Request::new(step, self.model.clone(), &()),
        }))
    }

    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        if let Some(scale) = self.scale.take() {
            let mean = scale.decode(sum.words.as_u32()).ok_or(Error::ImplausibleSum(UPDATES))?;
            self.previous = std::mem::replace(&mut self.model, to_bulk(&mean));
        } else if let [bound] = wide::decode(sum.words.as_u64())[..] {
            self.scale = Some(Scale::agree(bound).ok_or(Error::ImplausibleSum(BOUNDS))?);
        } else {
            let factor = self.averaging.mean_factor;
            let expected = || values(&self.previous).map(|value| f64::from(value) * factor);
            let errors =
                expected().zip(values(&self.model)).map(|(it, found)| it - f64::from(found));
            let largest = expected().map(f64::abs).fold(0.0, f64::max);
            let error = errors.map(f64::abs).fold(0.0, f64::max) / largest;
            report.test = Some(TestResult::Metrics([(ERROR.into(), error)].into()));
        }
        Ok(())
    }

    fn product(&self) -> Result<Product> {
        Ok(Product::Nothing)
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(self.model.bytes());
    }
}

impl Member for Scaler {
    fn answer(
        &mut self,
        asked: &Request,
        secret: &mut SecretRng,
        _: &mut Outcome,
    ) -> Result<Words> {
        if asked.bulk.bytes().is_empty() {
            return Ok(Words::U64(Vec::new()));
        }
        if asked.step.is_multiple_of(2) {
            self.update.clear();
            self.update.extend(values(&asked.bulk).map(|value| value * self.factor));
            return Ok(Words::U64(wide::encode([fixed::bound(&self.update, self.rows)], secret)));
        }
        let mut term = Vec::new();
        asked.parse_detail::<Scale>()?.encode(&self.update, self.rows, secret, &mut term);
        Ok(Words::U32(term))
    }
}
