//! NumPy arrays: `.npy`, and `.npz` with `x`, or an array for each input, and perhaps `y`.

mod layout;
mod npy;
pub(crate) mod whole;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use zip::ZipArchive;

use self::layout::Layout;
use self::npy::Npy;
use crate::escape::{listed, quoted};
use crate::files::error::{Checked, Problem, refuse};
use crate::files::labels::Classes;
use crate::files::several::{Part, Several};
use crate::files::{Filling, Source};
use crate::limits::ARCHIVED_ARRAY_BYTES;
use crate::{Description, Element, Refusal, Request, RowName, Rows, Schema};

/// A larger array is unpacked into a temporary file that has no name.
const UNPACKED_IN_MEMORY: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Npy,
    Npz,
}

struct Archive(ZipArchive<BufReader<File>>);

impl Archive {
    fn open(path: &Path) -> Checked<Self> {
        let archive = ZipArchive::new(BufReader::new(File::open(path)?));
        archive
            .map(Self)
            .map_err(|error| Problem::from(error).at("cannot be read as an npz archive"))
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.0.index_for_name(&format!("{name}.npy"))
    }

    fn optional(&mut self, name: &str) -> Checked<Option<Npy>> {
        let unpacked = self.find(name).map(|index| unpack(&mut self.0, index));
        unpacked.transpose().map_err(|problem| problem.at(name))
    }

    fn array(&mut self, name: &str) -> Checked<Npy> {
        let Some(array) = self.optional(name)? else {
            let names = self.0.file_names().flatten().map(|name| name.replace(".npy", ""));
            refuse!("the archive has no array named {}; it holds {}", quoted(name), listed(names));
        };
        Ok(array)
    }
}

pub(crate) fn open(path: &Path, format: Format, request: Request<'_>) -> Checked<Box<dyn Source>> {
    const UNLABELLED: &str =
        "there are no labels: an npz archive holds them in an array named \"y\"";
    let wants_y = request.label.is_some() || request.reads_targets;
    let whole = |x, y| Ok(Box::new(Arrays::new(x, y, request)?) as Box<dyn Source>);
    let mut archive = match format {
        Format::Npy if wants_y => refuse!("{UNLABELLED}"),
        Format::Npy => return whole(Npy::open(Box::new(File::open(path)?))?, None),
        Format::Npz => Archive::open(path)?,
    };
    let arrays = request.schema.arrays();
    let mut y = if wants_y { archive.optional("y")? } else { None };
    if wants_y && (y.is_none() || request.schema.inputs().iter().any(|input| input.name == "y")) {
        refuse!("{UNLABELLED}, which is no input");
    }
    if let Some(targets) = y.take_if(|_| request.reads_targets) {
        return whole(targets, None);
    }
    let is_keyed = match request.schema {
        Schema::Inputs(_) => true,
        // An `x` holds whole rows, unless it is one of several columns and has only that.
        Schema::Table(_) => match archive.find("x") {
            None => arrays.iter().any(|(name, _)| archive.find(name).is_some()),
            Some(_) if arrays.len() == 1 || arrays.iter().all(|(name, _)| *name != "x") => false,
            Some(_) => archive.array("x")?.shape.iter().skip(1).all(|&axis| axis == 1),
        },
        _ => false,
    };
    if !is_keyed {
        return whole(archive.array("x")?, y);
    }
    let mut parts: Vec<Part> = Vec::new();
    for (name, schema) in arrays {
        let locate = |problem: Problem| problem.at(format_args!("input {}", quoted(name)));
        let own =
            Arrays::new(archive.array(name)?, y.take(), Request { schema: &schema, ..request });
        let source = Box::new(own.map_err(locate)?);
        if let Some(first) =
            parts.first().filter(|it| it.source.total_rows() != source.total_rows())
        {
            refuse!("{} and {} differ in their numbers of rows", quoted(&first.name), quoted(name));
        }
        parts.push(Part { name: name.into(), source, schema });
    }
    Ok(Box::new(Several::new(parts)))
}

