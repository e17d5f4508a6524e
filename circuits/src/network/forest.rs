//! Trees as a circuit, with a lane for each tree of each row. At each level a walk looks up its
//! fork, chooses the rank of the fork's column, and compares that with the fork's bounds.

use std::ops::Range;

use tacita_plan::integer::{Forest, Level, Shape};

use super::ranks::entries;
use crate::gadgets::{greater, select};
use crate::{Gates, Heap, Interrupted, Lane, Pace, Secret, Wire, Word};

/// So many labels fit the second-level cache.
const CACHED_CHOICES: usize = 1 << 15;

pub(super) fn run<G: Gates>(
    gates: &mut G,
    forest: &Forest,
    tables: Secret<&[u32]>,
    ranks: &Word<G::Lane>,
    rows: usize,
) -> Result<Word<G::Lane>, Interrupted> {
    let source = Shape::flat(ranks.lanes() / rows, ranks.len() as u32);
    let (levels, leaves) = forest.layout(source);
    let columns = Columns::new(gates, ranks, rows);
    let room = if gates.pace() == Pace::Streamed { CACHED_CHOICES } else { Forest::MOST_CHOICES };
    let tile = (room / source.wires()).clamp(8, gates.pace().tile_lanes());
    let tile = tile.min(Forest::MOST_CHOICES.div_ceil(source.wires()));
    let reached = gates.in_tiles(rows * forest.all_trees(), tile, |gates, lanes| {
        let place = walk(gates, (&levels, tables), &columns, lanes.clone())?;
        let scores = leaves.iter().map(|&it| entries(gates, (it, tables), &place, lanes.clone()));
        Ok(scores.flatten().collect())
    })?;
    Ok(sums(gates, forest, reached))
}

/// The place of the leaf that each of `lanes` reaches.
fn walk<G: Gates>(
    gates: &mut G,
    (levels, tables): (&[Level], Secret<&[u32]>),
    columns: &Columns<G::Lane>,
    lanes: Range<usize>,
) -> Result<Word<G::Lane>, Interrupted> {
    let rows: Vec<_> = lanes.clone().map(|lane| lane / levels[0].links.tables).collect();
    let (mut place, mut has_ended) = (Word::default(), None);
    for level in levels {
        gates.proceed()?;
        let mut next = entries(gates, (level.links, tables), &place, lanes.clone());
        let bounds = entries(gates, (level.bounds, tables), &place, lanes.clone());
        let column = Word(next.split_off(1 + level.pair_bits as usize));
        let rank = columns.choose(gates, &column, &rows);
        let mut is_last = std::mem::replace(&mut next[0], is_between(gates, &rank, &bounds));
        if let Some(has_ended) = &has_ended {
            place.resize_with(next.len(), || Wire::zeros(lanes.len()));
            next = select(gates, has_ended, place, &next);
            gates.or(&mut is_last, has_ended);
        }
        (place, has_ended) = (next, Some(is_last));
    }
    Ok(place)
}

/// Whether `rank` exceeds just one of the two `bounds`. Both comparisons share their levels.
fn is_between<G: Gates>(
    gates: &mut G,
    rank: &Word<G::Lane>,
    bounds: &Word<G::Lane>,
) -> Wire<G::Lane> {
    let side_by_side = |first: &[Wire<G::Lane>], second: &[Wire<G::Lane>]| -> Word<G::Lane> {
        first.iter().zip(second).map(|(a, b)| a.iter().chain(b.iter()).copied().collect()).collect()
    };
    let (first, second) = bounds.split_at(rank.len());
    let both = greater(gates, &side_by_side(rank, rank), &side_by_side(first, second));
    let (first, second) = both.split_at(rank.lanes());
    let mut verdict = Wire::from(first);
    gates.xor(&mut verdict, &second.into());
    verdict
}

/// The ranks of each row, ready to be chosen from at half an AND a bit.
///
/// A choice is the inner product of one-hot bits `h` with ranks `r`, and by Winograd's trick (1968)
/// `h₀r₀ + h₁r₁ = (h₀ + r₁)(h₁ + r₀) + r₀r₁ + h₀h₁`. The last term is 0, and the one before it is
/// the same for all forks. Ranks are taken relative to the last, so an odd one needs no pair.
struct Columns<L: Lane> {
    count: usize,
    /// For the first and for the second of each pair, with a lane for each pair of each row.
    halves: [Word<L>; 2],
    /// For each row, its last rank plus every `r₀r₁`.
    common: Word<L>,
}

