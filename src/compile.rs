//! From an ONNX file and calibration data to a model, with a check of the result.

use std::path::Path;

use tacita_data::names::{Found, Index};
use tacita_data::{Column, Description, Reader, Request, Rows, Schema, describe, inert};
use tacita_models::card::Head;
use tacita_models::float::Network;
use tacita_models::integer::Plan;
use tacita_models::quantise::{self, Agreement, Fit, Reveal, Settings, Tuned};
use tacita_models::{Model, onnx};
use tacita_protocol::prediction::{Engine, cost};

use crate::error::{Error, Result};

/// The result is checked on as many rows as take this many products, within these bounds.
const CHECK_PRODUCTS: usize = 2 << 30;
const CHECK_ROWS: (usize, usize) = (200, 10_000);
/// More changed labels than this share, beyond doubt, are an error whatever the scores do.
const CHANGED_LABELS: f64 = 0.03;

/// The choices of `tacita compile`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// The calibration table's column of labels, which is not a feature
    #[arg(long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// The network's inputs in order [default: the table's columns, less the label]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub features: Vec<String>,
    /// The classes in the order of the network's scores [default: its own names, or numbers]
    #[arg(long, value_name = "A,B", value_delimiter = ',', allow_hyphen_values = true)]
    pub classes: Vec<String>,
    /// What a client learns of each row
    #[arg(long, value_name = "label|scores", default_value = "label")]
    pub reveal: Reveal,
    /// With two classes, the probability above which the label is the second [default: 0.5]
    #[arg(long, value_name = "P")]
    pub threshold: Option<f64>,
    /// Fix the width of inputs and activations, as far as more bits help [default: chosen for each layer]
    #[arg(long, value_name = "N")]
    pub bits: Option<u32>,
    /// Keep a model that misses its tolerance
    #[arg(long)]
    pub accept_error: bool,
}

pub struct Compiled {
    pub model: Model,
    /// For each head.
    pub fits: Vec<Fit>,
    more_bits_help: bool,
    /// How many calibration rows the rest was measured on, and how many more got no answer.
    pub checked_rows: usize,
    pub unanswered_rows: usize,
    /// For each head.
    pub agreements: Vec<Agreement>,
    pub accuracy: Accuracy,
}

