//! From a pipeline to an integer model.

use std::collections::BTreeMap;

use tacita_data::Rows;
use tacita_plan::Model;
use tacita_plan::card::{CardFields, Encoding, Field, Head, Version};
use tacita_plan::integer::{self, Invalid, MAX_BITS, Parameters, Plan, Shape};

use super::description::{Layout, Pipeline};
use super::fields::Uses;
use super::form::{Form, Word};
use super::function::Domain;
use super::jobs::{INPUT, Jobs};
use super::lower::Lowering;
use super::reading::{Kind, Last, Reading};
use super::splits;
use crate::quantise::{Error, MIN_ROWS, Settings};
use crate::trees::{self, Features};

/// The margins of the columns' ranges, in spans of what was seen. A narrower one is tried only while
/// the last sums are off by more than [`FINE`], and kept only if it halves that.
const MARGINS: [f64; 4] = [8.0, 4.0, 1.0, 0.25];
const FINE: f64 = 1e-4;
/// The rows on which that is measured.
const TRIED_ROWS: usize = 256;

struct Compiler<'a> {
    pipeline: &'a Pipeline,
    layout: &'a Layout,
    settings: &'a Settings,
    rows: &'a Rows,
    reading: Reading,
    classes: Vec<String>,
}

/// The model of `pipeline`. Its `rows`, which may have gaps, show what ranges to accept. Of
/// `settings` it reads the label, the classes, what to reveal and the threshold.
pub fn compile(
    pipeline: &Pipeline,
    layout: &Layout,
    settings: &Settings,
    rows: &Rows,
) -> Result<Model, Error> {
    let (network, data) = (layout.schema.width(), rows.width());
    ensure!(network == data || rows.is_empty(), Error::Width { network, data });
    ensure!(rows.len() >= MIN_ROWS, Error::TooFewRows(rows.len()));
    let reading =
        Reading::new(&pipeline.graph, &pipeline.ending, settings.reveal, settings.threshold);
    let compiler = Compiler {
        pipeline,
        layout,
        settings,
        rows,
        reading,
        classes: classes(pipeline, settings)?,
    };
    let (mut model, mut error) = compiler.attempt(MARGINS[0])?;
    for margin in &MARGINS[1..] {
        if error <= FINE {
            break;
        }
        let narrower = compiler.attempt(*margin)?;
        if narrower.1 <= error / 2.0 {
            (model, error) = narrower;
        }
    }
    Ok(model)
}

fn classes(pipeline: &Pipeline, settings: &Settings) -> Result<Vec<String>, Error> {
    let (own, count) = pipeline.classes().unwrap_or_default();
    let given = if settings.classes.is_empty() { own } else { &settings.classes };
    trees::class_names(given, count, settings.threshold)
}

fn invalid(why: String) -> Error {
    Invalid(why).into()
}

impl<'a> Compiler<'a> {
    /// The model whose ranges have this `margin`, and the largest error of its last sums.
    fn attempt(&self, margin: f64) -> Result<(Model, f64), Error> {
        let (graph, schema) = (&self.pipeline.graph, &self.layout.schema);
        let (fields, domains) = self.fields(margin)?;
        let placed = Field::place(&fields, schema);
        // Trees read whole codes, so all else must too, or a client could show each another value.
        let widths: Vec<_> =
            placed.iter().map(|it| if self.has_trees() { MAX_BITS } else { it.bits() }).collect();
        let input = Shape::flat(fields.len(), widths.iter().copied().fold(1, u32::max));
        let ids: Vec<_> = self.layout.columns.iter().map(|it| graph.columns[it.0].id).collect();

        if let Some(ensemble) = self.pipeline.lone_ensemble() {
            let root_of = |feature: usize| {
                let place = ids.binary_search(&graph.numbers[feature].root?).ok()?;
                Some((place, &domains[place]))
            };
            let forest = splits::fold(graph, ensemble, root_of).map_err(invalid)?;
            let settings = Settings { classes: self.classes.clone(), ..self.settings.clone() };
            let are_plain = ensemble.features.iter().all(|&id| graph.plain_column(id).is_some());
            let features = if are_plain { Features::Plain } else { Features::Folded };
            let (plan, parameters, head) =
                trees::answer(&forest, features, ensemble.link, &settings, input)?;
            return Ok((self.model(fields, (plan, parameters), head)?, 0.0));
        }

        let word = |(value, bits)| Word { job: INPUT, value, first_bit: 0, bits };
        let roots = ids.into_iter().zip(widths.into_iter().enumerate().map(word).zip(domains));
        let lowering =
            Lowering::new(graph, Jobs::new(input), BTreeMap::from_iter(roots), &self.reading.ids());
        let Lowering { jobs, forms, .. } = lowering.map_err(invalid)?;
        let form = |terms: &Vec<(usize, f64)>| {
            terms.iter().fold(Form::default(), |all, it| all.plus(it.1, &forms[&it.0]))
        };
        let forms: Vec<_> = self.reading.numbers.iter().map(form).collect();
        let Last { sums, units, finish, readout } = self.reading.last(&forms);
        let (classes, threshold) = (self.classes.clone(), self.settings.threshold);
        let head = Head { name: "output".into(), classes, readout, threshold };
        let model = self.model(fields, jobs.finish(&sums, finish)?, head)?;
        let origins = forms
            .iter()
            .zip(&sums)
            .zip(&units)
            .map(|((form, sum), unit)| form.bias - sum.bias * unit);
        let error = self.error(&model, &Vec::from_iter(origins.zip(units.iter().copied())));
        Ok((model, error))
    }

