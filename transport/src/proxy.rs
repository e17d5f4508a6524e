//! Reaching a server through an HTTP proxy, by CONNECT (RFC 9110, 9.3.6).

use std::io;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Error, Host, proxy_reply};

const MOST_REPLY_BYTES: usize = 16 << 10;

/// The proxy that one server is reached through.
#[derive(Clone)]
pub(super) struct Proxy(Intercept);

impl Proxy {
    /// This machine is never reached through one.
    pub(super) fn for_host(proxies: &Matcher, host: &Host) -> Option<Self> {
        host.proxy(proxies).map(Self)
    }

    /// Its host and port, and no password.
    pub(super) fn name(&self) -> String {
        let uri = self.0.uri();
        format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80))
    }

    /// A stream to `host`, which the proxy resolves.
    pub(super) async fn connect(&self, host: &Host) -> Result<TcpStream, Error> {
        let (proxy, target) = (self.name(), host.name());
        let refusal = |why: &str| Error::ProxyRefused { proxy: proxy.clone(), why: why.into() };
        if self.0.uri().scheme_str() != Some("http") {
            return Err(refusal("only http:// proxies can be used; correct HTTPS_PROXY"));
        }
        let password = self.0.basic_auth().and_then(|it| it.to_str().ok());
        let password = password.map(|it| format!("Proxy-Authorization: {it}\r\n"));
        let request = format!(
            "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n",
            password.as_deref().unwrap_or_default()
        );
        let ask = async {
            let mut stream = TcpStream::connect(&proxy).await?;
            stream.write_all(request.as_bytes()).await?;
            Ok((status(&mut stream).await?, stream))
        };
        let failure = |cause| Error::ProxyFailed { proxy: proxy.clone(), cause };
        match ask.await.map_err(failure)? {
            (200..300, stream) => Ok(stream),
            (401 | 407, _) if password.is_some() => {
                Err(refusal("it does not accept the user and password in HTTPS_PROXY"))
            }
            (401 | 407, _) => {
                Err(refusal("it wants a password: HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT"))
            }
            (status @ 400..500, _) => Err(refusal(&format!(
                "it does not allow {target} (status {status}); many allow only port 443"
            ))),
            (status, _) => Err(failure(io::Error::other(format!(
                "it cannot reach {target} (status {status})"
            )))),
        }
    }
}

/// Reads the head of a reply. Nothing follows it until we speak.
async fn status(stream: &mut TcpStream) -> io::Result<u16> {
    let (mut reply, mut stream) = (Vec::new(), stream.take(MOST_REPLY_BYTES as u64));
    while stream.read_buf(&mut reply).await? > 0 {
        if let Some(status) = proxy_reply::status(&reply)? {
            return Ok(status);
        }
    }
    Err(proxy_reply::not_http())
}
