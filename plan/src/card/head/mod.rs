//! From the integers that a circuit reveals to labels, scores and values.

mod answer;
mod map;
mod told;

pub use map::{Map, Shown};
use serde::{Deserialize, Serialize};

use crate::card::Transform;
use crate::integer::{Invalid, Shape, largest_code, wisard};

/// A head's name is repeated in each of its columns.
const MAX_NAME_BYTES: usize = 256;
const MAX_AXES: usize = 8;

/// One answer of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// Starts its columns' names if there are several heads.
    pub name: String,
    /// Empty for values, and for a mask that only tells yes or no.
    pub classes: Vec<String>,
    /// What its tensor means.
    pub readout: Readout,
    /// The probability above which the label is the second of two classes, or above which each of
    /// several labels holds. `None` is one half.
    pub threshold: Option<f64>,
}

/// What a head's revealed tensor means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Readout {
    /// The number of a class.
    Label,
    /// A regression's value.
    Value(Scale),
    /// Each class's raw score.
    Scores(Scale),
    /// The raw score by which the second of two classes leads.
    Margin(Scale),
    /// How far each class's logit lies below the largest. The top code is a probability of 0.
    Softmax(Scale),
    /// Each class's logit. The end codes are probabilities of 0 and 1.
    Sigmoid(Scale),
    /// Likewise, for the second of two classes alone.
    Logit(Scale),
    /// For each class, how many of a WiSARD's `rams` recognise the row.
    Votes { rams: u32 },
    /// Whether each class holds, whatever the others do.
    Labels(Evidence),
    /// Likewise for each place of an array.
    Mask { shape: Vec<usize>, evidence: Evidence },
    /// An array of values, each the `transform` of a score. One scale serves all, or each has its own.
    Values { shape: Vec<usize>, scales: Vec<Scale>, transform: Transform },
    /// A choice among the classes at each place of an array.
    Map(Map),
    /// Each class's probability; of two classes, that of the second alone. The top code is 1.
    Shares(Scale),
}

/// What is revealed for each of several independent labels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Evidence {
    /// 1 if it holds, and otherwise 0.
    Verdict,
    /// A raw score, which is taken for a logit.
    Score(Scale),
    /// A logit. The end codes are probabilities of 0 and 1.
    Sigmoid(Scale),
}

/// Code `n`, of `bits` bits, stands for `low + n * step`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    /// What code 0 stands for.
    pub low: f64,
    /// The distance between neighbouring codes.
    pub step: f64,
    /// The width of a code.
    pub bits: u32,
}

/// What one head says about one row. `scores` are empty unless the model reveals them.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Answer {
    /// One of the head's classes, by its place, and a score for each in their order.
    Class { label: usize, scores: Vec<f64> },
    /// Whether each class holds, or each place of a mask, and a score for each, in their order.
    Labels { holds: Vec<bool>, scores: Vec<f64> },
    /// One of the classes for each place of an array, and for each class an array of scores.
    Map { labels: Vec<usize>, scores: Vec<f64> },
    /// A regression's one number.
    Value(f64),
    /// An array of them, with the last axis running fastest.
    Values(Vec<f64>),
}

impl Scale {
    fn at(self, code: u32) -> f64 {
        self.low + f64::from(code) * self.step
    }

    fn fits(self, shape: Shape) -> bool {
        self.bits == shape.bits && self.step > 1e-60 && self.step < 1e60 && self.low.abs() < 1e60
    }
}

impl Evidence {
    fn fits(self, shape: Shape) -> bool {
        match self {
            Self::Verdict => shape.bits == 1,
            Self::Score(scale) | Self::Sigmoid(scale) => scale.fits(shape),
        }
    }
}

impl Head {
    /// What is revealed of each label, if the head has independent ones.
    pub fn evidence(&self) -> Option<Evidence> {
        match self.readout {
            Readout::Labels(evidence) | Readout::Mask { evidence, .. } => Some(evidence),
            _ => None,
        }
    }

    /// How many values the head's tensor has.
    pub fn outputs(&self) -> usize {
        match &self.readout {
            Readout::Label | Readout::Value(_) | Readout::Margin(_) | Readout::Logit(_) => 1,
            Readout::Shares(_) if self.classes.len() == 2 => 1,
            Readout::Scores(_)
            | Readout::Shares(_)
            | Readout::Softmax(_)
            | Readout::Sigmoid(_)
            | Readout::Votes { .. }
            | Readout::Labels(_) => self.classes.len(),
            Readout::Mask { shape, .. } | Readout::Values { shape, .. } => {
                shape.iter().fold(1, |all, &axis| all.saturating_mul(axis))
            }
            Readout::Map(map) => map.outputs(),
        }
    }

