//! Sums of the leaves that a row reaches in decision trees.
//!
//! A tree is a table of [`Fork`]s for each level, and a table of leaves. A walk holds a *place*: in
//! the next level until it has met a last fork, and among the leaves from then on. Every walk takes
//! every level, so only the tables' sizes are public.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::lookup::MAX_INDEX_BITS;
use super::sheet::{self, Sheet};
use super::{Operator, Parameters, Trace};
use crate::integer::shape::{Shape, TensorId, index_bits, largest_code};
use crate::limits::{Demand, Invalid, MAX_BITS, at_most, product};

/// The public half of an ensemble of trees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forest {
    /// The rank of each column.
    pub source: TensorId,
    /// Each group of trees has sums of its own.
    pub groups: usize,
    /// How many a group has.
    pub trees: usize,
    /// The numbers in a leaf, and the sums of a group.
    pub scores: usize,
    /// The levels of a tree.
    pub depth: u32,
    /// No level has more than two to this many forks.
    pub level_bits: u32,
    /// No tree has more than two to this many leaves. It is at least `level_bits`.
    pub leaf_bits: u32,
    /// The width of the numbers in leaves, and of their sums.
    pub bits: u32,
}

/// One secret node of a tree.
#[derive(Clone, Copy, Default)]
pub struct Fork {
    /// The place of the rank that it tests.
    pub column: u32,
    /// The second of its pair is taken if the rank exceeds just one of these.
    pub bounds: [u32; 2],
    /// The walk goes on at twice this place, or at the one after.
    pub pair: u32,
    /// Whether those are places of leaves.
    pub is_last: bool,
}

/// Where the forks of one level lie, with a table for each tree.
#[derive(Clone, Copy)]
pub struct Level {
    /// From the lowest bit: [`Fork::is_last`], the pair, and the column.
    pub links: Sheet,
    /// The first bound, and above it the second.
    pub bounds: Sheet,
    /// The width of a pair.
    pub pair_bits: u32,
}

impl Level {
    /// Puts `fork` at a `place` of a `tree`. Its numbers must fit their widths.
    pub fn write(self, tables: &mut [u32], (tree, place): (usize, u32), fork: Fork) {
        let Fork { column, bounds: [first, second], pair, is_last } = fork;
        let links = (column << self.pair_bits | pair) << 1 | u32::from(is_last);
        tables[self.links.place(tree, place)] = links;
        tables[self.bounds.place(tree, place)] = second << (self.bounds.bits / 2) | first;
    }

    fn read(self, tables: &[u32], (tree, place): (usize, u32)) -> Fork {
        let [links, bounds] = [self.links, self.bounds].map(|it| tables[it.place(tree, place)]);
        let rank_bits = self.bounds.bits / 2;
        Fork {
            column: links >> 1 >> self.pair_bits,
            bounds: [bounds % (1 << rank_bits), bounds >> rank_bits],
            pair: (links >> 1) % (1 << self.pair_bits),
            is_last: links & 1 == 1,
        }
    }
}

impl Forest {
    /// The most levels.
    pub const MAX_DEPTH: u32 = 256;
    /// The most trees of all groups together.
    pub const MAX_TREES: usize = 1 << 16;
    /// The most columns.
    pub const MAX_COLUMNS: usize = 1 << 16;
    const MAX_SCORES: usize = 1 << 12;
    /// A circuit walks only as many trees at once as have this many wires of ranks to choose from.
    pub const MOST_CHOICES: usize = 1 << 20;

    /// The trees of all groups. Tree `i` is in group `i / trees`.
    pub fn all_trees(&self) -> usize {
        self.groups * self.trees
    }

    /// Each level, and then a sheet for each number of a leaf.
    pub fn layout(&self, source: Shape) -> (Vec<Level>, Vec<Sheet>) {
        let mut sheet = Sheet::none(self.all_trees());
        let level = |level: u32| {
            let (index, pair_bits) = (level.min(self.level_bits), level.min(self.leaf_bits - 1));
            let links = sheet.advance(index, 1 + pair_bits + index_bits(source.values()));
            Level { links, bounds: sheet.advance(index, 2 * source.bits), pair_bits }
        };
        let levels = (0..self.depth).map(level).collect();
        (levels, (0..self.scores).map(|_| sheet.advance(self.leaf_bits, self.bits)).collect())
    }

