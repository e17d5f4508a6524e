//! From decision trees to an integer model in which every row reaches the same leaves.
//!
//! `codes` turns tests on values into tests on codes, and `cuts` those into tests on ranks, which
//! `order` may rearrange. `levels` lays each tree out as tables, `draft` puts ranks and trees in a
//! plan, and `readout` makes an answer of the leaves' sums.

mod codes;
mod cuts;
mod draft;
mod levels;
mod order;
mod readout;
#[cfg(test)]
mod tests;

use tacita_plan::Model;
use tacita_plan::card::{CardFields, Encoding, Head, Scale, Version};
use tacita_plan::integer::{Invalid, MAX_BITS, Parameters, Plan, Shape, Stage, TensorId};

use draft::{Draft, SUM_BITS, Sums};
pub use {draft::Features, readout::Link};
pub(crate) use {draft::validate, readout::class_names};

pub use crate::float::forest::{Forest, Node, Test, Tree};
use crate::quantise::{Error, Settings};

/// The model of `forest`, which takes a gap in any column. Of `settings` it reads the schema, the
/// label, the classes, what to reveal and the threshold. It is the same to the byte on every machine.
pub fn model(
    forest: &Forest,
    link: Link,
    settings: &Settings,
    version: Version,
) -> Result<Model, Error> {
    let (fields, forest) = codes::on_codes(forest, &settings.schema)?;
    let (plan, parameters, head) =
        answer(&forest, Features::Plain, link, settings, Shape::flat(fields.len(), MAX_BITS))?;
    let card = CardFields {
        version,
        schema: settings.schema.clone(),
        label: settings.label.clone(),
        fill_ins: Vec::new(),
        encoding: Encoding::Fields(fields),
        plan,
        heads: vec![head],
    };
    Ok(Model::new(card, parameters)?)
}

/// All of a model but its encoding, for a forest whose tests are on the codes of `input`.
pub fn answer(
    forest: &Forest,
    features: Features,
    link: Link,
    settings: &Settings,
    input: Shape,
) -> Result<(Plan, Vec<Parameters>, Head), Error> {
    let mut draft = Draft::new(input, &[forest], features)?;
    let (tensor, head) = readout::head(&mut draft, forest, link, settings)?;
    Ok((Plan { revealed: vec![tensor], ..draft.plan }, draft.parameters, head))
}

/// Forests as a part of a larger plan.
pub struct Lowered {
    /// The ranks, and then each forest after its order of them.
    pub stages: Vec<(Stage, Parameters)>,
    /// For each forest, the tensor of its sums, and the secret scale of each.
    pub scores: Vec<(TensorId, Vec<Scale>)>,
}

/// The stages of `forests`, whose tests are on the codes of `source`. The first makes tensor `next`.
pub fn lower(
    forests: &[&Forest],
    (source, shape): (TensorId, Shape),
    next: TensorId,
) -> Result<Lowered, Invalid> {
    let (mut draft, mut scores) = (Draft::new(shape, forests, Features::Folded)?, Vec::new());
    for forest in forests {
        let widest = forest.ranges().iter().map(|[low, high]| high - low).fold(1e-9, f64::max);
        let step = widest / draft::ROOM;
        let Sums { tensor, offsets } = draft.sums(forest, 1.0 / step)?;
        let scale = |offset| Scale { low: offset * step, step, bits: SUM_BITS };
        scores.push((next + tensor - 1, offsets.into_iter().map(scale).collect()));
    }
    for stage in &mut draft.plan.stages {
        match stage {
            Stage::Ranks(ranks) => ranks.source = source,
            Stage::Lookup(order) => order.source = next,
            Stage::Forest(forest) => forest.source += next - 1,
            _ => unreachable!("the draft has no readout"),
        }
    }
    Ok(Lowered { stages: draft.plan.stages.into_iter().zip(draft.parameters).collect(), scores })
}
