//! What a job learns to tell from a row, and the keys of `[data]` that say so.

use super::{Job, Kind};

/// The kind of a job's outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    /// One of `classes`.
    Class,
    /// The number in `target`.
    Number,
    /// The `time` to an `event`.
    Survival,
    /// The rows are only described.
    Nothing,
}

impl Aim {
    fn keys(self) -> &'static str {
        match self {
            Self::Class => "data.label with data.classes",
            Self::Number => "data.target",
            Self::Survival => "data.time with data.event",
            Self::Nothing => "no outcome",
        }
    }
}

impl Kind {
    /// Whether it is one of classical statistics, which leaves out rows with gaps and counts them.
    pub fn is_statistical(self) -> bool {
        matches!(self, Self::Summary | Self::Logistic | Self::Linear | Self::Poisson | Self::Cox)
    }

    fn aims(self) -> &'static [Aim] {
        match self {
            Self::Network | Self::Trees => &[Aim::Class, Aim::Number],
            Self::Wisard | Self::Logistic => &[Aim::Class],
            Self::Linear | Self::Poisson => &[Aim::Number],
            Self::Cox => &[Aim::Survival],
            Self::Summary => &[Aim::Class, Aim::Number, Aim::Survival, Aim::Nothing],
            Self::Custom => &[Aim::Nothing],
        }
    }
}

impl Job {
    /// The kind of its outcome.
    pub fn aim(&self) -> Aim {
        self.aims_named().next().unwrap_or(Aim::Nothing)
    }

    /// The columns that hold the outcome: the label, the target, or the time and the event.
    pub fn outcome_names(&self) -> impl Iterator<Item = &String> + Clone {
        let data = &self.data;
        [&data.label, &data.target, &data.time, &data.event].into_iter().flatten()
    }

    fn aims_named(&self) -> impl Iterator<Item = Aim> {
        let data = &self.data;
        let named = [
            (Aim::Class, data.label.is_some() || !data.classes.is_empty()),
            (Aim::Number, data.target.is_some()),
            (Aim::Survival, data.time.is_some() || data.event.is_some()),
        ];
        named.into_iter().filter_map(|(aim, is_named)| is_named.then_some(aim))
    }

    pub(super) fn check_aim(&self) -> Result<(), String> {
        let (data, kind) = (&self.data, self.model.kind);
        let keys = |aims: &[Aim]| aims.iter().map(|aim| aim.keys()).collect::<Vec<_>>();
        let named: Vec<_> = self.aims_named().collect();
        ensure!(named.len() <= 1, "give only one of {}", keys(&named).join(", and "));
        ensure!(
            kind.aims().contains(&self.aim()),
            "this kind of model needs {}",
            keys(kind.aims()).join(", or ")
        );
        ensure!(data.time.is_some() == data.event.is_some(), "data.time goes with data.event");
        ensure!(
            data.image.is_none() || !kind.is_statistical(),
            "this kind of model needs a table's data.features, not data.image"
        );
        Ok(())
    }
}
