//! What a pipeline answers.

use super::step::Id;

/// The numbers of a graph that are its answer.
#[derive(Clone)]
pub enum Ending {
    /// One of some classes.
    Classes {
        /// May be empty, and then they are numbered.
        names: Vec<String>,
        /// A score for each class, of which the first largest wins.
        rivals: Vec<Id>,
        /// The probability of each class, if the model has any.
        chances: Option<Vec<Id>>,
    },
    /// A regression's values.
    Values(Vec<Id>),
}

impl Ending {
    pub(super) fn ids(&self) -> Vec<Id> {
        match self {
            Self::Classes { rivals, chances, .. } => {
                rivals.iter().chain(chances.iter().flatten()).copied().collect()
            }
            Self::Values(values) => values.clone(),
        }
    }
}
