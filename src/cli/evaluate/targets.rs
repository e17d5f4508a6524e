//! Models whose answer is not one class: independent labels, masks, values and hazards.

use std::path::Path;

use serde::Serialize;
use tacita_data::escape::terminal;
use tacita_data::{Column, Description, Reader, Request, Schema};
use tacita_federation::measures::{Measure, Measures, Pairs, Residuals, side_by_side};
use tacita_models::ClassScores;
use tacita_plan::card::{Head, Readout};
use tacita_plan::{Answer, Model};

use super::metrics::{Metrics, Tally, further_keys, ratio};
use super::text::{area, percent};
use super::{Args, model_name};
use crate::cli::figures::table;
use crate::cli::predict::array::class_numbers;
use crate::compile::label_columns;
use crate::{Error, Result, output};

/// One model's results, as `--json` prints them.
#[derive(Serialize)]
struct Evaluation {
    model: String,
    rows: u64,
    /// They count as wrong in the accuracy, and are left out of the targets' figures.
    unanswered: u64,
    /// The share of rows with every label right, or of a mask's places.
    #[serde(skip_serializing_if = "Option::is_none")]
    accuracy: Option<f64>,
    targets: Vec<Target>,
    /// Of a model that gives one value.
    #[serde(skip)]
    measures: Option<Measures>,
    #[serde(flatten)]
    further: serde_json::Map<String, serde_json::Value>,
}

/// One label or value, or all the places of an array together.
#[derive(Serialize)]
struct Target {
    name: String,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Figures {
    /// Of a label that is decided by itself, or of a mask.
    Label {
        accuracy: f64,
        precision: Option<f64>,
        recall: Option<f64>,
        f1: Option<f64>,
        auroc: Option<f64>,
    },
    /// Of a regression.
    Value { rmse: f64, mae: f64, r2: Option<f64> },
}

impl From<Metrics> for Figures {
    fn from(Metrics { accuracy, confusion, precision, recall, class_auroc, .. }: Metrics) -> Self {
        let (found, wrong) =
            (2.0 * confusion[1][1] as f64, (confusion[0][1] + confusion[1][0]) as f64);
        let (f1, auroc) = (ratio(found, found + wrong), class_auroc[1]);
        Self::Label { accuracy, precision: precision[1], recall: recall[1], f1, auroc }
    }
}

impl From<&Measures> for Figures {
    fn from(measures: &Measures) -> Self {
        let [rmse, mae] =
            [Measure::Rmse, Measure::Mae].map(|it| measures.value(it).unwrap_or(f64::NAN));
        Self::Value { rmse, mae, r2: measures.value(Measure::R2) }
    }
}

/// For each target; only one of the lists is used.
struct Totals {
    labels: Vec<Tally>,
    values: Vec<Residuals>,
    /// For a model of survival: each row's time, event and score.
    survival: Option<Vec<(f32, bool, f32)>>,
    wholly_right: u64,
    /// For a map: the number that stands for each class, and how many places had the right one.
    classes: Vec<f64>,
    right_places: u64,
}

impl Totals {
    fn add(&mut self, truths: &[f32], answer: &Answer) -> Result<(), &'static str> {
        if let Answer::Map { labels, scores } = answer {
            return self.add_map(truths, labels, scores);
        }
        let Answer::Labels { holds, scores } = answer else {
            if truths.iter().any(|truth| truth.is_nan()) {
                return Err("a true value is missing");
            }
            if let (Some(rows), &[time, event]) = (&mut self.survival, truths) {
                rows.push((time, event == 1.0, answer.scores()[0] as f32));
                return [0.0, 1.0].contains(&event).then_some(()).ok_or("an event must be 0 or 1");
            }
            let targets = self.values.len();
            for (place, (&truth, &value)) in truths.iter().zip(answer.scores()).enumerate() {
                self.values[place % targets].add(truth.into(), value);
            }
            return Ok(());
        };
        // A mask is often saved as an image.
        if !truths.iter().all(|truth| [0.0, 1.0, 255.0].contains(truth)) {
            return Err("each true label must be 0 or 1");
        }
        let (targets, mut is_right) = (self.labels.len(), true);
        for (place, (&truth, &holds)) in truths.iter().zip(holds).enumerate() {
            self.labels[place % targets]
                .add((truth > 0.0).into(), Some(&scored(holds, scores.get(place))));
            is_right &= holds == (truth > 0.0);
        }
        self.wholly_right += u64::from(is_right);
        Ok(())
    }

