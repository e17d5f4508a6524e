//! The numbers that a pipeline computes, and what each is a function of.
//!
//! A *root* is a column, or a number that mixes several roots. Every other number is a function of
//! one root, and is lowered as a whole, however many steps spell it.

use std::collections::{BTreeMap, HashMap};

use super::column::Column;
use super::step::{Id, Step, Table};
use crate::float::formula::{Binary, Unary};
use crate::trees::{Forest, Link};

/// The most steps and operands of one graph.
const MOST_PARTS: usize = 1 << 22;
/// The most steps in a function of one root.
const MOST_FUNCTION_STEPS: usize = 1 << 14;

/// Why a pipeline cannot be built or compiled.
pub type Outcome<T> = Result<T, String>;

/// How a function of one root behaves, apart from its value for a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bend {
    Level,
    Stepped,
    Straight,
    Curved,
}

#[derive(Clone)]
pub(super) struct Number {
    pub step: Step,
    /// `None` for a constant.
    pub root: Option<Id>,
    pub bend: Bend,
    /// At least how many steps lie between it and its root.
    size: usize,
}

/// Trees, with the number that each of their tests' columns stands for.
#[derive(Clone)]
pub(super) struct Ensemble {
    pub forest: Forest,
    pub link: Link,
    pub features: Vec<Id>,
    pub scores: Vec<Id>,
    /// The scores under the link.
    pub results: Vec<Id>,
}

/// A pipeline under construction. Each method adds a number, and gives its [`Id`].
///
/// # Panics
/// Methods panic on an id that the graph has not given out.
#[derive(Clone, Default)]
pub struct Graph {
    pub(super) numbers: Vec<Number>,
    pub(super) columns: Vec<Column>,
    pub(super) ensembles: Vec<Ensemble>,
    texts: HashMap<String, usize>,
    parts: usize,
}

impl Graph {
    pub(super) fn step(&self, id: Id) -> &Step {
        &self.numbers[id].step
    }

    /// How many ids it has given out.
    pub fn ids(&self) -> usize {
        self.numbers.len()
    }

    /// The value of a number that depends on no row.
    pub fn known(&self, id: Id) -> Option<f64> {
        if let Step::Constant(number) = *self.step(id) { Some(number) } else { None }
    }

    /// The place of the one column that a number depends on.
    pub fn column_of(&self, id: Id) -> Option<usize> {
        if let Step::Column(place) = *self.step(self.numbers[id].root?) {
            Some(place)
        } else {
            None
        }
    }

    fn root(&mut self, step: Step, bend: Bend) -> Id {
        self.numbers.push(Number { step, root: Some(self.numbers.len()), bend, size: 0 });
        self.numbers.len() - 1
    }

    /// Counts so many steps or weights towards its limit.
    pub fn spend(&mut self, parts: usize) -> Outcome<()> {
        self.parts = self.parts.saturating_add(parts);
        ensure!(self.parts <= MOST_PARTS, "the pipeline has over {MOST_PARTS} steps and weights");
        Ok(())
    }

    /// The operands' one root, unless they have several.
    fn shared_root(&self, operands: &[Id]) -> Option<Option<Id>> {
        let mut roots = operands.iter().filter_map(|&id| self.numbers[id].root);
        let first = roots.next();
        roots.all(|root| Some(root) == first).then_some(first)
    }

    fn push(&mut self, step: Step) -> Outcome<Id> {
        let operands = step.operands();
        self.spend(1 + operands.len())?;
        let is_smooth = |&id: &Id| matches!(self.numbers[id].bend, Bend::Straight | Bend::Curved);
        let is_product =
            matches!(step, Step::Binary(Binary::Mul, ..)) && operands.iter().all(is_smooth);
        let root = match self.shared_root(&operands) {
            Some(None) => return Ok(self.constant(step.at(|id| self.step(id).at(|_| f64::NAN)))),
            Some(root) if !is_product => root,
            _ if matches!(step, Step::Largest(_)) => return Ok(self.root(step, Bend::Stepped)),
            _ => return Ok(self.root(step, Bend::Straight)),
        };
        let size =
            operands.len() + operands.iter().map(|&id| self.numbers[id].size).fold(0, usize::max);
        ensure!(
            size <= MOST_FUNCTION_STEPS,
            "a function of one value has over {MOST_FUNCTION_STEPS} steps"
        );
        let bend = self.bend(&step, &operands);
        self.numbers.push(Number { step, root, bend, size });
        Ok(self.numbers.len() - 1)
    }

