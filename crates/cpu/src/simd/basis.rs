//! Projections, in float32 or in 16-bit integers.

use cfk_core::Precision;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, i32x16};
use ndarray::ArrayView2;

use super::dot::{add_dot, pack};
use super::level::SimdLevel;
use super::maths::{sum_fours, sum_to_four};
use super::product::{ROWS, add_product, panels};
use super::vector::{LANES, Vector, prefetch, runs};

/// The length that an input is scaled to, and the most that a weight is. Both fit in 16 bits.
const INPUT_LENGTH: f32 = 32_700.0;
/// The most that a row of weights is long, so that no sum overflows 32 bits.
const WEIGHT_LENGTH: f64 = 65_000.0;
/// Neighbouring inputs that differ by less than this fraction come from a flat region, and are projected
/// in float32: their rounding errors would add up, and the Gaussians that fit them are the tightest.
const ALIKE: f32 = 0.02;

/// The numbers that a projection multiplies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    Float,
    Integer,
}

impl Arithmetic {
    /// The fraction of its input's length by which integers move an output of a PCA.
    pub const INTEGER_ERROR: f32 = 1e-5;

    /// The faster one that keeps the outputs themselves within the tolerance.
    pub fn fastest(level: SimdLevel, precision: Precision) -> Self {
        if precision == Precision::Fast && level.has_integer_dot() {
            Self::Integer
        } else {
            Self::Float
        }
    }
}

/// A projection, cut into squares of [`LANES`] inputs by [`LANES`] outputs.
pub struct Basis {
    level: SimdLevel,
    /// `[output vector, input vector]`.
    floats: Vec<[Vector; LANES]>,
    /// The same, with two input vectors in the halves of each lane, and what one step stands for.
    integers: Option<(Vec<[Vector; LANES]>, f32)>,
    output_vectors: usize,
}

impl Basis {
    /// Takes `[outputs, inputs]`.
    pub fn new(level: SimdLevel, arithmetic: Arithmetic, matrix: ArrayView2<f64>) -> Self {
        let (output_vectors, depth) =
            (matrix.nrows().div_ceil(LANES), matrix.ncols().div_ceil(LANES));
        let mut floats = bytemuck::zeroed_vec::<[Vector; LANES]>(output_vectors * depth);
        for ((output, input), &value) in matrix.indexed_iter() {
            floats[output / LANES * depth + input / LANES][input % LANES].0[output % LANES] =
                value as f32;
        }
        let integers = (arithmetic == Arithmetic::Integer).then(|| {
            let lengths = matrix.rows().into_iter().map(|row| row.dot(&row).sqrt() / WEIGHT_LENGTH);
            let values = matrix.iter().map(|value| value.abs() / f64::from(INPUT_LENGTH));
            let unit = lengths.chain(values).fold(1e-30, f64::max) as f32;
            let mut packed =
                bytemuck::zeroed_vec::<[Vector; LANES]>(output_vectors * depth.div_ceil(2));
            let pairs = floats.chunks(depth).flat_map(|panel| panel.chunks(2));
            dispatch!(level.level, simd => for (packed, pair) in packed.iter_mut().zip(pairs) {
                for (lane, packed) in packed.iter_mut().enumerate() {
                    let high = pair.get(1).map_or(Vector::default(), |square| square[lane]);
                    packed.store(pack([pair[0][lane].load(simd), high.load(simd)], unit.recip()));
                }
            });
            (packed, unit)
        });
        Self { level, floats, integers, output_vectors }
    }

    /// Projects `[input vector, ROWS]`, which it may overwrite, into `[ROWS, output vector]`. Meanwhile
    /// `upcoming` is brought into cache. Returns the arithmetic that it used.
    pub fn project(
        &self,
        inputs: &mut [[Vector; ROWS]],
        outputs: &mut [Vector],
        upcoming: &[Vector],
    ) -> Arithmetic {
        let level = self.level.level;
        if let Some((weights, unit)) = &self.integers
            && let Some(units) = dispatch!(level, simd => quantise(simd, inputs))
        {
            let inputs = &inputs[..inputs.len().div_ceil(2)];
            let product = Product::<true> {
                weights,
                inputs,
                units: units.map(|input| input * unit),
                upcoming,
            };
            dispatch!(level, simd => product.write(simd, self.level.wide, self.output_vectors, outputs));
            Arithmetic::Integer
        } else {
            let product =
                Product::<false> { weights: &self.floats, inputs, units: [1.0; ROWS], upcoming };
            dispatch!(level, simd => product.write(simd, self.level.wide, self.output_vectors, outputs));
            Arithmetic::Float
        }
    }
}

/// The operands of one projection.
struct Product<'a, const INTEGER: bool> {
    weights: &'a [[Vector; LANES]],
    inputs: &'a [[Vector; ROWS]],
    /// What one step of each integer sum stands for.
    units: [f32; ROWS],
    upcoming: &'a [Vector],
}

