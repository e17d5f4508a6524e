//! The question behind a sum, and its terms.

use std::borrow::Cow;
use std::sync::Arc;

use bytemuck::cast_slice;
use ring::digest::{Context, SHA256};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The seeded generator behind a site's noise.
pub type SecretRng = rand::rngs::StdRng;

/// A SHA-256 hash.
pub type Digest = [u8; 32];

/// Hashes a list of byte strings, each with its length.
pub(crate) fn digest(parts: &[&[u8]]) -> Digest {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_le_bytes());
        context.update(part);
    }
    context.finish().as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("our types serialise")
}

/// Reads a value that must fill `bytes`.
pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().and_then(|(value, rest)| rest.is_empty().then_some(value))
}

/// Reads what a half has saved.
pub(crate) fn restore<T: DeserializeOwned>(saved: &[u8]) -> Result<T> {
    from_bytes(saved).ok_or_else(Error::damaged)
}

/// The large part of a request, such as the weights. Consecutive steps may share it.
#[derive(Clone)]
pub struct Bulk {
    bytes: Arc<Vec<u8>>,
    digest: Digest,
}

impl Bulk {
    /// Hashes the bytes, once for all copies.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { digest: digest(&[&bytes]), bytes: Arc::new(bytes) }
    }

    /// The content.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Of the content.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

impl Default for Bulk {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

/// What every site works on in one step. It never travels: each party has it from its own `Leader`.
#[derive(Clone)]
pub struct Request {
    /// The place in the schedule.
    pub step: u32,
    /// Hashed only when it changes.
    pub bulk: Bulk,
    /// Whatever else the algorithm's halves have agreed on.
    pub detail: Vec<u8>,
}

impl Request {
    /// Serialises `detail`, for [`Self::parse_detail`].
    pub fn new(step: usize, bulk: Bulk, detail: &impl Serialize) -> Self {
        Self { step: step as u32, bulk, detail: to_bytes(detail) }
    }

    /// For a step whose terms follow from the rows alone.
    pub fn empty(step: usize) -> Self {
        Self::new(step, Bulk::default(), &())
    }

    /// Covers the whole request. Masks bound to it cancel only if all sites were asked the same.
    pub fn digest(&self) -> Digest {
        digest(&[&self.step.to_le_bytes(), &self.bulk.digest, &self.detail])
    }

    /// Refuses anything but exactly one `T`.
    pub fn parse_detail<T: DeserializeOwned>(&self) -> Result<T> {
        from_bytes(&self.detail).ok_or(Error::MalformedRequest)
    }
}

/// The size of a term's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Width {
    /// For long terms, such as weights.
    U32,
    /// For counts, and numbers that need the room.
    #[default]
    U64,
}

impl Width {
    /// Of one word.
    pub fn bytes(self) -> usize {
        match self {
            Self::U32 => size_of::<u32>(),
            Self::U64 => size_of::<u64>(),
        }
    }
}

/// One site's term, or a sum of terms. Addition wraps.
#[derive(Clone, PartialEq, Eq)]
pub enum Words {
    /// Modulo 2³².
    U32(Vec<u32>),
    /// Modulo 2⁶⁴.
    U64(Vec<u64>),
}

impl Words {
    /// The size of each word.
    pub fn width(&self) -> Width {
        match self {
            Self::U32(_) => Width::U32,
            Self::U64(_) => Width::U64,
        }
    }

    /// In words.
    pub fn len(&self) -> usize {
        match self {
            Self::U32(words) => words.len(),
            Self::U64(words) => words.len(),
        }
    }

    /// Whether there are no words.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Without a copy, on a little-endian processor.
    pub fn to_le_bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::U32(words) if cfg!(target_endian = "little") => cast_slice(words).into(),
            Self::U64(words) if cfg!(target_endian = "little") => cast_slice(words).into(),
            Self::U32(words) => words.iter().flat_map(|word| word.to_le_bytes()).collect(),
            Self::U64(words) => words.iter().flat_map(|word| word.to_le_bytes()).collect(),
        }
    }

    /// Any bytes short of a whole word are dropped.
    pub fn from_le_bytes(width: Width, bytes: &[u8]) -> Self {
        fn words<W, const N: usize>(bytes: &[u8], word: fn([u8; N]) -> W) -> Vec<W> {
            bytes.as_chunks().0.iter().copied().map(word).collect()
        }
        match width {
            Width::U32 => Self::U32(words(bytes, u32::from_le_bytes)),
            Width::U64 => Self::U64(words(bytes, u64::from_le_bytes)),
        }
    }

    /// The plain way to sum.
    ///
    /// # Panics
    /// If the terms belong to steps of different widths.
    pub fn add(&mut self, term: &Self) {
        match (self, term) {
            (Self::U32(sum), Self::U32(term)) => {
                sum.iter_mut().zip(term).for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
            }
            (Self::U64(sum), Self::U64(term)) => {
                sum.iter_mut().zip(term).for_each(|(sum, term)| *sum = sum.wrapping_add(*term));
            }
            _ => panic!("terms of different widths"),
        }
    }

    /// # Panics
    /// If the words are 64 bits wide. The coordinator checks each sum against its step.
    pub fn as_u32(&self) -> &[u32] {
        let Self::U32(words) = self else { panic!("expected 32-bit words") };
        words
    }

    /// # Panics
    /// If the words are 32 bits wide.
    pub fn as_u64(&self) -> &[u64] {
        let Self::U64(words) = self else { panic!("expected 64-bit words") };
        words
    }
}
