//! A hospital's end of a federated job.
//!
//! `cargo run --example site -- JOB.toml NAME.key HOST:PORT STATE_FOLDER ROWS.csv MODEL.tacita`

use std::path::Path;

use tacita::federated::{self, Examples, Input, SiteOptions};
use tacita::{Error, Result};

fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [job, key, server, state, rows, output] = &arguments[..] else {
        return Err(Error::input(
            "give JOB.toml NAME.key HOST:PORT STATE_FOLDER ROWS MODEL.tacita",
        ));
    };
    let job = federated::read_job(Path::new(job))?;
    let training = Examples::read(job.job(), &[rows])?;

    // Only masked terms of the job's sums leave this machine. Run again, it resumes.
    let options = SiteOptions::new(key.into(), server.clone(), state.into());
    let outcome = federated::join(&job, &options, Input::rows(training, None))?;

    if let Some(model) = outcome.model() {
        tacita::store::save_model(Path::new(output), model)?;
    }
    if let Some(epsilon) = outcome.report.epsilon_spent {
        println!("spent epsilon {epsilon:.2}");
    }
    Ok(())
}
