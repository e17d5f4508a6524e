//! Real arithmetic as jobs: each operation keeps as many bits as its worst case leaves room for.

use tacita_plan::integer::{Finish, Piece, index_bits, largest_code};

use super::form::{Form, Scaled, Word};
use super::function::{chords, spans};
use super::graph::Outcome;
use super::jobs::{
    CURVE_BITS, FACTOR_BITS, Job, Jobs, PRODUCT_BITS, PRODUCT_SHIFT, SUM_BITS, WHOLE,
};
use super::step::TIE;

/// The units that a sum may span, or lie from 0. The rest of an accumulator is left for rounding.
pub(super) const ROOM: f64 = ((1_u32 << SUM_BITS) - (1 << 24)) as f64;
/// A logit has so many bits after the point, and counts as infinite past two to this many.
const LOGIT_BITS: [i32; 2] = [16, 4];
/// The bits that a sum has beyond those that are kept of it, if it has room for them.
const SPARE_BITS: i32 = 4;
/// How far a curve may be from its function, if that spans 1 or more.
const CURVE_ERROR: f64 = 2e-5;
/// A curve that would need more pieces is made coarser.
const MOST_PIECES: usize = 1 << 11;
/// How far a logarithm or a power may be from its function, in standard deviations.
const POWER_ERROR: f64 = 1e-5;
/// A logarithm takes about half as many for that, over its whole range.
const MOST_POWER_PIECES: usize = 1 << 12;

/// How closely a curve can follow its function.
#[derive(Clone, Copy)]
pub(super) enum Grain {
    Smooth,
    /// It reads a number in single precision, whose rounding no piece should follow.
    Single,
    /// Likewise, and it is straight in that number, so that few pieces follow all else.
    StraightSingle,
    /// A logarithm or a power of a column, with this standard deviation over typical rows. Its
    /// weight follows from that, and not from its span, which can be far wider.
    Power(f64),
}

/// How sums are cut down to codes.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    /// The distance between codes, a power of two.
    pub step: f64,
    /// The low bits of a sum that are dropped.
    pub shift: u32,
}

impl Cut {
    /// For sums that go as far as `reach`, with codes of `fraction` bits after the point if they fit.
    pub fn new(reach: f64, fraction: i32) -> Self {
        let finest =
            ((ROOM / 2.0 / reach).log2().floor() as i32).clamp(-200, fraction + SPARE_BITS);
        let kept = finest.min(fraction);
        Self { step: f64::from(-kept).exp2(), shift: (finest - kept) as u32 }
    }

    /// For logits, with the width of a code that goes from 0 to where they count as infinite.
    pub fn of_logits(logits: &[Form]) -> (Self, u32) {
        let end = f64::from(LOGIT_BITS[1]).exp2();
        let cut = Self::new(Form::reach(logits, 0.0) + 2.0 * end, LOGIT_BITS[0]);
        (cut, index_bits((end / cut.step) as usize).max(1))
    }

    /// What one unit of a sum stands for.
    pub fn unit(self) -> f64 {
        self.step / f64::from(self.shift).exp2()
    }
}

/// `scores` in units that fill an accumulator, with ties left to the first, and that unit.
pub(super) fn contest(scores: &[Form]) -> (Vec<Form>, f64) {
    let unit = (Form::reach(scores, 0.0) + TIE * scores.len() as f64) / (ROOM / 2.0);
    let entrant = |(place, score): (u32, &Form)| score.in_steps(TIE * f64::from(place), unit);
    ((0..).zip(scores).map(entrant).collect(), unit)
}

impl Jobs {
    /// `form` as one word of at least [`FACTOR_BITS`].
    pub fn word(&mut self, form: &Form) -> Scaled {
        match form.weights.first_key_value() {
            Some((&word, &step)) if form.weights.len() == 1 && word.bits >= FACTOR_BITS => {
                Scaled { word, low: form.bias, step }
            }
            _ => {
                let [least, most] = form.extremes();
                let step = (most - least).max(f64::MIN_POSITIVE.sqrt()) / ROOM;
                self.clamped(
                    form,
                    least - (f64::from(largest_code(SUM_BITS)) - ROOM) / 2.0 * step,
                    step,
                )
            }
        }
    }

    /// The larger of `form` and `floor`.
    pub fn at_least(&mut self, form: &Form, floor: f64) -> Scaled {
        let [least, most] = form.extremes();
        let span = (most.max(floor) - least.min(floor)).max(f64::MIN_POSITIVE.sqrt());
        self.clamped(form, floor, span / ROOM)
    }

    fn clamped(&mut self, form: &Form, low: f64, step: f64) -> Scaled {
        let word = self.add(Job::Sums(vec![form.in_steps(low, step)], WHOLE), SUM_BITS);
        Scaled { word, low, step }
    }

