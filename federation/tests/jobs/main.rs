//! Whole built-in jobs, with several sites in one process and a plain sum.

mod cards;
mod cheap;
mod mistakes;
mod network;
mod numbers;
mod risks;
mod statistics;
mod sums;
mod trees;
mod validation;

use std::path::Path;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tacita_data::Rows;
use tacita_federation::{
    Confusion, Coordinator, Error, Examples, Input, Job, Report, Request, Schedule, Site, Targets,
    Words, plain_sum,
};
use tacita_plan::{Answer, Model};

const OPEN: &str = "epsilon = 'none'";
const LOGISTIC: &str = "kind = 'network'\nlayers = []\nreveal = 'scores'";
const WISARD: &str = "kind = 'wisard'";

/// A job of three sites, on the columns `a` and `b`.
fn table_job(data: &str, model: &str, privacy: &str) -> Schedule {
    job(&format!("label = 'y'\nfeatures = ['a', 'b']\n{data}"), model, privacy)
}

/// The same with noise, and ranges to go with it.
fn private_job(ranges: &str, model: &str, epsilon: u32, rows: u32) -> Schedule {
    table_job(ranges, model, &format!("epsilon = {epsilon}\nexpected_rows = {rows}"))
}

fn job(data: &str, model: &str, privacy: &str) -> Schedule {
    any_job(&format!("classes = [0, 1]\n{data}"), model, privacy).unwrap()
}

fn any_job(data: &str, model: &str, privacy: &str) -> Result<Schedule, Error> {
    let text = format!(
        "name = 'test'\ncoordinator = 'k'\nsites = {{ a = 'a', b = 'b', c = 'c' }}
        [data]\n{data}\n[model]\n{model}\n[privacy]\n{privacy}"
    );
    Schedule::federated(&Job::parse(&text, Path::new(""))?)
}

/// `a` is from 50 to 90, and the log odds rise by 0.1 with each unit of it, from `odds_at_70`.
/// `b` says nothing, and is made from the row's number and a random fraction.
fn patients(rows: usize, seed: u64, odds_at_70: f32, b: impl Fn(usize, f32) -> f32) -> Examples {
    let mut random = StdRng::seed_from_u64(seed);
    let (mut values, mut labels) = (Vec::new(), Vec::new());
    for row in 0..rows {
        let a: f32 = random.random_range(50.0..90.0);
        let odds = odds_at_70 * (0.1 * (a - 70.0)).exp();
        labels.push(random.random_bool((odds / (1.0 + odds)).into()).into());
        values.extend([a, b(row, random.random())]);
    }
    Examples::labelled(Rows::new(2, values), labels)
}

fn open(schedule: &Schedule, training: Examples, test: Option<Examples>) -> Site {
    Site::new(schedule, Input::rows(training, test), None).unwrap()
}

fn train(schedule: &Schedule, sites: &mut [Site]) -> Result<(Model, Report), Error> {
    let outcome = tacita_federation::train(schedule, sites, |_| {})?;
    Ok((outcome.model().unwrap().clone(), outcome.report))
}

fn run(schedule: &Schedule, parts: [Examples; 3]) -> Result<(Model, Report), Error> {
    train(schedule, &mut parts.map(|part| open(schedule, part.clone(), Some(part))))
}

fn confusion(report: &Report) -> &Confusion {
    report.measures().and_then(|it| it.confusion.as_ref()).expect("a test")
}

fn labels(examples: &mut Examples) -> &mut Vec<u32> {
    let Targets::Classes(labels) = &mut examples.targets else { panic!("no classes") };
    labels
}

/// The chance of the second class.
fn risk(model: &Model, row: &[f32]) -> f64 {
    match &model.predict(&Rows::new(row.len(), row.into()), 0).unwrap()[0][0] {
        Answer::Class { scores, .. } => scores[1],
        _ => unreachable!("a job has classes"),
    }
}

fn ask(site: &mut Site, request: &Request) -> Result<Words, Error> {
    site.answer(request, |_| Ok(()))
}

fn sum(sites: &mut [Site], request: &Request) -> Words {
    plain_sum(sites, request).unwrap()
}
