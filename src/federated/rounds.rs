//! Telling a hook of each round, once all is known of it.

use tacita_federation::custom::Parameters;
use tacita_federation::job::Kind;
use tacita_federation::{Coordinator, Round};

/// A round's result is measured in the step after its last, so it waits here for that one.
#[derive(Default)]
pub(super) struct Waiting {
    latest: u32,
    /// With a custom job's arrays as that round left them.
    ended: Option<Option<Parameters>>,
}

impl Waiting {
    /// To be called before the first step, and after each.
    pub fn look(
        &mut self,
        coordinator: &Coordinator,
        hook: &mut impl FnMut(&Round, Option<&Parameters>),
    ) {
        let rounds = &coordinator.report().rounds;
        if let Some(arrays) = self.ended.take()
            && let Some(round) = rounds.iter().rfind(|it| it.round == self.latest)
        {
            hook(round, arrays.as_ref());
        }
        if let (Some(last), Some(next)) = (rounds.last(), coordinator.step())
            && last.round != self.latest
            && next.round != Some(last.round)
        {
            let is_custom = coordinator.schedule().job().model.kind == Kind::Custom;
            let outcome = is_custom.then(|| coordinator.outcome().ok()).flatten();
            (self.latest, self.ended) =
                (last.round, Some(outcome.and_then(|it| it.arrays().cloned())));
        }
    }
}
