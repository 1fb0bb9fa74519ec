//! The GPU backend of cfk-gpu.
