//! What was measured and counted, in the shape of its JSON. Bytes are payload, both ways.

use serde::Serialize;
use tacita_plan::Fidelity;
use tacita_protocol::prediction::{Cost, Engine, Prefer, Schedule, Trust};

use super::{ByCause, EachParty};
use crate::link::{Bulk, Link};
use crate::{Machine, Timing};

/// All that `tacita bench MODEL` reports.
#[derive(Debug, Serialize)]
pub struct Results {
    /// Its file's name, without the extension.
    pub model: String,
    /// Where it was measured.
    pub machine: Machine,
    /// In words.
    pub threat_model: &'static str,
    /// The bits of each tensor, from the input on.
    pub widths: Vec<u32>,
    /// For each head of a compiled model, how closely it follows its network.
    pub fidelity: Vec<Fidelity>,
    /// How many make a query, and so each figure but those of [`Batch`].
    pub rows: usize,
    /// What the client chose schedules for.
    pub prefer: Prefer,
    /// Whom the server trusted.
    pub trust: Trust,
    /// `None` on plain loopback.
    pub link: Option<Link>,
    /// What a plain download gets out of that link.
    pub bulk: Option<Bulk>,
    /// The median of `plain`.
    pub plain_seconds: f64,
    /// A query's rows in the clear.
    pub plain: Timing,
    /// The engine that was asked for, or else the default.
    #[serde(flatten)]
    pub first: OfEngine,
    /// Those that make a difference, unless one was asked for.
    pub other_engines: Vec<OfEngine>,
}

impl Results {
    /// The first, and then the others.
    pub fn engines(&self) -> impl Iterator<Item = &OfEngine> + Clone {
        std::iter::once(&self.first).chain(&self.other_engines)
    }
}

/// What one engine costs, as counted and as measured.
#[derive(Debug, Serialize)]
pub struct OfEngine {
    /// Whose figures these are.
    pub engine: Engine,
    /// The client's choice within that, in a few words.
    pub schedule: String,
    /// The same stage by stage.
    pub methods: Schedule,
    /// How many of the rows shared a batch.
    pub batch_rows: usize,
    /// What the client was told, or measured.
    pub planned_link: Link,
    /// The planner's estimate of `private_seconds`.
    pub expected_seconds: f64,
    /// From the counting back end.
    #[serde(flatten)]
    pub cost: Cost,
    /// With the request that starts a query.
    pub counted_bytes: u64,
    /// `None` if it was not run.
    #[serde(flatten)]
    pub measured: Option<Measured>,
    /// Why nothing was measured.
    pub not_run: Option<String>,
    /// Where the cost lies.
    pub layers: Vec<Layer>,
}

/// What real processes took.
#[derive(Debug, Serialize)]
pub struct Measured {
    /// A query on an open connection, with nothing prepared.
    pub private_seconds: f64,
    /// The runs of which that is the median.
    pub private: Timing,
    /// Of such a query.
    pub bytes: u64,
    /// What the client sent of them.
    pub upload_bytes: u64,
    /// What the server sent.
    pub download_bytes: u64,
    /// As the client counted them.
    pub measured_round_trips: u64,
    /// Of such queries.
    pub peak_memory_bytes: EachParty<Option<u64>>,
    /// What a mean one takes of each process, over all its threads.
    pub processor_seconds: EachParty<Option<f64>>,
    /// The least that its bytes and round trips take on the link. 0 on plain loopback.
    pub link_seconds: f64,
    /// What most of its time is spent waiting for.
    pub limit: Limit,
    /// Whether only the first query was timed, and any runs that were asked for.
    pub is_brief: bool,
    /// The handshake, the card, the base OTs and any probes.
    pub setup: Timing,
    /// The same in bytes.
    pub setup_bytes: u64,
    /// Set-up and the first query together.
    pub cold: Timing,
    /// `None` if the query is too large to prepare, or the run was brief.
    pub online_seconds: Option<f64>,
    /// The figures behind `online_seconds`.
    pub prepared: Option<Prepared>,
    /// `None` if rows go one at a time in any case.
    pub batch: Option<Batch>,
    /// `private_seconds` on the same link without its loss.
    pub lossless_seconds: Option<f64>,
    /// How many answers were compared with those in the clear.
    pub checked_rows: usize,
    /// Of all runs with this engine on the link as given.
    pub total_bytes: u64,
}

/// What sets a query's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    /// A faster machine would gain more than a faster link.
    Processor,
    /// Its rate, its round trips or its loss.
    Link,
}

impl Limit {
    /// The processor, if the link's own time is under half, and the parties' work explains half of the rest.
    pub(super) fn of(seconds: f64, link_seconds: f64, work: EachParty<Option<f64>>) -> Self {
        let work = work.server.zip(work.client).map(|(server, client)| server + client);
        let is_busy =
            link_seconds == 0.0 || work.is_none_or(|it| 2.0 * it >= seconds - link_seconds);
        if 2.0 * link_seconds < seconds && is_busy { Self::Processor } else { Self::Link }
    }
}

/// A query, split at the moment when its rows are known.
#[derive(Debug, Serialize)]
pub struct Prepared {
    /// Before the row is known.
    pub ahead: Timing,
    /// The same in bytes.
    pub ahead_bytes: u64,
    /// From the row to its answer.
    pub online: Timing,
    /// The same in bytes.
    pub online_bytes: u64,
}

/// A query of several rows, which share their round trips.
#[derive(Debug, Serialize)]
pub struct Batch {
    /// In one query.
    pub rows: usize,
    /// The query's time over its rows.
    pub per_row: Timing,
    /// The same in bytes.
    pub bytes_per_row: u64,
    /// With batches of this size, where the system says.
    pub peak_memory_bytes: EachParty<Option<u64>>,
}

/// The input, a stage or the output.
#[derive(Debug, Serialize)]
pub struct Layer {
    /// For a person to read.
    pub name: String,
    /// Counted, like the rest but the times.
    pub and_gates: u64,
    /// The oblivious transfers that feed it.
    pub ots: u64,
    /// Counted.
    pub bytes: u64,
    /// They add up to `bytes`.
    pub bytes_by_cause: ByCause<u64>,
    /// Means, from runs of their own.
    pub seconds: Option<EachParty<ByCause<f64>>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_processor_is_blamed_only_for_time_that_it_was_busy() {
        let limit =
            |link, work| Limit::of(1.0, link, EachParty { server: Some(work), client: Some(work) });
        assert_eq!([limit(0.0, 0.0), limit(0.1, 0.6)], [Limit::Processor; 2]);
        // A full link; and one that loses packets, so that nobody works.
        assert_eq!([limit(0.9, 0.6), limit(0.1, 0.05)], [Limit::Link; 2]);
    }
}
