//! Trees over bins, as they are while they are trained, and the model that they become.

use serde::{Deserialize, Serialize};
use tacita_data::Schema;
use tacita_models::quantise;
use tacita_models::trees::{self, Forest, Link, Node, Test};
use tacita_plan::Model;
use tacita_plan::card::Version;

use super::settings::Settings;
use crate::sum::from_bytes;
use crate::{Error, Job, Result};

/// How a score of 1 is written. Whole numbers add up alike in any order, and can be taken back.
pub(super) const ONE: f64 = (1 << 16) as f64;
/// The bin of a value that is missing.
pub(super) const GAP: u8 = 0;
/// Arithmetic with such a deviation meets no subnormal number, which would take longer.
const DEVIATIONS: std::ops::RangeInclusive<f64> = 1e-30..=1e40;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Split {
    /// Of a value in a row.
    pub place: usize,
    /// Values in later bins go right.
    pub last_left: u8,
    pub gap_goes_right: bool,
}

/// The splits of a full tree, level after level. Leaf `n` of one level becomes leaves `2n` and
/// `2n + 1` of the next.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Shape(pub Vec<Split>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Tree {
    /// The score that it adds to.
    pub score: usize,
    pub shape: Shape,
    /// For each leaf.
    pub values: Vec<i32>,
}

/// How a numeric target is standardised.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Scale {
    /// A target beyond these is moved to them.
    span: [f64; 2],
    mean: f64,
    deviation: f64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Ensemble {
    /// For each value of a row, where its second and later bins of numbers start.
    pub cuts: Vec<Vec<f32>>,
    pub scale: Scale,
    /// Each score, before any tree.
    pub base: Vec<i32>,
    pub trees: Vec<Tree>,
}

pub(super) fn fixed(score: f64) -> i32 {
    (score * ONE) as i32
}

impl Split {
    /// Sends every row left.
    pub const NONE: Self = Self { place: 0, last_left: u8::MAX, gap_goes_right: false };

    /// With no branch, since the bin is secret.
    pub fn goes_right(self, bin: u8) -> bool {
        (bin > self.last_left) | (bin == GAP) & self.gap_goes_right
    }
}

impl Shape {
    pub fn leaves(&self) -> usize {
        self.0.len() + 1
    }

    pub fn depth(&self) -> u32 {
        self.leaves().ilog2()
    }

    pub fn levels(&self) -> impl Iterator<Item = &[Split]> {
        (0..self.depth()).map(|level| &self.0[(1 << level) - 1..][..1 << level])
    }

    /// The split that all rows meet first, if any parts them.
    pub fn root(&self) -> Option<Split> {
        self.0.iter().copied().find(|&split| split != Split::NONE)
    }

    pub fn fits(&self, settings: &Settings) -> bool {
        self.leaves().is_power_of_two()
            && self.depth() <= settings.depth
            && self.0.iter().all(|split| split.place < settings.width)
    }
}

impl Scale {
    /// That of logits.
    pub const NONE: Self = Self { span: [0.0, 1.0], mean: 0.0, deviation: 1.0 };

    pub fn new(span: [f64; 2], [mean, deviation]: [f64; 2]) -> Self {
        Self { span, mean, deviation: deviation.max(*DEVIATIONS.start()) }
    }

    pub fn standardise(self, target: f32) -> f64 {
        (f64::from(target).max(self.span[0]).min(self.span[1]) - self.mean) / self.deviation
    }

    /// How many deviations apart two targets can be.
    pub fn reach(self) -> f64 {
        ((self.span[1] - self.span[0]) / self.deviation).max(1.0)
    }
}

impl Ensemble {
    /// Refuses any but one that the job could have made.
    pub fn read(bytes: &[u8], settings: &Settings) -> Result<Self> {
        let tree_fits = |Tree { score, shape, values }: &Tree| {
            *score < settings.scores && shape.fits(settings) && values.len() == shape.leaves()
        };
        let fits = |Self { cuts, scale, base, trees }: &Self| {
            cuts.len() == settings.width
                && cuts.iter().all(|cuts| cuts.len() + 2 <= settings.bins)
                && DEVIATIONS.contains(&scale.deviation)
                && base.len() == settings.scores
                && trees.len() <= settings.scores * settings.trees
                && trees.iter().all(tree_fits)
        };
        from_bytes(bytes).filter(fits).ok_or(Error::MalformedRequest)
    }

    /// How many bins the value at `place` has, with that for gaps.
    pub fn bins(&self, place: usize) -> usize {
        self.cuts[place].len() + 2
    }

    /// A logit, or a value in the target's own unit.
    pub fn unscaled(&self, score: i32) -> f64 {
        self.scale.mean + self.change(score)
    }

    fn change(&self, score: i32) -> f64 {
        f64::from(score) / ONE * self.scale.deviation
    }

    /// It is given a version of its own later.
    pub fn model(&self, job: &Job) -> Result<Model> {
        let settings = quantise::Settings {
            label: job.outcome_names().next().cloned(),
            classes: job.data.classes.clone(),
            reveal: job.model.reveal,
            threshold: job.model.threshold,
            ..quantise::Settings::new(job.schema())
        };
        let link = match job.data.classes.len() {
            0 => Link::Identity,
            2 => Link::Logistic,
            _ => Link::Softmax,
        };
        trees::model(&self.forest(&settings.schema), link, &settings, Version::default())
            .map_err(|error| Error::Training(format!("the trees cannot be served: {error}")))
    }

    fn forest(&self, schema: &Schema) -> Forest {
        let convert = |tree: &Tree| {
            let mut nodes = Vec::new();
            self.push_nodes(tree, 0, schema, &mut nodes);
            trees::Tree { nodes, first_score: tree.score }
        };
        // Rows that show no pattern leave no tree, and a model needs one.
        let bare = Tree { score: 0, shape: Shape::default(), values: vec![0] };
        let trees = self.trees.iter().chain(self.trees.is_empty().then_some(&bare)).map(convert);
        Forest {
            trees: trees.collect(),
            base: self.base.iter().map(|&it| self.unscaled(it)).collect(),
        }
    }

    /// Appends what `tree` has from its node `at` down, less the splits that part nothing.
    fn push_nodes(&self, tree: &Tree, at: usize, schema: &Schema, nodes: &mut Vec<Node>) {
        match tree.shape.0.get(at) {
            None => nodes.push(Node::Leaf(vec![self.change(tree.values[at - tree.shape.0.len()])])),
            Some(&Split::NONE) => self.push_nodes(tree, 2 * at + 1, schema, nodes),
            Some(&Split { place, last_left, gap_goes_right }) => {
                let cut = usize::from(last_left).checked_sub(1).map(|cut| self.cuts[place][cut]);
                let test =
                    Test::below(schema, place, cut.unwrap_or(f32::MIN.next_up()), !gap_goes_right);
                let own = nodes.len();
                nodes.push(Node::Leaf(Vec::new()));
                self.push_nodes(tree, 2 * at + 1, schema, nodes);
                nodes[own] = Node::Split { test, yes: own + 1, no: nodes.len() };
                self.push_nodes(tree, 2 * at + 2, schema, nodes);
            }
        }
    }
}
