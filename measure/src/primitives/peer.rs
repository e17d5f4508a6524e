//! The server's half of the two-party primitives, in a process of its own on loopback.

use std::io::{BufRead, BufReader, Write, stdin, stdout};
use std::net::Ipv4Addr;
use std::process::Command;

use serde::{Deserialize, Serialize};
use tacita_crypto::Trust;
use tacita_crypto::channel::Channel;
use tacita_crypto::identity::Identity;
use tacita_crypto::ot::{Choices, Receiver, Sender};
use tacita_crypto::primitives::Backend;
use tacita_crypto::supply::{Need, Supply};
use tacita_transport::{Listener, Service, connect};

use super::Error;
use super::layer::ReluLayer;
use crate::process::Process;

/// The work for one request, enough to hide the round trip.
pub(super) const LAYERS: u64 = 16;
pub(super) const TRANSFERS: usize = 1 << 19;
/// Enough for Ferret's largest parameters, and for the largest pool.
pub(super) const SILENT_TRANSFERS: Need = Need { transfers: 1 << 24, triples: 0 };
pub(super) const TRIPLES: Need = Need { transfers: 0, triples: 1 << 21 };

#[derive(Serialize, Deserialize)]
enum Request {
    Layers,
    Transfers,
    Supply { transfers: usize, triples: usize },
}

/// Reads a client's key from standard input, prints an address and a key, and serves that client
/// until it leaves.
pub fn serve_peer() -> Result<(), Error> {
    let client = stdin().lines().next().ok_or("no key on standard input")??.parse()?;
    let (identity, backend) = (Identity::generate(), Backend::fastest());
    let listener =
        Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), &identity, [client], Service::Prediction)?;
    writeln!(stdout(), "{} {}", listener.address(), identity.public())?;
    let (connection, stream) = listener.accept().ok_or("the listener stopped")??;
    let mut channel = Channel::new(Box::new(stream));
    let mut sender = Sender::open(&mut channel, &connection.binding(), backend)?;
    let mut supply =
        Supply::of_server(&mut channel, &mut sender, &connection.binding(), Trust::Nobody)?;
    let layer = ReluLayer::new();
    while let Ok(request) = channel.receive(32) {
        match request {
            Request::Layers => (0..LAYERS)
                .try_for_each(|_| layer.garble(&mut channel, sender.delta()?, backend))?,
            Request::Transfers => {
                drop(sender.extend(&mut channel, TRANSFERS)?.randomise(&mut channel))
            }
            Request::Supply { transfers, triples } => {
                draw(&mut supply, Need { transfers, triples })?
            }
        }
    }
    Ok(())
}

fn draw(supply: &mut Supply, need: Need) -> tacita_crypto::Result<()> {
    supply.order(&[need]);
    supply.with_transfers(need.transfers, |_, _| ())?;
    supply.with_triples(need.triples, |_, _| ())
}

/// The client's end.
pub(super) struct Peer {
    channel: Channel,
    receiver: Receiver,
    supply: Supply,
    choices: Choices,
    backend: Backend,
    _process: Process,
}

impl Peer {
    pub fn start(command: Command, backend: Backend) -> Result<Self, Error> {
        let identity = Identity::generate();
        let (process, mut input, output) = Process::start(command)?;
        writeln!(input, "{}", identity.public())?;
        let line =
            BufReader::new(output).lines().next().ok_or("the peer process did not start")??;
        let (address, key) = line.split_once(' ').ok_or("the peer process gave no address")?;
        let (connection, stream) = connect(
            address.parse::<std::net::SocketAddr>()?,
            key.parse()?,
            &identity,
            Service::Prediction,
        )?;
        let mut channel = Channel::new(Box::new(stream));
        let mut receiver = Receiver::open(&mut channel, &connection.binding(), backend)?;
        let supply =
            Supply::of_client(&mut channel, &mut receiver, &connection.binding(), Trust::Nobody)?;
        let choices = Choices::from_numbers(&(0..).take(TRANSFERS / 16).collect::<Vec<_>>(), 16);
        Ok(Self { channel, receiver, supply, choices, backend, _process: process })
    }

    pub fn evaluate_layers(&mut self, layer: &ReluLayer) -> Result<(), Error> {
        self.channel.send(&Request::Layers);
        (0..LAYERS).try_for_each(|_| layer.evaluate(&mut self.channel, self.backend))
    }

    pub fn receive_transfers(&mut self) -> Result<(), Error> {
        self.channel.send(&Request::Transfers);
        self.receiver.receive(&mut self.channel, &self.choices)?;
        Ok(())
    }

    pub fn draw(&mut self, need: Need) -> Result<(), Error> {
        self.channel.send(&Request::Supply { transfers: need.transfers, triples: need.triples });
        self.channel.flush();
        Ok(draw(&mut self.supply, need)?)
    }
}
