//! The register tile at the heart of the convolution and of PCA.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::vector::Vector;

/// Rows of a tile: with a vector's two halves, the twelve registers that AVX2 can spare.
pub const ROWS: usize = 6;

/// Sums of products: [`ROWS`] rows by `WIDTH` vectors.
pub type Tile<S, const WIDTH: usize> = [[f32x16<S>; WIDTH]; ROWS];

/// Adds the outer product of `left` and `right` to `tile`.
#[inline(always)]
pub fn add_product<S: Simd, const WIDTH: usize>(
    simd: S,
    tile: &mut Tile<S, WIDTH>,
    left: impl Fn(usize) -> f32,
    right: impl Fn(usize) -> Vector,
) {
    for (row, sums) in tile.iter_mut().enumerate() {
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = right(vector).load(simd).mul_add(left(row), *sum);
        }
    }
}

/// `WIDTH` consecutive panels from `first`, each `depth` long.
#[inline(always)]
pub fn panels<T, const WIDTH: usize>(all: &[T], first: usize, depth: usize) -> [&[T]; WIDTH] {
    let mut panels = [&all[..0]; WIDTH];
    for (index, panel) in panels.iter_mut().enumerate() {
        *panel = &all[(first + index) * depth..][..depth];
    }
    panels
}