    /// Each class counts as a label of each place.
    fn add_map(
        &mut self,
        truths: &[f32],
        labels: &[usize],
        scores: &[f64],
    ) -> Result<(), &'static str> {
        for (place, (&truth, &label)) in truths.iter().zip(labels).enumerate() {
            let truth = self.classes.iter().position(|&class| class == f64::from(truth));
            let truth = truth.ok_or("each place of a true mask must hold the number of a class")?;
            self.right_places += u64::from(truth == label);
            for (class, tally) in self.labels.iter_mut().enumerate() {
                let score = scores.get(class * labels.len() + place);
                tally.add((truth == class).into(), Some(&scored(label == class, score)));
            }
        }
        Ok(())
    }
}

fn scored(holds: bool, score: Option<&f64>) -> ClassScores {
    ClassScores { label: holds.into(), leanings: score.map_or(Vec::new(), |&it| vec![-it, it]) }
}

/// Each model comes with its path, and with the head to evaluate.
pub(super) fn run(models: &[(&Path, Model, usize)], args: &Args) -> Result {
    if args.errors.is_some()
        || models.iter().any(|(_, it, head)| it.card().heads[*head].has_one_label())
    {
        return Err(Error::input(
            "only models that give one label are compared row by row; evaluate the others apart, and without --errors",
        ));
    }
    let evaluations = models.iter().map(|(path, model, head)| evaluate(path, model, *head, args));
    let evaluations = evaluations.collect::<Result<Vec<_>>>()?;
    output::print(match args.json {
        true => serde_json::to_string_pretty(&evaluations).map_err(Error::failure)?,
        false => evaluations.iter().map(Evaluation::report).collect::<Vec<_>>().join("\n\n"),
    })
}

fn evaluate(path: &Path, model: &Model, head: usize, args: &Args) -> Result<Evaluation> {
    let (card, data) = (model.card(), &args.data);
    let about = &card.heads[head];
    let schema = truth_schema(about, card.label.as_ref(), args)?;
    let survival = (is_one_value(about) && schema.width() == 2).then(Vec::new);
    let mut inputs = Reader::open(data, Request::new(&card.schema).sparing_bad_rows())?;
    let mut truths = Reader::open(data, Request::new(&schema).of_targets())?;
    let names = target_names(about, &schema);
    let (labels, values) = if about.has_values() { (0, names.len()) } else { (names.len(), 0) };
    let labels = (0..labels).map(|_| Tally::new(2)).collect();
    let (values, classes) = (vec![Residuals::default(); values], class_numbers(about));
    let mut totals = Totals { labels, values, survival, wholly_right: 0, classes, right_places: 0 };
    let (mut seen, mut refused, mut first_refusal) = (0, 0, None);
    let size = inputs.batch_rows().min(truths.batch_rows());
    loop {
        let [batch, truth] = [&mut inputs, &mut truths].map(|it| it.next_batch(size));
        let (batch, truth) = match (batch?, truth?) {
            (None, None) => break,
            (Some(batch), Some(truth)) if batch.len() == truth.len() => (batch, truth),
            _ => return Err(Error::in_file(data, "there are not as many true answers as rows")),
        };
        first_refusal = first_refusal.or(batch.refusals.first().map(|it| it.message.clone()));
        let answers =
            model.predict_each(&batch.rows, seen).map_err(|why| Error::in_file(data, why))?;
        for (answers, truth) in answers.into_iter().zip(truth.rows.iter()) {
            seen += 1;
            match answers {
                Ok(answers) => totals
                    .add(truth, &answers[head])
                    .map_err(|why| Error::in_file(data, format!("row {seen}: {why}")))?,
                Err(why) => {
                    refused += 1;
                    first_refusal.get_or_insert_with(|| why.to_string());
                }
            }
        }
    }
    let rows = seen as u64;
    if let Some(why) = first_refusal.filter(|_| rows == refused) {
        return Err(Error::in_file(data, why));
    }
    let metrics: Vec<_> = totals.labels.into_iter().map(Tally::metrics).collect();
    let accuracy = match about.readout {
        Readout::Labels(_) => Some(totals.wholly_right as f64 / rows as f64),
        Readout::Map(_) if !about.has_values() => {
            Some(totals.right_places as f64 / (seen * schema.width()) as f64)
        }
        _ => metrics.first().map(|mask| mask.accuracy * (rows - refused) as f64 / rows as f64),
    };
    let mut values: Vec<_> = totals.values.into_iter().map(Measures::of_residuals).collect();
    let mut measures = values.first().filter(|_| is_one_value(about)).cloned();
    if let Some(rows) = totals.survival {
        let mut pairs = Pairs::default();
        pairs.add(rows);
        (measures, values) = (Some(Measures::of_pairs(&pairs)), Vec::new());
    }
    let further = measures.as_ref().map(further_keys).unwrap_or_default();
    let figures = metrics.into_iter().map(Figures::from).chain(values.iter().map(Figures::from));
    let target = |(name, figures)| Target { name, figures };
    let targets = names.into_iter().zip(figures).map(target).collect();
    Ok(Evaluation {
        model: model_name(path),
        rows,
        unanswered: refused,
        accuracy,
        targets,
        measures,
        further,
    })
}

