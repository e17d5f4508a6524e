//! Cuts a tunnel's stream into packets. Each follows its length, in two bytes.

use std::io;

use bytes::{Buf, Bytes, BytesMut};

/// Takes the first packet out of `buffer`, once all of it is there.
pub(super) fn next_packet(buffer: &mut BytesMut, longest: u16) -> io::Result<Option<Bytes>> {
    let Some(&length) = buffer.first_chunk() else { return Ok(None) };
    let length = u16::from_be_bytes(length);
    if !(1..=longest).contains(&length) {
        return Err(io::Error::other("a packet in the tunnel has an impossible length"));
    }
    Ok((buffer.len() >= 2 + usize::from(length)).then(|| {
        buffer.advance(2);
        buffer.split_to(length.into()).freeze()
    }))
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;

    use super::*;

    #[test]
    fn packets_come_whole_however_the_stream_is_cut_and_odd_lengths_end_it() {
        let (mut buffer, mut packets) = (BytesMut::new(), Vec::new());
        for &byte in b"\0\x02hi\0\x01!" {
            buffer.put_u8(byte);
            packets.extend(next_packet(&mut buffer, 2).unwrap());
        }
        assert_eq!(packets, ["hi", "!"]);
        for length in [0_u16, 3] {
            assert!(next_packet(&mut length.to_be_bytes()[..].into(), 2).is_err());
        }
    }
}
