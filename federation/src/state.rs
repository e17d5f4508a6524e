//! The folder in which a party keeps what it must remember across restarts.
//!
//! Every party writes before every sum. Renaming a new file into place waits for the file system's
//! journal, which takes longer than the rest of a round, so records are overwritten in place.
//!
//! Each record is kept twice. A write waits for the disk to take one copy before it touches the
//! other, so a torn write leaves a whole record, and so does later damage to either file. The copies
//! take turns to go first, so the disk need not take the second before it is overwritten.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::aggregation::{Agreement, Transcript};
use crate::sum::{from_bytes, to_bytes};
use crate::{Bulk, Digest, Error, Request, Result};

/// Starts every record. A CRC-32 of the rest, a [`Header`] and the content follow.
const FORMAT: &[u8] = b"tacita state 2\n";
const ANY_FORMAT: &[u8] = b"tacita state ";

/// What [`Transcript::save`] gave at the latest milestone.
const CHECKPOINT: &str = "checkpoint";
/// The job's last request, which carries its result.
const RESULT: &str = "result";

/// The same as in format 1, whose reader shares [`parse`].
#[derive(Serialize, Deserialize)]
pub(crate) struct Header {
    pub job: Digest,
    pub turn: u64,
    length: usize,
}

/// One copy of a record.
enum Found {
    Nothing,
    Unusable(&'static str),
    Record { turn: u64, content: Zeroizing<Vec<u8>> },
}

/// Opens files that only their owner can read.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).mode(0o600);
    options
}

/// Named records of one job, held by one process.
pub struct Folder {
    path: PathBuf,
    job: Digest,
    /// Locked while it is open.
    handle: File,
    /// How often each record that has been looked at was written.
    turns: BTreeMap<String, u64>,
    mended: Vec<PathBuf>,
}

impl Folder {
    /// Creates the folder if need be.
    pub fn open(path: &Path, job: Digest) -> Result<Self> {
        let refuse = |cause: &dyn std::fmt::Display| Error::State(format!("{path:?}: {cause}"));
        let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
        let handle = created.and_then(|()| File::open(path)).map_err(|cause| refuse(&cause))?;
        ensure!(!path.join("account").exists(), refuse(&"an earlier version wrote this folder"));
        match handle.try_lock() {
            Ok(()) => {
                let (turns, mended) = Default::default();
                Ok(Self { path: path.into(), job, handle, turns, mended })
            }
            Err(TryLockError::WouldBlock) => Err(refuse(&"another process is using this folder")),
            Err(TryLockError::Error(cause)) => Err(refuse(&cause)),
        }
    }

    /// The newer whole copy, from which the other is written anew if it differs.
    pub fn read(&mut self, name: &str) -> Result<Option<Zeroizing<Vec<u8>>>> {
        let paths = self.copies(name);
        let mut found = [self.find(&paths[0])?, self.find(&paths[1])?];
        let turn_of = |found: &Found| match found {
            Found::Record { turn, .. } => Some(*turn),
            Found::Nothing | Found::Unusable(_) => None,
        };
        let turns = found.each_ref().map(turn_of);
        let (newer, other) = if turns[0] >= turns[1] { (0, 1) } else { (1, 0) };
        let Found::Record { turn, content } = std::mem::replace(&mut found[newer], Found::Nothing)
        else {
            return self.absent(name).map(|()| None);
        };
        if turns[other] != Some(turn) {
            let head = self.head(turn, &[&content]);
            overwrite(&paths[other], &head, &[&content])
                .and_then(|file| file.sync_data())
                .and_then(|()| self.handle.sync_all())
                .map_err(|cause| refusal(&paths[other], format!("cannot be mended: {cause}")))?;
            self.mended.extend(turns[other].is_none().then(|| paths[other].clone()));
        }
        self.turns.insert(name.into(), turn.wrapping_add(1));
        Ok(Some(content))
    }

    /// Replaces a record with `parts`, whole or not at all, and returns once that is on disk.
    pub fn write(&mut self, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        if !self.turns.contains_key(name) {
            self.read(name).map_err(io::Error::other)?;
        }
        let turn = self.turns[name];
        let (head, mut paths) = (self.head(turn, parts), self.copies(name));
        paths.rotate_left((turn % 2) as usize);
        let [first, second] = &paths;
        // A record appears whole, so that no torn write looks like the loss of both copies.
        let partial = (turn == 0).then(|| first.with_added_extension("partial"));
        overwrite(partial.as_ref().unwrap_or(first), &head, parts)
            .and_then(|file| file.sync_data())
            .and_then(|()| partial.map_or(Ok(()), |partial| fs::rename(partial, first)))
            .map_err(|cause| at(first, cause))?;
        overwrite(second, &head, parts).map_err(|cause| at(second, cause))?;
        if turn == 0 {
            self.handle.sync_all().map_err(|cause| at(&self.path, cause))?;
        }
        self.turns.insert(name.into(), turn.wrapping_add(1));
        Ok(())
    }

