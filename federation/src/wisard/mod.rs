//! Training a WiSARD by sums.
//!
//! Every term is a count that each row adds to by itself, and every choice is made from sums. So
//! the model is the same however the rows are ordered, or split among sites or runs.

mod counts;
mod format1;
mod leader;
mod settings;
mod survey;
#[cfg(test)]
mod tests;

use std::borrow::Borrow;

use serde::{Deserialize, Serialize};
use tacita_data::Schema;
use tacita_models::wisard::{Encoder, Levels, Wisard};

pub use self::counts::Counts;
use self::leader::Trainer;
use self::settings::Settings;
use self::survey::{Grid, MAGNITUDES};
use crate::algorithm::{Algorithm, Leader, Member, SecretRng};
use crate::{Error, Examples, Exposure, Job, Request, Result, Schedule, Step, Width, Words};

pub(crate) struct Training;

/// The sums, of which a job takes those that it needs, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    ClassRows,
    Magnitudes,
    Histogram,
    /// A second histogram, where the first showed the values to lie close together.
    CloserHistogram,
    Cells,
}

/// All that decides which cells a row addresses.
#[derive(Clone, Serialize, Deserialize)]
struct Layout {
    levels: Vec<Levels>,
    fill_ins: Vec<Option<f32>>,
    wisard: Wisard,
}

impl Layout {
    fn encoder<'a>(&'a self, schema: &'a Schema) -> Encoder<'a> {
        Encoder { schema, levels: &self.levels, fill_ins: &self.fill_ins }
    }

    /// Whether it is valid and of the job's size, which is all that a site's privacy rests on.
    fn fits(&self, settings: &Settings) -> bool {
        let (encoder, wisard, design) =
            (self.encoder(&settings.schema), &self.wisard, settings.design);
        encoder.validate().is_ok()
            && wisard.validate(encoder.shape()).is_ok()
            && (wisard.rams(), wisard.tuple_bits(), wisard.hashes.len())
                == (design.rams, design.tuple_bits(), design.hashes)
            && (wisard.comparison, wisard.address_bits, wisard.classes)
                == (design.comparison, design.address_bits, design.classes)
    }
}

impl Phase {
    fn step(self, settings: &Settings) -> Step {
        let (survey, design) = (&settings.survey, &settings.design);
        let histogram = |purpose, bins| {
            let step = Step::new(purpose, Width::U64, survey.groups * bins, 32 * survey.groups);
            (step, 0.15, survey.sensitivity())
        };
        let (step, share, sensitivity) = match self {
            Self::ClassRows => {
                (Step::new("the rows of each class", Width::U64, design.classes, 0), 0.02, 1.0)
            }
            Self::Magnitudes => histogram("each feature's values by power of two", MAGNITUDES),
            Self::Histogram | Self::CloserHistogram => {
                histogram("each feature's histogram", survey.bins)
            }
            Self::Cells => {
                let purpose = "the rows of each class that address each cell of each RAM";
                let words = settings.cells() * design.classes;
                let step = Step::new(purpose, Width::U32, words, settings.layout_bytes());
                (step, 0.83, ((design.rams * design.hashes) as f64).sqrt())
            }
        };
        Step { exposure: Some(Exposure { share, sensitivity }), ..step }
    }
}

impl Algorithm for Training {
    fn steps(&self, job: &Job) -> Result<Vec<Step>> {
        let settings = Settings::of(job)?;
        Ok(settings.phases.iter().map(|phase| phase.step(&settings)).collect())
    }

    fn max_model_bytes(&self, job: &Job) -> Result<usize> {
        Ok(Settings::of(job)?.model_bytes())
    }

    fn leader(&self, schedule: &Schedule, saved: Option<&[u8]>) -> Result<Box<dyn Leader>> {
        Ok(Box::new(Trainer::new(schedule, saved)?))
    }

    fn member(&self, schedule: &Schedule, examples: Examples) -> Result<Box<dyn Member>> {
        Ok(Box::new(Counter::new(schedule.job(), examples)?))
    }
}

/// A site's half.
struct Counter<E> {
    settings: Settings,
    examples: E,
}

impl<E: Borrow<Examples>> Counter<E> {
    fn new(job: &Job, examples: E) -> Result<Self> {
        let settings = Settings::of(job)?;
        let has_gap = |row: &[f32]| row.iter().fold(false, |any, value| any | value.is_nan());
        if !settings.survey.has_fill_ins()
            && let Some(row) = examples.borrow().rows.iter().position(has_gap)
        {
            return Err(Error::Data(format!("row {}: an image cannot have gaps (NaN)", row + 1)));
        }
        Ok(Self { settings, examples })
    }

    fn term(&self, request: &Request) -> Result<Words> {
        let (settings, Examples { rows, labels }) = (&self.settings, self.examples.borrow());
        let phase = settings.phases.get(request.step as usize);
        Ok(match phase.ok_or(Error::UnknownStep(request.step))? {
            Phase::ClassRows => {
                let mut class_rows = vec![0; settings.design.classes];
                labels.iter().for_each(|&label| class_rows[label as usize] += 1);
                Words::U64(class_rows)
            }
            Phase::Magnitudes => Words::U64(settings.survey.magnitudes(rows)),
            Phase::Histogram | Phase::CloserHistogram => {
                let grids: Vec<Grid> = request.parse_detail()?;
                if grids.len() != settings.survey.groups {
                    return Err(Error::MalformedRequest);
                }
                Words::U64(settings.survey.histograms(rows, &grids))
            }
            Phase::Cells => {
                let layout: Layout = request.parse_detail()?;
                if !layout.fits(settings) {
                    return Err(Error::MalformedRequest);
                }
                let encoder = layout.encoder(&settings.schema);
                Words::U32(layout.wisard.count(encoder, rows.values(), labels))
            }
        })
    }
}

impl Member for Counter<Examples> {
    fn answer(&mut self, request: &Request, _: &mut SecretRng) -> Result<Words> {
        self.term(request)
    }
}
