//! Matrix products that have the same bits on every processor.
//!
//! Every party to a federated job quantises the trained network itself, and all must get the same file.
//! Libraries fuse a product with its addition only where the processor can, which rounds differently.
//! Here nothing is fused, and each entry's products are added in one order, however wide the vectors are.

use nalgebra::DMatrix;

/// So many products are added up before their sum joins the entry. It is part of the result.
const DEPTH: usize = 256;
/// A tile has this many columns, and two vectors of rows. That takes 16 registers.
const COLUMNS: usize = 6;
/// So many columns of the right factor stay in the second cache.
const BLOCK_COLUMNS: usize = 64 * COLUMNS;

type Tile<const ROWS: usize> = [[f32; ROWS]; COLUMNS];

/// The sizes in a product. The factors and the result lie column after column.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// Of the result and of the left factor, whose columns have no gaps between them.
    pub rows: usize,
    /// The left factor's columns, and the right one's rows.
    pub depth: usize,
    /// Of the result and of the right factor.
    pub columns: usize,
    /// From one column of the right factor to the next.
    pub right_stride: usize,
    /// Likewise in the result.
    pub sums_stride: usize,
}

/// # Panics
/// If the shapes do not fit.
pub fn product(left: &DMatrix<f32>, right: &DMatrix<f32>) -> DMatrix<f32> {
    let ((rows, depth), columns) = (left.shape(), right.ncols());
    assert_eq!(depth, right.nrows(), "the factors fit");
    let mut sums = DMatrix::zeros(rows, columns);
    let layout = Layout { rows, depth, columns, right_stride: depth, sums_stride: rows };
    multiply_add(layout, left.as_slice(), right.as_slice(), sums.as_mut_slice());
    sums
}

/// Adds `left` times the transpose of `right` to `sums`. None has gaps, and the factors have `depth` columns.
pub(crate) fn multiply_transposed_add(depth: usize, left: &[f32], right: &[f32], sums: &mut [f32]) {
    let (rows, width) = (left.len() / depth, right.len() / depth);
    if depth == 1 {
        for (sums, factor) in sums.chunks_mut(rows).zip(right) {
            sums.iter_mut().zip(left).for_each(|(sum, left)| *sum += left * factor);
        }
        return;
    }
    let mut turned = Vec::new();
    for (left, right) in left.chunks(DEPTH * rows).zip(right.chunks(DEPTH * width)) {
        let depth = left.len() / rows;
        for (block, sums) in sums.chunks_mut(BLOCK_COLUMNS * rows).enumerate() {
            let columns = sums.len() / rows;
            turned.clear();
            for row in (block * BLOCK_COLUMNS..).take(columns) {
                turned.extend(right.chunks_exact(width).map(|column| column[row]));
            }
            let layout = Layout { rows, depth, columns, right_stride: depth, sums_stride: rows };
            multiply_add(layout, left, &turned, sums);
        }
    }
}

/// Adds `left` times `right` to `sums`.
pub(crate) fn multiply_add(layout: Layout, left: &[f32], right: &[f32], sums: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    if layout.rows > 16 && is_x86_feature_detected!("avx512f") {
        // SAFETY: the processor has AVX-512.
        return by_tiles(layout, left, right, sums, |a, b| unsafe { x86::avx512(a, b) });
    } else if is_x86_feature_detected!("avx") {
        // SAFETY: the processor has AVX.
        return by_tiles(layout, left, right, sums, |a, b| unsafe { x86::avx(a, b) });
    }
    by_tiles(layout, left, right, sums, portable);
}

fn by_tiles<const ROWS: usize>(
    Layout { rows, depth, columns, right_stride, sums_stride }: Layout,
    left: &[f32],
    right: &[f32],
    sums: &mut [f32],
    tile: impl Fn(&[[f32; ROWS]], [&[f32]; COLUMNS]) -> Tile<ROWS>,
) {
    let mut panel = vec![[0.0; ROWS]; depth.min(DEPTH)];
    for start in (0..depth).step_by(DEPTH) {
        let panel = &mut panel[..DEPTH.min(depth - start)];
        for block in (0..columns).step_by(BLOCK_COLUMNS) {
            let end = columns.min(block + BLOCK_COLUMNS);
            for top in (0..rows).step_by(ROWS) {
                let height = ROWS.min(rows - top);
                for (copy, column) in panel.iter_mut().zip(left[start * rows..].chunks(rows)) {
                    match column[top..].first_chunk() {
                        Some(whole) => *copy = *whole,
                        None => copy[..height].copy_from_slice(&column[top..]),
                    }
                }
                for first in (block..end).step_by(COLUMNS) {
                    // A tile that reaches past an edge works out more than is kept.
                    let column = |place: usize| {
                        &right[(first + place).min(end - 1) * right_stride + start..]
                    };
                    for (place, own) in (first..end).zip(&tile(panel, std::array::from_fn(column)))
                    {
                        let sums = &mut sums[place * sums_stride + top..][..height];
                        sums.iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
                    }
                }
            }
        }
    }
}

