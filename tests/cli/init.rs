//! `init`, and the jobs that it writes.

use crate::support::{Sandbox, assert_holds};

const HEADER: &str =
    "PatientID,age,\"blood\npressure\",ward,stage,doctor,notes,visits,days,died,outcome\n";

/// Sixty patients. Most have two rows, and a few hold secrets; `last` is a further row.
fn study(last: &str) -> Sandbox {
    let mut table = String::from(HEADER);
    for row in 0..120 {
        let (patient, age, pressure) = (7000 + row / 2, 40 + row * 7 % 45, 100 + row * 13 % 61);
        let (ward, outcome) = (
            ["north", "South"][row % 7 % 2],
            ["well", "ill"][usize::from(age + row % 11 * 4 > 85)],
        );
        let (stage, doctor) = (1 + row % 3, format!("Dr {}", row / 6));
        let (visits, days, died) = (row * 5 % 9, 10 + row * 31 % 400, usize::from(row % 5 < 2));
        table += &format!(
            "{patient},{age},{pressure},{ward},{stage},{doctor},seen {row},{visits},{days},{died},{outcome}\n"
        );
    }
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", table + last);
    sandbox
}

#[test]
fn every_kind_of_job_runs_as_it_is_written() {
    let sandbox = study("");
    for (kind, outcome) in [
        ("trees", "--label outcome"),
        ("trees", "--target days"),
        ("network", "--target days"),
        ("wisard", "--label outcome"),
        ("logistic", "--label outcome"),
        ("linear", "--target days"),
        ("poisson", "--target visits"),
        ("cox", "--time days --event died"),
        ("summary", ""),
    ] {
        let init = format!(
            "init rows.csv --kind {kind} {outcome} --features age,blood_pressure,ward,stage"
        );
        sandbox.write("job.toml", sandbox.run(&format!("{init} --categories stage")).succeeds());
        assert_holds(
            &sandbox.read("job.toml"),
            &["stage = [\"1\", \"2\", \"3\"]", "\"blood pressure\""],
        );
        let output = if kind == "summary" { "" } else { "-o model.tacita" };
        sandbox.run(&format!("train job.toml --data rows.csv {output}")).succeeds();
    }
    assert_holds(&sandbox.run("init --kind custom").succeeds(), &["start = \"start.npz\""]);
}

#[test]
fn no_extreme_rare_value_or_count_is_copied() {
    // One patient's six rows make a ward look common.
    let sandbox = study(&"9999,117,263.5,Leprosy,1,Dr 0,x,2,9876,0,moribund\n".repeat(6));
    let finished = sandbox.run("init rows.csv --label outcome --epsilon 2 -o job.toml");
    let remarks = [
        "\"ward\" has values that under 5 patients have",
        "\"outcome\" has",
        "\"stage\"",
        "\"well\" counts as the event",
        "expected_rows",
    ];
    assert_holds(&finished.stderr, &remarks);
    finished.succeeds();
    let job = sandbox.read("job.toml");
    assert_holds(
        &job,
        &["classes = [\"ill\", \"well\"]", "ward = [\"north\", \"South\"]", "died = [0, 1]"],
    );
    assert_holds(
        &job,
        &["\"PatientID\" is left out", "\"doctor\" is left out", "\"notes\" is left out"],
    );
    for secret in ["117", "263", "Leprosy", "9876", "moribund", "Dr ", "seen", "700", "126", "40"] {
        assert!(!job.contains(secret), "{secret} is in {job}");
    }
}

#[test]
fn the_parties_come_from_their_key_files() {
    let sandbox = study("");
    let keys = ["hub", "a", "b", "c"].map(|name| sandbox.run(&format!("keygen {name}")).succeeds());
    let init = "init rows.csv --label died --coordinator hub.pub --site a.pub b.pub c.pub";
    let open = sandbox.run(&format!("{init} -o study.toml"));
    assert_holds(&open.stderr, &["must set privacy.epsilon"]);
    let [hub, _, b, _] = keys.each_ref().map(|key| key.trim());
    assert_holds(
        &sandbox.read("study.toml"),
        &["name = \"study\"", &format!("coordinator = \"{hub}\""), &format!("b = \"{b}\"")],
    );
    let chosen = sandbox.run(&format!("{init} --epsilon none"));
    assert!(!chosen.stderr.contains("before the job can run"), "{}", chosen.stderr);
    assert_holds(&chosen.succeeds(), &["kind = \"logistic\"", "\nepsilon = \"none\""]);

    sandbox.run(&format!("{init} -o study.toml")).fails(2, &["never overwritten"]);
    let secret = sandbox.run("init rows.csv --site a.key").fails(2, &["a.key"]);
    assert!(!secret.stderr.contains(sandbox.read("a.key").trim()));
}

#[test]
fn what_cannot_make_a_job_is_refused() {
    let sandbox = study("");
    sandbox.run("init rows.csv --label death").fails(2, &["missing column \"death\""]);
    sandbox.run("init rows.csv --kind cox --label died").fails(2, &["a time and an event"]);
    sandbox.run("init --label died").fails(2, &["needs a sample"]);
    sandbox.write("bare.csv", "Ann,north,ill\nBob,north,well\n");
    sandbox.run("init bare.csv").fails(2, &["is there a header?"]);
}
