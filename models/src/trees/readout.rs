//! From the sums of leaves to an answer.
//!
//! Sums are far finer than what is revealed, since their low bits would tell which leaves a row has
//! reached. Scores are rounded so that they still give the label of the sums.

use tacita_data::names;
use tacita_plan::card::{Head, Readout, Scale, Transform};
use tacita_plan::integer::{Finish, Invalid, TensorId, index_bits};

use super::draft::{Draft, ROOM, SUM_BITS, Sums};
use crate::float::forest::Forest;
use crate::quantise::{Error, Reveal, Settings};

/// A revealed logit has so many bits after the point, and so many before it.
const LOGIT_BITS: [u32; 2] = [9, 4];
/// The bits after the point of a sum of logits: the first of these that leaves room for it.
const LOGIT_SUM_BITS: [u32; 3] = [20, 16, 12];
/// The distance between revealed shares.
const SHARE_STEP: f64 = 0.0005;
/// A file's leaves may be in single precision, so shares as close as this are equal.
const SHARE_NOISE: f64 = 1e-7;
/// The width of a revealed value. Its public range is up to 32 times as wide as the sums are.
const VALUE_BITS: u32 = 25;

/// What a forest's scores mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// They are the values of a regression.
    Identity,
    /// They are the logarithms of such values.
    Exp,
    /// Each is the log odds of its class against the rest. A lone score is that of the second of two.
    Logistic,
    /// Each is a class's logit.
    Softmax,
    /// Each is a class's probability. A lone score is that of the second of two.
    Shares,
    /// The largest wins. A lone score is the lead of the second of two classes.
    Margins,
}

/// Adds `forest` to the draft, and gives its head with the tensor that this reads.
pub fn head(
    draft: &mut Draft,
    forest: &Forest,
    link: Link,
    settings: &Settings,
) -> Result<(TensorId, Head), Error> {
    let (scores, threshold) = (forest.base.len(), settings.threshold);
    let classes = classes(link, scores, settings)?;
    let shows_both =
        matches!(link, Link::Margins | Link::Logistic) && settings.reveal == Reveal::Scores;
    // Two independent odds have no one probability that a threshold could cut.
    ensure!(threshold.is_none() || link != Link::Logistic || scores == 1, Error::Threshold);
    let lead = (classes.len() == 2 && scores == 2 && !shows_both).then(|| {
        forest.mixed(&[vec![(0, if link == Link::Shares { 0.0 } else { -1.0 }), (1, 1.0)]])
    });
    let forest = lead.as_ref().unwrap_or(forest);
    // Where the second of two classes starts to win.
    let cut = match threshold.unwrap_or(0.5) {
        share if link == Link::Shares => share,
        share => libm::log(share / (1.0 - share)),
    };
    let (tensor, readout) = match (link, settings.reveal) {
        (Link::Identity | Link::Exp, _) | (Link::Margins, Reveal::Scores) => {
            values(draft, forest, link)?
        }
        (_, Reveal::Label) => (label(draft, forest, link, cut)?, Readout::Label),
        (Link::Shares, _) => shares(draft, forest, cut)?,
        (Link::Logistic | Link::Softmax, _) => logits(draft, forest, link, cut)?,
    };
    Ok((tensor, Head { name: "output".into(), classes, readout, threshold }))
}

fn classes(link: Link, scores: usize, settings: &Settings) -> Result<Vec<String>, Error> {
    let count = match link {
        Link::Identity | Link::Exp => 0,
        _ => scores.max(2),
    };
    class_names(&settings.classes, count, settings.threshold)
}

/// The names of so many classes, which must suit any `threshold`. They are numbers unless given.
pub fn class_names(
    names: &[String],
    count: usize,
    threshold: Option<f64>,
) -> Result<Vec<String>, Error> {
    let (given, scores) = (names.len(), count.max(1));
    ensure!([0, count].contains(&given), Error::Classes { names: given, scores });
    if let Some(class) = names::repeated(names.iter().map(String::as_str)) {
        return Err(Error::RepeatedClass(class.into()));
    }
    let is_threshold = |it: f64| count == 2 && it > 0.0 && it < 1.0;
    ensure!(threshold.is_none_or(is_threshold), Error::Threshold);
    Ok((0..count).map(|at| names.get(at).cloned().unwrap_or_else(|| at.to_string())).collect())
}

