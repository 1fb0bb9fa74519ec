//! The register tile at the heart of the convolution and of PCA.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use crate::simd::{LANES, Line, runs};

/// Rows of a tile: with a line's two halves, the twelve registers that AVX2 can spare.
pub const ROWS: usize = 6;

/// Sums of products: [`ROWS`] rows by `WIDTH` lines.
pub type Tile<S, const WIDTH: usize> = [[f32x16<S>; WIDTH]; ROWS];

/// Adds the outer product of `left` and `right` to `tile`.
#[inline(always)]
pub fn add_product<S: Simd, const WIDTH: usize>(
    simd: S,
    tile: &mut Tile<S, WIDTH>,
    left: impl Fn(usize) -> f32,
    right: impl Fn(usize) -> Line,
) {
    for (row, sums) in tile.iter_mut().enumerate() {
        for (line, sum) in sums.iter_mut().enumerate() {
            *sum = right(line).load(simd).mul_add(left(row), *sum);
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

/// A projection, cut into squares of [`LANES`] inputs by [`LANES`] outputs.
pub struct Basis {
    /// `[output line, input line]`.
    squares: Vec<[Line; LANES]>,
    input_lines: usize,
}

impl Basis {
    /// Takes `[outputs, inputs]`.
    pub fn new(matrix: ArrayView2<f64>) -> Self {
        let input_lines = matrix.ncols().div_ceil(LANES);
        let mut squares =
            bytemuck::zeroed_vec::<[Line; LANES]>(matrix.nrows().div_ceil(LANES) * input_lines);
        for ((output, input), &value) in matrix.indexed_iter() {
            squares[output / LANES * input_lines + input / LANES][input % LANES].0
                [output % LANES] = value as f32;
        }
        Self { squares, input_lines }
    }

    pub fn output_lines(&self) -> usize {
        self.squares.len() / self.input_lines
    }

    /// Projects `[input line, ROWS]` into `[ROWS, output line]`.
    #[inline(always)]
    pub fn project<S: Simd>(
        &self,
        simd: S,
        wide: bool,
        inputs: &[[Line; ROWS]],
        outputs: &mut [Line],
    ) {
        if !wide {
            for line in 0..self.output_lines() {
                self.project_run::<S, 1>(simd, line, inputs, outputs);
            }
            return;
        }
        for (first, width) in runs(self.output_lines()) {
            match width {
                1 => self.project_run::<S, 1>(simd, first, inputs, outputs),
                2 => self.project_run::<S, 2>(simd, first, inputs, outputs),
                _ => self.project_run::<S, 3>(simd, first, inputs, outputs),
            }
        }
    }

    #[inline(always)]
    fn project_run<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        first: usize,
        inputs: &[[Line; ROWS]],
        outputs: &mut [Line],
    ) {
        let panels = panels::<_, WIDTH>(&self.squares, first, inputs.len());
        let mut tile = [[f32x16::splat(simd, 0.0); WIDTH]; ROWS];
        for (square, inputs) in inputs.iter().enumerate() {
            for pair in 0..LANES / 2 {
                for lane in [2 * pair, 2 * pair + 1] {
                    add_product(
                        simd,
                        &mut tile,
                        |row| inputs[row].0[lane],
                        |line| panels[line][square][lane],
                    );
                }
            }
        }
        let width = self.output_lines();
        // Iterating by value would copy the tile through the stack several times.
        for (row, sums) in tile.iter().enumerate() {
            for (line, &sum) in outputs[row * width + first..][..WIDTH].iter_mut().zip(sums) {
                line.store(sum);
            }
        }
    }
}
