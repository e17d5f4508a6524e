//! The kinds of stage. Each has a file, which holds all that this crate knows of it.

mod compare;
mod forest;
mod linear;
mod lookup;
mod piecewise;
mod pool;
mod product;
mod ranks;
mod rewire;
mod sheet;
pub mod wisard;

use std::fmt;

pub use compare::Compare;
pub use forest::{Forest, Fork, Level};
pub use linear::{Finish, Guard, Linear, Term, View, extreme_sums, needed_accumulator_bits};
pub use lookup::{Lookup, MAX_INDEX_BITS};
pub use piecewise::{Part, Piece, Piecewise};
pub use pool::{Pool, Reduction};
pub use product::{Factor, Origin, Product};
pub use ranks::Ranks;
pub use rewire::Rewire;
use serde::{Deserialize, Serialize};
pub use sheet::Sheet;
use wisard::Wisard;
use zeroize::{Zeroize, ZeroizeOnDrop};

use super::shape::{Shape, TensorId};
use crate::limits::{Demand, Invalid};

/// One step of a plan: it makes a tensor from earlier ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Weighted sums, and what becomes of them.
    Linear(Linear),
    /// A secret function of each value.
    Lookup(Lookup),
    /// Maxima or sums over windows.
    Pool(Pool),
    /// The votes of a weightless network.
    Wisard(Wisard),
    /// Sums of products of two tensors.
    Product(Product),
    /// The place of each value among secret thresholds.
    Ranks(Ranks),
    /// Sums of the leaves that a row reaches in decision trees.
    Forest(Forest),
    /// The bits of earlier tensors, rearranged.
    Rewire(Rewire),
    /// Whether each value is above a secret threshold.
    Compare(Compare),
    /// A secret function of each value, for values too wide for a lookup.
    Piecewise(Piecewise),
}

/// What a kind of stage has to say. `shapes` are those of the earlier tensors, and its `Display`
/// is its line in `tacita inspect`.
pub(super) trait Operator: fmt::Display {
    fn name(&self) -> &'static str;

    fn sources(&self) -> Vec<TensorId>;

    /// May assume that its sources exist. Once it passes, nothing below panics or overflows.
    fn validate(&self, shapes: &[Shape]) -> Result<Demand, Invalid>;

    fn shape(&self, shapes: &[Shape]) -> Shape;

    /// Refuses parameters that do not fit, or that could make a number wrap.
    fn check(&self, parameters: &Parameters, shapes: &[Shape]) -> Result<(), Invalid>;

    /// The definition, which every private engine must equal bit for bit.
    fn evaluate(&self, parameters: &Parameters, shapes: &[Shape], row: &mut Trace) -> Vec<u32>;
}

impl Stage {
    pub(super) fn operator(&self) -> &dyn Operator {
        match self {
            Self::Linear(linear) => linear,
            Self::Lookup(lookup) => lookup,
            Self::Pool(pool) => pool,
            Self::Wisard(wisard) => wisard,
            Self::Product(product) => product,
            Self::Ranks(ranks) => ranks,
            Self::Forest(forest) => forest,
            Self::Rewire(rewire) => rewire,
            Self::Compare(compare) => compare,
            Self::Piecewise(piecewise) => piecewise,
        }
    }

    /// A word or two for its kind, such as `max pool`.
    pub fn name(&self) -> &'static str {
        self.operator().name()
    }

    /// The tensors that it reads.
    pub fn sources(&self) -> Vec<TensorId> {
        self.operator().sources()
    }

    /// The shape of the result, given those of the earlier tensors.
    pub fn shape(&self, earlier: &[Shape]) -> Shape {
        self.operator().shape(earlier)
    }

    /// Where a search or a forest keeps its tables, given the shapes of the earlier tensors.
    pub fn sheets(&self, earlier: &[Shape]) -> Vec<Sheet> {
        match self {
            Self::Ranks(ranks) => ranks.sheets(earlier[ranks.source]),
            Self::Forest(forest) => forest.sheets(earlier[forest.source]),
            _ => Vec::new(),
        }
    }

    /// Whether it can put a row out of range.
    pub fn is_guarded(&self) -> bool {
        match self {
            Self::Linear(linear) => linear.guard != Guard::NONE,
            Self::Product(product) => product.is_guarded,
            _ => false,
        }
    }

    /// `None` for any other kind.
    pub fn linear(&self) -> Option<&Linear> {
        if let Self::Linear(linear) = self { Some(linear) } else { None }
    }

    /// `None` for any other kind.
    pub fn wisard(&self) -> Option<&Wisard> {
        if let Self::Wisard(wisard) = self { Some(wisard) } else { None }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.operator().fmt(formatter)
    }
}

/// The secret numbers of one stage. Those that it has no use for are empty.
#[derive(Clone, Default, Serialize, Deserialize, Zeroize, ZeroizeOnDrop)]
pub struct Parameters {
    /// For each term, in the layout of its geometry.
    pub weights: Vec<Vec<i32>>,
    /// For each output.
    pub bias: Vec<i32>,
    /// Table after table.
    pub tables: Vec<u32>,
    /// For each channel of a guarded sum, its own [`Guard::bits`].
    pub guards: Vec<u32>,
}

impl Parameters {
    /// Checks how many lists of weights, biases, table entries and guards there are.
    fn count(&self, expected: [usize; 4]) -> Result<(), Invalid> {
        let found = [self.weights.len(), self.bias.len(), self.tables.len(), self.guards.len()];
        Invalid::unless(found == expected, "a wrong number of parameters")
    }
}

/// One row on its way through a plan.
pub struct Trace {
    /// By id. Those that nothing reads any more are empty.
    pub tensors: Vec<Vec<u32>>,
    /// Whether a guarded sum has saturated.
    pub is_out_of_range: bool,
    /// Whether to do as much work for one row as for another.
    pub(super) is_even: bool,
}

impl Trace {
    /// Starts from an encoded row.
    pub fn new(codes: Vec<u32>) -> Self {
        Self { tensors: vec![codes], is_out_of_range: false, is_even: false }
    }

    /// Adds the result of the next stage, and forgets its [`last_reads`](super::Plan::last_reads).
    pub fn apply(
        &mut self,
        stage: &Stage,
        parameters: &Parameters,
        shapes: &[Shape],
        last_reads: &[TensorId],
    ) {
        let result = stage.operator().evaluate(parameters, shapes, self);
        self.tensors.push(result);
        last_reads.iter().for_each(|&tensor| self.tensors[tensor] = Vec::new());
    }
}
