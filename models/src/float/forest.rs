//! Decision trees whose leaves add up to scores.

use std::ops::Range;

use tacita_data::Schema;
use tacita_plan::card::spans;

/// An ensemble of trees.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forest {
    /// Each adds one of its leaves.
    pub trees: Vec<Tree>,
    /// What each score starts from.
    pub base: Vec<f64>,
}

/// One decision tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    /// The root comes first, and a child after its parents.
    pub nodes: Vec<Node>,
    /// A leaf's numbers are added to the scores from this one on.
    pub first_score: usize,
}

/// One node of a tree.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Node {
    /// Goes on to the node `yes` if the test holds, and otherwise to `no`.
    Split { test: Test, yes: usize, no: usize },
    /// What the tree adds.
    Leaf(Vec<f64>),
}

/// Any question about one column. A category counts as its number, and any other text as the next.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    /// Its place among a table's columns, or among an array's values.
    pub column: usize,
    /// The verdict on the least numbers.
    pub holds_at_first: bool,
    /// Ascending. The verdict changes at each that the value reaches.
    pub cuts: Vec<f64>,
    /// The verdict on a missing value.
    pub holds_for_gap: bool,
}

impl Test {
    /// Whether the value at `place` in a row is below `threshold`.
    ///
    /// # Panics
    /// If a row has no such place.
    pub fn below(schema: &Schema, place: usize, threshold: f32, holds_for_gap: bool) -> Self {
        let found = spans(schema).enumerate().find(|(_, span)| span.contains(&place));
        let (column, span) = found.expect("the place is in the row");
        let category = (place - span.start) as f32;
        let (holds_at_first, cuts) = match (span.len(), 0.0 < threshold, 1.0 < threshold) {
            (1, ..) => (true, vec![threshold]),
            (_, true, false) => (true, vec![category, category + 1.0]),
            (_, holds, _) => (holds, Vec::new()),
        };
        let cuts = cuts.into_iter().map(f64::from).collect();
        Self { column, holds_at_first, cuts, holds_for_gap }
    }

    /// Whether a column's value is one of `members`.
    pub fn among(column: usize, mut members: Vec<f64>, holds_for_gap: bool) -> Self {
        members.retain(|member| member.is_finite());
        members.sort_by(f64::total_cmp);
        members.dedup();
        let mut cuts = Vec::new();
        for member in members {
            // Neighbouring members form one run.
            if cuts.pop_if(|end| *end == member).is_none() {
                cuts.push(member);
            }
            cuts.push(member.next_up());
        }
        Self { column, holds_at_first: false, cuts, holds_for_gap }
    }

    /// The verdict on a column's value.
    pub fn holds(&self, value: f64) -> bool {
        let changes = self.cuts.partition_point(|&cut| cut <= value);
        if value.is_nan() { self.holds_for_gap } else { self.holds_at_first ^ (changes % 2 == 1) }
    }
}

impl Tree {
    /// Every leaf's numbers.
    pub fn leaves(&self) -> impl Iterator<Item = &[f64]> + Clone {
        self.nodes.iter().filter_map(|node| match node {
            Node::Leaf(numbers) => Some(&numbers[..]),
            Node::Split { .. } => None,
        })
    }

    /// How many numbers each leaf has.
    pub fn width(&self) -> usize {
        self.leaves().next().map_or(0, <[f64]>::len)
    }

    /// Every split's test.
    pub fn tests(&self) -> impl Iterator<Item = &Test> + Clone {
        self.nodes.iter().filter_map(|node| match node {
            Node::Split { test, .. } => Some(test),
            Node::Leaf(_) => None,
        })
    }

    fn leaf(&self, columns: &[f64]) -> &[f64] {
        let mut place = 0;
        loop {
            place = match &self.nodes[place] {
                Node::Split { test, yes, .. } if test.holds(columns[test.column]) => *yes,
                Node::Split { no, .. } => *no,
                Node::Leaf(numbers) => return numbers,
            }
        }
    }
}

impl Forest {
    /// The scores of one row.
    pub fn scores(&self, schema: &Schema, row: &[f32]) -> Vec<f64> {
        self.scores_by(spans(schema), row)
    }

    /// The same for columns that lie at these `spans`.
    pub(crate) fn scores_by<T: Copy + Into<f64>>(
        &self,
        spans: impl Iterator<Item = Range<usize>>,
        row: &[T],
    ) -> Vec<f64> {
        let columns: Vec<_> = spans.map(|span| column_value(&row[span])).collect();
        let mut scores = self.base.clone();
        for tree in &self.trees {
            let own = scores[tree.first_score..].iter_mut();
            own.zip(tree.leaf(&columns)).for_each(|(score, number)| *score += number);
        }
        scores
    }

    /// The forest whose scores are linear functions of these: each the sum of `weight * score`
    /// over its own list.
    pub(crate) fn mixed(&self, mixtures: &[Vec<(usize, f64)>]) -> Self {
        let mix = |numbers: &[f64], first: usize, mixtures: &[Vec<(usize, f64)>]| -> Vec<f64> {
            let number = |score: usize| numbers.get(score.wrapping_sub(first)).unwrap_or(&0.0);
            let term = |&(score, weight): &(usize, f64)| weight * number(score);
            mixtures.iter().map(|terms| terms.iter().map(term).sum()).collect()
        };
        let tree = |tree: &Tree| {
            let own = tree.first_score..tree.first_score + tree.width();
            let reads_it = |terms: &Vec<(usize, f64)>| terms.iter().any(|it| own.contains(&it.0));
            let (first, last) =
                (mixtures.iter().position(reads_it)?, mixtures.iter().rposition(reads_it)?);
            let node = |node: &Node| match node {
                Node::Leaf(numbers) => Node::Leaf(mix(numbers, own.start, &mixtures[first..=last])),
                split => split.clone(),
            };
            Some(Tree { nodes: tree.nodes.iter().map(node).collect(), first_score: first })
        };
        let trees = self.trees.iter().filter_map(tree).collect();
        Self { trees, base: mix(&self.base, 0, mixtures) }
    }

    /// For each score, the least and the most that any leaves add up to.
    pub(crate) fn ranges(&self) -> Vec<[f64; 2]> {
        let mut ranges: Vec<_> = self.base.iter().map(|&base| [base; 2]).collect();
        for tree in &self.trees {
            for (at, [low, high]) in
                ranges[tree.first_score..][..tree.width()].iter_mut().enumerate()
            {
                *low += tree.leaves().map(|leaf| leaf[at]).fold(f64::INFINITY, f64::min);
                *high += tree.leaves().map(|leaf| leaf[at]).fold(f64::NEG_INFINITY, f64::max);
            }
        }
        ranges
    }
}

fn column_value<T: Copy + Into<f64>>(values: &[T]) -> f64 {
    match values[0].into() {
        first if values.len() == 1 || first.is_nan() => first,
        _ => values.iter().take_while(|&&value| value.into() < 0.5).count() as f64,
    }
}
