//! The file formats and data set layouts of cfk-gpu.
