//! Graphs in which two values that depend on the row meet.

use tacita_data::{Rows, Schema};
use tacita_plan::integer::Plan;

use super::{assert_refused, imported, model, outline};
use crate::onnx::export::int;
use crate::onnx::proto;
use crate::quantise::{Reveal, Settings, tune};

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32]) {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?}");
}

#[test]
fn only_different_values_need_a_product() {
    let joined = |operator, order: [i64; 2]| {
        imported(&model(&[2], |w| {
            let order = w.integers(order);
            let other = w.node("Gather", &["x", &order], [int("axis", 1)]);
            w.node(operator, &["x", &other], [])
        }))
    };
    let result = |operator, order| {
        let network = joined(operator, order).unwrap();
        (outline(&network), network.scores(&[4.0, -2.0]).concat())
    };
    assert_eq!(result("Mul", [0, 1]), ("formula*1".into(), vec![16.0, 4.0]));
    assert_eq!(result("Mul", [1, 0]), ("product*1".into(), vec![-8.0, -8.0]));
    assert_eq!(result("Div", [1, 0]), ("formula*1 product*1".into(), vec![-2.0, -0.5]));
    assert_refused(joined("Pow", [1, 0]), "can only be added");
}

#[test]
fn einsum_is_a_product_with_its_axes_in_any_order() {
    let product = |equation: &str| {
        let equation = proto::Attribute {
            name: "equation".into(),
            attribute_type: proto::attribute_type::STRING,
            string: equation.as_bytes().to_vec(),
            ..Default::default()
        };
        imported(&model(&[2, 2], |w| w.node("Einsum", &["x", "x"], [equation])))
    };
    let scores = |equation| product(equation).unwrap().scores(&[1.0, 2.0, 3.0, 4.0]).concat();
    assert_eq!(scores("b i j, b j k -> b i k"), [7.0, 10.0, 15.0, 22.0]);
    assert_eq!(scores("bij,bjk->bki"), [7.0, 15.0, 10.0, 22.0]);
    assert_eq!(scores("bij,bji->bi"), [7.0, 22.0]);
    for equation in ["bii,bjk->bjk", "bij,bjk", "...j,bjk->...k", "bij,bjk->bi", "bi,bi->b"] {
        assert_refused(product(equation), "only a product");
    }
}

#[test]
fn norms_join_the_sizes_of_their_values() {
    for (operator, norm) in [("ReduceL1", 7.0), ("ReduceL2", 5.0), ("ReduceSumSquare", 25.0)] {
        let graph = model(&[2], |w| {
            let axes = w.integers([1]);
            w.node(operator, &["x", &axes], [])
        });
        assert_near(&imported(&graph).unwrap().scores(&[3.0, -4.0])[0], &[norm]);
    }
}

#[test]
fn masked_scores_take_no_part_in_a_softmax() {
    for mask in [f32::NEG_INFINITY, f32::MIN, -1e4] {
        let masked = |mask: [f32; 4]| {
            imported(&model(&[2, 2], |w| {
                let mask = w.floats(&[2, 2], mask);
                let scores = w.node("Add", &["x", &mask], []);
                let weights = w.node("Softmax", &[&scores], []);
                w.node("MatMul", &[&weights, "x"], [])
            }))
        };
        let network = masked([0.0, mask, 3_f32.ln(), 0.0]).unwrap();
        assert_near(&network.scores(&[1.0, 2.0, 5.0, 5.0])[0], &[1.0, 2.0, 2.0, 2.75]);
        assert_refused(masked([mask, mask, 0.0, 0.0]), "hides all");
    }
}

#[test]
fn a_sequence_must_have_its_full_length() {
    let with_length = |length| {
        imported(&model(&[1, 1], |w| {
            let (weights, lengths) = (w.floats(&[1, 1, 1], [0.5]), w.integers([length]));
            w.node("RNN", &["x", &weights, &weights, "", &lengths], [])
        }))
    };
    assert_near(&with_length(1).unwrap().scores(&[2.0])[0], &[1_f32.tanh()]);
    assert_refused(with_length(0), "must have all 1 steps");
}

#[test]
fn a_sharp_softmax_of_biased_scores_compiles() {
    let graph = model(&[2, 3], |w| {
        let (factor, bias) = (w.floats(&[1], [4.0]), w.floats(&[3], [0.5, 0.0, -1.0]));
        let scores = w.node("Mul", &["x", &factor], []);
        let scores = w.node("Add", &[&scores, &bias], []);
        let weights = w.node("Softmax", &[&scores], []);
        let weighted = w.node("Mul", &[&weights, "x"], []);
        w.node("Flatten", &[&weighted], [])
    });
    let rows = Rows::new(6, (0..600).map(|at| ((at * at) as f32).sin()).collect());
    let settings = Settings { reveal: Reveal::Scores, ..Settings::new(Schema::Array(vec![2, 3])) };
    let wires = |plan: &Plan| plan.shapes().iter().map(|it| 1000 * it.wires() as u64).sum();
    let tuned = tune(&imported(&graph).unwrap(), &settings, &rows, &wires).unwrap();
    assert!(tuned.fits[0].error < 0.004);
}

#[test]
fn a_softmax_of_equal_scores_is_in_range() {
    let graph = model(&[2, 4], |w| {
        let weights = w.node("Softmax", &["x"], []);
        let weighted = w.node("Mul", &[&weights, "x"], []);
        w.node("Flatten", &[&weighted], [])
    });
    let rows = Rows::new(8, (0..800).map(|at| 3.0 * ((at * at) as f32).sin()).collect());
    let wires = |plan: &Plan| plan.shapes().iter().map(|it| 1000 * it.wires() as u64).sum();
    let (network, settings) = (imported(&graph).unwrap(), Settings::new(Schema::Array(vec![2, 4])));
    // The divisor is then at its largest, where its reciprocal is all but flat.
    let equal = Rows::new(8, vec![1.0; 8]);
    for bits in 8..=10 {
        let settings = Settings { reveal: Reveal::Scores, bits: Some(bits), ..settings.clone() };
        let model = tune(&network, &settings, &rows, &wires).unwrap().model;
        assert!(model.predict(&equal, 0).is_ok(), "{bits}");
    }
}
