//! The WGSL kernels of cfk-gpu.
