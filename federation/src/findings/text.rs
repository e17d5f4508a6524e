//! Numbers and tables as they are read, on a terminal or on a page.

use crate::page::{Cell, Page};

/// Stands for a figure that is hidden or unknown.
pub const HIDDEN: &str = "–";

/// With the decimals that show `digits` significant digits of `scale`, or all if that is 0.
pub fn figure(value: f64, scale: f64, digits: i32) -> String {
    match digits.saturating_sub(scale.abs().log10().floor() as i32).saturating_sub(1) {
        _ if scale == 0.0 => (value as f32).to_string(),
        decimals @ ..=9 if value.abs() < 1e12 => format!("{value:.*}", decimals.max(0) as usize),
        _ => format!("{value:.*e}", digits as usize - 1),
    }
}

/// The number with this natural `logarithm`, to two digits, even if no float can hold it.
pub fn exponential(logarithm: f64) -> String {
    let decades = logarithm / std::f64::consts::LN_10;
    // From 9.95, the digits round up to the next power.
    let power = (decades - 0.995_f64.log10()).floor();
    format!("{:.1}e{power}", libm::exp10(decades - power))
}

pub fn count(count: Option<u64>) -> String {
    count.map_or(HIDDEN.into(), |count| count.to_string())
}

pub fn p_value(p: f64) -> String {
    if p < 0.001 { "<0.001".into() } else { format!("{p:.3}") }
}

/// A table. Each row has a name, and a cell for each further column of the header, or none.
pub struct Sheet {
    pub header: Vec<String>,
    pub rows: Vec<(String, Vec<String>)>,
}

impl Sheet {
    /// With its columns aligned.
    pub fn lines(&self) -> Vec<String> {
        let rows =
            self.rows.iter().map(|(name, cells)| [std::slice::from_ref(name), cells].concat());
        let all: Vec<Vec<String>> = [self.header.clone()].into_iter().chain(rows).collect();
        let width = |column| {
            all.iter().filter_map(|row| row.get(column)).map(|it: &String| it.chars().count()).max()
        };
        // A format's width has 16 bits.
        let widths: Vec<usize> =
            (0..self.header.len()).map(|it| width(it).unwrap_or(0).min(200)).collect();
        let line = |row: &Vec<String>| {
            let cells =
                row.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
            format!("{:1$}{2}", row[0], widths[0], cells.collect::<String>()).trim_end().into()
        };
        all.iter().map(line).collect()
    }

    pub fn write(&self, page: &mut Page) {
        let row = |(name, cells): &(String, Vec<String>)| {
            (name.clone(), cells.iter().map(Cell::from).collect())
        };
        let header: Vec<&str> = self.header.iter().map(String::as_str).collect();
        page.table(&header, &self.rows.iter().map(row).collect::<Vec<_>>());
    }
}

/// An `f32` as the decimal that it was read from.
pub fn decimal(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(value.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_or_tiny_ratio_is_short() {
        let logarithms = [99_990_f64.ln(), 0.000_25_f64.ln(), 1000.0];
        assert_eq!(logarithms.map(exponential), ["1.0e5", "2.5e-4", "2.0e434"]);
    }
}
