//! What privacy costs for one model: in the clear against private, for each engine.

mod party;
mod profile;
mod results;
mod rig;
pub mod summary;
pub mod sweep;

use std::hint::black_box;
use std::num::NonZeroUsize;
use std::time::Instant;

use tacita_client::prediction::Forecast;
use tacita_data::escape;
use tacita_plan::Model;
use tacita_plan::integer::{self, Plan};
use tacita_protocol::prediction::{Cost, Engine, Planner, Trust};

use crate::link::{self, Link};
use crate::{Error, Launcher, Machine, Runs, Timing};
pub use party::Spent;
pub(crate) use party::obey;
pub use profile::ByCause;
pub(crate) use profile::CAUSES;
pub use results::{Batch, Layer, Limit, Measured, OfEngine, Prepared, Results};
pub use rig::{EachParty, Rig, Setting, Subject};

/// An engine that is there only for comparison is not run if it is expected to take longer.
const MOST_SECONDS_UNASKED: f64 = 1.0;
/// A batch has no more rows than would take this long one by one.
const BATCH_SECONDS: f64 = 3.0;

/// One run of `tacita bench MODEL`.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    /// Starts the server and the client.
    pub launcher: &'a Launcher,
    /// The model and its rows.
    pub subject: Subject<'a>,
    /// Its engine is measured first.
    pub setting: Setting,
    /// In each query.
    pub rows: usize,
    /// Whether to time only one connection's first query, and as many more as `runs` states.
    pub is_brief: bool,
    /// An engine is run briefly in any case if one query is expected to take longer than this.
    pub brief_beyond_seconds: f64,
    /// The engine is not run if one query is expected to take longer than this.
    pub most_seconds: f64,
    /// For each figure.
    pub runs: Runs,
    /// Is told what is about to be measured.
    pub progress: &'a dyn Fn(String),
}

