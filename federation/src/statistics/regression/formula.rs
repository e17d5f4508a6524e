//! A fitted formula, and the integer model that follows it.
//!
//! One sum of 32 bits cannot hold both fine inputs and fine weights. So a weight is written in
//! several digits: a stage for each adds up its products, and carries the total to the next.

use serde::{Deserialize, Serialize};
use tacita_plan::card::{Encoding, Head, Range, Readout, Scale, Transform, Version};
use tacita_plan::geometry::Geometry;
use tacita_plan::integer::{
    Finish, Guard, Linear, MAX_BITS, Parameters, Plan, Shape, Stage, Term, View, index_bits,
    largest_code,
};
use tacita_plan::{CardFields, Model};

use crate::job::{Kind, Reveal};
use crate::statistics::matrix::dot;
use crate::{Error, Job, Result};

/// What a sum may fill of its accumulator, before rounding and carries.
const ROOM_BITS: u32 = 30;
const MOST_DIGITS: u32 = 4;
const MOST_INPUT_BITS: u32 = 24;
const OUTPUT_BITS: u32 = 24;
/// The tolerated error of a logarithm, and so that of a risk or a rate as a share of itself.
const LOG_TOLERANCE: f64 = 5e-4;
/// The same where only a label is revealed.
const LABEL_TOLERANCE: f64 = 5e-3;
/// That of a linear model, in deviations of its target.
const VALUE_TOLERANCE: f64 = 1e-4;
/// Log odds and log rates are revealed up to this size.
const LOG_REACH: f64 = 64.0;

/// `intercept + weights · row`: the log odds, the value, the log rate or the log hazard ratio.
#[derive(Serialize, Deserialize)]
pub struct Formula {
    pub intercept: f64,
    /// For each of a row's values.
    pub weights: Vec<f64>,
    /// What stands in for each when it is missing; empty if nothing does.
    pub fill_ins: Vec<f32>,
}

/// How finely a model computes.
#[derive(Clone, Copy)]
struct Precision {
    input_bits: u32,
    digits: u32,
    /// The width of each digit but the highest.
    digit_bits: u32,
}

fn power_of_two_from(least: f64) -> f64 {
    libm::ldexp(1.0, libm::frexp(least * (1.0 - f64::EPSILON)).1)
}

impl Formula {
    /// NaN if the row has a gap that nothing fills.
    pub fn at(&self, row: &[f32]) -> f64 {
        let filled = |(place, value): (usize, &f32)| {
            f64::from(*self.fill_ins.get(place).filter(|_| value.is_nan()).unwrap_or(value))
        };
        self.intercept + dot(&row.iter().enumerate().map(filled).collect::<Vec<_>>(), &self.weights)
    }

    /// A model that takes each value within its range. `deviation` is that of the job's target.
    pub fn model(&self, job: &Job, ranges: Vec<Range>, deviation: f64) -> Result<Model> {
        // What each value's whole range adds, and the formula's value in the middle of them all.
        let swing =
            |(weight, it): (&f64, &Range)| weight * (f64::from(it.high) - f64::from(it.low));
        let swings: Vec<f64> = self.weights.iter().zip(&ranges).map(swing).collect();
        let lowest = self.at(&ranges.iter().map(|range| range.low).collect::<Vec<_>>());
        let middle = lowest + swings.iter().sum::<f64>() / 2.0;
        let reach = swings.iter().map(|swing| swing.abs()).sum::<f64>() / 2.0;
        ensure!(middle.abs() + reach < 1e30, Error::Training("the fit has overflowed".into()));

        let (kind, threshold) = (job.model.kind, job.model.threshold);
        let is_label = kind == Kind::Logistic && job.model.reveal == Reveal::Label;
        let whole = Range::around(middle - reach, middle + reach, 0.01);
        let [low, high] = match kind {
            _ if is_label => [threshold.map_or(0.0, |it| libm::log(it / (1.0 - it))); 2],
            Kind::Logistic | Kind::Poisson => [-LOG_REACH, LOG_REACH],
            _ => [whole.low, whole.high].map(f64::from),
        };
        let tolerance = match kind {
            _ if is_label => LABEL_TOLERANCE,
            Kind::Linear => VALUE_TOLERANCE * deviation,
            _ => LOG_TOLERANCE,
        };
        // Powers of two, so that the card says little about the weights.
        let span = power_of_two_from(((middle - low).abs() + reach).max(high - low));
        let unit = span / f64::from(1u32 << ROOM_BITS);
        let step = (power_of_two_from(high - low) / f64::from(1u32 << OUTPUT_BITS)).max(unit);
        let shift = ((step / unit) as u64).ilog2();
        let (scale, finish) =
            (Scale { low, step, bits: OUTPUT_BITS }, Finish::Clamp { shift, bits: OUTPUT_BITS });
        let (readout, finish, origin) = match kind {
            _ if is_label => (Readout::Label, Finish::Step, low),
            Kind::Logistic => (Readout::Logit(scale), finish, low - step / 2.0),
            Kind::Poisson => {
                let (shape, scales, transform) = (Vec::new(), vec![scale], Transform::Exp);
                (Readout::Values { shape, scales, transform }, finish, low - step / 2.0)
            }
            _ => (Readout::Value(scale), finish, low - step / 2.0),
        };

        let swings: Vec<f64> = swings.iter().map(|swing| swing / unit).collect();
        let precision = Precision::within(tolerance / unit, &swings);
        let (plan, parameters) = precision.plan(&swings, (lowest - origin) / unit, finish);
        let name = if kind == Kind::Logistic { "class" } else { "value" }.into();
        let card = CardFields {
            version: Version::default(),
            schema: job.schema(),
            label: Some(job.outcome_names().cloned().collect::<Vec<_>>().join(",")),
            fill_ins: self.fill_ins.iter().copied().map(Some).collect(),
            encoding: Encoding::Uniform(ranges),
            plan,
            heads: vec![Head { name, classes: job.data.classes.clone(), readout, threshold }],
        };
        Model::new(card, parameters)
            .map_err(|why| Error::Training(format!("the fit makes no model: {why}")))
    }
}

