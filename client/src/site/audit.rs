//! A line of plain text for everything that a site sends.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use tacita_data::escape::terminal;
use tacita_federation::Step;
use tacita_federation::aggregation::Agreement;
use tacita_federation::state::private_file;

pub(super) struct Audit(File);

impl Audit {
    pub fn open(folder: &Path) -> io::Result<Self> {
        private_file().append(true).open(folder.join("audit.log")).map(Self)
    }

    /// Heads the lines of one connection: for which job, to whom, and from which rows.
    pub fn connected(
        &mut self,
        agreement: &Agreement,
        address: &tacita_transport::Host,
        rows: Option<&str>,
    ) -> io::Result<()> {
        let (job, recipient) = (agreement.job(), agreement.coordinator());
        let rows = rows.map_or("this site's own trainer".into(), |it| {
            format!("the rows with fingerprint {it}")
        });
        self.append(&format!(
            "job \"{}\" with hash {}: the recipient is the coordinator {recipient} at {address}; terms come from {rows}",
            terminal(&job.name),
            job.hash()
        ))
    }

    pub fn sent(&mut self, place: u32, step: &Step, what: &str) -> io::Result<()> {
        let round = step.round.map(|round| format!(", round {round}")).unwrap_or_default();
        self.append(&format!("sum {}{round}: sent {what}", place + 1))
    }

    /// One write, so that a kill leaves no partial line.
    pub fn append(&mut self, text: &str) -> io::Result<()> {
        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        self.0.write_all(format!("{time} {text}\n").as_bytes())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}
