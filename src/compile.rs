//! From an ONNX file and calibration data to a model, with a check of the result.

use std::path::Path;

use tacita_data::names::{Found, Index};
use tacita_data::{Column, Description, Reader, Request, Rows, Schema, describe, inert};
use tacita_models::card::Head;
use tacita_models::float::Network;
use tacita_models::integer::Plan;
use tacita_models::quantise::{self, Agreement, Reveal, Settings};
use tacita_models::{Model, onnx};
use tacita_protocol::prediction::{Engine, cost};

use crate::error::{Error, Result};

/// The result is checked on as many rows as take this many products, within these bounds.
const CHECK_PRODUCTS: usize = 2 << 30;
const CHECK_ROWS: (usize, usize) = (200, 10_000);
const POOR_AGREEMENT: f64 = 0.97;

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
    /// Fix the width of inputs and activations [default: chosen for each layer]
    #[arg(long, value_name = "N")]
    pub bits: Option<u32>,
}

pub struct Compiled {
    pub model: Model,
    /// How many calibration rows the rest was measured on.
    pub checked_rows: usize,
    /// For each head.
    pub agreements: Vec<Agreement>,
    pub accuracy: Accuracy,
}

impl Compiled {
    /// Whether so many of a head's labels differ from the float network's that the user is warned.
    pub fn is_poor(&self, head: &Agreement) -> bool {
        let enough = POOR_AGREEMENT * self.checked_rows as f64;
        head.equal_labels.is_some_and(|equal| (equal as f64) < enough)
    }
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
        ..Settings::new(calibration.schema.clone())
    };
    let bytes = |plan: &Plan| cost(plan, Engine::default()).bytes();
    let model =
        quantise::from_rows(network, &settings, &calibration.rows, &bytes).map_err(Error::input)?;

    let card = model.card();
    card.check_names().map_err(Error::input)?;
    let most = (CHECK_PRODUCTS / card.plan.products().max(1)).clamp(CHECK_ROWS.0, CHECK_ROWS.1);
    let (all, checked_rows) = (calibration.rows.len(), calibration.rows.len().min(most));
    let places = (0..checked_rows).map(|row| row * all / checked_rows);
    let width = calibration.rows.width();
    let values = places.clone().flat_map(|row| &calibration.rows.values()[row * width..][..width]);
    let rows = Rows::new(width, values.copied().collect());
    let answers = model.predict(&rows, 0).map_err(Error::input)?;
    let agreements = quantise::agreements(network, card, &rows, &answers);

    let classes = |(number, head)| Some((number, classes_of(&calibration.label_names, head)?));
    let accuracy = match card.heads.iter().enumerate().find_map(classes) {
        _ if calibration.labels.is_empty() || card.heads.iter().all(|it| it.classes.is_empty()) => {
            Accuracy::Unlabelled
        }
        None => Accuracy::OtherLabels(calibration.label_names.clone()),
        Some((head, classes)) => {
            let truths = places.map(|row| Some(classes[calibration.labels[row] as usize]));
            let correct =
                answers.iter().zip(truths).filter(|(row, truth)| row[head].label() == *truth);
            Accuracy::Measured { head, correct: correct.count() }
        }
    };
    Ok(Compiled { model, checked_rows, agreements, accuracy })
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
