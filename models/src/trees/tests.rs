use rand::{RngExt, SeedableRng, rngs::StdRng};
use tacita_data::{Column, Rows, Schema};
use tacita_plan::card::{Answer, Transform, first_largest};
use tacita_plan::integer::evaluate;

use super::*;
use crate::quantise::Reveal;

const CATEGORIES: usize = 9;
const VERSION: Version = Version([0; 16]);

/// Two columns of numbers, and one of text.
fn settings(reveal: Reveal) -> Settings {
    let mut columns = ["a", "b", "c"].map(Column::number);
    columns[2].categories = (0..CATEGORIES).map(|it| format!("kind {it}")).collect();
    Settings { reveal, ..Settings::new(Schema::Table(columns.into())) }
}

/// Values that rows and thresholds share, so that there are ties.
fn value(random: &mut StdRng) -> f32 {
    random.random_range(-8_i8..=8) as f32 / 10.0
}

fn rows(count: usize, random: &mut StdRng) -> Rows {
    let mut values = Vec::new();
    for _ in 0..count {
        let mut gap = || if random.random_bool(0.15) { f32::NAN } else { 1.0 };
        let ([a, b, c], hot) = ([gap(), gap(), gap()], random.random_range(0..CATEGORIES));
        values.extend([a * value(random), b * value(random)]);
        values.extend((0..CATEGORIES).map(|at| c * f32::from(at == hot)));
    }
    Rows::new(2 + CATEGORIES, values)
}

fn test(random: &mut StdRng) -> Test {
    let (schema, place) = (settings(Reveal::Label).schema, random.random_range(0..4));
    let mut test = Test::below(&schema, place, value(random), random.random());
    if test.column == 2 && random.random() {
        let changes = (0..=CATEGORIES).filter(|_| random.random());
        test.cuts = changes.map(|it| it as f64).collect();
    }
    test
}

/// `trees` sparse trees for each score, or for all at once if leaves are `shares`.
fn forest([trees, depth, scores]: [usize; 3], shares: bool, random: &mut StdRng) -> Forest {
    let tree = |number: usize| {
        let (mut nodes, mut depths) = (Vec::new(), vec![0]);
        while let Some(&own) = depths.get(nodes.len()) {
            if own < depth && (nodes.len() + 1 == depths.len() || random.random_bool(0.6)) {
                nodes.push(Node::Split {
                    test: test(random),
                    yes: depths.len(),
                    no: depths.len() + 1,
                });
                depths.extend([own + 1; 2]);
            } else if shares {
                let votes: Vec<f64> = (0..scores).map(|_| random.random()).collect();
                let total = votes.iter().sum::<f64>() * trees as f64;
                nodes.push(Node::Leaf(votes.iter().map(|it| it / total).collect()));
            } else {
                nodes.push(Node::Leaf(vec![random.random_range(-1.0..1.0)]));
            }
        }
        Tree { nodes, first_score: if shares { 0 } else { number % scores } }
    };
    let trees = (0..if shares { trees } else { trees * scores }).map(tree).collect();
    Forest { trees, base: vec![if shares { 0.0 } else { 0.3 }; scores] }
}

fn expected(link: Link, mut scores: Vec<f64>) -> Vec<f64> {
    if link == Link::Logistic && scores.len() > 1 {
        return scores.iter().map(|&it| Transform::Sigmoid.at(it)).collect();
    }
    if matches!(link, Link::Logistic | Link::Margins) && scores.len() == 1 {
        scores.insert(0, 0.0);
    }
    if matches!(link, Link::Logistic | Link::Softmax | Link::Exp) {
        scores.iter_mut().for_each(|it| *it = Transform::Exp.at(*it));
    }
    let is_odds = matches!(link, Link::Logistic | Link::Softmax);
    let total = if is_odds { scores.iter().sum() } else { 1.0 };
    scores.iter().map(|it| it / total).collect()
}

