//! Falling back: to the other family of addresses, to TCP, and through a proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use super::*;
use crate::proxy::Proxies;

/// Only a proxy knows it, and it is never looked up.
const NAME: &str = "clinic.invalid:443";

/// Takes one connection on TCP, and nothing on UDP.
fn on_tcp(handle: impl FnOnce(TcpStream) + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || handle(listener.accept().unwrap().0));
    address
}

fn forward(near: TcpStream, server: SocketAddr) {
    let far = TcpStream::connect(server).unwrap();
    thread::scope(|threads| {
        threads.spawn(|| io::copy(&mut &near, &mut &far));
        io::copy(&mut &far, &mut &near).ok();
    });
}

/// Wants the password of `ada`, and then does what `connect` says with the stream.
fn proxy(connect: impl FnOnce(TcpStream) + Send + 'static) -> SocketAddr {
    on_tcp(|mut stream| {
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        assert_eq!(head[0], format!("CONNECT {NAME} HTTP/1.1"));
        if !head.iter().any(|line| line == "Proxy-Authorization: Basic YWRhOnBAc3M=") {
            return stream.write_all(b"HTTP/1.0 407 Who are you\r\n\r\n").unwrap();
        }
        stream.write_all(b"HTTP/1.0 200 Connection established\r\n\r\n").unwrap();
        connect(stream);
    })
}

impl Parties {
    fn dialer(&self) -> Dialer {
        Dialer::new(&self.client, [self.server.public()], Service::Prediction)
    }

    fn through(&self, url: &str, exempt: &str) -> Result<End, Error> {
        let mut dialer = self.dialer();
        dialer.proxies = Arc::new(Proxies::new(url, exempt));
        dialer.connect(Host::new(NAME, Vec::new()))
    }

    /// What carries a connection that works.
    fn transport_of(&self, (connection, mut stream): End) -> &'static str {
        stream.send(Bytes::from_static(b"!")).unwrap();
        let mut arrivals = std::iter::from_fn(|| self.listener.accept()).flatten();
        assert_eq!(arrivals.next().unwrap().1.receive().unwrap(), "!");
        connection.transport()
    }
}

#[test]
fn where_udp_gets_no_answer_tcp_is_tried() {
    let parties = Parties::new(Transport::Auto);
    let server = parties.listener.address();
    let firewall = on_tcp(move |stream| forward(stream, server));
    assert_eq!(parties.transport_of(parties.dialer().connect(firewall).unwrap()), "tcp");
}

#[test]
fn an_address_that_is_dead_does_not_hide_the_other() {
    let parties = Parties::new(Transport::Quic);
    let dead = std::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let host = Host::new(NAME, vec![dead.local_addr().unwrap(), parties.listener.address()]);
    let end = parties.dialer().over(Transport::Quic).connect(host).unwrap();
    assert_eq!(parties.transport_of(end), "quic");
}

#[test]
fn a_proxy_gets_the_name_and_the_password_which_no_error_shows() {
    let parties = Parties::new(Transport::Auto);
    let server = parties.listener.address();
    let honest = || proxy(move |stream| forward(stream, server));
    let end = parties.through(&format!("http://ada:p%40ss@{}", honest()), "").unwrap();
    assert_eq!(parties.transport_of(end), "tcp");

    for (user, why) in [("ada:hunter2@", "does not accept"), ("", "wants a password")] {
        let address = honest();
        let error = parties.through(&format!("http://{user}{address}"), "").err().unwrap();
        let text = error.to_string();
        assert!(text.contains(why) && text.contains(&address.to_string()), "{text}");
        assert!(!text.contains("hunter2") && !error.is_passing());
    }
    let exempt = parties.through(&format!("http://ada:p%40ss@{}", honest()), ".invalid");
    assert!(matches!(exempt.err().unwrap(), Error::NoAnswer(_)));
}

#[test]
fn a_wrong_password_is_sent_only_once() {
    let mut dialer = Parties::new(Transport::Auto).dialer();
    // This proxy takes one connection, so a second would end in another error.
    dialer.proxies = Arc::new(Proxies::new(&format!("http://ada:no@{}", proxy(drop)), ""));
    for _ in 0..3 {
        let error = dialer.connect(Host::new(NAME, Vec::new())).err().unwrap();
        assert!(matches!(error, Error::ProxyPassword(_)), "{error}");
    }
}

#[test]
fn a_proxy_that_takes_no_basic_password_is_not_blamed_on_the_password() {
    let address = on_tcp(|mut stream| {
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 407 No\r\nProxy-Authenticate: NTLM\r\n\r\n").unwrap();
    });
    let error = Parties::new(Transport::Auto).through(&format!("http://ada:p@{address}"), "");
    assert!(error.err().unwrap().to_string().contains("NTLM"));
}

#[test]
fn a_password_that_would_cut_the_url_short_is_neither_shown_nor_looked_up() {
    for url in ["http://ada:1234#x@proxy:3128", "ada:p@1234/@proxy", "ftp://ada:1234@proxy"] {
        let text = Parties::new(Transport::Auto).through(url, "").err().unwrap().to_string();
        assert!(text.contains("percent-encoded") && !text.contains("1234"), "{text}");
    }
}

#[test]
fn a_proxy_that_answers_tls_itself_is_refused_and_named() {
    let address = proxy(|mut stream| {
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        // What a server that has only certificates says to our hello: a failed handshake.
        stream.write_all(&[21, 3, 3, 0, 2, 2, 40]).unwrap();
    });
    let error = Parties::new(Transport::Auto).through(&format!("http://ada:p%40ss@{address}"), "");
    assert!(
        matches!(error.err().unwrap(), Error::Intercepted { proxy, .. } if proxy == address.to_string())
    );
}

#[test]
fn silent_strangers_keep_nobody_out_of_tcp() {
    let parties = Parties::new(Transport::Tcp);
    let silent: Vec<_> =
        (0..270).map(|_| TcpStream::connect(parties.listener.address()).unwrap()).collect();
    parties.connected();
    assert_eq!((&silent[0]).read(&mut [0]).unwrap(), 0, "the oldest has made way");
}
