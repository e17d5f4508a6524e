//! The last sums of a pipeline, and what a client makes of them.

use tacita_plan::card::{Readout, Scale, Transform};
use tacita_plan::integer::{Finish, index_bits};

use super::arithmetic::{Cut, ROOM, contest};
use super::ending::Ending;
use super::form::Form;
use super::graph::Graph;
use super::jobs::SUM_BITS;
use super::step::{Id, Step, TIE};
use crate::float::formula::{Binary, Unary};
use crate::quantise::Reveal;

/// The bits after the point of a revealed probability. With more, ties would not round alike.
const SHARE_BITS: i32 = 17;
/// The width of a revealed value.
const VALUE_BITS: u32 = 28;

/// What is revealed of some numbers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Whether the one number is above this.
    Above(f64),
    /// Which is the largest.
    Largest,
    /// The one logit, of which the label changes at this.
    Logit(f64),
    Softmax,
    /// Probabilities; of two, the second alone.
    Shares,
    /// Raw scores; of two, the lead of the second.
    Scores,
    Values(Transform),
}

/// The numbers that a pipeline ends in, each a weighted sum of a few of the graph's.
pub(super) struct Reading {
    pub numbers: Vec<Vec<(Id, f64)>>,
    pub kind: Kind,
}

/// How the last stage reveals a reading.
pub(super) struct Last {
    /// In units of the accumulator.
    pub sums: Vec<Form>,
    /// What the unit of each stands for.
    pub units: Vec<f64>,
    pub finish: Finish,
    pub readout: Readout,
}

impl Reading {
    pub fn new(graph: &Graph, ending: &Ending, reveal: Reveal, threshold: Option<f64>) -> Self {
        let each = |ids: &[Id], kind| Self {
            numbers: ids.iter().map(|&id| vec![(id, 1.0)]).collect(),
            kind,
        };
        let (rivals, chances) = match ending {
            Ending::Classes { rivals, chances, .. } => (rivals, chances.as_deref()),
            Ending::Values(values) => {
                let logarithm = |id: Id| match *graph.step(id) {
                    Step::Unary(Unary::Exp, logarithm) => Some(logarithm),
                    _ => None,
                };
                let of_one_more = |id: Id| match *graph.step(id) {
                    Step::Binary(Binary::Sub, x, y) if graph.known(y) == Some(1.0) => logarithm(x),
                    _ => None,
                };
                let under = |transform, inner: &dyn Fn(Id) -> Option<Id>| {
                    let ids = values.iter().map(|&id| inner(id)).collect::<Option<Vec<_>>>()?;
                    Some(each(&ids, Kind::Values(transform)))
                };
                return under(Transform::Exp, &logarithm)
                    .or_else(|| under(Transform::ExpMinusOne, &of_one_more))
                    .unwrap_or_else(|| each(values, Kind::Values(Transform::Identity)));
            }
        };
        let [first, second] = rivals[..] else {
            return match (reveal, chances.map(|it| (it, graph.logits(it)))) {
                (Reveal::Label, _) => each(rivals, Kind::Largest),
                (_, Some((_, Some(logits)))) => each(&logits, Kind::Softmax),
                (_, Some((chances, None))) => each(chances, Kind::Shares),
                (_, None) => each(rivals, Kind::Scores),
            };
        };
        let lead = |kind| Self { numbers: vec![vec![(first, -1.0), (second, 1.0)]], kind };
        let share = threshold.unwrap_or(0.5);
        let cut = (share / (1.0 - share)).ln();
        match (reveal, chances.map(|it| (it[1], graph.logit(it[1])))) {
            (Reveal::Label, _) if threshold.is_none() => lead(Kind::Above(0.0)),
            (Reveal::Label, None) => lead(Kind::Above(cut)),
            (Reveal::Label, Some((_, Some(logit)))) => each(&[logit], Kind::Above(cut)),
            (Reveal::Label, Some((chance, None))) => each(&[chance], Kind::Above(share)),
            (_, None) => lead(Kind::Scores),
            (_, Some((_, Some(logit)))) => each(&[logit], Kind::Logit(cut)),
            (_, Some((chance, None))) => each(&[chance], Kind::Shares),
        }
    }

