//! A network in floating point: what import and training produce, and quantisation rewrites.
//!
//! `network` is the graph, `operation` has each kind of node with its forward and backward rule,
//! and `evaluate` runs those rules over the graph. A value's *slopes* are the derivatives of each
//! row's loss in it. A *batch* of values or slopes holds them row after row.

pub(crate) mod convolution;
mod curve;
pub(crate) mod embedding;
mod evaluate;
pub(crate) mod forest;
pub(crate) mod formula;
pub(crate) mod fused;
mod grid;
pub mod matrix;
mod network;
pub(crate) mod numbers;
mod operation;
pub(crate) mod pieces;
mod pixels;
pub(crate) mod pool;
pub(crate) mod product;

pub use curve::Curve;
pub use embedding::Embedding;
pub(crate) use evaluate::Trace;
pub use grid::Grid;
pub use network::{Ending, Head, Network, Node};
pub use operation::{Activation, Operation};
pub use tacita_plan::card::Transform;

/// Names a value: 0 is the input row, and `n + 1` is the result of node `n`.
pub type ValueId = usize;
