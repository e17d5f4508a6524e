//! Nodes in a file's order, and the trees that they form.

use std::collections::HashMap;

use crate::onnx::builder::Builder;
use crate::onnx::call::Call;
use crate::onnx::limits::Budget;
use crate::onnx::proto::attribute_type;
use crate::onnx::{Outcome, stored};
use crate::trees::{Node, Test, Tree};

/// A node takes about as much memory as so many numbers, beside its lists.
const NODE_NUMBERS: usize = 16;

/// How a branch compares a value, in the order of `TreeEnsemble`'s numbers for them.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
    Member,
}

impl Mode {
    pub const ALL: [(Self, &str); 7] = [
        (Self::AtMost, "BRANCH_LEQ"),
        (Self::Below, "BRANCH_LT"),
        (Self::AtLeast, "BRANCH_GTE"),
        (Self::Above, "BRANCH_GT"),
        (Self::Equal, "BRANCH_EQ"),
        (Self::Unequal, "BRANCH_NEQ"),
        (Self::Member, "BRANCH_MEMBER"),
    ];
}

pub struct Branch {
    pub feature: usize,
    pub mode: Mode,
    /// One, unless it tests membership.
    pub values: Vec<f64>,
    pub holds_for_gap: bool,
    /// The vertices for true and for false.
    pub children: [usize; 2],
}

pub enum Vertex {
    Branch(Branch),
    /// Scores, each with what is added to it.
    Leaf(Vec<(usize, f64)>),
}

/// Every child and root is one of the vertices.
pub struct Graph {
    pub vertices: Vec<Vertex>,
    pub roots: Vec<usize>,
}

impl Graph {
    /// If all leaves add to just one of the first two scores, makes that the first.
    pub fn merge_lone_score(&mut self) -> bool {
        let leaves = self.vertices.iter_mut().filter_map(|vertex| match vertex {
            Vertex::Leaf(weights) => Some(weights),
            Vertex::Branch(_) => None,
        });
        let scores: Vec<_> = leaves.flatten().map(|(score, _)| score).collect();
        let is_lone = [0, 1].iter().any(|only| scores.iter().all(|score| **score == *only));
        scores.into_iter().filter(|_| is_lone).for_each(|score| *score = 0);
        is_lone
    }

    /// The tree of each root, with its leaves times `weight`.
    pub fn trees(&self, scores: usize, weight: f64, budget: &Budget) -> Outcome<Vec<Tree>> {
        self.roots.iter().map(|&root| self.tree(root, (scores, weight), budget)).collect()
    }

    fn tree(&self, root: usize, (scores, weight): (usize, f64), budget: &Budget) -> Outcome<Tree> {
        let order = self.parents_first(root, budget)?;
        let places: HashMap<_, _> = order.iter().enumerate().map(|(at, it)| (it.0, at)).collect();
        let weights = |vertex: usize| match &self.vertices[vertex] {
            Vertex::Leaf(weights) => &weights[..],
            Vertex::Branch(_) => &[],
        };
        let scored = order.iter().flat_map(|it| weights(it.0)).map(|&(score, _)| score);
        let (first_score, last) = (scored.clone().min().unwrap_or(0), scored.max().unwrap_or(0));
        ensure!(last < scores, "a leaf adds to score {last}, but there are only {scores}");
        let node = |(vertex, split): (usize, Option<Split>)| {
            if let Some((test, children)) = split {
                let [yes, no] = children.map(|child| places[&child]);
                return Ok(Node::Split { test, yes, no });
            }
            budget.hold(last - first_score + 1)?;
            let mut numbers = vec![0.0; last - first_score + 1];
            weights(vertex)
                .iter()
                .for_each(|(score, own)| numbers[score - first_score] += weight * own);
            ensure!(numbers.iter().all(|it| it.is_finite()), "a leaf is NaN or infinite");
            Ok(Node::Leaf(numbers))
        };
        Ok(Tree { nodes: order.into_iter().map(node).collect::<Outcome<_>>()?, first_score })
    }

