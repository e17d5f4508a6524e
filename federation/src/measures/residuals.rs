//! The errors of a regression.

use super::estimate::{self, Sampled};

/// Totals over rows. One that is not known is NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Residuals {
    pub(crate) rows: f64,
    absolute: f64,
    squared: f64,
    fourth_powers: f64,
    /// Of the true values, by Welford's method.
    mean: f64,
    spread: f64,
}

impl Residuals {
    /// How many [totals](Self::totals) there are.
    pub(crate) const TOTALS: usize = 6;

    /// Counts a row.
    pub fn add(&mut self, truth: f64, predicted: f64) {
        let (error, gap) = ((predicted - truth).abs(), truth - self.mean);
        self.rows += 1.0;
        self.absolute += error;
        self.squared += error * error;
        self.fourth_powers += error * error * error * error;
        self.mean += gap / self.rows;
        self.spread += gap * (truth - self.mean);
    }

    /// In a form that adds up.
    pub(crate) fn totals(self) -> [f64; Self::TOTALS] {
        let Self { rows, absolute, squared, fourth_powers, mean, spread } = self;
        [rows, absolute, squared, fourth_powers, rows * mean, spread + rows * mean * mean]
    }

    pub(crate) fn from_totals(totals: [f64; Self::TOTALS]) -> Self {
        let [rows, absolute, squared, fourth_powers, total, squares] = totals;
        let (mean, spread) = (total / rows, squares - total * total / rows);
        // What is left of a constant target is rounding.
        let spread = if spread > 1e-13 * squares { spread } else { 0.0 };
        Self { rows, absolute, squared, fourth_powers, mean, spread }
    }

    /// Where only the squared errors are known. They are taken to vary as a normal error's do.
    pub(crate) fn from_squares(rows: f64, squared: f64) -> Self {
        let (fourth_powers, unknown) = (3.0 * squared * squared / rows, f64::NAN);
        Self { rows, squared, fourth_powers, absolute: unknown, mean: unknown, spread: unknown }
    }

    pub(super) fn mean_squared(&self) -> Option<Sampled> {
        estimate::mean(self.rows, self.squared, self.fourth_powers)
    }

    pub(super) fn mean_absolute(&self) -> Option<Sampled> {
        estimate::mean(self.rows, self.absolute, self.squared)
    }

    pub(super) fn explained(&self) -> f64 {
        1.0 - self.squared / self.spread
    }
}
