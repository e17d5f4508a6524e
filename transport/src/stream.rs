//! A connection's stream, as a blocking [`Transport`].

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use bytes::Bytes;
use quinn::{ReadError, RecvStream, SendStream, WriteError};
use tacita_crypto::channel::{Fork, Tether, Transport};
use tacita_crypto::identity::PublicKey;
use tokio::sync::watch;

use super::connection::Established;
use super::patience::Patience;
use super::reactor::Reactor;
use super::tuning::{FAREWELL_TIMEOUT, IDLE_TIMEOUT, make_room_for_fork};
use super::wait::wait;
use super::{Connection, Error};

/// Packets taken at a time, since each visit competes with the network thread for a lock.
const BATCH: usize = 16;

/// The bytes to and from the peer. Its errors hold an [`Error`].
pub struct Stream {
    send: SendStream,
    receive: RecvStream,
    arrived: [Bytes; BATCH],
    unread: Range<usize>,
    line: Line,
}

/// How a stream waits, and what its end means.
struct Line {
    connection: Connection,
    /// Only a fork has this. It spends no patience: whoever waits for its work does.
    is_cut: Option<watch::Receiver<bool>>,
}

impl Stream {
    /// A connection, and its first stream.
    pub(super) fn of(
        established: Established,
        our_key: PublicKey,
        reactor: Arc<Reactor>,
    ) -> (Connection, Self) {
        let (connection, halves) = Connection::new(established, our_key, reactor);
        (connection.clone(), Self::new(connection, halves))
    }

    fn new(connection: Connection, (send, receive): (SendStream, RecvStream)) -> Self {
        let line = Line { connection, is_cut: None };
        Self { send, receive, arrived: Default::default(), unread: 0..0, line }
    }
}

impl Line {
    fn wait<T>(&mut self, future: impl Future<Output = T>) -> Result<T, Error> {
        let Some(is_cut) = &mut self.is_cut else { return self.connection.patience.wait(future) };
        wait(async {
            tokio::select! {
                biased;
                _ = is_cut.wait_for(|&it| it) => Err(Error::ClosedHere),
                output = future => Ok(output),
            }
        })
    }

    /// Why the peer has ended the stream. A fork ends just before a reason is told.
    fn ended(&mut self) -> Error {
        if self.is_cut.is_some() {
            let quic = self.connection.quic.clone();
            let farewell = {
                let _context = self.connection.reactor.runtime.enter();
                tokio::time::timeout(FAREWELL_TIMEOUT, quic.closed())
            };
            self.wait(farewell).ok();
        }
        self.connection.ended().unwrap_or(Error::Ended)
    }
}

impl Transport for Stream {
    fn send(&mut self, chunk: Bytes) -> io::Result<()> {
        let mut rest = [chunk];
        while !rest[0].is_empty() {
            let written = match self.line.wait(self.send.write_chunks(&mut rest))? {
                Ok(written) => written,
                Err(WriteError::ConnectionLost(error)) => Err(self.line.connection.explain(error))?,
                Err(_) => Err(self.line.ended())?,
            };
            self.line.connection.patience.queued(written.bytes);
            if written.chunks == 1 {
                break;
            }
        }
        Ok(())
    }

    fn receive(&mut self) -> io::Result<Bytes> {
        loop {
            if let Some(next) = self.unread.next() {
                return Ok(mem::take(&mut self.arrived[next]));
            }
            let count = match self.line.wait(self.receive.read_chunks(&mut self.arrived))? {
                Ok(Some(count)) => count,
                Err(ReadError::ConnectionLost(error)) => Err(self.line.connection.explain(error))?,
                Ok(None) | Err(_) => Err(self.line.ended())?,
            };
            self.unread = 0..count;
            let bytes = self.arrived[..count].iter().map(Bytes::len).sum();
            self.line.connection.patience.received(bytes);
        }
    }

    /// The connecting side opens the stream, with a byte that makes it known to the other.
    fn fork(&mut self) -> io::Result<Fork> {
        let connection = self.line.connection.clone();
        let quic = &connection.quic;
        make_room_for_fork(quic);
        let halves = self.line.wait(async {
            if quic.side().is_client() {
                let (mut send, receive) = quic.open_bi().await.ok()?;
                send.write_all(&[0]).await.ok().map(|()| (send, receive))
            } else {
                let (send, mut receive) = quic.accept_bi().await.ok()?;
                receive.read_exact(&mut [0]).await.ok().map(|()| (send, receive))
            }
        })?;
        let halves = halves.ok_or_else(|| self.line.ended())?;
        let (cut, is_cut) = watch::channel(false);
        let tether = Box::new(Leash { patience: connection.patience.clone(), cut });
        let mut stream = Self::new(connection, halves);
        stream.line.is_cut = Some(is_cut);
        Ok(Fork { transport: Box::new(stream), tether })
    }
}

struct Leash {
    patience: Arc<Patience>,
    cut: watch::Sender<bool>,
}

impl Tether for Leash {
    fn waited(&self, time: Duration) -> io::Result<()> {
        Ok(self.patience.spend(time)?)
    }

    fn cut(&self) {
        self.cut.send_replace(true);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let connection = &self.line.connection;
        if connection.ended().is_none() && self.send.finish().is_ok() {
            let (mut delivered, patience) =
                (Box::pin(self.send.stopped()), connection.patience.clone());
            connection.reactor.see_through(async move {
                while tokio::time::timeout(IDLE_TIMEOUT, &mut delivered).await.is_err()
                    && patience.since_delivery() < IDLE_TIMEOUT
                {}
            });
        }
    }
}