    fn has_trees(&self) -> bool {
        let mut scores = self.pipeline.graph.ensembles.iter().flat_map(|it| &it.scores);
        scores.any(|&score| self.pipeline.needed[score])
    }

    fn fields(&self, margin: f64) -> Result<(Vec<Field>, Vec<Domain<'a>>), Error> {
        let uses = Uses::all(&self.pipeline.graph, &self.pipeline.ending.ids());
        let encode = |(place, values): &(usize, std::ops::Range<usize>)| {
            let mark = uses[*place].column.gap_mark();
            let seen = self.rows.iter().map(|row| row[values.start]);
            let seen = seen.filter(|&it| it.is_finite() && Some(it) != mark).collect();
            let name = || self.layout.schema.value_name(values.start);
            uses[*place]
                .encode(seen, margin, self.has_trees())
                .map_err(|why| invalid(format!("{}: {why}", name())))
        };
        self.layout.columns.iter().map(encode).collect()
    }

    fn model(
        &self,
        fields: Vec<Field>,
        (plan, parameters): (Plan, Vec<Parameters>),
        head: Head,
    ) -> Result<Model, Error> {
        let card = CardFields {
            version: Version::fresh(),
            schema: self.layout.schema.clone(),
            label: self.settings.label.clone(),
            fill_ins: Vec::new(),
            encoding: Encoding::Fields(fields),
            plan,
            heads: vec![head],
        };
        Ok(Model::new(card, parameters)?)
    }

    /// The largest error of the last sums, each of which has an origin and a unit in `scales`. That
    /// of a value is relative to the span of its kind.
    fn error(&self, model: &Model, scales: &[(f64, f64)]) -> f64 {
        let (plan, parameters) = (&model.card().plan, model.parameters());
        let last =
            plan.stages.last().and_then(integer::Stage::linear).expect("a pipeline ends in sums");
        let mut found = vec![(0.0, [f64::MAX, f64::MIN]); scales.len()];
        for row in self.rows.iter().step_by(self.rows.len().div_ceil(TRIED_ROWS)) {
            let (codes, accepted) = model.card().encode_evenly(row);
            if accepted != [true] {
                continue;
            }
            let sums = last
                .sums(&parameters[parameters.len() - 1], &integer::trace(plan, parameters, &codes));
            let numbers = self.pipeline.numbers(self.layout, row);
            for (place, (error, [least, most])) in found.iter_mut().enumerate() {
                let truth: f64 =
                    self.reading.numbers[place].iter().map(|it| it.1 * numbers[it.0]).sum();
                let (origin, unit) = scales[place];
                *error = (origin + f64::from(sums[place]) * unit - truth).abs().max(*error);
                (*least, *most) = (truth.min(*least), truth.max(*most));
            }
        }
        let are_values = matches!(self.reading.kind, Kind::Values(_));
        let relative = |(error, [least, most]): (f64, [f64; 2])| {
            if are_values { error / (most - least) } else { error }
        };
        found.into_iter().map(relative).fold(0.0, f64::max)
    }
}
