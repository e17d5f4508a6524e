//! Folds all that comes before trees into their tests, which then read the codes of roots.
//!
//! Each cut is found by bisection, in the pipeline's own arithmetic. So a code goes the way that
//! its value does in the library.

use std::collections::HashMap;

use super::function::{Domain, Function, last_where, spans};
use super::graph::{Ensemble, Graph, Outcome};
use crate::trees::{Forest, Node, Test};

/// One feature, with the spans of its root's codes over which it only rises or falls.
struct Feature<'a> {
    function: Function<'a>,
    /// The root's place among those that the trees read, and its codes.
    root: Option<(usize, &'a Domain<'a>)>,
    spans: Vec<[u32; 2]>,
    /// The tests that have been folded, by their own numbers.
    known: HashMap<(bool, bool, Vec<u64>), Test>,
}

/// The ensemble's forest, with tests on the roots that `root_of` gives for each of its features.
pub(super) fn fold<'a>(
    graph: &'a Graph,
    ensemble: &Ensemble,
    root_of: impl Fn(usize) -> Option<(usize, &'a Domain<'a>)>,
) -> Outcome<Forest> {
    let mut features = Vec::new();
    for &id in &ensemble.features {
        let (function, root) = (Function::new(graph, id), root_of(id));
        let (edges, last) = match root {
            Some((_, domain)) => (function.edges(domain)?, domain.codes[1]),
            None => (Vec::new(), 0),
        };
        features.push(Feature {
            function,
            root,
            spans: spans(&edges, last).collect(),
            known: HashMap::new(),
        });
    }
    let mut forest = ensemble.forest.clone();
    for node in forest.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
        if let Node::Split { test, .. } = node {
            let feature = &mut features[test.column];
            let name = (
                test.holds_at_first,
                test.holds_for_gap,
                test.cuts.iter().map(|it| it.to_bits()).collect(),
            );
            if !feature.known.contains_key(&name) {
                feature.known.insert(name.clone(), feature.fold(test));
            }
            *test = feature.known[&name].clone();
        }
    }
    Ok(forest)
}

impl Feature<'_> {
    fn at(&self, code: u32) -> f64 {
        self.function.at(self.root.map_or(f64::NAN, |(_, domain)| domain.value(code)))
    }

    fn fold(&self, test: &Test) -> Test {
        let passed = |code| {
            let value = self.at(code);
            (!value.is_nan()).then(|| test.cuts.partition_point(|&cut| cut <= value))
        };
        let holds_at_first = test.holds(self.at(0));
        let (mut cuts, mut verdict) = (Vec::new(), holds_at_first);
        for &[mut first, last] in &self.spans {
            loop {
                if test.holds(self.at(first)) != verdict {
                    cuts.push(first.into());
                    verdict = !verdict;
                }
                let here = passed(first);
                if here == passed(last) {
                    break;
                }
                first = last_where([first, last], |code| passed(code) == here) + 1;
            }
        }
        let column = self.root.map_or(0, |(place, _)| place);
        Test { column, holds_at_first, cuts, holds_for_gap: holds_at_first }
    }
}
