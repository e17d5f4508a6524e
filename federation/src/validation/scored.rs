//! Rows as a model sees them, and what the terms of an assessment share.

use rand::Rng;
use tacita_plan::card::first_largest;

use crate::algorithm::Scoring;
use crate::{Error, Examples, Job, Result, SecretRng, Targets, Words};

/// How a term writes 1, where a row adds a fraction.
pub(super) const UNIT: f64 = (1 << 20) as f64;
/// Every term ends with this many zeros, which tell a sum that has been spoilt.
pub(super) const GUARDS: usize = 2;
/// No noise comes near this.
const LARGEST_GUARD: u64 = 1 << 44;

/// One site's rows under one model.
#[derive(Clone)]
pub(super) struct Scored {
    /// The second class's lead, a value or a log hazard ratio. NaN for a row without an answer.
    pub scores: Vec<f32>,
    /// For classes.
    pub answers: Vec<Option<usize>>,
    pub targets: Targets,
}

impl Scored {
    pub fn new(
        job: &Job,
        scoring: &dyn Scoring,
        scorer: &[u8],
        examples: &Examples,
    ) -> Result<Self> {
        let (rows, width) = (&examples.rows, job.data.classes.len().max(1));
        let all = if rows.is_empty() { Vec::new() } else { scoring.scores(scorer, rows)? };
        ensure!(all.len() == width * rows.len(), Error::MalformedRequest);
        let threshold = job.model.threshold.filter(|_| scoring.gives_risks());
        let least_lead = threshold.map_or(0.0, |it| libm::log(it / (1.0 - it)));
        let of_row = |row: &[f32]| {
            let (score, answer) = match *row {
                [value] => (value, 0),
                [first, second] => {
                    (second - first, usize::from(f64::from(second - first) > least_lead))
                }
                _ => {
                    (row[0], first_largest(&row.iter().copied().map(f64::from).collect::<Vec<_>>()))
                }
            };
            (score.clamp(f32::MIN, f32::MAX), Some(answer).filter(|_| !score.is_nan()))
        };
        let (scores, answers) = all.chunks_exact(width).map(of_row).unzip();
        Ok(Self { scores, answers, targets: examples.targets.clone() })
    }

    pub fn labels(&self) -> &[u32] {
        if let Targets::Classes(labels) = &self.targets { labels } else { &[] }
    }

    /// Each row's score and label, if it has an answer.
    pub fn labelled(&self) -> impl Iterator<Item = (f32, u32)> {
        self.scores.iter().copied().zip(self.labels().iter().copied()).filter(|it| !it.0.is_nan())
    }
}

/// Rounds towards 0, so that no row adds more than its share.
pub(super) fn units(fraction: f64) -> u64 {
    ((fraction * UNIT) as i64).cast_unsigned()
}

pub(super) fn fractions(words: &[u64]) -> Vec<f64> {
    words.iter().map(|word| word.cast_signed() as f64 / UNIT).collect()
}

/// A site without a test spoils the sum. Its term could otherwise be guessed, and were it so at all
/// sites but one, the sum would be that site's own result.
pub(super) fn guarded(mut words: Vec<u64>, has_test: bool, secret: &mut SecretRng) -> Words {
    words.extend([0; GUARDS]);
    if !has_test {
        words.fill_with(|| secret.next_u64());
    }
    Words::U64(words)
}

/// The sum without its guards, unless it has been spoilt.
pub(super) fn unspoilt(sum: &Words) -> Option<&[u64]> {
    let (words, guards) = sum.as_u64().split_last_chunk::<GUARDS>()?;
    guards.iter().all(|it| it.cast_signed().unsigned_abs() <= LARGEST_GUARD).then_some(words)
}
