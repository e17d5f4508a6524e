//! The keys of a custom job, which shares few with the built-in kinds.

use toml::{Table, Value};

use super::{Job, Kind, Method};

const MODEL_KEYS: [&str; 5] = ["kind", "reveal", "threshold", "start", "buffers"];
const TRAINING_KEYS: [&str; 3] = ["seed", "rounds", "min_sites"];
/// For the mean of what `fit` returns.
const AVERAGING_KEYS: [&str; 4] = ["algorithm", "server_learning_rate", "metrics", "fit_metrics"];
/// For steps on clipped gradients.
const PRIVATE_KEYS: [&str; 2] = ["learning_rate", "batch"];
/// What each call's `config` holds besides the job's.
const ROUND_KEYS: [&str; 2] = ["server_round", "server-round"];

impl Job {
    /// A key that would be ignored is a mistake.
    pub(super) fn check_custom_keys(&self) -> Result<(), String> {
        let Self { model, training, config, .. } = self;
        if model.kind != Kind::Custom {
            let own = [
                ("model.buffers", model.buffers.is_some()),
                ("training.fit_metrics", training.fit_metrics.is_some()),
                ("[config]", !config.is_empty()),
            ];
            let Some((key, _)) = own.iter().find(|(_, is_set)| *is_set) else { return Ok(()) };
            return Err(format!("{key} applies only to kind = \"custom\""));
        }
        let (settings, is_private) = (self.settings(), self.epsilon().is_some());
        for key in settings.keys("model") {
            ensure!(MODEL_KEYS.contains(&key), "model.{key} does not apply to a custom job");
        }
        for key in settings.keys("training").filter(|key| !TRAINING_KEYS.contains(key)) {
            let why = match (AVERAGING_KEYS.contains(&key), PRIVATE_KEYS.contains(&key)) {
                (true, _) if is_private => {
                    "does not apply with an epsilon, where only clipped gradients leave a site"
                }
                (_, true) if !is_private => {
                    "applies to a custom job only with an epsilon; put what fit reads in [config]"
                }
                (false, false) => "does not apply to a custom job; put what it reads in [config]",
                _ => continue,
            };
            return Err(format!("training.{key} {why}"));
        }
        ensure!(
            training.algorithm != Some(Method::FedProx),
            "in a custom job, \"fedprox\" is the trainer's own work: put its proximal_mu in [config]"
        );
        for key in ROUND_KEYS {
            ensure!(!config.contains_key(key), "config.{key} is set in each round, not by the job");
        }
        check_config("config", config)
    }
}

/// Flower's clients take nothing else.
fn check_config(path: &str, table: &Table) -> Result<(), String> {
    table.iter().try_for_each(|(key, value)| {
        let path = format!("{path}.{}", tacita_data::escape::terminal(key));
        match value {
            Value::Table(table) => check_config(&path, table),
            Value::Boolean(_) | Value::Integer(_) | Value::String(_) => Ok(()),
            Value::Float(number) if number.is_finite() => Ok(()),
            _ => Err(format!("{path} must be text, a finite number, true or false")),
        }
    })
}
