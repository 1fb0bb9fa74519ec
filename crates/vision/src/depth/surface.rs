//! The surface that a depth image shows: its points and its normals.

use std::ops::MulAssign;

use cfk_core::Intrinsics;
use cfk_core::constants::BUILT_IN;
use ndarray::{Array1, Array2, Array3, ArrayView2, Axis};

const SMOOTHING_SIGMA: f32 = BUILT_IN.smoothing_sigma;
const SMOOTHING_RADIUS: usize = BUILT_IN.smoothing_radius;

/// One axis of the blur that precedes the normals; the taps sum to 1.
pub fn smoothing_taps() -> [f32; 2 * SMOOTHING_RADIUS + 1] {
    let taps = std::array::from_fn(|tap| {
        (-0.5 * ((tap as f32 - SMOOTHING_RADIUS as f32) / SMOOTHING_SIGMA).powi(2)).exp()
    });
    let sum: f32 = taps.iter().sum();
    taps.map(|tap| tap / sum)
}

/// The `[3, height, width]` X, Y and Z of each pixel, in the depth's unit.
pub fn back_project(
    depth: ArrayView2<f32>,
    camera: &Intrinsics,
    corner: Option<[f32; 2]>,
) -> Array3<f32> {
    let (height, width) = depth.dim();
    let [left, top] = camera.origin(corner, width, height);
    let across = Array1::from_shape_fn(width, |column| (column as f32 + left) / camera.fx);
    let down = Array2::from_shape_fn((height, 1), |(row, _)| (row as f32 + top) / camera.fy);
    let mut points = Array3::zeros((3, height, width));
    points.assign(&depth);
    points.index_axis_mut(Axis(0), 0).mul_assign(&across);
    points.index_axis_mut(Axis(0), 1).mul_assign(&down);
    points
}

/// The `[3, height, width]` normals of a depth image without holes, as (n + 1) · 127.5.
/// The tangents are central differences, one-sided at the border; a wall facing the camera has n = +Z.
pub fn normals(
    depth: ArrayView2<f32>,
    camera: &Intrinsics,
    corner: Option<[f32; 2]>,
) -> Array3<f32> {
    let (height, width) = depth.dim();
    let points = back_project(smooth(depth).view(), camera, corner);
    let points = points.as_slice().expect("the points are row-major");
    let line = |axis: usize, row: usize| &points[(axis * height + row) * width..][..width];
    let mut normals = [(); 3].map(|()| vec![0.0; height * width]);
    let mut padded = [(); 3].map(|()| vec![0.0; width + 2]);
    for row in 0..height {
        for (axis, padded) in padded.iter_mut().enumerate() {
            padded[1..=width].copy_from_slice(line(axis, row));
            (padded[0], padded[width + 1]) = (padded[1], padded[width]);
        }
        // Slices of one length let the loop vectorise.
        let [left, right] =
            [0, 2].map(|first| padded.each_ref().map(|line| &line[first..][..width]));
        let [above, below] = [row.saturating_sub(1), (row + 1).min(height - 1)]
            .map(|row| [line(0, row), line(1, row), line(2, row)]);
        let [x, y, z] = normals.each_mut().map(|plane| &mut plane[row * width..][..width]);
        for column in 0..width {
            let change = |from: [&[f32]; 3], to: [&[f32]; 3], axis: usize| {
                to[axis][column] - from[axis][column]
            };
            let (u, v) = (|axis| change(left, right, axis), |axis| change(above, below, axis));
            let n =
                [u(1) * v(2) - u(2) * v(1), u(2) * v(0) - u(0) * v(2), u(0) * v(1) - u(1) * v(0)];
            let length = (n[0] * n[0] + n[1] * n[1] + n[2] * n[2]).sqrt().max(f32::MIN_POSITIVE);
            [x[column], y[column], z[column]] = n.map(|value| (value / length + 1.0) * 127.5);
        }
    }
    Array3::from_shape_vec((3, height, width), normals.concat()).expect("three whole planes")
}

/// A Gaussian blur that repeats the border. It sums differences from the centre, so a flat
/// surface stays exactly flat.
fn smooth(depth: ArrayView2<f32>) -> Array2<f32> {
    let down = |plane: ArrayView2<f32>| {
        let plane = plane.as_standard_layout();
        let mut change = Array2::zeros(plane.dim());
        for (row, mut line) in change.rows_mut().into_iter().enumerate() {
            for (tap, weight) in smoothing_taps().into_iter().enumerate() {
                let source = (row + tap).saturating_sub(SMOOTHING_RADIUS).min(plane.nrows() - 1);
                ndarray::azip!((sum in &mut line, &near in plane.row(source), &centre in plane.row(row)) {
                    *sum += weight * (near - centre);
                });
            }
        }
        change + plane
    };
    down(down(depth.t()).t())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tilted_plane_off_the_axis_has_its_own_normal() {
        let (camera, corner, normal) = (Intrinsics::KINECT, [400.0, 100.0], [0.48, -0.6, 0.64]);
        let depth = Array2::from_shape_fn((21, 21), |(row, column)| {
            let x = (column as f32 + corner[0] - camera.cx) / camera.fx;
            let y = (row as f32 + corner[1] - camera.cy) / camera.fy;
            700.0 / (normal[0] * x + normal[1] * y + normal[2])
        });
        let found = normals(depth.view(), &camera, Some(corner));
        for (axis, expected) in normal.into_iter().enumerate() {
            assert!((found[[axis, 10, 10]] / 127.5 - 1.0 - expected).abs() < 1e-3);
        }
    }
}
