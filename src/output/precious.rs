//! Files that no output may replace, whether or not the command was given them.

use std::{fs::File, io::Read, path::Path};

use zeroize::Zeroizing;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Kind {
    #[error("a secret key")]
    SecretKey,
    #[error("a public key")]
    PublicKey,
    #[error("a site's ledger")]
    Ledger,
    #[error("a WiSARD's counts")]
    Counts,
    #[error("part of a state folder")]
    State,
    #[error("a name that the state folder keeps for itself (try one that ends in .tacita)")]
    StateName,
}

/// How each kind of file begins, under any name.
const OPENINGS: [(&[u8], Kind); 5] = [
    (b"ed25519:", Kind::PublicKey),
    (b"ed25519-secret:", Kind::SecretKey),
    (b"{\"time\":", Kind::Ledger),
    (b"TACITA COUNTS ", Kind::Counts),
    (b"tacita state ", Kind::State),
];

/// `path` has no links. If it is in the command's own state folder, its records may be yet to come.
pub(super) fn kind(path: &Path, is_in_own_state: bool) -> Option<Kind> {
    let opening = opening(path);
    match path.extension().map(|extension| extension.as_encoded_bytes()) {
        _ if opening.is_some() => opening,
        Some(b"ledger" | b"seal") => Some(Kind::Ledger),
        Some(b"budget" | b"strikes") => Some(Kind::State),
        None | Some(b"log" | b"partial") if is_in_own_state => Some(Kind::StateName),
        _ if path.ends_with("audit.log") && is_beside_state(path) => Some(Kind::State),
        _ => None,
    }
}

/// Whether the file at `path` holds something, and not a model.
pub(super) fn is_other_than_model(path: &Path) -> bool {
    start(path).is_some_and(|start| !start.is_empty() && !start.starts_with(b"TACITA"))
}

/// The first bytes of a regular file.
fn start(path: &Path) -> Option<Zeroizing<Vec<u8>>> {
    let mut start = Zeroizing::new(vec![0; 64]);
    let length =
        File::open(Some(path).filter(|path| path.is_file())?).ok()?.read(&mut start).ok()?;
    start.truncate(length);
    Some(start)
}

fn opening(path: &Path) -> Option<Kind> {
    let start = start(path)?;
    let start = start.trim_ascii_start();
    OPENINGS.into_iter().find(|(opening, _)| start.starts_with(opening)).map(|(_, kind)| kind)
}

fn is_beside_state(path: &Path) -> bool {
    let neighbours = path.parent().and_then(|folder| folder.read_dir().ok());
    let mut neighbours = neighbours.into_iter().flatten().flatten();
    neighbours.any(|other| matches!(opening(&other.path()), Some(Kind::State)))
}
