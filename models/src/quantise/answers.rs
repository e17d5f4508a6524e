//! Which kind of answer each head gives: as the user says, or as the graph shows.

use tacita_data::escape::quoted;
use tacita_plan::card::first_largest;

use super::{Error, Reveal};
use crate::float::{Activation, Ending, Head, Network, Operation, Transform, ValueId};

/// A class that leads by this many logits has odds of 20,000 to 1.
const CERTAIN_LEAD: f64 = 10.0;

/// What a head answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnswerKind {
    /// One of the classes.
    Label,
    /// Whether each class holds, whatever the others do.
    Labels,
    /// For each place of an array, whether it holds, or one of the classes.
    Mask,
    /// Numbers, as a regression gives.
    Values,
}

impl std::str::FromStr for AnswerKind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "label" => Ok(Self::Label),
            "labels" => Ok(Self::Labels),
            "mask" => Ok(Self::Mask),
            "values" => Ok(Self::Values),
            _ => Err("expected label, labels, mask or values"),
        }
    }
}

/// A head, with what is known of it.
pub struct Question<'a> {
    pub network: &'a Network,
    pub head: &'a Head,
    /// Its scores for some calibration rows.
    pub rows: Vec<&'a [f32]>,
    pub scores: usize,
    /// Whether the user or the file has named classes for it.
    pub has_classes: bool,
    /// Whether the calibration rows have several labels each.
    pub has_several_labels: bool,
    pub reveal: Reveal,
}

