//! A site's end.

use tacita_client::site::{Event, Finished, History, LIMIT_DELTA, Participant};
use tacita_data::escape::listed;
use tacita_federation::{Levels, Schedule, Site};

use super::{Agreement, Input, Outcome, SiteOptions, name, screen, show_mended};
use crate::error::{Error, Result};
use crate::{keys, output};

/// Takes part in a job until it is done, dialling the coordinator as often as it takes.
pub fn join(job: &Agreement, options: &SiteOptions, input: Input) -> Result<Outcome> {
    let (participant, levels) = open(job, options, input)?;
    output::note(format_args!("connecting to {}", options.server));
    let mut shown = String::new();
    let Finished { outcome, concerns, rows, lost_rounds, confirmed, .. } =
        participant.run(|event| match event {
            Event::Connected => output::note("joined"),
            Event::Disconnected(why) => {
                output::note(format_args!("waiting for the coordinator ({why})"))
            }
            Event::Asked(step) if name(step) != shown => {
                shown = name(step);
                output::note(format_args!("working on {shown}"));
            }
            Event::Asked(_) | Event::Sending { .. } => {}
        })?;
    if !confirmed {
        output::note(
            "the coordinator went away after the final model was made; if it still waits for this \
             site, run this command again",
        );
    }
    if let [first, ..] = lost_rounds[..] {
        let (lost, all) = (lost_rounds.len(), job.rounds());
        output::note(format_args!(
            "{lost} of {all} rounds were given up or rolled back, round {first} first"
        ));
    }
    outcome.shared().shortfalls.iter().for_each(output::note);
    if let Some([all, own]) = rows {
        output::note(format_args!(
            "the sites declared {all:.0} training rows; this site has {own:.0}"
        ));
    }
    concerns.iter().for_each(|concern| output::note(format_args!("warning: {concern}")));
    outcome.model().iter().flat_map(|model| levels.remarks(model.card())).for_each(output::note);
    Ok(outcome)
}

/// Checks all that [`join`] would, says what the job would release, and prints Table 1 of this
/// site's own rows, without connecting.
pub fn dry_run(job: &Agreement, options: &SiteOptions, input: Input) -> Result {
    let own = match (&input, job.job().own_summary()) {
        (Input::Rows { training, .. }, Some(summary)) => Some((summary, training.clone())),
        _ => None,
    };
    open(job, options, input)?;
    let Some((summary, rows)) = own else { return Ok(()) };
    let schedule = Schedule::alone(&summary)?;
    let site = Site::new(&schedule, Input::rows(rows, None), None)?;
    let report = tacita_federation::train(&schedule, &mut [site], |_| {})?.report;
    output::print("This site's own rows, which stay here:")?;
    report.statistics.lines(&summary).into_iter().try_for_each(output::print)
}

fn open(job: &Agreement, options: &SiteOptions, input: Input) -> Result<(Participant, Levels)> {
    let mut levels = Levels::default();
    if let Input::Rows { training, .. } = &input {
        screen(job.job(), training)?;
        levels = Levels::of(job.job(), &training.rows);
    }
    let identity = keys::read_identity(&options.key)?;
    tacita_transport::find(&options.server).map_err(Error::input)?;
    let participant = Participant::open(job, identity, options.clone(), input)?;
    show_mended(participant.mended());
    output::note(format_args!("{}The sites are {}.", job.describe(), listed(job.names())));
    if let Some(rows) = participant.fingerprint() {
        output::note(format_args!("The fingerprint of this site's rows is {rows}."));
    }
    participant.history().into_iter().for_each(show_history);
    Ok((participant, levels))
}

fn show_history(history: &History) {
    match (history.jobs, history.epsilon) {
        (0, _) => {}
        (jobs, f64::INFINITY) => output::note(format_args!(
            "Earlier jobs on these columns: {jobs}, not all with differential privacy."
        )),
        (jobs, epsilon) => output::note(format_args!(
            "Earlier jobs on these columns: {jobs}, which together spent epsilon {epsilon:.2}."
        )),
    }
    if let Some([total, limit]) = history.lifetime {
        output::note(format_args!(
            "With this one, this key's jobs with an epsilon spend {total:.2} of its lifetime limit \
             of {limit}, at delta {LIMIT_DELTA:e}."
        ));
    }
}
