//! Each feature's scaling, fill-in and accepted range.
//!
//! A *group* of values shares them: one column of a table, or one channel of an image. Without an
//! epsilon they come from a [survey](crate::survey), and with one from noisy [moments](super::moments).

use serde::{Deserialize, Serialize};
use tacita_data::{Column, Rows};
use tacita_models::float::{Network, Operation};
use tacita_plan::card::Range;

use crate::survey::{self, Histogram, MAX_SEPARATE_VALUES, Span, narrow};
use crate::{Error, Job, Result, outliers};

const MAX_MAGNITUDE: f32 = 1e15;
/// A model accepts values this many spans beyond the bulk of a column, and of an image's channel.
const COLUMN_MARGIN: f64 = 4.0;
const CHANNEL_MARGIN: f64 = 1.0;
/// The bulk of a few values understates their span: the margin doubles at this many.
const SCARCE: f64 = 50.0;
/// A deviation is at least this part of the span, or a rare flag would be scaled to a huge value.
const LEAST_DEVIATION: f64 = 0.0625;
/// What a model accepts of a column that it ignores.
const ANY_VALUE: Range = Range { low: -((1u64 << 40) as f32), high: (1u64 << 40) as f32 };

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Feature {
    pub mean: f32,
    /// 0 for a feature that does not vary, which the network then ignores.
    pub deviation: f32,
    /// Where most values lie.
    pub bulk: Range,
    /// A prediction refuses any other value, and training takes it for a gap.
    pub accepted: Range,
}

impl Feature {
    /// The mean, rounded coarsely because the card is public.
    pub fn fill_in(self) -> f32 {
        let exponent = libm::log10(f64::from(self.deviation) / 2.0).floor();
        let step = libm::pow(10.0, exponent);
        let rounded = ((f64::from(self.mean) / step).round() * step) as f32;
        let Range { low, high } = self.accepted;
        if rounded.is_finite() { rounded } else { self.mean }.max(low).min(high)
    }

    /// What standardising multiplies by.
    pub fn factor(self) -> f32 {
        Some(self.deviation.recip()).filter(|factor| factor.is_finite()).unwrap_or(0.0)
    }
}

pub(super) fn groups(job: &Job) -> usize {
    match job.data.image.as_deref() {
        Some(&[channels, _, _]) => channels,
        Some(&[length]) if job.bounds()[0].is_some() || length > MAX_SEPARATE_VALUES => 1,
        _ => job.schema().width(),
    }
}

/// Repeats what each group has for each of its values.
pub(super) fn per_value<T: Clone>(
    of_groups: impl ExactSizeIterator<Item = T>,
    width: usize,
) -> Vec<T> {
    let size = width / of_groups.len();
    of_groups.flat_map(|item| std::iter::repeat_n(item, size)).collect()
}

/// The job's bounds for each group.
pub(super) fn bounds(job: &Job) -> Vec<Option<Range>> {
    let bounds = job.bounds();
    let firsts = bounds.iter().step_by(bounds.len() / groups(job));
    firsts.map(|ends| ends.map(|[low, high]| Range { low, high })).collect()
}

pub(super) fn hull(a: Range, b: Range) -> Range {
    Range { low: a.low.min(b.low), high: a.high.max(b.high) }
}

/// Clips rows to the job's ranges under an epsilon, and otherwise refuses huge values, and takes a
/// column's incredible ones for gaps.
pub(super) fn confine(job: &Job, rows: Rows) -> Result<Rows> {
    let (width, mut values) = (rows.width(), rows.into_values());
    if job.epsilon().is_some() {
        for (value, [low, high]) in values.iter_mut().zip(job.bounds().iter().flatten().cycle()) {
            *value = value.clamp(*low, *high);
        }
    } else if let Some(place) = values.iter().position(|value| value.abs() > MAX_MAGNITUDE) {
        let (row, name) = (place / width + 1, job.schema().value_name(place % width));
        return Err(Error::Data(format!(
            "training row {row}, {name}: {:e} is beyond the limit of {MAX_MAGNITUDE:e}",
            values[place]
        )));
    }
    if job.epsilon().is_none() && job.data.image.is_none() {
        for (place, bounds) in job.bounds().into_iter().enumerate() {
            let credible =
                outliers::credible(values[place..].iter().step_by(width).copied(), bounds);
            let column = values[place..].iter_mut().step_by(width);
            column.filter(|value| !credible.contains(**value)).for_each(|value| *value = f32::NAN);
        }
    }
    Ok(Rows::new(width, values))
}

