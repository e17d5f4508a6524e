//! From the trained float network to the model that is served.

use tacita_data::{Rows, Schema};
use tacita_models::card::Range;
use tacita_models::float::Network;
use tacita_models::quantise::{self, Settings};
use tacita_models::{Model, onnx};

use super::features::{self, Feature};
use super::local::Local;
use crate::{Error, Job, Result, Words};

/// A table's model accepts values this many spans beyond the job's ranges.
const MARGIN: f64 = 0.5;
/// Without ranges or a tally, it accepts this many deviations around the mean.
const DEVIATIONS: f32 = 8.0;

pub(super) fn tally_words(network: &Network) -> Result<usize> {
    quantise::tally_len(network).map_err(|error| Error::Job(format!("the network: {error}")))
}

pub(super) fn tally(network: &Network, local: &Local) -> Result<Words> {
    let mut sum = Words::U64(vec![0; tally_words(network)?]);
    for block in local.blocks() {
        let rows = Rows::new(local.fill_ins.len(), block.values);
        sum.add(&Words::U64(quantise::tally(network, &rows).map_err(failed)?));
    }
    Ok(sum)
}

/// Without a tally, the widths follow from the weights and the inputs' ranges alone.
pub(super) fn model(
    job: &Job,
    network: &Network,
    features: &[Feature],
    tally: Option<&[u64]>,
) -> Result<Model> {
    let schema = job.schema();
    let features = features::per_value(features.iter().copied(), schema.width());
    let is_table = matches!(schema, Schema::Table(_));
    let is_image = matches!(&schema, Schema::Array(shape) if shape.len() > 1);
    let settings = Settings {
        schema,
        label: job.data.label.clone(),
        classes: job.data.classes.clone(),
        answers: Vec::new(),
        has_several_labels: false,
        reveal: job.model.reveal,
        threshold: job.model.threshold,
        fill_ins: features.iter().filter(|_| !is_image).map(|x| Some(x.fill_in())).collect(),
        bits: job.model.bits,
        accept_error: true,
        ranges: Vec::new(),
        headroom: 1.0,
    };
    let range = |(bounds, feature): (Option<[f32; 2]>, &Feature)| match bounds {
        Some([low, high]) if is_table => Range::around(low.into(), high.into(), MARGIN),
        Some([low, high]) => Range { low, high },
        None => {
            let reach = DEVIATIONS * feature.deviation;
            Range::around((feature.mean - reach).into(), (feature.mean + reach).into(), MARGIN)
        }
    };
    let model = match tally {
        Some(tally) => quantise::from_tally(network, &settings, tally),
        None => {
            let ranges: Vec<Range> = job.bounds().into_iter().zip(&features).map(range).collect();
            quantise::from_bounds(network, &settings, &ranges)
        }
    };
    Ok(model.map_err(failed)?.with_onnx(onnx::export(network)))
}

fn failed(error: quantise::Error) -> Error {
    Error::Training(format!("the network cannot be quantised: {error}"))
}
