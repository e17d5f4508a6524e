//! From a pipeline and typical rows to a model, with a check of the result.

use std::path::Path;

use tacita_data::{Description, Reader, Request, Rows, describe};
use tacita_models::onnx::Sort;
use tacita_models::pipeline::{self, Layout, Pipeline, Truth};
use tacita_models::quantise::{Agreement, Reservoir, Settings};
use tacita_plan::Answer;
use tacita_plan::card::Readout;

use super::calibration::{Calibration, features};
use super::{AnswerKind, Compiled, Options, inexact};
use crate::{Error, Result};

/// The most that a probability may be off, and a value or a score as a share of their span.
const TOLERANCE: f64 = 0.002;
/// A label that is this close to changing is a tie.
const TIE: f64 = 1e-4;
/// The result is checked on as many rows.
const CHECK_ROWS: usize = 2_000;

impl Options {
    /// Whether a file of this `sort` is compiled as a pipeline. A plain linear model is, unless an
    /// option asks for a network's treatment.
    pub fn takes_as_pipeline(&self, sort: Sort) -> bool {
        let is_default =
            self.bits.is_none() && self.answer.is_empty() && self.images.check_absent().is_ok();
        sort == Sort::Pipeline || (sort == Sort::Linear && is_default)
    }
}

/// Compiles a pipeline on a table or an array in a file.
pub fn compile_pipeline_on_file(
    mut pipeline: Pipeline,
    path: &Path,
    options: &Options,
) -> Result<Compiled> {
    let (names, is_labelled) = match describe(path)? {
        Description::Table { header } => {
            let (names, labels) =
                features(header, options).map_err(|why| Error::in_file(path, why))?;
            (names, labels == 1)
        }
        Description::Array { labelled, several_labels, .. } => {
            (options.features.clone(), labelled && !several_labels)
        }
        Description::Images { .. } => {
            return Err(Error::in_file(path, "a pipeline takes a table or an array, not photos"));
        }
    };
    let layout = lay_out(&mut pipeline, &names, !options.features.is_empty())?;
    let request = Request::new(&layout.schema);
    let is_labelled = is_labelled && pipeline.classes().is_some();
    let request =
        if is_labelled { request.labelled(options.label.as_deref(), &[]) } else { request };
    let (mut reader, mut reservoir) =
        (Reader::open(path, request)?, Reservoir::new(&layout.schema));
    options.progress.begin("reading rows", reader.total_rows().unwrap_or(0) as usize);
    while let Some(batch) = reader.next_batch(reader.batch_rows())? {
        reservoir.add_any(&batch.rows, &batch.labels);
        options.progress.advance(batch.len());
    }
    let ((rows, labels), label_names) = (reservoir.finish(), reader.classes().to_vec());
    let calibration =
        Calibration { labels, label_names, ..Calibration::unlabelled(layout.schema.clone(), rows) };
    compile_on(pipeline, &layout, &calibration, options)
}

/// The rows that `pipeline` takes, once any inputs that have no name get these `names`. If those
/// `are_stated`, there is one for each input.
pub fn lay_out(pipeline: &mut Pipeline, names: &[String], are_stated: bool) -> Result<Layout> {
    if !names.is_empty() {
        pipeline.name_inputs(names, are_stated).map_err(Error::input)?;
    }
    pipeline.layout().map_err(Error::input)
}

/// Compiles a pipeline on `rows` of its layout, which may have gaps.
pub fn compile_pipeline(
    pipeline: Pipeline,
    layout: &Layout,
    rows: Rows,
    options: &Options,
) -> Result<Compiled> {
    compile_on(pipeline, layout, &Calibration::unlabelled(layout.schema.clone(), rows), options)
}

