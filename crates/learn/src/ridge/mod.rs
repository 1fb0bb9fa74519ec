//! Ridge regression on the dot products of a few thousand vectors.

pub mod products;
pub mod solve;
