//! Calibration rows from a file of any length, in bounded memory.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tacita_data::{Rows, Schema};

use super::{Error, check_rows};

/// As many rows are kept as hold this many values, or else this many rows.
const VALUES: usize = 1 << 25;
const FEWEST_ROWS: usize = 32;

/// Keeps all the rows that it is given while they fit, and then each with the same chance
/// (algorithm R in Vitter 1985).
pub struct Reservoir<'a> {
    schema: &'a Schema,
    capacity: usize,
    seen: usize,
    values: Vec<f32>,
    labels: Vec<u32>,
    random: StdRng,
}

impl<'a> Reservoir<'a> {
    /// For rows of a valid `schema`.
    pub fn new(schema: &'a Schema) -> Self {
        let capacity = (VALUES / schema.width()).max(FEWEST_ROWS);
        let (values, labels) = Default::default();
        Self { schema, capacity, seen: 0, values, labels, random: StdRng::seed_from_u64(0) }
    }

    /// Takes the next `rows`, with a label each or with none. It refuses a missing value even in a
    /// row that it would not keep.
    pub fn add(&mut self, rows: &Rows, labels: &[u32]) -> Result<(), Error> {
        check_rows(rows, self.seen, self.schema)?;
        self.add_any(rows, labels);
        Ok(())
    }

    /// The same for rows that may have gaps.
    pub fn add_any(&mut self, rows: &Rows, labels: &[u32]) {
        for (number, row) in rows.iter().enumerate() {
            self.seen += 1;
            if self.seen <= self.capacity {
                self.values.extend(row);
                self.labels.extend(labels.get(number));
                continue;
            }
            let place = self.random.random_range(0..self.seen);
            if place < self.capacity {
                self.values[place * row.len()..][..row.len()].copy_from_slice(row);
                if let Some(&label) = labels.get(number) {
                    self.labels[place] = label;
                }
            }
        }
    }

    /// The rows that were kept, and their labels.
    pub fn finish(self) -> (Rows, Vec<u32>) {
        (Rows::new(self.schema.width(), self.values), self.labels)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_from_all_over_the_file_with_their_own_labels() {
        let schema = Schema::Array(vec![2]);
        let mut reservoir = Reservoir { capacity: 400, ..Reservoir::new(&schema) };
        for batch in 0..100 {
            let labels: Vec<u32> = (batch * 100..).take(100).collect();
            let rows = Rows::new(2, labels.iter().flat_map(|&it| [it as f32; 2]).collect());
            reservoir.add(&rows, &labels).unwrap();
        }
        let gap = reservoir.add(&Rows::new(2, vec![0.0, 0.0, 0.0, f32::NAN]), &[0, 0]);
        assert!(matches!(gap, Err(Error::BadValue { row: 10_002, .. })));

        let (rows, labels) = reservoir.finish();
        assert_eq!((rows.len(), labels.len()), (400, 400));
        assert!(rows.iter().zip(&labels).all(|(row, &label)| row == [label as f32; 2]));
        for quarter in 0..4 {
            let count = labels.iter().filter(|&label| label / 2500 == quarter).count();
            assert!((60..140).contains(&count), "{count} rows from quarter {quarter}");
        }
    }
}
