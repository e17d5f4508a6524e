//! Small square matrices, in plain arithmetic and a fixed order, so that every party gets the
//! same bits.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// Jacobi's method converges quadratically, and is done long before this.
const MOST_SWEEPS: usize = 40;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Vec<Vec<f64>>")]
pub struct Matrix(Vec<Vec<f64>>);

impl TryFrom<Vec<Vec<f64>>> for Matrix {
    type Error = &'static str;

    fn try_from(rows: Vec<Vec<f64>>) -> Result<Self, Self::Error> {
        let size = rows.len();
        Some(Self(rows)).filter(|it| it.is_square(size)).ok_or("a matrix is not square")
    }
}

impl Deref for Matrix {
    type Target = [Vec<f64>];

    fn deref(&self) -> &[Vec<f64>] {
        &self.0
    }
}

/// Over the length of the shorter.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn add_scaled(totals: &mut [f64], weight: f64, more: &[f64]) {
    totals.iter_mut().zip(more).for_each(|(total, more)| *total += weight * more);
}

/// How many cells a matrix has on and below its diagonal.
pub const fn triangle(size: usize) -> usize {
    size * (size + 1) / 2
}

/// Adds `weight · vector · vectorᵀ` to a lower triangle that is stored row after row.
pub fn add_outer(lower: &mut [f64], weight: f64, vector: &[f64]) {
    for (row, value) in vector.iter().enumerate() {
        add_scaled(&mut lower[triangle(row)..][..=row], weight * value, vector);
    }
}

impl Matrix {
    pub fn from_fn(size: usize, cell: impl Fn(usize, usize) -> f64) -> Self {
        Self((0..size).map(|row| (0..size).map(|column| cell(row, column)).collect()).collect())
    }

    pub fn diagonal(cells: &[f64]) -> Self {
        Self::from_fn(cells.len(), |row, column| if row == column { cells[row] } else { 0.0 })
    }

    /// The symmetric matrix with this lower triangle.
    pub fn symmetric(size: usize, lower: &[f64]) -> Self {
        Self::from_fn(size, |row, column| lower[triangle(row.max(column)) + row.min(column)])
    }

    pub fn is_square(&self, size: usize) -> bool {
        self.len() == size && self.iter().all(|row| row.len() == size)
    }

    pub fn largest_on_diagonal(&self) -> f64 {
        self.iter().enumerate().map(|(place, row)| row[place]).fold(0.0, f64::max)
    }

    pub fn transposed(&self) -> Self {
        Self::from_fn(self.len(), |row, column| self[column][row])
    }

    pub fn scaled(&self, weight: f64) -> Self {
        Self::from_fn(self.len(), |row, column| weight * self[row][column])
    }

    pub fn plus(&self, weight: f64, other: &Self) -> Self {
        Self::from_fn(self.len(), |row, column| self[row][column] + weight * other[row][column])
    }

    pub fn times(&self, vector: &[f64]) -> Vec<f64> {
        self.iter().map(|row| dot(row, vector)).collect()
    }

    /// `self · otherᵀ`.
    pub fn times_transposed(&self, other: &Self) -> Self {
        Self::from_fn(self.len(), |row, column| dot(&self[row], &other[column]))
    }

    /// `self · middle · selfᵀ`, for a symmetric `middle`.
    pub fn around(&self, middle: &Self) -> Self {
        self.times_transposed(middle).times_transposed(self)
    }

    /// Cholesky's lower factor. A column whose pivot is not above its `floor` is left at 0: the
    /// earlier columns determine it.
    pub fn root(&self, floor: impl Fn(usize) -> f64) -> Self {
        let mut root = Self::from_fn(self.len(), |_, _| 0.0);
        for column in 0..self.len() {
            let own = root[column][..column].to_vec();
            let pivot = self[column][column] - dot(&own, &own);
            for row in (column..self.len()).filter(|_| pivot > floor(column)) {
                root.0[row][column] = (self[row][column] - dot(&root[row], &own)) / pivot.sqrt();
            }
        }
        root
    }

