//! The job file, which every party holds.

mod aim;
mod check;
mod choose;
mod custom;
mod sections;
mod settings;
mod start;
mod statistics;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use aim::Aim;
pub(crate) use check::within;
pub use sections::*;
use serde::{Deserialize, Serialize};
pub use settings::Settings;
pub(crate) use settings::printable;
pub use start::{Label, Start};
pub(crate) use statistics::MAX_TIMES;
use tacita_data::{Column, Schema};
use tacita_plan::integer::Plan;

use crate::arrays::Parameters;
use crate::{Bulk, Digest, Error, Result, privacy};

/// No roster is longer: shares are points of GF(256), one of which is the secret.
pub const MAX_SITES: usize = 255;

/// What `data.may_differ` calls the values of an image or array.
pub(crate) const IMAGE: &str = "image";

const MAX_JOB_BYTES: u64 = 1 << 22;
const MAX_START_BYTES: u64 = tacita_models::onnx::limits::FILE_BYTES as u64;

/// A checked job.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// What reports and ledgers call it.
    pub name: String,
    /// The line in the coordinator's public key file.
    pub coordinator: Option<String>,
    /// Each site's name, with the line in its public key file.
    #[serde(default)]
    pub sites: BTreeMap<String, String>,
    /// What a row holds.
    #[serde(default)]
    pub data: DataSection,
    /// What is to be learnt.
    pub model: ModelSection,
    /// How it is learnt.
    #[serde(default)]
    pub training: TrainingSection,
    /// What the sums may reveal.
    #[serde(default)]
    pub privacy: PrivacySection,
    /// For keys of `[model]` and `[training]`, the values among which the folds choose.
    #[serde(default)]
    pub choose: toml::Table,
    /// What a custom job's trainers are told.
    #[serde(default)]
    pub config: toml::Table,
    /// The content of the ONNX file that `model.start` names.
    #[serde(skip)]
    start: Option<Bulk>,
    /// What a custom job starts from.
    #[serde(skip)]
    pub(crate) first: Start,
    /// The bytes that a query of a plan takes.
    #[serde(skip)]
    pub(crate) cost: Option<fn(&Plan) -> u64>,
}

impl Job {
    /// Reads and checks a job file, with any file to start from beside it.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = read(path, MAX_JOB_BYTES)?;
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        let job = if damaged {
            Err(Error::Job("this is not UTF-8 text; save it as UTF-8".into()))
        } else {
            Self::parse(&text, path.parent().unwrap_or(path))
        };
        job.map_err(|error| Error::Job(format!("{}: {error}", path.display())))
    }

    /// A file to start from is looked for in `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let mut job: Self = toml::from_str(text).map_err(|error| {
            let start = error.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(start).filter(|&byte| byte == b'\n').count();
            let message = tacita_data::escape::terminal(error.message());
            Error::Job(format!("line {line}: {message}"))
        })?;
        for key in job.coordinator.iter_mut().chain(job.sites.values_mut()) {
            *key = key.trim().into();
        }
        match job.model.start.as_ref().map(|name| folder.join(name)) {
            Some(path) if job.model.kind == Kind::Custom => {
                job.first = Start::read(&path, job.model.buffers.as_deref())?;
            }
            Some(path) => job.start = Some(Bulk::new(read(&path, MAX_START_BYTES)?)),
            None => {}
        }
        job.check().map_err(Error::Job)?;
        Ok(job)
    }

    /// Starts a custom job from these arrays, in place of a file's. Every party must give the same.
    pub fn with_arrays(self, arrays: Parameters) -> Self {
        Self { first: Start::unnamed(arrays, self.model.buffers.as_deref()), ..self }
    }

    /// What a custom job starts from. Any other has no arrays.
    pub fn first_arrays(&self) -> &Start {
        &self.first
    }

    /// Has a model's widths chosen for the fewest bytes a query, as `cost` counts them.
    pub fn priced_by(self, cost: fn(&Plan) -> u64) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// The hash of the parsed content and of any model to start from.
    pub fn identity(&self) -> Digest {
        self.settings().digest()
    }

    /// The same in hexadecimal, as reports and logs give it.
    pub fn hash(&self) -> String {
        self.identity().iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Every key with its value: what parties compare when their identities differ.
    pub fn settings(&self) -> Settings {
        Settings::of(self)
    }

    /// What a row looks like.
    pub fn schema(&self) -> Schema {
        let data = &self.data;
        let column = |name: &String| Column {
            categories: data.categories.get(name).cloned().unwrap_or_default(),
            missing_codes: data.missing.get(name).cloned().unwrap_or_default(),
            ..Column::number(name)
        };
        match &data.image {
            Some(shape) => Schema::Array(shape.clone()),
            None => Schema::Table(data.features.iter().map(column).collect()),
        }
    }

    /// The public bounds of each value of a row, where the job has them.
    pub fn bounds(&self) -> Vec<Option<[f32; 2]>> {
        match self.schema() {
            Schema::Table(columns) => {
                let bounds = |column: &Column| match column.categories.len() {
                    0 => vec![self.data.ranges.get(&column.name).copied()],
                    count => vec![Some([0.0, 1.0]); count],
                };
                columns.iter().flat_map(bounds).collect()
            }
            array => {
                let bytes = self.epsilon().map(|_| [0.0, 255.0]);
                vec![self.data.pixel_range.or(bytes); array.width()]
            }
        }
    }

    /// The fewest sites that a training round may cover.
    pub fn threshold(&self) -> usize {
        self.training.min_sites.unwrap_or(self.sites.len())
    }

    /// `None` without differential privacy.
    pub fn epsilon(&self) -> Option<f64> {
        match self.privacy.epsilon {
            Some(Epsilon::Limit(epsilon)) => Some(epsilon),
            Some(Epsilon::Waived(_)) | None => None,
        }
    }

    /// What releases over every row have spent with a total of `rho`, if the job has an epsilon.
    pub(crate) fn epsilon_for(&self, rho: f64) -> Option<f64> {
        self.epsilon().map(|_| privacy::epsilon_for(rho, self.privacy.delta))
    }

    /// Whether its product is a model.
    pub fn makes_model(&self) -> bool {
        !matches!(self.model.kind, Kind::Summary | Kind::Custom)
    }

    /// The starting ONNX file.
    pub fn start(&self) -> Option<&[u8]> {
        self.start.as_ref().map(Bulk::bytes)
    }
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::Job(format!("cannot read {path:?}: {error}")))?;
    if bytes.len() as u64 > limit {
        return Err(Error::Job(format!("{path:?} is larger than {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests;
