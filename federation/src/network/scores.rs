//! Each row's logits under the integer model, also if it reveals only labels.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tacita_data::Rows;
use tacita_models::training::Steady;
use tacita_plan::card::Readout;
use tacita_plan::integer::{self, Stage};
use tacita_plan::{Answer, Model};

use crate::classification;

/// How many made-up rows show the scale of the sums behind a label.
const SAMPLED_ROWS: usize = 256;
/// A smaller chance counts as this.
const LEAST_CHANCE: f64 = 1e-30;

/// The logit that a lead of 0 stands for, and how much it rises with each unit. A model's file does
/// not hold these, since its label does not depend on them.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Line([f64; 2]);

impl Line {
    /// By least squares, against the float network. Only a model of two bare labels needs one.
    pub fn fit(network: &Steady, model: &Model, rows: impl FnOnce() -> Rows) -> Self {
        if !has_leads(model) {
            return Self::default();
        }
        let rows = rows();
        let values = &rows.values()[..rows.len().min(SAMPLED_ROWS) * rows.width()];
        let point = |(lead, chances): (f64, Vec<f32>)| {
            let is_exact =
                lead.is_finite() && chances.iter().all(|&it| f64::from(it) > LEAST_CHANCE);
            is_exact.then(|| [lead, libm::log(f64::from(chances[1]) / f64::from(chances[0]))])
        };
        let points: Vec<_> = leads(model, values)
            .into_iter()
            .zip(network.chances(values))
            .filter_map(point)
            .collect();
        let mean = |of: &dyn Fn(&[f64; 2]) -> f64| {
            points.iter().map(of).sum::<f64>() / points.len() as f64
        };
        let (x, y) = (mean(&|it| it[0]), mean(&|it| it[1]));
        let slope = mean(&|it| (it[0] - x) * (it[1] - y)) / mean(&|it| (it[0] - x) * (it[0] - x));
        // Whatever else is lost, the order of the rows is kept.
        Self(if slope > 0.0 && slope.is_finite() { [y - slope * x, slope] } else { [0.0, 1.0] })
    }
}

fn has_leads(model: &Model) -> bool {
    let (head, plan) = (&model.card().heads[0], &model.card().plan);
    let last = plan.revealed[0].checked_sub(1).and_then(|it| plan.stages[it].linear());
    head.readout == Readout::Label && head.classes.len() == 2 && last.is_some()
}

/// By how much the second class's sum exceeds the first's; NaN for a row without an answer.
fn leads(model: &Model, values: &[f32]) -> Vec<f64> {
    let (card, last) = (model.card(), model.card().plan.revealed[0] - 1);
    let (linear, secret) =
        (Stage::linear(&card.plan.stages[last]).expect("it has leads"), &model.parameters()[last]);
    let of_row = |values: &[f32]| {
        let (codes, accepted) = card.encode_evenly(values);
        let row = integer::trace_evenly(&card.plan, model.parameters(), &codes);
        let lead =
            linear.sums(secret, &row).into_iter().fold(0.0, |first, it| f64::from(it) - first);
        if accepted[0] && !row.is_out_of_range { lead } else { f64::NAN }
    };
    values.par_chunks(card.schema.width()).map(of_row).collect()
}

/// As [`Scoring`](crate::algorithm::Scoring) gives them. A bare label among many classes is a logit of 1.
pub(super) fn of(model: &Model, Line([offset, slope]): Line, rows: &Rows) -> Vec<f32> {
    if has_leads(model) {
        return leads(model, rows.values())
            .into_iter()
            .flat_map(|it| [0.0, (offset + slope * it) as f32])
            .collect();
    }
    let head = &model.card().heads[0];
    let (width, are_logits) = (
        head.classes.len().max(1),
        matches!(head.readout, Readout::Scores(_) | Readout::Margin(_)),
    );
    let of_answer = |answer| -> Vec<f64> {
        match answer {
            Some(Answer::Class { label, scores }) if scores.is_empty() => {
                (0..width).map(|class| f64::from(class == label)).collect()
            }
            Some(Answer::Class { scores, .. }) if are_logits => scores,
            Some(Answer::Class { scores, .. }) => {
                let logit = |chance: &f64| libm::log(chance.max(LEAST_CHANCE));
                scores.iter().map(|chance| logit(chance) - logit(&scores[0])).collect()
            }
            Some(Answer::Value(value)) => vec![value],
            _ => vec![f64::NAN; width],
        }
    };
    classification::answers(model, rows.values())
        .into_iter()
        .flat_map(of_answer)
        .map(|it| it as f32)
        .collect()
}
