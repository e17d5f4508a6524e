//! Where a query's time goes, from the trace-level spans of the protocol and the circuits.

use std::cell::Cell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// An amount for each thing that a query spends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ByCause<T> {
    /// Making or evaluating gates and tables.
    pub garbling: T,
    /// Oblivious transfers, with their consistency check, and triples.
    pub ot: T,
    /// Products that bypass the circuit, label-keyed or under RLWE.
    pub linear: T,
    /// Holding the client to its shares of those.
    pub check: T,
    /// As time: handing bytes to QUIC, and waiting for the link and the other party.
    pub transport: T,
}

pub(crate) const CAUSES: [&str; 5] = ["garbling", "OT", "linear layers", "the check", "transport"];

impl<T: Copy> ByCause<T> {
    /// In the order of [`CAUSES`].
    pub(crate) fn amounts(&self) -> [T; 5] {
        [self.garbling, self.ot, self.linear, self.check, self.transport]
    }
}

impl<T> From<[T; 5]> for ByCause<T> {
    fn from([garbling, ot, linear, check, transport]: [T; 5]) -> Self {
        Self { garbling, ot, linear, check, transport }
    }
}

/// Each span's name, with the cause that gets the time in which it is the innermost.
const SPANS: [(&str, usize); 8] = [
    ("query", 0),
    ("stage", 0),
    ("counting", 0),
    ("transfers", 1),
    ("linear", 2),
    ("check", 3),
    ("transport", 4),
    ("lattice", 2),
];
const QUERY: usize = 0;
const STAGE: usize = 1;
const COUNTING: usize = 2;

/// Adds up one thread's time, for the input, each stage and the output.
#[derive(Default)]
struct Account {
    open: Vec<usize>,
    part: usize,
    since: Option<Instant>,
    seconds: Vec<[f64; 5]>,
}

impl Account {
    fn charge(&mut self, now: Instant) {
        if let (Some(since), Some(&span)) = (self.since.replace(now), self.open.last()) {
            self.seconds.resize(self.seconds.len().max(self.part + 1), [0.0; 5]);
            self.seconds[self.part][SPANS[span].1] += (now - since).as_secs_f64();
        }
    }

    fn enter(&mut self, span: usize, now: Instant) {
        // A query first counts what it needs, in a dry run through all its stages.
        let span = if self.open.last() == Some(&COUNTING) { COUNTING } else { span };
        if span == QUERY || !self.open.is_empty() {
            self.charge(now);
            self.open.push(span);
            self.part = self.part.max(usize::from(span == STAGE));
        }
    }

    fn exit(&mut self, now: Instant) {
        self.charge(now);
        match self.open.pop() {
            Some(QUERY) => self.part = 0,
            Some(STAGE) => self.part += 1,
            _ => {}
        }
    }

    fn mean(&self, calls: usize) -> Vec<ByCause<f64>> {
        let mean = |part: &[f64; 5]| part.map(|all| all / calls as f64).into();
        self.seconds.iter().map(mean).collect()
    }
}

thread_local! {
    /// A supply's thread has spans too, whose time runs beside the query's.
    static RUNS_QUERIES: Cell<bool> = const { Cell::new(false) };
}

/// For a process that runs one query at a time.
#[derive(Clone, Default)]
pub(super) struct Profiler(Arc<(Mutex<Account>, Condvar)>);

impl Profiler {
    /// The seconds of a mean call. A server may still be finishing a query that its client has.
    pub fn mean(&self, calls: usize) -> Vec<ByCause<f64>> {
        let is_busy = |account: &mut Account| !account.open.is_empty();
        let idle = self.0.1.wait_timeout_while(self.account(), Duration::from_secs(10), is_busy);
        idle.expect("no holder panics").0.mean(calls)
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.0.0.lock().expect("no holder panics")
    }
}

fn span_number(metadata: &Metadata) -> Option<usize> {
    let is_ours = *metadata.level() == Level::TRACE && metadata.target().starts_with("tacita");
    SPANS.iter().position(|&(name, _)| is_ours && name == metadata.name())
}

impl Subscriber for Profiler {
    fn enabled(&self, metadata: &Metadata) -> bool {
        span_number(metadata).is_some()
    }

    fn new_span(&self, span: &Attributes) -> Id {
        Id::from_u64(span_number(span.metadata()).expect("no other is enabled") as u64 + 1)
    }

    fn enter(&self, span: &Id) {
        let span = span.into_u64() as usize - 1;
        RUNS_QUERIES.set(RUNS_QUERIES.get() || span == QUERY);
        if RUNS_QUERIES.get() {
            self.account().enter(span, Instant::now());
        }
    }

    fn exit(&self, span: &Id) {
        if RUNS_QUERIES.get() {
            self.account().exit(Instant::now());
        }
        if span.into_u64() as usize - 1 == QUERY {
            self.0.1.notify_all();
        }
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_goes_to_the_innermost_span_of_a_query() {
        let (mut account, mut now) = (Account::default(), Instant::now());
        let query = "transport ) query counting stage ) ) transfers transport ) ) stage linear ) ) check ) )";
        for step in [query, query].iter().flat_map(|query| query.split(' ')) {
            now += Duration::from_secs(1);
            match SPANS.iter().position(|span| span.0 == step) {
                Some(span) => account.enter(span, now),
                None => account.exit(now),
            }
        }
        let expected = [[6, 2, 0, 0, 1], [2, 0, 1, 0, 0], [2, 0, 0, 1, 0]];
        assert_eq!(account.mean(2), expected.map(|part| ByCause::from(part.map(f64::from))));
    }
}
