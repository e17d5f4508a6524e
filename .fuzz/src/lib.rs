//! What the targets share with the program that seeds their corpora.

pub mod files;
pub mod jobs;
mod peer;
pub mod prediction;

pub use peer::{peer, peer_sending};

/// The item that the first byte picks, and the other bytes.
pub fn pick<'a, 'b, T>(items: &'a [T], bytes: &'b [u8]) -> Option<(&'a T, &'b [u8])> {
    let (&place, rest) = bytes.split_first()?;
    Some((items.get(usize::from(place))?, rest))
}
