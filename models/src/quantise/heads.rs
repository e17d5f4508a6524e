//! What each head of a network reveals, and the last stage that computes it.

use super::form::Form;
use super::graph::Graph;
use super::{Error, Reveal, Settings};
use crate::float::{Link, Network};
use crate::geometry::Geometry;

/// The share of labels that default widths may be expected to change.
const CHANGED_LABELS: f64 = 0.002;
/// How often close calls can halve the tolerated squared error: no width decides an exact tie.
const MOST_HALVINGS: usize = 8;

/// A head before its scale is known.
pub struct Goal {
    pub name: String,
    pub classes: Vec<String>,
    pub threshold: Option<f64>,
    pub kind: Kind,
}

/// All but the first two become the [`Readout`](crate::card::Readout) of the same name.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The label is the place of the largest score.
    Largest,
    /// The label is whether the one score is positive.
    Sign,
    Value,
    Scores,
    Margin,
    Softmax,
    Sigmoid,
    Logit,
}

impl Kind {
    /// The relative error of the scores that default widths stay under.
    fn tolerance(self) -> f64 {
        match self {
            Self::Largest | Self::Sign => 0.022,
            Self::Scores | Self::Margin | Self::Softmax | Self::Sigmoid | Self::Logit => 0.004,
            Self::Value => 0.002,
        }
    }

    /// The squared error of a row's scores that is just tolerated, given their `variance` between
    /// `rows`. It is less where many labels are close calls.
    pub fn allowance<'a>(self, variance: f64, rows: impl Iterator<Item = &'a [f32]>) -> f64 {
        let leads: Vec<f64> = rows.filter_map(|scores| self.lead(scores)).collect();
        let mut allowance = self.tolerance().powi(2) * variance.max(1e-24);
        for _ in 0..MOST_HALVINGS {
            let chances =
                leads.iter().map(|lead| libm::erfc(lead / (2.0 * allowance).sqrt()) / 2.0);
            if chances.sum::<f64>() > CHANGED_LABELS * leads.len() as f64 {
                allowance /= 2.0;
            }
        }
        allowance
    }

    /// For a label, the size of an error, spread evenly over the scores, at which the winner's lead
    /// is one standard deviation.
    pub fn lead(self, scores: &[f32]) -> Option<f64> {
        match self {
            Self::Sign => Some(scores[0].abs().into()),
            Self::Largest => {
                let top_two = |[first, second]: [f32; 2], &score: &f32| {
                    [first.max(score), second.max(first.min(score))]
                };
                let [first, second] = scores.iter().fold([f32::MIN; 2], top_two);
                Some(f64::from(first - second) * ((scores.len() - 1) as f64 / 2.0).sqrt())
            }
            _ => None,
        }
    }

    /// Removes from a row's scores what does not affect the answer.
    pub fn centre(self, scores: &mut [f32]) {
        if matches!(self, Self::Largest | Self::Softmax) {
            let mean = scores.iter().sum::<f32>() / scores.len() as f32;
            scores.iter_mut().for_each(|score| *score -= mean);
        }
    }
}

/// What the first of two scores counts against the second. Two sigmoids are independent
/// probabilities, so a threshold is on the second alone.
pub fn first_weight(link: Link, threshold: Option<f64>) -> f32 {
    if link == Link::Sigmoid && threshold.is_some() { 0.0 } else { -1.0 }
}

/// The lead that the second of two classes needs.
pub fn logit(threshold: Option<f64>) -> f32 {
    threshold.map_or(0.0, |probability| (probability / (1.0 - probability)).ln() as f32)
}

/// Adds the last stage of each head to `graph`.
pub fn finish(
    graph: &mut Graph,
    forms: Vec<Form>,
    network: &Network,
    settings: &Settings,
) -> Result<Vec<Goal>, Error> {
    let mut goals = Vec::new();
    let mut names = Some(&settings.classes).filter(|names| !names.is_empty());
    let score_counts: Vec<usize> = forms.iter().map(Form::values).collect();
    for (head, mut form) in network.heads.iter().zip(forms) {
        let scores = form.values();
        let may_be_binary = scores == 1 && (head.link == Link::Sigmoid || network.heads.len() == 1);
        let fits = |names: &[String]| names.len() == scores.max(2) && (scores > 1 || may_be_binary);
        let classes = match names.take_if(|names| fits(names)) {
            Some(names) => names.clone(),
            None if !head.classes.is_empty() => head.classes.clone(),
            None if scores == 1 && head.link != Link::Sigmoid => Vec::new(),
            None => (0..scores.max(2)).map(|class| class.to_string()).collect(),
        };
        let threshold = settings.threshold.filter(|_| classes.len() == 2);
        let kind = match (settings.reveal, head.link, scores) {
            _ if classes.is_empty() => Kind::Value,
            (Reveal::Label, ..) if classes.len() == 2 => Kind::Sign,
            (Reveal::Label, ..) => Kind::Largest,
            (Reveal::Scores, Link::Sigmoid, 1) => Kind::Logit,
            (Reveal::Scores, Link::Sigmoid, _) => Kind::Sigmoid,
            (Reveal::Scores, _, 1) => Kind::Margin,
            (Reveal::Scores, Link::Identity, _) => Kind::Scores,
            (Reveal::Scores, Link::Softmax | Link::LogSoftmax, _) => Kind::Softmax,
        };
        if kind == Kind::Sign {
            if scores == 2 {
                let weights = [first_weight(head.link, threshold), 1.0];
                form = graph.linear(form, &Geometry::dense(2, 1), &weights, &[0.0]);
            }
            form.offset[0] -= logit(threshold);
        }
        let tensor = graph.materialise_in_order(form, 1);
        graph.heads.push(tensor);
        goals.push(Goal { name: head.name.clone(), classes, threshold, kind });
    }
    if let Some(names) = names {
        return Err(Error::Classes { names: names.len(), scores: score_counts[0] });
    }
    if settings.threshold.is_some() && goals.iter().all(|goal| goal.threshold.is_none()) {
        return Err(Error::Threshold);
    }
    Ok(goals)
}
