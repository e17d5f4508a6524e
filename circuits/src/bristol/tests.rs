use proptest::prelude::*;
use tacita_plan::arbitrary;
use tacita_plan::geometry::Geometry;
use tacita_plan::integer::{self, Finish, Linear, Parameters, Plan, Shape, Stage, Term, View};

use super::*;

fn read(text: &str) -> Result<Circuit, Malformed> {
    Circuit::read(text.as_bytes())
}

fn outputs(circuit: &Circuit, inputs: &[&str]) -> Vec<String> {
    let widths = inputs.iter().zip(circuit.input_widths());
    let inputs: Vec<_> = widths.map(|(hex, &width)| Value::from_hex(hex, width).unwrap()).collect();
    circuit.evaluate(&inputs).iter().map(|value| value.hex().to_string()).collect()
}

fn exported(plan: &Plan, parameters: &[Parameters]) -> Vec<u8> {
    let mut file = Vec::new();
    Export::new(plan, parameters).unwrap().write(&mut file).unwrap();
    file
}

#[test]
fn every_kind_of_gate_works() {
    let text = "6 11\r\n2 2 2\r\n2 2 5\r\n\r\n4 2 0 1 2 3 4 5 MAND\r\n2 1 0 2 6 XOR\n\
                1 1 6 7 INV\n1 1 1 8 EQ\n1 1 0 9 EQ\n1 1 3 10 EQW";
    let circuit = read(text).unwrap();
    assert_eq!(circuit.and_gates(), 2);
    assert_eq!(outputs(&circuit, &["3", "2"]), ["2", "15"]);
    assert_eq!(outputs(&circuit, &["1", "1"]), ["1", "06"]);
}

#[test]
fn a_circuit_may_have_no_gates() {
    assert_eq!(outputs(&read("0 8\n2 4 4\n1 4\n").unwrap(), &["a", "b"]), ["b"]);
}

#[test]
fn a_malformed_file_is_refused_with_its_line() {
    let gate = |gate: &str| format!("1 3\n2 1 1\n1 1\n\n{gate}\n");
    for (text, line, cause) in [
        (String::new(), 1, "ends before the numbers of gates"),
        ("1 2 3".into(), 1, "expected the numbers of gates and wires"),
        ("1 99999999999999999999".into(), 1, "not a number from 0 to 67108864"),
        ("1 3\n128 128 128\n".into(), 2, "128 inputs are declared, but 2 widths follow"),
        ("1 3\n2 2 2\n".into(), 2, "inputs take more than"),
        ("1 3\n2 1 1\n1 4\n".into(), 3, "outputs take more than"),
        (gate(""), 5, "ends after 0 of its 1 gates"),
        (gate("2 1 0 1 2 NAND\x1b"), 5, "\"NAND\\u{1b}\" is not XOR"),
        (gate("2 1 0 1 AND"), 5, "expected two counts"),
        (gate("2 1 0 -1 2 AND"), 5, "\"-1\" is not a number"),
        (gate("1 1 0 2 AND"), 5, "AND cannot have 1 inputs"),
        (gate("2 1 0 2 2 AND"), 5, "wire 2 is read before"),
        (gate("2 1 0 3 2 AND"), 5, "wire 3 is beyond"),
        (gate("2 1 0 1 3 AND"), 5, "wire 3 is beyond"),
        (gate("1 1 2 2 EQ"), 5, "0 or 1"),
        (gate("2 1 0 1 1 AND"), 3, "no gate sets output wire 2"),
        (gate("2 1 0 1 2 AND\n2 1 0 1 2 AND"), 6, "more follows"),
        (gate(&" ".repeat(17 << 20)), 5, "longer than"),
    ] {
        let error = read(&text).err().unwrap();
        assert!(error.line == line && error.cause.contains(cause), "{error}; expected {cause}");
    }
    assert_eq!(Circuit::read(&b"1 3\n\xff"[..]).err().unwrap().line, 2);
}

