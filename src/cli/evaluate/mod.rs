//! `tacita evaluate`

mod comparison;
mod metrics;
mod targets;
mod text;

use std::path::{Path, PathBuf};

use serde::Serialize;
use tacita_data::escape::{listed, quoted};
use tacita_data::{Batch, Description, Reader, Request, Rows};
use tacita_models::{ClassScores, class_scores};
use tacita_plan::{Model, PredictError};
use tacita_protocol::link::Link;
use tacita_protocol::prediction::{Engine, Stock};

use self::comparison::Comparison;
use self::metrics::{Metrics, Tally};
use crate::{Error, Result, output};

/// A confusion matrix has the square of this many cells.
const MAX_CLASSES: usize = 4096;
const NO_HAZARD: &str = "--time and --event need a model that gives one value";

#[derive(clap::Args)]
pub struct Args {
    /// One model, or several to set side by side
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<PathBuf>,
    /// Labelled rows
    #[arg(long)]
    data: PathBuf,
    /// A table's column of true classes, or its columns of true labels or values as A,B [default: the one that the model was made with]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// For a model of survival: the column of times [default: the one that it was made with]
    #[arg(long, value_name = "COLUMN", requires = "event", conflicts_with = "label")]
    time: Option<String>,
    /// And the column that holds 1 for an event, and 0 for none
    #[arg(long, value_name = "COLUMN", requires = "time")]
    event: Option<String>,
    /// Write the rows that any model got wrong to this CSV file
    #[arg(long, value_name = "FILE")]
    errors: Option<output::Output>,
    /// Copy this column into the file of errors
    #[arg(long, value_name = "COLUMN", requires = "errors")]
    id: Option<String>,
    /// The output to evaluate, if a model has several
    #[arg(long, value_name = "NAME")]
    head: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// One model's results, as `--json` prints them.
#[derive(Serialize)]
struct Evaluation {
    model: String,
    classes: Vec<String>,
    #[serde(flatten)]
    metrics: Metrics,
    #[serde(flatten)]
    further: serde_json::Map<String, serde_json::Value>,
    query_bytes: u64,
    round_trips: u64,
    /// On how many rows its label differs from each model's.
    disagreements: Vec<u64>,
}

type Labelled = (Batch, Vec<Option<usize>>);

/// A model with its own reader, since models may take different columns or image sizes.
struct Candidate {
    name: String,
    model: Model,
    head: usize,
    reader: Reader,
    tally: Tally,
}

impl Candidate {
    fn open((path, model, head): (&Path, Model, usize), args: &Args) -> Result<Self> {
        let card = model.card();
        let (classes, label) =
            (&card.heads[head].classes, args.label.as_ref().or(card.label.as_ref()));
        if label.is_none()
            && matches!(tacita_data::describe(&args.data), Ok(Description::Table { .. }))
        {
            return Err(Error::in_file(&args.data, "name the column of true classes with --label"));
        }
        let request = Request::new(&card.schema)
            .labelled(label.map(String::as_str), classes)
            .with_id(args.id.as_deref());
        let reader = Reader::open(&args.data, request)?;
        let name = model_name(path);
        let has_risks = classes.len() == 2 && card.heads[head].has_chances();
        let tally = if has_risks { Tally::of_risks() } else { Tally::new(classes.len()) };
        Ok(Self { name, tally, model, head, reader })
    }

    fn classes(&self) -> &[String] {
        &self.model.card().heads[self.head].classes
    }

    /// The next rows, with the label that the model gives each, unless it is out of range.
    fn next(&mut self, rows: usize, data: &Path) -> Result<Option<Labelled>> {
        let Some(batch) = self.reader.next_batch(rows)? else { return Ok(None) };
        let seen = self.tally.rows as usize;
        let scored_rows = self.score(&batch.rows, seen).map_err(|why| Error::in_file(data, why))?;
        for (scored, &truth) in scored_rows.iter().zip(&batch.labels) {
            self.tally.add(truth as usize, scored.as_ref());
        }
        Ok(Some((batch, scored_rows.into_iter().map(|it| Some(it?.label)).collect())))
    }

