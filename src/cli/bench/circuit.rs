//! `tacita bench CIRCUIT`

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use tacita_circuits::bristol::{Circuit, MAX_WIRES, Value};
use tacita_measure::units::{bytes, count, seconds};
use tacita_measure::{Runs, circuit};
use tacita_protocol::bristol::Method;
use tacita_protocol::prediction::Engine;
use zeroize::Zeroizing;

use super::{Args, print_json};
use crate::server::trust;
use crate::{Error, Result, output};

pub fn run(path: &Path, inputs: &[String], args: &Args) -> Result {
    let file = File::open(path).map_err(|cause| Error::in_file(path, cause))?;
    let circuit = Circuit::read(BufReader::new(file)).map_err(|why| Error::in_file(path, why))?;
    let widths = circuit.input_widths();
    if inputs.len() != widths.len() {
        let counts = format!("it takes {} inputs, but --inputs has {}", widths.len(), inputs.len());
        return Err(Error::in_file(path, counts));
    }
    let input = |(number, (text, &width)): (usize, (&String, _))| {
        value(text, width).map_err(|why| Error::input(format_args!("input {number}: {why}")))
    };
    let inputs = inputs.iter().zip(widths).enumerate().map(input).collect::<Result<Vec<_>>>()?;

    if args.engine.len() > 1 || args.link.len() > 1 {
        return Err(Error::input("a circuit takes one engine and one link at a time"));
    }
    let link = args.link.first().and_then(|link| link.0);
    let method = match args.engine.first() {
        Some(Engine::Ripple | Engine::Prefix) => Method::Triples(trust(args.trust_clients)),
        _ => Method::Garbled,
    };
    let measured = circuit::measure(&circuit, &inputs, method, link, Runs(args.runs))
        .map_err(Error::failure)?;
    if args.json {
        return print_json(&measured);
    }
    output::print(format_args!(
        "outputs    {}\n\
         AND gates  {} ({:.1} million a second)\n\
         time       {} (median of {}; 95% within {})\n\
         bytes      {}",
        measured.outputs.join(","),
        count(measured.and_gates),
        measured.and_gates as f64 / measured.seconds / 1e6,
        seconds(measured.seconds),
        measured.timing.runs,
        seconds(measured.timing.p95),
        bytes(measured.bytes),
    ))
}

fn value(text: &str, width: usize) -> Result<Value> {
    let Some(path) = text.strip_prefix('@').map(Path::new) else {
        return Value::from_hex(text, width).map_err(Error::input);
    };
    let hex = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_WIRES as u64 + 1)));
    let hex = Zeroizing::new(hex.map_err(|cause| Error::in_file(path, cause))?);
    if hex.len() > MAX_WIRES {
        return Err(Error::in_file(path, "it is longer than any input"));
    }
    Value::from_hex(hex.trim(), width).map_err(|why| Error::in_file(path, why))
}
