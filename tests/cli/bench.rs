//! `bench`, and the Bristol Fashion half of `export`.

use serde_json::Value;

use crate::support::Sandbox;

const DATA: &str = "assets/cancer/test.csv";
const HALF_ADDER: &str = "2 4\n2 1 1\n1 2\n\n2 1 0 1 2 XOR\n2 1 0 1 3 AND\n";

/// Narrow widths keep the boolean engine's circuit small.
fn with_model() -> Sandbox {
    let sandbox = Sandbox::new();
    let network = "assets/cancer/mlp.onnx --calibrate assets/cancer/train.csv --label diagnosis";
    sandbox.run(&format!("compile {network} --bits 6 -o m.tacita")).succeeds();
    sandbox
}

fn bench(sandbox: &Sandbox, line: &str) -> Value {
    serde_json::from_str(&sandbox.run(&format!("bench {line} --json")).succeeds()).unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn what_is_counted_equals_what_is_measured_under_each_engine() {
    let figures = bench(&with_model(), &format!("m.tacita --data {DATA} --runs 2"));
    for key in ["plain_seconds", "private_seconds", "online_seconds", "and_gates", "ots"] {
        assert!(number(&figures[key]) > 0.0, "{key}");
    }
    for (engine, name) in [(&figures, "auto"), (&figures["other_engines"][0], "boolean")] {
        assert_eq!(engine["engine"], name);
        assert_eq!(engine["bytes"], engine["counted_bytes"]);
        assert_eq!(engine["round_trips"], engine["measured_round_trips"]);
        let layers = engine["layers"].as_array().unwrap();
        for side in ["server", "client"] {
            let takes_time =
                |cause| layers.iter().any(|it| number(&it["seconds"][side][cause]) > 0.0);
            let causes = ["garbling", "ot", "transport", "linear", "check"];
            let on_shares = name == "auto";
            assert_eq!(causes.map(takes_time), [true, true, true, on_shares, on_shares]);
        }
    }
}

#[test]
fn a_sweep_measures_every_case_and_keeps_each_run() {
    let sandbox = with_model();
    let cases = "--link loopback --link 200mbit,100ms --batch 1,3 --engine hybrid,boolean --runs 2";
    let all =
        bench(&sandbox, &format!("m.tacita --data {DATA} {cases} --csv s.csv --report s.html"));
    let all = all.as_array().unwrap();
    let case = |it: &Value| format!("{} {} {}", it["link"].is_null(), it["rows"], it["engine"]);
    assert_eq!(all.iter().map(case).collect::<std::collections::HashSet<_>>().len(), 8);

    let first = &all[0];
    assert_eq!((&first["limit"], &first["widths"][0]), (&"processor".into(), &6.into()));
    assert!(number(&all[4]["link_seconds"]) >= 0.1 && number(&first["machine"]["threads"]) > 0.0);
    assert!(number(&first["fidelity"][0]["equal_labels"]) > 0.9);
    let layer = first["layers"][1]["name"].as_str().unwrap();
    assert!(layer.strip_prefix("#1 linear ").is_some_and(|node| !node.is_empty()), "{layer}");

    let samples = sandbox.read("s.csv");
    assert_eq!(samples.lines().filter(|line| line.contains(",private,")).count(), 8 * 2);
    let second = number(&first["private"]["samples"][1]);
    let lines = samples.lines().filter_map(|line| line.split_once(",private,2,"));
    let written: f64 =
        lines.map(|it| it.1.split(',').next().unwrap().parse().unwrap()).next().unwrap();
    assert!((written - second).abs() < 1e-12);
    assert_eq!(sandbox.read("s.html").matches("seconds by Mbit/s").count(), 2);
}

#[test]
fn a_forced_method_is_counted_for_a_whole_batch() {
    let sandbox = with_model();
    let bytes = ["lattice", "prefix", "prefix --trust-clients"].map(|engine| {
        let figures = bench(
            &sandbox,
            &format!("m.tacita --data {DATA} --batch 200 --brief --engine {engine}"),
        );
        assert_eq!((&figures["rows"], &figures["checked_rows"]), (&200.into(), &200.into()));
        assert_eq!(figures["bytes"], figures["counted_bytes"], "{engine}");
        assert!(
            number(&figures["lattice_bytes"]) > 0.0 && number(&figures["expected_seconds"]) > 0.0
        );
        number(&figures["bytes"])
    });
    assert!(bytes[2] < bytes[1], "{bytes:?}");
}

#[test]
fn the_table_and_the_report_keep_a_models_name_as_text() {
    let sandbox = with_model();
    std::fs::rename(sandbox.path("m.tacita"), sandbox.path("<b>.tacita")).unwrap();
    let line = format!("bench <b>.tacita --data {DATA} --engine hybrid --runs 1 --report r.html");
    let (table, report) = (sandbox.run(&line).succeeds(), sandbox.read("r.html"));
    for text in [&table, &report] {
        assert!(text.contains("online, once prepared") && text.contains("#1 linear"), "{text}");
        assert!(!text.contains("boolean"));
    }
    assert!(report.contains("<svg") && report.contains("&lt;b&gt;") && !report.contains("<b>"));
}

#[test]
fn a_lossy_link_gives_right_answers_and_never_beats_its_settings() {
    let line = format!("m.tacita --data {DATA} --runs 1 --link 2mbit,20ms,1%");
    let figures = bench(&with_model(), &line);
    assert!(number(&figures["private_seconds"]) > 8.0 * number(&figures["download_bytes"]) / 2e6);
    assert!(number(&figures["online_seconds"]) > 0.02 * number(&figures["round_trips"]));
    assert!(number(&figures["lossless_seconds"]) > 0.0);
    assert!((0.001..0.97).contains(&number(&figures["bulk"]["share_of_link"])));
    let boolean = &figures["other_engines"][0];
    assert!(boolean["not_run"].as_str().unwrap().contains("too large"));
    assert!(boolean["private_seconds"].is_null());
}

#[test]
fn a_circuit_runs_between_two_parties() {
    let sandbox = Sandbox::new();
    sandbox.write("adder.txt", HALF_ADDER);
    let figures = bench(&sandbox, "adder.txt --inputs 1,1 --runs 1");
    assert_eq!((&figures["outputs"][0], &figures["and_gates"]), (&"2".into(), &1.into()));
    let by_triples = bench(&sandbox, "adder.txt --inputs 1,1 --runs 1 --engine ripple");
    assert_eq!(by_triples["outputs"], figures["outputs"]);
    assert!(number(&by_triples["round_trips"]) > number(&figures["round_trips"]));
    assert!(
        sandbox.run("bench adder.txt --inputs 0,1 --runs 1").succeeds().contains("outputs    1")
    );
}

#[test]
fn bad_circuits_inputs_and_options_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("adder.txt", HALF_ADDER);
    sandbox.write("bad.txt", HALF_ADDER.replace("AND", "NAND"));
    for (line, message) in [
        ("bad.txt --inputs 1,1", "bad.txt: line 6: \"NAND\""),
        ("adder.txt --inputs 1", "takes 2 inputs"),
        ("adder.txt --inputs 1,2", "input 1: it does not fit in 1 bits"),
        ("adder.txt --inputs 1,@absent", "input 1: absent"),
        ("adder.txt --inputs 1,1 --link fast", "RATE,RTT"),
        ("adder.txt --data adder.txt", "not a Tacita model"),
        ("adder.txt", "--inputs"),
    ] {
        sandbox.run(&format!("bench {line}")).fails(2, &[message]);
    }
}

#[test]
fn an_exported_network_gives_the_models_answer() {
    let sandbox = with_model();
    sandbox.run("export m.tacita --bristol c.txt --weight-bits w.hex").succeeds();
    let predicted = sandbox.run(&format!("predict {DATA} --local m.tacita")).succeeds();
    let table = std::fs::read_to_string(crate::support::asset("cancer/test.csv")).unwrap();
    for label in ["0", "1"] {
        let place =
            predicted.lines().position(|line| line.ends_with(&format!(",{label}"))).unwrap();
        let lines: Vec<_> = table.lines().collect();
        sandbox.write("row.csv", [lines[0], lines[place]].join("\n"));
        sandbox.run("export m.tacita --row-bits row.hex --data row.csv").succeeds();
        assert_eq!(bench(&sandbox, "c.txt --inputs @w.hex,@row.hex --runs 1")["outputs"][0], label);
    }
    sandbox.run("export m.tacita --bristol ./m.tacita").fails(2, &["is an input"]);
}
