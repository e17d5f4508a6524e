//! Federated averaging, in which a site "trains" by multiplying the model by a constant.

use rand::{RngExt, SeedableRng};
use tacita_client::site::{self, Save};
use tacita_federation::algorithm::SecretRng;
use tacita_federation::fixed::{self, Scale};
use tacita_federation::{Bulk, Error, Request, Result, Step, Width, Words, wide};
use tacita_server::coordinator;

const BOUNDS: &str = "the updates' bounds";
const UPDATES: &str = "the updates";

pub(super) fn steps(parameters: usize, rounds: usize) -> Vec<Step> {
    let request_bytes = parameters * size_of::<f32>() + size_of::<Scale>();
    let bounds = Step::new(BOUNDS, Width::U64, wide::WORDS, request_bytes);
    let updates = Step::new(UPDATES, Width::U32, parameters + fixed::TRAILER, request_bytes);
    // Parties store the last request as the job's result. A bare one keeps that out of the times.
    let end = Step::new("nothing", Width::U64, 0, 0);
    [bounds, updates].into_iter().cycle().take(2 * rounds).chain([end]).collect()
}

fn to_bulk(values: &[f32]) -> Bulk {
    Bulk::new(values.iter().flat_map(|value| value.to_le_bytes()).collect())
}

fn values(bulk: &Bulk) -> impl Iterator<Item = f32> {
    bulk.bytes().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

pub(super) struct Averager {
    step: usize,
    last_step: usize,
    model: Bulk,
    previous: Bulk,
    scale: Option<Scale>,
}

impl Averager {
    pub fn new(parameters: usize, rounds: usize) -> Self {
        let mut random = SecretRng::seed_from_u64(0);
        let model: Vec<f32> = (0..parameters).map(|_| random.random_range(-1.0..1.0)).collect();
        let (model, previous) = (to_bulk(&model), Bulk::default());
        Self { step: 0, last_step: 2 * rounds, model, previous, scale: None }
    }

    pub fn is_between_rounds(&self) -> bool {
        self.step.is_multiple_of(2)
    }

    /// The last round's largest error, relative to the largest value, if its mean is `factor`.
    pub fn error(&self, factor: f64) -> f64 {
        let expected = || values(&self.previous).map(|value| f64::from(value) * factor);
        let errors = expected().zip(values(&self.model)).map(|(it, found)| it - f64::from(found));
        errors.map(f64::abs).fold(0.0, f64::max) / expected().map(f64::abs).fold(0.0, f64::max)
    }
}

impl coordinator::Half for Averager {
    fn request(&self) -> Option<Request> {
        Some(match self.scale {
            _ if self.step > self.last_step => return None,
            _ if self.step == self.last_step => Request::new(self.step, Bulk::default(), &()),
            Some(scale) => Request::new(self.step, self.model.clone(), &scale),
            None => Request::new(self.step, self.model.clone(), &()),
        })
    }

    fn absorb(&mut self, sum: Words, _: usize) -> Result<()> {
        if let Some(scale) = self.scale.take() {
            let mean = scale.decode(sum.as_u32()).ok_or(Error::ImplausibleSum(UPDATES))?;
            self.previous = std::mem::replace(&mut self.model, to_bulk(&mean));
        } else if let [bound] = wide::decode(sum.as_u64())[..] {
            self.scale = Some(Scale::agree(bound).ok_or(Error::ImplausibleSum(BOUNDS))?);
        }
        self.step += 1;
        Ok(())
    }

    fn abandon(&mut self) -> Result<()> {
        Err(Error::MissingSites(UPDATES))
    }

    fn save(&self) -> Vec<u8> {
        [&self.step.to_le_bytes(), self.model.bytes()].concat()
    }
}

pub(super) struct Scaler {
    factor: f32,
    rows: u32,
    update: Vec<f32>,
    secret: SecretRng,
}

impl Scaler {
    /// Sites differ in size and factor, so that only a rightly weighted mean passes.
    pub fn new(site: usize, sites: usize) -> Self {
        let (factor, rows) = (0.85 + 0.3 * site as f32 / sites as f32, 500 + 100 * site as u32);
        Self { factor, rows, update: Vec::new(), secret: rand::make_rng() }
    }

    pub fn mean_factor(all: &[Self]) -> f64 {
        let weighted = all.iter().map(|site| f64::from(site.factor) * f64::from(site.rows));
        weighted.sum::<f64>() / all.iter().map(|site| f64::from(site.rows)).sum::<f64>()
    }
}

impl site::Half for Scaler {
    fn admit(&mut self, request: &Request, save: Save) -> Result<()> {
        // As durable as a real site's account.
        save(&request.digest()).map_err(Error::Save)
    }

    fn answer(&mut self, request: &Request, _: Save) -> Result<Words> {
        if request.bulk.bytes().is_empty() {
            return Ok(Words::U64(Vec::new()));
        }
        if request.step.is_multiple_of(2) {
            let factor = self.factor;
            self.update.clear();
            self.update.extend(values(&request.bulk).map(|value| value * factor));
            let bound = fixed::bound(&self.update, self.rows);
            return Ok(Words::U64(wide::encode([bound], &mut self.secret)));
        }
        let mut term = Vec::new();
        request.parse_detail::<Scale>()?.encode(
            &self.update,
            self.rows,
            &mut self.secret,
            &mut term,
        );
        Ok(Words::U32(term))
    }
}
