use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tacita_plan::geometry::{Axis, Geometry};

use super::*;
use crate::float::{Activation, Curve, Head, Node, Transform};

/// Factors on the weights, for overflows, subnormal numbers and worse.
const CRAFTED: [f32; 7] = [1.0, 1e-20, 1e-39, 1e3, 1e15, 1e38, f32::NAN];

fn random(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(seed);
    (0..count).map(|_| rng.random_range(-0.6..0.6)).collect()
}

fn build(shape: &[usize], layers: &str) -> Result<Network, LayerError> {
    let layers: Vec<String> = layers.split_terminator(',').map(String::from).collect();
    from_layers(shape, &layers, 3, 0)
}

/// What only an ONNX file can give: groups, dilation, a skip, a concatenation and one logit.
fn branching() -> Network {
    let axis = Axis { input: 4, output: 4, kernel: 3, stride: 1, dilation: 2, padding: 2 };
    let grouped = Geometry { groups: 2, rows: axis, columns: axis, ..Geometry::dense(2, 2) };
    let linear = |input, geometry: Geometry| Operation::Linear {
        input,
        geometry,
        weights: vec![0.0; geometry.weights()],
        bias: vec![0.0; geometry.output_channels()],
    };
    let operations = [
        linear(0, grouped),
        Operation::Activate { input: 1, function: Activation::Curve(Curve::Tanh) },
        linear(2, grouped),
        Operation::Add(3, 1),
        Operation::Add(0, 4),
        Operation::Select {
            inputs: vec![0, 5, 2],
            picks: (0..60).map(|place| (place > 0).then_some(place * 7 % 96 * 2)).collect(),
        },
        linear(6, Geometry::dense(60, 1)),
    ];
    let nodes = operations.map(|operation| Node { name: String::new(), operation }).into();
    Network { nodes, heads: vec![Head::new("", 7, Transform::Sigmoid)], ..Network::new(vec![64]) }
}

/// Networks with random parameters, each with 11 rows.
fn cases() -> impl Iterator<Item = (Network, Vec<f32>, Vec<Label>)> {
    let networks = [
        build(&[5], ""),
        build(&[7], "dense 9,relu,dense 8,leakyrelu,dense 2,sigmoid"),
        build(&[2, 9, 8], "conv 6 3 1 1,tanh,maxpool 2,conv 3 2 2,softplus,avgpool 2,flatten"),
        Ok(branching()),
        from_layers(&[4], &["dense 5".into(), "tanh".into()], 0, 0),
    ];
    networks.into_iter().map(|network| {
        let mut network = network.unwrap();
        network.set_parameters(&random(network.parameter_count(), 1));
        let values = random(11 * network.widths()[0], 2);
        let label = |row: u32| match network.heads[0].transform {
            Transform::Identity => Label::Number(row as f32 / 2.0 - 2.5),
            _ => Label::Class(row % 2),
        };
        let labels = (0..11).map(label).collect();
        (network, values, labels)
    })
}

fn length(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|x| x * x).sum::<f64>().sqrt()
}

#[test]
fn gradients_match_central_differences() {
    const STEP: f32 = 5e-4;
    for (mut network, values, labels) in cases() {
        let rows = Labelled { values: &values, labels: &labels };
        let (parameters, gradient) = (network.parameters(), network.gradient(rows).sum);
        let errors = gradient.iter().enumerate().map(|(place, &slope)| {
            let [below, above] = [-STEP, STEP].map(|step| {
                let mut moved = parameters.clone();
                moved[place] += step;
                network.set_parameters(&moved);
                network.losses(rows).into_iter().map(f64::from).sum::<f64>()
            });
            (above - below) / f64::from(2.0 * STEP) - f64::from(slope)
        });
        let relative = length(errors) / length(gradient.iter().map(|&x| x.into()));
        assert!(relative < 0.01, "{relative}");
    }
}

#[test]
fn clipping_shortens_each_row_alone() {
    for (network, values, labels) in cases() {
        for clip in [0.01, 1.0, 20.0] {
            let mut expected = vec![0.0; network.parameter_count()];
            for (values, labels) in values.chunks(values.len() / 11).zip(labels.chunks(1)) {
                let gradient = network.gradient(Labelled { values, labels }).sum;
                let longest = length(gradient.iter().map(|&x| x.into())).max(f64::from(clip));
                expected.iter_mut().zip(gradient).for_each(|(x, y)| *x += f64::from(y) / longest);
            }
            let rows = Labelled { values: &values, labels: &labels };
            let found = Steady::new(&network).clipped_gradient(rows, Clipping::At(clip));
            let errors = found.sum.iter().zip(&expected).map(|(&x, y)| x as f64 / CLIP_UNITS - y);
            assert!(length(errors) < 0.02);
        }
    }
}

