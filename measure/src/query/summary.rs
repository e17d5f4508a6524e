//! Results as sentences and tables, for the terminal and the report alike.

use tacita_protocol::prediction::Cost;

use super::{ByCause, CAUSES, EachParty, Layer, Limit, Measured, OfEngine, Results};
use crate::Timing;
use crate::units::{bytes, count, seconds};

/// Cells of text, not yet laid out.
pub struct Table {
    /// It includes the column of names.
    pub header: &'static [&'static str],
    /// Each row's name, and its other cells.
    pub rows: Vec<(String, Vec<String>)>,
}

/// The machine, the threat model and the model, whatever the link.
pub fn setting(results: &Results) -> String {
    let mut text = format!("{}.", results.machine);
    let widths = || results.widths.iter().copied();
    let (least, most) = (widths().min().unwrap_or(0), widths().max().unwrap_or(0));
    text +=
        &format!("\nThreat model: {}.\nTensors have {least} to {most} bits.", results.threat_model);
    for fidelity in &results.fidelity {
        let labels = fidelity.equal_labels.map(|it| format!("{:.2}% of the labels", 100.0 * it));
        let scores = fidelity.score_error.map(|it| format!("the scores to {:.3}%", 100.0 * it));
        let kept = labels.into_iter().chain(scores).collect::<Vec<_>>().join(", and ");
        text += &format!("\nOn {} calibration rows, the model keeps {kept}.", fidelity.rows);
    }
    text
}

/// How the figures were taken.
pub fn conditions(results: &Results) -> String {
    let mut text = setting(results) + "\nA server and a client process on this machine, over QUIC";
    match results.link {
        Some(link) => text += &format!(".\nLink: {link}."),
        None => text += " on loopback.",
    }
    if let Some(bulk) = results.bulk {
        text += &format!(
            "\nA bulk transfer carries {:.1} Mbit/s, {:.1}% of the link.",
            bulk.bits_per_second / 1e6,
            100.0 * bulk.share_of_link
        );
    }
    let rows = if results.rows == 1 { "one row".into() } else { format!("{} rows", results.rows) };
    text + &format!("\nFigures are for {rows}. Bytes are payload, both ways.")
}

/// A row for each way to ask, beside the model in the clear.
pub fn times(plain: &Timing, measured: &Measured) -> Table {
    let row = |name: &str, timing: &Timing, size: u64| {
        let mut cells = [timing.median, timing.p95, timing.slowest].map(seconds).to_vec();
        cells.extend([timing.runs.to_string(), bytes(size)]);
        (name.to_owned(), cells)
    };
    let mut rows = vec![
        row("in the clear", plain, 0),
        row("private", &measured.private, measured.bytes),
        row("set-up", &measured.setup, measured.setup_bytes),
        row("cold: set-up and query", &measured.cold, measured.setup_bytes + measured.bytes),
    ];
    if let Some(prepared) = &measured.prepared {
        rows.push(row("prepared ahead", &prepared.ahead, prepared.ahead_bytes));
        rows.push(row("online, once prepared", &prepared.online, prepared.online_bytes));
    }
    if let Some(batch) = &measured.batch {
        rows.push(row(
            &format!("in a batch of {}", batch.rows),
            &batch.per_row,
            batch.bytes_per_row,
        ));
    }
    Table { header: &["", "median", "95%", "slowest", "runs", "bytes"], rows }
}

/// Counts, memory and remarks, a line for each.
pub fn facts(plain: &Timing, of_engine: &OfEngine) -> String {
    let OfEngine { cost, counted_bytes, schedule, batch_rows, .. } = of_engine;
    let batches =
        if *batch_rows > 1 { format!(", in batches of {batch_rows}") } else { String::new() };
    let mut lines = vec![
        format!("Schedule: {schedule}{batches}."),
        format!(
            "Counted: {} bytes, {}, {} AND gates, {} half gates, {} lookups, {} OTs.",
            count(*counted_bytes),
            round_trips(cost.round_trips + cost.trips / 2),
            count(cost.and_gates),
            count(cost.half_gates),
            count(cost.lookups),
            count(cost.ots),
        ),
        format!("By cause: {}.", bytes_by_cause(cost)),
    ];
    lines.extend(of_engine.not_run.iter().map(|reason| format!("Not run: {reason}.")));
    if let Some(measured) = &of_engine.measured {
        lines.push(format!(
            "Measured: {} bytes ({} up, {} down), {}.",
            count(measured.bytes),
            bytes(measured.upload_bytes),
            bytes(measured.download_bytes),
            round_trips(measured.measured_round_trips)
        ));
        lines.push(format!(
            "Time: {} expected, {} measured.",
            seconds(of_engine.expected_seconds),
            seconds(measured.private_seconds)
        ));
        lines.push(limit(measured));
        lines.extend(memory("Peak memory", measured.peak_memory_bytes));
        lines.extend(
            measured.batch.iter().flat_map(|it| memory("With batches", it.peak_memory_bytes)),
        );
        if measured.prepared.is_none() && seconds_by_cause(&of_engine.layers).is_some() {
            lines.push("Not run with preparation: a query is too large to hold.".into());
        }
        lines.extend(measured.lossless_seconds.map(|lossless| {
            let factor = measured.private_seconds / lossless;
            format!(
                "The loss makes a query {factor:.1} times as slow ({} without).",
                seconds(lossless)
            )
        }));
        lines.push(format!(
            "Privacy takes {} times as long. All {} answers equalled those in the clear.",
            slowdown(plain, measured),
            count(measured.checked_rows as u64)
        ));
    }
    lines.join("\n")
}

