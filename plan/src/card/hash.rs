//! The name by which a client can pin a card.

use std::{fmt, str::FromStr};

use ring::digest::{SHA256, digest};

use super::CardFields;

/// SHA-256 of a card as it travels. It is written as 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CardHash(pub [u8; 32]);

impl CardFields {
    /// Covers all that the card says, its version too, and nothing of the weights.
    pub fn hash(&self) -> CardHash {
        let bytes = postcard::to_stdvec(self).expect("a card has a serial form");
        CardHash(digest(&SHA256, &bytes).as_ref().try_into().expect("32 bytes"))
    }

    /// Its hash, unless that is the `pinned` one.
    pub fn hash_unless(&self, pinned: CardHash) -> Option<CardHash> {
        Some(self.hash()).filter(|&own| own != pinned)
    }
}

impl fmt::Display for CardHash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

impl FromStr for CardHash {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let digits: Option<Vec<u32>> = text.trim().chars().map(|it| it.to_digit(16)).collect();
        let digits = digits.filter(|digits| digits.len() == 64);
        let digits = digits.ok_or("expected the 64 hexadecimal digits that `inspect` prints")?;
        Ok(Self(std::array::from_fn(|at| (16 * digits[2 * at] + digits[2 * at + 1]) as u8)))
    }
}
