//! JPEG, which is read only if all of its pixels are there.

use cfk_core::{Result, ensure};
use image::metadata::Orientation;
use image::{DynamicImage, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::samples::{Purpose, ensure_size, undecodable};

const END: [u8; 2] = [0xFF, 0xD9];
const PROGRESSIVE_FRAME: u8 = 0xC2;
const SCAN: u8 = 0xDA;

/// Some cameras leave out the end marker, which costs no pixel.
pub fn decode(bytes: &[u8], purpose: Purpose) -> Result<(DynamicImage, Orientation)> {
    let missing = if bytes.ends_with(&END) { None } else { missing_coefficients(bytes) };
    let Some(missing) = missing else { return decode_whole(bytes, purpose, true) };
    ensure!(missing <= 0, Input, "the image is cut short: it lacks its last scans");
    let bytes = bytes.strip_suffix(&END[..1]).unwrap_or(bytes);
    let ended = decode_whole(&[bytes, &END].concat(), purpose, true)?;
    // The decoder takes zeros for the end of a scan. If it needed any, other bits give other pixels.
    let padded = decode_whole(&[bytes, &[0xA5; 64], &END].concat(), purpose, false);
    ensure!(
        padded.is_ok_and(|padded| padded == ended),
        Input,
        "the image is cut short within a scan"
    );
    Ok(ended)
}

/// How many coefficients of a progressive image's blocks no scan brings to full precision, unless
/// there is an end marker.
fn missing_coefficients(bytes: &[u8]) -> Option<isize> {
    let (mut rest, mut missing) = (bytes, 0);
    while let Some(start) = rest.iter().position(|&byte| byte == 0xFF) {
        rest = &rest[start + 1..];
        match *rest {
            [0xD9, ..] => return None,
            [marker @ (0xC0..=0xCF | 0xDA..=0xFE), high, low, ref after @ ..] => {
                let length = usize::from(u16::from_be_bytes([high, low])).saturating_sub(2);
                let (segment, after) = after.split_at(length.min(after.len()));
                match (marker, segment) {
                    (PROGRESSIVE_FRAME, &[_, _, _, _, _, components, ..]) => {
                        missing = 64 * isize::from(components)
                    }
                    (SCAN, &[components, .., first, last, precision]) if precision & 0x0F == 0 => {
                        missing -=
                            isize::from(components) * (isize::from(last) - isize::from(first) + 1);
                    }
                    _ => {}
                }
                rest = after;
            }
            _ => {}
        }
    }
    Some(missing)
}

/// Unless it is strict, which the image crate is not, it paints whatever is missing or damaged grey.
fn decode_whole(
    bytes: &[u8],
    purpose: Purpose,
    is_strict: bool,
) -> Result<(DynamicImage, Orientation)> {
    let side = u16::MAX.into();
    let options = DecoderOptions::default().set_max_width(side).set_max_height(side);
    let mut decoder =
        JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    // Some cameras leave padding between the headers, which costs no pixel.
    decoder.decode_headers().map_err(undecodable)?;
    decoder.set_options(decoder.options().set_strict_mode(is_strict));
    let (width, height) = decoder.dimensions().unwrap_or_default();
    // A progressive image is held as 16-bit coefficients too.
    ensure_size(width, height, 6, purpose)?;
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    let image =
        RgbImage::from_vec(width as u32, height as u32, decoder.decode().map_err(undecodable)?);
    let image = image.ok_or_else(|| undecodable("its colours cannot be made RGB"))?;
    Ok((image.into(), orientation.unwrap_or(Orientation::NoTransforms)))
}
