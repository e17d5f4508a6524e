//! A job as a flat list of keys and values, for hashing and comparing.

use std::collections::BTreeMap;

use serde::Serialize;
use toml::Value;

use super::Job;
use crate::sum::{digest, to_bytes};
use crate::{Bulk, Digest};

/// Changes whenever the same job file would lead to different sums.
const DOMAIN: &[u8] = b"tacita job 2";

/// How much of a value a message shows.
const SHOWN_CHARACTERS: usize = 200;
/// How many differences it shows.
const SHOWN_DIFFERENCES: usize = 20;

/// Each key's path, with its value as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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

    /// What a peer needs for [`Self::differences`]: keys and values in turn.
    pub fn listing(&self) -> Vec<u8> {
        self.entries().flat_map(|(path, value)| to_bytes(&(path.join("."), value))).collect()
    }

    /// A line for each of the first keys that differ from a peer's [listing](Self::listing), safe to
    /// print whatever that holds. It is read in place, so no number of entries takes more memory.
    pub fn differences(&self, mut listing: &[u8]) -> Vec<String> {
        let (mut shown, mut more) = (BTreeMap::new(), 0);
        let mut compare = |key: &str, here: Option<&str>, there: Option<&str>| {
            if here != there && shown.len() == SHOWN_DIFFERENCES {
                more += 1;
            } else if here != there {
                let show = |value: Option<&str>| value.map_or("not set".into(), printable);
                shown.insert(printable(key), [here, there].map(show));
            }
        };
        let mut ours: BTreeMap<_, _> =
            self.entries().map(|(path, value)| (path.join("."), value)).collect();
        while let Ok(((key, value), rest)) = postcard::take_from_bytes::<(&str, &str)>(listing) {
            compare(key, ours.remove(key), Some(value));
            listing = rest;
        }
        ours.into_iter().for_each(|(key, value)| compare(&key, Some(value), None));
        let line = |(key, [here, there]): (String, [String; 2])| {
            format!("{key} is {here} here, but {there} there")
        };
        let rest = (more > 0).then(|| format!("and {more} more"));
        shown.into_iter().map(line).chain(rest).collect()
    }
}

/// The start of a peer's text, safe for a terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut shown: String = text.chars().take(SHOWN_CHARACTERS).collect();
    if shown.len() < text.len() {
        shown += "...";
    }
    tacita_data::escape::terminal(&shown).into()
}
