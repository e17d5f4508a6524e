//! `serve` and `predict`, and the client library against a real server.

mod answers;
mod cheating;
mod health;
mod library;
mod lockout;
mod network;
mod operations;
mod receipts;
mod refusals;
mod replicas;
mod schedules;
mod shapes;
mod shards;
mod soak;
mod unusual;
mod watching;

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::LazyLock;

use tacita_client::prediction::{self, Client};
use tacita_crypto::channel::Channel;
use tacita_crypto::identity::{Identity, PublicKey};
use tacita_data::Rows;
use tacita_plan::Model;
use tacita_protocol::prediction::{ClientSession, Engine, Planner, Query, Stock};
use tacita_protocol::requests::{Hello, Welcome};
use tacita_transport::Service;

use crate::support::{Finished, Running, Sandbox, asset};

const TEST_ROWS: &str = "assets/cancer/test.csv";
/// Enough for a request that names no schedule.
const REQUEST_BYTES: usize = 32;

fn compile(flags: &str) -> Model {
    let sandbox = Sandbox::new();
    let data = "--calibrate assets/cancer/train.csv --label diagnosis --classes benign,malignant";
    sandbox.run(&format!("compile assets/cancer/mlp.onnx {data} {flags} -o m")).succeeds();
    Model::load(&sandbox.path("m")).unwrap()
}

static CANCER: LazyLock<Model> = LazyLock::new(|| compile(""));
static SCORING: LazyLock<Model> = LazyLock::new(|| compile("--reveal scores"));

fn hybrid(model: &Model, rows: usize) -> Query<'_> {
    Planner::new(&model.card().plan, Engine::Hybrid).one_way(rows).unwrap()
}

/// Some consecutive test rows.
fn rows(range: std::ops::Range<usize>) -> Rows {
    let all = tacita::read_rows(asset("cancer/test.csv"), CANCER.card()).unwrap();
    Rows::new(all.width(), all.values()[range.start * all.width()..range.end * all.width()].into())
}

/// A folder with `cancer.tacita`, `scoring.tacita`, and keys for a server, alice and bob.
struct Clinic(Sandbox);

impl std::ops::Deref for Clinic {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Clinic {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("cancer.tacita", CANCER.to_bytes());
        sandbox.write("scoring.tacita", SCORING.to_bytes());
        for name in ["server", "alice", "bob"] {
            sandbox.run(&format!("keygen {name}")).succeeds();
        }
        Self(sandbox)
    }

    fn identity(&self, name: &str) -> Identity {
        self.read(&format!("{name}.key")).parse().unwrap()
    }

    fn key(&self, name: &str) -> PublicKey {
        self.identity(name).public()
    }

    /// Starts a server that allows alice.
    fn serve(&self, arguments: &str) -> Server<'_> {
        self.meet(self.start(&serve_line(arguments)))
    }

    /// Waits for a process that runs a [`serve_line`] to be ready.
    fn meet(&self, process: Running) -> Server<'_> {
        let address = process.announced("listening on ").parse().unwrap();
        Server { clinic: self, address, monitor: process.announced("metrics on "), process }
    }

    fn local(&self, arguments: &str) -> String {
        self.run(&format!("predict {TEST_ROWS} --local {arguments}")).succeeds()
    }

    /// Writes the test rows, `times` over, to `many.csv`.
    fn repeat_rows(&self, times: usize) {
        let table = fs::read_to_string(asset("cancer/test.csv")).unwrap();
        let (header, rows) = table.split_once('\n').unwrap();
        self.write("many.csv", format!("{header}\n{}", rows.repeat(times)));
    }
}

fn serve_line(arguments: &str) -> String {
    let own = "--key server.key --allow alice.pub --listen 127.0.0.1:0 --metrics 127.0.0.1:0";
    format!("serve {arguments} {own}")
}

/// The command line on which `user` asks the server at `address`.
fn predict_line(address: SocketAddr, user: &str, arguments: &str) -> String {
    format!("predict {arguments} --server {address} --server-key server.pub --key {user}.key")
}

struct Server<'a> {
    clinic: &'a Clinic,
    process: Running,
    address: SocketAddr,
    monitor: String,
}

impl Server<'_> {
    /// Has alice predict the test rows.
    fn predict(&self, flags: &str) -> Finished {
        self.clinic.run(&predict_line(self.address, "alice", &format!("{TEST_ROWS} {flags}")))
    }

    fn connect(&self, user: &str) -> Result<Client, prediction::Error> {
        Client::connect(self.address, self.clinic.key("server"), &self.clinic.identity(user), None)
    }

    /// A connection that is set up, on which a test sends what it likes.
    fn connect_by_hand(&self, user: &str) -> Channel {
        let (mut channel, binding) = self.greet(user);
        ClientSession::open(&mut channel, &binding).unwrap();
        channel
    }

    /// A connection that has had its welcome, and its binding.
    fn greet(&self, user: &str) -> (Channel, [u8; 32]) {
        let (key, identity) = (self.clinic.key("server"), self.clinic.identity(user));
        let (connection, stream) =
            tacita_transport::connect(self.address, key, &identity, Service::Prediction).unwrap();
        let mut channel = Channel::new(Box::new(stream));
        channel.send(&Hello::default());
        channel.receive::<Welcome>(Welcome::MAX_BYTES).unwrap();
        (channel, connection.binding())
    }

    /// The whole HTTP response.
    fn get(&self, path: &str) -> String {
        let mut stream = TcpStream::connect(&self.monitor).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    #[track_caller]
    fn wait_for_metric(&self, line: &str) {
        crate::support::eventually(|| {
            self.get("/metrics").lines().any(|it| it == line).then_some(())
        })
        .unwrap_or_else(|| panic!("no {line:?} in {}", self.get("/metrics")));
    }
}

fn refusal<T>(result: Result<T, prediction::Error>) -> String {
    result.err().expect("a refusal").to_string()
}

/// Why the server ends a connection on which nothing more is sent.
fn last_words(mut channel: Channel) -> String {
    channel.read_array::<1>().unwrap_err().to_string()
}
