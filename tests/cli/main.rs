//! The `tacita` binary, run as whole processes that talk over real QUIC on loopback.

mod answers;
mod bench;
mod compile;
mod evaluate;
mod federation;
mod format1;
mod init;
mod keygen;
mod outputs;
mod photos;
mod prediction;
mod results;
mod support;
mod train;
mod wisard;
