//! Why there are no predictions.

use tacita_data::escape::{listed, quoted, terminal};
use tacita_plan::card::{CardHash, EncodeError, Version};
use tacita_plan::integer::Invalid;
use tacita_protocol::prediction::MAX_RECEIPT_BITS;
use tacita_protocol::requests::MAX_NAME_BYTES;

use super::Prediction;

/// Why a call gave no predictions, or not all. See [`Self::is_bad_input`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message shows what its fields are")]
pub enum Error {
    /// No connection was made, or it ended.
    #[error(transparent)]
    Connect(#[from] tacita_transport::Error),
    /// This includes a request that the server refused, with its reason.
    #[error(transparent)]
    Protocol(#[from] tacita_crypto::Error),
    /// Nothing was asked for.
    #[error(transparent)]
    Unfit(#[from] tacita_protocol::prediction::Unfit),
    /// Every replica has been given up, each for the reason on its line.
    #[error("no server could answer:\n  {}", .0.join("\n  "))]
    NoReplica(Vec<String>),
    /// The list of servers is empty.
    #[error("no server's address was given")]
    NoAddress,
    /// Each replica needs one.
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    /// A replica has another version than the one that answered first.
    #[error("the server does not have version {0} of the model, with which these rows began")]
    NoSuchVersion(Version),
    #[error(
        "this key's budget has {left} rows left today, too few for {rows}; \
         it starts afresh at midnight UTC"
    )]
    /// Found before any row was asked for.
    OverBudget { left: u64, rows: usize },
    /// No server could have a model of that name.
    #[error("a model's name has at most {MAX_NAME_BYTES} bytes")]
    LongName,
    /// The model that was named is not served there.
    #[error("the server has no model {}; it serves {}", quoted(name), listed(served))]
    UnknownModel { name: String, served: Vec<String> },
    /// No model was named, and there is a choice.
    #[error("name one of the server's models: {}", listed(served))]
    SeveralModels { served: Vec<String> },
    /// It is not the one in [`Options::card`](super::Options::card). Nothing was asked for.
    #[error(
        "the card is not the pinned one: its hash is {0}. Either the model has a new version, or \
         this client was given a card of its own; ask the owner for the published hash"
    )]
    OtherCard(CardHash),
    /// Nothing was asked for.
    #[error(
        "an answer of this model has {0} bits, and a receipt covers at most {MAX_RECEIPT_BITS}"
    )]
    TooLargeForReceipts(usize),
    /// Nothing was asked for.
    #[error(
        "the server gives no receipts: it trusts its clients, so it cannot vouch for what they compute"
    )]
    NoReceipts,
    /// The server is faulty or cheating.
    #[error("the server sent an invalid card: {}", terminal(&.0.to_string()))]
    InvalidCard(Invalid),
    #[error(
        "the server's model would take about {} MiB of memory, and the limit is {}",
        needed.div_ceil(1 << 20),
        limit >> 20
    )]
    /// The card needs more bytes than [`Options::memory`](super::Options::memory).
    TooLarge { needed: u64, limit: u64 },
    /// Nothing was asked for.
    #[error("the answers would take too much memory: ask for at most {most} rows in one call")]
    TooManyRows { most: usize },
    /// The rows as a whole do not fit the card, as when their width differs.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// Every row was asked for, and has its prediction here or the reason why it has none.
    #[error("{}", describe_refusals(.0))]
    Refused(Vec<Result<Prediction, EncodeError>>),
    /// Nothing more was prepared.
    #[error("cannot prepare {batches} more batches: there is room for {room}")]
    TooMuchPrepared { batches: usize, room: usize },
    #[error(
        "the outputs of {failed} of {rows} rows did not open: the server is faulty or cheating. \
         Trust none of its answers. Asking again, or telling its owner which rows failed, can \
         reveal something about them"
    )]
    /// Every row was asked for, but some outputs failed their check.
    Unopened { failed: usize, rows: usize },
}

/// The first reason in `rows`, and how many there are.
fn describe_refusals(rows: &[Result<Prediction, EncodeError>]) -> String {
    let mut reasons = rows.iter().filter_map(|row| row.as_ref().err());
    let first = reasons.next().map(ToString::to_string).unwrap_or_default();
    format!("{first} ({} of {} rows got no answer)", reasons.count() + 1, rows.len())
}

impl Error {
    /// Whether the caller must change something. The connection, if any, is still good.
    pub fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::LongName
                | Self::NoAddress
                | Self::Connect(tacita_transport::Error::Resolve { .. })
                | Self::UnknownModel { .. }
                | Self::SeveralModels { .. }
                | Self::Encode(_)
                | Self::Refused(_)
                | Self::TooManyRows { .. }
                | Self::TooLargeForReceipts(_)
                | Self::NoReceipts
                | Self::TooMuchPrepared { .. }
                | Self::Unfit(_)
                | Self::Protocol(tacita_crypto::Error::WrongInput)
        )
    }

    /// Whether the same server may do better if we connect again.
    pub(super) fn is_passing(&self) -> bool {
        match self {
            Self::Connect(cause) => cause.is_passing(),
            Self::Protocol(cause) => tacita_transport::Error::behind(cause)
                .is_some_and(tacita_transport::Error::is_passing),
            _ => matches!(self, Self::NoSuchVersion(_)),
        }
    }
}
