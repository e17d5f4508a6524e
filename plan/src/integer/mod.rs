//! A network in integers: the one definition that every private engine must equal bit for bit.
//!
//! A [`Plan`] is public, and its [`Parameters`] are secret. Scales and offsets are folded into the
//! weights and biases that read a tensor.

mod evaluate;
mod places;
mod plan;
mod shape;
mod stage;

pub use evaluate::{evaluate, evaluate_evenly, trace, trace_evenly};
pub use places::Places;
pub use plan::Plan;
pub use shape::{Shape, TensorId, index_bits, largest_code, signed_bits};
pub(crate) use stage::wisard;
pub use stage::{
    Compare, Factor, Finish, Forest, Fork, Guard, Level, Linear, Lookup, MAX_INDEX_BITS, Origin,
    Parameters, Part, Piece, Piecewise, Pool, Product, Ranks, Reduction, Rewire, Sheet, Stage,
    Term, Trace, View, extreme_sums, needed_accumulator_bits,
};

pub use crate::limits::{Invalid, MAX_BITS};
