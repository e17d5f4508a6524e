//! What each head of a network reveals, and the last stage that computes it.

use tacita_data::Rows;
use tacita_data::escape::listed;
use tacita_plan::card::{Evidence, Head, Map, Readout, Shown};
use tacita_plan::geometry::Geometry;

use super::answers::{AnswerKind, Question};
use super::lower::Form;
use super::magnitudes::{Magnitudes, VALUE_TOLERANCE};
use super::staged::Staged;
use super::{Error, Reveal, Settings};
use crate::float::{self, Ending, Network, Transform};

/// The share of labels that default widths may be expected to change.
const CHANGED_LABELS: f64 = 0.002;
/// The deviation of a logit's error at which a probability all but never moves by 0.01.
const LOGIT_ERROR: f64 = 0.006;
/// How often close calls can halve the tolerated squared error: no width decides an exact tie.
const MOST_HALVINGS: usize = 8;
/// As many rows show what kind of scores a head has as take this many operations, within these bounds.
const TELLING_WORK: usize = 16 << 30;
const TELLING_ROWS: (usize, usize) = (16, 128);

/// A head before its scale is known.
pub struct Goal {
    pub kind: Kind,
    name: String,
    classes: Vec<String>,
    threshold: Option<f64>,
    answer: AnswerKind,
    shape: Vec<usize>,
    transform: Transform,
    magnitudes: Magnitudes,
    /// If a class is chosen for each place.
    map: Option<Map>,
}

