//! A custom job's round from Rust, which every site verifies: what `python/round.py` is compared with.
//!
//! `cargo bench --bench custom_round -- SITES PARAMETERS` prints one line of JSON.

use std::env;
use std::sync::mpsc::{self, Sender};
use std::time::Instant;

use tacita_federation::custom::{Array, Evaluation, Fitted, Parameters, Trainer, Values};
use tacita_federation::{Input, Result, Schedule};
use tacita_measure::parties::{Error, Parties};

const JOB: &str =
    "[model]\nkind = \"custom\"\n[training]\nrounds = 41\n[privacy]\nepsilon = \"none\"";

/// "Trains" by multiplying. One site tells when each of its rounds begins.
struct Scaler(Option<Sender<Instant>>);

impl Trainer for Scaler {
    fn fit(&mut self, parameters: &Parameters, _: u32) -> Result<Fitted> {
        self.0.iter().for_each(|clock| clock.send(Instant::now()).expect("main is waiting"));
        let arrays = parameters.iter().map(|(form, bytes)| {
            let values = bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it) * 0.99);
            Array::new(form.shape.clone(), Values::F32(values.collect()))
        });
        Ok(Fitted { arrays: arrays.collect(), rows: 500, metrics: [].into() })
    }

    fn evaluate(&mut self, _: &Parameters, _: u32) -> Result<Evaluation> {
        Ok(Evaluation::default())
    }
}

fn main() -> Result<(), Error> {
    let mut numbers = env::args().filter_map(|argument| argument.parse().ok());
    let (sites, size) = (numbers.next().unwrap_or(4), numbers.next().unwrap_or(1_000_000));
    let initial = Parameters::new(&[Array::new(vec![size], Values::F32(vec![1.0; size]))]);
    let parties = Parties::generate((0..sites).map(|site| format!("site{site}")));
    let job = parties.job("bench", JOB)?.with_arrays(initial);
    let schedule = Schedule::federated(&job)?;

    let (clock, starts) = mpsc::channel();
    let mut clock = Some(clock);
    let inputs = (0..sites).map(|_| Input::Trainer(Box::new(Scaler(clock.take()))));
    parties.run(&schedule, inputs.collect(), |_, _| ())?;

    let starts: Vec<_> = starts.try_iter().collect();
    let mut rounds: Vec<_> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    rounds.sort();
    println!(r#"{{"seconds_per_round": {}}}"#, rounds[rounds.len() / 2].as_secs_f64());
    Ok(())
}
