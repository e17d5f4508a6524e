//! Integer arithmetic from gates.
//!
//! Adders and comparators take one AND a bit (Kolesnikov, Sadeghi, Schneider 2009), unless the
//! pace is [`Pace::Shallow`].

use crate::tally::full_adder;
use crate::{Gates, Interrupted, Pace, Secret, SecretBit, Tally, Wire, Word, shallow};

/// `word + numbers`, wrapping at the word's width.
pub fn add_secret<G: Gates>(
    gates: &mut G,
    word: Word<G::Lane>,
    numbers: Secret<&[u32]>,
) -> Word<G::Lane> {
    add_secret_bits(gates, word, |bit| SecretBit { numbers, bit })
}

/// The same for numbers of any width, given where each of their `bits` is.
pub fn add_secret_bits<'a, G: Gates>(
    gates: &mut G,
    mut word: Word<G::Lane>,
    bits: impl Fn(usize) -> SecretBit<'a>,
) -> Word<G::Lane> {
    let (top, lanes) = (word.len() - 1, word.lanes());
    if gates.pace() == Pace::Shallow {
        let addend = (0..=top).map(|bit| gates.secret(bits(bit), lanes)).collect();
        return shallow::add(gates, &word, addend);
    }
    let mut carry = word[0].clone();
    for (bit, sum) in word.iter_mut().enumerate() {
        let secret = bits(bit);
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
    if gates.pace() == Pace::Shallow {
        return shallow::greater(gates, a, b);
    }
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
    xor_words(gates, &mut if_set, if_clear);
    mask(gates, &mut if_set, choice);
    xor_words(gates, &mut if_set, if_clear);
    if_set
}

fn xor_words<G: Gates>(gates: &mut G, a: &mut Word<G::Lane>, b: &Word<G::Lane>) {
    a.iter_mut().zip(b.iter()).for_each(|(a, b)| gates.xor(a, b));
}

/// Clears `word` wherever `keep` is 0.
pub fn mask<G: Gates>(gates: &mut G, word: &mut Word<G::Lane>, keep: &Wire<G::Lane>) {
    gates.and_all(word.iter_mut().map(|bit| (bit, keep)).collect());
}

/// Whether every one of at least one wire is set, by a tree.
fn all<G: Gates>(gates: &mut G, mut wires: Word<G::Lane>) -> Wire<G::Lane> {
    while let count @ 2.. = wires.len() {
        let upper = wires.split_off(count.div_ceil(2));
        gates.and_all(wires.iter_mut().zip(&upper).collect());
    }
    wires.remove(0)
}

/// The larger of two unsigned words.
pub fn maximum<G: Gates>(gates: &mut G, a: Word<G::Lane>, b: &Word<G::Lane>) -> Word<G::Lane> {
    let a_wins = greater(gates, &a, b);
    select(gates, &a_wins, a, b)
}

/// 0, 1 or 2, for a signed `word` under, at or above 0.
pub fn sign<G: Gates>(gates: &mut G, mut word: Word<G::Lane>) -> Word<G::Lane> {
    word.iter_mut().for_each(|bit| gates.not(bit));
    let mut is_positive = word.last().expect("a signed word has a sign").clone();
    let is_zero = all(gates, word);
    gates.xor(&mut is_positive, &is_zero);
    Word(vec![is_zero, is_positive])
}

/// The codes of a [`clamp`], and whether each lane was saturated below and above.
pub struct Clamped<L: crate::Lane> {
    /// The result.
    pub codes: Word<L>,
    /// Below, then above.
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
    let mut magnitude = word.into_iter().skip(shift);
    let mut codes: Word<_> = magnitude.by_ref().take(bits).collect();
    let mut beyond: Word<_> = magnitude.chain([negative.clone()]).collect();
    beyond.iter_mut().for_each(|bit| gates.not(bit));
    let in_range = all(gates, beyond);
    let mut too_large = in_range.clone();
    gates.xor(&mut too_large, &negative);
    gates.not(&mut too_large);
    mask(gates, &mut codes, &in_range);
    codes.iter_mut().for_each(|bit| gates.xor(bit, &too_large));
    codes.resize_with(bits, || Wire::zeros(lanes));
    Clamped { codes, passed: [negative, too_large] }
}

/// The largest of a row's values, and the place of its first occurrence.
pub struct Winner<L: crate::Lane> {
    /// A lane for each row.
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