#[test]
fn no_weights_let_one_row_move_the_clipped_sum_further_than_the_clip() {
    for (mut network, values, labels) in cases() {
        let (parameters, width) = (network.parameters(), values.len() / 11);
        let clippings = [Clipping::At(0.01), Clipping::Even];
        for (factor, clipping) in CRAFTED.into_iter().flat_map(|it| clippings.map(|way| (it, way)))
        {
            network.set_parameters(&parameters.iter().map(|x| x * factor).collect::<Vec<_>>());
            let [with, without] = [0, 1].map(|first| {
                let rows = Labelled { values: &values[first * width..], labels: &labels[first..] };
                Steady::new(&network).clipped_gradient(rows, clipping).sum
            });
            let moved = length(with.iter().zip(without).map(|(x, y)| (x - y) as f64));
            assert!(moved <= CLIP_UNITS, "{factor}: {}", moved / CLIP_UNITS);
        }
    }
}

#[test]
fn no_weights_lead_a_steady_network_to_a_slow_number() {
    for (mut network, values, _) in cases() {
        let (parameters, width) = (network.parameters(), values.len() / 11);
        for factor in CRAFTED {
            network.set_parameters(&parameters.iter().map(|x| x * factor).collect::<Vec<_>>());
            let traced = Steady::new(&network).trace(&values[..width]).values.concat();
            assert!(traced.iter().all(|&x| x == 0.0 || (x * x).is_normal()), "{factor}");
        }
    }
}

#[test]
fn a_row_that_overflows_is_worked_like_any_other() {
    let mut network = build(&[1], "").unwrap();
    network.set_parameters(&[3e38, -3e38, 0.0, 0.0, 0.0, 0.0]);
    let rows = Labelled { values: &[9.0], labels: &[Label::Class(1)] };
    let sum = Steady::new(&network).clipped_gradient(rows, Clipping::At(1.0)).sum;
    assert!(length(sum.into_iter().map(|x| x as f64)) > 0.99 * CLIP_UNITS);
}

#[test]
fn under_even_clipping_the_true_risk_makes_the_gradients_cancel() {
    let mut network = from_layers(&[2], &["dense 3".into(), "tanh".into()], 2, 0).unwrap();
    let (values, labels) =
        ([0.7, -2.0].repeat(50), (0..50).map(|it| Label::Class(u32::from(it == 0))));
    let scores = network.scores(&values[..2]).remove(0);
    let mut parameters = network.parameters();
    parameters[network.score_biases().unwrap()][0] += scores[1] - scores[0] + 49f32.ln();
    network.set_parameters(&parameters);
    let rows = Labelled { values: &values, labels: &labels.collect::<Vec<_>>() };
    let [even, clipped] = [Clipping::Even, Clipping::At(0.5)].map(|clipping| {
        let sum = Steady::new(&network).clipped_gradient(rows, clipping).sum;
        length(sum.into_iter().map(|x| x as f64)) / CLIP_UNITS
    });
    assert!(even < 0.01 && clipped > 1.0, "{even} and {clipped}");
}

#[test]
fn only_the_signs_of_latent_weights_count() {
    let mut network = build(&[2, 4, 4], "binary conv 3 2,sign,binary dense 5,relu").unwrap();
    network.round_activations(3);
    let (values, labels) = (random(11 * 32, 2), [Label::Class(1); 11]);
    let gradients = |network: &Network| {
        let rows = Labelled { values: &values, labels: &labels };
        let steady = Steady::new(network).clipped_gradient(rows, Clipping::Even);
        (network.losses(rows), network.gradient(rows).sum, steady.sum)
    };
    let (before, mut parameters) = (gradients(&network), network.parameters());
    assert_eq!(network.latent_places().len(), 2);
    for (places, _) in network.latent_places() {
        assert!(before.1[places.clone()].iter().any(|&slope| slope != 0.0));
        parameters[places].iter_mut().for_each(|weight| *weight *= weight.abs());
    }
    network.set_parameters(&parameters);
    assert!(gradients(&network) == before);
}

#[test]
fn bad_layers_are_named() {
    for (layers, expected) in [
        ("relu,dens 3", "layer 2, \"dens 3\": the layers are"),
        ("binary relu", "the layers are"),
        ("binary", "the layers are"),
        ("dense 0", "only padding"),
        ("dense -1", "whole numbers"),
        ("conv 4 29", "larger than its input"),
        ("dense 4,maxpool 2", "larger than its input"),
        ("dense 65536", "limit"),
        ("conv 65536 65536 1 65536", "limit"),
    ] {
        let message = build(&[1, 28, 28], layers).err().unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
