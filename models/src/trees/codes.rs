//! From tests on a row's values to tests on their codes.

use tacita_data::Schema;
use tacita_plan::card::{Keys, spans};
use tacita_plan::integer::Invalid;

use super::draft::validate;
use crate::float::forest::{Forest, Node, Test};

/// An encoding of every row of `schema`, and the same forest on its codes.
pub fn on_codes(forest: &Forest, schema: &Schema) -> Result<(Keys, Forest), Invalid> {
    let spans: Vec<_> = spans(schema).collect();
    validate(forest, spans.len())?;
    let keys = Keys { are_double: false, takes_gaps: vec![true; spans.len()] };
    let mut forest = forest.clone();
    for node in forest.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
        let Node::Split { test, .. } = node else { continue };
        let [low, high] = match spans[test.column].len() {
            1 => [f32::MIN, f32::MAX].map(f64::from),
            categories => [0.0, categories as f64 - 1.0],
        };
        let first_past = |&cut: &f64| {
            let nearest = cut as f32;
            f64::from(if f64::from(nearest) < cut { nearest.next_up() } else { nearest })
        };
        // A cut with no row on one side would let a cheating client reach a leaf that no row does.
        let within = test.cuts.iter().filter(|&&cut| low < cut && cut <= high).map(first_past);
        let (mut cuts, mut verdict) = (Vec::new(), test.holds(low));
        for value in within.chain([f64::NAN]) {
            if test.holds(value) != verdict {
                cuts.push(keys.of(value) as f64);
                verdict = !verdict;
            }
        }
        *test = Test { holds_at_first: test.holds(low), cuts, ..*test };
    }
    Ok((keys, forest))
}
