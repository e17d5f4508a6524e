//! A WiSARD over several servers.

use tacita_client::prediction::{Options, Replicas};
use tacita_plan::wisard::{Front, Shard};
use tacita_transport::Dialer;

use super::*;

/// A clinic with `whole.tacita`, a WiSARD that reveals its votes, in five parts in `parts/`.
fn sharded() -> Clinic {
    let clinic = Clinic::new();
    clinic.run("keygen shard").succeeds();
    crate::wisard::train_cancer(&clinic, "reveal = \"scores\"\nrams = 43", "whole");
    clinic.run("shard whole.tacita --parts 5 -o parts").succeeds();
    clinic
}

struct Host {
    process: Running,
    address: String,
}

fn host(clinic: &Clinic, parts: &[usize], address: &str) -> Host {
    let files: String = parts.iter().map(|it| format!("parts/whole.shard-{it}.tacita ")).collect();
    let flags = "--key shard.key --allow server.pub --watch 1";
    let process = clinic.start(&format!("serve {files} {flags} --listen {address}"));
    Host { address: process.announced("listening on "), process }
}

/// Host `n` has the parts `n` and `n + 1`.
fn two_copies(clinic: &Clinic) -> Vec<Host> {
    (1..=5).map(|part| host(clinic, &[part, part % 5 + 1], "127.0.0.1:0")).collect()
}

fn front<'a>(clinic: &'a Clinic, hosts: &[Host]) -> Server<'a> {
    front_with(clinic, hosts, "")
}

fn front_with<'a>(clinic: &'a Clinic, hosts: &[Host], flags: &str) -> Server<'a> {
    let shards: String = hosts.iter().map(|host| format!(" --shard {}", host.address)).collect();
    clinic.serve(&format!("parts/whole.tacita {shards} --shard-key shard.pub --watch 1 {flags}"))
}

fn metric(server: &Server, name: &str) -> usize {
    let page = server.get("/metrics");
    page.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
}

#[test]
fn two_copies_of_five_shards_give_the_whole_models_output_with_any_host_killed() {
    let clinic = sharded();
    let (mut hosts, expected) = (two_copies(&clinic), clinic.local("whole.tacita"));
    let front = front(&clinic, &hosts);
    assert_eq!(front.predict("").succeeds(), expected);

    for (at, part) in (1..=5).enumerate() {
        hosts[at].process.signal("KILL");
        assert_eq!(front.predict("--batch 20").succeeds(), expected, "host {part}");
        let ups = |address: &str| {
            let log = front.process.stderr();
            log.lines().filter(|it| it.contains("is up") && it.contains(address)).count()
        };
        let address = hosts.remove(at).address;
        hosts.insert(at, host(&clinic, &[part, part % 5 + 1], &address));
        crate::support::eventually(|| (ups(&address) > 1).then_some(())).unwrap();
    }
    assert!(metric(&front, "tacita_restarted_queries_total") > 0);
    let left = front.connect("alice").unwrap().budget_at_start();
    assert_eq!(left, 100_000 - 6 * 114, "a restart is not charged");
}

#[test]
fn preparing_outlives_a_host_and_a_prepared_row_needs_none() {
    let clinic = sharded();
    let (mut hosts, whole) =
        (two_copies(&clinic), Model::load(&clinic.path("whole.tacita")).unwrap());
    let front = front(&clinic, &hosts);
    let mut client = front.connect("alice").unwrap();
    client.prepare(2).unwrap();
    hosts.pop();
    client.prepare_batches(2, 3).unwrap();
    assert!(metric(&front, "tacita_restarted_queries_total") > 0);
    drop(hosts);
    assert_eq!(client.predict(&rows(0..8)).unwrap(), whole.predict(&rows(0..8), 0).unwrap());
}

