//! What a site can find wrong with its rows alone, before it connects. Only its operator is told.

use tacita_data::escape::quoted;
use tacita_data::{Rows, Schema};
use tacita_plan::card::{Card, Range};

use crate::survey::FEW;
use crate::{Error, Examples, Job, Result, Targets, outliers};

/// An array whose values fill less than this part of its range is on another scale.
const LEAST_FILL: f32 = 0.02;
/// A site is told when its values are this many times larger or smaller than all sites' together.
const UNLIKE: f32 = 4.0;

/// Refuses training rows that cannot be what the job means, and remarks on those that may not be.
pub(crate) fn screen(job: &Job, examples: &Examples) -> Result<Vec<String>> {
    let (schema, bounds, rows) = (job.schema(), job.bounds(), &examples.rows);
    if let Schema::Array(_) = schema {
        return bounds[0].map_or(Ok(()), |bounds| screen_array(rows, bounds)).map(|()| Vec::new());
    }
    let (mut remarks, mut place) = (Vec::new(), 0);
    let mut screen_named = |name: &str, values: Vec<f32>, bounds| -> Result<()> {
        let named = |text| format!("column {}: {text}", quoted(name));
        let remark = screen_column(values.iter().copied(), bounds, job);
        remarks.extend(remark.map_err(|fault| Error::Data(named(fault)))?.map(named));
        Ok(())
    };
    for column in schema.columns() {
        screen_named(&column.name, rows.iter().map(|row| row[place]).collect(), bounds[place])?;
        place += column.width();
    }
    if let Targets::Numbers(values) | Targets::Survival { times: values, .. } = &examples.targets
        && let Some(name) = job.data.target.as_ref().or(job.data.time.as_ref())
        && let Some(&bounds) = job.data.ranges.get(name)
    {
        screen_named(name, values.clone(), Some(bounds))?;
    }
    Ok(remarks)
}

/// Exact statistics neither cut a value to its range nor take it for a gap.
fn takes_values_whole(job: &Job) -> bool {
    job.model.kind.is_statistical() && job.epsilon().is_none()
}

fn screen_array(rows: &Rows, [low, high]: [f32; 2]) -> Result<()> {
    // A few odd rows decide nothing.
    let rank = (FEW as usize - 1).min(rows.len().saturating_sub(1) / 2);
    let reach = |sign: f32| {
        let farthest = |row: &[f32]| row.iter().map(|it| sign * it).fold(f32::MIN, f32::max);
        let mut ends: Vec<f32> = rows.iter().map(farthest).collect();
        ends.sort_unstable_by(|a, b| b.total_cmp(a));
        sign * ends.get(rank).unwrap_or(&0.0)
    };
    let (least, most) = (reach(-1.0), reach(1.0));
    let (filled, seen) = (most.min(high) - least.max(low), most - least);
    if seen > 0.0 && (filled < LEAST_FILL * (high - low) || filled < 0.6 * seen) {
        return Err(Error::Data(format!(
            "the training values run from {least} to {most}, but the job expects {low} to {high}; \
             scale them, or set data.pixel_range"
        )));
    }
    Ok(())
}

fn screen_column(
    values: impl Iterator<Item = f32> + Clone,
    bounds: Option<[f32; 2]>,
    job: &Job,
) -> Result<Option<String>, String> {
    let all = values.clone().filter(|value| !value.is_nan()).count();
    if all == 0 {
        let fate = if job.model.kind.is_statistical() { "" } else { ", so each takes the fill-in" };
        return Ok(Some(format!("it is empty in every training row{fate}")));
    }
    let outside = |range: Range| {
        let mut rows =
            (1..).zip(values.clone()).filter(|(_, x)| !x.is_nan() && !range.contains(*x));
        rows.next().map(|(row, value)| (1 + rows.count(), format!("{value} in training row {row}")))
    };
    if let Some([low, high]) = bounds
        && let Some((count, first)) = outside(Range { low, high })
    {
        let found = format!(
            "{count} of its {all} values are outside the job's range, {low} to {high}, first {first}"
        );
        ensure!(2 * count <= all, "{found}; check its units, data.ranges and data.missing");
        let remedy = "correct them, list their code in data.missing, or widen data.ranges";
        ensure!(!takes_values_whole(job), "{found}; {remedy}");
        return Ok(Some(found));
    }
    Ok(outside(outliers::credible(values.clone(), bounds)).map(|(count, first)| {
        format!(
            "{count} of its {all} values are far from the rest, first {first}; list any code for \
             \"not measured\" in data.missing"
        )
    }))
}

/// The median and the mean of each of a site's columns that is no flag and never negative, kept to
/// be set against the finished model. That finds other units where the joint check was unsure.
#[derive(Default)]
pub struct Levels(Vec<(usize, [f32; 2])>);

impl Levels {
    /// From the training rows. Images have none.
    pub fn of(job: &Job, rows: &Rows) -> Self {
        let of_column = |place: usize| {
            let mut values: Vec<f32> =
                rows.iter().map(|row| row[place]).filter(|it| !it.is_nan()).collect();
            if values.iter().any(|&it| it < 0.0) || values.iter().all(|&it| it == 0.0 || it == 1.0)
            {
                return None;
            }
            let (mean, middle) =
                (values.iter().sum::<f32>() / values.len() as f32, values.len() / 2);
            Some((place, [*values.select_nth_unstable_by(middle, f32::total_cmp).1, mean]))
        };
        Self((0..rows.width()).filter(|_| job.data.image.is_none()).filter_map(of_column).collect())
    }

    /// For this site's operator alone. A card's fill-ins are about the middle of all sites' values.
    pub fn remarks(&self, card: &Card) -> Vec<String> {
        let remark = |&(place, [median, mean]): &(usize, [f32; 2])| {
            let joint = card.fill_ins.get(place).copied().flatten().filter(|&it| it > 0.0)?;
            (median.min(mean) > UNLIKE * joint || median.max(mean) < joint / UNLIKE).then(|| {
                format!(
                    "{}: its values are about {median} here, but {joint} over all sites; if that is \
                     a mistake of units or codes, do not use this model",
                    card.schema.value_name(place)
                )
            })
        };
        self.0.iter().filter_map(remark).collect()
    }
}
