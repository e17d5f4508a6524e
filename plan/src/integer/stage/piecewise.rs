//! Secret functions of wide values, made of straight pieces.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{MAX_INDEX_BITS, Operator, Parameters, Trace};
use crate::integer::shape::{Shape, TensorId, largest_code};
use crate::limits::{Demand, Invalid, MAX_BITS, product};

/// Finds each value's piece by a binary search of secret thresholds, and follows that piece's line.
///
/// A value `x` of `n` bits gives the top `bits` bits of `offset + slope * x + !slope * !x`, where
/// all wraps at `n + 1 + bits` bits. That is a line with the slope `2 * slope + 1`, written so that
/// each bit of `x` adds the slope or its complement, which takes no AND to choose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piecewise {
    /// The values, each with a function of its own.
    pub source: TensorId,
    /// The steps of the search, which tell `2^depth` pieces apart.
    pub depth: u32,
    /// The result's width.
    pub bits: u32,
}

/// One straight piece of a function, in codes.
#[derive(Clone, Copy)]
pub struct Piece {
    /// The first and the last code that it covers.
    pub codes: [u32; 2],
    /// The results there. They must keep two codes from either end of their width.
    pub results: [f64; 2],
}

/// Where some of a stage's [`Parameters::tables`] lie: a table for each value.
pub struct Part {
    /// Their entries.
    pub entries: Range<usize>,
    /// The width of an entry.
    pub bits: u32,
}

impl Piecewise {
    /// The width at which a line wraps, for values of `source_bits`.
    pub fn total_bits(&self, source_bits: u32) -> u32 {
        source_bits + 1 + self.bits
    }

    /// The thresholds of each step of the search, by the outcomes so far. Then, by the piece, the
    /// low and the high half of the slopes, and of the offsets.
    pub fn parts(&self, source: Shape) -> Vec<Part> {
        let total = self.total_bits(source.bits);
        let halves = [total / 2, total.div_ceil(2)].repeat(2);
        let steps = (0..self.depth).map(|step| (step, source.bits));
        let sizes = steps.chain(halves.into_iter().map(|bits| (self.depth, bits)));
        let mut end = 0;
        let part = |(index_bits, bits): (u32, u32)| {
            let start = end;
            end += source.values() << index_bits;
            Part { entries: start..end, bits }
        };
        sizes.map(part).collect()
    }

    /// About how many wires one value takes.
    pub fn wires(&self, source_bits: u32) -> usize {
        ((source_bits + 4) * self.total_bits(source_bits)) as usize
    }

    /// The parameters for a function of each value of `source`. Each has 1 to `2^depth` pieces, in
    /// order, which cover every code.
    pub fn parameters(&self, source: Shape, functions: &[&[Piece]]) -> Parameters {
        let (parts, depth) = (self.parts(source), self.depth as usize);
        let mut tables = vec![0; parts[depth + 3].entries.end];
        for (value, pieces) in functions.iter().enumerate() {
            // The last piece ends at the top code, so no search goes past it.
            let piece = |number: usize| pieces[number.min(pieces.len() - 1)];
            for (step, part) in parts[..depth].iter().enumerate() {
                for outcomes in 0..1 << step {
                    let last_below = ((2 * outcomes + 1) << (depth - 1 - step)) - 1;
                    let entry = part.entries.start + (value << step) + outcomes;
                    tables[entry] = piece(last_below).codes[1];
                }
            }
            for number in 0..1 << depth {
                let line = piece(number).line(source.bits);
                for (halves, whole) in parts[depth..].chunks(2).zip(line) {
                    for (part, half) in halves.iter().zip([whole, whole >> halves[0].bits]) {
                        let entry = part.entries.start + (value << depth) + number;
                        tables[entry] = half as u32 & largest_code(part.bits);
                    }
                }
            }
        }
        let mut parameters = Parameters::default();
        parameters.tables = tables;
        parameters
    }
}

impl Piece {
    /// Its slope and its offset, as [`Piecewise`] defines them.
    fn line(self, source_bits: u32) -> [u64; 2] {
        let one = f64::from(source_bits + 1).exp2();
        let [first, last] = self.codes.map(i128::from);
        let [start, end] = self.results.map(|result| ((result + 0.5) * one) as i128);
        let slope = (end - start).div_euclid(2 * (last - first).max(1));
        let top = i128::from(largest_code(source_bits));
        let offset = (start + end - (2 * slope + 1) * (first + last)) / 2 + (slope + 1) * top;
        [slope as u64, offset as u64]
    }
}

