//! A tree as levels of forks, each of which tests an interval of ranks.

use std::collections::HashMap;

use tacita_plan::integer::{Forest, Fork, Invalid, MAX_INDEX_BITS};

use super::order::Verdicts;
use crate::float::forest::{Node, Test, Tree};

const WIDEST: usize = 1 << MAX_INDEX_BITS;

/// A tree in the form of its tables.
pub struct Levels {
    pub forks: Vec<Vec<Fork>>,
    /// The node at each place among the leaves.
    pub leaves: Vec<usize>,
}

/// Where a walk goes next.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Next {
    /// By its node in the tree.
    Leaf(usize),
    /// By its place in [`Branches::all`].
    Branch(usize),
}

/// A tree's tests as tests of intervals. One of several intervals takes a few, which share their
/// children.
struct Branches {
    all: Vec<(Fork, [Next; 2])>,
    /// No rank exceeds it.
    top: u32,
}

impl Branches {
    /// The walk that takes `first` at rank 0, and `other` or `first` in turn after each of `changes`.
    fn add(&mut self, column: u32, changes: &[u32], [first, other]: [Next; 2]) -> Next {
        let Some((&low, rest)) = changes.split_first().filter(|_| first != other) else {
            return first;
        };
        // An even number within the interval leaves the same side before it and after it.
        let (inside, rest) = rest.split_at(changes.len() / 4 * 2);
        let (high, outside) = rest.split_first().map_or((self.top, rest), |(&at, rest)| (at, rest));
        let children =
            [self.add(column, outside, [first, other]), self.add(column, inside, [other, first])];
        self.all.push((Fork { column, bounds: [low, high], ..Fork::default() }, children));
        Next::Branch(self.all.len() - 1)
    }
}

/// Pairs of places, of which equal ones are kept once.
#[derive(Default)]
struct Pairs {
    places: Vec<Next>,
    numbers: HashMap<[Next; 2], u32>,
}

impl Pairs {
    fn number(&mut self, pair: [Next; 2]) -> u32 {
        *self.numbers.entry(pair).or_insert_with(|| {
            self.places.extend(pair);
            self.places.len() as u32 / 2 - 1
        })
    }
}

impl Levels {
    pub fn new(
        tree: &Tree,
        verdicts: impl Fn(&Test) -> Verdicts,
        rank_bits: u32,
    ) -> Result<Self, Invalid> {
        let mut branches = Branches { all: Vec::new(), top: (1 << rank_bits) - 1 };
        let mut starts: Vec<_> = (0..tree.nodes.len()).map(Next::Leaf).collect();
        for (place, node) in tree.nodes.iter().enumerate().rev() {
            if let Node::Split { test, yes, no } = node {
                let Verdicts { first, changes } = verdicts(test);
                let sides = if first { [*yes, *no] } else { [*no, *yes] };
                starts[place] =
                    branches.add(test.column as u32, &changes, sides.map(|it| starts[it]));
            }
        }

        let (mut forks, mut leaves, mut level) = (Vec::new(), Pairs::default(), vec![starts[0]]);
        while !level.is_empty() {
            let mut next_level = Pairs::default();
            let fork = |&next: &Next| {
                let (fork, children) = match next {
                    Next::Leaf(_) => (Fork::default(), [next; 2]),
                    Next::Branch(branch) => branches.all[branch],
                };
                let is_last = matches!(children, [Next::Leaf(_), Next::Leaf(_)]);
                let pairs = if is_last { &mut leaves } else { &mut next_level };
                Fork { pair: pairs.number(children), is_last, ..fork }
            };
            forks.push(level.iter().map(fork).collect());
            level = next_level.places;
            ensure!(
                forks.len() <= Forest::MAX_DEPTH as usize
                    && level.len().max(leaves.places.len()) <= WIDEST,
                Invalid(format!(
                    "a tree needs over {} levels, or over {WIDEST} places for its leaves; limit its depth",
                    Forest::MAX_DEPTH
                ))
            );
        }
        let node = |next| if let Next::Leaf(node) = next { Some(node) } else { None };
        Ok(Self { forks, leaves: leaves.places.into_iter().filter_map(node).collect() })
    }
}
