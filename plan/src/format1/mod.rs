//! Readers for the files of format 1.
//!
//! postcard names no field, so a file can be read only by the very types that wrote it. These are
//! those types, and they never change. When one of today's does, its conversion here follows.

mod card;
mod plan;
mod wisard;

use serde::Deserialize;

pub use card::Levels;
pub use wisard::Wisard;

use crate::container::Upgrade;
use crate::{CardFields, Provenance, integer};

#[derive(Deserialize)]
pub(crate) struct Whole {
    card: card::Card,
    parameters: Vec<plan::Parameters>,
    onnx: Option<Vec<u8>>,
}

#[derive(Deserialize)]
pub(crate) struct Front {
    card: card::Card,
    parts: usize,
}

#[derive(Deserialize)]
pub(crate) struct Shard {
    front: Front,
    part: usize,
    tables: Vec<u32>,
}

fn each<Old, New: From<Old>>(items: Vec<Old>) -> Vec<New> {
    items.into_iter().map(New::from).collect()
}

impl Upgrade for Whole {
    type Content = (CardFields, Vec<integer::Parameters>, Option<Vec<u8>>, Provenance);

    fn upgrade(self) -> Self::Content {
        (self.card.into(), each(self.parameters), self.onnx, Provenance::default())
    }
}

impl Upgrade for Front {
    type Content = (CardFields, usize);

    fn upgrade(self) -> Self::Content {
        (self.card.into(), self.parts)
    }
}

impl Upgrade for Shard {
    type Content = ((CardFields, usize), usize, Vec<u32>);

    fn upgrade(self) -> Self::Content {
        (self.front.upgrade(), self.part, self.tables)
    }
}
