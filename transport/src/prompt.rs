//! A TCP stream that acknowledges at once.
//!
//! A proxy passes a message on in pieces, and holds each back until the one before is acknowledged
//! (RFC 896). The kernel would wait 40 ms for a reply to send that with, which cannot come yet.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

pub(super) struct Prompt(pub(super) TcpStream);

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Prompt {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context, buffer: &mut ReadBuf) -> Polled<()> {
        ready!(Pin::new(&mut self.0).poll_read(task, buffer))?;
        // The kernel keeps forgetting this setting: see tcp(7).
        #[cfg(target_os = "linux")]
        self.0.set_quickack(true).ok();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Prompt {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context, bytes: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.0).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Polled<()> {
        Pin::new(&mut self.0).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Polled<()> {
        Pin::new(&mut self.0).poll_shutdown(task)
    }
}
