//! Matrices and tables in the forms that the tile product reads.

use cfk_shaders::{HALF_SCALE, SLAB, Tiles};
use half::f16;
use ndarray::{ArrayView1, ArrayView2};

/// The contents of a shader's `weights`: matrices, one after another, in blocks.
pub struct Weights {
    halves: bool,
    pub words: Vec<u32>,
}

impl Weights {
    pub fn new(tiles: Tiles) -> Self {
        Self { halves: tiles.matrices.is_some(), words: Vec::new() }
    }

    /// The number of the next matrix's first block.
    pub fn blocks(&self) -> usize {
        self.words.len() / (SLAB * SLAB)
    }

    /// Appends an `[outputs, inputs]` matrix, and returns what its products must be multiplied by.
    pub fn push(&mut self, matrix: ArrayView2<f64>) -> f64 {
        let largest =
            matrix.fold(f64::from(f32::MIN_POSITIVE), |most, value| value.abs().max(most));
        let scale = f64::from(HALF_SCALE) / power_of_two_above(largest);
        for input in (0..matrix.ncols()).step_by(SLAB) {
            for output in (0..matrix.nrows()).step_by(SLAB) {
                let at = |row, column| *matrix.get((output + row, input + column)).unwrap_or(&0.0);
                let indices = (0..SLAB * SLAB).map(|index| (index / SLAB, index % SLAB));
                if self.halves {
                    let (high, low): (Vec<f16>, Vec<f16>) =
                        indices.map(|(row, column)| split(scale * at(row, column))).unzip();
                    self.words
                        .extend(bytemuck::pod_collect_to_vec::<_, u32>(&[high, low].concat()));
                } else {
                    self.words
                        .extend(indices.map(|(column, row)| (at(row, column) as f32).to_bits()));
                }
            }
        }
        if self.halves { 1.0 / (scale * f64::from(HALF_SCALE)) } else { 1.0 }
    }
}

fn split(value: f64) -> (f16, f16) {
    let high = f16::from_f64(value);
    (high, f16::from_f64(value - high.to_f64()))
}

/// Scaling by a power of two rounds nothing.
pub fn power_of_two_above(value: f64) -> f64 {
    value.log2().ceil().exp2()
}

/// Equally long columns as an array of structs with one `vec4f` for each, padded with zeros to
/// whole slabs.
pub fn quads<const N: usize>(columns: [ArrayView1<f64>; N]) -> Vec<[[f32; 4]; N]> {
    let quad = |column: &ArrayView1<f64>, first: usize| {
        std::array::from_fn(|index| column.get(first + index).map_or(0.0, |&value| value as f32))
    };
    let starts = (0..columns[0].len().next_multiple_of(SLAB)).step_by(4);
    starts.map(|first| columns.each_ref().map(|column| quad(column, first))).collect()
}

/// Rows of `len` values, each padded with zeros to whole quads.
pub fn pad_rows(values: &[f32], len: usize) -> std::borrow::Cow<'_, [f32]> {
    let padding = &[0.0; 3][..len.next_multiple_of(4) - len];
    if padding.is_empty() {
        return values.into();
    }
    let mut padded = Vec::with_capacity(values.len() / len * (len + padding.len()));
    for row in values.chunks(len) {
        padded.extend_from_slice(row);
        padded.extend_from_slice(padding);
    }
    padded.into()
}
