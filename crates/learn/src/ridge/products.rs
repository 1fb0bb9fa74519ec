//! Dot products and weighted sums of quantised vectors.

use std::ops::Range;

use cfk_core::{Progress, Quantised, Result};
use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

use crate::projection::linalg::{add_product, matrix};

/// Vectors on each side of a tile of products.
const TILE: usize = 128;
/// Columns that are unpacked at a time.
const COLUMNS: usize = 16 * Quantised::BLOCK;

/// The dot products of each vector, from the `first` on, with those up to itself: the further rows
/// of a Gram matrix's lower triangle.
pub fn gram_rows(vectors: &Quantised, first: usize, progress: Progress) -> Result<Vec<f32>> {
    let (count, mut products) = (vectors.count(), Vec::new());
    let runs =
        |all: Range<usize>| all.clone().step_by(TILE).map(move |at| at..all.end.min(at + TILE));
    let pairs =
        runs(first..count).flat_map(|rows| runs(0..rows.end).map(move |own| (rows.clone(), own)));
    let pairs = Vec::from_iter(pairs);
    let tile = |(index, (rows, others)): (usize, &(Range<usize>, Range<usize>))| {
        progress.report("similarities", index, pairs.len())?;
        let (mut sums, mut left, mut right) =
            (vec![0.0; rows.len() * others.len()], vec![], vec![]);
        for start in (0..vectors.vector_len()).step_by(COLUMNS) {
            unpack(vectors, rows.clone(), start, &mut left);
            unpack(vectors, others.clone(), start, &mut right);
            add_product(&mut sums, matrix(&left, COLUMNS), matrix(&right, COLUMNS).transpose());
        }
        Ok((index, sums))
    };
    // In order, so that the progress is.
    let mut tiles: Vec<_> =
        pairs.iter().enumerate().par_bridge().map(tile).collect::<Result<_>>()?;
    tiles.sort_unstable_by_key(|&(index, _)| index);
    for row in first..count {
        let end = products.len() + row + 1;
        for ((rows, others), (_, sums)) in pairs.iter().zip(&tiles) {
            if rows.contains(&row) {
                products.extend(&sums[(row - rows.start) * others.len()..][..others.len()]);
            }
        }
        products.truncate(end);
    }
    Ok(products)
}

/// The `[sums, vector length]` weighted sums that `[vectors, sums]` coefficients give.
pub fn weighted_sums(vectors: &Quantised, coefficients: ArrayView2<f32>) -> Array2<f32> {
    let (count, outputs) = coefficients.dim();
    let coefficients = Vec::from_iter(coefficients.t().iter().copied());
    let mut sums = Array2::zeros((outputs, vectors.vector_len()));
    let slabs = Vec::from_iter(sums.axis_chunks_iter_mut(Axis(1), COLUMNS));
    slabs.into_par_iter().enumerate().for_each_init(Vec::new, |values, (index, mut slab)| {
        unpack(vectors, 0..count, index * COLUMNS, values);
        let mut own = vec![0.0; outputs * COLUMNS];
        add_product(&mut own, matrix(&coefficients, count), matrix(values, COLUMNS));
        for (mut row, own) in slab.rows_mut().into_iter().zip(own.chunks(COLUMNS)) {
            row.iter_mut().zip(own).for_each(|(sum, &own)| *sum = own);
        }
    });
    sums
}

fn unpack(vectors: &Quantised, rows: Range<usize>, start: usize, values: &mut Vec<f32>) {
    values.resize(rows.len() * COLUMNS, 0.0);
    rows.zip(values.chunks_mut(COLUMNS)).for_each(|(row, own)| vectors.unpack(row, start, own));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_and_sums_are_those_of_the_unpacked_vectors() {
        let (count, len) = (TILE + 9, COLUMNS + 40);
        // Every block holds the largest byte, so nothing is rounded but the scale.
        let value = |(row, at): (usize, usize)| {
            if at % 8 == 0 { 127.0 } else { ((row * at) % 19) as f32 - 9.0 }
        };
        let plain = Array2::from_shape_fn((count, len), value);
        let mut vectors = Quantised::new(len);
        plain.rows().into_iter().for_each(|row| vectors.push(row.as_slice().unwrap()));
        let gram = plain.dot(&plain.t());
        for first in [0, 5, count] {
            let wanted = (first..count).flat_map(|row| (0..=row).map(move |other| (row, other)));
            let wanted = Vec::from_iter(wanted.map(|place| gram[place]));
            assert_eq!(gram_rows(&vectors, first, Progress::default()).unwrap(), wanted);
        }
        let coefficients = Array2::from_shape_fn((count, 3), |(row, sum)| (row % (sum + 2)) as f32);
        assert_eq!(weighted_sums(&vectors, coefficients.view()), coefficients.t().dot(&plain));
    }
}
