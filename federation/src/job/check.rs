//! Everything that makes a well-formed job file unusable.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use super::{Aim, Job, Kind, MAX_SITES, Method};

const MAX_CLASSES: usize = 1024;
const MAX_ROW_VALUES: usize = 1 << 20;
const MAX_METRICS: usize = 1024;
const MAX_ROUNDS: u32 = 10_000;

const NETWORK_KEYS: [&str; 3] = ["layers", "start", "bits"];
const TREE_KEYS: [&str; 4] = ["trees", "depth", "bins", "min_gain"];
/// `statistics.rs` says where these apply.
const STATISTICS_KEYS: [&str; 6] = ["summary", "ridge", "reference", "gaps", "group", "times"];
const SHARED_MODEL_KEYS: [&str; 3] = ["kind", "reveal", "threshold"];
/// What only training without an epsilon does: with one, a round is a single clipped step.
const LOCAL_KEYS: [&str; 6] =
    ["algorithm", "local_steps", "batch", "server_learning_rate", "proximal", "dropout"];

type Checked = Result<(), String>;

pub(crate) fn within<T: PartialOrd + Display>(
    key: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Checked {
    let Some(value) = value else { return Ok(()) };
    let (least, most) = (range.start(), range.end());
    ensure!(range.contains(&value), "{key} is {value}, but must be from {least} to {most}");
    Ok(())
}

/// Files are matched without regard to case or surrounding spaces, so names must differ by more.
fn distinct<'a>(key: &str, names: impl IntoIterator<Item = &'a String>) -> Checked {
    let mut seen = BTreeSet::new();
    for name in names {
        ensure!(!name.trim().is_empty(), "{key} holds an empty name");
        ensure!(!name.contains(char::is_control), "{key}: {name:?} holds a control character");
        ensure!(seen.insert(name.trim().to_lowercase()), "{key} holds {name:?} twice");
    }
    Ok(())
}

fn ordered(key: &str, [low, high]: [f32; 2]) -> Checked {
    ensure!(low < high && (high - low).is_finite(), "{key} must be [lowest, highest]");
    Ok(())
}

impl Job {
    pub(super) fn check(&self) -> Checked {
        distinct("name", [&self.name])?;
        distinct("[sites]", self.sites.keys())?;
        self.check_numbers()?;
        self.check_custom_keys()?;
        let is_validated = self.training.folds.is_some() || !self.choose.is_empty();
        ensure!(
            self.makes_model() || !is_validated,
            "training.folds and [choose] do not apply to this kind of job"
        );
        if self.model.kind == Kind::Custom {
            return self.check_custom();
        }
        self.check_keys_apply()?;
        self.check_data()?;
        self.check_statistics()?;
        self.check_privacy()?;
        self.check_choices()
    }

    fn check_custom(&self) -> Checked {
        let Self { training, privacy, .. } = self;
        for (key, names) in [("metrics", &training.metrics), ("fit_metrics", &training.fit_metrics)]
        {
            let count = names.as_ref().map(Vec::len);
            within(&format!("the number of training.{key}"), count, 1..=MAX_METRICS)?;
            distinct(&format!("training.{key}"), names.iter().flatten())?;
        }
        self.check_privacy()?;
        within("training.batch", training.batch, 1..=privacy.expected_rows.unwrap_or(u32::MAX))
    }

    fn check_numbers(&self) -> Checked {
        let Self { model, training, privacy, .. } = self;
        within("model.threshold", model.threshold, 0.001..=0.999)?;
        within("model.bits", model.bits, tacita_models::quantise::FIXED_BITS)?;
        within("training.rounds", training.rounds, 1..=MAX_ROUNDS)?;
        within("training.min_sites", training.min_sites, 3..=MAX_SITES)?;
        within("training.seed", Some(training.seed), 0..=i64::MAX as u64)?;
        within("training.local_steps", training.local_steps, 1..=1_000_000)?;
        within("training.batch", training.batch.filter(|_| model.kind != Kind::Custom), 1..=4096)?;
        within("training.learning_rate", training.learning_rate, 1e-9..=1e3)?;
        within("training.server_learning_rate", training.server_learning_rate, 1e-9..=1e3)?;
        within("training.proximal", training.proximal, 0.0..=10.0)?;
        within("training.weight_decay", training.weight_decay, 0.0..=1.0)?;
        within("training.dropout", training.dropout, 0.0..=0.9)?;
        within("privacy.epsilon", self.epsilon(), 0.01..=1000.0)?;
        within("privacy.delta", Some(privacy.delta), 1e-15..=0.01)?;
        within("privacy.expected_rows", privacy.expected_rows, 1..=u32::MAX)?;
        within("privacy.colluders", Some(privacy.colluders), 0..=MAX_SITES)?;
        within("privacy.clip", privacy.clip, 1e-6..=1e6)
    }

    /// A key that would be ignored is a mistake.
    fn check_keys_apply(&self) -> Checked {
        let (settings, kind) = (self.settings(), self.model.kind);
        let is_shared = |key| SHARED_MODEL_KEYS.contains(&key) || STATISTICS_KEYS.contains(&key);
        for key in settings.keys("model").filter(|&key| !is_shared(key)) {
            let owner = if NETWORK_KEYS.contains(&key) { Kind::Network } else { Kind::Wisard };
            let owner = if TREE_KEYS.contains(&key) { Kind::Trees } else { owner };
            ensure!(owner == kind, "model.{key} does not apply to this kind of model");
        }
        ensure!(
            self.training.metrics.is_none(),
            "training.metrics applies only to kind = \"custom\""
        );
        for key in settings.keys("training") {
            let applies =
                kind == Kind::Network || ["seed", "rounds", "min_sites", "folds"].contains(&key);
            let applies = applies || (kind, key) == (Kind::Trees, "learning_rate");
            ensure!(applies, "training.{key} applies only to kind = \"network\"");
            ensure!(
                self.epsilon().is_none() || !LOCAL_KEYS.contains(&key),
                "training.{key} does not apply with an epsilon, where a round is one clipped step"
            );
        }
        ensure!(
            self.training.proximal.is_none() || self.training.algorithm != Some(Method::FedAvg),
            "training.proximal does not apply to \"fedavg\"; use \"fedprox\""
        );
        ensure!(
            self.model.layers.is_none() || self.model.start.is_none(),
            "give model.layers or model.start, not both"
        );
        Ok(())
    }

