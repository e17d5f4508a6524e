//! Federated jobs over QUIC: as whole processes, and in threads where a test must pick the moment.

mod damage;
mod deviating;
mod earlier;
mod faults;
mod interruptions;
mod ledger;
mod lying;
mod processes;
mod rogue;
mod trainers;
mod walkthrough;

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tacita_client::site::{self, Participant};
use tacita_crypto::identity::Identity;
use tacita_federation::aggregation::Agreement;
use tacita_federation::custom::Parameters;
use tacita_federation::{Coordinator, Examples, Input, Job, Outcome, Schedule, Site};
use tacita_server::coordinator::{self, Coordination};

use crate::support::{Running, Sandbox, asset, eventually};

/// In the roster's order.
const SITES: [&str; 4] = ["east", "north", "south", "west"];
const ANY_PORT: &str = "127.0.0.1:0";

const DATA: &str = r#"
[data]
label = "diagnosis"
classes = ["benign", "malignant"]
features = ["worst_radius", "worst_texture", "worst_concave_points"]
ranges = { worst_radius = [0, 40], worst_texture = [0, 60], worst_concave_points = [0, 0.4] }
"#;
const NETWORK: &str = "[model]\nkind = \"network\"\nlayers = [\"dense 4\", \"relu\"]\n";
const WISARD: &str = "[model]\nkind = \"wisard\"\n";
const NO_NOISE: &str = "[privacy]\nepsilon = \"none\"\n";
const NOISE: &str = "[privacy]\nepsilon = 4.0\nexpected_rows = 450\n";
const TWO_ROUNDS: &str = "[training]\nrounds = 2\n";
const DROPOUTS: &str = "min_sites = 3\n";

/// A folder with the keys of `hub` and the sites, a job, and each site's part of the cancer data.
struct Consortium {
    sandbox: Sandbox,
    /// Those of a custom job.
    arrays: Parameters,
}

/// The same in every run, so that a kept state fits its job.
fn identity(name: &str) -> Identity {
    format!("ed25519-secret:{name:A<43}").parse().unwrap()
}

impl Consortium {
    fn new(sections: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        for name in SITES.into_iter().chain(["hub"]) {
            let key = format!("{name}.key");
            sandbox.write(&key, identity(name).to_secret_text());
            fs::set_permissions(sandbox.path(&key), PermissionsExt::from_mode(0o600)).unwrap();
        }
        deal_rows(&sandbox, "train.csv", ".csv");
        deal_rows(&sandbox, "test.csv", "-test.csv");
        let consortium = Self { sandbox, arrays: Parameters::default() };
        consortium.write_job("job.toml", &SITES, sections);
        consortium
    }

    fn write_job(&self, file: &str, sites: &[&str], sections: &[&str]) {
        let line = |name: &&str| format!("{name} = \"{}\"\n", identity(name).public());
        let (hub, sites) = (identity("hub").public(), sites.iter().map(line).collect::<String>());
        let head = format!("name = \"a <b> job\"\ncoordinator = \"{hub}\"\n[sites]\n{sites}");
        self.sandbox.write(file, head + DATA + &sections.concat());
    }

    /// Starts `tacita coordinate`, and gives its address.
    fn start_coordinator(&self, address: &str) -> (Running, String) {
        let line = "coordinate job.toml --key hub.key --state hub -o hub.tacita --listen";
        let running = self.sandbox.start(&format!("{line} {address}"));
        let address = running.announced("listening on ");
        (running, address)
    }

    fn start_site(&self, name: &str, address: &str) -> Running {
        self.sandbox.start(&join_line(name, address))
    }

    fn agreement(&self) -> Agreement {
        let job = Job::load(&self.sandbox.path("job.toml")).unwrap();
        Agreement::new(Schedule::federated(&job.with_arrays(self.arrays.clone())).unwrap()).unwrap()
    }