fn is_one_value(head: &Head) -> bool {
    head.has_values() && head.shape().iter().product::<usize>() == 1
}

/// Where the true answers are: in `y`, or in a table's columns. Two for one value are a time and an event.
fn truth_schema(head: &Head, own_label: Option<&String>, args: &Args) -> Result<Schema> {
    let (data, label) = (&args.data, args.label.as_ref().or(own_label));
    if let (Some(time), Some(event)) = (&args.time, &args.event) {
        let schema = Schema::Table([time, event].map(|name| Column::number(&name[..])).into());
        return is_one_value(head).then_some(schema).ok_or_else(|| Error::input(super::NO_HAZARD));
    }
    let Description::Table { header } = tacita_data::describe(data)? else {
        return Ok(Schema::Array(head.shape()));
    };
    let classes = || head.classes.iter().map(String::as_str).collect();
    let columns = label.map_or_else(classes, |label| label_columns(label, &header));
    let count: usize = head.shape().iter().product();
    if columns.len() != count && !(is_one_value(head) && columns.len() == 2) {
        let advice = match count {
            1 => "name the column of true answers with --label".into(),
            _ => format!("name the {count} columns of true answers, in order, with --label A,B"),
        };
        return Err(Error::in_file(data, advice));
    }
    Ok(Schema::Table(columns.into_iter().map(Column::number).collect()))
}

fn target_names(head: &Head, truths: &Schema) -> Vec<String> {
    match (&head.readout, truths) {
        (Readout::Mask { .. }, _) => vec!["mask".into()],
        (Readout::Map(_), _) if !head.has_values() => head.classes.clone(),
        (_, Schema::Table(columns)) => columns.iter().map(|it| it.name.clone()).collect(),
        (Readout::Labels(_), _) => head.classes.clone(),
        _ if head.shape().len() != 1 => vec!["value".into()],
        _ => (0..head.outputs()).map(|place| format!("value_{place}")).collect(),
    }
}

impl Evaluation {
    fn report(&self) -> String {
        let mut title = format!("{}: {} rows", terminal(&self.model), self.rows);
        if self.unanswered > 0 {
            title +=
                &format!(", of which {} got no answer and are left out below", self.unanswered);
        }
        if let Some(measures) = &self.measures {
            return format!("{title}\n{}", side_by_side(&[("", measures)]).join("\n"));
        }
        let row = |Target { name, figures }: &Target| {
            let cells = match *figures {
                Figures::Label { accuracy, precision, recall, f1, auroc } => [
                    [Some(accuracy), precision, recall, f1].map(percent).to_vec(),
                    vec![area(auroc)],
                ]
                .concat(),
                Figures::Value { rmse, mae, r2 } => {
                    vec![format!("{rmse:.3e}"), format!("{mae:.3e}"), area(r2)]
                }
            };
            [vec![name.clone()], cells].concat()
        };
        let header = match self.accuracy {
            Some(_) => vec!["label", "accuracy", "precision", "recall", "F1 (Dice)", "AUROC"],
            None => vec!["value", "RMSE", "MAE", "R²"],
        };
        format!("{title}\n{}", table(header, self.targets.iter().map(row)))
    }
}
