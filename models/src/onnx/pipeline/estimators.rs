//! The operators of `ai.onnx.ml` that are models.

use super::{Reader, live};
use crate::onnx::call::Call;
use crate::onnx::operators::{class_names, coefficients};
use crate::onnx::tensor::{Kind, Tensor, size};
use crate::onnx::{Outcome, trees};
use crate::pipeline::{Id, Table};
use crate::trees::Link;

impl Reader {
    fn features(&mut self, call: &Call) -> Outcome<Vec<Id>> {
        let x = call.input(0)?;
        ensure!(
            x.kind != Kind::Text && x.shape.last() == Some(&x.cells.len()),
            "its input is not one row of numbers"
        );
        self.ids(x)
    }

    /// A classifier's label and scores, or a regressor's values.
    fn answer(&mut self, scores: Vec<Id>, classes: Option<Tensor>) -> Outcome<Vec<Tensor>> {
        let all = self.tensor(Kind::Float, vec![1, scores.len()], scores.clone())?;
        let Some(classes) = classes else { return Ok(vec![all]) };
        let names = self.ids(&classes)?.into_iter().filter_map(|id| self.graph.known(id));
        let table = Table {
            entries: (0..).map(f64::from).zip(names).collect(),
            other: f64::NAN,
            gap: f64::NAN,
        };
        let place = self.graph.largest(&scores)?;
        let label = self.graph.table(place, table)?;
        let labels = Tensor::new(classes.kind, vec![1], vec![live(label)])?;
        self.picks.insert(label, (scores, Some(classes)));
        Ok(vec![labels, all])
    }

    pub(super) fn linear(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let is_classifier = call.node.operator == "LinearClassifier";
        let classes = is_classifier
            .then(|| class_names(&mut self.builder, call, "classlabels_ints"))
            .transpose()?;
        let count =
            classes.as_ref().map_or(size(call.int("targets")?.unwrap_or(1))?, |it| it.cells.len());
        let (features, (weights, biases)) = (self.features(call)?, coefficients(call, count)?);
        ensure!(
            !weights.is_empty() && weights.len() == count * features.len(),
            "it has {} coefficients for {count} scores of {} features",
            weights.len(),
            features.len()
        );
        let rows: Vec<_> = weights.chunks(features.len()).zip(biases).collect();
        // Two classes are written as the scores -z and z.
        let is_mirrored = matches!(&rows[..], [(a, x), (b, y)] if is_classifier && *x == -y && a.iter().zip(*b).all(|(a, b)| *a == -b));
        let mut scores = Vec::new();
        for (weights, bias) in &rows[usize::from(is_mirrored)..] {
            let terms = features.iter().copied().zip(weights.iter().copied().map(f64::from));
            scores.push(self.graph.sum((*bias).into(), terms.collect())?);
        }
        let transform = call.choice("post_transform", &["NONE", "SOFTMAX", "LOGISTIC"])?;
        if is_mirrored && transform != "LOGISTIC" {
            scores.insert(0, self.graph.sum(0.0, vec![(scores[0], -1.0)])?);
        }
        match transform {
            "SOFTMAX" => scores = self.graph.softmax(&scores)?,
            "LOGISTIC" => {
                scores = scores
                    .iter()
                    .map(|&it| self.graph.apply("Sigmoid", &[it]))
                    .collect::<Outcome<_>>()?;
                if is_mirrored {
                    scores = self.graph.both(scores[0])?;
                }
            }
            _ => self.margins.extend(&scores),
        }
        self.answer(scores, classes)
    }

    pub(super) fn trees(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let (forest, link, classes) = trees::read(&mut self.builder, call)?;
        let (features, is_lone) = (self.features(call)?, forest.base.len() == 1);
        let [scores, mut results] = self.graph.trees(forest, link, features)?;
        if classes.is_none() && is_lone {
            results.drain(..results.len() - 1);
        } else if link == Link::Margins {
            // The operator gives the scores -z and z.
            if is_lone {
                results[0] = self.graph.sum(0.0, vec![(scores[0], -1.0)])?;
            }
            self.margins.extend(&results);
        }
        self.answer(results, classes)
    }

    pub(super) fn normalizer(&mut self, call: &Call) -> Outcome<Vec<Tensor>> {
        let shares = self.features(call)?;
        ensure!(
            call.choice("norm", &["MAX", "L1", "L2"])? == "L1"
                && shares.iter().all(|&id| self.graph.column_of(id).is_none()),
            "only L1 on probabilities is supported"
        );
        let chances = self.graph.normalise(&shares)?;
        Ok(vec![self.tensor(Kind::Float, call.input(0)?.shape.clone(), chances)?])
    }
}
