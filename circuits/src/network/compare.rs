//! Comparisons with secret thresholds.

use std::ops::Range;

use zeroize::Zeroizing;

use crate::gadgets::greater;
use crate::{Gates, Interrupted, Secret, SecretBit, Wire, Word};

pub(super) fn run<G: Gates>(
    gates: &mut G,
    source: &Word<G::Lane>,
    thresholds: Secret<&[u32]>,
) -> Result<Word<G::Lane>, Interrupted> {
    gates.tiled(source.lanes(), |gates, lanes| {
        Ok(Word(vec![exceeds(gates, &source.slice(lanes.clone()), thresholds, lanes)]))
    })
}

/// Whether `codes`, which are these `lanes` of a tensor, are above their values' `thresholds`.
pub(super) fn exceeds<G: Gates>(
    gates: &mut G,
    codes: &Word<G::Lane>,
    thresholds: Secret<&[u32]>,
    lanes: Range<usize>,
) -> Wire<G::Lane> {
    let own: Secret<Zeroizing<Vec<u32>>> =
        thresholds.map(|all| Zeroizing::new(lanes.map(|lane| all[lane % all.len()]).collect()));
    let numbers = own.as_deref().map(Vec::as_slice);
    let bit = |bit| gates.secret(SecretBit { numbers, bit }, codes.lanes());
    let thresholds = (0..codes.len()).map(bit).collect();
    greater(gates, codes, &thresholds)
}
