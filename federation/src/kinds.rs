//! The one place that leads from a job's `kind` to its algorithm.

use std::sync::Arc;

use crate::algorithm::Algorithm;
use crate::job::Kind;
use crate::{Job, Result, boosting, custom, network, statistics, validation, wisard};

/// `sites` is how many hold rows: the roster's length, or 1 on one machine.
pub(crate) fn algorithm(job: Arc<Job>, sites: usize) -> Result<Arc<dyn Algorithm>> {
    let learns = job.model.kind != Kind::Summary;
    let inner = learns.then(|| validation::around(training, job.clone(), sites)).transpose()?;
    Ok(statistics::described(job, inner))
}

fn training(job: Arc<Job>, sites: usize) -> Result<Arc<dyn Algorithm>> {
    Ok(match job.model.kind {
        Kind::Network => Arc::new(network::Training::new(job, sites)?),
        Kind::Trees => Arc::new(boosting::Boosting::new(job)?),
        Kind::Wisard => Arc::new(wisard::Training::new(job)?),
        Kind::Custom => custom::algorithm(job, sites)?,
        Kind::Logistic | Kind::Linear | Kind::Poisson | Kind::Cox => {
            Arc::new(statistics::Regression::new(job)?)
        }
        Kind::Summary => unreachable!("a summary learns nothing"),
    })
}
