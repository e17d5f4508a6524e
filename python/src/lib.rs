//! `tacita._native`: only what Python cannot do itself. `tacita/_native.pyi` lists its types.

mod answers;
mod arrays;
mod federation;
mod model;
mod pipeline;
mod prediction;
mod trainer;
mod worker;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tacita::Error;
use tacita::parts::data::Column;
use tacita::parts::data::escape::{listed, quoted};
use tacita::parts::data::names::{Found, Index};

mod exceptions {
    pyo3::import_exception!(tacita._errors, Error);
    pyo3::import_exception!(tacita._errors, InputError);
    pyo3::import_exception!(tacita._errors, UnopenedError);
}

/// Bad input is what the command line exits with status 2 for.
fn raise(error: impl Into<Error>) -> PyErr {
    match error.into() {
        Error::Input(message) => exceptions::InputError::new_err(message),
        other => exceptions::Error::new_err(other.to_string()),
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types serialise")
}

#[pyfunction]
fn run(py: Python, interpreter: PathBuf, arguments: Vec<OsString>) -> u8 {
    py.detach(|| tacita::cli::run_in_python(interpreter, arguments))
}

#[pyfunction]
fn keygen(py: Python, name: PathBuf) -> PyResult<String> {
    py.detach(|| tacita::keys::generate(&name)).map(|key| key.public().to_string()).map_err(raise)
}

/// The place of each of `names` in `among`, matched as the names in a file are.
#[pyfunction]
fn find(what: &str, names: Vec<String>, among: Vec<String>) -> PyResult<Vec<usize>> {
    let index = Index::new(&among);
    let place = |name: &String| match index.find(name) {
        Found::At(place) => Ok(place),
        Found::Several => Err(format!("{} fits more than one of the {what}", quoted(name))),
        Found::Nowhere => {
            Err(format!("{} is not among the {what} {}", quoted(name), listed(&among)))
        }
    };
    names.iter().map(place).collect::<Result<_, _>>().map_err(exceptions::InputError::new_err)
}

/// See [`Column::read`].
#[pyfunction]
fn read_cells(
    py: Python,
    categories: Vec<String>,
    missing_codes: Vec<f32>,
    takes_others: bool,
    is_verbatim: bool,
    texts: Vec<String>,
) -> (Py<PyByteArray>, Vec<(usize, String)>) {
    let column =
        Column { name: String::new(), categories, missing_codes, takes_others, is_verbatim };
    let (values, unreadable) = column.read(&texts);
    (PyByteArray::new(py, bytemuck::cast_slice(&values)).unbind(), unreadable)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::answers::{Answers, Pace};
    #[pymodule_export]
    use super::federation::{Coordinator, describe_job, earlier_outcome, join, join_custom, train};
    #[pymodule_export]
    use super::model::{Model, compile, train_wisard};
    #[pymodule_export]
    use super::pipeline::{Graph, Pipeline};
    #[pymodule_export]
    use super::prediction::{Client, Server};
    #[pymodule_export]
    use super::trainer::describe_custom_job;
    #[pymodule_export]
    use super::{find, keygen, read_cells, run};
}
