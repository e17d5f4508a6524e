//! Real numbers as weighted sums of a circuit's integers.

use std::collections::BTreeMap;

use tacita_plan::integer::largest_code;

/// Neighbouring bits of one result of a job, as an unsigned integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Word {
    pub job: usize,
    /// Which of the job's results.
    pub value: usize,
    pub first_bit: u32,
    pub bits: u32,
}

/// The number `low + word * step`.
#[derive(Clone, Copy)]
pub(super) struct Scaled {
    pub word: Word,
    pub low: f64,
    pub step: f64,
}

/// A bias, and a weight for each of some words. A weight of 0 stays, or the plan would show it.
#[derive(Clone, Default)]
pub(super) struct Form {
    pub bias: f64,
    pub weights: BTreeMap<Word, f64>,
}

impl Word {
    pub fn top(self) -> u32 {
        largest_code(self.bits)
    }

    pub fn bit(self, bit: u32) -> Self {
        Self { first_bit: self.first_bit + bit, bits: 1, ..self }
    }
}

impl Scaled {
    /// Nearly the same number, in only the highest `bits` of the word.
    pub fn coarse(self, bits: u32) -> Self {
        let dropped = self.word.bits - bits;
        let word = Word { first_bit: self.word.first_bit + dropped, bits, ..self.word };
        let step = self.step * f64::from(dropped).exp2();
        Self { word, low: self.low + (step - self.step) / 2.0, step }
    }

    pub fn at(self, code: f64) -> f64 {
        self.low + code * self.step
    }
}

impl From<Scaled> for Form {
    fn from(Scaled { word, low, step }: Scaled) -> Self {
        Self { bias: low, weights: BTreeMap::from([(word, step)]) }
    }
}

impl Form {
    pub fn constant(bias: f64) -> Self {
        Self { bias, weights: BTreeMap::new() }
    }

    /// Adds `weight` times `other`.
    pub fn plus(mut self, weight: f64, other: &Self) -> Self {
        self.bias += weight * other.bias;
        for (&word, own) in &other.weights {
            *self.weights.entry(word).or_insert(0.0) += weight * own;
        }
        self
    }

    /// How many `step`s it lies above `low`.
    pub fn in_steps(&self, low: f64, step: f64) -> Self {
        Self::constant(-low / step).plus(step.recip(), self)
    }

    /// The least and the most that it is, whatever bits the words carry.
    pub fn extremes(&self) -> [f64; 2] {
        self.weights.iter().fold([self.bias; 2], |[least, most], (word, weight)| {
            let reach = weight * f64::from(word.top());
            [least + reach.min(0.0), most + reach.max(0.0)]
        })
    }

    /// The farthest that any of `forms` can be from `origin`.
    pub fn reach(forms: &[Self], origin: f64) -> f64 {
        forms.iter().flat_map(Self::extremes).map(|end| (end - origin).abs()).fold(0.0, f64::max)
    }
}
