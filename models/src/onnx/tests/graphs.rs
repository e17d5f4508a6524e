//! Small graphs that each show one rule.

use super::{assert_refused, imported, model, outline};
use crate::float::Transform;
use crate::onnx::export::{int, ints};
use crate::onnx::proto::{self, attribute_type};

fn with_batch(mut model: proto::Model, batch: i64) -> proto::Model {
    let input = model.graph.as_mut().unwrap().inputs[0].port_type.as_mut().unwrap();
    input.tensor.as_mut().unwrap().shape.as_mut().unwrap().axes[0].length = batch;
    model
}

#[test]
fn one_message_lists_every_offending_node() {
    let graph = model(&[4], |w| {
        w.node("Hardmax", &["x"], []);
        let first = w.node("Loop", &["x"], []);
        let between = w.node("Relu", &[&first], []);
        let second = w.node("Erase\u{1b}[2J", &[&between], []);
        let third = w.node("Tanh", &["x"], [int("fast", 1)]);
        w.node("Add", &[&second, &third], [])
    });
    assert_eq!(
        imported(&graph).err().unwrap().to_string(),
        r#"this ONNX graph is not supported:
  node "tacita/Loop_1" (Loop): this operator is not supported
  node "tacita/Erase\u{1b}[2J_3" (Erase\u{1b}[2J): this operator is not supported
  node "tacita/Tanh_4" (Tanh): attribute "fast" is not supported"#
    );
}

#[test]
fn identity_and_dropout_add_nothing() {
    let graph = model(&[2], |w| {
        let same = w.node("Identity", &["x"], []);
        let same = w.node("Dropout", &[&same], []);
        w.node("LogSoftmax", &[&same], [])
    });
    let network = imported(&graph).unwrap();
    assert_eq!(outline(&network), "");
    assert_eq!(network.heads[0].transform, Transform::LogSoftmax);
}

#[test]
fn the_second_of_two_probabilities_stands_for_both() {
    let picked = |place| {
        imported(&model(&[2], |w| {
            let (softmax, place) = (w.node("Softmax", &["x"], []), w.integers([place]));
            w.node("Gather", &[&softmax, &place], [int("axis", 1)])
        }))
    };
    assert_eq!(picked(1).unwrap().heads[0].transform, Transform::Softmax);
    assert_refused(picked(0), "drops or reorders");
}

#[test]
fn a_last_softmax_stays_whole() {
    let after = |operator, inputs: &[i64]| {
        imported(&model(&[3], |w| {
            let (softmax, indices) = (w.node("Softmax", &["x"], []), w.integers(inputs));
            match operator {
                "Gather" => w.node(operator, &[&softmax, &indices], [int("axis", 1)]),
                _ => w.node(operator, &[&softmax], []),
            }
        }))
    };
    assert_refused(after("Relu", &[]), "must come last");
    assert_refused(after("Gather", &[0, 2, 1]), "drops or reorders");
    assert_refused(after("Gather", &[0, 1]), "drops or reorders");
    assert_eq!(after("Log", &[]).unwrap().heads[0].transform, Transform::LogSoftmax);
}

#[test]
fn a_fixed_batch_must_keep_its_rows_apart() {
    let sum_over = |axis| {
        let graph = model(&[3], |w| {
            let axes = w.integers([axis]);
            let sum = w.node("ReduceSum", &["x", &axes], []);
            w.node("Sub", &["x", &sum], [])
        });
        imported(&with_batch(graph, 3))
    };
    assert_eq!(sum_over(1).unwrap().scores(&[1.0, 2.0, 4.0]), [[-6.0, -5.0, -3.0]]);
    assert_refused(sum_over(0), "mixes the 3 rows");
}

#[test]
fn only_the_input_is_reordered_for_convolutions() {
    let graph = model(&[2, 6, 6], |w| {
        let filters = w.floats(&[2, 2, 3, 3], [0.5; 36]);
        let first = w.node("Conv", &["x", &filters], [ints("pads", &[1; 4])]);
        let first = w.node("Relu", &[&first], []);
        let second = w.node("Conv", &[&first, &filters], [ints("pads", &[1; 4])]);
        let sum = w.node("Add", &[&first, &second], []);
        let pooled = w.node("MaxPool", &[&sum], [ints("kernel_shape", &[3, 3])]);
        let third = w.node("Conv", &[&pooled, &filters], []);
        let (flat, weights) = (w.node("Flatten", &[&third], []), w.floats(&[8, 2], [1.0; 16]));
        w.node("MatMul", &[&flat, &weights], [])
    });
    assert_eq!(
        outline(&imported(&graph).unwrap()),
        "select linear clip linear add max linear linear"
    );
}

#[test]
fn a_layer_that_is_read_twice_keeps_its_scale() {
    let graph = model(&[1], |w| {
        let (weight, ten) = (w.floats(&[1, 1], [2.0]), w.floats(&[], [10.0]));
        let layer = w.node("MatMul", &["x", &weight], []);
        let scaled = w.node("Mul", &[&layer, &ten], []);
        w.node("Concat", &[&layer, &scaled, &weight], [int("axis", 1)])
    });
    assert_eq!(imported(&graph).unwrap().scores(&[3.0]), [[6.0, 60.0, 2.0]]);
}

#[test]
fn a_branch_on_shapes_is_folded() {
    let result_for = |width| {
        let graph = model(&[width], |w| {
            let (size, one) = (w.node("Size", &["x"], []), w.integers([1]));
            let is_one = w.node("Equal", &[&size, &one], []);
            let branch = |name: &str, operator| proto::Attribute {
                name: name.into(),
                graph: model(&[], |w| w.node(operator, &["x"], [])).graph.map(Box::new),
                attribute_type: attribute_type::GRAPH,
                ..Default::default()
            };
            w.node("If", &[&is_one], [branch("then_branch", "Neg"), branch("else_branch", "Relu")])
        });
        imported(&graph).unwrap().scores(&[-1.0, 2.0])
    };
    assert_eq!(result_for(1), [[1.0, -2.0]]);
    assert_eq!(result_for(2), [[0.0, 2.0]]);
}

#[test]
fn weights_must_be_finite() {
    for (operator, weight) in [("MatMul", f32::NAN), ("Mul", f32::INFINITY), ("Div", 0.0)] {
        let graph = model(&[1], |w| {
            let weight = w.floats(&[1, 1], [weight]);
            w.node(operator, &["x", &weight], [])
        });
        assert_refused(imported(&graph), "NaN or infinite");
    }
}

#[test]
fn windows_that_runtimes_disagree_on_are_refused() {
    let pool = |auto_pad: &str, stride, more: Vec<_>| {
        let auto_pad = proto::Attribute {
            name: "auto_pad".into(),
            string: auto_pad.into(),
            attribute_type: attribute_type::STRING,
            ..Default::default()
        };
        let window = vec![auto_pad, ints("kernel_shape", &[2]), ints("strides", &[stride])];
        imported(&model(&[1, 5], |w| w.node("AveragePool", &["x"], [window, more].concat())))
    };
    let (round_up, with_padding) = (int("ceil_mode", 1), int("count_include_pad", 1));
    let overhanging = pool("NOTSET", 2, vec![round_up.clone(), with_padding.clone()]).unwrap();
    assert_eq!(overhanging.scores(&[1.0, 2.0, 3.0, 4.0, 5.0]), [[1.5, 3.5, 5.0]]);
    assert_refused(pool("SAME_UPPER", 5, vec![]), "ambiguous");
    assert_refused(pool("VALID", 2, vec![round_up.clone()]), "ambiguous");
    let dilated = vec![round_up, with_padding, ints("dilations", &[2])];
    assert_refused(pool("NOTSET", 3, dilated), "ambiguous");
}

#[test]
fn the_highest_opset_holds_and_must_be_known() {
    let with_opsets = |versions: [i64; 2]| {
        let mut graph = model(&[1], |w| w.node("Relu", &["x"], []));
        graph.opsets = versions.map(|version| proto::Opset { domain: "".into(), version }).into();
        imported(&graph)
    };
    assert!(with_opsets([1, 29]).is_ok());
    assert_refused(with_opsets([29, 30]), "opset 30 is too new");
}

#[test]
fn the_axis_of_a_masks_classes_is_not_guessed_against_the_last_layer() {
    use tacita_data::{Rows, Schema};

    use crate::quantise::{AnswerKind, Settings, tune};

    let graph = model(&[1, 5], |w| {
        let weights = w.floats(&[3, 1, 1], [1.0, -1.0, 0.3]);
        w.node("Conv", &["x", &weights], [])
    });
    let rows = Rows::new(5, (0..500).map(|at| ((at * at) as f32).sin()).collect());
    let compiled = |classes: &[&str]| {
        let (classes, answers) =
            (classes.iter().map(|&it| it.into()).collect(), [AnswerKind::Mask]);
        let plain = Settings::new(Schema::Array(vec![1, 5]));
        let settings = Settings { classes, answers: answers.into(), ..plain };
        tune(&imported(&graph).unwrap(), &settings, &rows, &|_| 0).map(|it| it.model)
    };
    assert!(compiled(&[]).unwrap_err().to_string().contains("may hold 3 classes"));
    assert_eq!(compiled(&["a", "b", "c"]).unwrap().card().heads[0].classes.len(), 3);
}
