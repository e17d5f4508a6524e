//! Proofs that a server gave an answer to a key, under a card and at a time.
//!
//! Each value of each output wire has a *token*: the hash of its label and of the seal's secret. The
//! server signs commitments to all of a row's tokens, and the client ends with one of each pair. So
//! it can open the commitments for its own answer and no other, and for none if its seal stayed shut.
//!
//! The server fixes the commitments without knowing the row, and each has one opening. A receipt
//! that holds is therefore a function of the answer and of what the server sent, and says no more.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tacita_circuits::Word;
use tacita_crypto::channel::Channel;
use tacita_crypto::domain;
use tacita_crypto::identity::{Identity, PublicKey, Signature};
use tacita_crypto::primitives::Block;
use tacita_plan::Card;
use tacita_plan::card::CardHash;
use tacita_plan::integer::Plan;
use zeroize::Zeroizing;

use super::seal::Seal;

/// The most bits that a row's answer may have, if it is to have a receipt.
pub const MAX_RECEIPT_BITS: usize = 1 << 18;

const TOKEN: usize = 16;
const COMMITMENT: usize = 32;
/// The time, and the signature.
const STAMP: usize = 8 + 64;
/// The end of the year 9999, in seconds since 1970.
const LAST_TIME: u64 = 253_402_300_799;

type Commitment = [u8; COMMITMENT];

/// What all receipts of a connection have in common.
#[derive(Clone, Copy, Debug)]
pub struct Subject {
    /// Of the card that was offered.
    pub card: CardHash,
    /// The key that asked.
    pub client: PublicKey,
}

/// Issues the receipts of one connection.
#[derive(Clone)]
pub struct Notary {
    /// The server's.
    pub identity: Identity,
    /// What it vouches for besides each answer.
    pub subject: Subject,
}

/// One row's answer, with its proof.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// What [`Card::decode`] takes.
    pub outputs: Vec<u32>,
    /// How many of a sharded WiSARD's RAMs voted, or 0 if all did.
    pub rams: u32,
    /// For each bit, its token and the XOR of its two commitments. Then the time and the signature.
    pub proof: Vec<u8>,
}

/// The labels of a query's outputs, and the seals over them.
pub(super) struct Sealed<'a> {
    pub plan: &'a Plan,
    pub rows: usize,
    pub labels: &'a [Word<Block>],
    pub seals: &'a [Seal],
}

/// How many bits a row's outputs have.
pub fn receipt_bits(plan: &Plan) -> usize {
    plan.output_shapes().iter().map(|shape| shape.wires()).sum()
}

/// What the server sends for each row.
pub(super) fn sent_bytes(plan: &Plan) -> usize {
    receipt_bits(plan) * COMMITMENT + STAMP
}

impl Sealed<'_> {
    /// For each of a row's bits, the token of its label plus `offset`.
    fn tokens(&self, row: usize, offset: Block) -> impl Iterator<Item = [u8; TOKEN]> {
        let seal = self.seals.get(row * self.seals.len() / self.rows);
        let secret = Zeroizing::new(seal.map_or(Block::ZERO, Seal::secret).to_bytes());
        let labels = self.labels.iter().flat_map(move |word| {
            let values = word.lanes() / self.rows;
            let lanes = row * values..(row + 1) * values;
            lanes.flat_map(move |lane| word.iter().map(move |wire| wire[lane]))
        });
        labels.zip(0_u32..).map(move |(label, wire)| {
            let place = (row as u64) << 32 | u64::from(wire);
            let label = Zeroizing::new((label ^ offset).to_bytes());
            domain::RECEIPT_TOKEN.blocks(&[&*label, &*secret, &place.to_le_bytes()])[0].to_bytes()
        })
    }

    /// The client's end: every row's proof, unchecked, since a server could time a check.
    pub fn receive(&self, channel: &mut Channel) -> Zeroizing<Vec<u8>> {
        let length = Receipt::proof_bytes(self.plan);
        let mut proofs = Zeroizing::new(vec![0; self.rows * length]);
        for (row, proof) in proofs.chunks_exact_mut(length).enumerate() {
            let (bits, stamp) = proof.split_at_mut(length - STAMP);
            let slots = bits.chunks_exact_mut(TOKEN + COMMITMENT);
            for (slot, token) in slots.zip(self.tokens(row, Block::ZERO)) {
                slot[..TOKEN].copy_from_slice(&token);
                channel.read(&mut slot[TOKEN..]);
            }
            channel.read(stamp);
        }
        proofs
    }
}

