//! From decision trees to an integer model in which every row reaches the same leaves.
//!
//! `cuts` ranks each column among all the cuts that any tree makes in it, `levels` lays each tree
//! out as tables, `draft` puts both in a plan, and `readout` makes an answer of the leaves' sums.

mod cuts;
mod draft;
mod levels;
mod readout;
#[cfg(test)]
mod tests;

use tacita_plan::Model;
use tacita_plan::card::{Version, spans};

use draft::Draft;
pub use readout::Link;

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
    model_taking(forest, link, settings, vec![true; spans(&settings.schema).count()], version)
}

/// The same with, for each column, whether it `takes_gaps`. A row with any other gap is refused.
pub fn model_taking(
    forest: &Forest,
    link: Link,
    settings: &Settings,
    takes_gaps: Vec<bool>,
    version: Version,
) -> Result<Model, Error> {
    let columns = spans(&settings.schema).count();
    ensure!(takes_gaps.len() == columns, Error::Width { network: takes_gaps.len(), data: columns });
    let mut draft = Draft::new(&settings.schema, &[forest], takes_gaps)?;
    let head = readout::head(&mut draft, forest, link, settings)?;
    draft.model(vec![head], settings, version)
}
