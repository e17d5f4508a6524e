//! Many runs side by side: as one table, and as raw samples.

use super::summary::Table;
use super::{Limit, OfEngine, Results};
use crate::link::Link;
use crate::units::{bytes, seconds};

/// The columns of [`samples`].
pub const SAMPLE_COLUMNS: [&str; 12] = [
    "model",
    "engine",
    "schedule",
    "rows",
    "bits_per_second",
    "round_trip_seconds",
    "loss",
    "packet_bytes",
    "figure",
    "run",
    "seconds",
    "bytes",
];

/// Each engine of each run.
pub fn cases(all: &[Results]) -> impl Iterator<Item = (&Results, &OfEngine)> + Clone {
    all.iter().flat_map(|results| results.engines().map(move |of_engine| (results, of_engine)))
}

/// A row for each case.
pub fn table(all: &[Results]) -> Table {
    let row = |(results, of_engine): (&Results, &OfEngine)| {
        let mut cells = vec![results.rows.to_string(), of_engine.engine.to_string()];
        cells.extend(match &of_engine.measured {
            Some(it) => {
                let limit = if it.limit == Limit::Link { "link" } else { "processor" };
                [
                    seconds(it.private_seconds),
                    it.private.runs.to_string(),
                    bytes(it.bytes),
                    limit.into(),
                ]
            }
            None => ["not run".into(), "0".into(), bytes(of_engine.counted_bytes), "-".into()],
        });
        cells.push(of_engine.schedule.clone());
        (results.link.map_or("loopback".into(), name), cells)
    };
    Table {
        header: &["link", "rows", "engine", "median", "runs", "bytes", "limit", "schedule"],
        rows: cases(all).map(row).collect(),
    }
}

/// As `--link` takes it.
pub(crate) fn name(link: Link) -> String {
    let [rate, delay, loss] =
        [link.bits_per_second / 1e6, link.round_trip_seconds * 1e3, link.loss * 100.0]
            .map(|it| it as f32);
    match link.packet_bytes {
        bytes if bytes != Link::WAN.packet_bytes => format!("{rate}mbit,{delay}ms,{loss}%,{bytes}"),
        _ if loss > 0.0 => format!("{rate}mbit,{delay}ms,{loss}%"),
        _ => format!("{rate}mbit,{delay}ms"),
    }
}

/// A row for every run that was timed. On plain loopback the link's cells are empty.
pub fn samples(all: &[Results]) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for (results, of_engine) in cases(all) {
        let Some(measured) = &of_engine.measured else { continue };
        let mut figures = vec![
            ("plain", &results.plain, 0),
            ("private", &measured.private, measured.bytes),
            ("setup", &measured.setup, measured.setup_bytes),
            ("cold", &measured.cold, measured.setup_bytes + measured.bytes),
        ];
        if let Some(it) = &measured.prepared {
            figures.extend([
                ("ahead", &it.ahead, it.ahead_bytes),
                ("online", &it.online, it.online_bytes),
            ]);
        }
        figures.extend(
            measured.batch.as_ref().map(|it| ("row_of_batch", &it.per_row, it.bytes_per_row)),
        );
        let link = results.link.map(|it| {
            [it.bits_per_second, it.round_trip_seconds, it.loss, it.packet_bytes as f64]
                .map(|it| it.to_string())
        });
        let case = [
            results.model.clone(),
            of_engine.engine.to_string(),
            of_engine.schedule.clone(),
            results.rows.to_string(),
        ];
        let case = [&case[..], &link.unwrap_or_default()].concat();
        for (figure, timing, bytes) in figures {
            for (run, seconds) in (1..).zip(&timing.samples) {
                let own = [figure.into(), format!("{run}"), seconds.to_string(), bytes.to_string()];
                rows.push([&case[..], &own].concat());
            }
        }
    }
    rows
}
