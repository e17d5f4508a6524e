//! `predict --receipts`, `verify`, and pinned cards.

use std::sync::Arc;

use serde_json::Value;
use tacita_plan::card::{Readout, Scale};
use tacita_protocol::prediction::{Notary, Served, ServerSession, Subject};
use tacita_protocol::requests::Request;

use super::cheating::{meet_with, offer};
use super::*;

fn lines(clinic: &Clinic, file: &str) -> Vec<Value> {
    clinic.read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn verify_prints_what_predict_did_and_refuses_any_other_claim() {
    let clinic = Clinic::new();
    let server = clinic.serve("cancer.tacita scoring.tacita");
    for model in ["scoring", "cancer"] {
        let flags = format!("--model {model} --limit 9 --batch 4 --receipts {model}.jsonl");
        let printed = server.predict(&flags).succeeds();
        assert_eq!(printed, clinic.local(&format!("{model}.tacita --limit 9")));
        for key in ["--key server.key", "--server-key server.pub"] {
            assert_eq!(clinic.run(&format!("verify {model}.jsonl {key}")).succeeds(), printed);
        }
    }
    clinic.run("verify cancer.jsonl --key bob.key").fails(2, &["row \"1\"", "did not give"]);

    let (honest, scoring) = (lines(&clinic, "cancer.jsonl"), lines(&clinic, "scoring.jsonl"));
    let refused = |change: &dyn Fn(&mut Vec<Value>), why: &str| {
        let mut lines = honest.clone();
        change(&mut lines);
        clinic.write("changed.jsonl", lines.iter().map(|it| format!("{it}\n")).collect::<String>());
        clinic.run("verify changed.jsonl --key server.key").fails(2, &[why]);
    };
    let other = if honest[2]["answer"][0] == "benign" { "malignant" } else { "benign" };
    refused(&|it| it[2]["answer"][0] = other.into(), "another answer");
    refused(&|it| it[2]["time"] = "2001-01-01T00:00:00Z".into(), "another answer or time");
    refused(&|it| it[2]["proof"] = "".into(), "missing or damaged");
    refused(&|it| it[0]["client"] = clinic.key("bob").to_string().into(), "did not give");
    refused(&|it| it[0]["version"] = scoring[0]["version"].clone(), "version");
    refused(&|it| it[0] = scoring[0].clone(), "did not give");
    refused(&|it| it.push(it[1].clone()), "a copy");
    refused(&|it| it.truncate(1), "no receipt");
    refused(&|it| drop(it.remove(0)), "not a file of receipts");
}

#[test]
fn a_row_without_an_answer_has_no_receipt_and_an_id_stays_at_home() {
    let clinic = Clinic::new();
    let table = fs::read_to_string(asset("cancer/test.csv")).unwrap();
    let rows: Vec<_> = table.lines().take(3).collect();
    let absurd = format!("1e9,{}", rows[2].split_once(',').unwrap().1);
    clinic
        .write("rows.csv", format!("{},who\n{},Patient A\n{absurd},Patient B\n", rows[0], rows[1]));
    let server = clinic.serve("cancer.tacita");
    let line = predict_line(server.address, "alice", "rows.csv --id who --receipts r.jsonl");
    clinic.run(&line).fails(2, &["1 of 2 rows"]);
    assert!(!clinic.read("r.jsonl").contains("Patient"));
    assert_eq!(lines(&clinic, "r.jsonl")[2], serde_json::json!({ "row": "2" }));
    assert!(clinic.run("verify r.jsonl --key server.key").succeeds().ends_with("\n2,\n"));
}

#[test]
fn no_receipt_is_kept_from_a_server_that_could_hide_bits_in_it() {
    let clinic = Clinic::new();
    // Every score of this card is printed alike, and each code would be in the receipt.
    let mut card = SCORING.card().to_fields();
    let bits = card.plan.output_shapes()[0].bits;
    let alike = Scale { low: 1e20, step: 1e-3, bits };
    card.heads[0].readout =
        if card.heads[0].outputs() == 1 { Readout::Margin(alike) } else { Readout::Scores(alike) };
    let blurred = Model::new(card, SCORING.parameters().into()).unwrap();

    for (model, signer, is_kept) in
        [(&*SCORING, "bob", false), (&blurred, "server", false), (&*SCORING, "server", true)]
    {
        let arguments = format!("{TEST_ROWS} --limit 1 --receipts r.jsonl");
        let (client, binding, stream) = meet_with(&clinic, &arguments, |line| clinic.start(line));
        let mut channel = Channel::new(Box::new(stream));
        offer(&mut channel, model.card(), false);
        let mut session = ServerSession::open(&mut channel, &binding).unwrap();
        let subject = Subject { card: model.card().hash(), client: clinic.key("alice") };
        session.issue_receipts(Notary { identity: clinic.identity(signer), subject });
        channel.receive::<Request>(REQUEST_BYTES).unwrap();
        let served = Served::new(Arc::new(model.clone()), Engine::Hybrid);
        session.answer(&mut channel, &served, &hybrid(model, 1)).unwrap();
        if is_kept {
            client.finish().succeeds();
        } else {
            client.finish().fails(1, &["no receipts were kept"]);
        }
        assert_eq!(clinic.path("r.jsonl").exists(), is_kept);
    }
}

#[test]
fn a_server_that_trusts_its_clients_vouches_for_nothing() {
    let clinic = Clinic::new();
    let server = clinic.serve("cancer.tacita --trust-clients");
    server.predict("--receipts r.jsonl").fails(2, &["gives no receipts"]);

    let (key, identity) = (clinic.key("server"), clinic.identity("alice"));
    let (connection, stream) =
        tacita_transport::connect(server.address, key, &identity, Service::Prediction).unwrap();
    let mut channel = Channel::new(Box::new(stream));
    channel.send(&Hello { receipts: true, ..Hello::default() });
    channel.receive::<Welcome>(Welcome::MAX_BYTES).unwrap();
    ClientSession::open(&mut channel, &connection.binding()).ok();
    assert!(last_words(channel).contains("closed the connection"));
}

#[test]
fn a_pinned_card_is_the_only_one_that_a_client_takes() {
    let clinic = Clinic::new();
    let shown = clinic.run("inspect cancer.tacita").succeeds();
    let hash = shown.lines().find_map(|line| line.strip_prefix("card ")).unwrap();
    let server = clinic.serve("cancer.tacita scoring.tacita");
    let pinned = |model: &str| server.predict(&format!("--model {model} --limit 2 --card {hash}"));
    assert_eq!(pinned("cancer").succeeds(), clinic.local("cancer.tacita --limit 2"));
    pinned("scoring").fails(1, &["not the pinned one", &SCORING.card().hash().to_string()]);
    server.predict("--card 12").fails(2, &["64 hexadecimal digits"]);
}
