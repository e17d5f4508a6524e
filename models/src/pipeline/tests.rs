use rand::{RngExt, SeedableRng, rngs::StdRng};
use tacita_data::Rows;
use tacita_plan::Model;
use tacita_plan::card::{
    CardFields, EVEN_BITS, EncodeError, Encoding, Field, Spacing, Version, even_step, key, keyed,
};
use tacita_plan::integer::{evaluate, largest_code};

use super::*;
use crate::quantise::{Reveal, Settings};
use crate::trees::{Forest, Link, Node, Test, Tree};

const WARDS: [&str; 3] = ["east", "north", "west"];

/// An imputed number, a binned one and a text, into a logistic model that may vote with a tree.
fn pipeline(fill: f64, has_trees: bool) -> Pipeline {
    let mut graph = Graph::default();
    let [age, dose] = ["age", "dose"].map(|it| graph.column(Column::doubles(Some(it.into()), &[])));
    let ward = graph.column(Column::texts(Some("ward".into())));
    let (age, is_high) =
        (graph.impute(age, f64::NAN, fill), graph.with("GreaterOrEqual", dose, 0.3));
    let mut features = vec![age.unwrap(), is_high.unwrap()];
    let numbers = WARDS.map(|text| graph.text(text, Some(ward)));
    let ward = graph.impute(ward, f64::NAN, numbers[fill as usize % 3]).unwrap();
    let among = |set: &[f64]| Table {
        entries: set.iter().map(|&it| (it, 1.0)).collect(),
        other: 0.0,
        gap: 0.0,
    };
    let is_known = graph.table(ward, among(&numbers)).unwrap();
    graph.demand(is_known);
    features.extend(numbers.map(|number| graph.table(ward, among(&[number])).unwrap()));
    let logit =
        graph.sum(-2.0, features.iter().copied().zip([0.03, 1.0, 0.5, -0.7, 0.2]).collect());
    let mut chance = graph.apply("Sigmoid", &[logit.unwrap()]).unwrap();
    if has_trees {
        let split = |column, cut, yes| {
            let test = Test { column, holds_at_first: true, cuts: vec![cut], holds_for_gap: true };
            Node::Split { test, yes, no: yes + 1 }
        };
        let mut nodes = vec![split(0, 50.5, 1), split(3, 0.5, 3)];
        nodes.extend([0.9, 0.1, 0.4].map(|share| Node::Leaf(vec![share])));
        let forest = Forest { trees: vec![Tree { nodes, first_score: 0 }], base: vec![0.0] };
        let [share, _] = graph.trees(forest, Link::Shares, features).unwrap();
        chance = graph.sum(0.0, vec![(chance, 0.5), (share[0], 0.5)]).unwrap();
    }
    let rivals = graph.both(chance).unwrap();
    let ending = Ending::Classes { names: Vec::new(), chances: Some(rivals.clone()), rivals };
    Pipeline::new(graph, ending).unwrap()
}

fn compiled(pipeline: &Pipeline) -> (Layout, Model) {
    let (layout, random) = (pipeline.layout().unwrap(), &mut StdRng::seed_from_u64(0));
    let row = |_| [random.random_range(20.0..90.0), random.random(), 0.0, 1.0, 0.0];
    let rows = Rows::new(5, (0..100).flat_map(row).collect());
    let settings = Settings { reveal: Reveal::Scores, ..Settings::new(layout.schema.clone()) };
    let model = compile(pipeline, &layout, &settings, &rows).unwrap().model;
    (layout, model)
}

/// The values of the row that `code` is taken for.
fn values(field: &Field, code: u32, bits: u32) -> Vec<f32> {
    let number = |number| vec![if code == 0 && field.takes_gaps { f32::NAN } else { number }];
    match field.spacing {
        Spacing::Even(_) if code.is_multiple_of(1 << EVEN_BITS) => vec![f32::NAN],
        Spacing::Even(range) => number(
            (f64::from(range.low) + f64::from(code % (1 << EVEN_BITS)) * even_step(range)) as f32,
        ),
        Spacing::Exact(range) => number(keyed(code.clamp(key(range.low), key(range.high)))),
        _ => match code & largest_code(bits) {
            0 => vec![f32::NAN; 3],
            code => (1..=3).map(|own| f32::from(own == code.min(3))).collect(),
        },
    }
}