impl<L: Lane> Columns<L> {
    fn new(gates: &mut impl Gates<Lane = L>, ranks: &Word<L>, rows: usize) -> Self {
        let count = ranks.lanes() / rows;
        let pairs = count / 2;
        let of_pairs = |column: &dyn Fn(usize) -> usize| {
            ranks.gather((0..rows * pairs).map(|at| Some(at / pairs * count + column(at % pairs))))
        };
        let last = of_pairs(&|_| count - 1);
        let mut halves = [0, 1].map(|half| of_pairs(&|pair| 2 * pair + half));
        for half in &mut halves {
            half.iter_mut().zip(last.iter()).for_each(|(bit, last)| gates.xor(bit, last));
        }
        let mut common = ranks.gather((1..rows + 1).map(|row| Some(row * count - 1)));
        if pairs > 0 {
            let mut products = halves[0].clone();
            gates.and_all(products.iter_mut().zip(halves[1].iter()).collect());
            for pair in 0..pairs {
                let own = products.gather((0..rows).map(|row| Some(row * pairs + pair)));
                common.iter_mut().zip(own).for_each(|(sum, product)| gates.xor(sum, &product));
            }
        }
        Self { count, halves, common }
    }

    /// In each lane, the rank of that `column` in that one of the `rows`.
    fn choose(
        &self,
        gates: &mut impl Gates<Lane = L>,
        column: &Word<L>,
        rows: &[usize],
    ) -> Word<L> {
        let (mut rank, pairs) =
            (self.common.gather(rows.iter().copied().map(Some)), self.count / 2);
        if pairs == 0 {
            return rank;
        }
        let hot = one_hot(gates, column, self.count);
        let [mut products, factors] = [0, 1].map(|half| {
            let mut wires = Vec::with_capacity(pairs * rank.len());
            for pair in 0..pairs {
                for bit in self.halves[1 - half].iter() {
                    let mut wire: Wire<L> =
                        rows.iter().map(|row| bit[row * pairs + pair]).collect();
                    gates.xor(&mut wire, &hot[2 * pair + half]);
                    wires.push(wire);
                }
            }
            wires
        });
        gates.and_all(products.iter_mut().zip(&factors).collect());
        for of_pair in products.chunks(rank.len()) {
            rank.iter_mut().zip(of_pair).for_each(|(sum, product)| gates.xor(sum, product));
        }
        rank
    }
}

/// Wire `i` tells whether `index` is `i`. It must be below `count`, and have just enough bits.
fn one_hot<G: Gates>(gates: &mut G, index: &Word<G::Lane>, count: usize) -> Word<G::Lane> {
    let (top, lower) = index.split_last().expect("there is a choice");
    let mut hot = Word(vec![top.clone(); 2]);
    gates.not(&mut hot[0]);
    for (later_bits, bit) in lower.iter().enumerate().rev() {
        let mut odd = hot[..count.div_ceil(1 << later_bits) / 2].to_vec();
        gates.and_all(odd.iter_mut().map(|wire| (wire, bit)).collect());
        hot.iter_mut().zip(&odd).for_each(|(even, odd)| gates.xor(even, odd));
        let mut odd = odd.into_iter();
        hot = hot.into_iter().flat_map(|even| [Some(even), odd.next()]).flatten().collect();
    }
    hot
}

/// Adds up each group's leaves. `reached` has the bits of one score after another.
fn sums<G: Gates>(gates: &mut G, forest: &Forest, reached: Word<G::Lane>) -> Word<G::Lane> {
    let (bits, groups) = (forest.bits as usize, reached.lanes() / forest.trees);
    let run = groups * forest.scores;
    let mut heap = Heap::new(bits, forest.trees * run);
    for bit in 0..bits {
        let mut wire = Wire::zeros(forest.trees * run);
        for score in (0..forest.scores).filter(|_| size_of::<G::Lane>() > 0) {
            for (lane, &label) in reached[score * bits + bit].iter().enumerate() {
                let (group, tree) = (lane / forest.trees, lane % forest.trees);
                wire[tree * run + group * forest.scores + score] = label;
            }
        }
        heap.push(bit, wire);
    }
    heap.fold(gates, run);
    heap.finish(gates)
}

#[cfg(test)]
mod tests {
    use tacita_plan::{arbitrary, integer};

    use super::*;
    use crate::network::{Run, revealed_numbers};
    use crate::plain::Plain;

    #[test]
    fn the_circuit_equals_the_plain_evaluator() {
        for seed in 0..150 {
            let (plan, parameters) = arbitrary::forest(seed);
            let rows = 1 + seed as usize % 40;
            let codes = arbitrary::codes(&plan, rows, seed);
            let input = Word::from_numbers(&codes, plan.input.bits as usize);
            let revealed = Run::new(&plan, Some(&parameters), input).whole(&mut Plain).unwrap();
            let expected = integer::evaluate(&plan, &parameters, &codes);
            assert_eq!(*revealed_numbers(&revealed, rows), expected, "{seed}");
            assert_eq!(integer::evaluate_evenly(&plan, &parameters, &codes), expected, "{seed}");
        }
    }
}
