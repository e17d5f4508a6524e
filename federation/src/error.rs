//! What can go wrong in a job.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The job file cannot be used.
    #[error("{0}")]
    Job(String),
    /// The rows do not suit the job.
    #[error("{0}")]
    Data(String),
    /// Saved state cannot be resumed.
    #[error("cannot resume: {0}")]
    State(String),
    #[error("the coordinator asked for step {0}, which the job does not have")]
    UnknownStep(u32),
    #[error("the coordinator asked for step {asked} after step {answered}")]
    Replayed { asked: u32, answered: u32 },
    #[error("the coordinator went on without round {0}, which needs this site")]
    SkippedRound(u32),
    #[error("the coordinator asked for step {0} twice, in different ways")]
    ChangedRequest(u32),
    #[error("the coordinator's request does not fit the job")]
    MalformedRequest,
    #[error("the sum of {0} cannot have come from honest sites")]
    ImplausibleSum(&'static str),
    #[error("the sum of {0} must cover every site")]
    MissingSites(&'static str),
    #[error("training failed: {0}")]
    Training(String),
    #[error("cannot save the site's account: {0}")]
    Save(#[source] std::io::Error),
}

impl Error {
    /// Whether the user's own files are at fault.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Job(_) | Self::Data(_) | Self::State(_))
    }
}