    /// The columns that a [root](Self::root) has left out.
    pub fn left_out(&self) -> Vec<usize> {
        (0..self.len()).filter(|&place| self[place][place] == 0.0).collect()
    }

    /// The inverse of a [root](Self::root), as if the columns that it left out did not exist.
    pub fn inverse_of_root(&self) -> Self {
        let mut inverse = Self::from_fn(self.len(), |_, _| 0.0);
        for (place, row) in self.iter().enumerate().filter(|(place, row)| row[*place] != 0.0) {
            let (earlier, rest) = inverse.0.split_at_mut(place);
            rest[0][place] = 1.0 / row[place];
            for (weight, earlier) in row.iter().zip(earlier) {
                add_scaled(&mut rest[0], -weight / row[place], earlier);
            }
        }
        inverse
    }

    /// The inverse of the matrix whose [root](Self::root) this is.
    pub fn inverse_of_square(&self) -> Self {
        let half = self.inverse_of_root().transposed();
        half.times_transposed(&half)
    }

    /// The eigenvalues of a symmetric matrix and their vectors, by Jacobi's rotations.
    pub fn spectrum(&self) -> Spectrum {
        let size = self.len();
        let (mut rest, mut vectors) = (self.clone(), Self::diagonal(&vec![1.0; size]));
        let negligible = 1e-15 * self.iter().map(|row| dot(row, row)).sum::<f64>().sqrt();
        for _ in 0..MOST_SWEEPS {
            for (a, b) in (0..size).flat_map(|b| (0..b).map(move |a| (a, b))) {
                if rest[a][b].abs() <= negligible {
                    continue;
                }
                let gap = (rest[b][b] - rest[a][a]) / (2.0 * rest[a][b]);
                let tangent = gap.signum() / (gap.abs() + (gap * gap + 1.0).sqrt());
                let cosine = 1.0 / (tangent * tangent + 1.0).sqrt();
                let turn =
                    |x: f64, y: f64| (cosine * (x - tangent * y), cosine * (y + tangent * x));
                for row in rest.0.iter_mut().chain(&mut vectors.0) {
                    (row[a], row[b]) = turn(row[a], row[b]);
                }
                let (above, below) = rest.0.split_at_mut(b);
                above[a].iter_mut().zip(&mut below[0]).for_each(|(x, y)| (*x, *y) = turn(*x, *y));
            }
        }
        Spectrum { values: (0..size).map(|place| rest[place][place]).collect(), vectors }
    }
}

/// A symmetric matrix by its eigenvalues.
pub struct Spectrum {
    values: Vec<f64>,
    /// A column for each.
    vectors: Matrix,
}

impl Spectrum {
    pub fn least(&self) -> f64 {
        self.values.iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// The matrix with each eigenvalue changed.
    pub fn map(&self, change: impl Fn(f64) -> f64) -> Matrix {
        let values: Vec<f64> = self.values.iter().copied().map(change).collect();
        self.vectors.around(&Matrix::diagonal(&values))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn both_ways_to_invert_give_the_inverse(cells in prop::array::uniform25(-1.0..1.0)) {
            let half = Matrix::from_fn(5, |row, column| cells[5 * row + column]);
            let identity = Matrix::diagonal(&[1.0; 5]);
            let matrix = half.times_transposed(&half).plus(0.01, &identity);
            for inverse in [matrix.root(|_| 0.0).inverse_of_square(), matrix.spectrum().map(f64::recip)] {
                let error = matrix.times_transposed(&inverse).plus(-1.0, &identity);
                prop_assert!(error.iter().flatten().all(|cell| cell.abs() < 1e-9));
            }
        }
    }

    #[test]
    fn only_a_square_one_is_read() {
        let read =
            |rows: &[&[f64]]| postcard::from_bytes::<Matrix>(&postcard::to_stdvec(rows).unwrap());
        assert!(read(&[&[1.0, 2.0], &[3.0, 4.0]]).is_ok() && read(&[&[1.0, 2.0], &[]]).is_err());
    }
}
