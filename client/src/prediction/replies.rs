//! Outputs as they arrive, left unread until the server can no longer time their reading.

use tacita_plan::Card;
use tacita_protocol::prediction::{Outputs, Receipt};
use zeroize::Zeroizing;

use super::Prediction;

/// Before its numbers, a row has whether it opened, and how many RAMs voted (0 for all).
const MARKS: usize = 2;

/// What became of one row.
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    /// Its outputs opened, and are within range.
    Answered(Prediction),
    /// The model would have saturated. Only the client knows, and must not show the server.
    OutOfRange,
    /// Its outputs failed their check: the server is faulty or cheating.
    Unopened,
}

impl Reply {
    /// `None` for a row that has no answer.
    pub fn prediction(self) -> Option<Prediction> {
        match self {
            Self::Answered(prediction) => Some(prediction),
            Self::OutOfRange | Self::Unopened => None,
        }
    }
}

/// What a server has sent for some rows. Every row takes the same room, whatever it holds.
///
/// Ask for all further rows before you [`read`](Self::read) them, or hide the time that takes behind
/// a [`Pace`](super::Pace).
#[derive(Default)]
pub struct Replies {
    words: Zeroizing<Vec<u32>>,
    /// Of each query, if receipts were asked for.
    proofs: Vec<Zeroizing<Vec<u8>>>,
}

impl Replies {
    /// What a server would send for the `outputs` of the plain evaluator.
    pub fn in_the_clear(card: &Card, outputs: &[u32]) -> Self {
        let rows = outputs.chunks_exact(card.plan.outputs());
        Self::from_words(rows.flat_map(|row| [1, 0].iter().chain(row)).copied().collect())
    }

    /// Makes room at once, since growing would leave copies of answers behind.
    pub(super) fn with_room(card: &Card, rows: usize) -> Self {
        Self::from_words(Vec::with_capacity(rows * Self::stride(card)))
    }

    /// Restores what [`Self::words`] gave.
    pub fn from_words(words: Vec<u32>) -> Self {
        Self { words: words.into(), proofs: Vec::new() }
    }

    /// For keeping them somewhere until later.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// Restores receipts' proofs too, from what [`Self::proofs`] gave.
    pub fn with_proofs(self, proofs: Zeroizing<Vec<u8>>) -> Self {
        Self { proofs: vec![proofs], ..self }
    }

    /// Empty unless [`Options::receipts`](super::Options::receipts) is set.
    pub fn proofs(&self) -> Zeroizing<Vec<u8>> {
        self.proofs.iter().map(|it| &it[..]).collect::<Vec<_>>().concat().into()
    }

    /// What a receipt says, which is only true if it [holds](Receipt::verify).
    pub fn of_receipt(receipt: &Receipt) -> Self {
        Self::from_words([&[1, receipt.rams], &receipt.outputs[..]].concat())
    }

    /// One for each row, if they were asked for. Keep only those that [hold](Receipt::verify), and
    /// none of a row that travelled as a dummy. A server can time this as it can [`Self::read`].
    pub fn receipts(&self, card: &Card) -> impl Iterator<Item = Receipt> {
        let length = Receipt::proof_bytes(&card.plan);
        let proofs = self.proofs.iter().flat_map(move |it| it.chunks_exact(length));
        self.words.chunks_exact(Self::stride(card)).zip(proofs).map(|(row, proof)| Receipt {
            outputs: row[MARKS..].into(),
            rams: row[1],
            proof: proof.into(),
        })
    }

    /// How many there are, without looking at any.
    pub fn rows(&self, card: &Card) -> usize {
        self.words.len() / Self::stride(card)
    }

    pub(super) fn push(&mut self, outputs: Outputs, partial_rams: Option<u32>) {
        let Outputs { numbers, opened, proofs } = outputs;
        self.proofs.push(proofs);
        for (row, opened) in numbers.chunks_exact(numbers.len() / opened.len()).zip(opened) {
            self.words.extend([opened.unwrap_u8().into(), partial_rams.unwrap_or(0)]);
            self.words.extend(row);
        }
    }

    pub(super) fn append(&mut self, more: &Self) {
        self.words.extend(more.words());
    }

    /// Each row's reply.
    ///
    /// A cheating server can make it depend on the row whether an output opens. So never ask for
    /// such a row again, and report [`Error::Unopened`](super::Error::Unopened) at the end.
    pub fn read(&self, card: &Card) -> impl Iterator<Item = Reply> {
        self.words.chunks_exact(Self::stride(card)).map(|row| {
            let (opened, rams, outputs) = (row[0], row[1], &row[MARKS..]);
            let (answers, share) = match card.plan.lone_wisard().filter(|_| rams > 0) {
                Some(whole) => {
                    (card.decode_partial(outputs, rams), f64::from(rams) / whole.rams() as f64)
                }
                None => (card.decode(outputs), 1.0),
            };
            match (opened, answers) {
                (1, Ok(Some(answers))) => Reply::Answered(Prediction { answers, share }),
                (1, Ok(None)) => Reply::OutOfRange,
                _ => Reply::Unopened,
            }
        })
    }

    fn stride(card: &Card) -> usize {
        MARKS + card.plan.outputs()
    }
}
