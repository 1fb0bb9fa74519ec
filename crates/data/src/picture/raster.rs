//! Decoding of images, within the limit on pixels.

use std::io::Cursor;

use cfk_core::Result;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use ndarray::{Array3, Axis};

use super::samples::{Purpose, ensure_size, undecodable};
use crate::arrays::Array;
use crate::content::{contain_panic, invalid};

/// The format that `bytes` start as.
pub fn format_of(bytes: &[u8]) -> Option<ImageFormat> {
    let is_big_tiff = bytes.starts_with(b"II+\0") || bytes.starts_with(b"MM\0+");
    if is_big_tiff { Some(ImageFormat::Tiff) } else { image::guess_format(bytes).ok() }
}

/// The pixels as stored, and how the file says that they should be shown.
pub fn decode(bytes: &[u8], purpose: Purpose) -> Result<(DynamicImage, Orientation)> {
    let Some(format) = format_of(bytes) else {
        refuse!("it is not a PNG, JPEG, TIFF, BMP, WebP or PNM image")
    };
    if format == ImageFormat::Jpeg {
        return super::jpeg::decode(bytes, purpose);
    }
    if format == ImageFormat::Tiff {
        super::tiff::ensure_one_page(bytes)?;
        if let Some(decoded) = super::tiff::decode_unusual_color(bytes, purpose)? {
            return Ok(decoded);
        }
    }
    if format == ImageFormat::OpenExr {
        super::exr::ensure_sizes(bytes, purpose)?;
    }
    // A PNG's checksums show whether its pixels are whole, so its last chunk may be missing.
    const PNG_END: &[u8] = b"\0\0\0\0IEND\xAE\x42\x60\x82";
    let ended = (format == ImageFormat::Png && !bytes.ends_with(PNG_END))
        .then(|| [bytes, PNG_END].concat());
    let mut decoder =
        ImageReader::with_format(Cursor::new(ended.as_deref().unwrap_or(bytes)), format)
            .into_decoder()
            .map_err(undecodable)?;
    let (width, height) = decoder.dimensions();
    ensure_size(
        width as usize,
        height as usize,
        decoder.color_type().bytes_per_pixel().into(),
        purpose,
    )?;

    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let image = contain_panic(|| DynamicImage::from_decoder(decoder).map_err(undecodable))?;
    Ok((image, orientation))
}

/// `[height, width, channels]` from an array of that shape, of `[height, width]` or of
/// `[1, height, width]`.
pub fn from_array(array: &Array, purpose: Purpose) -> Result<Array3<f64>> {
    let (height, width, new_axis) = match array.header.shape[..] {
        [height, width] => (height, width, Some(Axis(2))),
        [height, width, 1..=4] | [1, height, width] => (height, width, None),
        ref shape => refuse!("its shape is {shape:?}, where an image is [height, width]"),
    };
    ensure_size(width, height, 8, purpose)?;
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