#[test]
fn every_input_of_the_circuit_gets_the_answer_of_some_row() {
    let random = &mut StdRng::seed_from_u64(1);
    for has_trees in [false, true] {
        let pipeline = pipeline(61.0, has_trees);
        let (layout, model) = compiled(&pipeline);
        let Encoding::Fields(fields) = &model.card().encoding else { panic!("another encoding") };
        for _ in 0..2000 {
            let mut code = |_| {
                let typical = key(random.random_range(-1.0..100.0));
                [0, typical, random.random(), random.random_range(0..6)][random.random_range(0..4)]
            };
            let codes = [0, 1, 2].map(&mut code);
            let bits = if has_trees { u32::BITS } else { 2 };
            let row: Vec<_> =
                fields.iter().zip(codes).flat_map(|(it, code)| values(it, code, bits)).collect();
            let outputs = evaluate(&model.card().plan, model.parameters(), &codes);
            let answer = model.card().decode(&outputs).unwrap().unwrap().remove(0);
            let truth = pipeline.answer(&layout, &row, None);
            assert!((answer.scores()[1] - truth.scores[1]).abs() < 1e-4, "{codes:?}, {row:?}");
        }
    }
}

#[test]
fn the_card_is_the_same_whatever_is_imputed() {
    for (has_trees, fill) in [(false, 62.0), (true, 62.0), (true, 63.0)] {
        let [(_, one), (_, other)] = [31.0, fill].map(|fill| compiled(&pipeline(fill, has_trees)));
        let version = one.card().version;
        assert_eq!(one.card().to_fields(), CardFields { version, ..other.card().to_fields() });
        let gaps = Rows::new(5, vec![f32::NAN, 0.1, f32::NAN, f32::NAN, f32::NAN]);
        assert_eq!(one.card().encode(&gaps, 0).unwrap(), [0, key(0.1), 0]);
        assert_ne!(one.predict(&gaps, 0), other.predict(&gaps, 0));
    }
}

/// The card of a lone tree on one imputed number, with each of `tests` below the last.
fn card_of_tree(fill: f64, encode: fn(&mut Graph, Id) -> Vec<Id>, tests: &[Test]) -> CardFields {
    let mut graph = Graph::default();
    let column = graph.column(Column::singles(Some("dose".into())));
    let imputed = graph.impute(column, f64::NAN, fill).unwrap();
    let step = |(at, test): (usize, &Test)| {
        [Node::Split { test: test.clone(), yes: 2 * at + 1, no: 2 * at + 2 }, Node::Leaf(vec![1.0])]
    };
    let nodes = tests.iter().enumerate().flat_map(step).chain([Node::Leaf(vec![0.0])]).collect();
    let forest = Forest { trees: vec![Tree { nodes, first_score: 0 }], base: vec![0.0] };
    let features = encode(&mut graph, imputed);
    let [_, values] = graph.trees(forest, Link::Identity, features).unwrap();
    let pipeline = Pipeline::new(graph, Ending::Values(values)).unwrap();
    let layout = pipeline.layout().unwrap();
    let rows = Rows::new(1, [1.0, 2.0, 3.0, f32::NAN].repeat(5));
    let model =
        compile(&pipeline, &layout, &Settings::new(layout.schema.clone()), &rows).unwrap().model;
    for (row, answer) in rows.iter().zip(model.predict(&rows, 0).unwrap()) {
        assert!(
            (answer[0].scores()[0] - pipeline.answer(&layout, row, None).scores[0]).abs() < 1e-4
        );
    }
    CardFields { version: Version::default(), ..model.card().to_fields() }
}

#[test]
fn the_card_of_a_lone_tree_is_the_same_whatever_number_is_imputed() {
    // One more threshold would widen the ranks.
    let below = |cut: u8| Test {
        column: 0,
        holds_at_first: true,
        cuts: vec![cut.into()],
        holds_for_gap: true,
    };
    let tests: Vec<_> = (0..63).map(below).collect();
    let card = |fill| card_of_tree(fill, |_, x| vec![x], &tests);
    assert_eq!(card(-1.0), card(30.5));

    let encode = |graph: &mut Graph, x| {
        let entries = [1.0, 1.5, 2.0, 2.5, 3.0].map(|it| (it, it)).into();
        vec![graph.table(x, Table { entries, other: 0.0, gap: 0.0 }).unwrap()]
    };
    let card = |fill| card_of_tree(fill, encode, &[Test::among(0, vec![2.0], false)]);
    assert_eq!(card(1.0), card(2.0));
}