impl Notary {
    /// The server's end. `offset` is Δ.
    pub(super) fn issue(&self, channel: &mut Channel, sealed: &Sealed, offset: Block, rams: u32) {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        for row in 0..sealed.rows {
            let pairs = sealed.tokens(row, Block::ZERO).zip(sealed.tokens(row, offset));
            let pairs: Vec<_> = pairs.map(|(zero, one)| [commit(&zero), commit(&one)]).collect();
            pairs.iter().for_each(|[zero, one]| channel.write(&xor(zero, one)));
            channel.write(&time.to_le_bytes());
            let statement = self.subject.statement(time, rams, &pairs);
            channel.write(&self.identity.sign(&statement).to_bytes());
        }
    }
}

impl Subject {
    fn statement(&self, time: u64, rams: u32, commitments: &[[Commitment; 2]]) -> [u8; 32] {
        domain::RECEIPT_STATEMENT.hash(&[
            &self.card.0,
            self.client.as_bytes(),
            &time.to_le_bytes(),
            &rams.to_le_bytes(),
            commitments.as_flattened().as_flattened(),
        ])
    }
}

impl Receipt {
    /// The length of [`Self::proof`].
    pub fn proof_bytes(plan: &Plan) -> usize {
        receipt_bits(plan) * (TOKEN + COMMITMENT) + STAMP
    }

    /// When the answer was given, if one of `servers` gave it, and it says no more than its printed
    /// cells do. `subject` must hold the hash of `card`.
    ///
    /// Show nobody a receipt that fails: it could hold bits of the row.
    pub fn verify(
        &self,
        card: &Card,
        subject: &Subject,
        servers: &[PublicKey],
    ) -> Option<SystemTime> {
        let (bits, (time, signature)) = self.parts()?;
        let shapes = card.plan.output_shapes();
        let widths = shapes.iter().flat_map(|it| std::iter::repeat_n(it.bits, it.values()));
        let numbers = self.outputs.iter().map(|&number| u64::from(number)).zip(widths);
        let fits = self.proof.len() == Self::proof_bytes(&card.plan)
            && numbers.clone().all(|(number, bits)| number >> bits == 0)
            && time <= LAST_TIME
            && card.is_told_by_cells(&self.outputs);
        let values = numbers.flat_map(|(number, bits)| (0..bits).map(move |bit| number >> bit & 1));
        let pair = |(slot, value): (&[u8; TOKEN + COMMITMENT], u64)| {
            let own = commit(&slot[..TOKEN]);
            let other = xor(&own, &slot[TOKEN..]);
            if value == 0 { [own, other] } else { [other, own] }
        };
        let pairs: Vec<_> = bits.as_chunks().0.iter().zip(values).map(pair).collect();
        let statement = subject.statement(time, self.rams, &pairs);
        let is_signed = || servers.iter().any(|server| server.verify(&statement, &signature));
        (fits && is_signed()).then(|| SystemTime::UNIX_EPOCH + Duration::from_secs(time))
    }

    /// Tells one row's receipt from every other's.
    pub fn signature(&self) -> Option<Signature> {
        self.parts().map(|(_, (_, signature))| signature)
    }

    fn parts(&self) -> Option<(&[u8], (u64, Signature))> {
        let (rest, signature) = self.proof.split_last_chunk()?;
        let (bits, time) = rest.split_last_chunk()?;
        Some((bits, (u64::from_le_bytes(*time), Signature::from_bytes(*signature))))
    }
}

fn commit(token: &[u8]) -> Commitment {
    domain::RECEIPT_COMMITMENT.hash(&[token])
}

fn xor(own: &Commitment, other: &[u8]) -> Commitment {
    std::array::from_fn(|byte| own[byte] ^ other[byte])
}
