//! Training on one machine that keeps its counts, so that later rows can be added to them.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use rand::SeedableRng;
use serde::{Deserialize, Serialize};
use tacita_data::{Column, Schema};
use tacita_plan::Model;
use tacita_plan::wisard::Comparison;

use super::leader::WisardLeader;
use super::member::WisardMember;
use super::settings::Settings;
use super::{Layout, Phase, Training, format1};
use crate::algorithm::{Algorithm, Leader, Member, Sum};
use crate::job::Kind;
use crate::sum::{digest, from_bytes, to_bytes};
use crate::{Digest, Error, Examples, Job, Outcome, Result, SecretRng, Step, Words};

const MAGIC: &[u8] = b"TACITA COUNTS 2\n";
/// Above what the longest sum takes.
const MAX_FILE_BYTES: u64 = 1 << 31;

/// A WiSARD before bleaching. It says more about the rows than the model does.
#[derive(Serialize, Deserialize)]
pub struct Counts {
    /// Covers the keys of the job that give the counts their meaning.
    meaning: Digest,
    layout: Layout,
    class_rows: Vec<u64>,
    cells: Vec<u32>,
}

fn meaning(job: &Job, settings: &Settings) -> Digest {
    let Settings { schema, design, levels, thresholds, .. } = settings;
    let is_rank = design.comparison == Comparison::Rank;
    let sizes = (design.rams, design.tuple, design.address_bits, design.hashes, design.window);
    // Spelt out, so that stored counts keep their meaning when these types change.
    let column = |it: &Column| (it.name.clone(), it.categories.clone(), it.missing_codes.clone());
    let row = match schema {
        Schema::Table(columns) => to_bytes(&(0_u8, columns.iter().map(column).collect::<Vec<_>>())),
        Schema::Inputs(inputs) => to_bytes(&(2_u8, inputs)),
        Schema::Array(shape) | Schema::Image { shape, .. } => to_bytes(&(1_u8, shape)),
    };
    let rest = to_bytes(&(&job.data.classes, is_rank, sizes, design.seed, levels, thresholds));
    digest(&[&[row, rest].concat()])
}

impl Counts {
    /// Trains on `examples` and whatever rows the `earlier` counts hold, under their encoding.
    pub fn train(job: &Job, examples: &Examples, earlier: Option<Self>) -> Result<(Model, Self)> {
        if job.model.kind != Kind::Wisard || job.epsilon().is_some() {
            return Err(Error::Job("counts are kept only for a WiSARD without an epsilon".into()));
        }
        let why = "kept counts cannot be cross-validated, since their rows are gone";
        ensure!(job.training.folds.is_none(), Error::Job(why.into()));
        examples.check(job)?;
        let training = Arc::new(Training::new(job.clone().into())?);
        training.steps().iter().try_for_each(Step::check_size)?;
        let mut leader = WisardLeader::new(training.clone(), None)?;
        let mut member = WisardMember::new(training.clone(), examples)?;
        let settings = &training.settings;
        let (mut class_rows, mut cells) = (None, None);
        if let Some(earlier) = earlier {
            earlier.check(job, settings)?;
            leader.state.layout = Some(earlier.layout);
            (class_rows, cells) =
                (Some(Words::U64(earlier.class_rows)), Some(Words::U32(earlier.cells)));
        }
        // On one machine, nothing needs hiding.
        let (mut secret, mut unused) = (SecretRng::seed_from_u64(0), Outcome::default());
        for (step, phase) in settings.phases.iter().enumerate() {
            let Some(request) = leader.ask(step)? else { continue };
            let mut sum = member.answer(&request, &mut secret, &mut unused)?;
            let kept = match phase {
                Phase::ClassRows => &mut class_rows,
                Phase::Cells => &mut cells,
                _ => &mut None,
            };
            kept.iter().for_each(|earlier| sum.add(earlier));
            let sum = Sum { step, words: kept.insert(sum), sites: 1, noise: 0.0 };
            leader.absorb(sum, &mut unused.report)?;
        }
        let model = leader.model()?;
        let (Some(layout), Some(Words::U64(class_rows)), Some(Words::U32(cells))) =
            (leader.state.layout, class_rows, cells)
        else {
            unreachable!("a model has been through every phase")
        };
        Ok((model, Self { meaning: meaning(job, settings), layout, class_rows, cells }))
    }

    fn check(&self, job: &Job, settings: &Settings) -> Result<()> {
        let classes = settings.design.classes;
        let fits = self.meaning == meaning(job, settings)
            && self.layout.fits(settings)
            && (self.class_rows.len(), self.cells.len()) == (classes, settings.cells() * classes);
        let why =
            "the counts were made by a job with other features, classes, encoding, sizes or seed";
        ensure!(fits, Error::Data(why.into()));
        Ok(())
    }

    /// How many rows have been counted.
    pub fn rows(&self) -> u64 {
        self.class_rows.iter().fold(0, |all, &rows| all.saturating_add(rows))
    }

    /// The content of their file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let body = to_bytes(self);
        [MAGIC, &body, &digest(&[&body])].concat()
    }

    /// `None` if there is no such file yet.
    pub fn load(path: &Path) -> Result<Option<Self>> {
        match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Ok(file) if !file.is_file() || file.len() > MAX_FILE_BYTES => {
                Err(Error::Data("counts are a regular file of at most 2 GiB".into()))
            }
            _ => Self::from_bytes(&fs::read(path).map_err(|why| Error::Data(why.to_string()))?)
                .map(Some),
        }
    }

    /// Reads a file of this format, or of format 1.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let rest = bytes.strip_prefix(MAGIC).or_else(|| bytes.strip_prefix(format1::MAGIC));
        let rest = rest.ok_or_else(|| Error::Data("this is not a file of WiSARD counts".into()))?;
        let intact = rest.split_last_chunk().filter(|(body, sum)| digest(&[body]) == **sum);
        let counts = intact.and_then(|(body, _)| match bytes.starts_with(MAGIC) {
            true => from_bytes(body),
            false => from_bytes::<format1::Counts>(body).map(Self::from),
        });
        counts.ok_or_else(|| Error::Data("the file of counts is damaged".into()))
    }
}

impl From<format1::Counts> for Counts {
    fn from(stored: format1::Counts) -> Self {
        let format1::Counts { meaning, levels, fill_ins, wisard, class_rows, cells } = stored;
        let levels = levels.into_iter().map(Into::into).collect();
        let layout = Layout { levels, fill_ins, wisard: wisard.into() };
        Self { meaning, layout, class_rows, cells }
    }
}
