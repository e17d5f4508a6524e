//! A site's half: adding up its rows' gradients.

use std::sync::Arc;

use rayon::prelude::*;

use super::binned::{self, Binned};
use super::ensemble::Ensemble;
use super::gradients::{self, Outcomes};
use super::query::{Probe, Query};
use super::{Boosting, Task, survey};
use crate::algorithm::Member;
use crate::units::Margins;
use crate::{Error, Examples, Outcome, Request, Result, SecretRng, Targets, Words};

pub(super) struct BoostingMember {
    boosting: Arc<Boosting>,
    margins: Margins,
    columns: Vec<Vec<f32>>,
    targets: Targets,
    /// The targets as a column; a class is its number.
    outcomes: Vec<f32>,
    /// The rows as the latest request had them, and their draws. This only saves work.
    prepared: Option<(Binned, Vec<u64>)>,
}

impl BoostingMember {
    pub fn new(boosting: Arc<Boosting>, examples: Examples) -> Self {
        let outcomes = match &examples.targets {
            Targets::Numbers(numbers) => numbers.clone(),
            _ => examples.labels().iter().map(|&label| label as f32).collect(),
        };
        Self {
            margins: Margins::of(&boosting.job, &examples.rows),
            columns: binned::columns(&examples.rows, boosting.settings.width),
            targets: examples.targets,
            outcomes,
            prepared: None,
            boosting,
        }
    }

    fn gradients(&mut self, request: &Request) -> Result<Words> {
        let settings = &self.boosting.settings;
        let ensemble = Ensemble::read(request.bulk.bytes(), settings)?;
        let query: Query = request.parse_detail()?;
        ensure!(query.fits(settings), Error::MalformedRequest);

        self.prepared.take_if(|(binned, _)| !binned.has_bins_of(&ensemble));
        let (binned, draws) = self.prepared.get_or_insert_with(|| {
            let binned = Binned::new(&self.columns, &ensemble);
            let draws = gradients::draws(&binned, settings.width, &self.outcomes, settings.seed);
            (binned, draws)
        });
        binned.follow(&ensemble);
        let outcomes = Outcomes { targets: &self.targets, scale: ensemble.scale, draws };
        let (words, measures) =
            query.coding.encode(binned.scores(), &outcomes, request.step, query.holds_out);
        let by_score = match settings.scores {
            1 => vec![words],
            all => {
                (0..all).map(|it| words.iter().skip(it).step_by(all).copied().collect()).collect()
            }
        };

        let of_probe = |probe: &Probe| match settings.is_private {
            true => leaf_sums(binned, probe, &by_score[probe.score]),
            false => histograms(binned, probe, &by_score[probe.score], &ensemble),
        };
        let parts: Vec<_> = query.probes.par_iter().map(of_probe).collect();
        let mut term = if settings.is_private { Vec::new() } else { measures.to_vec() };
        parts.iter().for_each(|part| term.extend(part));
        Ok(Words::U64(term))
    }
}

/// Slopes and curvatures are added apart, so that no number of rows makes one carry into the other.
fn leaf_sums(binned: &Binned, probe: &Probe, words: &[u64]) -> Vec<u64> {
    let mut sums = vec![[0; 2]; probe.shape.leaves()];
    for (leaf, &word) in binned.leaves(&probe.shape).into_iter().zip(words) {
        let sums = sums[usize::from(leaf)].iter_mut().zip(gradients::halves(word));
        sums.for_each(|(sum, half)| *sum += half);
    }
    sums.into_flattened().into_iter().map(i64::cast_unsigned).collect()
}

fn histograms(binned: &Binned, probe: &Probe, words: &[u64], ensemble: &Ensemble) -> Vec<u64> {
    let (leaves, count) = (binned.leaves(&probe.shape), probe.shape.leaves());
    let mut term = vec![0u64; count];
    for (&leaf, &word) in leaves.iter().zip(words) {
        term[usize::from(leaf)] = term[usize::from(leaf)].wrapping_add(word);
    }
    let of_place = |&place: &usize| {
        let bins = ensemble.bins(place);
        let sums = binned.histogram(place, [count, bins], (&leaves, words));
        probe.open.iter().map(|leaf| &sums[leaf * bins..][..bins]).collect::<Vec<_>>().concat()
    };
    let histograms: Vec<_> = probe.places.par_iter().map(of_place).collect();
    histograms.iter().for_each(|histogram| term.extend(histogram));
    term
}

impl Member for BoostingMember {
    fn answer(
        &mut self,
        request: &Request,
        secret: &mut SecretRng,
        _: &mut Outcome,
    ) -> Result<Words> {
        match self.boosting.tasks[request.step as usize] {
            Task::Units => Ok(self.margins.term(secret)),
            Task::Survey => {
                let places = self.boosting.settings.numeric_places();
                let features = places.map(|place| &self.columns[place][..]);
                survey::term(&Vec::from_iter(features.chain([&self.outcomes[..]])), request)
            }
            Task::Round(_) | Task::Level => self.gradients(request),
        }
    }
}
