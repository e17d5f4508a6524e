//! Ed25519 keys (RFC 8032), their text forms and signatures.

use std::{fmt, str::FromStr};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use curve25519_dalek::edwards::CompressedEdwardsY;
use ring::{
    rand::{SecureRandom, SystemRandom},
    signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey},
};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::domain::SIGNATURE;

const PUBLIC_PREFIX: &str = "ed25519:";
const SECRET_PREFIX: &str = "ed25519-secret:";

/// Why some text is not a key. It never quotes the text, which may be a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum KeyError {
    #[error("not a public key: expected `{PUBLIC_PREFIX}` and 43 characters, as in a .pub file")]
    NotPublic,
    #[error("not a secret key: expected the content of a .key file")]
    NotSecret,
    #[error("this is a secret key, where a public one (a .pub file) belongs")]
    SecretForPublic,
    #[error("this is a public key, where a secret one (a .key file) belongs")]
    PublicForSecret,
}

/// A party's secret key.
#[derive(Clone)]
pub struct Identity {
    seed: Zeroizing<[u8; 32]>,
    public: PublicKey,
}

impl Identity {
    /// A new identity, from the operating system's randomness.
    pub fn generate() -> Self {
        let mut seed = Zeroizing::new([0; 32]);
        SystemRandom::new().fill(&mut *seed).expect("the operating system supplies randomness");
        Self::from_seed(seed)
    }

    fn from_seed(seed: Zeroizing<[u8; 32]>) -> Self {
        let public = key_pair(&seed).public_key().as_ref().try_into().expect("32 bytes");
        Self { seed, public: PublicKey(public) }
    }

    /// The key that others know this party by.
    pub fn public(&self) -> PublicKey {
        self.public
    }

    /// The line that a `.key` file holds.
    pub fn to_secret_text(&self) -> Zeroizing<String> {
        // Room for all of it, so that growing leaves no copy behind.
        let mut text = Zeroizing::new(String::with_capacity(64));
        text.push_str(SECRET_PREFIX);
        BASE64.encode_string(self.seed.as_slice(), &mut text);
        text
    }

    /// Signs under a separator, so that the result cannot pass for a signature in a handshake.
    pub fn sign(&self, message: &[u8]) -> Signature {
        let signature = key_pair(&self.seed).sign(&SIGNATURE.wide_hash(&[message]));
        Signature(signature.as_ref().as_chunks().0.try_into().expect("64 bytes"))
    }

    /// The secret itself: RFC 8032's private key.
    pub fn seed(&self) -> &[u8; 32] {
        &self.seed
    }
}

fn key_pair(seed: &[u8; 32]) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed")
}

fn decode(text: &str, prefix: &str) -> Option<Zeroizing<[u8; 32]>> {
    let mut bytes = Zeroizing::new([0; 32]);
    let length = BASE64.decode_slice(text.strip_prefix(prefix)?, &mut *bytes).ok()?;
    (length == bytes.len()).then_some(bytes)
}

impl FromStr for Identity {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let text = text.trim();
        if text.starts_with(PUBLIC_PREFIX) {
            return Err(KeyError::PublicForSecret);
        }
        decode(text, SECRET_PREFIX).map(Self::from_seed).ok_or(KeyError::NotSecret)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Identity").field("public", &self.public).finish_non_exhaustive()
    }
}

/// The name by which others know a party. It is displayed and serialised as in a `.pub` file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// Refuses what is no curve point, and the points of small order, for which anybody can sign.
    pub fn from_bytes(bytes: [u8; 32]) -> Result<Self, KeyError> {
        match CompressedEdwardsY(bytes).decompress() {
            Some(point) if !point.is_small_order() => Ok(Self(bytes)),
            _ => Err(KeyError::NotPublic),
        }
    }

    /// The compressed curve point.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Whether this key's owner signed `message`.
    #[must_use]
    pub fn verify(&self, message: &[u8], signature: &Signature) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0)
            .verify(&SIGNATURE.wide_hash(&[message]), signature.0.as_flattened())
            .is_ok()
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let text = text.trim();
        if text.starts_with(SECRET_PREFIX) {
            return Err(KeyError::SecretForPublic);
        }
        Self::from_bytes(*decode(text, PUBLIC_PREFIX).ok_or(KeyError::NotPublic)?)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = KeyError;

    fn try_from(text: String) -> Result<Self, KeyError> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{PUBLIC_PREFIX}{}", BASE64.encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An Ed25519 signature: the point R and the scalar S.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature([[u8; 32]; 2]);

impl Signature {
    /// Any bytes are one, though perhaps of nothing.
    pub fn from_bytes(bytes: [u8; 64]) -> Self {
        Self(bytemuck::cast(bytes))
    }

    /// As RFC 8032 lays it out.
    pub fn to_bytes(self) -> [u8; 64] {
        bytemuck::cast(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_survive_their_text_forms() {
        let identity = Identity::generate();
        let read: Identity = format!("{}\r\n", *identity.to_secret_text()).parse().unwrap();
        assert_eq!(read.public(), identity.public());
        assert_eq!(identity.public().to_string().parse(), Ok(identity.public()));
    }

    #[test]
    fn the_wrong_kind_of_text_is_named() {
        let identity = Identity::generate();
        let (public, secret) = (identity.public().to_string(), identity.to_secret_text());
        assert_eq!(secret.parse::<PublicKey>(), Err(KeyError::SecretForPublic));
        assert_eq!(public.parse::<Identity>().err(), Some(KeyError::PublicForSecret));
        assert_eq!(public[..48].parse::<PublicKey>(), Err(KeyError::NotPublic));
        assert_eq!(format!("{public}AAAA").parse::<PublicKey>(), Err(KeyError::NotPublic));
        assert_eq!(PublicKey::from_bytes([0; 32]), Err(KeyError::NotPublic));
    }

    #[test]
    fn a_signature_holds_for_one_key_and_one_message() {
        let identity = Identity::generate();
        let signature = identity.sign(b"round 1");
        assert!(identity.public().verify(b"round 1", &signature));
        assert!(!identity.public().verify(b"round 2", &signature));
        assert!(!Identity::generate().public().verify(b"round 1", &signature));
    }
}