    pub(super) fn validate(&self, shape: Shape) -> Result<(), Invalid> {
        let classes = self.classes.len();
        let fits = match self.readout {
            Readout::Label => classes > 0,
            Readout::Votes { .. } => classes > 1,
            Readout::Value(scale) => classes == 0 && scale.fits(shape),
            Readout::Margin(scale) | Readout::Logit(scale) => classes == 2 && scale.fits(shape),
            Readout::Scores(scale) | Readout::Softmax(scale) | Readout::Sigmoid(scale) => {
                scale.fits(shape)
            }
            Readout::Shares(scale) => classes > 1 && scale.low == 0.0 && scale.fits(shape),
            Readout::Labels(evidence) => evidence.fits(shape),
            Readout::Map(ref map) => map.fits(classes, shape) && self.threshold.is_none(),
            Readout::Mask { shape: ref axes, evidence } => {
                classes == 0 && axes.len() <= MAX_AXES && evidence.fits(shape)
            }
            Readout::Values { shape: ref axes, ref scales, transform } => {
                classes == 0
                    && axes.len() <= MAX_AXES
                    && [1, shape.values()].contains(&scales.len())
                    && scales.iter().all(|scale| scale.fits(shape))
                    && !matches!(transform, Transform::Softmax | Transform::LogSoftmax)
            }
        };
        Invalid::unless(
            fits && shape.values() == self.outputs(),
            "a head does not match its tensor",
        )?;
        Invalid::unless(
            self.name.len() <= MAX_NAME_BYTES,
            "a head's name is longer than 256 bytes",
        )?;
        let is_yes_or_no = classes == 2 || self.evidence().is_some();
        Invalid::unless(
            self.threshold.is_none_or(|it| is_yes_or_no && it > 0.0 && it < 1.0),
            "a threshold needs two classes or independent labels, and lies between 0 and 1",
        )
    }

    /// The answer in the head's revealed tensor. It refuses codes that no honest server gives.
    pub fn decode(&self, codes: &[u32]) -> Result<Answer, Invalid> {
        let scores: Vec<f64> = match self.readout {
            Readout::Label => {
                let label = codes[0] as usize;
                Invalid::unless(
                    label < self.classes.len(),
                    "the answer is not one of the classes",
                )?;
                return Ok(Answer::Class { label, scores: Vec::new() });
            }
            Readout::Value(scale) => return Ok(Answer::Value(scale.at(codes[0]))),
            Readout::Values { ref scales, transform, .. } => {
                return Ok(values(scales, transform, codes));
            }
            Readout::Labels(evidence) | Readout::Mask { evidence, .. } => {
                return Ok(self.verdicts(evidence, codes));
            }
            Readout::Map(ref map) => return map.decode(codes),
            Readout::Scores(scale) => codes.iter().map(|&code| scale.at(code)).collect(),
            Readout::Votes { .. } => codes.iter().copied().map(f64::from).collect(),
            Readout::Shares(scale) => shares(scale, codes),
            Readout::Margin(scale) => vec![0.0, scale.at(codes[0])],
            Readout::Softmax(scale) => softmax(scale, codes)?,
            Readout::Sigmoid(scale) => codes.iter().map(|&code| sigmoid(scale, code)).collect(),
            Readout::Logit(scale) => {
                let second = sigmoid(scale, codes[0]);
                vec![1.0 - second, second]
            }
        };
        Ok(Answer::Class { label: self.label(&scores), scores })
    }

    fn verdicts(&self, evidence: Evidence, codes: &[u32]) -> Answer {
        let (scores, chance): (Vec<f64>, _) = match evidence {
            Evidence::Verdict => {
                let holds = codes.iter().map(|&code| code != 0).collect();
                return Answer::Labels { holds, scores: Vec::new() };
            }
            Evidence::Score(scale) => {
                (codes.iter().map(|&it| scale.at(it)).collect(), Transform::Sigmoid)
            }
            Evidence::Sigmoid(scale) => {
                (codes.iter().map(|&it| sigmoid(scale, it)).collect(), Transform::Identity)
            }
        };
        let threshold = self.threshold.unwrap_or(0.5);
        Answer::Labels {
            holds: scores.iter().map(|&it| chance.at(it) > threshold).collect(),
            scores,
        }
    }

