mod wisard;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::arbitrary;
use crate::geometry::{Axis, Geometry, Windows};
use crate::integer::*;

/// One dense stage over two inputs of three bits.
fn dense(weights: &[i32], bias: &[i32], finish: Finish) -> (Plan, Vec<Parameters>) {
    let geometry = Geometry::dense(2, bias.len());
    let terms = vec![Term { source: 0, view: View::Whole, geometry, weight_bits: 4 }];
    let stages =
        vec![Stage::Linear(Linear { terms, accumulator_bits: 8, finish, guard: Guard::NONE })];
    let (weights, bias) = (vec![weights.into()], bias.into());
    let parameters = Parameters { weights, bias, tables: vec![], guards: vec![] };
    (Plan { input: Shape::flat(2, 3), stages, revealed: vec![1] }, vec![parameters])
}

impl Plan {
    fn validate_with(&self, parameters: &[Parameters]) -> Result<(), Invalid> {
        self.validate().and_then(|()| self.check(parameters))
    }
}

fn max_pool(source: usize, size: usize, members: impl IntoIterator<Item = Option<u32>>) -> Stage {
    let windows = Windows { size, members: members.into_iter().collect() };
    Stage::Pool(Pool::new(source, &windows, Reduction::Max))
}

fn first_linear(plan: &mut Plan) -> &mut Linear {
    let Stage::Linear(linear) = &mut plan.stages[0] else { panic!("not linear") };
    linear
}

#[test]
fn each_finish_rounds_down_saturates_and_takes_the_first_largest() {
    // The sums are -3, 11, 40 and 40.
    let run = |finish| {
        let (plan, parameters) = dense(&[-1, 1, 5, 0, 0, 2, 0, 5], &[2, 0, 15, 25], finish);
        evaluate(&plan, &parameters, &[5, 3])
    };
    assert_eq!(run(Finish::Clamp { shift: 2, bits: 3 }), [0, 2, 7, 7]);
    assert_eq!(run(Finish::Gaps { sets: 1, shift: 1, bits: 4 }), [15, 14, 0, 0]);
    assert_eq!(run(Finish::ArgMax { sets: 1 }), [2]);
}

#[test]
fn a_sum_of_zero_steps_up_and_has_a_sign_of_its_own() {
    for (finish, expected) in [(Finish::Step, [0, 1, 1]), (Finish::Sign, [0, 1, 2])] {
        let (plan, parameters) = dense(&[0; 6], &[-1, 0, 1], finish);
        assert_eq!(evaluate(&plan, &parameters, &[5, 3]), expected);
    }
}

#[test]
fn saturating_at_a_guarded_end_withholds_the_whole_row() {
    // The sums are -3, 11, 31 and 32, of which the third is the last that has a code of its own.
    let finish = Finish::Clamp { shift: 2, bits: 3 };
    let (mut plan, mut parameters) = dense(&[-1, 1, 5, 0, 0, 2, 0, 5], &[2, 0, 6, 17], finish);
    first_linear(&mut plan).guard = Guard { below: true, above: true };
    assert!(plan.validate_with(&parameters).is_err());
    let mut run = |guards: [u32; 4]| {
        parameters[0].guards = guards.into();
        plan.validate_with(&parameters).unwrap();
        evaluate(&plan, &parameters, &[5, 3])
    };
    assert_eq!(run([2, 3, 3, 1]), [0, 2, 7, 7, 0]);
    assert_eq!(run([1, 0, 0, 0]), [0, 0, 0, 0, 1]);
    assert_eq!(run([0, 0, 0, 2]), [0, 0, 0, 0, 1]);
}

#[test]
fn random_models_have_rows_in_range_and_out_of_it() {
    let mut rows = [0, 0];
    for (plan, parameters) in (0..100).map(arbitrary::model).filter(|it| it.0.is_guarded()) {
        let outputs = evaluate(&plan, &parameters, &arbitrary::codes(&plan, 5, 0));
        outputs.chunks(plan.outputs()).for_each(|row| rows[row[row.len() - 1] as usize] += 1);
    }
    assert!(rows.iter().all(|&count| count >= 10), "{rows:?}");
}

