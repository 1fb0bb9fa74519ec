//! Linear scores of a batch of rows, reading each weight once.

use std::ops::Range;

use cfk_core::Linear;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use crate::parallel;
use crate::simd::{LANES, SimdLevel, Vector, floats_mut, prefetch, widen_halves};

/// Columns in one task.
const TASK: usize = 1024;
/// Classes whose weights are widened together and share each load of a row.
const CLASSES: usize = 6;

/// Writes the `[vectors, parts, classes]` scores of rows of features, before fusion.
pub fn score(scorers: &[Linear], rows: &[f32], scores: &mut [f32]) {
    let (level, classes) = (SimdLevel::best().level, scorers.first().map_or(0, Linear::classes));
    let row_len = scorers.iter().map(|scorer| scorer.weights.ncols()).sum();
    let mut offset = 0;
    for (index, scorer) in scorers.iter().enumerate() {
        let vectors: Vec<_> = rows.chunks_exact(row_len).map(|row| &row[offset..]).collect();
        offset += scorer.weights.ncols();
        let products = parallel::reduce(
            0..scorer.weights.ncols(),
            TASK,
            &|columns| dispatch!(level, simd => products(simd, scorer, &vectors, columns)),
            &|sums: &mut Vec<f32>, other| {
                sums.iter_mut().zip(other).for_each(|(sum, other)| *sum += other)
            },
        );
        for (scores, products) in
            scores.chunks_mut(Linear::scores_len(scorers)).zip(products.chunks(classes))
        {
            for ((score, product), bias) in
                scores[index * classes..].iter_mut().zip(products).zip(&scorer.bias)
            {
                *score = product * scorer.scale + bias;
            }
        }
    }
}

/// `[vectors, classes]` dot products over some columns.
#[inline(always)]
fn products<S: Simd>(
    simd: S,
    scorer: &Linear,
    vectors: &[&[f32]],
    columns: Range<usize>,
) -> Vec<f32> {
    let (classes, len) = scorer.weights.dim();
    let all = scorer.weights.as_slice().expect("a valid classifier is row-major");
    let mut products = vec![0.0; vectors.len() * classes];
    let mut widened = [[Vector::default(); TASK / LANES]; CLASSES];
    for (first, weights) in (0..).step_by(CLASSES).zip(all.chunks(CLASSES * len)) {
        for (widened, weights) in widened.iter_mut().zip(weights.chunks(len)) {
            widen_halves(
                simd,
                &weights[columns.clone()],
                &mut floats_mut(widened)[..columns.len()],
            );
        }
        // Weights and rows are read in stretches too short for the processor to foresee. The next
        // classes, or after the last the next task's first, are fetched meanwhile, as is the next row.
        let next = if first + CLASSES < classes {
            (first + CLASSES) * len + columns.start
        } else {
            columns.end
        };
        for (row, (vector, products)) in
            vectors.iter().zip(products.chunks_mut(classes)).enumerate()
        {
            let next_weights =
                all.get(next + row * len..).filter(|_| row < CLASSES).unwrap_or_default();
            let next_row = vectors
                .get(row + 1)
                .map_or(&vectors[0][columns.end..], |next| &next[columns.start..]);
            let (chunks, rest) = vector[columns.clone()].as_chunks::<LANES>();
            let mut last = [0.0; LANES];
            last[..rest.len()].copy_from_slice(rest);
            let mut sums = [f32x16::splat(simd, 0.0); CLASSES];
            for (index, chunk) in (0..TASK / LANES).zip(chunks) {
                next_weights.get(index * LANES).inspect(|line| prefetch(simd, *line));
                next_row.get(index * LANES).inspect(|line| prefetch(simd, *line));
                for (sum, widened) in sums.iter_mut().zip(&widened) {
                    *sum = f32x16::load_array_ref(simd, chunk)
                        .mul_add(widened[index].load(simd), *sum);
                }
            }
            for ((product, sum), widened) in products[first..].iter_mut().zip(sums).zip(&widened) {
                let weights = widened[chunks.len() % widened.len()].load(simd);
                *product = f32x16::load_array(simd, last).mul_add(weights, sum).reduce_sum();
            }
        }
    }
    products
}
