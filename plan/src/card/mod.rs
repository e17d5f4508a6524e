//! The public half of a model: all that a client gets to see.

mod encoding;
mod fields;
mod hash;
mod head;
mod levels;
mod names;
mod range;
mod run;
mod transform;

use std::{fmt, ops::Deref};

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use tacita_data::Schema;

pub use encoding::{EncodeError, Encoded, Encoding};
pub use fields::{EVEN_BITS, Field, MAX_LISTED, Placed, Spacing, even_step, key, keyed};
pub use hash::CardHash;
pub use head::{Answer, Evidence, Head, Map, Readout, Scale, Shown, first_largest};
pub use levels::{Encoder, Levels, category, spans};
pub use names::check_names;
pub use range::Range;
pub use run::{Run, is_code};
pub use transform::Transform;

use crate::integer::{Invalid, Plan, Shape};

/// No card is longer than this when serialised.
pub const MAX_CARD_BYTES: usize = 64 << 20;

/// The public half of a model, known to be valid: none of its methods, nor of its plan's, panics.
/// It dereferences to its [`CardFields`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "CardFields")]
pub struct Card(CardFields);

/// What a card says. Only a [`Card`] vouches for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CardFields {
    /// New with each compilation.
    pub version: Version,
    /// What a row holds.
    pub schema: Schema,
    /// The column that held the labels of the rows that the model was made from.
    pub label: Option<String>,
    /// What stands in for each value of a row when it is missing. Empty if nothing does.
    pub fill_ins: Vec<Option<f32>>,
    /// From a row to the plan's input.
    pub encoding: Encoding,
    /// What is computed from that.
    pub plan: Plan,
    /// One for each tensor that the plan reveals.
    pub heads: Vec<Head>,
}

/// Tells one compiled model from another. It is random, since a hash of the weights would let a
/// client test guesses about them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version(pub [u8; 16]);

impl Version {
    /// Drawn at random.
    pub fn fresh() -> Self {
        Self(rand::random())
    }

    /// The version of this model when it is split into `parts` shards.
    pub fn in_parts(self, parts: usize) -> Self {
        let hash = digest(&SHA256, &[&self.0[..], &(parts as u64).to_le_bytes()].concat());
        Self(*hash.as_ref().first_chunk().expect("a hash is longer than a version"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl TryFrom<CardFields> for Card {
    type Error = Invalid;

    fn try_from(fields: CardFields) -> Result<Self, Invalid> {
        fields.validate().map(|()| Self(fields))
    }
}

impl Deref for Card {
    type Target = CardFields;

    fn deref(&self) -> &CardFields {
        &self.0
    }
}

impl CardFields {
    fn validate(&self) -> Result<(), Invalid> {
        self.plan.validate()?;
        self.schema.validate().map_err(Invalid)?;
        let width = self.schema.width();
        self.validate_encoding()?;
        Invalid::unless(
            [0, width].contains(&self.fill_ins.len())
                && self.fill_ins.iter().flatten().all(|fill_in| fill_in.is_finite()),
            "the fill-ins do not match the row",
        )?;
        Invalid::unless(self.heads.len() == self.plan.revealed.len(), "a wrong number of heads")?;
        let shapes = self.plan.shapes();
        for (head, &tensor) in self.heads.iter().zip(&self.plan.revealed) {
            head.validate(shapes[tensor])?;
        }
        let bytes = postcard::serialize_with_flavor(self, postcard::ser_flavors::Size::default());
        Invalid::unless(
            bytes.is_ok_and(|bytes: usize| bytes <= MAX_CARD_BYTES),
            "the card is larger than 64 MiB",
        )
    }
}

impl Card {
    pub(crate) fn with_version(self, version: Version) -> Self {
        Self(CardFields { version, ..self.0 })
    }

    /// A copy to make another card from.
    pub fn to_fields(&self) -> CardFields {
        self.0.clone()
    }

    /// The answer of each head, from the outputs of one row; `None` if the row is out of range.
    pub fn decode(&self, outputs: &[u32]) -> Result<Option<Vec<Answer>>, Invalid> {
        let expected: usize = self.heads.iter().map(Head::outputs).sum();
        let alarms = usize::from(self.plan.is_guarded());
        Invalid::unless(outputs.len() == expected + alarms, "a wrong number of outputs")?;
        let (mut outputs, alarm) = outputs.split_at(expected);
        let answer = |head: &Head| {
            let own;
            (own, outputs) = outputs.split_at(head.outputs());
            head.decode(own)
        };
        // Decoding either way takes the same time.
        let answers: Result<_, _> = self.heads.iter().map(answer).collect();
        if alarm == [1] { Ok(None) } else { answers.map(Some) }
    }

    /// The same for a lone WiSARD of which only `rams` RAMs have voted.
    pub fn decode_partial(
        &self,
        outputs: &[u32],
        rams: u32,
    ) -> Result<Option<Vec<Answer>>, Invalid> {
        match &self.heads[..] {
            [head @ Head { readout: Readout::Votes { .. }, .. }] => {
                Invalid::unless(outputs.len() == head.outputs(), "a wrong number of outputs")?;
                let head = Head { readout: Readout::Votes { rams }, ..head.clone() };
                Ok(Some(vec![head.decode(outputs)?]))
            }
            _ => self.decode(outputs),
        }
    }

    /// The names of the columns that `predict` prints after `row`.
    pub fn columns(&self) -> Vec<String> {
        let several = self.heads.len() > 1;
        let of_head = |head: &Head| {
            let prefix = if several { format!("{}_", head.name) } else { String::new() };
            head.columns().into_iter().map(move |column| format!("{prefix}{column}"))
        };
        self.heads.iter().flat_map(of_head).collect()
    }

    /// The text under each of [`Self::columns`], for what [`Self::decode`] gave.
    pub fn cells(&self, answers: &[Answer]) -> Vec<String> {
        self.heads.iter().zip(answers).flat_map(|(head, answer)| head.cells(answer)).collect()
    }

    /// Holds for at most one of all the outputs that give the same [`Self::cells`]. A hostile card
    /// could print many alike, and so carry bits that nobody sees.
    pub fn is_told_by_cells(&self, outputs: &[u32]) -> bool {
        let mut rest = outputs;
        let is_told = |(head, shape): (&Head, Shape)| {
            let own;
            (own, rest) = rest.split_at(head.outputs());
            head.is_told_by_cells(own, shape.bits)
        };
        matches!(self.decode(outputs), Ok(Some(_)))
            && self.heads.iter().zip(self.plan.output_shapes()).all(is_told)
    }

    /// How many bytes the headings of a row's answers repeat for places that have no name.
    pub fn heading_bytes(&self) -> usize {
        let unnamed = self.heads.iter().filter(|it| it.classes.is_empty() || it.map().is_some());
        // A map's cells repeat its classes too.
        let longest = |head: &Head| head.classes.iter().map(String::len).max().unwrap_or(0);
        unnamed.map(|head| 2 * head.outputs() * (head.name.len() + longest(head) + 32)).sum()
    }

    /// The shape of one row's [`Answer::numbers`]. Those of several heads form one list.
    pub fn answer_shape(&self) -> Vec<usize> {
        match &self.heads[..] {
            [head] => head.answer_shape(),
            heads => vec![heads.iter().map(|it| it.answer_shape().iter().product::<usize>()).sum()],
        }
    }
}
