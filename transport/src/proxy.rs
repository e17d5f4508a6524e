//! Reaching a server through an HTTP proxy, by CONNECT (RFC 9110, 9.3.6).

use std::time::Duration;
use std::{env, io};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Error, Host, proxy_reply};

const MOST_REPLY_BYTES: usize = 16 << 10;

/// Which servers are reached through which proxy.
pub(super) struct Proxies {
    matcher: Matcher,
    is_readable: bool,
}

impl Proxies {
    pub(super) fn from_env() -> Self {
        let first = |names: &[&str]| {
            let mut values = names.iter().filter_map(|name| env::var(name).ok());
            values.find(|it| !it.is_empty()).unwrap_or_default()
        };
        let url = first(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]);
        Self::new(&url, &first(&["NO_PROXY", "no_proxy"]))
    }

    pub(super) fn new(url: &str, exempt: &str) -> Self {
        let matcher = |url: &str| Matcher::builder().https(url).no(exempt).build_strict().ok();
        let login = url.rsplit_once('@').map_or("", |it| it.0);
        // These would end a URL's host early, and a part of the password would be taken for it.
        let is_cut = login.split_once("://").map_or(login, |it| it.1).contains(['/', '?', '#']);
        let readable = matcher(url).filter(|_| !is_cut);
        let is_readable = readable.is_some();
        // Any address serves to tell which servers are exempt.
        let matcher = readable.or_else(|| matcher("unreadable.invalid")).expect("it is a name");
        Self { matcher, is_readable }
    }

    /// This machine is never reached through one, nor a name that could break out of a request.
    pub(super) fn for_host(&self, host: &Host) -> Option<Proxy> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte);
        let target = format!("https://{}", host.name()).parse().ok()?;
        let proxy = self.matcher.intercept(&target)?;
        let is_usable = host.name().bytes().all(is_plain) && !host.is_loopback();
        is_usable.then(|| Proxy(self.is_readable.then_some(proxy)))
    }
}

/// The proxy that one server is reached through, if its URL can be read.
#[derive(Clone)]
pub(super) struct Proxy(Option<Intercept>);

impl Proxy {
    /// Its host and port, and no password.
    pub(super) fn name(&self) -> String {
        let Some(uri) = self.0.as_ref().map(Intercept::uri) else { return "in HTTPS_PROXY".into() };
        format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80))
    }

    /// A stream to `host`, which the proxy resolves.
    pub(super) async fn connect(&self, host: &Host, limit: Duration) -> Result<TcpStream, Error> {
        let (proxy, target) = (self.name(), host.name());
        let refusal = |why: &str| Error::ProxyRefused { proxy: proxy.clone(), why: why.into() };
        let Some(url) = self.0.as_ref().filter(|it| it.uri().scheme_str() == Some("http")) else {
            return Err(refusal(
                "set HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT, with the password percent-encoded",
            ));
        };
        let password = url.basic_auth().and_then(|it| it.to_str().ok());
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
        match timeout(limit, ask).await.unwrap_or_else(|late| Err(late.into())).map_err(failure)? {
            (200..300, stream) => Ok(stream),
            (401 | 407, _) if password.is_some() => Err(Error::ProxyPassword(proxy)),
            (401 | 407, _) => {
                Err(refusal("it wants a password: HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT"))
            }
            (status @ 400..500, _) if !matches!(status, 408 | 429) => Err(refusal(&format!(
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
