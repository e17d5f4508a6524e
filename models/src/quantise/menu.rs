//! Each tensor's choices of widths, with their errors and prices.
//!
//! Errors from different places add up, and so, nearly, do prices. For a given exchange rate between
//! the two each tensor therefore has a best choice of its own, and only the rate needs searching.

use tacita_plan::integer::MAX_BITS;

use super::span::Span;
use super::widths::Widths;

/// The widest index that an activation gets.
pub const WIDEST_CURVE_BITS: u32 = 14;
/// No bytes are spent to come closer than this to the least error that any widths have.
const NEAR_ENOUGH: f64 = 1.15;

#[derive(Clone, Copy)]
pub struct Choice {
    pub widths: Widths,
    pub error: f64,
    /// In bytes above the latest widths.
    pub price: f64,
}

/// The choices of each tensor, and the cost from which their prices count.
pub struct Menu {
    pub choices: Vec<Vec<Choice>>,
    pub cost: f64,
}

impl Menu {
    /// Each tensor's best choice when a unit of error is worth `rate` bytes.
    fn at_rate(&self, rate: f64) -> impl Iterator<Item = &Choice> {
        let loss = move |choice: &Choice| choice.price + rate * choice.error;
        let best = self
            .choices
            .iter()
            .map(move |own| own.iter().min_by(|a, b| loss(a).total_cmp(&loss(b))));
        best.map(|choice| choice.expect("each tensor has a choice"))
    }

    /// Each tensor's choice with the least error, among those of at most `bits` bits.
    pub fn finest(&self, bits: u32) -> impl Iterator<Item = &Choice> {
        let rank = move |it: &Choice| (it.widths.bits.max(bits), it.error);
        self.choices.iter().map(move |own| {
            let finest = own
                .iter()
                .min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
            finest.expect("each tensor has a choice")
        })
    }

    pub fn least_error(&self, bits: u32) -> f64 {
        self.finest(bits).map(|choice| choice.error).sum()
    }

    /// The cheapest widths with at most `target` error, or better ones that cost under `budget`; and
    /// their error.
    pub fn pick(&self, target: f64, budget: f64) -> (Vec<Widths>, f64) {
        let target = target.max(NEAR_ENOUGH * self.least_error(MAX_BITS));
        let error =
            |log_rate: f64| self.at_rate(libm::exp2(log_rate)).map(|it| it.error).sum::<f64>();
        let cost = |log_rate: f64| {
            self.cost + self.at_rate(libm::exp2(log_rate)).map(|it| it.price).sum::<f64>()
        };
        let faithful = bisect(|rate| error(rate) <= target)[1];
        let rate = faithful.max(bisect(|rate| cost(rate) > budget)[0]);
        (self.at_rate(libm::exp2(rate)).map(|choice| choice.widths).collect(), error(rate))
    }
}

/// The logarithms of the rates just before and after `holds` turns true.
fn bisect(holds: impl Fn(f64) -> bool) -> Span {
    (0..20).fold([-20.0, 60.0], |[low, high]: Span, _| {
        let middle = low.midpoint(high);
        if holds(middle) { [low, middle] } else { [middle, high] }
    })
}

/// What changing one tensor's widths costs, from a few exact prices.
pub struct Prices {
    latest: Widths,
    /// For each number of bits.
    bits: Vec<f64>,
    precision: f64,
    headroom: f64,
}

impl Prices {
    pub fn new(
        latest: Widths,
        choices: &[(Widths, f64)],
        is_index: bool,
        price: impl Fn(Widths) -> f64,
    ) -> Self {
        // Downwards, since an accumulator may be as wide as it can be.
        let slope = |width: fn(&mut Widths) -> &mut u32| {
            let mut moved = latest;
            let from = *width(&mut moved);
            if choices.iter().all(|&(mut choice, _)| *width(&mut choice) == from) {
                return 0.0;
            }
            *width(&mut moved) = if from > 2 { from - 1 } else { from + 1 };
            price(moved).abs().max(1.0)
        };
        let per_bit = slope(|it| &mut it.bits);
        let of_bits = |bits: u32| match bits {
            // A table doubles with each bit of its index.
            1..=WIDEST_CURVE_BITS if is_index => price(Widths { bits, ..latest }),
            _ => per_bit * (f64::from(bits) - f64::from(latest.bits)),
        };
        let bits = (0..=MAX_BITS).map(of_bits).collect();
        Self {
            latest,
            bits,
            precision: slope(|it| &mut it.precision),
            headroom: slope(|it| &mut it.headroom),
        }
    }

    pub fn of(&self, widths: Widths) -> f64 {
        let more = |new: u32, old: u32| f64::from(new) - f64::from(old);
        self.bits[widths.bits as usize]
            + self.precision * more(widths.precision, self.latest.precision)
            + self.headroom * more(widths.headroom, self.latest.headroom)
    }
}
