//! One way in for every kind of data file.
//!
//! Whatever could be read in two ways is refused, naming the cause.

mod array;
mod batch;
mod error;
mod images;
mod labels;
mod pixels;
mod several;
mod table;

use std::path::{Path, PathBuf};

pub use array::whole::{NamedArray, Values, read_archive};
pub use batch::{Batch, Element, Refusal, RowName};
use error::{Checked, Problem, refuse};
pub use error::{Error, Result};
pub use images::images_in;
use labels::Classes;
pub use table::sample::Sampled;

use crate::{Rows, Schema, limits};

/// What to read from a file.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// What each row is to hold.
    pub schema: &'a Schema,
    /// `None` reads no labels.
    pub label: Option<Label<'a>>,
    /// A table's column whose cells are copied into [`Batch::ids`].
    pub id: Option<&'a str>,
    /// See [`Self::sparing_bad_rows`].
    pub spares_bad_rows: bool,
    /// See [`Self::of_targets`].
    pub reads_targets: bool,
}

/// Where the labels are, and what they may be.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    /// Needed for a table. An archive has `y`, and a folder has its subfolders.
    pub column: Option<&'a str>,
    /// If empty, each new label becomes a class: see [`Reader::classes`].
    pub classes: &'a [String],
}

impl<'a> Request<'a> {
    /// Asks for the rows alone.
    pub fn new(schema: &'a Schema) -> Self {
        Self { schema, label: None, id: None, spares_bad_rows: false, reads_targets: false }
    }

    /// Also asks for each row's class: see [`Label`].
    pub fn labelled(self, column: Option<&'a str>, classes: &'a [String]) -> Self {
        Self { label: Some(Label { column, classes }), ..self }
    }

    /// Also asks for the cells of this column, if any.
    pub fn with_id(self, id: Option<&'a str>) -> Self {
        Self { id, ..self }
    }

    /// The rows of an archive are then those of `y`, and not of `x`.
    pub fn of_targets(self) -> Self {
        Self { reads_targets: true, ..self }
    }

    /// For a schema that a server chose, and could have chosen to fail on some rows: a value that
    /// does not fit it spoils its row alone. That row holds an infinity, and a table names the cell
    /// in [`Batch::refusals`].
    pub fn sparing_bad_rows(self) -> Self {
        Self { spares_bad_rows: true, ..self }
    }
}

/// What a file holds, as far as can be told without a schema.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Description {
    /// The named columns, in the file's order.
    Table { header: Vec<String> },
    /// An npy file or an npz archive, with rows of this `shape` if it has `x`. Its `y` holds any
    /// labels: one a row if it is `labelled`, or else `several_labels`.
    Array { shape: Vec<usize>, labelled: bool, several_labels: bool },
    /// An image, or a folder of them, which is `labelled` if subfolders name their classes.
    Images { labelled: bool },
}

/// Reads only as much of a file as it takes to tell what it holds.
pub fn describe(path: &Path) -> Result<Description> {
    let description = Kind::of(path).and_then(|kind| match kind {
        Kind::Table(format) => table::describe(path, format),
        Kind::Array(format) => array::describe(path, format),
        Kind::Images => images::describe(path),
    });
    description.map_err(|problem| problem.in_file(path))
}

/// The first rows of a table that must have the `wanted` columns, as texts.
pub fn sample(path: &Path, wanted: &[&str]) -> Result<Vec<Sampled>> {
    let sample = Kind::of(path).and_then(|kind| match kind {
        Kind::Table(format) => table::sample::sample(path, format, wanted),
        _ => refuse!("this is no table"),
    });
    sample.map_err(|problem| problem.in_file(path))
}

/// The shape of the rows that a NumPy file has for the input of this name, if it has any.
pub fn row_shape(path: &Path, input: &str) -> Option<Vec<usize>> {
    let Kind::Array(format) = Kind::of(path).ok()? else { return None };
    Some(array::shape(path, format, input).ok()?.get(1..)?.into())
}

enum Kind {
    Table(table::Format),
    Array(array::Format),
    Images,
}

pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Kind {
    fn of(path: &Path) -> Checked<Self> {
        if path.metadata()?.is_dir() || images::is_image(path) {
            return Ok(Self::Images);
        }
        Ok(match &*extension(path) {
            "npy" => Self::Array(array::Format::Npy),
            "npz" => Self::Array(array::Format::Npz),
            "xlsx" | "xlsm" => Self::Table(table::Format::Workbook),
            other @ ("xls" | "xlsb" | "ods" | "numbers" | "parquet" | "json" | "gz" | "zip") => {
                refuse!("{other} files are not read; save the table as CSV or xlsx")
            }
            _ => Self::Table(table::Format::Text),
        })
    }
}

