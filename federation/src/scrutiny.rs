//! What one site can notice of the others' conduct, by setting the sums and the model beside its own rows.
//!
//! All of it depends on those rows, so it is for the site's operator alone, once the job is over. A site
//! that stopped or spoke up would tell the other parties something that no epsilon accounts for.

use std::fmt;

use serde::{Deserialize, Serialize};
use tacita_data::escape::quoted;
use tacita_plan::Model;

use crate::algorithm::Gauge;
use crate::trainer::LOSS;
use crate::{Input, Job, Report, classification};

/// A mean update is suspect at this many times the longest that the site has made itself.
const LONGER: f64 = 8.0;
/// The declared rows are suspect at this many times those that the job expects.
const MORE_THAN_EXPECTED: f64 = 4.0;
/// Where it expects none: at this many times what all sites would hold, were they of this one's size.
const MORE_THAN_OWN: f64 = 1000.0;
/// A trial takes at most so many rows, and so many values.
const TRIED_ROWS: usize = 2048;
const TRIED_VALUES: usize = 1 << 22;
/// Two classes are taken for swapped at this many standard errors.
const CERTAIN: f64 = 4.0;
/// A trainer's final loss is suspect at this many times its first.
const WORSE: f64 = 2.0;

/// A sign that some site, perhaps this one, is not doing what the job means.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Concern {
    /// In so many `rounds`, the mean update was up to so many `times` this site's longest.
    LongUpdates { rounds: u32, times: f64 },
    /// The `declared` rows are above the `most` that are credible.
    TooManyRows { declared: f64, most: f64 },
    /// The `declared` rows are below this site's `own`.
    TooFewRows { declared: f64, own: f64 },
    /// On this site's rows, the final model gives each of these classes the other's name.
    Swapped([String; 2]),
    /// By this site's own trainer, the loss has risen from the `first` model to the `last`.
    LossRose { first: f64, last: f64 },
}

impl fmt::Display for Concern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::LongUpdates { rounds, times } => write!(
                formatter,
                "in {rounds} of the rounds, the sites' mean update was far longer than any of this \
                 site's own, up to {times:.0} times. Another site may be scaling its update"
            ),
            Self::TooManyRows { declared, most } => write!(
                formatter,
                "the sites declared {declared:.0} training rows, where at most {most:.0} are credible. \
                 Another site may be overstating its weight. If the number is right, give it as \
                 privacy.expected_rows"
            ),
            Self::TooFewRows { declared, own } => write!(
                formatter,
                "the sites declared {declared:.0} training rows, but this site alone has {own:.0}. \
                 Another site has sent a false count"
            ),
            Self::Swapped([one, other]) => write!(
                formatter,
                "on this site's rows, the final model tells {} from {} worse than chance. This site \
                 or another may have swapped those labels",
                quoted(one),
                quoted(other)
            ),
            Self::LossRose { first, last } => write!(
                formatter,
                "on this site's rows, the loss has risen from {first:.3} to {last:.3} under the final \
                 model. This site or another may have swapped labels, or the model is overfitted"
            ),
        }
    }
}

/// What a site's `own` report of a custom job gives cause for. A loss that is not positive has no
/// scale to judge by.
pub fn of_trainer(own: &Report) -> Option<Concern> {
    let (first, last) = (own.first_loss?, *own.test.as_ref()?.metrics().get(LOSS)?);
    (first > 0.0 && last > WORSE * first).then_some(Concern::LossRose { first, last })
}

/// What a site has seen of the rounds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Readings {
    /// The longest, since a site that the model already fits makes short updates while others go on.
    own_length: f64,
    long_rounds: u32,
    most_times: f64,
    /// Those declared and this site's own, in the round that declared most.
    most_rows: Option<[f64; 2]>,
    /// Likewise, in a round that declared fewer than its own.
    too_few_rows: Option<[f64; 2]>,
}

