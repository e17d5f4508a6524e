//! The L2 norms of sums of clipped gradients, and how much of them noise can explain.

/// Of words that are signed integers.
pub(crate) fn of(words: &[u64]) -> f64 {
    words.iter().map(|word| word.cast_signed() as f64).map(|x| x * x).sum::<f64>().sqrt()
}

/// What so many words of noise with this deviation never reach.
pub(crate) fn of_noise(deviation: f64, words: usize) -> f64 {
    deviation * ((words as f64).sqrt() + 10.0)
}

/// What is left of a sum's length after the most that noise of this deviation may add.
pub(crate) fn beyond_noise(sum: &[u64], deviation: f64) -> f64 {
    let (all, noise) = (of(sum), of_noise(deviation, sum.len()));
    (all * all - noise * noise).max(0.0).sqrt()
}
