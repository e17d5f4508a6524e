//! Random trees, for the tests of everything that must agree with the plain evaluator.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::integer::{Forest, Fork, Parameters, Plan, Ranks, Shape, Stage, largest_code};

/// A valid plan of a search and a few small trees on its ranks, with its parameters.
pub fn forest(seed: u64) -> (Plan, Vec<Parameters>) {
    let random = &mut StdRng::seed_from_u64(seed);
    let input = Shape::flat(random.random_range(1..=11), [1, 3, 8, 32][random.random_range(0..4)]);
    let ranks = Ranks { source: 0, bits: random.random_range(1..=5) };
    let (source, top) = (Shape { bits: ranks.bits, ..input }, largest_code(input.bits));
    let thresholds = |_| {
        let mut own: Vec<_> = (1..1 << ranks.bits).map(|_| random.random_range(0..=top)).collect();
        own.sort_unstable();
        own
    };
    let searches = ranks.parameters(input, &Vec::from_iter((0..source.values()).map(thresholds)));

    let depth = random.random_range(1..=7);
    let leaf_bits = random.random_range(1..=depth);
    let forest = Forest {
        source: 1,
        groups: random.random_range(1..=3),
        trees: random.random_range(1..=7),
        scores: random.random_range(1..=3),
        depth,
        level_bits: random.random_range(0..=leaf_bits),
        leaf_bits,
        bits: [4, 13, 32][random.random_range(0..3)],
    };
    let parameters = vec![searches, trees(&forest, source, random)];
    let stages = vec![Stage::Ranks(ranks), Stage::Forest(forest)];
    (Plan { input, stages, revealed: vec![1, 2] }, parameters)
}

fn trees(forest: &Forest, source: Shape, random: &mut StdRng) -> Parameters {
    let ((levels, leaves), mut parameters) = (forest.layout(source), Parameters::default());
    let (tables, most) = (&mut parameters.tables, largest_code(forest.bits) / forest.trees as u32);
    tables.extend((0..leaves[forest.scores - 1].span().end).map(|_| random.random_range(0..=most)));
    for level in levels {
        for tree in 0..forest.all_trees() {
            for place in 0..1 << level.links.index_bits {
                let fork = Fork {
                    column: random.random_range(0..source.values() as u32),
                    bounds: [(); 2].map(|()| random.random_range(0..1 << source.bits)),
                    pair: random.random_range(0..1 << level.pair_bits),
                    is_last: random.random_bool(0.2),
                };
                level.write(tables, (tree, place), fork);
            }
        }
    }
    parameters
}
