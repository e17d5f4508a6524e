//! From the trained float network to the model that is served.
//!
//! Every party compiles the same candidate on [stand-in rows](super::stand_ins), and the sites compare
//! it with the float network on their own. If it fails, the next has more bits or more headroom.

use serde::{Deserialize, Serialize};
use tacita_data::Schema;
use tacita_models::float::Network;
use tacita_models::quantise::{self, Reveal, Settings};
use tacita_models::training::Steady;
use tacita_plan::integer::{Linear, Plan, Stage};
use tacita_plan::{Answer, Model};

use super::features::{self, Feature};
use super::target::Target;
use super::{rounding, stand_ins};
use crate::{Error, Job, Result, classification};

/// A revealed chance differs if it is this far from the float network's.
const CHANCE_ERROR: f64 = 0.02;
/// So does a number that is this many of the target's deviations off, or this part of a larger distance
/// from the mean.
const NUMBER_ERROR: f32 = 0.03;
/// Chances that are within this part of each other are a tie.
const TIE: f64 = 0.01;
/// The share of rows that may differ or get no answer.
const TOLERATED: f64 = 0.005;
/// The widths to try after those that the search finds.
const WIDER_BITS: [u32; 2] = [12, 16];

/// How a candidate is made.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Attempt {
    bits: Option<u32>,
    headroom: f64,
    /// Whether the real rows are taken to hold few close calls.
    is_clear_cut: bool,
}

/// The rows on which a candidate fails the float network, as a count or a share.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Faults {
    pub differing: f64,
    pub unanswered: f64,
}

impl Attempt {
    /// Noise says less about the real rows than a sketch does, and is checked less closely.
    pub fn first(job: &Job, has_sketch: bool) -> Self {
        let is_plain_label = job.model.reveal == Reveal::Label
            && job.model.threshold.is_none()
            && job.data.target.is_none();
        match has_sketch {
            true => Self { bits: job.model.bits, headroom: 1.0, is_clear_cut: is_plain_label },
            false => Self {
                bits: job.model.bits.or(Some(WIDER_BITS[0])),
                headroom: 2.0,
                is_clear_cut: false,
            },
        }
    }

    /// The one after this, or `None` if this will do. `leeway` is the share that may be by chance.
    pub fn next(self, job: &Job, faults: Faults, leeway: f64) -> Option<Self> {
        // Whoever fixes the width accepts its error.
        let differing = if job.model.bits.is_some() { 0.0 } else { faults.differing };
        if differing + faults.unanswered <= TOLERATED + leeway {
            return None;
        }
        let wider = WIDER_BITS.into_iter().find(|&bits| Some(bits) > self.bits).or(self.bits);
        Some(match faults.unanswered > differing {
            true => Self { headroom: 4.0 * self.headroom, ..self },
            false if self.is_clear_cut => Self { is_clear_cut: false, ..self },
            false => Self { bits: wider, ..self },
        })
    }

    /// `sketch` comes with the number of rows at all sites.
    pub fn compile(
        self,
        job: &Job,
        network: &Network,
        features: &[Feature],
        sketch: Option<(&[u32], f64)>,
    ) -> Result<Model> {
        let schema = job.schema();
        let is_shared = features.len() < schema.width();
        let features = features::per_value(features.iter().copied(), schema.width());
        let is_image = matches!(&schema, Schema::Array(shape) if shape.len() > 1);
        let mut ranges: Vec<_> = features.iter().map(|feature| feature.accepted).collect();
        if is_shared || ranges.iter().all(|&range| range == ranges[0]) {
            ranges = ranges.into_iter().reduce(features::hull).into_iter().collect();
        }
        let settings = Settings {
            label: job.outcome_names().next().cloned(),
            classes: job.data.classes.clone(),
            reveal: job.model.reveal,
            threshold: job.model.threshold,
            fill_ins: features.iter().filter(|_| !is_image).map(|it| Some(it.fill_in())).collect(),
            bits: self.bits,
            input_bits: rounding::input_bits(job, &features),
            ranges,
            headroom: self.headroom,
            // The sites judge it, on real rows.
            accept_error: true,
            ..Settings::new(schema)
        };
        let draw = |seed| stand_ins::rows(job, &features, sketch, seed);
        let rows = if self.is_clear_cut { stand_ins::clear_cut(network, draw) } else { draw(0) };
        quantise::from_rows(network, &settings, &rows, &job.cost.unwrap_or(accumulator_bytes))
            .map_err(|error| Error::Training(format!("the network cannot be quantised: {error}")))
    }
}

/// The price of a plan until an engine names its own: an accumulator for each bit of each product.
fn accumulator_bytes(plan: &Plan) -> u64 {
    let shapes = plan.shapes();
    let of_stage = |linear: &Linear| {
        let terms = linear.terms.iter();
        let bits =
            terms.map(|term| term.geometry.fan_in() as u64 * u64::from(shapes[term.source].bits));
        bits.sum::<u64>() * linear.outputs() as u64 * u64::from(linear.accumulator_bits) / 8
    };
    plan.stages.iter().filter_map(Stage::linear).map(of_stage).sum()
}

impl Faults {
    /// Counts them in rows without gaps. With a target, the network answers in its deviations.
    pub fn count(
        job: &Job,
        (network, target): (&Steady, Option<Target>),
        model: &Model,
        values: &[f32],
    ) -> Self {
        let floats =
            if target.is_some() { network.scores(values) } else { network.chances(values) };
        let mut faults = Self::default();
        for (float, answer) in floats.iter().zip(classification::answers(model, values)) {
            let is_other = |answer| match (answer, target) {
                (Answer::Value(value), Some(target)) => {
                    (target.standardise(value) - float[0]).abs()
                        > NUMBER_ERROR * float[0].abs().max(1.0)
                }
                (answer, _) => target.is_some() || differs(job, float, &answer),
            };
            faults.unanswered += f64::from(answer.is_none());
            faults.differing += f64::from(answer.is_some_and(is_other));
        }
        faults
    }
}

fn differs(job: &Job, chances: &[f32], answer: &Answer) -> bool {
    let Answer::Class { label, scores } = answer else { return true };
    // A starting network may reveal raw scores, which only its labels can be compared by.
    if job.start().is_none() && !scores.is_empty() {
        let errors = scores.iter().zip(chances).map(|(own, &float)| (own - f64::from(float)).abs());
        return errors.fold(0.0, f64::max) > CHANCE_ERROR;
    }
    // No width decides a tie.
    let chosen = f64::from(chances[*label]) * (1.0 + TIE);
    match job.model.threshold {
        Some(threshold) => chosen < [1.0 - threshold, threshold][*label],
        None => chosen < chances.iter().copied().fold(0.0, f32::max).into(),
    }
}
