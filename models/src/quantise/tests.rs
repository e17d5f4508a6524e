//! Random graphs of every operation, against the float evaluator.

mod products;
mod robustness;
mod signs;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use tacita_plan::arbitrary;
use tacita_plan::card::{Answer, EncodeError, Range, Readout};
use tacita_plan::geometry::{Axis, Geometry, Windows};
use tacita_plan::integer::Stage;

use super::*;
use crate::float::{self, Activation, Curve, Operation, Transform};

const RELU: Activation = Activation::RELU;

struct Builder {
    network: Network,
    random: StdRng,
}

impl Builder {
    fn new(width: usize, seed: u64) -> Self {
        Self { network: Network::new(vec![width]), random: StdRng::seed_from_u64(seed) }
    }

    fn numbers(&mut self, count: usize, size: f32) -> Vec<f32> {
        (0..count).map(|_| self.random.random_range(-size..size)).collect()
    }

    fn rows(&mut self, count: usize) -> Rows {
        let width = self.width(0);
        Rows::new(width, self.numbers(count * width, 2.0))
    }

    fn width(&self, value: usize) -> usize {
        self.network.widths()[value]
    }

    fn push(&mut self, operation: Operation) -> usize {
        self.network.push("", operation)
    }

    fn linear(&mut self, input: usize, geometry: Geometry) -> usize {
        let weights = self.numbers(geometry.weights(), 2.0 / (geometry.fan_in() as f32).sqrt());
        let bias = self.numbers(geometry.output_channels(), 0.5);
        self.push(Operation::Linear { input, geometry, weights, bias })
    }

    fn dense(&mut self, input: usize, outputs: usize) -> usize {
        self.linear(input, Geometry::dense(self.width(input), outputs))
    }

    fn activate(&mut self, input: usize, function: Activation) -> usize {
        self.push(Operation::Activate { input, function })
    }

    fn head(&mut self, value: usize, transform: Transform) {
        let name = format!("value{value}");
        self.network.heads.push(float::Head::new(name, value, transform));
    }

    /// A dense layer and its activation.
    fn layer(&mut self, input: usize, outputs: usize, function: Activation) -> usize {
        let sums = self.dense(input, outputs);
        self.activate(sums, function)
    }

    /// Ends the network in a dense layer, which is a head.
    fn ending(mut self, input: usize, outputs: usize, transform: Transform) -> Self {
        let scores = self.dense(input, outputs);
        self.head(scores, transform);
        self
    }

    fn picks(&mut self, count: usize, among: usize) -> Vec<Option<u32>> {
        let random = &mut self.random;
        let gaps = if random.random() { 0.0 } else { 0.1 };
        let mut pick = || (!random.random_bool(gaps)).then(|| random.random_range(0..among as u32));
        (0..count).map(|_| pick()).collect()
    }

    /// `input`, padded or cut to `width` if it has another.
    fn resized(&mut self, input: usize, width: usize) -> usize {
        if self.width(input) == width {
            return input;
        }
        let picks = self.picks(width, self.width(input));
        self.push(Operation::Select { inputs: vec![input], picks })
    }

    fn windows(&mut self, width: usize) -> Windows {
        let (size, count) = (self.random.random_range(1..4), self.random.random_range(2..9));
        let mut members = self.picks(size * count, width);
        members.iter_mut().step_by(size).for_each(|first| _ = first.get_or_insert(0));
        Windows { size, members }
    }

    fn any_node(&mut self) -> usize {
        let input = self.network.nodes.len();
        let (width, other) = (self.width(input), self.random.random_range(0..=input));
        let operation = match self.random.random_range(0..12) {
            0 => return self.dense(input, 6),
            1 | 2 => {
                let geometry = arbitrary::geometry(&mut self.random);
                let input = self.resized(input, geometry.inputs());
                return self.linear(input, geometry);
            }
            3 => {
                let (scale, offset) = (self.numbers(width, 2.0), self.numbers(width, 1.0));
                let same = |numbers: Vec<f32>| vec![numbers[0]; width];
                match self.random.random() {
                    true => Operation::Affine { input, scale, offset },
                    false => Operation::Affine { input, scale: same(scale), offset: same(offset) },
                }
            }
            4 => Operation::Add(input, self.resized(other, width)),
            5 => {
                let inputs = [input, other][..self.random.random_range(1..=2)].to_vec();
                let all: usize = inputs.iter().map(|&input| self.width(input)).sum();
                let mut picks: Vec<_> = (0..all as u32).map(Some).collect();
                picks.shuffle(&mut self.random);
                Operation::Select { inputs, picks }
            }
            6 => Operation::MaxPool { input, windows: self.windows(width) },
            7 => Operation::SumPool { input, windows: self.windows(width) },
            8 => return self.activate(input, RELU),
            9 => return self.activate(input, Activation::Clip { low: -0.7, high: 0.9 }),
            10 => return self.activate(input, Activation::Curve(Curve::Tanh)),
            _ => {
                let slopes = self.numbers(width, 0.5);
                return self.activate(input, Activation::Curve(Curve::Leaky { slopes }));
            }
        };
        self.push(operation)
    }

