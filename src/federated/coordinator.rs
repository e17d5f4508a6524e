//! The coordinator's end.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tacita_data::escape::{listed, quoted};
use tacita_federation::Coordinator;
use tacita_server::coordinator::{Event, Options};

use super::custom::Parameters;
use super::rounds::Waiting;
use super::{Agreement, Coordination, Outcome, Round, name, show_mended};
use crate::error::{Error, Result};
use crate::{keys, output};

/// Where a coordinator listens, and keeps its state.
#[derive(Clone, Debug)]
pub struct CoordinatorOptions {
    /// The coordinator's `.key` file.
    pub key: PathBuf,
    /// A folder for the job's progress, from which it resumes.
    pub state: PathBuf,
    /// The UDP address. Port 0 picks a free one.
    pub listen: String,
    /// With `min_sites`: how long a round that has enough sites waits for one that is still working.
    pub patience: Duration,
    /// Once set, [`coordinate`] returns soon. The job can be resumed.
    pub cancel: Arc<AtomicBool>,
}

impl CoordinatorOptions {
    /// Where a coordinator listens by default.
    pub const ADDRESS: &str = "127.0.0.1:7401";
    /// How long it waits by default.
    pub const PATIENCE: Duration = Options::PATIENCE;

    /// With the defaults for the rest.
    pub fn new(key: PathBuf, state: PathBuf) -> Self {
        let (listen, patience) = (Self::ADDRESS.into(), Self::PATIENCE);
        Self { key, state, listen, patience, cancel: Arc::default() }
    }
}

/// Opens the state folder and the address, so that sites can connect.
pub fn listen(job: &Agreement, options: &CoordinatorOptions) -> Result<Coordination> {
    let CoordinatorOptions { key, state, listen, patience, cancel } = options.clone();
    let identity = keys::read_identity(&key)?;
    let address = tacita_transport::resolve(&listen).map_err(Error::input)?;
    let options = Options { patience, cancel, ..Options::default() };
    let listening = Coordination::open(job, &identity, address, &state, options)?;
    show_mended(listening.mended());
    Ok(listening)
}

/// Takes every sum that is left, waiting for sites as long as it takes. They are told that they may go
/// only once `keep` has stored the outcome.
pub fn coordinate(job: Coordination, keep: impl FnOnce(&Outcome) -> Result) -> Result<Outcome> {
    coordinate_with_hook(job, |_, _| (), keep)
}

/// Likewise, and tells `on_round` of each round once its result has been measured, with a custom job's
/// arrays after it. The job waits meanwhile.
pub fn coordinate_with_hook(
    mut job: Coordination,
    mut on_round: impl FnMut(&Round, Option<&Parameters>),
    keep: impl FnOnce(&Outcome) -> Result,
) -> Result<Outcome> {
    let has_begun = job.coordinator().request().is_some_and(|open| open.step > 0);
    if let Some(step) = job.coordinator().step().filter(|_| has_begun) {
        output::note(format_args!("resuming at {}", name(&step)));
    }
    let mut waiting = Waiting::default();
    waiting.look(job.coordinator(), &mut on_round);
    let outcome = job.run(|event, coordinator| {
        let is_past_a_step = matches!(event, Event::Summed { .. });
        show(event, coordinator);
        if is_past_a_step {
            waiting.look(coordinator, &mut on_round);
        }
    })?;
    keep(&outcome)?;
    let missed = job.dismiss()?;
    if !missed.is_empty() {
        output::note(format_args!(
            "could not tell {} that the job is done; run this command again to hand over the model",
            listed(missed)
        ));
    }
    Ok(outcome)
}

fn show(event: Event, coordinator: &Coordinator) {
    output::note(match event {
        Event::Joined(site) => format!("{} joined", quoted(site)),
        Event::Left { site, why } => format!("{} left: {why}", quoted(site)),
        Event::Refused(why) => why.into(),
        Event::Waiting { step, sites } => {
            format!("waiting for {} in {}", listed(sites), name(step))
        }
        Event::Summed { step, sites: [] } => {
            format!("gave up {}: interrupted, or short of a site", name(step))
        }
        Event::Summed { step, .. } if step.trial.is_some() => {
            if coordinator.step().is_some_and(|next| next.trial == step.trial) {
                return;
            }
            format!("finished {}", name(step))
        }
        Event::Summed { step, sites } => {
            let next = coordinator.step().and_then(|next| next.round);
            match coordinator.report().rounds.iter().rfind(|it| Some(it.round) == step.round) {
                _ if step.round.is_some() && next == step.round => return,
                Some(round) => {
                    let loss = round.loss.map(|loss| format!(", loss {loss:.4}"));
                    let fate =
                        round.rolled_back.as_ref().map(|why| format!(", rolled back: {why}"));
                    let rest: String = [loss, fate].into_iter().flatten().collect();
                    let (number, of) = (round.round, coordinator.schedule().rounds());
                    format!("round {number}/{of}: {} sites{rest}", sites.len())
                }
                None => format!("summed {}", step.purpose),
            }
        }
    });
}
