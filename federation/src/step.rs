//! What every party knows of a sum before it is asked for.

use crate::{Error, Result, Width};

/// No term has more words than this.
const MAX_WORDS: usize = 1 << 28;

/// One sum.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    /// What is summed, in plain words that can follow "the sum of".
    pub purpose: &'static str,
    /// The training round, from 1.
    pub round: Option<u32>,
    /// Which of cross-validation's fits it belongs to, from 1.
    pub trial: Option<u32>,
    /// Of each word of a term.
    pub width: Width,
    /// The length of a term, or the least if [the request sets it](crate::algorithm::Leader::words).
    pub words: usize,
    /// Whether the sum may go on without absent sites. If not, it covers the whole roster.
    pub may_miss_sites: bool,
    /// Whether the job may end without this sum, when a site is gone. It is never taken in part.
    pub dispensable: bool,
    /// The limit on a request's bulk and detail together.
    pub max_request_bytes: usize,
    /// Needed by every step of a job with an epsilon.
    pub exposure: Option<Exposure>,
}

/// How much a sum says about one record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exposure {
    /// The step's weight in the budget, relative to the algorithm's other steps.
    pub share: f64,
    /// The most that adding or removing a record moves a term, in L2 norm, whatever the request.
    pub sensitivity: f64,
}

impl Step {
    /// A sum over the whole roster, outside the training rounds.
    pub fn new(
        purpose: &'static str,
        width: Width,
        words: usize,
        max_request_bytes: usize,
    ) -> Self {
        Self { purpose, width, words, max_request_bytes, ..Self::default() }
    }

    /// The same, with an [`Exposure`].
    pub fn exposed(self, share: f64, sensitivity: f64) -> Self {
        Self { exposure: Some(Exposure { share, sensitivity }), ..self }
    }

    /// The same as part of a training round, which may go on without a site.
    pub fn in_round(self, round: u32) -> Self {
        Self { round: Some(round), may_miss_sites: true, ..self }
    }

    /// Whether the job can go on without this sum.
    pub fn may_be_given_up(&self) -> bool {
        self.may_miss_sites || self.dispensable
    }

    pub(crate) fn check_size(&self) -> Result<()> {
        let Self { purpose, words, .. } = *self;
        let why =
            || format!("the sum of {purpose} would hold {words} numbers; the limit is {MAX_WORDS}");
        ensure!(words <= MAX_WORDS, Error::Job(why()));
        Ok(())
    }
}

/// The weight of all these steps in the budget.
pub(crate) fn shares<'a>(steps: impl IntoIterator<Item = &'a Step>) -> f64 {
    steps.into_iter().filter_map(|step| step.exposure).map(|exposure| exposure.share).sum()
}