impl Readings {
    /// Takes in one round.
    pub fn add(&mut self, Gauge { length, own_length, rows, own_rows }: Gauge) {
        self.own_length = self.own_length.max(own_length);
        // A site that has changed nothing has no yardstick.
        let times = if self.own_length > 0.0 { length / self.own_length } else { 0.0 };
        self.long_rounds += u32::from(times > LONGER);
        self.most_times = self.most_times.max(times);
        let Some(rows) = rows else { return };
        self.count(rows, own_rows);
        if rows < own_rows {
            self.too_few_rows = Some([rows, own_rows]);
        }
    }

    /// Takes in the rows that a sum has `declared`, of a job without rounds too. It may have set some aside.
    pub fn count(&mut self, declared: f64, own: f64) {
        if self.most_rows.is_none_or(|[most, _]| declared > most) {
            self.most_rows = Some([declared, own]);
        }
    }

    /// The most rows that the sites have declared, and this site's own.
    pub fn rows(&self) -> Option<[f64; 2]> {
        self.most_rows
    }

    /// None for honest sites, however unlike, unless they are as unlike as the limits above.
    pub fn concerns(&self, job: &Job) -> Vec<Concern> {
        let (rounds, times) = (self.long_rounds, self.most_times);
        let mut all =
            Vec::from_iter((rounds > 0).then_some(Concern::LongUpdates { rounds, times }));
        if let Some([declared, own]) = self.most_rows.filter(|&[_, own]| own > 0.0) {
            let most = match job.privacy.expected_rows {
                Some(expected) => MORE_THAN_EXPECTED * f64::from(expected),
                None => MORE_THAN_OWN * own * job.sites.len() as f64,
            };
            all.extend((declared > most).then_some(Concern::TooManyRows { declared, most }));
        }
        // Noise can take a count below any site's.
        if let (Some([declared, own]), None) = (self.too_few_rows, job.epsilon()) {
            all.push(Concern::TooFewRows { declared, own });
        }
        all
    }
}

/// The rows on which a site tries the final model: some of its test rows, and some of its training rows,
/// on which a model should do no worse.
#[derive(Default)]
pub struct Trial {
    values: Vec<f32>,
    labels: Vec<u32>,
    /// All of the site's training rows.
    pub rows: usize,
}

impl Trial {
    /// It has nothing to try unless the rows have classes.
    pub fn of(input: &Input) -> Self {
        let mut trial = Self::default();
        let Input::Rows { training, test } = input else { return trial };
        trial.rows = training.rows.len();
        for examples in test.iter().chain([training]) {
            let most = (TRIED_VALUES / examples.rows.width().max(1)).clamp(1, TRIED_ROWS);
            let stride = examples.rows.len().div_ceil(most / 2 + 1).max(1);
            for (row, &label) in examples.rows.iter().zip(examples.labels()).step_by(stride) {
                trial.values.extend_from_slice(row);
                trial.labels.push(label);
            }
        }
        trial
    }

    /// A site that is unlike the others may be served badly, or always be given one answer. But its
    /// classes do not come out the wrong way round.
    pub fn concern(&self, job: &Job, model: &Model) -> Option<Concern> {
        let classes = &job.data.classes;
        let mut counts = vec![vec![0.0; classes.len()]; classes.len()];
        for (&label, answer) in self.labels.iter().zip(classification::answers(model, &self.values))
        {
            if let Some(found) = answer.and_then(|answer| answer.label()) {
                counts[label as usize][found] += 1.0;
            }
        }
        let mut pairs = (0..classes.len()).flat_map(|one| (0..one).map(move |other| [other, one]));
        let swapped = pairs.find(|&[a, b]| {
            association([[counts[a][a], counts[a][b]], [counts[b][a], counts[b][b]]]) < -CERTAIN
        });
        swapped.map(|pair| Concern::Swapped(pair.map(|class| classes[class].clone())))
    }
}

/// The root of Pearson's χ², with Yates's correction, and negative if the other diagonal leads. NaN if a
/// row or column is empty.
fn association([[a, b], [c, d]]: [[f64; 2]; 2]) -> f64 {
    let (all, lead) = (a + b + c + d, a * d - b * c);
    let corrected = (lead.abs() - all / 2.0).max(0.0).copysign(lead);
    corrected * (all / ((a + b) * (c + d) * (a + c) * (b + d))).sqrt()
}
