//! What the codes of products, and of their factors, stand for.
//!
//! A product has no weights, so each channel's step follows from those of its factors. All that is
//! left to choose is which bits of the totals to keep.

use tacita_plan::integer::{self, Origin, Shape, TensorId, largest_code};

use super::blueprint::Blueprint;
use super::coding::Coding;
use super::span::{Span, length};
use super::staged::Staged;
use super::widths::Widths;
use crate::float::fused::Lookup;
use crate::float::product::Product;
use crate::float::{Curve, Operation};

impl Staged {
    pub fn product_at(&self, tensor: TensorId) -> Option<&Product> {
        if let Operation::Product(product) = self.operation(tensor)? { Some(product) } else { None }
    }

    /// `span`, widened to have its 0 where a factor needs it, if `tensor` is one.
    pub fn around_origin(&self, tensor: TensorId, [low, high]: Span) -> Span {
        match self.factors.get(&tensor) {
            Some(Origin::Middle) => [low.min(-high), high.max(-low)],
            Some(Origin::First) => [0.0, high],
            None => [low, high],
        }
    }

    /// Moves a factor's `span` back to its origin, once it has been stretched.
    pub fn recentred(&self, tensor: TensorId, span: Span) -> Span {
        match self.factors.get(&tensor) {
            Some(Origin::Middle) => [-length(span) / 2.0, length(span) / 2.0],
            Some(Origin::First) => [0.0, length(span)],
            None => span,
        }
    }

    /// Whether `tensor` is a lookup that stands for a division by something that depends on the row.
    pub fn is_reciprocal(&self, tensor: TensorId) -> bool {
        self.factors.contains_key(&tensor)
            && matches!(self.lookup(tensor), Some(Lookup { curve: Curve::Formula(it), .. }) if it.may_have_pole())
    }

    /// Whether `tensor` is the index of such a lookup.
    pub fn is_divisor(&self, tensor: TensorId) -> bool {
        let reads = |lookup: &Lookup| self.origin(lookup.source) == tensor;
        self.factors.keys().any(|&it| self.lookup(it).is_some_and(reads) && self.is_reciprocal(it))
    }

    /// A product's stage, before it is known which bits it keeps.
    fn bare_stage(&self, Product { factors, size }: &Product) -> integer::Product {
        let factors = factors.each_ref().map(|factor| integer::Factor {
            source: factor.source,
            places: factor.places.clone(),
            origin: self.factors[&self.origin(factor.source)],
        });
        integer::Product { factors, size: *size, shift: 0, bits: 1, is_guarded: false }
    }

    /// For each channel of a product, what 1 in a total stands for.
    fn product_units(&self, id: TensorId, product: &Product, earlier: &[Coding]) -> Vec<f64> {
        let mut units = vec![None; self.tensors[id].channels];
        for (result, &channel) in self.tensors[id].channel.iter().enumerate() {
            units[channel].get_or_insert_with(|| {
                let half_steps = product.factors.iter().map(|factor| {
                    let place =
                        factor.places.get(result * product.size).expect("it has no padding");
                    earlier[factor.source].step(self.tensors[factor.source].channel[place]) / 2.0
                });
                half_steps.product::<f64>()
            });
        }
        units.into_iter().map(|unit| unit.expect("a channel has a value")).collect()
    }
}

impl Blueprint {
    /// Its headroom is how many high bits of the totals it drops.
    pub fn product_stage(
        &self,
        product: &Product,
        widths: Widths,
        shapes: &[Shape],
    ) -> integer::Product {
        let stage = self.graph.bare_stage(product);
        let total_bits = stage.total_bits(stage.factor_bits(shapes));
        let kept = total_bits.saturating_sub(widths.headroom).max(1);
        let bits = widths.bits.min(kept);
        let is_guarded = self.is_guarded && kept < total_bits;
        integer::Product { shift: kept - bits, bits, is_guarded, ..stage }
    }

    /// How many high bits of a product's totals no channel's cover needs.
    pub fn spare_bits(&self, id: TensorId, product: &Product, earlier: &[Coding]) -> u32 {
        let units = self.graph.product_units(id, product, earlier);
        let totals = self.covers[id].iter().zip(units).map(|(it, unit)| it[1].max(-it[0]) / unit);
        let needed = libm::log2(totals.fold(2.0, f64::max)).ceil() as u32;
        let factor_bits = product.factors.each_ref().map(|it| earlier[it.source].bits);
        (self.graph.bare_stage(product).total_bits(factor_bits) - 1).saturating_sub(needed)
    }

    pub fn product_spans(
        &self,
        id: TensorId,
        stage: &integer::Product,
        earlier: &[Coding],
    ) -> Vec<Span> {
        let product = self.graph.product_at(id).expect("the stage was made of one");
        let half = f64::from(stage.shift).exp2() * f64::from(largest_code(stage.bits)) / 2.0;
        let units = self.graph.product_units(id, product, earlier);
        units.into_iter().map(|unit| [-half * unit, half * unit]).collect()
    }
}
