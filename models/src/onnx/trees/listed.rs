//! `TreeEnsembleClassifier` and `TreeEnsembleRegressor`, which name each node by its tree and its
//! number there.

use std::collections::{HashMap, HashSet};

use super::graph::{Branch, Graph, Mode, Vertex, gap_sides, places, tensor};
use crate::onnx::builder::Builder;
use crate::onnx::call::Call;
use crate::onnx::proto::attribute_type;
use crate::onnx::{Outcome, quoted};

pub const ATTRIBUTES: &str = "aggregate_function base_values class_ids class_nodeids class_treeids \
    class_weights classlabels_int64s classlabels_strings n_targets nodes_falsenodeids \
    nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes nodes_nodeids \
    nodes_treeids nodes_truenodeids nodes_values post_transform target_ids target_nodeids \
    target_treeids target_weights";

/// A list of floats, or its twin in double precision.
pub fn numbers(builder: &mut Builder, call: &Call, name: &str) -> Outcome<Vec<f64>> {
    let floats = call.floats(name)?.unwrap_or_default().iter().copied().map(f64::from);
    Ok(tensor(builder, call, &format!("{name}_as_tensor"))?.unwrap_or_else(|| floats.collect()))
}

pub fn graph(builder: &mut Builder, call: &Call, is_classifier: bool) -> Outcome<Graph> {
    let modes = call.attribute("nodes_modes", attribute_type::STRINGS)?;
    let modes = modes.map_or(&[][..], |modes| &modes.strings);
    let (count, values) = (modes.len(), numbers(builder, call, "nodes_values")?);
    ensure!(count > 0 && values.len() == count, "it has {count} nodes and {} values", values.len());
    let list = |name: &str| places(call, &format!("nodes_{name}"), count);
    let (trees, gaps) = (list("treeids")?, gap_sides(call, count)?);
    let named: HashMap<_, _> = trees.iter().copied().zip(list("nodeids")?).zip(0..).collect();
    ensure!(named.len() == count, "two nodes of a tree have one number");
    let find = |tree: usize, node: i64| {
        let found = usize::try_from(node).ok().and_then(|node| named.get(&(tree, node)));
        found.copied().ok_or_else(|| format!("tree {tree} has no node {node}"))
    };

    // A leaf may have any number here.
    let [features, yes, no] = ["featureids", "truenodeids", "falsenodeids"].map(|name| {
        let list = call.ints(&format!("nodes_{name}"))?.filter(|list| list.len() == count);
        list.ok_or_else(|| format!("nodes_{name} does not have a number for each node"))
    });
    let (features, yes, no) = (features?, yes?, no?);
    let vertex = |(at, mode): (usize, &Vec<u8>)| {
        if mode == b"LEAF" {
            return Ok(Vertex::Leaf(Vec::new()));
        }
        let known = Mode::ALL.iter().find(|known| known.1.as_bytes() == mode);
        let unknown = || format!("mode {} is unknown", quoted(&String::from_utf8_lossy(mode)));
        Ok(Vertex::Branch(Branch {
            feature: features[at].try_into().map_err(|_| "a feature's number is negative")?,
            mode: known.filter(|known| known.0 != Mode::Member).ok_or_else(unknown)?.0,
            values: vec![values[at]],
            holds_for_gap: gaps[at],
            children: [find(trees[at], yes[at])?, find(trees[at], no[at])?],
        }))
    };
    let mut vertices: Vec<_> = modes.iter().enumerate().map(vertex).collect::<Outcome<_>>()?;

    let kind = if is_classifier { "class" } else { "target" };
    let weights = numbers(builder, call, &format!("{kind}_weights"))?;
    let list = |name: &str| places(call, &format!("{kind}_{name}"), weights.len());
    let leaves = list("treeids")?.into_iter().zip(list("nodeids")?);
    for ((tree, node), added) in leaves.zip(list("ids")?.into_iter().zip(weights)) {
        // A weight on a branch never counts.
        if let Vertex::Leaf(weights) = &mut vertices[find(tree, node as i64)?] {
            weights.push(added);
        }
    }
    let mut seen = HashSet::new();
    Ok(Graph { vertices, roots: (0..count).filter(|&at| seen.insert(trees[at])).collect() })
}
