mod ways;

use std::{io, thread, time::Duration};

use bytes::Bytes;
use tacita_crypto::channel::{Channel, Transport as _};
use tacita_crypto::identity::{Identity, PublicKey};
use tacita_crypto::primitives::Backend;
use tacita_crypto::supply::{Need, Supply};
use tacita_crypto::{Trust, ot};

use super::*;

const BOTH: [Transport; 2] = [Transport::Quic, Transport::Tcp];

type End = (Connection, Stream);

struct Parties {
    server: Identity,
    client: Identity,
    listener: Listener,
    transport: Transport,
}

impl Parties {
    fn new(transport: Transport) -> Self {
        let (server, client) = (Identity::generate(), Identity::generate());
        let address = resolve("127.0.0.1:0").unwrap();
        let listener =
            Listener::bind(address, &server, [client.public()], Service::Prediction).unwrap();
        Self { server, client, listener, transport }
    }

    fn dial(&self, identity: &Identity, key: PublicKey, service: Service) -> Result<End, Error> {
        Dialer::new(identity, [key], service).over(self.transport).connect(self.listener.address())
    }

    /// The client's end and the server's.
    fn connected(&self) -> (End, End) {
        let mut client =
            self.dial(&self.client, self.server.public(), Service::Prediction).unwrap();
        client.1.send(Bytes::from_static(b"!")).unwrap();
        let mut server = self.listener.accept().unwrap().unwrap();
        assert_eq!(server.1.receive().unwrap(), "!");
        (client, server)
    }

    fn rejection(&self) -> Error {
        self.listener.accept().unwrap().err().unwrap().error
    }
}

fn cause(result: io::Result<Bytes>) -> Error {
    result.unwrap_err().downcast().unwrap()
}

#[test]
fn both_ends_know_the_other_and_share_a_fresh_binding() {
    for transport in BOTH {
        let parties = Parties::new(transport);
        let (client, server) = parties.connected();
        assert_eq!(client.0.peer_key(), parties.server.public());
        assert_eq!(server.0.peer_key(), parties.client.public());
        assert_eq!(client.0.binding(), server.0.binding());
        assert_ne!(client.0.binding(), parties.connected().0.0.binding());
    }
}

#[test]
fn a_chunk_larger_than_any_window_arrives_though_its_sender_has_left() {
    for transport in BOTH {
        let (mut client, (_server, mut stream)) = Parties::new(transport).connected();
        let sent: Bytes = (0..3_000_000u32).flat_map(u32::to_le_bytes).collect();
        let chunk = sent.clone();
        let sender = thread::spawn(move || {
            client.1.send(chunk).unwrap();
            drop(client);
        });
        let mut received = Vec::new();
        while received.len() < sent.len() {
            received.extend_from_slice(&stream.receive().unwrap());
        }
        assert!(received == sent);
        assert!(matches!(cause(stream.receive()), Error::Ended));
        sender.join().unwrap();
    }
}

#[test]
fn both_ends_name_an_unknown_client_key() {
    for transport in BOTH {
        let parties = Parties::new(transport);
        let stranger = Identity::generate();
        let key = stranger.public();
        let error = match parties.dial(&stranger, parties.server.public(), Service::Prediction) {
            Ok((_connection, mut stream)) => cause(stream.receive()),
            Err(error) => error,
        };
        assert!(matches!(error, Error::OurKeyRefused(named) if named == key));
        assert!(matches!(parties.rejection(), Error::UnknownKey(named) if named == key));
    }
}

#[test]
fn both_ends_name_a_wrong_server_key() {
    for transport in BOTH {
        let parties = Parties::new(transport);
        let (key, pinned) = (parties.server.public(), Identity::generate().public());
        let error = parties.dial(&parties.client, pinned, Service::Prediction);
        assert!(matches!(
            error.err().unwrap(),
            Error::WrongServerKey { found, expected } if found == key && expected == [pinned]
        ));
        if transport == Transport::Quic {
            assert!(matches!(parties.rejection(), Error::OurKeyRefused(named) if named == key));
        }
    }
}

#[test]
fn another_service_is_refused() {
    for transport in BOTH {
        let parties = Parties::new(transport);
        let error = parties.dial(&parties.client, parties.server.public(), Service::Federation);
        assert!(matches!(error.err().unwrap(), Error::OtherService));
    }
}

#[test]
fn a_reason_for_closing_arrives_as_harmless_text() {
    for transport in BOTH {
        let (mut client, server) = Parties::new(transport).connected();
        server.0.close("it's over\n\x1b[2J");
        assert!(
            matches!(cause(client.1.receive()), Error::Closed(why) if why == r"it's over\n\u{1b}[2J")
        );
    }
}

