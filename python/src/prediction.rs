//! Both ends of a private prediction.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use tacita::server::{self, Settings};
use tacita::{Error, Result, client, keys};

use crate::answers::{Answers, Lull, Pace};
use crate::arrays::Numbers;
use crate::model::{Model, describe};
use crate::worker::Worker;
use crate::{json, raise};

#[pyclass(frozen, module = "tacita._native")]
pub struct Server {
    #[pyo3(get)]
    address: String,
    running: Mutex<Option<server::Server>>,
}

#[pymethods]
impl Server {
    #[new]
    fn new(
        py: Python,
        models: Vec<(String, Py<Model>)>,
        access: (PathBuf, Vec<PathBuf>, String),
        settings: (String, bool, Option<u64>, Option<PathBuf>),
    ) -> PyResult<Self> {
        let ((key, allow, listen), (engine, trusts_clients, budget, state)) = (access, settings);
        let engine = engine.parse().map_err(Error::input).map_err(raise)?;
        let budget = budget.unwrap_or(Settings::DEFAULT.budget);
        let trust = server::trust(trusts_clients);
        let settings = Settings { engine, trust, budget, state, ..Settings::DEFAULT };
        let models = models.iter().map(|(name, model)| (name.clone(), (*model.get().0).clone()));
        let started = py.detach(|| server::start(&key, &allow, &listen, models, settings));
        let (server, _) = started.map_err(raise)?;
        Ok(Self { address: server.address().to_string(), running: Mutex::new(Some(server)) })
    }

    fn close(&self, py: Python) {
        py.detach(|| drop(self.running.lock().unwrap_or_else(PoisonError::into_inner).take()));
    }
}

#[pyclass(frozen, module = "tacita._native")]
pub struct Client {
    #[pyo3(get)]
    description: String,
    #[pyo3(get)]
    most_rows: usize,
    #[pyo3(get)]
    is_trusted: bool,
    reading: client::Allowance,
    lull: Lull,
    handle: client::Handle,
    client: Arc<Mutex<client::Replicas>>,
    worker: Worker,
}

#[pymethods]
impl Client {
    #[new]
    fn new(
        py: Python,
        addresses: Vec<String>,
        server_key: PathBuf,
        key: PathBuf,
        wanted: (Option<String>, Option<String>),
        limits: (usize, Option<u32>),
        goal: (Option<String>, String),
    ) -> PyResult<Self> {
        let ((connections, memory), (link, prefer), (model, card)) = (limits, goal, wanted);
        let refuse = |name| move |why| raise(Error::input(format!("{name}: {why}")));
        let link = link.map(|link| link.parse()).transpose().map_err(refuse("link"))?;
        let card = card
            .map(|card| card.parse())
            .transpose()
            .map_err(|why: &str| raise(Error::input(format!("card: {why}"))))?;
        let prefer = prefer.parse().map_err(refuse("prefer"))?;
        let worker = Worker::start()?;
        let client = worker.run(py, None, move |_| {
            let (server_keys, identity) =
                (keys::read_public(&server_key)?, keys::read_identity(&key)?);
            let memory = memory.map_or(client::DEFAULT_MEMORY, |mib| u64::from(mib) << 20);
            let options = client::Options {
                model,
                connections,
                memory,
                link,
                prefer,
                card,
                ..Default::default()
            };
            Ok(client::Replicas::connect(&addresses, server_keys, &identity, options)?)
        })?;
        let (description, handle) = (describe(client.card()), client.handle().clone());
        let (most_rows, reading) = (client.most_rows(), client::Allowance::reading(client.card()));
        Ok(Self {
            description,
            most_rows,
            is_trusted: client.trust() == client::Trust::Client,
            reading,
            lull: Lull::default(),
            handle,
            client: Arc::new(client.into()),
            worker,
        })
    }

    fn is_connected(&self) -> bool {
        self.handle.is_connected()
    }

    fn start_reading(&self) -> Pace {
        self.lull.wait();
        Pace(client::Pace::start(), self.reading)
    }

    fn predict(&self, py: Python, rows: &Bound<PyAny>) -> PyResult<Answers> {
        let (rows, lull) = (Numbers::copy(rows)?, self.lull.clone());
        self.with(py, move |client| {
            // The card's codes for a missing value are looked for here, and its pixels restored.
            let pace = client::Pace::start();
            let (rows, unreadable) = rows.into_any_rows(&client.card().schema)?;
            pace.finish(client::Allowance::encoding(client.card()), rows.len());
            Ok(Answers::ask(client, &rows, lull)?.explained(unreadable))
        })
    }

    fn prepare(&self, py: Python, rows: usize) -> PyResult<()> {
        self.with(py, move |client| Ok(client.prepare(rows)?))
    }

    fn stats(&self, py: Python) -> PyResult<String> {
        self.with(py, |client| Ok(json(client.stats())))
    }

    fn close(&self, py: Python) {
        self.lull.wait();
        // A call that is under way holds the lock, and ends through the handle.
        py.detach(|| match self.client.try_lock() {
            Ok(mut client) => client.close(),
            Err(_) => self.handle.close(),
        });
    }
}

impl Client {
    /// Calls from several threads take turns.
    fn with<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&mut client::Replicas) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let client = self.client.clone();
        self.lull.wait();
        self.worker.run(py, Some(&|| self.handle.close()), move |_| {
            work(&mut client.lock().unwrap_or_else(PoisonError::into_inner))
        })
    }
}
