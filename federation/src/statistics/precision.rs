//! Rows are held in single precision, which blurs large values that differ by little.

use tacita_data::escape::quoted;

use crate::{Error, Result};

/// With a deviation of this many spacings, rounding moves an estimate by about a thousandth of its
/// standard error.
const LEAST_SPACINGS: f64 = 500.0;

/// At most the distance between single-precision numbers of this size.
pub fn spacing(size: f64) -> f64 {
    size.abs() * f64::from(f32::EPSILON)
}

/// Refuses a column whose values are about `mean`, unless their `deviation` dwarfs their rounding.
pub fn check(name: &str, mean: f64, deviation: f64) -> Result<()> {
    let fault = format!(
        "column {}: its values are so large beside their differences that seven digits, which is \
         all that is kept, blur them. Subtract the same round number at every site; give a date as \
         days since a fixed day",
        quoted(name)
    );
    ensure!(deviation >= LEAST_SPACINGS * spacing(mean), Error::Data(fault));
    Ok(())
}
