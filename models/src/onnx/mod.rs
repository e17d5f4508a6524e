//! ONNX files to float networks, and back.
//!
//! Import runs the graph on one row, with tensors whose cells either are known or refer to a number
//! that the network computes. Rearranging and constant folding are then the same code, and only
//! arithmetic on the row adds nodes to the network.

mod answer;
mod builder;
mod call;
mod elementwise;
mod endings;
mod export;
mod free_axes;
mod functions;
mod graph;
mod grid;
mod heads;
mod inputs;
mod jump;
pub mod limits;
mod maps;
mod operators;
mod pipeline;
mod products;
mod proto;
mod stored;
mod tableless;
mod tensor;
#[cfg(test)]
mod tests;
mod tidy;
mod trees;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use export::export;
pub use pipeline::Sort;

use crate::float::Network;
use crate::pipeline::Pipeline;

/// The result of a step of import, or why the step is refused.
type Outcome<T> = Result<T, String>;

/// Why a file gives no network.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be opened or read.
    #[error("cannot read the ONNX file: {0}")]
    Read(#[from] std::io::Error),
    /// The bytes are no ONNX model, or are past a limit.
    #[error("not a usable ONNX file: {0}")]
    Invalid(String),
    /// Each offending node with its operator, or else a weight or an output, and the reason.
    #[error("this ONNX graph is not supported:\n  {}", .0.join("\n  "))]
    Unsupported(Vec<String>),
}

/// Imports a file, whose weights may lie in other files within its folder.
pub fn import(path: &Path) -> Result<Network, Error> {
    import_for(path, |_| None)
}

/// As [`import`]. An input with axes of free length gets the `row_shape` of its name.
pub fn import_for(
    path: &Path,
    row_shape: impl Fn(&str) -> Option<Vec<usize>>,
) -> Result<Network, Error> {
    let mut model = read(path)?;
    free_axes::fix(&mut model, row_shape);
    graph::import(&model, path.parent())
}

/// The pipeline in a file, if `is_wanted` takes its sort for one.
pub fn import_pipeline(
    path: &Path,
    is_wanted: impl Fn(Sort) -> bool,
) -> Result<Option<Pipeline>, Error> {
    let model = read(path)?;
    is_wanted(pipeline::sort(&model)).then(|| pipeline::import(&model, path.parent())).transpose()
}

/// The same for a model that holds all its weights.
pub fn import_pipeline_bytes(
    bytes: &[u8],
    is_wanted: impl Fn(Sort) -> bool,
) -> Result<Option<Pipeline>, Error> {
    let model = parse(bytes)?;
    is_wanted(pipeline::sort(&model)).then(|| pipeline::import(&model, None)).transpose()
}

/// The other files in which the one at `path` keeps weights.
pub fn weight_files(path: &Path) -> Vec<PathBuf> {
    let mut graphs = Vec::from_iter(read(path).ok().and_then(|model| model.graph));
    let mut tensors = Vec::new();
    while let Some(graph) = graphs.pop() {
        tensors.extend(graph.initializers);
        for attribute in graph.nodes.into_iter().flat_map(|node| node.attributes) {
            tensors.extend(attribute.tensor.map(|tensor| *tensor));
            graphs.extend(attribute.graph.map(|graph| *graph));
        }
    }
    let entries = tensors.into_iter().flat_map(|tensor| tensor.external);
    entries.filter(|it| it.key == "location").map(|it| path.with_file_name(it.value)).collect()
}

fn read(path: &Path) -> Result<proto::Model, Error> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    parse(&bytes)
}

fn parse(bytes: &[u8]) -> Result<proto::Model, Error> {
    proto::Model::read(bytes).and_then(functions::inline).map_err(Error::Invalid)
}

/// Imports a model that holds all its weights.
pub fn import_bytes(bytes: &[u8]) -> Result<Network, Error> {
    graph::import(&parse(bytes)?, None)
}

/// Text from the file, made short and safe to show.
fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(120).collect::<String>())
}
