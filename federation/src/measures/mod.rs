//! How good a model's predictions are, from counts and totals that add up across sites.
//!
//! A job's validation and `tacita evaluate` both end here.

mod calibration;
mod estimate;
mod pairs;
mod ranking;
mod residuals;
mod show;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::calibration::Group;
pub use self::estimate::Estimate;
pub(crate) use self::estimate::Noisy;
pub use self::pairs::Pairs;
pub(crate) use self::ranking::risk;
pub use self::ranking::{Bin, Ranking};
pub use self::residuals::Residuals;
pub use self::show::side_by_side;
pub(crate) use self::show::{Column, write};
use crate::Confusion;

/// What is measured, in the order in which it is shown. With two classes, the second is the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Measure {
    /// The chance that a row with the outcome scores above one without. A tie counts half.
    Auroc,
    /// Harrell's: the chance that of two rows, the one with the earlier event scores higher.
    Concordance,
    /// The root of the mean squared error.
    Rmse,
    /// The mean absolute error.
    Mae,
    /// The share of the target's variance that is explained.
    R2,
    /// The mean squared difference of the risk and the outcome.
    Brier,
    /// Of the outcome's log odds on the predicted ones. Under 1, risks are too extreme.
    CalibrationSlope,
    /// The mean predicted risk.
    MeanRisk,
    /// The share of rows with the outcome.
    BaseRate,
    /// The share of those that the model finds.
    Sensitivity,
    /// The share of the others that it clears.
    Specificity,
    /// The share of the rows that it finds which have the outcome.
    PositivePredictiveValue,
    /// The share of the rows that it clears which do not.
    NegativePredictiveValue,
    /// The share of answers that are right.
    Accuracy,
}

/// All that is known of a model's predictions for some rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measures {
    /// Those that got an answer, where that is known.
    pub rows: Option<u64>,
    /// Those that did not; 0 if the `rows` are hidden.
    pub unanswered: u64,
    /// Whether it comes from sums with noise. The intervals include that.
    pub is_noisy: bool,
    /// Whether figures are left out because they would tell of a few rows.
    pub has_hidden: bool,
    /// Those that apply, and that there are enough rows for.
    pub estimates: BTreeMap<Measure, Estimate>,
    /// A classifier's answers.
    pub confusion: Option<Confusion>,
    /// The shares of rows without and with the outcome that lie above falling thresholds.
    pub roc: Vec<[f64; 2]>,
    /// Rows grouped by their risk.
    pub calibration: Vec<Group>,
}

impl Measures {
    /// With what a classifier's labels show.
    pub fn with_confusion(mut self, confusion: Confusion) -> Self {
        let noise = confusion.noise;
        self.set(Measure::Accuracy, Estimate::share(confusion.right_and_wrong(), noise));
        if let [[cleared, alarmed], [missed, found]] =
            confusion.counts.iter().map(Vec::as_slice).collect::<Vec<_>>()[..]
        {
            let share =
                |part: i64, rest: i64, noise| Estimate::share([part as f64, rest as f64], noise);
            self.set(Measure::Sensitivity, share(*found, *missed, noise));
            self.set(Measure::Specificity, share(*cleared, *alarmed, noise));
            self.set(Measure::PositivePredictiveValue, share(*found, *alarmed, noise));
            self.set(Measure::NegativePredictiveValue, share(*cleared, *missed, noise));
            let of_two_cells = std::f64::consts::SQRT_2 * noise;
            self.set(Measure::BaseRate, share(found + missed, cleared + alarmed, of_two_cells));
        }
        (self.rows, self.unanswered) = (Some(confusion.rows()), confusion.unanswered());
        Self { confusion: Some(confusion), is_noisy: noise > 0.0, ..self }
    }

    /// With what the scores for two classes show.
    pub fn with_ranking(self, ranking: Ranking) -> Self {
        self.with_noisy_ranking(&Noisy::exact(ranking))
    }

    pub(crate) fn with_noisy_ranking(mut self, noisy: &Noisy<Ranking>) -> Self {
        let (ranking, noise) = (&noisy.read, noisy.noise);
        let has_both_classes = ranking.has_both_classes(noise);
        if has_both_classes {
            // Noise allows only a few bins.
            let lost = if noise > 0.0 { ranking.area_lost_to_ties() } else { 0.0 };
            let auroc = noisy.estimate(Ranking::auroc).map(|it| it.reaching_higher(lost));
            self.set(Measure::Auroc, auroc.map(Estimate::of_a_share));
            self.roc = ranking.curve();
        }
        if ranking.squared_errors.is_some() && (has_both_classes || noise == 0.0) {
            self.set(Measure::Brier, noisy.estimate(calibration::brier).map(Estimate::of_a_share));
            self.set(Measure::CalibrationSlope, noisy.estimate(calibration::slope));
            self.set(Measure::MeanRisk, Estimate::bare(calibration::mean_risk(ranking)));
            self.calibration = calibration::curve(ranking, noise);
        }
        self
    }

    /// Of a regression.
    pub fn of_residuals(residuals: Residuals) -> Self {
        Self::of_noisy_residuals(&Noisy::exact(residuals))
    }

    pub(crate) fn of_noisy_residuals(noisy: &Noisy<Residuals>) -> Self {
        let rows = Some(noisy.read.rows.round() as u64);
        let mut measures = Self { rows, is_noisy: noisy.noise > 0.0, ..Self::default() };
        let root = |squared: Estimate| squared.map(|it| it.max(0.0).sqrt());
        measures.set(Measure::Rmse, noisy.estimate(Residuals::mean_squared).map(root));
        let absolute = noisy.estimate(Residuals::mean_absolute);
        measures.set(Measure::Mae, absolute.map(|mean| mean.map(|it| it.max(0.0))));
        measures.set(Measure::R2, Estimate::bare(noisy.read.explained()));
        measures
    }

    /// Of a model of survival.
    pub fn of_pairs(pairs: &Pairs) -> Self {
        let concordance = Noisy::exact(pairs).estimate(|pairs| pairs.concordance());
        let mut measures = Self { rows: Some(pairs.rows as u64), ..Self::default() };
        measures.set(Measure::Concordance, concordance.map(Estimate::of_a_share));
        measures
    }

    /// `None` if it does not apply, or there are too few rows for it.
    pub fn value(&self, measure: Measure) -> Option<f64> {
        self.estimates.get(&measure).map(|estimate| estimate.value)
    }

    fn set(&mut self, measure: Measure, estimate: Option<Estimate>) {
        self.estimates.extend(estimate.map(|estimate| (measure, estimate)));
    }
}

#[cfg(test)]
mod tests;
