//! The optional pooling layer. A block is 2×2 squares of descriptors; the means of its squares, side
//! by side and reduced by a second PCA, describe a wider area and change less under small shifts.

use cfk_core::Pca;
use cfk_core::constants::BUILT_IN;
use ndarray::{Array2, ArrayView2};

pub use cfk_core::constants::SQUARES;

/// The side of a square, in descriptors.
pub const SQUARE: usize = BUILT_IN.block_square;
/// The side of a block.
pub const SIDE: usize = 2 * SQUARE;

/// Descriptors from one block to the next.
pub const STEP: usize = BUILT_IN.block_step;

/// Blocks along a side of `side` descriptors.
pub fn count(side: usize) -> usize {
    (side - SIDE) / STEP + 1
}

/// The `[places, SQUARES · dimensions]` means of some blocks of `[side², dimensions]` descriptors.
/// Places count row by row.
pub fn means(descriptors: ArrayView2<f32>, places: &[usize]) -> Array2<f32> {
    let (side, dimensions) = (descriptors.nrows().isqrt(), descriptors.ncols());
    let descriptors = descriptors.as_standard_layout();
    let values = descriptors.as_slice().expect("the layout is standard");
    let mut means = vec![0.0; places.len() * SQUARES * dimensions];
    for (block, place) in means.chunks_exact_mut(SQUARES * dimensions).zip(places) {
        let (top, left) = (place / count(side) * STEP, place % count(side) * STEP);
        for (y, x) in (0..SIDE * SIDE).map(|member| (member / SIDE, member % SIDE)) {
            let mean = &mut block[(y / SQUARE * 2 + x / SQUARE) * dimensions..][..dimensions];
            let descriptor = &values[((top + y) * side + left + x) * dimensions..];
            mean.iter_mut().zip(descriptor).for_each(|(sum, value)| *sum += value);
        }
    }
    let means = Array2::from_shape_vec((places.len(), SQUARES * dimensions), means);
    means.expect("the length is the shape's product") / (SQUARE * SQUARE) as f32
}

/// The second PCA for blocks in which each square's mean is padded with zeros to `width` values.
pub fn padded(pca: &Pca, width: usize) -> Pca {
    let dimensions = pca.mean.len() / SQUARES;
    let mut wide = Pca {
        mean: ndarray::Array1::zeros(SQUARES * width),
        basis: Array2::zeros((pca.basis.nrows(), SQUARES * width)),
    };
    for (input, column) in pca.basis.columns().into_iter().enumerate() {
        let at = input / dimensions * width + input % dimensions;
        wide.mean[at] = pca.mean[input];
        wide.basis.column_mut(at).assign(&column);
    }
    wide
}
