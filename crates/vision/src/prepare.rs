//! From a frame to the planes that the encoder reads.

use cfk_core::constants::BUILT_IN;
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::F32;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use ndarray::{Array3, ArrayView3, Axis, CowArray, Ix2};

use crate::Silhouette;
pub use crate::depth::holes::fill_holes;
pub use crate::depth::surface::{back_project, normals, smoothing_taps};

use cfk_core::{CfkSettings, Frame, Modality, Planes, Result};

/// The weights of red, green and blue in the `gray` modality.
pub const LUMA: [f32; 3] = BUILT_IN.luma;

/// Checks `frame` and makes its planes for `modalities`.
pub fn planes(frame: &Frame, settings: &CfkSettings, modalities: &[Modality]) -> Result<Planes> {
    frame.validate(modalities)?;
    let size = settings.image_size;
    let wanted = |modality| modalities.contains(&modality);
    let colour = || {
        let color =
            frame.color.as_ref().filter(|_| wanted(Modality::Rgb) || wanted(Modality::Gray))?;
        let by_channel = color.view().permuted_axes([2, 0, 1]);
        let mut wide = Array3::zeros(by_channel.dim());
        wide.zip_mut_with(&by_channel, |wide, &value| *wide = f32::from(value));
        let rgb = resize(wide.view(), size);
        let gray = wanted(Modality::Gray).then(|| luma(rgb.view()));
        Some((wanted(Modality::Rgb).then_some(rgb), gray))
    };
    let shape = || {
        let frame = modalities.iter().any(|m| m.is_shape()).then_some(frame)?;
        let filled = fill_holes(seen_depth(frame, settings)?.view());
        let camera = frame.camera_or(&settings.intrinsics);
        let xyz = resize(back_project(filled.view(), camera, frame.corner).view(), size);
        let depth = wanted(Modality::Depth).then(|| xyz.select(Axis(0), &[2]));
        let normals = wanted(Modality::Normals)
            .then(|| resize(normals(filled.view(), camera, frame.corner).view(), size));
        Some((depth, normals, Some(xyz)))
    };
    let (colour, shape) = rayon::join(colour, shape);
    let ((rgb, gray), (depth, normals, xyz)) =
        (colour.unwrap_or_default(), shape.unwrap_or_default());
    Ok(Planes { inputs: [rgb, gray, depth, normals], xyz })
}

/// The depth image that the shape modalities are made from.
pub fn seen_depth<'a>(frame: &'a Frame, settings: &CfkSettings) -> Option<CowArray<'a, f32, Ix2>> {
    Some(if settings.masked {
        Silhouette::of(frame)?.before_wall(frame.camera_or(&settings.intrinsics)).into()
    } else {
        frame.depth.as_ref()?.view().into()
    })
}

fn luma(rgb: ArrayView3<f32>) -> Array3<f32> {
    let mut gray = Array3::zeros((1, rgb.dim().1, rgb.dim().2));
    for (weight, plane) in LUMA.into_iter().zip(rgb.outer_iter()) {
        gray.scaled_add(weight, &plane);
    }
    gray
}

/// Bilinear and antialiased, with half-pixel centres.
fn resize(planes: ArrayView3<f32>, size: usize) -> Array3<f32> {
    let (channels, height, width) = planes.dim();
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
    let mut resizer = Resizer::new();
    let mut resized = vec![0.0; channels * size * size];
    let planes = planes.as_standard_layout();
    let sources = planes.as_slice().expect("the layout is standard").chunks(height * width);
    for (source, target) in sources.zip(resized.chunks_mut(size * size)) {
        const FITS: &str = "each buffer holds one aligned, non-empty plane";
        let source = TypedImageRef::<F32>::from_buffer(
            width as u32,
            height as u32,
            bytemuck::cast_slice(source),
        );
        let target = TypedImage::<F32>::from_buffer(
            size as u32,
            size as u32,
            bytemuck::cast_slice_mut(target),
        );
        resizer.resize_typed(&source.expect(FITS), &mut target.expect(FITS), &options).expect(FITS);
    }
    Array3::from_shape_vec((channels, size, size), resized).expect("the length was made to fit")
}
