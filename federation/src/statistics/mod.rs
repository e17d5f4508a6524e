//! Classical statistics by sums: Table 1, survival curves and regressions.
//!
//! `docs/statistics.md` says what each sum reveals, and derives its sensitivity.

mod description;
mod distributions;
mod matrix;
mod precision;
mod regression;
mod scaled;

pub(crate) use description::{described, table_of_moments};
pub(crate) use regression::Regression;

#[cfg(test)]
mod tests;