    /// A table's row with a gap that the model does not fill gets no answer, as in a job's test.
    fn score(&self, rows: &Rows, seen: usize) -> Result<Vec<Option<ClassScores>>, PredictError> {
        let card = self.model.card();
        let is_left_out = |row: &[f32]| {
            let has_gap = !card.schema.columns().is_empty() && row.iter().any(|it| it.is_nan());
            has_gap && !card.encode_evenly(row).1[0]
        };
        let (left_out, mut scores) = (rows.iter().map(is_left_out).collect::<Vec<_>>(), Vec::new());
        if !left_out.contains(&true) {
            return class_scores(&self.model, rows, seen, self.head);
        }
        for run in left_out.chunk_by(|a, b| a == b) {
            let values = &rows.values()[scores.len() * rows.width()..][..run.len() * rows.width()];
            let own = Rows::new(rows.width(), values.into());
            scores.extend(match run[0] {
                true => vec![None; run.len()],
                false => class_scores(&self.model, &own, seen + scores.len(), self.head)?,
            });
        }
        Ok(scores)
    }

    fn finish(self, disagreements: Vec<u64>) -> Evaluation {
        let query = super::cost::one_row(&self.model.card().plan, Engine::Hybrid, Link::WAN);
        let cost = query.cost(Stock::default());
        let (classes, metrics) = (self.classes().to_vec(), self.tally.metrics());
        Evaluation {
            classes,
            model: self.name,
            further: metrics::further_keys(&metrics.measures),
            metrics,
            query_bytes: cost.bytes(),
            round_trips: cost.round_trips,
            disagreements,
        }
    }
}

fn model_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.strip_suffix(".tacita").unwrap_or(&name).into()
}

fn choose_head(model: &Model, name: Option<&str>) -> Result<usize, String> {
    let heads = &model.card().heads;
    let names = listed(heads.iter().map(|head| &head.name));
    let head = match name {
        _ if heads.len() == 1 => 0,
        None => return Err(format!("choose one of its outputs {names} with --head")),
        Some(name) => (heads.iter().position(|head| head.name == name))
            .ok_or_else(|| format!("it has no output {}, only {names}", quoted(name)))?,
    };
    match heads[head].classes.len() {
        ..=MAX_CLASSES => Ok(head),
        _ => Err(format!("a model with more than {MAX_CLASSES} classes cannot be evaluated")),
    }
}

pub fn run(args: Args) -> Result {
    let mut models = Vec::new();
    for path in &args.models {
        let model = Model::load(path)?;
        let head =
            choose_head(&model, args.head.as_deref()).map_err(|why| Error::in_file(path, why))?;
        models.push((path.as_path(), model, head));
    }
    if !models.iter().all(|(_, model, head)| model.card().heads[*head].has_one_label()) {
        return targets::run(&models, &args);
    }
    if args.time.is_some() {
        return Err(Error::input(NO_HAZARD));
    }
    let candidates = models.into_iter().map(|model| Candidate::open(model, &args));
    let mut candidates = candidates.collect::<Result<Vec<_>>>()?;
    let mut comparison = Comparison::new(&candidates, &args)?;
    let rows = candidates.iter().map(|candidate| candidate.reader.batch_rows()).min().unwrap_or(1);
    loop {
        let batches = candidates.iter_mut().map(|candidate| candidate.next(rows, &args.data));
        let Some(batches) = batches.collect::<Result<Option<Vec<_>>>>()? else { break };
        comparison.add(&candidates, &batches)?;
    }
    let (disagreements, disputed) = comparison.finish()?;
    let evaluations: Vec<_> =
        candidates.into_iter().zip(disagreements).map(|(one, counts)| one.finish(counts)).collect();
    for Evaluation { model, metrics, .. } in &evaluations {
        if let count @ 1.. = metrics.out_of_range {
            let (model, rows) = (quoted(model), metrics.rows);
            output::note(format_args!(
                "{model}: {count} of {rows} rows are out of range or have a gap, and count as wrong in the accuracy"
            ));
        }
    }
    if args.json {
        output::print(serde_json::to_string_pretty(&evaluations).map_err(Error::failure)?)
    } else {
        output::print(text::report(&evaluations, &disputed))
    }
}
