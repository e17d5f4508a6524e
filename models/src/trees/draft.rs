//! The plan of a model of trees, as it grows. Its sizes are padded, and no width follows from a leaf.

use std::collections::BTreeSet;

use tacita_plan::geometry::Geometry;
use tacita_plan::integer::{
    self, Finish, Guard, Invalid, Linear, Lookup, MAX_BITS, Parameters, Plan, Ranks, Shape, Stage,
    TensorId, Term, View, index_bits,
};

use super::cuts::Cuts;
use super::levels::Levels;
use super::order::Order;
use crate::float::forest::{Forest, Node, Test, Tree};

/// The width of a sum of leaves. With a bias and a sign, it fills an accumulator.
pub const SUM_BITS: u32 = MAX_BITS - 2;
/// How many units a sum of leaves, or its bias, may span. The rest is left for rounding.
pub const ROOM: f64 = ((1 << SUM_BITS) - (1 << 22)) as f64;
/// Trees are padded to full ones of up to this depth, which costs little.
const FULL_DEPTH: u32 = 6;
/// No plan within the limits has more.
const MOST_FORKS: usize = 1 << 26;
/// The columns' ranks.
const RANKS: TensorId = 1;

/// What trees read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Features {
    /// The columns themselves.
    Plain,
    /// Secret functions of them, which are folded into the tests. The card must not tell of those.
    Folded,
}

pub struct Draft {
    pub plan: Plan,
    pub parameters: Vec<Parameters>,
    cuts: Cuts,
    features: Features,
}

/// Scores as integers: each is its sum and its offset, in units of a known scale.
pub struct Sums {
    pub tensor: TensorId,
    pub offsets: Vec<f64>,
}

impl Draft {
    /// Starts with the ranks that all of `forests` need. Their tests are on the codes of `input`.
    pub fn new(input: Shape, forests: &[&Forest], features: Features) -> Result<Self, Invalid> {
        forests.iter().try_for_each(|forest| validate(forest, input.values()))?;
        // A gap then has a rank of its own, even if the least values act as it does.
        let common: &[u32] = if features == Features::Folded { &[0] } else { &[] };
        let tests = forests.iter().flat_map(|it| &it.trees).flat_map(Tree::tests);
        let cuts = Cuts::new(input, common, tests)?;
        let (ranks, thresholds) =
            (Ranks { source: 0, bits: cuts.rank_bits() }, cuts.thresholds.clone());
        let plan = Plan { input, stages: Vec::new(), revealed: Vec::new() };
        let mut draft = Self { plan, parameters: Vec::new(), cuts, features };
        draft.push(Stage::Ranks(ranks), || ranks.parameters(input, &thresholds))?;
        Ok(draft)
    }

    /// Adds a stage that is within the limits, and only then makes its parameters.
    fn push(
        &mut self,
        stage: Stage,
        parameters: impl FnOnce() -> Parameters,
    ) -> Result<TensorId, Invalid> {
        self.plan.stages.push(stage);
        let tensor = self.plan.stages.len();
        Plan { revealed: vec![tensor], ..self.plan.clone() }.validate()?;
        self.parameters.push(parameters());
        Ok(tensor)
    }

    /// `finish(bias + the sum of weight * tensor)`, value by value. The weights must be public.
    pub fn combine(
        &mut self,
        terms: &[(i32, TensorId)],
        bias: impl IntoIterator<Item = f64>,
        finish: Finish,
    ) -> Result<TensorId, Invalid> {
        let mut parameters = Parameters::default();
        parameters.bias = bias.into_iter().map(|it| it.round() as i32).collect();
        let count = parameters.bias.len();
        parameters.weights = terms.iter().map(|&(weight, _)| vec![weight; count]).collect();
        let term = |&(weight, source): &(i32, TensorId)| Term {
            source,
            view: View::Whole,
            geometry: Geometry::diagonal(count),
            weight_bits: Term::needed_bits(&[weight]),
        };
        let terms = terms.iter().map(term).collect();
        let linear = Linear { terms, accumulator_bits: MAX_BITS, finish, guard: Guard::NONE };
        self.push(Stage::Linear(linear), || parameters)
    }

    /// Adds a lookup that puts each column's ranks in the order that suits `forest`.
    fn reorder(&mut self, forest: &Forest) -> Result<(TensorId, Vec<Order>), Invalid> {
        let (tables, bits) = (self.cuts.thresholds.len(), self.cuts.rank_bits());
        let mut tests = vec![BTreeSet::new(); tables];
        for test in forest.trees.iter().flat_map(Tree::tests) {
            tests[test.column].insert(self.cuts.verdicts(test));
        }
        let columns = self.cuts.thresholds.iter().zip(&tests);
        let orders: Vec<_> =
            columns.map(|(own, tests)| Order::new(own.len() as u32, tests)).collect();
        let tensor = self.push(Stage::Lookup(Lookup { source: RANKS, tables, bits }), || {
            let mut parameters = Parameters::default();
            parameters.tables = vec![0; tables << bits];
            for (table, order) in parameters.tables.chunks_mut(1 << bits).zip(&orders) {
                table[..order.places.len()].copy_from_slice(&order.places);
            }
            parameters
        })?;
        Ok((tensor, orders))
    }

