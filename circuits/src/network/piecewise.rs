//! Secret functions of wide values: a binary search for the piece, and one multiplier.

use tacita_plan::integer::{Piecewise, Shape};

use super::compare::exceeds;
use crate::gadgets::greater;
use crate::{Gates, Heap, Interrupted, Secret, Tables, Word};

/// A multiplier has about as many times the wires of a sum.
const WIRES_OVER_A_SUM: usize = 16;

pub(super) fn run<G: Gates>(
    gates: &mut G,
    piecewise: &Piecewise,
    tables: Secret<&[u32]>,
    source: &Word<G::Lane>,
    rows: usize,
) -> Result<Word<G::Lane>, Interrupted> {
    let (count, bits, depth) = (source.lanes() / rows, source.len(), piecewise.depth as usize);
    let parts = piecewise.parts(Shape::flat(count, bits as u32));
    let entries = |part: usize| tables.map(|all| &all[parts[part].entries.clone()]);
    let tile = gates.pace().tile_lanes() / WIRES_OVER_A_SUM;
    gates.in_tiles(source.lanes(), tile, |gates, lanes| {
        let (codes, first) = (source.slice(lanes.clone()), lanes.start);
        let look_up = |gates: &mut G, piece: &Word<G::Lane>, set: usize| {
            let bits = parts[set].bits as usize;
            gates.lookup(piece, Tables { entries: entries(set), count, set, first, bits })
        };
        let mut piece = Word(vec![exceeds(gates, &codes, entries(0), lanes)]);
        for step in 1..depth {
            let threshold = look_up(gates, &piece, step);
            piece.insert(0, greater(gates, &codes, &threshold));
        }
        let [slope, offset] = [depth, depth + 2].map(|low| -> Word<G::Lane> {
            [low, low + 1].into_iter().flat_map(|half| look_up(gates, &piece, half)).collect()
        });
        let mut heap = Heap::new(offset.len(), codes.lanes());
        offset.into_iter().enumerate().for_each(|(column, bit)| heap.push(column, bit));
        for (shift, digit) in codes.iter().enumerate() {
            for (column, bit) in (shift..slope.len()).zip(slope.iter()) {
                let mut agree = bit.clone();
                gates.xor(&mut agree, digit);
                gates.not(&mut agree);
                heap.push(column, agree);
            }
        }
        Ok(heap.finish(gates).into_iter().skip(bits + 1).collect())
    })
}