/// A batch while it is being filled.
#[derive(Default)]
pub(crate) struct Filling {
    pub values: Vec<f32>,
    pub names: Vec<RowName>,
    pub labels: Vec<u32>,
    pub ids: Vec<String>,
    pub refusals: Vec<Refusal>,
}

pub(crate) trait Source: Send {
    /// Gives `rows` rows, or fewer at the end of the file.
    fn read(&mut self, rows: usize, classes: &mut Classes) -> Checked<Filling>;
    fn element(&self) -> Element;

    /// That of one of several inputs.
    fn element_of(&self, _input: &str) -> Element {
        self.element()
    }

    fn total_rows(&self) -> Option<u64>;
}

/// Streams a table, an array, an image or a folder of images.
pub struct Reader {
    path: PathBuf,
    source: Box<dyn Source>,
    schema: Schema,
    width: usize,
    spares_bad_rows: bool,
    classes: Classes,
    rows_read: usize,
}

impl Reader {
    /// Refuses a file whose header or shape does not fit the request.
    pub fn open(path: &Path, request: Request<'_>) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            source: open_source(path, request).map_err(|problem| problem.in_file(path))?,
            schema: request.schema.clone(),
            width: request.schema.width(),
            spares_bad_rows: request.spares_bad_rows,
            classes: Classes::new(request.label.map_or(&[], |label| label.classes)),
            rows_read: 0,
        })
    }

    /// The next `rows` rows (at least one), fewer at the end, and then `None`. A file without any
    /// row is an error.
    pub fn next_batch(&mut self, rows: usize) -> Result<Option<Batch>> {
        let Filling { mut values, names, labels, ids, mut refusals } = self
            .source
            .read(rows.max(1), &mut self.classes)
            .map_err(|problem| problem.in_file(&self.path))?;
        if !self.element().is_pixel() {
            refusals.extend(self.schema.restore_pixels(&mut values, self.rows_read));
            refusals.sort_by_key(|refusal| refusal.row);
        }
        if let Some(refusal) = refusals.first().filter(|_| !self.spares_bad_rows) {
            return Err(Problem(refusal.message.clone()).in_file(&self.path));
        }
        if !names.is_empty() {
            self.rows_read += names.len();
            Ok(Some(Batch { rows: Rows::new(self.width, values), names, labels, ids, refusals }))
        } else if self.rows_read > 0 {
            Ok(None)
        } else {
            Err(Problem("there are no data rows".into()).in_file(&self.path))
        }
    }

    /// A number of rows that is worth reading at a time and still fits the cache.
    pub fn batch_rows(&self) -> usize {
        ((1 << 19) / self.width).clamp(1, 1 << 14)
    }

    /// All the remaining rows.
    pub fn read_all(&mut self) -> Result<Batch> {
        let mut all = Batch::default();
        while let Some(batch) = self.next_batch(self.batch_rows())? {
            let rows = self.total_rows().unwrap_or((all.len() + batch.len()) as u64);
            if rows > (limits::VALUES_IN_MEMORY / self.width) as u64 {
                let most = limits::VALUES_IN_MEMORY;
                let problem = format!("more than {most} values cannot be held in memory at once");
                return Err(Problem(problem).in_file(&self.path));
            }
            all.append(batch);
        }
        Ok(all)
    }

    /// The type that the file stores its values in.
    pub fn element(&self) -> Element {
        self.source.element()
    }

    /// The same for one of several inputs, by its name.
    pub fn element_of(&self, input: &str) -> Element {
        self.source.element_of(input)
    }

    /// Unknown for a table until it has been read.
    pub fn total_rows(&self) -> Option<u64> {
        self.source.total_rows()
    }

    /// The classes that were asked for, or else the labels met so far, in order of appearance.
    pub fn classes(&self) -> &[String] {
        &self.classes.names
    }
}

fn open_source(path: &Path, request: Request<'_>) -> Checked<Box<dyn Source>> {
    request.schema.validate().map_err(Problem)?;
    Ok(match Kind::of(path)? {
        Kind::Table(format) if !request.schema.inputs().is_empty() => {
            Box::new(several::Several::of_table(path, format, request)?)
        }
        Kind::Table(format) => Box::new(table::Table::open(path, format, request)?),
        _ if request.id.is_some() => refuse!("only a table has an id column"),
        Kind::Images if request.reads_targets => refuse!("images have one label each at most"),
        Kind::Array(format) => array::open(path, format, request)?,
        Kind::Images => Box::new(images::Images::open(path, request)?),
    })
}
