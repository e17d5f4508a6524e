//! The integer operations that a pipeline needs, and the plan that does them in the fewest rounds.
//!
//! Jobs of one kind that wait for the same round share a stage. Before it, free wiring gathers what
//! they read. A sum has a weight for each single bit, so that rounding a weight costs no more than
//! half a unit of the accumulator.

use std::collections::{BTreeMap, BTreeSet};

use tacita_plan::card::Scale;
use tacita_plan::geometry::Geometry;
use tacita_plan::integer::{
    Compare, Factor, Finish, Guard, Invalid, Linear, MAX_BITS, Origin, Parameters, Piece,
    Piecewise, Plan, Product, Rewire, Shape, Stage, TensorId, Term, View, index_bits,
};

use super::form::{Form, Word};
use crate::trees::Lowered;

/// The width of a sum that is kept whole.
pub(super) const SUM_BITS: u32 = MAX_BITS - 1;
pub(super) const WHOLE: Finish = Finish::Clamp { shift: 0, bits: SUM_BITS };
pub(super) const CURVE_BITS: u32 = 26;
pub(super) const FACTOR_BITS: u32 = 24;
pub(super) const PRODUCT_BITS: u32 = 30;
/// The low bits of a product that are dropped.
pub(super) const PRODUCT_SHIFT: u32 = 2 * FACTOR_BITS + 1 - PRODUCT_BITS;
/// Fewer steps of a search would save little, and tell how plain a curve is.
const LEAST_DEPTH: u32 = 6;
/// The most weights in one stage.
const MOST_WEIGHTS: usize = 1 << 26;

/// The job whose results are the codes of the row.
pub(super) const INPUT: usize = 0;

pub(super) enum Job {
    /// A tensor that the plan starts with.
    Given(TensorId),
    /// Forms in the accumulator's units.
    Sums(Vec<Form>, Finish),
    /// Whether a word is above a threshold.
    Compare(Word, u32),
    Curve(Word, Vec<Piece>),
    /// Of two words of [`FACTOR_BITS`], each counted from the middle of its codes.
    Product([Word; 2]),
}

/// What jobs must have in common to share a stage. Sums come last in their round.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    round: usize,
    order: usize,
    kind: (u32, u32, u32),
    /// Tells apart sums that cannot share.
    alone: Option<usize>,
}

pub(super) struct Jobs {
    jobs: Vec<Job>,
    /// For each job, the round and the order within it from which its results can be read.
    ready: Vec<(usize, usize)>,
    turns: BTreeMap<Turn, Vec<usize>>,
    comparisons: BTreeMap<(Word, u32), Word>,
    plan: Plan,
    parameters: Vec<Parameters>,
    /// For each job that has its stage, the tensor and the place of its first result.
    placed: BTreeMap<usize, (TensorId, usize)>,
}

impl Job {
    fn words(&self) -> Vec<Word> {
        match self {
            Self::Given(_) => Vec::new(),
            Self::Sums(forms, _) => {
                forms.iter().flat_map(|it| it.weights.keys()).copied().collect()
            }
            Self::Compare(word, _) | Self::Curve(word, _) => vec![*word],
            Self::Product(words) => words.to_vec(),
        }
    }
}

fn depth(pieces: &[Piece]) -> u32 {
    index_bits(pieces.len()).max(LEAST_DEPTH)
}

impl Jobs {
    pub fn new(input: Shape) -> Self {
        let plan = Plan { input, stages: Vec::new(), revealed: Vec::new() };
        let (turns, comparisons, placed) = Default::default();
        let (jobs, ready, parameters) = Default::default();
        let mut all = Self { jobs, ready, turns, comparisons, plan, parameters, placed };
        all.add(Job::Given(0), 0);
        all
    }

