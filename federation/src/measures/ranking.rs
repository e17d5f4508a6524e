//! Rows of two classes in the order of their scores: the ROC curve, and the area under it.

use super::estimate::Sampled;

/// A step of the curve holds at least this many rows, and this much of the way along both axes.
const STEP_ROWS: f64 = 5.0;
const STEP_LENGTH: f64 = 0.02;
/// A class is taken to be there if it has this many deviations of its total's noise.
const DEVIATIONS: f64 = 3.0;

/// Rows whose scores count as tied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin {
    /// How many are of the first class, and of the second. Noise can make either negative.
    pub rows: [f64; 2],
    /// Their predicted log odds of the second, if the scores are that.
    pub logit: f64,
}

/// A histogram of scores by class.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranking {
    /// From the lowest score up.
    pub bins: Vec<Bin>,
    /// The total of each row's risk less its outcome, squared; `None` if the scores are no risks.
    pub squared_errors: Option<f64>,
}

/// The chance with these log odds.
pub(crate) fn risk(logit: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-logit))
}

impl Ranking {
    /// The rows of each class.
    pub(crate) fn totals(&self) -> [f64; 2] {
        [0, 1].map(|class| self.bins.iter().map(|bin| bin.rows[class]).sum())
    }

    pub(super) fn has_both_classes(&self, noise: f64) -> bool {
        let least = DEVIATIONS * noise * (self.bins.len() as f64).sqrt();
        self.totals().iter().all(|&rows| rows > least)
    }

    /// The area under the curve, unless a class has no rows.
    pub fn area(&self) -> Option<f64> {
        self.auroc().map(|(area, _)| area)
    }

    /// With the variance of DeLong, DeLong and Clarke-Pearson (1988).
    pub(super) fn auroc(&self) -> Option<Sampled> {
        let [controls, cases] = self.totals();
        if controls <= 0.0 || cases <= 0.0 {
            return None;
        }
        // For a row of each class in each bin, the share of the other class that it is right against.
        let mut below = [0.0; 2];
        let place = |bin: &Bin| {
            let passed = [0, 1].map(|class| below[class] + bin.rows[class] / 2.0);
            below = [0, 1].map(|class| below[class] + bin.rows[class]);
            (bin.rows, [1.0 - passed[1] / cases, passed[0] / controls])
        };
        let placed: Vec<_> = self.bins.iter().map(place).collect();
        let area = placed.iter().map(|(rows, right)| rows[1] * right[1]).sum::<f64>() / cases;
        let variance = |class: usize, all: f64| {
            let square = |(rows, right): &([f64; 2], [f64; 2])| {
                rows[class].max(0.0) * (right[class] - area) * (right[class] - area)
            };
            placed.iter().map(square).sum::<f64>() / (all * (all - 1.0).max(0.0))
        };
        Some((area, variance(0, controls) + variance(1, cases)))
    }

    /// What a smooth curve has above the chords that bins make of it. For a parabola that is a sixth
    /// of the triangles over each two neighbouring chords.
    pub(super) fn area_lost_to_ties(&self) -> f64 {
        let triangle =
            |two: &[Bin]| (two[0].rows[0] * two[1].rows[1] - two[0].rows[1] * two[1].rows[0]) / 2.0;
        let ([controls, cases], pairs) = (self.totals(), self.bins.windows(2));
        let ends = self.bins.len() as f64 / pairs.len().max(1) as f64;
        (ends * pairs.map(triangle).sum::<f64>() / (6.0 * controls * cases)).max(0.0)
    }

    /// Points of the ROC curve, so far apart that none stands for a few rows.
    pub(super) fn curve(&self) -> Vec<[f64; 2]> {
        let totals = self.totals();
        let (mut points, mut above, mut last) = (vec![[0.0; 2]], [0.0; 2], [0.0; 2]);
        for bin in self.bins.iter().rev() {
            above = [0, 1].map(|class| above[class] + bin.rows[class]);
            // Noise must not turn the curve back.
            let next = [0, 1].map(|class| above[class].clamp(last[class], totals[class]));
            let (step, left) =
                ([0, 1].map(|it| next[it] - last[it]), totals[0] + totals[1] - next[0] - next[1]);
            let is_long = step[0] / totals[0] + step[1] / totals[1] >= STEP_LENGTH;
            if is_long && (step[0] + step[1]).min(left) >= STEP_ROWS {
                points.push([0, 1].map(|class| next[class] / totals[class]));
                last = next;
            }
        }
        points.push([1.0; 2]);
        points
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_area_that_four_bins_lose_of_a_parabola_is_known() {
        // The curve 2x - x², whose area is 2/3.
        let bins = [1.0, 3.0, 5.0, 7.0].map(|cases| Bin { rows: [4.0, cases], logit: 0.0 }).into();
        let ranking = Ranking { bins, squared_errors: None };
        assert!((ranking.area().unwrap() + ranking.area_lost_to_ties() - 2.0 / 3.0).abs() < 1e-12);
    }
}