impl Compiled {
    /// How the model falls short of the float network, if it does.
    pub fn shortfall(&self) -> Option<String> {
        let expected = CHANGED_LABELS * self.checked_rows as f64;
        let changed = self.agreements.iter().filter_map(|head| head.equal_labels);
        let changed = changed.map(|equal| self.checked_rows - equal).max().unwrap_or(0);
        let miss = match self.fits.iter().find(|fit| !fit.is_within_tolerance()) {
            Some(fit) => format!("the model misses the network's scores by {fit}"),
            None if changed as f64 > expected + 2.0 * expected.sqrt() => {
                format!("{changed} of {} labels differ from the network's", self.checked_rows)
            }
            None => return None,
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

pub enum Accuracy {
    Unlabelled,
    /// The data has these labels, which are not the classes of any head.
    OtherLabels(Vec<String>),
    /// How many of the checked rows got their label from this head.
    Measured {
        head: usize,
        correct: usize,
    },
}

/// Calibration rows, and for each the place of its label among `label_names` if it has one.
pub struct Calibration {
    pub schema: Schema,
    pub rows: Rows,
    pub labels: Vec<u32>,
    pub label_names: Vec<String>,
}

pub fn compile_files(network: &Path, calibration: &Path, options: &Options) -> Result<Compiled> {
    let network = onnx::import(network).map_err(|cause| Error::in_file(network, cause))?;
    compile(&network, &Calibration::read(calibration, &network, options)?, options)
}

pub fn compile(
    network: &Network,
    calibration: &Calibration,
    options: &Options,
) -> Result<Compiled> {
    let settings = Settings {
        label: options.label.clone(),
        classes: options.classes.iter().map(|class| class.trim().into()).collect(),
        reveal: options.reveal,
        threshold: options.threshold,
        bits: options.bits,
        accept_error: options.accept_error,
        ..Settings::new(calibration.schema.clone())
    };
    let bytes = |plan: &Plan| cost(plan, Engine::default()).bytes();
    let tuned = quantise::tune(network, &settings, &calibration.rows, &bytes);
    let Tuned { model, fits, more_bits_help } = tuned.map_err(|error| match error {
        quantise::Error::Inexact(_) => inexact(error),
        _ => Error::input(error),
    })?;

    let card = model.card();
    card.check_names().map_err(Error::input)?;
    let most = (CHECK_PRODUCTS / card.plan.products().max(1)).clamp(CHECK_ROWS.0, CHECK_ROWS.1);
    let (all, tried) = (calibration.rows.len(), calibration.rows.len().min(most));
    let width = calibration.rows.width();
    let rows_at = |places: &[usize]| {
        let row = |&place: &usize| &calibration.rows.values()[place * width..][..width];
        Rows::new(width, places.iter().flat_map(row).copied().collect())
    };
    let places: Vec<_> = (0..tried).map(|row| row * all / tried).collect();
    let outcomes = model.predict_each(&rows_at(&places), 0).map_err(Error::input)?;
    let answered = places.into_iter().zip(outcomes).filter_map(|(it, row)| Some((it, row.ok()?)));
    let (places, answers): (Vec<_>, Vec<_>) = answered.unzip();
    let (rows, checked_rows) = (rows_at(&places), places.len());
    let agreements = quantise::agreements(network, card, &rows, &answers);

    let classes = |(number, head)| Some((number, classes_of(&calibration.label_names, head)?));
    let accuracy = match card.heads.iter().enumerate().find_map(classes) {
        _ if calibration.labels.is_empty() || card.heads.iter().all(|it| it.classes.is_empty()) => {
            Accuracy::Unlabelled
        }
        None => Accuracy::OtherLabels(calibration.label_names.clone()),
        Some((head, classes)) => {
            let truths = places.iter().map(|&row| Some(classes[calibration.labels[row] as usize]));
            let correct =
                answers.iter().zip(truths).filter(|(row, truth)| row[head].label() == *truth);
            Accuracy::Measured { head, correct: correct.count() }
        }
    };
    let unanswered_rows = tried - checked_rows;
    let compiled = Compiled {
        model,
        fits,
        more_bits_help,
        checked_rows,
        unanswered_rows,
        agreements,
        accuracy,
    };
    match compiled.shortfall() {
        Some(why) if options.bits.is_none() && !options.accept_error => Err(inexact(why)),
        _ => Ok(compiled),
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

impl Calibration {
    pub fn read(path: &Path, network: &Network, options: &Options) -> Result<Self> {
        let (features, labelled) = match describe(path).map_err(Error::input)? {
            Description::Table { header } => {
                let features =
                    features(header, options).map_err(|why| Error::in_file(path, why))?;
                (features, options.label.is_some())
            }
            Description::Array { labelled, .. } | Description::Images { labelled } => {
                (options.features.clone(), labelled)
            }
        };
        let schema = schema(network, &features)?;
        let request = Request::new(&schema);
        let request =
            if labelled { request.labelled(options.label.as_deref(), &[]) } else { request };
        let mut reader = Reader::open(path, request).map_err(Error::input)?;
        let batch = reader.read_all().map_err(Error::input)?;
        let label_names = reader.classes().to_vec();
        Ok(Self { schema, rows: batch.rows, labels: batch.labels, label_names })
    }
}

/// The rows that `network` takes: a table with these columns, or without any an array.
pub fn schema(network: &Network, names: &[String]) -> Result<Schema> {
    let shape = Schema::Array(network.input_shape.clone());
    if names.is_empty() {
        return Ok(shape);
    }
    if names.len() != shape.width() {
        let (inputs, count, names) = (shape.width(), names.len(), inert::listed(names));
        return Err(Error::input(format_args!(
            "the network takes {inputs} values, but there are {count} features ({names}); \
             name the label's column with --label, or the features with --features"
        )));
    }
    Ok(Schema::Table(names.iter().map(|name| Column::number(name.trim())).collect()))
}

/// The names of the network's inputs, for a table with `header`.
fn features(mut header: Vec<String>, options: &Options) -> Result<Vec<String>, String> {
    let Some(label) = &options.label else {
        return Ok(if options.features.is_empty() { header } else { options.features.clone() });
    };
    let (name, index) = (inert::quoted(label), Index::new(&header));
    let Found::At(place) = index.find(label) else {
        return Err(format!("no one column is named {name}; there are {}", inert::listed(&header)));
    };
    if options
        .features
        .iter()
        .any(|feature| matches!(index.find(feature), Found::At(it) if it == place))
    {
        return Err(format!("the label {name} cannot also be a feature"));
    }
    header.remove(place);
    Ok(if options.features.is_empty() { header } else { options.features.clone() })
}
