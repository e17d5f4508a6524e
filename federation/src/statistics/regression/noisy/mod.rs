//! Regression under an epsilon: noisy Newton steps on a bounded estimating equation, and a variance
//! that includes the noise (Avella-Medina, Bradshaw, Loh, "Differentially private inference via
//! noisy optimization").
//!
//! Public ranges are far wider than most rows, and noise to cover them would drown the signal. So the
//! first sums find a frame in which most rows are short. A longer row then counts for less, by
//! a weight that does not depend on its outcome, and so moves no estimate's expectation.

mod climb;
mod leader;
mod member;
mod shape;
mod sums;

pub use self::leader::NoisyLeader;
pub use self::member::NoisyMember;
pub use self::sums::steps;
