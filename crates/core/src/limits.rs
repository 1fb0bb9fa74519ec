//! The largest inputs and settings that are accepted.

/// Pixels in one colour, depth or mask image.
pub const MAX_PIXELS: usize = 1 << 26;
/// Points in one cloud.
pub const MAX_POINTS: usize = 1 << 28;
/// Values in one descriptor.
pub const MAX_DIMENSIONS: usize = 8192;
/// Gaussians in one mixture.
pub const MAX_GAUSSIANS: usize = 8192;
/// The side of the square that a frame is resized to.
pub const MAX_IMAGE_SIZE: usize = 1024;
/// The side of a patch.
pub const MAX_PATCH_SIZE: usize = 21;
/// Filters in one bank.
pub const MAX_FILTERS: usize = 1024;
/// Gaussians along one axis of a 3DmFV grid.
pub const MAX_GRID: usize = 16;
/// The magnitude of a descriptor's value; sums of squares of larger ones overflow float32.
pub const MAX_MAGNITUDE: f32 = 1e12;
/// A depth in millimetres: 100 km.
pub const MAX_DEPTH: f32 = 1e8;
