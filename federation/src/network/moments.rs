//! Features under an epsilon, where the rows are too few for a histogram to stand out of its noise.
//!
//! Values are mapped from the job's bounds to -1..1. The first sum has, for each group, whether a
//! value is missing, the value, and its square. Noise drowns the squares of values that fill little
//! of their bounds, so the second sum has their distances from the mean. Any target is the last group.

use tacita_plan::card::Range;

use super::features::{self, Feature};
use super::target;
use crate::findings::Table;
use crate::outliers::RANGE_MARGIN;
use crate::survey::FEW;
use crate::{Error, Examples, Job, Request, Result, Step, Width, Words, statistics};

/// How 1 is written.
const UNIT: f64 = (1 << 20) as f64;
/// A normal distribution's deviation, over its mean distance from the mean.
const DEVIATION_PER_DISTANCE: f64 = 1.25;

/// What the first sum says of one group.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Moments {
    present: f64,
    mean: f64,
    /// What is certain of the variance despite the noise.
    variance: f64,
    /// Whether, for all the noise shows, every value is at one of the bounds.
    is_at_bounds: bool,
}

fn step(purpose: &'static str, words: usize, squared_sensitivity: usize, share: f64) -> Step {
    let sensitivity = UNIT * (squared_sensitivity as f64).sqrt();
    Step::new(purpose, Width::U64, words, 8 * words + 8).exposed(share, sensitivity)
}

pub(super) fn first_step(job: &Job, share: f64) -> Step {
    // A value is either missing or adds two numbers within -1..1.
    let groups = bounds(job).len();
    step("each feature's gaps, values and squares", 3 * groups, 2 * groups, share)
}

pub(super) fn second_step(job: &Job, share: f64) -> Step {
    let groups = bounds(job).len();
    step("each feature's distances from its mean", groups, groups, share)
}

fn bounds(job: &Job) -> Vec<Range> {
    let features = features::bounds(job).into_iter().map(|it| it.expect("a checked job"));
    features.chain(target::bounds(job).map(|[low, high]| Range { low, high })).collect()
}

/// Each row adds, for each group, the mean of what `numbers` makes of its mapped values.
fn term<const N: usize>(
    job: &Job,
    examples: &Examples,
    numbers: impl Fn(usize, f64) -> [f64; N],
) -> Words {
    let bounds = bounds(job);
    let mut sums = vec![[0i64; N]; bounds.len()];
    let (rows, groups) = (&examples.rows, features::groups(job));
    let features = rows.values().chunks(rows.width() / groups).zip((0..groups).cycle());
    for (values, group) in
        features.chain(target::numbers(examples).chunks(1).map(|it| (it, groups)))
    {
        let (low, high) = (f64::from(bounds[group].low), f64::from(bounds[group].high));
        let mut totals = [0.0; N];
        for &value in values {
            let numbers = numbers(group, 2.0 * (f64::from(value) - low) / (high - low) - 1.0);
            totals.iter_mut().zip(numbers).for_each(|(total, number)| *total += number);
        }
        let means = totals.map(|total| (total / values.len() as f64 * UNIT) as i64);
        sums[group].iter_mut().zip(means).for_each(|(sum, mean)| *sum += mean);
    }
    Words::U64(sums.into_flattened().into_iter().map(i64::cast_unsigned).collect())
}

/// Like the second, from rows that have been confined.
pub(super) fn first_term(job: &Job, examples: &Examples) -> Words {
    term(
        job,
        examples,
        |_, x| if x.is_nan() { [1.0, 0.0, 0.0] } else { [0.0, x, 2.0 * x * x - 1.0] },
    )
}

/// The detail of the second request.
pub(super) fn means(moments: &[Moments]) -> Vec<i32> {
    moments.iter().map(|moments| (moments.mean * UNIT) as i32).collect()
}

pub(super) fn second_term(job: &Job, examples: &Examples, request: &Request) -> Result<Words> {
    let means: Vec<i32> = request.parse_detail()?;
    ensure!(means.len() == bounds(job).len(), Error::MalformedRequest);
    let distance = |group: usize, x: f64| (x - f64::from(means[group]) / UNIT).abs().min(1.0);
    Ok(term(job, examples, |group, x| [if x.is_nan() { 0.0 } else { distance(group, x) }]))
}

fn numbers(sum: &[u64]) -> Vec<f64> {
    sum.iter().map(|word| word.cast_signed() as f64 / UNIT).collect()
}

/// From the first sum, whose words have noise of this deviation.
pub(super) fn absorb_first(rows: f64, sum: &[u64], noise: f64) -> Vec<Moments> {
    let noise = noise / UNIT;
    let of_group = |&[missing, values, squares]: &[f64; 3]| {
        let present = rows - if missing > 3.0 * noise { missing } else { 0.0 };
        let is_known = present > FEW as f64 + noise;
        let present = present.max(FEW as f64 + 3.0 * noise);
        let mean = if is_known { (values / present).clamp(-1.0, 1.0) } else { 0.0 };
        let variance = (squares / present + 1.0) / 2.0 - mean * mean - 1.5 * noise / present;
        let is_at_bounds = squares > present - 3.0 * noise;
        let variance = if is_known { variance.clamp(0.0, 1.0) } else { 1.0 };
        Moments { present, mean, variance, is_at_bounds }
    };
    numbers(sum).as_chunks().0.iter().map(of_group).collect()
}

/// What the first sum shows of a table's columns.
pub(super) fn table(job: &Job, rows: f64, sum: &[u64], noise: f64) -> Option<Table> {
    let table =
        || statistics::table_of_moments(job, rows, numbers(sum).as_chunks().0, noise / UNIT);
    job.data.image.is_none().then(table)
}

pub(super) fn absorb_second(
    job: &Job,
    moments: &[Moments],
    sum: &[u64],
    noise: f64,
) -> Vec<Feature> {
    let of_group = |((moments, distances), bounds): ((&Moments, f64), Range)| {
        // A deviation that noise or a few rows have made too small would blow the feature up.
        let distance = distances.max(FEW as f64 + 2.0 * noise / UNIT) / moments.present;
        let deviation = (DEVIATION_PER_DISTANCE * distance).max(moments.variance.sqrt()).min(1.0);
        let (low, high) = (f64::from(bounds.low), f64::from(bounds.high));
        let half = (high - low) / 2.0;
        // Scaling up a rare flag would scale up the noise in its weight.
        let is_flag = moments.is_at_bounds && half == 0.5 && job.data.image.is_none();
        let deviation = if is_flag { 1.0 } else { deviation };
        Feature {
            mean: (low + (moments.mean + 1.0) * half) as f32,
            deviation: (deviation * half) as f32,
            bulk: bounds,
            accepted: if job.data.image.is_some() {
                bounds
            } else {
                Range::around(low, high, RANGE_MARGIN)
            },
        }
    };
    let groups = moments.iter().zip(numbers(sum)).zip(bounds(job));
    features::with_categories(job, groups.map(of_group).collect())
}
