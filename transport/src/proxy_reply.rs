//! What a proxy answers to CONNECT.

use std::io;

/// The status, once `reply` holds the whole head.
pub(super) fn status(reply: &[u8]) -> io::Result<Option<u16>> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut parsed = httparse::Response::new(&mut headers);
    let is_whole = parsed.parse(reply).map_err(|_| not_http())?.is_complete();
    Ok(parsed.code.filter(|_| is_whole))
}

pub(super) fn not_http() -> io::Error {
    io::Error::other("it gave no answer in HTTP")
}
