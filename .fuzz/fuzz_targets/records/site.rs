//! A site's ledger, with what it takes from the module around it.

#[path = "../../../client/src/site/ledger/mod.rs"]
#[allow(dead_code)]
mod ledger;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ledger::{Entry, Ledger};
use tacita_federation::aggregation::Agreement;
use tacita_federation::{Job, Schedule};
use tacita_fuzz::jobs::{self, SITES};

const LIMIT_DELTA: f64 = 1e-6;

type Result<T> = std::result::Result<T, Error>;

#[allow(dead_code)]
enum Error {
    Comparable { earlier: String, difference: String },
    OverLimit { total: f64, limit: f64 },
    Unlimited { limit: f64 },
    Ledger { path: PathBuf, cause: String },
}

/// A job with an epsilon, and one without.
static NEW: LazyLock<[Entry; 2]> = LazyLock::new(|| {
    let files = jobs::files();
    [&files[0], &files[1]].map(|file| {
        let job = Job::parse(&jobs::federated(file), Path::new("")).unwrap();
        let agreement = Agreement::new(Schedule::federated(&job).unwrap()).unwrap();
        Entry::new(&agreement, &SITES[0], jobs::site(&agreement, None).unwrap().columns())
    })
});

pub fn read_ledger(text: &[u8]) -> Option<()> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("site.ledger"), text).unwrap();
    let ledger = Ledger::beside(&folder.path().join("site.key"), false);
    NEW.iter().try_for_each(|new| ledger.check(new).ok().map(drop))
}
