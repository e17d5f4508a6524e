//! A first job file, from a sample table.
//!
//! Every party reads that file, so it gets no value that fewer than five of the sample's patients
//! have, no extreme, and no count of rows. What its author must still see to is said apart from it.

mod columns;
mod text;

use std::collections::BTreeMap;
use std::path::Path;

use tacita_data::Sampled;
use tacita_data::escape::{listed, quoted};
use tacita_data::names::{Found, Index};

use self::columns::Profile;
use crate::job::{Epsilon, Kind, Reveal};
use crate::survey::FEW;
use crate::{Error, Job, Result, Schedule};

/// What the author says of the job. Columns are named as loosely as a job may name them.
#[derive(Clone, Default)]
pub struct Wishes {
    /// The job's.
    pub name: String,
    /// By default, the classical model for the outcome.
    pub kind: Option<Kind>,
    /// The column of classes.
    pub label: Option<String>,
    /// In place of the sample's common ones.
    pub classes: Vec<String>,
    /// The column of numbers to predict.
    pub target: Option<String>,
    /// The columns of a time, and of the event that ended it.
    pub survival: Option<[String; 2]>,
    /// In place of every column that seems fit.
    pub features: Vec<String>,
    /// The features whose numbers stand for categories.
    pub categories: Vec<String>,
    /// What a client of the model gets.
    pub reveal: Reveal,
    /// `None` leaves the choice open.
    pub epsilon: Option<Epsilon>,
    /// The line in the coordinator's public key file.
    pub coordinator: Option<String>,
    /// Each site's name, with its line.
    pub sites: BTreeMap<String, String>,
}

/// A job file, and what is left to do in it.
pub struct Draft {
    /// Commented TOML.
    pub text: String,
    /// For the author alone, since they tell about the sample.
    pub remarks: Vec<String>,
}

/// The sample's columns, by their part in the job.
#[derive(Default)]
struct Roles<'a> {
    /// Each with its key in `[data]`.
    outcomes: Vec<(&'static str, &'a Profile)>,
    classes: Vec<String>,
    numbers: Vec<&'a Profile>,
    categories: Vec<&'a Profile>,
    /// Both of those, in their order.
    features: Vec<&'a Profile>,
    left_out: Vec<(&'a Profile, &'static str)>,
}

impl Wishes {
    fn outcomes(&self) -> Vec<(&'static str, &str)> {
        let [time, event] = [0, 1].map(|at| self.survival.as_ref().map(|names| &names[at]));
        let (label, target) = (self.label.as_ref(), self.target.as_ref());
        let all = [("label", label), ("target", target), ("time", time), ("event", event)];
        all.into_iter().filter_map(|(key, name)| Some((key, name?.as_str()))).collect()
    }

    /// Refuses an outcome that the kind cannot learn.
    fn kind(&self, classes: usize) -> Result<Kind> {
        let usual = match self.outcomes().first() {
            Some(("label", _)) if classes > 2 => Kind::Trees,
            Some(("label", _)) => Kind::Logistic,
            Some(("target", _)) => Kind::Linear,
            Some(_) => Kind::Cox,
            None => Kind::Summary,
        };
        let kind = self.kind.unwrap_or(usual);
        let (fits, needed) = match kind {
            Kind::Summary => return Ok(kind),
            Kind::Custom => (usual == Kind::Summary, "no outcome"),
            Kind::Logistic => (usual == kind, "a label with two classes"),
            Kind::Wisard => (self.label.is_some(), "a label"),
            Kind::Linear | Kind::Poisson => (self.target.is_some(), "a target"),
            Kind::Cox => (usual == kind, "a time and an event"),
            Kind::Network | Kind::Trees => {
                (self.label.is_some() || self.target.is_some(), "a label or a target")
            }
        };
        ensure!(fits, Error::Job(format!("this kind of job takes {needed}")));
        Ok(kind)
    }
}

impl Draft {
    /// Only a custom job needs no `sample`.
    pub fn new(wishes: &Wishes, sample: Option<&Path>) -> Result<Self> {
        let profiles = match sample {
            _ if wishes.kind == Some(Kind::Custom) => Vec::new(),
            Some(path) => read(path, wishes)?,
            None => return Err(Error::Job("this kind of job needs a sample table".into())),
        };
        let roles = Roles::of(&profiles, wishes)?;
        let kind = wishes.kind(roles.classes.len())?;
        let no_features = "no column of the sample is fit to be a feature; name the features";
        ensure!(
            kind == Kind::Custom || !roles.features.is_empty(),
            Error::Data(no_features.into())
        );

        let (text, mut remarks) = (text::write(wishes, kind, &roles), roles.remarks(wishes));
        if kind == Kind::Custom {
            remarks.push(
                "save the arrays that training starts from as start.npz, beside the job".into(),
            );
        } else if let Err(error) = try_out(&text) {
            remarks.push(format!("before the job can run: {error}"));
        }
        Ok(Self { text, remarks })
    }
}

