//! The commands of `docs/federation.md` and `docs/tutorial.md`, on free ports of loopback.

use std::process::Command;

use super::*;
use crate::support::assert_holds;

const WALKTHROUGH: &str = include_str!("../../../docs/federation.md");
const TUTORIAL: &str = include_str!("../../../docs/tutorial.md");

fn blocks(page: &'static str, language: &str) -> impl Iterator<Item = &'static str> {
    page.split("```").filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn commands(page: &'static str) -> Vec<String> {
    let lines = blocks(page, "sh").collect::<String>().replace("\\\n", "");
    lines.lines().map(|line| line.split('#').next().unwrap().trim().into()).collect()
}

/// The page's job file, with the lines of the key files in their places.
fn job(page: &'static str, sandbox: &Sandbox) -> String {
    let fill = |piece: &str| match piece.split_once(">\"") {
        Some((file, rest)) => format!("\"{}\"{rest}", sandbox.read(file).trim()),
        None => piece.to_owned(),
    };
    blocks(page, "toml").next().unwrap().split("\"<the line in ").map(fill).collect()
}

/// A command without the program's name, which listens on any port and dials `address`.
fn on_loopback(line: &str, address: &str) -> String {
    let words: Vec<_> = line.strip_prefix("tacita ").unwrap().split_whitespace().collect();
    let replace = |pair: &[&str]| match pair[0] {
        "--listen" => format!(" {ANY_PORT}"),
        "--server" => format!(" {address}"),
        _ => format!(" {}", pair[1]),
    };
    let line = words[0].to_owned() + &words.windows(2).map(replace).collect::<String>();
    assert!(line.split(' ').all(|word| !word.contains(':') || word.starts_with("127.0.0.1:")));
    line
}

#[test]
fn the_walkthrough_works_as_written() {
    let sandbox = Sandbox::new();
    deal_rows(&sandbox, "train.csv", ".csv");
    deal_rows(&sandbox, "test.csv", "-test.csv");
    fs::copy(asset("cancer/test.csv"), sandbox.path("patients.csv")).unwrap();

    let (mut running, mut address, mut printed) = (Vec::new(), String::new(), String::new());
    for line in commands(WALKTHROUGH) {
        let line = on_loopback(&line, &address);
        match line.split(' ').next().unwrap() {
            "coordinate" => sandbox.write("cancer.toml", job(WALKTHROUGH, &sandbox)),
            "serve" => running.drain(..).for_each(|it: Running| drop(it.finish().succeeds())),
            "join" => {}
            _ => {
                printed = sandbox.run(&line).succeeds();
                continue;
            }
        }
        running.push(sandbox.start(&line));
        if line.contains("--listen") {
            address = running.last().unwrap().announced("listening on ");
        }
    }
    assert_eq!(printed, sandbox.run("predict patients.csv --local north.tacita").succeeds());
    assert_eq!(printed.lines().count(), 115);
}

#[test]
fn the_tutorial_works_as_written() {
    let (sandbox, commands) = (Sandbox::new(), commands(TUTORIAL));
    assert_eq!(commands[..2], ["cp -r examples/tutorial study", "cd study"]);
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/tutorial/.");
    assert!(
        Command::new("cp").arg("-r").args([example, sandbox.path("")]).status().unwrap().success()
    );

    // The dry run dials nobody.
    let (mut running, mut address) = (Vec::new(), ANY_PORT.to_owned());
    for line in &commands[2..] {
        if line == "wait" {
            running.drain(..).for_each(|it: Running| drop(it.finish().succeeds()));
        } else if let Some(line) = line.strip_suffix('&') {
            running.push(sandbox.start(&on_loopback(line, &address)));
            if line.contains("--listen") {
                address = running.last().unwrap().announced("listening on ");
            }
        } else {
            sandbox.run(&on_loopback(line, &address)).succeeds();
        }
        if line.starts_with("tacita init") {
            let settings = || Job::load(&sandbox.path("biopsy.toml")).unwrap().settings();
            let drafted = settings();
            sandbox.write("biopsy.toml", job(TUTORIAL, &sandbox));
            let added = settings().differences(&drafted.listing());
            assert_eq!(added.len(), TUTORIAL.matches("# add:").count(), "{added:?}");
        }
    }
    let asked = "predict patients.csv --id sample --local north/model.tacita";
    assert_eq!(sandbox.read("risks.csv"), sandbox.run(asked).succeeds());
    assert_holds(&sandbox.read("risks.csv"), &["score_malignant", "S-4"]);

    let hash = Job::load(&sandbox.path("biopsy.toml")).unwrap().hash();
    let (joint, own) = (sandbox.read("report.html"), sandbox.read("north/report.html"));
    let parts =
        [&hash, "Table 1", "ROC curve", "Cross-validation", "What was released", "All sites"];
    [&joint, &own].iter().for_each(|page| assert_holds(page, &parts));
    assert!(own.contains("This site") && !joint.contains("This site"));
    assert_holds(
        &sandbox.read("north/audit.log"),
        &[&hash, sandbox.read("hub.pub").trim(), "fingerprint"],
    );

    let tests = ["north", "east", "south"].map(|site| sandbox.read(&format!("{site}-test.csv")));
    let rows = tests.iter().flat_map(|file| file.lines().skip(1));
    sandbox.write("pooled.csv", Vec::from_iter(tests[0].lines().take(1).chain(rows)).join("\n"));
    let pooled = &sandbox.json("evaluate biopsy.tacita --data pooled.csv")[0];
    let results: serde_json::Value = serde_json::from_str(&sandbox.read("results.json")).unwrap();
    assert_eq!([&results["test"]["rows"], &results["folds"]["rows"]], [110, 455]);
    for key in ["auroc", "auroc_low", "auroc_high", "brier", "sensitivity", "specificity_low"] {
        let [joint, pooled] = [&results["test"], pooled].map(|it| it[key].as_f64().unwrap());
        assert!((joint - pooled).abs() < 0.002, "{key}: {joint} against {pooled}");
    }
}
