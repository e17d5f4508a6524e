//! Small random integer models, for the property tests of this crate and of the engines.

mod forest;
mod wisard;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use tacita_data::Schema;

pub use forest::forest;
pub use wisard::wisard;

use crate::Model;
use crate::card::{CardFields, Encoding, Head, Range, Readout, Scale, Version};
use crate::geometry::{Axis, Geometry, Windows};
use crate::integer::{
    Compare, Factor, Finish, Guard, Linear, Lookup, MAX_BITS, Origin, Parameters, Piecewise, Plan,
    Pool, Product, Reduction, Rewire, Shape, Stage, Term, View, index_bits, largest_code,
    needed_accumulator_bits,
};

/// Leaves room for weights in a 32-bit accumulator.
const WIDEST_TENSOR: u32 = 14;
const WIDEST_INDEX: u32 = 7;

/// A valid plan with its parameters. A hundred seeds cover every stage, finish, guard and view.
pub fn model(seed: u64) -> (Plan, Vec<Parameters>) {
    let random = &mut StdRng::seed_from_u64(seed);
    let input = Shape::flat(random.random_range(1..=24), random.random_range(1..=8));
    let mut plan = Plan { input, stages: Vec::new(), revealed: Vec::new() };
    let mut parameters = Vec::new();
    for _ in 0..random.random_range(1..=5) {
        let (stage, numbers) = stage(&plan.shapes(), random);
        plan.stages.push(stage);
        parameters.push(numbers);
    }
    let last = plan.stages.len();
    plan.revealed = (1..last).filter(|_| random.random_bool(0.3)).chain([last]).collect();
    if random.random_bool(0.3) {
        let stages = plan.stages.iter_mut().zip(&mut parameters);
        stages.for_each(|(stage, parameters)| guard(stage, parameters, random));
    }
    (plan, parameters)
}

/// [`model`] with a card, which takes arrays of bytes and reveals raw scores.
pub fn whole_model(seed: u64) -> Model {
    with_card(model(seed))
}

/// Likewise for any valid plan with its parameters.
pub fn with_card((plan, parameters): (Plan, Vec<Parameters>)) -> Model {
    let shapes = plan.shapes();
    let head = |&tensor: &usize| Head {
        name: format!("tensor{tensor}"),
        classes: (0..shapes[tensor].values()).map(|class| class.to_string()).collect(),
        readout: Readout::Scores(Scale { low: 0.0, step: 1.0, bits: shapes[tensor].bits }),
        threshold: None,
    };
    let card = CardFields {
        version: Version::fresh(),
        schema: Schema::Array(vec![plan.input.values()]),
        label: None,
        fill_ins: Vec::new(),
        encoding: Encoding::Uniform(vec![Range::BYTE]),
        heads: plan.revealed.iter().map(head).collect(),
        plan,
    };
    Model::new(card, parameters).expect("a random model is valid")
}

/// `rows` encoded rows for `plan`, rich in the least and the greatest code.
pub fn codes(plan: &Plan, rows: usize, seed: u64) -> Vec<u32> {
    let random = &mut StdRng::seed_from_u64(seed);
    let top = largest_code(plan.input.bits).into();
    (0..rows).flat_map(|_| numbers(plan.input.values(), 0, top, random)).map(|n| n as u32).collect()
}

/// A small convolution with any groups, stride, dilation and padding.
pub fn geometry(random: &mut StdRng) -> Geometry {
    let mut axis = || Axis {
        input: random.random_range(1..=4),
        output: random.random_range(1..=3),
        kernel: random.random_range(1..=3),
        stride: random.random_range(1..=2),
        dilation: random.random_range(1..=2),
        padding: random.random_range(0..=2),
    };
    Geometry {
        rows: axis(),
        columns: axis(),
        groups: random.random_range(1..=2),
        inputs_per_group: random.random_range(1..=2),
        outputs_per_group: random.random_range(1..=3),
    }
}

/// Numbers from `low` to `high`: now and then all at one end, or each at either end.
fn numbers(count: usize, low: i64, high: i64, random: &mut StdRng) -> Vec<i64> {
    let style = random.random_range(0..10);
    let mut draw = || match style {
        0 => low,
        1 => high,
        2 => [low, high][random.random_range(0..2)],
        _ => random.random_range(low..=high),
    };
    (0..count).map(|_| draw()).collect()
}

fn entries(count: usize, bits: u32, random: &mut StdRng) -> Vec<u32> {
    numbers(count, 0, largest_code(bits).into(), random).into_iter().map(|it| it as u32).collect()
}

fn signed_numbers(count: usize, bits: u32, random: &mut StdRng) -> Vec<i32> {
    let half = 1 << (bits - 1);
    numbers(count, -half, half - 1, random).into_iter().map(|number| number as i32).collect()
}

fn picks(count: usize, source: Shape, random: &mut StdRng) -> Vec<Option<u32>> {
    let mut pick =
        || random.random_bool(0.85).then(|| random.random_range(0..source.values() as u32));
    (0..count).map(|_| pick()).collect()
}

fn windows(source: Shape, random: &mut StdRng) -> Windows {
    let size = random.random_range(1..=5);
    let mut members = picks(size * random.random_range(1..=6), source, random);
    for window in members.chunks_mut(size) {
        window[random.random_range(0..size)].get_or_insert(0);
    }
    Windows { size, members }
}