    /// Removes both copies, if there are any.
    pub fn remove(&mut self, name: &str) -> io::Result<()> {
        self.turns.remove(name);
        self.copies(name).iter().try_for_each(|path| match fs::remove_file(path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(at(path, cause)),
            _ => Ok(()),
        })
    }

    /// Like [`Self::read`], for what [`Self::write_value`] wrote.
    pub fn read_value<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let bytes = self.read(name)?;
        bytes.map(|bytes| from_bytes(&bytes).ok_or_else(|| self.lost(name))).transpose()
    }

    /// Like [`Self::write`], for one value.
    pub fn write_value(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        self.write(name, &[&Zeroizing::new(to_bytes(value))])
    }

    /// The job as of its latest milestone, or from its start.
    pub fn transcript(&mut self, agreement: &Agreement) -> Result<Transcript> {
        Transcript::new(agreement, self.read(CHECKPOINT)?.as_ref().map(|saved| &saved[..]))
    }

    /// Stores the transcript if it is at a milestone.
    pub fn keep_milestone(&mut self, transcript: &Transcript) -> io::Result<()> {
        if !transcript.is_at_milestone() {
            return Ok(());
        }
        let [course, leader] = transcript.save();
        self.write(CHECKPOINT, &[&course, &leader])
    }

    /// The request that carries the job's result, once it has been kept.
    pub fn last_request(&mut self) -> Result<Option<Request>> {
        let request = |(step, detail, bulk)| Request { step, bulk: Bulk::new(bulk), detail };
        Ok(self.read_value(RESULT)?.map(request))
    }

    /// Stores the request that carries the job's result.
    pub fn keep_last_request(&mut self, request: &Request) -> io::Result<()> {
        self.write_value(RESULT, &(request.step, &request.detail, request.bulk.bytes()))
    }

    /// The error for a transcript that later records do not follow from.
    pub fn lost_transcript(&self) -> Error {
        self.lost(CHECKPOINT)
    }

    /// The error for a result that should be there.
    pub fn lost_result(&self) -> Error {
        self.lost(RESULT)
    }

    /// The error for a record that should be there.
    pub fn lost(&self, name: &str) -> Error {
        let [first, second] = self.copies(name);
        Error::State(format!("{first:?} and its copy {second:?} are missing or damaged"))
    }

    /// Leaves an empty file, which no damage can unsay.
    pub fn mark(&self, name: &str) -> io::Result<()> {
        let path = self.path.join(name);
        let created = private_file().write(true).open(&path);
        created.and_then(|_| self.handle.sync_all()).map_err(|cause| at(&path, cause))
    }

    /// Whether [`Self::mark`] has been called with this name, in any run.
    pub fn is_marked(&self, name: &str) -> bool {
        self.path.join(name).exists()
    }

    /// The files that were damaged or missing, and have been written anew from their copies.
    pub fn mended(&self) -> &[PathBuf] {
        &self.mended
    }

    fn copies(&self, name: &str) -> [PathBuf; 2] {
        [0, 1].map(|copy| self.path.join(format!("{name}-{copy}")))
    }

    /// Passes a record that has no whole copy only if it has no file at all.
    fn absent(&mut self, name: &str) -> Result<()> {
        for path in self.copies(name) {
            if let Found::Unusable(why) = self.find(&path)? {
                return Err(refusal(&path, format!("{why}, and has no usable copy")));
            }
        }
        self.turns.insert(name.into(), 0);
        Ok(())
    }

    fn head(&self, turn: u64, parts: &[&[u8]]) -> Vec<u8> {
        let length = parts.iter().map(|part| part.len()).sum();
        let header = to_bytes(&Header { job: self.job, turn, length });
        [FORMAT, &checksum(&[&[&header[..]], parts].concat()), &header].concat()
    }

    fn find(&self, path: &Path) -> Result<Found> {
        let Some(bytes) = read_file(path)? else { return Ok(Found::Nothing) };
        Ok(match parse(FORMAT, &bytes) {
            Some((header, _)) if header.job != self.job => return Err(other_job(path)),
            Some((Header { turn, .. }, content)) => {
                Found::Record { turn, content: Zeroizing::new(content.into()) }
            }
            None if bytes.starts_with(ANY_FORMAT) && !FORMAT.starts_with(line(&bytes)) => {
                Found::Unusable("was written by another version")
            }
            None => Found::Unusable("is damaged"),
        })
    }
}