/// What the last stage computes. All but the first two give the [`Readout`] of the same name.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The label is the place of the largest score.
    Largest,
    /// Whether each score is positive.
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
    pub fn tolerance(self) -> f64 {
        match self {
            Self::Largest | Self::Sign => 0.022,
            Self::Scores | Self::Margin | Self::Softmax | Self::Sigmoid | Self::Logit => 0.004,
            Self::Value => VALUE_TOLERANCE,
        }
    }

    /// The squared error of a row's scores that is just tolerated, given their `variance` between
    /// `rows`. It is less where many labels, of which a row has `sets`, are close calls,
    /// and where logits vary so much that their probabilities would blur.
    pub fn allowance<'a>(
        self,
        sets: usize,
        variance: f64,
        rows: impl Iterator<Item = &'a [f32]>,
    ) -> f64 {
        // Several labels each bear their share of a row's error.
        let of_row = |scores: &'a [f32]| {
            let each = if self == Kind::Sign { 1 } else { scores.len() / sets };
            let labels = (scores.len() / each) as f64;
            scores.chunks(each).filter_map(move |own| Some(self.lead(own)? * labels.sqrt()))
        };
        let mut rows = rows.peekable();
        let logits = rows.peek().filter(|_| self.gives_probabilities()).map(|row| row.len());
        let leads: Vec<f64> = rows.flat_map(of_row).collect();
        let mut allowance = self.tolerance().powi(2) * variance.max(1e-24);
        for _ in 0..MOST_HALVINGS {
            let chances =
                leads.iter().map(|lead| libm::erfc(lead / (2.0 * allowance).sqrt()) / 2.0);
            let is_blurred = logits.is_some_and(|it| allowance > it as f64 * LOGIT_ERROR.powi(2));
            if is_blurred || chances.sum::<f64>() > CHANGED_LABELS * leads.len() as f64 {
                allowance /= 2.0;
            }
        }
        allowance
    }

    fn gives_probabilities(self) -> bool {
        matches!(self, Self::Softmax | Self::Sigmoid | Self::Logit)
    }

    /// For a label, the size of an error, spread evenly over the scores, at which the winner's lead
    /// is one standard deviation.
    pub fn lead(self, scores: &[f32]) -> Option<f64> {
        match self {
            Self::Sign => {
                let least = scores.iter().map(|score| score.abs()).fold(f32::MAX, f32::min);
                Some(f64::from(least) * (scores.len() as f64).sqrt())
            }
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
}

impl Goal {
    /// How many choices among classes a row has.
    pub fn sets(&self) -> usize {
        self.map.as_ref().map_or(1, |map| map.places().iter().product())
    }

    /// [`Kind::allowance`], or less if small values need that.
    pub fn allowance<'a>(&self, variance: f64, rows: impl Iterator<Item = &'a [f32]>) -> f64 {
        self.kind.allowance(self.sets(), variance, rows).min(self.magnitudes.most_error)
    }

    /// [`Kind::lead`] of a row's closest call.
    pub fn lead(&self, scores: &[f32]) -> Option<f64> {
        let leads = scores.chunks(scores.len() / self.sets()).filter_map(|it| self.kind.lead(it));
        Some(leads.reduce(f64::min)? * (self.sets() as f64).sqrt())
    }

    /// Removes from a row's scores what does not affect the answer.
    pub fn centre(&self, scores: &mut [f32]) {
        let is_relative = matches!(self.kind, Kind::Largest | Kind::Softmax);
        for set in scores.chunks_mut(scores.len() / self.sets()).filter(|_| is_relative) {
            let mean = set.iter().sum::<f32>() / set.len() as f32;
            set.iter_mut().for_each(|score| *score -= mean);
        }
    }

    /// The card's head, given what the codes of the last stage stand for.
    pub fn head(&self, codes: Readout) -> Head {
        let evidence = match codes {
            Readout::Scores(scale) => Evidence::Score(scale),
            Readout::Sigmoid(scale) => Evidence::Sigmoid(scale),
            _ => Evidence::Verdict,
        };
        let (shape, transform) = (self.shape.clone(), self.transform);
        let shown = match codes {
            Readout::Scores(scale) => Shown::Scores(scale),
            Readout::Softmax(scale) if self.answer == AnswerKind::Values => Shown::Values(scale),
            Readout::Softmax(scale) => Shown::Softmax(scale),
            _ => Shown::Label,
        };
        let map = self.map.clone().map(|map| Readout::Map(Map { shown, ..map }));
        let readout = map.unwrap_or_else(|| match (self.answer, codes) {
            (AnswerKind::Labels, _) => Readout::Labels(evidence),
            (AnswerKind::Mask, _) => Readout::Mask { shape, evidence },
            (AnswerKind::Values, Readout::Value(scale) | Readout::Sigmoid(scale))
                if !shape.is_empty() || transform != Transform::Identity =>
            {
                Readout::Values { shape, scales: self.magnitudes.scales(scale), transform }
            }
            (_, plain) => plain,
        });
        let (name, classes) = (self.name.clone(), self.classes.clone());
        Head { name, classes, readout, threshold: self.threshold }
    }

    /// `names` are the user's for the classes, if they fit this head.
    fn new(question: &Question, answer: AnswerKind, names: &[String], settings: &Settings) -> Self {
        let Question { head, scores, .. } = *question;
        let numbered = |count: usize| (0..count).map(|class| class.to_string()).collect();
        let axis = question.class_axis(answer, names.len());
        let map = axis.map(|axis| Map { shape: head.shape.clone(), axis, shown: Shown::Label });
        let is_grid = answer == AnswerKind::Labels && !head.shape.is_empty() && names.is_empty();
        let answer = if is_grid { AnswerKind::Mask } else { answer };
        let count = match (answer, &map) {
            (AnswerKind::Values, _) | (AnswerKind::Mask, None) => 0,
            (_, Some(map)) => map.classes(),
            (AnswerKind::Label, _) => scores.max(2),
            (AnswerKind::Labels, _) => scores,
        };
        let named = [names, &head.classes].into_iter().find(|it| it.len() == count);
        let classes: Vec<_> = named.map_or_else(|| numbered(count), <[String]>::to_vec);
        let is_independent =
            matches!(answer, AnswerKind::Labels | AnswerKind::Mask) && map.is_none();
        let is_binary = classes.len() == 2 && map.is_none();
        let own_threshold = match head.ending {
            Ending::Above(threshold) if threshold != 0.5 => Some(threshold),
            _ => None,
        };
        let takes_threshold = is_independent || (is_binary && !head.transform.grows());
        let threshold = settings.threshold.or(own_threshold).filter(|_| takes_threshold);
        let kind = match (answer, settings.reveal, head.transform) {
            (AnswerKind::Values, _, Transform::Sigmoid) => Kind::Sigmoid,
            (AnswerKind::Values, ..) if map.is_some() => Kind::Softmax,
            (AnswerKind::Values, ..) => Kind::Value,
            (_, Reveal::Label, _) if is_independent || is_binary => Kind::Sign,
            (_, Reveal::Label, _) => Kind::Largest,
            (AnswerKind::Label, _, Transform::Sigmoid) if scores == 1 => Kind::Logit,
            (AnswerKind::Label, ..) if scores == 1 => Kind::Margin,
            (.., Transform::Sigmoid) => Kind::Sigmoid,
            (.., Transform::Softmax | Transform::LogSoftmax) => Kind::Softmax,
            _ => Kind::Scores,
        };
        let magnitudes = match kind {
            Kind::Value => {
                Magnitudes::of(&question.rows, scores, !head.shape.is_empty(), head.transform)
            }
            _ => Magnitudes::unchanged(),
        };
        let is_list = head.shape.is_empty() && scores > 1;
        let shape = if is_list { vec![scores] } else { head.shape.clone() };
        let (name, transform) = (head.name.clone(), head.transform);
        Self { kind, name, classes, threshold, answer, shape, transform, magnitudes, map }
    }

    /// What the last stage sums up, given the head's scores.
    fn sums(&self, graph: &mut Staged, mut form: Form) -> Form {
        if let Some(map) = &self.map {
            let mut by_place = vec![None; form.values()];
            map.positions().enumerate().for_each(|(score, at)| by_place[at] = Some(score));
            return form.rearranged(&by_place);
        }
        if self.kind == Kind::Value {
            let (scale, offset) = self.magnitudes.to_units(form.values());
            return form.affine(&scale, &offset);
        }
        if self.kind == Kind::Sign {
            if self.answer == AnswerKind::Label && form.values() == 2 {
                let weights = [first_weight(self.transform, self.threshold), 1.0];
                form = graph.linear(form, &Geometry::dense(2, 1), &weights, &[0.0]);
            }
            form.offset.iter_mut().for_each(|offset| *offset -= logit(self.threshold));
        }
        form
    }
}