impl Bench<'_> {
    /// The setting's engine comes first, and then each of `others` that makes a difference.
    pub fn run(&self, others: &[Engine]) -> Result<Results, Error> {
        let (plain, Setting { engine, trust, prefer, link, .. }) = (self.plain()?, self.setting);
        let bulk = link.filter(|_| !self.is_brief).inspect(|_| (self.progress)("the link".into()));
        let bulk = bulk.map(link::bulk).transpose()?;
        let mut engines = Vec::new();
        for &engine in [engine].iter().chain(others) {
            engines.extend(self.engine(Setting { engine, ..self.setting }, &engines)?);
        }
        Ok(Results {
            model: self.subject.path.file_stem().unwrap_or_default().to_string_lossy().into(),
            machine: Machine::this(),
            threat_model: match trust {
                Trust::Client => {
                    "the server may cheat in any way, and the client keeps to the protocol"
                }
                Trust::Nobody => "either party may cheat in any way",
            },
            widths: self.plan().shapes().iter().map(|shape| shape.bits).collect(),
            fidelity: self.subject.model.provenance().fidelity.clone(),
            rows: self.rows,
            prefer,
            trust,
            link,
            bulk,
            plain_seconds: plain.median,
            plain,
            first: engines.remove(0),
            other_engines: engines,
        })
    }

    fn plan(&self) -> &Plan {
        &self.subject.model.card().plan
    }

    fn plain(&self) -> Result<Timing, Error> {
        let mut rows = self.subject.codes.chunks(self.plan().input.values()).cycle();
        let mut run = || {
            let codes: Vec<_> = rows.by_ref().take(self.rows).flatten().copied().collect();
            let start = Instant::now();
            black_box(integer::evaluate(self.plan(), self.subject.model.parameters(), &codes));
            Ok(start.elapsed().as_secs_f64())
        };
        // A lone cold run would flatter the private query, so even a brief bench repeats this.
        run()?;
        Ok(Timing::of(self.runs.repeat(run)?))
    }

    fn repeat<T>(&self, run: impl FnMut() -> Result<T, Error>) -> Result<Vec<T>, Error> {
        Runs(self.runs.0.or(self.is_brief.then_some(NonZeroUsize::MIN))).repeat(run)
    }

    /// `None` if it costs the same as an `earlier` one.
    fn engine(&self, setting: Setting, earlier: &[OfEngine]) -> Result<Option<OfEngine>, Error> {
        let (engine, mut rig) = (setting.engine, Rig::start(self.launcher, self.subject, setting)?);
        let (setup, mut forecast) = self.connect(&mut rig)?;
        let cost = |forecast: &Forecast| forecast.parts.iter().copied().sum::<Cost>();
        if earlier.iter().any(|other| other.cost == cost(&forecast)) {
            return Ok(None);
        }
        let (mut measured, mut not_run, mut profile) = (None, None, None);
        let seconds = forecast.seconds;
        if seconds <= if earlier.is_empty() { self.most_seconds } else { MOST_SECONDS_UNASKED } {
            let bench =
                Self { is_brief: self.is_brief || seconds > self.brief_beyond_seconds, ..*self };
            (self.progress)(format!(
                "the {engine} engine{}",
                if bench.is_brief { ", briefly" } else { "" }
            ));
            let mut queries = rig.busy(|rig| Ok(vec![rig.query(self.rows)?]))?;
            let first = queries.0[0];
            if !bench.is_brief || self.runs.0.is_some() {
                // A connection's first query may have started its supply.
                forecast = rig.forecast(self.rows)?.1;
                queries = rig.busy(|rig| bench.repeat(|| rig.query(self.rows)))?;
            }
            let link_seconds =
                setting.link.map_or(0.0, |link| link_seconds(link, cost(&forecast), queries.0[0]));
            measured =
                Some(bench.measure(&mut rig, setting, (setup, first), queries, link_seconds)?);
            profile = (!bench.is_brief).then(|| self.profile(&mut rig)).transpose()?;
        } else {
            let advice =
                if seconds <= self.most_seconds { "; --engine runs it all the same" } else { "" };
            not_run = Some(format!("too large, at an estimated {seconds:.1} s a query{advice}"));
        }
        if let Some(measured) = &mut measured {
            (measured.checked_rows, measured.total_bytes) = (rig.checked_rows, rig.total_bytes);
        }
        let layers = layers(self.subject.model, &forecast, profile);
        Ok(Some(OfEngine {
            engine,
            schedule: forecast.schedule.kind(),
            batch_rows: forecast.batch_rows,
            planned_link: forecast.link,
            expected_seconds: forecast.seconds,
            cost: cost(&forecast),
            counted_bytes: layers.iter().map(|layer| layer.bytes).sum(),
            methods: forecast.schedule,
            measured,
            not_run,
            layers,
        }))
    }

    /// The set-up includes any probes.
    fn connect(&self, rig: &mut Rig) -> Result<(Spent, Forecast), Error> {
        let (mut setup, (probes, forecast)) = (rig.connect()?, rig.forecast(self.rows)?);
        setup.seconds += probes.seconds;
        setup.bytes += probes.bytes;
        Ok((setup, forecast))
    }

    /// In rising order of memory, since a process's peak never falls.
    fn measure(
        &self,
        rig: &mut Rig,
        setting: Setting,
        start: (Spent, Spent),
        (queries, processor_seconds): (Vec<Spent>, EachParty<Option<f64>>),
        link_seconds: f64,
    ) -> Result<Measured, Error> {
        let (private, peak_memory_bytes) =
            (timing(&queries, |it| it.seconds), rig.peak_memory_bytes());
        let (mut batch, mut prepared, mut lossless_seconds) = (None, None, None);
        let mut starts = vec![start];
        if !self.is_brief {
            batch = self.batch(rig, private.median)?;
            prepared = self.prepared(rig)?;
            starts = self.repeat(|| Ok((self.connect(rig)?.0, rig.query(self.rows)?)))?;
            lossless_seconds = self.lossless_seconds(setting)?;
        }
        let Spent { bytes, upload_bytes, round_trips, .. } = queries[0];
        Ok(Measured {
            private_seconds: private.median,
            limit: Limit::of(private.median, link_seconds, processor_seconds),
            processor_seconds,
            link_seconds,
            is_brief: self.is_brief,
            private,
            bytes,
            upload_bytes,
            download_bytes: bytes - upload_bytes,
            measured_round_trips: round_trips,
            peak_memory_bytes,
            setup: timing(&starts, |(setup, _)| setup.seconds),
            setup_bytes: starts[0].0.bytes,
            cold: timing(&starts, |(setup, query)| setup.seconds + query.seconds),
            online_seconds: prepared.as_ref().map(|prepared: &Prepared| prepared.online.median),
            prepared,
            batch,
            lossless_seconds,
            checked_rows: rig.checked_rows,
            total_bytes: rig.total_bytes,
        })
    }

    fn profile(&self, rig: &mut Rig) -> Result<EachParty<Vec<ByCause<f64>>>, Error> {
        rig.start_profile()?;
        let calls = self.repeat(|| rig.query(self.rows))?.len();
        rig.profile(calls)
    }

    fn batch(&self, rig: &mut Rig, alone: f64) -> Result<Option<Batch>, Error> {
        let fastest = Planner::new(self.plan(), Engine::Hybrid).cached_rows();
        let rows = fastest.min((BATCH_SECONDS / alone) as usize);
        if rows < 2 || self.rows > 1 {
            return Ok(None);
        }
        let batches = self.repeat(|| rig.query(rows))?;
        Ok(Some(Batch {
            rows,
            per_row: timing(&batches, |batch| batch.seconds / rows as f64),
            bytes_per_row: batches[0].bytes / rows as u64,
            peak_memory_bytes: rig.peak_memory_bytes(),
        }))
    }

    fn prepared(&self, rig: &mut Rig) -> Result<Option<Prepared>, Error> {
        let halves = self.repeat(|| match rig.prepare(self.rows)? {
            Some(ahead) => Ok(Some((ahead, rig.query(self.rows)?))),
            None => Ok(None),
        })?;
        Ok(halves.into_iter().collect::<Option<Vec<_>>>().map(|halves| Prepared {
            ahead: timing(&halves, |(ahead, _)| ahead.seconds),
            ahead_bytes: halves[0].0.bytes,
            online: timing(&halves, |(_, online)| online.seconds),
            online_bytes: halves[0].1.bytes,
        }))
    }

    fn lossless_seconds(&self, setting: Setting) -> Result<Option<f64>, Error> {
        let Some(link) = setting.link.filter(|link| link.loss > 0.0) else { return Ok(None) };
        let lossless = Setting { link: Some(Link { loss: 0.0, ..link }), ..setting };
        let mut rig = Rig::start(self.launcher, self.subject, lossless)?;
        rig.connect()?;
        rig.query(self.rows)?;
        Ok(Some(timing(&self.repeat(|| rig.query(self.rows))?, |query| query.seconds).median))
    }
}

