//! From the outputs of a graph to the heads of a network.

use super::answer::Answer;
use super::builder::Builder;
use super::endings::{Growth, Traced};
use super::maps::Layout;
use super::tensor::{Cell, Tensor};
use super::{Outcome, limits};
use crate::float::formula::Step;
use crate::float::{Ending, Head, Transform};

/// A raw score is cut at a probability, which can stand for no logit much past this.
const LAST_CUT: f64 = 16.0;

/// What the first row has in an output of the graph, or in one of several labels there.
pub struct Output {
    pub name: String,
    answer: Answer,
    shape: Vec<usize>,
    /// Whether it holds what is made of the scores, and not those.
    is_label: bool,
    /// The name of the whole output, if this is one of several labels in it.
    among: Option<String>,
    /// Where the scores lie, if each place has its own answer.
    map: Option<Layout>,
}

impl Builder {
    /// The cells of an answer's scores, after its transform.
    pub fn score_cells(&mut self, answer: Answer) -> Vec<Cell> {
        let (id, count) = (self.answers.len() as u32, answer.class_count() as u32);
        self.answers.push(answer);
        (0..count).map(|place| Cell::Score { answer: id, place }).collect()
    }

    pub fn label_cell(&mut self, answer: Answer) -> Cell {
        self.answers.push(answer);
        Cell::Label { answer: self.answers.len() as u32 - 1 }
    }

    /// What one row's cells say, if nothing more is computed from them.
    pub fn answer(&self, cells: &[Cell]) -> Outcome<Answer> {
        if let Some(&Cell::Score { answer, .. }) = cells.first() {
            let known = &self.answers[answer as usize];
            let whole = (0..known.class_count() as u32).map(|place| Cell::Score { answer, place });
            ensure!(
                whole.eq(cells.iter().copied()),
                "it drops or reorders a softmax's results; export them all"
            );
            return Ok(known.clone());
        }
        ensure!(
            cells.iter().all(|cell| matches!(cell, Cell::Live { .. } | Cell::Number(_))),
            "it mixes the result of a Softmax or ArgMax with something else"
        );
        ensure!(cells.iter().any(|c| c.number().is_none()), "it does not depend on the input");
        let traced = |cell: &Cell| self.trace(cell).map_or(*cell, Traced::cell);
        let cells: Vec<_> = cells.iter().map(traced).collect();
        let (first, second) = cells.split_at(cells.len() / 2);
        let complements = first.iter().map(|cell| Some(self.trace(cell)?.complemented()?.cell()));
        let is_doubled = complements.eq(second.iter().copied().map(Some));
        let probabilities = if is_doubled { second } else { &cells }.iter();
        let logits = probabilities.map(|cell| Some(self.trace(cell)?.logit()?.cell()));
        Ok(match logits.collect::<Option<Vec<_>>>() {
            Some(logits) => Answer::new(&logits, Transform::Sigmoid),
            None => Answer::new(&cells, Transform::Identity),
        })
    }

    /// The answer, if the cells tell whether each of some scores is above one threshold.
    fn decisions(&self, cells: &[Cell]) -> Option<Answer> {
        let (_, cut) = self.trace(cells.first()?)?.decision()?;
        let score = |cell| Some(self.trace(cell)?.decision().filter(|it| it.1 == cut)?.0.cell());
        let answer = self.answer(&cells.iter().map(score).collect::<Option<Vec<_>>>()?).ok()?;
        let threshold = match answer.transform {
            Transform::Sigmoid if cut > 0.0 && cut < 1.0 => cut,
            Transform::Identity if cut.abs() <= LAST_CUT => Transform::Sigmoid.at(cut),
            _ => return None,
        };
        let is_whole = answer.scores.len() == cells.len();
        is_whole.then_some(Answer { ending: Ending::Above(threshold), ..answer })
    }

    /// The whole answer, if the cells are only the probability of the second of two classes.
    fn second_of_two(&self, cells: &[Cell]) -> Option<Answer> {
        let &[Cell::Score { answer, place: 1 }] = cells else { return None };
        let whole = &self.answers[answer as usize];
        (whole.class_count() == 2 && !whole.is_of_many).then(|| whole.clone())
    }

