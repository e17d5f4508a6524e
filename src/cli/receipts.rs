//! The file of receipts, which `predict` writes and `verify` reads: a heading, and a line of JSON for
//! each row. `docs/receipts.md` describes it.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tacita_client::prediction::{Prediction, Receipt, Replies, Reply, Subject};
use tacita_plan::Card;

use super::cells::cells;
use crate::keys::PublicKey;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heading {
    receipts: u32,
    version: String,
    client: PublicKey,
    /// Whether the answers end in the column `share`.
    share: bool,
    card: String,
}

/// A row with no answer has only its name.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    pub row: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answer: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub time: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    proof: String,
}

/// What each receipt of a file is checked against.
pub struct Terms {
    pub card: Card,
    pub subject: Subject,
    pub has_share: bool,
    servers: Vec<PublicKey>,
}

impl Terms {
    pub fn new(card: Card, client: PublicKey, servers: Vec<PublicKey>, has_share: bool) -> Self {
        Self { subject: Subject { card: card.hash(), client }, card, has_share, servers }
    }

    pub fn from_heading(heading: Heading, servers: Vec<PublicKey>) -> Result<Self, String> {
        if heading.receipts != FORMAT {
            return Err(format!("format {} is of a later release", heading.receipts));
        }
        let card: Card = decode(&heading.card).ok_or("the card is damaged")?;
        card.check_names().map_err(|cause| format!("the card is invalid: {cause}"))?;
        if heading.version != card.version.to_string() {
            return Err("the version is not that of the card".into());
        }
        Ok(Self::new(card, heading.client, servers, heading.share))
    }

    pub fn heading(&self) -> Heading {
        Heading {
            receipts: FORMAT,
            version: self.card.version.to_string(),
            client: self.subject.client,
            share: self.has_share,
            card: encode(&self.card),
        }
    }

    /// The line of a receipt that holds, and its time.
    pub fn line(&self, row: String, receipt: &Receipt) -> Option<(Line, SystemTime)> {
        let time = receipt.verify(&self.card, &self.subject, &self.servers)?;
        let prediction = Replies::of_receipt(receipt).read(&self.card).find_map(Reply::prediction);
        let prediction =
            prediction.filter(|Prediction { share, .. }| self.has_share || *share == 1.0)?;
        let line = Line {
            row,
            answer: cells(&self.card, &prediction, self.has_share),
            time: humantime::format_rfc3339_seconds(time).to_string(),
            proof: encode(receipt),
        };
        Some((line, time))
    }
}

impl Line {
    pub fn unanswered(row: String) -> Self {
        Self { row, ..Self::default() }
    }

    pub fn receipt(&self) -> Option<Receipt> {
        decode(&self.proof)
    }
}

pub fn to_line(line: &impl Serialize) -> Vec<u8> {
    (serde_json::to_string(line).expect("it is all text") + "\n").into_bytes()
}

fn encode(value: &impl Serialize) -> String {
    BASE64.encode(postcard::to_stdvec(value).expect("it has a serial form"))
}

fn decode<T: DeserializeOwned>(text: &str) -> Option<T> {
    postcard::from_bytes(&BASE64.decode(text).ok()?).ok()
}
