//! Instruction sets, aligned storage and the vector maths that the kernels share.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x4, f32x8, f32x16, f64x2, i32x16};
use ndarray::ArrayView2;

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel {
    name: &'static str,
    pub(crate) level: Level,
    /// Whether there are registers for 18 vectors of 512 bits, and so for wider product tiles.
    pub(crate) wide: bool,
}

impl SimdLevel {
    /// The fastest level.
    pub fn best() -> Self {
        Self::available()[0]
    }

    /// The levels that can run here, fastest first.
    pub fn available() -> Vec<Self> {
        let best = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let levels = [
            ("avx512", best.as_avx512().map(Level::Avx512)),
            ("avx2", best.as_avx2().map(Level::Avx2)),
            ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
            ("baseline", Some(Level::baseline())),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let levels =
            [(if cfg!(target_arch = "aarch64") { "neon" } else { "baseline" }, Some(best))];
        levels
            .into_iter()
            .filter_map(|(name, level)| Some(Self { name, level: level?, wide: name == "avx512" }))
            .collect()
    }

    /// `avx512`, `avx2`, `sse4.2`, `neon` or `baseline`.
    pub fn name(self) -> &'static str {
        self.name
    }

    #[cfg(test)]
    pub(crate) fn with_wide_tiles(self) -> Self {
        Self { name: "wide tiles", wide: true, ..self }
    }
}

/// Floats in a [`Line`].
pub const LANES: usize = 16;

/// One vector in memory, which is also one cache line.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [f32; LANES]);

impl Line {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, vector: f32x16<S>) {
        vector.store_array(&mut self.0);
    }
}

pub fn floats(lines: &[Line]) -> &[f32] {
    bytemuck::cast_slice(lines)
}

pub fn floats_mut(lines: &mut [Line]) -> &mut [f32] {
    bytemuck::cast_slice_mut(lines)
}

/// The rows of `matrix`, each padded with zeros to whole lines.
pub fn padded_rows<T: Copy + Into<f64>>(matrix: ArrayView2<T>) -> Vec<Line> {
    let width = matrix.ncols().div_ceil(LANES);
    let mut lines = vec![Line::default(); matrix.nrows() * width];
    for (lines, row) in lines.chunks_mut(width).zip(matrix.rows()) {
        floats_mut(lines)
            .iter_mut()
            .zip(row)
            .for_each(|(padded, &value)| *padded = value.into() as f32);
    }
    lines
}

/// Cuts `count` lines into runs of (start, length) of three, two or, only if it must, one:
/// a run of one has too few independent sums to hide the latency of a multiply-add.
#[inline(always)]
pub fn runs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let length = match count - start {
            0 => return None,
            4 => 2,
            left => left.min(3),
        };
        start += length;
        Some((start - length, length))
    })
}

/// eˣ for x ≤ 0, to a relative error of 3·10⁻⁷. It stops at e⁻⁸⁰, above the slow subnormal numbers.
#[inline(always)]
pub fn exp<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    /// Adding this rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// ln 2 in two parts, the first so short that its products are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    let x = x.max(-80.0);
    let shifted = x.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let twos = shifted - ROUNDER;
    let rest = twos.mul_add(-LN_2[1], twos.mul_add(-LN_2[0], x));
    let mut series = rest.mul_add(1.0 / 720.0, 1.0 / 120.0);
    for coefficient in [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(rest, coefficient);
    }
    (series.bitcast::<i32x16<S>>() + (shifted.bitcast::<i32x16<S>>() << 23)).bitcast()
}

/// The sums of four vectors' halves.
#[inline(always)]
pub fn halve_each<S: Simd>(vectors: [f32x16<S>; 4]) -> [f32x8<S>; 4] {
    let mut halves = [vectors[0].split().0; 4];
    for (half, vector) in halves.iter_mut().zip(vectors) {
        *half = vector.split().0 + vector.split().1;
    }
    halves
}

/// The sums of four vectors' lanes.
#[inline(always)]
pub fn sum_each<S: Simd>([a, b, c, d]: [f32x8<S>; 4]) -> f32x4<S> {
    // Zips, since unzips compile to horizontal additions, which are slow.
    #[inline(always)]
    fn pair<S: Simd>(left: f32x8<S>, right: f32x8<S>) -> f64x2<S> {
        let (left, right) = (left.split().0 + left.split().1, right.split().0 + right.split().1);
        (left.zip_low(right) + left.zip_high(right)).bitcast()
    }
    let (front, back) = (pair(a, b), pair(c, d));
    front.zip_low(back).bitcast::<f32x4<S>>() + front.zip_high(back).bitcast::<f32x4<S>>()
}

/// Lists the set bits' positions, counted from `first`, without branching, and returns their
/// number. Any of the first 64 `slots` may be overwritten.
#[inline(always)]
pub fn list_bits(mask: u64, first: u16, slots: &mut [u16]) -> usize {
    const POSITIONS: [[u16; 8]; 256] = {
        let mut table = [[0; 8]; 256];
        let mut byte = 1_usize;
        while byte < 256 {
            let [a, b, c, d, e, f, g, _] = table[byte & (byte - 1)];
            table[byte] = [byte.trailing_zeros() as u16, a, b, c, d, e, f, g];
            byte += 1;
        }
        table
    };
    let slots = &mut slots[..64];
    let mut count = 0;
    for (index, byte) in (0..).zip(mask.to_le_bytes()) {
        let positions = POSITIONS[usize::from(byte)].map(|position| position + first + 8 * index);
        slots[count..count + 8].copy_from_slice(&positions);
        count += byte.count_ones() as usize;
    }
    count
}
