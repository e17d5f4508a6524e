//! Models, and what a client and a server say about them.

use std::borrow::Cow;

use ring::digest::SHA256_OUTPUT_LEN;
use tacita_fuzz::files::Record;
use tacita_fuzz::prediction::{SERVED, compiled_pipeline, is_small};
use tacita_plan::integer::Plan;
use tacita_plan::{Model, Stored, wisard};
use tacita_protocol::prediction::{
    Ands, Engine, Method, Planner, Products, Receipt, Schedule, Silent, Trust,
};
use tacita_protocol::requests::{Hello, Offer, Request, Terms, Turnout, Welcome};

use crate::{found_in, keep, keep_record};

/// Ristretto's base point.
const POINT: &[u8] = b"\xe2\xf2\xae\x0a\x6a\xbc\x4e\x71\xa8\x84\xa9\x61\xc5\x00\x51\x5f\
                       \x58\xe3\x0b\x6a\xa5\x82\xdd\x8d\xb6\xa6\x59\x45\xe0\x8d\x2d\x76";

pub fn keep_all() {
    for file in found_in(&["models/fixtures", "tests/fixtures", ".fuzz/seeds"], "onnx") {
        keep("onnx", &file);
        compiled_pipeline(&file).iter().for_each(keep_model);
    }
    for file in found_in(&["tests/format1"], "tacita") {
        keep_model_file(&file);
        if let Stored::Whole(model) = Stored::from_bytes(&file).unwrap() {
            keep_model(&model);
        }
    }
    for (place, served) in (0..).zip(SERVED.iter()) {
        let model = served.model();
        keep_model(model);
        // Lattices and triples are slow, so only some models start with them.
        if place % 6 == 0 {
            schedules(&model.card().plan).for_each(|it| keep_query(place, model, it));
        }
    }
    let hello = Hello { model: Some("m".into()), ..Hello::default() };
    keep("server", &[&[0][..], &framed!(hello), POINT].concat());
    keep("client", &framed!(Welcome::NoSuchModel { served: vec!["m".into()] }));
}

pub fn keep_model(model: &Model) {
    let (card, plan) = (model.card(), &model.card().plan);
    keep_model_file(&model.to_bytes());
    if let Ok((front, shards)) = wisard::split(model, 2) {
        keep_model_file(&front.to_bytes());
        keep_model_file(&shards[0].to_bytes());
    }
    keep("card", &postcard::to_stdvec(card).unwrap());
    for engine in [Engine::Auto, Engine::Boolean] {
        keep("client", &welcome(model, engine, Trust::Nobody));
    }
    if Receipt::proof_bytes(plan) < 1024 {
        let (outputs, proof) = (vec![0; plan.outputs()], vec![0; Receipt::proof_bytes(plan)]);
        let receipt = Receipt { outputs, rams: 0, proof };
        keep_record(Record::Receipt, &postcard::to_stdvec(&(receipt, card)).unwrap());
    }
}

fn keep_model_file(file: &[u8]) {
    keep("model", &file[..file.len() - SHA256_OUTPUT_LEN]);
}

fn welcome(model: &Model, engine: Engine, trust: Trust) -> Vec<u8> {
    let offer = Offer {
        name: "m".into(),
        terms: Terms { engine, trust, memory: 1 << 29 },
        card: Cow::Borrowed(&**model.card()),
        rows_left: 9,
        is_sharded: false,
    };
    framed!(Welcome::Offer(offer.into()))
}

/// Each kind of product and of AND, as far as the plan allows.
fn schedules(plan: &Plan) -> impl Iterator<Item = Schedule> {
    let methods = [
        (Products::Gates, Ands::Garbled),
        (Products::Labels, Ands::Garbled),
        (Products::Lattice(1), Ands::Garbled),
        (Products::Labels, Ands::Ripple),
        (Products::Lattice(1), Ands::Prefix),
    ];
    let schedule = |(products, ands)| {
        let stages = plan.stages.iter().map(|stage| Method {
            products: stage.linear().map_or(Products::Labels, |_| products),
            ands,
        });
        Schedule { stages: stages.collect(), silent: (ands != Ands::Garbled).then(Silent::default) }
    };
    methods.map(schedule).into_iter().filter(|schedule| {
        Planner::new(plan, Engine::Auto).admit(schedule.clone(), 1).is_ok_and(|it| is_small(&it))
    })
}

fn keep_query(place: u8, model: &Model, schedule: Schedule) {
    let rest = [framed!(schedule), framed!(Turnout::Voted { rams: 1 })].concat();
    for trust in [Trust::Nobody, Trust::Client] {
        keep("client", &[&welcome(model, Engine::Auto, trust)[..], &rest].concat());
    }
    let (hello, schedule) = (framed!(Hello { receipts: true, ..Hello::default() }), Some(schedule));
    let query = framed!(Request::Query { rows: 1, schedule: schedule.clone() });
    let prepare = framed!(Request::Prepare { batches: 1, rows: 1, schedule });
    let probe = framed!(Request::Probe { bytes: 9 });
    for requests in [[probe, query], [prepare, framed!(Request::QueryPrepared)]] {
        keep("server", &[&[place][..], &hello, &requests.concat()].concat());
    }
}
