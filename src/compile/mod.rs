//! From an ONNX file and calibration data to a model, with a check of the result.
//!
//! ```
//! use tacita::compile::{Options, Reveal, compile_files};
//!
//! let options = Options {
//!     label: Some("diagnosis".into()),
//!     classes: vec!["benign".into(), "malignant".into()],
//!     reveal: Reveal::Scores,
//!     ..Options::default()
//! };
//! let model = compile_files("assets/cancer/mlp.onnx", "assets/cancer/train.csv", &options)?.model;
//!
//! let rows = tacita::read_rows("assets/cancer/test.csv", model.card())?;
//! let answers = model.predict(&rows, 0)?;
//! assert_eq!((answers.len(), answers[0][0].scores().len()), (114, 2));
//! # Ok::<(), tacita::Error>(())
//! ```

mod calibration;
mod images;
mod pipeline;
mod several;

use std::path::Path;

use tacita_data::names::{Found, Index};
use tacita_data::{Rows, Schema};
use tacita_models::float::Network;
use tacita_models::onnx;
use tacita_models::quantise::{self, Settings, Tuned};
pub use tacita_models::quantise::{Agreement, AnswerKind, Fit, Progress, Reveal, Task};
use tacita_plan::card::Head;
use tacita_plan::integer::Plan;
use tacita_plan::{Answer, Card, Model};
use tacita_plan::{Fidelity, Provenance};
use tacita_protocol::link::Link;
use tacita_protocol::prediction::{Engine, Planner, Stock};

pub use self::calibration::{Calibration, label_columns};
pub use self::images::{Fitting, ImageOptions, Preset};
pub use self::pipeline::{compile_pipeline, compile_pipeline_on_file, lay_out};
use crate::{Error, Result};

/// The result is checked on as many rows as take this many products, within these bounds.
const CHECK_PRODUCTS: usize = 2 << 30;
const CHECK_ROWS: (usize, usize) = (200, 10_000);
/// The lower bound gives way once it would take this many, but never beyond so few rows.
const MOST_CHECK_PRODUCTS: usize = 32 << 30;
const FEWEST_CHECK_ROWS: usize = 32;
/// More changed labels than this share, beyond doubt, are an error whatever the scores do.
const CHANGED_LABELS: f64 = 0.03;
/// So is a value that a quantised file's own rounding moves by more than this share of the largest.
const MOVED_VALUES: f64 = 0.01;

/// How a network is compiled. The defaults suit a classifier whose graph says all there is to say.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The calibration table's column of labels, which is not a feature; or several, as `A,B`.
    pub label: Option<String>,
    /// The network's inputs in order. If empty, the table's columns, less the label.
    pub features: Vec<String>,
    /// The classes in the order of the network's scores. If empty, its own names, or numbers.
    pub classes: Vec<String>,
    /// What the answer is, for each output. If empty, what the graph shows; for plain scores, a label.
    pub answer: Vec<AnswerKind>,
    /// What a client learns of each row.
    pub reveal: Reveal,
    /// The probability above which the second of two classes, or each of several labels, holds, if
    /// not 0.5.
    pub threshold: Option<f64>,
    /// Fixes the width of inputs and activations, which is otherwise chosen for each layer.
    pub bits: Option<u32>,
    /// Keeps a model that misses its tolerance, as `bits` does too. See [`Compiled::shortfall`].
    pub accept_error: bool,
    /// For a network that takes photos.
    pub images: ImageOptions,
    /// A clone of this shows another thread how far the work has come.
    pub progress: Progress,
}

/// A model, and how closely it follows the float network.
pub struct Compiled {
    /// Ready to be saved or served.
    pub model: Model,
    /// For each head of a network, the error of its scores against their tolerance.
    pub fits: Vec<Fit>,
    more_bits_help: bool,
    is_quantised: bool,
    /// How a pipeline's model falls short of it.
    miss: Option<String>,
    layers: Vec<String>,
    /// How many calibration rows the rest was measured on.
    pub checked_rows: usize,
    /// How many more were tried, and were out of the model's range.
    pub unanswered_rows: usize,
    /// For each head, how its answers compare with the network's.
    pub agreements: Vec<Agreement>,
    /// How its labels compare with those of the calibration data.
    pub accuracy: Accuracy,
}

impl Compiled {
    /// With the model's provenance in it.
    fn recorded(mut self) -> Self {
        let fidelity = |(head, agreement): (usize, &quantise::Agreement)| Fidelity {
            rows: self.checked_rows,
            equal_labels: agreement
                .equal_labels
                .map(|it| it as f64 / agreement.labels.max(1) as f64),
            score_error: self.fits.get(head).map(|fit| fit.error),
        };
        let fidelity = self.agreements.iter().enumerate().map(fidelity).collect();
        self.model =
            self.model.with_provenance(Provenance { layers: self.layers.clone(), fidelity });
        self
    }