/// The two directions can be full at once.
fn link_seconds(link: Link, cost: Cost, Spent { bytes, upload_bytes, .. }: Spent) -> f64 {
    link.seconds(upload_bytes.max(bytes - upload_bytes), cost.round_trips + cost.trips / 2)
}

fn timing<T>(runs: &[T], seconds: impl Fn(&T) -> f64) -> Timing {
    Timing::of(runs.iter().map(seconds))
}

/// Stages are numbered as `inspect` numbers their results, and named as their network did.
fn layers(
    model: &Model,
    forecast: &Forecast,
    profile: Option<EachParty<Vec<ByCause<f64>>>>,
) -> Vec<Layer> {
    let stages = model.card().plan.stages.iter().enumerate().map(|(at, stage)| {
        let node = model.provenance().layers.get(at).map(|name| escape::terminal(name));
        format!("#{} {} {}", at + 1, stage.name(), node.unwrap_or_default()).trim_end().to_owned()
    });
    let names = ["input".into()].into_iter().chain(stages).chain(["output".into()]);
    let layer = |(part, (name, cost)): (usize, (String, &Cost))| {
        let bytes_by_cause = ByCause {
            garbling: cost.garbling_bytes,
            ot: cost.ot_bytes + cost.triple_bytes,
            linear: cost.linear_bytes + cost.lattice_bytes,
            check: cost.check_bytes,
            transport: if part == 0 { forecast.request_bytes } else { 0 },
        };
        let seconds = profile.as_ref().and_then(|EachParty { server, client }| {
            Some(EachParty { server: *server.get(part)?, client: *client.get(part)? })
        });
        let (and_gates, ots, bytes) =
            (cost.and_gates, cost.ots, bytes_by_cause.amounts().iter().sum());
        Layer { name, and_gates, ots, bytes, bytes_by_cause, seconds }
    };
    names.zip(&forecast.parts).enumerate().map(layer).collect()
}
