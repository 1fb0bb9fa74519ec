//! The images of a frame.

mod depth;
mod exr;
mod jpeg;
mod organised;
mod range;
mod raster;
mod samples;
mod tiff;

use std::path::Path;

use cfk_core::{Error, Frame, Modality, Result, memory};
use image::metadata::Orientation;
use image::{DynamicImage, ImageFormat};
use ndarray::{Array2, Array3, Axis};

pub use organised::organised_with_color;
pub use range::to_rgb8;
use samples::Purpose;

use crate::arrays::{Array, MASK_NAMES, is_array_file};
use crate::content::{invalid, parse_file, text};
use crate::{Images, ReadOptions, Row};

/// Extensions of files that hold colour, unless their name says otherwise.
pub const IMAGE_EXTENSIONS: &[&str] = &[
    "png", "jpg", "jpeg", "jpe", "jfif", "jif", "tif", "tiff", "btf", "tf8", "bmp", "dib", "webp",
    "pnm", "ppm", "pgm", "pbm", "pam",
];

/// Where the images of a frame are decoded.
#[derive(Clone, Copy)]
pub enum Threads {
    Pool,
    Caller,
}

pub fn read_frame(
    row: &Row,
    images: Images,
    options: &ReadOptions,
    threads: Threads,
) -> Result<Frame> {
    // An organised cloud is both images, under either name.
    let color_file = row
        .color
        .as_deref()
        .or(row.depth.as_deref().filter(|path| organised_with_color(path) == Some(true)));
    let depth_file =
        row.depth.as_deref().or(color_file.filter(|path| organised::is_cloud_file(path)));
    let limit = memory::limit();
    let wanted_color = || {
        let read = |path| memory::within(limit, || read_color(path, depth_file.is_some(), options));
        color_file.filter(|_| images != Images::Depth).map(read).transpose()
    };
    let read_depth =
        || depth_file.map(|path| memory::within(limit, || depth::read(path, options))).transpose();
    let (color, depth) = match (images, threads) {
        (Images::Color, _) => (wanted_color(), Ok(None)),
        (_, Threads::Pool) => rayon::join(wanted_color, read_depth),
        (_, Threads::Caller) => (wanted_color(), read_depth()),
    };
    let (color, mut depth) = (color?, depth?);
    let is_tagged = color.as_ref().is_some_and(|(_, tag)| *tag != Orientation::NoTransforms);
    if is_tagged && depth.is_none() {
        // The colour must come out the same whether or not the depth is wanted.
        depth = read_depth()?;
    }
    let depth_tag = depth.as_ref().map_or(Orientation::NoTransforms, |depth| depth.orientation);
    let mut frame = Frame {
        camera: depth.as_ref().and_then(|depth| depth.camera),
        depth: depth.map(|depth| depth.millimetres),
        mask: row.mask.as_deref().map(read_mask).transpose()?,
        corner: row.corner_file.as_deref().map(read_location).transpose()?.or(row.corner),
        depth_unit_assumed: options.depth_scale.is_none() && !options.sun_depth,
        ..Frame::default()
    };
    if depth_file.is_some_and(organised::is_cloud_file) {
        // The camera was recovered for these very pixels.
        frame.corner = Some([0.0; 2]);
    }
    if let Some((image, tag)) = color {
        frame = add_color(frame, image, tag, depth_tag).map_err(|error| row.blame(error))?;
    }
    let frame = images.keep(frame);
    frame.validate(&[]).map_err(|error| row.blame(error))?;
    if let Some(path) = depth_file.filter(|_| frame.depth.is_some()) {
        frame.validate(&[Modality::Depth]).map_err(|error| error.in_file(path))?;
    }
    Ok(frame)
}

/// The (height, width) of a depth image.
pub fn depth_size(path: &Path, options: &ReadOptions) -> Result<(usize, usize)> {
    Ok(depth::read(path, options)?.millimetres.dim())
}

