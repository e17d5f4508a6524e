//! What a site brings to a job.

use std::borrow::Cow;

use crate::sum::digest;
use crate::trainer::{PrivateTrainer, Trainer};
use crate::{Digest, Error, Examples, Fingerprint, Job, Result, fingerprint};

/// What a site's terms are made from.
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
#[allow(clippy::large_enum_variant, reason = "a site has one")]
pub enum Input {
    /// Rows to learn from and to test the result on, for a built-in kind of job.
    Rows { training: Examples, test: Option<Examples> },
    /// The site's own way to train, for a custom job.
    Trainer(Box<dyn Trainer>),
    /// The gradients of the site's own model, for a custom job with an epsilon.
    PrivateTrainer(Box<dyn PrivateTrainer>),
}

impl Input {
    /// Rows to learn from, and any to test the result on.
    pub fn rows(training: Examples, test: Option<Examples>) -> Self {
        Self::Rows { training, test }
    }

    /// The training and test rows, for an algorithm that takes nothing else.
    pub fn into_rows(self) -> Result<(Examples, Option<Examples>)> {
        match self {
            Self::Rows { training, test } => Ok((training, test)),
            Self::Trainer(_) | Self::PrivateTrainer(_) => {
                Err(Error::Job("a trainer needs kind = \"custom\"".into()))
            }
        }
    }

    /// Checks the rows against the job, and gives a hash of them all and of each column. Nothing is
    /// known of a trainer's.
    pub(crate) fn identify(&self, job: &Job) -> Result<(Digest, Vec<Fingerprint>)> {
        let Self::Rows { training, test } = self else { return Ok(Default::default()) };
        training.check(job)?;
        test.iter().try_for_each(|test| test.check(job))?;
        ensure!(!training.rows.is_empty(), Error::Data("there are no training rows".into()));
        let test = test.as_ref();
        let all = digest(&[&training.digest(), &test.map(Examples::digest).unwrap_or_default()]);
        let mut rows = Cow::Borrowed(&training.rows);
        if !training.without_outcome.is_empty() {
            rows.to_mut().append(training.without_outcome.clone());
        }
        let mut columns = fingerprint::features(job, &rows, test.map(|it| &it.rows), all);
        let mut tested = test.into_iter().flat_map(|test| test.target_columns(job));
        for (name, cells) in training.target_columns(job) {
            columns.push(Fingerprint::of(name, &cells, &tested.next().unwrap_or_default().1));
        }
        Ok((all, columns))
    }
}
