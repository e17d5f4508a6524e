//! What predictions have cost.

use serde::Serialize;
use tacita_protocol::link::Link;
use tacita_protocol::prediction::Trust;

/// Bytes are payload, in both directions.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Stats {
    /// Those asked for, dummies included.
    pub rows: u64,
    /// The queries that carried them.
    pub batches: u64,
    /// The handshake, the card, the base OTs and any probes of the link.
    pub setup_seconds: f64,
    /// The same in bytes.
    pub setup_bytes: u64,
    /// All rows, with everything prepared for them.
    pub query_seconds: f64,
    /// The same in bytes.
    pub query_bytes: u64,
    /// What the client sent of that.
    pub upload_bytes: u64,
    /// The part of the time that went into preparing.
    pub prepare_seconds: f64,
    /// The same in bytes.
    pub prepare_bytes: u64,
    /// For one batch.
    pub round_trips: u64,
    /// How many were set up.
    pub connections: u64,
    /// Rows that were asked for again because a connection failed.
    pub moved_rows: u64,
    /// The part of the set-up that measured the link.
    pub probe_bytes: u64,
    /// What the latest batch was planned for. `None` if it was neither stated nor worth measuring.
    pub link: Option<Link>,
    /// The methods of the latest batch, in a few words.
    pub schedule: Option<String>,
    /// Whom the server trusts.
    pub trust: Trust,
    /// `quic` or `tcp`, for the latest connection.
    pub transport: &'static str,
}

impl Stats {
    /// Adds all but the times that overlap between connections.
    pub(super) fn add_counts(&mut self, more: &Self) {
        self.rows += more.rows;
        self.batches += more.batches;
        self.setup_bytes += more.setup_bytes;
        self.query_bytes += more.query_bytes;
        self.upload_bytes += more.upload_bytes;
        self.prepare_seconds += more.prepare_seconds;
        self.prepare_bytes += more.prepare_bytes;
        self.connections += more.connections;
        self.probe_bytes += more.probe_bytes;
        if more.connections > 0 {
            (self.trust, self.transport) = (more.trust, more.transport);
        }
        if more.batches > 0 {
            (self.round_trips, self.link) = (more.round_trips, more.link);
            self.schedule.clone_from(&more.schedule);
        }
    }
}
