//! `tacita bench MODEL`

use std::path::Path;

use tacita_data::{Reader, Request, escape};
use tacita_measure::Runs;
use tacita_measure::query::summary::{self, Table};
use tacita_measure::query::{Bench, Results, Setting, Subject, sweep};
use tacita_measure::report::{query_report, sweep_report};
use tacita_plan::{Card, Model};
use tacita_protocol::prediction::Engine;

use super::{Args, Shaping, launcher, print_json};
use crate::cli::figures::table;
use crate::server::trust;
use crate::{Error, Result, output};

/// A query's cost does not depend on its row, so more would only take memory.
const MOST_ROWS: usize = 256;
/// A query that takes longer is timed only once, since all figures together take some forty.
const BRIEF_BEYOND_SECONDS: f64 = 3.0;

pub fn run(path: &Path, data: &Path, args: &Args) -> Result {
    let (model, launcher) = (Model::load(path)?, launcher()?);
    let subject =
        Subject { path, model: &model, codes: &first_rows(model.card(), data, MOST_ROWS)? };
    let (links, sizes, engines) = (
        or_else(&args.link, Shaping(None)),
        or_else(&args.batch, 1),
        or_else(&args.engine, Engine::Auto),
    );
    let is_sweep = links.len() * sizes.len() * engines.len() > 1;
    let others = if args.engine.is_empty() && !is_sweep {
        &[Engine::Hybrid, Engine::Boolean][..]
    } else {
        &[]
    };
    let mut all = Vec::new();
    for (Shaping(link), &rows) in
        links.into_iter().flat_map(|link| sizes.iter().map(move |rows| (link, rows)))
    {
        for &engine in &engines {
            let (trust, prefer) = (trust(args.trust_clients), args.prefer.unwrap_or_default());
            let bench = Bench {
                launcher: &launcher,
                subject,
                setting: Setting { engine, trust, prefer, link, is_probed: args.probe },
                rows: rows.into(),
                is_brief: args.brief || (is_sweep && !args.full),
                brief_beyond_seconds: if args.full { f64::INFINITY } else { BRIEF_BEYOND_SECONDS },
                most_seconds: args.most_seconds,
                runs: Runs(args.runs),
                progress: &|what| output::note(format_args!("measuring {what}")),
            };
            all.push(bench.run(others).map_err(Error::failure)?);
        }
    }
    if let Some(file) = &args.csv {
        file.write(&to_csv(&all).map_err(Error::failure)?)?;
    }
    if let Some(file) = &args.report {
        file.write(if is_sweep { sweep_report(&all) } else { query_report(&all[0]) }.as_bytes())?;
    }
    match (is_sweep, args.json) {
        (false, true) => print_json(&all[0]),
        (true, true) => print_json(&all),
        (false, false) => output::print(describe(&all[0])),
        (true, false) => output::print(format_args!(
            "{}\n\n{}",
            summary::setting(&all[0]),
            aligned(sweep::table(&all))
        )),
    }
}

fn or_else<T: Clone>(given: &[T], default: T) -> Vec<T> {
    if given.is_empty() { vec![default] } else { given.into() }
}

fn to_csv(all: &[Results]) -> Result<Vec<u8>, Box<dyn std::error::Error + Send + Sync>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(sweep::SAMPLE_COLUMNS)?;
    for row in sweep::samples(all) {
        writer.write_record(row.iter().map(|cell| escape::csv_cell(cell).into_owned()))?;
    }
    Ok(writer.into_inner()?)
}

/// The codes of at least one row, and at most `rows`.
pub fn first_rows(card: &Card, data: &Path, rows: usize) -> Result<Vec<u32>> {
    let mut reader = Reader::open(data, Request::new(&card.schema))?;
    let batch = reader.next_batch(rows)?;
    let batch = batch.ok_or_else(|| Error::in_file(data, "it has no rows"))?;
    card.encode(&batch.rows, 0).map_err(|why| Error::in_file(data, why))
}

fn describe(results: &Results) -> String {
    let title = escape::terminal(&results.model);
    let mut paragraphs = vec![format!("{title}\n{}", summary::conditions(results))];
    for of_engine in results.engines() {
        let facts = summary::facts(&results.plain, of_engine);
        paragraphs.push(format!("The {} engine\n{facts}", of_engine.engine));
        if let Some(measured) = &of_engine.measured {
            let (times, layers) = (summary::times(&results.plain, measured), &of_engine.layers);
            paragraphs
                .extend([times, summary::causes(layers), summary::layers(layers)].map(aligned));
        }
    }
    paragraphs.join("\n\n")
}

fn aligned(Table { header, rows }: Table) -> String {
    table(header.into(), rows.into_iter().map(|(name, cells)| [vec![name], cells].concat()))
}