/// From each group's histogram, and where all but a few of its rows lie.
pub(super) fn surveyed(
    job: &Job,
    histograms: &[Histogram],
    extents: &[Span],
    are_bytes: bool,
) -> Result<Vec<Feature>> {
    let (schema, is_fresh) = (job.schema(), job.start().is_none());
    let size = schema.width() / histograms.len();
    let mut features = Vec::new();
    for ((histogram, extent), bounds) in histograms.iter().zip(extents).zip(bounds(job)) {
        let middle = bounds.map(|it| [f64::from(it.low.midpoint(it.high)); 2]);
        let Some([low, high]) = histogram.span().or(middle).or(is_fresh.then_some([0.0; 2])) else {
            let name = schema.value_name(features.len() * size);
            return Err(Error::Data(format!(
                "{name} has too few values to tell its range; give one in the job"
            )));
        };
        let [mean, deviation] = histogram.moments();
        let margin = COLUMN_MARGIN * (1.0 + SCARCE / histogram.count().max(1.0));
        let own = match size {
            _ if low == high && is_fresh => ANY_VALUE,
            1 => Range::around(low, high, margin),
            _ => Range::around(extent[0].min(low), extent[1].max(high), CHANNEL_MARGIN),
        };
        let deviation =
            if low < high { deviation.max(LEAST_DEVIATION * (high - low)) } else { 0.0 };
        features.push(Feature {
            mean: narrow(mean.clamp(low, high)),
            deviation: narrow(deviation),
            bulk: Range { low: narrow(low), high: narrow(high) },
            accepted: bounds
                .map_or(own, |bounds| if size > 1 { bounds } else { hull(own, bounds) }),
        });
    }
    if is_fresh && features.iter().all(|feature| feature.deviation == 0.0) {
        return Err(survey::nothing_to_learn());
    }
    let is_image = job.data.image.as_ref().is_some_and(|shape| shape.len() > 1);
    let is_bright = features.len() >= 64 && features.iter().any(|it| it.bulk.high >= 128.0);
    if are_bytes && (is_image || (job.data.image.is_some() && is_bright)) {
        features.iter_mut().for_each(|feature| feature.accepted = Range::BYTE);
    }
    Ok(with_categories(job, features))
}

/// Categories are 0 or 1, and all scaled alike.
pub(super) fn with_categories(job: &Job, mut features: Vec<Feature>) -> Vec<Feature> {
    let schema = job.schema();
    let categorical = |column: &Column| vec![!column.categories.is_empty(); column.width()];
    let marked = features.iter_mut().zip(schema.columns().iter().flat_map(categorical));
    for (feature, _) in marked.filter(|(_, is_category)| *is_category) {
        feature.accepted = Range { low: 0.0, high: 1.0 };
        feature.deviation = if feature.deviation > 0.0 { 0.5 } else { 0.0 };
    }
    features
}

/// Makes a network from `layers` standardise its input. A starting network has its own ways.
pub(super) fn set_scaling(job: &Job, features: &[Feature], network: &mut Network) {
    if job.start().is_none()
        && let Operation::Affine { scale, offset, .. } = &mut network.nodes[0].operation
    {
        *offset = per_value(features.iter().map(|it| -it.mean * it.factor()), offset.len());
        *scale = per_value(features.iter().map(|it| it.factor()), scale.len());
    }
}