/// The least and the most that any score can be.
fn span(forest: &Forest) -> [f64; 2] {
    let ranges = forest.ranges().into_iter();
    ranges.fold([f64::MAX, f64::MIN], |all, own| [all[0].min(own[0]), all[1].max(own[1])])
}

/// The most units to 1 at which the sums fit, and their distances from `origin` too.
fn finest_scale(forest: &Forest, origin: f64) -> f64 {
    let reach = |[low, high]: [f64; 2]| (high - low).max((low - origin).abs());
    ROOM / forest.ranges().into_iter().map(reach).fold(1e-30, f64::max)
}

fn too_wide() -> Invalid {
    Invalid("the leaves are too far apart for sums of 32 bits".into())
}

/// The sums of the scores less `origin`.
fn sums_from(draft: &mut Draft, forest: &Forest, origin: f64, scale: f64) -> Result<Sums, Invalid> {
    let mut sums = draft.sums(forest, scale)?;
    sums.offsets.iter_mut().for_each(|offset| *offset -= origin * scale);
    Ok(sums)
}

/// The units by which the second of two classes must lead. A tie goes to the first, as in the
/// libraries, however its votes were rounded.
fn least_lead(forest: &Forest, link: Link, scale: f64) -> f64 {
    if link == Link::Shares {
        1.0 + forest.trees.len() as f64 / 2.0 + SHARE_NOISE * scale
    } else {
        1.0
    }
}

fn label(draft: &mut Draft, forest: &Forest, link: Link, cut: f64) -> Result<TensorId, Invalid> {
    let is_lead = forest.base.len() == 1;
    let origin = if is_lead { cut } else { span(forest)[0] };
    let scale = finest_scale(forest, origin);
    ensure!(link == Link::Margins || scale >= f64::from(1 << LOGIT_SUM_BITS[2]), too_wide());
    // Leaves that all but agree need no finer units than these.
    let scale = if link == Link::Shares { scale.min(ROOM) } else { scale };
    let Sums { tensor, offsets } = sums_from(draft, forest, origin, scale)?;
    if is_lead {
        return draft.combine(
            &[(1, tensor)],
            [offsets[0] - least_lead(forest, link, scale)],
            Finish::Step,
        );
    }
    draft.combine(&[(1, tensor)], offsets, Finish::ArgMax { sets: 1 })
}

fn logits(
    draft: &mut Draft,
    forest: &Forest,
    link: Link,
    cut: f64,
) -> Result<(TensorId, Readout), Invalid> {
    let [fraction, whole] = LOGIT_BITS;
    let is_relative = link == Link::Softmax && forest.base.len() > 1;
    let (step, bits) = (1.0 / f64::from(1 << fraction), fraction + whole + u32::from(!is_relative));
    let origin = if is_relative { span(forest)[0] } else { cut - f64::from(1 << whole) };
    let finest = finest_scale(forest, origin);
    let sum_bits = LOGIT_SUM_BITS.into_iter().find(|&bits| f64::from(1 << bits) <= finest);
    let shift = sum_bits.ok_or_else(too_wide)? - fraction;
    let sums = sums_from(draft, forest, origin, f64::from(1 << shift) / step)?;
    let (scale, clamp) = (Scale { low: origin, step, bits }, Finish::Clamp { shift, bits });
    Ok(match sums.offsets[..] {
        // The cut lies between two codes.
        [offset] => (
            draft.combine(&[(1, sums.tensor)], [offset - 1.0], clamp)?,
            Readout::Logit(Scale { low: origin + step / 2.0, ..scale }),
        ),
        _ if !is_relative => (rounded_apart(draft, sums, [shift, bits])?, Readout::Sigmoid(scale)),
        _ => {
            // Rounding up leaves a gap of 0 to the winner alone.
            let rounding = vec![f64::from((1 << shift) - 1); sums.offsets.len()];
            let exact = Finish::Gaps { sets: 1, shift: 0, bits: SUM_BITS };
            let gaps = draft.combine(&[(1, sums.tensor)], sums.offsets, exact)?;
            (
                draft.combine(&[(1, gaps)], rounding, clamp)?,
                Readout::Softmax(Scale { low: 0.0, ..scale }),
            )
        }
    })
}