/// Whole, so that its checksum is verified before any row is used.
fn unpack(archive: &mut ZipArchive<BufReader<File>>, index: usize) -> Checked<Npy> {
    let entry = archive.by_index(index)?;
    let declared = entry.size();
    if declared > ARCHIVED_ARRAY_BYTES {
        refuse!("it unpacks to more than {ARCHIVED_ARRAY_BYTES} bytes; save it as .npy");
    }
    let mut unpacked = tempfile::spooled_tempfile(UNPACKED_IN_MEMORY);
    let mut entry = BufReader::with_capacity(1 << 18, entry.take(declared + 1));
    if io::copy(&mut entry, &mut unpacked)? != declared {
        refuse!("the archive is damaged: the array is not of the size that it declares");
    }
    unpacked.rewind()?;
    Npy::open(Box::new(unpacked))
}

pub(crate) fn describe(path: &Path, format: Format) -> Checked<Description> {
    let (x, y) = match format {
        Format::Npy => (Some(Npy::open(Box::new(File::open(path)?))?), None),
        Format::Npz => {
            let mut archive = Archive::open(path)?;
            (archive.optional("x")?, archive.optional("y")?)
        }
    };
    let shape = x.iter().flat_map(|x| x.shape.iter().skip(1)).copied().collect();
    let several_labels = y.as_ref().is_some_and(|y| y.shape.iter().skip(1).any(|&axis| axis > 1));
    Ok(Description::Array { shape, labelled: y.is_some() && !several_labels, several_labels })
}

pub(crate) fn shape(path: &Path, format: Format, input: &str) -> Checked<Vec<usize>> {
    let array = match format {
        Format::Npy => Npy::open(Box::new(File::open(path)?))?,
        Format::Npz => {
            let mut archive = Archive::open(path)?;
            archive.array(if archive.find(input).is_some() { input } else { "x" })?
        }
    };
    Ok(array.shape)
}

struct Arrays {
    x: Npy,
    y: Option<Npy>,
    schema: Schema,
    layout: Layout,
    rows_read: usize,
    spares_bad_rows: bool,
}

impl Arrays {
    fn new(x: Npy, y: Option<Npy>, request: Request<'_>) -> Checked<Self> {
        let layout = Layout::new(&x.shape, x.is_column_major, request.schema)?;
        match &y {
            Some(Npy { shape, .. }) if shape != &[layout.rows] && shape != &[layout.rows, 1] => {
                refuse!("y has the shape {shape:?}, not one label for each of {} rows", layout.rows)
            }
            _ => {
                let (schema, spares_bad_rows) = (request.schema.clone(), request.spares_bad_rows);
                Ok(Self { x, y, schema, layout, rows_read: 0, spares_bad_rows })
            }
        }
    }

    fn values(&mut self, rows: usize) -> Checked<Vec<f32>> {
        let (first, width) = (self.rows_read, self.schema.width());
        let narrow = |value| value as f32;
        let mut values;
        if self.x.is_column_major {
            values = vec![0.0; rows * width];
            for place in 0..width {
                let run = self.x.numbers(place * self.layout.rows + first, rows, narrow)?;
                values[place..]
                    .iter_mut()
                    .step_by(width)
                    .zip(run)
                    .for_each(|(to, from)| *to = from);
            }
        } else {
            values = self.x.numbers(first * width, rows * width, narrow)?;
        }
        let values = conform(values, &self.layout, &self.schema);
        if self.x.element() == Element::Real && !self.spares_bad_rows {
            check_finite(&values, &self.schema, first)?;
        }
        Ok(values)
    }

