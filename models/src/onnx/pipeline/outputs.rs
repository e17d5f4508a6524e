//! What a pipeline's outputs answer.

use super::Reader;
use crate::onnx::Outcome;
use crate::onnx::tensor::{Cell, Kind, Tensor};
use crate::pipeline::{Ending, Pipeline};

impl Reader {
    /// The outputs are a label with or without its scores, or else values.
    pub(super) fn finish(mut self, outputs: &[Tensor]) -> Outcome<Pipeline> {
        ensure!(
            outputs.len() <= 2,
            "a pipeline gives one answer, but there are {} outputs",
            outputs.len()
        );
        let (mut pick, mut numbers) = (None, Vec::new());
        for output in outputs {
            match &self.ids(output)?[..] {
                [only] if pick.is_none() && self.picks.contains_key(only) => {
                    pick = self.picks.remove(only)
                }
                ids => {
                    let are_numbers = output.kind == Kind::Float
                        && ids.iter().all(|id| !self.picks.contains_key(id));
                    ensure!(
                        are_numbers && numbers.is_empty(),
                        "a pipeline gives one label, or else values"
                    );
                    numbers = ids.to_vec();
                }
            }
        }
        let Some((rivals, classes)) = pick else {
            return Pipeline::new(self.graph, Ending::Values(numbers));
        };
        let name = |cell: &Cell| match *cell {
            Cell::Text(text) => self.builder.texts[text].clone(),
            _ => cell.number().unwrap_or(f64::NAN).to_string(),
        };
        let names =
            classes.map_or_else(Vec::new, |classes| classes.cells.iter().map(name).collect());
        let scores = if numbers.is_empty() { rivals.clone() } else { numbers };
        let chances = (!scores.iter().any(|id| self.margins.contains(id))).then_some(scores);
        Pipeline::new(self.graph, Ending::Classes { names, rivals, chances })
    }
}
