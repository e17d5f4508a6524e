//! A site's rows, with what is to be learnt about each.

use std::collections::BTreeSet;
use std::path::Path;

use bytemuck::cast_slice;
use tacita_data::escape::quoted;
use tacita_data::{Batch, Column, Description, Reader, Request, Rows, Schema};

use crate::fingerprint::{bits, codes};
use crate::job::Aim;
use crate::sum::digest;
use crate::{Digest, Error, Job, Result, screening};

/// Rows in the job's schema, each with its target.
#[derive(Clone)]
pub struct Examples {
    /// The features.
    pub rows: Rows,
    /// One for each row.
    pub targets: Targets,
    /// Further rows, whose outcome is a gap. Only the statistical kinds take any, and count them.
    pub without_outcome: Rows,
}

/// What a job learns to tell from a row, never with a gap. Outside this file, only algorithms look
/// into it.
#[derive(Clone)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Targets {
    /// Places in the job's `classes`.
    Classes(Vec<u32>),
    /// The job's `target`.
    Numbers(Vec<f32>),
    /// How long each row was followed, and whether the event ended that.
    Survival { times: Vec<f32>, events: Vec<bool> },
    /// The job has no outcome.
    None,
}

impl Examples {
    /// Rows, each with its target.
    pub fn new(rows: Rows, targets: Targets) -> Self {
        Self { rows, targets, without_outcome: Rows::default() }
    }

    /// Rows, each with its place in the job's classes.
    pub fn labelled(rows: Rows, labels: Vec<u32>) -> Self {
        Self::new(rows, Targets::Classes(labels))
    }

    /// Rows with the cells of their outcomes, row after row: a place in the job's classes, the
    /// target, or the time and the event. NaN is a gap, and so is any of the job's codes for one.
    pub fn with_outcomes(job: &Job, rows: Rows, cells: &[f32]) -> Result<Self> {
        let (aim, names) = (job.aim(), job.outcome_names().collect::<Vec<_>>());
        let width = if aim == Aim::Class { 1 } else { names.len() };
        let unfit = || format!("{} rows need {width} outcome values each", rows.len());
        ensure!(cells.len() == width * rows.len(), Error::Data(unfit()));
        let mut is_known = vec![true; rows.len()];
        for (place, &cell) in cells.iter().enumerate() {
            let (row, name) =
                (place / width, names.get(place % width).map_or("y", |it| it.as_str()));
            let is_code = job.data.missing.get(name).is_some_and(|codes| codes.contains(&cell));
            let is_gap = cell.is_nan() || is_code;
            is_known[row] &= !is_gap;
            let fault = match (aim, place % width) {
                _ if is_gap && job.model.kind.is_statistical() => continue,
                _ if is_gap => "the outcome is missing".into(),
                _ if cell.is_infinite() => "the outcome is infinite".into(),
                (Aim::Survival, 0) if cell < 0.0 => format!("the time {cell} is negative"),
                (Aim::Survival, 1) if cell != 0.0 && cell != 1.0 => {
                    format!("{cell} is neither 1, for an event, nor 0, for none")
                }
                _ => continue,
            };
            return Err(Error::Data(format!("row {}, column {}: {fault}", row + 1, quoted(name))));
        }
        let column = |place| cells.iter().copied().skip(place).step_by(width);
        let targets = match aim {
            Aim::Class => Targets::Classes(column(0).map(|place| place as u32).collect()),
            Aim::Number => Targets::Numbers(column(0).collect()),
            Aim::Survival => Targets::Survival {
                times: column(0).collect(),
                events: column(1).map(|event| event == 1.0).collect(),
            },
            Aim::Nothing => Targets::None,
        };
        let all = Self::new(rows, targets);
        if !is_known.contains(&false) {
            return Ok(all);
        }
        let without_outcome = all.select(|row| !is_known[row]).rows;
        Ok(Self { without_outcome, ..all.select(|row| is_known[row]) })
    }

    /// Reads and joins data files.
    pub fn read(job: &Job, paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut all = Self::with_outcomes(job, Rows::default(), &[])?;
        for path in paths.iter().map(AsRef::as_ref) {
            let (rows, cells) = read_file(job, path).map_err(|it| Error::Data(it.to_string()))?;
            let in_file = |error| Error::Data(format!("{}: {error}", path.display()));
            all.append(Self::with_outcomes(job, rows, &cells).map_err(in_file)?);
        }
        Ok(all)
    }

    /// The rows whose places `is_kept` picks, with their targets.
    pub fn select(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        fn pick<T: Copy>(all: &[T], places: &[usize]) -> Vec<T> {
            places.iter().map(|&place| all[place]).collect()
        }
        let places: Vec<usize> = (0..self.rows.len()).filter(|&row| is_kept(row)).collect();
        let width = self.rows.width();
        let values = places.iter().flat_map(|row| &self.rows.values()[row * width..][..width]);
        let targets = match &self.targets {
            Targets::Classes(labels) => Targets::Classes(pick(labels, &places)),
            Targets::Numbers(numbers) => Targets::Numbers(pick(numbers, &places)),
            Targets::Survival { times, events } => {
                Targets::Survival { times: pick(times, &places), events: pick(events, &places) }
            }
            Targets::None => Targets::None,
        };
        Self::new(Rows::new(width, values.copied().collect()), targets)
    }