    /// All of its [`layout`](Self::layout), in order.
    pub fn sheets(&self, source: Shape) -> Vec<Sheet> {
        let (levels, leaves) = self.layout(source);
        levels.iter().flat_map(|level| [level.links, level.bounds]).chain(leaves).collect()
    }

    /// The wires that one row takes in a circuit, beyond its source and its result.
    pub fn wires(&self, source: Shape) -> usize {
        let choices = (self.all_trees() * source.wires()).min(Self::MOST_CHOICES);
        source.wires() + choices + 2 * self.all_trees() * self.scores * self.bits as usize
    }
}

impl Operator for Forest {
    fn name(&self) -> &'static str {
        "trees"
    }

    fn sources(&self) -> Vec<TensorId> {
        vec![self.source]
    }

    fn validate(&self, shapes: &[Shape]) -> Result<Demand, Invalid> {
        let source = shapes[self.source];
        at_most(product(&[self.groups, self.trees]), Self::MAX_TREES as u128, "trees")?;
        at_most(source.values() as u128, Self::MAX_COLUMNS as u128, "columns under trees")?;
        Invalid::unless(
            self.all_trees() > 0
                && (1..=Self::MAX_SCORES).contains(&self.scores)
                && (1..=Self::MAX_DEPTH).contains(&self.depth)
                && (self.level_bits.max(1)..=self.depth.min(MAX_INDEX_BITS))
                    .contains(&self.leaf_bits)
                && (1..=MAX_BITS).contains(&self.bits)
                && source.bits <= MAX_INDEX_BITS,
            "a forest's size is out of range",
        )?;
        let choices = product(&[self.depth as usize, source.wires()]);
        Ok(Demand {
            wires: self.wires(source) as u128,
            steps: choices * self.all_trees() as u128,
            pooled: choices + product(&[self.scores, self.bits as usize]),
            ..sheet::demand(&self.sheets(source))
        })
    }

    fn shape(&self, _: &[Shape]) -> Shape {
        Shape::flat(self.groups * self.scores, self.bits)
    }

    fn check(&self, parameters: &Parameters, shapes: &[Shape]) -> Result<(), Invalid> {
        let (source, tables) = (shapes[self.source], &parameters.tables);
        sheet::check(&self.sheets(source), parameters)?;
        let (levels, leaves) = self.layout(source);
        let reads_a_column = |level: &Level| {
            let mut links = tables[level.links.span()].iter();
            links.all(|links| ((links >> 1 >> level.pair_bits) as usize) < source.values())
        };
        Invalid::unless(levels.iter().all(reads_a_column), "a tree reads outside its source")?;
        let largest = |tree: &[u32]| u64::from(tree.iter().copied().fold(0, u32::max));
        let mut groups =
            leaves.iter().flat_map(|it| tables[it.span()].chunks(self.trees << self.leaf_bits));
        let fit = groups.all(|group| {
            let most: u64 = group.chunks(1 << self.leaf_bits).map(largest).sum();
            most <= largest_code(self.bits).into()
        });
        Invalid::unless(fit, "some leaves would overflow their sum")
    }

    fn evaluate(&self, parameters: &Parameters, shapes: &[Shape], row: &mut Trace) -> Vec<u32> {
        let (levels, leaves) = self.layout(shapes[self.source]);
        let (ranks, tables) = (&row.tensors[self.source], &parameters.tables[..]);
        let mut sums = vec![0; self.groups * self.scores];
        for tree in 0..self.all_trees() {
            let (mut place, mut has_ended) = (0, false);
            for level in &levels {
                let Fork { column, bounds, pair, is_last } = level.read(tables, (tree, place));
                let [first, second] = bounds.map(|bound| ranks[column as usize] > bound);
                let next = 2 * pair + u32::from(first ^ second);
                place = std::hint::select_unpredictable(has_ended, place, next);
                has_ended |= is_last;
                if !row.is_even && has_ended {
                    break;
                }
            }
            let own = sums[tree / self.trees * self.scores..].iter_mut();
            own.zip(&leaves).for_each(|(sum, sheet)| *sum += tables[sheet.place(tree, place)]);
        }
        sums
    }
}

impl fmt::Display for Forest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { source, groups, trees, depth, .. } = self;
        let [width, leaves] = [self.level_bits, self.leaf_bits].map(|bits| 1_u32 << bits);
        if *groups > 1 {
            write!(formatter, "{groups} sums, each of ")?;
        }
        write!(
            formatter,
            "up to {trees} trees on #{source}, with up to {depth} levels of {width} nodes, and \
             {leaves} leaves"
        )
    }
}