    /// Gives the job's first result, which has so many `bits`.
    pub fn add(&mut self, job: Job, bits: u32) -> Word {
        let number = self.jobs.len();
        let (round, order) =
            job.words().iter().map(|word| self.ready[word.job]).max().unwrap_or_default();
        let turn = |order, kind, alone| Turn { round, order, kind, alone };
        let (turn, ready) = match &job {
            Job::Given(_) => (None, (0, 0)),
            Job::Sums(_, finish) => (
                Some(turn(usize::MAX, (0, 0, 0), (*finish != WHOLE).then_some(number))),
                (round + 1, 0),
            ),
            Job::Compare(word, _) => {
                (Some(turn(order, (1, word.bits, 0), None)), (round, order + 1))
            }
            Job::Curve(word, pieces) => {
                (Some(turn(order, (2, word.bits, depth(pieces)), None)), (round, order + 1))
            }
            Job::Product(_) => (Some(turn(order, (3, 0, 0), None)), (round, order + 1)),
        };
        if let Job::Given(tensor) = job {
            self.placed.insert(number, (tensor, 0));
        }
        turn.into_iter().for_each(|turn| self.turns.entry(turn).or_default().push(number));
        self.jobs.push(job);
        self.ready.push(ready);
        Word { job: number, value: 0, first_bit: 0, bits }
    }

    /// One bit: whether `word` is `code` or more, which is not 0.
    pub fn reaches(&mut self, word: Word, code: u32) -> Word {
        if let Some(&known) = self.comparisons.get(&(word, code)) {
            return known;
        }
        let bit = self.add(Job::Compare(word, code - 1), 1);
        self.comparisons.insert((word, code), bit);
        bit
    }

    /// Adds the stages that `lower` makes for trees that read `words`. It is told the tensor of
    /// those, and its shape. Gives each ensemble's first score, and the scales of them all.
    pub fn trees(
        &mut self,
        words: &[Word],
        lower: impl FnOnce(TensorId, Shape) -> Result<Lowered, Invalid>,
    ) -> Result<Vec<(Word, Vec<Scale>)>, Invalid> {
        if words.iter().any(|word| !self.placed.contains_key(&word.job)) {
            self.place_all()?;
        }
        let source = self.gather(words, MAX_BITS);
        let Lowered { stages, scores } = lower(source, Shape::flat(words.len(), MAX_BITS))?;
        for (stage, parameters) in stages {
            self.push(stage, parameters);
        }
        let given = |(tensor, scales): (TensorId, Vec<Scale>)| {
            (self.add(Job::Given(tensor), scales[0].bits), scales)
        };
        Ok(scores.into_iter().map(given).collect())
    }

    /// The plan that ends with these sums, and reveals what `finish` makes of them.
    pub fn finish(
        mut self,
        forms: &[Form],
        finish: Finish,
    ) -> Result<(Plan, Vec<Parameters>), Invalid> {
        self.place_all()?;
        let last = self.sums(&Vec::from_iter(forms), finish)?;
        Ok((Plan { revealed: vec![last], ..self.plan }, self.parameters))
    }

    fn push(&mut self, stage: Stage, parameters: Parameters) -> TensorId {
        self.plan.stages.push(stage);
        self.parameters.push(parameters);
        self.plan.stages.len()
    }

    /// A tensor of `words`, with zeros above any that has fewer than `bits`.
    fn gather(&mut self, words: &[Word], bits: u32) -> TensorId {
        let shapes = self.plan.shapes();
        let sources: BTreeSet<_> = words.iter().map(|word| self.placed[&word.job].0).collect();
        let mut wires = 0;
        let start = |&source: &TensorId| {
            wires += shapes[source].wires();
            (source, wires - shapes[source].wires())
        };
        let starts: BTreeMap<_, _> = sources.iter().map(start).collect();
        let wires_of = |word: &Word| {
            let (tensor, first) = self.placed[&word.job];
            let first = starts[&tensor] + (first + word.value) * shapes[tensor].bits as usize;
            let Word { first_bit, bits: own, .. } = *word;
            (0..bits).map(move |bit| (bit < own).then_some(first as u32 + first_bit + bit))
        };
        let wires = words.iter().flat_map(wires_of).collect();
        let rewire = Rewire { sources: sources.into_iter().collect(), wires, bits };
        self.push(Stage::Rewire(rewire), Parameters::default())
    }

