//! QUIC's packets inside a TLS stream, for networks that drop UDP.
//!
//! Streams, time-outs and reasons for closing are thus QUIC's own on both. TCP loses and reorders
//! nothing, so QUIC never repeats its work. A tunnel that breaks goes silent, as a path for UDP would.

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::{BufMut, Bytes, BytesMut};
use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::timeout;

use super::framing::next_packet;
use super::tuning::{FAREWELL_TIMEOUT, TUNNEL_PACKET};

/// Packets that are sent together.
const SEGMENTS: usize = 8;
/// More bytes than the windows hold, unless a peer acknowledges what it has not read. Any further
/// ones are lost.
const MOST_WAITING: usize = 12 << 20;
/// Packets that have been read, and wait for the endpoint.
const MOST_ARRIVED: usize = 32;
const READ_BYTES: usize = 128 << 10;
/// A proxy holds back the end of a burst for a round trip, unless it fills a segment (RFC 896). So
/// through one, each burst ends in a packet of zeros of that size, which can wait.
const FILLER: [u8; 1460] = [0; 1460];

/// Some packets, and their share of [`MOST_WAITING`].
type Leaving = (Vec<u8>, OwnedSemaphorePermit);

#[derive(Debug)]
pub(super) struct Tunnel {
    leaving: mpsc::UnboundedSender<Leaving>,
    room: Arc<Semaphore>,
    arrived: Mutex<mpsc::Receiver<Bytes>>,
    peer: SocketAddr,
}

impl Tunnel {
    /// Also gives the error that ends the stream, when one does. A server learns from the client's
    /// first filler that it `has_proxy`.
    pub(super) fn new(
        stream: impl AsyncRead + AsyncWrite + Send + 'static,
        peer: SocketAddr,
        has_proxy: bool,
    ) -> (Self, oneshot::Receiver<io::Error>) {
        let (reader, writer) = tokio::io::split(stream);
        let ((leaving, to_write), (read, arrived)) =
            (mpsc::unbounded_channel(), mpsc::channel(MOST_ARRIVED));
        let (failed, failure) = oneshot::channel();
        let has_proxy = Arc::new(AtomicBool::new(has_proxy));
        let mut writing = tokio::spawn(write_all(writer, to_write, has_proxy.clone()));
        tokio::spawn(async move {
            tokio::select! {
                Err(error) = read_all(reader, &read, &has_proxy) => drop(failed.send(error)),
                () = read.closed() => {}
            }
            // A peer that does not read must not keep the socket.
            read.closed().await;
            timeout(FAREWELL_TIMEOUT, &mut writing).await.ok();
            writing.abort();
        });
        (
            Self {
                leaving,
                room: Arc::new(Semaphore::new(MOST_WAITING)),
                arrived: Mutex::new(arrived),
                peer,
            },
            failure,
        )
    }
}

async fn write_all(
    mut writer: impl AsyncWrite + Unpin,
    mut leaving: mpsc::UnboundedReceiver<Leaving>,
    has_proxy: Arc<AtomicBool>,
) -> io::Result<()> {
    let filler = [&(FILLER.len() as u16).to_be_bytes()[..], &FILLER].concat();
    while let Some((packets, _room)) = leaving.recv().await {
        writer.write_all(&packets).await?;
        if leaving.is_empty() {
            // In a TLS record of its own, since a record is read only once it is whole.
            if has_proxy.load(Relaxed) {
                writer.write_all(&filler).await?;
            }
            writer.flush().await?;
        }
    }
    writer.shutdown().await
}

async fn read_all(
    mut reader: impl AsyncRead + Unpin,
    arrived: &mpsc::Sender<Bytes>,
    has_proxy: &AtomicBool,
) -> io::Result<()> {
    let mut buffer = BytesMut::new();
    loop {
        while let Some(packet) = next_packet(&mut buffer, TUNNEL_PACKET)? {
            if *packet == FILLER {
                has_proxy.store(true, Relaxed);
            } else {
                arrived.send(packet).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
            }
        }
        if buffer.capacity() < 2 * usize::from(TUNNEL_PACKET) {
            buffer.reserve(READ_BYTES);
        }
        if reader.read_buf(&mut buffer).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}

impl AsyncUdpSocket for Tunnel {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn try_send(&self, Transmit { contents, segment_size, .. }: &Transmit) -> io::Result<()> {
        let mut packets = Vec::with_capacity(contents.len() + 2 * SEGMENTS);
        for packet in contents.chunks(segment_size.unwrap_or(contents.len()).max(1)) {
            packets.put_u16(packet.len() as u16);
            packets.put_slice(packet);
        }
        if let Ok(room) = self.room.clone().try_acquire_many_owned(packets.capacity() as u32) {
            self.leaving.send((packets, room)).ok();
        }
        Ok(())
    }

    fn poll_recv(
        &self,
        context: &mut Context,
        buffers: &mut [IoSliceMut],
        details: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let arrived = ready!(self.arrived.lock().expect("no holder panics").poll_recv(context));
        let Some(packet) = arrived else { return Poll::Pending };
        let length = packet.len();
        buffers[0][..length].copy_from_slice(&packet);
        details[0] =
            RecvMeta { addr: self.peer, len: length, stride: length, ..RecvMeta::default() };
        Poll::Ready(Ok(1))
    }

    /// quinn only asks which family it is of.
    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.peer)
    }

    fn max_transmit_segments(&self) -> usize {
        SEGMENTS
    }
}

/// The congestion window bounds what waits.
#[derive(Debug)]
struct AlwaysWritable;

impl UdpPoller for AlwaysWritable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