    fn bend(&self, step: &Step, operands: &[Id]) -> Bend {
        let has = |bend| operands.iter().any(|&id| self.numbers[id].bend == bend);
        let is_level = |id: Id| self.numbers[id].bend == Bend::Level;
        let only_straight = !has(Bend::Stepped) && !has(Bend::Curved);
        match *step {
            _ if operands.iter().all(|&id| is_level(id)) => Bend::Level,
            Step::Missing(of, mark) if mark.is_nan() || self.marks_gaps(of, mark) => Bend::Level,
            _ if !has(Bend::Straight) && !has(Bend::Curved) => Bend::Stepped,
            Step::Missing(..) | Step::Table(..) | Step::Largest(_) => Bend::Stepped,
            Step::Unary(Unary::Not | Unary::Sign, _) => Bend::Stepped,
            Step::Binary(function, ..) if function.is_predicate() => Bend::Stepped,
            Step::Choose { condition, .. } if only_straight && is_level(condition) => {
                Bend::Straight
            }
            _ if only_straight && self.linear(step).is_some() => Bend::Straight,
            _ => Bend::Curved,
        }
    }

    /// The step's bias and terms, if it is a weighted sum but for rounding.
    pub(super) fn linear(&self, step: &Step) -> Option<(f64, Vec<(Id, f64)>)> {
        Some(match *step {
            Step::Constant(number) => (number, Vec::new()),
            Step::Sum(bias, ref terms) => (bias, terms.clone()),
            Step::Single(x) => (0.0, vec![(x, 1.0)]),
            Step::Binary(Binary::Add, x, y) => (0.0, vec![(x, 1.0), (y, 1.0)]),
            Step::Binary(Binary::Sub, x, y) => (0.0, vec![(x, 1.0), (y, -1.0)]),
            Step::Binary(Binary::Div, x, y) => (0.0, vec![(x, self.known(y)?.recip())]),
            Step::Binary(Binary::Mul, x, y) => {
                (0.0, vec![self.known(y).map(|it| (x, it)).or(self.known(x).map(|it| (y, it)))?])
            }
            _ => return None,
        })
    }

    /// A weighted sum in terms of numbers that are none, and its bias.
    fn expanded(&self, terms: impl IntoIterator<Item = (Id, f64)>) -> (BTreeMap<Id, f64>, f64) {
        let (mut open, mut settled, mut bias) = (BTreeMap::new(), BTreeMap::new(), 0.0);
        terms.into_iter().for_each(|(id, weight)| *open.entry(id).or_insert(0.0) += weight);
        while let Some((id, weight)) = open.pop_last() {
            let Some((own, terms)) = self.linear(self.step(id)) else {
                settled.insert(id, weight);
                continue;
            };
            bias += weight * own;
            terms.iter().for_each(|&(id, own)| *open.entry(id).or_insert(0.0) += weight * own);
        }
        (settled, bias)
    }

    /// Whether a weighted sum comes to `total` for every row.
    pub fn is_always(&self, terms: impl IntoIterator<Item = (Id, f64)>, total: f64) -> bool {
        const NEGLIGIBLE: f64 = 1e-6;
        let (terms, bias) = self.expanded(terms);
        terms.values().chain([&(bias - total)]).all(|it| it.abs() < NEGLIGIBLE)
    }

    /// The next column. It holds texts, or numbers that are doubles or singles.
    pub fn column(&mut self, mut column: Column) -> Id {
        let id = self.root(Step::Column(self.columns.len()), Bend::Straight);
        column.id = id;
        self.columns.push(column);
        id
    }

    /// A number that depends on no row.
    pub fn constant(&mut self, number: f64) -> Id {
        self.numbers.push(Number {
            step: Step::Constant(number),
            root: None,
            bend: Bend::Level,
            size: 0,
        });
        self.numbers.len() - 1
    }

    /// The number that stands for `text`. It becomes a category of the column that `beside` is a
    /// function of, if there is one.
    pub fn text(&mut self, text: &str, beside: Option<Id>) -> f64 {
        let next = self.texts.len();
        let number = *self.texts.entry(text.into()).or_insert(next) as f64;
        if let Some(column) = beside.and_then(|id| self.column_of(id)) {
            self.columns[column].add_category(text, number);
        }
        number
    }

