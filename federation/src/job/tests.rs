use super::*;

const JOB: &str = r#"
name = "heart"
coordinator = "k0"
[sites]
a = "k1"
b = "k2"
c = "k3"
d = "k4"
e = "k5"
[data]
label = "disease"
classes = ["0", "1"]
features = ["age", "sex"]
ranges = { age = [20, 90] }
categories = { sex = ["f", "m"] }
[model]
kind = "network"
layers = ["dense 16", "relu"]
[training]
rounds = 30
[privacy]
epsilon = 4.0
expected_rows = 500
"#;

fn edited(from: &str, to: &str) -> Result<Job> {
    assert!(JOB.contains(from));
    let job = Job::parse(&JOB.replace(from, to), Path::new(""))?;
    job.check_federated().map_err(Error::Job)?;
    Ok(job)
}

fn job() -> Job {
    Job::parse(JOB, Path::new("")).unwrap()
}

#[test]
fn identity_ignores_how_the_file_is_written() {
    let edits = [
        ("\n", " # note\r\n"),
        ("4.0", "4"),
        ("[\"0\", \"1\"]", "[0, 1]"),
        ("a = \"k1\"\nb = \"k2\"", "b = \"k2\"\na = 'k1 '"),
        ("[privacy]", "[privacy]\ndelta = 1e-6"),
    ];
    for (from, to) in edits {
        assert_eq!(edited(from, to).unwrap().identity(), job().identity(), "{to}");
    }
}

#[test]
fn differences_name_the_key_and_both_values() {
    let other = edited("rounds = 30", "min_sites = 4").unwrap();
    assert_ne!(other.identity(), job().identity());
    assert_eq!(
        job().settings().differences(&other.settings().listing()),
        [
            "training.min_sites is not set here, but 4 there",
            "training.rounds is 30 here, but not set there"
        ]
    );
}

#[test]
fn a_peer_cannot_make_the_differences_long() {
    let mut listing = job().settings().listing();
    listing.extend((0..5000).flat_map(|key| crate::sum::to_bytes(&(key.to_string(), ""))));
    let lines = job().settings().differences(&listing);
    assert_eq!((lines.len(), &lines[20][..]), (21, "and 4980 more"));
}

#[test]
fn another_release_is_refused_with_the_same_job() {
    let (mut ours, mut theirs) = tacita_crypto::channel::Channel::pair();
    theirs.send(&("0.0.0", job().identity()));
    theirs.send(&job().settings().listing());
    theirs.flush();
    let lines = crate::aggregation::messages::compare_jobs(&mut ours, &job()).unwrap();
    assert!(matches!(&lines[..], [line] if line.contains("but 0.0.0 there")), "{lines:?}");
}

#[test]
fn categories_widen_the_row() {
    assert_eq!(job().bounds(), [[20.0, 90.0], [0.0, 1.0], [0.0, 1.0]].map(Some));
}

#[test]
fn mistakes_are_named() {
    let mistakes = [
        ("rounds", "round", "line 20: unknown field `round`"),
        ("rounds = 30", "rounds = 0", "training.rounds is 0"),
        ("rounds = 30", "seed = 18446744073709551615", "training.seed"),
        ("rounds = 30", "min_sites = 3", "must be from 4 to 5"),
        ("rounds = 30", "batch = 3", "does not apply with an epsilon"),
        ("epsilon = 4.0", "", "must set privacy.epsilon"),
        ("4.0", "\"off\"", "a number or \"none\""),
        ("4.0", "nan", "privacy.epsilon is NaN"),
        ("expected_rows = 500", "", "needs privacy.expected_rows"),
        ("expected_rows = 500", "expected_rows = 5\ncolluders = 4", "roster of at least 6"),
        ("ranges = { age = [20, 90] }", "", "data.ranges for [\"age\"]"),
        ("[20, 90]", "[90, 20]", "[lowest, highest]"),
        ("{ age =", "{ aeg =", "\"aeg\", which is not a feature"),
        ("\"age\", \"sex\"", "\"age\", \"sex\", \"Disease\"", "twice"),
        ("\"network\"", "\"wisard\"", "model.layers does not apply"),
        ("[privacy]", "[config]\nepochs = 1\n[privacy]", "[config] applies only to"),
        ("\"k2\"", "\"k1\"", "same key"),
        ("b = \"k2\"\nc = \"k3\"\nd = \"k4\"\ne = \"k5\"", "", "or 2 with an epsilon"),
    ];
    for (from, to, expected) in mistakes {
        let message = edited(from, to).err().expect(expected).to_string();
        assert!(message.contains(expected), "{message}");
    }
}
