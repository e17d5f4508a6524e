//! What a site's ledger lets it join.

use super::processes::run_job;
use super::*;
use crate::support::Finished;

const COLUMNS: [&str; 4] = ["worst_radius", "worst_texture", "worst_concave_points", "diagnosis"];

/// A consortium whose sites have taken part in one job.
fn after_a_job(privacy: &str) -> Consortium {
    let consortium = Consortium::new(&[WISARD, privacy]);
    run_job(&consortium);
    consortium
}

impl Consortium {
    /// Whether `east` would join another job, once `edit` has had its text and that of the rows.
    fn try_edited(&self, privacy: &str, flags: &str, edit: impl Fn(String) -> String) -> Finished {
        self.write_job("next.toml", &SITES, &[NETWORK, privacy]);
        for (from, to) in
            [("next.toml", "next.toml"), ("east.csv", "next.csv"), ("east-test.csv", "test.csv")]
        {
            self.sandbox.write(to, edit(self.sandbox.read(from)));
        }
        self.sandbox.run(&format!(
            "join next.toml --data next.csv --test test.csv --key east.key --server 127.0.0.1:9 \
             --state next --dry-run {flags}"
        ))
    }

    fn try_job(&self, privacy: &str, flags: &str) -> Finished {
        self.try_edited(privacy, flags, |text| text)
    }
}

fn replacing<'a>(names: &'a [&str]) -> impl Fn(String) -> String + 'a {
    let line = |name: &str| format!("{name} = \"{}\"\n", identity(name).public());
    move |text| {
        let new: String = names.iter().copied().map(line).collect();
        text.replace(&[line("south"), line("west")].concat(), &new)
    }
}

/// Repeats the last row of a table with this many lines.
fn with_another_row(text: String, lines: usize) -> String {
    let last = text.lines().last().filter(|_| text.lines().count() == lines);
    last.map_or(text.clone(), |last| format!("{text}{last}\n"))
}

fn renamed(text: String) -> String {
    COLUMNS.iter().fold(text, |text, name| text.replace(name, &format!("new_{name}")))
}

#[test]
fn without_an_epsilon_any_other_roster_is_refused() {
    let consortium = after_a_job(NOISE);
    for others in [&["south"][..], &["south", "west", "new"], &["a", "b"], &["a", "b", "c", "d"]] {
        let try_job = |privacy, flags| consortium.try_edited(privacy, flags, replacing(others));
        try_job(NO_NOISE, "").fails(2, &["another roster", "--accept-changes"]);
        try_job(NO_NOISE, "--accept-roster").succeeds();
        try_job(NOISE, "").fails(0, &["Earlier jobs on these columns: 1", "spent epsilon 4.00"]);
    }
    consortium.try_job(NO_NOISE, "").succeeds();
}

#[test]
fn a_link_to_the_key_leads_to_the_same_ledger() {
    let consortium = after_a_job(NO_NOISE);
    let sandbox = &consortium.sandbox;
    std::fs::rename(sandbox.path("east.key"), sandbox.path("real.key")).unwrap();
    std::os::unix::fs::symlink("real.key", sandbox.path("east.key")).unwrap();
    let refuses =
        || consortium.try_edited(NO_NOISE, "", replacing(&["a", "b"])).fails(2, &["roster"]);
    refuses();
    for file in ["ledger", "ledger.seal"] {
        let [from, to] = ["east", "real"].map(|name| sandbox.path(&format!("{name}.{file}")));
        std::fs::rename(from, to).unwrap();
    }
    refuses();
}