    /// `bias` and the sum of each number times its weight.
    pub fn sum(&mut self, bias: f64, terms: Vec<(Id, f64)>) -> Outcome<Id> {
        self.push(Step::Sum(bias, terms))
    }

    /// An elementwise operator, by its name in ONNX.
    pub fn apply(&mut self, name: &str, operands: &[Id]) -> Outcome<Id> {
        use Unary::{Abs, Exp, Log, Not, Reciprocal, Sigmoid, Sign, Softplus, Sqrt, Tanh};
        match (Unary::named(name), Binary::named(name), operands) {
            (Some(it @ (Abs | Exp | Log | Not | Reciprocal)), _, &[x])
            | (Some(it @ (Sigmoid | Sign | Softplus | Sqrt | Tanh)), _, &[x]) => {
                self.push(Step::Unary(it, x))
            }
            (_, Some(function), &[x, y]) => self.binary(function, x, y),
            (_, _, &[condition, then, otherwise]) if name == "Where" => {
                self.choose(condition, then, otherwise)
            }
            _ => Err("this operator is not supported in a pipeline".into()),
        }
    }

    /// The same for a number and a constant.
    pub fn with(&mut self, name: &str, x: Id, number: f64) -> Outcome<Id> {
        let constant = self.constant(number);
        self.apply(name, &[x, constant])
    }

    fn binary(&mut self, function: Binary, x: Id, y: Id) -> Outcome<Id> {
        use Binary::{Add, Greater, GreaterOrEqual, Less, LessOrEqual, Max, Min, Mul, Sub};
        if matches!(function, Add | Sub | Mul) || self.shared_root(&[x, y]).is_some() {
            return self.push(Step::Binary(function, x, y));
        }
        let (lead, zero) = (self.push(Step::Binary(Sub, x, y))?, self.constant(0.0));
        let of_lead = self.push(Step::Binary(function, lead, zero))?;
        match function {
            Greater | GreaterOrEqual | Less | LessOrEqual => Ok(of_lead),
            Max | Min => self.push(Step::Binary(Add, y, of_lead)),
            _ => Err("in a pipeline, only one of its operands may depend on the row".into()),
        }
    }

    fn choose(&mut self, condition: Id, then: Id, otherwise: Id) -> Outcome<Id> {
        if self.shared_root(&[condition, then, otherwise]).is_some() {
            return self.push(Step::Choose { condition, then, otherwise });
        }
        let change = self.push(Step::Binary(Binary::Sub, then, otherwise))?;
        let change = self.push(Step::Binary(Binary::Mul, condition, change))?;
        self.push(Step::Binary(Binary::Add, otherwise, change))
    }

    /// `x` in single precision. That counts only where a column's exact value does.
    pub fn single(&mut self, x: Id) -> Outcome<Id> {
        let is_exact = self.column_of(x).is_some() || self.known(x).is_some();
        if is_exact { self.push(Step::Single(x)) } else { Ok(x) }
    }

    /// `x`, rounded towards 0.
    pub fn whole(&mut self, x: Id) -> Outcome<Id> {
        self.push(Step::Whole(x))
    }

    /// The column that `x` is, or is but for its precision.
    pub(super) fn plain_column(&self, mut x: Id) -> Option<usize> {
        while let Step::Single(of) = *self.step(x) {
            x = of;
        }
        if let Step::Column(place) = *self.step(x) { Some(place) } else { None }
    }

    fn marks_gaps(&self, x: Id, mark: f64) -> bool {
        self.plain_column(x).is_some_and(|column| self.columns[column].gap == mark)
    }

    /// Whether `x` is the `mark` of a gap, which may be NaN. A column's own mark is sent as a gap.
    pub fn is_missing(&mut self, x: Id, mark: f64) -> Outcome<Id> {
        if let Some(column) = self.plain_column(x) {
            self.columns[column].mark_gaps(mark);
        }
        self.push(Step::Missing(x, mark))
    }

    /// `x`, or `fill` if it is the `mark` of a gap.
    pub fn impute(&mut self, x: Id, mark: f64, fill: f64) -> Outcome<Id> {
        if let Some(column) = self.plain_column(x) {
            self.columns[column].fills.push(fill as f32);
        }
        let (is_missing, fill) = (self.is_missing(x, mark)?, self.constant(fill));
        self.choose(is_missing, fill, x)
    }

