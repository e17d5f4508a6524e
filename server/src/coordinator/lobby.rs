//! The connections that are still stating their job. Each holds a thread and buffers, so a key has
//! one at a time.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tacita_crypto::identity::PublicKey;
use tacita_transport::{Connection, TRY_AGAIN};

#[derive(Default)]
pub(super) struct Lobby(Mutex<BTreeMap<PublicKey, (u64, Connection)>>);

/// A connection's place in the lobby, until this is dropped.
pub(super) struct Seat<'a> {
    lobby: &'a Lobby,
    pub id: u64,
}

impl Lobby {
    /// The newest stays, so that a site which has restarted need not wait for its old one to time out.
    pub fn enter(&self, id: u64, connection: &Connection) -> Seat<'_> {
        if let Some((_, old)) = self.seats().insert(connection.peer_key(), (id, connection.clone()))
        {
            old.close(&format!("another connection has this site's key; {TRY_AGAIN}"));
        }
        Seat { lobby: self, id }
    }

    fn seats(&self) -> MutexGuard<'_, BTreeMap<PublicKey, (u64, Connection)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.lobby.seats().retain(|_, (id, _)| *id != self.id);
    }
}
