//! An answer as the cells of a table.

use tacita_client::prediction::Prediction;
use tacita_plan::Card;

/// The headings of [`cells`].
pub fn columns(card: &Card, with_share: bool) -> Vec<String> {
    let mut columns = card.columns();
    columns.extend(with_share.then(|| "share".into()));
    columns
}

pub fn cells(
    card: &Card,
    Prediction { answers, share }: &Prediction,
    with_share: bool,
) -> Vec<String> {
    let mut cells = card.cells(answers);
    // Four places keep any partial vote below 1.
    cells.extend(with_share.then(|| ((share * 1e4).round() / 1e4).to_string()));
    cells
}
