//! Integer arithmetic from gates.
//!
//! Adders and comparators take one AND a bit (Kolesnikov, Sadeghi, Schneider 2009).

use crate::tally::full_adder;
use crate::{Gates, Interrupted, Secret, SecretBit, Tally, Wire, Word};

/// `word + numbers`, wrapping at the word's width.
pub fn add_secret<G: Gates>(
    gates: &mut G,
    mut word: Word<G::Lane>,
    numbers: Secret<&[u32]>,
) -> Word<G::Lane> {
    let (top, lanes) = (word.len() - 1, word.lanes());
    let mut carry = word[0].clone();
    for (bit, sum) in word.iter_mut().enumerate() {
        let secret = SecretBit { numbers, bit };
        let mut addend = gates.secret(secret, lanes);
        if bit == 0 {
            gates.and_secret(&mut carry, secret);
            gates.xor(sum, &addend);
        } else if bit < top {
            full_adder(gates, sum, &mut addend, &mut carry);
        } else {
            gates.xor(sum, &addend);
            gates.xor(sum, &carry);
        }
    }
    word
}

/// `a - b`, wrapping at their width.
pub fn subtract<G: Gates>(gates: &mut G, a: Word<G::Lane>, mut b: Word<G::Lane>) -> Word<G::Lane> {
    let mut tally = Tally::new(a.len(), a.lanes());
    let one = gates.ones(a.lanes());
    tally.add_bit(gates, 0, one);
    b.iter_mut().for_each(|bit| gates.not(bit));
    tally.add(gates, a);
    tally.add(gates, b);
    tally.finish(gates)
}

/// Whether `a > b`, both unsigned and of one width.
pub fn greater<G: Gates>(gates: &mut G, a: &Word<G::Lane>, b: &Word<G::Lane>) -> Wire<G::Lane> {
    let mut verdict = Wire::zeros(a.lanes());
    let mut change = Wire::zeros(a.lanes());
    for (a, b) in a.iter().zip(b.iter()) {
        // Where the two bits differ, the verdict becomes a's bit.
        change.copy_from_slice(b);
        gates.xor(&mut change, &verdict);
        gates.xor(&mut verdict, a);
        gates.and(&mut verdict, &change);
        gates.xor(&mut verdict, a);
    }
    verdict
}

/// `if_set` where `choice` is 1, and `if_clear` elsewhere.
pub fn select<G: Gates>(
    gates: &mut G,
    choice: &Wire<G::Lane>,
    mut if_set: Word<G::Lane>,
    if_clear: &Word<G::Lane>,
) -> Word<G::Lane> {
    for (bit, other) in if_set.iter_mut().zip(if_clear.iter()) {
        gates.xor(bit, other);
        gates.and(bit, choice);
        gates.xor(bit, other);
    }
    if_set
}

/// The larger of two unsigned words.
pub fn maximum<G: Gates>(gates: &mut G, a: Word<G::Lane>, b: &Word<G::Lane>) -> Word<G::Lane> {
    let a_wins = greater(gates, &a, b);
    select(gates, &a_wins, a, b)
}

/// The codes of a [`clamp`], and whether each lane was saturated below and above.
pub struct Clamped<L: crate::Lane> {
    pub codes: Word<L>,
    pub passed: [Wire<L>; 2],
}

/// The signed `word >> shift`, saturated to `0..2^bits`.
pub fn clamp<G: Gates>(
    gates: &mut G,
    mut word: Word<G::Lane>,
    shift: usize,
    bits: usize,
) -> Clamped<G::Lane> {
    let lanes = word.lanes();
    let negative = word.pop().expect("a signed word has a sign");
    let mut positive = negative.clone();
    gates.not(&mut positive);
    let mut magnitude = word.into_iter().skip(shift);
    let mut kept: Word<_> = magnitude.by_ref().take(bits).collect();
    let overflow = magnitude.reduce(|mut any, bit| {
        gates.or(&mut any, &bit);
        any
    });
    let too_large = if let Some(mut too_large) = overflow {
        gates.and(&mut too_large, &positive);
        let mut in_range = positive;
        gates.xor(&mut in_range, &too_large);
        for bit in kept.iter_mut() {
            gates.and(bit, &in_range);
            gates.xor(bit, &too_large);
        }
        too_large
    } else {
        kept.iter_mut().for_each(|bit| gates.and(bit, &positive));
        kept.resize_with(bits, || Wire::zeros(lanes));
        Wire::zeros(lanes)
    };
    Clamped { codes: kept, passed: [negative, too_large] }
}

/// The largest of a row's values, and the place of its first occurrence.
pub struct Winner<L: crate::Lane> {
    pub value: Word<L>,
    /// Has no bits if there was only one value.
    pub place: Word<L>,
}

/// A knock-out among each `count` consecutive lanes of the unsigned `values`.
pub fn arg_max<G: Gates>(
    gates: &mut G,
    values: Word<G::Lane>,
    mut count: usize,
) -> Result<Winner<G::Lane>, Interrupted> {
    let (rows, value_bits) = (values.lanes() / count, values.len());
    // An entrant is its value, followed by its place among those it has beaten.
    let mut entrants = values;
    while count > 1 {
        let pairs = count.div_ceil(2);
        entrants = gates.tiled(rows * pairs, |gates, lanes| {
            // An odd entrant meets 0, which never wins.
            let [left, right] = [0, 1].map(|side| {
                entrants.gather(lanes.clone().map(|lane| {
                    let place = lane % pairs * 2 + side;
                    (place < count).then_some(lane / pairs * count + place)
                }))
            });
            let value = |entrant: &Word<_>| Word(entrant[..value_bits].to_vec());
            let right_wins = greater(gates, &value(&right), &value(&left));
            let mut winner = select(gates, &right_wins, right, &left);
            winner.push(right_wins);
            Ok(winner)
        })?;
        count = pairs;
    }
    let place = Word(entrants.split_off(value_bits));
    Ok(Winner { value: entrants, place })
}