/// Refuses a depth image whose name did not pair, which would otherwise pass for grey colour.
fn read_color(
    path: &Path,
    is_paired: bool,
    options: &ReadOptions,
) -> Result<(DynamicImage, Orientation)> {
    if organised::is_cloud_file(path) {
        return Ok((parse_file(path, organised::decode_color)?.into(), Orientation::NoTransforms));
    }
    let (image, orientation) = parse_file(path, |bytes| raster::decode(bytes, Purpose::Color))?;
    // The file, its instance, its label and the folder above them.
    let mut names = path.iter().rev().take(4).map(|name| name.to_string_lossy().to_lowercase());
    if !is_paired && image.as_luma16().is_some() && names.any(|name| name.contains("depth")) {
        let cause = "it is 16-bit grey and named for depth, but would be read as colour; \
                     name it like x_depth.png or depth/x.png, or list it as depth in a manifest";
        return Err(Error::file(path, cause));
    }
    Ok((
        to_rgb8(image, options.color_bits).map_err(|error| error.in_file(path))?.into(),
        orientation,
    ))
}

/// Depth and masks stay as stored, since intrinsics describe the sensor. Colour alone is turned
/// upright; beside them, it is laid the one way that fits.
fn add_color(
    mut frame: Frame,
    image: DynamicImage,
    tag: Orientation,
    depth_tag: Orientation,
) -> Result<Frame> {
    if tag == depth_tag {
        return Ok(Frame { color: Some(rgb(image)?), ..frame });
    }
    let is_alone = frame.depth.is_none() && frame.mask.is_none();
    let mut upright = image.clone();
    upright.apply_orientation(tag);
    let mut fitting = Vec::new();
    for candidate in [upright, image] {
        frame.color = Some(rgb(candidate)?);
        if is_alone {
            return Ok(frame);
        }
        let fits = frame.validate(&[]).is_ok();
        fitting.extend(frame.color.take_if(|_| fits));
    }
    if fitting.len() == 2 {
        refuse!(
            "its colour has the EXIF orientation {} and its depth or mask has {}, so it is unclear \
             whether their pixels line up as stored or as shown; save them without the tags",
            tag.to_exif(),
            depth_tag.to_exif()
        );
    }
    // Where neither fits, the stored image stays, for the check of sizes to report.
    Ok(Frame { color: fitting.pop().or(frame.color), ..frame })
}

fn rgb(image: DynamicImage) -> Result<Array3<u8>> {
    let shape = (image.height() as usize, image.width() as usize, 3);
    Array3::from_shape_vec(shape, image.into_rgb8().into_raw()).map_err(invalid)
}

/// Reads a `[height, width]` mask. The object is whatever is neither black nor transparent.
pub fn read_mask(path: &Path) -> Result<Array2<bool>> {
    if is_array_file(path) {
        let samples = raster::from_array(&Array::only_in(path, MASK_NAMES)?, Purpose::Mask)
            .map_err(|error| error.in_file(path))?;
        return Ok(samples.map_axis(Axis(2), |pixel| pixel.iter().any(|&value| value > 0.0)));
    }
    parse_file(path, |bytes| {
        let (image, _) = raster::decode(bytes, Purpose::Mask)?;
        let shape = (image.height() as usize, image.width() as usize);
        let is_jpeg = matches!(image::guess_format(bytes), Ok(ImageFormat::Jpeg));
        // JPEG rings around edges, so there only bright pixels count.
        let black = if is_jpeg { 127 } else { 0 };
        let mask = match image {
            DynamicImage::ImageLuma8(grey) => {
                grey.iter().map(|&value| u16::from(value) > black).collect()
            }
            other => {
                let is_lit = |pixel: &[u16]| {
                    pixel[3] > 0 && pixel[..3].iter().any(|&value| value > black * 257)
                };
                other.into_rgba16().chunks(4).map(is_lit).collect()
            }
        };
        Array2::from_shape_vec(shape, mask).map_err(invalid)
    })
}

/// A Washington `loc.txt` holds a crop's corner, counted from 1.
fn read_location(path: &Path) -> Result<[f32; 2]> {
    let corner = parse_file(path, |bytes| {
        let text = text(bytes);
        let from_zero = |word: &str| word.trim().parse().ok().map(|value: f32| value - 1.0);
        Ok(text.split_once(',').and_then(|(x, y)| Some([from_zero(x)?, from_zero(y)?])))
    });
    corner?.ok_or_else(|| Error::file(path, "it does not hold a crop's corner as x,y"))
}