impl Operator for Piecewise {
    fn name(&self) -> &'static str {
        "curve"
    }

    fn sources(&self) -> Vec<TensorId> {
        vec![self.source]
    }

    fn validate(&self, shapes: &[Shape]) -> Result<Demand, Invalid> {
        let source = shapes[self.source];
        Invalid::unless(
            (1..=MAX_INDEX_BITS).contains(&self.depth) && (1..MAX_BITS).contains(&self.bits),
            "a curve is too deep or too wide",
        )?;
        let wires = product(&[source.values(), self.wires(source.bits)]);
        let entries = product(&[source.values(), 5 << self.depth]);
        Ok(Demand { wires, steps: wires, entries, parameters: entries, ..Demand::default() })
    }

    fn shape(&self, shapes: &[Shape]) -> Shape {
        Shape { bits: self.bits, ..shapes[self.source] }
    }

    fn check(&self, parameters: &Parameters, shapes: &[Shape]) -> Result<(), Invalid> {
        let parts = self.parts(shapes[self.source]);
        parameters.count([0, 0, parts[parts.len() - 1].entries.end, 0])?;
        let fits = |part: Part| {
            parameters.tables[part.entries].iter().all(|&it| it <= largest_code(part.bits))
        };
        Invalid::unless(parts.into_iter().all(fits), "a table's entry is too wide")
    }

    fn evaluate(&self, parameters: &Parameters, shapes: &[Shape], row: &mut Trace) -> Vec<u32> {
        let (source, tables) = (shapes[self.source], &parameters.tables);
        let parts = self.parts(source);
        let (steps, halves) = parts.split_at(self.depth as usize);
        let result = |(value, &code): (usize, &u32)| {
            // Each step doubles it, as the tables of the next are twice as long.
            let place = steps.iter().fold(value, |place, step| {
                2 * place + usize::from(code > tables[step.entries.start + place])
            });
            let half = |part: usize| u64::from(tables[halves[part].entries.start + place]);
            let line =
                Zeroizing::new([0, 2].map(|low| half(low) | half(low + 1) << halves[0].bits));
            let (rising, falling) = (u64::from(code), u64::from(code ^ largest_code(source.bits)));
            let total = line[1].wrapping_add(line[0].wrapping_mul(rising));
            let total = total.wrapping_add((!line[0]).wrapping_mul(falling));
            (total >> (source.bits + 1)) as u32 & largest_code(self.bits)
        };
        row.tensors[self.source].iter().enumerate().map(result).collect()
    }
}

impl fmt::Display for Piecewise {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "curves of #{}, in {} pieces", self.source, 1 << self.depth)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn each_result_is_within_one_code_of_its_piece() {
        let random = &mut StdRng::seed_from_u64(0);
        for source_bits in (3..=32).cycle().take(120) {
            let stage = Piecewise { source: 0, depth: 3, bits: random.random_range(4..=31) };
            let (top, highest) = (largest_code(source_bits), largest_code(stage.bits) - 2);
            let mut ends: Vec<_> = (0..random.random_range(0..8))
                .map(|_| random.random_range(0..=top) >> random.random_range(0..source_bits))
                .chain([top])
                .collect();
            ends.sort_unstable();
            ends.dedup();
            let starts = [0].into_iter().chain(ends.iter().map(|end| end.wrapping_add(1)));
            let piece = |(first, &last): (u32, &u32)| {
                let [start, end] = [(); 2].map(|()| random.random_range(2.0..highest.into()));
                Piece {
                    codes: [first, last],
                    results: [start, [end, start][usize::from(first == last)]],
                }
            };
            let pieces: Vec<_> = starts.zip(&ends).map(piece).collect();
            let shapes = [Shape::flat(2, source_bits)];
            let flat = [Piece { codes: [0, top], results: [7.0; 2] }];
            let parameters = stage.parameters(shapes[0], &[&flat, &pieces]);
            stage.check(&parameters, &shapes).unwrap();
            for Piece { codes: [first, last], results: [start, end] } in pieces {
                for code in [first, last, random.random_range(first..=last)] {
                    let share = f64::from(code - first) / f64::from(last - first).max(1.0);
                    let found =
                        stage.evaluate(&parameters, &shapes, &mut Trace::new(vec![code; 2]));
                    assert_eq!(found[0], 7);
                    assert!((f64::from(found[1]) - start - share * (end - start)).abs() < 1.0);
                }
            }
        }
    }
}
