//! Accuracy, precision, recall and AUROC, in memory that does not grow with the rows.

use std::collections::BTreeMap;

use serde::Serialize;
use tacita_federation::Confusion;
use tacita_federation::measures::{Bin, Measures, Ranking};
use tacita_models::ClassScores;

/// Leanings that agree in their first 13 significant bits count as tied.
const DROPPED_BITS: u32 = 40;

/// Whatever would divide by zero is `None`.
#[derive(Serialize)]
pub(super) struct Metrics {
    pub rows: u64,
    /// These count as wrong in the accuracy, and in nothing else.
    pub out_of_range: u64,
    pub accuracy: f64,
    /// A row for each true class, a column for each predicted one.
    pub confusion: Vec<Vec<u64>>,
    pub precision: Vec<Option<f64>>,
    pub recall: Vec<Option<f64>>,
    /// Each class against the rest.
    pub class_auroc: Vec<Option<f64>>,
    /// The mean of those.
    pub auroc: Option<f64>,
    /// As a job's validation has them.
    #[serde(skip)]
    pub measures: Measures,
}

pub(super) struct Tally {
    pub rows: u64,
    confusion: Vec<Vec<u64>>,
    /// For each class and leaning, how many rows are of another class and how many of this one.
    rankings: Vec<BTreeMap<i64, [u64; 2]>>,
    /// Of the risks of the second of two classes, if leanings are odds.
    squared_errors: Option<f64>,
}

impl Tally {
    pub fn new(classes: usize) -> Self {
        let confusion = vec![vec![0; classes]; classes];
        Self { rows: 0, confusion, rankings: vec![BTreeMap::new(); classes], squared_errors: None }
    }

    /// For two classes whose leanings are odds.
    pub fn of_risks() -> Self {
        Self { squared_errors: Some(0.0), ..Self::new(2) }
    }

    pub fn add(&mut self, truth: usize, scored: Option<&ClassScores>) {
        self.rows += 1;
        let Some(scored) = scored else { return };
        self.confusion[truth][scored.label] += 1;
        if let (Some(total), [_, odds]) = (&mut self.squared_errors, &scored.leanings[..]) {
            *total += (1.0 - 1.0 / (1.0 + odds) - truth as f64).powi(2);
        }
        for (class, leaning) in scored.leanings.iter().enumerate() {
            // A float's bits ascend with its magnitude.
            let size = (leaning.abs().to_bits() >> DROPPED_BITS).cast_signed();
            let rank = if *leaning < 0.0 { -size } else { size };
            self.rankings[class].entry(rank).or_default()[usize::from(class == truth)] += 1;
        }
    }

    pub fn metrics(self) -> Metrics {
        let Self { rows, confusion, rankings, squared_errors } = self;
        let classes = 0..confusion.len();
        let right = |class: usize| confusion[class][class] as f64;
        let predicted = |class: usize| confusion.iter().map(|row| row[class] as f64).sum();
        let actual = |class: usize| confusion[class].iter().sum::<u64>() as f64;
        let rankings = rankings
            .iter()
            .map(|it| Ranking { bins: it.iter().map(bin).collect(), squared_errors });
        let class_auroc: Vec<_> = rankings.clone().map(|ranking| ranking.area()).collect();
        let out_of_range = rows - confusion.iter().flatten().sum::<u64>();
        let measures =
            Measures::default().with_confusion(Confusion::exact(&confusion, out_of_range));
        let measures = rankings
            .skip(1)
            .filter(|_| confusion.len() == 2)
            .fold(measures, Measures::with_ranking);
        let known = class_auroc.iter().flatten();
        Metrics {
            rows,
            out_of_range,
            measures,
            accuracy: classes.clone().map(right).sum::<f64>() / rows as f64,
            precision: classes.clone().map(|class| ratio(right(class), predicted(class))).collect(),
            recall: classes.map(|class| ratio(right(class), actual(class))).collect(),
            auroc: ratio(known.clone().sum(), known.count() as f64),
            class_auroc,
            confusion,
        }
    }
}

pub(super) fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// Its logit means something only if the leanings are odds.
fn bin((rank, rows): (&i64, &[u64; 2])) -> Bin {
    Bin {
        rows: rows.map(|count| count as f64),
        logit: f64::from_bits(rank.unsigned_abs() << DROPPED_BITS).ln(),
    }
}

/// The keys of `measures` that an evaluation does not have under its own names.
pub(super) fn further_keys(measures: &Measures) -> serde_json::Map<String, serde_json::Value> {
    let mut keys = measures.to_json();
    let own = ["rows", "unanswered", "confusion", "auroc"];
    keys.retain(|key, _| !own.contains(&&key[..]) && !key.starts_with("accuracy"));
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metrics_match_a_count_by_hand() {
        let mut tally = Tally::new(3);
        for (truth, lead) in
            [(0, -2.0), (0, -0.5), (0, 1.0), (1, 1.0), (1, -1.0), (1, 3.0), (1, 4.0)]
        {
            let leanings = vec![-lead, lead, -9.0];
            tally.add(truth, Some(&ClassScores { label: usize::from(lead > 0.0), leanings }));
        }
        let metrics = tally.metrics();
        assert_eq!(metrics.confusion, [[2, 1, 0], [1, 3, 0], [0, 0, 0]]);
        assert_eq!(metrics.accuracy, 5.0 / 7.0);
        assert_eq!(metrics.precision, [Some(2.0 / 3.0), Some(0.75), None]);
        assert_eq!(metrics.recall, metrics.precision);
        // Of the 12 pairs, the second class's row is ahead in 9 and level in 1.
        let [first, second, third] = metrics.class_auroc[..] else { panic!("three classes") };
        for auroc in [first, second, metrics.auroc] {
            assert!((auroc.unwrap() - 9.5 / 12.0).abs() < 1e-12);
        }
        assert_eq!(third, None);
    }
}
