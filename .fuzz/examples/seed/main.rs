//! Fills `corpus/` with valid inputs for every target.

/// A message as a channel frames it.
macro_rules! framed {
    ($message:expr) => {{
        let bytes = postcard::to_stdvec(&$message).unwrap();
        [&(bytes.len() as u32).to_le_bytes()[..], &bytes].concat()
    }};
}

mod files;
mod jobs;
mod prediction;

use std::fs;
use std::path::Path;

use ring::digest::{SHA256, digest};
use tacita_fuzz::files::{Record, in_repository};

fn main() {
    files::keep_all();
    prediction::keep_all();
    jobs::keep_all();
}

fn keep(target: &str, input: &[u8]) {
    let folder = in_repository(".fuzz/corpus").join(target);
    let name: String =
        digest(&SHA256, input).as_ref()[..8].iter().map(|it| format!("{it:02x}")).collect();
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), input).unwrap();
}

fn keep_record(record: Record, input: &[u8]) {
    keep("records", &[&[record as u8], input].concat());
}

/// The content of each file with this extension, at any depth in these folders of the repository.
fn found_in(folders: &[&str], extension: &str) -> Vec<Vec<u8>> {
    fn below(path: &Path, extension: &str) -> Vec<Vec<u8>> {
        match fs::read_dir(path) {
            Ok(entries) => entries.flat_map(|it| below(&it.unwrap().path(), extension)).collect(),
            _ if path.extension().is_some_and(|it| it == extension) => {
                vec![fs::read(path).unwrap()]
            }
            _ => Vec::new(),
        }
    }
    let found: Vec<_> =
        folders.iter().flat_map(|it| below(&in_repository(it), extension)).collect();
    assert!(!found.is_empty(), "{folders:?} hold no {extension} file");
    found
}
