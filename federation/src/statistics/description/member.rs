//! A site's half. It sorts and adds up before it connects, since that takes a telling time.

use std::sync::Arc;

use super::curves::Followed;
use super::quartiles::{Grid, Sorted};
use super::tally;
use super::tasks::{Description, Task};
use crate::algorithm::{Gauge, Member, Sum};
use crate::units::Margins;
use crate::{Error, Examples, Outcome, Request, Result, SecretRng, Words};

pub struct DescribingMember {
    description: Arc<Description>,
    /// One for each of the description's steps.
    parts: Vec<Arc<Part>>,
    pub inner: Option<Box<dyn Member>>,
}

/// What a task needs of the rows.
enum Part {
    Units(Margins),
    Tally(tally::Term),
    Quartiles(Sorted),
    Curves(Followed),
}

impl DescribingMember {
    pub fn new(description: Arc<Description>, examples: &Examples) -> Self {
        let job = &*description.job;
        let part = |task| match task {
            Task::Units => Part::Units(Margins::of(job, &examples.rows)),
            Task::Tally => Part::Tally(tally::Term::of(job, examples)),
            Task::Quartiles => Part::Quartiles(Sorted::of(job, examples)),
            Task::Curves => Part::Curves(Followed::of(job, examples)),
        };
        let runs = description.tasks.chunk_by(PartialEq::eq);
        let parts =
            runs.flat_map(|run| std::iter::repeat_n(Arc::new(part(run[0])), run.len())).collect();
        Self { description, parts, inner: None }
    }

    /// The inner half, with the request as it numbers it, if the step is one of its own.
    fn forward(&mut self, request: &Request) -> Option<(&mut dyn Member, Request)> {
        let step = request.step.checked_sub(self.parts.len() as u32)?;
        Some((self.inner.as_deref_mut()?, Request { step, ..request.clone() }))
    }
}

impl Member for DescribingMember {
    fn admit(&mut self, request: &Request) -> Result<()> {
        self.forward(request).map_or(Ok(()), |(inner, request)| inner.admit(&request))
    }

    fn answer(
        &mut self,
        request: &Request,
        secret: &mut SecretRng,
        outcome: &mut Outcome,
    ) -> Result<Words> {
        if let Some((inner, request)) = self.forward(request) {
            return inner.answer(&request, secret, outcome);
        }
        let job = &*self.description.job;
        match &**self.parts.get(request.step as usize).ok_or(Error::MalformedRequest)? {
            Part::Units(margins) => Ok(margins.term(secret)),
            Part::Tally(term) => Ok(term.words(secret)),
            Part::Quartiles(sorted) => sorted.term(job, &request.parse_detail::<Vec<Grid>>()?),
            Part::Curves(rows) => rows.term(job, &request.parse_detail::<Vec<f32>>()?, secret),
        }
    }

    fn gauge(&self, sum: Sum) -> Option<Gauge> {
        self.inner.as_ref()?.gauge(Sum { step: sum.step.checked_sub(self.parts.len())?, ..sum })
    }

    fn save(&self) -> Vec<u8> {
        self.inner.as_ref().map(|inner| inner.save()).unwrap_or_default()
    }
}