#[test]
fn pools_skip_padding_and_lookups_take_turns() {
    let windows = Windows { size: 2, members: vec![Some(0), Some(1), None, Some(2)] };
    let stages = vec![
        Stage::Pool(Pool::new(0, &windows, Reduction::Max)),
        Stage::Pool(Pool::new(0, &windows, Reduction::Sum { shift: 1 })),
        Stage::Lookup(Lookup { source: 0, tables: 2, bits: 5 }),
    ];
    let plan = Plan { input: Shape::flat(3, 2), stages, revealed: vec![1, 2, 3] };
    let mut parameters = vec![Parameters::default(); 3];
    parameters[2].tables = vec![10, 11, 12, 13, 20, 21, 22, 23];
    assert_eq!(plan.validate_with(&parameters), Ok(()));
    assert_eq!(evaluate(&plan, &parameters, &[2, 3, 1]), [3, 1, 2, 0, 12, 23, 11]);
}

#[test]
fn an_accumulator_must_hold_every_input_and_need_not_hold_more() {
    let check = |weights: [i32; 2], bias| {
        let (plan, parameters) = dense(&weights, &[bias], Finish::ArgMax { sets: 1 });
        plan.validate_with(&parameters).map_err(|why| why.to_string())
    };
    let overflow = Err("stage 1: some input would overflow the accumulator".into());
    assert_eq!((check([7, 7], 29), check([7, 7], 30)), (Ok(()), overflow.clone()));
    assert_eq!((check([-8, -8], -16), check([-8, -8], -17)), (Ok(()), overflow));
    assert_eq!(check([8, 0], 0), Err("stage 1: a weight is too wide".into()));
}

#[test]
fn extreme_weights_and_inputs_do_not_wrap_the_widest_accumulator() {
    let finish = Finish::Gaps { sets: 1, shift: 0, bits: 32 };
    let (mut plan, parameters) = dense(&[-16384, 16384, -16384, 16384], &[-32768, 32767], finish);
    plan.input.bits = 16;
    first_linear(&mut plan).accumulator_bits = 32;
    first_linear(&mut plan).terms[0].weight_bits = 16;
    assert_eq!(plan.validate_with(&parameters), Ok(()));
    assert_eq!(evaluate(&plan, &parameters, &[65535, 65535]), [u32::MAX, 0]);
}

#[test]
fn hostile_plans_are_refused_with_their_fault() {
    const HUGE: usize = usize::MAX / 2 + 1;
    fn geometry(plan: &mut Plan) -> &mut Geometry {
        &mut first_linear(plan).terms[0].geometry
    }
    type Fault = fn(&mut Plan);
    let faults: [(Fault, &str); 18] = [
        (|it| it.input.bits = 0, "1 to 32 bits"),
        (|it| it.input.dimensions = [HUGE; 4], "values in one tensor"),
        (|it| it.revealed = vec![2], "no tensor 2"),
        (|it| it.revealed = vec![1, 1], "revealed twice"),
        (|it| first_linear(it).terms.clear(), "no terms"),
        (|it| first_linear(it).terms[0].source = 1, "no tensor 1"),
        (
            |it| first_linear(it).terms[0].view = View::Picked((1..3).map(Some).collect()),
            "its source",
        ),
        (|it| first_linear(it).accumulator_bits = 33, "2 to 32 bits"),
        (|it| first_linear(it).finish = Finish::Clamp { shift: 8, bits: 1 }, "leaves no bits"),
        (|it| *geometry(it) = Geometry { groups: HUGE, ..Geometry::dense(HUGE, 2) }, "values in"),
        (|it| geometry(it).rows.stride = 0, "window is out of range"),
        (|it| geometry(it).rows.kernel = 1 << 20, "taps in a kernel"),
        (
            |it| {
                geometry(it).rows = Axis { output: 1 << 20, kernel: 1 << 14, ..Axis::pointwise(1) }
            },
            "operations",
        ),
        (|it| it.stages.push(max_pool(0, 0, [])), "partial window"),
        (|it| it.stages.push(max_pool(0, 1, [Some(2)])), "outside its source"),
        (
            |it| it.stages.push(Stage::Lookup(Lookup { source: 0, tables: 0, bits: 1 })),
            "number of tables",
        ),
        (|it| it.stages = vec![max_pool(0, 1 << 16, [Some(0); 1 << 16]); 1025], "pooled values"),
        (|it| it.stages = vec![max_pool(0, 1, [Some(0)]); 5000], "stages"),
    ];
    for (fault, expected) in faults {
        let (mut plan, _) = dense(&[0, 0], &[0], Finish::ArgMax { sets: 1 });
        fault(&mut plan);
        let refusal = plan.validate().unwrap_err().to_string();
        assert!(refusal.contains(expected), "{refusal:?} lacks {expected:?}");
    }
}

