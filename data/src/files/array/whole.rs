//! Every array of an npz archive, whole: a model's weights rather than rows.

use std::path::Path;

use super::npy::Npy;
use super::{Archive, unpack};
use crate::escape::quoted;
use crate::files::error::{Checked, Result, refuse};

/// More than NumPy's reader allows an array's header.
const HEADER_BYTES: u64 = 1 << 14;

/// An array's values, flat, with the last axis running fastest.
#[derive(Clone)]
pub enum Values {
    /// NumPy's `float32`, or `float16`.
    F32(Vec<f32>),
    /// NumPy's `float64`.
    F64(Vec<f64>),
    /// Integers of any width, or booleans.
    I64(Vec<i64>),
}

/// One array of an archive.
pub struct NamedArray {
    /// `arr_0` and so on, if it was saved without one.
    pub name: String,
    /// As NumPy calls it, such as `uint8`.
    pub dtype: String,
    /// Empty for a lone number.
    pub shape: Vec<usize>,
    /// Exactly as they were saved.
    pub values: Values,
}

/// In the order in which they were saved. An archive beyond either limit is refused.
pub fn read_archive(
    path: &Path,
    most_arrays: usize,
    most_values: usize,
) -> Result<Vec<NamedArray>> {
    read(path, most_arrays, most_values).map_err(|problem| problem.in_file(path))
}

fn read(path: &Path, most_arrays: usize, most_values: usize) -> Checked<Vec<NamedArray>> {
    let Archive(mut archive) = Archive::open(path)?;
    if archive.len() > most_arrays {
        refuse!("it holds {} arrays, but the limit is {most_arrays}", archive.len());
    }
    let (mut arrays, mut room) = (Vec::new(), most_values);
    for index in 0..archive.len() {
        let (file, bytes) = {
            let entry = archive.by_index(index)?;
            (entry.name()?.to_string(), entry.size())
        };
        let name = file.strip_suffix(".npy").unwrap_or(&file);
        let mut array = || {
            let fits = bytes <= (room * size_of::<f64>()) as u64 + HEADER_BYTES;
            let npy = fits.then(|| unpack(&mut archive, index)).transpose()?;
            let Some(npy) = npy.filter(|npy| npy.count() <= room) else {
                refuse!("with it, the arrays pass the limit of {most_values} values");
            };
            room -= npy.count();
            whole(name, npy)
        };
        arrays.push(array().map_err(|problem| problem.at(format_args!("array {}", quoted(name))))?);
    }
    Ok(arrays)
}

fn whole(name: &str, mut npy: Npy) -> Checked<NamedArray> {
    let (dtype, shape, count) = (npy.dtype(), npy.shape.clone(), npy.count());
    let turned: &[usize] = if npy.is_column_major { &shape } else { &[] };
    let values = match &dtype[..] {
        "float16" | "float32" => Values::F32(by_rows(npy.numbers(0, count, |x| x as f32)?, turned)),
        "float64" => Values::F64(by_rows(npy.numbers(0, count, |x| x)?, turned)),
        _ => Values::I64(by_rows(npy.integers()?, turned)),
    };
    Ok(NamedArray { name: name.into(), dtype, shape, values })
}

/// Reorders values in which the first axis of `shape` runs fastest.
fn by_rows<T: Copy>(values: Vec<T>, shape: &[usize]) -> Vec<T> {
    if shape.len() < 2 {
        return values;
    }
    let source = |mut place: usize| {
        shape.iter().rev().fold(0, |source, &axis| {
            let along = place % axis;
            place /= axis;
            source * axis + along
        })
    };
    (0..values.len()).map(|place| values[source(place)]).collect()
}