/// What the first of two scores counts against the second. Two sigmoids are independent
/// probabilities, so a threshold is on the second alone.
pub fn first_weight(transform: Transform, threshold: Option<f64>) -> f32 {
    if transform == Transform::Sigmoid && threshold.is_some() { 0.0 } else { -1.0 }
}

/// The lead that the second of two classes needs, and the score that an independent label does.
pub fn logit(threshold: Option<f64>) -> f32 {
    threshold.map_or(0.0, |probability| libm::log(probability / (1.0 - probability)) as f32)
}

/// Adds the last stage of each head to `graph`.
pub fn finish(
    graph: &mut Staged,
    forms: Vec<Form>,
    network: &Network,
    settings: &Settings,
    rows: &Rows,
) -> Result<Vec<Goal>, Error> {
    let (stated, heads) = (settings.answers.len(), network.heads.len());
    if ![0, heads].contains(&stated) {
        let names = listed(network.heads.iter().map(|head| &head.name));
        return Err(Error::Answer(format!("--answer needs a kind for each output: {names}")));
    }
    let samples = telling_scores(network, rows, graph.work());
    let mut goals = Vec::new();
    let mut names = Some(&settings.classes).filter(|names| !names.is_empty());
    let first_scores = forms[0].values();
    for (number, (head, form)) in network.heads.iter().zip(forms).enumerate() {
        let (scores, stated) = (form.values(), settings.answers.get(number).copied());
        let is_binary = stated.map_or(may_be_binary(head, heads), |it| it == AnswerKind::Label);
        let count = if is_binary { scores.max(2) } else { scores };
        let fitting = names.filter(|names| names.len() == count && (count > 1 || stated.is_some()));
        let question = Question {
            network,
            head,
            rows: samples[number].chunks_exact(scores).collect(),
            scores,
            has_classes: fitting.is_some() || !head.classes.is_empty(),
            has_several_labels: settings.has_several_labels && heads == 1,
            reveal: settings.reveal,
        };
        let answer = question.answer(stated)?;
        let own = if answer == AnswerKind::Mask { names } else { fitting };
        question.check_class_axis(answer, own.map_or(0, Vec::len))?;
        let goal = Goal::new(&question, answer, own.map_or(&[], |names| names), settings);
        names.take_if(|names| **names == goal.classes);
        let sums = goal.sums(graph, form);
        let tensor = graph.materialise_in_order(sums, 1);
        let last = head.value.checked_sub(1).map_or(&head.name, |node| &network.nodes[node].name);
        graph.name_new_stages(last, last);
        graph.heads.push(tensor);
        goals.push(goal);
    }
    if let Some(names) = names {
        return Err(match goals.iter().all(|goal| goal.classes.is_empty()) {
            true => Error::Answer(
                "values, and masks of yes or no, have no classes; see --answer".into(),
            ),
            false => Error::Classes { names: names.len(), scores: first_scores / goals[0].sets() },
        });
    }
    let has_threshold = goals.iter().any(|goal| goal.threshold.is_some());
    ensure!(has_threshold || settings.threshold.is_none(), Error::Threshold);
    Ok(goals)
}

/// Whether a lone score of this head may be given the names of two classes.
fn may_be_binary(head: &float::Head, heads: usize) -> bool {
    head.transform == Transform::Sigmoid || matches!(head.ending, Ending::Above(_)) || heads == 1
}

/// For each head, its scores for rows from all over the file.
fn telling_scores(network: &Network, rows: &Rows, work_per_row: usize) -> Vec<Vec<f32>> {
    let most = (TELLING_WORK / work_per_row).clamp(TELLING_ROWS.0, TELLING_ROWS.1);
    let chosen = rows.iter().step_by(rows.len().div_ceil(most).max(1));
    network.scores(&chosen.flatten().copied().collect::<Vec<_>>())
}
