use rand::{RngExt, SeedableRng, rngs::StdRng};
use tacita_data::Rows;
use tacita_plan::Model;
use tacita_plan::card::{CardFields, EVEN_BITS, EncodeError, Encoding, Field, Spacing, key, keyed};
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
    let model = compile(pipeline, &layout, &settings, &rows).unwrap();
    (layout, model)
}

/// The values of the row that `code` is taken for.
fn values(field: &Field, code: u32, bits: u32) -> Vec<f32> {
    let number = |number| vec![if code == 0 && field.takes_gaps { f32::NAN } else { number }];
    match field.spacing {
        Spacing::Even(_) if code.is_multiple_of(1 << EVEN_BITS) => vec![f32::NAN],
        Spacing::Even(range) => number(range.value(code % (1 << EVEN_BITS), EVEN_BITS) as f32),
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
fn the_card_hides_imputed_numbers_and_without_trees_imputed_categories() {
    // A tree's test of the imputed category takes two levels, which its padded depth can show.
    for (has_trees, fills) in [(false, [31.0, 62.0]), (true, [31.0, 61.0])] {
        let [(_, one), (_, other)] = fills.map(|fill| compiled(&pipeline(fill, has_trees)));
        let version = one.card().version;
        assert_eq!(one.card().to_fields(), CardFields { version, ..other.card().to_fields() });
        let gaps = Rows::new(5, vec![f32::NAN, 0.1, f32::NAN, f32::NAN, f32::NAN]);
        assert_eq!(one.card().encode(&gaps, 0).unwrap(), [0, key(0.1), 0]);
        assert_ne!(one.predict(&gaps, 0), other.predict(&gaps, 0));
    }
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
