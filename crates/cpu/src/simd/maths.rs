//! Exponentials, horizontal sums, bit scans and transposes.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x16, i32x16, mask8x64, u8x64};

/// Adding this rounds to an integer, and leaves that integer in the low bits.
pub const ROUNDER: f32 = 12_582_912.0;

/// eˣ for x ≤ 0, to a relative error of 3·10⁻⁷. It stops at e⁻⁸⁰, above the slow subnormal numbers.
#[inline(always)]
pub fn exp<S: Simd>(x: f32x16<S>) -> f32x16<S> {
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

/// The sum of each vector's lanes.
#[inline(always)]
pub fn sum_each<S: Simd>(vectors: [f32x16<S>; 16]) -> f32x16<S> {
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = vectors;
    sum_fours([
        sum_to_four([a, b, c, d]),
        sum_to_four([e, f, g, h]),
        sum_to_four([i, j, k, l]),
        sum_to_four([m, n, o, p]),
    ])
}

/// Each lane of the result is the sum of four neighbouring lanes of `vectors`, in order.
#[inline(always)]
pub fn sum_fours<S: Simd>([a, b, c, d]: [f32x16<S>; 4]) -> f32x16<S> {
    #[inline(always)]
    fn sum_pairs<S: Simd>(left: f32x16<S>, right: f32x16<S>) -> f32x16<S> {
        let (even, odd) = left.deinterleave(right);
        even + odd
    }
    sum_pairs(sum_pairs(a, b), sum_pairs(c, d))
}

/// Each vector's lanes, summed into four in any way.
#[inline(always)]
pub fn sum_to_four<S: Simd>(vectors: [f32x16<S>; 4]) -> f32x16<S> {
    #[inline(always)]
    fn fold<S: Simd>(vector: f32x16<S>) -> f32x4<S> {
        let (low, high) = (vector.split().0 + vector.split().1).split();
        low + high
    }
    let [a, b, c, d] = vectors;
    if is_avx512(a.simd) {
        sum_fours(vectors)
    } else {
        fold(a).combine(fold(b)).combine(fold(c).combine(fold(d)))
    }
}

/// Whether any permutation of a vector's lanes is one instruction.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn is_avx512<S: Simd>(simd: S) -> bool {
    #[cfg(target_arch = "x86_64")]
    return simd.level().as_avx512().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Lists the set bits' positions without branching, and returns their number. Any of the first 64
/// `slots` may be overwritten.
#[inline(always)]
pub fn list_bits<S: Simd>(simd: S, mask: u64, slots: &mut [u8]) -> usize {
    const POSITIONS: [u64; 256] = {
        let mut table = [0; 256];
        let mut byte = 1_usize;
        while byte < 256 {
            table[byte] = table[byte & (byte - 1)] << 8 | byte.trailing_zeros() as u64;
            byte += 1;
        }
        table
    };
    let slots = &mut slots[..64];
    if is_avx512(simd) {
        let positions = u8x64::from_fn(simd, |lane| lane as u8);
        positions.compress(mask8x64::from_bitmask(simd, mask)).store_slice(slots);
        return mask.count_ones() as usize;
    }
    let mut count = 0;
    for (index, byte) in (0..).zip(mask.to_le_bytes()) {
        let positions = POSITIONS[usize::from(byte)] + index * 0x0808_0808_0808_0808;
        slots[count..count + 8].copy_from_slice(&positions.to_le_bytes());
        count += byte.count_ones() as usize;
    }
    count
}

/// Like [`list_bits`], with positions counted from `first`.
#[inline(always)]
pub fn list_bits_from<S: Simd>(simd: S, mask: u64, first: u16, slots: &mut [u16]) -> usize {
    let mut positions = [0; 64];
    let count = list_bits(simd, mask, &mut positions);
    let (low, high) = u8x64::load_array(simd, positions).widen();
    (low + first).store_slice(&mut slots[..32]);
    (high + first).store_slice(&mut slots[32..64]);
    count
}

/// Swaps the rows and columns of a square.
#[inline(always)]
pub fn transpose<S: Simd>(mut rows: [f32x16<S>; 16]) -> [f32x16<S>; 16] {
    for _ in 0..4 {
        let before = rows;
        for row in 0..8 {
            (rows[2 * row], rows[2 * row + 1]) = before[row].interleave(before[row + 8]);
        }
    }
    rows
}
