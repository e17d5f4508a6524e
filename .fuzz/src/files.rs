//! How the inputs of `data` and `records` say what they are.

use std::fs;
use std::path::{Path, PathBuf};

/// The first byte of an input of `data` picks one.
pub const EXTENSIONS: [&str; 6] = ["csv", "xlsx", "npy", "npz", "png", "tif"];

/// Stands between the files of an archive, each of which has its name on its first line. A fuzzer
/// would not get past the checksums of a real one.
pub const BETWEEN_FILES: u8 = 0x1c;

/// The first byte of an input of `records` picks one of [`Self::ALL`].
#[derive(Clone, Copy)]
pub enum Record {
    Job,
    Settings,
    Receipt,
    Counts,
    Key,
    Ledger,
    Checkpoint,
    Account,
    Format1,
    Packets,
    ProxyReply,
}

impl Record {
    pub const ALL: [Self; 11] = [
        Self::Job,
        Self::Settings,
        Self::Receipt,
        Self::Counts,
        Self::Key,
        Self::Ledger,
        Self::Checkpoint,
        Self::Account,
        Self::Format1,
        Self::Packets,
        Self::ProxyReply,
    ];
}

/// A path from the repository's root.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A checkpoint that format 1 has left of a job.
pub struct OldCheckpoint {
    pub job: PathBuf,
    identity: [u8; 32],
    pub content: Vec<u8>,
}

impl OldCheckpoint {
    const OPENING: &[u8] = b"tacita state 1\n";

    pub fn all() -> Vec<Self> {
        let read = |name| {
            let folder = in_repository("tests/fixtures/job-state-1").join(name);
            let file = fs::read(folder.join("hub/checkpoint-0")).unwrap();
            let ((_, identity, _, length), rest): (([u8; 4], _, u64, usize), _) =
                postcard::take_from_bytes(&file[Self::OPENING.len()..]).unwrap();
            Self { job: folder.join("job.toml"), identity, content: rest[..length].into() }
        };
        ["custom-finished", "network-unfinished", "wisard-finished"].map(read).into()
    }

    /// Its file with another content, and a correct checksum.
    pub fn file_with(&self, content: &[u8]) -> Vec<u8> {
        let checked = postcard::to_stdvec(&(self.identity, 0_u64, content)).unwrap();
        [Self::OPENING, &crc32fast::hash(&checked).to_le_bytes(), &checked].concat()
    }
}
