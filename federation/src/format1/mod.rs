//! What can be had from a state folder of format 1, which is only ever read.
//!
//! Its sums were not today's, so no such job resumes. One that has its final model gives that, and
//! any other its model so far. Both give the privacy that they spent.

mod network;
mod stored;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tacita_models::onnx;
use tacita_plan::Model;
use zeroize::Zeroizing;

use crate::job::Kind;
use crate::state::{other_job, parse, read_file, refusal};
use crate::{
    Bulk, Digest, Error, Job, Outcome, Product, Report, Result, Round, TestResult, custom,
};

const ACCOUNT: &str = "account";
const RESULT: &str = "result";
const CHECKPOINTS: [&str; 2] = ["checkpoint-0", "checkpoint-1"];

/// What one party has left of a job.
#[derive(Default)]
pub struct Remains {
    /// Whether the party is a site, rather than the coordinator.
    pub is_site: bool,
    /// A site keeps no product until the last, and a WiSARD has no counts until it is done.
    pub outcome: Outcome,
    /// Whether training was over, so that the product is the job's result.
    pub is_final: bool,
    /// A float network that is not fully trained, as an ONNX file.
    pub network: Option<Vec<u8>>,
    /// The rounds that unfinished arrays or an unfinished network have been trained for.
    pub rounds: u32,
}

/// The content of a file, and where it is.
struct Record {
    path: PathBuf,
    turn: u64,
    content: Zeroizing<Vec<u8>>,
}

/// `None` unless format 1 wrote the folder.
pub fn read(folder: &Path, job: &Job) -> Result<Option<Remains>> {
    let is_site = folder.join(ACCOUNT).is_file();
    let names = if is_site { &[ACCOUNT][..] } else { &CHECKPOINTS };
    if !is_site && !names.iter().any(|name| is_of_format_1(&folder.join(name))) {
        return Ok(None);
    }
    let identity = identity(job);
    let open = |name| Record::open(folder.join(name), identity);
    let records = names.iter().copied().map(open).collect::<Result<Vec<_>>>()?;
    let latest = records.into_iter().flatten().max_by_key(|record| record.turn);
    let latest = latest.ok_or_else(|| damaged(&folder.join(names[0])))?;
    let result = open(RESULT)?;
    let last = result.as_ref().map(Record::take::<stored::LastRequest>).transpose()?;
    let mut remains = Remains { is_site, ..Remains::default() };
    match (is_site, job.model.kind) {
        (true, Kind::Custom) => {
            let (stored::CustomAccount { step, numbers, .. }, _) = latest.take()?;
            let is_tested = last.as_ref().is_some_and(|(last, _)| last.step == step);
            remains.outcome.report.test =
                is_tested.then(|| TestResult::Metrics(custom::evaluated(job).means(&numbers)));
        }
        (true, _) => {
            let (stored::Account { rho_spent, .. }, _) = latest.take()?;
            remains.outcome.report.epsilon_spent = job.epsilon_for(rho_spent);
        }
        (false, Kind::Custom) => remains.read_custom_checkpoint(job, &latest)?,
        (false, _) => remains.read_checkpoint(job, &latest)?,
    }
    if let (Some(result), Some((last, _))) = (&result, last) {
        (remains.outcome.product, remains.is_final) = (result.product(job, &last.bulk)?, true);
    } else if is_site && folder.join(RESULT).exists() {
        return Err(damaged(&folder.join(RESULT)));
    }
    Ok(Some(remains))
}

impl Remains {
    fn read_checkpoint(&mut self, job: &Job, record: &Record) -> Result<()> {
        let (stored::Checkpoint { rho_spent, report, model, .. }, rest) = record.take()?;
        self.outcome.report = Report { epsilon_spent: job.epsilon_for(rho_spent), ..report.into() };
        if let Some(file) = model {
            (self.outcome.product, self.is_final) = (record.product(job, &file)?, true);
        } else if job.model.kind == Kind::Network {
            let (saved, _) = record.take_from::<stored::Network>(rest)?;
            if saved.kept_rounds > 0 {
                let network = network::restore(job, &saved).ok_or_else(|| damaged(&record.path))?;
                (self.network, self.rounds) = (Some(onnx::export(&network)), saved.kept_rounds);
            }
        }
        Ok(())
    }