impl<const INTEGER: bool> Product<'_, INTEGER> {
    /// Writes `[ROWS, vectors]` outputs.
    #[inline(always)]
    fn write<S: Simd>(mut self, simd: S, wide: bool, vectors: usize, outputs: &mut [Vector]) {
        for (first, width) in runs(vectors, if wide { 3 } else { 1 }) {
            match width {
                1 => self.write_run::<S, 1>(simd, first, vectors, outputs),
                2 => self.write_run::<S, 2>(simd, first, vectors, outputs),
                _ => self.write_run::<S, 3>(simd, first, vectors, outputs),
            }
        }
    }

    #[inline(always)]
    fn write_run<S: Simd, const WIDTH: usize>(
        &mut self,
        simd: S,
        first: usize,
        vectors: usize,
        outputs: &mut [Vector],
    ) {
        let Self { weights, inputs, units, .. } = *self;
        let panels = panels::<_, WIDTH>(weights, first, inputs.len());
        let mut tile = [[f32x16::splat(simd, 0.0); WIDTH]; ROWS];
        let mut integers = [[i32x16::splat(simd, 0); WIDTH]; ROWS];
        for (square, inputs) in inputs.iter().enumerate() {
            for pair in 0..LANES / 2 {
                // About as many lines as a core can fetch in the time of these products.
                if let Some((lines, rest)) = self.upcoming.split_at_checked(WIDTH + 1) {
                    lines.iter().for_each(|line| prefetch(simd, line));
                    self.upcoming = rest;
                }
                for lane in [2 * pair, 2 * pair + 1] {
                    let left = |row: usize| inputs[row].0[lane];
                    let right = |vector: usize| panels[vector][square][lane];
                    if !INTEGER {
                        add_product(simd, &mut tile, left, right);
                        continue;
                    }
                    for (row, sums) in integers.iter_mut().enumerate() {
                        let left = i32x16::splat(simd, left(row).to_bits() as i32);
                        for (vector, sum) in sums.iter_mut().enumerate() {
                            *sum = add_dot(*sum, right(vector).load(simd).bitcast(), left);
                        }
                    }
                }
            }
        }
        for (row, unit) in units.into_iter().enumerate() {
            let outputs = &mut outputs[row * vectors + first..][..WIDTH];
            for (index, vector) in outputs.iter_mut().enumerate() {
                vector.store(match INTEGER {
                    true => integers[row][index].to_float::<f32x16<S>>() * unit,
                    false => tile[row][index],
                });
            }
        }
    }
}

/// Scales each input to [`INPUT_LENGTH`] and packs it into the first half of its vectors. Returns what
/// one step of each stands for, or nothing if neighbouring inputs are [`ALIKE`].
#[inline(always)]
fn quantise<S: Simd>(simd: S, inputs: &mut [[Vector; ROWS]]) -> Option<[f32; ROWS]> {
    let zero = f32x16::splat(simd, 0.0);
    let (mut squares, mut changes) = ([zero; ROWS], [zero; 2]);
    for vectors in &*inputs {
        for (square, vector) in squares.iter_mut().zip(vectors) {
            *square = vector.load(simd).mul_add(vector.load(simd), *square);
        }
        for (change, row) in changes.iter_mut().zip([0, ROWS - 2]) {
            let difference = vectors[row].load(simd) - vectors[row + 1].load(simd);
            *change = difference.mul_add(difference, *change);
        }
    }
    let ([a, b, c, d, e, f], [g, h]) = (squares, changes);
    let squares =
        sum_fours([sum_to_four([a, b, c, d]), sum_to_four([e, f, g, h]), zero, zero]).split().0;
    let [first, .., last, first_change, last_change] = squares.to_array();
    if first_change <= ALIKE.powi(2) * first || last_change <= ALIKE.powi(2) * last {
        return None;
    }
    let units = squares.max(1e-30).sqrt() * INPUT_LENGTH.recip();
    let scales = units.recip().to_array();
    for pair in 0..inputs.len().div_ceil(2) {
        for (row, &scale) in scales[..ROWS].iter().enumerate() {
            let high = match inputs.get(2 * pair + 1) {
                Some(vectors) => vectors[row].load(simd),
                None => zero,
            };
            let packed = pack([inputs[2 * pair][row].load(simd), high], scale);
            inputs[pair][row].store(packed);
        }
    }
    let [units @ .., _, _] = units.to_array();
    Some(units)
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis};

    use super::super::vector::{floats, padded_rows};
    use super::*;

    /// The `[ROWS, 32]` projections of `[ROWS, 48]` inputs.
    fn project(level: SimdLevel, arithmetic: Arithmetic, inputs: &Array2<f64>) -> Array2<f64> {
        let vectors = padded_rows(inputs.view());
        let mut inputs: [[Vector; ROWS]; 3] =
            std::array::from_fn(|vector| std::array::from_fn(|row| vectors[3 * row + vector]));
        let mut outputs = [Vector::default(); 2 * ROWS];
        Basis::new(level, arithmetic, weights().view()).project(&mut inputs, &mut outputs, &[]);
        Array2::from_shape_fn((ROWS, 32), |(row, at)| floats(&outputs)[32 * row + at].into())
    }

    /// Rows of about unit length.
    fn weights() -> Array2<f64> {
        Array2::from_shape_fn((32, 48), |(row, at)| ((row * 48 + at).pow(2) as f64).sin() / 5.0)
    }

    #[test]
    fn integers_neither_overflow_nor_lose_small_inputs() {
        // Each input lies along a row of weights, which gives the largest sum that there can be.
        let mut inputs = weights().select(Axis(0), &[0, 7, 13, 22, 30, 31]);
        inputs.row_mut(2).mapv_inplace(|value| 1e-9 * value);
        inputs[[3, 47]] = -1e6;
        let exact = inputs.dot(&weights().t());
        for level in SimdLevel::available() {
            let errors = project(level, Arithmetic::Integer, &inputs) - &exact;
            for (errors, input) in errors.rows().into_iter().zip(inputs.rows()) {
                let most = 5e-5 * input.dot(&input).sqrt();
                assert!(errors.iter().all(|error| error.abs() < most), "{errors} on {level:?}");
            }
        }
    }

    #[test]
    fn a_flat_region_is_projected_in_float32() {
        let (level, flat) = (SimdLevel::best(), weights().select(Axis(0), &[5; ROWS]));
        let float = project(level, Arithmetic::Float, &flat);
        assert_eq!(project(level, Arithmetic::Integer, &flat), float);
    }
}