fn portable(panel: &[[f32; 8]], columns: [&[f32]; COLUMNS]) -> Tile<8> {
    let (mut tile, columns) = (Tile::default(), columns.map(|column| &column[..panel.len()]));
    for (place, left) in panel.iter().enumerate() {
        for (sums, column) in tile.iter_mut().zip(columns) {
            sums.iter_mut().zip(left).for_each(|(sum, left)| *sum += left * column[place]);
        }
    }
    tile
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{COLUMNS, Tile};

    macro_rules! tile {
        ($name:ident, $feature:tt, $vector:ty, $rows:literal, $splat:ident, $mul:ident, $add:ident) => {
            #[target_feature(enable = $feature)]
            pub fn $name(
                panel: &[[f32; $rows]],
                [a, b, c, d, e, f]: [&[f32]; COLUMNS],
            ) -> Tile<$rows> {
                let depth = panel.len();
                let (a, b, c) = (&a[..depth], &b[..depth], &c[..depth]);
                let (d, e, f) = (&d[..depth], &e[..depth], &f[..depth]);
                let mut sums = [[$splat(0.0); 2]; COLUMNS];
                for at in 0..depth {
                    // SAFETY: a vector is its lanes, and any bits are valid in both.
                    let left = unsafe { transmute::<[f32; $rows], [$vector; 2]>(panel[at]) };
                    let [upper, lower] = left;
                    let step = |[top, bottom]: [$vector; 2], factor: f32| {
                        [
                            $add(top, $mul(upper, $splat(factor))),
                            $add(bottom, $mul(lower, $splat(factor))),
                        ]
                    };
                    // Written out, so that the sums stay in registers with little optimisation too.
                    sums = [
                        step(sums[0], a[at]),
                        step(sums[1], b[at]),
                        step(sums[2], c[at]),
                        step(sums[3], d[at]),
                        step(sums[4], e[at]),
                        step(sums[5], f[at]),
                    ];
                }
                // SAFETY: as above.
                unsafe { transmute::<[[$vector; 2]; COLUMNS], Tile<$rows>>(sums) }
            }
        };
    }

    tile!(avx512, "avx512f", __m512, 32, _mm512_set1_ps, _mm512_mul_ps, _mm512_add_ps);
    tile!(avx, "avx", __m256, 16, _mm256_set1_ps, _mm256_mul_ps, _mm256_add_ps);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_vector_gives_the_bits_of_one_order_of_additions() {
        // Up to 16 rows take the narrower vectors.
        for (rows, depth, columns) in
            [(1, 1, 1), (16, 600, 7), (17, 256, 6), (70, 257, 400), (3, 0, 2)]
        {
            let entry = |row: usize, column: usize| ((row * 31 + column * 17) as f32).sin();
            let (left, right) =
                (DMatrix::from_fn(rows, depth, entry), DMatrix::from_fn(depth, columns, entry));
            let expected = DMatrix::from_fn(rows, columns, |row, column| {
                let products: Vec<f32> =
                    (0..depth).map(|at| left[(row, at)] * right[(at, column)]).collect();
                products.chunks(DEPTH).map(|part| part.iter().sum::<f32>()).sum::<f32>()
            });
            let mut plain = vec![0.0; rows * columns];
            let layout = Layout { rows, depth, columns, right_stride: depth, sums_stride: rows };
            by_tiles(layout, left.as_slice(), right.as_slice(), &mut plain, portable);
            assert_eq!(plain, expected.as_slice());
            assert_eq!(product(&left, &right), expected);
            if depth > 0 {
                plain.fill(0.0);
                multiply_transposed_add(
                    depth,
                    left.as_slice(),
                    right.transpose().as_slice(),
                    &mut plain,
                );
                assert_eq!(plain, expected.as_slice());
            }
        }
    }
}