fn stage(shapes: &[Shape], random: &mut StdRng) -> (Stage, Parameters) {
    let source = shapes.len() - 1;
    let shape = shapes[source];
    let mut parameters = Parameters::default();
    let stage = match random.random_range(0..12) {
        0 => Stage::Pool(Pool::new(source, &windows(shape, random), Reduction::Max)),
        1 => {
            let windows = windows(shape, random);
            let bits = shape.bits + index_bits(windows.size);
            let shift = random.random_range(bits.saturating_sub(WIDEST_TENSOR)..bits);
            Stage::Pool(Pool::new(source, &windows, Reduction::Sum { shift }))
        }
        2 if shape.bits <= WIDEST_INDEX => {
            let (tables, bits) =
                (random.random_range(1..=shape.values()), random.random_range(1..=9));
            parameters.tables = entries(tables << shape.bits, bits, random);
            Stage::Lookup(Lookup { source, tables, bits })
        }
        3 => Stage::Product(product(shapes, random)),
        9 => {
            let (sources, bits) = (vec![source, 0], random.random_range(1..=9));
            let wires = Shape::flat(shape.wires() + shapes[0].wires(), 1);
            let wires = picks(bits as usize * random.random_range(1..=6), wires, random);
            Stage::Rewire(Rewire { sources, wires: wires.into_iter().collect(), bits })
        }
        10 => {
            parameters.tables = entries(shape.values(), shape.bits, random);
            Stage::Compare(Compare { source })
        }
        11 => {
            let (depth, bits) = (random.random_range(1..=3), random.random_range(1..=9));
            let piecewise = Piecewise { source, depth, bits };
            for part in piecewise.parts(shape) {
                parameters.tables.extend(entries(part.entries.len(), part.bits, random));
            }
            Stage::Piecewise(piecewise)
        }
        _ => return linear(shapes, random),
    };
    (stage, parameters)
}

fn product(shapes: &[Shape], random: &mut StdRng) -> Product {
    let size = random.random_range(1..=5);
    let slots = size * random.random_range(1..=6);
    let sources = [shapes.len() - 1, random.random_range(0..shapes.len())];
    let mut factors = sources.map(|source| Factor {
        source,
        places: picks(slots, shapes[source], random).into_iter().collect(),
        origin: if random.random() { Origin::Middle } else { Origin::First },
    });
    if random.random_bool(0.25) {
        factors[1] = factors[0].clone();
    }
    let whole = Product { factors, size, shift: 0, bits: 1, is_guarded: false };
    let total_bits = whole.total_bits(whole.factor_bits(shapes));
    let kept = total_bits.saturating_sub(random.random_range(0..4)).max(1);
    let bits = random.random_range(1..=kept.min(9));
    Product { shift: kept - bits, bits, ..whole }
}

fn linear(shapes: &[Shape], random: &mut StdRng) -> (Stage, Parameters) {
    let mut terms = vec![term(shapes.len() - 1, None, shapes, random)];
    let outputs = terms[0].geometry.outputs();
    while terms.len() < 3 && random.random_bool(0.3) {
        terms.push(term(random.random_range(0..shapes.len()), Some(outputs), shapes, random));
    }
    let weights = |term: &Term| {
        let numbers = signed_numbers(term.geometry.weights(), term.weight_bits, random);
        numbers.into_iter().map(|number| number | i32::from(term.is_binary())).collect()
    };
    let parameters = Parameters {
        weights: terms.iter().map(weights).collect(),
        bias: signed_numbers(outputs, random.random_range(1..=8), random),
        tables: Vec::new(),
        guards: Vec::new(),
    };

    let needed = needed_accumulator_bits(&terms, &parameters, shapes);
    let widths = [needed, needed, needed, MAX_BITS.min(needed + 1), MAX_BITS];
    let accumulator_bits = *widths.choose(random).expect("not empty");
    let (shift, bits) = (random.random_range(0..needed), random.random_range(1..=9));
    // Large shifts leave little but zeros, which would test nothing further on.
    let shift = if random.random_bool(0.7) { shift / 2 } else { shift };
    // A convolution compares the channels of each pixel.
    let sets = outputs / terms[0].geometry.output_channels();
    let finish = match random.random_range(0..6) {
        0 => Finish::ArgMax { sets },
        1 => Finish::Gaps { sets, shift, bits },
        2 if bits <= 3 => Finish::Step,
        2 if bits <= 6 => Finish::Sign,
        _ => Finish::Clamp { shift, bits },
    };
    (Stage::Linear(Linear { terms, accumulator_bits, finish, guard: Guard::NONE }), parameters)
}

/// Guards a few channels of a clamp, so that some rows pass and some do not.
fn guard(stage: &mut Stage, parameters: &mut Parameters, random: &mut StdRng) {
    if let Stage::Product(product) = stage {
        product.is_guarded = true;
    }
    let Stage::Linear(linear @ Linear { finish: Finish::Clamp { .. }, .. }) = stage else { return };
    linear.guard = Guard { below: random.random(), above: random.random() };
    if linear.guard != Guard::NONE {
        let own = |_| random.random_range(0..4) & random.random_range(0..4) & linear.guard.bits();
        parameters.guards = (0..linear.channels()).map(own).collect();
    }
}

fn term(source: usize, outputs: Option<usize>, shapes: &[Shape], random: &mut StdRng) -> Term {
    let shape = shapes[source];
    let geometry = match (outputs, random.random_bool(0.5)) {
        (None, true) => geometry(random),
        (None, false) => Geometry::dense(shape.values(), random.random_range(1..=9)),
        (Some(outputs), true) => Geometry::diagonal(outputs),
        (Some(outputs), false) => Geometry::dense(shape.values(), outputs),
    };
    let view = if geometry.inputs() == shape.values() && random.random_bool(0.8) {
        View::Whole
    } else {
        View::Picked(picks(geometry.inputs(), shape, random).into_iter().collect())
    };
    Term { source, view, geometry, weight_bits: random.random_range(1..=9) }
}
