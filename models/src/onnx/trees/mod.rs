//! ONNX's tree operators, as forests over the columns of their input.
//!
//! `listed` reads `TreeEnsembleClassifier` and `TreeEnsembleRegressor`, and `indexed` reads
//! `TreeEnsemble`. Both give a `graph` of nodes in the file's order.

mod graph;
mod indexed;
mod listed;
#[cfg(test)]
mod tests;

use super::builder::Builder;
use super::call::Call;
use super::operators::class_names;
use super::tensor::Tensor;
use super::{Outcome, quoted};
use crate::trees::{Forest, Link, Tree};

/// How far the shares of all classes may be from 1, through rounding.
const SHARE_SLACK: f64 = 1e-4;

/// The forest of a tree operator, what its scores mean, and a classifier's classes. Of two classes,
/// it may score the second alone. The caller must check that each test's column exists.
pub fn read(builder: &mut Builder, call: &Call) -> Outcome<(Forest, Link, Option<Tensor>)> {
    let operator = call.node.operator.as_str();
    let known = if operator == "TreeEnsemble" { indexed::ATTRIBUTES } else { listed::ATTRIBUTES };
    for attribute in &call.node.attributes {
        let name = attribute.name.strip_suffix("_as_tensor").unwrap_or(&attribute.name);
        let is_known = known.split_whitespace().any(|known| known == name);
        ensure!(is_known, "attribute {} is not supported", quoted(&attribute.name));
    }
    let (aggregate, transform) = if operator == "TreeEnsemble" {
        indexed::choices(call)?
    } else {
        let transforms = ["NONE", "SOFTMAX", "LOGISTIC"];
        (
            call.choice("aggregate_function", &["SUM", "AVERAGE"])?,
            call.choice("post_transform", &transforms)?,
        )
    };
    let classes = match operator {
        "TreeEnsembleClassifier" => Some(class_names(builder, call, "classlabels_int64s")?),
        _ => None,
    };
    let scores = match &classes {
        Some(classes) => classes.cells.len(),
        None => super::tensor::size(call.int("n_targets")?.ok_or("n_targets is missing")?)?,
    };
    ensure!(scores > usize::from(classes.is_some()), "it has too few classes or targets");
    builder.budget.hold(scores)?;

    let (mut graph, mut base) = match operator {
        "TreeEnsemble" => (indexed::graph(builder, call)?, Vec::new()),
        _ => (
            listed::graph(builder, call, classes.is_some())?,
            listed::numbers(builder, call, "base_values")?,
        ),
    };
    // Exporters score just one of two classes, and mean the second whichever they name.
    let is_lone = classes.is_some() && scores == 2 && graph.merge_lone_score();
    ensure!(!is_lone || transform != "SOFTMAX", "it takes the softmax of a single score");
    if is_lone && base.len() == 2 {
        base.remove(0);
    }
    let scores = if is_lone { 1 } else { scores };
    ensure!(
        [0, scores].contains(&base.len()),
        "it has {} base values for {scores} scores",
        base.len()
    );
    base.resize(scores, 0.0);
    let weight = if aggregate == "AVERAGE" { 1.0 / graph.roots.len() as f64 } else { 1.0 };
    let forest = Forest { trees: graph.trees(scores, weight, &builder.budget)?, base };

    let link = match transform {
        "SOFTMAX" => Link::Softmax,
        "LOGISTIC" => Link::Logistic,
        _ if classes.is_none() => Link::Identity,
        _ => untransformed(&forest)?,
    };
    Ok((forest, link, classes))
}

/// What a classifier's plain scores are.
fn untransformed(forest: &Forest) -> Outcome<Link> {
    let mut numbers = forest.trees.iter().flat_map(Tree::leaves).flatten();
    if numbers.any(|&number| number < 0.0) {
        return Ok(Link::Margins);
    }
    let total = |leaf: &[f64]| leaf.iter().sum::<f64>();
    let reach = |pick: fn(f64, f64) -> f64| {
        let each = forest.trees.iter().filter_map(|tree| tree.leaves().map(total).reduce(pick));
        total(&forest.base) + each.sum::<f64>()
    };
    let is_lone = forest.base.len() == 1;
    let are_shares = forest.base.iter().all(|&base| base >= 0.0)
        && reach(f64::max) <= 1.0 + SHARE_SLACK
        && (is_lone || reach(f64::min) >= 1.0 - SHARE_SLACK);
    // onnxruntime would cut such a score at one half.
    ensure!(are_shares || !is_lone, "its one score is neither a probability nor a margin");
    Ok(if are_shares { Link::Shares } else { Link::Margins })
}