#[test]
fn values_are_big_endian_and_must_fit() {
    let value = Value::from_hex("01A", 6).unwrap();
    assert_eq!(value.bits(), [false, true, false, true, true, false]);
    assert_eq!(*value.hex(), "1a");
    assert_eq!(Value::from_hex("40", 6), Err(BadValue::TooWide(6)));
    assert_eq!(Value::from_hex("0x1", 6), Err(BadValue::NotHex(2)));
    assert_eq!(Value::from_hex("", 6), Err(BadValue::Empty));
}

proptest! {
    /// With so few wires, gates overwrite them all the time.
    #[test]
    fn reordering_keeps_the_result(
        start: [bool; 8],
        gates in prop::collection::vec((0..3, 0..8_usize, 0..8_usize, 0..8_usize), 0..200),
    ) {
        let (mut text, mut wires) = (format!("{} 8\n1 8\n1 8\n", gates.len()), start);
        for (kind, a, b, result) in gates {
            let (line, bit) = match kind {
                0 => (format!("2 1 {a} {b} {result} XOR\n"), wires[a] ^ wires[b]),
                1 => (format!("2 1 {a} {b} {result} AND\n"), wires[a] & wires[b]),
                _ => (format!("1 1 {a} {result} INV\n"), !wires[a]),
            };
            text += &line;
            wires[result] = bit;
        }
        let outputs = read(&text).unwrap().evaluate(&[start.to_vec().into()]);
        prop_assert_eq!(outputs[0].bits(), wires);
    }
}

#[test]
fn an_exported_model_gives_the_models_answers() {
    let has_guarded_product = |(plan, _): &(Plan, _)| {
        plan.stages
            .iter()
            .any(|stage| matches!(stage, integer::Stage::Product(it) if it.is_guarded))
    };
    let guarded = (30..).map(arbitrary::model).filter(has_guarded_product).take(12);
    let models = (0..30).map(arbitrary::model).chain(guarded).chain((0..5).map(arbitrary::wisard));
    for (seed, (plan, parameters)) in (0..).zip(models.chain((0..5).map(arbitrary::forest))) {
        let circuit = Circuit::read(&exported(&plan, &parameters)[..]).unwrap();
        for codes in arbitrary::codes(&plan, 3, seed).chunks(plan.input.values()) {
            let inputs = [weight_input(&plan, &parameters), row_input(&plan, codes)];
            let number = |value: &Value| u32::from_str_radix(&value.hex(), 16).unwrap();
            let numbers: Vec<_> = circuit.evaluate(&inputs).iter().map(number).collect();
            assert_eq!(numbers, integer::evaluate(&plan, &parameters, codes), "{seed}");
        }
    }
}

#[test]
fn an_exported_file_does_not_depend_on_the_weights() {
    for (plan, parameters) in (0..10).map(arbitrary::model) {
        let mut blank = parameters.clone();
        for Parameters { weights, bias, tables, guards } in &mut blank {
            weights.iter_mut().chain([bias]).for_each(|numbers| numbers.fill(0));
            tables.fill(0);
            guards.fill(0);
        }
        assert!(exported(&plan, &parameters) == exported(&plan, &blank));
    }
}

#[test]
fn a_model_beyond_the_limit_is_refused() {
    let (values, geometry) = (1500, Geometry::dense(1500, 1500));
    let terms = vec![Term { source: 0, view: View::Whole, geometry, weight_bits: 31 }];
    let linear = Linear {
        terms,
        accumulator_bits: 32,
        finish: Finish::ArgMax { sets: 1 },
        guard: integer::Guard::NONE,
    };
    let (input, stages) = (Shape::flat(values, 4), vec![Stage::Linear(linear)]);
    let plan = Plan { input, stages, revealed: vec![1] };
    let (weights, bias) = (vec![vec![0; values * values]], vec![0; values]);
    let parameters = [Parameters { weights, bias, tables: Vec::new(), guards: Vec::new() }];
    assert_eq!(Export::new(&plan, &parameters).err(), Some(TooLarge));
}
