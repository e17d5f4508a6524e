//! Sums of products of two values that both depend on the row.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Operator, Parameters, Trace};
use crate::integer::places::Places;
use crate::integer::shape::{Shape, TensorId, largest_code, signed_bits};
use crate::limits::{Demand, Invalid, MAX_VALUES, at_most, product};

const MAX_FACTOR_BITS: u32 = 24;
/// Totals are added up in 64 bits.
const MAX_TOTAL_BITS: u32 = 60;

/// Each result is `(total >> shift) + 2^(bits - 1)`, saturated to `0..2^bits`. Its total is the sum
/// of `size` products, and of a 1 that saves gates.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Product {
    /// If the two are equal, the products are squares, at half the cost.
    pub factors: [Factor; 2],
    /// The products in one total.
    pub size: usize,
    /// The low bits that are dropped.
    pub shift: u32,
    /// The result's width.
    pub bits: u32,
    /// Whether saturating, at either end, puts the row out of range.
    pub is_guarded: bool,
}

/// One side of all the products.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Factor {
    /// The tensor that it reads.
    pub source: TensorId,
    /// A place for each product, total after total. Padding is the code 0.
    pub places: Places,
    /// The number that each code stands for.
    pub origin: Origin,
}

/// Where a factor's codes have their 0. Neighbouring codes stand for numbers that are 2 apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// Between the two middle codes.
    Middle,
    /// At the first code.
    First,
}

impl Origin {
    /// The number that `code` stands for, among those of `bits` bits.
    pub fn number(self, code: u32, bits: u32) -> i64 {
        2 * i64::from(code) - if self == Self::Middle { largest_code(bits).into() } else { 0 }
    }
}

impl Product {
    /// How many totals one row has.
    pub fn count(&self) -> usize {
        self.factors[0].places.slots() / self.size
    }

    /// The signed width that holds every total, if the factors have so many bits.
    pub fn total_bits(&self, factor_bits: [u32; 2]) -> u32 {
        let largest = |(factor, bits): (&Factor, u32)| {
            i128::from(factor.origin.number(largest_code(bits), bits))
        };
        let largest: i128 = self.factors.iter().zip(factor_bits).map(largest).product();
        signed_bits(self.size as i128 * largest + 1)
    }

    /// The width of each factor.
    pub fn factor_bits(&self, shapes: &[Shape]) -> [u32; 2] {
        self.factors.each_ref().map(|factor| shapes[factor.source].bits)
    }

    /// The most wires that one total takes while it is added up.
    pub fn wires(&self, shapes: &[Shape]) -> usize {
        let [left, right] = self.factor_bits(shapes);
        self.size * ((left + 2) * (right + 2)) as usize
    }
}

impl Operator for Product {
    fn name(&self) -> &'static str {
        "product"
    }

    fn sources(&self) -> Vec<TensorId> {
        self.factors.iter().map(|factor| factor.source).collect()
    }

    fn validate(&self, shapes: &[Shape]) -> Result<Demand, Invalid> {
        let slots = self.factors[0].places.slots();
        Invalid::unless(
            (1..=MAX_VALUES).contains(&self.size) && slots.is_multiple_of(self.size),
            "a sum of products is partial",
        )?;
        for Factor { source, places, .. } in &self.factors {
            at_most(shapes[*source].bits.into(), MAX_FACTOR_BITS.into(), "bits in a factor")?;
            let fits = places.slots() == slots && places.fit(shapes[*source].values());
            Invalid::unless(fits, "a factor does not match its source")?;
        }
        let total_bits = self.total_bits(self.factor_bits(shapes));
        at_most(total_bits.into(), MAX_TOTAL_BITS.into(), "bits in a sum of products")?;
        Invalid::unless(
            self.shift.saturating_add(self.bits) <= total_bits,
            "a product is wider than its total",
        )?;
        let wires = self.wires(shapes);
        let steps = product(&[self.count(), wires]);
        Ok(Demand { wires: wires as u128, steps, pooled: slots as u128, ..Demand::default() })
    }

    /// Its dimensions are those of a factor that has as many values.
    fn shape(&self, shapes: &[Shape]) -> Shape {
        let mut sources = self.factors.iter().map(|factor| shapes[factor.source]);
        let like = sources.find(|source| source.values() == self.count());
        Shape { bits: self.bits, ..like.unwrap_or(Shape::flat(self.count(), self.bits)) }
    }

    fn check(&self, parameters: &Parameters, _: &[Shape]) -> Result<(), Invalid> {
        parameters.count([0; 4])
    }

    fn evaluate(&self, _: &Parameters, shapes: &[Shape], row: &mut Trace) -> Vec<u32> {
        let [left, right] = self.factors.each_ref().map(|Factor { source, places, origin }| {
            let (codes, bits) = (&row.tensors[*source], shapes[*source].bits);
            places.map(origin.number(0, bits), |place| origin.number(codes[place], bits))
        });
        let code = |(left, right): (&[i64], &[i64])| {
            let total = 1 + left.iter().zip(right).map(|(a, b)| a * b).sum::<i64>();
            let exact = (total >> self.shift) + (1 << (self.bits - 1));
            let code = exact.clamp(0, largest_code(self.bits).into());
            row.is_out_of_range |= self.is_guarded & (code != exact);
            code as u32
        };
        left.chunks_exact(self.size).zip(right.chunks_exact(self.size)).map(code).collect()
    }
}

impl fmt::Display for Product {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { factors: [left, right], size, shift, .. } = self;
        if *size > 1 {
            write!(formatter, "sums of {size} ")?;
        }
        let guard = if self.is_guarded { ", guarded" } else { "" };
        let (left, right) = (left.source, right.source);
        write!(formatter, "products of #{left} and #{right}, shift by {shift}{guard}")
    }
}
