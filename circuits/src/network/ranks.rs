//! A binary search among secret thresholds: a lookup and a comparison for each bit of a rank.

use std::ops::Range;

use tacita_plan::integer::{Ranks, Shape, Sheet};
use zeroize::Zeroizing;

use crate::gadgets::greater;
use crate::{Gates, Interrupted, Secret, SecretBit, Tables, Word};

pub(super) fn run<G: Gates>(
    gates: &mut G,
    ranks: &Ranks,
    tables: Secret<&[u32]>,
    source: &Word<G::Lane>,
    rows: usize,
) -> Result<Word<G::Lane>, Interrupted> {
    let sheets = ranks.sheets(Shape::flat(source.lanes() / rows, source.len() as u32));
    gates.tiled(source.lanes(), |gates, lanes| {
        let (value, mut rank) = (source.slice(lanes.clone()), Word::default());
        for &sheet in &sheets {
            gates.proceed()?;
            let threshold = entries(gates, (sheet, tables), &rank, lanes.clone());
            rank.insert(0, greater(gates, &value, &threshold));
        }
        Ok(rank)
    })
}

/// The entry at `index` in each lane's table of a sheet, as [`Sheet::place`] finds it.
pub(super) fn entries<G: Gates>(
    gates: &mut G,
    (sheet, tables): (Sheet, Secret<&[u32]>),
    index: &Word<G::Lane>,
    lanes: Range<usize>,
) -> Word<G::Lane> {
    let (entries, count, bits) = (tables.map(|it| &it[sheet.span()]), sheet.tables, sheet.bits);
    if sheet.index_bits > 0 {
        let index = Word(index[..sheet.index_bits as usize].to_vec());
        let tables = Tables { entries, count, set: 0, first: lanes.start, bits: bits as usize };
        return gates.lookup(&index, tables);
    }
    let of_lanes = |only: &[u32]| lanes.clone().map(|lane| only[lane % count]).collect();
    let numbers = entries.map(|only| Zeroizing::<Vec<u32>>::new(of_lanes(only)));
    let numbers = numbers.as_deref().map(Vec::as_slice);
    (0..bits as usize).map(|bit| gates.secret(SecretBit { numbers, bit }, lanes.len())).collect()
}
