//! From a graph's numbers to forms over the results of jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::arithmetic::Grain;
use super::form::{Form, Scaled, Word};
use super::function::{Domain, Function, Values};
use super::graph::{Bend, Graph, Outcome};
use super::jobs::Jobs;
use super::splits;
use super::step::{Id, Step};
use crate::float::formula::Binary;
use crate::trees;

/// A root's word, and what its codes stand for.
pub(super) type Root<'a> = (Word, Domain<'a>);

pub(super) struct Lowering<'a> {
    graph: &'a Graph,
    pub jobs: Jobs,
    pub forms: BTreeMap<Id, Form>,
    roots: BTreeMap<Id, Root<'a>>,
    /// The factors of products.
    words: BTreeMap<Id, Scaled>,
    softmaxes: BTreeMap<Arc<[Id]>, Vec<Form>>,
}

/// How a number's form comes about.
enum Way {
    /// From the forms of its operands.
    Linear(f64, Vec<(Id, f64)>),
    /// By clamping the form of this number, as a ReLU does.
    AtLeast(Id, f64),
    /// From the word of this root.
    OfRoot(Id),
    Product([Id; 2]),
    Softmax(usize, Arc<[Id]>),
}

fn even<'a>(Scaled { word, low, step }: Scaled) -> Root<'a> {
    (word, Domain::new([0, word.top()], Values::Even { low, step }))
}

impl<'a> Lowering<'a> {
    /// Finds the forms of `results`, given the root of each column.
    pub fn new(
        graph: &'a Graph,
        jobs: Jobs,
        roots: BTreeMap<Id, Root<'a>>,
        results: &[Id],
    ) -> Outcome<Self> {
        let (forms, words, softmaxes) = Default::default();
        let mut lowering = Self { graph, jobs, forms, roots, words, softmaxes };
        let [needs_form, needs_root] = lowering.needs(results);
        for id in 0..graph.numbers.len() {
            if needs_root[id] {
                match graph.step(id) {
                    Step::Trees { .. } if !lowering.roots.contains_key(&id) => {
                        lowering.trees(id, &needs_root)?
                    }
                    Step::Largest(scores) => lowering.largest(id, scores),
                    _ => {}
                }
            }
            if needs_form[id] {
                let form = lowering.form(id)?;
                lowering.forms.insert(id, form);
            }
            if needs_root[id] && !lowering.roots.contains_key(&id) {
                let word = lowering.word(id);
                lowering.roots.insert(id, even(word));
            }
        }
        Ok(lowering)
    }

    fn way(&self, id: Id) -> Way {
        let (graph, step) = (self.graph, self.graph.step(id));
        let root = graph.numbers[id].root.unwrap_or(id);
        let is_computed_line =
            |x: Id| graph.column_of(x).is_none() && graph.numbers[x].bend == Bend::Straight;
        match (graph.linear(step), step) {
            (Some((bias, terms)), _) => Way::Linear(bias, terms),
            (_, &Step::Binary(Binary::Max, x, floor)) if is_computed_line(x) => {
                graph.known(floor).map_or(Way::OfRoot(root), |floor| Way::AtLeast(x, floor))
            }
            (_, &Step::Binary(Binary::Mul, x, y)) if root == id => Way::Product([x, y]),
            (_, Step::Softmax(place, logits)) if root == id => Way::Softmax(*place, logits.clone()),
            _ => Way::OfRoot(root),
        }
    }

    /// For each number, whether its form is needed, and whether its word is as a root.
    fn needs(&self, results: &[Id]) -> [Vec<bool>; 2] {
        let [mut forms, mut roots] = [(); 2].map(|()| vec![false; self.graph.numbers.len()]);
        results.iter().for_each(|&id| forms[id] = true);
        for id in (0..forms.len()).rev() {
            let step = self.graph.step(id);
            forms[id] |= roots[id]
                && !matches!(step, Step::Column(_) | Step::Trees { .. } | Step::Largest(_));
            match forms[id].then(|| self.way(id)) {
                Some(Way::Linear(_, terms)) => terms.iter().for_each(|term| forms[term.0] = true),
                Some(Way::AtLeast(x, _)) => forms[x] = true,
                Some(Way::OfRoot(root)) => roots[root] = true,
                Some(Way::Product(_) | Way::Softmax(..)) => {
                    step.operands().iter().for_each(|&it| forms[it] = true)
                }
                None => {}
            }
            match step {
                Step::Largest(scores) if roots[id] => {
                    scores.iter().for_each(|&score| forms[score] = true)
                }
                Step::Trees { .. } if roots[id] => {
                    self.roots_read(id).for_each(|root| roots[root] = true)
                }
                _ => {}
            }
        }
        [forms, roots]
    }