    /// The network's nodes by their quoted ONNX names, each with its share of a query's bytes under
    /// the hybrid engine. The costliest come first.
    pub fn cost_by_layer(&self) -> Vec<(&str, f64)> {
        let query = Planner::new(&self.model.card().plan, Engine::Hybrid).one_way(1);
        let parts = query.expect("one row always fits").cost_by_part(Stock::default());
        let total: u64 = parts.iter().map(|part| part.bytes()).sum();
        let mut shares = std::collections::BTreeMap::new();
        for (layer, part) in self.layers.iter().zip(&parts[1..]) {
            *shares.entry(layer.as_str()).or_insert(0.0) += part.bytes() as f64 / total as f64;
        }
        let mut shares: Vec<_> = shares.into_iter().collect();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares
    }

    /// How the model falls short of the float network, if it does.
    pub fn shortfall(&self) -> Option<String> {
        if self.fits.is_empty() {
            return self.miss.clone();
        }
        let changed = |head: &Agreement| {
            let (changed, all) = (head.labels - head.equal_labels?, head.labels);
            let expected = CHANGED_LABELS * all as f64;
            (changed as f64 > expected + 2.0 * expected.sqrt())
                .then(|| format!("{changed} of {all} labels differ from the network's"))
        };
        let moved = |head: &Agreement| {
            let share = head.largest_error? / head.largest_value;
            (head.equal_labels.is_none() && share > MOVED_VALUES).then(|| {
                format!(
                    "a value is off by {:.2}% of the largest, where 1% is allowed",
                    100.0 * share
                )
            })
        };
        let miss = match self.fits.iter().find(|fit| !fit.is_within_tolerance()) {
            Some(fit) => format!("the model misses the network's scores by {fit}"),
            None if self.is_quantised => format!(
                "{}, since the file rounds more coarsely than the model; its float original would agree",
                self.agreements.iter().find_map(|head| changed(head).or_else(|| moved(head)))?
            ),
            None => self.agreements.iter().find_map(changed)?,
        };
        Some(if self.more_bits_help {
            format!("{miss}; more bits would come closer")
        } else {
            miss
        })
    }
}

fn inexact(why: impl std::fmt::Display) -> Error {
    Error::input(format_args!("{why}; to keep it all the same, pass --accept-error"))
}

/// How many calibration rows a model labels rightly, where that can be told.
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Accuracy {
    /// The data has no labels, or the model gives none.
    Unlabelled,
    /// The data has these labels, which are not the classes of any head.
    OtherLabels(Vec<String>),
    /// The data's labels are the classes of this `head`, which gets so many checked rows `correct`.
    Measured { head: usize, correct: usize },
}

/// Compiles an ONNX file, on a file of typical rows such as the training data.
pub fn compile_files(
    network: impl AsRef<Path>,
    calibration: impl AsRef<Path>,
    options: &Options,
) -> Result<Compiled> {
    let (file, calibration) = (network.as_ref(), calibration.as_ref());
    options.progress.begin("reading the network", 0);
    let pipeline = onnx::import_pipeline(file, |sort| options.takes_as_pipeline(sort));
    if let Some(pipeline) = pipeline.map_err(|cause| Error::in_file(file, cause))? {
        return compile_pipeline_on_file(pipeline, calibration, options);
    }
    let network = import(file, calibration)?;
    compile(&network, &Calibration::read(calibration, &network, options)?, options)
}

/// Imports an ONNX file. Axes of free length get those of the arrays in the calibration file.
pub fn import(network: &Path, calibration: &Path) -> Result<Network> {
    onnx::import_for(network, |input| tacita_data::row_shape(calibration, input))
        .map_err(|cause| Error::in_file(network, cause))
}

