//! `tacita init`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IntoDeserializer;
use tacita_federation::draft::{Draft, Wishes};
use tacita_federation::job::{Epsilon, Kind, Reveal, Waiver};

use crate::output::{self, Output};
use crate::{Error, Result, keys};

#[derive(clap::Args)]
pub struct Args {
    /// A table like those that the sites hold. No rare or extreme value of it is copied
    sample: Option<PathBuf>,
    /// summary, logistic, linear, poisson, cox, trees, network, wisard or custom [default: by the outcome]
    #[arg(long, value_parser = word::<Kind>)]
    kind: Option<Kind>,
    /// The column of classes to predict
    #[arg(long, value_name = "COLUMN", group = "outcome")]
    label: Option<String>,
    /// The classes, in order; of two, the second is the event [default: the sample's common ones]
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "label")]
    classes: Vec<String>,
    /// The column of numbers to predict
    #[arg(long, value_name = "COLUMN", group = "outcome")]
    target: Option<String>,
    /// The column that holds how long each patient was followed
    #[arg(long, value_name = "COLUMN", group = "outcome", requires = "event")]
    time: Option<String>,
    /// The column that holds 1 if the event ended that time, and 0 if not
    #[arg(long, value_name = "COLUMN", requires = "time", conflicts_with_all = ["label", "target"])]
    event: Option<String>,
    /// The columns to learn from [default: all others that seem fit]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    features: Vec<String>,
    /// The features whose numbers are codes for categories
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    categories: Vec<String>,
    /// What a client of the model learns: label or scores
    #[arg(long, default_value = "label", value_parser = word::<Reveal>)]
    reveal: Reveal,
    /// A number, or none for exact sums [default: left for you to choose]
    #[arg(long, value_parser = epsilon)]
    epsilon: Option<Epsilon>,
    /// The coordinator's .pub file
    #[arg(long, value_name = "PUB")]
    coordinator: Option<PathBuf>,
    /// Each site's .pub file, whose name becomes the site's; may repeat
    #[arg(long, visible_alias = "sites", value_name = "PUB", num_args = 1..)]
    site: Vec<PathBuf>,
    /// What reports and ledgers call the job [default: the name of its file]
    #[arg(long)]
    name: Option<String>,
    /// Where to write the job, which must not exist yet [default: standard output]
    #[arg(short, long, value_name = "JOB")]
    output: Option<Output>,
}

pub fn run(args: Args) -> Result {
    let path = args.output.as_ref().map(Output::path);
    if let Some(path) = path.filter(|path| path.is_file()) {
        return Err(Error::in_file(path, "already exists, and a job is never overwritten"));
    }
    let mut sites = BTreeMap::new();
    for file in &args.site {
        if sites.insert(stem(file), key(file)?).is_some() {
            return Err(Error::in_file(file, "another site's file has the same name"));
        }
    }
    let wishes = Wishes {
        name: args.name.or(path.map(stem)).unwrap_or_else(|| "study".into()),
        kind: args.kind,
        label: args.label,
        classes: args.classes,
        target: args.target,
        survival: args.time.zip(args.event).map(Into::into),
        features: args.features,
        categories: args.categories,
        reveal: args.reveal,
        epsilon: args.epsilon,
        coordinator: args.coordinator.as_deref().map(key).transpose()?,
        sites,
    };
    let Draft { text, remarks } = Draft::new(&wishes, args.sample.as_deref())?;
    match &args.output {
        Some(file) => {
            file.write(text.as_bytes())?;
            output::print(format_args!("wrote {file}; read it through before you hand it out"))?;
        }
        None => output::print(text.trim_end())?,
    }
    remarks.iter().for_each(output::note);
    Ok(())
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn key(path: &Path) -> Result<String> {
    match keys::read_public(path)?[..] {
        [key] => Ok(key.to_string()),
        _ => Err(Error::in_file(path, "a party has one key, but this file lists several")),
    }
}

/// Reads a word as the job file does.
fn word<T: for<'a> Deserialize<'a>>(text: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(text.into_deserializer())
}

fn epsilon(text: &str) -> Result<Epsilon, &'static str> {
    let number = text.parse().ok().filter(|it: &f64| it.is_finite() && *it > 0.0);
    let waiver = word::<Waiver>(text).ok().map(Epsilon::Waived);
    number.map(Epsilon::Limit).or(waiver).ok_or("expected a positive number, or none")
}