    /// A function of `word` that changes only at these `edges`.
    pub fn steps(&mut self, word: Word, edges: &[u32], function: impl Fn(u32) -> f64) -> Form {
        let mut form = Form::constant(function(0));
        for &edge in edges {
            form.weights.insert(self.reaches(word, edge), function(edge) - function(edge - 1));
        }
        form
    }

    /// A function of `word` that jumps or bends only at these `edges`, and turns at no other code.
    pub fn curve(
        &mut self,
        word: Word,
        (edges, grain): (&[u32], Grain),
        function: impl Fn(u32) -> f64,
    ) -> Outcome<Scaled> {
        let smooth: Vec<_> = spans(edges, word.top()).collect();
        let extremes = |spans: &[[u32; 2]]| {
            let ends = spans.iter().flatten().map(|&code| function(code));
            ensure!(
                ends.clone().all(f64::is_finite),
                "it can compute an infinite or undefined value"
            );
            Ok([ends.clone().fold(f64::MAX, f64::min), ends.fold(f64::MIN, f64::max)])
        };
        // Two codes at each end are left for rounding.
        let step_for = |span: f64| {
            span.max(f64::MIN_POSITIVE.sqrt()) / f64::from(largest_code(CURVE_BITS) - 4)
        };
        let [least, most] = extremes(&smooth)?;
        let usual = (CURVE_ERROR * (most - least).min(1.0)).max(step_for(most - least));
        let rounding = 2.0 * f64::from(f32::EPSILON) * most.max(-least);
        let (mut tolerance, most_pieces) = match grain {
            Grain::Smooth => (usual, MOST_PIECES),
            Grain::Single => (usual.max(rounding), MOST_PIECES),
            Grain::StraightSingle => (rounding, MOST_PIECES),
            Grain::Power(spread) => {
                ((POWER_ERROR * spread).max(step_for(most - least)), MOST_POWER_PIECES)
            }
        };
        let chords = loop {
            ensure!(tolerance.is_finite(), "it can compute an infinite or undefined value");
            if let Some(chords) =
                chords(&function, &smooth, tolerance, most_pieces.max(2 * smooth.len()))
            {
                break chords;
            }
            tolerance = (4.0 * tolerance).max(CURVE_ERROR * CURVE_ERROR);
        };
        let [least, most] = extremes(&chords)?;
        let step = step_for(most - least);
        let piece = |codes: [u32; 2]| Piece {
            codes,
            results: codes.map(|it| (function(it) - least) / step + 2.0),
        };
        let word = self.add(Job::Curve(word, chords.into_iter().map(piece).collect()), CURVE_BITS);
        Ok(Scaled { word, low: least - 2.0 * step, step })
    }

    /// The product of two numbers, each given as a form and as a word.
    pub fn product(&mut self, [(x, x_word), (y, y_word)]: [(&Form, Scaled); 2]) -> Form {
        let [a, b] = [x_word, y_word].map(|it| it.coarse(FACTOR_BITS));
        let [a_middle, b_middle] = [a, b].map(|it| it.at(f64::from(it.word.top()) / 2.0));
        let word = self.add(Job::Product([a.word, b.word]), PRODUCT_BITS);
        // A factor counts in half steps.
        let step = a.step * b.step / 4.0 * f64::from(PRODUCT_SHIFT).exp2();
        let low = (0.5 - f64::from(PRODUCT_BITS - 1).exp2()) * step - a_middle * b_middle;
        Form::from(Scaled { word, low, step }).plus(b_middle, x).plus(a_middle, y)
    }

    /// The place of the first largest of `scores`.
    pub fn largest(&mut self, scores: &[Form]) -> Word {
        self.add(
            Job::Sums(contest(scores).0, Finish::ArgMax { sets: 1 }),
            index_bits(scores.len()).max(1),
        )
    }

    /// Each logit is first taken from the largest, so the divisor is never under 1.
    pub fn softmax(&mut self, logits: &[Form]) -> Outcome<Vec<Form>> {
        let (cut @ Cut { step, shift }, bits) = Cut::of_logits(logits);
        let sums = logits.iter().map(|logit| logit.in_steps(0.0, cut.unit())).collect();
        let first = self.add(Job::Sums(sums, Finish::Gaps { sets: 1, shift, bits }), bits);
        let odds = |value| {
            self.curve(Word { value, ..first }, (&[], Grain::Smooth), |gap| {
                (-f64::from(gap) * step).exp()
            })
        };
        let odds = (0..logits.len()).map(odds).collect::<Outcome<Vec<_>>>()?;
        let total =
            self.word(&odds.iter().fold(Form::default(), |all, &it| all.plus(1.0, &it.into())));
        let one = ((1.0 - total.low) / total.step) as u32;
        let share = self.curve(total.word, (&[one], Grain::Smooth), |code| {
            total.at(code.into()).max(1.0).recip()
        })?;
        Ok(odds
            .into_iter()
            .map(|it| self.product([(&it.into(), it), (&share.into(), share)]))
            .collect())
    }
}
