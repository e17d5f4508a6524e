//! Tables, arrays and images to rows, by a schema.
//!
//! A [`Schema`] says what a row holds, and [`Rows`] are a block of them. With the feature `files`,
//! `Reader` streams the rows that a `Request` asks for, and `describe` tells what a file holds
//! before there is a schema.

#![warn(missing_docs)]

mod ensure;
pub mod escape;
#[cfg(feature = "files")]
mod files;
mod frame;
pub mod limits;
pub mod names;
mod preprocessing;
mod rows;
mod schema;

#[cfg(feature = "files")]
pub use files::{
    Batch, Description, Element, Error, Label, Reader, Refusal, Request, Result, RowName, Sampled,
    describe, images_in, row_shape, sample,
};
#[cfg(feature = "files")]
pub use files::{NamedArray, Values, read_archive};
pub use preprocessing::{FRACTIONS, Fit, Normalisation, Preprocessing, image_size};
pub use rows::Rows;
pub use schema::{Column, Input, Schema};