/// As much of `bytes` as names the format.
fn line(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(FORMAT.len())]
}

pub(crate) fn read_file(path: &Path) -> Result<Option<Zeroizing<Vec<u8>>>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(Zeroizing::new(bytes))),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(refusal(path, format!("cannot be read: {cause}"))),
    }
}

/// Whatever the file held beyond the record stays, and is ignored.
fn overwrite(path: &Path, head: &[u8], parts: &[&[u8]]) -> io::Result<File> {
    let mut file = private_file().write(true).open(path)?;
    [head].iter().chain(parts).try_for_each(|part| file.write_all(part))?;
    Ok(file)
}

/// The header and content of a whole record.
pub(crate) fn parse<'a>(format: &[u8], bytes: &'a [u8]) -> Option<(Header, &'a [u8])> {
    let (sum, checked) = bytes.strip_prefix(format)?.split_first_chunk()?;
    let (header, rest) = postcard::take_from_bytes::<Header>(checked).ok()?;
    let content = rest.get(..header.length)?;
    (*sum == checksum(&[&checked[..checked.len() - rest.len()], content]))
        .then_some((header, content))
}

fn checksum(parts: &[&[u8]]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize().to_le_bytes()
}

pub(crate) fn other_job(path: &Path) -> Error {
    refusal(path, "belongs to a different job; give each job its own folder")
}

pub(crate) fn refusal(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::State(format!("{path:?} {cause}"))
}

fn at(path: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{path:?}: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn refusal<T>(result: Result<T>) -> String {
        result.err().expect("a refusal").to_string()
    }

    fn reopened(path: &Path) -> Folder {
        Folder::open(path, [1; 32]).unwrap()
    }

    #[test]
    fn records_are_private_and_belong_to_one_job_and_one_process() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("state");
        let mut folder = reopened(&path);
        assert_eq!(folder.read("record").unwrap(), None);
        for length in [20, 5, 0, 5000, 3] {
            folder.write("record", &[&vec![length as u8; length]]).unwrap();
            assert_eq!(*folder.read("record").unwrap().unwrap(), vec![length as u8; length]);
        }
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode(&path), 0o700);
        assert_eq!(folder.copies("record").map(|copy| mode(&copy)), [0o600; 2]);

        assert!(refusal(Folder::open(&path, [1; 32])).contains("another process"));
        drop(folder);
        let mut other = Folder::open(&path, [2; 32]).unwrap();
        assert!(refusal(other.read("record")).contains("a different job"));
    }

    #[test]
    fn any_damage_to_one_copy_is_mended_and_to_both_is_refused() {
        let home = tempfile::tempdir().unwrap();
        reopened(home.path()).write("record", &[&[7; 5], &[8; 4]]).unwrap();
        let copies = reopened(home.path()).copies("record");
        let whole = fs::read(&copies[0]).unwrap();
        for place in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[place] ^= 4;
            for (damaged, copy) in [&whole[..place], &flipped].into_iter().zip(&copies) {
                copies.iter().for_each(|copy| fs::write(copy, damaged).unwrap());
                assert!(refusal(reopened(home.path()).read("record")).contains("no usable copy"));
                fs::write(copy, &whole).unwrap();
                let mut folder = reopened(home.path());
                assert_eq!(*folder.read("record").unwrap().unwrap(), [7, 7, 7, 7, 7, 8, 8, 8, 8]);
                assert!(matches!(folder.mended(), [other] if other != copy));
                assert!(copies.iter().all(|copy| fs::read(copy).unwrap() == whole));
            }
        }
    }

    #[test]
    fn a_write_that_is_cut_short_leaves_the_old_record_or_the_new() {
        let home = tempfile::tempdir().unwrap();
        let read = || reopened(home.path()).read("record").unwrap().unwrap().to_vec();
        reopened(home.path()).write("record", &[&[0; 2000]]).unwrap();
        let copies = reopened(home.path()).copies("record");
        for turn in 1..4u8 {
            let [first, second] = [turn, turn + 1].map(|turn| &copies[usize::from(turn % 2)]);
            let old = fs::read(first).unwrap();
            reopened(home.path()).write("record", &[&[turn; 2000]]).unwrap();
            let new = fs::read(first).unwrap();
            let torn = [&new[..512], &old[512..]].concat();
            for (files, kept) in
                [([&torn, &old], turn - 1), ([&new, &old], turn), ([&new, &torn], turn)]
            {
                fs::write(first, files[0]).and_then(|()| fs::write(second, files[1])).unwrap();
                assert_eq!(read(), [kept; 2000]);
            }
        }
    }
}