    /// Reads the first of `batch` rows from an output of the graph.
    pub fn outputs(&self, name: &str, tensor: &Tensor, batch: usize) -> Outcome<Vec<Output>> {
        self.budget.hold(tensor.cells.len())?;
        let own = &tensor.cells[..tensor.cells.len() / batch];
        let has_batch_axis = tensor.shape.first() == Some(&batch);
        ensure!(
            (batch == 1 || has_batch_axis) && !own.contains(&Cell::OtherRow),
            "it mixes the {batch} rows of a batch; the input's first axis must be the batch"
        );
        let shape = &tensor.shape[usize::from(has_batch_axis)..];
        if let Some((answer, layout)) = self.map_of(own, shape)? {
            let (name, is_label) = (name.into(), answer.ending == Ending::Largest);
            let (shape, map) = (layout.shape.clone(), Some(layout));
            return Ok(vec![Output { name, answer, shape, is_label, among: None, map }]);
        }
        let label = |cell: &Cell| match *cell {
            Cell::Label { answer } => Some(self.answers[answer as usize].clone()),
            _ => None,
        };
        let labels = own.iter().map(label).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty());
        let labels = labels.or_else(|| self.decisions(own).map(|answer| vec![answer]));
        let is_label = labels.is_some();
        let labels = labels.or_else(|| self.second_of_two(own).map(|answer| vec![answer]));
        let answers = labels.map_or_else(|| self.answer(own).map(|answer| vec![answer]), Ok)?;
        ensure!(answers.len() <= limits::PARTS, "it holds over {} labels", limits::PARTS);
        let among = (answers.len() > 1).then(|| name.to_owned());
        let has_axes = shape.iter().filter(|&&axis| axis > 1).count() > 1;
        let output = |(number, mut answer): (usize, Answer)| {
            let is_grid = has_axes && answer.ending != Ending::Largest;
            if is_grid && answer.scores.len() != own.len() {
                answer = Answer::new(own, Transform::Identity);
            }
            self.budget.hold(answer.scores.len())?;
            let name = if among.is_some() { format!("{name}_{number}") } else { name.into() };
            let shape = if is_grid { shape.into() } else { Vec::new() };
            Ok(Output { name, answer, shape, is_label, among: among.clone(), map: None })
        };
        answers.into_iter().enumerate().map(output).collect()
    }

    pub fn head(&mut self, output: &Output) -> Outcome<Head> {
        let Output { name, answer, shape, map, .. } = output;
        let Answer { scores, transform, classes, ending, .. } = answer;
        let in_shape = |map: &Layout| map.positions().map(|at| scores[at]).collect();
        let scores = &map.as_ref().map_or_else(|| scores.clone(), in_shape);
        let classes = classes.iter().map(|cell| self.class_name(cell)).collect::<Outcome<_>>()?;
        let is_plain = *transform == Transform::Identity && *ending == Ending::Open;
        let (transform, signal) = match self.growth(scores).filter(|_| is_plain) {
            Some(growth) => {
                let of = self.arrange(&growth.iter().map(|it| it.score).collect::<Vec<_>>())?;
                let (scale, offset) = growth.iter().map(|it| (it.scale, it.offset)).unzip();
                (growth[0].transform, self.derive(of, Step::Affine { of, scale, offset }))
            }
            None => (*transform, self.arrange(scores)?),
        };
        let (name, value, shape) = (name.clone(), self.value(signal)?, shape.clone());
        let class_axis = map.as_ref().map(|map| map.class_axis);
        Ok(Head { name, value, transform, classes, shape, class_axis, ending: *ending })
    }

    /// How each cell grows with a score, if all have the same transform.
    fn growth(&self, cells: &[Cell]) -> Option<Vec<Growth>> {
        let all =
            cells.iter().map(|cell| self.trace(cell)?.growth()).collect::<Option<Vec<_>>>()?;
        all.iter().all(|it| it.transform == all[0].transform).then_some(all)
    }

    fn class_name(&self, cell: &Cell) -> Outcome<String> {
        const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        let name = match *cell {
            Cell::Text(text) => self.texts[text].clone(),
            Cell::Number(number) if number.abs() < EXACT_INTEGERS => number.to_string(),
            _ => return Err("a class name is neither a text nor a number below 2^53".into()),
        };
        self.budget.hold(name.len())?;
        Ok(name)
    }
}

impl Output {
    /// The answer of one head for both outputs, if this is the label that `other`'s scores give.
    fn joined(&self, other: &Self) -> Option<Answer> {
        let (label, scored) = (&self.answer, &other.answer);
        if !self.is_label || other.is_label {
            return None;
        }
        // A binary linear model picks from -z and z, and shows only z. As a head of its own, that
        // would be a regression, and be revealed even when only labels should be.
        if scored.transform == Transform::Identity
            && label.scores.len() == 2
            && label.scores[1..] == *scored.scores
        {
            return Some(label.clone());
        }
        let named = if label.classes.is_empty() { scored } else { label };
        let (classes, ending) = (named.classes.clone(), label.ending);
        (label.scores == scored.scores
            && label.class_count() == scored.class_count()
            && (scored.classes.is_empty() || scored.classes == named.classes))
            .then(|| Answer { classes, ending, ..scored.clone() })
    }

    /// The logit of the label 1, if the only other is 0.
    fn flag(&self) -> Option<Cell> {
        let is_flag = self.answer.classes[..] == [Cell::Number(0.0), Cell::Number(1.0)];
        (is_flag && self.answer.is_binary()).then(|| self.answer.scores[0])
    }
}

/// Adds an output to the list. A label and the scores that it is picked from are one head.
pub fn merge(outputs: &mut Vec<Output>, new: Output) {
    for old in outputs.iter_mut() {
        if let Some(answer) = old.joined(&new).or_else(|| new.joined(old)) {
            (old.answer, old.is_label) = (answer, false);
            if let Some(map) = new.map.filter(|_| !new.is_label) {
                (old.shape, old.map) = (map.shape.clone(), Some(map));
            }
            return;
        }
    }
    outputs.push(new);
}

/// Makes one head of an output's labels, if each is just 0 or 1.
pub fn gather(outputs: Vec<Output>) -> Vec<Output> {
    let mut gathered = Vec::new();
    let mut rest = outputs.into_iter().peekable();
    while let Some(first) = rest.next() {
        let (whole, mut parts) = (first.among.clone(), vec![first]);
        parts
            .extend(std::iter::from_fn(|| rest.next_if(|it| whole.is_some() && it.among == whole)));
        match whole.zip(parts.iter().map(Output::flag).collect::<Option<Vec<_>>>()) {
            Some((name, logits)) => {
                let ending = Ending::Above(0.5);
                let answer = Answer { ending, ..Answer::new(&logits, Transform::Sigmoid) };
                gathered.push(Output { name, answer, ..parts.swap_remove(0) });
            }
            None => gathered.extend(parts),
        }
    }
    gathered
}
