//! A call's answers on their way to Python, and the waits that hide Python's own work on them.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use tacita_client::prediction::{self as client, Allowance};
use tacita_models::{Answer, card::EncodeError};

use crate::arrays::{flatten, number_bytes};
use crate::exceptions::UnopenedError;

/// For turning a frame into an array, where a column of text takes longest.
const READING_FRAME: Allowance = Allowance {
    fixed: Duration::from_micros(900),
    per_row: Duration::from_micros(3),
    per_number: Duration::from_nanos(200),
};
/// For turning numbers into labels, or into an exception.
const HANDING_OVER: Allowance =
    Allowance { fixed: Duration::from_micros(50), ..Allowance::IN_MEMORY };

/// The reading of a frame, which a server must not be able to time.
#[pyclass(frozen, module = "tacita._native")]
pub struct Pace(client::Pace);

#[pymethods]
impl Pace {
    #[new]
    fn new() -> Self {
        Self(client::Pace::start())
    }

    fn finish(&self, py: Python, rows: usize, width: usize) {
        py.detach(|| self.0.finish(READING_FRAME.of(rows, width)));
    }
}

#[pyclass(frozen, module = "tacita._native")]
#[derive(Default)]
pub struct Answers {
    numbers: Vec<f64>,
    /// The place of each refused row, from 0, and the reason.
    #[pyo3(get)]
    refusals: Vec<(usize, String)>,
    unopened: Option<String>,
    /// Since when a server has been waiting, and for how long it should.
    watched: Option<(client::Pace, Duration)>,
}

impl Answers {
    pub fn new(rows: impl IntoIterator<Item = Result<Vec<Answer>, EncodeError>>) -> Self {
        let mut refusals = Vec::new();
        let answered = rows.into_iter().enumerate().filter_map(|(place, row)| {
            row.map_err(|reason| refusals.push((place, reason.to_string()))).ok()
        });
        Self { numbers: flatten(answered.collect()), refusals, ..Self::default() }
    }

    /// What `servers` say about `rows`. Whatever depends on the rows is held back until `settle`.
    pub fn ask(
        servers: &mut client::Replicas,
        rows: &tacita_data::Rows,
    ) -> Result<Self, client::Error> {
        let outcome = servers.predict(rows);
        let (pace, width) = (client::Pace::start(), client::answer_width(servers.card()));
        let answers = match outcome {
            Ok(rows) => Self::new(rows.into_iter().map(|row| Ok(row.answers))),
            Err(client::Error::Refused(rows)) => {
                Self::new(rows.into_iter().map(|row| Ok(row?.answers)))
            }
            Err(error @ client::Error::Unopened { .. }) => {
                Self { unopened: Some(error.to_string()), ..Self::default() }
            }
            Err(error) => return Err(error),
        };
        Ok(Self { watched: Some((pace, HANDING_OVER.of(rows.len(), width))), ..answers })
    }
}

#[pymethods]
impl Answers {
    /// Those of the rows that were answered.
    fn numbers(&self, py: Python) -> Py<PyByteArray> {
        number_bytes(py, &self.numbers)
    }

    /// Call this last of all.
    fn settle(&self, py: Python) -> PyResult<()> {
        if let Some((pace, allowance)) = self.watched {
            py.detach(|| pace.finish(allowance));
        }
        self.unopened.clone().map_or(Ok(()), |message| Err(UnopenedError::new_err(message)))
    }
}
