//! The function between a head's scores and its answer.

/// What a head does to its scores last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Transform {
    /// Nothing.
    Identity,
    /// Probabilities that sum to 1.
    Softmax,
    /// Their logarithms.
    LogSoftmax,
    /// With a single score, the probability of the second of two classes.
    Sigmoid,
    /// For a score that is a logarithm.
    Exp,
    /// For a score that is the logarithm of one more than the value.
    ExpMinusOne,
    /// `ln(1 + exp(score))`.
    Softplus,
}

impl Transform {
    /// Whether its results span orders of magnitude, and are best known by their scores.
    pub fn grows(self) -> bool {
        matches!(self, Self::Exp | Self::ExpMinusOne | Self::Softplus)
    }

    /// The transform of one score. A softmax has none, and leaves it as it is.
    pub fn at(self, score: f64) -> f64 {
        match self {
            Self::Identity | Self::Softmax | Self::LogSoftmax => score,
            Self::Sigmoid => 1.0 / (1.0 + libm::exp(-score)),
            Self::Exp => libm::exp(score),
            Self::ExpMinusOne => libm::expm1(score),
            Self::Softplus => score.max(0.0) + libm::log1p(libm::exp(-score.abs())),
        }
    }

    /// Applies the transform to the scores of one row.
    pub fn apply(self, scores: &mut [f32]) {
        match self {
            Self::LogSoftmax => {
                let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                let log_sum = libm::logf(scores.iter().map(|x| libm::expf(x - largest)).sum());
                scores.iter_mut().for_each(|x| *x = *x - largest - log_sum);
            }
            Self::Softmax => {
                Self::LogSoftmax.apply(scores);
                scores.iter_mut().for_each(|x| *x = libm::expf(*x));
            }
            _ => scores.iter_mut().for_each(|x| *x = self.at((*x).into()) as f32),
        }
    }
}
