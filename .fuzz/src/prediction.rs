//! Small models, rows and sessions.

use std::sync::LazyLock;
use std::thread;

use tacita_crypto::channel::Channel;
use tacita_data::Rows;
use tacita_models::quantise::{MIN_ROWS, Settings};
use tacita_models::{onnx, pipeline};
use tacita_plan::integer::{Plan, largest_code};
use tacita_plan::{Model, arbitrary};
use tacita_protocol::prediction::{ClientSession, Engine, Query, Served, ServerSession, Stock};

pub const BINDING: [u8; 32] = [0; 32];

/// Between them, they have every kind of stage.
pub static SERVED: LazyLock<Vec<Served>> = LazyLock::new(|| {
    let others = (0..4).flat_map(|seed| [arbitrary::forest(seed), arbitrary::wisard(seed)]);
    let plans = (0..60).map(arbitrary::model).chain(others);
    plans.map(|plan| Served::new(arbitrary::with_card(plan).into(), Engine::Auto)).collect()
});

/// Both ends of an honest opening, whose checks no fuzzer would pass.
pub fn sessions() -> (ServerSession, ClientSession) {
    let (mut near, mut far) = Channel::pair();
    thread::scope(|scope| {
        let server = scope.spawn(|| ServerSession::open(&mut far, &BINDING).unwrap());
        let client = ClientSession::open(&mut near, &BINDING).unwrap();
        near.flush();
        (server.join().unwrap(), client)
    })
}

/// Whether to run a valid query too. The largest rightly take minutes.
pub fn is_small(query: &Query) -> bool {
    let most = if query.schedule().is_one_way() { 1 << 21 } else { 1 << 22 };
    query.cost(Stock::default()).bytes() < most
}

/// One encoded row, of the least and the greatest code in turn.
pub fn codes(plan: &Plan) -> Vec<u32> {
    [0, largest_code(plan.input.bits)].into_iter().cycle().take(plan.input.values()).collect()
}

/// The model of an ONNX file that holds a pipeline of a few columns.
pub fn compiled_pipeline(file: &[u8]) -> Option<Model> {
    let mut pipeline = onnx::import_pipeline_bytes(file, |_| true).ok()??;
    let layout = pipeline.layout().ok().filter(|layout| layout.schema.width() <= 32)?;
    let width = layout.schema.width();
    let row = |row: usize| {
        let mut values: Vec<_> = (0..width).map(|place| ((row + 3 * place) % 7) as f32).collect();
        let mut start = 0;
        for column in layout.schema.columns() {
            if !column.categories.is_empty() {
                values[start..][..column.width()].fill(0.0);
                values[start + row % column.width()] = 1.0;
            }
            start += column.width();
        }
        values
    };
    let rows = Rows::new(width, (0..MIN_ROWS).flat_map(row).collect());
    pipeline.doubt_chances(&layout, rows.iter());
    let settings = Settings::new(layout.schema.clone());
    Some(pipeline::compile(&pipeline, &layout, &settings, &rows).ok()?.model)
}
