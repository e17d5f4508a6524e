//! The first rows of a table as texts, for telling what its columns are before there is a schema.

use std::path::Path;

use csv::StringRecord;

use super::Format;
use super::header::check_decoded;
use crate::files::error::{Checked, refuse};

/// No more cells than this are read.
const MOST_CELLS: usize = 1 << 22;

/// One named column of a table's first rows.
pub struct Sampled {
    /// Its heading.
    pub name: String,
    /// One for each row, without the spaces around it.
    pub cells: Vec<String>,
    /// Why the first cell that cannot be read cannot be. It stands as an empty one.
    pub fault: Option<String>,
}

pub(crate) fn sample(path: &Path, format: Format, wanted: &[&str]) -> Checked<Vec<Sampled>> {
    let (header, mut records) = super::open(path, format, wanted)?;
    header.places(wanted)?;
    if header.is_among_rows {
        refuse!("the columns are named among the rows; remove what is above the header");
    }
    let column = |(place, name): (usize, &str)| {
        Ok((place, Sampled { name: check_decoded(name)?.into(), cells: Vec::new(), fault: None }))
    };
    let mut columns = header.named().map(column).collect::<Checked<Vec<_>>>()?;
    let (is_used, mut record) = (vec![true; header.len()], StringRecord::new());
    for row in 1..=MOST_CELLS.div_ceil(header.len()) {
        let more = records.next(&header, &is_used, &mut record);
        if !more.map_err(|problem| problem.at(format_args!("row {row}")))? {
            break;
        }
        for (place, Sampled { cells, fault, .. }) in &mut columns {
            let cell =
                records.cell(&record, *place).and_then(check_decoded).unwrap_or_else(|why| {
                    fault.get_or_insert(why.at(format_args!("row {row}")).0);
                    ""
                });
            cells.push(cell.trim().into());
        }
    }
    Ok(columns.into_iter().map(|(_, column)| column).collect())
}
