//! Reaching a server through an HTTP proxy, by CONNECT (RFC 9110, 9.3.6).

use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, io};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::{Error, Host, proxy_reply};

const MOST_REPLY_BYTES: usize = 16 << 10;
/// How long other connections wait for the first to hear whether the password is right.
const LOGIN_TIME: Duration = Duration::from_secs(1);

/// A wrong password is sent once, since a few failures lock an account.
#[derive(Default)]
struct Login {
    turn: Mutex<()>,
    is_accepted: OnceLock<bool>,
}

/// Which servers are reached through which proxy.
pub(super) struct Proxies {
    matcher: Matcher,
    is_readable: bool,
    login: Arc<Login>,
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
        Self { matcher, is_readable, login: Arc::default() }
    }

    /// This machine is never reached through one, nor a name that could break out of a request.
    pub(super) fn for_host(&self, host: &Host) -> Option<Proxy> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte);
        let target = format!("https://{}", host.name()).parse().ok()?;
        let proxy = self.matcher.intercept(&target)?;
        let is_usable = host.name().bytes().all(is_plain) && !host.is_loopback();
        is_usable
            .then(|| Proxy { url: self.is_readable.then_some(proxy), login: self.login.clone() })
    }
}

/// The proxy that one server is reached through.
#[derive(Clone)]
pub(super) struct Proxy {
    /// `None` if it cannot be read.
    url: Option<Intercept>,
    login: Arc<Login>,
}

impl Proxy {
    /// Its host and port, and no password.
    pub(super) fn name(&self) -> String {
        let Some(uri) = self.url.as_ref().map(Intercept::uri) else {
            return "in HTTPS_PROXY".into();
        };
        format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80))
    }

    /// A stream to `host`, which the proxy resolves.
    pub(super) async fn connect(&self, host: &Host, limit: Duration) -> Result<TcpStream, Error> {
        let (proxy, target) = (self.name(), host.name());
        let refusal = |why: &str| Error::ProxyRefused { proxy: proxy.clone(), why: why.into() };
        let Some(url) = &self.url else {
            return Err(refusal(
                "set HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT, with the password percent-encoded",
            ));
        };
        if url.uri().scheme_str() != Some("http") {
            return Err(refusal("only http:// proxies can be used, and no SOCKS or https:// one"));
        }
        let Login { turn, is_accepted } = &*self.login;
        let _turn =
            timeout(LOGIN_TIME, turn.lock()).await.ok().filter(|_| is_accepted.get().is_none());
        if is_accepted.get() == Some(&false) {
            return Err(Error::ProxyPassword(proxy));
        }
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
        let outcome = timeout(limit, ask).await.unwrap_or_else(|late| Err(late.into()));
        let ((status, takes_basic), stream) = outcome.map_err(failure)?;
        match status {
            200..300 => {
                is_accepted.set(true).ok();
                Ok(stream)
            }
            401 | 407 if !takes_basic => Err(refusal(
                "it wants NTLM, Negotiate or the like, and only Basic passwords can be sent; ask \
                 for an exemption, or use a local proxy that logs in for you",
            )),
            401 | 407 if password.is_some() => {
                is_accepted.set(false).ok();
                Err(Error::ProxyPassword(proxy))
            }
            401 | 407 => {
                Err(refusal("it wants a password: HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT"))
            }
            400..500 if !matches!(status, 408 | 429) => Err(refusal(&format!(
                "it does not allow {target} (status {status}); many allow only port 443"
            ))),
            _ => Err(failure(io::Error::other(format!(
                "it cannot reach {target} (status {status})"
            )))),
        }
    }
}

/// Reads the head of a reply. Nothing follows it until we speak.
async fn status(stream: &mut TcpStream) -> io::Result<(u16, bool)> {
    let (mut reply, mut stream) = (Vec::new(), stream.take(MOST_REPLY_BYTES as u64));
    while stream.read_buf(&mut reply).await? > 0 {
        if let Some(status) = proxy_reply::status(&reply)? {
            return Ok(status);
        }
    }
    Err(proxy_reply::not_http())
}
