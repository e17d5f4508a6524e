//! The coordinator's half.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::curves;
use super::quartiles::{self, Search};
use super::table::table;
use super::tally::Tally;
use super::tasks::{Description, Task};
use crate::algorithm::{Algorithm, Leader, Sum};
use crate::sum::to_bytes;
use crate::{Bulk, Error, Product, Report, Request, Result, units};

pub struct DescribingLeader {
    description: Arc<Description>,
    state: State,
    inner: Option<Box<dyn Leader>>,
}

/// What the tally says about the later sums.
#[derive(Default, Serialize, Deserialize)]
struct State {
    search: Search,
    times: Vec<f32>,
}

impl DescribingLeader {
    pub fn new(
        description: Arc<Description>,
        inner: Option<Arc<dyn Algorithm>>,
        saved: Option<&[u8]>,
    ) -> Result<Self> {
        let saved = saved.map(postcard::take_from_bytes).transpose();
        let (state, rest) = saved.map_err(|_| Error::damaged())?.unzip();
        let inner = inner.map(|inner| inner.leader(rest)).transpose()?;
        Ok(Self { description, state: state.unwrap_or_default(), inner })
    }

    fn absorb_tally(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        let Description { job, tasks } = &*self.description;
        let (without_outcome, tallies) = Tally::read(job, sum)?;
        if let Some(all) = Tally::merged(&tallies).filter(|_| job.model.kind.is_statistical()) {
            all.check_precision(job)?;
        }
        let table = table(job, without_outcome, &tallies);
        if tasks.contains(&Task::Quartiles) {
            self.state.search = Search::new(job, &table, &tallies);
        }
        if let Some(all) = Tally::merged(&tallies).filter(|_| tasks.contains(&Task::Curves)) {
            self.state.times = curves::grid(job, &all);
        }
        report.rows = table.all.rows.filter(|_| sum.noise == 0.0);
        report.statistics.table = Some(table);
        Ok(())
    }
}

impl Leader for DescribingLeader {
    fn ask(&mut self, step: usize) -> Result<Option<Request>> {
        let (tasks, State { search, times }) = (&self.description.tasks, &self.state);
        Ok(match (tasks.get(step), &mut self.inner) {
            (Some(Task::Units | Task::Tally), _) => Some(Request::empty(step)),
            (Some(Task::Quartiles), _) => Some(Request::new(step, Bulk::default(), &search.grids)),
            (Some(Task::Curves), _) => Some(Request::new(step, Bulk::default(), times)),
            (None, Some(inner)) => {
                inner.ask(step - tasks.len())?.map(|it| Request { step: step as u32, ..it })
            }
            (None, None) => None,
        })
    }

    fn words(&self, step: usize) -> Option<usize> {
        let Description { job, tasks } = &*self.description;
        match tasks.get(step) {
            Some(Task::Units | Task::Tally) => None,
            Some(Task::Quartiles) => Some(quartiles::words(job, self.state.search.grids.len())),
            Some(Task::Curves) => Some(curves::words(job, self.state.times.len())),
            None => self.inner.as_ref()?.words(step - tasks.len()),
        }
    }

    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        let (Description { job, tasks }, statistics) = (&*self.description, &mut report.statistics);
        match tasks.get(sum.step) {
            Some(Task::Units) => units::check(job, sum.words.as_u64(), sum.noise)?,
            Some(Task::Tally) => self.absorb_tally(sum, report)?,
            Some(Task::Quartiles) => {
                self.state.search.absorb(
                    job,
                    sum,
                    statistics.table.as_mut().ok_or_else(Error::damaged)?,
                );
            }
            Some(Task::Curves) => {
                let table = statistics.table.as_ref().ok_or_else(Error::damaged)?;
                statistics.survival = Some(curves::read(job, &self.state.times, sum, table));
            }
            None => {
                let inner = self.inner.as_mut().ok_or_else(Error::damaged)?;
                inner.absorb(Sum { step: sum.step - tasks.len(), ..sum }, report)?;
            }
        }
        Ok(())
    }

    fn product(&self) -> Result<Product> {
        self.inner.as_ref().map_or(Ok(Product::Nothing), |inner| inner.product())
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend(to_bytes(&self.state));
        self.inner.iter().for_each(|inner| inner.save(bytes));
    }
}
