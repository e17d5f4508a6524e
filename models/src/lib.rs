//! Networks, trees and WiSARDs: import, training, and quantising into a plan.
#![warn(missing_docs)]

#[macro_use(ensure)]
extern crate tacita_data;

mod class_scores;
pub mod float;
pub mod onnx;
pub mod pipeline;
pub mod quantise;
pub mod training;
pub mod trees;
pub mod wisard;

pub use class_scores::{ClassScores, class_scores};
