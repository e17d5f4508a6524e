//! What a site needs of an algorithm.

use std::io;

use tacita_federation::{
    Account, Examples, Fingerprint, Request, Result, Schedule, Site, Words, custom,
};
use zeroize::Zeroizing;

/// Durably stores what a [`Half`] must remember.
pub type Save<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

/// A site's half of an algorithm.
pub trait Half {
    /// Refuses to go back to an earlier step, or to change the latest request. It must `save` what
    /// makes both hold after a restart, and must not look at the rows.
    fn admit(&mut self, request: &Request, save: Save) -> Result<()>;

    /// The term for the request that was last admitted. No second one is ever sent for it.
    fn answer(&mut self, request: &Request, save: Save) -> Result<Words>;

    /// The columns that terms are made from. Without any, the ledger assumes the worst.
    fn columns(&self) -> &[Fingerprint] {
        &[]
    }
}

impl Half for Site {
    fn admit(&mut self, request: &Request, save: Save) -> Result<()> {
        self.admit(request, |account| save(&to_bytes(account)))
    }

    fn answer(&mut self, request: &Request, save: Save) -> Result<Words> {
        self.answer(request, |account| save(&to_bytes(account)))
    }

    fn columns(&self) -> &[Fingerprint] {
        self.columns()
    }
}

impl<T: custom::Trainer> Half for custom::Member<T> {
    fn admit(&mut self, request: &Request, save: Save) -> Result<()> {
        self.admit(request, save)
    }

    fn answer(&mut self, request: &Request, save: Save) -> Result<Words> {
        self.answer(request, save)
    }
}

/// The built-in half, from what it `saved` if it has begun.
pub fn built_in(
    schedule: &Schedule,
    training: Examples,
    test: Option<Examples>,
    saved: Option<&[u8]>,
) -> Result<Site> {
    Site::new(schedule, training, test, saved.map(tacita_federation::restore).transpose()?)
}

fn to_bytes(account: &Account) -> Zeroizing<Vec<u8>> {
    Zeroizing::new(postcard::to_stdvec(account).expect("an account serialises"))
}
