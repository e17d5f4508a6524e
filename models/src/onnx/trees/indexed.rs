//! `TreeEnsemble` of `ai.onnx.ml` 5, which keeps branches and leaves in lists of their own.

use super::graph::{Branch, Graph, Mode, Vertex, gap_sides, places, tensor};
use crate::onnx::Outcome;
use crate::onnx::builder::Builder;
use crate::onnx::call::Call;

pub const ATTRIBUTES: &str = "aggregate_function leaf_targetids leaf_weights membership_values \
    n_targets nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates \
    nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids \
    post_transform tree_roots";

/// The aggregate function and the transform, by the names that the older operators give them.
pub fn choices(call: &Call) -> Outcome<(&'static str, &'static str)> {
    let choice = |name: &str, default: i64, choices: &[&'static str]| {
        let number = usize::try_from(call.int(name)?.unwrap_or(default));
        let chosen = number.ok().and_then(|number| choices.get(number).copied());
        chosen.ok_or_else(|| format!("{name} must be one of {}", choices.join(", ")))
    };
    let aggregate = choice("aggregate_function", 1, &["AVERAGE", "SUM"])?;
    Ok((aggregate, choice("post_transform", 0, &["NONE", "SOFTMAX", "LOGISTIC"])?))
}

pub fn graph(builder: &mut Builder, call: &Call) -> Outcome<Graph> {
    let mut numbers = |name| tensor(builder, call, name).map(Option::unwrap_or_default);
    let (modes, splits) = (numbers("nodes_modes")?, numbers("nodes_splits")?);
    let (weights, members) = (numbers("leaf_weights")?, numbers("membership_values")?);
    let count = modes.len();
    ensure!(splits.len() == count, "it has {count} nodes and {} splits", splits.len());
    let (features, gaps) = (places(call, "nodes_featureids", count)?, gap_sides(call, count)?);
    // Among the vertices, the leaves follow the branches.
    let children = |side: &str| -> Outcome<Vec<usize>> {
        let list = |name: &str| places(call, &format!("nodes_{side}{name}"), count);
        let child = |(place, is_leaf): (usize, usize)| {
            let (first, among) = if is_leaf > 0 { (count, weights.len()) } else { (0, count) };
            ensure!(place < among, "a node leads to {place}, which does not exist");
            Ok(first + place)
        };
        list("nodeids")?.into_iter().zip(list("leafs")?).map(child).collect()
    };
    let (yes, no) = (children("true")?, children("false")?);

    let mut sets = members.split(|member| member.is_nan());
    let mut vertices = Vec::new();
    for (at, number) in modes.into_iter().enumerate() {
        let mode =
            Mode::ALL.get(number as usize).ok_or_else(|| format!("mode {number} is unknown"))?.0;
        let values = match mode {
            Mode::Member => sets.next().ok_or("membership_values has too few sets")?.into(),
            _ => vec![splits[at]],
        };
        let (feature, holds_for_gap, children) = (features[at], gaps[at], [yes[at], no[at]]);
        vertices.push(Vertex::Branch(Branch { feature, mode, values, holds_for_gap, children }));
    }
    let targets = places(call, "leaf_targetids", weights.len())?;
    vertices.extend(targets.into_iter().zip(weights).map(|added| Vertex::Leaf(vec![added])));
    let roots = places(call, "tree_roots", call.ints("tree_roots")?.map_or(0, <[i64]>::len))?;
    ensure!(!roots.is_empty() && roots.iter().all(|&root| root < count), "a tree has no root");
    Ok(Graph { vertices, roots })
}
