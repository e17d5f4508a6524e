//! A tensor whose bits are those of earlier ones.

use tacita_plan::integer::Rewire;

use crate::{Lane, Wire, Word};

pub(super) fn run<L: Lane>(rewire: &Rewire, tensors: &[Word<L>], rows: usize) -> Word<L> {
    let bits = rewire.bits as usize;
    // Counting comes before a card's cost is known, so it must take no memory.
    if size_of::<L>() == 0 {
        return Word::zeros(bits, rows * (rewire.wires.slots() / bits));
    }
    let mut starts = vec![0];
    for &source in &rewire.sources {
        let wires = tensors[source].len() * tensors[source].lanes() / rows;
        starts.push(starts[starts.len() - 1] + wires);
    }
    // A wire, its lanes in one row, and the lane among those.
    let locate = |wire: usize| {
        let number = starts.partition_point(|&start| start <= wire) - 1;
        let (source, wire) = (&tensors[rewire.sources[number]], wire - starts[number]);
        Some((&source[wire % source.len()], source.lanes() / rows, wire / source.len()))
    };
    let origins = rewire.wires.map(None, locate);
    let wire = |bit: usize| {
        let mut wire = Wire::with_capacity(rows * origins.len() / bits);
        for row in 0..rows {
            wire.extend(origins[bit..].iter().step_by(bits).map(|origin| {
                origin.map_or(L::default(), |(wire, values, value)| wire[row * values + value])
            }));
        }
        wire
    };
    (0..bits).map(wire).collect()
}
