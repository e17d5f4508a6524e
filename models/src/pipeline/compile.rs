//! From a pipeline to an integer model.

use std::collections::BTreeMap;

use tacita_data::Rows;
use tacita_plan::Model;
use tacita_plan::card::{CardFields, Encoding, Field, Head, Version};
use tacita_plan::integer::{Invalid, MAX_BITS, Parameters, Plan, Shape};

use super::column::WHOLE_SINGLES;
use super::description::{Layout, Pipeline};
use super::fields::{MARGINS, Uses};
use super::form::{Form, Word};
use super::function::Domain;
use super::jobs::{INPUT, Jobs};
use super::lower::Lowering;
use super::reading::{Last, Reading};
use super::splits;
use super::trial::{Errors, Trial};
use crate::quantise::{Error, MIN_ROWS, Settings};
use crate::trees::{self, Features};

/// A narrower margin is tried only while the last sums are off by more than this, and kept only if it
/// halves their error.
const FINE: f64 = 1e-4;

/// A pipeline's model, and how closely its last sums follow the pipeline's.
pub struct Compiled {
    /// It is valid, however large its error.
    pub model: Model,
    /// Their largest error, for typical rows and all along each column's curve. That of a value is
    /// a share of the values' span, and so is that of a score that spans far more than logits do.
    pub error: f64,
    /// Which columns cause most of it, and what would help, if that can be told.
    pub cause: Option<String>,
}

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
) -> Result<Compiled, Error> {
    let (network, data) = (layout.schema.width(), rows.width());
    ensure!(network == data || rows.is_empty(), Error::Width { network, data });
    ensure!(rows.len() >= MIN_ROWS, Error::TooFewRows(rows.len()));
    check_categories(pipeline, layout)?;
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
    let (mut model, mut errors) = compiler.attempt(MARGINS[0])?;
    for margin in &MARGINS[1..] {
        if errors.scaled <= FINE {
            break;
        }
        let narrower = compiler.attempt(*margin)?;
        if narrower.1.scaled <= errors.scaled / 2.0 {
            (model, errors) = narrower;
        }
    }
    let cause = (errors.scaled > FINE).then(|| compiler.trial(&model).cause(errors)).flatten();
    Ok(Compiled { model, error: errors.telling, cause })
}

/// Refuses categories that single precision would merge with other numbers.
fn check_categories(pipeline: &Pipeline, layout: &Layout) -> Result<(), Error> {
    let confused = pipeline.graph.confused_columns(&pipeline.needed);
    match layout.columns.iter().find(|(place, _)| confused[*place]) {
        Some((_, values)) => Err(invalid(format!(
            "{}: it has categories of {WHOLE_SINGLES} or more, which single precision cannot tell \
             from their neighbours; make them texts, and fit the pipeline again",
            layout.schema.value_name(values.start)
        ))),
        None => Ok(()),
    }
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
    /// The model whose ranges have this `margin`, and the errors of its last sums.
    fn attempt(&self, margin: f64) -> Result<(Model, Errors), Error> {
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
            return Ok((self.model(fields, (plan, parameters), head)?, Errors::default()));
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
        let errors = self.trial(&model).errors(&Vec::from_iter(origins.zip(units.iter().copied())));
        Ok((model, errors))
    }

    fn trial<'b>(&'b self, model: &'b Model) -> Trial<'b> {
        let Self { pipeline, layout, rows, reading, .. } = self;
        Trial { pipeline, layout, rows, reading, model }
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
}