    fn check_data(&self) -> Checked {
        let data = &self.data;
        self.check_aim()?;
        let has_classes = self.aim() == Aim::Class;
        let classes = has_classes.then_some(data.classes.len());
        within("the number of data.classes", classes, 2..=MAX_CLASSES)?;
        distinct("data.classes", &data.classes)?;
        ensure!(
            self.model.threshold.is_none() || data.classes.len() == 2,
            "model.threshold needs exactly two classes"
        );
        ensure!(
            data.features.is_empty() == data.image.is_some(),
            "give either data.features, for tables, or data.image"
        );
        if let Some(shape) = &data.image {
            ensure!(
                matches!(shape.len(), 1 | 3),
                "data.image must be [channels, height, width], or [length] for flat arrays"
            );
            data.pixel_range.map_or(Ok(()), |range| ordered("data.pixel_range", range))?;
        } else {
            ensure!(
                data.label.is_some() == has_classes,
                "data.label must name the column that holds the class"
            );
            ensure!(data.pixel_range.is_none(), "data.pixel_range needs data.image");
            let key = if has_classes { "data.label" } else { "the outcome" };
            let columns = data.features.iter().chain(self.outcome_names());
            distinct(&format!("data.features with {key}"), columns)?;
        }
        within("the number of values in a row", Some(self.schema().width()), 1..=MAX_ROW_VALUES)?;
        let other_names = data.classes.iter().chain(self.outcome_names());
        tacita_plan::card::check_names(&self.schema(), other_names).map_err(|why| why.0)?;

        let features: BTreeSet<_> = data.features.iter().collect();
        let is_outcome =
            |name: &&String| data.target.iter().chain(&data.time).any(|it| it == *name);
        let numbers = data.ranges.keys().chain(data.missing.keys()).filter(|it| !is_outcome(it));
        for name in numbers.chain(data.categories.keys()) {
            ensure!(features.contains(name), "[data] describes {name:?}, which is not a feature");
        }
        for name in &data.may_differ {
            let is_image = data.image.is_some() && name == super::IMAGE;
            ensure!(is_image || features.contains(name), "data.may_differ: {name:?} is no feature");
        }
        for (name, range) in &data.ranges {
            ordered(&format!("the range of {name:?}"), *range)?;
        }
        for (name, codes) in &data.missing {
            ensure!(codes.iter().all(|x| x.is_finite()), "{name:?} has a code that is no number");
        }
        for (name, categories) in &data.categories {
            ensure!(categories.len() >= 2, "{name:?} needs at least two categories");
            ensure!(!data.ranges.contains_key(name), "{name:?} has both categories and a range");
            distinct(&format!("data.categories.{name}"), categories)?;
        }
        Ok(())
    }

    fn check_privacy(&self) -> Checked {
        let Self { data, privacy, .. } = self;
        if self.epsilon().is_none() {
            return Ok(());
        }
        ensure!(
            privacy.expected_rows.is_some(),
            "an epsilon needs privacy.expected_rows: roughly how many rows all sites hold together"
        );
        let bounded = |name| data.ranges.contains_key(name) || data.categories.contains_key(name);
        let columns = data.features.iter().chain(&data.target).chain(&data.time);
        let unbounded: Vec<_> = columns.filter(|&name| !bounded(name)).collect();
        ensure!(unbounded.is_empty(), "an epsilon needs data.ranges for {unbounded:?}");
        Ok(())
    }

    /// What `coordinate` and `join` need beyond `train`.
    pub(crate) fn check_federated(&self) -> Checked {
        let (sites, colluders) = (self.sites.len(), self.privacy.colluders);
        ensure!(self.coordinator.is_some(), "a federated job needs the coordinator's public key");
        let is_pair = sites == 2 && self.epsilon().is_some();
        ensure!(
            sites >= 3 || is_pair,
            "a federated job needs at least 3 [sites], or 2 with an epsilon, but has {sites}"
        );
        ensure!(sites <= MAX_SITES, "a job may have {MAX_SITES} [sites], but has {sites}");
        let mut keys: BTreeSet<_> = self.coordinator.iter().collect();
        for (name, key) in &self.sites {
            ensure!(keys.insert(key), "site {name:?} has the same key as another party");
        }
        ensure!(
            self.privacy.epsilon.is_some(),
            "a federated job must set privacy.epsilon: a number, or \"none\" to accept that sums \
             can reveal rows"
        );
        ensure!(
            colluders + 2 <= sites || (is_pair && colluders == 1),
            "{colluders} colluding sites need a roster of at least {}",
            colluders + 2
        );
        ensure!(
            !is_pair || self.training.min_sites.is_none(),
            "training.min_sites does not apply to two sites, which are both always needed"
        );
        // Any two cohorts must share an honest site, and each must hold two.
        let fewest = ((sites + colluders) / 2 + 1).max(colluders + 2).max(3);
        within("training.min_sites", self.training.min_sites, fewest..=sites)
    }
}
