//! What a round asks of the sites, and how the answer is laid out.
//!
//! Without an epsilon a term is the [`Measures`], and then for each probe a word for each leaf, and
//! for each of its places and open leaves a word for each bin. With one, it is two words for each
//! leaf, since noise needs the room, and nothing else.

use serde::{Deserialize, Serialize};

use super::ensemble::{Ensemble, Shape};
use super::gradients::{self, Coding, Gradient, Measures};
use super::settings::Settings;

/// The detail of a request whose bulk is the ensemble so far.
#[derive(Serialize, Deserialize)]
pub(super) struct Query {
    pub coding: Coding,
    /// Whether some rows only count towards the measures.
    pub holds_out: bool,
    pub probes: Vec<Probe>,
}

/// Asks for the gradients in the leaves of one tree.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Probe {
    pub score: usize,
    pub shape: Shape,
    /// The leaves that get histograms.
    pub open: Vec<usize>,
    /// The values of a row that they are over.
    pub places: Vec<usize>,
}

/// The sums for one probe.
pub(super) struct Reading<'a> {
    pub leaves: Vec<Gradient>,
    /// For each of its places, the bins of one open leaf after another.
    pub histograms: Vec<&'a [u64]>,
}

impl Probe {
    /// For the leaves alone.
    pub fn of_leaves(score: usize, shape: Shape) -> Self {
        Self { score, shape, ..Self::default() }
    }
}

impl Query {
    /// Under an epsilon, the sensitivity rests on one probe for each score.
    pub fn fits(&self, settings: &Settings) -> bool {
        let are_below = |all: &[usize], end| {
            all.is_sorted_by(|a, b| a < b) && all.last().is_none_or(|&last| last < end)
        };
        let probe_fits = |Probe { score, shape, open, places }: &Probe| {
            *score < settings.scores
                && shape.fits(settings)
                && are_below(open, shape.leaves())
                && are_below(places, settings.width)
        };
        let leaves = self.probes.iter().map(|probe| probe.shape.leaves()).sum::<usize>();
        let is_one_each = self.probes.iter().map(|probe| probe.score).eq(0..settings.scores);
        self.coding.is_valid()
            && self.probes.iter().all(probe_fits)
            && leaves <= settings.scores << settings.depth
            && (is_one_each || !settings.is_private)
    }

    pub fn words(&self, ensemble: &Ensemble, is_private: bool) -> usize {
        let leaves = self.probes.iter().map(|probe| probe.shape.leaves()).sum::<usize>();
        let of_histograms = |probe: &Probe| {
            probe.open.len() * probe.places.iter().map(|&it| ensemble.bins(it)).sum::<usize>()
        };
        match is_private {
            true => 2 * leaves,
            false => {
                Measures::WORDS + leaves + self.probes.iter().map(of_histograms).sum::<usize>()
            }
        }
    }

    /// From a sum of [`Self::words`] words.
    pub fn read<'a>(
        &self,
        mut sum: &'a [u64],
        ensemble: &Ensemble,
        is_private: bool,
    ) -> (Option<Measures>, Vec<Reading<'a>>) {
        let mut take = |words: usize| sum.split_off(..words).expect("the step's length");
        let measures = (!is_private).then(|| std::array::from_fn(|_| take(1)[0]));
        let reading = |probe: &Probe| {
            let leaf = |_| match is_private {
                true => [(); 2].map(|()| take(1)[0].cast_signed()),
                false => gradients::halves(take(1)[0]),
            };
            let leaves =
                (0..probe.shape.leaves()).map(leaf).map(|it| self.coding.decode(it)).collect();
            let histogram = |&place: &usize| take(probe.open.len() * ensemble.bins(place));
            Reading { leaves, histograms: probe.places.iter().map(histogram).collect() }
        };
        (measures.map(Measures::decode), self.probes.iter().map(reading).collect())
    }
}
