//! The SIMD building blocks that the kernels share.

mod basis;
mod dot;
mod level;
mod maths;
pub mod product;
mod vector;

pub use basis::{Arithmetic, Basis};
pub use level::SimdLevel;
pub use maths::{exp, list_bits, list_bits_from, sum_each, sum_fours, sum_to_four, transpose};
pub use vector::{LANES, Vector, floats, floats_mut, padded_rows, prefetch, runs, widen_halves};
