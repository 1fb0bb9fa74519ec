//! SIMD vectors in aligned memory.

use bytemuck::{Pod, Zeroable};
use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use half::f16;
use half::slice::HalfFloatSliceExt;
use ndarray::ArrayView2;

/// Floats in a [`Vector`].
pub const LANES: usize = 16;

/// One SIMD vector in memory, which is also one cache line.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Vector(pub [f32; LANES]);

impl Vector {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, value: f32x16<S>) {
        value.store_array(&mut self.0);
    }
}

/// Asks for the cache line of `value`, which will soon be used. Only x86 takes the hint.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefetch<S: Simd, T>(simd: S, value: &T) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse2) = simd.level().as_sse2() {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        fearless_simd::kernel!(
            #[inline(always)]
            fn hint(sse2: Sse2, address: usize) {
                _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address));
            }
        );
        hint(sse2, std::ptr::from_ref(value).addr());
    }
}

/// Widens float16 to float32.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn widen_halves<S: Simd>(simd: S, halves: &[f16], floats: &mut [f32]) {
    // On x86, `half` makes a call for every eight values, which takes longer than they do.
    #[cfg(target_arch = "x86_64")]
    let (halves, floats) = match simd.level().as_avx2() {
        Some(avx2) => {
            fearless_simd::kernel!(
                #[inline(always)]
                fn widen(avx2: Avx2, halves: [f16; 8]) -> [f32; 8] {
                    bytemuck::cast(std::arch::x86_64::_mm256_cvtph_ps(bytemuck::cast(halves)))
                }
            );
            let ((eights, halves), (wide, floats)) = (halves.as_chunks(), floats.as_chunks_mut());
            wide.iter_mut().zip(eights).for_each(|(wide, &eight)| *wide = widen(avx2, eight));
            (halves, floats)
        }
        None => (halves, floats),
    };
    halves.convert_to_f32_slice(floats);
}

pub fn floats(vectors: &[Vector]) -> &[f32] {
    bytemuck::cast_slice(vectors)
}

pub fn floats_mut(vectors: &mut [Vector]) -> &mut [f32] {
    bytemuck::cast_slice_mut(vectors)
}

/// The rows of `matrix`, each padded with zeros to whole vectors.
pub fn padded_rows<T: Copy + Into<f64>>(matrix: ArrayView2<T>) -> Vec<Vector> {
    let width = matrix.ncols().div_ceil(LANES);
    let mut vectors = vec![Vector::default(); matrix.nrows() * width];
    for (vectors, row) in vectors.chunks_mut(width).zip(matrix.rows()) {
        floats_mut(vectors)
            .iter_mut()
            .zip(row)
            .for_each(|(padded, &value)| *padded = value.into() as f32);
    }
    vectors
}

/// Cuts `count` vectors into the fewest runs of (start, length) that are at most `longest`, and as even
/// as can be: a short run has too few independent sums to hide the latency of a multiply-add.
#[inline(always)]
pub fn runs(count: usize, longest: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let length = match count - start {
            0 => return None,
            left if left <= longest => left,
            left => longest.min(left.div_ceil(2)),
        };
        start += length;
        Some((start - length, length))
    })
}