#[test]
fn without_an_epsilon_any_other_rows_are_refused_under_any_name() {
    let consortium = after_a_job(NO_NOISE);
    let lines = |file| consortium.sandbox.read(file).lines().count();
    let try_job = |edit: &dyn Fn(String) -> String| consortium.try_edited(NO_NOISE, "", edit);
    for file in ["east.csv", "east-test.csv"] {
        let longer = |text| with_another_row(text, lines(file));
        try_job(&longer).fails(2, &["rows have changed", "--accept-changes"]);
        try_job(&|text| renamed(longer(text))).fails(2, &["rows have changed", "new "]);
        consortium.try_edited(NO_NOISE, "--accept-changes", longer).succeeds();
    }
    try_job(&|text| text.replacen(",benign\n", ",malignant\n", 1)).fails(2, &["\"diagnosis\""]);
    try_job(&|text| renamed(replacing(&["a", "b"])(text))).fails(2, &["another roster"]);

    // The same rows are the same, however a job names, orders or picks their columns and classes.
    try_job(&renamed).succeeds();
    try_job(&|text| text.replace(r#""benign", "malignant""#, r#""malignant", "benign""#))
        .succeeds();
    let other_column = |text: String| match text.contains("[sites]") {
        true => text.replace("worst_texture", "mean_texture"),
        false => text,
    };
    try_job(&other_column).succeeds();
}

#[test]
fn what_was_accepted_once_is_not_asked_about_again() {
    let consortium = after_a_job(NO_NOISE);
    let (sandbox, rows) = (&consortium.sandbox, consortium.sandbox.read("east.csv"));
    sandbox.write("east.csv", with_another_row(rows.clone(), rows.lines().count()));
    ["hub", "east"].iter().for_each(|party| fs::remove_dir_all(sandbox.path(party)).unwrap());
    let (_hub, address) = consortium.start_coordinator(ANY_PORT);
    let site = sandbox.start(&(join_line("east", &address) + " --accept-changes"));
    site.wait_for_log(&["working on"]);
    drop(site);
    consortium.try_job(NO_NOISE, "").succeeds();
    sandbox.write("east.csv", rows);
    consortium.try_job(NO_NOISE, "").fails(2, &["rows have changed"]);
}

#[test]
fn a_ledger_that_was_cut_or_damaged_is_refused() {
    let consortium = after_a_job(NOISE);
    let (sandbox, whole) = (&consortium.sandbox, consortium.sandbox.read("east.ledger"));
    let edited = whole.replace("\"epsilon\":4.0", "\"epsilon\":0.4");
    for damaged in [&whole[..whole.len() - 5], &whole[..whole.len() - 1], "", &edited] {
        sandbox.write("east.ledger", damaged);
        consortium.try_job(NOISE, "--accept-changes").fails(2, &["east.ledger", "cut or damaged"]);
        assert_eq!(sandbox.read("east.ledger"), damaged);
    }
    // A crash in the middle of the next line is no damage: that job never began.
    sandbox.write("east.ledger", whole + r#"{"time":"20"#);
    consortium.try_job(NOISE, "").fails(0, &["Earlier jobs on these columns: 1"]);
}

#[test]
fn a_lifetime_limit_holds_until_it_is_changed() {
    let consortium = after_a_job(NOISE);
    consortium.try_job(NOISE, "--max-epsilon 7").fails(0, &["lifetime limit of 7"]);
    consortium.try_job(NOISE, "--max-epsilon 5").fails(2, &["lifetime limit of 5"]);
    consortium.try_edited(NOISE, "", renamed).fails(2, &["lifetime limit of 5"]);
    consortium.try_job(&format!("{NOISE}delta = 0.01\n"), "").fails(2, &["lifetime limit of 5"]);
    consortium.try_job(NO_NOISE, "--accept-changes").fails(2, &["no epsilon", "limit of 5"]);
    consortium.try_job(&NOISE.replace("4.0", "1.0"), "").succeeds();
    consortium.try_job(NOISE, "--max-epsilon NaN").fails(2, &["no limit on epsilon"]);
    consortium.try_job(NOISE, "--max-epsilon inf").succeeds();
    consortium.try_job(NO_NOISE, "").succeeds();
}

#[test]
fn a_ledger_of_format_1_opens_whole() {
    let consortium = Consortium::new(&[]);
    let whole = include_str!("../../fixtures/format-1.ledger");
    consortium.sandbox.write("east.ledger", &whole[..whole.len() - 5]);
    consortium.try_job(NOISE, "").fails(2, &["cut or damaged"]);
    consortium.sandbox.write("east.ledger", whole);
    consortium.try_job(NOISE, "").fails(0, &["these columns: 2", "spent epsilon 4.17"]);
    consortium.try_job(NOISE, "--max-epsilon 5").fails(2, &["lifetime limit"]);
    consortium.try_job(NO_NOISE, "--max-epsilon inf").fails(2, &["cannot tell whether"]);
    consortium.try_job(NO_NOISE, "--accept-roster").succeeds();
    assert!(consortium.sandbox.read("east.ledger").starts_with(whole));
}