#[test]
fn the_card_does_not_list_an_imputed_mean_among_an_encoders_numbers() {
    let encode = |graph: &mut Graph, x| {
        let entries = [1.0, 1.75, 2.0, 3.0, 4.0].map(|it| (it, it)).into();
        let known = graph.table(x, Table { entries, other: 0.0, gap: 0.0 }).unwrap();
        graph.demand(known);
        vec![known]
    };
    let card = card_of_tree(1.75, encode, &[Test::among(0, vec![1.75], false)]);
    let Encoding::Fields(fields) = card.encoding else { panic!("another encoding") };
    assert_eq!(fields[0].spacing, Spacing::Listed(vec![1.0, 2.0, 3.0, 4.0]));
}

#[test]
fn a_staircase_steps_halfway_between_its_points() {
    let mut graph = Graph::default();
    let score = graph.column(Column::singles(Some("score".into())));
    let distances = [0.25, 0.75].map(|point| {
        let lead = graph.with("Sub", score, point).unwrap();
        graph.apply("Abs", &[lead]).unwrap()
    });
    let place = graph.nearest(&distances).unwrap();
    let pipeline = Pipeline::new(graph, Ending::Values(vec![place])).unwrap();
    let layout = pipeline.layout().unwrap();
    let rows = Rows::new(1, [0.5, 0.5_f32.next_up()].repeat(10));
    let model =
        compile(&pipeline, &layout, &Settings::new(layout.schema.clone()), &rows).unwrap().model;
    let answers = model.predict(&rows, 0).unwrap();
    assert_eq!([0, 1].map(|row| answers[row][0].scores()[0].round()), [0.0, 1.0]);
}

#[test]
fn a_bin_starts_exactly_at_its_edge_and_two_categories_are_refused() {
    let (_, model) = compiled(&pipeline(61.0, false));
    let answer = |dose, east| model.predict(&Rows::new(5, vec![40.0, dose, east, 1.0, 0.0]), 0);
    assert_eq!(answer(0.3, 0.0), answer(1e30, 0.0));
    assert_eq!(answer(0.3_f32.next_down(), 0.0), answer(-1e30, 0.0));
    assert_ne!(answer(0.3, 0.0), answer(0.3_f32.next_down(), 0.0));
    let unlisted = EncodeError::Unlisted { row: 1, place: "column \"ward\"".into() };
    assert_eq!(answer(0.3, 1.0), Err(unlisted.into()));
}

#[test]
fn inputs_get_back_the_names_that_an_exporter_has_changed() {
    let named = |header: [&str; 3]| {
        let mut graph = Graph::default();
        let terms = ["Age__y_", "_24h_urine", "Na+"]
            .map(|name| (graph.column(Column::singles(Some(name.into()))), 1.0));
        let sum = graph.sum(0.0, terms.into()).unwrap();
        let mut pipeline = Pipeline::new(graph, Ending::Values(vec![sum])).unwrap();
        pipeline.name_inputs(&header.map(String::from), false)?;
        let schema = pipeline.layout()?.schema;
        Ok::<Vec<_>, String>(schema.columns().iter().map(|it| it.name.clone()).collect())
    };
    assert_eq!(named(["Na+", "24h urine", "Age (y)"]).unwrap(), ["Age (y)", "24h urine", "Na+"]);
    assert!(named(["Na+", "24h urine", "Age"]).unwrap_err().contains("--features"));
}

#[test]
fn chords_follow_a_logarithm_through_every_power_of_two() {
    let logarithm = |code| f64::from(keyed(code)).ln();
    // Eight even samples of these all fall on powers of two, where the logarithm is straight.
    let span = [1.0, 256.0].map(key);
    for [first, last] in function::chords(logarithm, &[span], 1e-4, 1000).unwrap() {
        let chord = logarithm(first).midpoint(logarithm(last));
        assert!((logarithm(first.midpoint(last)) - chord).abs() < 1.1e-4);
        assert!(last - first < 1 << 23);
    }
}