#[test]
fn a_lost_shard_fails_the_query_unless_the_client_takes_a_partial_vote() {
    let clinic = sharded();
    let mut hosts: Vec<_> = (1..=5).map(|it| host(&clinic, &[it], "127.0.0.1:0")).collect();
    let front = front(&clinic, &hosts);
    let whole = front.predict("--allow-partial").succeeds();
    assert_eq!(whole, clinic.local("whole.tacita --allow-partial"));
    assert!(whole.starts_with("row,label,score_benign,score_malignant,confidence,share\n"));
    assert!(whole.lines().skip(1).all(|line| line.ends_with(",1")));

    hosts.remove(3);
    hosts.remove(1);
    let partial = front.predict("--allow-partial").succeeds();
    front.wait_for_metric("tacita_missing_shards 2");
    let refused = front.predict("").fails(1, &["every copy of shard 2, 4 of 5", "--allow-partial"]);
    assert_eq!(refused.stdout, "");

    // The whole model, with nothing in the RAMs of the lost shards.
    let read = |name: &str| fs::read(clinic.path(&format!("parts/whole{name}.tacita"))).unwrap();
    let mut rest = tacita_plan::integer::Parameters::default();
    for part in 1..=5 {
        let shard = Shard::from_bytes(&read(&format!(".shard-{part}"))).unwrap();
        rest.tables.extend(shard.tables(0).unwrap().iter().map(|entry| entry * (part % 2)));
    }
    let card = Front::from_bytes(&read("")).unwrap().card().to_fields();
    clinic.write("rest.tacita", Model::new(card, vec![rest]).unwrap().to_bytes());
    let share_of_26_in_43 =
        clinic.local("rest.tacita --allow-partial").replace(",1\n", ",0.6047\n");
    assert_eq!(partial, share_of_26_in_43);

    let options = Options { allow_partial: true, ..Options::default() };
    let (names, key) = ([front.address.to_string()], clinic.key("server"));
    let mut client = Replicas::connect(&names, [key], &clinic.identity("alice"), options).unwrap();
    assert!(client.prepare(1).unwrap_err().to_string().contains("is down"));
    assert_eq!(client.predict(&rows(0..1)).unwrap()[0].share, 26.0 / 43.0);
    let strict = front_with(&clinic, &hosts, "--min-share 0.61");
    strict.predict("--allow-partial").fails(1, &["too few for a partial vote"]);

    hosts.clear();
    front.predict("--allow-partial").fails(1, &["every shard of this model is down"]);
}

#[test]
fn a_front_server_takes_a_new_version_only_once_its_shards_have_it() {
    let clinic = sharded();
    let (hosts, old) = (two_copies(&clinic), clinic.local("whole.tacita"));
    let front = front(&clinic, &hosts);
    let mut early = front.connect("alice").unwrap();
    let old_answers = early.predict(&rows(0..9)).unwrap();

    crate::wisard::train_cancer(&clinic, "reveal = \"scores\"\nrams = 50", "whole");
    clinic.run("shard whole.tacita --parts 5 -o next").succeeds();
    clinic.run("publish next/whole.tacita -o parts/whole.tacita").succeeds();
    front.process.wait_for_log(&["waiting for the shards"]);
    assert_eq!(front.predict("").succeeds(), old);

    clinic.run("shard whole.tacita --parts 5 -o parts").succeeds();
    front.process.wait_for_log(&["loaded"]);
    assert_eq!(front.predict("").succeeds(), clinic.local("whole.tacita"));
    assert_eq!(early.predict(&rows(0..9)).unwrap(), old_answers);
}

#[test]
fn a_shard_that_is_told_to_stop_hands_over_to_its_copy() {
    let clinic = sharded();
    clinic.repeat_rows(5);
    let mut hosts = two_copies(&clinic);
    let front = front(&clinic, &hosts);
    let client = clinic.start(&predict_line(front.address, "alice", "many.csv --batch 1"));
    front.process.wait_for_log(&["audit"]);
    let leaving = hosts.pop().unwrap().process;
    leaving.signal("TERM");
    leaving.finish().succeeds();
    let expected = clinic.run("predict many.csv --local whole.tacita");
    assert_eq!(client.finish().succeeds(), expected.succeeds());
}

