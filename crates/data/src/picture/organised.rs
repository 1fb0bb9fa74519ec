//! An organised point cloud as a frame.

use std::path::Path;

use cfk_core::{Intrinsics, Result, ensure};
use image::RgbImage;
use ndarray::Array3;

use super::samples::{Purpose, Samples, ensure_size};
use crate::cloud::Pcd;
use crate::content::{Content, HEAD, extension, invalid};

pub fn is_cloud_file(path: &Path) -> bool {
    extension(path) == "pcd"
}

/// Whether the file is an organised cloud and, if so, whether it has colour.
pub fn organised_with_color(path: &Path) -> Option<bool> {
    let content = Content::open(Some(path).filter(|path| is_cloud_file(path))?).ok()?;
    let read = |head: &[u8]| Pcd::parse(head).map(|pcd| pcd.image_size().map(|_| pcd.has_color()));
    content.with(0..content.len.min(HEAD), read).ok()?
}

pub fn decode_color(bytes: &[u8]) -> Result<RgbImage> {
    let pcd = Pcd::parse(bytes)?;
    let (height, width) = size(&pcd)?;
    let channels = |[.., packed]: [f64; 4]| [16, 8, 0].map(|shift| (packed as u32 >> shift) as u8);
    let values = Vec::from_iter(pcd.colored_points()?.into_iter().flat_map(channels));
    ensure!(values.len() == 3 * height * width, Input, "its POINTS are not WIDTH × HEIGHT");
    Ok(RgbImage::from_vec(width as u32, height as u32, values).expect("the length was checked"))
}

/// The points' z, and the camera that saw them.
pub fn decode_depth(bytes: &[u8]) -> Result<(Samples, Intrinsics)> {
    let pcd = Pcd::parse(bytes)?;
    let (height, width) = size(&pcd)?;
    let points = pcd.points()?;
    let depth =
        Array3::from_shape_vec((height, width, 1), points.iter().map(|point| point[2]).collect());
    let depth = depth.map_err(|_| invalid("its POINTS are not WIDTH × HEIGHT"))?;
    let rays = |axis: usize| {
        let seen = points
            .iter()
            .enumerate()
            .filter(|(_, point)| point[2] > 0.0 && point.iter().all(|value| value.is_finite()));
        seen.map(move |(at, point)| (point[axis] / point[2], [at % width, at / width][axis] as f64))
    };
    let camera = fit_line(rays(0)).zip(fit_line(rays(1))).map(|([fx, cx], [fy, cy])| Intrinsics {
        fx,
        fy,
        cx,
        cy,
    });
    match camera.filter(|camera| camera.validate().is_ok()) {
        Some(camera) => Ok((Samples::floats(depth), camera)),
        None => refuse!(
            "its points are not those of a pinhole camera at the origin that looks along z, with y down"
        ),
    }
}

fn size(pcd: &Pcd) -> Result<(usize, usize)> {
    let (height, width) = pcd
        .image_size()
        .ok_or_else(|| invalid("it is not an organised cloud, so it is no frame"))?;
    ensure_size(width, height, size_of::<[f64; 4]>(), Purpose::Depth)?;
    Ok((height, width))
}

/// The slope and intercept of pixel against ray by least squares, if they fit.
fn fit_line(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> Option<[f32; 2]> {
    /// The share of the pixels' variance that lens distortion may leave unexplained.
    const SLACK: f64 = 1e-3;
    let count = pairs.clone().count() as f64;
    let mean = |term: &dyn Fn(f64, f64) -> f64| {
        pairs.clone().map(|(ray, pixel)| term(ray, pixel)).sum::<f64>() / count
    };
    let (mean_ray, mean_pixel) = (mean(&|ray, _| ray), mean(&|_, pixel| pixel));
    let covariance = mean(&|ray, pixel| (ray - mean_ray) * (pixel - mean_pixel));
    let slope = covariance / mean(&|ray, _| (ray - mean_ray).powi(2));
    let explained = slope * covariance / mean(&|_, pixel| (pixel - mean_pixel).powi(2));
    (explained >= 1.0 - SLACK).then_some([slope as f32, (mean_pixel - slope * mean_ray) as f32])
}
