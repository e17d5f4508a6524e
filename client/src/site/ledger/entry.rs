//! One job in the ledger, and how it differs from another.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tacita_crypto::domain;
use tacita_crypto::identity::{Identity, PublicKey};
use tacita_data::escape::quoted;
use tacita_federation::aggregation::Agreement;
use tacita_federation::privacy::Cost;
use tacita_federation::{Digest, Fingerprint};
use zeroize::Zeroizing;

use super::{hex, now};

/// Stands for the columns of a site's own trainer, which may read any.
const ANY_COLUMN: &str = "(any column)";

#[derive(Serialize, Deserialize)]
pub(in crate::site) struct Entry {
    time: String,
    pub(super) job: String,
    columns: BTreeSet<String>,
    roster: BTreeSet<PublicKey>,
    colluders: usize,
    /// A job's whole budget counts as spent from its first sum on.
    pub(super) epsilon: Option<f64>,
    pub(super) delta: f64,
    /// Of a job whose sums cover samples. Its epsilon alone does not tell what it adds to others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sampled: Option<Cost>,
    /// By column. Empty for a site's own trainer, and in format 1.
    #[serde(default)]
    rows: BTreeMap<String, Marks>,
}

/// A [`Fingerprint`] under the site's key, so that the ledger alone says nothing of the rows.
#[derive(PartialEq, Serialize, Deserialize)]
struct Marks {
    whole: String,
    ends: Vec<String>,
}

impl Entry {
    /// Without `columns`, nothing is known of the rows.
    pub fn new(agreement: &Agreement, identity: &Identity, columns: &[Fingerprint]) -> Self {
        // Ed25519 signs deterministically, and this signature is never sent.
        let key = postcard::to_stdvec(&identity.sign(domain::LEDGER_MARK.as_bytes()));
        let key = Zeroizing::new(key.expect("a signature serialises"));
        let mark = |digest: &Digest| hex(&domain::LEDGER_MARK.hash(&[&key, digest])[..8]);
        let marks = |Fingerprint { name, whole, ends }: &Fingerprint| {
            (name.clone(), Marks { whole: mark(whole), ends: ends.iter().map(mark).collect() })
        };
        let (job, rows) = (agreement.job(), columns.iter().map(marks).collect::<BTreeMap<_, _>>());
        let unknown = rows.is_empty().then(|| ANY_COLUMN.into());
        Self {
            time: now(),
            job: job.name.clone(),
            columns: rows.keys().cloned().chain(unknown).collect(),
            roster: agreement.roster().sites().iter().copied().collect(),
            colluders: job.privacy.colluders,
            epsilon: job.epsilon(),
            delta: job.privacy.delta,
            sampled: agreement.budget().filter(|budget| budget.sampling.is_some()),
            rows,
        }
    }

    /// The whole budget; `None` without an epsilon.
    pub(super) fn cost(&self) -> Option<Cost> {
        self.sampled.or_else(|| Some(Cost::within(self.epsilon?, self.delta)))
    }

    /// Of all the rows, under the site's key; `None` if nothing is known of them.
    pub fn fingerprint(&self) -> Option<String> {
        let marks = self.rows.iter().flat_map(|(name, marks)| [name, &marks.whole]);
        let parts: Vec<_> = marks.map(String::as_bytes).collect();
        (!parts.is_empty()).then(|| hex(&domain::LEDGER_MARK.hash(&parts)[..16]))
    }

    /// Whether both are known to be over the same sites, columns and rows.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        !self.rows.is_empty() && self.rows == earlier.rows && self.roster == earlier.roster
    }

    pub(super) fn shares_a_column(&self, earlier: &Self) -> bool {
        [self, earlier].iter().any(|entry| entry.columns.contains(ANY_COLUMN))
            || !self.columns.is_disjoint(&earlier.columns)
            || self.known_again(earlier).next().is_some()
    }

    /// What may differ between the two jobs' sums over the same columns.
    pub(super) fn difference_from(&self, earlier: &Self) -> Option<String> {
        if !self.shares_a_column(earlier) {
            None
        } else if self.roster != earlier.roster {
            Some("over another roster".into())
        } else if self.rows.is_empty() || earlier.rows.is_empty() {
            Some("and the ledger cannot tell whether this site's rows were the same".into())
        } else {
            let (name, _) = self.known_again(earlier).find(|(_, unchanged)| !unchanged)?;
            Some(format!("and this site's rows have changed since, in {}", quoted(name)))
        }
    }

    /// The columns that `earlier` had too, by name or by content, and whether each is unchanged.
    fn known_again<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = (&'a str, bool)> {
        let wholes: BTreeSet<_> = earlier.rows.values().map(|marks| &marks.whole).collect();
        let ends: BTreeSet<_> = earlier.rows.values().flat_map(|marks| &marks.ends).collect();
        self.rows.iter().filter_map(move |(name, marks)| match earlier.rows.get(name) {
            Some(before) => Some((name.as_str(), before.whole == marks.whole)),
            None => (marks.ends.iter().any(|end| ends.contains(end)))
                .then(|| (name.as_str(), wholes.contains(&marks.whole))),
        })
    }
}
