//! What a report says of the job itself: who took part, with which variables and settings, and what
//! left them.

use std::time::SystemTime;

use super::{Release, Report};
use crate::Schedule;
use crate::job::Job;
use crate::page::{Cell, Page};

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A longer list of variables is cut short.
const MOST_VARIABLES: usize = 200;

/// The present moment, in RFC 3339.
pub(super) fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

fn row<const N: usize>(name: &str, cells: [String; N]) -> (String, Vec<Cell>) {
    (name.into(), cells.map(Cell::from).into())
}

pub(super) fn write(schedule: &Schedule, page: &mut Page) {
    let job = schedule.job();
    page.heading("The study");
    let time = now().replace('T', " at ").replace('Z', " UTC");
    let facts = [
        ("Job", job.name.clone()),
        ("Written", time),
        ("Software", format!("Tacita {VERSION}")),
        ("Job hash", job.hash()),
    ];
    page.listing(&[], &facts.map(|(name, value)| row(name, [value])));
    page.note("The hash covers every key of the job file. It is the same in each party's report and audit log.");
    if schedule.sites() > 1 {
        page.subheading("Sites");
        let sites = job.sites.iter().map(|(name, key)| row(name, [key.clone()]));
        let coordinator = job.coordinator.iter().map(|key| row("(the coordinator)", [key.clone()]));
        page.listing(&["Name", "Public key"], &sites.chain(coordinator).collect::<Vec<_>>());
    }
    variables(job, page);
    settings(job, page);
}

fn variables(job: &Job, page: &mut Page) {
    let data = &job.data;
    let describe = |name: &String, role: &str| {
        let values = match (data.categories.get(name), data.ranges.get(name)) {
            _ if data.label.as_ref() == Some(name) => data.classes.join(", "),
            _ if data.event.as_ref() == Some(name) => "1 for an event, 0 if censored".into(),
            (Some(categories), _) => categories.join(", "),
            (_, Some([low, high])) => format!("a number from {low} to {high}"),
            _ => "a number".into(),
        };
        let codes: Vec<_> =
            data.missing.get(name).into_iter().flatten().map(f32::to_string).collect();
        let gaps = if codes.is_empty() {
            String::new()
        } else {
            format!("; not measured: {}", codes.join(", "))
        };
        row(name, [role.into(), values + &gaps])
    };
    let role = if job.makes_model() { "predictor" } else { "described" };
    let mut rows: Vec<_> = job.outcome_names().map(|name| describe(name, "outcome")).collect();
    rows.extend(data.features.iter().take(MOST_VARIABLES).map(|name| describe(name, role)));
    if let Some(shape) = &data.image {
        let shape: Vec<_> = shape.iter().map(usize::to_string).collect();
        rows.push(row("(an array)", [role.into(), format!("{} numbers", shape.join(" × "))]));
        if data.label.is_none() && !data.classes.is_empty() {
            rows.push(row("(its class)", ["outcome".into(), data.classes.join(", ")]));
        }
    }
    if data.features.len() > MOST_VARIABLES {
        rows.push(row(&format!("and {} more", data.features.len() - MOST_VARIABLES), []));
    }
    if !rows.is_empty() {
        page.subheading("Variables");
        page.listing(&["Column", "Role", "Values"], &rows);
    }
    if !data.ranges.is_empty() {
        page.note(match job.epsilon() {
            Some(_) => "Any value outside its column's range was cut to that range. Only its own site was told of it.",
            None if job.model.kind.is_statistical() => "Every training value lies within its column's range.",
            None => "Any value outside its column's range is in Table 1 as it stands. Only its own site was told of it.",
        });
    }
}

fn settings(job: &Job, page: &mut Page) {
    let settings = job.settings();
    let setting = |(path, value): (&[String], &str)| {
        let is_shown = match path {
            [section, key, ..] if section == "privacy" => {
                job.epsilon().is_some() || key == "epsilon"
            }
            [section, key, ..] if section == "data" => {
                ["may_differ", "pixel_range"].contains(&&key[..])
            }
            // A custom job may have thousands, which the hash of its start covers.
            [key] if key.starts_with("array ") => false,
            [section, ..] => !["name", "coordinator", "sites"].contains(&&section[..]),
            [] => false,
        };
        // A key of single precision has come back with the digits of a double.
        let single = value
            .parse()
            .ok()
            .filter(|&it: &f64| value.contains('.') && f64::from(it as f32) == it);
        is_shown.then(|| {
            row(&path.join("."), [single.map_or(value.into(), |it| (it as f32).to_string())])
        })
    };
    page.subheading("Settings");
    page.listing(&["Key", "Value"], &settings.entries().filter_map(setting).collect::<Vec<_>>());
    page.note("Any other key has this version's default.");
}

/// `has_own` says whether the page holds figures of this party's own rows.
pub(super) fn write_releases(report: &Report, schedule: &Schedule, has_own: bool, page: &mut Page) {
    let (job, sites) = (schedule.job(), schedule.sites());
    page.heading("What was released");
    page.text(&match sites {
        1 => "All rows were on one machine, and nothing was sent. The results were made from these sums over them.".into(),
        _ => format!(
            "No row left its site. Each site sent only masked numbers, from which the coordinator and the \
             {sites} sites learnt the sums below. All results{} were made from those sums.",
            if job.makes_model() { ", and the model that every party now holds," } else { "" }
        ),
    });
    let release = |Release { purpose, times, words }: &Release| {
        row(purpose, [times.to_string(), words.to_string()])
    };
    page.table(
        &["The sum of", "Times", "Numbers"],
        &report.releases.iter().map(release).collect::<Vec<_>>(),
    );

    page.heading("Privacy");
    match report.epsilon_spent.zip(job.epsilon()) {
        Some((spent, limit)) => {
            let (delta, colluders) = (job.privacy.delta, job.privacy.colluders.min(sites - 1));
            let against = match sites {
                1 => String::new(),
                _ => format!(", even if the coordinator colludes with {colluders} of the sites"),
            };
            page.text(&format!(
                "The job spent epsilon {spent:.2} of {limit}, at delta {delta:e}. Noise in every sum gives \
                 each row that differential privacy{against}. A patient with several rows is protected less."
            ));
        }
        None => page.text(
            "There is no differential privacy. The sums are exact, and they or a model can reveal rows, \
             above all unusual ones, or those of a class that only one site holds.",
        ),
    }
    if job.epsilon().is_none()
        && sites > 1
        && report.measures().or(report.folds.as_ref()).is_some_and(|it| !it.roc.is_empty())
    {
        page.text(
            "The sums behind the ROC curve can show the class of a validated patient to a party that \
             knows that patient's other values. The curves in this report are too coarse for that, \
             except where a whole stretch of them is of one class.",
        );
    }
    if schedule.steps().iter().any(|step| step.may_miss_sites) {
        let least = job.threshold();
        page.text(&format!(
            "A round could go on with {least} sites. Comparing rounds with and without a site tells of that site's updates."
        ));
    }
    if has_own {
        page.text(match sites {
            1 => "The figures without noise are outside that guarantee.",
            _ => "This site's own figures were sent to no one, and carry no noise. The coordinator's report is the same without them.",
        });
    }
}