    fn labels(&mut self, rows: usize, classes: &mut Classes) -> Checked<Vec<u32>> {
        let first = self.rows_read;
        let found: Vec<_> = match &mut self.y {
            None => Vec::new(),
            Some(y) if y.is_text() => {
                y.texts(first, rows)?.iter().map(|label| classes.of_text(label)).collect()
            }
            Some(y) => {
                let labels = y.numbers(first, rows, f64::from)?;
                labels.into_iter().map(|label| classes.of_number(label)).collect()
            }
        };
        let locate = |(class, row): (Checked<u32>, usize)| {
            class.map_err(|problem| problem.at(format_args!("row {row}")))
        };
        found.into_iter().zip(first + 1..).map(locate).collect()
    }
}

/// `first` rows came before.
fn check_finite(values: &[f32], schema: &Schema, first: usize) -> Checked<()> {
    if let Some(at) = values.iter().position(|value| value.is_infinite()) {
        let (row, value) =
            (first + at / schema.width() + 1, schema.value_name(at % schema.width()));
        refuse!("row {row}, {value}: it is infinite, or too large a number");
    }
    Ok(())
}

/// Puts values in the schema's order, and marks those that are missing.
fn conform(mut values: Vec<f32>, layout: &Layout, schema: &Schema) -> Vec<f32> {
    let width = schema.width();
    if let Some(places) = &layout.places {
        let rows = values.chunks_exact(width);
        values = rows.flat_map(|row| places.iter().map(|&place| row[place])).collect();
    }
    let mut place = 0;
    for column in schema.columns() {
        if column.categories.is_empty() && !column.missing_codes.is_empty() {
            let cells = values[place..].iter_mut().step_by(width);
            cells.filter(|v| column.missing_codes.contains(v)).for_each(|v| *v = f32::NAN);
        }
        place += column.width();
    }
    values
}

/// Arrays in memory, with the last axis running fastest, are read as those in files are.
impl Rows {
    /// Rows from an array in memory, taken as the same array in a file would be.
    pub fn from_floats(shape: &[usize], values: Vec<f32>, schema: &Schema) -> Result<Self, String> {
        let (rows, refusals) = Self::from_any_floats(shape, values, schema)?;
        refusals.into_iter().next().map_or(Ok(()), |refusal| Err(refusal.message))?;
        check_finite(rows.values(), schema, 0).map_err(|problem| problem.0)?;
        Ok(rows)
    }

    /// Leaves infinities for a model to refuse, row by row. Also lists the rows that were made so.
    pub fn from_any_floats(
        shape: &[usize],
        values: Vec<f32>,
        schema: &Schema,
    ) -> Result<(Self, Vec<Refusal>), String> {
        let mut values = in_memory(shape, values, schema)?;
        let refusals = schema.restore_pixels(&mut values, 0);
        Ok((Self::new(schema.width(), values), refusals))
    }

    /// The same for bytes, which are pixels as they are.
    pub fn from_bytes(shape: &[usize], values: &[u8], schema: &Schema) -> Result<Self, String> {
        let values = values.iter().copied().map(f32::from).collect();
        Ok(Self::new(schema.width(), in_memory(shape, values, schema)?))
    }
}

fn in_memory(shape: &[usize], values: Vec<f32>, schema: &Schema) -> Result<Vec<f32>, String> {
    let layout = Layout::new(shape, false, schema).map_err(|problem| problem.0)?;
    Ok(conform(values, &layout, schema))
}

impl Source for Arrays {
    fn read(&mut self, rows: usize, classes: &mut Classes) -> Checked<Filling> {
        let rows = rows.min(self.layout.rows - self.rows_read);
        if rows == 0 {
            return Ok(Filling::default());
        }
        let (values, labels) = (self.values(rows)?, self.labels(rows, classes)?);
        let names = (self.rows_read as u64 + 1..).take(rows).map(RowName::Number).collect();
        self.rows_read += rows;
        Ok(Filling { values, names, labels, ..Filling::default() })
    }

    fn element(&self) -> Element {
        self.x.element()
    }

    fn total_rows(&self) -> Option<u64> {
        Some(self.layout.rows as u64)
    }
}
