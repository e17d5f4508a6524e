//! The list of sums that a job takes. Every party derives it from the job file.

use std::sync::Arc;

use crate::algorithm::Algorithm;
use crate::privacy::{self, Cost, Noise};
use crate::step::shares;
use crate::{Error, Exposure, Job, Result, Step, kinds};

const NO_PRIVACY: &str = "There is no differential privacy: the sums and the model can reveal rows, \
    above all of a class that only this site holds, or if a site helps the coordinator to cheat.\n";

/// A job with its algorithm, its steps and their noise. Cheap to clone.
#[derive(Clone)]
pub struct Schedule {
    job: Arc<Job>,
    pub(crate) algorithm: Arc<dyn Algorithm>,
    steps: Arc<[Step]>,
    /// For each step; empty without an epsilon.
    noise: Arc<[Noise]>,
    budget: Option<Cost>,
    sites: usize,
}

impl Schedule {
    /// For the sites of the job's roster.
    pub fn federated(job: &Job) -> Result<Self> {
        Self::federated_by(job, kinds::algorithm)
    }

    /// Likewise, with another algorithm than that of the job's kind. `algorithm` is given the job and
    /// the number of its sites.
    pub fn federated_by(
        job: &Job,
        algorithm: impl FnOnce(Arc<Job>, usize) -> Result<Arc<dyn Algorithm>>,
    ) -> Result<Self> {
        job.check_federated().map_err(Error::Job)?;
        // Every site sees each sum and knows its own noise, whatever the job says of colluders.
        let colluders = job.privacy.colluders.max(1);
        Self::new(job, algorithm, [job.sites.len(), job.threshold(), colluders])
    }

    /// For one machine, which adds all the noise itself.
    pub fn alone(job: &Job) -> Result<Self> {
        Self::new(job, kinds::algorithm, [1, 1, 0])
    }

    fn new(
        job: &Job,
        algorithm: impl FnOnce(Arc<Job>, usize) -> Result<Arc<dyn Algorithm>>,
        [sites, threshold, colluders]: [usize; 3],
    ) -> Result<Self> {
        let job = Arc::new(job.clone());
        let algorithm = algorithm(job.clone(), sites)?;
        let mut steps = algorithm.steps();
        for step in &mut steps {
            step.may_miss_sites &= threshold < sites;
            step.dispensable &= threshold < sites;
            step.check_size()?;
        }

        let budget = job.epsilon().map(|epsilon| match algorithm.sampling_rate() {
            Some(rate) => Cost::sampled_within(epsilon, job.privacy.delta, rate, shares(&steps)),
            None => Cost::within(epsilon, job.privacy.delta),
        });
        let mut noise = Vec::new();
        if let Some(budget) = budget {
            let rho_per_share = budget.rho / shares(&steps);
            for step in steps.iter() {
                let Exposure { share, sensitivity } = step.exposure.ok_or_else(|| {
                    Error::Job(format!("the sum of {} cannot be made private", step.purpose))
                })?;
                let honest = if step.may_miss_sites { threshold } else { sites } - colluders;
                noise.push(Noise::calibrate(sensitivity, share * rho_per_share, honest)?);
            }
        }
        Ok(Self { job, algorithm, steps: steps.into(), noise: noise.into(), budget, sites })
    }

    /// The job that all this follows from.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Every sum that the job may take, in order.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// How many sites hold rows.
    pub fn sites(&self) -> usize {
        self.sites
    }

    /// The last training round; 0 for a model that trains in one pass.
    pub fn rounds(&self) -> u32 {
        self.steps.iter().filter_map(|step| step.round).max().unwrap_or(0)
    }

    /// The step whose request carries the job's result.
    pub fn last_step(&self) -> u32 {
        self.steps.len() as u32 - 1
    }

    /// What each site adds to each word of `step`, and what that step costs.
    pub fn noise(&self, step: usize) -> Option<Noise> {
        self.noise.get(step).copied()
    }

    /// What all the steps may cost; `None` without an epsilon.
    pub fn budget(&self) -> Option<Cost> {
        self.budget
    }

    /// What steps with a total of `rho` have spent, at the job's delta, if it has an epsilon.
    pub(crate) fn epsilon_for(&self, rho: f64) -> Option<f64> {
        Some(privacy::joint_epsilon(&[Cost { rho, ..self.budget? }], self.job.privacy.delta))
    }

    /// Of the noise in each word of the sum of `step` over so many `sites`; 0 without an epsilon.
    pub(crate) fn deviation(&self, step: usize, sites: usize) -> f64 {
        self.noise(step).map_or(0.0, |noise| noise.deviation_over(sites))
    }

    /// What the job releases, for a site to read before it joins.
    pub fn describe(&self) -> String {
        let Self { job, sites, .. } = self;
        let mut text = format!(
            "Job {:?} gives the coordinator and every site these sums over {sites} sites, and no site's own part:\n",
            job.name
        );
        let mut purposes: Vec<(&Step, usize)> = Vec::new();
        for step in self.steps.iter() {
            match purposes.iter_mut().find(|(first, _)| first.purpose == step.purpose) {
                Some((_, times)) => *times += 1,
                None => purposes.push((step, 1)),
            }
        }
        for (step, times) in purposes {
            let times = if times == 1 { "once".into() } else { format!("{times} times") };
            text += &format!("  - {} ({times})\n", step.purpose);
        }
        let product = if job.makes_model() { "the final model" } else { "the report" };
        text += &format!("Each site verifies every sum, and makes {product} from them itself.\n");
        text += &match job.epsilon() {
            Some(epsilon) => format!(
                "Noise gives each row differential privacy with epsilon {epsilon} and delta {:e}, \
                 even if the coordinator colludes with {} of the sites.\n",
                job.privacy.delta, job.privacy.colluders
            ),
            None => NO_PRIVACY.into(),
        };
        if *sites == 2 {
            text +=
                "With two sites, each can work out the other's part, so each adds all the noise.\n";
        }
        if self.steps.iter().any(|step| step.may_miss_sites) {
            text += &format!(
                "A training round goes on with {} sites. Comparing rounds with and without a site \
                 tells the coordinator about that site's updates.\n",
                job.threshold()
            );
        }
        text
    }
}
