//! A classifier's right and wrong answers, and what can be said of them despite noise.

use serde::{Deserialize, Serialize};

/// A term is the cells of the matrix, and then the right, wrong and unanswered rows. Noise on those
/// three is far less than that on the total of many cells.
const TOTALS: usize = 3;
/// No honest sum has a larger count, noise included.
const MAX_COUNT: u64 = 1 << 40;

/// A model's answers to test rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confusion {
    /// A row per true class, a column per predicted class. Noise can make a count negative, and it
    /// stays so: raising it to 0 would add false mistakes.
    pub counts: Vec<Vec<i64>>,
    /// The standard deviation of the noise in each count.
    pub noise: f64,
    right: f64,
    wrong: f64,
    unanswered: i64,
}

/// How many of one class's answered rows a model finds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Recall {
    /// Its place in the job's classes.
    pub class: usize,
    /// The rows that the model gave this class.
    pub found: u64,
    /// All of its rows that got an answer.
    pub rows: u64,
}

impl Confusion {
    /// From counts without noise, a row for each true class, and the rows that got no answer.
    pub fn exact(counts: &[Vec<u64>], unanswered: u64) -> Self {
        let all: u64 = counts.iter().flatten().sum();
        let right: u64 = counts.iter().enumerate().map(|(class, row)| row[class]).sum();
        let signed = counts.iter().map(|row| row.iter().map(|it| it.cast_signed()).collect());
        Self::new(
            signed.collect(),
            [right, all - right].map(u64::cast_signed),
            unanswered.cast_signed(),
            0.0,
        )
    }

    /// The length of a term.
    pub(crate) fn words(classes: usize) -> usize {
        classes * classes + TOTALS
    }

    /// The term for these labels, each with any answer. A row adds 1 to at most two words.
    pub(crate) fn count(
        classes: usize,
        rows: impl Iterator<Item = (u32, Option<usize>)>,
    ) -> Vec<u64> {
        let (cells, mut counts) = (classes * classes, vec![0; Self::words(classes)]);
        for (label, found) in rows {
            let label = label as usize;
            counts[label * classes + found.unwrap_or(0)] += u64::from(found.is_some());
            counts[cells + usize::from(found != Some(label)) + usize::from(found.is_none())] += 1;
        }
        counts
    }

    /// From a sum whose words have noise of this deviation. `None` if it is only noise.
    pub(crate) fn read(sum: &[u64], noise: f64) -> Option<Self> {
        if sum.iter().any(|word| word.cast_signed().unsigned_abs() > MAX_COUNT) {
            return None;
        }
        let counts: Vec<i64> = sum.iter().map(|word| word.cast_signed()).collect();
        let (cells, &[right, wrong, unanswered]) = counts.split_last_chunk()?;
        let counts = cells.chunks(cells.len().isqrt()).map(<[i64]>::to_vec).collect();
        let confusion = Self::new(counts, [right, wrong], unanswered, noise);
        ((confusion.rows() + confusion.unanswered()) as f64 > 6.0 * noise).then_some(confusion)
    }

    /// `right` and `wrong` were counted apart from the cells, with noise of their own.
    fn new(counts: Vec<Vec<i64>>, [right, wrong]: [i64; 2], unanswered: i64, noise: f64) -> Self {
        let classes = counts.len() as f64;
        let diagonal: i64 = counts.iter().enumerate().map(|(class, row)| row[class]).sum();
        let others = counts.iter().flatten().sum::<i64>() - diagonal;
        // Each way of counting weighs inversely to its variance.
        let best = |whole: i64, total: i64, cells: f64| {
            (whole as f64 * cells + total as f64) / (cells + 1.0)
        };
        let (right, wrong) =
            (best(right, diagonal, classes), best(wrong, others, classes * (classes - 1.0)));
        Self { counts, noise, right: right.max(0.0), wrong: wrong.max(0.0), unanswered }
    }

    pub(crate) fn right_and_wrong(&self) -> [f64; 2] {
        [self.right, self.wrong]
    }

    /// Those that got an answer.
    pub fn rows(&self) -> u64 {
        (self.right + self.wrong).round() as u64
    }

    /// The rows that had a gap or a value that the model refuses; 0 if noise could explain them.
    pub fn unanswered(&self) -> u64 {
        if self.unanswered as f64 > 3.0 * self.noise { self.unanswered as u64 } else { 0 }
    }

    /// On the answered rows. `None` without any.
    pub fn accuracy(&self) -> Option<f64> {
        (self.rows() > 0).then(|| self.right / (self.right + self.wrong))
    }

    /// How far noise may have moved the accuracy, 19 times in 20.
    pub fn margin(&self) -> f64 {
        2.0 * self.noise * libm::hypot(self.right, self.wrong)
            / (self.right + self.wrong).max(1.0).powi(2)
    }

    /// For each class that has more rows than noise could explain.
    pub fn recalls(&self) -> Vec<Recall> {
        let of_class = |(class, row): (usize, &Vec<i64>)| {
            let rows: i64 = row.iter().sum();
            let is_known = rows as f64 > 2.0 * self.noise * (row.len() as f64).sqrt();
            let found = || row[class].clamp(0, rows) as u64;
            is_known.then(|| Recall { class, found: found(), rows: rows as u64 })
        };
        self.counts.iter().enumerate().filter_map(of_class).collect()
    }

    /// The class of which the smallest share is found.
    pub fn worst_recall(&self) -> Option<Recall> {
        self.recalls().into_iter().min_by(|a, b| a.share().total_cmp(&b.share()))
    }

    /// The accuracy of always answering with the commonest class.
    pub fn blind_accuracy(&self) -> Option<f64> {
        let most = self.recalls().iter().map(|recall| recall.rows).max()?;
        Some((most as f64 / self.rows().max(1) as f64).min(1.0))
    }
}

impl Recall {
    /// The part of the rows that was found.
    pub fn share(self) -> f64 {
        self.found as f64 / self.rows as f64
    }
}
