//! From descriptors to posteriors, their weighted sums and the Fisher vector.

mod accumulator;
pub mod fisher;
mod parameters;
mod posteriors;
mod pruning;
mod sums;
mod terms;
mod tile;

pub use accumulator::{Accumulator, Buffers, Source};
pub use parameters::Mixture;
pub use tile::{TILE_ROWS, TileColumn};