    fn settings(&self, reveal: Reveal) -> Settings {
        Settings { reveal, ..Settings::new(Schema::Array(self.network.input_shape.clone())) }
    }

    fn compile(&mut self, settings: &Settings) -> Result<Model, Error> {
        let rows = self.rows(100);
        from_rows(&self.network, settings, &rows, &wires)
    }

    /// For each head, on new rows.
    fn agreements(&mut self, model: &Model) -> Vec<Agreement> {
        let rows = self.rows(200);
        agreements(&self.network, model.card(), &rows, &model.predict(&rows, 0).unwrap())
    }
}

/// A stand-in for an engine's cost.
fn wires(plan: &Plan) -> u64 {
    let accumulators = plan.stages.iter().map(|stage| match stage {
        Stage::Linear(linear) => linear.outputs() as u64 * u64::from(linear.accumulator_bits),
        _ => 0,
    });
    let tensors = plan.shapes().into_iter().map(|it| it.wires() as u64);
    accumulators.chain(tensors).sum()
}

fn any_graph(seed: u64) -> Builder {
    let mut builder = Builder::new(8, seed);
    let last = (0..1 + seed % 7).map(|_| builder.any_node()).last().unwrap();
    builder.head(last, Transform::Identity);
    builder
}

fn perceptron(outputs: usize, transform: Transform) -> Builder {
    let mut builder = Builder::new(6, 1);
    let hidden = builder.layer(0, 12, RELU);
    builder.ending(hidden, outputs, transform)
}

/// The size of the largest number that `network` meets on `rows`.
fn largest_value(network: &Network, rows: &Rows) -> f64 {
    let values = network.trace(rows.values()).values.concat();
    values.into_iter().map(f32::abs).fold(0.0, f32::max).into()
}

#[test]
fn lowering_keeps_the_function_of_any_graph() {
    for seed in 0..3000 {
        let mut builder = any_graph(seed);
        let settings = builder.settings(Reveal::Scores);
        let (row, network) = (builder.rows(1), &builder.network);
        let graph = Blueprint::new(network, &settings, &Rows::default()).unwrap().graph;
        let lowered = &graph.network.trace(row.values()).values[graph.heads[0]];
        let expected = &network.scores(row.values())[0];
        assert_eq!(lowered.len(), expected.len(), "seed {seed}");
        assert!(lowered.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "seed {seed}");
    }
}

#[test]
fn any_graph_keeps_its_scores() {
    let mut unanswered = 0;
    for seed in 0..100 {
        let mut builder = any_graph(seed);
        let (settings, rows) = (builder.settings(Reveal::Scores), builder.rows(100));
        let network = &builder.network;
        let size = largest_value(network, &rows);
        let (model, allowed) =
            (from_rows(network, &settings, &rows, &wires).unwrap(), 0.004 * size);
        let answers = model.predict(&rows, 0).unwrap();
        let seen = agreements(&builder.network, model.card(), &rows, &answers)[0];
        assert!(seen.largest_error.unwrap() < allowed, "seed {seed}: {seen:?}");
        let new_rows = builder.rows(200);
        let errors = robustness::errors(&builder.network, &model, &new_rows);
        assert!(errors.iter().flatten().all(|&it| it < allowed), "seed {seed}");
        unanswered += errors.iter().filter(|error| error.is_none()).count();
    }
    // A new row may switch on what no calibration row did.
    assert!(unanswered <= 20, "{unanswered} new rows got no answer");
}

#[test]
fn a_maximum_follows_the_clamp_however_it_was_written() {
    for function in [RELU, Activation::Curve(Curve::Sigmoid)] {
        let kinds = [true, false].map(|pools_first| {
            let mut builder = Builder::new(6, 0);
            let rows = Axis { output: 4, kernel: 3, ..Axis::pointwise(6) };
            let mut value = builder.linear(0, Geometry { rows, ..Geometry::dense(1, 2) });
            let windows = Windows { size: 2, members: [0, 2, 4, 6, 1, 3, 5, 7].map(Some).into() };
            for pools in [pools_first, !pools_first] {
                value = match pools {
                    true => {
                        builder.push(Operation::MaxPool { input: value, windows: windows.clone() })
                    }
                    false => builder.activate(value, function.clone()),
                };
            }
            let mut builder = builder.ending(value, 3, Transform::Softmax);
            let model = builder.compile(&builder.settings(Reveal::Label)).unwrap();
            assert!(builder.agreements(&model)[0].equal_labels.unwrap() >= 198);
            let kind = |stage: &Stage| match stage {
                Stage::Lookup(lookup) => format!("{} tables", lookup.tables),
                other => other.name().into(),
            };
            model.card().plan.stages.iter().map(kind).collect::<Vec<_>>().join(", ")
        });
        let tables = if matches!(function, Activation::Curve(_)) { "2 tables, " } else { "" };
        assert_eq!(kinds, [format!("linear, max pool, {tables}linear").as_str(); 2]);
    }
}

