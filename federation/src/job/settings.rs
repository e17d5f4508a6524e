//! A job as a flat list of keys and values, for hashing and comparing.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use toml::Value;

use super::Job;
use crate::sum::{digest, to_bytes};
use crate::{Bulk, Digest};

/// Changes whenever the same job file would lead to different sums.
const DOMAIN: &[u8] = b"tacita job 2";

/// How much of a value a message shows.
const SHOWN_CHARACTERS: usize = 200;

/// Each key's path, with its value as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings(BTreeMap<Vec<String>, String>);

impl Settings {
    pub(super) fn of(job: &Job) -> Self {
        let mut settings = Self(BTreeMap::new());
        settings.insert(Vec::new(), Value::try_from(job).expect("a job came from TOML"));
        let arrays = (!job.first.labels.is_empty()).then(|| job.first.digest());
        if let Some(start) = job.start.as_ref().map(Bulk::digest).or(arrays) {
            // Parties may keep the same file under different names.
            let hash: String = start.iter().map(|byte| format!("{byte:02x}")).collect();
            settings
                .0
                .insert(vec!["model".into(), "start".into()], format!("a file with hash {hash}"));
        }
        for (place, form) in job.first.arrays.forms().iter().enumerate() {
            settings.0.insert(vec![format!("array {place}")], form.to_string());
        }
        settings
    }

    fn insert(&mut self, path: Vec<String>, value: Value) {
        match value {
            Value::Table(table) => table
                .into_iter()
                .for_each(|(key, value)| self.insert([&path[..], &[key]].concat(), value)),
            Value::Array(items) if items.is_empty() => {}
            value => drop(self.0.insert(path, value.to_string())),
        }
    }

    /// The keys that `section` sets.
    pub(super) fn keys(&self, section: &str) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(move |path| match &path[..] {
            [first, key, ..] if first == section => Some(key.as_str()),
            _ => None,
        })
    }

    /// Each key's path, with its value as text.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&[String], &str)> {
        self.0.iter().map(|(path, value)| (&path[..], &value[..]))
    }

    /// The job's identity.
    pub fn digest(&self) -> Digest {
        digest(&[DOMAIN, &to_bytes(self)])
    }

    /// The digest under another domain, of the keys that `counts` picks.
    pub(crate) fn digest_of(mut self, domain: &[u8], counts: impl Fn(&[String]) -> bool) -> Digest {
        self.0.retain(|path, _| counts(path));
        digest(&[domain, &to_bytes(&self)])
    }

    /// A line for each key that differs, safe to print whatever `theirs` holds.
    pub fn differences(&self, theirs: &Self) -> Vec<String> {
        let show = |value: Option<&String>| value.map_or("not set".into(), |text| printable(text));
        let paths: BTreeSet<_> = self.0.keys().chain(theirs.0.keys()).collect();
        let line = |path: &Vec<String>| {
            let (here, there) = (self.0.get(path), theirs.0.get(path));
            (here != there).then(|| {
                let key = printable(&path.join("."));
                format!("{key} is {} here, but {} there", show(here), show(there))
            })
        };
        paths.into_iter().filter_map(line).collect()
    }
}

fn printable(text: &str) -> String {
    let mut shown: String = text.chars().take(SHOWN_CHARACTERS).collect();
    if shown.len() < text.len() {
        shown += "...";
    }
    tacita_data::escape::terminal(&shown).into()
}