impl Precision {
    /// The cheapest whose error is within `tolerance`, or else the finest.
    fn within(tolerance: f64, swings: &[f64]) -> Self {
        let spare = ROOM_BITS - index_bits(swings.len());
        let of_digits = |digits| {
            let widths = 8..=MOST_INPUT_BITS.min(spare - 2);
            widths.map(move |input_bits| Self {
                input_bits,
                digits,
                digit_bits: spare - input_bits,
            })
        };
        // Rounding errors are independent, so they add as squares. This is at the ranges' ends.
        let error = |it: &Self| {
            let top = f64::from(largest_code(it.input_bits));
            let of_weights = it.lowest_digit() * top / 2.0 * (swings.len() as f64).sqrt();
            ((dot(swings, swings).sqrt() / top + of_weights) / 2.0).max(tolerance)
        };
        let all = (1..=MOST_DIGITS).flat_map(of_digits);
        all.min_by(|a, b| error(a).total_cmp(&error(b))).expect("the terms are few")
    }

    /// What a 1 in the lowest digit weighs.
    fn lowest_digit(self) -> f64 {
        libm::ldexp(1.0, -((self.digits - 1) * self.digit_bits).cast_signed())
    }

    /// The plan whose last sum is `lowest` at the codes 0, and gains each swing over a code's range.
    fn plan(self, swings: &[f64], lowest: f64, finish: Finish) -> (Plan, Vec<Parameters>) {
        let Self { input_bits, digits, digit_bits } = self;
        let (top, values) = (i64::from(largest_code(input_bits)), swings.len());
        let mut rests: Vec<f64> = swings.iter().map(|swing| swing / top as f64).collect();
        // Errors in the weights vanish at the middle code.
        let (middle, mut carry) = (top / 2, 0);
        let at_middle = (lowest + rests.iter().sum::<f64>() * middle as f64).round() as i64;
        let take_digit = |rest: &mut f64| {
            let digit = rest.round();
            *rest = (*rest - digit) * f64::from(1u32 << digit_bits);
            digit as i32
        };
        let by_digit: Vec<Vec<i32>> =
            (0..digits).map(|_| rests.iter_mut().map(take_digit).collect()).collect();

        let term = |source, inputs, weight_bits| {
            let (view, geometry) = (View::Whole, Geometry::dense(inputs, 1));
            Term { source, view, geometry, weight_bits }
        };
        let (mut stages, mut all) = (Vec::new(), Vec::new());
        for (digit, weights) in by_digit.into_iter().enumerate().rev() {
            let wide = weights.iter().copied().map(i64::from);
            let sum = wide.clone().sum::<i64>() * middle + carry;
            let (bias, weight_bits, finish) = match digit {
                0 => (at_middle - sum, ROOM_BITS + 4 - input_bits, finish),
                _ => {
                    let whole = Finish::Clamp { shift: digit_bits, bits: ROOM_BITS - digit_bits };
                    (-wide.map(|weight| weight.min(0)).sum::<i64>() * top, digit_bits + 1, whole)
                }
            };
            carry = (sum + bias) >> digit_bits;
            let (mut terms, mut parameters) =
                (vec![term(0, values, weight_bits)], Parameters::default());
            (parameters.weights, parameters.bias) = (vec![weights], vec![bias as i32]);
            if !stages.is_empty() {
                terms.push(term(stages.len(), 1, 2));
                parameters.weights.push(vec![1]);
            }
            let linear = Linear { terms, accumulator_bits: MAX_BITS, finish, guard: Guard::NONE };
            stages.push(Stage::Linear(linear));
            all.push(parameters);
        }
        (Plan { input: Shape::flat(values, input_bits), revealed: vec![stages.len()], stages }, all)
    }
}
