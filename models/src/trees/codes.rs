//! From tests on a row's values to tests on their codes.

use tacita_data::Schema;
use tacita_plan::card::{Field, Range, Spacing, key, spans};
use tacita_plan::integer::Invalid;

use super::draft::validate;
use crate::float::forest::{Forest, Node, Test};

/// Fields that take every row of `schema`, and the same forest on their codes.
pub fn on_codes(forest: &Forest, schema: &Schema) -> Result<(Vec<Field>, Forest), Invalid> {
    let field = |column: usize| {
        let is_text = schema.columns().get(column).is_some_and(|it| !it.categories.is_empty());
        let spacing = if is_text { Spacing::Categories } else { Spacing::Exact(Range::FINITE) };
        Field { spacing, takes_gaps: true, gap_mark: None }
    };
    let fields: Vec<_> = (0..spans(schema).count()).map(field).collect();
    validate(forest, fields.len())?;
    let (placed, mut forest) = (Field::place(&fields, schema), forest.clone());
    for node in forest.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
        let Node::Split { test, .. } = node else { continue };
        let own = &placed[test.column];
        let codes = 1..=(own.places.len() + usize::from(own.takes_others)) as u32;
        *test = match (&own.field.spacing, own.places.len()) {
            // A lone category is a value of 1.
            (Spacing::Categories, 1) => recoded(test, codes.map(|it| (it, 2.0 - it as f32))),
            (Spacing::Categories, _) => recoded(test, codes.map(|it| (it, it as f32 - 1.0))),
            _ => {
                let numbers = test.cuts.iter().map(|&cut| first_from(cut).max(f32::MIN));
                let numbers = [f32::MIN].into_iter().chain(numbers).filter(|it| it.is_finite());
                recoded(test, numbers.map(|number| (key(number), number)))
            }
        };
    }
    Ok((fields, forest))
}

/// The least number in single precision that reaches `cut`.
fn first_from(cut: f64) -> f32 {
    let nearest = cut as f32;
    if f64::from(nearest) < cut { nearest.next_up() } else { nearest }
}

/// `test` on codes, given the ascending ones at which its verdict may change, with their values.
/// Whatever lies between a gap and the first acts as that, so a cheating client gains nothing by it.
fn recoded(test: &Test, changes: impl Iterator<Item = (u32, f32)>) -> Test {
    let (mut cuts, mut verdict) = (Vec::new(), test.holds_for_gap);
    for (number, (code, value)) in changes.enumerate() {
        if test.holds(value.into()) != verdict {
            cuts.push(if number == 0 { 1.0 } else { code.into() });
            verdict = !verdict;
        }
    }
    Test { holds_at_first: test.holds_for_gap, cuts, ..*test }
}
