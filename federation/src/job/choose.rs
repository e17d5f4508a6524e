//! `[choose]`: a short list of settings, among which cross-validation picks.

use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::{Job, within};

const MAX_FOLDS: u32 = 20;
const MAX_CANDIDATES: usize = 16;
/// They say what the job makes, or how it is run, and not how well.
const FIXED: [&str; 8] =
    ["kind", "reveal", "threshold", "start", "summary", "folds", "min_sites", "seed"];

impl Job {
    pub(super) fn check_choices(&self) -> Result<(), String> {
        within("training.folds", self.training.folds, 2..=MAX_FOLDS)?;
        if self.choose.is_empty() {
            return Ok(());
        }
        ensure!(self.training.folds.is_some(), "[choose] needs training.folds, such as 5");
        ensure!(
            self.epsilon().is_none(),
            "[choose] does not go with an epsilon: every setting's folds would take their part of it, \
             and leave little for the model"
        );
        self.candidates().map(drop)
    }

    /// The job under each combination of the values to choose from, with those as text. Without
    /// `[choose]`, that is the job itself.
    pub(crate) fn candidates(&self) -> Result<Vec<(String, Self)>, String> {
        let mut candidates = vec![(Vec::new(), Self { choose: Table::new(), ..self.clone() })];
        for (section, keys) in &self.choose {
            let keys = keys.as_table().filter(|_| ["model", "training"].contains(&&section[..]));
            let form =
                "[choose] takes keys of [model] and [training], as in model.depth = [2, 3, 4]";
            for (key, values) in keys.ok_or(form)? {
                let name = tacita_data::escape::terminal(&format!("{section}.{key}")).into_owned();
                ensure!(!FIXED.contains(&&key[..]), "[choose]: {name} cannot be chosen");
                let values = values.as_array().filter(|values| !values.is_empty());
                let values =
                    values.ok_or_else(|| format!("[choose]: {name} must be a list of values"))?;
                within(
                    "the number of settings in [choose]",
                    Some(candidates.len() * values.len()),
                    1..=MAX_CANDIDATES,
                )?;
                let with = |(names, job): &(Vec<String>, Self), value: &Value| {
                    let mut job = job.clone();
                    match &section[..] {
                        "model" => set(&mut job.model, key, value),
                        _ => set(&mut job.training, key, value),
                    }
                    .map_err(|why| format!("[choose]: {name}: {why}"))?;
                    Ok(([&names[..], &[format!("{name} = {value}")]].concat(), job))
                };
                let all =
                    candidates.iter().flat_map(|it| values.iter().map(move |value| (it, value)));
                candidates =
                    all.map(|(it, value)| with(it, value)).collect::<Result<_, String>>()?;
            }
        }
        let checked = |(names, job): (Vec<String>, Self)| {
            let name = names.join(", ");
            if !name.is_empty() {
                job.check().map_err(|why| format!("with {name}: {why}"))?;
            }
            Ok((name, job))
        };
        candidates.into_iter().map(checked).collect()
    }
}

fn set<T: Serialize + DeserializeOwned>(
    section: &mut T,
    key: &str,
    value: &Value,
) -> Result<(), String> {
    let mut table = Table::try_from(&*section).expect("a section came from TOML");
    ensure!(table.insert(key.into(), value.clone()).is_none(), "its own section sets it too");
    *section = table
        .try_into()
        .map_err(|it: toml::de::Error| tacita_data::escape::terminal(it.message()).into_owned())?;
    Ok(())
}