#[test]
fn models_give_the_forests_labels_and_scores() {
    use Link::*;
    let kinds = [(Identity, 1), (Identity, 2), (Exp, 1), (Logistic, 1), (Softmax, 2), (Softmax, 3)];
    let kinds =
        [&kinds[..], &[(Shares, 2), (Shares, 4), (Margins, 1), (Margins, 3), (Logistic, 3)]]
            .concat();
    for (seed, &(link, scores)) in (0..60).zip(kinds.iter().cycle()) {
        let random = &mut StdRng::seed_from_u64(seed);
        let size = [random.random_range(1..12), random.random_range(0..12), scores];
        let (forest, rows) = (forest(size, link == Shares, random), rows(200, random));
        for mut settings in [Reveal::Label, Reveal::Scores].map(settings) {
            let is_cut = matches!((link, scores), (Logistic, 1) | (Shares, 2)) && random.random();
            settings.threshold = is_cut.then_some(0.4321);
            let answers =
                model(&forest, link, &settings, VERSION).unwrap().predict(&rows, 0).unwrap();
            for (row, answer) in rows.iter().zip(answers) {
                let scores = expected(link, forest.scores(&settings.schema, row));
                let label =
                    if is_cut { (scores[1] > 0.4321).into() } else { first_largest(&scores) };
                assert!(answer[0].label().is_none_or(|own| own == label), "{seed}");
                for (own, score) in answer[0].scores().iter().zip(&scores) {
                    let limit = if matches!(link, Identity | Exp | Margins) { 5e-5 } else { 1e-3 };
                    assert!((own - score).abs() < limit * score.max(1.0), "{seed}: {own} {score}");
                }
            }
        }
    }
}

fn stumps(leaves: &[&[f64]]) -> Forest {
    let tree = |leaf: &&[f64]| Tree { nodes: vec![Node::Leaf(leaf.to_vec())], first_score: 0 };
    Forest { trees: leaves.iter().map(tree).collect(), base: vec![0.0; leaves[0].len()] }
}

#[test]
fn a_close_call_keeps_its_label_among_rounded_scores_and_a_tie_goes_to_the_first() {
    let sixth = f64::from(1.0_f32 / 6.0);
    let cases = [
        (Link::Shares, stumps(&[&[0.49999, 0.50001]]), 1),
        (Link::Shares, stumps(&[&[0.0, sixth], &[0.0, sixth], &[0.5, sixth]]), 0),
        (Link::Shares, stumps(&[&[0.2, 0.39999, 0.40001]]), 2),
        (Link::Shares, stumps(&[&[0.2, 0.4, 0.4]]), 1),
        (Link::Softmax, stumps(&[&[0.0, 1.0, 1.00001]]), 2),
        (Link::Logistic, stumps(&[&[0.00001]]), 1),
        (Link::Logistic, stumps(&[&[0.0]]), 0),
    ];
    let row = rows(1, &mut StdRng::seed_from_u64(0));
    for (link, forest, label) in cases {
        for settings in [Reveal::Label, Reveal::Scores].map(settings) {
            let answers =
                model(&forest, link, &settings, VERSION).unwrap().predict(&row, 0).unwrap();
            assert_eq!(answers[0][0].label(), Some(label), "{forest:?}");
        }
    }
}

#[test]
fn ensembles_of_one_padded_size_have_one_card() {
    let schema = Schema::Array(vec![3]);
    let card = |trees, seed, link, reveal| {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut forest =
            forest([trees, 5, 1 + usize::from(link == Link::Shares)], link == Link::Shares, random);
        for node in forest.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
            if let Node::Split { test, .. } = node {
                *test = Test::below(&schema, test.column, value(random), test.holds_for_gap);
            }
        }
        let settings = Settings { reveal, ..Settings::new(schema.clone()) };
        model(&forest, link, &settings, VERSION).unwrap().card().clone()
    };
    for link in [Link::Identity, Link::Logistic, Link::Shares] {
        for reveal in [Reveal::Label, Reveal::Scores] {
            assert_eq!(card(33, 1, link, reveal), card(36, 2, link, reveal));
            assert_ne!(card(33, 1, link, reveal), card(37, 2, link, reveal));
        }
    }
}

