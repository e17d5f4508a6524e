//! What a figure was measured on.

use serde::Serialize;
use tacita_crypto::primitives::Backend;

/// Both parties run on it.
#[derive(Clone, Debug, Serialize)]
pub struct Machine {
    /// Its model, where the system says, and otherwise its architecture.
    pub processor: String,
    /// How many can run at once.
    pub threads: usize,
    /// Which instructions do the hashing.
    pub aes_backend: &'static str,
    /// The operating system.
    pub system: &'static str,
    /// Of Tacita.
    pub version: &'static str,
    /// If not, the times say little.
    pub is_release_build: bool,
}

impl Machine {
    pub(crate) fn this() -> Self {
        let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        Self {
            processor: model.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).into(),
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            aes_backend: Backend::fastest().name(),
            system: std::env::consts::OS,
            version: env!("CARGO_PKG_VERSION"),
            is_release_build: !cfg!(debug_assertions),
        }
    }
}

impl std::fmt::Display for Machine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { processor, threads, aes_backend, system, version, is_release_build } = self;
        let build = if *is_release_build { "" } else { ", a debug build," };
        write!(
            formatter,
            "Tacita {version}{build} on {system}: {processor}, {threads} threads, {aes_backend}"
        )
    }
}
