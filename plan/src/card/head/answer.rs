//! What a head says about a row, as cells of a table and as numbers.

use super::{Answer, Evidence, Head, Map, Readout, Shown};
use crate::card::Transform;

/// Enough to tell any two revealed probabilities apart, so that the printed ones hide nothing.
const SIGNIFICANT_DIGITS: i32 = 5;

impl Answer {
    /// The class, if the answer is one.
    pub fn label(&self) -> Option<usize> {
        if let Self::Class { label, .. } = self { Some(*label) } else { None }
    }

    /// The class, or that of each place, if the answer is made of those.
    pub fn classes(&self) -> &[usize] {
        match self {
            Self::Class { label, .. } => std::slice::from_ref(label),
            Self::Map { labels, .. } => labels,
            _ => &[],
        }
    }

    /// The scores or the values.
    pub fn scores(&self) -> &[f64] {
        match self {
            Self::Class { scores, .. }
            | Self::Labels { scores, .. }
            | Self::Map { scores, .. }
            | Self::Values(scores) => scores,
            Self::Value(value) => std::slice::from_ref(value),
        }
    }

    /// The place of each class or a 0 or 1 for each label, and then the scores; or else the values.
    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        let holds = if let Self::Labels { holds, .. } = self { &holds[..] } else { &[] };
        let label = self.classes().iter().map(|&label| label as f64);
        label.chain(holds.iter().map(|&it| f64::from(it))).chain(self.scores().iter().copied())
    }
}

impl Head {
    /// The shape of the answer less any scores. It is empty for one label or one value.
    pub fn shape(&self) -> Vec<usize> {
        match &self.readout {
            Readout::Labels(_) => vec![self.classes.len()],
            Readout::Mask { shape, .. } | Readout::Values { shape, .. } => shape.clone(),
            Readout::Map(map) if self.has_values() => map.shape.clone(),
            Readout::Map(map) => map.places(),
            _ => Vec::new(),
        }
    }

    /// Whether scores follow its label or labels.
    pub fn has_scores(&self) -> bool {
        !self.has_values()
            && self.readout != Readout::Label
            && !matches!(self.readout, Readout::Map(Map { shown: Shown::Label, .. }))
            && self.evidence() != Some(Evidence::Verdict)
    }

    /// Whether it gives one label, with the chance of each class.
    pub fn has_chances(&self) -> bool {
        use Readout::{Logit, Shares, Sigmoid, Softmax};
        matches!(self.readout, Softmax(_) | Sigmoid(_) | Logit(_) | Shares(_))
    }

    /// Whether its answer is one of its classes.
    pub fn has_one_label(&self) -> bool {
        !self.has_values() && self.evidence().is_none() && self.map().is_none()
    }

    /// Its array, if it chooses among classes at each place of one.
    pub fn map(&self) -> Option<&Map> {
        if let Readout::Map(map) = &self.readout { Some(map) } else { None }
    }

    /// Whether it is a regression.
    pub fn has_values(&self) -> bool {
        matches!(self.readout, Readout::Value(_) | Readout::Values { .. })
            || matches!(self.map(), Some(Map { shown: Shown::Values(_), .. }))
    }

    pub(in crate::card) fn answer_shape(&self) -> Vec<usize> {
        match &self.readout {
            _ if !self.has_scores() => self.shape(),
            Readout::Mask { shape, .. } => [&[2], &shape[..]].concat(),
            Readout::Map(map) => [vec![1 + map.classes()], map.places()].concat(),
            Readout::Labels(_) => vec![2 * self.classes.len()],
            _ => vec![1 + self.classes.len()],
        }
    }

    pub(in crate::card) fn columns(&self) -> Vec<String> {
        let places = |word: &str| -> Vec<String> {
            (0..self.shape().iter().product()).map(|at: usize| format!("{word}_{at}")).collect()
        };
        let each = |word: &str| -> Vec<String> {
            let classes = self.classes.iter().map(|class| format!("{word}_{class}"));
            match self.map() {
                _ if self.classes.is_empty() => places(word),
                Some(_) => classes.flat_map(|class| places(&class)).collect(),
                None => classes.collect(),
            }
        };
        let mut columns = match self.readout {
            Readout::Labels(_) => each("label"),
            Readout::Map(_) => places(if self.has_values() { "value" } else { "mask" }),
            Readout::Mask { .. } => each("mask"),
            Readout::Values { .. } if self.outputs() > 1 => each("value"),
            Readout::Value(_) | Readout::Values { .. } => vec!["value".into()],
            _ => vec!["label".into()],
        };
        if self.has_scores() {
            columns.extend(each("score"));
        }
        if let Readout::Votes { .. } = self.readout {
            columns.push("confidence".into());
        }
        columns
    }

    pub(in crate::card) fn cells(&self, answer: &Answer) -> Vec<String> {
        let mut cells = match answer {
            Answer::Class { .. } | Answer::Map { .. } => {
                answer.classes().iter().map(|&label| self.classes[label].clone()).collect()
            }
            Answer::Labels { holds, .. } => {
                holds.iter().map(|&it| u8::from(it).to_string()).collect()
            }
            Answer::Value(_) | Answer::Values(_) => Vec::new(),
        };
        cells.extend(answer.scores().iter().enumerate().map(|(place, &it)| self.print(place, it)));
        if let Readout::Votes { .. } = self.readout {
            cells.push(format!("{:.4}", confidence(answer.scores())));
        }
        cells
    }

    /// Prints a score or a value so that those of neighbouring codes differ.
    pub(super) fn print(&self, place: usize, number: f64) -> String {
        match (&self.readout, self.evidence()) {
            (&(Readout::Value(scale) | Readout::Scores(scale) | Readout::Margin(scale)), _)
            | (&Readout::Map(Map { shown: Shown::Scores(scale), .. }), _)
            | (_, Some(Evidence::Score(scale))) => print_to(number, scale.step),
            (Readout::Shares(scale), _) => print_to(number, scale.step),
            (Readout::Votes { .. }, _) => number.to_string(),
            (Readout::Values { scales, transform, .. }, _) if *transform != Transform::Sigmoid => {
                print_value(number, scales[place % scales.len()].step, *transform)
            }
            _ => print_probability(number),
        }
    }
}

/// The winner's lead over the runner-up, as a share of its own votes.
fn confidence(votes: &[f64]) -> f64 {
    let [best, second] = votes
        .iter()
        .fold([0.0; 2], |[best, second], &votes| [votes.max(best), votes.min(best).max(second)]);
    (best - second) / best.max(1.0)
}

fn print_to(number: f64, step: f64) -> String {
    format!("{number:.*}", (-step.log10()).ceil() as usize)
}

/// `step` is that of the score behind the transform.
fn print_value(value: f64, step: f64, transform: Transform) -> String {
    let slope = match transform {
        Transform::Exp => value,
        Transform::ExpMinusOne => value + 1.0,
        Transform::Softplus => -(-value).exp_m1(),
        _ => return print_to(value, step),
    };
    if (1e-9..1e15).contains(&slope) {
        print_to(value, slope * step / 2.0)
    } else {
        format!("{value:e}")
    }
}

fn print_probability(probability: f64) -> String {
    let tail = probability.min(1.0 - probability);
    if tail <= 0.0 {
        return probability.to_string();
    }
    // No honest card needs more, and a hostile one could ask for hundreds.
    let places = (SIGNIFICANT_DIGITS - 1 - tail.log10().floor() as i32).min(24);
    format!("{probability:.*}", places as usize)
}
