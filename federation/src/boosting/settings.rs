//! A job's settings for boosting, with the defaults filled in.

use std::ops::Range;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::job::within;
use crate::{Error, Job, Result};

/// A leaf's number fits a byte, and so does a bin's.
const MAX_DEPTH: u32 = 8;
const MAX_BINS: usize = 256;
/// Over all classes.
const MAX_TREES: usize = 5000;
/// In one sum of histograms.
const MAX_WORDS: usize = 1 << 25;

pub(super) struct Settings {
    /// 0 for a number.
    pub classes: usize,
    /// Each has trees of its own. Two classes share one, and so does a number.
    pub scores: usize,
    /// The values in a row.
    pub width: usize,
    /// The places in a row of each column's values. A column of categories has several.
    pub columns: Vec<Range<usize>>,
    /// For each score, at most.
    pub trees: usize,
    /// At most.
    pub depth: u32,
    /// For each value, at most. The first is for gaps.
    pub bins: usize,
    /// What a split must gain, in units of the dispersion.
    pub min_gain: f64,
    pub seed: u64,
    pub is_private: bool,
}

impl Settings {
    pub fn of(job: &Job) -> Result<Self> {
        let (model, classes, schema) = (&job.model, job.data.classes.len(), job.schema());
        let is_private = job.epsilon().is_some();
        let columns = schema.columns().iter().scan(0, |end, column| {
            *end += column.width();
            Some(*end - column.width()..*end)
        });
        let settings = Self {
            classes,
            scores: if classes > 2 { classes } else { 1 },
            width: schema.width(),
            columns: columns.collect(),
            trees: model.trees.unwrap_or(if is_private || classes > 2 { 100 } else { 200 }),
            depth: model.depth.unwrap_or(6),
            bins: model.bins.unwrap_or(64),
            min_gain: model.min_gain.unwrap_or(5.0),
            seed: job.training.seed,
            is_private,
        };
        settings.check(job).map_err(Error::Job).map(|()| settings)
    }

    fn check(&self, job: &Job) -> Result<(), String> {
        let Self { scores, width, trees, depth, bins, .. } = *self;
        ensure!(job.data.image.is_none(), "trees need a table's data.features, not data.image");
        ensure!(job.training.rounds.is_none(), "for trees, give model.trees, not training.rounds");
        within("model.trees", Some(trees), 1..=MAX_TREES / scores)?;
        within("model.depth", Some(depth), 1..=MAX_DEPTH)?;
        within("model.bins", Some(bins), 3..=MAX_BINS)?;
        within("model.min_gain", Some(self.min_gain), 0.0..=1e6)?;
        within("training.learning_rate", job.training.learning_rate, 1e-9..=1.0)?;
        ensure!(
            !self.is_private || job.model.min_gain.is_none(),
            "model.min_gain does not apply with an epsilon, where splits are drawn at random"
        );
        let words = (scores << depth) * width * bins;
        ensure!(
            self.is_private || words <= MAX_WORDS,
            "a sum of histograms could hold {words} numbers, and the limit is {MAX_WORDS}; lower \
             model.depth or model.bins, or take fewer features"
        );
        Ok(())
    }

    /// Without an epsilon, a tree takes a round for each level, and a new one starts in each round.
    pub fn rounds(&self) -> u32 {
        self.trees as u32 + if self.is_private { 0 } else { self.depth - 1 }
    }

    /// The same numbers at every party.
    pub fn random(&self, round: u32) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.seed ^ u64::from(round) << 32)
    }

    /// The first place of each column of numbers. Categories are 0 or 1, and need no survey.
    pub fn numeric_places(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().filter(|places| places.len() == 1).map(|places| places.start)
    }

    /// Of an ensemble with a query.
    pub fn request_bytes(&self) -> usize {
        let growing = self.scores * self.depth as usize;
        let nodes = (self.scores * self.trees + growing) << self.depth;
        16 * nodes + (4 * self.bins + 4 * growing + 4) * self.width + 1024
    }

    pub fn model_bytes(&self) -> usize {
        (8 * self.request_bytes() + (8 << 20)).min(tacita_plan::MAX_MODEL_BYTES)
    }
}
