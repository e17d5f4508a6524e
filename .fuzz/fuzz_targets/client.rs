//! A client queries a server whose welcome, and all that follows it, are arbitrary. A schedule after
//! the welcome stands for the client's own choice, since no small model gains by lattices or triples.
#![no_main]

use std::iter;
use std::sync::{LazyLock, Mutex};

use bytes::Bytes;
use tacita_crypto::Result;
use tacita_fuzz::prediction::{codes, is_small, sessions};
use tacita_fuzz::{peer, peer_sending};
use tacita_plan::integer::Plan;
use tacita_protocol::link::Link;
use tacita_protocol::prediction::{ClientSession, Goal, Outputs, Query, Schedule, Stock};
use tacita_protocol::requests::{Request, Turnout, Welcome};

/// Opened once, since base OTs would take nearly all of each run.
static SESSION: LazyLock<Mutex<ClientSession>> = LazyLock::new(|| {
    let (_, mut session) = sessions();
    session.expect_receipts();
    session.into()
});

fn ask(session: &mut ClientSession, plan: &Plan, query: &Query, bytes: &[u8]) -> Result<Outputs> {
    let server = &mut peer(iter::repeat(Bytes::copy_from_slice(bytes)));
    if bytes.len().is_multiple_of(2) {
        session.query(server, query, &codes(plan))
    } else {
        let prepared = session.prepare(server, query)?;
        session.query_prepared(server, prepared, &codes(plan))
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let script = &mut peer_sending(bytes);
    let Ok(Welcome::Offer(offer)) = script.receive(Welcome::MAX_BYTES) else { return };
    let Ok(card) = tacita_plan::Card::try_from(offer.card.into_owned()) else { return };
    let (plan, planner) = (&card.plan, offer.terms.planner(&card.plan));
    let own = planner.query(1, Goal::time(Link::WAN), Stock::default()).unwrap();
    let chosen = script.receive::<Schedule>(Request::max_bytes(plan)).ok();
    let query = chosen.and_then(|schedule| planner.admit(schedule, 1).ok()).unwrap_or(own);
    if !is_small(&query) {
        return;
    }
    script.receive::<Turnout>(Turnout::MAX_BYTES).ok();
    let outputs = if query.schedule().is_one_way() {
        // Any bytes are a garbled circuit: an error would show the server where the client stopped.
        ask(&mut SESSION.lock().unwrap(), plan, &query, bytes).unwrap()
    } else {
        // A failed check ends the session.
        let Ok(outputs) = ask(&mut sessions().1, plan, &query, bytes) else { return };
        outputs
    };
    card.decode(&outputs.numbers).ok();
});
