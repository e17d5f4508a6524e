//! `tacita compile`

use std::path::PathBuf;

use tacita_data::{Schema, escape};
use tacita_plan::card::{Head, Readout};

use super::bar::Bar;
use super::inspect;
use crate::Result;
use crate::compile::{
    Accuracy, Agreement, AnswerKind, Compiled, Fitting, ImageOptions, Options, Preset, Progress,
    Reveal, Task, compile_files,
};
use crate::output::{self, Output};

const COSTLIEST_LAYERS: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The network or pipeline, as an ONNX file
    network: PathBuf,
    /// Typical rows, such as the training data
    #[arg(long, value_name = "DATA")]
    calibrate: PathBuf,
    /// Where to write the model
    #[arg(id = "new_model", short = 'o', long = "output", value_name = "MODEL")]
    output: Output,
    /// The calibration table's column of labels, which is not a feature; or several, as A,B
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// The network's inputs in order [default: the table's columns, less the label]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    features: Vec<String>,
    /// The classes in the order of the network's scores [default: its own names, or numbers]
    #[arg(long, value_name = "A,B", value_delimiter = ',', allow_hyphen_values = true)]
    classes: Vec<String>,
    /// What the answer is, for each output [default: what the graph shows; for plain scores, a label]
    #[arg(long, value_name = "label|labels|mask|values", value_delimiter = ',')]
    answer: Vec<AnswerKind>,
    /// What a client learns of each row
    #[arg(long, value_name = "label|scores", default_value = "label")]
    reveal: Reveal,
    /// The probability above which the second of two classes, or each of several labels, holds [default: 0.5]
    #[arg(long, value_name = "P")]
    threshold: Option<f64>,
    /// Fix the width of inputs and activations, as far as more bits help [default: chosen for each layer]
    #[arg(long, value_name = "N")]
    bits: Option<u32>,
    /// Keep a model that misses its tolerance
    #[arg(long)]
    accept_error: bool,
    /// What the network expects: 0 to 255, 0 to 1, or torchvision's ImageNet steps [needed unless its graph scales them]
    #[arg(long, value_name = "none|unit|imagenet", conflicts_with_all = ["mean", "deviation"])]
    preprocess: Option<Preset>,
    /// What is taken off pixels from 0 to 1: one number, or one for each channel
    #[arg(long, value_name = "R,G,B", value_delimiter = ',')]
    mean: Vec<f32>,
    /// What they are then divided by
    #[arg(long, value_name = "R,G,B", value_delimiter = ',')]
    deviation: Vec<f32>,
    /// What becomes of a photo of another aspect [default: it is refused]
    #[arg(long, value_name = "crop|pad|stretch")]
    fit: Option<Fitting>,
    /// The pixels that a photo's shorter side gets before it is cropped [default: just enough]
    #[arg(long, value_name = "N")]
    resize: Option<u16>,
}

pub fn run(args: Args) -> Result {
    let Args { label, features, classes, answer, reveal, threshold, bits, accept_error, .. } = args;
    let Args { preprocess, mean, deviation, fit, resize, .. } = args;
    let images = ImageOptions { preprocess, mean, deviation, fit, resize };
    let progress = Progress::default();
    let options = Options {
        label,
        features,
        classes,
        answer,
        reveal,
        threshold,
        bits,
        accept_error,
        images,
        progress,
    };
    let bar = show(options.progress.clone())?;
    let compiled = compile_files(&args.network, &args.calibrate, &options);
    bar.finish();
    let compiled = compiled?;
    args.output.write(&compiled.model.to_bytes())?;

    let card = compiled.model.card();
    output::print(match &card.schema {
        Schema::Table(columns) => {
            let names: Vec<_> = columns.iter().map(|it| escape::terminal(&it.name)).collect();
            format!("features, in order: {}", names.join(", "))
        }
        Schema::Inputs(inputs) => inspect::describe_inputs(inputs),
        Schema::Array(shape) | Schema::Image { shape, .. } => {
            format!("input: an array of shape {shape:?}")
        }
    })?;
    inspect::describe_photos(&card.schema).into_iter().try_for_each(output::print)?;
    for head in &card.heads {
        output::print(inspect::describe_head(card, head))?;
    }
    let is_numbered_label = |head: &Head| head.readout == Readout::Label && head.classes[0] == "0";
    if options.answer.is_empty()
        && options.classes.is_empty()
        && matches!(compiled.accuracy, Accuracy::Unlabelled)
        && card.heads.iter().any(is_numbered_label)
    {
        output::print("if the network gives several labels at once, or values, pass --answer")?;
    }
    if options.answer.is_empty()
        && card.heads.iter().any(|it| it.has_values() && it.shape().len() > 1)
    {
        output::print("if these are a segmentation's logits, --answer mask reveals only its mask")?;
    }
    print_check(&compiled)?;
    output::print(inspect::describe_costs(&card.plan))?;
    let costliest = compiled.cost_by_layer().into_iter().take(COSTLIEST_LAYERS);
    let costliest = costliest.map(|(name, share)| format!("{name} {:.0}%", 100.0 * share));
    let costliest = costliest.collect::<Vec<_>>().join(", ");
    output::print(format_args!("costliest layers, by the hybrid engine's bytes: {costliest}"))?;
    output::print(format_args!("wrote {}", args.output))
}

fn show(progress: Progress) -> Result<Bar> {
    Bar::start(None, move || {
        let Task { name, done, steps } = progress.task();
        (if steps == 0 { 0.0 } else { done as f64 / steps as f64 }, name.into())
    })
}

fn print_check(compiled: &Compiled) -> Result {
    let Compiled { model, checked_rows, unanswered_rows, fits, agreements, accuracy, .. } =
        compiled;
    let card = model.card();
    let share = |count: usize, all: usize| {
        let what = if all == *checked_rows { "" } else { "labels in " };
        format!(
            "{:.2}% ({count} of {all} {what}calibration rows)",
            100.0 * count as f64 / all as f64
        )
    };
    let original = if fits.is_empty() { "the pipeline" } else { "the float network" };
    for (number, (head, agreement)) in card.heads.iter().zip(agreements).enumerate() {
        let &Agreement { labels, equal_labels, largest_error, is_relative, .. } = agreement;
        let name = inspect::head_prefix(card, head);
        if let Some(equal) = equal_labels {
            output::print(format_args!(
                "{name}agreement with {original}: {}",
                share(equal, labels)
            ))?;
        }
        if let Some(fit) = fits.get(number) {
            output::print(format_args!("{name}error of the scores: {fit}"))?;
        }
        if let Some(error) = largest_error {
            let relative = if is_relative { "relative " } else { "" };
            output::print(format_args!(
                "{name}largest {relative}difference from {original}: {error:.2e}"
            ))?;
        }
    }
    if *unanswered_rows > 0 {
        output::print(format_args!("out of range: {unanswered_rows} more calibration rows"))?;
    }
    compiled.shortfall().iter().for_each(|why| output::note(format_args!("warning: {why}")));
    match accuracy {
        Accuracy::Unlabelled => {}
        Accuracy::OtherLabels(labels) => output::note(format_args!(
            "no accuracy: the labels ({}) are not the model's classes; \
             name those in the network's order with --classes",
            escape::listed(labels)
        )),
        Accuracy::Measured { head, correct } => {
            let name = inspect::head_prefix(card, &card.heads[*head]);
            output::print(format_args!("{name}accuracy: {}", share(*correct, *checked_rows)))?;
        }
    }
    Ok(())
}