    fn read_custom_checkpoint(&mut self, job: &Job, record: &Record) -> Result<()> {
        let (stored::CustomCheckpoint { step, report, metrics, .. }, arrays) = record.take()?;
        let rounds = job.training.rounds.unwrap_or(stored::CUSTOM_ROUNDS);
        let test = metrics.get(&rounds).cloned().map(TestResult::Metrics);
        let mut report = Report { test, ..report.into() };
        for round in &mut report.rounds {
            round.metrics = metrics.get(&round.round).cloned().unwrap_or_default();
        }
        self.outcome = Outcome { product: record.product(job, arrays)?, report, joint: None };
        (self.is_final, self.rounds) = (step / 2 >= rounds, step / 2);
        Ok(())
    }
}

impl From<stored::Report> for Report {
    fn from(stored::Report { rows, rounds, confusion, .. }: stored::Report) -> Self {
        let cells = confusion.unwrap_or_default();
        let all: f64 = cells.iter().flatten().map(|&count| count as f64).sum();
        let right = cells.iter().enumerate().filter_map(|(class, row)| row.get(class));
        let accuracy = right.map(|&count| count as f64).sum::<f64>() / all;
        let test = (all > 0.0).then(|| TestResult::Metrics([("accuracy".into(), accuracy)].into()));
        let round = |stored::Round { round, sites, loss, held_out_loss, rolled_back }| {
            let sites = sites as usize;
            Round { round, sites, loss, held_out_loss, rolled_back, ..Round::default() }
        };
        Self { rows, rounds: rounds.into_iter().map(round).collect(), test, ..Self::default() }
    }
}

impl Record {
    /// `None` if the file is missing or damaged.
    fn open(path: PathBuf, job: Digest) -> Result<Option<Self>> {
        let bytes = read_file(&path)?.unwrap_or_default();
        match parse(stored::OPENING, &bytes) {
            Some((header, _)) if header.job != job => Err(other_job(&path)),
            Some((header, content)) => {
                Ok(Some(Self { path, turn: header.turn, content: content.to_vec().into() }))
            }
            None => Ok(None),
        }
    }

    /// The value that the record begins with, and the rest.
    fn take<T: DeserializeOwned>(&self) -> Result<(T, &[u8])> {
        self.take_from(&self.content)
    }

    fn take_from<'a, T: DeserializeOwned>(&self, bytes: &'a [u8]) -> Result<(T, &'a [u8])> {
        postcard::take_from_bytes(bytes).map_err(|_| damaged(&self.path))
    }

    /// From a model's file, or the bytes of a custom job's arrays.
    fn product(&self, job: &Job, bytes: &[u8]) -> Result<Product> {
        let product = match job.model.kind {
            Kind::Custom => {
                job.first.arrays.with_values(Bulk::new(bytes.into())).map(Product::Arrays)
            }
            _ => Model::from_bytes(bytes).ok().map(Product::from),
        };
        product.ok_or_else(|| damaged(&self.path))
    }
}

fn is_of_format_1(path: &Path) -> bool {
    let mut opening = [0; stored::OPENING.len()];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut opening));
    read.is_ok() && opening == stored::OPENING
}

/// Keys that have been added since have defaults, which must not count. Nor must the values that a
/// custom job starts from, which were the coordinator's alone.
fn identity(job: &Job) -> Digest {
    job.settings().digest_of(stored::JOB_DOMAIN, |path| {
        let [section, key, ..] = path else { return true };
        if job.model.kind == Kind::Custom && path == ["model", "start"] {
            return false;
        }
        let keys = stored::KEYS.iter().find(|(name, _)| name == section);
        keys.is_none_or(|(_, keys)| keys.split(' ').any(|known| known == key))
    })
}

fn damaged(path: &Path) -> Error {
    refusal(path, "is damaged")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_gives_the_network_that_format_1_made_of_it() {
        let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/job-state-1");
        let job = Job::load(&kept.join("network-finished/job.toml")).unwrap();
        let path = kept.join("network-finished/hub").join(CHECKPOINTS[0]);
        let record = Record::open(path, identity(&job)).unwrap().unwrap();
        let (stored::Checkpoint { model, .. }, rest) = record.take().unwrap();
        let restored = network::restore(&job, &record.take_from(rest).unwrap().0).unwrap();
        let model = Model::from_bytes(&model.unwrap()).unwrap();
        let [found, expected] = [&onnx::export(&restored), model.onnx().unwrap()]
            .map(|file| onnx::export(&onnx::import_bytes(file).unwrap()));
        assert!(found == expected);
    }
}
