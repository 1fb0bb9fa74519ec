//! What the decoders share: an image's numbers, and the checks of its header.

use cfk_core::{Error, Result, ensure, limits, memory};
use image::metadata::Orientation;
use ndarray::Array3;

use crate::content::{ensure_memory, invalid};

pub const NO_DISTANCES: &str = "it is an 8-bit or colourised picture of depth, which holds no \
    distances; use the camera's 16-bit or float depth";

/// An image's numbers, before any unit is applied.
pub struct Samples {
    /// `[height, width, channels]`.
    pub values: Array3<f64>,
    pub bits: usize,
    pub is_float: bool,
    pub orientation: Orientation,
}

impl Samples {
    pub fn floats(values: Array3<f64>) -> Self {
        Self { values, bits: 32, is_float: true, orientation: Orientation::NoTransforms }
    }
}

/// What an image is decoded for, as the bytes that a pixel takes until its planes are made.
#[derive(Clone, Copy)]
pub enum Purpose {
    Color = 18,
    /// With colour of the same size.
    Depth = 56,
    Mask = 8,
}

/// Checks the size that a header claims, and returns the number of pixels.
pub fn ensure_size(
    width: usize,
    height: usize,
    bytes_per_pixel: usize,
    purpose: Purpose,
) -> Result<usize> {
    let (pixels, most) = (width.saturating_mul(height), limits::MAX_PIXELS);
    let fits = (1..=most).contains(&pixels);
    ensure!(fits, Input, "it claims {width}×{height} pixels; an image must have from 1 to {most}");
    // A decoder may hold the image twice.
    let decoding = pixels.saturating_mul(2 * bytes_per_pixel);
    memory::ensure_within_limit(decoding.max(pixels * purpose as usize))
        .map_err(|error| error.in_context(format_args!("at {width}×{height} pixels")))?;
    ensure_memory(decoding)?;
    Ok(pixels)
}

pub fn undecodable(cause: impl std::fmt::Display) -> Error {
    invalid(format_args!("the image is cut short, damaged or of an unknown kind: {cause}"))
}