#[test]
fn a_reason_that_was_told_passes_a_full_window_and_needs_no_closing_packet() {
    for transport in BOTH {
        let (mut client, mut server) = Parties::new(transport).connected();
        server.0.set_patience(Duration::from_secs(1));
        server.1.send(vec![0; 9_000_000].into()).unwrap_err();
        server.0.tell("too slow");
        server.0.close("");
        assert!(matches!(client.0.wait_for_end(), Error::Closed(why) if why == "too slow"));
        let end = std::iter::repeat_with(|| client.1.receive()).find(Result::is_err).unwrap();
        assert!(matches!(cause(end), Error::Closed(why) if why == "too slow"));
    }
}

#[test]
fn patience_with_a_silent_peer_runs_out() {
    for transport in BOTH {
        let (_client, mut server) = Parties::new(transport).connected();
        server.0.set_patience(Duration::from_millis(10));
        assert!(matches!(cause(server.1.receive()), Error::TooSlow(_)));
    }
}

#[test]
fn stopping_ends_accept_but_not_the_connections() {
    for transport in BOTH {
        let parties = Parties::new(transport);
        let (mut client, mut server) = parties.connected();
        parties.listener.stop();
        assert!(parties.listener.accept().is_none());
        server.1.send(Bytes::from_static(b"?")).unwrap();
        assert_eq!(client.1.receive().unwrap(), "?");
    }
}

/// Reads until `bytes` have come.
fn drain(transport: &mut dyn tacita_crypto::channel::Transport, mut bytes: usize) {
    while bytes > 0 {
        bytes -= transport.receive().unwrap().len();
    }
}

#[test]
fn neither_of_two_streams_waits_for_the_other_to_be_read() {
    for transport in BOTH {
        const PAST_A_WINDOW: usize = 9_000_000;
        for stuck in 0..2 {
            let ((_client, mut near), (_server, mut far)) = Parties::new(transport).connected();
            let (mut near_fork, mut far_fork) = (near.fork().unwrap(), far.fork().unwrap());
            let mut streams: [(
                &mut dyn tacita_crypto::channel::Transport,
                &mut dyn tacita_crypto::channel::Transport,
            ); 2] = [(&mut near, &mut far), (&mut *near_fork.transport, &mut *far_fork.transport)];
            streams.rotate_left(stuck);
            let [(stuck_near, stuck_far), (free_near, free_far)] = streams;
            stuck_far.send(vec![0; 3_900_000].into()).unwrap();
            thread::scope(|threads| {
                for far in [stuck_far, free_far] {
                    threads.spawn(|| far.send(vec![0; PAST_A_WINDOW].into()).unwrap());
                }
                drain(free_near, PAST_A_WINDOW);
                drain(stuck_near, 3_900_000 + PAST_A_WINDOW);
            });
        }
    }
}

#[test]
fn a_fork_outlasts_patience_until_it_is_cut_and_its_end_gives_the_reason() {
    for transport in BOTH {
        let (mut client, mut server) = Parties::new(transport).connected();
        let (mut near, mut far) = (client.1.fork().unwrap(), server.1.fork().unwrap());
        thread::scope(|threads| {
            let waiting = threads.spawn(move || cause(far.transport.receive()));
            server.0.set_patience(Duration::from_millis(10));
            assert!(matches!(cause(server.1.receive()), Error::TooSlow(_)));
            far.tether.cut();
            assert!(matches!(waiting.join().unwrap(), Error::ClosedHere));
        });
        server.0.tell_and_close("too slow");
        assert!(matches!(cause(near.transport.receive()), Error::Closed(why) if why == "too slow"));
    }
}

#[test]
fn a_peer_that_stalls_the_supply_is_timed_out() {
    for transport in BOTH {
        let (client, server) = Parties::new(transport).connected();
        let (binding, backend) = (&client.0.binding(), Backend::fastest());
        let [mut near, mut far] = [client.1, server.1].map(|stream| Channel::new(Box::new(stream)));
        let (mut stalling, mut supply) = thread::scope(|threads| {
            let stalling = threads.spawn(|| {
                let mut receiver = ot::Receiver::open(&mut near, binding, backend).unwrap();
                Supply::of_client(&mut near, &mut receiver, binding, Trust::Nobody).unwrap()
            });
            let mut sender = ot::Sender::open(&mut far, binding, backend).unwrap();
            let supply = Supply::of_server(&mut far, &mut sender, binding, Trust::Nobody).unwrap();
            (stalling.join().unwrap(), supply)
        });
        let needs = [Need { transfers: 100, triples: 100 }];
        stalling.order(&needs);
        supply.order_ahead(&needs).unwrap();
        stalling.triples(100).unwrap();
        supply.triples(100).unwrap();
        assert!(supply.digest() == stalling.digest());

        server.0.set_patience(Duration::from_millis(10));
        supply.order(&needs);
        let error = supply.triples(100).err().unwrap();
        assert!(matches!(Error::behind(&error), Some(Error::TooSlow(_))));
    }
}
