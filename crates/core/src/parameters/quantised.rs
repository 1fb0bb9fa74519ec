//! Vectors that are kept in few bits, for their dot products.

use std::sync::LazyLock;

use half::bf16;

use crate::{Result, ensure};

/// The longest vector that gets a byte for each value. In a longer one the errors of many values
/// cancel in a dot product, and signs are enough.
const LONGEST_IN_BYTES: usize = 1 << 15;

/// Vectors of one length. Each block of values has a scale, and each value a signed byte or a sign.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantised {
    len: usize,
    codes: Vec<u8>,
    scales: Vec<bf16>,
}

impl Quantised {
    /// The values that share a scale.
    pub const BLOCK: usize = 32;

    /// No vectors yet, of `len` values each.
    pub fn new(len: usize) -> Self {
        Self { len, codes: Vec::new(), scales: Vec::new() }
    }

    /// The inverse of [`arrays`](Self::arrays).
    ///
    /// # Errors
    /// [`Error::Model`](crate::Error::Model) unless they are whole vectors, with finite scales.
    pub fn from_arrays(len: usize, codes: Vec<u8>, scales: Vec<bf16>) -> Result<Self> {
        let vectors = Self { len, codes, scales };
        let is_whole = len > 0
            && vectors.scales.len().is_multiple_of(vectors.blocks())
            && vectors.codes.len() == vectors.scales.len() * vectors.block_bytes()
            && vectors.scales.iter().fold(true, |all, scale| all & scale.is_finite());
        ensure!(is_whole, Model, "the quantised vectors of {len} values are damaged");
        Ok(vectors)
    }

    /// The codes and the scales, vector by vector.
    pub fn arrays(&self) -> (&[u8], &[bf16]) {
        (&self.codes, &self.scales)
    }

    /// The number of vectors.
    pub fn count(&self) -> usize {
        self.scales.len() / self.blocks()
    }

    /// Values in a vector.
    pub fn vector_len(&self) -> usize {
        self.len
    }

    /// The bytes that one vector takes.
    pub fn vector_bytes(&self) -> usize {
        self.blocks() * (self.block_bytes() + size_of::<bf16>())
    }

    /// Adds a vector of [`vector_len`](Self::vector_len) finite values.
    pub fn push(&mut self, vector: &[f32]) {
        assert_eq!(vector.len(), self.len);
        for values in vector.chunks(Self::BLOCK) {
            let mut block = [0.0; Self::BLOCK];
            block[..values.len()].copy_from_slice(values);
            let largest = block.iter().fold(0.0, |most: f32, value| most.max(value.abs()));
            let block = block.map(|value| value / largest.max(f32::MIN_POSITIVE));
            let scale = if self.len <= LONGEST_IN_BYTES {
                self.codes.extend(block.map(|value| (127.0 * value).round() as i8 as u8));
                1.0 / 127.0
            } else {
                let signs =
                    block.iter().rfold(0, |bits: u32, &value| 2 * bits + u32::from(value < 0.0));
                self.codes.extend(signs.to_le_bytes());
                // This keeps the block's product with its own original, so products are unbiased.
                let sum = |term: fn(f32) -> f32| block.into_iter().map(term).sum::<f32>();
                sum(|value| value * value) / sum(f32::abs).max(1.0)
            };
            self.scales.push(bf16::from_f32(scale * largest));
        }
    }

    /// Adds the vector `index` of `other`, which has vectors of the same length.
    pub fn push_from(&mut self, other: &Self, index: usize) {
        assert_eq!(other.len, self.len);
        let (codes, scales) = other.vector(index);
        self.codes.extend(codes);
        self.scales.extend(scales);
    }

    /// The codes and the scales of one vector.
    pub fn vector(&self, index: usize) -> (&[u8], &[bf16]) {
        let (blocks, bytes) = (self.blocks(), self.blocks() * self.block_bytes());
        (&self.codes[index * bytes..][..bytes], &self.scales[index * blocks..][..blocks])
    }

    /// Fills `values`, which are whole blocks, from the column `start` of a vector, which begins a
    /// block. Columns past its end are 0.
    pub fn unpack(&self, index: usize, start: usize, values: &mut [f32]) {
        static SIGNS: LazyLock<[[f32; 8]; 256]> = LazyLock::new(|| {
            use std::array::from_fn;
            from_fn(|byte| from_fn(|bit| if byte >> bit & 1 == 1 { -1.0 } else { 1.0 }))
        });
        let ((codes, scales), first, signs) = (self.vector(index), start / Self::BLOCK, &*SIGNS);
        let stored = codes.chunks_exact(self.block_bytes()).zip(scales).skip(first);
        for (block, (codes, scale)) in values.chunks_exact_mut(Self::BLOCK).zip(stored) {
            let scale = scale.to_f32();
            if self.len <= LONGEST_IN_BYTES {
                let values = block.iter_mut().zip(codes);
                values.for_each(|(value, &code)| *value = scale * f32::from(code as i8));
            } else {
                for (eight, &byte) in block.as_chunks_mut().0.iter_mut().zip(codes) {
                    *eight = signs[usize::from(byte)].map(|sign| scale * sign);
                }
            }
        }
        let end = (self.len - start).min(values.len());
        values[end..].fill(0.0);
    }

    fn blocks(&self) -> usize {
        self.len.div_ceil(Self::BLOCK)
    }

    fn block_bytes(&self) -> usize {
        if self.len <= LONGEST_IN_BYTES { Self::BLOCK } else { Self::BLOCK / 8 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_long_vectors_keep_their_dot_products() {
        for (len, tolerance) in [(70, 0.01), (LONGEST_IN_BYTES + 7, 0.02)] {
            let wave = |step: f32| (0..len).map(move |at| (at as f32 * step).sin() * 1e20);
            let vector = Vec::from_iter(wave(0.7));
            let other = Vec::from_iter(wave(0.7).zip(wave(1.9)).map(|(a, b)| a + b));
            let (mut kept, mut values) = (Quantised::new(len), vec![1.0; len.next_multiple_of(64)]);
            kept.push(&vec![0.0; len]);
            kept.push(&vector);
            kept.unpack(0, 0, &mut values);
            assert!(values.iter().all(|&value| value == 0.0));
            kept.unpack(1, 0, &mut values);
            let dot = |own: &[f32]| -> f64 {
                own.iter().zip(&other).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
            };
            assert!((dot(&values) / dot(&vector) - 1.0).abs() < tolerance, "{len} values");
            assert!(values[len..].iter().all(|&value| value == 0.0));
        }
    }
}
