//! Hides from Table 1 what would give away a count under five by subtraction.
//!
//! A count never hides alone: another of the same total hides with it, in every group at once.

use tacita_data::Column;

use super::tally::Tally;
use crate::findings::{Figures, Table, is_few, rounded};
use crate::survey::FEW;

/// Which counts to hide in all these `lines`, each of which has a known total. It starts from
/// `hidden`, and adds the smallest until no line's hidden counts tell of a few rows.
pub fn cover(lines: &[Vec<f64>], mut hidden: Vec<bool>) -> Vec<bool> {
    let (places, total) = (0..hidden.len(), |at: usize| lines.iter().map(|it| it[at]).sum::<f64>());
    places.clone().for_each(|at| hidden[at] |= lines.iter().any(|line| is_few(line[at])));
    loop {
        let inside = places.clone().filter(|&at| hidden[at]);
        let tells = |line: &Vec<f64>| is_few(inside.clone().map(|at| line[at]).sum());
        let is_covered = inside.clone().count() != 1 && !lines.iter().any(tells);
        let others = places.clone().filter(|&at| !hidden[at] && total(at) > 0.0);
        match others.min_by(|&a, &b| total(a).total_cmp(&total(b))) {
            Some(smallest) if !is_covered => hidden[smallest] = true,
            _ => return hidden,
        }
    }
}

/// Whether a numeric column's mean tells of a few rows: it has only those, or it is a flag, whose mean
/// is a count. Whole numbers have so little spread only if all but a few rows agree.
pub fn mean_tells(totals: &[f64]) -> bool {
    let &[count, total, squares] = totals else { return false };
    let (spread, few) = (squares - total * total / count, (FEW as f64 - 0.5).min(count / 2.0));
    let are_whole = total.fract() == 0.0 && squares.fract() == 0.0;
    is_few(count) || (are_whole && 0.25 < spread && spread <= 1.001 * few * (count - few) / count)
}

impl Figures {
    fn hide(&mut self, counts: &[bool], moments: bool) {
        let categories = self.categories.iter_mut().zip(counts);
        categories.filter(|(_, hides)| **hides).for_each(|(count, _)| *count = None);
        if counts.last() == Some(&true) {
            (self.present, self.missing, self.standard_error) = (None, None, None);
        }
        if moments {
            (self.mean, self.deviation, self.standard_error) = (None, None, None);
        }
    }

    /// Rounds to half a standard error over so many `rows`, or more. That is about the most by which
    /// a step in one value moves a mean that may be shown, so nearby counts fit the result as well.
    fn coarsen(&mut self, rows: f64) {
        let least = self.deviation.unwrap_or(0.0) / rows.sqrt() / 2.0;
        [self.mean, self.deviation] =
            [self.mean, self.deviation].map(|figure| figure.map(|it| rounded(it, least)));
        self.standard_error =
            self.deviation.zip(self.present).map(|(it, present)| it / (present as f64).sqrt());
    }
}

/// `all` is the total of the groups' `tallies`.
pub fn hide(table: &mut Table, columns: &[Column], all: &Tally, tallies: &[Tally]) {
    let is_blank = cover(&[tallies.iter().map(|it| it.rows).collect()], vec![false; tallies.len()]);
    let of_groups =
        |blank| tallies.iter().zip(&is_blank).filter(move |it| *it.1 == blank).map(|it| it.0);
    // Blank groups show together, as what the others leave of the whole.
    let rest = Tally::merged(of_groups(true));
    let visible: Vec<&Tally> = of_groups(false).chain(&rest).collect();
    for (place, column) in columns.iter().enumerate() {
        let overall = cover(&[all.counts(place, column)], vec![false; column.width() + 1]);
        let lines: Vec<_> = visible.iter().map(|tally| tally.counts(place, column)).collect();
        let counts = cover(&lines, overall.clone());
        let hides_gaps = counts[column.width()];
        // In a small group, a mean's mere presence would bound the gaps.
        let is_small = |tally: &Tally| {
            hides_gaps && tally.columns[place][0] > 0.0 && tally.surely_present(place) < FEW as f64
        };
        let tells = |tally: &Tally| {
            column.categories.is_empty() && (mean_tells(&tally.columns[place]) || is_small(tally))
        };
        table.all.columns[place].hide(&overall, tells(all));
        let moments = tells(all) || visible.iter().any(|it| tells(it));
        for (group, &is_blank) in table.groups.iter_mut().zip(&is_blank) {
            let counts: Vec<bool> = counts.iter().map(|hides| hides | is_blank).collect();
            group.columns[place].hide(&counts, moments || is_blank);
            group.rows.take_if(|_| is_blank);
        }
        // The mean of all rows is rounded too, since it weighs the groups' means by their counts.
        let groups = table.groups.iter_mut().zip(tallies).chain([(&mut table.all, all)]);
        for (group, tally) in groups.filter(|_| hides_gaps) {
            group.columns[place].coarsen(tally.surely_present(place));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_small_count_shows_or_follows_from_its_total(
            lines in prop::collection::vec(prop::array::uniform4(prop_oneof![0..6u8, 0..60u8]), 1..4),
        ) {
            let lines: Vec<Vec<f64>> = lines.iter().map(|line| line.map(f64::from).into()).collect();
            prop_assume!(lines.iter().all(|line| line.iter().sum::<f64>() >= FEW as f64));
            let hidden = cover(&lines, vec![false; 4]);
            prop_assert_ne!(hidden.iter().filter(|&&it| it).count(), 1);
            prop_assert_eq!(hidden.contains(&true), lines.iter().flatten().any(|&it| is_few(it)));
            for line in &lines {
                let part = |hides| line.iter().zip(&hidden).filter(move |it| *it.1 == hides).map(|it| *it.0);
                prop_assert!(!part(false).any(is_few) && !is_few(part(true).sum()));
            }
        }
    }
}
