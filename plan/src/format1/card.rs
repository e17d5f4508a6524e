//! A card in format 1.

use serde::Deserialize;

use super::{each, plan::Plan};
use crate::card as today;

#[derive(Deserialize)]
pub struct Card {
    version: [u8; 16],
    schema: Schema,
    label: Option<String>,
    fill_ins: Vec<Option<f32>>,
    encoding: Encoding,
    plan: Plan,
    heads: Vec<Head>,
}

#[derive(Deserialize)]
enum Schema {
    Table(Vec<Column>),
    Array(Vec<usize>),
}

#[derive(Deserialize)]
struct Column(String, Vec<String>, Vec<f32>);

#[derive(Deserialize)]
enum Encoding {
    Uniform(Vec<Range>),
    Levels(Vec<Levels>),
}

/// One value's range and thresholds.
#[derive(Deserialize)]
pub struct Levels(Range, Vec<f32>);

#[derive(Deserialize)]
struct Range(f32, f32);

#[derive(Deserialize)]
struct Head(String, Vec<String>, Readout, Option<f64>);

#[derive(Deserialize)]
enum Readout {
    Label,
    Value(Scale),
    Scores(Scale),
    Margin(Scale),
    Softmax(Scale),
    Sigmoid(Scale),
    Logit(Scale),
    Votes(u32),
}

#[derive(Deserialize)]
struct Scale(f64, f64, u32);

impl From<Card> for today::CardFields {
    fn from(card: Card) -> Self {
        Self {
            version: today::Version(card.version),
            schema: card.schema.into(),
            label: card.label,
            fill_ins: card.fill_ins,
            encoding: card.encoding.into(),
            plan: card.plan.into(),
            heads: each(card.heads),
        }
    }
}

impl From<Schema> for tacita_data::Schema {
    fn from(schema: Schema) -> Self {
        match schema {
            Schema::Table(columns) => Self::Table(each(columns)),
            Schema::Array(shape) => Self::Array(shape),
        }
    }
}

impl From<Column> for tacita_data::Column {
    fn from(Column(name, categories, missing_codes): Column) -> Self {
        Self { categories, missing_codes, ..Self::number(name) }
    }
}

impl From<Encoding> for today::Encoding {
    fn from(encoding: Encoding) -> Self {
        match encoding {
            Encoding::Uniform(ranges) => Self::Uniform(each(ranges)),
            Encoding::Levels(levels) => Self::Levels(each(levels)),
        }
    }
}

impl From<Levels> for today::Levels {
    fn from(Levels(range, thresholds): Levels) -> Self {
        Self { range: range.into(), thresholds }
    }
}

impl From<Range> for today::Range {
    fn from(Range(low, high): Range) -> Self {
        Self { low, high }
    }
}

impl From<Head> for today::Head {
    fn from(Head(name, classes, readout, threshold): Head) -> Self {
        Self { name, classes, readout: readout.into(), threshold }
    }
}

impl From<Readout> for today::Readout {
    fn from(readout: Readout) -> Self {
        match readout {
            Readout::Label => Self::Label,
            Readout::Value(scale) => Self::Value(scale.into()),
            Readout::Scores(scale) => Self::Scores(scale.into()),
            Readout::Margin(scale) => Self::Margin(scale.into()),
            Readout::Softmax(scale) => Self::Softmax(scale.into()),
            Readout::Sigmoid(scale) => Self::Sigmoid(scale.into()),
            Readout::Logit(scale) => Self::Logit(scale.into()),
            Readout::Votes(rams) => Self::Votes { rams },
        }
    }
}

impl From<Scale> for today::Scale {
    fn from(Scale(low, step, bits): Scale) -> Self {
        Self { low, step, bits }
    }
}