#[test]
fn every_key_that_a_client_can_enter_acts_as_some_row() {
    let (random, settings) = (&mut StdRng::seed_from_u64(0), settings(Reveal::Label));
    let mut forest = forest([8, 4, 1], false, random);
    // These would tell infinities, and the space between categories, from any value.
    for (column, cut) in [(0, f64::MIN), (0, 1e300), (2, -0.5), (2, 8.5)] {
        let test = Test { column, holds_at_first: true, cuts: vec![cut], holds_for_gap: true };
        let nodes =
            vec![Node::Split { test, yes: 1, no: 2 }, Node::Leaf(vec![1.0]), Node::Leaf(vec![0.0])];
        forest.trees.push(Tree { nodes, first_score: 0 });
    }
    let model = model(&forest, Link::Logistic, &settings, VERSION).unwrap();
    let mut ranks = model.card().plan.clone();
    ranks.revealed = vec![1];
    let mut honest = rows(2000, random);
    honest.append(Rows::new(
        honest.width(),
        [&[-1.0; 2], &honest.values()[2..honest.width()]].concat(),
    ));
    let honest = evaluate(&ranks, model.parameters(), &model.card().encode(&honest, 0).unwrap());
    let edges = [0, 1, 0x007f_ffff, 0x7fff_ffff, 0xff80_0000, u32::MAX - 1, u32::MAX];
    let forged = edges.into_iter().chain((0..3000).map(|_| random.random()));
    let forged: Vec<u32> = forged.flat_map(|key| [key; 3]).collect();
    for (place, rank) in evaluate(&ranks, model.parameters(), &forged).into_iter().enumerate() {
        assert!(honest[place % 3..].iter().step_by(3).any(|&it| it == rank), "{:x}", forged[place]);
    }
}

#[test]
fn a_deep_tree_costs_by_its_nodes() {
    let schema = Schema::Array(vec![1]);
    let step = |at: usize| {
        let test = Test::below(&schema, 0, at as f32, false);
        [Node::Split { test, yes: 2 * at + 1, no: 2 * at + 2 }, Node::Leaf(vec![at as f64])]
    };
    let chain = |depth: usize| {
        let nodes = (0..depth).flat_map(step).chain([Node::Leaf(vec![-1.0])]).collect();
        let forest = Forest { trees: vec![Tree { nodes, first_score: 0 }], base: vec![0.0] };
        model(&forest, Link::Identity, &Settings::new(schema.clone()), VERSION)
    };
    let model = chain(200).unwrap();
    assert!(model.parameters()[1].tables.len() < 100 * 200);
    let answers = model.predict(&Rows::new(1, vec![150.5, 200.0]), 0).unwrap();
    assert_eq!(answers, [[Answer::Value(151.0)], [Answer::Value(-1.0)]]);
    assert!(chain(257).unwrap_err().to_string().contains("over 256 levels"));
}

#[test]
fn malformed_forests_are_refused() {
    let (random, settings) = (&mut StdRng::seed_from_u64(0), settings(Reveal::Scores));
    let cycle = Node::Split { test: test(random), yes: 0, no: 1 };
    let far = Node::Split { test: Test::below(&settings.schema, 0, 0.0, true), yes: 1, no: 2 };
    let leaf = |number| Node::Leaf(vec![number]);
    for nodes in
        [vec![], vec![cycle, leaf(0.0)], vec![leaf(f64::NAN)], vec![far, leaf(0.0), leaf(1e9)]]
    {
        let forest = Forest { trees: vec![Tree { nodes, first_score: 0 }], base: vec![0.0] };
        assert!(matches!(
            model(&forest, Link::Logistic, &settings, VERSION),
            Err(Error::Invalid(_))
        ));
    }
}
