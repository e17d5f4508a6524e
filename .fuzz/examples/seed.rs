//! Fills `corpus/` with valid inputs for every target.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use tacita_federation::aggregation::messages::{Advert, SealedShares, ToCoordinator, ToSite};
use tacita_federation::{Coordinator, Schedule};
use tacita_fuzz::{SCHEDULES, site};
use tacita_plan::Model;
use tacita_plan::arbitrary;
use tacita_protocol::link::Link;
use tacita_protocol::prediction::{Engine, Goal, Planner, Stock, Trust};
use tacita_protocol::requests::{Hello, Offer, Request, Terms, Welcome};

const HERE: &str = env!("CARGO_MANIFEST_DIR");

const EVERY_GATE: &str = "6 11\n2 2 2\n1 3\n\n2 1 0 2 4 XOR\n2 1 1 3 5 AND\n1 1 4 6 INV\n\
                          1 1 1 7 EQ\n1 1 5 8 EQW\n4 2 4 5 6 7 9 10 MAND\n";

/// Ristretto's base point.
const POINT: &[u8] = b"\xe2\xf2\xae\x0a\x6a\xbc\x4e\x71\xa8\x84\xa9\x61\xc5\x00\x51\x5f\
                       \x58\xe3\x0b\x6a\xa5\x82\xdd\x8d\xb6\xa6\x59\x45\xe0\x8d\x2d\x76";

/// A message as a channel frames it.
macro_rules! framed {
    ($message:expr) => {{
        let bytes = postcard::to_stdvec(&$message).unwrap();
        [&(bytes.len() as u32).to_le_bytes()[..], &bytes].concat()
    }};
}

fn main() {
    keep("bristol", EVERY_GATE.as_bytes());
    for file in fs::read_dir(Path::new(HERE).join("../models/fixtures/onnx")).unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "onnx") {
            keep("onnx", &fs::read(path).unwrap());
        }
    }
    (0..60).map(arbitrary::whole_model).for_each(keep_model);
    (0..).zip(SCHEDULES.iter()).for_each(|(job, schedule)| keep_job(job, schedule));
    keep_requests();

    let advert: Advert = postcard::from_bytes(&[1; 256]).unwrap();
    let shares: SealedShares = postcard::from_bytes(&[1; 256]).unwrap();
    for message in [ToSite::Adverts(vec![Some(advert); 4]), ToSite::Shares(vec![Some(shares); 4])] {
        keep("site", &[vec![0], framed!(message)].concat());
    }
}

fn keep(target: &str, input: &[u8]) {
    let folder = Path::new(HERE).join("corpus").join(target);
    let name: String =
        digest(&SHA256, input).as_ref()[..8].iter().map(|it| format!("{it:02x}")).collect();
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name), input).unwrap();
}

fn keep_model(model: Model) {
    let file = model.to_bytes();
    keep("model", &file[..file.len() - SHA256_OUTPUT_LEN]);
    keep("card", &postcard::to_stdvec(model.card()).unwrap());
    for engine in Engine::ALL {
        let offer = Offer {
            name: "m".into(),
            terms: Terms { engine, trust: Trust::Nobody, memory: 1 << 29 },
            card: Cow::Borrowed(&**model.card()),
            rows_left: 9,
            is_sharded: false,
        };
        keep("client", &framed!(Welcome::Offer(offer.into())));
    }
}

/// Both directions of an honest job, and its model.
fn keep_job(job: u8, schedule: &Schedule) {
    let (mut coordinator, mut site) = (Coordinator::new(schedule, None).unwrap(), site(schedule));
    let (mut sums, mut told) = (vec![job], vec![job]);
    while let Some(request) = coordinator.request() {
        let term = site.answer(&request, |_| Ok(())).unwrap();
        told.extend(framed!(ToSite::Request { step: request.step, digest: request.digest() }));
        told.extend(framed!(ToSite::Claim { step: request.step }));
        told.extend(&*term.to_le_bytes());
        keep("site", &told);
        sums.extend(framed!(ToCoordinator::Vector));
        sums.extend(&*term.to_le_bytes());
        coordinator.absorb(&term, 1).unwrap();
    }
    keep("coordinator", &sums);
    keep_model(coordinator.outcome().unwrap().model().unwrap().clone());
}

/// Zeros stand in for the client's transfers.
fn keep_requests() {
    let zeros = [0; 4096];
    keep(
        "server",
        &[&framed!(Hello { model: Some("m".into()), ..Hello::default() })[..], POINT, &zeros]
            .concat(),
    );
    let model = arbitrary::whole_model(0);
    let of_engine = |engine| {
        let planner = Planner::new(&model.card().plan, engine);
        Some(planner.query(2, Goal::time(Link::LAN), Stock::default()).unwrap().schedule().clone())
    };
    for schedule in Engine::ALL.map(of_engine).into_iter().chain([None]) {
        let query = framed!(Request::Query { rows: 2, schedule: schedule.clone() });
        let prepare = framed!(Request::Prepare { batches: 1, rows: 2, schedule });
        let probe = framed!(Request::Probe { bytes: 9 });
        for requests in [[probe, query], [prepare, framed!(Request::QueryPrepared)]] {
            keep("server", &[&framed!(Hello::default())[..], &requests.concat(), &zeros].concat());
        }
    }
}
