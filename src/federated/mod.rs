//! Training: on one machine, as the coordinator of a federated job, or as one of its sites.
//!
//! Every party holds the same job file. These calls work as `tacita train`, `tacita coordinate` and
//! `tacita join` do: they resume from their state folder, and write their progress to standard error.
//!
//! ```
//! use tacita::federated::{self, CoordinatorOptions, Examples, Input, SiteOptions};
//!
//! # let home = tempfile::tempdir()?;
//! # let at = |name: &str| home.path().join(name);
//! let key = |name: &str| tacita::keys::generate(&at(name)).map(|it| it.public());
//! let (hub, a, b, c) = (key("hub")?, key("a")?, key("b")?, key("c")?);
//! let text = format!(
//!     "name = 'cancer'
//!      coordinator = '{hub}'
//!      sites = {{ a = '{a}', b = '{b}', c = '{c}' }}
//!      model.kind = 'wisard'
//!      privacy.epsilon = 'none'
//!      [data]
//!      label = 'diagnosis'
//!      classes = ['benign', 'malignant']
//!      features = ['worst_radius', 'worst_texture']"
//! );
//! std::fs::write(at("job.toml"), text)?;
//! let job = federated::read_job(&at("job.toml"))?;
//!
//! let mut options = CoordinatorOptions::new(at("hub.key"), at("hub"));
//! options.listen = "127.0.0.1:0".into();
//! let listening = federated::listen(&job, &options)?;
//!
//! // Each site would be a machine of its own, with rows of its own.
//! let mut sites = Vec::new();
//! for name in ["a", "b", "c"] {
//!     let rows = Examples::read(job.job(), &["assets/cancer/train.csv"])?;
//!     let (job, server) = (job.clone(), listening.address().to_string());
//!     let options = SiteOptions::new(at(&format!("{name}.key")), server, at(name));
//!     sites.push(std::thread::spawn(move || federated::join(&job, &options, Input::rows(rows, None))));
//! }
//!
//! let outcome = federated::coordinate(listening, |_| Ok(()))?;
//! for site in sites {
//!     let own = site.join().unwrap()?;
//!     assert_eq!(own.model().unwrap().card(), outcome.model().unwrap().card());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod coordinator;
pub mod earlier;
mod rounds;
mod site;

use std::path::{Path, PathBuf};

pub use tacita_client::site::Options as SiteOptions;
pub use tacita_federation::aggregation::Agreement;
use tacita_federation::job::Kind;
pub use tacita_federation::{
    Examples, Input, Job, Metrics, Outcome, Product, Report, Round, Schedule, TestResult, custom,
    measures,
};
use tacita_federation::{Site, Step};
pub use tacita_server::coordinator::Coordination;

pub use self::coordinator::{CoordinatorOptions, coordinate, coordinate_with_hook, listen};
pub use self::site::{dry_run, join};
use crate::{Error, Result, compile, output};

/// Reads a federated job, with any model that it starts from.
pub fn read_job(path: &Path) -> Result<Agreement> {
    let schedule = Schedule::federated(&Job::load(path)?.priced_by(compile::query_bytes));
    schedule.and_then(Agreement::new).map_err(|cause| Error::in_file(path, cause))
}

/// Refuses a custom job, where rows are given or a model is expected.
pub fn require_built_in(job: &Job) -> Result {
    let why = "a custom job is run from Python, where each site brings its own trainer";
    if job.model.kind == Kind::Custom { Err(Error::input(why)) } else { Ok(()) }
}

/// Reads a job to [`train`] on this machine alone, for which it needs no keys.
pub fn read_local_job(path: &Path) -> Result<Schedule> {
    let job = Job::load(path)?.priced_by(compile::query_bytes);
    require_built_in(&job)?;
    Schedule::alone(&job).map_err(|cause| Error::in_file(path, cause))
}

/// Trains on this machine, calling `watch` after each step. The report's validation is free of
/// noise; under an epsilon, the outcome's `joint` report is the one with it.
pub fn train(
    schedule: &Schedule,
    training: Examples,
    test: Option<Examples>,
    watch: impl FnMut(&Report),
) -> Result<Outcome> {
    screen(schedule.job(), &training)?;
    training.require_every_class(schedule.job())?;
    let mut sites = [Site::new(schedule, Input::rows(training, test), None)?];
    let mut outcome = tacita_federation::train(schedule, &mut sites, watch)?;
    outcome.joint = schedule.job().epsilon().map(|_| outcome.report.clone());
    let Report { test, folds, .. } = sites[0].outcome().report.clone();
    outcome.report.test = test;
    // The joint figures of exact folds hide what Table 1 does.
    if outcome.joint.is_some() {
        outcome.report.folds = folds;
    }
    Ok(outcome)
}

/// Refuses training rows that cannot be what the job means, and shows any remarks on them.
pub(crate) fn screen(job: &Job, training: &Examples) -> Result {
    training.screen(job)?.iter().for_each(output::note);
    Ok(())
}

/// The usual place for a party's [report](Outcome::to_html), in its state folder.
pub fn report_path(state: &Path) -> PathBuf {
    state.join("report.html")
}

fn show_mended(files: &[PathBuf]) {
    for file in files {
        output::note(format_args!("{file:?} was damaged, and has been restored from its copy"));
    }
}

fn name(step: &Step) -> String {
    match (step.round, step.trial) {
        (Some(round), _) => format!("round {round}"),
        (_, Some(trial)) => format!("fit {trial} of the cross-validation"),
        _ => format!("the sum of {}", step.purpose),
    }
}
