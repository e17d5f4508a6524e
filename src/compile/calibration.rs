//! Calibration data, and the schema that a model gets from it.

use std::path::Path;

use tacita_data::names::{Found, Index};
use tacita_data::{Column, Description, Element, Reader, Request, Rows, Schema, describe, escape};
use tacita_models::float::Network;
use tacita_models::quantise::Reservoir;

use super::images::{Port, Unnamed};
use super::{Options, several};
use crate::{Error, Result};

/// Typical rows, from which a model gets its ranges and widths, and on which it is checked.
pub struct Calibration {
    pub(super) schema: Schema,
    pub(super) rows: Rows,
    /// For each row, the place of its label among `label_names`, if it has one.
    pub(super) labels: Vec<u32>,
    pub(super) label_names: Vec<String>,
    /// Whether each row came with several labels or targets, which are not kept.
    pub has_several_labels: bool,
}

impl Calibration {
    /// Reads a table, an array or a folder of photos, as `network` takes it. Of a large one it
    /// keeps a random sample.
    pub fn read(path: &Path, network: &Network, options: &Options) -> Result<Self> {
        let (features, data, labels) = match describe(path)? {
            Description::Table { header } => {
                let (features, labels) =
                    features(header, options).map_err(|why| Error::in_file(path, why))?;
                (features, Unnamed::Array { is_flat: true }, labels)
            }
            Description::Array { shape, labelled, several_labels } => {
                let is_input = network.inputs.iter().any(|input| input.name == "y");
                let labels = if several_labels { 2 } else { labelled.into() };
                let labels = if is_input { 0 } else { labels };
                (options.features.clone(), Unnamed::Array { is_flat: shape.len() < 2 }, labels)
            }
            Description::Images { labelled } => {
                (options.features.clone(), Unnamed::Photos, labelled.into())
            }
        };
        let (mut classes, mut label_names) = (Vec::new(), Vec::new());
        let read = |schema: &Schema| {
            let request = Request::new(schema);
            let request =
                if labels == 1 { request.labelled(options.label.as_deref(), &[]) } else { request };
            let mut reader = Reader::open(path, request)?;
            options.progress.begin("reading rows", reader.total_rows().unwrap_or(0) as usize);
            let mut reservoir = Reservoir::new(schema);
            while let Some(batch) = reader.next_batch(reader.batch_rows())? {
                reservoir.add(&batch.rows, &batch.labels).map_err(Error::input)?;
                options.progress.advance(batch.len());
            }
            let (rows, labels) = reservoir.finish();
            (classes, label_names) = (labels, reader.classes().to_vec());
            Ok((rows, elements(schema, |name| reader.element_of(name))))
        };
        let unlabelled = Self::new(network, options, &features, data, read)?;
        Ok(Self { labels: classes, label_names, has_several_labels: labels > 1, ..unlabelled })
    }

    /// An array of this `shape` in memory. `read` gives its rows by a schema, and the type of each
    /// input.
    pub fn of_array(
        network: &Network,
        options: &Options,
        shape: &[usize],
        read: impl FnOnce(&Schema) -> Result<(Rows, Vec<Element>)>,
    ) -> Result<Self> {
        let data = Unnamed::Array { is_flat: shape.len() < 3 };
        Self::new(network, options, &options.features, data, read)
    }

    fn new(
        network: &Network,
        options: &Options,
        features: &[String],
        data: Unnamed,
        read: impl FnOnce(&Schema) -> Result<(Rows, Vec<Element>)>,
    ) -> Result<Self> {
        let (images, port) = (&options.images, Port::only(network));
        let read_by = match features {
            names if !network.inputs.is_empty() => several::schema(network, images, names),
            [] => images.schema(&port, data),
            names => images.check_absent().and_then(|()| table(network, names)),
        };
        let read_by = read_by.map_err(Error::input)?;
        let (rows, elements) = read(&read_by)?;
        let schema = match network.inputs[..] {
            [] => images.settle(&port, read_by, data, (&rows, elements[0])),
            _ => several::settle(network, images, read_by, (&rows, &elements)),
        };
        Ok(Self::unlabelled(schema.map_err(Error::input)?, rows))
    }

    pub(super) fn unlabelled(schema: Schema, rows: Rows) -> Self {
        let (labels, label_names) = Default::default();
        Self { schema, rows, labels, label_names, has_several_labels: false }
    }
}

/// One for each input, or else for the only one.
fn elements(schema: &Schema, of: impl Fn(&str) -> Element) -> Vec<Element> {
    match schema.inputs() {
        [] => vec![of("")],
        inputs => inputs.iter().map(|input| of(&input.name)).collect(),
    }
}

fn table(network: &Network, names: &[String]) -> Result<Schema, String> {
    let (inputs, count) = (network.input_shape.iter().product::<usize>(), names.len());
    if count != inputs {
        return Err(format!(
            "the network takes {inputs} values, but there are {count} features ({}); name the \
             label's column with --label, or the features with --features",
            escape::listed(names)
        ));
    }
    Ok(Schema::Table(names.iter().map(|name| Column::number(name.trim())).collect()))
}

/// The columns that `label` names in a table with `header`: one, or several between commas.
pub fn label_columns<'a>(label: &'a str, header: &[String]) -> Vec<&'a str> {
    match Index::new(header).find(label) {
        Found::Nowhere => label.split(',').collect(),
        _ => vec![label],
    }
}

/// The names of the network's inputs, for a table with `header`, and how many columns hold labels.
pub(super) fn features(
    header: Vec<String>,
    options: &Options,
) -> Result<(Vec<String>, usize), String> {
    let index = Index::new(&header);
    let mut places = Vec::new();
    for label in options.label.iter().flat_map(|label| label_columns(label, &header)) {
        let (name, found) = (escape::quoted(label), index.find(label));
        let Found::At(place) = found else {
            return Err(format!(
                "no one column is named {name}; there are {}",
                escape::listed(&header)
            ));
        };
        if options.features.iter().any(|feature| index.find(feature) == found) {
            return Err(format!("the label {name} cannot also be a feature"));
        }
        places.push(place);
    }
    let others = header.into_iter().enumerate().filter(|(place, _)| !places.contains(place));
    let features = match &options.features[..] {
        [] => others.map(|(_, name)| name).collect(),
        given => given.to_vec(),
    };
    Ok((features, places.len()))
}
