//! One input of a pipeline, and the number that each of its cells becomes.

use std::collections::BTreeMap;

use tacita_plan::card::key;

use super::step::Id;

/// The number of every text that is none of a column's categories.
pub(super) const OTHER_TEXT: f64 = -1.0;

/// One input of a pipeline.
#[derive(Clone)]
pub struct Column {
    pub(super) name: Option<String>,
    pub(super) id: Id,
    /// For texts: each one's number. They are sorted, so their order tells nothing of the model.
    pub(super) categories: Option<BTreeMap<String, f64>>,
    /// For doubles: some that the model has seen, by the key of the single that each rounds to.
    doubles: Option<BTreeMap<u32, f64>>,
    /// The number that a gap becomes.
    pub(super) gap: f64,
    /// What imputers put in its gaps.
    pub(super) fills: Vec<f32>,
    /// Functions of it, which are 0 for the values that it refuses.
    pub(super) demands: Vec<Id>,
}

impl Column {
    /// Numbers in single precision.
    pub fn singles(name: Option<String>) -> Self {
        let (fills, demands) = Default::default();
        Self { name, id: 0, categories: None, doubles: None, gap: f64::NAN, fills, demands }
    }

    /// Numbers in double precision, which reach the model as singles. Each is taken for the one of
    /// `seen` that rounds to it, or else for the shortest decimal that does.
    pub fn doubles(name: Option<String>, seen: &[f64]) -> Self {
        let doubles = Some(seen.iter().map(|&it| (key(it as f32), it)).collect());
        Self { doubles, ..Self::singles(name) }
    }

    /// Texts. Its categories are those that the pipeline goes on to name.
    pub fn texts(name: Option<String>) -> Self {
        Self { categories: Some(BTreeMap::new()), ..Self::singles(name) }
    }

    pub(super) fn add_category(&mut self, text: &str, number: f64) {
        if let Some(categories) = &mut self.categories {
            categories.insert(text.into(), number);
        }
    }

    pub(super) fn mark_gaps(&mut self, mark: f64) {
        if self.categories.is_none() && self.gap.is_nan() && mark.is_finite() {
            self.gap = mark;
        }
    }

    /// The number in a column of numbers that counts as a gap.
    pub(super) fn gap_mark(&self) -> Option<f32> {
        (self.categories.is_none() && !self.gap.is_nan()).then_some(self.gap as f32)
    }

    /// The number that the pipeline takes a single for.
    pub(super) fn widen(&self, single: f32) -> f64 {
        let Some(doubles) = &self.doubles else { return single.into() };
        let shortest = || format!("{single:e}").parse().expect("a printed number is one");
        doubles.get(&key(single)).copied().unwrap_or_else(shortest)
    }

    /// The number of its cell, whose `values` are those in a row.
    pub(super) fn number(&self, values: &[f32]) -> f64 {
        match &self.categories {
            _ if values[0].is_nan() || Some(values[0]) == self.gap_mark() => self.gap,
            None => self.widen(values[0]),
            Some(categories) => {
                let mut set = categories.values().zip(values).filter(|it| *it.1 != 0.0);
                set.next().map_or(OTHER_TEXT, |it| *it.0)
            }
        }
    }
}
