//! What a site can find wrong with its rows alone, before it connects. Only its operator is told.

use tacita_data::inert::quoted;
use tacita_data::{Rows, Schema};
use tacita_models::card::Range;

use crate::{Error, Job, Result};

/// An array whose values fill less than this part of its range is on another scale.
const LEAST_FILL: f32 = 0.02;
/// A value is far from the rest when it lies this many times their span beyond them.
const FAR: f64 = 4.0;
/// The rest are those without this share at each end, and a column needs this many values.
const TAIL: f64 = 0.02;
const FEWEST_VALUES: usize = 20;

/// Refuses training rows that cannot be what the job means, and remarks on those that may not be.
pub(crate) fn screen(job: &Job, rows: &Rows) -> Result<Vec<String>> {
    let (schema, bounds) = (job.schema(), job.bounds());
    if let Schema::Array(_) = schema {
        return bounds[0].map_or(Ok(()), |bounds| screen_array(rows, bounds)).map(|()| Vec::new());
    }
    let (mut remarks, mut place) = (Vec::new(), 0);
    for column in schema.columns() {
        let name = format!("column {}", quoted(&column.name));
        let values = rows.iter().map(|row| row[place]);
        let remark = screen_column(values, bounds[place]);
        let remark = remark.map_err(|fault| Error::Data(format!("{name}: {fault}")))?;
        remarks.extend(remark.map(|remark| format!("{name}: {remark}")));
        place += column.width();
    }
    Ok(remarks)
}

fn screen_array(rows: &Rows, [low, high]: [f32; 2]) -> Result<()> {
    let widen = |[least, most]: [f32; 2], &x: &f32| [least.min(x), most.max(x)];
    let [least, most] = rows.values().iter().fold([f32::INFINITY, f32::NEG_INFINITY], widen);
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
) -> Result<Option<String>, String> {
    let mut present: Vec<f32> = values.clone().filter(|value| !value.is_nan()).collect();
    let all = present.len();
    if all == 0 {
        return Ok(Some("it is empty in every training row, so each takes the fill-in".into()));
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
        if 2 * count > all {
            return Err(format!("{found}; check its units, data.ranges and data.missing"));
        }
        return Ok(Some(found));
    }
    if all < FEWEST_VALUES {
        return Ok(None);
    }
    let tail = (TAIL * all as f64).ceil() as usize;
    let mut ranked = |rank| f64::from(*present.select_nth_unstable_by(rank, f32::total_cmp).1);
    let (low, high) = (ranked(tail), ranked(all - 1 - tail));
    Ok(outside(Range::around(low, high, FAR)).map(|(count, first)| {
        format!(
            "{count} of its {all} values are far from the rest, first {first}; list any code for \
             \"not measured\" in data.missing"
        )
    }))
}
