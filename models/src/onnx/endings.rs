//! Recognises the last steps of a graph: sigmoids, thresholds and exponentials.

use super::builder::{Builder, SignalId};
use super::tensor::Cell;
use crate::float::Transform;
use crate::float::formula::{Binary, Step, Unary};

/// Past this, a softplus equals its argument in single precision, and PyTorch skips it.
const STRAIGHT_SOFTPLUS: f64 = 16.0;

/// A number that depends on the row, where it is computed.
#[derive(Clone, Copy)]
pub struct Traced<'a> {
    builder: &'a Builder,
    signal: SignalId,
    place: u32,
}

/// A number that is `transform(scale * score + offset)`.
pub struct Growth {
    pub transform: Transform,
    pub score: Cell,
    pub scale: f64,
    pub offset: f64,
}

impl Builder {
    pub fn trace(&self, cell: &Cell) -> Option<Traced<'_>> {
        let &Cell::Live { signal, place } = cell else { return None };
        Some(Traced { builder: self, signal: 0, place }.at(signal as usize))
    }
}

impl Traced<'_> {
    pub fn cell(self) -> Cell {
        Cell::Live { signal: self.signal as u32, place: self.place }
    }

    fn step(&self) -> &Step {
        &self.builder.signals[self.signal].step
    }

    /// The same place of another signal, followed back through any rearranging.
    fn at(mut self, signal: SignalId) -> Self {
        self.signal = signal;
        while let Some(picks) = self.builder.picks.get(&self.signal) {
            let (signal, place) = picks[self.place as usize];
            (self.signal, self.place) = (signal as usize, place);
        }
        self
    }

    fn entry(self, list: &[f64]) -> f64 {
        list[self.place as usize % list.len()]
    }

    fn constant(self, signal: SignalId) -> Option<f64> {
        let Step::Constant(list) = &self.builder.signals[signal].step else { return None };
        Some(self.entry(list))
    }

    /// `x`, `a` and `b`, such that this is `a * x + b`.
    pub fn unscaled(mut self) -> (Self, f64, f64) {
        let (mut a, mut b) = (1.0, 0.0);
        // Long chains are left alone, so that they cannot make import slow.
        for _ in 0..4 {
            let Step::Affine { of, scale, offset } = self.step() else { break };
            (a, b) = (a * self.entry(scale), a * self.entry(offset) + b);
            self = self.at(*of);
        }
        (self, a, b)
    }

    fn argument_of(self, function: Unary) -> Option<Self> {
        match *self.step() {
            Step::Unary(own, of) if own == function => Some(self.at(of)),
            _ => None,
        }
    }

    /// `x`, if this is the sigmoid of `x`.
    pub fn logit(self) -> Option<Self> {
        self.argument_of(Unary::Sigmoid)
    }

    /// `x`, if this is its square.
    pub fn square_root(self) -> Option<Self> {
        match *self.step() {
            Step::Binary(Binary::Mul, x, y) if x == y => Some(self.at(x)),
            Step::Binary(Binary::Pow, x, power) if self.constant(power)? == 2.0 => Some(self.at(x)),
            _ => None,
        }
    }

    /// `p`, if this is `1 - p`.
    pub fn complemented(self) -> Option<Self> {
        let (p, scale, offset) = self.unscaled();
        (scale == -1.0 && offset == 1.0).then_some(p)
    }

    /// `x` and `c`, if this is 1 where `x` is above `c`, and otherwise 0.
    pub fn decision(self) -> Option<(Self, f64)> {
        use Binary::{Greater, GreaterOrEqual, Less, LessOrEqual};
        match *self.step() {
            Step::Binary(Greater | GreaterOrEqual, x, cut)
            | Step::Binary(Less | LessOrEqual, cut, x) => Some((self.at(x), self.constant(cut)?)),
            Step::Unary(Unary::Round, p) => self.at(p).logit().map(|_| (self.at(p), 0.5)),
            Step::Clip { of, low: 0.0, high: 1.0.. } => {
                let lead = self.at(of).argument_of(Unary::Sign)?;
                let Step::Affine { of, scale, offset } = lead.step() else {
                    return Some((lead, 0.0));
                };
                // What is added to a lone raw score is its bias, and must stay secret.
                let is_cut = self.builder.signals[*of].width > 1 || lead.at(*of).logit().is_some();
                Some(match (&scale[..], &offset[..]) {
                    ([1.0], &[offset]) if is_cut => (lead.at(*of), -offset),
                    _ => (lead, 0.0),
                })
            }
            _ => None,
        }
    }

    /// Whether this is a whole number, which a cast leaves alone.
    pub fn is_whole(self) -> bool {
        match *self.step() {
            Step::Unary(function, _) => matches!(function, Unary::Sign | Unary::Round),
            Step::Binary(function, ..) => function.is_predicate(),
            _ => false,
        }
    }

    /// The number that this one equals but for rounding, if it has just been to a code and back.
    pub fn unquantised(mut self) -> Option<Self> {
        const NEGLIGIBLE: f64 = 1e-9;
        let (mut a, mut b) = (1.0, 0.0);
        // Two steps each way, and the rounding.
        for _ in 0..5 {
            match self.step() {
                Step::Affine { of, scale, offset } => {
                    (a, b) = (a * self.entry(scale), a * self.entry(offset) + b);
                    self = self.at(*of);
                }
                &Step::Unary(Unary::Round, of) if self.builder.rounds => self = self.at(of),
                _ => return None,
            }
            if (a - 1.0).abs() < NEGLIGIBLE && b.abs() < NEGLIGIBLE {
                return Some(self);
            }
        }
        None
    }

    /// The least and the most that this can be, as far as its last steps show.
    pub fn span(self) -> [f64; 2] {
        let (inner, scale, offset) = self.unscaled();
        let ends = match *inner.step() {
            Step::Clip { low, high, .. } => [low, high],
            Step::Unary(Unary::Sigmoid, _) => [0.0, 1.0],
            Step::Unary(Unary::Tanh, _) => [-1.0, 1.0],
            _ => [f64::MIN, f64::MAX],
        };
        let [a, b] = ends.map(|end| end.clamp(f64::MIN, f64::MAX) * scale + offset);
        [a.min(b), a.max(b)]
    }

    pub fn growth(self) -> Option<Growth> {
        let (curve, factor, shift) = self.unscaled();
        let (score, scale) = match *curve.step() {
            Step::Unary(Unary::Exp, x) => (curve.at(x), 1.0),
            Step::Binary(Binary::Pow, base, x) => (curve.at(x), libm::log(curve.constant(base)?)),
            _ => {
                let score = self.softplus_argument()?.cell();
                return Some(Growth {
                    transform: Transform::Softplus,
                    score,
                    scale: 1.0,
                    offset: 0.0,
                });
            }
        };
        let transform = match (factor, shift) {
            (_, 0.0) => Transform::Exp,
            (1.0, -1.0) => Transform::ExpMinusOne,
            _ => return None,
        };
        let growth = Growth { transform, score: score.cell(), scale, offset: libm::log(factor) };
        (growth.scale + growth.offset).is_finite().then_some(growth)
    }

    fn softplus_argument(self) -> Option<Self> {
        let plain = |number: Self| Some(number.unscaled()).filter(|it| (it.1, it.2) == (1.0, 0.0));
        let curve = plain(self)?.0;
        let Step::Choose { condition, then, otherwise } = *curve.step() else {
            return curve.argument_of(Unary::Softplus);
        };
        let x = plain(curve.at(otherwise))?.0.argument_of(Unary::Softplus)?;
        let (tested, cut) = curve.at(condition).decision()?;
        let [a, b, c] =
            [x, tested, curve.at(then)].map(Self::unscaled).map(|it| (it.0.cell(), it.1, it.2));
        (a == b && a == c && cut >= STRAIGHT_SOFTPLUS).then_some(x)
    }
}