    /// What a gap is in a column of texts: the number of a text, or NaN. A spelling such as `None`,
    /// which may mean something else, is not sure, and gives way to one that is.
    pub fn spell_gaps(&mut self, x: Id, number: f64, is_sure: bool) {
        if let Some(column) = self.column_of(x) {
            self.columns[column].spell_gaps(number, is_sure);
        }
    }

    /// What `table` makes of `x`.
    pub fn table(&mut self, x: Id, mut table: Table) -> Outcome<Id> {
        self.spend(table.entries.len())?;
        table.entries.iter_mut().for_each(|entry| entry.0 += 0.0);
        table.entries.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.push(Step::Table(x, table))
    }

    /// Refuses each value of a column for which `holds`, a function of that column, is 0.
    pub fn demand(&mut self, holds: Id) {
        if let Some(column) = self.column_of(holds) {
            self.columns[column].demands.push(holds);
        }
    }

    /// The line through `points`, at `x`. It is level beyond them.
    pub fn interpolate(&mut self, x: Id, points: Vec<[f64; 2]>) -> Outcome<Id> {
        self.spend(points.len())?;
        ensure!(points.is_sorted_by(|a, b| a[0] <= b[0]), "a curve's points are out of order");
        self.push(Step::Line(x, points))
    }

    /// Numbers of which the same one is the largest, and which are cheaper than these `scores`.
    pub(super) fn rivals(&mut self, scores: &[Id]) -> Vec<Id> {
        let logit = |&id: &Id| self.logit(id);
        match (self.logits(scores), scores) {
            (Some(logits), _) => logits,
            (_, &[first, second]) if self.is_always([(first, 1.0), (second, 1.0)], 1.0) => {
                match self.logit(second) {
                    Some(logit) => vec![self.constant(0.0), logit],
                    None => scores.to_vec(),
                }
            }
            _ => scores.iter().map(logit).collect::<Option<_>>().unwrap_or_else(|| scores.to_vec()),
        }
    }

    /// The number that `id` is the sigmoid of.
    pub(super) fn logit(&self, id: Id) -> Option<Id> {
        if let Step::Unary(Unary::Sigmoid, logit) = *self.step(id) { Some(logit) } else { None }
    }

    /// The numbers that `chances` are the softmax of.
    pub(super) fn logits(&self, chances: &[Id]) -> Option<Vec<Id>> {
        let Step::Softmax(_, logits) = self.step(*chances.first()?) else { return None };
        let is_own = |(place, &id): (usize, &Id)| matches!(self.step(id), Step::Softmax(at, own) if *at == place && own == logits);
        (logits.len() == chances.len() && chances.iter().enumerate().all(is_own))
            .then(|| logits.to_vec())
    }

    /// The place of the first largest score.
    pub fn largest(&mut self, scores: &[Id]) -> Outcome<Id> {
        ensure!(!scores.is_empty(), "it picks from no scores");
        let rivals = self.rivals(scores);
        self.push(Step::Largest(rivals))
    }

    /// The place of the least distance. An earlier one has no head start, as an earlier class has:
    /// that would move every step of a staircase.
    pub fn nearest(&mut self, distances: &[Id]) -> Outcome<Id> {
        const MAGNIFIED: f64 = (1 << 20) as f64;
        let score = |&id: &Id| self.sum(0.0, vec![(id, -MAGNIFIED)]);
        let scores = distances.iter().map(score).collect::<Outcome<Vec<_>>>()?;
        self.largest(&scores)
    }

    /// The probabilities of two classes, from that of the second.
    pub fn both(&mut self, second: Id) -> Outcome<Vec<Id>> {
        Ok(vec![self.sum(1.0, vec![(second, -1.0)])?, second])
    }

    /// The probabilities of these logits.
    pub fn softmax(&mut self, logits: &[Id]) -> Outcome<Vec<Id>> {
        if let [first, second] = *logits {
            let lead = self.push(Step::Binary(Binary::Sub, second, first))?;
            let second = self.apply("Sigmoid", &[lead])?;
            return self.both(second);
        }
        let shared: std::sync::Arc<[Id]> = logits.into();
        (0..logits.len()).map(|place| self.push(Step::Softmax(place, shared.clone()))).collect()
    }

