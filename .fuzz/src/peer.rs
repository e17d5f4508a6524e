//! Peers that follow a script.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use tacita_crypto::channel::{Channel, Fork, Tether, Transport};

/// A peer that sends `chunks`, ignores what it is sent, and then hangs up. A second stream gets the
/// chunks that are left, too.
pub fn peer(chunks: impl Iterator<Item = Bytes> + Clone + Send + 'static) -> Channel {
    Channel::new(Box::new(Script(chunks)))
}

/// A peer that sends `bytes` once.
pub fn peer_sending(bytes: &[u8]) -> Channel {
    peer(std::iter::once(Bytes::copy_from_slice(bytes)))
}

struct Script<I>(I);

impl<I: Iterator<Item = Bytes> + Clone + Send + 'static> Transport for Script<I> {
    fn send(&mut self, _: Bytes) -> io::Result<()> {
        Ok(())
    }

    fn receive(&mut self) -> io::Result<Bytes> {
        let chunk = self.0.next().filter(|chunk| !chunk.is_empty());
        chunk.ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn fork(&mut self) -> io::Result<Fork> {
        Ok(Fork { transport: Box::new(Self(self.0.clone())), tether: Box::new(Slack) })
    }
}

/// A script never waits, so there is nothing to time or to cut short.
struct Slack;

impl Tether for Slack {
    fn waited(&self, _: Duration) -> io::Result<()> {
        Ok(())
    }

    fn cut(&self) {}
}
