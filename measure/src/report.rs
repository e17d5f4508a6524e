//! The report of what privacy costs for one model.

use std::collections::BTreeMap;

use tacita_federation::page::{BarPlot, Cell, LinePlot, Page, Series};

use crate::query::summary::{self, Table};
use crate::query::{CAUSES, OfEngine, Results, sweep};
use crate::{Timing, units};

/// As one HTML file.
pub fn query_report(results: &Results) -> String {
    let mut page = Page::new(&format!("What privacy costs: {}", results.model));
    if let Some(measured) = &results.first.measured {
        page.figures(&[
            ("In the clear", units::seconds(results.plain_seconds)),
            ("Private", units::seconds(measured.private_seconds)),
            ("Times as long", summary::slowdown(&results.plain, measured)),
            ("Bytes", units::bytes(measured.bytes)),
        ]);
    }
    page.text(&summary::conditions(results));
    results.engines().for_each(|of_engine| engine(&mut page, &results.plain, of_engine));
    page.finish()
}

/// The same for several links, sizes of batch or engines.
pub fn sweep_report(all: &[Results]) -> String {
    let mut page = Page::new(&format!("What privacy costs: {}", all[0].model));
    page.text(&summary::setting(&all[0]));
    let mut sizes: Vec<_> = all.iter().map(|results| results.rows).collect();
    sizes.sort_unstable();
    sizes.dedup();
    for rows in sizes {
        let mut lines = BTreeMap::<String, Vec<(f64, f64)>>::new();
        for (results, of_engine) in sweep::cases(all).filter(|it| it.0.rows == rows) {
            let (Some(link), Some(measured)) = (results.link, &of_engine.measured) else {
                continue;
            };
            let name = sweep::name(link);
            let (_, all_but_rate) = name.split_once(',').expect("a link has a round trip");
            let line = lines.entry(format!("{}, {all_but_rate}", of_engine.engine)).or_default();
            line.push((link.bits_per_second / 1e6, measured.private_seconds));
            line.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        let series: Vec<_> =
            lines.iter().map(|(name, points)| Series { name, points: points.clone() }).collect();
        if !series.is_empty() {
            page.heading(&format!("A query of {rows} {}", if rows == 1 { "row" } else { "rows" }));
            page.logarithmic_plot(&LinePlot { x_label: "Mbit/s", y_label: "seconds", series });
        }
    }
    page.heading("All cases");
    table(&mut page, sweep::table(all));
    page.finish()
}

fn engine(page: &mut Page, plain: &Timing, of_engine: &OfEngine) {
    let OfEngine { engine, layers, .. } = of_engine;
    page.heading(&format!("The {engine} engine"));
    page.text(&summary::facts(plain, of_engine));
    if let Some(measured) = &of_engine.measured {
        table(page, summary::times(plain, measured));
    }

    page.heading(&format!("By cause, {engine}"));
    if let Some(seconds) = summary::seconds_by_cause(layers) {
        let bars = [("server's time", seconds.server), ("client's time", seconds.client)];
        let bars = bars.map(|(name, parts)| (name.into(), parts.into())).into();
        page.bars(&BarPlot { legend: &CAUSES, bars, unit: units::seconds });
        page.text("Transport includes waiting for the link and for the other party.");
    }
    table(page, summary::causes(layers));

    page.heading(&format!("By layer, {engine}"));
    let bars = layers.iter().map(|layer| {
        (layer.name.clone(), layer.bytes_by_cause.amounts().map(|bytes| bytes as f64).into())
    });
    let unit = |bytes| units::bytes(bytes as u64);
    page.bars(&BarPlot { legend: &CAUSES, bars: bars.collect(), unit });
    table(page, summary::layers(layers));
}

fn table(page: &mut Page, Table { header, rows }: Table) {
    let row = |(name, cells): (_, Vec<String>)| (name, cells.into_iter().map(Cell::from).collect());
    page.table(header, &rows.into_iter().map(row).collect::<Vec<_>>());
}
