//! A server's session reads an arbitrary hello, base OTs and requests, with any schedules.
//! The first byte picks the model. A hello that names none skips to the requests.
#![no_main]

use std::cell::LazyCell;
use std::iter;

use bytes::Bytes;
use tacita_crypto::Result;
use tacita_crypto::channel::Channel;
use tacita_fuzz::jobs::SITES;
use tacita_fuzz::prediction::{BINDING, SERVED, is_small, sessions};
use tacita_fuzz::{peer, pick};
use tacita_protocol::prediction::{
    Engine, Notary, Planner, Schedule, Served, ServerSession, Subject,
};
use tacita_protocol::requests::{Hello, Request};

fn serve(client: &mut Channel, served: &Served) -> Result<()> {
    let (hello, card) = (client.receive::<Hello>(Hello::MAX_BYTES)?, served.model().card());
    let opened = hello.model.map(|_| ServerSession::open(client, &BINDING)).transpose()?;
    // Base OTs take longer than most runs, so they wait for a request that is admitted.
    let mut session = LazyCell::new(|| {
        let mut session = opened.unwrap_or_else(|| sessions().0);
        if hello.receipts {
            let subject = Subject { card: card.hash(), client: SITES[0].public() };
            session.issue_receipts(Notary { identity: SITES[1].clone(), subject });
        }
        session
    });
    let (planner, mut prepared) = (Planner::new(&card.plan, Engine::Auto), None);
    let admit = |schedule: Option<Schedule>, rows| {
        let query = schedule.map_or_else(|| planner.one_way(rows), |it| planner.admit(it, rows));
        let query = query.ok()?;
        _ = (query.memory(), query.prepared_bytes());
        is_small(&query).then_some(query)
    };
    loop {
        match client.receive(Request::max_bytes(planner.plan))? {
            Request::Query { rows, schedule } => {
                admit(schedule, rows).map_or(Ok(()), |it| session.answer(client, served, &it))?;
            }
            Request::Prepare { rows, schedule, .. } => {
                let query = admit(schedule, rows);
                prepared = query.map(|it| session.prepare(client, served, &it)).transpose()?;
            }
            Request::Probe { .. } => {}
            Request::QueryPrepared => {
                prepared.take().map_or(Ok(()), |it| session.answer_prepared(client, it))?;
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((served, bytes)) = pick(&SERVED, bytes) else { return };
    // Zeros fill up the transfers and ciphertexts, and are no request.
    let zeros = iter::repeat(Bytes::from_static(&[0; 4096]));
    serve(&mut peer(iter::once(Bytes::copy_from_slice(bytes)).chain(zeros)), served).ok();
});
