//! Which fold leaves each row out.
//!
//! That follows from the row's own content. So a row that is added moves no other, which differential
//! privacy needs, and the folds are the same however distinct rows are ordered or split among sites.

use std::collections::HashMap;

use crate::fingerprint::bits;
use crate::sum::digest;
use crate::{Examples, Targets};

/// For each row, a number below `folds`. Equal rows are dealt out in turn.
pub(super) fn of_rows(examples: &Examples, folds: u32, seed: u64) -> Vec<u32> {
    let mut seen = HashMap::new();
    let fold = |(place, row): (usize, &[f32])| {
        let outcome = match &examples.targets {
            Targets::Classes(labels) => [labels[place], 0],
            Targets::Numbers(numbers) => [bits(numbers[place]), 0],
            Targets::Survival { times, events } => [bits(times[place]), events[place].into()],
            Targets::None => [0; 2],
        };
        let words = row.iter().map(|&value| bits(value)).chain(outcome);
        let content: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
        let hash = digest(&[b"fold", &seed.to_le_bytes(), &content]);
        let turn = seen.entry(hash).and_modify(|turn| *turn += 1).or_insert(0);
        (u64::from_le_bytes(hash.as_chunks().0[0]).wrapping_add(*turn) % u64::from(folds)) as u32
    };
    examples.rows.iter().enumerate().map(fold).collect()
}
