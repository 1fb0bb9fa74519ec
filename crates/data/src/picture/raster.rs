//! Decoding of images, within the limit on pixels.

use std::io::Cursor;

use cfk_core::{Error, Result, ensure, limits};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use ndarray::{Array3, Axis};

use crate::arrays::Array;
use crate::content::{ensure_memory, invalid};

pub const JPEG_START: &[u8] = &[0xFF, 0xD8];

/// The pixels as stored, and how the file says that they should be shown.
pub fn decode(bytes: &[u8]) -> Result<(DynamicImage, Orientation)> {
    let Ok(format) = image::guess_format(bytes) else {
        refuse!("it is not a PNG, JPEG, TIFF, BMP, WebP or PNM image")
    };
    if format == ImageFormat::Tiff
        && let Some(decoded) = super::tiff::decode_unusual_color(bytes)?
    {
        return Ok(decoded);
    }
    let mut decoder =
        ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(undecodable)?;
    let (width, height) = decoder.dimensions();
    let pixels = ensure_size(
        width as usize,
        height as usize,
        decoder.color_type().bytes_per_pixel().into(),
    )?;
    if format == ImageFormat::Jpeg {
        ensure!(jpeg_is_whole(bytes, pixels), Input, "the JPEG image is cut short");
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder).map_err(undecodable)?, orientation))
}

/// `[height, width, channels]` from an array of that shape, of `[height, width]` or of
/// `[1, height, width]`.
pub fn from_array(array: &Array) -> Result<Array3<f64>> {
    let (height, width, new_axis) = match array.header.shape[..] {
        [height, width] => (height, width, Some(Axis(2))),
        [height, width, 1..=4] | [1, height, width] => (height, width, None),
        ref shape => refuse!("its shape is {shape:?}, where an image is [height, width]"),
    };
    ensure_size(width, height, 8)?;
    let mut samples = array.read(None, |value| value)?;
    match new_axis {
        Some(axis) => samples.insert_axis_inplace(axis),
        None if samples.shape()[..2] != [height, width] => {
            samples = samples.permuted_axes(vec![1, 2, 0])
        }
        None => {}
    }
    samples.into_dimensionality().map_err(invalid)
}

/// Checks the size that a header claims, and returns the number of pixels.
pub fn ensure_size(width: usize, height: usize, bytes_per_pixel: usize) -> Result<usize> {
    let (pixels, most) = (width.saturating_mul(height), limits::MAX_PIXELS);
    let fits = (1..=most).contains(&pixels);
    ensure!(fits, Input, "it claims {width}×{height} pixels; an image must have from 1 to {most}");
    // A decoder may hold the image twice.
    ensure_memory(pixels.saturating_mul(2 * bytes_per_pixel))?;
    Ok(pixels)
}

pub fn undecodable(cause: impl std::fmt::Display) -> Error {
    invalid(format_args!("the image is cut short, damaged or of an unknown kind: {cause}"))
}

/// The decoder paints what is missing grey, so the end marker is looked for here.
fn jpeg_is_whole(bytes: &[u8], pixels: usize) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    // Skip the segments, as a thumbnail in one has an end marker of its own.
    let mut rest = &bytes[JPEG_START.len()..];
    while let [0xFF, marker, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        let length =
            if marker == 0xFF { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(length..).unwrap_or_default();
    }
    // Every block of 64 pixels takes at least a bit.
    pixels / (64 * 8) <= rest.len() && rest.array_windows().rev().any(|pair| *pair == [0xFF, 0xD9])
}