    /// The vertices that `root` leads to, each before its children, and with its split if it has one.
    fn parents_first(&self, root: usize, budget: &Budget) -> Outcome<Vec<(usize, Option<Split>)>> {
        enum Visit {
            Enter(usize),
            Leave(usize, Option<Split>),
        }
        let (mut order, mut is_done) = (Vec::new(), HashMap::new());
        let mut pending = vec![Visit::Enter(root)];
        while let Some(visit) = pending.pop() {
            match visit {
                Visit::Enter(vertex) if is_done.contains_key(&vertex) => {
                    ensure!(is_done[&vertex], "a node of a tree leads back to itself");
                }
                Visit::Enter(vertex) => {
                    budget.hold(NODE_NUMBERS)?;
                    is_done.insert(vertex, false);
                    let split = self.split(vertex, budget)?;
                    let children = split.as_ref().map(|split| split.1);
                    pending.push(Visit::Leave(vertex, split));
                    pending.extend(children.into_iter().flatten().map(Visit::Enter));
                }
                Visit::Leave(vertex, split) => {
                    is_done.insert(vertex, true);
                    order.push((vertex, split));
                }
            }
        }
        order.reverse();
        Ok(order)
    }

    /// The older operators have no sets, so exporters write a chain of equalities. That is one split.
    fn split(&self, vertex: usize, budget: &Budget) -> Outcome<Option<Split>> {
        let first = match &self.vertices[vertex] {
            Vertex::Branch(branch) => branch,
            Vertex::Leaf(weights) => return budget.hold(weights.len()).map(|()| None),
        };
        let is_set = |it: &Branch| matches!(it.mode, Mode::Equal | Mode::Member);
        let continues = |it: &Branch| {
            is_set(first)
                && is_set(it)
                && (it.feature, it.children[0]) == (first.feature, first.children[0])
        };
        let next = |it: &&Branch| match &self.vertices[it.children[1]] {
            Vertex::Branch(next) if continues(next) => Some(next),
            _ => None,
        };
        let (mut values, mut holds_for_gap, mut children) = (Vec::new(), false, first.children);
        // A chain with more links is a circle, which the caller finds.
        for branch in std::iter::successors(Some(first), next).take(self.vertices.len()) {
            budget.hold(1 + 2 * branch.values.len())?;
            values.extend(&branch.values);
            (holds_for_gap, children) = (holds_for_gap | branch.holds_for_gap, branch.children);
        }
        let (column, mode) = (first.feature, first.mode);
        let test = match (mode, &values[..]) {
            (Mode::AtMost | Mode::Below | Mode::AtLeast | Mode::Above, &[value]) => {
                ensure!(!f64::is_nan(value), "a threshold is NaN");
                let is_strict = matches!(mode, Mode::Below | Mode::AtLeast);
                let cuts = vec![if is_strict { value } else { value.next_up() }];
                let holds_at_first = matches!(mode, Mode::AtMost | Mode::Below);
                Test { column, holds_at_first, cuts, holds_for_gap }
            }
            // NaN is unequal to everything.
            (Mode::Unequal, _) => {
                Test { holds_at_first: true, ..Test::among(column, values, true) }
            }
            _ => Test::among(column, values, holds_for_gap),
        };
        Ok(Some((test, children)))
    }
}

/// A test, with the vertices for true and for false.
type Split = (Test, [usize; 2]);

/// A list of whole numbers that are places, of which there must be `count`.
pub fn places(call: &Call, name: &str, count: usize) -> Outcome<Vec<usize>> {
    let list = call.ints(name)?.unwrap_or_default();
    ensure!(list.len() == count, "{name} has {} numbers, not {count}", list.len());
    let place =
        |&number: &i64| usize::try_from(number).map_err(|_| format!("{name} holds {number}"));
    list.iter().map(place).collect()
}

/// For each of `count` branches, whether a missing value takes its true side.
pub fn gap_sides(call: &Call, count: usize) -> Outcome<Vec<bool>> {
    let name = "nodes_missing_value_tracks_true";
    Ok(match call.ints(name)? {
        None | Some([]) => vec![false; count],
        Some(_) => places(call, name, count)?.into_iter().map(|flag| flag > 0).collect(),
    })
}

/// The numbers of an attribute that is a tensor, if it is there.
pub fn tensor(builder: &mut Builder, call: &Call, name: &str) -> Outcome<Option<Vec<f64>>> {
    let found = call.attribute(name, attribute_type::TENSOR)?.and_then(|it| it.tensor.as_deref());
    found.map(|tensor| stored::load(builder, tensor, call.folder)?.numbers()).transpose()
}