#[test]
fn a_residual_is_one_more_term() {
    let mut builder = Builder::new(6, 0);
    let first = builder.layer(0, 8, RELU);
    let second = builder.dense(first, 8);
    let sum = builder.push(Operation::Add(first, second));
    let sum = builder.activate(sum, RELU);
    let mut builder = builder.ending(sum, 2, Transform::Identity);
    let model = builder.compile(&builder.settings(Reveal::Label)).unwrap();
    let sources: Vec<_> = model.card().plan.stages.iter().map(Stage::sources).collect();
    assert_eq!(sources, [vec![0], vec![1, 1], vec![2]]);
}

#[test]
fn every_kind_of_head_agrees_with_the_network() {
    let transforms =
        [Transform::Identity, Transform::Softmax, Transform::LogSoftmax, Transform::Sigmoid];
    let shapes = transforms.iter().flat_map(|&transform| [(2, transform), (4, transform)]);
    for (outputs, transform) in shapes.chain([(1, Transform::Sigmoid), (1, Transform::Identity)]) {
        for (reveal, threshold) in
            [Reveal::Label, Reveal::Scores].into_iter().flat_map(|it| [(it, None), (it, Some(0.6))])
        {
            let mut builder = perceptron(outputs, transform);
            let classes =
                ["a", "b", "c", "d"][..outputs.max(2)].iter().map(|&it| it.into()).collect();
            let answers = vec![AnswerKind::Label];
            let settings = Settings { classes, threshold, answers, ..builder.settings(reveal) };
            let model = builder.compile(&settings);
            if outputs > 2 && threshold.is_some() {
                assert_eq!(model.unwrap_err(), Error::Threshold);
                continue;
            }
            let model = model.unwrap();
            let Agreement { equal_labels, largest_error, .. } = builder.agreements(&model)[0];
            let case = format!("{outputs} {transform:?} {reveal:?} {threshold:?}");
            assert!(equal_labels.unwrap() >= 198, "{case}");
            let revealed = model.card().plan.output_shapes()[0].values();
            match reveal {
                Reveal::Label => assert_eq!((largest_error, revealed), (None, 1), "{case}"),
                Reveal::Scores => assert!(largest_error.unwrap() < 0.01, "{case}"),
            }
        }
    }
}

#[test]
fn several_heads_are_named_in_their_columns() {
    let mut builder = perceptron(3, Transform::Softmax).ending(2, 1, Transform::Identity);
    let model = builder.compile(&builder.settings(Reveal::Label)).unwrap();
    assert_eq!(model.card().columns(), ["value3_label", "value4_value"]);
    let agreements = builder.agreements(&model);
    assert!(agreements[0].equal_labels.unwrap() >= 198);
    assert!(agreements[1].largest_error.unwrap() < 0.01);
}

#[test]
fn a_softmax_hides_what_its_probabilities_do_not_depend_on() {
    let answers = [0.0, 3.0].map(|shift| {
        let mut builder = Builder::new(1, 0);
        let (weights, bias) = (vec![shift, shift + 1.0, shift - 30.0], vec![0.0; 3]);
        let geometry = Geometry::dense(1, 3);
        let scores = builder.push(Operation::Linear { input: 0, geometry, weights, bias });
        builder.head(scores, Transform::Softmax);
        let model = builder.compile(&builder.settings(Reveal::Scores)).unwrap();
        let (card, rows) = (model.card(), Rows::new(1, vec![1.0]));
        let Readout::Softmax(scale) = card.heads[0].readout else { panic!("not a softmax") };
        let codes = card.encode(&rows, 0).unwrap();
        let gaps = tacita_plan::integer::evaluate(&card.plan, model.parameters(), &codes);
        assert_eq!(gaps[1..], [0, (1 << scale.bits) - 1]);
        assert_eq!(card.cells(&card.decode(&gaps).unwrap().unwrap())[3], "0");
        f64::from(gaps[0]) * scale.step
    });
    assert!(answers.iter().all(|gap| (gap - 1.0).abs() < 0.01), "{answers:?}");
}