    fn label(&self, scores: &[f64]) -> usize {
        let Some(threshold) = self.threshold else { return first_largest(scores) };
        let second = match self.readout {
            Readout::Scores(_) | Readout::Margin(_) => logistic(scores[1] - scores[0]),
            Readout::Votes { rams } => {
                let head_start = wisard::head_start(threshold, rams as usize);
                return usize::from(scores[1] > scores[0] + f64::from(head_start));
            }
            _ => scores[1],
        };
        usize::from(second > threshold)
    }
}

/// The place of the largest score; of equal ones, the first.
pub fn first_largest(scores: &[f64]) -> usize {
    (0..scores.len()).fold(0, |best, class| if scores[class] > scores[best] { class } else { best })
}

fn values(scales: &[Scale], transform: Transform, codes: &[u32]) -> Answer {
    let value = |(&code, &scale): (&u32, &Scale)| match transform {
        Transform::Sigmoid => sigmoid(scale, code),
        _ => transform.at(scale.at(code)),
    };
    let values: Vec<f64> = codes.iter().zip(scales.iter().cycle()).map(value).collect();
    if let [only] = values[..] { Answer::Value(only) } else { Answer::Values(values) }
}

/// They are not divided by their total, which would print many codes alike.
fn shares(scale: Scale, codes: &[u32]) -> Vec<f64> {
    let share =
        |&code: &u32| if code >= largest_code(scale.bits) { 1.0 } else { scale.at(code).min(1.0) };
    match codes {
        [second] => vec![1.0 - share(second), share(second)],
        _ => codes.iter().map(share).collect(),
    }
}

fn logistic(logit: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-logit))
}

fn sigmoid(scale: Scale, code: u32) -> f64 {
    match code {
        0 => 0.0,
        _ if code >= largest_code(scale.bits) => 1.0,
        _ => logistic(scale.at(code)),
    }
}

fn softmax(scale: Scale, gaps: &[u32]) -> Result<Vec<f64>, Invalid> {
    Invalid::unless(gaps.contains(&0), "no class has the largest score")?;
    let odds = gaps.iter().map(|&gap| {
        if gap >= largest_code(scale.bits) { 0.0 } else { libm::exp(-f64::from(gap) * scale.step) }
    });
    let total: f64 = odds.clone().sum();
    Ok(odds.map(|odds| odds / total).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOGITS: Scale = Scale { low: -16.0, step: 1.0 / 1024.0, bits: 15 };

    fn head(readout: Readout) -> Head {
        Head { name: "y".into(), classes: vec!["a".into(), "b".into()], readout, threshold: None }
    }

    #[test]
    fn what_is_printed_tells_every_revealed_code_from_its_neighbour() {
        let gaps = head(Readout::Softmax(Scale { low: 0.0, bits: 14, ..LOGITS }));
        let cells = |head: &Head, codes: &[u32]| head.cells(&head.decode(codes).unwrap());
        for code in 0..largest_code(14) {
            assert_ne!(cells(&gaps, &[0, code]), cells(&gaps, &[0, code + 1]));
        }
        for head in [Readout::Logit(LOGITS), Readout::Margin(LOGITS)].map(head) {
            for code in 0..largest_code(15) {
                assert_ne!(cells(&head, &[code]).last(), cells(&head, &[code + 1]).last());
            }
        }
        for transform in [Transform::Exp, Transform::ExpMinusOne, Transform::Softplus] {
            let scales = vec![Scale { step: 1.0 / 256.0, ..LOGITS }];
            let head = head(Readout::Values { shape: Vec::new(), scales, transform });
            for code in 0..largest_code(14) {
                assert_ne!(cells(&head, &[code]), cells(&head, &[code + 1]));
            }
        }
        assert_eq!(cells(&head(Readout::Logit(LOGITS)), &[0]), ["a", "1", "0"]);
    }

    #[test]
    fn outputs_that_no_honest_server_gives_are_refused() {
        assert!(head(Readout::Label).decode(&[2]).is_err());
        assert!(head(Readout::Softmax(LOGITS)).decode(&[1, 1]).is_err());
        let undefined = head(Readout::Logit(Scale { step: f64::NAN, ..LOGITS }));
        assert!(undefined.validate(Shape::flat(1, 15)).is_err());
        let mask = |shape: Vec<usize>| Head {
            classes: Vec::new(),
            ..head(Readout::Mask { shape, evidence: Evidence::Verdict })
        };
        let fits = |shape| mask(shape).validate(Shape::flat(6, 1)).is_ok();
        assert_eq!([vec![2, 3], vec![2, 2], vec![usize::MAX; 2]].map(fits), [true, false, false]);
    }
}