impl Question<'_> {
    pub fn answer(&self, stated: Option<AnswerKind>) -> Result<AnswerKind, Error> {
        let kind = stated.map_or_else(|| self.shown(), Ok).and_then(|kind| self.checked(kind));
        kind.map_err(|why| Error::Answer(format!("output {}: {why}", quoted(&self.head.name))))
    }

    /// The axis of the classes, if the `answer` is a choice among them for each place. Plain scores
    /// have it first or last: where so many classes are `named`, or else where an image has channels.
    pub fn class_axis(&self, answer: AnswerKind, named: usize) -> Option<usize> {
        let Head { transform, ending, class_axis, ref shape, .. } = *self.head;
        let is_plain = (transform, ending) == (Transform::Identity, Ending::Open);
        if class_axis.is_some() || !is_plain || answer != AnswerKind::Mask {
            return class_axis;
        }
        let ends = [0, shape.len().checked_sub(1)?];
        let shorter = ends[usize::from(shape[ends[1]] < shape[0])];
        let of_image = (shape.len() > 2).then_some(shorter);
        let axis = ends.into_iter().find(|&axis| shape[axis] == named).or(of_image);
        axis.filter(|&axis| shape[axis] > 1)
    }

    /// Refuses to guess the axis of a mask's classes, if the last layer's channels lie along another.
    pub fn check_class_axis(&self, answer: AnswerKind, named: usize) -> Result<(), Error> {
        let Head { transform, ending, class_axis, ref shape, .. } = *self.head;
        let is_guessed = (transform, ending, class_axis)
            == (Transform::Identity, Ending::Open, None)
            && answer == AnswerKind::Mask;
        let [first, .., last] = shape[..] else { return Ok(()) };
        let channels = self.network.nodes[..self.head.value].iter().rev().find_map(|node| {
            let Operation::Linear { geometry, .. } = &node.operation else { return None };
            Some(geometry.output_channels())
        });
        let channels = channels.filter(|it| [first, last].contains(it));
        let guess = self.class_axis(answer, named).map(|axis| shape[axis]);
        match channels.filter(|&it| is_guessed && named == 0 && guess != Some(it)) {
            Some(channels) if first.min(last) > 1 => Err(Error::Answer(format!(
                "output {}: its shape {shape:?} may hold {channels} classes for each place; name \
                 the classes with --classes, or pass --answer labels for a yes or no for each number",
                quoted(&self.head.name)
            ))),
            _ => Ok(()),
        }
    }

    fn shown(&self) -> Result<AnswerKind, String> {
        let (Head { transform, ending, shape, .. }, scores) = (self.head, self.scores);
        Ok(match (ending, transform) {
            _ if self.head.class_axis.is_some() => AnswerKind::Mask,
            (Ending::Largest, _) | (_, Transform::Softmax | Transform::LogSoftmax) => {
                AnswerKind::Label
            }
            (Ending::Above(_), _) | (_, Transform::Sigmoid) => match scores {
                1 => AnswerKind::Label,
                _ if shape.is_empty() => AnswerKind::Labels,
                _ => AnswerKind::Mask,
            },
            _ if transform.grows() => AnswerKind::Values,
            _ if scores == 1 && self.has_classes => AnswerKind::Label,
            _ if scores == 1 || *ending == Ending::Regression => AnswerKind::Values,
            _ if !shape.is_empty() => AnswerKind::Values,
            _ => match self.doubt() {
                None => AnswerKind::Label,
                Some(doubt) => {
                    return Err(format!(
                        "its {scores} numbers may not be the logits of one label, since {doubt}; \
                         pass --answer label, labels (a logit for each) or values"
                    ));
                }
            },
        })
    }

    /// Why a plain list of scores should not be taken for a classifier's. If they are to be
    /// revealed, the user sees them all in any case.
    fn doubt(&self) -> Option<&'static str> {
        if self.has_several_labels {
            Some("the calibration rows have several labels each")
        } else if self.has_classes || self.reveal == Reveal::Scores {
            None
        } else if ends_in_activation(self.network, self.head.value) {
            Some("they come from an activation")
        } else if self.has_a_certain_winner() {
            Some("the same one is by far the largest in every calibration row")
        } else if self.are_all_large() {
            Some("all of them are above 10 in most calibration rows")
        } else {
            None
        }
    }

    /// Training on one label leaves the sum of the logits near 0.
    fn are_all_large(&self) -> bool {
        let is_large = |row: &&&[f32]| row.iter().all(|&score| f64::from(score) > CERTAIN_LEAD);
        2 * self.rows.iter().filter(is_large).count() > self.rows.len()
    }

    fn has_a_certain_winner(&self) -> bool {
        let winner_and_lead = |row: &&[f32]| {
            let mut scores: Vec<f64> = row.iter().map(|&it| it.into()).collect();
            let winner = first_largest(&scores);
            let best = scores.swap_remove(winner);
            (winner, best - scores[first_largest(&scores)])
        };
        let rows: Vec<_> = self.rows.iter().map(winner_and_lead).collect();
        let certain = rows.iter().filter(|row| row.1 > CERTAIN_LEAD).count();
        2 * certain > rows.len() && rows.iter().all(|row| row.0 == rows[0].0)
    }

    fn checked(&self, kind: AnswerKind) -> Result<AnswerKind, String> {
        let Head { transform, ending, .. } = *self.head;
        let is_label = kind == AnswerKind::Label;
        let is_softmax = matches!(transform, Transform::Softmax | Transform::LogSoftmax);
        let are_chances = || self.rows.concat().iter().all(|score| (0.0..=1.0).contains(score));
        let problem = match ending {
            _ if self.head.class_axis.is_some() => match kind {
                AnswerKind::Mask => return Ok(kind),
                AnswerKind::Values if (transform, ending) == (Transform::Softmax, Ending::Open) => {
                    return Ok(kind);
                }
                _ => {
                    "the graph picks a class for each place, so its answer is a mask; \
                      --reveal scores adds the scores"
                }
            },
            _ if !is_label && (is_softmax || ending == Ending::Largest) => {
                "the graph picks one class, so its answer is a label; --reveal scores adds the scores"
            }
            Ending::Above(_) if kind == AnswerKind::Values || (is_label && self.scores > 1) => {
                "the graph decides for each score by itself, so its answer is labels or a mask"
            }
            _ if kind == AnswerKind::Values => return Ok(kind),
            _ if transform.grows()
                && !(is_label && self.scores > 1 && self.reveal == Reveal::Label) =>
            {
                "it ends in Exp or Softplus, and holds no logits; pass --answer values"
            }
            Ending::Open if !is_label && transform == Transform::Identity && are_chances() => {
                "its numbers lie from 0 to 1, and are no logits; pass --answer values, or end the \
                 network in Sigmoid"
            }
            _ => return Ok(kind),
        };
        Err(problem.into())
    }
}

/// Whether an activation makes any of a value, with at most scaling and rearranging after it.
fn ends_in_activation(network: &Network, value: ValueId) -> bool {
    let mut activated = vec![false];
    for node in &network.nodes[..value] {
        activated.push(match &node.operation {
            // A quantised file's codes saturate on both sides of 0, whatever they hold.
            Operation::Activate { input, function: Activation::Clip { low, high } }
                if network.rounded.is_some() && *low < 0.0 && *high > 0.0 =>
            {
                activated[*input]
            }
            Operation::Activate { .. } => true,
            Operation::Affine { input, .. } => activated[*input],
            Operation::Select { inputs, .. } => inputs.iter().any(|&input| activated[input]),
            _ => false,
        });
    }
    activated[value]
}
