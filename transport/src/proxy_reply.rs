//! What a proxy answers to CONNECT.

use std::io;

/// The status, and whether a Basic password could do, once `reply` holds the whole head.
pub(super) fn status(reply: &[u8]) -> io::Result<Option<(u16, bool)>> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut parsed = httparse::Response::new(&mut headers);
    let is_whole = parsed.parse(reply).map_err(|_| not_http())?.is_complete();
    let offers =
        parsed.headers.iter().filter(|it| it.name.eq_ignore_ascii_case("Proxy-Authenticate"));
    let is_basic = |value: &[u8]| value.windows(5).any(|it| it.eq_ignore_ascii_case(b"Basic"));
    let takes_basic = offers.map(|it| is_basic(it.value)).reduce(|a, b| a || b).unwrap_or(true);
    Ok(parsed.code.filter(|_| is_whole).map(|code| (code, takes_basic)))
}

pub(super) fn not_http() -> io::Error {
    io::Error::other("it gave no answer in HTTP")
}