    /// Gives each job so far its stage.
    fn place_all(&mut self) -> Result<(), Invalid> {
        for numbers in std::mem::take(&mut self.turns).into_values() {
            let take = |&number: &usize| std::mem::replace(&mut self.jobs[number], Job::Given(0));
            let jobs: Vec<_> = numbers.iter().map(take).collect();
            let (tensor, mut first) = (self.stage(&jobs)?, 0);
            for (number, job) in numbers.into_iter().zip(&jobs) {
                self.placed.insert(number, (tensor, first));
                first += if let Job::Sums(forms, _) = job { forms.len() } else { 1 };
            }
            Plan { revealed: vec![tensor], ..self.plan.clone() }.validate()?;
        }
        Ok(())
    }

    /// `jobs` have the same turn.
    fn stage(&mut self, jobs: &[Job]) -> Result<TensorId, Invalid> {
        let (mut forms, mut curves, mut parameters) =
            (Vec::new(), Vec::new(), Parameters::default());
        for job in jobs {
            match job {
                Job::Sums(own, _) => forms.extend(own),
                Job::Compare(_, threshold) => parameters.tables.push(*threshold),
                Job::Curve(_, pieces) => curves.push(&pieces[..]),
                Job::Given(_) | Job::Product(_) => {}
            }
        }
        if let Job::Sums(_, finish) = jobs[0] {
            return self.sums(&forms, finish);
        }
        let words: Vec<_> = jobs.iter().flat_map(Job::words).collect();
        let source = self.gather(&words, words[0].bits);
        let stage = match jobs[0] {
            Job::Compare(..) => Stage::Compare(Compare { source }),
            Job::Curve(word, ref pieces) => {
                let piecewise = Piecewise { source, depth: depth(pieces), bits: CURVE_BITS };
                parameters = piecewise.parameters(Shape::flat(words.len(), word.bits), &curves);
                Stage::Piecewise(piecewise)
            }
            _ => {
                let places = |side| (side..words.len() as u32).step_by(2).map(Some).collect();
                let factors = [0, 1].map(|side| Factor {
                    source,
                    places: places(side),
                    origin: Origin::Middle,
                });
                let (shift, bits) = (PRODUCT_SHIFT, PRODUCT_BITS);
                Stage::Product(Product { factors, size: 1, shift, bits, is_guarded: false })
            }
        };
        Ok(self.push(stage, parameters))
    }

    fn sums(&mut self, forms: &[&Form], finish: Finish) -> Result<TensorId, Invalid> {
        let words: BTreeSet<_> = forms.iter().flat_map(|it| it.weights.keys()).copied().collect();
        let bits_of = |word: Word| (0..word.bits).map(move |bit| word.bit(bit));
        let bits: BTreeSet<_> = words.into_iter().flat_map(bits_of).collect();
        let bits = Vec::from_iter(bits);
        ensure!(!bits.is_empty(), Invalid("its answer depends on no column".into()));
        ensure!(
            bits.len() * forms.len() <= MOST_WEIGHTS,
            Invalid(format!("more than {MOST_WEIGHTS} weights in one stage"))
        );
        let (mut weights, mut parameters) =
            (vec![0.0; bits.len() * forms.len()], Parameters::default());
        for (output, form) in forms.iter().enumerate() {
            for (word, weight) in &form.weights {
                let first = bits.partition_point(|bit| *bit < word.bit(0));
                for bit in 0..word.bits {
                    weights[(first + bit as usize) * forms.len() + output] +=
                        weight * f64::from(bit).exp2();
                }
            }
        }
        let mut numbers = weights.iter().chain(forms.iter().map(|form| &form.bias));
        ensure!(numbers.all(|it| it.is_finite()), Invalid("a weight is NaN or infinite".into()));
        parameters.weights = vec![weights.iter().map(|weight| weight.round() as i32).collect()];
        parameters.bias = forms.iter().map(|form| form.bias.round() as i32).collect();
        let (source, geometry) = (self.gather(&bits, 1), Geometry::dense(bits.len(), forms.len()));
        // The widths are the same for every model, and so tell nothing of this one.
        let terms = vec![Term { source, view: View::Whole, geometry, weight_bits: MAX_BITS }];
        let linear = Linear { terms, accumulator_bits: MAX_BITS, finish, guard: Guard::NONE };
        Ok(self.push(Stage::Linear(linear), parameters))
    }
}