    pub fn ids(&self) -> Vec<Id> {
        self.numbers.iter().flatten().map(|term| term.0).collect()
    }

    /// `forms` are those of its numbers.
    pub fn last(&self, forms: &[Form]) -> Last {
        let from = |low: f64, unit: f64, finish, readout| Last {
            sums: forms.iter().map(|form| form.in_steps(low, unit)).collect(),
            units: vec![unit; forms.len()],
            finish,
            readout,
        };
        match self.kind {
            Kind::Above(cut) => {
                let unit = Form::reach(forms, cut + TIE).max(TIE) / (ROOM / 2.0);
                from(cut + TIE, unit, Finish::Step, Readout::Label)
            }
            Kind::Largest => {
                let (sums, unit) = contest(forms);
                Last { sums, ..from(0.0, unit, Finish::ArgMax { sets: 1 }, Readout::Label) }
            }
            Kind::Logit(middle) => {
                // The label changes between two codes.
                let (cut @ Cut { step, shift }, half) = Cut::of_logits(forms);
                let (low, bits) = (middle - step * f64::from(half).exp2(), half + 1);
                let readout = Readout::Logit(Scale { low: low + step / 2.0, step, bits });
                from(low + TIE, cut.unit(), Finish::Clamp { shift, bits }, readout)
            }
            Kind::Softmax => {
                let (cut @ Cut { step, shift }, bits) = Cut::of_logits(forms);
                let readout = Readout::Softmax(Scale { low: 0.0, step, bits });
                from(0.0, cut.unit(), Finish::Gaps { sets: 1, shift, bits }, readout)
            }
            Kind::Shares => {
                let cut @ Cut { step, shift } = Cut::new(Form::reach(forms, 0.0) + 1.0, SHARE_BITS);
                // Whatever passes 1 saturates, and the top code is read as 1.
                let bits = index_bits(step.recip() as usize);
                let readout = Readout::Shares(Scale { low: 0.0, step, bits });
                from(-step / 2.0, cut.unit(), Finish::Clamp { shift, bits }, readout)
            }
            Kind::Scores => {
                let scale = public_scale(forms);
                let readout =
                    if forms.len() == 1 { Readout::Margin(scale) } else { Readout::Scores(scale) };
                values(forms, &vec![scale; forms.len()], readout)
            }
            Kind::Values(transform) => {
                let shape = Vec::from_iter((forms.len() > 1).then_some(forms.len()));
                let scales: Vec<_> = forms.chunks(1).map(public_scale).collect();
                values(forms, &scales.clone(), Readout::Values { shape, scales, transform })
            }
        }
    }
}

/// The card shows it, so it reaches a power of four either way.
fn public_scale(forms: &[Form]) -> Scale {
    let reach = Form::reach(forms, 0.0).clamp(1e-30, 1e40) * 1.02;
    let reach = (2.0 * (reach.log2() / 2.0).ceil()).exp2();
    Scale { low: -reach, step: 2.0 * reach / f64::from(VALUE_BITS).exp2(), bits: VALUE_BITS }
}

fn values(forms: &[Form], scales: &[Scale], readout: Readout) -> Last {
    let shift = SUM_BITS - VALUE_BITS;
    let units: Vec<_> = scales.iter().map(|scale| scale.step / f64::from(shift).exp2()).collect();
    let sum = |((form, scale), &unit): ((&Form, &Scale), &f64)| {
        form.in_steps(scale.low - scale.step / 2.0, unit)
    };
    let sums = forms.iter().zip(scales).zip(&units).map(sum).collect();
    Last { sums, units, finish: Finish::Clamp { shift, bits: VALUE_BITS }, readout }
}
