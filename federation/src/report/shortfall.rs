//! The sums that a job with `min_sites` went without. A coordinator can choose them, so all are shown.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Report;
use crate::Step;

/// How often the sums of one purpose fell short, in one fit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    /// As their [`Step`] has it.
    pub purpose: String,
    /// Which of cross-validation's fits they belong to, from 1.
    pub trial: Option<u32>,
    /// How many were given up.
    pub given_up: u32,
    /// How many were taken without some site.
    pub partial: u32,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let counts = [("given up", self.given_up), ("taken without some site", self.partial)];
        let fates = counts.into_iter().filter_map(|(fate, times)| match times {
            0 => None,
            1 => Some(format!("{fate} once")),
            _ => Some(format!("{fate} {times} times")),
        });
        if let Some(trial) = self.trial {
            write!(formatter, "in fit {trial} of the cross-validation, ")?;
        }
        write!(formatter, "the sum of {} was {}", self.purpose, Vec::from_iter(fates).join(" and "))
    }
}

impl Report {
    /// The entry for steps like this one, which is added if it is new.
    pub(crate) fn shortfall(&mut self, &Step { purpose, trial, .. }: &Step) -> &mut Shortfall {
        let all = &mut self.shortfalls;
        let known = all.iter().position(|it| it.purpose == purpose && it.trial == trial);
        let place = known.unwrap_or_else(|| {
            all.push(Shortfall { purpose: purpose.into(), trial, ..Shortfall::default() });
            all.len() - 1
        });
        &mut all[place]
    }
}
