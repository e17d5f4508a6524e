//! The keys of summaries and regressions. `docs/statistics.md` explains them.

use tacita_data::Column;

use super::{Aim, Gaps, Job, Kind, ModelSection, PrivacySection, TrainingSection, within};

/// The most times in a survival curve's grid.
pub(crate) const MAX_TIMES: usize = 1000;
/// A table or a plot of more groups could not be read.
const MAX_GROUPS: usize = 12;

impl Job {
    /// Whether its Table 1 is a whole one: by outcome, and with quartiles.
    pub fn has_summary(&self) -> bool {
        self.model.kind == Kind::Summary || self.model.summary == Some(true)
    }

    /// The job that only describes this one's rows, without noise and on one machine. An image has
    /// none.
    pub fn own_summary(&self) -> Option<Self> {
        let ModelSection { group, times, .. } = self.model.clone();
        let summary: ModelSection = toml::from_str("kind = 'summary'").expect("a section");
        (!self.data.features.is_empty()).then(|| Self {
            sites: Default::default(),
            model: ModelSection { group, times, ..summary },
            training: TrainingSection::default(),
            privacy: PrivacySection::default(),
            ..self.clone()
        })
    }

    /// The columns of Table 1: the features, and then any target or time.
    pub(crate) fn described_columns(&self) -> Vec<Column> {
        let outcome = self.data.target.iter().chain(&self.data.time).map(Column::number);
        self.schema().columns().iter().cloned().chain(outcome).collect()
    }

    /// The names of Table 1's groups, if it has any.
    pub(crate) fn outcome_groups(&self) -> Vec<String> {
        let values = match self.aim() {
            Aim::Survival => vec!["0".into(), "1".into()],
            _ => self.data.classes.clone(),
        };
        let column = self
            .outcome_names()
            .last()
            .filter(|_| self.has_summary() && values.len() <= MAX_GROUPS);
        values.iter().filter_map(|value| Some(format!("{}={value}", column?))).collect()
    }

    /// The feature by whose categories survival is shown, with its place among the features.
    pub(crate) fn curve_column(&self) -> Option<(usize, Column)> {
        let is_meant = |(_, column): &(usize, Column)| {
            (2..=MAX_GROUPS).contains(&column.categories.len())
                && self.model.group.as_ref().is_none_or(|group| *group == column.name)
        };
        self.schema().columns().iter().cloned().enumerate().find(is_meant)
    }

    /// The category that a column's others are compared with.
    pub(crate) fn reference<'a>(&'a self, column: &'a Column) -> Option<&'a String> {
        self.model.reference.get(&column.name).or(column.categories.first())
    }

    pub(super) fn check_statistics(&self) -> Result<(), String> {
        let (Self { data, model, .. }, settings, kind) = (self, self.settings(), self.model.kind);
        let is_regression = kind.is_statistical() && kind != Kind::Summary;
        for key in settings.keys("model") {
            let (applies, to) = match key {
                "summary" => (!data.features.is_empty(), "tables"),
                "ridge" | "reference" | "gaps" => (is_regression, "regressions"),
                "group" | "times" => (self.aim() == Aim::Survival, "jobs with data.time"),
                "threshold" => (kind != Kind::Summary, "models"),
                _ => continue,
            };
            ensure!(applies, "model.{key} applies only to {to}");
        }
        ensure!(
            kind != Kind::Logistic || data.classes.len() == 2,
            "logistic regression needs exactly two data.classes; for more, use a network with layers = []"
        );
        ensure!(
            kind != Kind::Summary || self.training.folds.is_none(),
            "training.folds applies only to models"
        );
        within("model.ridge", model.ridge, 0.0..=1e9)?;
        for (name, reference) in &model.reference {
            ensure!(
                data.categories.get(name).is_some_and(|all| all.contains(reference)),
                "model.reference: data.categories.{name} does not list {reference:?}"
            );
        }
        ensure!(
            model.group.is_none() || self.curve_column().is_some(),
            "model.group must name a feature with at most {MAX_GROUPS} data.categories"
        );
        if let Some(times) = &model.times {
            within("the number of model.times", Some(times.len()), 1..=MAX_TIMES)?;
            let are_times = times.iter().all(|time| (0.0..=f32::MAX).contains(time));
            ensure!(
                are_times && times.is_sorted_by(|a, b| a < b),
                "model.times must rise from 0 or more"
            );
        }
        self.epsilon().map_or(Ok(()), |_| self.check_noisy_statistics(is_regression))
    }

    fn check_noisy_statistics(&self, is_regression: bool) -> Result<(), String> {
        ensure!(
            self.model.kind != Kind::Cox,
            "Cox regression takes no epsilon: one row moves every risk set that it is in, and Tacita \
             knows no sound method whose intervals allow for the noise. Set privacy.epsilon = \"none\", \
             or use kind = \"summary\" for private survival curves"
        );
        ensure!(
            self.model.gaps != Some(Gaps::Mean),
            "model.gaps = \"mean\" does not apply with an epsilon"
        );
        ensure!(
            !is_regression || self.training.rounds.is_none(),
            "training.rounds does not apply to a regression with an epsilon, whose steps are fixed"
        );
        Ok(())
    }
}
