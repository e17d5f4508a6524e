use tacita_data::Schema;

use super::*;
use crate::onnx::proto::{self, Attribute, attribute_type, data_type};

enum Value<'a> {
    Int(i64),
    Ints(&'a [i64]),
    Floats(&'a [f32]),
    Doubles(&'a [f64]),
    Text(&'a str),
    Texts(&'a str),
}
use Value::*;

/// Of attributes with one name, the first counts.
fn imported(operator: &str, attributes: &[&[(&str, Value)]]) -> Outcome<(Forest, Link)> {
    let attribute = |(name, value): &(&str, Value)| {
        let mut it = Attribute { name: (*name).into(), ..Attribute::default() };
        match *value {
            Int(int) => (it.attribute_type, it.int) = (attribute_type::INT, int),
            Ints(ints) => (it.attribute_type, it.ints) = (attribute_type::INTS, ints.into()),
            Floats(list) => (it.attribute_type, it.floats) = (attribute_type::FLOATS, list.into()),
            Text(text) => (it.attribute_type, it.string) = (attribute_type::STRING, text.into()),
            Texts(words) => {
                it.attribute_type = attribute_type::STRINGS;
                it.strings = words.split(' ').map(Vec::from).collect();
            }
            Doubles(list) => {
                let (shape, doubles, data_type) =
                    (vec![list.len() as i64], list.into(), data_type::DOUBLE);
                let tensor = proto::Tensor { shape, doubles, data_type, ..Default::default() };
                (it.attribute_type, it.tensor) = (attribute_type::TENSOR, Some(tensor.into()));
            }
        }
        it
    };
    let attributes = attributes.iter().copied().flatten().map(attribute).collect();
    let node = proto::Node { operator: operator.into(), attributes, ..Default::default() };
    let call = Call { node: &node, inputs: Vec::new(), opset: 17, folder: None };
    read(&mut Builder::default(), &call).map(|(forest, link, _)| (forest, link))
}

/// The first score of each value.
fn scores<const N: usize>(forest: &Forest, values: [f32; N]) -> [f64; N] {
    values.map(|value| forest.scores(&Schema::Array(vec![1]), &[value])[0])
}

/// A root whose children come in the other order, and whose true leaf is worth 1.
const STUMP: &[(&str, Value)] = &[
    ("nodes_treeids", Ints(&[7, 7, 7])),
    ("nodes_nodeids", Ints(&[0, 5, 2])),
    ("nodes_modes", Texts("BRANCH_LEQ LEAF LEAF")),
    ("nodes_featureids", Ints(&[0, -2, -2])),
    ("nodes_values", Floats(&[2.0, 0.0, 0.0])),
    ("nodes_truenodeids", Ints(&[2, -1, -1])),
    ("nodes_falsenodeids", Ints(&[5, -1, -1])),
    ("n_targets", Int(1)),
    ("target_treeids", Ints(&[7])),
    ("target_nodeids", Ints(&[2])),
    ("target_ids", Ints(&[0])),
    ("target_weights", Floats(&[1.0])),
];

const INDEXED: &[(&str, Value)] = &[
    ("n_targets", Int(1)),
    ("tree_roots", Ints(&[1, 0])),
    ("nodes_modes", Doubles(&[6.0, 6.0])),
    ("membership_values", Doubles(&[3.0, 0.0, f64::NAN, 2.0, f64::NAN])),
    ("nodes_splits", Doubles(&[0.0, 0.0])),
    ("nodes_featureids", Ints(&[0, 0])),
    ("nodes_missing_value_tracks_true", Ints(&[0, 1])),
    ("nodes_truenodeids", Ints(&[0, 1])),
    ("nodes_trueleafs", Ints(&[1, 1])),
    ("nodes_falsenodeids", Ints(&[2, 0])),
    ("nodes_falseleafs", Ints(&[1, 0])),
    ("leaf_targetids", Ints(&[0, 0, 0])),
    ("leaf_weights", Doubles(&[1.0, 10.0, 0.0])),
];

#[test]
fn each_mode_decides_ties_and_gaps_as_onnxruntime_does() {
    let expected =
        [[1, 1, 0, 0], [1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 1]];
    for ((_, mode), expected) in graph::Mode::ALL.into_iter().zip(expected) {
        let modes = format!("{mode} LEAF LEAF");
        let own = [("nodes_modes", Texts(&modes))];
        let (forest, _) = imported("TreeEnsembleRegressor", &[&own, STUMP]).unwrap();
        assert_eq!(scores(&forest, [1.9, 2.0, 2.1, f32::NAN]), expected.map(f64::from), "{mode}");
    }
    let own = [
        ("nodes_missing_value_tracks_true", Ints(&[1, 0, 0])),
        ("nodes_values_as_tensor", Doubles(&[2.0_f64.next_down(), 0.0, 0.0])),
        ("base_values_as_tensor", Doubles(&[0.1])),
    ];
    let (forest, _) = imported("TreeEnsembleRegressor", &[&own, STUMP]).unwrap();
    assert_eq!(scores(&forest, [1.9, 2.0, f32::NAN]), [1.1, 0.1, 1.1]);
}

#[test]
fn sets_and_averages_are_read_from_the_newer_operator() {
    let (sum, _) = imported("TreeEnsemble", &[INDEXED]).unwrap();
    assert_eq!(scores(&sum, [0.0, 1.0, 2.0, 3.0, f32::NAN]), [2.0, 0.0, 10.0, 2.0, 10.0]);
    let (mean, _) =
        imported("TreeEnsemble", &[&[("aggregate_function", Int(0))], INDEXED]).unwrap();
    assert_eq!(scores(&mean, [0.0, 2.0]), [1.0, 5.0]);

    let chain = [("nodes_truenodeids", Ints(&[0, 0]))];
    let (forest, _) = imported("TreeEnsemble", &[&chain, INDEXED]).unwrap();
    assert_eq!(forest.trees[0].nodes.len(), 3);
    assert_eq!(scores(&forest, [0.0, 1.0, 2.0, f32::NAN]), [2.0, 0.0, 1.0, 1.0]);
}

#[test]
fn a_lone_score_is_that_of_the_second_class() {
    let read = |ids: &[i64], weights: &[f32], transform| {
        let own = [
            ("classlabels_strings", Texts("no yes")),
            ("class_treeids", Ints(&[7, 7])),
            ("class_nodeids", Ints(&[2, 5])),
            ("class_ids", Ints(ids)),
            ("class_weights", Floats(weights)),
            ("post_transform", Text(transform)),
        ];
        imported("TreeEnsembleClassifier", &[&own, STUMP]).map(|it| (it.0.base.len(), it.1))
    };
    assert_eq!(read(&[0, 0], &[0.25, 1.0], "NONE"), Ok((1, Link::Shares)));
    assert_eq!(read(&[1, 1], &[-0.25, 1.0], "NONE"), Ok((1, Link::Margins)));
    assert_eq!(read(&[0, 0], &[0.25, 3.0], "LOGISTIC"), Ok((1, Link::Logistic)));
    assert_eq!(read(&[0, 1], &[1.0, 1.0], "NONE"), Ok((2, Link::Shares)));
    assert_eq!(read(&[0, 1], &[1.0, 2.0], "NONE"), Ok((2, Link::Margins)));
    assert!(read(&[0, 0], &[0.25, 3.0], "NONE").is_err());
}

#[test]
fn malformed_trees_are_refused() {
    let listed = [
        (("nodes_truenodeids", Ints(&[0, 0, 0])), "leads back to itself"),
        (("nodes_truenodeids", Ints(&[3, 0, 0])), "tree 7 has no node 3"),
        (("nodes_nodeids", Ints(&[0, 2, 2])), "one number"),
        (("nodes_values", Floats(&[f32::NAN; 3])), "a threshold is NaN"),
        (("target_ids", Ints(&[1])), "there are only 1"),
        (("target_weights", Floats(&[f32::INFINITY])), "NaN or infinite"),
        (("base_values", Floats(&[0.0; 2])), "2 base values"),
        (("aggregate_function", Text("MAX")), "SUM, AVERAGE"),
        (("nodes_mood", Int(0)), "not supported"),
    ];
    let indexed = [
        (("nodes_falseleafs", Ints(&[0, 0])), "does not exist"),
        (("tree_roots", Ints(&[2])), "no root"),
        (("membership_values", Doubles(&[1.0])), "too few sets"),
        (("post_transform", Int(4)), "NONE, SOFTMAX, LOGISTIC"),
    ];
    let listed = listed.into_iter().map(|it| ("TreeEnsembleRegressor", STUMP, it));
    let indexed = indexed.into_iter().map(|it| ("TreeEnsemble", INDEXED, it));
    for (operator, rest, (own, reason)) in listed.chain(indexed) {
        let refusal = imported(operator, &[&[own], rest]).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }
}
