//! Finds the rows that are out of range, and withholds their answers.

use tacita_plan::integer::Guard;
use zeroize::Zeroizing;

use crate::gadgets::mask;
use crate::{Gates, Lane, Pace, Secret, SecretBit, Wire, Word};

/// For each row, whether a guard has tripped so far.
pub(super) struct Alarm<L: Lane> {
    rows: usize,
    tripped: Option<Wire<L>>,
    /// Where ANDs wait for the network, these all share their levels at the end.
    unsettled: Vec<End<L>>,
}

/// One guarded end of one layer.
struct End<L: Lane> {
    /// Set where a sum did not saturate. A row has `count` runs of `run` lanes.
    is_calm: Wire<L>,
    count: usize,
    run: usize,
    /// Each channel's own guards, row after row, and the bit of them that is this end's. `None` if
    /// everybody knows that all are guarded.
    guards: Option<Secret<Zeroizing<Vec<u32>>>>,
    bit: usize,
}

/// The places in [`Guard::bits`] of the ends that are guarded.
pub(super) fn ends(guard: Guard) -> impl Iterator<Item = usize> {
    (0..2).filter(move |end| guard.bits() >> end & 1 == 1)
}

impl<L: Lane> Alarm<L> {
    pub fn new(rows: usize) -> Self {
        Self { rows, tripped: None, unsettled: Vec::new() }
    }

    /// `passed` has a wire for each of a stage's [`ends`], set where a value saturated there. If
    /// the stage has `channels`, each of so many has its own guards.
    pub fn watch(
        &mut self,
        gates: &mut impl Gates<Lane = L>,
        guard: Guard,
        channels: Option<(usize, Secret<&[u32]>)>,
        passed: Vec<Wire<L>>,
    ) {
        let (run, guards) = channels.unzip();
        let run = run.unwrap_or(1);
        for (mut is_calm, bit) in passed.into_iter().zip(ends(guard)) {
            gates.not(&mut is_calm);
            let guards = guards.map(|it| it.map(|guards| Zeroizing::new(guards.repeat(self.rows))));
            let count = is_calm.len() / self.rows / run;
            self.unsettled.push(End { is_calm, count, run, guards, bit });
        }
        if gates.pace() == Pace::Streamed {
            self.settle(gates);
        }
    }

    /// The revealed `tensors`, 0 in each row that is out of range, and then the alarm itself. If
    /// nothing was guarded, they are as they were.
    pub fn withhold(
        mut self,
        gates: &mut impl Gates<Lane = L>,
        mut tensors: Vec<Word<L>>,
    ) -> Vec<Word<L>> {
        self.settle(gates);
        let Some(tripped) = self.tripped else { return tensors };
        let mut in_range = Word(vec![tripped.clone()]);
        gates.not(&mut in_range[0]);
        for tensor in &mut tensors {
            let values = tensor.lanes() / self.rows;
            let in_range = in_range.gather((0..tensor.lanes()).map(|lane| Some(lane / values)));
            mask(gates, tensor, &in_range[0]);
        }
        tensors.push(Word(vec![tripped]));
        tensors
    }

    fn settle(&mut self, gates: &mut impl Gates<Lane = L>) {
        let mut ends = std::mem::take(&mut self.unsettled);
        fold_runs(gates, &mut ends);
        for End { is_calm, count, run, guards, bit } in &mut ends {
            let Some(guards) = guards else { continue };
            let numbers = guards.as_deref().map(Vec::as_slice);
            gates.not(is_calm);
            gates.and_secret(is_calm, SecretBit { numbers, bit: *bit });
            gates.not(is_calm);
            (*count, *run) = (*run, 1);
        }
        fold_runs(gates, &mut ends);
        for End { is_calm: mut tripped, .. } in ends {
            gates.not(&mut tripped);
            self.tripped.iter().for_each(|earlier| gates.or(&mut tripped, earlier));
            self.tripped = Some(tripped);
        }
    }
}

/// Leaves each row of each end with one run: the AND of those that it had.
fn fold_runs<G: Gates>(gates: &mut G, ends: &mut [End<G::Lane>]) {
    while ends.iter().any(|end| end.count > 1) {
        let mut halves: Vec<_> =
            ends.iter_mut().filter(|end| end.count > 1).map(End::halve).collect();
        gates.and_all(halves.iter_mut().map(|(first, last)| (&mut **first, &*last)).collect());
    }
}

impl<L: Lane> End<L> {
    /// Keeps the first half of each row, and gives it with the last. Of an odd number, the middle
    /// run is in both.
    fn halve(&mut self) -> (&mut Wire<L>, Wire<L>) {
        let (whole, half) = (self.count * self.run, self.count.div_ceil(2) * self.run);
        let [first, last] = [0, whole - half].map(|start| {
            let mut wire = Wire::with_capacity(self.is_calm.len() / whole * half);
            self.is_calm
                .chunks(whole)
                .for_each(|row| wire.extend_from_slice(&row[start..][..half]));
            wire
        });
        (self.is_calm, self.count) = (first, self.count.div_ceil(2));
        (&mut self.is_calm, last)
    }
}