    fn roots_read(&self, id: Id) -> impl Iterator<Item = Id> + use<'a> {
        let graph = self.graph;
        graph.reads(id).into_iter().filter_map(|feature| graph.numbers[feature].root)
    }

    fn forms_of(&self, ids: &[Id]) -> Vec<Form> {
        ids.iter().map(|id| self.forms[id].clone()).collect()
    }

    fn word(&mut self, id: Id) -> Scaled {
        *self.words.entry(id).or_insert_with(|| self.jobs.word(&self.forms[&id]))
    }

    fn form(&mut self, id: Id) -> Outcome<Form> {
        Ok(match self.way(id) {
            Way::Linear(bias, terms) => terms
                .iter()
                .fold(Form::constant(bias), |all, (id, weight)| all.plus(*weight, &self.forms[id])),
            Way::AtLeast(x, floor) => self.jobs.at_least(&self.forms[&x], floor).into(),
            Way::OfRoot(root) => self.function(id, root)?,
            Way::Product(factors) => {
                let words = factors.map(|factor| self.word(factor));
                self.jobs.product([0, 1].map(|side| (&self.forms[&factors[side]], words[side])))
            }
            Way::Softmax(place, logits) => {
                if !self.softmaxes.contains_key(&logits) {
                    let chances = self.jobs.softmax(&self.forms_of(&logits))?;
                    self.softmaxes.insert(logits.clone(), chances);
                }
                self.softmaxes[&logits][place].clone()
            }
        })
    }

    /// The form of a number that is a function of `root`.
    fn function(&mut self, id: Id, root: Id) -> Outcome<Form> {
        let (function, (word, domain)) = (Function::new(self.graph, id), &self.roots[&root]);
        let (at, word) = (|code| function.at(domain.value(code)), *word);
        let [first, last] = domain.codes;
        let gap_edge = Vec::from_iter(domain.gap.map(|_| 1));
        Ok(match (self.graph.numbers[id].bend, &domain.values) {
            (_, Values::Listed(_)) => self.jobs.steps(word, &function.edges(domain)?, at),
            (Bend::Level, _) => self.jobs.steps(word, &gap_edge, at),
            (Bend::Stepped, _) => {
                let mut edges = function.edges(domain)?;
                // Whether a gap gets what the least values do is secret.
                edges.retain(|&edge| gap_edge.contains(&edge) || at(edge) != at(edge - 1));
                self.jobs.steps(word, &edges, at)
            }
            (Bend::Straight, Values::Even { .. }) => {
                // A gap has the code 0, so the word adds nothing to what the gap becomes.
                let step = (at(last) - at(first)) / f64::from(last - first);
                let low = at(first) - step * f64::from(first);
                let start = |code| if code == 0 && domain.gap.is_some() { at(0) } else { low };
                self.jobs
                    .steps(word, &gap_edge, start)
                    .plus(1.0, &Scaled { word, low: 0.0, step }.into())
            }
            (bend, values) => {
                let grain = match (bend, values) {
                    (Bend::Straight, Values::Keys(_)) => Grain::StraightSingle,
                    (_, Values::Keys(_)) if function.has_power() => {
                        Grain::Power(function.spread(&domain.typical))
                    }
                    (_, Values::Keys(_)) => Grain::Single,
                    _ => Grain::Smooth,
                };
                let mut edges = function.edges(domain)?;
                edges.extend(
                    [first, last].into_iter().filter(|&code| 0 < code && code < word.top()),
                );
                edges.sort_unstable();
                edges.dedup();
                self.jobs.curve(word, (&edges, grain), at)?.into()
            }
        })
    }

    fn largest(&mut self, id: Id, scores: &[Id]) {
        let (word, last) = (self.jobs.largest(&self.forms_of(scores)), scores.len() as u32 - 1);
        let values = Values::Listed((0..=last).map(f64::from).collect());
        self.roots.insert(id, (word, Domain::new([0, last], values)));
    }

    /// Lowers the trees that `id` is a score of, and all later ones that read only roots so far.
    /// They share the ranks of those.
    fn trees(&mut self, id: Id, needs_root: &[bool]) -> Outcome<()> {
        let graph = self.graph;
        let is_ready = |scores: &[Id]| {
            scores
                .iter()
                .any(|&score| score >= id && needs_root[score] && !self.roots.contains_key(&score))
                && self.roots_read(scores[0]).all(|root| self.roots.contains_key(&root))
        };
        let ensembles: Vec<_> = graph.ensembles.iter().filter(|it| is_ready(&it.scores)).collect();
        let mut read: Vec<_> =
            ensembles.iter().flat_map(|it| self.roots_read(it.scores[0])).collect();
        read.sort_unstable();
        read.dedup();
        ensure!(!read.is_empty(), "its trees read no column");
        let root_of = |feature: Id| {
            let root = graph.numbers[feature].root?;
            Some((read.partition_point(|&it| it < root), &self.roots[&root].1))
        };
        let forests = ensembles
            .iter()
            .map(|it| splits::fold(graph, it, root_of))
            .collect::<Outcome<Vec<_>>>()?;
        let words: Vec<_> = read.iter().map(|root| self.roots[root].0).collect();
        let lower =
            |source, shape| trees::lower(&Vec::from_iter(&forests), (source, shape), source + 1);
        let scores = self.jobs.trees(&words, lower).map_err(|why| why.0)?;
        for (ensemble, (first, scales)) in ensembles.iter().zip(scores) {
            for (value, (&score, scale)) in ensemble.scores.iter().zip(scales).enumerate() {
                let word = Word { value, ..first };
                self.roots.insert(score, even(Scaled { word, low: scale.low, step: scale.step }));
            }
        }
        Ok(())
    }
}