    /// Adds up `forest`'s leaves in units of `1 / scale`, of which no score may span over [`ROOM`].
    pub fn sums(&mut self, forest: &Forest, scale: f64) -> Result<Sums, Invalid> {
        let source = self.plan.shapes()[RANKS];
        let (ranks, orders) = match self.features {
            Features::Plain => (RANKS, Vec::new()),
            Features::Folded => self.reorder(forest)?,
        };
        let verdicts = |test: &Test| match (orders.get(test.column), self.cuts.verdicts(test)) {
            (Some(order), verdicts) => order.apply(&verdicts),
            (None, verdicts) => verdicts,
        };
        // A boosted classifier has trees for each class, which need carry no number for the others.
        let width = forest.trees.first().map_or(forest.base.len(), Tree::width);
        let is_aligned = |it: &Tree| it.width() == width && it.first_score.is_multiple_of(width);
        let has_groups =
            forest.base.len().is_multiple_of(width) && forest.trees.iter().all(is_aligned);
        let scores = if has_groups { width } else { forest.base.len() };
        let mut groups: Vec<Vec<_>> = (0..forest.base.len() / scores).map(|_| Vec::new()).collect();
        let mut forks = 0;
        for tree in &forest.trees {
            let levels = Levels::new(tree, verdicts, source.bits)?;
            forks += levels.forks.iter().map(Vec::len).sum::<usize>();
            ensure!(forks <= MOST_FORKS, Invalid(format!("more than {MOST_FORKS} nodes")));
            groups[tree.first_score / scores].push((tree, levels));
        }

        let stage = padded(ranks, &groups, scores);
        let mut offsets: Vec<_> = forest.base.iter().map(|base| base * scale).collect();
        let tensor = self.push(Stage::Forest(stage), || {
            let ((levels, leaves), mut parameters) = (stage.layout(source), Parameters::default());
            parameters.tables = vec![0; leaves[scores - 1].span().end];
            let numbered =
                groups.iter().enumerate().flat_map(|(at, it)| (at * stage.trees..).zip(it));
            for (number, (tree, own)) in numbered {
                for (level, forks) in levels.iter().zip(&own.forks) {
                    for (place, &fork) in (0..).zip(forks) {
                        level.write(&mut parameters.tables, (number, place), fork);
                    }
                }
                for at in 0..tree.width() {
                    // Rounding comes first, so that equal votes stay equal.
                    let units = own.leaves.iter().map(|&node| match &tree.nodes[node] {
                        Node::Leaf(numbers) => (numbers[at] * scale).round(),
                        Node::Split { .. } => unreachable!("a walk ends at a leaf"),
                    });
                    let (least, score) =
                        (units.clone().fold(f64::MAX, f64::min), tree.first_score + at);
                    offsets[score] += least;
                    for (place, units) in (0..).zip(units) {
                        let place = leaves[score % scores].place(number, place);
                        parameters.tables[place] = (units - least) as u32;
                    }
                }
            }
            parameters
        })?;
        Ok(Sums { tensor, offsets })
    }
}

/// The least of the public sizes that holds all trees.
fn padded(source: TensorId, groups: &[Vec<(&Tree, Levels)>], scores: usize) -> integer::Forest {
    let most = |size: fn(&Levels) -> usize| {
        groups.iter().flatten().map(|(_, levels)| size(levels)).fold(1, usize::max)
    };
    let depth = rounded_up(most(|it| it.forks.len()), 3) as u32;
    let widest = most(|it| it.forks.iter().map(Vec::len).fold(1, usize::max));
    let level_bits = index_bits(widest).max(depth.min(FULL_DEPTH) - 1);
    integer::Forest {
        source,
        groups: groups.len(),
        trees: rounded_up(groups.iter().map(Vec::len).fold(1, usize::max), 4),
        scores,
        depth,
        level_bits,
        leaf_bits: index_bits(most(|it| it.leaves.len()))
            .max(level_bits)
            .max(depth.min(FULL_DEPTH)),
        bits: SUM_BITS,
    }
}

/// The next number that has only so many significant `bits`.
fn rounded_up(number: usize, bits: u32) -> usize {
    number.next_multiple_of(1 << index_bits(number).saturating_sub(bits))
}

/// Once this passes, no method of the forest panics.
pub fn validate(forest: &Forest, columns: usize) -> Result<(), Invalid> {
    let are_finite = |numbers: &[f64]| numbers.iter().all(|it| it.is_finite());
    let is_whole = |tree: &Tree| {
        let width = tree.width();
        let fits = |(place, node): (usize, &Node)| match node {
            Node::Split { test, yes, no } => {
                [yes, no].into_iter().all(|child| (place + 1..tree.nodes.len()).contains(child))
                    && test.column < columns
                    && test.cuts.is_sorted_by(|low, high| low < high)
                    && !test.cuts.iter().any(|cut| cut.is_nan())
            }
            Node::Leaf(numbers) => numbers.len() == width && are_finite(numbers),
        };
        (1..=forest.base.len().saturating_sub(tree.first_score)).contains(&width)
            && tree.nodes.iter().enumerate().all(fits)
    };
    let holds =
        !forest.base.is_empty() && are_finite(&forest.base) && forest.trees.iter().all(is_whole);
    ensure!(holds, Invalid("a tree is malformed, or a leaf is NaN or infinite".into()));
    Ok(())
}