/// A list of those that take any.
pub fn bytes_by_cause(cost: &Cost) -> String {
    let causes = cost.by_cause().into_iter().filter(|&(_, size)| size > 0);
    causes.map(|(cause, size)| format!("{cause} {}", bytes(size))).collect::<Vec<_>>().join(", ")
}

fn limit(measured: &Measured) -> String {
    let EachParty { server, client } = measured.processor_seconds;
    // Their clocks tick every 10 ms, and miss a shorter query.
    let work = server.zip(client).filter(|it| it.0 > 0.0 && it.1 > 0.0).map(|(server, client)| {
        format!("the server works for {}, and the client for {}", seconds(server), seconds(client))
    });
    let link = Some(measured.link_seconds).filter(|&it| it > 0.0);
    let link = link.map(|it| format!("the link needs at least {}", seconds(it)));
    let which = if measured.limit == Limit::Link { "link" } else { "processor" };
    let reasons: String = link.into_iter().chain(work).map(|it| format!("; {it}")).collect();
    format!("The {which} was the limit{reasons}.")
}

fn round_trips(count: u64) -> String {
    format!("{count} round trip{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn slowdown(plain: &Timing, measured: &Measured) -> String {
    count((measured.private_seconds / plain.median).round() as u64)
}

fn memory(title: &str, peak: EachParty<Option<u64>>) -> Option<String> {
    Some(format!("{title}: server {}, client {}.", bytes(peak.server?), bytes(peak.client?)))
}

/// Over all layers. `None` if the engine was not run, or only briefly.
pub(crate) fn seconds_by_cause(layers: &[Layer]) -> Option<EachParty<[f64; 5]>> {
    let total = |side: fn(EachParty<ByCause<f64>>) -> ByCause<f64>| {
        layers.iter().try_fold([0.0; 5], |sum, layer| {
            let amounts = side(layer.seconds?).amounts();
            Some(std::array::from_fn(|cause| sum[cause] + amounts[cause]))
        })
    };
    Some(EachParty { server: total(|it| it.server)?, client: total(|it| it.client)? })
}

fn time_cell(time: Option<f64>) -> String {
    time.map_or("-".into(), seconds)
}

/// Bytes and times by what they were spent on.
pub fn causes(layers: &[Layer]) -> Table {
    let times = seconds_by_cause(layers);
    let row = |(cause, name): (usize, &str)| {
        let size = layers.iter().map(|layer| layer.bytes_by_cause.amounts()[cause]).sum();
        let [server, client] = [times.map(|it| it.server), times.map(|it| it.client)]
            .map(|side| time_cell(side.map(|side| side[cause])));
        (name.to_owned(), vec![bytes(size), server, client])
    };
    let rows = CAUSES.into_iter().enumerate().map(row).collect();
    Table { header: &["cause", "bytes", "server's time", "client's time"], rows }
}

/// Gates, bytes and times by layer.
pub fn layers(layers: &[Layer]) -> Table {
    let row = |layer: &Layer| {
        let elapsed = |side: ByCause<f64>| side.amounts().iter().sum::<f64>();
        let work = |side: ByCause<f64>| elapsed(ByCause { transport: 0.0, ..side });
        let cells = vec![
            count(layer.and_gates),
            count(layer.ots),
            bytes(layer.bytes),
            time_cell(layer.seconds.map(|it| work(it.server))),
            time_cell(layer.seconds.map(|it| work(it.client))),
            time_cell(layer.seconds.map(|it| elapsed(it.client))),
        ];
        (layer.name.clone(), cells)
    };
    Table {
        header: &["layer", "ANDs", "OTs", "bytes", "server works", "client works", "elapsed"],
        rows: layers.iter().map(row).collect(),
    }
}