#[test]
fn a_regression_does_not_saturate_within_the_accepted_range() {
    let mut builder = Builder::new(1, 0);
    let value = builder.push(Operation::Affine { input: 0, scale: vec![50.0], offset: vec![1e4] });
    builder.head(value, Transform::Identity);
    let model = builder.compile(&builder.settings(Reveal::Label)).unwrap();
    let answers = model.predict(&Rows::new(1, vec![-17.0, 17.0]), 0).unwrap();
    for (answer, expected) in answers.iter().zip([9150.0, 10850.0]) {
        let Answer::Value(value) = answer[0] else { panic!("{answer:?}") };
        assert!((value - expected).abs() < 0.2, "{value}");
    }
}

#[test]
fn dearer_bytes_buy_fewer_bits_within_the_tolerance() {
    let mut builder = perceptron(4, Transform::Identity);
    let (settings, rows) = (builder.settings(Reveal::Label), builder.rows(500));
    let [cheap, dear] = [1, 10_000].map(|price| {
        from_rows(&builder.network, &settings, &rows, &|plan| price * wires(plan)).unwrap()
    });
    assert!(10 * wires(&dear.card().plan) < 9 * wires(&cheap.card().plan));
    assert!(builder.agreements(&dear)[0].equal_labels.unwrap() >= 196);
}

#[test]
fn close_calls_tighten_the_tolerance() {
    let allowance =
        |lead: f32| heads::Kind::Largest.allowance(1, 1.0, [&[0.0, lead, -2.0][..]].into_iter());
    assert_eq!(allowance(1.0), allowance(5.0));
    assert!([0.0, allowance(0.0), allowance(0.02), allowance(1.0)].is_sorted_by(|a, b| a < b));
}

#[test]
fn fixed_bits_apply_to_inputs_and_activations() {
    let mut builder = perceptron(4, Transform::Identity);
    for bits in FIXED_BITS {
        let settings = Settings { bits: Some(bits), ..builder.settings(Reveal::Label) };
        let shapes = builder.compile(&settings).unwrap().card().plan.shapes();
        assert_eq!([shapes[0].bits, shapes[1].bits], [bits; 2]);
    }
}

#[test]
fn the_card_shows_no_single_value_and_refuses_only_far_beyond_them() {
    let builder = perceptron(4, Transform::Softmax);
    let compile = |extreme: f32| {
        let values = (0..30).flat_map(|row| [extreme.min(40.0 + 2.0 * row as f32); 6]);
        let rows = Rows::new(6, values.collect());
        from_rows(&builder.network, &builder.settings(Reveal::Label), &rows, &wires).unwrap()
    };
    let model = compile(93.1);
    assert_eq!(model.card().encoding, compile(93.7).card().encoding);
    let encode = |value: f32| {
        model.card().encode(&Rows::new(6, vec![50.0, value, 50.0, 50.0, 50.0, 50.0]), 4)
    };
    assert!(encode(300.0).is_ok());
    assert!(matches!(encode(1e9), Err(EncodeError::OutOfRange { row: 5, .. })));
    assert!(matches!(encode(f32::INFINITY), Err(EncodeError::OutOfRange { .. })));
    assert_eq!(encode(f32::NAN), Err(EncodeError::Missing { row: 5, place: "value 2".into() }));
}

#[test]
fn constant_rows_and_degenerate_weights_compile() {
    for weight in [0.0, 1e-20, 1e6] {
        let mut builder = perceptron(4, Transform::Identity);
        let Operation::Linear { weights, .. } = &mut builder.network.nodes[0].operation else {
            panic!()
        };
        weights.fill(weight);
        for rows in [Rows::new(6, vec![3.0; 6 * MIN_ROWS]), builder.rows(50)] {
            let network = &builder.network;
            let model =
                from_rows(network, &builder.settings(Reveal::Scores), &rows, &wires).unwrap();
            let agreement =
                agreements(network, model.card(), &rows, &model.predict(&rows, 0).unwrap());
            let allowed = 0.004 * largest_value(network, &rows);
            assert!(agreement[0].largest_error.unwrap() < allowed, "{weight}: {agreement:?}");
        }
    }
}

#[test]
fn bad_calibration_is_refused_with_its_cause() {
    let mut builder = perceptron(4, Transform::Identity);
    let (settings, one_row) = (builder.settings(Reveal::Label), builder.rows(1));
    let refusal = |rows: &Rows| from_rows(&builder.network, &settings, rows, &wires).unwrap_err();
    assert!(refusal(&one_row).to_string().contains("at least 20 rows"));
    let mut values = vec![1.0; 6 * MIN_ROWS];
    values[8] = f32::NAN;
    assert_eq!(refusal(&Rows::new(6, values)), Error::BadValue { row: 2, place: "value 3".into() });
    assert!(matches!(refusal(&Rows::new(6, vec![f32::MAX; 6 * MIN_ROWS])), Error::NotFinite(_)));
    let two_names = Settings { classes: vec!["a".into(), "b".into()], ..settings };
    assert_eq!(builder.compile(&two_names).unwrap_err(), Error::Classes { names: 2, scores: 4 });
}