/// The nearest codes, but one less for a loser within a step of the winner, lest both get the same.
fn rounded_apart(
    draft: &mut Draft,
    sums: Sums,
    [shift, bits]: [u32; 2],
) -> Result<TensorId, Invalid> {
    let Sums { tensor, offsets } = sums;
    let mut is_behind = |shift| {
        draft.combine(&[(1, tensor)], offsets.clone(), Finish::Gaps { sets: 1, shift, bits: 1 })
    };
    let terms = [(1, tensor), (-1 << shift, is_behind(0)?), (1 << shift, is_behind(shift)?)];
    let bias = offsets.iter().map(|offset| offset + f64::from(1 << shift) / 2.0);
    draft.combine(&terms, bias, Finish::Clamp { shift, bits })
}

fn shares(draft: &mut Draft, forest: &Forest, cut: f64) -> Result<(TensorId, Readout), Error> {
    // The cut is a code's own value, or a shade above it.
    let step = (cut / (cut / SHARE_STEP).round().max(1.0)).next_down().next_down();
    ensure!(step > SHARE_STEP / 256.0, Error::Threshold);
    let bits = index_bits((1.0 / step) as usize + 2);
    let shift = SUM_BITS - 2 - bits;
    let (code, rounded_up) = (f64::from(1 << shift), Finish::Clamp { shift, bits });
    ensure!(code / step <= finest_scale(forest, 0.0) / 2.0, Error::Invalid(too_wide()));
    let sums = draft.sums(forest, code / step)?;
    let codes = if let [offset] = sums.offsets[..] {
        let lead = least_lead(forest, Link::Shares, code / step);
        draft.combine(&[(1, sums.tensor)], [offset + code - lead], rounded_up)?
    } else {
        rounded_apart(draft, sums, [shift, bits])?
    };
    Ok((codes, Readout::Shares(Scale { low: 0.0, step, bits })))
}

/// The card shows their range, which is therefore rounded to a power of 16.
fn values(draft: &mut Draft, forest: &Forest, link: Link) -> Result<(TensorId, Readout), Invalid> {
    let [least, most] = span(forest);
    let needed = (most - least).max(most.abs() / 1024.0 / 1024.0) * 1.01;
    let mut reaches = (-24..=32).map(|digits| libm::scalbn(1.0, 4 * digits));
    let reach = reaches.find(|&reach| reach >= needed).ok_or_else(too_wide)?;
    let (low, bits) = (((least.midpoint(most) / reach).round() - 1.0) * reach, VALUE_BITS);
    let (step, shift) = (2.0 * reach / f64::from(1 << bits), SUM_BITS - bits);
    let code = f64::from(1 << shift);
    let Sums { tensor, offsets } = sums_from(draft, forest, low, code / step)?;
    let (scores, rounded) = (offsets.len(), offsets.iter().map(|offset| offset + code / 2.0));
    let codes = draft.combine(&[(1, tensor)], rounded, Finish::Clamp { shift, bits })?;
    let scale = Scale { low, step, bits };
    let readout = match (link, scores) {
        (Link::Margins, 1) => Readout::Margin(scale),
        (Link::Margins, _) => Readout::Scores(scale),
        (Link::Identity, 1) => Readout::Value(scale),
        _ => Readout::Values {
            shape: Vec::from_iter((scores > 1).then_some(scores)),
            scales: vec![scale],
            transform: if link == Link::Exp { Transform::Exp } else { Transform::Identity },
        },
    };
    Ok((codes, readout))
}