fn compile_on(
    mut pipeline: Pipeline,
    layout: &Layout,
    calibration: &Calibration,
    options: &Options,
) -> Result<Compiled> {
    let own = if pipeline.classes().is_some() { AnswerKind::Label } else { AnswerKind::Values };
    options.images.check_absent().map_err(Error::input)?;
    if options.bits.is_some() || options.answer.iter().any(|&kind| kind != own) {
        return Err(Error::input(
            "a pipeline has its own widths and kind of answer; leave out --bits and --answer",
        ));
    }
    if own == AnswerKind::Values && !options.classes.is_empty() {
        return Err(Error::input("a regression's values have no classes"));
    }
    options.progress.begin("compiling the pipeline", 0);
    let settings = Settings {
        label: options.label.clone(),
        classes: options.classes.iter().map(|class| class.trim().into()).collect(),
        reveal: options.reveal,
        threshold: options.threshold,
        ..Settings::new(layout.schema.clone())
    };
    if calibration.rows.width() == layout.schema.width() {
        pipeline.doubt_chances(layout, calibration.rows.iter().take(64));
    }
    let pipeline::Compiled { model, error, cause } =
        pipeline::compile(&pipeline, layout, &settings, &calibration.rows).map_err(Error::input)?;
    let card = model.card();
    card.check_names().map_err(Error::input)?;

    options.progress.begin("checking the model", 0);
    let (places, answers) = calibration.answers(&model, CHECK_ROWS)?;
    if places.is_empty() {
        card.encode(&calibration.rows, 0).map_err(Error::input)?;
    }
    let rows = calibration.rows_at(&places);
    let truths: Vec<_> =
        rows.iter().map(|row| pipeline.answer(layout, row, options.threshold)).collect();
    let (agreement, miss) = compare(&card.heads[0].readout, &truths, &answers);
    // Labels that agree on these rows say little about others, but the sums behind them do.
    let miss = miss
        .or_else(|| (error > TOLERANCE).then(|| format!("the model's sums are off by {error:.1e}")))
        .map(|why| cause.iter().fold(why, |why, cause| format!("{why}: {cause}")));
    if let Some(why) = miss.as_ref().filter(|_| !options.accept_error) {
        return Err(inexact(why));
    }
    Ok(Compiled {
        fits: Vec::new(),
        more_bits_help: false,
        is_quantised: false,
        miss,
        layers: card.plan.stages.iter().map(|stage| stage.name().into()).collect(),
        checked_rows: places.len(),
        unanswered_rows: calibration.rows.len().min(CHECK_ROWS) - places.len(),
        agreements: vec![agreement],
        accuracy: calibration.accuracy(card, &places, &answers),
        model,
    }
    .recorded())
}

/// How the `answers` agree with the `truths`, and how they fall short if they do.
fn compare(
    readout: &Readout,
    truths: &[Truth],
    answers: &[Vec<Answer>],
) -> (Agreement, Option<String>) {
    let pairs = || truths.iter().zip(answers).map(|(truth, answer)| (truth, &answer[0]));
    let changed = || pairs().filter(|(truth, answer)| truth.label != answer.label());
    let errors = pairs().flat_map(|(truth, answer)| {
        truth.scores.iter().zip(answer.scores()).map(|(a, b)| (a - b).abs())
    });
    let largest_error = errors.reduce(f64::max);
    let scores = || truths.iter().flat_map(|truth| truth.scores.iter().copied());
    let largest_value = scores().map(f64::abs).fold(0.0, f64::max);
    let span = match readout {
        Readout::Logit(_) | Readout::Softmax(_) | Readout::Shares(_) => 1.0,
        _ => (scores().fold(f64::MIN, f64::max) - scores().fold(f64::MAX, f64::min))
            .max(largest_value / 1e3),
    };
    let miss = match (changed().filter(|(truth, _)| truth.margin > TIE).count(), largest_error) {
        (0, Some(error)) if error > TOLERANCE * span => {
            Some(format!("a score or value is off by {error:.2e}"))
        }
        (0, _) => None,
        (count, _) => {
            Some(format!("{count} of {} labels differ from the pipeline's", truths.len()))
        }
    };
    let equal_labels =
        truths.first().and_then(|it| it.label).map(|_| truths.len() - changed().count());
    (
        Agreement {
            labels: truths.len(),
            equal_labels,
            largest_error,
            largest_value,
            is_relative: false,
        },
        miss,
    )
}
