//! Sums of products of two tensors.
//!
//! A factor is read as digits of ±1, each with a power of two. The product of two such digits is
//! an XNOR, which is free, so only adding them up costs ANDs: half those of the schoolbook's way.

use tacita_plan::integer::{Factor, Guard, Origin, Product};

use super::guard::Alarm;
use crate::gadgets::{Clamped, clamp};
use crate::{Gates, Heap, Interrupted, Wire, Word};

/// A product has several times the wires of a sum, so a tile has that many times fewer.
const WIRES_OVER_A_SUM: usize = 4;
const BOTH_ENDS: Guard = Guard { below: true, above: true };

pub(super) fn run<G: Gates>(
    gates: &mut G,
    product: &Product,
    (tensors, rows): (&[Word<G::Lane>], usize),
    alarm: &mut Alarm<G::Lane>,
) -> Result<Word<G::Lane>, Interrupted> {
    let &Product { ref factors, size, shift, bits, is_guarded } = product;
    let (shift, bits, count) = (shift as usize, bits as usize, product.count());
    let width = product.total_bits(factors.each_ref().map(|it| tensors[it.source].len() as u32));
    let is_square = factors[0] == factors[1];
    let tile = (gates.pace().tile_lanes() / WIRES_OVER_A_SUM / size).max(1);
    let mut tensor = gates.in_tiles(rows * count, tile, |gates, totals| {
        // The first product of each total, then the second of each, and so on.
        let (run, lanes) = (totals.len(), totals.len() * size);
        let [left, right] = factors.each_ref().map(|Factor { source, places, origin }| {
            let values = tensors[*source].lanes() / rows;
            let codes = tensors[*source].gather((0..lanes).map(|lane| {
                let total = totals.start + lane % run;
                Some(total / count * values + places.get(total % count * size + lane / run)?)
            }));
            digits(gates, codes, *origin)
        });
        let mut heap = Heap::new(width as usize + 1, lanes);
        let surplus = multiply(gates, &mut heap, [&left, &right], is_square);
        heap.fold(gates, run);
        let constant = 1 + (1 << (shift + bits - 1)) - size as i64 * surplus;
        for column in (0..=width as usize).filter(|column| constant >> column & 1 == 1) {
            heap.push(column, gates.ones(run));
        }
        let sums = heap.finish(gates);
        let Clamped { mut codes, passed } = clamp(gates, sums, shift, bits);
        codes.extend(passed.into_iter().filter(|_| is_guarded));
        Ok(codes)
    })?;
    if is_guarded {
        alarm.watch(gates, BOTH_ENDS, None, tensor.split_off(bits));
    }
    Ok(tensor)
}

/// A wire that stands for `2^place` if it is set, and otherwise for minus that.
type Digit<L> = (usize, Wire<L>);

/// The digits whose sum is [`Origin::number`].
fn digits<G: Gates>(gates: &mut G, codes: Word<G::Lane>, origin: Origin) -> Vec<Digit<G::Lane>> {
    let (bits, lanes) = (codes.len(), codes.lanes());
    let mut digits: Vec<_> = codes.into_iter().enumerate().collect();
    if origin == Origin::First {
        digits.extend([(bits, gates.ones(lanes)), (0, Wire::zeros(lanes))]);
    }
    digits
}

/// Adds a product to `heap`, and a public surplus, which it returns.
fn multiply<G: Gates>(
    gates: &mut G,
    heap: &mut Heap<G::Lane>,
    [left, right]: [&[Digit<G::Lane>]; 2],
    is_square: bool,
) -> i64 {
    let mut surplus = 0;
    for (number, (left_place, left)) in left.iter().enumerate() {
        // In a square, a digit times itself is 1, and each other pair comes twice.
        let partners = if is_square { &right[..number] } else { right };
        surplus -= i64::from(is_square) << (2 * left_place);
        for (right_place, right) in partners {
            let (place, mut agree) =
                (left_place + right_place + usize::from(is_square), left.clone());
            gates.xor(&mut agree, right);
            gates.not(&mut agree);
            heap.push(place + 1, agree);
            surplus += 1 << place;
        }
    }
    surplus
}
