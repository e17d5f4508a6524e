//! Keeping connections to whatever some names stand for, and knowing when to give up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use tacita_plan::card::Version;
use tacita_transport::{Dialer, Host, Resolved};

use super::{Event, Handle, in_background};
use crate::prediction::{Client, Error, Options};

/// A replica that sends no packet for this long is lost.
pub(super) const SILENCE: Duration = Duration::from_secs(5);
/// How long to go on dialling once the last one is lost. With [`SILENCE`], this outlasts a
/// partition of ten seconds, and reports a dead server within fifteen.
const REDIALLING: Duration = Duration::from_secs(7);
/// Before an address is dialled again.
const PAUSE: Duration = Duration::from_millis(250);
/// A first dial that has taken this long is worth a mention.
const OVERDUE: Duration = Duration::from_secs(1);
/// Between two questions to the name server, while there is work.
const NAMES_PAUSE: Duration = Duration::from_secs(2);

/// A server, and which of the connections to it.
pub(super) type Place = (Host, usize);

pub(super) struct Slots {
    names: Arc<[String]>,
    dialer: Dialer,
    /// What new connections ask for.
    pub options: Options,
    pub version: Option<Version>,
    pub handle: Handle,
    pub events: Sender<Event>,
    slots: BTreeMap<Place, Slot>,
    unresolved: Vec<tacita_transport::Error>,
    /// When to resolve the names again, unless that is under way.
    names_due: Option<Instant>,
    /// When to give up, if there is still no connection.
    deadline: Instant,
}

#[derive(Default)]
struct Slot {
    state: State,
    /// The latest failure that says more than "no answer", or else the latest.
    trouble: Option<Error>,
    rows_left: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    New,
    Dialling {
        since: Instant,
    },
    Connected,
    Resting {
        until: Instant,
    },
    /// The server has given its verdict, which holds until the next call.
    Refused,
}

impl Slots {
    pub fn new(
        names: &[String],
        dialer: Dialer,
        options: Options,
        events: Sender<Event>,
    ) -> Result<Self, Error> {
        let mut resolved = tacita_transport::resolve_all(names)?;
        if resolved.hosts.is_empty() {
            return Err(resolved.failures.pop().map_or(Error::NoAddress, Error::Connect));
        }
        let mut slots = Self {
            names: names.into(),
            handle: Handle::new(dialer.clone()),
            dialer: dialer.giving_up_after(SILENCE),
            options,
            version: None,
            events,
            slots: BTreeMap::new(),
            unresolved: Vec::new(),
            names_due: None,
            deadline: Instant::now() + SILENCE + REDIALLING,
        };
        slots.resolved(resolved);
        Ok(slots)
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    /// Gives every address another chance.
    pub fn begin_call(&mut self) {
        self.deadline = Instant::now() + REDIALLING;
        let refused = self.slots.values_mut().filter(|slot| slot.state == State::Refused);
        refused.for_each(|slot| slot.state = State::New);
    }

    /// Starts what is due. Fails once there is no connection, and no hope of one.
    pub fn tend(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        let any = |holds: fn(State) -> bool| self.slots.values().any(|slot| holds(slot.state));
        if self.handle.is_closed() {
            return Err(tacita_transport::Error::ClosedHere.into());
        } else if !any(|state| state != State::Refused) {
            return Err(self.give_up());
        } else if now >= self.deadline && !any(|state| state == State::Connected) {
            // A server that is alive may take long over its card.
            return if self.handle.is_connected() { Ok(()) } else { Err(self.give_up()) };
        }

        if self.names_due.take_if(|due| *due <= now).is_some() {
            let names = self.names.clone();
            in_background(&self.events, move || {
                Event::Resolved(tacita_transport::resolve_all(&names).unwrap_or_default())
            })?;
        }
        for (place, slot) in &mut self.slots {
            if slot.state == State::New
                || matches!(slot.state, State::Resting { until } if until <= now)
            {
                let (dialer, options, version, handle) =
                    (self.dialer.clone(), self.options.clone(), self.version, self.handle.clone());
                let place = place.clone();
                in_background(&self.events, move || {
                    let client =
                        Client::dial(&dialer, place.0.clone(), (&options, version), |it| {
                            handle.add(it)
                        });
                    Event::Dialled(place, client.map(Box::new))
                })?;
                slot.state = State::Dialling { since: now };
            }
        }
        Ok(())
    }

    pub fn resolved(&mut self, Resolved { hosts, failures }: Resolved) {
        if failures.is_empty() && !hosts.is_empty() {
            self.slots.retain(|(host, _), slot| {
                hosts.contains(host)
                    || matches!(slot.state, State::Connected | State::Dialling { .. })
            });
        }
        for host in hosts {
            (0..self.options.connections.max(1))
                .for_each(|number| _ = self.slots.entry((host.clone(), number)).or_default());
        }
        self.unresolved = failures;
        self.names_due = Some(Instant::now() + NAMES_PAUSE);
    }

    pub fn connected(&mut self, place: Place, client: &Client) {
        let slot = self.slots.entry(place).or_default();
        (slot.state, slot.rows_left) = (State::Connected, client.budget_at_start());
    }

    pub fn failed(&mut self, place: Place, error: Error) {
        let (now, slot) = (Instant::now(), self.slots.entry(place).or_default());
        if slot.state == State::Connected {
            self.deadline = now + REDIALLING;
        }
        slot.state =
            if error.is_passing() { State::Resting { until: now + PAUSE } } else { State::Refused };
        if slot.trouble.is_none()
            || !matches!(error, Error::Connect(tacita_transport::Error::NoAnswer(_)))
        {
            slot.trouble = Some(error);
        }
    }

    /// Whether some address has neither answered nor failed yet.
    pub fn is_any_untried(&self) -> bool {
        self.slots.values().any(|slot| slot.state != State::Connected && slot.trouble.is_none())
    }

    /// Added up over the addresses. It is too high if they share their budgets.
    pub fn rows_left(&self) -> u64 {
        let by_address: BTreeMap<_, _> = (self.slots.iter())
            .filter(|(_, slot)| slot.state == State::Connected)
            .map(|((address, _), slot)| (address, slot.rows_left))
            .collect();
        by_address.into_values().fold(0, u64::saturating_add)
    }

    /// A line for each name or address that has failed at some time.
    pub fn troubles(&self) -> Vec<String> {
        let troubles = self.slots.iter().filter_map(|((address, _), slot)| {
            match (&slot.trouble, slot.state) {
                (Some(trouble), _) => Some(format!("{address}: {trouble}")),
                (None, State::Dialling { since }) if since.elapsed() > OVERDUE => {
                    Some(format!("{address}: no answer so far"))
                }
                _ => None,
            }
        });
        let mut lines: Vec<_> =
            self.unresolved.iter().map(ToString::to_string).chain(troubles).collect();
        lines.dedup();
        lines
    }

    /// A list, unless there is one address, or all find the same fault with the request.
    pub fn give_up(&mut self) -> Error {
        for ((address, _), slot) in &mut self.slots {
            if slot.state != State::Connected {
                slot.trouble
                    .get_or_insert(tacita_transport::Error::NoAnswer(address.clone()).into());
            }
        }
        let lines = self.troubles();
        let mut errors: Vec<_> =
            self.slots.values_mut().filter_map(|it| it.trouble.take()).collect();
        errors.dedup_by_key(|error| error.to_string());
        match errors.pop() {
            Some(only) if lines.len() == 1 || errors.is_empty() && only.is_bad_input() => only,
            _ => Error::NoReplica(lines),
        }
    }
}
