//! What `train` writes beside the model, and `evaluate` on the same rows.

use serde_json::Value;

use crate::support::{Sandbox, assert_holds};

/// A job on a table whose outcomes rise with `dose`.
fn study(data: &str, rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let row = |row: u32| {
        let (dose, chance) = (row % 10, row * 37 % 23);
        format!(
            "{dose},{},{},{}\n",
            dose + chance,
            40 - 2 * dose - chance / 2,
            u8::from(dose + chance > 14)
        )
    };
    for (file, rows) in [("rows.csv", 0..2000), ("test.csv", 2000..3500)] {
        sandbox.write(file, format!("dose,level,days,died\n{}", rows.map(row).collect::<String>()));
    }
    sandbox.write("test.csv", sandbox.read("test.csv") + ",3,30,0\n");
    sandbox.write(
        "job.toml",
        format!("name = '<i>'\n[data]\nfeatures = ['dose']\n{data}\n[model]\n{rest}"),
    );
    sandbox
}

const TRAIN: &str =
    "train job.toml --data rows.csv --test test.csv --results r.json --report r.html";
const CLASSES: &str = "label = 'died'\nclasses = [0, 1]";

fn results(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("r.json")).unwrap()
}

#[test]
fn evaluate_finds_what_a_jobs_test_does() {
    for (data, kind, name, keys) in [
        (
            CLASSES,
            "'logistic'",
            "AUROC",
            &["auroc", "auroc_low", "sensitivity", "base_rate_high"][..],
        ),
        (CLASSES, "'logistic'\nreveal = 'scores'", "Brier score", &["brier", "calibration_slope"]),
        ("target = 'level'", "'linear'", "RMSE", &["rmse", "rmse_low", "mae", "r2"]),
        (
            "time = 'days'\nevent = 'died'",
            "'cox'",
            "Concordance",
            &["concordance", "concordance_high"],
        ),
    ] {
        let sandbox = study(data, &format!("kind = {kind}"));
        assert_holds(&sandbox.run(&format!("{TRAIN} -o m.tacita")).succeeds(), &[name]);
        let evaluate = "evaluate m.tacita --data test.csv";
        assert_holds(&sandbox.run(evaluate).succeeds(), &[name]);
        for (key, test, evaluated) in
            keys.iter().map(|key| (key, results(&sandbox), sandbox.json(evaluate)))
        {
            let [test, evaluated] =
                [&test["test"], &evaluated[0]].map(|it| it[key].as_f64().unwrap());
            assert!((test - evaluated).abs() < 0.002, "{key}: {test} against {evaluated}");
        }
        assert_eq!(results(&sandbox)["test"]["unanswered"], 1);
        let page = sandbox.read("r.html");
        assert!(page.contains(name) && page.contains("&lt;i&gt;") && !page.contains("<i>"));
    }
}

#[test]
fn under_an_epsilon_the_exact_figures_are_kept_apart() {
    let rest = "kind = 'logistic'\n[privacy]\nepsilon = 4\nexpected_rows = 2000";
    let sandbox = study(&format!("{CLASSES}\nranges.dose = [0, 9]"), rest);
    sandbox.run(&format!("{TRAIN} -o m.tacita")).succeeds();
    let results = results(&sandbox);
    let width = |it: &Value| it["auroc_high"].as_f64().unwrap() - it["auroc_low"].as_f64().unwrap();
    assert!(width(&results["test"]) > width(&results["own"]["test"]), "{results}");
    assert!(results["own"]["test"]["rows"].as_u64().unwrap().abs_diff(1500) <= 1);
    assert_holds(&sandbox.read("r.html"), &["Without noise", "outside that guarantee"]);
}

#[test]
fn a_job_has_an_output_if_it_makes_a_model() {
    study(CLASSES, "kind = 'logistic'").run(TRAIN).fails(2, &["-o MODEL"]);
    let sandbox = study("", "kind = 'summary'");
    let line = "train job.toml --data rows.csv --results";
    sandbox.run(&format!("{line} r.json -o m.tacita")).fails(2, &["makes no model"]);
    sandbox.run(&format!("{line} rows.csv")).fails(2, &["is an input"]);
    sandbox.run(&format!("{line} r.json")).succeeds();
    assert_eq!(results(&sandbox)["rows"], 2000);
}

#[test]
fn a_gap_is_called_one_and_the_folds_do_not_count_a_few() {
    let sandbox = study(CLASSES, "kind = 'logistic'\n[training]\nfolds = 2");
    sandbox.write("rows.csv", sandbox.read("rows.csv") + ",3,30,0\n");
    let said = sandbox.run(&format!("{TRAIN} -o m.tacita")).succeeds();
    assert_holds(&said, &["1 of 1501 test rows: each has a gap", "could give away a count"]);
    let folds = &results(&sandbox)["folds"];
    assert!(folds["rows"].is_null() && folds["unanswered"].is_null() && folds["auroc"].is_f64());
}

#[test]
fn a_code_outside_its_range_is_refused_or_the_report_says_that_it_was_cut() {
    let run = |rest: &str| {
        let sandbox = study(&format!("{CLASSES}\nranges.dose = [0, 9]"), rest);
        sandbox.write("rows.csv", sandbox.read("rows.csv") + "999,3,30,0\n");
        (sandbox.run(&format!("{TRAIN} -o m.tacita")), sandbox)
    };
    run("kind = 'logistic'").0.fails(2, &["\"dose\"", "999", "data.missing"]);
    let (noisy, sandbox) = run("kind = 'logistic'\n[privacy]\nepsilon = 4\nexpected_rows = 2000");
    noisy.succeeds();
    assert_holds(&sandbox.read("r.html"), &["was cut to that range"]);
}
