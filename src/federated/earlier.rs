//! A job that an earlier version began: its result, or the way to go on from what it has.

use std::path::Path;

use tacita_federation::format1;
pub use tacita_federation::format1::Remains;

use super::Job;
use crate::error::{Error, Result};
use crate::output::{self, Guard};

const NETWORK_FILE: &str = "model-so-far.onnx";
/// Python writes this one, since it alone knows the arrays' own types.
pub const ARRAYS_FILE: &str = "arrays-so-far.npz";

/// `None` unless an earlier version wrote the state folder. An unfinished job is refused with
/// [`way_on`], once its network is saved, unless it has arrays for the caller to save first.
pub fn remains(job: &Job, state: &Path) -> Result<Option<Remains>> {
    let Some(remains) = format1::read(state, job)? else { return Ok(None) };
    if remains.is_final {
        output::note(
            "an earlier version finished this job's training; sites did not verify its sums",
        );
    } else if remains.outcome.arrays().is_none() {
        if let Some(network) = &remains.network {
            Guard::default().claim(&state.join(NETWORK_FILE))?.write(network)?;
        }
        return Err(Error::Input(way_on(job, state, &remains)));
    }
    Ok(Some(remains))
}

/// What an unfinished job has, and what to do with it.
pub fn way_on(job: &Job, state: &Path, remains: &Remains) -> String {
    let rounds = remains.rounds;
    let (has, begin) = match (&remains.network, remains.outcome.arrays()) {
        (Some(_), _) => (
            format!("Its network after {rounds} rounds is in {:?}.", state.join(NETWORK_FILE)),
            format!(
                "give that file to every party, put start = {NETWORK_FILE:?} in place of layers or \
                 start in [model], and run that job"
            ),
        ),
        (_, Some(_)) => (
            format!("Its arrays after {rounds} rounds are in {:?}.", state.join(ARRAYS_FILE)),
            "give that file to every party, name it as start in [model], and run that job".into(),
        ),
        _ if remains.is_site => (
            "The coordinator's command gives the model so far, if there is one.".into(),
            "join the job that the coordinator starts next".into(),
        ),
        _ => ("It has no model or counts yet.".into(), "run the job again".into()),
    };
    let privacy = match remains.outcome.report.epsilon_spent {
        Some(epsilon) => format!(
            "{} epsilon {epsilon:.2} at delta {:e}. A new job's epsilon adds to that, and a site's \
             ledger counts both budgets whole.",
            match remains.is_site {
                true => "This site has spent",
                false => "Apart from the sum that was under way, it has spent",
            },
            job.privacy.delta
        ),
        None => {
            "It had no epsilon, so each site must pass --accept-changes, and should do so only \
                 if its rows and the roster are the same."
                .into()
        }
    };
    format!(
        "an earlier version left this job unfinished, and this one takes other sums, so it cannot \
         resume.\n{has}\nTo go on, {begin}, with a new state folder at every party. Sites verify \
         every sum from then on, but cannot verify how the earlier version made a starting file.\n\
         {privacy}"
    )
}
