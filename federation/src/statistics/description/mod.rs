//! The sums that describe a table's rows. They go before those of whatever else the job does.

mod curves;
mod hiding;
mod leader;
mod log_rank;
mod member;
mod quartiles;
mod table;
mod tally;
mod tasks;

use std::sync::Arc;

pub(super) use self::hiding::{cover, mean_tells};
use self::leader::DescribingLeader;
use self::member::DescribingMember;
pub(crate) use self::table::table_of_moments;
use self::tasks::Description;
use crate::algorithm::{Algorithm, Leader, Member};
use crate::{Input, Job, Result, Step};

struct Described {
    description: Arc<Description>,
    /// A summary has none.
    inner: Option<Arc<dyn Algorithm>>,
}

/// The job's description, if it has one, and then its `inner` algorithm, if it has one.
pub(crate) fn described(job: Arc<Job>, inner: Option<Arc<dyn Algorithm>>) -> Arc<dyn Algorithm> {
    let description = Arc::new(Description::new(job));
    match inner {
        Some(inner) if description.tasks.is_empty() => inner,
        inner => Arc::new(Described { description, inner }),
    }
}

impl Algorithm for Described {
    fn steps(&self) -> Vec<Step> {
        let later = self.inner.as_ref().map(|inner| inner.steps()).unwrap_or_default();
        [self.description.steps(&later), later].concat()
    }

    fn leader(self: Arc<Self>, saved: Option<&[u8]>) -> Result<Box<dyn Leader>> {
        Ok(Box::new(DescribingLeader::new(self.description.clone(), self.inner.clone(), saved)?))
    }

    fn member(self: Arc<Self>, input: Input, saved: Option<&[u8]>) -> Result<Box<dyn Member>> {
        let (description, (training, test)) = (self.description.clone(), input.into_rows()?);
        let mut member = DescribingMember::new(description, &training);
        let input = Input::rows(training, test);
        member.inner = self.inner.clone().map(|inner| inner.member(input, saved)).transpose()?;
        Ok(Box::new(member))
    }
}
