//! QUIC over either kind of socket. These calls belong on a reactor's thread.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use quinn::{AsyncUdpSocket, EndpointConfig, ServerConfig, TokioRuntime};

use super::Error;
use super::socket::Socket;
use super::tuning::{Carrier, LARGEST_PACKET, TUNNEL_PACKET};
use super::tunnel::Tunnel;

#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) quic: quinn::Endpoint,
    pub(super) carrier: Carrier,
}

impl Endpoint {
    pub(super) fn over_udp(
        address: SocketAddr,
        mut config: EndpointConfig,
        server: Option<ServerConfig>,
    ) -> Result<Self, Error> {
        config.max_udp_payload_size(LARGEST_PACKET).expect("a size that UDP allows");
        let start = |socket: Socket| {
            let carrier = Carrier::Udp { socket_buffer: socket.buffer_bytes };
            Self::new(socket, carrier, config, server)
        };
        Socket::bind(address).and_then(start).map_err(|cause| Error::Socket { address, cause })
    }

    pub(super) fn over_tunnel(tunnel: Tunnel, server: Option<ServerConfig>) -> io::Result<Self> {
        let mut config = EndpointConfig::default();
        config.max_udp_payload_size(TUNNEL_PACKET).expect("a size that UDP allows");
        Self::new(tunnel, Carrier::Tunnel, config, server)
    }

    fn new(
        socket: impl AsyncUdpSocket,
        carrier: Carrier,
        config: EndpointConfig,
        server: Option<ServerConfig>,
    ) -> io::Result<Self> {
        let (socket, driver) = (Arc::new(socket), Arc::new(TokioRuntime));
        let quic = quinn::Endpoint::new_with_abstract_socket(config, server, socket, driver)?;
        Ok(Self { quic, carrier })
    }
}
