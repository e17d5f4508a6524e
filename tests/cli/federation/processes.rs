//! `coordinate` and `join`, as users run them.

use std::net::UdpSocket;

use tacita_crypto::channel::Channel;
use tacita_federation::Digest;
use tacita_plan::Model;
use tacita_transport::{Dialer, Service};

use super::*;

/// Waits for every party to succeed with the same model file, and gives what each printed.
fn succeed(consortium: &Consortium, hub: Running, sites: [Running; 4]) -> (String, [String; 4]) {
    let printed = (hub.finish().succeeds(), sites.map(|site| site.finish().succeeds()));
    let file = |name: &str| consortium.sandbox.bytes(&format!("{name}.tacita"));
    assert!(SITES.iter().all(|name| file(name) == file("hub")));
    printed
}

pub(super) fn run_job(consortium: &Consortium) -> (String, [String; 4]) {
    let (hub, address) = consortium.start_coordinator(ANY_PORT);
    succeed(consortium, hub, SITES.map(|name| consortium.start_site(name, &address)))
}

/// A socket on which nobody answers.
fn silent_socket() -> (UdpSocket, String) {
    let socket = UdpSocket::bind(ANY_PORT).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

fn accuracy(printed: &str) -> f64 {
    printed.split_once("accuracy ").unwrap().1.split_once('%').unwrap().0.parse().unwrap()
}

#[test]
fn skewed_sites_that_start_first_train_a_network() {
    let consortium = Consortium::new(&[&NETWORK.replace("dense 4", "dense 16"), NO_NOISE]);
    let (sandbox, (socket, address)) = (&consortium.sandbox, silent_socket());
    let sites = SITES.map(|name| consortium.start_site(name, &address));
    sites[0].wait_for_log(&["no differential privacy"]);
    sites[0].wait_for_log(&["connecting to"]);
    drop(socket);
    let (hub, _) = consortium.start_coordinator(&address);
    hub.wait_for_log(&["round 2/", ": 4 sites, loss"]);
    let (printed, sites) = succeed(&consortium, hub, sites);
    assert!(accuracy(&printed) > 90.0 && printed.contains("on 114 test rows"), "{printed}");
    let own_rows = sandbox.read("east-test.csv").lines().count() - 1;
    assert!(sites[0].contains(&format!("on {own_rows} test rows at this site")));

    let report = sandbox.read("hub/report.html");
    assert!(["<svg", "<th>malignant</th>", "a &lt;b&gt; job"].iter().all(|it| report.contains(it)));
    assert!(!report.contains("<b>"));
    let uploads = sandbox.read("east/audit.log").matches("masked numbers").count();
    // Every sum of a round is taken. Some of the others are needed only at times.
    let job = consortium.agreement();
    let in_rounds = job.steps().iter().filter(|step| step.round.is_some()).count();
    assert!((in_rounds + 1..=job.steps().len()).contains(&uploads), "{uploads}");
    let kept = ["hub", "east"].map(|name| fs::read_dir(sandbox.path(name)).unwrap());
    let kept = kept.into_iter().flatten().map(|entry| entry.unwrap().path());
    for path in kept.chain(["hub", "east", "east.ledger", "hub.tacita"].map(|it| sandbox.path(it)))
    {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }

    // Once all is done, the same commands give the same results, each without the other.
    ["hub.tacita", "east.tacita"].iter().for_each(|it| fs::remove_file(sandbox.path(it)).unwrap());
    assert_eq!(consortium.start_coordinator(&address).0.finish().succeeds(), printed);
    assert_eq!(sandbox.run(&join_line("east", &address)).succeeds(), sites[0]);
    assert!(Model::load(&sandbox.path("east.tacita")).is_ok());
}

#[test]
fn a_federated_wisard_predicts_as_one_trained_on_the_pooled_rows() {
    let consortium = Consortium::new(&[WISARD, "reveal = \"scores\"\n", NO_NOISE]);
    run_job(&consortium);
    let sandbox = &consortium.sandbox;
    let data = "--data west.csv --data south.csv --data east.csv --data north.csv";
    sandbox.run(&format!("train job.toml {data} -o pooled.tacita")).succeeds();
    let [federated, pooled] = ["hub", "pooled"].map(|name| sandbox.cancer_answers(name));
    assert_eq!(federated, pooled);
    assert!(federated.contains(",benign,") && federated.contains(",malignant,"));
}

#[test]
fn killed_processes_resume_with_the_same_command() {
    let consortium = Consortium::new(&[NETWORK, "[training]\nrounds = 30\n", NO_NOISE]);
    let (hub, address) = consortium.start_coordinator(ANY_PORT);
    let [east, north, south, west] = SITES.map(|name| consortium.start_site(name, &address));
    hub.wait_for_log(&["round 1/30"]);
    drop(east);
    hub.wait_for_log(&["waiting for \"east\" in round"]);
    drop(hub);
    let (hub, _) = consortium.start_coordinator(&address);
    hub.wait_for_log(&["resuming at round"]);
    let east = consortium.start_site("east", &address);
    hub.wait_for_log(&["/30: 4 sites"]);
    assert!(!hub.stderr().contains("round 1/30"));
    drop(north);
    succeed(&consortium, hub, [east, consortium.start_site("north", &address), south, west]);
    let model = Model::load(&consortium.sandbox.path("hub.tacita")).unwrap();
    assert!(model.onnx().unwrap() == consortium.undisturbed_network());
}

#[test]
fn a_key_has_one_connection_that_is_stating_its_job() {
    let consortium = Consortium::new(&[NETWORK, TWO_ROUNDS, NO_NOISE]);
    let (_hub, address) = consortium.start_coordinator(ANY_PORT);
    let dialer = Dialer::new(&identity("east"), [identity("hub").public()], Service::Federation);
    let [mut first, _second] = [(); 2].map(|()| {
        let (_, stream) = dialer.connect(address.parse::<SocketAddr>().unwrap()).unwrap();
        let mut channel = Channel::new(Box::new(stream));
        channel.write(&[0]);
        channel.receive::<(String, Digest)>(1000).unwrap();
        channel
    });
    let why = first.receive::<u8>(1).unwrap_err().to_string();
    assert!(why.contains("another connection has this site's key"), "{why}");
}

#[test]
fn a_site_is_told_what_is_wrong() {
    let consortium = Consortium::new(&[NETWORK, TWO_ROUNDS, NO_NOISE]);
    let (sandbox, (hub, address)) = (&consortium.sandbox, consortium.start_coordinator(ANY_PORT));
    let join = |from: &str, to: &str| sandbox.run(&join_line("east", &address).replace(from, to));

    consortium.write_job("other.toml", &SITES, &[NETWORK, "[training]\nrounds = 3\n", NO_NOISE]);
    join("job.toml", "other.toml").fails(2, &["different job", "training.rounds is 3 here, but 2"]);
    hub.wait_for_log(&["\"east\" has a different job", "training.rounds is 2 here, but 3"]);

    sandbox.write("short.csv", "worst_radius,diagnosis\n12,benign\n");
    join("east.csv", "short.csv").fails(2, &["short.csv", "worst_texture", "worst_concave_points"]);
    join("east.key", "hub.key").fails(2, &["lists no site", &identity("hub").public().to_string()]);
    join("-o east", "-o nowhere/east").fails(2, &["folder does not exist"]);

    let (east, stranger) = (identity("east").public().to_string(), identity("stranger"));
    let job = sandbox.read("job.toml");
    sandbox.write("east.key", stranger.to_secret_text());
    let stranger = stranger.public().to_string();
    sandbox.write("other.toml", job.replace(&east, &stranger));
    join("job.toml", "other.toml").fails(1, &["refused", &stranger]);
    hub.wait_for_log(&["refused", &stranger]);

    let coordinate = "coordinate job.toml --listen 127.0.0.1:0 --state hub -o x.tacita --key";
    sandbox.run(&format!("{coordinate} hub.key")).fails(2, &["another process"]);
    sandbox.run(&format!("{coordinate} north.key")).fails(2, &["names the coordinator"]);
}

#[test]
fn a_job_that_stops_on_a_sum_ends_at_every_party_with_the_cause() {
    let consortium = Consortium::new(&[WISARD, NO_NOISE]);
    let job = consortium.sandbox.read("job.toml");
    consortium.sandbox.write("job.toml", job.replace("\"malignant\"", "\"malignant\", \"other\""));
    // Running the same commands again changes nothing.
    for _ in 0..2 {
        let (hub, address) = consortium.start_coordinator(ANY_PORT);
        let sites = SITES.map(|name| consortium.start_site(name, &address));
        for party in sites.into_iter().chain([hub]) {
            party.finish().fails(2, &["no rows of the class \"other\""]);
        }
    }
}

#[test]
fn every_party_gives_the_privacy_spent() {
    let consortium = Consortium::new(&[NETWORK, TWO_ROUNDS, NOISE]);
    let (printed, sites) = run_job(&consortium);
    let spent = printed.split_once("epsilon ").unwrap().1.split_once(' ').unwrap().0;
    assert!((3.9..=4.0).contains(&spent.parse::<f64>().unwrap()), "{printed}");
    assert!(sites[0].contains(&format!("epsilon {spent} at")));
    assert!(consortium.sandbox.read("hub/report.html").contains(&format!("epsilon {spent} of 4")));
}

#[test]
fn two_sites_are_enough_only_with_an_epsilon() {
    let (consortium, pair) = (Consortium::new(&[]), &SITES[..2]);
    let sandbox = &consortium.sandbox;
    consortium.write_job("job.toml", pair, &[NETWORK, TWO_ROUNDS, NO_NOISE]);
    sandbox.run(&join_line("east", "127.0.0.1:9")).fails(2, &["at least 3", "2 with an epsilon"]);
    consortium.write_job("job.toml", pair, &[NETWORK, TWO_ROUNDS, NOISE, "colluders = 0\n"]);
    let (hub, address) = consortium.start_coordinator(ANY_PORT);
    let sites: Vec<_> = pair.iter().map(|name| consortium.start_site(name, &address)).collect();
    sites[0].wait_for_log(&["each adds all the noise"]);
    sites.into_iter().chain([hub]).for_each(|party| drop(party.finish().succeeds()));
    let file = |name: &str| sandbox.bytes(&format!("{name}.tacita"));
    assert!(pair.iter().all(|name| file(name) == file("hub")));

    // One site's noise alone pays for each step.
    let job = consortium.agreement();
    for (place, step) in job.steps().iter().enumerate() {
        let (noise, sensitivity) = (job.noise(place).unwrap(), step.exposure.unwrap().sensitivity);
        let rho = (sensitivity / noise.deviation_over(1)).powi(2) / 2.0;
        assert!((rho / noise.rho() - 1.0).abs() < 1e-9);
    }
}

#[test]
fn a_site_whose_labels_are_swapped_is_warned_and_nobody_else_is_told() {
    let little_noise = NOISE.replace("4.0", "100.0");
    let consortium = Consortium::new(&[NETWORK, "[training]\nrounds = 10\n", &little_noise]);
    let sandbox = &consortium.sandbox;
    for file in ["south.csv", "south-test.csv"] {
        let rows: String = sandbox.read(file).split_inclusive('\n').take(50).collect();
        let swapped = rows.replace("benign", "?").replace("malignant", "benign");
        sandbox.write(file, swapped.replace('?', "malignant"));
    }
    let (hub, address) = consortium.start_coordinator(ANY_PORT);
    let sites = SITES.map(|name| consortium.start_site(name, &address));
    for (party, name) in sites.into_iter().chain([hub]).zip(SITES.into_iter().chain(["hub"])) {
        let finished = party.finish();
        assert_eq!(finished.stderr.contains("swapped those labels"), name == "south", "{name}");
        assert_eq!(finished.stderr.contains("warning"), name == "south", "{name}");
        finished.succeeds();
    }
}

#[test]
fn the_demo_tells_the_whole_story() {
    let printed = Sandbox::new().run("demo").succeeds();
    assert!(accuracy(&printed) > 93.0 && printed.contains("of 114 answers"), "{printed}");
}

#[test]
fn a_benchmarked_round_is_lean_and_exact() {
    let sandbox = Sandbox::new();
    let measured = sandbox.json("bench --aggregation --sites 3 --parameters 10000");
    let figure = |key: &str| measured[key].as_f64().unwrap();
    assert!((40_000.0..43_000.0).contains(&figure("upload_bytes_per_site")), "{measured}");
    assert!(figure("max_error") < 1e-6 && figure("seconds_per_round") > 0.0, "{measured}");
    sandbox.run("bench --aggregation --sites 2 --parameters 10").fails(2, &["3 to 255 sites"]);
}
