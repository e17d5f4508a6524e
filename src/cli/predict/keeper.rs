//! Keeps the receipts of a run: all of them, or none.

use std::io::Write;

use tacita_client::prediction::{Replies, Reply};

use super::input::Caption;
use super::spool::Spool;
use crate::cli::receipts::{Line, Terms, to_line};
use crate::output::Destination;
use crate::{Error, Result};

pub struct Keeper {
    terms: Terms,
    file: Destination,
    /// Held back, since the file may be a pipe.
    lines: Spool,
    is_spoilt: bool,
}

impl Keeper {
    pub fn new(terms: Terms, file: Destination) -> Result<Self> {
        let mut lines = Spool::new();
        lines.push(&to_line(&terms.heading()))?;
        Ok(Self { terms, file, lines, is_spoilt: false })
    }

    pub fn keep(&mut self, captions: &[Caption], replies: &Replies) -> Result {
        let card = &self.terms.card;
        for ((caption, reply), receipt) in
            captions.iter().zip(replies.read(card)).zip(replies.receipts(card))
        {
            let name = caption.name.clone();
            let line = match caption.refusal.is_some() || reply == Reply::OutOfRange {
                true => Some(Line::unanswered(name)),
                false => self.terms.line(name, &receipt).map(|(line, _)| line),
            };
            match line {
                Some(line) => self.lines.push(&to_line(&line))?,
                None => self.is_spoilt = true,
            }
        }
        Ok(())
    }

    /// Which receipts fail can depend on the rows, so one that does takes the others with it.
    pub fn finish(mut self) -> Result {
        if self.is_spoilt {
            return Err(Error::failure(
                "no receipts were kept: some do not prove their answers, or could say more than \
                 those do. The server is faulty or cheating, and telling its owner which rows \
                 failed can reveal something about them",
            ));
        }
        for line in self.lines.into_records()? {
            self.file.write_all(&line?).map_err(Error::output)?;
        }
        self.file.finish()
    }
}
