//! Activations that need a table.

use super::formula::{Formula, Unary};
use super::pieces::Pieces;
use super::{Embedding, Grid};

/// A function of one value. The value at `place` uses variant `place % variants()`.
#[derive(Clone)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Curve {
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// `ln(1 + exp(x))`.
    Softplus,
    /// LeakyReLU or PReLU. The `slopes` of negative numbers repeat along the row.
    Leaky { slopes: Vec<f32> },
    /// A sign or a rounding, which needs no table after all.
    Grid(Grid),
    /// Anything else, such as SiLU or GELU.
    Formula(Formula),
    /// What stands in for another curve within a [`Steady`](crate::training::Steady) network.
    Pieces(Pieces),
    /// The entries that a code picks.
    Embedding(Embedding),
}

impl Curve {
    /// How many tables the curve needs: 1 unless it differs from place to place.
    pub fn variants(&self) -> usize {
        match self {
            Self::Sigmoid | Self::Tanh | Self::Softplus | Self::Grid(_) => 1,
            Self::Leaky { slopes } => slopes.len(),
            Self::Formula(formula) => formula.variants(),
            Self::Pieces(pieces) => pieces.variants(),
            Self::Embedding(table) => table.columns,
        }
    }

    /// The function at `x`. A formula may be infinite or NaN outside its domain.
    #[inline(always)]
    pub fn at(&self, place: usize, x: f32) -> f32 {
        match self {
            Self::Sigmoid => Unary::Sigmoid.at(x.into()) as f32,
            Self::Tanh => libm::tanhf(x),
            Self::Softplus => Unary::Softplus.at(x.into()) as f32,
            Self::Leaky { slopes } if x < 0.0 => x * slopes[place % slopes.len()],
            Self::Leaky { .. } => x,
            Self::Grid(grid) => grid.at(x),
            Self::Formula(formula) => formula.at(place, x.into()) as f32,
            Self::Embedding(table) => table.at(place, x),
            Self::Pieces(pieces) => {
                let [slope, offset] = pieces.piece(place, x);
                slope * x + offset
            }
        }
    }

    /// The derivative at `x`; that of a formula is a central difference.
    #[inline(always)]
    pub fn slope(&self, place: usize, x: f32) -> f32 {
        match self {
            Self::Sigmoid => {
                let y = self.at(place, x);
                y * (1.0 - y)
            }
            Self::Tanh => 1.0 - libm::tanhf(x).powi(2),
            Self::Softplus => Self::Sigmoid.at(place, x),
            Self::Leaky { slopes } if x < 0.0 => slopes[place % slopes.len()],
            Self::Leaky { .. } => 1.0,
            Self::Embedding(_) => 0.0,
            Self::Grid(grid) => grid.slope(x),
            Self::Pieces(pieces) => pieces.piece(place, x)[0],
            Self::Formula(formula) => {
                let x = f64::from(x);
                let step = 1e-6 * x.abs().max(1.0);
                ((formula.at(place, x + step) - formula.at(place, x - step)) / (2.0 * step)) as f32
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::float::formula::{Binary, Step};

    #[test]
    fn slopes_match_differences() {
        let silu =
            vec![Step::Input, Step::Unary(Unary::Sigmoid, 0), Step::Binary(Binary::Mul, 0, 1)];
        for curve in [
            Curve::Sigmoid,
            Curve::Tanh,
            Curve::Softplus,
            Curve::Leaky { slopes: vec![0.1, -0.5] },
            Curve::Formula(Formula::new(silu).unwrap()),
        ] {
            for (place, x) in [-3.0, -0.4, 0.3, 2.5].into_iter().enumerate() {
                let difference = (curve.at(place, x + 0.01) - curve.at(place, x - 0.01)) / 0.02;
                assert!((curve.slope(place, x) - difference).abs() < 1e-3);
            }
        }
    }

    #[test]
    fn softplus_holds_at_the_extremes() {
        assert_eq!(Curve::Softplus.at(0, 1e30), 1e30);
        assert_eq!(Curve::Softplus.at(0, -1e30), 0.0);
    }
}
