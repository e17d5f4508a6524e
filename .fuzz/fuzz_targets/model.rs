//! A model file with a correct checksum is opened, evaluated and made ready to serve.
#![no_main]

use ring::digest::{SHA256, digest};
use tacita_fuzz::prediction::{codes, is_small};
use tacita_plan::{Stored, integer};
use tacita_protocol::prediction::{Engine, Planner, Served};

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    let file = [content, digest(&SHA256, content).as_ref()].concat();
    let Ok(Stored::Whole(model)) = Stored::from_bytes(&file) else { return };
    let plan = &model.card().plan;
    if is_small(&Planner::new(plan, Engine::Hybrid).one_way(1).unwrap()) {
        let outputs = integer::evaluate(plan, model.parameters(), &codes(plan));
        assert_eq!(outputs.len(), plan.outputs());
        Served::new(model.into(), Engine::Hybrid);
    }
});
