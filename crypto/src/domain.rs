//! Every domain separator, in one list, and the hash that takes them.

#![allow(missing_docs, reason = "each separator's text says what it is for")]

use ring::digest::{Context, SHA256, SHA512};

use crate::primitives::Block;

/// What a hash, key or signature is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domain(&'static str);

pub const SIGNATURE: Domain = Domain("tacita/1 signature");
pub const CONNECTION_BINDING: Domain = Domain("EXPERIMENTAL tacita/1 connection binding");
pub const STATELESS_RESET: Domain = Domain("tacita/1 stateless reset");
pub const BASE_OT_POINT: Domain = Domain("tacita/1 base OT point");
pub const BASE_OT_KEY: Domain = Domain("tacita/1 base OT key");
pub const SEED_TREE_NODE: Domain = Domain("tacita/1 seed tree node");
pub const SEED_TREE_LEAF: Domain = Domain("tacita/1 seed tree leaf");
pub const SEED_TREE_PROOF: Domain = Domain("tacita/1 seed tree proof");
pub const OT_COUNTER: Domain = Domain("tacita/1 OT counter");
pub const OT_TRANSCRIPT: Domain = Domain("tacita/1 OT transcript");
pub const OT_CHALLENGE: Domain = Domain("tacita/1 OT challenge");
pub const OT_PROOF: Domain = Domain("tacita/1 OT proof");
pub const LATTICE_UNIFORM: Domain = Domain("tacita/1 lattice uniform");
pub const FERRET_TRANSCRIPT: Domain = Domain("tacita/1 Ferret transcript");
pub const FERRET_PROOF: Domain = Domain("tacita/1 Ferret proof");
pub const TRIPLE_DIGEST: Domain = Domain("tacita/1 triple digest");
/// What the `a` polynomials of one batch of a connection come from.
pub const LATTICE_BATCH: Domain = Domain("tacita/1 lattice batch");
pub const OUTPUT_SEAL: Domain = Domain("tacita/1 output seal");
pub const RECEIPT_TOKEN: Domain = Domain("tacita/1 receipt token");
pub const RECEIPT_COMMITMENT: Domain = Domain("tacita/1 receipt commitment");
pub const RECEIPT_STATEMENT: Domain = Domain("tacita/1 receipt statement");
pub const SHARD_PAD: Domain = Domain("tacita/1 shard pad");
pub const SUM_ROUND: Domain = Domain("tacita/1 sum round");
pub const SUM_VIEW: Domain = Domain("tacita/1 sum view");
pub const SUM_ADVERT: Domain = Domain("tacita/1 sum advert");
pub const SUM_WAIVER: Domain = Domain("tacita/1 sum waiver");
pub const SUM_TERM_KEY: Domain = Domain("tacita/1 sum term key");
pub const SUM_TERM: Domain = Domain("tacita/1 sum term");
pub const SUM_SEED: Domain = Domain("tacita/1 sum seed");
pub const SUM_SEAL: Domain = Domain("tacita/1 sum seal");
pub const SUM_MASK: Domain = Domain("tacita/1 sum mask");
pub const SUM_SURVIVORS: Domain = Domain("tacita/1 sum survivors");
pub const SUM_CHALLENGE: Domain = Domain("tacita/1 sum challenge");
pub const SUM_VECTORS: Domain = Domain("tacita/1 sum vectors");
pub const SUM_TAG: Domain = Domain("tacita/1 sum tag");
pub const SUM_HISTORY: Domain = Domain("tacita/1 sum history");
pub const JOB_VERSION: Domain = Domain("tacita/1 job version");
pub const LEDGER_MARK: Domain = Domain("tacita/1 ledger mark");
pub const LEDGER_SEAL: Domain = Domain("tacita/1 ledger seal");

impl Domain {
    /// The separator itself, for a library that takes a label.
    pub const fn as_bytes(self) -> &'static [u8] {
        self.0.as_bytes()
    }

    /// SHA-256 of the separator and `parts`. Each is preceded by its length, so none can run into
    /// the next.
    pub fn hash(self, parts: &[&[u8]]) -> [u8; 32] {
        self.digest(Context::new(&SHA256), parts)
    }

    /// The same hash, as two blocks.
    pub fn blocks(self, parts: &[&[u8]]) -> [Block; 2] {
        bytemuck::cast(self.hash(parts))
    }

    /// The same with SHA-512.
    pub fn wide_hash(self, parts: &[&[u8]]) -> [u8; 64] {
        self.digest(Context::new(&SHA512), parts)
    }

    fn digest<const N: usize>(self, mut context: Context, parts: &[&[u8]]) -> [u8; N] {
        for part in std::iter::once(&self.as_bytes()).chain(parts) {
            context.update(&(part.len() as u64).to_le_bytes());
            context.update(part);
        }
        context.finish().as_ref().try_into().expect("the digest has the algorithm's length")
    }
}