/// Compiles a network that [`onnx`] has imported, on rows in memory.
pub fn compile(
    network: &Network,
    calibration: &Calibration,
    options: &Options,
) -> Result<Compiled> {
    let of_pixels = of_pixels(network, &calibration.schema);
    let network = of_pixels.as_ref().unwrap_or(network);
    let settings = Settings {
        label: options.label.clone(),
        classes: options.classes.iter().map(|class| class.trim().into()).collect(),
        answers: options.answer.clone(),
        has_several_labels: calibration.has_several_labels,
        reveal: options.reveal,
        threshold: options.threshold,
        bits: options.bits,
        accept_error: options.accept_error,
        is_affordable: |plan| Planner::new(plan, Engine::Auto).suits_lattice(),
        progress: options.progress.clone(),
        ..Settings::new(calibration.schema.clone())
    };
    let tuned = quantise::tune(network, &settings, &calibration.rows, &query_bytes);
    let Tuned { model, fits, more_bits_help, layers } = tuned.map_err(|error| match error {
        quantise::Error::Inexact(_) => inexact(error),
        _ => Error::input(error),
    })?;

    let card = model.card();
    card.check_names().map_err(Error::input)?;
    options.progress.begin("checking the model", 0);
    let products = card.plan.products().max(1);
    let fewest = (MOST_CHECK_PRODUCTS / products).clamp(FEWEST_CHECK_ROWS, CHECK_ROWS.0);
    let most = (CHECK_PRODUCTS / products).clamp(fewest, CHECK_ROWS.1);
    let (places, answers) = calibration.answers(&model, most)?;
    let agreements = quantise::agreements(network, card, &calibration.rows_at(&places), &answers);
    let (accuracy, checked_rows) = (calibration.accuracy(card, &places, &answers), places.len());
    let unanswered_rows = calibration.rows.len().min(most) - checked_rows;
    let compiled = Compiled {
        model,
        fits,
        more_bits_help,
        is_quantised: network.rounded.is_some(),
        miss: None,
        layers,
        checked_rows,
        unanswered_rows,
        agreements,
        accuracy,
    };
    match compiled.shortfall() {
        Some(why) if options.bits.is_none() && !options.accept_error => Err(inexact(why)),
        _ => Ok(compiled.recorded()),
    }
}

/// The network with the schema's normalisation before it, if there is any.
fn of_pixels(network: &Network, schema: &Schema) -> Option<Network> {
    let of_input = |schema: &Schema| -> Vec<_> {
        let stated = schema.preprocessing().zip(schema.shape());
        let each = stated.into_iter().flat_map(|(it, shape)| it.of_each(shape)).map(Some);
        each.chain(std::iter::repeat(None)).take(schema.width()).collect()
    };
    let each: Vec<_> = match schema.inputs() {
        [] => of_input(schema),
        inputs => inputs.iter().flat_map(|input| of_input(&input.schema())).collect(),
    };
    each.iter().any(Option::is_some).then(|| network.of_pixels(each.iter().copied()))
}

impl Calibration {
    fn rows_at(&self, places: &[usize]) -> Rows {
        let width = self.rows.width();
        let row = |&place: &usize| &self.rows.values()[place * width..][..width];
        Rows::new(width, places.iter().flat_map(row).copied().collect())
    }

    /// Tries at `most` so many rows, and gives the place and the answers of each that gets any.
    fn answers(&self, model: &Model, most: usize) -> Result<(Vec<usize>, Vec<Vec<Answer>>)> {
        let (all, tried) = (self.rows.len(), self.rows.len().min(most));
        let places: Vec<_> = (0..tried).map(|row| row * all / tried).collect();
        let outcomes = model.predict_each(&self.rows_at(&places), 0).map_err(Error::input)?;
        Ok(places.into_iter().zip(outcomes).filter_map(|(it, row)| Some((it, row.ok()?))).unzip())
    }

    /// That of the `answers` for the rows at `places`.
    fn accuracy(&self, card: &Card, places: &[usize], answers: &[Vec<Answer>]) -> Accuracy {
        let classes = |(number, head)| Some((number, classes_of(&self.label_names, head)?));
        let classifiers = card.heads.iter().enumerate().filter(|(_, head)| head.has_one_label());
        match classifiers.clone().find_map(classes) {
            _ if self.labels.is_empty() || classifiers.count() == 0 => Accuracy::Unlabelled,
            None => Accuracy::OtherLabels(self.label_names.clone()),
            Some((head, classes)) => {
                let truths = places.iter().map(|&row| Some(classes[self.labels[row] as usize]));
                let correct =
                    answers.iter().zip(truths).filter(|(row, truth)| row[head].label() == *truth);
                Accuracy::Measured { head, correct: correct.count() }
            }
        }
    }
}

/// The class of each label: by name, or else by number.
fn classes_of(labels: &[String], head: &Head) -> Option<Vec<usize>> {
    let index = Index::new(&head.classes);
    let by_name = |label: &String| match index.find(label) {
        Found::At(class) => Some(class),
        Found::Nowhere | Found::Several => None,
    };
    let by_number = |label: &String| label.parse().ok().filter(|&class| class < head.classes.len());
    let named: Option<_> = labels.iter().map(by_name).collect();
    named.or_else(|| labels.iter().map(by_number).collect())
}

/// What widths are chosen to save: the default engine's time on a WAN, in bytes' worth.
pub(crate) fn query_bytes(plan: &Plan) -> u64 {
    Planner::new(plan, Engine::Auto).price(Link::WAN)
}
