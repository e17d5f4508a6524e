//! Regression without an epsilon, which gives the estimates of the pooled rows.

mod leader;
mod member;

use serde::{Deserialize, Serialize};

pub use self::leader::ExactLeader;
pub use self::member::ExactMember;
use super::estimates::Design;
use super::likelihood::Likelihood;
use crate::survey::{Look, Survey};
use crate::{Step, Width, wide};

/// Separation takes about thirty to show.
const MOST_NEWTON_STEPS: u32 = 60;
/// The survey finds the values that the model is to accept.
const LOOKS: [Look; 3] = [Look::Magnitudes, Look::Histogram, Look::Closer];

#[derive(Clone, Copy)]
enum Task {
    Census,
    Survey(Look),
    Newton,
}

impl Task {
    fn of(step: usize) -> Self {
        match step.checked_sub(1) {
            None => Self::Census,
            Some(look) => LOOKS.get(look).map_or(Self::Newton, |&look| Self::Survey(look)),
        }
    }
}

/// How many values there are, their total, and that of their squares. A census has one for the
/// outcomes of the rows that are fitted, one for those that are left out, and one for each term.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Moments([f64; 3]);

impl Moments {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let add =
            |[count, total, squares]: [f64; 3], it| [count + 1.0, total + it, squares + it * it];
        Self(values.filter(|value| !value.is_nan()).fold([0.0; 3], add))
    }

    fn mean(self) -> f64 {
        self.0[1] / self.0[0].max(1.0)
    }

    /// Over so many rows, of which any further ones hold the mean.
    fn deviation(self, rows: f64) -> f64 {
        ((self.0[2] - self.0[1] * self.mean()).max(0.0) / rows).sqrt()
    }
}

fn survey(design: &Design) -> Survey {
    let width = design.job.schema().width();
    Survey::new(width, width, false).with_tails()
}

pub fn steps(design: &Design) -> Vec<Step> {
    let step = |step| match Task::of(step) {
        Task::Census => {
            let purpose = "the values and squares of the rows that are fitted";
            Step::new(purpose, Width::U64, 3 * (design.size() + 1) * wide::WORDS, 0)
        }
        Task::Survey(look) => survey(design).step(look),
        Task::Newton => {
            let purpose = "the fit's likelihood, score and information, only until it converges";
            let words = Likelihood::numbers(design.size()) * wide::WORDS;
            Step::new(purpose, Width::U64, words, design.request_bytes())
        }
    };
    let newton_steps = design.job.training.rounds.unwrap_or(MOST_NEWTON_STEPS) as usize;
    (0..1 + LOOKS.len() + newton_steps).map(step).collect()
}