    fn rows(&self, name: &str) -> Input {
        let (job, path) = (self.agreement(), |end| self.sandbox.path(&format!("{name}{end}")));
        let read = |end| Examples::read(job.job(), &[path(end)]).unwrap();
        Input::rows(read(".csv"), Some(read("-test.csv")))
    }

    /// A site as `tacita join` would open it.
    fn open_site(&self, name: &str, hub: SocketAddr, cancel: &Arc<AtomicBool>) -> Participant {
        self.open_with(self.rows(name), name, hub, cancel)
    }

    fn open_with(
        &self,
        input: Input,
        name: &str,
        hub: SocketAddr,
        cancel: &Arc<AtomicBool>,
    ) -> Participant {
        let key = self.sandbox.path(&format!("{name}.key"));
        let options = site::Options::new(key, hub.to_string(), self.sandbox.path(name));
        let options = site::Options { cancel: cancel.clone(), ..options };
        Participant::open(&self.agreement(), identity(name), options, input).unwrap()
    }

    /// A coordinator that is quick to give up on a site that is not connected.
    fn open_coordinator(&self, address: SocketAddr, cancel: &Arc<AtomicBool>) -> Coordination {
        let (agreement, state) = (self.agreement(), self.sandbox.path("hub"));
        let open = || {
            let (grace, cancel) = (Duration::from_millis(100), cancel.clone());
            let options = coordinator::Options { grace, cancel, ..Default::default() };
            match Coordination::open(&agreement, &identity("hub"), address, &state, options) {
                // The threads of its predecessor may hold the port a moment longer.
                Err(coordinator::Error::Listen(_)) => None,
                // So may a child that another test is starting hold the folder's lock.
                Err(error) if error.to_string().contains("another process") => None,
                other => Some(other.unwrap()),
            }
        };
        eventually(open).unwrap()
    }

    /// The float network that the job gives with plain sums and no interruption.
    fn undisturbed_network(&self) -> Vec<u8> {
        let job = self.agreement();
        let mut sites = SITES.map(|name| Site::new(&job, self.rows(name), None).unwrap());
        network(&tacita_federation::train(&job, &mut sites, |_| ()).unwrap())
    }
}

fn network(outcome: &Outcome) -> Vec<u8> {
    outcome.model().unwrap().onnx().unwrap().to_vec()
}

fn files(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let read = |entry: fs::DirEntry| (entry.path(), fs::read(entry.path()).unwrap());
    fs::read_dir(folder).unwrap().map(Result::unwrap).map(read).collect()
}

/// Puts `folder` back as it was when [`files`] gave `backup`.
fn restore(folder: &Path, backup: &[(PathBuf, Vec<u8>)]) {
    fs::remove_dir_all(folder).and_then(|()| fs::create_dir(folder)).unwrap();
    backup.iter().for_each(|(path, content)| fs::write(path, content).unwrap());
}

fn join_line(name: &str, address: &str) -> String {
    format!(
        "join job.toml --data {name}.csv --test {name}-test.csv --key {name}.key \
         --server {address} --state {name} -o {name}.tacita"
    )
}

/// Deals a bundled table unevenly. The last site gets one class only, and a constant column.
fn deal_rows(sandbox: &Sandbox, table: &str, ending: &str) {
    let text = fs::read_to_string(asset("cancer").join(table)).unwrap();
    let (header, rows) = text.split_once('\n').unwrap();
    let texture = header.split(',').position(|name| name == "worst_texture").unwrap();
    let mut parts = SITES.map(|_| format!("{header}\n"));
    for (index, row) in rows.lines().enumerate() {
        let mut cells: Vec<_> = row.split(',').collect();
        let site = match index % 7 {
            6 if row.ends_with("benign") => 3,
            other => other % 3,
        };
        if site == 3 {
            cells[texture] = "25";
        }
        parts[site] += &(cells.join(",") + "\n");
    }
    for (name, part) in SITES.iter().zip(parts) {
        sandbox.write(&format!("{name}{ending}"), part);
    }
}
