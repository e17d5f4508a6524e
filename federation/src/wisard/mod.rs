//! Training a WiSARD by sums.
//!
//! Every term is a count that each row adds to by itself, and every choice is made from sums. So
//! the model is the same however the rows are ordered, or split among sites or runs.

mod counts;
mod format1;
mod leader;
mod member;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tacita_data::{Rows, Schema};
use tacita_plan::wisard::{self, Encoder, Levels, Verdict, Wisard};

pub use self::counts::Counts;
use self::leader::WisardLeader;
use self::member::WisardMember;
use self::settings::Settings;
use crate::algorithm::{Algorithm, Leader, Member, Scoring};
use crate::survey::Look;
use crate::{Error, Input, Job, Result, Step, Width, classification, units};

/// The weight in the budget of the check of units.
const UNITS_SHARE: f64 = 0.03;
/// A class that every RAM votes for scores at most this, which is a large logit.
const TOP_SCORE: f32 = 8.0;

pub(crate) struct Training {
    job: Arc<Job>,
    settings: Settings,
}

/// The sums, of which a job takes those that it needs, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Units,
    ClassRows,
    Survey(Look),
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
            && tacita_plan::integer::Plan::of_wisard(encoder.shape(), wisard.clone())
                .validate()
                .is_ok()
            && (wisard.rams(), wisard.tuple_bits(), wisard.hashes.len())
                == (design.rams, design.tuple_bits(), design.hashes)
            && (wisard.comparison, wisard.address_bits, wisard.classes)
                == (design.comparison, design.address_bits, design.classes)
    }
}

impl Training {
    pub fn new(job: Arc<Job>) -> Result<Self> {
        Ok(Self { settings: Settings::of(&job)?, job })
    }
}

impl Algorithm for Training {
    fn steps(&self) -> Vec<Step> {
        let (Self { job, settings }, design) = (self, &self.settings.design);
        let mut steps = Vec::new();
        for phase in &settings.phases {
            steps.push(match *phase {
                Phase::Units => units::step(job, UNITS_SHARE).expect("the phase is listed"),
                Phase::ClassRows => {
                    Step::new("the rows of each class", Width::U64, design.classes, 0)
                        .exposed(0.02, 1.0)
                }
                Phase::Survey(look) => settings.survey.step(look),
                Phase::Cells => {
                    let purpose = "the rows of each class that address each cell of each RAM";
                    let words = settings.cells() * design.classes;
                    Step::new(purpose, Width::U32, words, settings.layout_bytes())
                        .exposed(0.83, ((design.rams * design.hashes) as f64).sqrt())
                }
            });
        }
        steps
    }

    fn leader(self: Arc<Self>, saved: Option<&[u8]>) -> Result<Box<dyn Leader>> {
        Ok(Box::new(WisardLeader::new(self, saved)?))
    }

    fn member(self: Arc<Self>, input: Input, _: Option<&[u8]>) -> Result<Box<dyn Member>> {
        Ok(Box::new(WisardMember::new(self, input.into_rows()?.0)?))
    }

    fn scoring(&self) -> Option<&dyn Scoring> {
        Some(self)
    }
}

/// A scorer is the model's file, and a score is a share of the votes, with the threshold's head start.
impl Scoring for Training {
    fn max_bytes(&self) -> usize {
        self.settings.model_bytes()
    }

    fn scores(&self, scorer: &[u8], rows: &Rows) -> Result<Vec<f32>> {
        let model = classification::read_model(&self.job, scorer, self.max_bytes())?;
        let (card, tables) = (model.card(), &model.parameters()[0].tables);
        let own = card.plan.lone_wisard().ok_or(Error::MalformedRequest)?;
        let head_start =
            self.job.model.threshold.map_or(0, |it| wisard::head_start(it, own.rams()));
        let own = Wisard { verdict: Verdict::Label { head_start }, ..own.clone() };
        let (codes, accepted) = card.encode_evenly(rows.values());
        // A power of two, so that equal leads stay equal.
        let unit = TOP_SCORE / own.rams().next_power_of_two() as f32;
        let votes = own.votes(tables, &codes, card.plan.input.values());
        let score = |(place, votes): (usize, u32)| match accepted[place / own.classes] {
            true => unit * votes as f32,
            false => f32::NAN,
        };
        Ok(votes.into_iter().enumerate().map(score).collect())
    }

    fn gives_risks(&self) -> bool {
        false
    }
}
