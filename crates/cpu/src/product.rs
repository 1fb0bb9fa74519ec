//! The matrix product at the heart of the convolution and of PCA.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use crate::simd::{LANES, Line, runs};

/// Rows of the left operand in one tile: with a panel's two halves, AVX2's twelve spare registers.
pub const ROWS: usize = 6;

/// A right operand, cut into panels of [`LANES`] columns.
pub struct Panels {
    /// `[panel, depth]`.
    lines: Vec<Line>,
    depth: usize,
}

impl Panels {
    /// Takes the operand's transpose, `[columns, depth]`.
    pub fn new(transposed: ArrayView2<f64>) -> Self {
        let (columns, depth) = transposed.dim();
        let mut lines = vec![Line::default(); columns.div_ceil(LANES) * depth];
        for ((column, inner), &value) in transposed.indexed_iter() {
            lines[column / LANES * depth + inner].0[column % LANES] = value as f32;
        }
        Self { lines, depth }
    }

    pub fn count(&self) -> usize {
        self.lines.len() / self.depth
    }

    /// The products of [`ROWS`] rows with `WIDTH` panels from `first`. `left` yields the rows'
    /// values, one column at a time.
    #[inline(always)]
    pub fn tile<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        first: usize,
        left: impl Fn(usize) -> [f32; ROWS],
    ) -> [[f32x16<S>; WIDTH]; ROWS] {
        let mut panels = [&self.lines[..0]; WIDTH];
        for (offset, panel) in panels.iter_mut().enumerate() {
            *panel = &self.lines[(first + offset) * self.depth..][..self.depth];
        }
        let mut sums = [[f32x16::splat(simd, 0.0); WIDTH]; ROWS];
        for inner in 0..self.depth {
            for (sums, value) in sums.iter_mut().zip(left(inner)) {
                for (sum, panel) in sums.iter_mut().zip(panels) {
                    *sum = panel[inner].load(simd).mul_add(value, *sum);
                }
            }
        }
        sums
    }

    /// Multiplies [`ROWS`] rows into `[ROWS, count]` lines of `output`.
    #[inline(always)]
    pub fn multiply<S: Simd>(
        &self,
        simd: S,
        wide: bool,
        rows: [&[f32]; ROWS],
        output: &mut [Line],
    ) {
        if !wide {
            for panel in 0..self.count() {
                self.multiply_run::<S, 1>(simd, panel, rows, output);
            }
            return;
        }
        for (first, width) in runs(self.count()) {
            match width {
                1 => self.multiply_run::<S, 1>(simd, first, rows, output),
                2 => self.multiply_run::<S, 2>(simd, first, rows, output),
                _ => self.multiply_run::<S, 3>(simd, first, rows, output),
            }
        }
    }

    #[inline(always)]
    fn multiply_run<S: Simd, const WIDTH: usize>(
        &self,
        simd: S,
        first: usize,
        mut rows: [&[f32]; ROWS],
        output: &mut [Line],
    ) {
        for row in &mut rows {
            *row = &row[..self.depth];
        }
        let [a, b, c, d, e, f] = rows;
        let sums =
            self.tile::<S, WIDTH>(simd, first, |at| [a[at], b[at], c[at], d[at], e[at], f[at]]);
        let count = self.count();
        for (row, sums) in sums.into_iter().enumerate() {
            for (line, sum) in output[row * count + first..][..WIDTH].iter_mut().zip(sums) {
                line.store(sum);
            }
        }
    }
}