    /// Each of `shares` over their sum, or equal shares if that is 0. As a softmax of their
    /// logarithms, it stays precise when all are small.
    pub fn normalise(&mut self, shares: &[Id]) -> Outcome<Vec<Id>> {
        const LEAST: f64 = 1e-30;
        if self.logits(shares).is_some() || self.is_always(shares.iter().map(|&id| (id, 1.0)), 1.0)
        {
            return Ok(shares.to_vec());
        }
        let mut logarithms = Vec::new();
        for &share in shares {
            logarithms.push(match self.logit(share) {
                Some(logit) => {
                    let opposite = self.sum(0.0, vec![(logit, -1.0)])?;
                    let softplus = self.apply("Softplus", &[opposite])?;
                    self.sum(0.0, vec![(softplus, -1.0)])?
                }
                None => {
                    let positive = self.with("Max", share, LEAST)?;
                    self.apply("Log", &[positive])?
                }
            });
        }
        self.softmax(&logarithms)
    }

    /// The scores of `forest`, whose tests read `features`, and then what `link` makes of them: a
    /// probability or a margin for each class, or a regression's values.
    pub fn trees(
        &mut self,
        forest: Forest,
        link: Link,
        features: Vec<Id>,
    ) -> Outcome<[Vec<Id>; 2]> {
        crate::trees::validate(&forest, features.len()).map_err(|why| why.0)?;
        self.spend(features.len() + forest.base.len())?;
        let ensemble = self.ensembles.len();
        let score = |score| self.root(Step::Trees { ensemble, score }, Bend::Straight);
        let scores: Vec<_> = (0..forest.base.len()).map(score).collect();
        let results = match (link, &scores[..]) {
            (Link::Exp, _) => {
                scores.iter().map(|&it| self.apply("Exp", &[it])).collect::<Outcome<_>>()?
            }
            (Link::Logistic, &[logit]) => {
                let second = self.apply("Sigmoid", &[logit])?;
                self.both(second)?
            }
            (Link::Logistic, _) => {
                scores.iter().map(|&it| self.apply("Sigmoid", &[it])).collect::<Outcome<_>>()?
            }
            (Link::Shares, &[second]) => self.both(second)?,
            (Link::Margins, &[lead]) => vec![self.constant(0.0), lead],
            (Link::Softmax, _) => self.softmax(&scores)?,
            _ => scores.clone(),
        };
        let both = [scores.clone(), results.clone()];
        self.ensembles.push(Ensemble { forest, link, features, scores, results });
        Ok(both)
    }

    /// What a step reads, with the features of its trees.
    pub(super) fn reads(&self, id: Id) -> Vec<Id> {
        match self.step(id) {
            Step::Trees { ensemble, .. } => self.ensembles[*ensemble].features.clone(),
            step => step.operands(),
        }
    }

    /// For each number, whether any of `results` depends on it.
    pub(super) fn needed(&self, results: &[Id]) -> Vec<bool> {
        let mut needed = vec![false; self.numbers.len()];
        results.iter().for_each(|&id| needed[id] = true);
        for id in (0..needed.len()).rev() {
            if needed[id] {
                self.reads(id).into_iter().for_each(|operand| needed[operand] = true);
            }
        }
        needed
    }

    /// For each column, whether a table that is `needed` has a category that it would confuse.
    pub(super) fn confused_columns(&self, needed: &[bool]) -> Vec<bool> {
        let mut confused = vec![false; self.columns.len()];
        for (number, _) in self.numbers.iter().zip(needed).filter(|it| *it.1) {
            if let Step::Table(x, table) = &number.step
                && let Some(place) = self.column_of(*x)
            {
                confused[place] |=
                    table.entries.iter().any(|it| self.columns[place].confuses(it.0));
            }
        }
        confused
    }

    /// Each number that is `needed`, for a row with these values of the columns.
    pub(super) fn evaluate(&self, needed: &[bool], columns: &[f64]) -> Vec<f64> {
        let (mut values, mut scores) = (Vec::with_capacity(needed.len()), BTreeMap::new());
        for (number, &is_needed) in self.numbers.iter().zip(needed) {
            values.push(match number.step {
                _ if !is_needed => f64::NAN,
                Step::Column(place) => columns[place],
                Step::Trees { ensemble, score } => scores.entry(ensemble).or_insert_with(|| {
                    let Ensemble { forest, features, .. } = &self.ensembles[ensemble];
                    forest.scores_by(features.iter().map(|&id| id..id + 1), &values)
                })[score],
                ref step => step.at(|id| values[id]),
            });
        }
        values
    }
}
