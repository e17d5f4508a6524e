//! What a model's owner can see beyond its answers: how strongly it leans to each class.

use rayon::prelude::*;
use tacita_data::Rows;
use tacita_plan::card::{EncodeError, Head, Readout, first_largest};
use tacita_plan::integer::{self, Stage};
use tacita_plan::{Answer, Model, PredictError};

/// One head's view of one row.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassScores {
    /// The class that the model answers.
    pub label: usize,
    /// For each class, a number that ranks rows by how likely they are of it. Empty if the model
    /// has no such thing.
    pub leanings: Vec<f64>,
}

/// The labels of [`Model::predict`] under one head, with the scores behind them even if the
/// model reveals none. A row that is out of range has `None`.
///
/// # Panics
/// If there is no such head, or its answer is not one of some classes.
pub fn class_scores(
    model: &Model,
    rows: &Rows,
    rows_before: usize,
    head: usize,
) -> Result<Vec<Option<ClassScores>>, PredictError> {
    let (plan, about) = (&model.card().plan, &model.card().heads[head]);
    let (tensor, width) = (plan.revealed[head], plan.input.values());
    // Behind a bare label lie the votes or the sums of the stage that gives it.
    let last = tensor.checked_sub(1).filter(|_| about.readout == Readout::Label);
    let (stage, secret) = (last.map(|at| &plan.stages[at]), || &model.parameters()[tensor - 1]);
    if let Some(wisard) = stage.and_then(Stage::wisard).filter(|it| it.source == 0) {
        let votes = wisard.votes(&secret().tables, &model.card().encode(rows, rows_before)?, width);
        let of_row = |votes: &[u32]| {
            let votes: Vec<f64> = votes.iter().copied().map(f64::from).collect();
            with_sums(about, first_largest(&votes) as u32, votes).map(Some)
        };
        return votes.chunks_exact(wisard.classes).map(of_row).collect();
    }
    if let Some(linear) = stage.and_then(Stage::linear) {
        let of_row = |codes: &[u32]| {
            let row = integer::trace(plan, model.parameters(), codes);
            // A lone sum is the second class's lead over the first.
            let first = (linear.outputs() == 1).then_some(0);
            let sums =
                first.into_iter().chain(linear.sums(secret(), &row)).map(f64::from).collect();
            Ok(Some(with_sums(about, row.tensors[tensor][0], sums)?)
                .filter(|_| !row.is_out_of_range))
        };
        return model
            .card()
            .encode(rows, rows_before)?
            .par_chunks_exact(width)
            .map(of_row)
            .collect();
    }
    let of_row = |row: Result<Vec<Answer>, _>| match row {
        Ok(mut answers) => Ok(Some(from_answer(about, answers.swap_remove(head)))),
        Err(EncodeError::Unusual { .. }) => Ok(None),
        Err(refusal) => Err(refusal.into()),
    };
    model.predict_each(rows, rows_before)?.into_iter().map(of_row).collect()
}

fn with_sums(head: &Head, code: u32, sums: Vec<f64>) -> Result<ClassScores, PredictError> {
    let leanings = if sums.len() == head.classes.len() { leads(&sums) } else { Vec::new() };
    Ok(ClassScores { leanings, ..from_answer(head, head.decode(&[code])?) })
}

fn from_answer(head: &Head, answer: Answer) -> ClassScores {
    let Answer::Class { label, scores } = answer else { panic!("a head without classes") };
    // Odds keep near-certain rows apart when they are rounded.
    let odds = scores.iter().map(|chance| chance / (1.0 - chance));
    let leanings = if head.has_chances() { odds.collect() } else { leads(&scores) };
    ClassScores { label, leanings }
}

/// Each score less the best of the others.
fn leads(scores: &[f64]) -> Vec<f64> {
    let best = first_largest(scores);
    let others = scores.iter().enumerate().filter(|(class, _)| *class != best);
    let runner_up = others.map(|(_, score)| *score).fold(f64::MIN, f64::max);
    let lead = |(class, score)| score - if class == best { runner_up } else { scores[best] };
    scores.iter().enumerate().map(lead).collect()
}
