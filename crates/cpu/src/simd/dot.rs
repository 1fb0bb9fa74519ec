//! Dot products of 16-bit integers, which x86 does at twice the rate of float32.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

/// Rounds two vectors of magnitude below 2¹⁵, after scaling, into the halves of each lane.
#[inline(always)]
pub fn pack<S: Simd>([low, high]: [f32x16<S>; 2], scale: f32) -> f32x16<S> {
    let low: i32x16<S> = low.mul_add(scale, super::maths::ROUNDER).bitcast();
    let high: i32x16<S> = high.mul_add(scale, super::maths::ROUNDER).bitcast();
    (low & 0xffff | high << 16).bitcast()
}

/// Adds to each lane of `sums` the two products of its halves in `left` and `right`.
#[inline(always)]
pub fn add_dot<S: Simd>(sums: i32x16<S>, left: i32x16<S>, right: i32x16<S>) -> i32x16<S> {
    #[cfg(target_arch = "x86_64")]
    if let Some(sums) = x86::add_dot(sums, left, right) {
        return sums;
    }
    sums + (left << 16 >> 16) * (right << 16 >> 16) + (left >> 16) * (right >> 16)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m256i, __m512i, _mm256_madd_epi16, _mm512_dpwssd_epi32};

    use fearless_simd::prelude::*;
    use fearless_simd::{i32x8, i32x16, kernel};

    kernel!(
        #[inline(always)]
        fn vnni(avx512: Avx512, sums: __m512i, left: __m512i, right: __m512i) -> __m512i {
            _mm512_dpwssd_epi32(sums, left, right)
        }
    );

    kernel!(
        #[inline(always)]
        fn madd(avx2: Avx2, left: __m256i, right: __m256i) -> __m256i {
            _mm256_madd_epi16(left, right)
        }
    );

    #[inline(always)]
    pub fn add_dot<S: Simd>(
        sums: i32x16<S>,
        left: i32x16<S>,
        right: i32x16<S>,
    ) -> Option<i32x16<S>> {
        let simd = sums.simd;
        if let Some(avx512) = simd.level().as_avx512() {
            return Some(vnni(avx512, sums.into(), left.into(), right.into()).simd_into(simd));
        }
        let avx2 = simd.level().as_avx2()?;
        let (left, right) = (left.split(), right.split());
        let low: i32x8<S> = madd(avx2, left.0.into(), right.0.into()).simd_into(simd);
        let high: i32x8<S> = madd(avx2, left.1.into(), right.1.into()).simd_into(simd);
        Some(sums + low.combine(high))
    }
}