#[test]
fn a_shard_answers_the_front_server_alone() {
    let clinic = sharded();
    clinic.write("front.pub", clinic.read("server.pub"));
    let serve = "serve parts/whole.shard-1.tacita --key shard.key --listen 127.0.0.1:0";
    clinic.run(&format!("{serve} --allow server.pub --allow alice.pub")).fails(2, &["one key"]);
    let process = clinic.start(&format!("{serve} --allow front.pub"));
    let address = process.announced("listening on ").parse::<SocketAddr>().unwrap();
    let knock = |user, service| {
        let dialer = Dialer::new(&clinic.identity(user), [clinic.key("shard")], service);
        let (connection, stream) = dialer.connect(address).map_err(|it| it.to_string())?;
        let channel = Channel::new(Box::new(stream));
        let mut link =
            tacita_protocol::sharding::ShardChannel::of_front(channel, &connection.binding());
        link.ask_inventory().map(|parts| parts.len()).map_err(|it| it.to_string())
    };
    assert_eq!(knock("server", Service::Sharding), Ok(1));
    assert!(knock("server", Service::Prediction).unwrap_err().contains("another service"));
    clinic.write("front.pub", clinic.read("server.pub") + &clinic.read("alice.pub"));
    process.signal("HUP");
    process.wait_for_log(&["keeping the old keys", "one key"]);
    assert!(knock("alice", Service::Sharding).unwrap_err().contains("refused our key"));
}

#[test]
fn mistakes_with_shards_are_explained_and_lose_nothing() {
    let clinic = sharded();
    let before = fs::read(clinic.path("whole.tacita")).unwrap();
    fs::create_dir(clinic.path("copy")).unwrap();
    clinic.write("copy/whole.tacita", &before);
    let serve = "--key server.key --allow alice.pub --listen 127.0.0.1:0";
    for (line, phrase) in [
        ("shard cancer.tacita --parts 2 -o x", "only a WiSARD"),
        ("shard whole.tacita --parts 0 -o x", "1 to 43 parts"),
        ("shard whole.tacita --parts 44 -o x", "1 to 43 parts"),
        ("shard whole.tacita --parts 2 -o .", "is an input"),
        ("shard whole.tacita --parts 2 -o copy", "is a whole model"),
        ("shard whole.tacita --parts 2 -o alice.pub", "cannot make this folder"),
        ("shard parts/whole.tacita --parts 2 -o x", "the front of a sharded WiSARD"),
        (&format!("predict {TEST_ROWS} --local parts/whole.shard-1.tacita"), "a shard of a WiSARD"),
        (&format!("serve parts/whole.tacita {serve}"), "--shard"),
        (&format!("serve cancer.tacita parts/whole.shard-1.tacita {serve}"), "either shards or"),
        (&format!("serve parts/whole.tacita {serve} --shard x --shard-key shard.pub"), "HOST:PORT"),
    ] {
        clinic.run(line).fails(2, &[phrase]);
    }
    assert!(fs::read(clinic.path("whole.tacita")).unwrap() == before && !clinic.path("x").exists());
    assert!(clinic.run("inspect parts/whole.shard-2.tacita").succeeds().contains("shard 2 of 5"));
    let size = |name| clinic.path(name).metadata().unwrap().len();
    assert!(size("parts/whole.shard-1.tacita") < size("whole.tacita") / 3);
}

#[test]
fn shard_files_of_format_1_still_give_their_answers() {
    let clinic = Clinic::new();
    clinic.run("keygen shard").succeeds();
    let fixtures = [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/shards-1"].join("/");
    std::os::unix::fs::symlink(fixtures, clinic.path("parts")).unwrap();
    let hosts = [host(&clinic, &[1, 2], "127.0.0.1:0")];
    assert_eq!(front(&clinic, &hosts).predict("").succeeds(), clinic.read("parts/expected.csv"));
}