fn try_out(text: &str) -> Result<Schedule> {
    let job = Job::parse(text, Path::new(""))?;
    if job.sites.is_empty() { Schedule::alone(&job) } else { Schedule::federated(&job) }
}

fn read(path: &Path, wishes: &Wishes) -> Result<Vec<Profile>> {
    let outcomes = wishes.outcomes().into_iter().map(|(_, name)| name);
    let others = wishes.features.iter().chain(&wishes.categories).map(String::as_str);
    let wanted: Vec<&str> = outcomes.chain(others).collect();
    let sample = tacita_data::sample(path, &wanted).map_err(|it| Error::Data(it.to_string()))?;
    let refusal = |why: String| Error::Data(format!("{}: {why}", path.display()));
    ensure!(sample.iter().any(|it| !it.cells.is_empty()), refusal("there are no data rows".into()));
    // Without a header, the first patient's cells would be written down as the columns' names.
    // Whoever names a column knows that there is one.
    let is_value = |it: &&Sampled| it.cells.contains(&it.name) || it.name.parse::<f64>().is_ok();
    if let Some(column) = sample.iter().find(is_value).filter(|_| wanted.is_empty()) {
        let name = quoted(&column.name);
        return Err(refusal(format!(
            "the heading {name} looks like a value; is there a header? If so, name the features"
        )));
    }
    Ok(columns::profiles(&sample))
}

impl<'a> Roles<'a> {
    fn of(profiles: &'a [Profile], wishes: &Wishes) -> Result<Self> {
        let index = Index::new(profiles.iter().map(|it| &it.name));
        let find = |name: &str| match index.find(name) {
            Found::At(place) => Ok(&profiles[place]),
            _ => Err(Error::Data(format!("the sample must have one column {}", quoted(name)))),
        };
        let find_all =
            |names: &[String]| names.iter().map(|it| find(it)).collect::<Result<Vec<_>>>();
        let is_among = |all: &[&Profile], one: &Profile| all.iter().any(|it| it.name == one.name);

        let mut roles = Self { features: find_all(&wishes.features)?, ..Self::default() };
        for (key, name) in wishes.outcomes() {
            roles.outcomes.push((key, find(name)?));
        }
        let (outcomes, coded) =
            (Vec::from_iter(roles.outcomes.iter().map(|it| it.1)), find_all(&wishes.categories)?);
        for column in
            profiles.iter().filter(|it| wishes.features.is_empty() && !is_among(&outcomes, it))
        {
            match column.objection().filter(|_| !is_among(&coded, column)) {
                Some(why) => roles.left_out.push((column, why)),
                None => roles.features.push(column),
            }
        }
        (roles.categories, roles.numbers) =
            roles.features.iter().partition(|it| it.has_categories() || is_among(&coded, it));
        roles.classes = match roles.outcomes[..] {
            _ if !wishes.classes.is_empty() => wishes.classes.clone(),
            [("label", label)] if label.is_flag => vec!["0".into(), "1".into()],
            [("label", label)] => label.categories().into(),
            _ => Vec::new(),
        };
        Ok(roles)
    }

    fn remarks(&self, wishes: &Wishes) -> Vec<String> {
        let mut remarks = Vec::new();
        for (column, why) in &self.left_out {
            let fault = column.fault.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
            remarks.push(format!("{} is left out: {why}{fault}", column.title()));
        }
        let (labels, numbers): (Vec<_>, Vec<_>) =
            self.outcomes.iter().partition(|it| it.0 == "label");
        let label = labels
            .iter()
            .map(|it: &(_, _)| it.1)
            .filter(|it| wishes.classes.is_empty() && !it.is_flag);
        for column in label.chain(self.categories.iter().copied()).filter(|it| it.rare > 0) {
            remarks.push(format!(
                "{} has values that under {FEW} patients have, in {} rows. They are not in the \
                 job: add them from the study's codebook, or merge them with others in the data",
                column.title(),
                column.rare
            ));
        }
        for column in self.numbers.iter().copied().chain(numbers.iter().map(|it: &(_, _)| it.1)) {
            if let Some(first) = column.text_rows.first() {
                let (title, rows) = (column.title(), column.text_rows.len());
                remarks.push(format!(
                    "{title} must hold numbers, but has text in {rows} rows, first in row {first}"
                ));
            }
        }
        if let [_, event] = &self.classes[..]
            && wishes.classes.is_empty()
            && event != "1"
        {
            remarks.push(format!(
                "{} counts as the event; if it is not, swap the classes",
                quoted(event)
            ));
        }
        let coded: Vec<_> = self.numbers.iter().filter(|it| it.may_hold_codes()).collect();
        if !coded.is_empty() {
            let names = listed(coded.iter().map(|it| &it.name));
            remarks.push(format!("taken for numbers, but perhaps codes for categories: {names}"));
        }
        remarks
    }
}
