//! One input of a pipeline, and the number that each of its cells becomes.

use std::collections::BTreeMap;

use tacita_plan::card::key;

use super::step::Id;

/// The number of every text that is none of a column's categories.
pub(super) const OTHER_TEXT: f64 = -1.0;

/// Single precision tells apart all whole numbers below this.
pub(super) const WHOLE_SINGLES: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// One input of a pipeline.
#[derive(Clone)]
pub struct Column {
    pub(super) name: Option<String>,
    pub(super) id: Id,
    /// For texts: each one's number. They are sorted, so their order tells nothing of the model.
    pub(super) categories: Option<BTreeMap<String, f64>>,
    /// Whether its categories spell numbers, so that `1.0` is `1`.
    pub(super) has_codes: bool,
    /// For doubles: some that the model has seen, by the key of the single that each rounds to.
    doubles: Option<BTreeMap<u32, f64>>,
    /// The number that a gap becomes.
    pub(super) gap: f64,
    /// Whether the pipeline has said that beyond doubt.
    is_gap_sure: bool,
    /// What imputers put in its gaps.
    pub(super) fills: Vec<f32>,
    /// Functions of it, which are 0 for the values that it refuses.
    pub(super) demands: Vec<Id>,
}

impl Column {
    /// Numbers in single precision.
    pub fn singles(name: Option<String>) -> Self {
        Self {
            name,
            id: 0,
            categories: None,
            has_codes: false,
            doubles: None,
            gap: f64::NAN,
            is_gap_sure: false,
            fills: Vec::new(),
            demands: Vec::new(),
        }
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

    /// Numbers that are categories, and too long for single precision. They are read as texts.
    pub fn codes(name: Option<String>) -> Self {
        Self { has_codes: true, ..Self::texts(name) }
    }

    /// Whether it would take another whole number for this category.
    pub(super) fn confuses(&self, category: f64) -> bool {
        let is_single = f64::from(category as f32) == category;
        category.abs() >= WHOLE_SINGLES && (self.doubles.is_some() || !is_single)
    }

    pub(super) fn spell_gaps(&mut self, number: f64, is_sure: bool) {
        if is_sure || !self.is_gap_sure {
            (self.gap, self.is_gap_sure) = (number, is_sure);
        }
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
