//! Small jobs of every kind, with a site for each.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use tacita_crypto::identity::Identity;
use tacita_data::Rows;
use tacita_federation::aggregation::{Cohort, Roster, Round};
use tacita_federation::custom::{
    Array, ClippedSum, Evaluation, Fitted, Parameters, PrivateTrainer, Trainer, Values,
};
use tacita_federation::job::{Aim, Kind};
use tacita_federation::{Account, Examples, Input, Job, Metrics, Result, Schedule, Site};

const ROWS: usize = 60;

const FEATURES: &str = "features = ['a', 'b']\ncategories = { b = ['u', 'v'] }";
const CLASS: &str = "label = 'y'\nclasses = [0, 1]\nranges = { a = [0, 9] }";
const NUMBER: &str = "target = 'y'\nranges = { a = [0, 9], y = [0, 9] }";
const SURVIVAL: &str = "time = 't'\nevent = 'y'\nranges = { a = [0, 9], t = [0, 9] }";
const PRIVATE: &str = "[privacy]\nepsilon = 100.0\nexpected_rows = 60";

const NETWORK: &str = "kind = 'network'\nlayers = ['dense 2', 'relu']\n[training]\nrounds = 2";
const WISARD: &str = "kind = 'wisard'\nrams = 4\ntuple = 2\naddress_bits = 2";
const TREES: &str = "kind = 'trees'\ntrees = 2\ndepth = 2\nbins = 4";
const CURVES: &str = "kind = 'summary'\ntimes = [2, 4, 6]";
const CHOSEN: &str = "kind = 'logistic'\n[training]\nfolds = 2\n[choose]\nmodel.ridge = [1.0, 9.0]";
const CUSTOM: &str = "name = 'fuzz'\n[model]\nkind = 'custom'\n[training]\nrounds = 2";

/// The files of [`SCHEDULES`].
pub fn files() -> Vec<String> {
    let file = |(outcome, model)| {
        format!("name = 'fuzz'\n[data]\n{FEATURES}\n{outcome}\n[model]\n{model}")
    };
    let either_way = [
        (CLASS, NETWORK),
        (CLASS, WISARD),
        (CLASS, TREES),
        (CLASS, "kind = 'logistic'"),
        (NUMBER, "kind = 'linear'"),
        (SURVIVAL, CURVES),
    ];
    let without_noise = [
        (NUMBER, NETWORK),
        (NUMBER, TREES),
        (NUMBER, "kind = 'poisson'"),
        (SURVIVAL, "kind = 'cox'"),
        (CLASS, "kind = 'summary'"),
        (CLASS, CHOSEN),
    ];
    let either_way = either_way.map(file).into_iter().chain([CUSTOM.into()]);
    let both_ways = either_way.flat_map(|file| [format!("{file}\n{PRIVATE}"), file]);
    both_ways.chain(without_noise.map(file)).collect()
}

pub static SCHEDULES: LazyLock<Vec<Schedule>> = LazyLock::new(|| {
    let schedule = |file: &String| {
        let job = Job::parse(file, Path::new("")).unwrap();
        let is_custom = job.model.kind == Kind::Custom;
        let job = if is_custom { job.with_arrays(Parameters::new(&arrays(0.0))) } else { job };
        Schedule::alone(&job).unwrap()
    };
    files().iter().map(schedule).collect()
});

/// One of [`files`], for three of [`SITES`] and the fourth as their coordinator.
pub fn federated(file: &str) -> String {
    let [a, b, c, hub] = SITES.each_ref().map(Identity::public);
    let waiver = if file.contains(PRIVATE) { "" } else { "[privacy]\nepsilon = 'none'" };
    format!(
        "coordinator = '{hub}'\nsites = {{ a = '{a}', b = '{b}', c = '{c}' }}\n{file}\n{waiver}"
    )
}

/// The job whose counts can be kept.
pub fn counting() -> &'static Job {
    let mut jobs = SCHEDULES.iter().map(Schedule::job);
    jobs.find(|job| job.model.kind == Kind::Wisard && job.epsilon().is_none()).unwrap()
}

/// The keys of the sites in [`round`].
pub static SITES: LazyLock<[Identity; 4]> =
    LazyLock::new(|| [(); 4].map(|()| Identity::generate()));

/// A sum that may go on without one site.
pub fn round() -> Round {
    let roster = Roster::new([0; 32], SITES.iter().map(Identity::public).collect(), Some(3), 0);
    Round::new(Arc::new(roster.unwrap()), 0, [0; 32], Cohort::Quorum)
}

/// A site for any of [`SCHEDULES`].
pub fn site(schedule: &Schedule, saved: Option<Account>) -> Result<Site> {
    let job = schedule.job();
    let input = match (job.model.kind, job.epsilon()) {
        (Kind::Custom, None) => Input::Trainer(Box::new(Steady)),
        (Kind::Custom, Some(_)) => Input::PrivateTrainer(Box::new(Steady)),
        _ => Input::rows(examples(job), Some(examples(job))),
    };
    Site::new(schedule, input, saved)
}

/// A few rows for any of those jobs that takes rows.
pub fn examples(job: &Job) -> Examples {
    let values = (0..ROWS).flat_map(|row| [row * 7 % 9, row % 2, 1 - row % 2]);
    let outcome = |row: usize| {
        let (number, class) = (1 + row % 7, usize::from(row * 7 % 9 + row % 5 > 5));
        match job.aim() {
            Aim::Class => vec![class],
            Aim::Number => vec![number],
            _ => vec![number, class],
        }
    };
    let cells: Vec<_> = (0..ROWS).flat_map(outcome).map(|cell| cell as f32).collect();
    let rows = Rows::new(3, values.map(|value| value as f32).collect());
    Examples::with_outcomes(job, rows, &cells).unwrap()
}

fn arrays(weight: f32) -> Vec<Array> {
    vec![Array::new(vec![2], Values::F32(vec![weight; 2]))]
}

/// A trainer whose answers do not depend on what it is given.
struct Steady;

fn evaluation() -> Evaluation {
    Evaluation { metrics: Metrics::from([("loss".into(), 0.5)]), rows: ROWS as u64 }
}

impl Trainer for Steady {
    fn fit(&mut self, _: &Parameters, round: u32) -> Result<Fitted> {
        let Evaluation { metrics, rows } = evaluation();
        Ok(Fitted { arrays: arrays(round as f32 / 8.0), rows, metrics })
    }

    fn evaluate(&mut self, _: &Parameters, _: u32) -> Result<Evaluation> {
        Ok(evaluation())
    }
}

impl PrivateTrainer for Steady {
    fn rows(&self) -> usize {
        ROWS
    }

    fn gradients(
        &mut self,
        _: &Parameters,
        _: u32,
        rows: &[usize],
        mut sum: ClippedSum,
    ) -> Result<ClippedSum> {
        rows.iter().try_for_each(|_| sum.add(&[0.5, -0.5])).map(|()| sum)
    }

    fn evaluate(&mut self, _: &Parameters, _: u32) -> Result<Evaluation> {
        Ok(evaluation())
    }
}
