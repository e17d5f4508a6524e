//! What a plan may ask of whoever runs it. It may come from a hostile server.

use serde::de::{Deserialize, Deserializer, SeqAccess, Visitor};

/// No accumulator or tensor is wider than this.
pub const MAX_BITS: u32 = 32;
/// The most values in one tensor.
pub const MAX_VALUES: usize = 1 << 22;
/// Each wire costs a client a 16-byte label for as long as it is alive.
pub const MAX_LIVE_WIRES: u128 = 1 << 27;
/// These three bound the time that a row takes. ResNet-50 has under 2²⁹ wires and 2³² steps, and
/// EfficientNet-B0 under 2³⁵ entries.
const MAX_WIRES: u128 = 1 << 30;
const MAX_STEPS: u128 = 1 << 34;
const MAX_ENTRIES: u128 = 1 << 36;
/// Counting a pool's gates walks its members, which a few strides can make many. ResNet-50 has 2²¹.
const MAX_POOLED: u128 = 1 << 26;
/// A server holds them all. ResNet-50 has under 2²⁵.
const MAX_PARAMETERS: u128 = 1 << 27;

/// Why a plan, a card or a model is unusable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    pub(crate) fn unless(holds: bool, otherwise: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self(otherwise.into())) }
    }

    pub(crate) fn in_stage(self, stage: usize) -> Self {
        Self(format!("stage {}: {self}", stage + 1))
    }
}

/// What one row asks of the two parties.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    /// For a stage, those that it works with, beyond its sources and its result.
    pub wires: u128,
    /// Products.
    pub steps: u128,
    /// The entries of the table of each value that is looked up.
    pub entries: u128,
    /// Members of windows.
    pub pooled: u128,
    /// Weights and table entries.
    pub parameters: u128,
}

impl Demand {
    /// Refuses a total that is too much.
    pub fn add(&mut self, more: Self) -> Result<(), Invalid> {
        self.wires += more.wires;
        self.steps += more.steps;
        self.entries += more.entries;
        self.pooled += more.pooled;
        self.parameters += more.parameters;
        at_most(self.wires, MAX_WIRES, "wires for one row")?;
        at_most(self.steps, MAX_STEPS, "operations for one row")?;
        at_most(self.entries, MAX_ENTRIES, "table entries for one row")?;
        at_most(self.pooled, MAX_POOLED, "pooled values for one row")?;
        at_most(self.parameters, MAX_PARAMETERS, "parameters")
    }
}

pub fn at_most(count: u128, limit: u128, what: &str) -> Result<(), Invalid> {
    if count <= limit { Ok(()) } else { Err(Invalid(format!("more than {limit} {what}"))) }
}

pub fn product(factors: &[usize]) -> u128 {
    factors.iter().fold(1, |all, &factor| all.saturating_mul(factor as u128))
}

pub(crate) const MAX_STAGES: usize = 4096;

/// Reads a list of stages, and keeps only enough of a longer one for validation to refuse it. A
/// stage takes many times more room in memory than in a card.
pub(crate) fn stages<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    source: D,
) -> Result<Vec<T>, D::Error> {
    struct Kept<T>(Vec<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Kept<T> {
        type Value = Vec<T>;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("a list of stages")
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Vec<T>, A::Error> {
            while let Some(stage) = list.next_element()? {
                self.0.truncate(MAX_STAGES);
                self.0.push(stage);
            }
            Ok(self.0)
        }
    }

    source.deserialize_seq(Kept(Vec::new()))
}
