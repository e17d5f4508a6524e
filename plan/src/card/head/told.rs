//! Whether what is printed of an answer determines the codes behind it.

use tacita_data::names::repeated;

use super::{Head, Map, Readout, Scale, Shown};
use crate::integer::largest_code;

/// The printed digits of probabilities tell their ratios to better than this step of a logit, so
/// long as none is further than this gap from the largest.
const FINEST_STEP: f64 = 1.0 / 2048.0;
const WIDEST_GAP: f64 = 32.0;

impl Head {
    /// `codes` have `bits` bits, and decode.
    pub(in crate::card) fn is_told_by_cells(&self, codes: &[u32], bits: u32) -> bool {
        let visible: Vec<String> = self.classes.iter().map(|name| visible(name)).collect();
        if repeated(visible.iter().map(String::as_str)).is_some() {
            return false;
        }
        match self.readout {
            Readout::Softmax(Scale { step, .. })
            | Readout::Map(Map {
                shown: Shown::Softmax(Scale { step, .. }) | Shown::Values(Scale { step, .. }),
                ..
            }) => step >= FINEST_STEP && step * f64::from(largest_code(bits)) <= WIDEST_GAP,
            _ if self.has_scores() || self.has_values() => self.are_least(codes),
            _ => true,
        }
    }

    /// Whether each code is the least that prints as it does, given that each printed number is a
    /// monotone function of one code.
    fn are_least(&self, codes: &[u32]) -> bool {
        let printed = |codes: &[u32]| -> Vec<String> {
            let Ok(answer) = self.decode(codes) else { return Vec::new() };
            answer.scores().iter().enumerate().map(|(place, &it)| self.print(place, it)).collect()
        };
        let lower: Vec<u32> = codes.iter().map(|code| code.saturating_sub(1)).collect();
        differences(&printed(codes), &printed(&lower)) >= differences(codes, &lower)
    }
}

/// Without what prints as nothing, or as a mere space.
fn visible(name: &str) -> String {
    let shows =
        |it: &char| it.is_ascii_graphic() || (!it.is_whitespace() && it.escape_debug().len() == 1);
    name.chars().filter(shows).collect()
}

fn differences<T: PartialEq>(these: &[T], those: &[T]) -> usize {
    these.iter().zip(those).filter(|(this, that)| this != that).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_that_prints_different_codes_alike_is_found_out() {
        let logits = Scale { low: -16.0, step: 1.0 / 1024.0, bits: 15 };
        let is_told = |readout, classes: &[&str], codes: &[u32], bits| {
            let classes = classes.iter().map(|&it| it.into()).collect();
            Head { name: "y".into(), classes, readout, threshold: None }
                .is_told_by_cells(codes, bits)
        };
        for code in [0, 1, 9000, largest_code(15) - 1, largest_code(15)] {
            assert!(is_told(Readout::Logit(logits), &["a", "b"], &[code], 15));
            assert!(is_told(Readout::Scores(logits), &["a", "b"], &[7, code], 15));
            let blurred = Readout::Value(Scale { low: 1e20, ..logits });
            assert_eq!(is_told(blurred, &[], &[code], 15), code == 0);
        }
        let saturated = Scale { low: 100.0, ..logits };
        assert!(!is_told(Readout::Sigmoid(saturated), &["a", "b"], &[0, 9], 15));
        // Halves are printed to the even number, so 1.5 and 2.5 are both 2.
        assert!(!is_told(Readout::Value(Scale { low: 0.5, step: 1.0, bits: 4 }), &[], &[2], 4));

        let gaps = |step| Readout::Softmax(Scale { low: 0.0, step, bits: 14 });
        let told =
            [1e-9, 1.0 / 1024.0, 1.0].map(|it| is_told(gaps(it), &["a", "b"], &[0, 900], 14));
        assert_eq!(told, [false, true, false]);
        assert!(is_told(Readout::Label, &["a", "b"], &[1], 1));
        assert!(!is_told(Readout::Label, &["a", "a "], &[1], 1));
        assert!(!is_told(Readout::Label, &["ab", "a\u{200c}b"], &[1], 1));
        assert!(is_told(Readout::Label, &["≥5", "≤5"], &[1], 1));
    }
}
