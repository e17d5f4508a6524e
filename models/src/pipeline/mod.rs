//! Models of a table's columns: imputers, encoders, scalers, linear models, trees, votes and
//! calibration, compiled to follow their library to a few parts in 100,000.
//!
//! A [`Graph`] holds the numbers that a pipeline computes, one by one. `fields` chooses the code of
//! each column. `function` finds where a function of one value jumps, by bisection in the library's
//! own arithmetic, and `splits` folds such functions into trees. `lower` makes each other number a
//! `form`: a weighted sum of the results of `jobs`, which become the plan's stages. `trial` measures
//! how closely those follow the graph.

mod arithmetic;
mod column;
mod compile;
mod description;
mod ending;
mod fields;
mod form;
mod function;
mod graph;
mod jobs;
mod lower;
mod reading;
mod splits;
mod step;
#[cfg(test)]
mod tests;
mod trial;

pub use column::Column;
pub use compile::{Compiled, compile};
pub use description::{Layout, Pipeline, Truth};
pub use ending::Ending;
pub use graph::Graph;
pub use step::{Id, Table};