#[test]
fn limits_bound_what_is_alive_and_the_time_of_a_row() {
    let check = |stages: usize, revealed: Vec<usize>| {
        let copy = |source| Stage::Lookup(Lookup { source, tables: 1, bits: 4 });
        let stages = (0..stages).map(copy).collect();
        Plan { input: Shape::flat(1 << 21, 4), stages, revealed }.validate().map_err(|why| why.0)
    };
    assert_eq!(check(100, vec![100]), Ok(()));
    assert!(check(100, (1..=100).collect()).is_err_and(|why| why.contains("alive at once")));
    assert!(check(200, vec![200]).is_err_and(|why| why.contains("for one row")));
}

#[test]
fn the_first_pool_of_a_resnet_takes_a_few_bytes_and_keeps_its_dimensions() {
    let axis = Axis { input: 112, output: 56, kernel: 3, stride: 2, dilation: 1, padding: 1 };
    let geometry = Geometry { rows: axis, columns: axis, ..Geometry::diagonal(64) };
    let taps = (0..geometry.outputs()).flat_map(|output| geometry.taps(output));
    let pool = max_pool(0, 9, taps.map(|tap| Some(tap?.input as u32)));
    assert!(postcard::to_stdvec(&pool).unwrap().len() < 200);
    assert_eq!(pool.shape(&[Shape::new(&[112, 112, 64], 8)]).to_string(), "56x56x64");
}

#[test]
fn a_mutated_model_is_refused_or_runs() {
    let random = &mut StdRng::seed_from_u64(0);
    let mut outcomes = [0, 0];
    for seed in 0..5000 {
        let parts = if seed % 5 == 0 { arbitrary::forest } else { arbitrary::model };
        let (plan, parameters) = parts(seed % 200);
        let mut bytes = postcard::to_stdvec(&plan).unwrap();
        let at = random.random_range(0..bytes.len());
        let huge = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1];
        let small = [random.random_range(0..34)];
        bytes.splice(at..=at, if random.random() { &huge[..] } else { &small }.iter().copied());
        let Ok(plan) = postcard::from_bytes::<Plan>(&bytes) else { continue };
        let is_valid = plan.validate_with(&parameters).is_ok();
        if is_valid {
            let outputs = evaluate(&plan, &parameters, &arbitrary::codes(&plan, 2, seed));
            assert_eq!(outputs.len(), 2 * plan.outputs());
        }
        outcomes[usize::from(is_valid)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

#[test]
fn random_models_are_valid_and_their_outputs_fit_their_widths() {
    for seed in 0..1000 {
        let (plan, parameters) = arbitrary::model(seed);
        assert_eq!(plan.validate_with(&parameters), Ok(()), "seed {seed}");
        let shapes = plan.shapes();
        let row = arbitrary::codes(&plan, 1, seed);
        for (tensor, shape) in trace(&plan, &parameters, &row).tensors.iter().zip(&shapes) {
            assert_eq!(tensor.len(), shape.values());
            assert!(tensor.iter().all(|&code| code <= largest_code(shape.bits)), "seed {seed}");
        }
    }
}
