//! The SIMD backend of cfk-gpu.