    /// Adds examples of the same job.
    fn append(&mut self, more: Self) {
        self.rows.append(more.rows);
        self.without_outcome.append(more.without_outcome);
        match (&mut self.targets, more.targets) {
            (Targets::Classes(labels), Targets::Classes(more)) => labels.extend(more),
            (Targets::Numbers(numbers), Targets::Numbers(more)) => numbers.extend(more),
            (Targets::Survival { times, events }, Targets::Survival { times: t, events: e }) => {
                times.extend(t);
                events.extend(e);
            }
            _ => {}
        }
    }

    /// Each row's class; none unless the targets are classes.
    pub fn labels(&self) -> &[u32] {
        if let Targets::Classes(labels) = &self.targets { labels } else { &[] }
    }

    /// For training on one machine. In a federation, a site may well lack a class.
    pub fn require_every_class(&self, job: &Job) -> Result<()> {
        let seen: BTreeSet<u32> = self.labels().iter().copied().collect();
        match (0..).zip(&job.data.classes).find(|(label, _)| !seen.contains(label)) {
            Some((_, class)) => Err(Error::Data(format!("class {class:?} has no training rows"))),
            None => Ok(()),
        }
    }

    /// Refuses training rows that cannot be what the job means, and gives remarks for their owner
    /// on those that may not be.
    pub fn screen(&self, job: &Job) -> Result<Vec<String>> {
        self.check(job).and_then(|()| screening::screen(job, self))
    }

    pub(crate) fn check(&self, job: &Job) -> Result<()> {
        let (rows, width) = (self.rows.len(), job.schema().width());
        let are_finite = |all: &[f32]| all.len() == rows && all.iter().all(|it| it.is_finite());
        let targets_fit = match (&self.targets, job.aim()) {
            (Targets::Classes(labels), Aim::Class) => {
                let is_class = |&label: &u32| (label as usize) < job.data.classes.len();
                labels.len() == rows && labels.iter().all(is_class)
            }
            (Targets::Numbers(numbers), Aim::Number) => are_finite(numbers),
            (Targets::Survival { times, events }, Aim::Survival) => {
                are_finite(times) && events.len() == rows
            }
            (targets, aim) => matches!(targets, Targets::None) && aim == Aim::Nothing,
        };
        let others = &self.without_outcome;
        let fits = self.rows.width() == width && (others.is_empty() || others.width() == width);
        ensure!(fits && targets_fit, Error::Data("the rows do not fit the job".into()));
        Ok(())
    }

    pub(crate) fn digest(&self) -> Digest {
        let mut parts: Vec<&[u8]> = vec![cast_slice(self.rows.values())];
        match &self.targets {
            Targets::Classes(labels) => parts.push(cast_slice(labels)),
            Targets::Numbers(numbers) => parts.push(cast_slice(numbers)),
            Targets::Survival { times, events } => {
                parts.extend([cast_slice::<_, u8>(times), cast_slice(events)]);
            }
            Targets::None => {}
        }
        if !self.without_outcome.is_empty() {
            parts.push(cast_slice(self.without_outcome.values()));
        }
        digest(&parts)
    }

    /// Each named column of the targets, with its cells as a fingerprint takes them.
    pub(crate) fn target_columns<'a>(&self, job: &'a Job) -> Vec<(&'a str, Vec<u32>)> {
        let of_numbers = |numbers: &[f32]| numbers.iter().copied().map(bits).collect();
        let columns: Vec<Vec<u32>> = match &self.targets {
            Targets::Classes(labels) => {
                let codes = codes(&job.data.classes);
                vec![labels.iter().map(|&label| codes[label as usize]).collect()]
            }
            Targets::Numbers(numbers) => vec![of_numbers(numbers)],
            Targets::Survival { times, events } => {
                vec![of_numbers(times), events.iter().map(|&it| bits(it.into())).collect()]
            }
            Targets::None => Vec::new(),
        };
        job.outcome_names().map(String::as_str).zip(columns).collect()
    }
}

/// A file's rows, and the cells of their outcomes as [`Examples::with_outcomes`] takes them.
fn read_file(job: &Job, path: &Path) -> tacita_data::Result<(Rows, Vec<f32>)> {
    let read = |request: Request<'_>| Reader::open(path, request)?.read_all();
    let (schema, data, has_classes) = (job.schema(), &job.data, job.aim() == Aim::Class);
    let are_columns = data.image.is_none()
        && (!has_classes || job.model.kind.is_statistical())
        && !matches!(
            tacita_data::describe(path),
            Ok(Description::Array { labelled: true, .. }
                | Description::Array { several_labels: true, .. })
        );
    if are_columns || job.aim() == Aim::Nothing {
        let column = |name| Column {
            categories: data.classes.clone(),
            ..Column::number(String::clone(name))
        };
        let columns = schema.columns().iter().cloned().chain(job.outcome_names().map(column));
        let wide = read(Request::new(&Schema::Table(columns.collect())))?.rows;
        let (mut values, mut cells) = (Vec::new(), Vec::new());
        for (features, outcome) in wide.iter().map(|row| row.split_at(schema.width())) {
            values.extend(features);
            if has_classes {
                let class = outcome.iter().position(|&flag| flag == 1.0);
                cells.push(class.map_or(f32::NAN, |class| class as f32));
            } else {
                cells.extend(outcome);
            }
        }
        Ok((Rows::new(schema.width(), values), cells))
    } else if has_classes {
        let request = Request::new(&schema).labelled(data.label.as_deref(), &data.classes);
        let Batch { rows, labels, .. } = read(request)?;
        Ok((rows, labels.into_iter().map(|label| label as f32).collect()))
    } else {
        let outcomes = Schema::Array(vec![job.outcome_names().count()]);
        let cells = read(Request::new(&outcomes).of_targets())?.rows.into_values();
        Ok((read(Request::new(&schema))?.rows, cells))
    }
}
