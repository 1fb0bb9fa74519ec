//! The shape of a cloud around each of its points.

use ndarray::Array2;
use rayon::prelude::*;

use super::Cue;
use crate::Cloud;
use crate::prepare::evenly;

/// The most points of a cloud that are described.
pub const POINTS: usize = 1024;
/// The radius of each neighbourhood, for a cloud in the unit sphere.
pub const RADII: [f32; 4] = [0.12, 0.24, 0.48, 0.96];
/// With (x, y, z) a neighbour's offset in radii and w = max(0, 1 − x² − y² − z²), the sums of w
/// times 1, x, y, z, xx, yy, zz, xy, xz and yz.
pub const MOMENTS: usize = 10;
/// What a backend gives for a sample: `[POINTS, RADII, MOMENTS]`.
pub const SUMS: usize = POINTS * RADII.len() * MOMENTS;

/// Beyond the reach of every point of a cloud.
const PADDING: [f32; 3] = [0.0, 0.0, 4.0];

/// Up to [`POINTS`] points of a cloud, whatever their order in it.
#[derive(Clone, Debug)]
pub struct Sample {
    points: Vec<[f32; 3]>,
    count: usize,
}

impl Sample {
    /// All the points, or an even share of them.
    pub fn of(cloud: &Cloud) -> Self {
        let mut points = cloud.points().to_vec();
        points.par_sort_unstable_by(|a, b| {
            a[2].total_cmp(&b[2]).then(a[1].total_cmp(&b[1])).then(a[0].total_cmp(&b[0]))
        });
        let count = points.len().min(POINTS);
        let mut points = Vec::from_iter(evenly(&points, count));
        points.resize(POINTS, PADDING);
        Self { points, count }
    }

    /// Exactly [`POINTS`] points in ascending order of z; a small cloud ends in padding.
    pub fn points(&self) -> &[[f32; 3]] {
        &self.points
    }

    /// One descriptor for each point: where it is, the cloud's extent, and its neighbourhoods.
    /// A cloud's mirror images in x and y have the same ones; for rings, so have its turns about z.
    pub(super) fn describe(&self, cue: Cue, sums: &[f32]) -> Array2<f32> {
        let points = &self.points[..self.count];
        let extent = |value: fn(&[f32; 3]) -> f32| {
            let (least, most) = (f32::min, f32::max);
            let [least, most] = [least, most].map(|end| points.iter().map(value).reduce(end));
            0.5 * (most.unwrap_or_default() - least.unwrap_or_default())
        };
        let [width, length, height] = [extent(|p| p[0]), extent(|p| p[1]), extent(|p| p[2])];
        let reach = points.iter().map(|[x, y, _]| x.hypot(*y)).fold(0.0, f32::max);
        let mut values = Vec::with_capacity(self.count * cue.dimensions());
        for (&[x, y, z], sums) in points.iter().zip(sums.chunks(RADII.len() * MOMENTS)) {
            let radius = (x * x + y * y).sqrt();
            let axes = if cue == Cue::Axes {
                values.extend([x.abs(), y.abs(), z, width, length, height]);
                [[x.signum(), 0.0], [0.0, y.signum()]]
            } else {
                values.extend([radius, z, reach, height]);
                let [x, y] = if radius > 0.0 { [x / radius, y / radius] } else { [1.0, 0.0] };
                [[x, y], [-y, x]]
            };
            for sums in sums.as_chunks().0 {
                values.extend(shape(sums, self.count, axes, cue == Cue::Rings));
            }
        }
        Array2::from_shape_vec((self.count, cue.dimensions()), values).expect("a row a point")
    }
}

/// A neighbourhood's density, centre, deviations and covariances along the horizontal axes `u` and
/// `v`, and z. Their factors give them like ranges.
fn shape(
    sums: &[f32; MOMENTS],
    points: usize,
    [u, v]: [[f32; 2]; 2],
    v_is_unsigned: bool,
) -> [f32; MOMENTS] {
    let [_, x, y, z, xx, yy, zz, xy, xz, yz] = sums.map(|sum| sum / sums[0]);
    let (xx, yy, zz) = (xx - x * x, yy - y * y, zz - z * z);
    let (xy, xz, yz) = (xy - x * y, xz - x * z, yz - y * z);
    let along = |[a, b]: [f32; 2], x: f32, y: f32| a * x + b * y;
    let between = |a, b| along(a, along(b, xx, xy), along(b, xy, yy));
    let deviation = |variance: f32| (variance + 1e-3).sqrt();
    let odd = |value: f32| if v_is_unsigned { value.abs() } else { value };
    [
        0.1 * (sums[0] / points as f32).ln(),
        along(u, x, y),
        odd(along(v, x, y)),
        z,
        deviation(between(u, u)),
        deviation(between(v, v)),
        deviation(zz),
        3.0 * odd(between(u, v)),
        3.0 * along(u, xz, yz),
        3.0 * odd(along(v, xz, yz)),
    ]
}
