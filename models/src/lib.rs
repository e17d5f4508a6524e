//! Networks and WiSARDs: import, training, quantisation and the exact integer model.

mod appraise;
pub mod card;
mod container;
mod file;
pub mod float;
pub mod format1;
pub mod geometry;
pub mod integer;
mod model;
pub mod onnx;
pub mod quantise;
mod stored;
pub mod training;
pub mod wisard;

pub use appraise::Appraisal;
pub use card::{Answer, Card};
pub use container::{
    FormatError, Kind, LoadError, MAX_MODEL_BYTES, check_model_length, read_model_file,
};
pub use file::{Draft, write_atomically};
pub use model::{Model, PredictError};
pub use stored::Stored;
