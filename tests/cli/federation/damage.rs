//! State files that were cut, spoilt or put back from a backup.

use super::interruptions::{hand_over, take_one_sum, unused_address, with_sites};
use super::*;

/// Takes `sums` more sums with sites that are then stopped.
fn take_sums(consortium: &Consortium, hub: SocketAddr, sums: usize) {
    let cancel = Arc::<AtomicBool>::default();
    let sites = SITES.map(|name| rogue::spawn(consortium.open_site(name, hub, &cancel)));
    (0..sums).for_each(|_| take_one_sum(consortium, hub, true));
    cancel.store(true, std::sync::atomic::Ordering::Relaxed);
    for site in sites {
        assert!(matches!(site.join().unwrap(), Some(site::Error::Cancelled)));
    }
}

/// Cuts each file in the party's folder whose name has this ending, and gives how many.
fn cut(consortium: &Consortium, party: &str, ending: &str) -> usize {
    let mut all = files(&consortium.sandbox.path(party));
    all.retain(|(path, _)| path.to_string_lossy().ends_with(ending));
    all.iter().for_each(|(path, content)| fs::write(path, &content[..content.len() / 3]).unwrap());
    all.len()
}

#[test]
fn a_job_outlives_the_loss_of_either_copy_of_every_file_after_any_sum() {
    let consortium = Consortium::new(&[NETWORK, TWO_ROUNDS, "local_steps = 2\n", NO_NOISE]);
    let hub = unused_address(&consortium);
    for sum in 0..6 {
        take_sums(&consortium, hub, 1);
        for (place, party) in ["hub", "east", "north"].into_iter().enumerate() {
            assert!(cut(&consortium, party, ["-0", "-1"][(place + sum / 2) % 2]) > 0);
        }
    }
    with_sites(&consortium, 0, hub, || {
        let network = hand_over(&consortium, hub).0;
        assert!(network == consortium.undisturbed_network());
        network
    });
}

#[test]
fn damage_is_named_whether_or_not_it_can_be_mended() {
    let consortium = Consortium::new(&[NETWORK, TWO_ROUNDS, NO_NOISE]);
    let (sandbox, hub) = (&consortium.sandbox, unused_address(&consortium));
    take_sums(&consortium, hub, 2);
    let coordinate =
        "coordinate job.toml --key hub.key --state hub -o x.tacita --listen 127.0.0.1:0";
    let join = join_line("east", &hub.to_string());
    for (party, line, record) in [
        ("hub", coordinate, "sum-1"),
        ("east", &join, "account"),
        ("east", &join, "term"),
        ("east", &join, "peers"),
    ] {
        let (folder, backup) = (sandbox.path(party), files(&sandbox.path(party)));
        let copies = [0, 1].map(|copy| format!("{party}/{record}-{copy}"));
        sandbox.write(&copies[1], "");
        sandbox.start(line).wait_for_log(&[&copies[1], "was damaged", "restored"]);
        copies.iter().for_each(|copy| sandbox.write(copy, "tacita state 2\n"));
        sandbox.run(line).fails(2, &[&copies[0], "is damaged"]);
        restore(&folder, &backup);
    }
    for copy in ["east/account-0", "east/account-1"] {
        fs::remove_file(sandbox.path(copy)).unwrap();
    }
    sandbox.run(&join).fails(2, &["account-0", "missing"]);
}

#[test]
fn a_coordinator_that_has_fallen_behind_its_sites_stops_and_says_so() {
    let consortium = Consortium::new(&[NETWORK, TWO_ROUNDS, NO_NOISE]);
    let (state, hub) = (consortium.sandbox.path("hub"), unused_address(&consortium));
    take_sums(&consortium, hub, 1);
    let backup = files(&state);
    take_sums(&consortium, hub, 2);
    restore(&state, &backup);
    let (coordinator, address) = consortium.start_coordinator(ANY_PORT);
    let site = consortium.start_site("east", &address);
    coordinator.finish().fails(2, &["\"east\" cannot go on", "older than the site's"]);
    site.finish().fails(1, &["asked for step 1 after step 2"]);
}
