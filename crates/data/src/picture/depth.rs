//! Depth images, in whatever type and unit they are stored.

use std::path::Path;

use cfk_core::{DepthUnit, Intrinsics, Result, ensure};
use image::codecs::pnm::PnmDecoder;
use image::metadata::Orientation;
use image::{ColorType, ImageFormat};
use ndarray::{Array2, Array3, Axis, s};

use super::samples::{NO_DISTANCES, Purpose, Samples, ensure_size, undecodable};
use super::{organised, raster};
use crate::arrays::{Array, CAMERA_NAMES, DEPTH_NAMES, is_array_file};
use crate::content::{extension, invalid, parse_file};
use crate::scalar::{Scalar, unsigned_at};
use crate::{ReadOptions, camera};

pub struct Depth {
    /// `[height, width]`, with 0 for a hole.
    pub millimetres: Array2<f32>,
    pub orientation: Orientation,
    /// The camera, if the file states it.
    pub camera: Option<Intrinsics>,
}

pub fn read(path: &Path, options: &ReadOptions) -> Result<Depth> {
    let decoded = if is_array_file(path) {
        from_arrays(Array::all_in(path)?)
    } else if organised::is_cloud_file(path) {
        parse_file(path, organised::decode_depth).map(|(samples, camera)| (samples, Some(camera)))
    } else {
        parse_file(path, |bytes| decode(bytes, path)).map(|samples| (samples, None))
    };
    let depth = decoded.and_then(|(samples, camera)| {
        Ok(Depth {
            millimetres: millimetres(&samples, options)?,
            orientation: samples.orientation,
            camera,
        })
    });
    depth.map_err(|error| error.in_file(path))
}

fn decode(bytes: &[u8], path: &Path) -> Result<Samples> {
    match raster::format_of(bytes) {
        _ if extension(path) == "bin" => decode_xyz(bytes),
        Some(ImageFormat::Tiff) => super::tiff::decode_depth(bytes),
        Some(ImageFormat::OpenExr) => super::exr::decode_depth(bytes),
        Some(format) => decode_integers(bytes, format),
        None => refuse!("it is not a PNG, PGM, TIFF, EXR or NPY depth image"),
    }
}

fn millimetres(samples: &Samples, options: &ReadOptions) -> Result<Array2<f32>> {
    let first = samples.values.index_axis(Axis(2), 0);
    // Renderers often repeat the depth in red, green and blue. A second or fourth channel is alpha.
    let repeats = |channel| {
        let other = samples.values.index_axis(Axis(2), channel);
        first.iter().zip(other).all(|(a, b)| a.to_bits() == b.to_bits())
    };
    let is_grey = samples.values.dim().2 < 3 || repeats(1) && repeats(2);
    ensure!(samples.bits > 8 && is_grey, Input, "{NO_DISTANCES}");
    let is_short = samples.bits == 16 && !samples.is_float;
    ensure!(
        is_short || !options.sun_depth,
        Input(SunDepth),
        "SUN RGB-D's depth is 16-bit integers, which it does not hold"
    );
    let unit = DepthUnit::given_or_assumed(options.depth_scale.map(f64::from), samples.is_float)?;
    match options.sun_depth {
        true => unit.convert(first.mapv(|value| (value as u16).rotate_right(3)).view()),
        false => unit.convert(first),
    }
}

fn from_arrays(mut arrays: Vec<Array>) -> Result<(Samples, Option<Intrinsics>)> {
    let array = Array::take_only(&mut arrays, DEPTH_NAMES)?;
    let scalar = array.header.scalar()?;
    let floats = Samples::floats(raster::from_array(&array, Purpose::Depth)?);
    let camera = arrays.iter().find(|array| array.is_named(CAMERA_NAMES)).map(camera::from_array);
    Ok((
        Samples { bits: 8 * scalar.size, is_float: scalar.is_float(), ..floats },
        camera.transpose()?,
    ))
}

fn decode_integers(bytes: &[u8], format: ImageFormat) -> Result<Samples> {
    let (image, orientation) = raster::decode(bytes, Purpose::Depth)?;
    let is_short = matches!(
        image.color(),
        ColorType::L16 | ColorType::La16 | ColorType::Rgb16 | ColorType::Rgba16
    );
    ensure!(is_short, Input, "{NO_DISTANCES}");
    let shape =
        (image.height() as usize, image.width() as usize, image.color().channel_count().into());
    let native = Scalar::new('u', 2, cfg!(target_endian = "big"))?;
    let mut values = native.all(image.as_bytes(), |value| value);
    if format == ImageFormat::Pnm {
        // The decoder stretches the file's range to 16 bits, which would change the distances.
        let largest = PnmDecoder::new(bytes).map_err(undecodable)?.header().maximal_sample();
        values
            .iter_mut()
            .for_each(|value| *value = (*value * f64::from(largest) / 65535.0).round());
    }
    let values = Array3::from_shape_vec(shape, values).map_err(invalid)?;
    Ok(Samples { values, bits: 16, is_float: false, orientation })
}

/// The Z of a 2D3D xyz file: rows, columns and channels as int32, then interleaved float32.
fn decode_xyz(bytes: &[u8]) -> Result<Samples> {
    let [height, width, channels] = [0, 4, 8].map(|offset| unsigned_at(bytes, offset, 4));
    let (height, width, channels) = (height?, width?, channels?);
    let size = ensure_size(width, height, 0, Purpose::Depth)? * 12;
    ensure!(
        channels == 3 && bytes.len() == 12 + size,
        Input,
        "its header claims {width}×{height} pixels of {channels} values, which is not an xyz image of {} bytes",
        bytes.len()
    );
    let xyz =
        Array3::from_shape_vec((height, width, 3), Scalar::F32.all(&bytes[12..], |value| value));
    Ok(Samples::floats(xyz.map_err(invalid)?.slice_move(s![.., .., 2..])))
}
